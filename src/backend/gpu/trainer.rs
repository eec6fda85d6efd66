//! The wgpu trainer: its buffers, and the stages in `shaders/train/` in order.

use std::borrow::Cow;

use bytemuck::{bytes_of, cast_slice};
use minijinja::context;
use minijinja::value::Serde;
use wgpu::CommandEncoder;

use super::buffers::{Buffers, Staging};
use super::context::BufferBinding::{self, Read, Uniform, Write};
use super::context::Program;
use super::layout::{Counts, RayState, TrainPoint};
use super::{Gpu, shader};
use crate::backend::training::{
    CONSTANTS, FLOPS_PER_SAMPLE, LAYERS, N_WEIGHTS, PACKET_RAYS, RayLoss, StepParams, TrainRay, TrainedShape, Trainer,
    TrainerArray, first_weight,
};
use crate::error::Result;
use crate::memory::{Allocation, Demand, Ledger, Use};
use crate::model::field::ResolvedSettings;

/// Samples that a ray queues in one round.
const STRIDE: usize = 8;
/// The first pass asks this often whether any ray is still live.
const ROUNDS_PER_SUBMISSION: usize = 4;
const WORKGROUP: usize = 64;
/// The parts go up and down in pieces of at least this size.
const PIECE: usize = 256 << 10;
/// Adam's dispatch is this many workgroups wide.
const ADAM_WIDTH: usize = 256;

/// Where in a sample's row a layer's input starts, in vectors of four. The last layer's output follows.
fn input_at(layer: usize) -> usize {
    LAYERS[..layer].iter().map(|[n_inputs, _]| n_inputs / 4).sum()
}

fn row_vectors() -> usize {
    2 * (input_at(LAYERS.len()) + LAYERS[LAYERS.len() - 1][1] / 4)
}

#[derive(Clone, Copy)]
enum Size {
    Fixed(usize, usize),
    Rays,
    Queue,
    /// The weights' blocks by the packets.
    Packets,
}

type Step = (Program, Size);

pub(crate) struct GpuTrainer {
    gpu: Gpu,
    shape: TrainedShape,
    staging: Staging,
    /// One round of each pass.
    first_pass: Vec<Step>,
    second_pass: Vec<Step>,
    loss: Step,
    adam: Step,
    probe: Step,
    mark: [Step; 2],
    buffers: Buffers,
}

impl GpuTrainer {
    /// Its items are packets.
    pub fn demand(shape: &TrainedShape) -> Demand {
        let per_ray = |name, purpose, bytes: usize| Allocation::per_item(name, purpose, PACKET_RAYS * bytes);
        let mut allocations = TrainerArray::ALL.map(|part| part.allocation(shape)).to_vec();
        allocations.extend([
            Allocation::fixed("step", Use::Scratch, size_of::<StepParams>()),
            Allocation::fixed("counts", Use::Scratch, size_of::<Counts>()),
            Allocation::fixed("dispatches", Use::Scratch, 16),
            Allocation::fixed("sum of cells", Use::Scratch, 8),
            per_ray("training rays", Use::Scratch, size_of::<TrainRay>()),
            per_ray("ray states", Use::Scratch, size_of::<RayState>()),
            per_ray("points", Use::Scratch, STRIDE * size_of::<TrainPoint>()),
            per_ray("activations", Use::Scratch, STRIDE * 16 * row_vectors()),
            per_ray("training upload", Use::Staging, size_of::<TrainRay>()).plus(PIECE),
            per_ray("training download", Use::Staging, size_of::<RayState>()).plus(PIECE),
        ]);
        // A packet's queue takes eight workgroups, but no binding holds the activations of 65,535 of those.
        let flops_per_item = (ROUNDS_PER_SUBMISSION * PACKET_RAYS * STRIDE * FLOPS_PER_SAMPLE) as u64;
        Demand { allocations, items_per_workgroup: 1, flops_per_item }
    }

    pub fn new(gpu: &Gpu, shape: &TrainedShape, n_packets: u32, ledger: &Ledger) -> Result<Self> {
        let buffers = Buffers::new(gpu, &Self::demand(shape), n_packets.into(), ledger)?;
        let layers = LAYERS.iter().enumerate().map(|(layer, [n_inputs, n_outputs])| {
            [input_at(layer), n_inputs / 4, input_at(layer + 1), n_outputs / 4, first_weight(layer) / 4]
        });
        let n_parameters = shape.n_words(TrainerArray::Parameters);
        let shared = context! {
            constants => Serde(&CONSTANTS),
            max_exponent => ResolvedSettings::MAX_EXPONENT,
            hash => shader::describe_hash(&shape.grid, &shape.cascades),
            layers => Serde(layers.collect::<Vec<_>>()),
            row_vectors => row_vectors(),
            table_at => N_WEIGHTS / 4,
            n_parameters,
            stride => STRIDE,
            packet_rays => PACKET_RAYS,
            dispatches => vec![context! { rows => WORKGROUP, columns => 1 }],
        };
        let step = |name, entry, is_second_pass: bool, size: Size, bindings: &[BufferBinding<'_>]| -> Result<Step> {
            Ok((gpu.program(name, entry, context! { is_second_pass, ..shared.clone() }, bindings)?, size))
        };

        let b = &buffers;
        let [parameters, gradients, first, second, average, cells, occupancy] =
            TrainerArray::ALL.map(|part| &b[part.name()]);
        let (params, counts) = (Uniform(&b["step"]), Write(&b["counts"]));
        let of_batch = [
            params,
            Read(&b["training rays"]),
            Write(&b["ray states"]),
            counts,
            Write(&b["points"]),
            Write(&b["activations"]),
            Read(parameters),
            Write(gradients),
            Read(occupancy),
        ];
        let round = |is_second_pass: bool| -> Result<Vec<Step>> {
            let stage = |name, size| step(name, "main", is_second_pass, size, &of_batch);
            let mut steps = vec![
                stage("train/march.wgsl", Size::Rays)?,
                step("schedule.wgsl", "main", false, Size::Fixed(1, 1), &[counts, Write(&b["dispatches"])])?,
                stage("train/forward.wgsl", Size::Queue)?,
                stage("train/composite.wgsl", Size::Rays)?,
            ];
            if is_second_pass {
                steps.extend([stage("train/backward.wgsl", Size::Queue)?, stage("train/weights.wgsl", Size::Packets)?]);
            }
            Ok(steps)
        };
        let of_adam = [params, Write(parameters), Write(gradients), Write(first), Write(second), Write(average)];
        let adam_size = Size::Fixed(ADAM_WIDTH, n_parameters.div_ceil(4 * WORKGROUP * ADAM_WIDTH));
        let of_grid = [params, Read(parameters), Write(cells), Write(occupancy), Write(&b["sum of cells"])];
        let grid = |entry, n_threads: usize| {
            step("train/occupancy.wgsl", entry, false, Size::Fixed(n_threads / WORKGROUP, 1), &of_grid)
        };
        let n_words = shape.n_words(TrainerArray::Occupancy);
        Ok(Self {
            gpu: gpu.clone(),
            shape: shape.clone(),
            staging: Staging::new(gpu, &b["training upload"], &b["training download"]),
            first_pass: round(false)?,
            second_pass: round(true)?,
            loss: step("train/loss.wgsl", "main", false, Size::Rays, &of_batch)?,
            adam: step("train/adam.wgsl", "main", false, adam_size, &of_adam)?,
            probe: grid("probe", shape.cascades.cells.pow(3) as usize)?,
            mark: [grid("sum", n_words)?, grid("mark", n_words)?],
            buffers,
        })
    }

    fn record<'a>(&self, encoder: &mut CommandEncoder, steps: impl IntoIterator<Item = &'a Step>, n_rays: usize) {
        let mut pass = encoder
            .begin_compute_pass(&wgpu::ComputePassDescriptor { label: Some("training"), timestamp_writes: None });
        for (program, size) in steps {
            program.bind(&mut pass);
            let (x, y) = match *size {
                Size::Fixed(x, y) => (x, y),
                Size::Rays => (n_rays.div_ceil(WORKGROUP), 1),
                Size::Packets => (N_WEIGHTS / 16 / WORKGROUP, n_rays / PACKET_RAYS),
                Size::Queue => {
                    pass.dispatch_workgroups_indirect(&self.buffers["dispatches"], 0);
                    continue;
                }
            };
            pass.dispatch_workgroups(x as u32, y as u32, 1);
        }
    }

    fn send(&self, params: &StepParams) -> Result<CommandEncoder> {
        self.staging.send(&[(bytes_of(params), &self.buffers["step"], 0)])
    }
}

impl Trainer for GpuTrainer {
    fn accumulate(&mut self, params: &StepParams, rays: &[TrainRay]) -> Result<Vec<RayLoss>> {
        let (b, n_rays) = (&self.buffers, rays.len());
        let params = StepParams { n_rays: n_rays as u32, ..*params };
        let mut encoder =
            self.staging.send(&[(bytes_of(&params), &b["step"], 0), (cast_slice(rays), &b["training rays"], 0)])?;
        encoder.clear_buffer(&b["ray states"], 0, None);
        let rounds = |pass| std::iter::repeat_n(pass, ROUNDS_PER_SUBMISSION).flatten();
        let mut n_submissions = 0;
        loop {
            self.record(&mut encoder, rounds(&self.first_pass), n_rays);
            n_submissions += 1;
            let counts = self.staging.fetch::<Counts>(encoder, &b["counts"], 0, 1)?;
            encoder = self.gpu.encoder();
            if counts[0].n_rows == 0 {
                break;
            }
        }
        self.record(&mut encoder, [&self.loss], n_rays);
        for _ in 0..n_submissions {
            self.record(&mut encoder, rounds(&self.second_pass), n_rays);
            self.gpu.submit(std::mem::replace(&mut encoder, self.gpu.encoder()))?;
        }
        let states = self.staging.fetch::<RayState>(encoder, &b["ray states"], 0, n_rays)?;
        Ok(states.iter().map(|state| state.result).collect())
    }

    fn optimise(&mut self, params: &StepParams) -> Result<()> {
        let mut encoder = self.send(params)?;
        self.record(&mut encoder, [&self.adam], 0);
        self.gpu.submit(encoder).map(drop)
    }

    fn update_grid(&mut self, params: &StepParams) -> Result<()> {
        for cascade in 0..self.shape.cascades.count {
            let mut encoder = self.send(&StepParams { cascade, ..*params })?;
            self.record(&mut encoder, [&self.probe], 0);
            self.gpu.submit(encoder)?;
        }
        let mut encoder = self.gpu.encoder();
        encoder.clear_buffer(&self.buffers["sum of cells"], 0, None);
        self.record(&mut encoder, &self.mark, 0);
        self.gpu.submit(encoder).map(drop)
    }

    fn read(&self, part: TrainerArray) -> Result<Cow<'_, [u32]>> {
        let n_words = self.shape.n_words(part);
        let mut words = Vec::with_capacity(n_words);
        while words.len() < n_words {
            let (offset, count) = (4 * words.len() as u64, (n_words - words.len()).min(PIECE / 4));
            words.extend(self.staging.fetch::<u32>(self.gpu.encoder(), &self.buffers[part.name()], offset, count)?);
        }
        Ok(Cow::Owned(words))
    }

    fn write(&mut self, part: TrainerArray, words: &[u32]) -> Result<()> {
        self.staging.fill(&self.buffers[part.name()], 0, cast_slice(words))
    }
}
