//! The map from the model's world to the domain of its position encoding. `shaders/field/warp.wgsl` does the same.

use glam::Vec3;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Warp {
    None,
    /// A box becomes the unit cube.
    Box {
        centre: [f32; 3],
        half_sides: [f32; 3],
    },
    /// All of space becomes the unit cube, by mip-NeRF 360's contraction under the maximum norm.
    Contract,
}

impl Warp {
    /// Returns `None` for a point outside the unit cube, where there is no density.
    #[inline(always)]
    pub fn apply(&self, point: Vec3) -> Option<Vec3> {
        let warped = match *self {
            Self::None => return Some(point),
            Self::Box { centre, half_sides } => 0.5 * (point - Vec3::from(centre)) / Vec3::from(half_sides) + 0.5,
            Self::Contract => {
                let radius = point.abs().max_element().max(1.0);
                0.25 * ((2.0 - 1.0 / radius) * (point / radius) + 2.0)
            }
        };
        (warped.min_element() > 0.0 && warped.max_element() < 1.0).then_some(warped)
    }

    /// The chain rule: turns a gradient with respect to the warped point into one with respect to `point`.
    pub fn pull_back(&self, point: Vec3, gradient: Vec3) -> Vec3 {
        match *self {
            Self::None => gradient,
            Self::Box { half_sides, .. } => 0.5 * gradient / Vec3::from(half_sides),
            Self::Contract => {
                // The point is multiplied by `(2 - 1 / radius) / radius`, and only its longest axis changes the radius.
                let (axis, radius) = (point.abs().max_position(), point.abs().max_element().max(1.0));
                let by_radius = 2.0 * (1.0 / radius - 1.0) / radius * (point / radius).dot(gradient);
                0.25 * ((2.0 - 1.0 / radius) / radius * gradient + by_radius * point[axis].signum() * Vec3::AXES[axis])
            }
        }
    }
}
