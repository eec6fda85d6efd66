//! The interface between training and the back ends: the networks' shape, the data passed, and the shared constants.
//!
//! Gradients are summed in 32-bit fixed point, so their order cannot matter. Floats are summed only within a packet of
//! [`PACKET_RAYS`] rays, and a batch is whole packets. So neither the budget nor the number of threads changes a model.
//!
//! A sum may wrap. Each addition that wraps upwards adds a hash of the sum's index to a checksum, and each that wraps
//! downwards subtracts it. Wraps that only the order caused cancel, so the checksum is zero when every final sum is
//! right. Otherwise it is not zero, but for a chance of 1 in 2^31 when several sums are wrong at once.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::memory::{Allocation, Use};
use crate::model::{Activation, Activations, Cascades, GridSpec, Span};
use crate::shader_struct::shader_structs;

pub(crate) const PACKET_RAYS: usize = 64;
pub(crate) const N_LEVELS: usize = 8;
pub(crate) const N_FEATURES: usize = 4;
/// The inputs and outputs of the two density layers and three colour layers. The last layer is RGB and padding.
pub(crate) const LAYERS: [[usize; 2]; 5] = [[32, 64], [64, 16], [32, 64], [64, 64], [64, 16]];
pub(crate) const N_DENSITY_LAYERS: usize = 2;
/// The parameters are the layers' weights, each `[inputs, outputs]`, and then the hash table.
pub(crate) const N_WEIGHTS: usize = first_weight(LAYERS.len());
/// The checksum of wraps is kept in place of this weight's gradient, which is padding and always zero.
pub(crate) const WRAPS_AT: usize = N_WEIGHTS - 1;

pub(crate) const fn first_weight(layer: usize) -> usize {
    if layer == 0 { 0 } else { first_weight(layer - 1) + LAYERS[layer - 1][0] * LAYERS[layer - 1][1] }
}

pub(crate) const MIN_TRANSMITTANCE: f32 = 1e-3;
/// A sample's optical depth is clipped to this when its gradient is computed.
pub(crate) const MAX_OPTICAL_DEPTH: f32 = 16.0;
/// The most samples that one ray may have.
pub(crate) const MAX_SAMPLES: u32 = 1024;
/// The loss is the squared error up to here, and linear beyond.
pub(crate) const HUBER_DELTA: f32 = 0.1;
/// One sample's gradient of a feature is clipped to this.
pub(crate) const MAX_FEATURE_GRADIENT: f32 = 1.9;
/// The hash table's and the weights' gradients are multiplied by these scales to make them fixed point.
pub(crate) const TABLE_SCALE: f32 = (1 << 21) as f32;
pub(crate) const WEIGHT_SCALE: f32 = (1 << 16) as f32;
pub(crate) const ADAM_BETAS: [f32; 2] = [0.9, 0.99];
pub(crate) const ADAM_EPSILON: f32 = 1e-15;
/// Where the photographs say little, the fine levels' features would wander, and make a flat wall rough. So a feature that
/// has a gradient loses this share of its value for each unit of learning rate, as in AdamW. That is at the finest level.
/// At another, both this and [`StepParams::feature_penalty`] are multiplied by the cube of its index over the finest's.
pub(crate) const FEATURE_DECAY: f32 = 0.3;
/// A cell is occupied if the optical depth of one step through it exceeds this, or exceeds the mean of all cells.
pub(crate) const OCCUPIED_DEPTH: f32 = 0.01;
/// A cell's optical depth is clipped to this, which bounds the time that it takes to decay.
pub(crate) const MAX_CELL_DEPTH: f32 = 1.0;
/// The cells' optical depths are multiplied by this to sum them in fixed point.
pub(crate) const CELL_SCALE: f32 = (1 << 20) as f32;
/// Every update of the grid probes the density in each occupied cell. An empty cell is probed once in this many
/// updates: the first number if another of the 32 cells in its word is occupied, and otherwise the second.
pub(crate) const PROBE_PERIODS: [u32; 2] = [4, 16];

/// The bias makes the innermost cube translucent at the start, and the padding lets colours reach black and white.
pub(crate) const ACTIVATIONS: Activations =
    Activations { density: Activation::Exp, density_bias: -1.0, rgb_padding: 0.001, max_exponent: None };

/// The shape of the model that is trained. Its grid has [`N_LEVELS`] levels of [`N_FEATURES`] features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrainedShape {
    pub grid: GridSpec,
    pub cascades: Cascades,
}

impl TrainedShape {
    pub fn n_words(&self, part: TrainerArray) -> usize {
        match part {
            TrainerArray::Cells => self.cascades.n_cells(),
            TrainerArray::Occupancy => self.cascades.n_cells() / 32,
            _ => N_WEIGHTS + self.grid.lay_out().n_entries() * N_FEATURES,
        }
    }
}

/// An array that a trainer holds. All start as zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum TrainerArray {
    Parameters,
    /// The gradients are in fixed point, and are zero between steps.
    Gradients,
    FirstMoment,
    SecondMoment,
    /// The moving average of the parameters, which is the model that is saved.
    Average,
    /// Each occupancy cell's recent optical depth per step. A negative value keeps the cell empty for good.
    Cells,
    Occupancy,
}

impl TrainerArray {
    pub fn all() -> [Self; 7] {
        std::array::from_fn(|index| <Self as strum::VariantArray>::VARIANTS[index])
    }

    pub fn name(self) -> &'static str {
        self.into()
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

shader_structs! {
    #[derive(Default)]
    pub(crate) struct TrainRay {
        pub span: Span,
        /// The photograph's colour over `background`.
        pub truth: [f32; 3],
        pub padding: u32,
        pub background: [f32; 3],
        pub padding_at_end: u32,
    }

    /// The values that change from one training step to the next.
    #[derive(Default)]
    pub(crate) struct StepParams {
        /// The distance between samples in the innermost cascade.
        pub step: f32,
        /// A sample with a smaller optical depth counts as empty, and gets no colour and no gradient.
        pub min_optical_depth: f32,
        /// The cameras' typical distance from the scene. To prevent floaters, the gradients of nearer samples are scaled
        /// by `(distance / focus)^2` (Philip and Deschaintre 2023).
        pub focus: f32,
        /// The weight of mip-NeRF 360's distortion loss, over `distance / (distance + focus)`.
        pub distortion: f32,
        /// The learning rates of the weights and of the hash table include Adam's bias correction.
        pub weight_rate: f32,
        pub table_rate: f32,
        /// This times a feature's value is added to its gradient, if it has one, as in Zip-NeRF. Unlike [`FEATURE_DECAY`],
        /// it gives way to the large gradients at a sharp edge.
        pub feature_penalty: f32,
        /// This multiplies the scales of the fixed point. It is 1 unless a sum has wrapped.
        pub gradient_scale: f32,
        /// One over the step's number of rays, and over `gradient_scale`.
        pub per_ray: f32,
        /// How far the average moves towards the parameters.
        pub average_rate: f32,
        pub grid_round: u32,
        /// The fraction of its last value that an occupancy cell keeps when it is probed.
        pub grid_decay: f32,
        /// The back end sets `cascade` and `n_rays`.
        pub cascade: u32,
        pub n_rays: u32,
    }

    #[derive(Default)]
    pub(crate) struct RayLoss {
        pub loss: f32,
        /// The squared error, summed over the three channels.
        pub squared_error: f32,
        /// The number of samples that had gradients.
        pub n_samples: u32,
        /// This is nonzero if an activation or a gradient was not finite.
        pub overflowed: u32,
    }
}

pub(crate) trait Trainer {
    /// Adds the gradients of a batch of whole packets.
    fn accumulate(&mut self, params: &StepParams, rays: &[TrainRay]) -> Result<Vec<RayLoss>>;

    /// Whether a sum of gradients has left the range of its fixed point. They must then be cleared, not applied.
    fn has_wrapped(&self) -> Result<bool>;

    /// Applies Adam where a gradient is not zero, clears the gradients, and moves the average.
    fn optimise(&mut self, params: &StepParams) -> Result<()>;

    /// Evaluates the density at a random point in each cell that is due, and recomputes the occupancy bits.
    fn update_grid(&mut self, params: &StepParams) -> Result<()>;

    fn read(&self, part: TrainerArray) -> Result<Cow<'_, [u32]>>;

    fn write(&mut self, part: TrainerArray, words: &[u32]) -> Result<()>;
}
