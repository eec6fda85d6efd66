//! The native trainer: its arrays, and how each step's work is shared among the workers.

mod adam;
mod dense;
mod fixed_point;
mod loss;
mod network;
mod occupancy;
mod worker;

use std::borrow::Cow;
use std::sync::Mutex;

use bytemuck::{cast_slice, cast_slice_mut};
use memmap2::MmapMut;
use rayon::prelude::*;

use self::adam::Adam;
use self::network::{Parameters, WeightArray};
use self::occupancy::Probes;
use self::worker::{Batch, Packet, TrainingWorker};
use super::share::{self, share};
use super::simd::dispatch;
use crate::backend::Kernel;
use crate::backend::training::{
    FLOPS_PER_SAMPLE, N_LEVELS, N_WEIGHTS, PACKET_RAYS, RayLoss, StepParams, TrainRay, TrainedShape, Trainer,
    TrainerArray, WRAPS_AT,
};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::memory::{Allocation, Demand, Ledger, Reservation, Use};
use crate::model::{Cascades, Clearance, HashLevel, Marcher};

const CELLS_PER_JOB: usize = 1 << 14;

pub(crate) struct CpuTrainer {
    shape: TrainedShape,
    kernel: Kernel,
    levels: [HashLevel; N_LEVELS],
    /// The arrays are in the order of [`TrainerArray::all`].
    arrays: [MmapMut; 7],
    /// A copy of the networks' weights, and its transpose.
    weights: Box<[WeightArray; 2]>,
    /// It is found again after the occupancy has changed.
    clearance: Option<Clearance>,
    workers: Vec<TrainingWorker>,
    _reservation: Reservation,
}

impl CpuTrainer {
    /// States the memory that the trainer needs. An item of the demand is one packet of rays.
    pub fn demand(shape: &TrainedShape) -> Demand {
        let max_steps = rayon::current_num_threads() as u64;
        let bytes_per_ray = size_of::<TrainRay>() + size_of::<RayLoss>();
        let mut allocations = TrainerArray::all().map(|part| part.allocation(shape)).to_vec();
        allocations.extend([
            Allocation::fixed("packed weights", Use::Weights, 2 * size_of::<WeightArray>()),
            Allocation::fixed("training's clearance", Use::Grid, shape.n_words(TrainerArray::Occupancy) / 2),
            Allocation { max_steps, ..Allocation::per_item("tapes", Use::Scratch, TrainingWorker::BYTES) },
            Allocation::per_item("training rays", Use::Staging, PACKET_RAYS * bytes_per_ray),
        ]);
        Demand { allocations, items_per_workgroup: 1, flops_per_item: (PACKET_RAYS * FLOPS_PER_SAMPLE) as u64 }
    }

    pub fn new(shape: &TrainedShape, kernel: Kernel, n_packets: u32, ledger: &Ledger) -> Result<Self> {
        let reservation = ledger.reserve("training", Self::demand(shape).bytes(n_packets.into()))?;
        let [a, b, c, d, e, f, g] = TrainerArray::all().map(|part| pages(4 * shape.n_words(part)));
        let levels: Vec<HashLevel> = shape.grid.lay_out().hash_levels();
        Ok(Self {
            shape: shape.clone(),
            kernel,
            levels: std::array::from_fn(|index| levels[index]),
            arrays: [a?, b?, c?, d?, e?, f?, g?],
            weights: bytemuck::zeroed_box(),
            clearance: None,
            workers: (0..rayon::current_num_threads().min(n_packets as usize)).map(|_| TrainingWorker::new()).collect(),
            _reservation: reservation,
        })
    }
}

/// Allocates zeroed memory, in huge pages if possible, because scattered hash table lookups would miss the TLB.
fn pages(bytes: usize) -> Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes).map_err(|error| {
        let cause = format!("cannot allocate {bytes} bytes of host memory: {error}");
        Error::new(ErrorKind::OutOfMemory, cause, "choose a smaller `table_size`").about([Setting::TableSize])
    })?;
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    Ok(pages)
}

fn network<'a>(
    parameters: &'a [u8],
    levels: &'a [HashLevel; N_LEVELS],
    packed: &'a mut [WeightArray; 2],
) -> Parameters<'a> {
    let ([weights, transposed], (own, table)) = (packed, cast_slice::<u8, f32>(parameters).split_at(N_WEIGHTS));
    weights.0.copy_from_slice(own);
    transposed.transpose(weights);
    Parameters { levels, table: table.as_chunks().0, weights, transposed }
}

impl Trainer for CpuTrainer {
    fn accumulate(&mut self, params: &StepParams, rays: &[TrainRay]) -> Result<Vec<RayLoss>> {
        let [parameters, gradients, .., occupancy] = &mut self.arrays;
        let (weight_gradients, table) = cast_slice_mut::<u8, i32>(gradients).split_at_mut(N_WEIGHTS);
        let mut table = table.as_chunks_mut().0;
        let levels = self.levels.iter().filter_map(|level| table.split_off_mut(..level.n_entries as usize));
        let cascades = Cascades { step: params.step, ..self.shape.cascades };
        let batch = Batch {
            params,
            network: network(parameters, &self.levels, &mut self.weights),
            cascades,
            occupancy: cast_slice(occupancy),
            clearance: self
                .clearance
                .get_or_insert_with(|| Clearance::new(Marcher::Doubling(cascades), cast_slice(occupancy))),
            weight_gradients: Mutex::new(weight_gradients),
            table_gradients: levels.map(Mutex::new).collect(),
        };
        Ok(share::map(&mut self.workers, rays, PACKET_RAYS, |worker, rays, losses| {
            dispatch(self.kernel, Packet { worker, batch: &batch, rays, losses });
        }))
    }

    fn has_wrapped(&self) -> Result<bool> {
        Ok(self.read(TrainerArray::Gradients)?[WRAPS_AT] != 0)
    }

    fn optimise(&mut self, params: &StepParams) -> Result<()> {
        // The first chunk is the weights, and the others are the table.
        let [parameters, gradients, first, second, average, ..] =
            self.arrays.each_mut().map(|part| cast_slice_mut::<u8, f32>(part).par_chunks_mut(N_WEIGHTS));
        let chunks = (parameters, gradients, first, second, average).into_par_iter().enumerate();
        chunks.for_each(|(index, (parameters, gradients, m, v, average))| {
            let (levels, start, gradients) = (&self.levels, index * N_WEIGHTS, cast_slice_mut(gradients));
            dispatch(self.kernel, Adam { params, levels, start, gradients, parameters, moments: [m, v], average });
        });
        Ok(())
    }

    fn update_grid(&mut self, params: &StepParams) -> Result<()> {
        let [parameters, .., cells, occupancy] = &mut self.arrays;
        let (network, cascades) = (network(parameters, &self.levels, &mut self.weights), &self.shape.cascades);
        let (cells, occupancy): (&mut [f32], &mut [u32]) = (cast_slice_mut(cells), cast_slice_mut(occupancy));
        share(&mut self.workers, cells.chunks_mut(CELLS_PER_JOB).enumerate(), |worker, (chunk, cells)| {
            let (tape, first_cell) = (&mut *worker.tape, (chunk * CELLS_PER_JOB) as u32);
            dispatch(self.kernel, Probes { params, network, cascades, occupancy, tape, first_cell, cells });
        });
        occupancy::mark(cells, occupancy);
        self.clearance = None;
        Ok(())
    }

    fn read(&self, part: TrainerArray) -> Result<Cow<'_, [u32]>> {
        Ok(Cow::Borrowed(cast_slice(&self.arrays[part as usize])))
    }

    fn write(&mut self, part: TrainerArray, words: &[u32]) -> Result<()> {
        self.arrays[part as usize].copy_from_slice(cast_slice(words));
        self.clearance = None;
        Ok(())
    }
}
