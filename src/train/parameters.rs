//! Fills the trainer's arrays for step 0, and makes a model of them.

use bytemuck::cast_slice;
use glam::{DVec2, Mat4, Vec2, Vec3, Vec3Swizzles};
use half::f16;
use half::vec::HalfFloatVecExt;
use rayon::prelude::*;

use super::schedule::rendering_step;
use super::shape::NEAR;
use super::{State, TrainingSet};
use crate::backend::training::{ACTIVATIONS, LAYERS, N_DENSITY_LAYERS, N_WEIGHTS, Trainer, TrainerArray, first_weight};
use crate::camera::Camera;
use crate::error::Result;
use crate::model::{Cascades, Grid, Model, Network, Settings, Table};
use crate::random::Random;

/// The features start large enough that the first gradients of the weights do not vanish in fixed point.
const INITIAL_FEATURE: f32 = 0.01;

pub(super) fn initialise(trainer: &mut dyn Trainer, state: &State, images: &TrainingSet) -> Result<()> {
    let mut parameters = Random::new(state.hyperparameters.seed).signed(state.shape.n_words(TrainerArray::Parameters));
    for (layer, [n_inputs, n_outputs]) in LAYERS.into_iter().enumerate() {
        // This is Glorot's initialisation.
        let gain = (6.0 / (n_inputs + n_outputs) as f32).sqrt();
        parameters[first_weight(layer)..first_weight(layer + 1)].iter_mut().for_each(|weight| *weight *= gain);
    }
    parameters[N_WEIGHTS..].iter_mut().for_each(|feature| *feature *= INITIAL_FEATURE);
    trainer.write(TrainerArray::Parameters, cast_slice(&parameters))?;
    trainer.write(TrainerArray::Average, cast_slice(&parameters))?;

    let blocks = blocks_in_use(&state.shape.cascades, images);
    let cells: Vec<f32> =
        blocks.iter().flat_map(|&used| [if used { 0.0 } else { -1.0 }; Cascades::CELLS_PER_BLOCK]).collect();
    let words: Vec<u32> = blocks.iter().flat_map(|&used| [if used { u32::MAX } else { 0 }; 2]).collect();
    trainer.write(TrainerArray::Cells, cast_slice(&cells))?;
    trainer.write(TrainerArray::Occupancy, &words)
}

/// Leaves out the blocks that a smaller cascade covers or no camera sees, because nothing would ever clear them.
fn blocks_in_use(cascades: &Cascades, images: &TrainingSet) -> Vec<bool> {
    let frusta: Vec<Frustum> = images.cameras().map(Frustum::of).collect();
    let is_in_use = |block: usize| {
        let (cascade, middle) = cascades.locate((block * Cascades::CELLS_PER_BLOCK) as u32, Vec3::splat(2.0));
        let size = (1 << cascade) as f32;
        let radius = 4.0 * 3f32.sqrt() * size / cascades.cells as f32 * cascades.half_side;
        let in_world = Vec3::from(cascades.centre) + middle * cascades.half_side;
        (cascade == 0 || middle.abs().max_element() > 0.5 * size)
            && frusta.iter().any(|frustum| frustum.meets(in_world, radius))
    };
    (0..cascades.n_cells() / Cascades::CELLS_PER_BLOCK).into_par_iter().map(is_in_use).collect()
}

struct Frustum {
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
        Self { camera_from_world: camera.world_from_camera.inverse().as_mat4(), low, high }
    }

    fn meets(&self, centre: Vec3, radius: f32) -> bool {
        let (point, radius) =
            (self.camera_from_world.transform_point3(centre), radius * self.camera_from_world.z_axis.length());
        let beyond = |slope: Vec2| (point.xy() + point.z * slope) / (1.0 + slope * slope).map(f32::sqrt);
        point.z < radius && beyond(self.high).max_element() < radius && beyond(self.low).min_element() > -radius
    }
}

pub(super) fn model(state: &State, parameters: &[f32], occupancy: Vec<u32>) -> Model {
    let matrices = LAYERS.into_iter().enumerate().map(|(layer, [n_inputs, padded])| {
        let n_outputs = if layer + 1 == LAYERS.len() { 3 } else { padded };
        let rows = parameters[first_weight(layer)..first_weight(layer + 1)].chunks(padded);
        ([n_inputs, n_outputs], rows.flat_map(|row| &row[..n_outputs]).copied().collect())
    });
    let (mut density, cascades): (Vec<_>, _) =
        (matrices.collect(), Cascades { step: rendering_step(state), ..state.shape.cascades });
    let colour = density.split_off(N_DENSITY_LAYERS);
    let table = Vec::<f16>::from_f32_slice(&parameters[N_WEIGHTS..]);
    let network = Network::on_grid(Grid { table: Table::F16(table), ..state.shape.grid.lay_out() }, density, colour);
    let stated = Settings {
        near: Some(NEAR * state.focus * cascades.half_side),
        density_activation: Some(ACTIVATIONS.density),
        density_bias: Some(ACTIVATIONS.density_bias),
        rgb_padding: Some(ACTIVATIONS.rgb_padding),
        background: Some(state.background),
        ..Settings::default()
    };
    Model { stated, ..Model::hash_grid(network, cascades, occupancy.into()) }
}

/// Makes an empty model of the run's shape, to plan and compile its validation for. Its weights are not
/// zero, so that the known-answer check means something.
pub(crate) fn untrained_model(state: &State) -> Model {
    let mut parameters: Vec<f32> = Random::new(0).signed(N_WEIGHTS).iter().map(|weight| 0.25 * weight).collect();
    parameters.resize(state.shape.n_words(TrainerArray::Parameters), 0.0);
    model(state, &parameters, vec![0; state.shape.n_words(TrainerArray::Occupancy)])
}
