//! The wgpu trainer: its buffers, and the stages in `shaders/train/` in order.

use std::borrow::Cow;
use std::time::Instant;

use super::buffers::Buffers;
use super::handle::{BufferBinding, BufferList, Handle, Staging};
use super::layout::{RayState, TrainPoint, TrainQueue};
use super::pace::{Pace, Timing};
use super::program::{Program, WORKGROUP, pass};
use super::shader::{Overrides, Shader, Size, overrides, stage, wgsl};
use super::weights::padded_levels;
use super::{Gpu, parts};
use crate::backend::training::*;
use crate::error::Result;
use crate::memory::{Allocation, Demand, Ledger, Use};
use crate::model::{Grid, HashLevel, Marcher};

/// A ray queues its samples in runs of this length. `shaders/train/stride.wgsl` chooses how many runs a round has.
const STRIDE: usize = 8;
/// A batch is small enough that this many full rounds fit in a submission.
const ROUNDS_PER_SUBMISSION: usize = 4;
/// The first pass runs a quarter more rounds than the last batch needed, and this many besides, before it is asked
/// whether it has ended.
const SPARE_ROUNDS: usize = 4;
/// The trainer's arrays are copied in pieces of at least this size.
const PIECE: usize = 256 << 10;
/// A workgroup of `shaders/train/weights.wgsl` has 32 threads of 8 x 8 weights.
const WEIGHTS_PER_WORKGROUP: usize = 32 * 64;
/// Adam's dispatch is this many workgroups wide.
const ADAM_WIDTH: usize = 256;

/// Where in a sample's row a layer's input starts, in vectors of four. The last layer's output follows.
fn input_at(layer: usize) -> usize {
    LAYERS[..layer].iter().map(|[n_inputs, _]| n_inputs / 4).sum()
}

fn row_vectors() -> usize {
    2 * (input_at(LAYERS.len()) + LAYERS[LAYERS.len() - 1][1] / 4)
}

fn stride() -> String {
    format!("const TRAINING_STRIDE = {STRIDE}u;")
}

/// The constants that size arrays, which overrides cannot do.
fn declarations() -> String {
    let layers = LAYERS.iter().enumerate().map(|(layer, [n_inputs, n_outputs])| {
        let fields = [input_at(layer), n_inputs / 4, input_at(layer + 1), n_outputs / 4, first_weight(layer) / 4];
        format!("const LAYER{layer} = Layer({});", fields.map(|field| field.to_string()).join(", "))
    });
    layers.fold(format!("{} const WEIGHT_VECTORS = {};", stride(), N_WEIGHTS / 4), |all, layer| all + &layer)
}

fn constants(gpu: &Gpu, shape: &TrainedShape, is_second_pass: bool) -> Overrides {
    let own = overrides! {
        MIN_TRANSMITTANCE, MAX_OPTICAL_DEPTH, MAX_SAMPLES,
        HUBER_DELTA, MAX_FEATURE_GRADIENT,
        TABLE_SCALE, WEIGHT_SCALE, CELL_SCALE,
        BETA_1 = ADAM_BETAS[0], BETA_2 = ADAM_BETAS[1], ADAM_EPSILON, FEATURE_DECAY,
        OCCUPIED_DEPTH, MAX_CELL_DEPTH,
        NEAR_PERIOD = PROBE_PERIODS[0], FAR_PERIOD = PROBE_PERIODS[1],
        ROW_VECTORS = row_vectors() as u32, TABLE_AT = N_WEIGHTS as u32 / 4, PACKET_RAYS = PACKET_RAYS as u32,
        WRAPS_AT = WRAPS_AT as u32, BUSY_ROWS = gpu.adapter.busy_rows() / 2,
        IS_SECOND_PASS = is_second_pass, N_PARAMETERS = shape.n_words(TrainerArray::Parameters) as u32,
        WEIGHT_WORKGROUPS = (N_WEIGHTS / WEIGHTS_PER_WORKGROUP) as u32,
    };
    [own, parts::marcher(&Marcher::Doubling(shape.cascades)), parts::activations(&ACTIVATIONS)].concat()
}

#[derive(Clone, Copy)]
struct TrainingHandles {
    /// The arrays are in the order of [`TrainerArray::all`].
    arrays: [Handle<u32>; 7],
    levels: Handle<HashLevel>,
    params: Handle<StepParams>,
    queue: Handle<TrainQueue>,
    dispatches: Handle<[u32; 4]>,
    sum_of_cells: Handle<u64>,
    rays: Handle<TrainRay>,
    states: Handle<RayState>,
    runs: Handle<u32>,
    points: Handle<TrainPoint>,
    activations: Handle<[f32; 4]>,
    staging: Staging,
    /// The optimiser's parameters go up through this, so that the next batch need not wait for them. The queue comes down.
    small_staging: Staging,
    wraps_download: Handle<u8>,
}

impl TrainingHandles {
    fn declare(shape: &TrainedShape) -> (Self, BufferList) {
        let staged = |name, bytes| Allocation::per_item(name, Use::Staging, PACKET_RAYS * bytes).plus(PIECE);
        let mut list = BufferList::default();
        let handles = Self {
            arrays: TrainerArray::all().map(|array| list.add(array.allocation(shape))),
            levels: list.fixed("levels", Grid::MAX_LEVELS),
            params: list.fixed("step", 1),
            queue: list.fixed("training queue", 1),
            dispatches: list.dispatches(3),
            sum_of_cells: list.fixed("sum of cells", 1),
            rays: list.per_item("training rays", PACKET_RAYS),
            states: list.per_item("ray states", PACKET_RAYS),
            runs: list.per_item("runs", PACKET_RAYS * (MAX_SAMPLES as usize / STRIDE + 1)),
            points: list.per_item("points", PACKET_RAYS * STRIDE),
            activations: list.per_item("activations", PACKET_RAYS * STRIDE * row_vectors()),
            staging: list.staging(
                staged("training upload", size_of::<TrainRay>()),
                staged("training download", size_of::<RayState>()),
            ),
            small_staging: list.staging(
                Allocation::fixed("step upload", Use::Staging, size_of::<StepParams>()),
                Allocation::fixed("queue download", Use::Staging, size_of::<TrainQueue>()),
            ),
            wraps_download: list.download(Allocation::fixed("wraps download", Use::Staging, 4)),
        };
        (handles, list)
    }
}

pub(crate) struct GpuTrainer {
    shape: TrainedShape,
    /// The programs of one round of the first pass.
    round: Vec<Program>,
    /// These follow the rounds. They do nothing unless the first pass has ended, and only the loss if it did not fit.
    second_pass: Vec<Program>,
    /// One run of the second pass, for when the first did not fit.
    repeated_round: Vec<Program>,
    pace: Pace,
    /// The rounds that the last batch needed.
    n_rounds: usize,
    /// This is known if the gradients have not been written since the last batch.
    has_wrapped: Option<bool>,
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
        let compile = |shader| Program::new(&buffers, shader, &constants(gpu, shape, false));
        let network =
            [wgsl!("train/network"), wgsl!("encodings/grid"), wgsl!("field/activations")].concat() + &declarations();
        let [parameters, gradients, first, second, average, cells, occupancy] = h.arrays;
        let (params, queue, levels) = (h.params.uniform(), h.queue.write(), h.levels.uniform());
        let weights = BufferBinding { range: (0, 4 * N_WEIGHTS as u64), ..parameters.uniform() };

        let on_batch = |shader: Shader| {
            let either = if shader.name == "train/march" { occupancy.read() } else { gradients.write() };
            let shader = shader.with(concat!(wgsl!("train/constants"), wgsl!("train/bindings"), wgsl!("common/float")));
            let shader =
                shader.bind(&[params, h.rays.read(), h.states.write(), queue, h.points.write(), h.activations.write()]);
            shader.with(&network).bind(&[parameters.read(), either, levels, h.runs.write(), weights])
        };
        let schedule = |entry| {
            let shader =
                Shader { entry, ..stage!("train/schedule", "train/constants", "train/stride").with(&stride()) };
            compile(shader.bind(&[params, queue, h.dispatches.write(), h.points.read()]).over(Size::Fixed(1, 1)))
        };
        let sized = |shader, entry| compile(on_batch(shader).over(Size::Queue(h.dispatches, entry)));
        let forward = [
            compile(on_batch(stage!("train/march", "train/stride", "samplers/marcher")))?,
            schedule("close_round")?,
            sized(stage!("train/forward", "encodings/harmonics"), 0)?,
        ];
        let backward = [
            Program::new(&buffers, on_batch(stage!("train/composite")), &constants(gpu, shape, true))?,
            sized(stage!("train/backward"), 0)?,
            sized(stage!("train/weights"), 1)?,
        ];
        let round = [&forward[..], &[compile(on_batch(stage!("train/composite")))?]].concat();
        let second_pass = [&[schedule("close_pass")?, sized(stage!("train/loss"), 2)?][..], &backward].concat();

        let adam = stage!("train/adam", "train/constants").bind(&[params]);
        let adam = adam.bind(&[parameters, gradients, first, second, average].map(Handle::write)).bind(&[levels]);
        let height = shape.n_words(TrainerArray::Parameters).div_ceil(4 * WORKGROUP * ADAM_WIDTH);
        let adam = compile(adam.over(Size::Fixed(ADAM_WIDTH, height)))?;

        let on_cells = |entry, n_threads: usize| {
            let shader =
                Shader { entry, ..stage!("train/occupancy", "train/constants", "samplers/marcher").with(&network) };
            let bindings =
                [params, parameters.read(), cells.write(), occupancy.write(), h.sum_of_cells.write(), levels, weights];
            compile(shader.bind(&bindings).over(Size::Fixed(n_threads / WORKGROUP, 1)))
        };
        let (n_cells, n_words) = (shape.cascades.cells.pow(3) as usize, shape.n_words(TrainerArray::Occupancy));
        let (probe, mark) = (on_cells("probe", n_cells)?, [on_cells("sum", n_words)?, on_cells("mark", n_words)?]);
        Ok(Self {
            shape: shape.clone(),
            round,
            second_pass,
            repeated_round: [forward, backward].concat(),
            pace: Pace(gpu.adapter.flops_range()[0]),
            n_rounds: 0,
            has_wrapped: None,
            adam,
            probe,
            mark,
            handles: h,
            buffers,
        })
    }

    fn run(&self, params: StepParams, program: &Program) -> Result<()> {
        let mut encoder = self.buffers.send(self.handles.small_staging, &[self.handles.params.put(&[params])])?;
        self.buffers.run(&mut pass(&mut encoder), [program], 0);
        self.buffers.submit(encoder).map(drop)
    }

    /// Runs `work` and `count` rounds, of the first pass or the repeated one, in as many submissions as their time
    /// needs. It waits only at the end.
    fn run_rounds(
        &mut self,
        mut work: wgpu::CommandEncoder,
        is_repeat: bool,
        count: usize,
        n_rays: usize,
    ) -> Result<(TrainQueue, Vec<RayState>)> {
        let (h, buffers) = (self.handles, &self.buffers);
        let (round, last) =
            if is_repeat { (&self.repeated_round, &[][..]) } else { (&self.round, &self.second_pass[..]) };
        let most = ((self.pace.flops_per_submission() / (n_rays * STRIDE * FLOPS_PER_SAMPLE) as f64) as usize).max(1);
        for first in (0..count).step_by(most) {
            if first > 0 {
                buffers.submit(std::mem::replace(&mut work, buffers.gpu.encoder()))?;
            }
            let rounds = std::iter::repeat_n(round, most.min(count - first)).flatten();
            buffers.run(&mut pass(&mut work), rounds.chain(last.iter().filter(|_| first + most >= count)), n_rays);
        }
        let gradients = h.arrays[TrainerArray::Gradients as usize];
        let wraps = buffers.download(&mut work, h.wraps_download, gradients, WRAPS_AT..WRAPS_AT + 1);
        let queue = buffers.download(&mut work, h.small_staging.download, h.queue, 0..1);
        let (states, index) = buffers.request(h.staging, work, h.states, 0..n_rays)?;
        self.has_wrapped = Some(buffers.receive((wraps, index.clone()))? != [0]);
        Ok((buffers.receive((queue, index.clone()))?[0], buffers.receive((states, index))?))
    }
}

impl Trainer for GpuTrainer {
    /// It reads back once, unless the batch needs many more rounds than the last, or its activations do not all fit.
    fn accumulate(&mut self, params: &StepParams, rays: &[TrainRay]) -> Result<Vec<RayLoss>> {
        let (h, n_rays, started) = (self.handles, rays.len(), Instant::now());
        let params = [StepParams { n_rays: n_rays as u32, ..*params }];
        let mut work = self.buffers.send(h.staging, &[h.params.put(&params), h.rays.put(rays)])?;
        work.clear_buffer(&self.buffers[h.states], 0, Some((n_rays * size_of::<RayState>()) as u64));
        work.clear_buffer(&self.buffers[h.queue], 0, None);
        let (mut queue, mut states) = self.run_rounds(work, false, self.n_rounds * 5 / 4 + SPARE_ROUNDS, n_rays)?;
        while queue.has_ended == 0 {
            let count = queue.n_rounds as usize / 2 + SPARE_ROUNDS;
            (queue, states) = self.run_rounds(self.buffers.gpu.encoder(), false, count, n_rays)?;
        }
        self.n_rounds = queue.n_rounds as usize;
        if queue.is_overwritten != 0 {
            states = self.run_rounds(self.buffers.gpu.encoder(), true, queue.n_runs as usize, n_rays)?.1;
        }
        let (flops, seconds) = (f64::from(queue.n_samples) * FLOPS_PER_SAMPLE as f64, started.elapsed().as_secs_f64());
        self.pace.record(&Timing { flops, seconds, seconds_waited: seconds / self.n_rounds.max(1) as f64 });
        Ok(states.iter().map(|state| state.result).collect())
    }

    fn has_wrapped(&self) -> Result<bool> {
        self.has_wrapped.map_or_else(|| Ok(self.read(TrainerArray::Gradients)?[WRAPS_AT] != 0), Ok)
    }

    fn optimise(&mut self, params: &StepParams) -> Result<()> {
        self.has_wrapped = Some(false);
        self.run(*params, &self.adam)
    }

    fn update_grid(&mut self, params: &StepParams) -> Result<()> {
        (0..self.shape.cascades.count)
            .try_for_each(|cascade| self.run(StepParams { cascade, ..*params }, &self.probe))?;
        let mut encoder = self.buffers.gpu.encoder();
        encoder.clear_buffer(&self.buffers[self.handles.sum_of_cells], 0, None);
        self.buffers.run(&mut pass(&mut encoder), &self.mark, 0);
        self.buffers.submit(encoder).map(drop)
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
        self.has_wrapped = None;
        self.buffers.fill(self.handles.staging, self.handles.arrays[array as usize].put(words))
    }
}
