//! Submits batches of rays, and keeps a few submissions running while it reads those that have finished.

use std::collections::VecDeque;
use std::mem::offset_of;
use std::sync::Arc;
use std::time::Instant;

use wgpu::{CommandEncoder, SubmissionIndex};

use super::Gpu;
use super::buffers::{Buffers, Download};
use super::handle::Upload;
use super::layout::{ColourSample, Progress, QueueLengths};
use super::mlp::Specialised;
use super::pace::{Pace, Timing};
use super::profile::Profile;
use super::program::pass;
use super::query::ROWS_PER_NORMAL;
use super::ray_buffers::{QUEUE_STEP, RayHandles, UPLOAD_PIECE};
use super::rounds::{Action, MAX_IN_FLIGHT, Rounds, Ticket, flops_per_round};
use super::wavefront::{Dispatch, DispatchBuilder, LevelDispatches, Wavefront};
use crate::backend::{
    Kernel, Narrowing, Purpose, Query, RawOutput, RaySum, Sample, Skipping, StageSeconds, Tracer, ViewParams,
};
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::memory::{Demand, Ledger};
use crate::model::field::Field;
use crate::model::occupancy::OccupancyGrid;
use crate::random::Random;

/// A kernel is timed on a queue that takes at least this long, so that the submission's own cost does not count.
const TIMED_SECONDS: f64 = 0.02;

pub(crate) struct GpuTracer {
    field: Arc<Field>,
    kernel: Kernel,
    /// There is one of these for each of the [kernels](Specialised::kernels). Work in f32 goes through the last.
    pub(super) wavefronts: Vec<Wavefront>,
    /// These levels use both kernels. There are none unless the tracer screens.
    screened_levels: Vec<LevelDispatches>,
    screen_margins: [f32; 4],
    /// These are compiled when a view first asks for normals.
    normals: Vec<Dispatch>,
    rounds: Rounds,
    in_flight: VecDeque<InFlight>,
    n_submitted: usize,
    /// The operations that have finished since the queue was last empty or the kernel changed, and when that was.
    busy: (f64, Instant),
    /// The sizes of the unfinished batches, and the sums of their parts that have arrived.
    batches: VecDeque<usize>,
    sums: VecDeque<Vec<RaySum>>,
    n_rays: usize,
    profile: Option<Profile>,
    pub(super) handles: RayHandles,
    pub(super) buffers: Buffers,
    specialised: Specialised,
}

struct InFlight {
    index: SubmissionIndex,
    ticket: Ticket,
    /// When it was submitted, if the operations before it are not to be timed together with its own.
    starts_timing: Option<Instant>,
    progress: Download<Progress>,
    sums: Vec<Download<RaySum>>,
}

impl GpuTracer {
    pub fn demand(gpu: &Gpu, field: &Field, kernel: Kernel, purpose: Purpose) -> Result<Demand> {
        let specialised = Specialised::new(gpu, field, kernel)?;
        let fewest_rows = specialised.shapes.iter().map(|shape| shape.rows).min().unwrap_or(0);
        Ok(Demand {
            allocations: RayHandles::declare(field, &specialised, purpose).1.allocations,
            items_per_workgroup: (fewest_rows / Skipping::STRIDE) as u64,
            flops_per_item: flops_per_round(field),
        })
    }

    pub fn new(
        gpu: &Gpu,
        field: &Arc<Field>,
        kernel: Kernel,
        purpose: Purpose,
        n_rays: u32,
        ledger: &Ledger,
    ) -> Result<Self> {
        let mut specialised = Specialised::new(gpu, field, kernel)?;
        let (handles, list) = RayHandles::declare(field, &specialised, purpose);
        let buffers = Buffers::new(gpu, &list, n_rays.into(), ledger)?;
        upload(field, &mut specialised, &handles, &buffers)?;
        let builders = DispatchBuilder::for_each_kernel(field, &specialised, &handles, &buffers);
        let wavefronts = builders.iter().map(DispatchBuilder::build).collect::<Result<_>>()?;
        let mut screen_margins = [0.0; 4];
        let screened_levels = match purpose.sampling.narrowing(kernel) {
            Narrowing::Screening => {
                let screens = Vec::from_iter(kernel.precision().screens(field).into_iter().take(screen_margins.len()));
                screen_margins
                    .iter_mut()
                    .zip(&screens)
                    .for_each(|(margin, it)| *margin = it.map_or(0.0, |it| it.margin));
                builders[1].screened_levels(&builders[0], &screens)?
            }
            _ => Vec::new(),
        };
        Ok(Self {
            field: field.clone(),
            kernel,
            wavefronts,
            screened_levels,
            screen_margins,
            normals: Vec::new(),
            rounds: Rounds::new(field, n_rays as usize, Pace(gpu.adapter.flops_range()[0]), !gpu.adapter.is_software()),
            in_flight: VecDeque::new(),
            n_submitted: 0,
            busy: (0.0, Instant::now()),
            batches: VecDeque::new(),
            sums: VecDeque::new(),
            n_rays: n_rays as usize,
            profile: None,
            handles,
            buffers,
            specialised,
        })
    }

    fn builder_in_f32(&self) -> DispatchBuilder<'_> {
        let builders = DispatchBuilder::for_each_kernel(&self.field, &self.specialised, &self.handles, &self.buffers);
        builders[builders.len() - 1]
    }

    /// Submits until enough is running, or until nothing more can be. It never waits.
    fn top_up(&mut self) -> Result<()> {
        while self.in_flight.front().map_or(Ok(false), |oldest| self.buffers.has_finished(&oldest.index))? {
            self.read_oldest()?;
        }
        while self.in_flight.len() < MAX_IN_FLIGHT
            && let Some((actions, ticket)) = self.rounds.next_submission()
        {
            self.submit(actions, ticket)?;
        }
        Ok(())
    }

    fn submit(&mut self, actions: Vec<Action>, ticket: Ticket) -> Result<()> {
        let (h, buffers) = (&self.handles, &self.buffers);
        let level_at = |index: usize| match ticket.narrowing {
            Narrowing::Screening => &self.screened_levels[index],
            narrowing if narrowing.is_narrow_at(self.field.levels[index].is_last) => &self.wavefronts[0].levels[index],
            _ => &self.wavefronts[self.wavefronts.len() - 1].levels[index],
        };
        let (mut work, mut sums) = (buffers.gpu.encoder(), Vec::new());
        let flops_at = size_of::<QueueLengths>() + offset_of!(Progress, flops);
        work.clear_buffer(&buffers[h.queue], flops_at as u64, Some(4));
        let dispatches_of = |action: &Action| match *action {
            Action::Prepare { level, n_rays } => Some((&level_at(level).prepare, n_rays)),
            Action::Round { level } => Some((&level_at(level).round, 0)),
            Action::Normals => Some((&self.normals, 0)),
            Action::Upload { .. } | Action::Download { .. } => None,
        };
        for run in actions.chunk_by(|a, b| dispatches_of(a).is_some() && dispatches_of(b).is_some()) {
            let stages = run.iter().filter_map(dispatches_of);
            match (&run[0], &mut self.profile) {
                (Action::Upload { turn, view, pixels }, _) => {
                    let (view, lengths) = ([**view], [QueueLengths::default()]);
                    let uploads = [h.view.put(&view), h.queue.put(&lengths), h.pixels.put(pixels)];
                    buffers.upload(&mut work, h.staging[*turn], &uploads)?;
                    // A skipped sample's weight is never written.
                    let weight_bytes = 4 * pixels.len() * self.field.max_weights();
                    work.clear_buffer(&buffers[h.sample_weights], 0, Some(weight_bytes as u64));
                }
                (&Action::Download { turn, n_rays }, _) => {
                    for (_, program) in &level_at(self.field.levels.len() - 1).finish {
                        buffers.run(&mut pass(&mut work), [program], n_rays);
                    }
                    sums.push(buffers.download(&mut work, h.staging[turn].download, h.sums, 0..n_rays));
                }
                (_, Some(profile)) => {
                    for (dispatches, n_rays) in stages {
                        profile.run(
                            buffers,
                            h,
                            std::mem::replace(&mut work, buffers.gpu.encoder()),
                            dispatches,
                            n_rays,
                        )?;
                    }
                }
                (_, None) => {
                    let n_rays = stages.clone().map(|(_, n_rays)| n_rays).max().unwrap_or(0);
                    buffers.run(&mut pass(&mut work), stages.flat_map(|it| it.0).map(|dispatch| &dispatch.1), n_rays);
                }
            }
        }
        let (via, at) =
            (h.progress[self.n_submitted % MAX_IN_FLIGHT], size_of::<QueueLengths>() / size_of::<Progress>());
        let progress = buffers.download(&mut work, via, h.queue.cast(), at..at + 1);
        let follows = self.in_flight.back().is_some_and(|before| before.ticket.narrowing == ticket.narrowing);
        let starts_timing = (!follows).then(Instant::now);
        self.in_flight.push_back(InFlight { index: buffers.submit(work)?, ticket, starts_timing, progress, sums });
        self.n_submitted += 1;
        Ok(())
    }

    /// Waits for the oldest submission.
    fn read_oldest(&mut self) -> Result<()> {
        let Some(InFlight { index, ticket, starts_timing, progress, sums }) = self.in_flight.pop_front() else {
            return Err(self.buffers.gpu.failure("a batch ended without all of its rays"));
        };
        let asked = Instant::now();
        let progress = self.buffers.receive((progress, index.clone()))?[0];
        let (flops, since) = starts_timing.map_or(self.busy, |submitted| (0.0, submitted));
        self.busy = (flops + f64::from(progress.flops), since);
        let [seconds, seconds_waited] = [since, asked].map(|start| start.elapsed().as_secs_f64());
        // A profile waits for its rounds before they count as submitted, which would make them seem to take no time.
        let flops = if self.profile.is_some() { 0.0 } else { self.busy.0 };
        self.rounds.finished(&ticket, progress, &Timing { flops, seconds, seconds_waited });
        for download in sums {
            self.sums.push_back(self.buffers.receive((download, index.clone()))?);
        }
        Ok(())
    }

    /// If it is interrupted, it drops every batch. Between two rounds the queue is empty, so the next batch finds no stale samples.
    fn check(&mut self, interrupt: &Interrupt) -> Result<()> {
        interrupt.check().inspect_err(|_| {
            self.rounds.clear();
            self.in_flight.clear();
            self.batches.clear();
            self.sums.clear();
        })
    }

    /// Returns an encoder that uploads a queue of `n_rows`, and runs `dispatches` over it.
    fn run_queue(
        &self,
        dispatches: &[Dispatch],
        n_rows: usize,
        is_given: bool,
        queue: Upload<'_>,
    ) -> Result<CommandEncoder> {
        let lengths = [QueueLengths { n_pushed: n_rows as u32, is_given: is_given.into(), ..QueueLengths::default() }];
        let mut work = self.buffers.send(self.handles.staging[0], &[self.handles.queue.put(&lengths), queue])?;
        self.buffers.run(&mut pass(&mut work), dispatches.iter().map(|dispatch| &dispatch.1), n_rows);
        Ok(work)
    }

    /// The byte at which a vector of a sample's row of activations starts.
    fn address(&self, row: usize, vector: usize) -> u64 {
        16 * (row * self.wavefronts[0].row_vectors + vector) as u64
    }

    fn give(&self, encoded: &[Vec<f32>]) -> Result<()> {
        let h = &self.handles;
        let rows = (0..).zip(encoded).map(|(row, it)| Upload { offset: self.address(row, 0), ..h.activations.put(it) });
        let send = |rows| self.buffers.submit(self.buffers.send(h.staging[0], rows)?).map(drop);
        Vec::from_iter(rows).chunks(UPLOAD_PIECE / size_of_val(&encoded[0][..])).try_for_each(send)
    }

    /// Times the density layers of every network, on a few rows that a long queue repeats. So it needs the least memory.
    pub fn seconds_per_sample(&self) -> Result<f64> {
        let (h, mut random, mut total) = (&self.handles, Random::new(0), 0.0);
        // No kernel's workgroup takes fewer than eight rows.
        let max_rows = 8 * self.buffers.gpu.device.limits().max_compute_workgroups_per_dimension.min(1 << 20) as usize;
        for (mlp, (dispatches, _)) in self.field.mlps.iter().zip(&self.wavefronts[0].chains) {
            self.give(&Vec::from_iter((0..QUEUE_STEP).map(|_| random.signed(mlp.n_encoded()))))?;
            let time = |n_rows: usize| -> Result<f64> {
                let work = self.run_queue(dispatches, n_rows, true, h.samples.put(&[Sample::default()]))?;
                let started = Instant::now();
                self.buffers.fetch(h.staging[0], work, h.queue, 1).map(|_| started.elapsed().as_secs_f64())
            };
            // The least of several times leaves out a compilation, a clock that is still rising, and other jobs.
            let least =
                |n_rows, n_times| (0..n_times).try_fold(f64::MAX, |least, _| time(n_rows).map(|it| it.min(least)));
            let mut n_rows = QUEUE_STEP;
            while 2 * n_rows <= max_rows && least(n_rows, 2)? < TIMED_SECONDS {
                n_rows *= 2;
            }
            total += least(n_rows, 3)? / n_rows as f64;
        }
        Ok(total)
    }
}

/// Moves the weights to the device, so that the host holds no second copy of them.
fn upload(field: &Field, specialised: &mut Specialised, h: &RayHandles, buffers: &Buffers) -> Result<()> {
    let (weights, Specialised { shapes, table_parts, .. }) = (std::mem::take(&mut specialised.weights), &*specialised);
    let dispatches = shapes.iter().map(|it| [0, it.columns as u32, 1, it.rows as u32]).chain([[0, 1, 1, 0]]);
    let dispatches = Vec::from_iter(dispatches);
    let tables = field.mlps.iter().zip(&h.tables).zip(table_parts).flat_map(|((mlp, handles), parts)| {
        let table = mlp.position.grid().map_or(&[][..], |grid| grid.table.bytes());
        handles.iter().zip(parts).map(|(handle, part)| handle.put(&table[part.bytes.clone()]))
    });
    let occupancy = field.sampler.occupancy().map(|bits| h.occupancy.put(bits));
    let texels = h.texels.map(|texels| texels.put(bytemuck::cast_slice(&weights.texels)));
    let mut uploads =
        tables.chain(occupancy).chain(texels).chain([h.weights.put(&weights.bytes), h.dispatches.put(&dispatches)]);
    uploads.try_for_each(|upload| buffers.fill(h.staging[0], upload))
}

impl Tracer for GpuTracer {
    fn start(
        &mut self,
        view: &ViewParams,
        narrowing: Narrowing,
        pixels: &[[u32; 2]],
        interrupt: &Interrupt,
    ) -> Result<()> {
        self.check(interrupt)?;
        if view.with_normals != 0 && self.normals.is_empty() {
            let max_samples = (Skipping::STRIDE * self.n_rays).next_multiple_of(QUEUE_STEP) / ROWS_PER_NORMAL;
            self.normals = self.builder_in_f32().normals(max_samples)?;
        }
        self.rounds.add(&ViewParams { screen_margins: self.screen_margins, ..*view }, narrowing, pixels);
        self.batches.push_back(pixels.len());
        self.top_up()
    }

    fn finish(&mut self, interrupt: &Interrupt) -> Result<Vec<RaySum>> {
        let Some(n_rays) = self.batches.pop_front() else { return Ok(Vec::new()) };
        let mut sums = Vec::new();
        while sums.len() < n_rays {
            match self.sums.pop_front() {
                Some(part) if sums.is_empty() => sums = part,
                Some(part) => sums.extend(part),
                None => {
                    self.check(interrupt)?;
                    self.read_oldest()?;
                    self.top_up()?;
                }
            }
        }
        Ok(sums)
    }

    fn query(&mut self, query: &Query<'_>) -> Result<Vec<RawOutput>> {
        let (h, mut outputs) = (&self.handles, Vec::with_capacity(query.samples.len()));
        // The pipelines are compiled by the first query, and found in the device's cache after that.
        let dispatches = DispatchBuilder { n_footprint_vectors: 0, ..self.builder_in_f32() }.query(query)?;
        // A sample needs one ray's output and view term. Its gradient needs up to two rays' activations.
        for Query { samples, directions, .. } in
            query.chunks(self.n_rays.div_ceil(1 + usize::from(query.with_gradient)))
        {
            let directions = directions.into_iter().flatten().map(|&mean| Sample { mean, ..Sample::default() });
            let queue = Vec::from_iter(samples.iter().copied().chain(directions));
            let work = self.run_queue(&dispatches, samples.len(), false, h.samples.put(&queue))?;
            outputs.extend(self.buffers.fetch::<RawOutput>(h.staging[0], work, h.sums.cast(), samples.len())?);
        }
        Ok(outputs)
    }

    fn set_grid(&mut self, grid: &OccupancyGrid) -> Result<()> {
        self.buffers.fill(self.handles.staging[0], self.handles.occupancy.put(grid.words()))
    }

    fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.field = field.clone();
        upload(field, &mut Specialised::new(&self.buffers.gpu, field, self.kernel)?, &self.handles, &self.buffers)
    }

    fn run_encoded(&mut self, mlp: usize, encoded: &[Vec<f32>], view_term: &[f32]) -> Result<Vec<RawOutput>> {
        let (h, buffers, wavefront, n_rows) = (&self.handles, &self.buffers, &self.wavefronts[0], encoded.len());
        self.give(encoded)?;
        buffers.fill(h.staging[0], h.view_terms.put(view_term))?;

        // The queue is in reverse, so that a kernel that ignores the slots fails.
        let queue = Vec::from_iter((0..n_rows as u32).rev().map(|slot| ColourSample { slot, ray: 0, weight: 0.0 }));
        let run = |(dispatches, result_at): &(Vec<Dispatch>, usize)| -> Result<Vec<[f32; 4]>> {
            let mut encoder = self.run_queue(dispatches, n_rows, true, h.colour_samples.put(&queue))?;
            let (from, to) = (&buffers[h.activations], &buffers[h.samples]);
            for row in 0..n_rows {
                encoder.copy_buffer_to_buffer(from, self.address(row, *result_at), to, 16 * row as u64, 16);
            }
            buffers.fetch(h.staging[0], encoder, h.samples.cast(), n_rows)
        };
        let (density, has_colour) = (run(&wavefront.chains[mlp])?, mlp + 1 == self.field.mlps.len());
        let colour = if has_colour { run(&wavefront.chains[mlp + 1])? } else { vec![[0.0; 4]; n_rows] };
        let output = |([density, ..], [r, g, b, _]): ([f32; 4], [f32; 4])| RawOutput {
            density,
            rgb: [r, g, b],
            ..Default::default()
        };
        Ok(density.into_iter().zip(colour).map(output).collect())
    }

    fn start_profile(&mut self) -> bool {
        self.profile = Profile::new(&self.buffers.gpu.device);
        self.profile.is_some()
    }

    fn profile(&self) -> StageSeconds {
        self.profile.as_ref().map(|profile| profile.seconds.clone()).unwrap_or_default()
    }
}
