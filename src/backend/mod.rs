//! The seam between the two back ends and everything else: trace a batch, filter a tile, take a training step.

pub(crate) mod cpu;
pub(crate) mod device;
pub(crate) mod gpu;
mod kernel;
mod layout;
pub(crate) mod training;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

pub(crate) use kernel::{Kernel, Precision, check_known_answers};
pub(crate) use layout::{CameraParams, FilterParams, RaySum, SampleRange, Skipping, ViewParams};

use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::memory::{Allocation, Use};
use crate::model::field::Field;
pub(crate) use crate::model::field::Sample;
use crate::model::occupancy::OccupancyGrid;

/// What a tracer holds for looking up space: a hash grid's table, and occupancy.
pub(crate) fn lookups(field: &Field, with_grid: bool) -> [Allocation; 2] {
    let (table, grid) = match field.hash_model() {
        Some(model) => (size_of_val(&model.table[..]), size_of_val(&model.occupancy[..])),
        None => (0, if with_grid { OccupancyGrid::bytes(field) } else { 0 }),
    };
    [Allocation::fixed("table", Use::Weights, table), Allocation::fixed("grid", Use::Grid, grid)]
}

/// Renders batches of rays through one field.
pub(crate) trait Tracer: Send {
    /// Starts on a batch. At most two may be unfinished, so that one is read while the next runs.
    fn start(&mut self, view: &ViewParams, pixels: &[[u32; 2]], interrupt: &Interrupt) -> Result<()>;

    /// Waits for the oldest unfinished batch. Either call drops its batch if it is interrupted.
    fn finish(&mut self, interrupt: &Interrupt) -> Result<Vec<RaySum>>;

    /// Raw density of one network at any number of samples.
    fn probe(&mut self, mlp: usize, samples: &[Sample]) -> Result<Vec<f32>>;

    /// Must come before any batch whose [`Skipping`] uses the grid.
    fn set_grid(&mut self, grid: &OccupancyGrid) -> Result<()>;

    /// Takes another hash grid of the same shape and recipe, in the memory that it already has.
    fn reload(&mut self, field: &Arc<Field>) -> Result<()>;

    /// Raw density and colour of one network for up to 32 rows of encoded position.
    fn evaluate(&mut self, mlp: usize, encoded: &[Vec<f32>], view_term: &[f32]) -> Result<Vec<[f32; 4]>>;

    /// Starts timing the stages, at some cost in speed. False if the device cannot.
    fn start_profile(&mut self) -> bool;

    /// Seconds in each stage since [`start_profile`](Self::start_profile).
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
    /// Two RGB images to the SSIM map and the squared error, both RGB.
    Ssim,
    /// Depth and opacity to world-space normals and their picture.
    Normals,
    /// Depth and opacity to mip-NeRF's `depth` and `depth_mod` pictures.
    DepthColours,
    /// Depth and opacity to mip-NeRF's `depth_normals` picture.
    DepthNormals,
}

impl Filter {
    /// The most floats per pixel that any filter takes or gives.
    pub const MAX_CHANNELS: usize = 6;
    /// An upper bound, for the planner.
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

/// The stages of the wavefront, in order.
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
