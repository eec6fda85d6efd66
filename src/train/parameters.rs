//! Fills the trainer's arrays for step 0, and makes a model of them.

use bytemuck::cast_slice;
use half::f16;
use half::vec::HalfFloatVecExt;

use super::coverage::cells_in_use;
use super::schedule::rendering_step;
use super::shape::NEAR;
use super::{State, TrainingSet};
use crate::backend::training::{ACTIVATIONS, LAYERS, N_DENSITY_LAYERS, N_WEIGHTS, Trainer, TrainerArray, first_weight};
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

    let is_used = cells_in_use(state, images);
    let cells = Vec::from_iter(is_used.iter().map(|&is_used| if is_used { 0.0f32 } else { -1.0 }));
    let word = |cells: &[bool]| cells.iter().rev().fold(0, |word, &is_used| word << 1 | u32::from(is_used));
    trainer.write(TrainerArray::Cells, cast_slice(&cells))?;
    trainer.write(TrainerArray::Occupancy, &Vec::from_iter(is_used.chunks(32).map(word)))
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
