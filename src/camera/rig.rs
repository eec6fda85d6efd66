//! Estimates from a set of poses: the point that they look at, and which way is up.

use glam::{DMat3, DMat4, DVec3};

/// How far away the scene is taken to be when the cameras cannot tell. NeRF's synthetic scenes are this far.
pub(crate) const DEFAULT_DEPTH: f64 = 4.0;

pub(crate) fn position(pose: &DMat4) -> DVec3 {
    pose.w_axis.truncate()
}

pub(crate) fn forward(pose: &DMat4) -> DVec3 {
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

pub(crate) fn outer(vector: DVec3) -> DMat3 {
    DMat3::from_cols(vector * vector.x, vector * vector.y, vector * vector.z)
}

/// Removes a scale that a conversion has left in a pose's axes. Rounding errors are kept, so most poses are unchanged.
pub(crate) fn without_scale(pose: DMat4) -> DMat4 {
    let scale = pose.z_axis.length();
    if (scale - 1.0).abs() < 1e-3 { pose } else { pose * DMat4::from_scale(DVec3::splat(scale.recip())) }
}

/// Whether cameras this near to their `middle` differ only by rounding or by a tripod's shake.
pub(crate) fn is_negligible(spread: f64, middle: DVec3) -> bool {
    spread <= (1e-3 * middle.length()).min(1e-2)
}

pub(crate) fn are_at_one_place(poses: &[DMat4]) -> bool {
    let middle = mean(poses, position);
    poses.iter().all(|pose| is_negligible(position(pose).distance(middle), middle))
}

pub(crate) fn is_ahead(poses: &[DMat4], point: DVec3) -> bool {
    median(poses.iter().map(|pose| (point - position(pose)).dot(forward(pose)))) > 0.0
}

/// Finds the point nearest to all optical axes. If they are nearly parallel, it is `depth` in front of the cameras.
pub(crate) fn look_at_point(poses: &[DMat4], depth: Option<f64>) -> DVec3 {
    let (middle, mean_axis) = (mean(poses, position), mean(poses, forward));
    if are_at_one_place(poses) {
        return middle + depth.unwrap_or(DEFAULT_DEPTH) * mean_axis;
    }
    let spread = poses.iter().map(|pose| position(pose).distance(middle)).fold(0.0, f64::max);
    let guess = middle + depth.unwrap_or(3.0 * spread) * mean_axis;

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
