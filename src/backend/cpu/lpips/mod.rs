//! LPIPS's steps on the processor. The weights are read where the host has them, and are not copied.

mod convolve;
mod product;
mod winograd;

use std::sync::{Arc, Mutex};

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use self::convolve::{Convolution, Scratch};
use super::field::mlp::{LANES, Line};
use super::share::share;
use super::simd::dispatch;
use crate::backend::Kernel;
use crate::backend::lpips::{self, Band, Batch, Block, Capacity, Convolver, Networks, Step};
use crate::error::Result;
use crate::memory::{Allocation, Demand, Ledger, Reservation, Use};
use crate::model::lpips::{LpipsLayer, LpipsNetwork};

/// A narrow strip has work for few threads, and a small budget has room for few.
const COLUMNS_PER_WORKER: usize = 32;

pub(crate) struct CpuConvolver {
    networks: Vec<Arc<LpipsNetwork>>,
    kernel: Kernel,
    features: Vec<Line>,
    workers: Vec<Scratch>,
    _reservation: Reservation,
}

impl CpuConvolver {
    pub fn demand(networks: &Networks) -> Demand {
        let weights = networks.iter().map(|it| Allocation::fixed("LPIPS weights", Use::Weights, 4 * it.n_parameters()));
        let workers = Allocation {
            items_per_step: COLUMNS_PER_WORKER as u64,
            max_steps: rayon::current_num_threads() as u64,
            ..Allocation::per_item("LPIPS workers", Use::Scratch, Scratch::BYTES)
        };
        let rows = [
            Capacity::allocation(networks, "LPIPS features", |it| it.features),
            Capacity::allocation(networks, "LPIPS pixels and distances", |it| 2 * it.pixels + it.distances),
        ];
        lpips::demand(networks, weights.chain(rows).chain([workers]).collect())
    }

    pub fn new(networks: &Networks, kernel: Kernel, capacity: Capacity, ledger: &Ledger) -> Result<Self> {
        let _reservation = ledger.reserve("LPIPS", Self::demand(networks).bytes(capacity.n_columns as u64))?;
        let n_workers = capacity.n_columns.div_ceil(COLUMNS_PER_WORKER).min(rayon::current_num_threads());
        let features = vec![Line::zeroed(); capacity.features / LANES];
        let workers = (0..n_workers).map(|_| Scratch::new()).collect();
        Ok(Self { networks: networks.to_vec(), kernel, features, workers, _reservation })
    }
}

impl Convolver for CpuConvolver {
    fn run(&mut self, network: usize, batch: &Batch) -> Result<Vec<f32>> {
        let (layers, kernel) = (&self.networks[network].layers, self.kernel);
        let (features, workers): (&mut [f32], _) = (cast_slice_mut(&mut self.features), &mut self.workers);
        let mut distances = vec![0.0; batch.n_distances];
        features[batch.pixels_at..][..batch.pixels.len()].copy_from_slice(&batch.pixels);
        let run_step = |step: &Step| match *step {
            Step::Clear { start, count } => features[start..][..count].fill(0.0),
            Step::Move { from, to, count, .. } => features.copy_within(from..from + count, to),
            Step::Compare { band, from, to } => {
                let linear = cast_slice(layers[band.layer].parameters()[2]);
                let rows = distances[to..][..band.width * band.height].par_chunks_mut(band.width).enumerate();
                rows.for_each(|(y, distances)| {
                    let images = [0, 1].map(|image| &features[from.start + (2 * y + image) * from.pitch..]);
                    dispatch(kernel, CompareRow { images, linear, distances });
                });
            }
            Step::Apply { band, from, to, phase } => {
                let (layer, (input, output)) = (&layers[band.layer], split(features, from, to));
                let Some(dense) = &layer.dense else {
                    return pool(layer, band, (input, from.pitch), (output, to.pitch));
                };
                let output = output.chunks_mut(to.pitch).take(2 * band.height).map(Mutex::new).collect();
                let convolution = Convolution { layer, dense, band, phase, input, pitch: from.pitch, output };
                share(workers, convolution.jobs(), |scratch, job| convolution.run(kernel, scratch, job));
            }
        };
        // From within the pool, each step starts without waking this thread.
        rayon::scope(|_| batch.steps.iter().for_each(run_step));
        Ok(distances)
    }
}

/// Returns the features from each block's start on. The blocks lie in different planes.
fn split(features: &mut [f32], from: Block, to: Block) -> (&[f32], &mut [f32]) {
    let (low, high) = features.split_at_mut(from.start.max(to.start));
    if from.start < to.start { (&low[from.start..], high) } else { (high, &mut low[to.start..]) }
}

/// The input and the output come with their pitches.
fn pool(layer: &LpipsLayer, band: Band, input: (&[f32], usize), output: (&mut [f32], usize)) {
    let (side, stride, channels) = (layer.stencil.side, layer.stencil.stride, layer.n_outputs);
    output.0.par_chunks_mut(output.1).take(2 * band.height).enumerate().for_each(|(index, row)| {
        for (x, most) in row.chunks_mut(channels).take(band.width).enumerate() {
            // The inputs have been through ReLU, so none is below zero.
            most.fill(0.0);
            for (down, across) in (0..side).flat_map(|down| (0..side).map(move |across| (down, across))) {
                let start = (2 * (index / 2 * stride + down) + index % 2) * input.1 + (x * stride + across) * channels;
                for (most, &value) in most.iter_mut().zip(&input.0[start..]) {
                    *most = if value > *most { value } else { *most };
                }
            }
        }
    });
}

struct CompareRow<'a> {
    images: [&'a [f32]; 2],
    linear: &'a [[f32; LANES]],
    distances: &'a mut [f32],
}

impl WithSimd for CompareRow<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let [a, b] = self.images.map(|image| image.as_chunks::<LANES>().0.chunks_exact(self.linear.len()));
        for ((distance, a), b) in self.distances.iter_mut().zip(a).zip(b) {
            let (scale_a, scale_b, mut sums) = (inverse_norm(a), inverse_norm(b), [0.0; LANES]);
            for ((a, b), weights) in a.iter().zip(b).zip(self.linear) {
                for lane in 0..LANES {
                    let difference = a[lane] * scale_a - b[lane] * scale_b;
                    sums[lane] += weights[lane] * difference * difference;
                }
            }
            *distance = total(sums);
        }
    }
}

#[inline(always)]
fn inverse_norm(lines: &[[f32; LANES]]) -> f32 {
    let mut squares = [0.0; LANES];
    for line in lines {
        (0..LANES).for_each(|lane| squares[lane] += line[lane] * line[lane]);
    }
    let norm = total(squares).sqrt();
    // A norm that overflowed would make the features count as zeros.
    if norm.is_finite() { (norm + 1e-10).recip() } else { f32::NAN }
}

#[inline(always)]
fn total(mut lanes: [f32; LANES]) -> f32 {
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|lane| lanes[lane] += lanes[lane + half]);
    }
    lanes[0]
}
