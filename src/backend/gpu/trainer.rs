//! The wgpu trainer: its buffers, and the stages in `shaders/train/` in order.

use std::borrow::Cow;

use wgpu::CommandEncoder;

use super::buffers::Buffers;
use super::handle::{BufferList, Handle, Staging};
use super::layout::{Counts, RayState, TrainPoint};
use super::program::{Program, WORKGROUP, pass};
use super::shader::{Overrides, Shader, Size, overrides, stage, wgsl};
use super::weights::padded_levels;
use super::{Gpu, parts};
use crate::backend::training::*;
use crate::error::Result;
use crate::memory::{Allocation, Demand, Ledger, Use};
use crate::model::{Grid, HashLevel};

/// A ray queues this many samples in one round.
const STRIDE: usize = 8;
/// The first pass asks this often whether any ray is still live.
const ROUNDS_PER_SUBMISSION: usize = 4;
/// The trainer's arrays are copied in pieces of at least this size.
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

/// The constants that size arrays, which overrides cannot do.
fn declarations() -> String {
    let layers = LAYERS.iter().enumerate().map(|(layer, [n_inputs, n_outputs])| {
        let fields = [input_at(layer), n_inputs / 4, input_at(layer + 1), n_outputs / 4, first_weight(layer) / 4];
        format!("const LAYER{layer} = Layer({});", fields.map(|field| field.to_string()).join(", "))
    });
    layers.fold(format!("const TRAINING_STRIDE = {STRIDE}u;"), |all, layer| all + &layer)
}

fn constants(shape: &TrainedShape, is_second_pass: bool) -> Overrides {
    let c = &CONSTANTS;
    let own = overrides! {
        MIN_TRANSMITTANCE = c.min_transmittance, MAX_OPTICAL_DEPTH = c.max_optical_depth, MAX_SAMPLES = c.max_samples,
        HUBER_DELTA = c.huber_delta, MAX_FEATURE_GRADIENT = c.max_feature_gradient,
        TABLE_SCALE = c.table_scale, WEIGHT_SCALE = c.weight_scale, CELL_SCALE = c.cell_scale,
        BETA_1 = c.adam_betas[0], BETA_2 = c.adam_betas[1], ADAM_EPSILON = c.adam_epsilon,
        OCCUPIED_DEPTH = c.occupied_depth, MAX_CELL_DEPTH = c.max_cell_depth,
        NEAR_PERIOD = c.probe_periods[0], FAR_PERIOD = c.probe_periods[1],
        ROW_VECTORS = row_vectors() as u32, TABLE_AT = N_WEIGHTS as u32 / 4, PACKET_RAYS = PACKET_RAYS as u32,
        WRAPS_AT = WRAPS_AT as u32,
        IS_SECOND_PASS = is_second_pass, N_PARAMETERS = shape.n_words(TrainerArray::Parameters) as u32, N_DISPATCHES = 1,
    };
    [own, parts::cascades(&shape.cascades), parts::activations(&ACTIVATIONS)].concat()
}

#[derive(Clone, Copy)]
struct TrainingHandles {
    /// The arrays are in the order of [`TrainerArray::all`].
    arrays: [Handle<u32>; 7],
    levels: Handle<HashLevel>,
    params: Handle<StepParams>,
    counts: Handle<Counts>,
    dispatches: Handle<[u32; 4]>,
    sum_of_cells: Handle<u64>,
    rays: Handle<TrainRay>,
    states: Handle<RayState>,
    points: Handle<TrainPoint>,
    activations: Handle<[f32; 4]>,
    staging: Staging,
}

impl TrainingHandles {
    fn declare(shape: &TrainedShape) -> (Self, BufferList) {
        let staged = |name, bytes| Allocation::per_item(name, Use::Staging, PACKET_RAYS * bytes).plus(PIECE);
        let mut list = BufferList::default();
        let handles = Self {
            arrays: TrainerArray::all().map(|array| list.add(array.allocation(shape))),
            levels: list.fixed("levels", Grid::MAX_LEVELS),
            params: list.fixed("step", 1),
            counts: list.fixed("counts", 1),
            dispatches: list.dispatches(1),
            sum_of_cells: list.fixed("sum of cells", 1),
            rays: list.per_item("training rays", PACKET_RAYS),
            states: list.per_item("ray states", PACKET_RAYS),
            points: list.per_item("points", PACKET_RAYS * STRIDE),
            activations: list.per_item("activations", PACKET_RAYS * STRIDE * row_vectors()),
            staging: list.staging(
                staged("training upload", size_of::<TrainRay>()),
                staged("training download", size_of::<RayState>()),
            ),
        };
        (handles, list)
    }
}

pub(crate) struct GpuTrainer {
    shape: TrainedShape,
    /// Each pass holds the programs of one round.
    first_pass: Vec<Program>,
    second_pass: Vec<Program>,
    loss: Program,
    adam: Program,
    probe: Program,
    mark: [Program; 2],
    handles: TrainingHandles,
    buffers: Buffers,
}

impl GpuTrainer {
    /// The demand's items are packets of rays.
    pub fn demand(shape: &TrainedShape) -> Demand {
        // A packet's queue takes eight workgroups, but no binding holds the activations of 65,535 of those.
        let flops_per_item = (ROUNDS_PER_SUBMISSION * PACKET_RAYS * STRIDE * FLOPS_PER_SAMPLE) as u64;
        Demand { allocations: TrainingHandles::declare(shape).1.allocations, items_per_workgroup: 1, flops_per_item }
    }

    pub fn new(gpu: &Gpu, shape: &TrainedShape, n_packets: u32, ledger: &Ledger) -> Result<Self> {
        let (h, list) = TrainingHandles::declare(shape);
        let buffers = Buffers::new(gpu, &list, n_packets.into(), ledger)?;
        buffers.fill(h.staging, h.levels.put(&padded_levels(&shape.grid.lay_out())))?;
        buffers.fill(h.staging, h.dispatches.put(&[[0, 1, 1, WORKGROUP as u32]]))?;
        let compile = |shader| Program::new(&buffers, shader, &constants(shape, false));
        let network =
            [wgsl!("train/network"), wgsl!("encodings/grid"), wgsl!("common/activations")].concat() + &declarations();
        let [parameters, gradients, first, second, average, cells, occupancy] = h.arrays;
        let (params, counts, levels) = (h.params.uniform(), h.counts.write(), h.levels.uniform());

        let on_batch = |shader: Shader| {
            let shader = shader.with(concat!(wgsl!("train/layout"), wgsl!("train/bindings"), wgsl!("common/float")));
            let shader = shader.bind(&[
                params,
                h.rays.read(),
                h.states.write(),
                counts,
                h.points.write(),
                h.activations.write(),
            ]);
            shader.with(&network).bind(&[parameters.read(), gradients.write(), occupancy.read(), levels])
        };
        let round = [
            on_batch(stage!("train/march", "common/cascades")),
            stage!("schedule").bind(&[counts, h.dispatches.write()]).over(Size::Fixed(1, 1)),
            on_batch(stage!("train/forward", "encodings/harmonics")).over(Size::Queue(h.dispatches, 0)),
            on_batch(stage!("train/composite")),
            on_batch(stage!("train/backward")).over(Size::Queue(h.dispatches, 0)),
            on_batch(stage!("train/weights")).over(Size::Rows(N_WEIGHTS / 16 / WORKGROUP)),
        ];
        let first_pass = round[..4].iter().cloned().map(compile).collect::<Result<_>>()?;
        let second_pass = round.into_iter().map(|it| Program::new(&buffers, it, &constants(shape, true)));
        let (second_pass, loss) = (second_pass.collect::<Result<_>>()?, compile(on_batch(stage!("train/loss")))?);

        let adam = stage!("train/adam", "train/layout").bind(&[params]);
        let adam = adam.bind(&[parameters, gradients, first, second, average].map(Handle::write));
        let height = shape.n_words(TrainerArray::Parameters).div_ceil(4 * WORKGROUP * ADAM_WIDTH);
        let adam = compile(adam.over(Size::Fixed(ADAM_WIDTH, height)))?;

        let on_cells = |entry, n_threads: usize| {
            let shader =
                Shader { entry, ..stage!("train/occupancy", "train/layout", "common/cascades").with(&network) };
            let bindings =
                [params, parameters.read(), cells.write(), occupancy.write(), h.sum_of_cells.write(), levels];
            compile(shader.bind(&bindings).over(Size::Fixed(n_threads / WORKGROUP, 1)))
        };
        let (n_cells, n_words) = (shape.cascades.cells.pow(3) as usize, shape.n_words(TrainerArray::Occupancy));
        let (probe, mark) = (on_cells("probe", n_cells)?, [on_cells("sum", n_words)?, on_cells("mark", n_words)?]);
        Ok(Self { shape: shape.clone(), first_pass, second_pass, loss, adam, probe, mark, handles: h, buffers })
    }

    fn run(&self, params: StepParams, program: &Program) -> Result<()> {
        let mut encoder = self.buffers.send(self.handles.staging, &[self.handles.params.put(&[params])])?;
        self.buffers.run(&mut pass(&mut encoder), [program], 0);
        self.buffers.gpu.submit(encoder).map(drop)
    }
}

impl Trainer for GpuTrainer {
    fn accumulate(&mut self, params: &StepParams, rays: &[TrainRay]) -> Result<Vec<RayLoss>> {
        let (h, buffers, n_rays) = (self.handles, &self.buffers, rays.len());
        let params = [StepParams { n_rays: n_rays as u32, ..*params }];
        let mut encoder = buffers.send(h.staging, &[h.params.put(&params), h.rays.put(rays)])?;
        encoder.clear_buffer(&buffers[h.states], 0, None);
        let run_rounds = |encoder: &mut CommandEncoder, round: &[Program]| {
            buffers.run(&mut pass(encoder), std::iter::repeat_n(round, ROUNDS_PER_SUBMISSION).flatten(), n_rays);
            std::mem::replace(encoder, buffers.gpu.encoder())
        };
        let mut n_submissions = 1;
        while buffers.fetch(h.staging, run_rounds(&mut encoder, &self.first_pass), h.counts, 1)?[0].n_rows > 0 {
            n_submissions += 1;
        }
        buffers.run(&mut pass(&mut encoder), [&self.loss], n_rays);
        for _ in 0..n_submissions {
            buffers.gpu.submit(run_rounds(&mut encoder, &self.second_pass))?;
        }
        Ok(buffers.fetch(h.staging, encoder, h.states, n_rays)?.iter().map(|state| state.result).collect())
    }

    fn has_wrapped(&self) -> Result<bool> {
        let (h, buffers) = (self.handles, &self.buffers);
        let gradients = h.arrays[TrainerArray::Gradients as usize];
        let pending = buffers.request(h.staging, buffers.gpu.encoder(), gradients, WRAPS_AT..WRAPS_AT + 1)?;
        Ok(buffers.receive(pending)? != [0])
    }

    fn optimise(&mut self, params: &StepParams) -> Result<()> {
        self.run(*params, &self.adam)
    }

    fn update_grid(&mut self, params: &StepParams) -> Result<()> {
        (0..self.shape.cascades.count)
            .try_for_each(|cascade| self.run(StepParams { cascade, ..*params }, &self.probe))?;
        let mut encoder = self.buffers.gpu.encoder();
        encoder.clear_buffer(&self.buffers[self.handles.sum_of_cells], 0, None);
        self.buffers.run(&mut pass(&mut encoder), &self.mark, 0);
        self.buffers.gpu.submit(encoder).map(drop)
    }

    fn read(&self, array: TrainerArray) -> Result<Cow<'_, [u32]>> {
        let (h, buffers, n_words) = (self.handles, &self.buffers, self.shape.n_words(array));
        let mut words = Vec::with_capacity(n_words);
        for first in (0..n_words).step_by(PIECE / 4) {
            let piece = first..n_words.min(first + PIECE / 4);
            let pending = buffers.request(h.staging, buffers.gpu.encoder(), h.arrays[array as usize], piece)?;
            words.extend(buffers.receive(pending)?);
        }
        Ok(Cow::Owned(words))
    }

    fn write(&mut self, array: TrainerArray, words: &[u32]) -> Result<()> {
        self.buffers.fill(self.handles.staging, self.handles.arrays[array as usize].put(words))
    }
}
