//! A pinhole camera as the viewer holds it, and as its camera paths store it.

use std::ops::Range;

use glam::DVec3;
use serde::{Deserialize, Serialize};

use super::path::{Keyframe, look_at};
use super::{Camera, rig};
use crate::error::{Error, Result};

/// The vertical fields of view that a path or the viewer may have, in degrees.
pub(crate) const FIELDS_OF_VIEW: Range<f64> = 0.01..179.0;
/// No coordinate is larger than this, so that its square is still a finite f32.
const MAX_COORDINATE: f64 = 1e15;

/// The vectors are in the dataset's world.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Viewpoint {
    pub position: [f64; 3],
    pub direction: [f64; 3],
    /// It need not be perpendicular to the direction.
    pub up: [f64; 3],
    /// The vertical field of view, in degrees.
    pub fov: f64,
}

impl Viewpoint {
    pub fn of(camera: &Camera) -> Self {
        let pose = &camera.world_from_camera;
        let [position, direction, up] =
            [rig::position(pose), rig::forward(pose), pose.y_axis.truncate().normalize()].map(Into::into);
        Self {
            position,
            direction,
            up,
            fov: 2.0 * (0.5 * f64::from(camera.height) / camera.focal.y).atan().to_degrees(),
        }
    }

    pub fn keyframe(&self) -> Result<Keyframe> {
        let [position, direction, up] = [self.position, self.direction, self.up].map(DVec3::from);
        let [direction, up] = [direction, up].map(DVec3::normalize_or_zero);
        if position.abs().max_element() > MAX_COORDINATE {
            return Err(Error::input("the camera is too far from the origin", "correct its position"));
        }
        if direction.cross(up).length() < 1e-6 {
            let cause = "the camera's direction and its up are parallel, or one of them is zero";
            return Err(Error::input(cause, "give it another up"));
        }
        let mut world_from_camera = look_at(DVec3::ZERO, direction, up).world_from_camera;
        world_from_camera.w_axis = position.extend(1.0);
        Ok(Keyframe { world_from_camera, field_of_view: Some(field_of_view(self.fov)?) })
    }
}

/// Checks a field of view, and converts it to radians.
pub(crate) fn field_of_view(degrees: f64) -> Result<f64> {
    let error = || Error::input(format!("fov is {degrees}"), "make it between 0 and 179 degrees");
    FIELDS_OF_VIEW.contains(&degrees).then(|| degrees.to_radians()).ok_or_else(error)
}
