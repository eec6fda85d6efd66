//! Where the scene is and how finely it can be resolved, worked out from its cameras.

use glam::{DMat4, DVec2, DVec3};

use super::{TrainingSet, strays};
use crate::backend::training::{N_FEATURES, N_LEVELS, TrainedShape, TrainerArray};
use crate::camera::Camera;
use crate::camera::rig::{self, median, position};
use crate::error::{Error, Result};
use crate::io::dataset::Volume;
use crate::model::{Cascades, GridSpec};

/// Rays start at this fraction of the cameras' median distance from the scene.
pub(super) const NEAR: f32 = 0.1;
/// The longest step along a ray, in half-sides of the innermost cascade.
pub(super) const MAX_STEP: f32 = 2.0 / 32.0;
const MIN_LOG2_TABLE_SIZE: u32 = 12;
/// A warning names at most this many views.
const MAX_NAMES: usize = 8;
const MIN_CELLS: u32 = 16;
const MAX_DEFAULT_LOG2_TABLE_SIZE: u32 = 19;
/// The innermost cube's half-side over the cameras' distance, as in instant-ngp: cameras at 4, with a scale of 0.33.
const HALF_SIDE_PER_DISTANCE: f64 = 0.38;
/// The default AABB scale of a real scene. It allows walls six times as far from the centre as the cameras.
const CAPTURE_AABB_SCALE: f64 = 16.0;
const COARSEST_SCALE: f64 = 16.0;
/// The finest grid cell and the ray-marching step are measured in pixels, at the cameras' median distance.
const FINEST_CELL_PIXELS: f64 = 0.8;
const STEP_PIXELS: f64 = 1.5;

/// The part of the world that is to be modelled, and the model's shape.
#[derive(Clone, Debug)]
pub(crate) struct SceneExtent {
    pub shape: TrainedShape,
    /// The cameras' median distance from the centre, in half-sides of the innermost cascade.
    pub focus: f32,
}

impl SceneExtent {
    /// `depth` is the distance of the scene from the cameras, if the dataset states it.
    pub fn survey(
        images: &TrainingSet,
        stated: Volume,
        depth: Option<f64>,
        log2_table_size: Option<u32>,
    ) -> Result<Self> {
        let is_cut_out = images.is_cut_out();
        let (centre, half_side) = inner_cube(images, stated, depth, is_cut_out);
        let aabb_scale = stated.aabb_scale.unwrap_or(if is_cut_out { 1.0 } else { CAPTURE_AABB_SCALE });
        let count = (1 + aabb_scale.log2().ceil() as u32).min(Cascades::MAX_COUNT);
        let reach = f64::from(1 << (count - 1));

        let distance =
            |camera: &Camera| position(&camera.world_from_camera).distance(centre).max(0.5 * half_side) / half_side;
        let pixel = median(images.cameras().map(|camera| distance(camera) / camera.focal.max_element()));
        if centre.abs().max_element() * f64::from(f32::EPSILON) > 0.25 * pixel * half_side {
            let offset = centre.length();
            let cause = format!("the scene is {offset:.3e} from the origin, too far for 32-bit floats to resolve it");
            return Err(Error::input(cause, "subtract the cameras' mean position from every pose"));
        }
        // Steps double with each cascade, so a scene with several starts from a shorter one.
        let step = (STEP_PIXELS * pixel / reach.min(2.0)).clamp(2.0 / 1024.0, MAX_STEP.into());
        let cells = ((0.4 / step) as u32).next_power_of_two().clamp(MIN_CELLS, 128);
        let cascades =
            Cascades { centre: centre.as_vec3().into(), half_side: half_side as f32, count, cells, step: step as f32 };
        cascades.validate()?;

        let finest = reach * (2.0 / (FINEST_CELL_PIXELS * pixel)).clamp(2.0 * COARSEST_SCALE, 2048.0);
        let scale =
            |level: usize| COARSEST_SCALE * (finest / COARSEST_SCALE).powf(level as f64 / (N_LEVELS - 1) as f64);
        let by_pixels = (images.n_pixels() / 8).max(1).ilog2().clamp(MIN_LOG2_TABLE_SIZE, MAX_DEFAULT_LOG2_TABLE_SIZE);
        let grid = GridSpec {
            scales: (0..N_LEVELS).map(|level| scale(level).round() as f32).collect(),
            features: N_FEATURES as u32,
            log2_table_size: log2_table_size.unwrap_or(by_pixels),
            primes: GridSpec::PAPER_PRIMES,
        };
        Ok(Self { shape: TrainedShape { grid, cascades }, focus: median(images.cameras().map(distance)) as f32 })
    }
}

/// Halves the hash table or the occupancy grid's side, whichever takes more memory. Returns false if it cannot.
pub(crate) fn shrink(shape: &mut TrainedShape) -> bool {
    // Six arrays are as long as the table: five in the trainer, and the model that validation renders.
    let are_cells_larger = shape.n_words(TrainerArray::Cells) > 6 * shape.n_words(TrainerArray::Parameters);
    let can_halve_table = shape.grid.log2_table_size > MIN_LOG2_TABLE_SIZE;
    if shape.cascades.cells > MIN_CELLS && (are_cells_larger || !can_halve_table) {
        shape.cascades.cells /= 2;
        return true;
    }
    shape.grid.log2_table_size -= u32::from(can_halve_table);
    can_halve_table
}

/// Returns the cube's centre and half-side. The dataset's own is used if the cameras face it from a plausible distance.
fn inner_cube(images: &TrainingSet, stated: Volume, depth: Option<f64>, is_cut_out: bool) -> (DVec3, f64) {
    let poses = agreeing_poses(images);
    let target = rig::look_at_point(&poses, depth);
    let mut distance = median(poses.iter().map(|pose| position(pose).distance(target))).max(1e-6);
    if rig::are_at_one_place(&poses) {
        log::warn!("the cameras are all at one place, so the model cannot learn depth and the scene's size is a guess");
        distance = depth.unwrap_or(rig::DEFAULT_DEPTH);
    } else if !rig::is_ahead(&poses, target) {
        log::warn!("the cameras look outwards, so the scene's size is a guess; raise the AABB scale if it is cut off");
    }
    if let Some((centre, half_side)) = stated.unit_cube()
        && (stated.is_placed() || (target.distance(centre) < half_side && (1.0..8.0).contains(&(distance / half_side))))
    {
        return (centre, half_side);
    }
    // An object on a transparent background may fill the frame, so the cube must cover the field of view.
    let half_frame =
        |camera: &Camera| 0.5 * (DVec2::new(camera.width.into(), camera.height.into()) / camera.focal).max_element();
    let to_fill = if is_cut_out { 1.05 * median(images.cameras().map(half_frame)) } else { 0.0 };
    (target, distance * HALF_SIDE_PER_DISTANCE.max(to_fill))
}

/// Leaves out the stray cameras, with a warning. They are still trained on, because they may only look elsewhere.
fn agreeing_poses(images: &TrainingSet) -> Vec<DMat4> {
    let poses: Vec<DMat4> = images.cameras().map(|camera| camera.world_from_camera).collect();
    let is_stray = strays::find(&poses);
    let names: Vec<_> = images.views().into_iter().zip(&is_stray).filter(|it| *it.1).map(|it| it.0.name).collect();
    if !names.is_empty() {
        log::warn!(
            "{} of {} cameras lie far from the others or look elsewhere, and do not count towards the scene's bounds: \
             {}{}. If they are misplaced, remove them from the dataset",
            names.len(),
            poses.len(),
            names[..names.len().min(MAX_NAMES)].join(", "),
            if names.len() > MAX_NAMES { ", ..." } else { "" },
        );
    }
    poses.into_iter().zip(is_stray).filter(|(_, is_stray)| !is_stray).map(|(pose, _)| pose).collect()
}
