//! OpenCV's lens models and their inverses. `shaders/common/camera.wgsl` is the counterpart of this file.

use glam::{DMat2, DVec2};

/// This is enough for Newton's method to reach f32 precision in the corners of a wide lens.
const NEWTON_STEPS: u32 = 10;

/// A distortion of normalised image coordinates, in which y points down. `OpenCv` has the radial `k1..k3` and the
/// tangential `p1, p2`. `Fisheye` is the equidistant model, with `k1..k4`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lens {
    Pinhole,
    OpenCv { k: [f64; 3], p: [f64; 2] },
    Fisheye { k: [f64; 4] },
}

impl Lens {
    /// Returns where a pinhole camera would show the point that this lens shows at `distorted`.
    pub fn undistort(&self, distorted: DVec2) -> DVec2 {
        match *self {
            Self::Pinhole => distorted,
            Self::OpenCv { k, p } => (0..NEWTON_STEPS).fold(distorted, |point, _| {
                let (image, jacobian) = radial_tangential(point, k, p);
                point - jacobian.inverse() * (image - distorted)
            }),
            Self::Fisheye { k } => {
                let radius = distorted.length();
                let theta = (0..NEWTON_STEPS).fold(radius, |theta, _| {
                    let s = theta * theta;
                    let image = theta * (1.0 + s * (k[0] + s * (k[1] + s * (k[2] + s * k[3]))));
                    let slope = 1.0 + s * (3.0 * k[0] + s * (5.0 * k[1] + s * (7.0 * k[2] + s * 9.0 * k[3])));
                    theta - (image - radius) / slope
                });
                if radius > 1e-8 { distorted * theta.tan() / radius } else { distorted }
            }
        }
    }
}

/// Returns the distorted position of `point`, and the Jacobian of the distortion there.
fn radial_tangential(point: DVec2, k: [f64; 3], p: [f64; 2]) -> (DVec2, DMat2) {
    let DVec2 { x, y } = point;
    let s = point.length_squared();
    let radial = 1.0 + s * (k[0] + s * (k[1] + s * k[2]));
    let slope = 2.0 * (k[0] + s * (2.0 * k[1] + s * 3.0 * k[2]));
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
