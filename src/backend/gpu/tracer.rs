//! Submits batches to the wavefront. Nothing is read back until a batch ends, except
//! whether any ray of a hash grid is still live: those could need thousands of rounds, and need dozens.

use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::{bytes_of, cast_slice};
use wgpu::CommandEncoder;

use super::Gpu;
use super::buffers::{Buffers, PendingRead, Staging};
use super::layout::{ColourSample, Counts};
use super::mlp::Networks;
use super::wavefront::{self, MAX_TIMESTAMPS, STRIDE, Step, Wavefront};
use super::weights::Weights;
use crate::backend::{Kernel, RaySum, Sample, StageSeconds, Tracer, ViewParams};
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::memory::{Demand, Ledger};
use crate::model::field::Field;
use crate::model::occupancy::OccupancyGrid;

const ROUNDS_PER_POLL: usize = 8;
/// Submissions of a batch that are left running. They keep the device busy, and an interrupt has to wait for them.
const MAX_IN_FLIGHT: usize = 2;

pub(crate) struct GpuTracer {
    gpu: Gpu,
    field: Arc<Field>,
    kernel: Kernel,
    with_grid: bool,
    /// The chosen kernel's. If that is f16 and samples are skipped, an f32 one follows for exact rays.
    wavefronts: Vec<Wavefront>,
    /// Batches take turns, so that one is read while the next runs.
    staging: [Staging; 2],
    pending: VecDeque<(usize, PendingRead)>,
    n_rays: usize,
    flops_per_ray: u64,
    profile: Option<(wgpu::QuerySet, StageSeconds)>,
    buffers: Buffers,
}

impl GpuTracer {
    pub fn demand(gpu: &Gpu, field: &Field, kernel: Kernel, with_grid: bool) -> Result<Demand> {
        let (networks, weights) = specialise(gpu, field, kernel, with_grid)?;
        Ok(wavefront::demand(field, &networks, weights.bytes.len(), with_grid))
    }

    pub fn new(
        gpu: &Gpu,
        field: &Arc<Field>,
        kernel: Kernel,
        with_grid: bool,
        n_rays: u32,
        ledger: &Ledger,
    ) -> Result<Self> {
        let (networks, weights) = specialise(gpu, field, kernel, with_grid)?;
        let demand = wavefront::demand(field, &networks, weights.bytes.len(), with_grid);
        let buffers = Buffers::new(gpu, &demand, n_rays.into(), ledger)?;
        let staging = [["first upload", "first download"], ["second upload", "second download"]]
            .map(|[upload, download]| Staging::new(gpu, &buffers[upload], &buffers[download]));
        let tracer = Self {
            gpu: gpu.clone(),
            field: field.clone(),
            kernel,
            with_grid,
            wavefronts: networks
                .iter()
                .map(|networks| Wavefront::new(gpu, field, networks, &buffers))
                .collect::<Result<_>>()?,
            staging,
            pending: VecDeque::new(),
            n_rays: n_rays as usize,
            flops_per_ray: demand.flops_per_item,
            profile: None,
            buffers,
        };
        tracer.upload(&weights).map(|()| tracer)
    }

    fn upload(&self, weights: &Weights) -> Result<()> {
        let fill = |name: &str, bytes: &[u8]| self.staging[0].fill(&self.buffers[name], 0, bytes);
        if let Some(model) = self.field.hash_model() {
            fill("table", cast_slice(&model.table))?;
            fill("grid", cast_slice(&model.occupancy))?;
        }
        fill("weights", &weights.bytes)
    }

    /// Submits `encoder`, which ends with a march, and says whether that queued no sample.
    fn has_drained(&self, encoder: &mut CommandEncoder, turn: usize) -> Result<bool> {
        let encoder = std::mem::replace(encoder, self.gpu.encoder());
        Ok(self.staging[turn].fetch::<Counts>(encoder, &self.buffers["counts"], 0, 1)?[0].n_pushed == 0)
    }

    fn exact(&self) -> &Wavefront {
        &self.wavefronts[self.wavefronts.len() - 1]
    }

    fn record(
        &self,
        encoder: &mut CommandEncoder,
        steps: &[Step],
        n_rays: usize,
        timestamps: Option<(&wgpu::QuerySet, u32)>,
    ) {
        let timestamp_writes = timestamps.map(|(query_set, index)| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(2 * index),
            end_of_pass_write_index: Some(2 * index + 1),
        });
        let mut pass =
            encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: Some("wavefront"), timestamp_writes });
        steps.iter().for_each(|step| step.record(&mut pass, &self.buffers, n_rays));
    }

    /// Runs `steps` with a pass for each stage, and waits for how long each took.
    fn time(
        &self,
        mut encoder: CommandEncoder,
        steps: &[Step],
        n_rays: usize,
        queries: &wgpu::QuerySet,
        turn: usize,
    ) -> Result<StageSeconds> {
        let stages: Vec<&[Step]> = steps.chunk_by(|a, b| a.stage == b.stage).collect();
        stages
            .iter()
            .zip(0..)
            .for_each(|(steps, index)| self.record(&mut encoder, steps, n_rays, Some((queries, index))));
        encoder.resolve_query_set(queries, 0..2 * stages.len() as u32, &self.buffers["timestamps"], 0);
        let ticks: Vec<[u64; 2]> = self.staging[turn].fetch(encoder, &self.buffers["timestamps"], 0, stages.len())?;
        let period = f64::from(self.gpu.queue.get_timestamp_period()) * 1e-9;
        Ok(stages
            .iter()
            .zip(ticks)
            .map(|(steps, [start, end])| (steps[0].stage, end.saturating_sub(start) as f64 * period))
            .collect())
    }

    /// An encoder in which `part` has been uploaded and `steps` run over a queue of `n_rows`.
    fn run_queue(&self, steps: &[Step], n_rows: usize, part: (&[u8], &str)) -> Result<CommandEncoder> {
        let counts = Counts { n_pushed: n_rows as u32, n_rows: 0 };
        let mut encoder = self.staging[0]
            .send(&[(bytes_of(&counts), &self.buffers["counts"], 0), (part.0, &self.buffers[part.1], 0)])?;
        self.record(&mut encoder, steps, 0, None);
        Ok(encoder)
    }
}

fn specialise(gpu: &Gpu, field: &Field, kernel: Kernel, with_grid: bool) -> Result<(Vec<Networks>, Weights)> {
    let mut weights = Weights::default();
    let kernels = [kernel].into_iter().chain((kernel.is_f16() && with_grid).then(|| gpu.adapter.baseline()));
    let networks = kernels.map(|kernel| Networks::new(gpu, field, kernel, &mut weights)).collect::<Result<_>>()?;
    Ok((networks, weights))
}

impl Tracer for GpuTracer {
    fn start(&mut self, view: &ViewParams, pixels: &[[u32; 2]], interrupt: &Interrupt) -> Result<()> {
        interrupt.check()?;
        let turn = self.pending.back().map_or(0, |(turn, _)| 1 - turn);
        let (n_rays, b) = (pixels.len(), &self.buffers);
        let view = ViewParams { n_rays: n_rays as u32, ..*view };
        let mut encoder =
            self.staging[turn].send(&[(bytes_of(&view), &b["view"], 0), (cast_slice(pixels), &b["pixels"], 0)])?;

        let rounds_per_submission = self.gpu.limits().max_flops_per_submission / (self.flops_per_ray * n_rays as u64);
        let (mut n_unsubmitted, mut times, mut in_flight) = (0, Vec::new(), VecDeque::new());
        let wavefront = if view.skipping.use_grid == 0 { self.exact() } else { &self.wavefronts[0] };
        for level in &wavefront.levels {
            for round in 0..=level.n_rounds {
                let mut steps = if round == 0 { std::slice::from_ref(&level.prepare) } else { &level.round };
                if self.field.hash_model().is_some() && round > 0 && round % ROUNDS_PER_POLL == 0 {
                    self.record(&mut encoder, &steps[..1], n_rays, None);
                    if self.has_drained(&mut encoder, turn)? {
                        break;
                    }
                    steps = &steps[1..];
                }
                if let Some((queries, _)) = &self.profile {
                    times.extend(self.time(
                        std::mem::replace(&mut encoder, self.gpu.encoder()),
                        steps,
                        n_rays,
                        queries,
                        turn,
                    )?);
                } else {
                    self.record(&mut encoder, steps, n_rays, None);
                    n_unsubmitted += 1;
                }
                if round == 0 {
                    // A skipped sample's weight is never written.
                    encoder.clear_buffer(
                        &b["sample weights"],
                        0,
                        Some(4 * n_rays as u64 * u64::from(self.field.settings.samples)),
                    );
                }
                if n_unsubmitted >= rounds_per_submission.max(1) {
                    in_flight.push_back(self.gpu.submit(std::mem::replace(&mut encoder, self.gpu.encoder()))?);
                    n_unsubmitted = 0;
                    if in_flight.len() > MAX_IN_FLIGHT {
                        self.gpu
                            .poll(wgpu::PollType::Wait { submission_index: in_flight.pop_front(), timeout: None })?;
                    }
                    // Between two rounds the queue is empty, so the next batch finds nothing of this one.
                    interrupt.check()?;
                }
            }
        }
        self.pending.push_back((turn, self.staging[turn].request::<RaySum>(encoder, &b["sums"], 0, n_rays)?));
        if let Some((_, total)) = &mut self.profile {
            times.into_iter().for_each(|(stage, seconds)| *total.entry(stage).or_default() += seconds);
        }
        Ok(())
    }

    fn finish(&mut self, _: &Interrupt) -> Result<Vec<RaySum>> {
        self.pending.pop_front().map_or(Ok(Vec::new()), |(turn, receipt)| self.staging[turn].receive(receipt))
    }

    fn probe(&mut self, mlp: usize, samples: &[Sample]) -> Result<Vec<f32>> {
        let mut raw = Vec::with_capacity(samples.len());
        for samples in samples.chunks(STRIDE * self.n_rays) {
            let encoder = self.run_queue(&self.exact().probes[mlp], samples.len(), (cast_slice(samples), "samples"))?;
            raw.extend(self.staging[0].fetch::<f32>(encoder, &self.buffers["sample runs"], 0, samples.len())?);
        }
        Ok(raw)
    }

    fn set_grid(&mut self, grid: &OccupancyGrid) -> Result<()> {
        self.staging[0].fill(&self.buffers["grid"], 0, cast_slice(grid.words()))
    }

    fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.field = field.clone();
        self.upload(&specialise(&self.gpu, field, self.kernel, self.with_grid)?.1)
    }

    fn evaluate(&mut self, mlp: usize, encoded: &[Vec<f32>], view_term: &[f32]) -> Result<Vec<[f32; 4]>> {
        let (staging, activations) = (&self.staging[0], &self.buffers["activations"]);
        let address = |row: usize, vector: usize| 16 * (row * self.wavefronts[0].row_vectors + vector) as u64;
        let rows: Vec<_> = encoded
            .iter()
            .enumerate()
            .map(|(row, features)| (cast_slice(features), activations, address(row, 0)))
            .collect();
        self.gpu.submit(staging.send(&rows)?)?;
        staging.fill(&self.buffers["view terms"], 0, cast_slice(view_term))?;

        // Backwards, so that a kernel that ignores the slots fails.
        let shades: Vec<ColourSample> =
            (0..encoded.len() as u32).rev().map(|slot| ColourSample { slot, ray: 0, weight: 0.0 }).collect();
        let run = |(steps, result_at): &(Vec<Step>, usize)| -> Result<Vec<[f32; 4]>> {
            let mut encoder = self.run_queue(steps, shades.len(), (cast_slice(&shades), "shades"))?;
            let gathered = &self.buffers["samples"];
            (0..shades.len()).for_each(|row| {
                encoder.copy_buffer_to_buffer(activations, address(row, *result_at), gathered, 16 * row as u64, 16)
            });
            staging.fetch(encoder, gathered, 0, shades.len())
        };
        let density = run(&self.wavefronts[0].chains[mlp])?;
        let colour = if mlp + 1 == self.field.mlps.len() {
            run(&self.wavefronts[0].chains[mlp + 1])?
        } else {
            vec![[0.0; 4]; shades.len()]
        };
        Ok(density.iter().zip(colour).map(|(density, [r, g, b, _])| [density[0], r, g, b]).collect())
    }

    fn start_profile(&mut self) -> bool {
        let has_timestamps = self.gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        let descriptor =
            wgpu::QuerySetDescriptor { label: Some("stages"), ty: wgpu::QueryType::Timestamp, count: MAX_TIMESTAMPS };
        self.profile = has_timestamps.then(|| (self.gpu.device.create_query_set(&descriptor), StageSeconds::new()));
        has_timestamps
    }

    fn profile(&self) -> StageSeconds {
        self.profile.as_ref().map(|(_, seconds)| seconds.clone()).unwrap_or_default()
    }
}
