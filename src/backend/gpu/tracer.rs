//! Submits batches of rays. Nothing is read back until a batch ends, except whether any ray in cascades is still
//! live: such rays could need thousands of rounds, but usually need dozens.

use std::collections::VecDeque;
use std::sync::Arc;

use wgpu::CommandEncoder;

use super::Gpu;
use super::buffers::{Buffers, Pending};
use super::handle::{Staging, Upload};
use super::layout::{ColourSample, Counts};
use super::mlp::Specialised;
use super::program::pass;
use super::ray_buffers::{MAX_TIMESTAMPS, RayHandles};
use super::wavefront::{Step, StepBuilder, Wavefront};
use crate::backend::{Kernel, RaySum, Sample, Skipping, StageSeconds, Tracer, ViewParams};
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::memory::{Demand, Ledger};
use crate::model::field::Field;
use crate::model::occupancy::OccupancyGrid;

const ROUNDS_PER_POLL: usize = 8;
/// This many submissions of a batch are left running. They keep the device busy, and an interrupt must wait for them.
const MAX_IN_FLIGHT: usize = 2;

pub(crate) struct GpuTracer {
    field: Arc<Field>,
    kernel: Kernel,
    with_grid: bool,
    /// There is one of these for each of the [kernels](Specialised::kernels). Exact rays go through the last.
    wavefronts: Vec<Wavefront>,
    /// The unfinished batches, each with the index of its staging buffers. One is read while the next runs.
    pending: VecDeque<(usize, Pending<RaySum>)>,
    n_rays: usize,
    profile: Option<(wgpu::QuerySet, StageSeconds)>,
    handles: RayHandles,
    buffers: Buffers,
}

impl GpuTracer {
    pub fn demand(gpu: &Gpu, field: &Field, kernel: Kernel, with_grid: bool) -> Result<Demand> {
        let specialised = Specialised::new(gpu, field, kernel, with_grid)?;
        let fewest_rows = specialised.shapes.iter().map(|shape| shape.rows).min().unwrap_or(0);
        Ok(Demand {
            allocations: RayHandles::declare(field, &specialised, with_grid).1.allocations,
            items_per_workgroup: (fewest_rows / Skipping::STRIDE) as u64,
            flops_per_item: flops_per_round(field),
        })
    }

    pub fn new(
        gpu: &Gpu,
        field: &Arc<Field>,
        kernel: Kernel,
        with_grid: bool,
        n_rays: u32,
        ledger: &Ledger,
    ) -> Result<Self> {
        let specialised = &Specialised::new(gpu, field, kernel, with_grid)?;
        let (handles, list) = RayHandles::declare(field, specialised, with_grid);
        let buffers = Buffers::new(gpu, &list, n_rays.into(), ledger)?;
        let build =
            |launches| StepBuilder { field, specialised, launches, handles: &handles, buffers: &buffers }.build();
        let wavefronts = specialised.kernels.iter().map(build).collect::<Result<_>>()?;
        let (field, pending, n_rays) = (field.clone(), VecDeque::new(), n_rays as usize);
        let tracer = Self { field, kernel, with_grid, wavefronts, pending, n_rays, profile: None, handles, buffers };
        tracer.upload(specialised).map(|()| tracer)
    }

    fn upload(&self, Specialised { weights, shapes, table_parts, .. }: &Specialised) -> Result<()> {
        let (h, dispatches) =
            (&self.handles, Vec::from_iter(shapes.iter().map(|it| [0, it.columns as u32, 1, it.rows as u32])));
        let tables = self.field.mlps.iter().zip(&h.tables).zip(table_parts).flat_map(|((mlp, handles), parts)| {
            let table = mlp.position.grid().map_or(&[][..], |grid| grid.table.bytes());
            handles.iter().zip(parts).map(|(handle, part)| handle.put(&table[part.bytes.clone()]))
        });
        let occupancy = self.field.sampler.occupancy().map(|bits| h.occupancy.put(bits));
        let mut uploads = tables.chain(occupancy).chain([h.weights.put(&weights.bytes), h.dispatches.put(&dispatches)]);
        uploads.try_for_each(|upload| self.buffers.fill(h.staging[0], upload))
    }

    fn exact(&self) -> &Wavefront {
        &self.wavefronts[self.wavefronts.len() - 1]
    }

    fn record(&self, encoder: &mut CommandEncoder, steps: &[Step], n_rays: usize) {
        self.buffers.run(&mut pass(encoder), steps.iter().map(|step| &step.1), n_rays);
    }

    /// Runs `steps` with a pass for each stage, and waits to learn how long each took.
    fn time(&self, via: Staging, mut encoder: CommandEncoder, steps: &[Step], n_rays: usize) -> Result<StageSeconds> {
        let Some((query_set, _)) = &self.profile else { return Ok(StageSeconds::new()) };
        let stages: Vec<&[Step]> = steps.chunk_by(|a, b| a.0 == b.0).collect();
        for (steps, index) in stages.iter().zip(0..) {
            let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: Some(2 * index),
                end_of_pass_write_index: Some(2 * index + 1),
            });
            let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            self.buffers.run(&mut pass, steps.iter().map(|step| &step.1), n_rays);
        }
        encoder.resolve_query_set(query_set, 0..2 * stages.len() as u32, &self.buffers[self.handles.timestamps], 0);
        let ticks = self.buffers.fetch(via, encoder, self.handles.timestamps, stages.len())?;
        let period = f64::from(self.buffers.gpu.queue.get_timestamp_period()) * 1e-9;
        let seconds = ticks.iter().map(|&[start, end]| end.saturating_sub(start) as f64 * period);
        Ok(stages.iter().map(|steps| steps[0].0).zip(seconds).collect())
    }

    /// Returns an encoder that uploads a queue of `n_rows`, and runs `steps` over it.
    fn run_queue(&self, steps: &[Step], n_rows: usize, queue: Upload<'_>) -> Result<CommandEncoder> {
        let counts = [Counts { n_pushed: n_rows as u32, n_rows: 0 }];
        let mut encoder = self.buffers.send(self.handles.staging[0], &[self.handles.counts.put(&counts), queue])?;
        self.record(&mut encoder, steps, 0);
        Ok(encoder)
    }
}

fn flops_per_round(field: &Field) -> u64 {
    (Skipping::STRIDE * field.flops_per_sample()) as u64
}

impl Tracer for GpuTracer {
    fn start(&mut self, view: &ViewParams, pixels: &[[u32; 2]], interrupt: &Interrupt) -> Result<()> {
        interrupt.check()?;
        let (turn, n_rays) = (self.pending.back().map_or(0, |(turn, _)| 1 - turn), pixels.len());
        let (h, buffers, view) = (&self.handles, &self.buffers, ViewParams { n_rays: n_rays as u32, ..*view });
        let mut encoder = buffers.send(h.staging[turn], &[h.view.put(&[view]), h.pixels.put(pixels)])?;
        let gpu = &buffers.gpu;
        let take = |encoder: &mut CommandEncoder| std::mem::replace(encoder, gpu.encoder());

        let rounds_per_submission =
            gpu.limits().max_flops_per_submission / (flops_per_round(&self.field) * n_rays as u64);
        let (mut n_unsubmitted, mut times, mut in_flight) = (0, Vec::new(), VecDeque::new());
        let weight_bytes = (4 * n_rays * self.field.max_weights()) as u64;
        let wavefront = if view.skipping.is_fast == 0 { self.exact() } else { &self.wavefronts[0] };
        for level in &wavefront.levels {
            for round in 0..=level.n_rounds {
                let mut steps = if round == 0 { std::slice::from_ref(&level.prepare) } else { &level.round };
                if self.field.sampler.occupancy().is_some() && round > 0 && round % ROUNDS_PER_POLL == 0 {
                    // The batch is finished once a march queues no sample.
                    self.record(&mut encoder, &steps[..1], n_rays);
                    if buffers.fetch(h.staging[turn], take(&mut encoder), h.counts, 1)?[0].n_pushed == 0 {
                        break;
                    }
                    steps = &steps[1..];
                }
                if self.profile.is_some() {
                    times.extend(self.time(h.staging[turn], take(&mut encoder), steps, n_rays)?);
                } else {
                    self.record(&mut encoder, steps, n_rays);
                    n_unsubmitted += 1;
                }
                if round == 0 {
                    // A skipped sample's weight is never written.
                    encoder.clear_buffer(&buffers[h.sample_weights], 0, Some(weight_bytes));
                }
                if n_unsubmitted >= rounds_per_submission.max(1) {
                    in_flight.push_back(gpu.submit(take(&mut encoder))?);
                    n_unsubmitted = 0;
                    if in_flight.len() > MAX_IN_FLIGHT {
                        gpu.poll(wgpu::PollType::Wait { submission_index: in_flight.pop_front(), timeout: None })?;
                    }
                    // Between two rounds the queue is empty, so the next batch finds nothing of this one.
                    interrupt.check()?;
                }
            }
        }
        self.pending.push_back((turn, buffers.request(h.staging[turn], encoder, h.sums, 0..n_rays)?));
        if let Some((_, total)) = &mut self.profile {
            times.into_iter().for_each(|(stage, seconds)| *total.entry(stage).or_default() += seconds);
        }
        Ok(())
    }

    fn finish(&mut self, _: &Interrupt) -> Result<Vec<RaySum>> {
        self.pending.pop_front().map_or(Ok(Vec::new()), |(_, read)| self.buffers.receive(read))
    }

    fn probe(&mut self, mlp: usize, samples: &[Sample]) -> Result<Vec<f32>> {
        let (h, mut raw) = (&self.handles, Vec::with_capacity(samples.len()));
        for samples in samples.chunks(Skipping::STRIDE * self.n_rays) {
            let encoder = self.run_queue(&self.exact().probes[mlp], samples.len(), h.samples.put(samples))?;
            raw.extend(self.buffers.fetch::<f32>(h.staging[0], encoder, h.sample_ranges.cast(), samples.len())?);
        }
        Ok(raw)
    }

    fn set_grid(&mut self, grid: &OccupancyGrid) -> Result<()> {
        self.buffers.fill(self.handles.staging[0], self.handles.occupancy.put(grid.words()))
    }

    fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.field = field.clone();
        self.upload(&Specialised::new(&self.buffers.gpu, field, self.kernel, self.with_grid)?)
    }

    fn evaluate(&mut self, mlp: usize, encoded: &[Vec<f32>], view_term: &[f32]) -> Result<Vec<[f32; 4]>> {
        let (h, buffers, wavefront, n_rows) = (&self.handles, &self.buffers, &self.wavefronts[0], encoded.len());
        let address = |row: usize, vector: usize| 16 * (row * wavefront.row_vectors + vector) as u64;
        let rows =
            encoded.iter().enumerate().map(|(row, it)| Upload { offset: address(row, 0), ..h.activations.put(it) });
        self.buffers.gpu.submit(buffers.send(h.staging[0], &Vec::from_iter(rows))?)?;
        buffers.fill(h.staging[0], h.view_terms.put(view_term))?;

        // The queue is in reverse, so that a kernel that ignores the slots fails.
        let queue = Vec::from_iter((0..n_rows as u32).rev().map(|slot| ColourSample { slot, ray: 0, weight: 0.0 }));
        let run = |(steps, result_at): &(Vec<Step>, usize)| -> Result<Vec<[f32; 4]>> {
            let mut encoder = self.run_queue(steps, n_rows, h.colour_samples.put(&queue))?;
            let (from, to) = (&buffers[h.activations], &buffers[h.samples]);
            for row in 0..n_rows {
                encoder.copy_buffer_to_buffer(from, address(row, *result_at), to, 16 * row as u64, 16);
            }
            buffers.fetch(h.staging[0], encoder, h.samples.cast(), n_rows)
        };
        let (density, has_colour) = (run(&wavefront.chains[mlp])?, mlp + 1 == self.field.mlps.len());
        let colour = if has_colour { run(&wavefront.chains[mlp + 1])? } else { vec![[0.0; 4]; n_rows] };
        Ok(density.iter().zip(colour).map(|(density, [r, g, b, _])| [density[0], r, g, b]).collect())
    }

    fn start_profile(&mut self) -> bool {
        let has_timestamps = self.buffers.gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        let descriptor =
            wgpu::QuerySetDescriptor { label: Some("stages"), ty: wgpu::QueryType::Timestamp, count: MAX_TIMESTAMPS };
        self.profile =
            has_timestamps.then(|| (self.buffers.gpu.device.create_query_set(&descriptor), StageSeconds::new()));
        has_timestamps
    }

    fn profile(&self) -> StageSeconds {
        self.profile.as_ref().map(|(_, seconds)| seconds.clone()).unwrap_or_default()
    }
}
