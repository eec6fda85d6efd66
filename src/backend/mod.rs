//! The two back ends, and the traits through which everything else uses them: to trace rays, filter tiles and train.

pub(crate) mod check;
pub(crate) mod cpu;
pub(crate) mod device;
pub(crate) mod gpu;
mod kernel;
mod layout;
pub(crate) mod lpips;
mod sampling;
pub(crate) mod training;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

pub(crate) use kernel::{Kernel, Precision, check_known_answers};
pub(crate) use layout::{CameraParams, FilterParams, RawOutput, RaySum, SampleRange, Skipping, ViewParams};
pub(crate) use sampling::{Narrowing, Purpose, Sampling};

use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::memory::{Allocation, Use};
use crate::model::field::Field;
pub(crate) use crate::model::field::Sample;
use crate::model::occupancy::OccupancyGrid;

/// The size of a tracer's occupancy bits: those of the field's cascades, or else those of the occupancy grid.
fn occupancy_allocation(field: &Field, Purpose { sampling, with_previews }: Purpose) -> Allocation {
    let grid_bytes = if (sampling == Sampling::Fast || with_previews) && field.sampler.needs_occupancy_grid() {
        OccupancyGrid::bytes(field)
    } else {
        0
    };
    Allocation::fixed("grid", Use::Grid, field.sampler.occupancy().map_or(grid_bytes, size_of_val))
}

/// What to evaluate at a batch of samples, besides their density.
#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub network: usize,
    pub samples: &'a [Sample],
    /// With a view direction for each sample, the colours are evaluated too. Only the last network has any.
    pub directions: Option<&'a [[f32; 3]]>,
    /// The gradient is found in forward mode, so it needs no transposed weights. A sample then takes [`N_TANGENT_ROWS`]
    /// rows through the layers: its features, and their derivatives along x, y and z.
    pub with_gradient: bool,
}

const N_TANGENT_ROWS: usize = 4;

impl Query<'_> {
    fn chunks(self, size: usize) -> impl Iterator<Item = Self> + Send {
        self.samples.chunks(size).enumerate().map(move |(index, samples)| Self {
            samples,
            directions: self.directions.map(|all| &all[index * size..][..samples.len()]),
            ..self
        })
    }
}

/// Evaluates one field: along batches of rays, or at batches of points.
pub(crate) trait Tracer: Send {
    /// Starts on a batch. At most two may be unfinished, so that one is read while the next runs.
    /// `narrowing` is the tracer's own, or `Everything`. `Nothing` is allowed too, except on an exact tracer.
    fn start(
        &mut self,
        view: &ViewParams,
        narrowing: Narrowing,
        pixels: &[[u32; 2]],
        interrupt: &Interrupt,
    ) -> Result<()>;

    /// Waits for the oldest unfinished batch. If either call is interrupted, it may drop any unfinished batch.
    fn finish(&mut self, interrupt: &Interrupt) -> Result<Vec<RaySum>>;

    /// Evaluates one network at any number of samples, in f32, through the encodings and layers that rays use.
    fn query(&mut self, query: &Query<'_>) -> Result<Vec<RawOutput>>;

    /// Gives only the raw densities.
    fn probe(&mut self, network: usize, samples: &[Sample]) -> Result<Vec<f32>> {
        let outputs = self.query(&Query { network, samples, directions: None, with_gradient: false })?;
        Ok(outputs.iter().map(|output| output.density).collect())
    }

    /// This must be called before any batch whose [`Skipping`] uses the grid.
    fn set_grid(&mut self, grid: &OccupancyGrid) -> Result<()>;

    /// Takes another hash grid of the same shape and settings, in the memory that it already has.
    fn reload(&mut self, field: &Arc<Field>) -> Result<()>;

    /// Gives the raw density and colour of one network for up to 32 rows of encoded position, to check a kernel.
    fn run_encoded(&mut self, mlp: usize, encoded: &[Vec<f32>], view_term: &[f32]) -> Result<Vec<RawOutput>>;

    /// Starts timing the stages, at some cost in speed. Returns false if the device cannot.
    fn start_profile(&mut self) -> bool;

    /// The seconds spent in each stage since [`start_profile`](Self::start_profile).
    fn profile(&self) -> StageSeconds;
}

/// Runs image filters over one tile at a time.
pub(crate) trait TileFilter: Send {
    /// `input` is the tile with the filter's halo, and `output` the tile alone. Each is a sequence
    /// of whole planes, as [`Filter`] lists them.
    fn apply(&mut self, filter: Filter, params: &FilterParams, input: &[f32], output: &mut [f32]) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Filter {
    /// Takes two RGB images, and gives the SSIM map and the squared error, both RGB.
    Ssim,
    /// Takes depth and opacity, and gives world-space normals and their picture.
    Normals,
    /// Takes depth and opacity, and gives mip-NeRF's `depth` and `depth_mod` pictures.
    DepthColours,
    /// Takes depth and opacity, and gives mip-NeRF's `depth_normals` picture.
    DepthNormals,
}

impl Filter {
    /// The most floats per pixel that any filter takes or gives.
    pub const MAX_CHANNELS: usize = 6;
    /// This is an upper bound, for the planner.
    pub const FLOPS_PER_PIXEL: u64 = 2000;

    pub fn halo(self) -> u32 {
        match self {
            Self::Ssim => crate::memory::MAX_HALO,
            Self::Normals | Self::DepthNormals => 1,
            Self::DepthColours => 0,
        }
    }

    /// How many RGB planes it gives.
    pub fn n_outputs(self) -> usize {
        if self == Self::DepthNormals { 1 } else { 2 }
    }
}

/// The stages that a batch of rays goes through, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Rays,
    March,
    Encode,
    DensityMlp,
    Weigh,
    ColourMlp,
    Composite,
    Resample,
}

pub(crate) type StageSeconds = BTreeMap<Stage, f64>;

/// What a device's queue has been given since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct QueueCounts {
    pub submissions: u64,
    pub dispatches: u64,
    /// The submissions that found the queue empty, so that the device had been waiting for the host.
    pub idle_waits: u64,
}

impl QueueCounts {
    /// The counts since `earlier`. The queue was empty then, so the first wait is left out.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            submissions: self.submissions.saturating_sub(earlier.submissions),
            dispatches: self.dispatches.saturating_sub(earlier.dispatches),
            idle_waits: self.idle_waits.saturating_sub(earlier.idle_waits + 1),
        }
    }
}
