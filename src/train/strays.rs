//! Finds the cameras that disagree with the rest about where the scene is. COLMAP often misplaces a few.

use glam::{DMat3, DMat4, DVec3};

use crate::camera::rig::{self, forward, median, outer, position, quantile};

/// A camera is stray if it is this many times as far from the scene as the median camera.
const MAX_DISTANCE: f64 = 10.0;
/// It is also stray if its axis misses the scene by both this many median misses and this share of the median distance.
const MAX_MISS: (f64, f64) = (5.0, 0.5);
const N_ROUNDS: usize = 24;

/// Says for each pose whether it is stray. Fewer than half are stray by distance, and fewer than half by their axes.
pub(super) fn find(poses: &[DMat4]) -> Vec<bool> {
    let middle = DVec3::from_array([0, 1, 2].map(|axis| median(poses.iter().map(|pose| position(pose)[axis]))));
    let spread = quantile(poses.iter().map(|pose| position(pose).distance(middle)), 0.6);
    let spread = if rig::is_negligible(spread, middle) { rig::DEFAULT_DEPTH } else { spread };
    let miss = |pose: &DMat4, point: DVec3| (point - position(pose)).reject_from_normalized(forward(pose)).length();

    // Reweighted least squares minimises the sum of the misses and not of their squares, so a far camera pulls no harder
    // than a near one. The weak pull towards `guess` decides only if the axes are parallel.
    let guess = middle + 3.0 * spread * poses.iter().map(forward).sum::<DVec3>() / poses.len() as f64;
    let mut point = guess;
    for _ in 0..N_ROUNDS {
        let (mut matrix, mut sum) = (DMat3::ZERO, DVec3::ZERO);
        for pose in poses {
            let weight = miss(pose, point).max(0.05 * spread).recip();
            let across = DMat3::IDENTITY - outer(forward(pose));
            matrix += (across + DMat3::IDENTITY * 1e-3) * weight;
            sum += across * (position(pose) - guess) * weight;
        }
        point = guess + matrix.inverse() * sum;
    }

    let distance = median(poses.iter().map(|pose| position(pose).distance(point))).max(spread);
    let max_miss = (MAX_MISS.0 * median(poses.iter().map(|pose| miss(pose, point)))).max(MAX_MISS.1 * distance);
    let is_stray = |pose| position(pose).distance(point) > MAX_DISTANCE * distance || miss(pose, point) > max_miss;
    poses.iter().map(is_stray).collect()
}
