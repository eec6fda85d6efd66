//! The seam for training: the networks' shape, what crosses, and the constants that both back ends use.
//!
//! Gradients are summed in 32-bit fixed point, so that their order cannot matter. The only float sums
//! are within a packet of rays, and a batch is made of whole packets. So neither the budget nor the
//! number of threads changes a model.

use std::borrow::Cow;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::memory::{Allocation, Use};
use crate::model::{Cascades, HashGrid, Span};

pub(crate) const PACKET_RAYS: usize = 64;
pub(crate) const N_LEVELS: usize = 8;
pub(crate) const N_FEATURES: usize = 4;
/// Inputs and outputs of the density network's two layers, then of the colour network's three.
/// All but three outputs of the last are padding.
pub(crate) const LAYERS: [[usize; 2]; 5] = [[32, 64], [64, 16], [32, 64], [64, 64], [64, 16]];
pub(crate) const N_DENSITY_LAYERS: usize = 2;
/// The parameters are the layers' weights, each `[inputs, outputs]`, and then the table.
pub(crate) const N_WEIGHTS: usize = first_weight(LAYERS.len());

pub(crate) const fn first_weight(layer: usize) -> usize {
    if layer == 0 { 0 } else { first_weight(layer - 1) + LAYERS[layer - 1][0] * LAYERS[layer - 1][1] }
}

/// The values that stay the same for every run.
#[derive(Serialize)]
pub(crate) struct Constants {
    /// Makes the innermost cube translucent at the start.
    pub density_bias: f32,
    /// Lets the sigmoid reach black and white.
    pub rgb_padding: f32,
    pub min_transmittance: f32,
    /// A sample's gradient treats a greater one as this.
    pub max_optical_depth: f32,
    /// Of one ray.
    pub max_samples: u32,
    /// The loss is the squared error up to here, and linear beyond.
    pub huber_delta: f32,
    /// One sample's gradient of a feature is clipped to this.
    pub max_feature_gradient: f32,
    /// Units of fixed point in a gradient of 1.
    pub table_scale: f32,
    pub weight_scale: f32,
    pub adam_betas: [f32; 2],
    pub adam_epsilon: f32,
    /// A cell is occupied if a step through it has this optical depth, or more than the cells' mean.
    pub occupied_depth: f32,
    /// A cell remembers no more than this, which bounds the time that it takes to forget.
    pub max_cell_depth: f32,
    /// Units of fixed point in the sum of the cells.
    pub cell_scale: f32,
    /// Occupied cells are probed in every round. These are the rounds between probes of an empty
    /// cell that shares its word with an occupied one, and of any other.
    pub probe_periods: [u32; 2],
}

pub(crate) const CONSTANTS: Constants = Constants {
    density_bias: -1.0,
    rgb_padding: 0.001,
    min_transmittance: 1e-3,
    max_optical_depth: 16.0,
    max_samples: 1024,
    huber_delta: 0.1,
    max_feature_gradient: 1.9,
    table_scale: (1 << 21) as f32,
    weight_scale: (1 << 16) as f32,
    adam_betas: [0.9, 0.99],
    adam_epsilon: 1e-15,
    occupied_depth: 0.01,
    max_cell_depth: 1.0,
    cell_scale: (1 << 20) as f32,
    probe_periods: [4, 16],
};

/// What is trained. The grid has [`N_LEVELS`] of [`N_FEATURES`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrainedShape {
    pub grid: HashGrid,
    pub cascades: Cascades,
}

impl TrainedShape {
    pub fn n_words(&self, part: TrainerArray) -> usize {
        match part {
            TrainerArray::Cells => self.cascades.n_cells(),
            TrainerArray::Occupancy => self.cascades.n_cells() / 32,
            _ => N_WEIGHTS + self.grid.n_entries() * N_FEATURES,
        }
    }
}

/// An array that a trainer holds. All start as zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TrainerArray {
    Parameters,
    /// In fixed point; zero between steps.
    Gradients,
    /// Adam's two.
    FirstMoment,
    SecondMoment,
    /// Of the parameters over recent steps: the model.
    Average,
    /// Each cell's recent optical depth per step; negative for one that is never to be occupied.
    Cells,
    Occupancy,
}

impl TrainerArray {
    pub const ALL: [Self; 7] = [
        Self::Parameters,
        Self::Gradients,
        Self::FirstMoment,
        Self::SecondMoment,
        Self::Average,
        Self::Cells,
        Self::Occupancy,
    ];

    pub fn name(self) -> &'static str {
        ["parameters", "gradients", "first_moment", "second_moment", "average", "cells", "occupancy"][self as usize]
    }

    pub fn allocation(self, shape: &TrainedShape) -> Allocation {
        let purpose = match self {
            Self::Parameters => Use::Weights,
            Self::Cells | Self::Occupancy => Use::Grid,
            _ => Use::Optimiser,
        };
        Allocation::fixed(self.name(), purpose, 4 * shape.n_words(self))
    }
}

/// Floating-point operations of a sample's forward and backward passes.
pub(crate) const FLOPS_PER_SAMPLE: usize = 6 * N_WEIGHTS;

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct TrainRay {
    pub span: Span,
    /// The photograph's colour over `background`.
    pub truth: [f32; 3],
    pub padding: u32,
    pub background: [f32; 3],
    pub spare: u32,
}

/// All that differs from one step to the next.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct StepParams {
    /// Between samples in the innermost cascade.
    pub step: f32,
    /// A sample with less counts as empty, and costs no colour and no gradient.
    pub min_optical_depth: f32,
    /// The cameras' usual distance from the scene. Nearer samples' gradients fall with the square of
    /// their distance, against floaters (Philip and Deschaintre 2023).
    pub focus: f32,
    /// The weight of mip-NeRF 360's distortion loss, over `distance / (distance + focus)`.
    pub distortion: f32,
    /// These two include Adam's bias correction.
    pub weight_rate: f32,
    pub table_rate: f32,
    /// One over the step's number of rays.
    pub per_ray: f32,
    /// How far the average moves towards the parameters.
    pub average_rate: f32,
    pub grid_round: u32,
    /// What a probed cell keeps of its last value.
    pub grid_decay: f32,
    /// These two are set by the back end.
    pub cascade: u32,
    pub n_rays: u32,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct RayLoss {
    pub loss: f32,
    /// Summed over the channels.
    pub squared_error: f32,
    /// Those that had gradients.
    pub n_samples: u32,
    /// Nonzero if an activation or a gradient was not finite.
    pub overflowed: u32,
}

pub(crate) trait Trainer {
    /// Adds the gradients of a batch of whole packets.
    fn accumulate(&mut self, params: &StepParams, rays: &[TrainRay]) -> Result<Vec<RayLoss>>;

    /// Applies Adam where a gradient is not zero, clears the gradients, and moves the average.
    fn optimise(&mut self, params: &StepParams) -> Result<()>;

    /// Probes a round's cells at random points, and marks the occupied ones anew.
    fn update_grid(&mut self, params: &StepParams) -> Result<()>;

    fn read(&self, part: TrainerArray) -> Result<Cow<'_, [u32]>>;

    fn write(&mut self, part: TrainerArray, words: &[u32]) -> Result<()>;
}
