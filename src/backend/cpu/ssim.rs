//! SSIM and the squared error of one tile. This is the counterpart of `shaders/filters/ssim.wgsl`.
//!
//! A task owns a band of rows. It goes down one strip of columns at a time, so that the moments of the last 11 rows
//! stay in the first-level cache. It filters the sum and the difference of the images, which avoids a covariance.

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::simd::dispatch;
use crate::backend::{FilterParams, Kernel};

const RADIUS: usize = 5;
const TAPS: usize = 2 * RADIUS + 1;
const C1: f32 = 0.01 * 0.01;
/// Neighbouring bands overlap by 10 rows, which at this height adds a sixth to the horizontal pass.
const BAND_ROWS: usize = 64;
/// The width of a strip in values, of which a pixel has three. It is a multiple of every SIMD vector's length.
const STRIP: usize = 128;
const HALO: usize = 3 * (TAPS - 1);

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Moments {
    mean: [f32; STRIP],
    variance: [f32; STRIP],
}

pub(super) fn ssim(kernel: Kernel, params: &FilterParams, input: &[f32], output: &mut [f32]) {
    let n = 3 * params.size[0] as usize;
    let ((a, b), (map, squared_error)) = (input.split_at(input.len() / 2), output.split_at_mut(output.len() / 2));
    let bands = map.par_chunks_mut(BAND_ROWS * n).zip(squared_error.par_chunks_mut(BAND_ROWS * n));
    bands.enumerate().for_each(|(index, (map, squared_error))| {
        let start = index * BAND_ROWS * (n + HALO);
        dispatch(kernel, Band { params, a: &a[start..], b: &b[start..], map, squared_error });
    });
}

struct Band<'a> {
    params: &'a FilterParams,
    a: &'a [f32],
    b: &'a [f32],
    map: &'a mut [f32],
    squared_error: &'a mut [f32],
}

impl WithSimd for Band<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { params, a, b, map, squared_error } = self;
        let n = 3 * params.size[0] as usize;
        let (n_rows, window) = (map.len() / n, SsimWindow::new(simd, params));
        let mut ring = [[Moments { mean: [0.0; STRIP], variance: [0.0; STRIP] }; 2]; TAPS];
        let (mut planes, mut scores) = ([[0.0; STRIP + HALO]; 2], [0.0; STRIP]);
        for left in (0..n).step_by(STRIP) {
            let width = STRIP.min(n - left);
            let vectors = (0..STRIP).step_by(S::F32_LANES).take(width.div_ceil(S::F32_LANES));
            for y in 0..n_rows + TAPS - 1 {
                let start = y * (n + HALO) + left;
                let [sums, differences] = &mut planes;
                let pixels = a[start..][..width + HALO].iter().zip(&b[start..][..width + HALO]);
                for ((sum, difference), (a, b)) in sums.iter_mut().zip(differences.iter_mut()).zip(pixels) {
                    (*sum, *difference) = (a + b, a - b);
                }
                if let Some(row) = y.checked_sub(RADIUS).filter(|&row| row < n_rows) {
                    let errors = squared_error[row * n + left..][..width].iter_mut();
                    errors.zip(&differences[HALO / 2..]).for_each(|(error, it)| *error = it * it);
                }

                for (plane, moments) in planes.iter().zip(&mut ring[y % TAPS]) {
                    for x in vectors.clone() {
                        let values = &plane[x..][..HALO + S::F32_LANES];
                        let [mean, variance] = window.moments(|tap| load::<S>(&values[3 * tap..]));
                        store::<S>(&mut moments.mean[x..], mean);
                        store::<S>(&mut moments.variance[x..], variance);
                    }
                }
                let Some(row) = y.checked_sub(TAPS - 1) else { continue };
                let rows: [&[Moments; 2]; TAPS] = std::array::from_fn(|tap| &ring[(row + tap) % TAPS]);
                for x in vectors.clone() {
                    store::<S>(&mut scores[x..], window.score(&rows, x));
                }
                map[row * n + left..][..width].copy_from_slice(&scores[..width]);
            }
        }
    }
}

/// The window is symmetric, so only its weights from the edge to the middle are kept.
struct SsimWindow<S: Simd> {
    simd: S,
    weights: [S::f32s; RADIUS + 1],
    c2: f32,
}

impl<S: Simd> SsimWindow<S> {
    #[inline(always)]
    fn new(simd: S, params: &FilterParams) -> Self {
        let mut weights = [simd.splat_f32s(0.0); RADIUS + 1];
        for (weight, &value) in weights.iter_mut().zip(&params.window) {
            *weight = simd.splat_f32s(value);
        }
        Self { simd, weights, c2: params.ssim_c2 }
    }

    /// Returns the mean and variance. Subtracting the middle value first avoids cancellation in flat regions.
    #[inline(always)]
    fn moments(&self, at: impl Fn(usize) -> S::f32s) -> [S::f32s; 2] {
        let (simd, middle) = (self.simd, at(RADIUS));
        let (mut first, mut second) = (simd.splat_f32s(0.0), simd.splat_f32s(0.0));
        for tap in 0..RADIUS {
            let (before, after) = (simd.sub_f32s(at(tap), middle), simd.sub_f32s(at(TAPS - 1 - tap), middle));
            let squares = simd.mul_add_e_f32s(before, before, simd.mul_f32s(after, after));
            first = simd.mul_add_e_f32s(self.weights[tap], simd.add_f32s(before, after), first);
            second = simd.mul_add_e_f32s(self.weights[tap], squares, second);
        }
        [simd.add_f32s(middle, first), simd.sub_f32s(second, simd.mul_f32s(first, first))]
    }

    /// Combines the rows' moments into one plane's squared mean and variance, by the law of total variance.
    #[inline(always)]
    fn combine(&self, rows: &[&[Moments; 2]; TAPS], plane: usize, x: usize) -> [S::f32s; 2] {
        let (simd, within) = (self.simd, |tap: usize| load::<S>(&rows[tap][plane].variance[x..]));
        let [mean, between] = self.moments(|tap| load::<S>(&rows[tap][plane].mean[x..]));
        let mut variance = simd.mul_f32s(self.weights[RADIUS], within(RADIUS));
        for tap in 0..RADIUS {
            variance =
                simd.mul_add_e_f32s(self.weights[tap], simd.add_f32s(within(tap), within(TAPS - 1 - tap)), variance);
        }
        [simd.mul_f32s(mean, mean), simd.add_f32s(variance, between)]
    }

    #[inline(always)]
    fn score(&self, rows: &[&[Moments; 2]; TAPS], x: usize) -> S::f32s {
        let (simd, sum, difference) = (self.simd, self.combine(rows, 0, x), self.combine(rows, 1, x));
        // Both of SSIM's factors are (s - d + 2 c) / (s + d + 2 c), as 4 a b = (a + b)^2 - (a - b)^2.
        let (mut above, mut below) = (simd.splat_f32s(1.0), simd.splat_f32s(1.0));
        for (factor, constant) in [C1, self.c2].into_iter().enumerate() {
            let (s, d, c) = (sum[factor], difference[factor], simd.splat_f32s(2.0 * constant));
            above = simd.mul_f32s(above, simd.add_f32s(simd.sub_f32s(s, d), c));
            below = simd.mul_f32s(below, simd.add_f32s(simd.add_f32s(s, d), c));
        }
        simd.div_f32s(above, below)
    }
}

#[inline(always)]
fn load<S: Simd>(values: &[f32]) -> S::f32s {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..S::F32_LANES]))
}

#[inline(always)]
fn store<S: Simd>(values: &mut [f32], vector: S::f32s) {
    values[..S::F32_LANES].copy_from_slice(bytemuck::cast_slice(&[vector]));
}
