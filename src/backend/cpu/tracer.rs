//! Shares each batch among the workers.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::network::PackedMlp;
use super::share;
use super::worker::{BLOCK_ROWS, PATCH_RAYS, PackedField, Worker};
use crate::backend::{Kernel, Precision, RaySum, Sample, StageSeconds, Tracer, ViewParams, occupancy_allocation};
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::memory::{Allocation, Demand, Ledger, Reservation, Use};
use crate::model::Clearance;
use crate::model::field::Field;
use crate::model::occupancy::OccupancyGrid;

/// Fewer rays than this are not worth another worker's scratch.
const MIN_RAYS_PER_WORKER: usize = 32;

pub(crate) struct CpuTracer {
    field: Arc<Field>,
    kernel: Kernel,
    /// The networks in each of the kernel's [precisions](Kernel::precisions).
    mlps: BTreeMap<Precision, Vec<PackedMlp>>,
    grid: Option<OccupancyGrid>,
    /// Only fast sampling has this.
    clearance: Option<Clearance>,
    workers: Vec<Worker>,
    patch_rays: usize,
    pending: VecDeque<(ViewParams, Precision, Vec<[u32; 2]>)>,
    _reservation: Reservation,
}

impl CpuTracer {
    pub fn demand(field: &Field, kernel: Kernel, with_grid: bool) -> Demand {
        let n_threads = rayon::current_num_threads() as u64;
        let tables = field.mlps.iter().filter_map(|mlp| mlp.position.grid());
        let rays = Allocation::per_item("rays", Use::Scratch, Worker::bytes_per_ray(field));
        let block = Allocation::per_item("activations", Use::Scratch, Worker::block_bytes(field));
        let weights =
            |&precision: &Precision| field.mlps.iter().map(move |mlp| PackedMlp::bytes(mlp, kernel, precision));
        let allocations = vec![
            Allocation::fixed("weights", Use::Weights, kernel.precisions().iter().flat_map(weights).sum()),
            Allocation { max_steps: n_threads * PATCH_RAYS as u64, ..rays },
            Allocation { items_per_step: MIN_RAYS_PER_WORKER as u64, max_steps: n_threads, ..block },
            // Two batches are in flight, and both the caller and this tracer hold the pixels of each.
            Allocation::per_item("batch in and out", Use::Staging, 4 * size_of::<[u32; 2]>() + size_of::<RaySum>()),
            Allocation::fixed("table", Use::Weights, tables.map(|grid| grid.table.bytes().len()).sum()),
            occupancy_allocation(field, with_grid),
            Allocation::fixed("clearance", Use::Grid, if with_grid { Clearance::bytes(&field.sampler) } else { 0 }),
        ];
        Demand { allocations, items_per_workgroup: 1, flops_per_item: 4 * field.flops_per_sample() as u64 }
    }

    pub fn new(field: &Arc<Field>, kernel: Kernel, with_grid: bool, n_rays: u32, ledger: &Ledger) -> Result<Self> {
        let reservation =
            ledger.reserve("the ray batch", Self::demand(field, kernel, with_grid).bytes(n_rays.into()))?;
        let n_workers = rayon::current_num_threads().min((n_rays as usize).div_ceil(MIN_RAYS_PER_WORKER));
        let patch_rays = PATCH_RAYS.min(n_rays as usize / n_workers);
        Ok(Self {
            field: field.clone(),
            kernel,
            mlps: pack(field, kernel),
            grid: None,
            clearance: with_grid.then(|| Clearance::of(&field.sampler)),
            workers: (0..n_workers).map(|_| Worker::new(field, patch_rays)).collect(),
            patch_rays,
            pending: VecDeque::new(),
            _reservation: reservation,
        })
    }
}

fn pack(field: &Field, kernel: Kernel) -> BTreeMap<Precision, Vec<PackedMlp>> {
    let in_precision = |precision| field.mlps.iter().map(|mlp| PackedMlp::new(mlp, kernel, precision)).collect();
    kernel.precisions().iter().map(|&precision| (precision, in_precision(precision))).collect()
}

impl Tracer for CpuTracer {
    fn start(&mut self, view: &ViewParams, precision: Precision, pixels: &[[u32; 2]], _: &Interrupt) -> Result<()> {
        self.pending.push_back((*view, precision, pixels.to_vec()));
        Ok(())
    }

    fn finish(&mut self, interrupt: &Interrupt) -> Result<Vec<RaySum>> {
        let Some((view, precision, pixels)) = self.pending.pop_front() else { return Ok(Vec::new()) };
        let packed = PackedField {
            field: &self.field,
            kernel: self.kernel,
            mlps: &self.mlps[&precision],
            grid: self.grid.as_ref(),
            clearance: self.clearance.as_ref(),
        };
        let chunk = self.patch_rays.min(pixels.len().div_ceil(self.workers.len())).max(1);
        let stopped = OnceLock::new();
        let sums = share::map(&mut self.workers, &pixels, chunk, |worker, pixels, sums| match interrupt.check() {
            Ok(()) => worker.trace(&packed, &view, pixels, sums),
            Err(error) => _ = stopped.set(error),
        });
        stopped.into_inner().map_or(Ok(sums), Err)
    }

    fn probe(&mut self, mlp: usize, samples: &[Sample]) -> Result<Vec<f32>> {
        let mlp = &self.mlps[&Precision::F32][mlp];
        Ok(share::map(&mut self.workers, samples, BLOCK_ROWS, |worker, samples, raw| worker.probe(mlp, samples, raw)))
    }

    fn set_grid(&mut self, grid: &OccupancyGrid) -> Result<()> {
        self.grid = Some(grid.clone());
        Ok(())
    }

    fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.mlps = pack(field, self.kernel);
        self.clearance = self.clearance.take().map(|_| Clearance::of(&field.sampler));
        self.field = field.clone();
        Ok(())
    }

    fn evaluate(&mut self, mlp: usize, encoded: &[Vec<f32>], view_term: &[f32]) -> Result<Vec<[f32; 4]>> {
        Ok(self.workers[0].evaluate(&self.mlps[&self.kernel.precision()][mlp], encoded, view_term))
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
