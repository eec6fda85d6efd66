//! Estimates from a set of poses: the point that they look at, and which way is up.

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

/// `fraction` is 0.5 for the median. `values` must not be empty.
pub(crate) fn quantile(values: impl Iterator<Item = f64>, fraction: f64) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[((values.len() as f64 * fraction) as usize).min(values.len() - 1)]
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

/// Finds the point nearest to all optical axes. If they are nearly parallel, it is `depth` in front of the cameras.
pub(crate) fn look_at_point(poses: &[DMat4], depth: Option<f64>) -> DVec3 {
    let (middle, mean_axis) = (mean(poses, position), mean(poses, forward));
    let spread = poses.iter().map(|pose| position(pose).distance(middle)).fold(0.0, f64::max);
    let guess = middle + depth.unwrap_or(if spread > 0.0 { 3.0 * spread } else { 4.0 }) * mean_axis;

    let regulariser = 1e-3 * poses.len() as f64;
    let (mut matrix, mut sum) = (DMat3::IDENTITY * regulariser, guess * regulariser);
    for pose in poses {
        let across = DMat3::IDENTITY - outer(forward(pose));
        matrix += across;
        sum += across * position(pose);
    }
    let point = matrix.inverse() * sum;
    if mean_axis.length() > 0.9 && (depth.is_some() || !is_ahead(poses, point)) { guess } else { point }
}

/// Cameras are held level, so up is perpendicular to all their x axes. If that is ambiguous, their y axes decide.
pub(super) fn up(poses: &[DMat4]) -> DVec3 {
    let sideways: DMat3 = poses.iter().map(|pose| outer(pose.x_axis.truncate().normalize())).sum();
    let mean_y_axis = mean(poses, |pose| pose.y_axis.truncate().normalize());
    ((sideways / poses.len() as f64 + DMat3::IDENTITY * 0.01).inverse() * mean_y_axis).normalize_or(DVec3::Z)
}
