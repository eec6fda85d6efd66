//! What a set of poses has in common.

use glam::{DMat3, DMat4, DVec3};

pub(crate) fn position(pose: &DMat4) -> DVec3 {
    pose.w_axis.truncate()
}

fn forward(pose: &DMat4) -> DVec3 {
    -pose.z_axis.truncate().normalize()
}

pub(super) fn mean(poses: &[DMat4], of: impl Fn(&DMat4) -> DVec3) -> DVec3 {
    poses.iter().map(of).sum::<DVec3>() / poses.len() as f64
}

/// There must be a value. `share` is 0.5 for the median.
pub(crate) fn quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * share) as usize).min(values.len() - 1)]
}

pub(crate) fn median(values: impl Iterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

fn outer(vector: DVec3) -> DMat3 {
    DMat3::from_cols(vector * vector.x, vector * vector.y, vector * vector.z)
}

pub(crate) fn is_ahead(poses: &[DMat4], point: DVec3) -> bool {
    median(poses.iter().map(|pose| (point - position(pose)).dot(forward(pose)))) > 0.0
}

/// The point nearest to every optical axis. Axes that hardly converge leave it at `depth` in front of the cameras.
pub(crate) fn look_at_point(poses: &[DMat4], depth: Option<f64>) -> DVec3 {
    let (middle, mean_axis) = (mean(poses, position), mean(poses, forward));
    let spread = poses.iter().map(|pose| position(pose).distance(middle)).fold(0.0, f64::max);
    let guess = middle + depth.unwrap_or(if spread > 0.0 { 3.0 * spread } else { 4.0 }) * mean_axis;

    let pull = 1e-3 * poses.len() as f64;
    let (mut matrix, mut sum) = (DMat3::IDENTITY * pull, guess * pull);
    for pose in poses {
        let across = DMat3::IDENTITY - outer(forward(pose));
        matrix += across;
        sum += across * position(pose);
    }
    let point = matrix.inverse() * sum;
    if mean_axis.length() > 0.9 && (depth.is_some() || !is_ahead(poses, point)) { guess } else { point }
}

/// Cameras are held level, so up is across all their x axes. Where those leave a choice, their y axes make it.
pub(super) fn up(poses: &[DMat4]) -> DVec3 {
    let sideways: DMat3 = poses.iter().map(|pose| outer(pose.x_axis.truncate().normalize())).sum();
    let leaning = mean(poses, |pose| pose.y_axis.truncate().normalize());
    ((sideways / poses.len() as f64 + DMat3::IDENTITY * 0.01).inverse() * leaning).normalize_or(DVec3::Z)
}
