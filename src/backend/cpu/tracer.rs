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
/// With fewer rays in a batch, the weights are held in one precision at a time, and packed again whenever the audit
/// changes it. So an integer kernel fits the budgets that an f32 one does, and the budget still changes no pixel.
const MIN_RAYS_FOR_ALL_PRECISIONS: u32 = 64;

pub(crate) struct CpuTracer {
    field: Arc<Field>,
    kernel: Kernel,
    /// The networks in those of the kernel's [precisions](Kernel::precisions) that are packed.
    mlps: BTreeMap<Precision, Vec<PackedMlp>>,
    holds_all_precisions: bool,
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
        let weights = kernel
            .precisions()
            .iter()
            .map(|&precision| field.mlps.iter().map(|mlp| PackedMlp::bytes(mlp, kernel, precision)).sum::<usize>());
        let largest = weights.clone().max().unwrap_or(0);
        let others = Allocation::fixed("other precisions", Use::Weights, weights.sum::<usize>() - largest);
        let mut allocations = vec![
            Allocation::fixed("weights", Use::Weights, largest),
            Allocation { max_steps: n_threads * PATCH_RAYS as u64, ..rays },
            Allocation { items_per_step: MIN_RAYS_PER_WORKER as u64, max_steps: n_threads, ..block },
            // Two batches are in flight, and both the caller and this tracer hold the pixels of each.
            Allocation::per_item("batch in and out", Use::Staging, 4 * size_of::<[u32; 2]>() + size_of::<RaySum>()),
            Allocation::fixed("table", Use::Weights, tables.map(|grid| grid.table.bytes().len()).sum()),
            occupancy_allocation(field, with_grid),
            Allocation::fixed("clearance", Use::Grid, if with_grid { Clearance::bytes(&field.sampler) } else { 0 }),
        ];
        if others.fixed_bytes > 0 {
            allocations.insert(1, Allocation { min_items: MIN_RAYS_FOR_ALL_PRECISIONS.into(), ..others });
        }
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
            mlps: BTreeMap::new(),
            holds_all_precisions: n_rays >= MIN_RAYS_FOR_ALL_PRECISIONS,
            grid: None,
            clearance: with_grid.then(|| Clearance::of(&field.sampler)),
            workers: (0..n_workers).map(|_| Worker::new(field, patch_rays)).collect(),
            patch_rays,
            pending: VecDeque::new(),
            _reservation: reservation,
        })
    }

    /// Makes sure that `mlps` has this precision.
    fn pack(&mut self, precision: Precision) {
        self.mlps.retain(|&held, _| self.holds_all_precisions || held == precision);
        let pack = || self.field.mlps.iter().map(|mlp| PackedMlp::new(mlp, self.kernel, precision)).collect();
        self.mlps.entry(precision).or_insert_with(pack);
    }
}

impl Tracer for CpuTracer {
    fn start(&mut self, view: &ViewParams, precision: Precision, pixels: &[[u32; 2]], _: &Interrupt) -> Result<()> {
        self.pending.push_back((*view, precision, pixels.to_vec()));
        Ok(())
    }

    fn finish(&mut self, interrupt: &Interrupt) -> Result<Vec<RaySum>> {
        let Some((view, precision, pixels)) = self.pending.pop_front() else { return Ok(Vec::new()) };
        self.pack(precision);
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
        self.pack(Precision::F32);
        let mlp = &self.mlps[&Precision::F32][mlp];
        Ok(share::map(&mut self.workers, samples, BLOCK_ROWS, |worker, samples, raw| worker.probe(mlp, samples, raw)))
    }

    fn set_grid(&mut self, grid: &OccupancyGrid) -> Result<()> {
        self.grid = Some(grid.clone());
        Ok(())
    }

    fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.mlps.clear();
        self.clearance = self.clearance.take().map(|_| Clearance::of(&field.sampler));
        self.field = field.clone();
        Ok(())
    }

    fn evaluate(&mut self, mlp: usize, encoded: &[Vec<f32>], view_term: &[f32]) -> Result<Vec<[f32; 4]>> {
        self.pack(self.kernel.precision());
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Skipping;
    use crate::model::Model;
    use crate::model::field::synthetic::{self, NetworkShape};
    use crate::render::Target;

    #[test]
    fn a_small_batch_holds_one_precision_at_a_time_and_gives_the_same_rays() {
        let shape = NetworkShape { depth: 2, width: 128, n_octaves: 2, skip: 1, view_layers: Some(1) };
        let model = Model::nerf(vec![synthetic::network(shape, 1)]);
        let field = Arc::new(Field::new(&model, &model.stated).unwrap());
        let view = Target::overview(&field, 8, 0.7).view_params(&field, Skipping::NONE);
        for kernel in crate::backend::cpu::simd::kernels().into_iter().filter(|it| it.precision().is_integer()) {
            let [own, in_f32] = [kernel, kernel.in_f32()].map(|kernel| CpuTracer::demand(&field, kernel, true));
            let (few, many) = (MIN_RAYS_FOR_ALL_PRECISIONS - 1, MIN_RAYS_FOR_ALL_PRECISIONS);
            assert_eq!(own.bytes(few.into()), in_f32.bytes(few.into()));
            assert!(own.bytes(many.into()) > in_f32.bytes(many.into()));
            let [small, large] = [(few, 1), (many, kernel.precisions().len())].map(|(n_rays, n_held)| {
                let mut tracer = CpuTracer::new(&field, kernel, true, n_rays, &Ledger::new(u64::MAX)).unwrap();
                let mut bits: Vec<u32> = Vec::new();
                for &precision in kernel.precisions().repeat(2).iter() {
                    tracer.start(&view, precision, &[[3, 4], [4, 4]], &Interrupt::default()).unwrap();
                    bits.extend(bytemuck::cast_slice::<_, u32>(&tracer.finish(&Interrupt::default()).unwrap()));
                }
                assert_eq!(tracer.mlps.len(), n_held);
                bits
            });
            assert_eq!(small, large, "{kernel}");
        }
    }
}
