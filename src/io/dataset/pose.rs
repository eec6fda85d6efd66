//! Checks a camera's pose and its near and far bounds.

use glam::{DMat3, DMat4, DVec4};

use crate::error::{Error, Result};

/// Refuses a value that is not finite as an f32, because rays are computed in f32.
pub(super) fn finite(value: f64) -> Result<f64> {
    if (value as f32).is_finite() {
        return Ok(value);
    }
    Err(Error::input(format!("{value:e} is not a finite float32"), "correct the value or remove the view"))
}

/// Builds a pose from the rows of a 3 x 4 or 4 x 4 matrix.
pub(crate) fn from_rows(values: &[f64]) -> Result<DMat4> {
    match values.as_chunks() {
        ([_, _, _, last], []) if last[..3].iter().any(|value: &f64| value.abs() > 1e-4) => Err(Error::input(
            format!("its last row is {last:?}, not [0, 0, 0, 1]"),
            "write it row by row, with the position in the last column",
        )),
        (&[x, y, z] | &[x, y, z, _], []) => {
            checked(DMat4::from_cols_array_2d(&[x, y, z, DVec4::W.to_array()]).transpose())
        }
        _ => Err(Error::input(format!("it has {} numbers", values.len()), "write a 3 x 4 or 4 x 4 matrix")),
    }
}

/// Changes the pose of a camera that has y down and z forward to the NeRF convention.
pub(super) fn from_opencv(pose: DMat4) -> DMat4 {
    DMat4::from_cols(pose.x_axis, DVec4::ZERO - pose.y_axis, DVec4::ZERO - pose.z_axis, pose.w_axis)
}

pub(super) fn checked(pose: DMat4) -> Result<DMat4> {
    pose.to_cols_array().into_iter().try_for_each(|value| finite(value).map(drop))?;
    let axes = DMat3::from_mat4(pose);
    let longest = axes.x_axis.length().max(axes.y_axis.length()).max(axes.z_axis.length());
    if longest < 1e-12 || axes.determinant().abs() < 1e-6 * longest.powi(3) {
        return Err(Error::input("the pose is singular", "correct it or remove the view"));
    }
    Ok(pose)
}

pub(super) fn bounds(near: f64, far: f64) -> Result<[f64; 2]> {
    if 0.0 <= near && near < far {
        return Ok([near, far]);
    }
    Err(Error::input(format!("near is {near} and far is {far}"), "make them 0 <= near < far"))
}
