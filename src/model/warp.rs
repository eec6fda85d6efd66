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
    /// All of space becomes a ball of radius 2, by that contraction under the Euclidean norm. If there is a `half_side`,
    /// the cube of that size around the origin then becomes the unit cube.
    Spherical {
        half_side: Option<f32>,
    },
}

impl Warp {
    /// Whether the domain is the unit cube, outside which there is no density.
    #[inline(always)]
    pub fn is_bounded(&self) -> bool {
        !matches!(self, Self::None | Self::Spherical { half_side: None })
    }

    /// Returns `None` for a point that has no density.
    #[inline(always)]
    pub fn apply(&self, point: Vec3) -> Option<Vec3> {
        let warped = self.map(point);
        (!self.is_bounded() || (warped.min_element() > 0.0 && warped.max_element() < 1.0)).then_some(warped)
    }

    /// The result may lie outside the domain.
    #[inline(always)]
    pub fn map(&self, point: Vec3) -> Vec3 {
        match *self {
            Self::None => point,
            Self::Box { centre, half_sides } => 0.5 * (point - Vec3::from(centre)) / Vec3::from(half_sides) + 0.5,
            Self::Contract => {
                let radius = point.abs().max_element().max(1.0);
                0.25 * ((2.0 - 1.0 / radius) * (point / radius) + 2.0)
            }
            Self::Spherical { half_side } => {
                let squared = point.length_squared().max(1.0);
                let contracted = (2.0 * squared.sqrt() - 1.0) / squared * point;
                half_side.map_or(contracted, |half_side| 0.5 * contracted / half_side + 0.5)
            }
        }
    }

    /// The factor by which a small ball's radius changes, if its volume is to change as space does at this point.
    pub fn scale_at(&self, point: Vec3) -> f32 {
        let contraction =
            |radius: f32| if radius > 1.0 { (2.0 * radius - 1.0).powf(2.0 / 3.0) / (radius * radius) } else { 1.0 };
        match *self {
            Self::None => 1.0,
            Self::Box { half_sides, .. } => 0.5 / half_sides[0],
            Self::Contract => 0.25 * contraction(point.abs().max_element()),
            Self::Spherical { half_side } => half_side.map_or(1.0, |it| 0.5 / it) * contraction(point.length()),
        }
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
            Self::Spherical { half_side } => {
                // Space shrinks by `across` at right angles to the radius, and by `1 / squared` along it.
                let squared = point.length_squared().max(1.0);
                let across = (2.0 * squared.sqrt() - 1.0) / squared;
                let along = (1.0 / squared - across) * (point.dot(gradient) / squared) * point;
                half_side.map_or(1.0, |it| 0.5 / it) * (across * gradient + along)
            }
        }
    }
}
