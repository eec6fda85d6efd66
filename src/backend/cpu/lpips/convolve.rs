//! A convolution and its ReLU, as jobs of four rows, a few dozen columns of both images, and 64 channels.

use std::ops::Range;
use std::sync::Mutex;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use pulp::{Simd, WithSimd};

use super::product::{Operands, PANEL_LINES, Panel, multiply};
use super::winograd::{N_TRANSFORMED, transform_inputs, transform_sums, transform_weights};
use crate::backend::Kernel;
use crate::backend::cpu::field::mlp::{GROUP, LANES, Line};
use crate::backend::cpu::simd::{at_least, dispatch, prefetch};
use crate::backend::lpips::{BAND_ROWS, Band};
use crate::model::field::Layer;
use crate::model::lpips::{IMAGE_CHANNELS, LpipsLayer, Stencil};
use crate::sync::lock;

/// More columns would share the cost of the weights further, but no longer fit in the L2 cache.
const JOB_COLUMNS: usize = 60;
/// A position is a column of one image. The two images alternate.
const JOB_POSITIONS: usize = 2 * JOB_COLUMNS;
/// This many lines of inputs are multiplied at a time. Their weights stay in the L1 cache.
const DEPTH_LINES: usize = 6;
const DEPTH: usize = DEPTH_LINES * LANES;
/// A line of a row's inputs, with a column of padding on each side.
const PADDED_POSITIONS: usize = JOB_POSITIONS + 4;
/// Each line of channels is read at three columns.
const CHANNEL_LINES: usize = DEPTH_LINES / 3;

pub(super) struct Scratch {
    inputs: Vec<[Line; CHANNEL_LINES * PADDED_POSITIONS]>,
    weights: Vec<[Panel; DEPTH]>,
    sums: Vec<[Panel; JOB_POSITIONS]>,
}

impl Scratch {
    pub const BYTES: usize =
        N_TRANSFORMED * size_of::<Line>() * (CHANNEL_LINES * PADDED_POSITIONS + PANEL_LINES * (DEPTH + JOB_POSITIONS));

    pub fn new() -> Self {
        Self {
            inputs: vec![[Line::zeroed(); _]; N_TRANSFORMED],
            weights: vec![[Panel::zeroed(); _]; N_TRANSFORMED],
            sums: vec![[Panel::zeroed(); _]; N_TRANSFORMED],
        }
    }
}

pub(super) struct Convolution<'a> {
    pub layer: &'a LpipsLayer,
    pub dense: &'a Layer,
    pub band: Band,
    pub phase: usize,
    pub input: &'a [f32],
    pub pitch: usize,
    /// Each row of each image.
    pub output: Vec<Mutex<&'a mut [f32]>>,
}

pub(super) struct Job {
    /// The band's row at which the job's four start. At the image's top and bottom, some are outside the band.
    top: isize,
    columns: Range<usize>,
    channels: Range<usize>,
}

impl Convolution<'_> {
    pub fn jobs(&self) -> impl Iterator<Item = Job> + Send + use<> {
        let (Band { width, height, .. }, n_outputs, phase) = (self.band, self.layer.n_outputs, self.phase as isize);
        let ranges = |end: usize, step: usize| (0..end).step_by(step).map(move |start| start..end.min(start + step));
        let n_columns = width.div_ceil(width.div_ceil(JOB_COLUMNS)).next_multiple_of(GROUP / 2);
        // Jobs that read the same weights follow one another.
        ranges(n_outputs, PANEL_LINES * LANES).flat_map(move |channels| {
            let places = (-phase..height as isize).step_by(BAND_ROWS);
            let places = places.flat_map(move |top| ranges(width, n_columns).map(move |columns| (top, columns)));
            places.map(move |(top, columns)| Job { top, columns, channels: channels.clone() })
        })
    }

    pub fn run(&self, kernel: Kernel, scratch: &mut Scratch, job: Job) {
        dispatch(kernel, Work { of: self, job, scratch });
    }
}

struct Work<'a, 'b> {
    of: &'a Convolution<'b>,
    job: Job,
    scratch: &'a mut Scratch,
}

impl WithSimd for Work<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let (layer, n_positions) = (self.of.layer, 2 * self.job.columns.len());
        let n_rounded = n_positions.next_multiple_of(GROUP);
        self.scratch.sums.iter_mut().for_each(|sums| sums[..n_rounded].fill(Panel::zeroed()));
        if layer.stencil == Stencil::THREE_BY_THREE && layer.n_inputs > IMAGE_CHANNELS {
            self.by_winograd(simd, n_rounded);
        } else {
            self.directly(simd, n_rounded);
        }

        let (Job { top, columns, channels }, zero) = (&self.job, simd.splat_f32s(0.0));
        let bias = S::as_simd_f32s(&self.of.dense.bias[channels.clone()]).0;
        for (row, image) in self.rows().flat_map(|row| [(row, 0), (row, 1)]) {
            let mut output = lock(&self.of.output[2 * (top + row as isize) as usize + image]);
            for (x, sums) in columns.clone().zip(self.scratch.sums[row][image..].iter().step_by(2)) {
                let output = S::as_mut_simd_f32s(&mut output[x * layer.n_outputs..][channels.clone()]).0;
                for ((output, &sum), &bias) in output.iter_mut().zip(cast_slice(sums)).zip(bias) {
                    *output = at_least(simd, simd.add_f32s(sum, bias), zero);
                }
            }
        }
    }
}

impl Work<'_, '_> {
    /// Those of the job's four rows that are in the band.
    fn rows(&self) -> Range<usize> {
        (-self.job.top).max(0) as usize..(self.of.band.height as isize - self.job.top).min(BAND_ROWS as isize) as usize
    }

    #[inline(always)]
    fn directly<S: Simd>(&mut self, simd: S, n_rounded: usize) {
        let (Convolution { layer, dense, input, pitch, .. }, rows) = (self.of, self.rows());
        let (Job { top, columns, channels }, Scratch { inputs, weights, sums }) = (&self.job, &mut *self.scratch);
        let (Stencil { side, stride, .. }, inputs) = (layer.stencil, inputs.as_flattened_mut());
        let starts: [usize; DEPTH_LINES] = std::array::from_fn(|line| line * JOB_POSITIONS);
        for first in (0..dense.n_hidden).step_by(DEPTH) {
            let n_lines = DEPTH_LINES.min((dense.n_hidden - first) / LANES);
            for (panel, row) in weights[0].iter_mut().zip(dense.rows().skip(first)) {
                panel.iter_mut().zip(row[channels.clone()].as_chunks().0).for_each(|(line, row)| line.0 = *row);
            }
            // Inputs are gathered four at a time. Those that only pad the weights repeat the last.
            let offsets: [[usize; 4]; DEPTH_LINES] = std::array::from_fn(|line| {
                std::array::from_fn(|four| {
                    let row_length = side * layer.n_inputs;
                    let index = (first + line * LANES + 4 * four).min(side * row_length - 4);
                    index / row_length * 2 * pitch + index % row_length
                })
            });
            for row in rows.clone() {
                let y = (top + row as isize) as usize * stride;
                for (lines, offsets) in inputs.chunks_mut(JOB_POSITIONS).zip(&offsets[..n_lines]) {
                    for (position, line) in lines[..2 * columns.len()].iter_mut().enumerate() {
                        let x = (columns.start + position / 2) * stride;
                        let corner = (2 * y + position % 2) * pitch + x * layer.n_inputs;
                        for (four, offset) in line.0.as_chunks_mut::<4>().0.iter_mut().zip(offsets) {
                            four.copy_from_slice(&input[corner + offset..][..4]);
                        }
                    }
                }
                let operands = Operands { inputs, starts: &starts[..n_lines], weights: &weights[0] };
                multiply(simd, &mut sums[row][..n_rounded], channels.len() / LANES, operands);
            }
        }
    }

    #[inline(always)]
    fn by_winograd<S: Simd>(&mut self, simd: S, n_rounded: usize) {
        let (Convolution { layer, dense, input, pitch, .. }, rows) = (self.of, self.rows());
        let (Job { top, columns, channels }, Scratch { inputs, weights, sums }) = (&self.job, &mut *self.scratch);
        let (n_inputs, n_outputs) = (layer.n_inputs, layer.n_outputs);
        let starts: [usize; DEPTH_LINES] = std::array::from_fn(|index| index / 3 * PADDED_POSITIONS + index % 3 * 2);
        let (per_line, n_vectors) = (LANES / S::F32_LANES, channels.len() / S::F32_LANES);
        for first in (0..n_inputs).step_by(CHANNEL_LINES * LANES) {
            let n_lines = CHANNEL_LINES.min((n_inputs - first) / LANES);
            let transformed: &mut [S::f32s] = cast_slice_mut(weights.as_flattened_mut());
            for index in 0..3 * n_lines * LANES {
                let (across, channel) = (index / LANES % 3, first + index / (3 * LANES) * LANES + index % LANES);
                let start = (across * n_inputs + channel) * n_outputs + channels.start;
                for vector in 0..n_vectors {
                    let mut column = [S::f32s::zeroed(); 3];
                    for (down, weight) in column.iter_mut().enumerate() {
                        let at = start + 3 * down * n_inputs * n_outputs + vector * S::F32_LANES;
                        *weight = load::<S>(&dense.weights, at);
                        prefetch(&dense.weights, at + 8 * n_outputs);
                    }
                    let at = index * PANEL_LINES * per_line + vector;
                    store::<S, _>(transformed, at, transform_weights(simd, column));
                }
            }
            let transformed: &mut [S::f32s] = cast_slice_mut(inputs.as_flattened_mut());
            for position in 0..2 * (columns.len() + 2) {
                let start = position % 2 * pitch + (columns.start + position / 2) * n_inputs + first;
                for vector in 0..n_lines * per_line {
                    // A row that no row of the band reads counts as zeros.
                    let mut column = [S::f32s::zeroed(); N_TRANSFORMED];
                    for (row, value) in column.iter_mut().enumerate() {
                        if (rows.start..rows.end + 2).contains(&row) {
                            let at = 2 * (top + row as isize) as usize * pitch + start + vector * S::F32_LANES;
                            *value = load::<S>(input, at);
                            // Columns lie too far apart for the processor to fetch the next ones itself.
                            prefetch(input, at + 4 * n_inputs);
                        }
                    }
                    let at = (vector / per_line * PADDED_POSITIONS + position) * per_line + vector % per_line;
                    store::<S, _>(transformed, at, transform_inputs(simd, column));
                }
            }
            for ((sums, inputs), weights) in sums.iter_mut().zip(&*inputs).zip(&*weights) {
                let operands = Operands { inputs, starts: &starts[..3 * n_lines], weights };
                multiply(simd, &mut sums[..n_rounded], channels.len() / LANES, operands);
            }
        }
        let sums: &mut [S::f32s] = cast_slice_mut(sums.as_flattened_mut());
        for at in 0..2 * columns.len() * PANEL_LINES * per_line {
            let mut column = [S::f32s::zeroed(); N_TRANSFORMED];
            for (row, value) in column.iter_mut().enumerate() {
                *value = sums[row * (sums.len() / N_TRANSFORMED) + at];
            }
            store::<S, _>(sums, at, transform_sums(simd, column));
        }
    }
}

#[inline(always)]
fn load<S: Simd>(values: &[f32], at: usize) -> S::f32s {
    bytemuck::pod_read_unaligned(cast_slice(&values[at..][..S::F32_LANES]))
}

/// Puts one value at the same place in each of the first `N` sixths of `rows`.
#[inline(always)]
fn store<S: Simd, const N: usize>(rows: &mut [S::f32s], at: usize, values: [S::f32s; N]) {
    for row in 0..N {
        rows[row * (rows.len() / N_TRANSFORMED) + at] = values[row];
    }
}
