//! Shares each batch among the workers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::field::{BLOCK_ROWS, PackedMlp};
use super::share;
use super::worker::{PATCH_RAYS, PackedField, Worker};
use crate::backend::{
    Kernel, Narrowing, Precision, Purpose, Query, RawOutput, RaySum, Sampling, StageSeconds, Tracer, ViewParams,
    occupancy_allocation,
};
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::memory::{Allocation, Demand, Ledger, Reservation, Use};
use crate::model::Clearance;
use crate::model::field::{Field, Screen};
use crate::model::occupancy::OccupancyGrid;

/// Fewer rays than this are not worth another worker's scratch.
const MIN_RAYS_PER_WORKER: usize = 32;
/// With fewer rays in a batch, bounded sampling holds the weights in f32 alone and screens nothing. So an integer kernel
/// fits the budgets that an f32 one does. Screening changes no pixel, and so the budget does not either.
const MIN_RAYS_TO_SCREEN: u32 = 64;

pub(crate) struct CpuTracer {
    field: Arc<Field>,
    kernel: Kernel,
    /// The networks in f32, in the kernel's precision, or in both. Each is packed when it is first needed.
    mlps: BTreeMap<Precision, Vec<PackedMlp>>,
    holds_both_precisions: bool,
    screens: Vec<Option<Screen>>,
    grid: Option<OccupancyGrid>,
    sampling: Sampling,
    clearance: Clearance,
    workers: Vec<Worker>,
    patch_rays: usize,
    pending: VecDeque<(ViewParams, Narrowing, Vec<[u32; 2]>)>,
    _reservation: Reservation,
}

impl CpuTracer {
    pub fn demand(field: &Field, kernel: Kernel, purpose @ Purpose { sampling, .. }: Purpose) -> Demand {
        let n_threads = rayon::current_num_threads() as u64;
        let tables = field.mlps.iter().filter_map(|mlp| mlp.position.grid());
        let rays = Allocation::per_item("rays", Use::Scratch, Worker::bytes_per_ray(field));
        let block = Allocation::per_item("activations", Use::Scratch, Worker::block_bytes(field));
        let bytes = |precision| field.mlps.iter().map(|mlp| PackedMlp::bytes(mlp, kernel, precision)).sum::<usize>();
        let (own, in_f32) = (bytes(kernel.precision()), bytes(Precision::F32));
        let second = Allocation::fixed("second precision", Use::Weights, own.min(in_f32));
        let clearance = if sampling == Sampling::Exact { 0 } else { Clearance::bytes(&field.sampler) };
        let mut allocations = vec![
            Allocation::fixed("weights", Use::Weights, own.max(in_f32)),
            Allocation { max_steps: n_threads * PATCH_RAYS as u64, ..rays },
            Allocation { items_per_step: MIN_RAYS_PER_WORKER as u64, max_steps: n_threads, ..block },
            // Two batches are in flight, and both the caller and this tracer hold the pixels of each.
            Allocation::per_item("batch in and out", Use::Staging, 4 * size_of::<[u32; 2]>() + size_of::<RaySum>()),
            Allocation::fixed("table", Use::Weights, tables.map(|grid| grid.table.bytes().len()).sum()),
            occupancy_allocation(field, purpose),
            Allocation::fixed("clearance", Use::Grid, clearance),
        ];
        if let Some(n_rays) = min_rays_for_both_precisions(sampling.narrowing(kernel)) {
            allocations.insert(1, Allocation { min_items: n_rays.into(), ..second });
        }
        Demand { allocations, items_per_workgroup: 1, flops_per_item: 4 * field.flops_per_sample() as u64 }
    }

    pub fn new(field: &Arc<Field>, kernel: Kernel, purpose: Purpose, n_rays: u32, ledger: &Ledger) -> Result<Self> {
        let sampling = purpose.sampling;
        let reservation = ledger.reserve("the ray batch", Self::demand(field, kernel, purpose).bytes(n_rays.into()))?;
        let n_workers = rayon::current_num_threads().min((n_rays as usize).div_ceil(MIN_RAYS_PER_WORKER));
        let patch_rays = PATCH_RAYS.min(n_rays as usize / n_workers);
        let narrowing = sampling.narrowing(kernel);
        let holds_both_precisions = min_rays_for_both_precisions(narrowing).is_some_and(|least| n_rays >= least);
        let screens = narrowing == Narrowing::Screening && holds_both_precisions;
        Ok(Self {
            field: field.clone(),
            kernel,
            mlps: BTreeMap::new(),
            holds_both_precisions,
            screens: if screens { kernel.precision().screens(field) } else { vec![None; field.mlps.len()] },
            grid: None,
            sampling,
            clearance: clearance(field, sampling),
            workers: (0..n_workers).map(|_| Worker::new(field, patch_rays)).collect(),
            patch_rays,
            pending: VecDeque::new(),
            _reservation: reservation,
        })
    }

    /// Makes sure that `mlps` has this precision.
    fn pack(&mut self, precision: Precision) {
        self.mlps.retain(|&held, _| self.holds_both_precisions || held == precision);
        let pack = || self.field.mlps.iter().map(|mlp| PackedMlp::new(mlp, self.kernel, precision)).collect();
        self.mlps.entry(precision).or_insert_with(pack);
    }
}

/// Exact sampling does without one.
fn clearance(field: &Field, sampling: Sampling) -> Clearance {
    if sampling == Sampling::Exact { Clearance::default() } else { Clearance::of(&field.sampler) }
}

fn min_rays_for_both_precisions(narrowing: Narrowing) -> Option<u32> {
    match narrowing {
        Narrowing::Screening => Some(MIN_RAYS_TO_SCREEN),
        // The density's normals are in f32, whatever the narrowing.
        Narrowing::LastLevel | Narrowing::Everything => Some(0),
        Narrowing::Nothing => None,
    }
}

impl Tracer for CpuTracer {
    fn start(&mut self, view: &ViewParams, narrowing: Narrowing, pixels: &[[u32; 2]], _: &Interrupt) -> Result<()> {
        self.pending.push_back((*view, narrowing, pixels.to_vec()));
        Ok(())
    }

    fn finish(&mut self, interrupt: &Interrupt) -> Result<Vec<RaySum>> {
        let Some((view, narrowing, pixels)) = self.pending.pop_front() else { return Ok(Vec::new()) };
        if narrowing != Narrowing::Everything || view.with_normals != 0 {
            self.pack(Precision::F32);
        }
        if narrowing.is_narrow_at(true) || self.screens.iter().any(Option::is_some) {
            self.pack(self.kernel.precision());
        }
        let [in_f32, narrow] =
            [Precision::F32, self.kernel.precision()].map(|it| self.mlps.get(&it).map_or(&[][..], Vec::as_slice));
        let packed = PackedField {
            field: &self.field,
            kernel: self.kernel,
            narrowing,
            in_f32,
            narrow,
            screens: &self.screens,
            grid: self.grid.as_ref(),
            clearance: &self.clearance,
        };
        let chunk = self.patch_rays.min(pixels.len().div_ceil(self.workers.len())).max(1);
        let stopped = OnceLock::new();
        let sums = share::map(&mut self.workers, &pixels, chunk, |worker, pixels, sums| {
            _ = worker.trace(&packed, &view, (pixels, sums), interrupt).map_err(|error| stopped.set(error));
        });
        stopped.into_inner().map_or(Ok(sums), Err)
    }

    fn query(&mut self, query: &Query<'_>) -> Result<Vec<RawOutput>> {
        self.pack(Precision::F32);
        let (mlp, packed) = (&self.field.mlps[query.network], &self.mlps[&Precision::F32][query.network]);
        let mut outputs = bytemuck::zeroed_vec(query.samples.len());
        let jobs = query.chunks(BLOCK_ROWS).zip(outputs.chunks_mut(BLOCK_ROWS));
        share::share(&mut self.workers, jobs, |worker, (part, outputs)| {
            worker.block.query(mlp, packed, &part, outputs)
        });
        Ok(outputs)
    }

    fn set_grid(&mut self, grid: &OccupancyGrid) -> Result<()> {
        self.grid = Some(grid.clone());
        Ok(())
    }

    fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.mlps.clear();
        self.clearance = clearance(field, self.sampling);
        self.field = field.clone();
        Ok(())
    }

    fn run_encoded(&mut self, mlp: usize, encoded: &[Vec<f32>], view_term: &[f32]) -> Result<Vec<RawOutput>> {
        self.pack(self.kernel.precision());
        Ok(self.workers[0].block.run_encoded(&self.mlps[&self.kernel.precision()][mlp], encoded, view_term))
    }

    fn start_profile(&mut self) -> bool {
        self.workers.iter_mut().for_each(|worker| worker.profile = Some((StageSeconds::new(), Instant::now())));
        true
    }

    fn profile(&self) -> StageSeconds {
        let mut mean = StageSeconds::new();
        for (&stage, seconds) in self.workers.iter().flat_map(|worker| &worker.profile).flat_map(|(seconds, _)| seconds)
        {
            *mean.entry(stage).or_default() += seconds / self.workers.len() as f64;
        }
        mean
    }
}
