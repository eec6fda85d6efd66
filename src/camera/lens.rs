//! OpenCV's lens models and their inverses. `shaders/common/camera.wgsl` is the counterpart of this file.

use glam::{DMat2, DVec2};

/// This is enough for Newton's method to reach f32 precision in the corners of a wide lens.
const NEWTON_STEPS: u32 = 10;

/// A distortion of normalised image coordinates, in which y points down. `k` holds the coefficients of r^2 to r^8, so
/// its last is not the `k4` of OpenCV's rational model. `p` holds the tangential `p1, p2`. `Fisheye` is the equidistant
/// model, in which the radius that is left once those terms are undone is the angle from the axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lens {
    Pinhole,
    OpenCv { k: [f64; 4], p: [f64; 2] },
    Fisheye { k: [f64; 4], p: [f64; 2] },
}

impl Lens {
    /// Returns where a pinhole camera would show the point that this lens shows at `distorted`.
    pub fn undistort(&self, distorted: DVec2) -> DVec2 {
        let (Self::OpenCv { k, p } | Self::Fisheye { k, p }) = *self else { return distorted };
        let point = (0..NEWTON_STEPS).fold(distorted, |point, _| {
            let (image, jacobian) = radial_tangential(point, k, p);
            point - jacobian.inverse() * (image - distorted)
        });
        let angle = point.length();
        if matches!(self, Self::Fisheye { .. }) && angle > 1e-8 { point * angle.tan() / angle } else { point }
    }
}

/// Returns the distorted position of `point`, and the Jacobian of the distortion there.
fn radial_tangential(point: DVec2, k: [f64; 4], p: [f64; 2]) -> (DVec2, DMat2) {
    let DVec2 { x, y } = point;
    let s = point.length_squared();
    let radial = 1.0 + s * (k[0] + s * (k[1] + s * (k[2] + s * k[3])));
    let slope = 2.0 * (k[0] + s * (2.0 * k[1] + s * (3.0 * k[2] + s * 4.0 * k[3])));
    let tangential =
        DVec2::new(2.0 * p[0] * x * y + p[1] * (s + 2.0 * x * x), p[0] * (s + 2.0 * y * y) + 2.0 * p[1] * x * y);
    let cross = slope * x * y + 2.0 * (p[0] * x + p[1] * y);
    let jacobian = DMat2::from_cols_array(&[
        radial + slope * x * x + 2.0 * p[0] * y + 6.0 * p[1] * x,
        cross,
        cross,
        radial + slope * y * y + 6.0 * p[0] * y + 2.0 * p[1] * x,
    ]);
    (point * radial + tangential, jacobian)
}
