//! Which occupancy cells the photographs cover. The others stay empty, because nothing would clear the haze in them.

use glam::{DVec2, Mat4, Vec2, Vec3, Vec3Swizzles};
use rayon::prelude::*;

use super::{State, TrainingSet};
use crate::camera::Camera;
use crate::model::Cascades;

/// A cell is near a camera within this share of the cameras' distance from the scene. Haze there fills much of a new
/// view, so such a cell is used only if [`MIN_VIEWS_NEAR_CAMERA`] see its middle. Elsewhere one view of any part will do.
const NEAR_CAMERA: f32 = 0.4;
const MIN_VIEWS_NEAR_CAMERA: usize = 3;

/// Says for each cell whether it is used. A cell that a smaller cascade covers is not.
pub(super) fn cells_in_use(state: &State, images: &TrainingSet) -> Vec<bool> {
    let (cascades, frusta) = (&state.shape.cascades, Vec::from_iter(images.cameras().map(Frustum::of)));
    let (near, min_views) = (NEAR_CAMERA * state.focus * cascades.half_side, MIN_VIEWS_NEAR_CAMERA.min(frusta.len()));
    let in_world = |point: Vec3| Vec3::from(cascades.centre) + point * cascades.half_side;
    let mut is_used = vec![false; cascades.n_cells()];
    is_used.par_chunks_mut(Cascades::CELLS_PER_BLOCK).enumerate().for_each(|(block, is_used)| {
        let first = (block * Cascades::CELLS_PER_BLOCK) as u32;
        let (cascade, middle) = cascades.locate(first, Vec3::splat(2.0));
        let size = (1 << cascade) as f32;
        if cascade > 0 && middle.abs().max_element() <= 0.5 * size {
            return;
        }
        // This is a cell's radius, and a block is four cells wide.
        let (radius, middle) = (3f32.sqrt() * size / cascades.cells as f32 * cascades.half_side, in_world(middle));
        let seeing = Vec::from_iter(frusta.iter().filter(|it| it.meets(middle, 4.0 * radius)));
        let close = Vec::from_iter(frusta.iter().filter(|it| it.position.distance(middle) < near + 4.0 * radius));
        for (is_used, bit) in is_used.iter_mut().zip(first..) {
            let middle = in_world(cascades.locate(bit, Vec3::splat(0.5)).1);
            *is_used = match close.iter().any(|it| it.position.distance(middle) < near) {
                true => seeing.iter().filter(|it| it.meets(middle, 0.0)).nth(min_views - 1).is_some(),
                false => seeing.iter().any(|it| it.meets(middle, radius)),
            };
        }
    });
    is_used
}

struct Frustum {
    position: Vec3,
    camera_from_world: Mat4,
    /// The bounds of the rays' directions at z = -1.
    low: Vec2,
    high: Vec2,
}

impl Frustum {
    fn of(camera: &Camera) -> Self {
        let size = DVec2::new(camera.width.into(), camera.height.into());
        // A lens may bend the corners or the middles of the edges outwards, so both are taken.
        let rim =
            (0..9).map(|i| camera.direction(0.5 * size * DVec2::new((i % 3).into(), (i / 3).into())).xy().as_vec2());
        let (low, high) = rim.fold((Vec2::MAX, Vec2::MIN), |(low, high), point| (low.min(point), high.max(point)));
        let position = camera.world_from_camera.w_axis.truncate().as_vec3();
        Self { position, camera_from_world: camera.world_from_camera.inverse().as_mat4(), low, high }
    }

    fn meets(&self, centre: Vec3, radius: f32) -> bool {
        let (point, radius) =
            (self.camera_from_world.transform_point3(centre), radius * self.camera_from_world.z_axis.length());
        let beyond = |slope: Vec2| (point.xy() + point.z * slope) / (1.0 + slope * slope).map(f32::sqrt);
        point.z < radius && beyond(self.high).max_element() < radius && beyond(self.low).min_element() > -radius
    }
}
