//! Image filters over one tile, a row per task. Twin of `shaders/filters/`.

use std::f32::consts::PI;

use glam::Vec3;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::simd::{dispatch, kernels};
use crate::backend::{Filter, FilterParams, Kernel, TileFilter};
use crate::error::Result;
use crate::plan::{Allocation, Demand, Ledger, Reservation, Use};

const TAPS: usize = 11;
const N_MOMENTS: usize = 5;
const C1: f32 = 0.01 * 0.01;

pub(crate) struct CpuFilter {
    kernel: Kernel,
    intermediate: Vec<f32>,
    _reservation: Reservation,
}

impl CpuFilter {
    pub fn demand() -> Demand {
        let allocations = vec![
            Allocation::per_item("tile in and out", Use::Tiles, 2 * 4 * Filter::MAX_CHANNELS),
            Allocation::per_item("tile between passes", Use::Tiles, 4 * Filter::MAX_INTERMEDIATES),
        ];
        Demand { allocations, items_per_workgroup: 1, flops_per_item: Filter::FLOPS_PER_PIXEL }
    }

    pub fn new(n_pixels: u64, ledger: &Ledger) -> Result<Self> {
        let reservation = ledger.reserve("the tiles", Self::demand().bytes(n_pixels))?;
        let intermediate = vec![0.0; n_pixels as usize * Filter::MAX_INTERMEDIATES];
        Ok(Self { kernel: kernels()[0], intermediate, _reservation: reservation })
    }

    fn ssim(&mut self, params: &FilterParams, input: &[f32], output: &mut [f32]) {
        let (n, n_padded) = (3 * params.size[0] as usize, 3 * (params.size[0] as usize + TAPS - 1));
        let (a, b) = input.split_at(input.len() / 2);
        let (kernel, window) = (self.kernel, &params.window);
        let rows =
            a.par_chunks(n_padded).zip(b.par_chunks(n_padded)).zip(self.intermediate.par_chunks_mut(N_MOMENTS * n));
        rows.for_each(|((a, b), moments)| dispatch(kernel, AlongRow { window, a, b, moments }));

        let (map, squared_error) = output.split_at_mut(output.len() / 2);
        map.par_chunks_mut(n).zip(squared_error.par_chunks_mut(n)).enumerate().for_each(|(y, (map, squared_error))| {
            dispatch(
                kernel,
                DownColumns { window, c2: params.ssim_c2, moments: &self.intermediate[y * N_MOMENTS * n..], map },
            );
            let centre = (y + TAPS / 2) * n_padded + 3 * (TAPS / 2);
            for ((error, a), b) in squared_error.iter_mut().zip(&a[centre..]).zip(&b[centre..]) {
                *error = (a - b) * (a - b);
            }
        });
    }

    /// Differences along each axis, then `[1, 2, 1] / 4` across it, then `shade` of the two slopes.
    fn slopes(
        &mut self,
        params: &FilterParams,
        output: &mut [f32],
        difference: impl Fn([usize; 2], usize) -> Vec3 + Sync,
        shade: impl Fn([usize; 2], Vec3, Vec3) -> [Vec3; 2] + Sync,
    ) {
        let [width, height] = params.size.map(|extent| extent as usize);
        let slopes: &mut [[f32; 6]] = &mut self.intermediate.as_chunks_mut().0[..(width + 2) * (height + 2)];
        slopes.par_chunks_mut(width + 2).enumerate().for_each(|(y, row)| {
            for (x, slopes) in row.iter_mut().enumerate() {
                for axis in (0..2).filter(|&axis| (1..=params.size[axis] as usize).contains(&[x, y][axis])) {
                    difference([x, y], axis).write_to_slice(&mut slopes[3 * axis..]);
                }
            }
        });
        for_each_pixel(params, output, |x, y| {
            let centre = (y + 1) * (width + 2) + x + 1;
            let blur = |axis: usize, stride: usize| {
                let at = |index: usize| Vec3::from_slice(&slopes[index][3 * axis..]);
                0.25 * (at(centre - stride) + at(centre + stride)) + 0.5 * at(centre)
            };
            shade([x + 1, y + 1], blur(0, width + 2), blur(1, 1))
        });
    }
}

impl TileFilter for CpuFilter {
    fn apply(&mut self, filter: Filter, params: &FilterParams, input: &[f32], output: &mut [f32]) -> Result<()> {
        let stride = (params.size[0] + 2 * filter.halo()) as usize;
        let depth = |[x, y]: [usize; 2]| input[y * stride + x];
        let whiten = |colour: Vec3, [x, y]: [usize; 2]| Vec3::ONE.lerp(colour, input[input.len() / 2 + y * stride + x]);
        let neighbours = |[x, y]: [usize; 2], axis: usize| {
            if axis == 0 { [[x - 1, y], [x + 1, y]] } else { [[x, y - 1], [x, y + 1]] }
        };
        let direction =
            |at: [usize; 2]| params.camera.direction([0, 1].map(|i| (params.origin[i] as usize + at[i]) as i32 - 1));
        match filter {
            Filter::Ssim => self.ssim(params, input, output),
            Filter::DepthColours => {
                for_each_pixel(params, output, |x, y| depth_colours(params, depth([x, y])).map(|c| whiten(c, [x, y])))
            }
            Filter::DepthNormals => {
                let difference = |at: [usize; 2], axis: usize| {
                    let [before, after] = neighbours(at, axis).map(depth);
                    Vec3::splat(0.5 * params.depth_scale * (before - after))
                };
                self.slopes(params, output, difference, |at, dx, dy| {
                    [whiten(0.5 * Vec3::new(dx.x, dy.x, 1.0).normalize() + 0.5, at); 2]
                });
            }
            Filter::Normals => {
                let difference = |at: [usize; 2], axis: usize| {
                    let [before, after] = neighbours(at, axis).map(|other| if depth(other) > 0.0 { other } else { at });
                    let point = |at: [usize; 2]| depth(at) * direction(at);
                    if depth(at) > 0.0 { point(after) - point(before) } else { Vec3::ZERO }
                };
                self.slopes(params, output, difference, |at, dx, dy| {
                    let to_camera = -direction(at).normalize();
                    let normal =
                        dx.normalize_or_zero().cross(dy.normalize_or_zero()).try_normalize().unwrap_or(to_camera);
                    let facing = if normal.dot(to_camera) < 0.0 { -normal } else { normal };
                    let normal =
                        if depth(at) > 0.0 { (params.camera.rotation() * facing).normalize() } else { Vec3::ZERO };
                    [normal, whiten(0.5 * normal + 0.5, at)]
                });
            }
        }
        Ok(())
    }
}

/// Fills as many RGB planes as `output` has room for.
fn for_each_pixel(params: &FilterParams, output: &mut [f32], colours: impl Fn(usize, usize) -> [Vec3; 2] + Sync) {
    let n = 3 * params.size[0] as usize;
    let (first, second) = output.split_at_mut(n * params.size[1] as usize);
    let mut second = second.chunks_mut(n);
    let rows: Vec<_> = first.chunks_mut(n).map(|row| [Some(row), second.next()]).collect();
    rows.into_par_iter().enumerate().for_each(|(y, mut rows)| {
        for x in 0..n / 3 {
            rows.iter_mut()
                .flatten()
                .zip(colours(x, y))
                .for_each(|(row, colour)| colour.write_to_slice(&mut row[3 * x..]));
        }
    });
}

fn depth_colours(params: &FilterParams, depth: f32) -> [Vec3; 2] {
    let (curve, [far, near]) = (-(depth + f32::EPSILON).ln(), params.curve_range);
    let entry = (256.0 * (curve - far) / (near - far).max(1e-30)).clamp(0.0, 255.0);
    let [r, g, b, _] = params.turbo[entry as usize].to_le_bytes().map(|byte| f32::from(byte) / 255.0);
    let hue = 10.0 * curve - (10.0 * curve).floor();
    [Vec3::new(r, g, b), Vec3::new(3.0, 5.0, 7.0).map(|k| (PI * (k / 6.0 - hue)).sin().powi(2))]
}

/// Both means, both variances and the covariance of each row's window.
struct AlongRow<'a> {
    window: &'a [f32; 12],
    a: &'a [f32],
    b: &'a [f32],
    moments: &'a mut [f32],
}

impl WithSimd for AlongRow<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let n = self.moments.len() / N_MOMENTS;
        for start in (0..n).step_by(S::F32_LANES) {
            let mut taps = [[simd.splat_f32s(0.0); 2]; TAPS];
            for (tap, pair) in taps.iter_mut().enumerate() {
                *pair = [load(simd, &self.a[start + 3 * tap..]), load(simd, &self.b[start + 3 * tap..])];
            }
            for (index, moment) in moments(simd, self.window, &taps).into_iter().enumerate() {
                simd.partial_store_f32s(&mut self.moments[index * n + start..(index + 1) * n], moment);
            }
        }
    }
}

/// Combines the rows' moments by the law of total variance, and scores them.
struct DownColumns<'a> {
    c2: f32,
    window: &'a [f32; 12],
    moments: &'a [f32],
    map: &'a mut [f32],
}

impl WithSimd for DownColumns<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let n = self.map.len();
        for start in (0..n).step_by(S::F32_LANES) {
            let mut means = [[simd.splat_f32s(0.0); 2]; TAPS];
            let mut within = [simd.splat_f32s(0.0); 3];
            for (tap, pair) in means.iter_mut().enumerate() {
                let row = &self.moments[tap * N_MOMENTS * n + start..];
                *pair = [load(simd, row), load(simd, &row[n..])];
                for (index, sum) in within.iter_mut().enumerate() {
                    *sum = simd.mul_add_e_f32s(
                        simd.splat_f32s(self.window[tap]),
                        load(simd, &row[(2 + index) * n..]),
                        *sum,
                    );
                }
            }
            let [a, b, aa, bb, ab] = moments(simd, self.window, &means);
            let (two, c1, c2) = (simd.splat_f32s(2.0), simd.splat_f32s(C1), simd.splat_f32s(self.c2));
            let variances = simd.add_f32s(simd.add_f32s(aa, within[0]), simd.add_f32s(bb, within[1]));
            let squares = simd.add_f32s(simd.mul_f32s(a, a), simd.mul_f32s(b, b));
            let above = simd.mul_f32s(
                simd.mul_add_e_f32s(two, simd.mul_f32s(a, b), c1),
                simd.mul_add_e_f32s(two, simd.add_f32s(ab, within[2]), c2),
            );
            let below = simd.mul_f32s(simd.add_f32s(squares, c1), simd.add_f32s(variances, c2));
            simd.partial_store_f32s(&mut self.map[start..], simd.div_f32s(above, below));
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32]) -> S::f32s {
    match values.get(..S::F32_LANES) {
        Some(whole) => bytemuck::pod_read_unaligned(bytemuck::cast_slice(whole)),
        None => simd.partial_load_f32s(values),
    }
}

/// About the means, so that nothing cancels in flat regions.
#[inline(always)]
fn moments<S: Simd>(simd: S, window: &[f32; 12], taps: &[[S::f32s; 2]; TAPS]) -> [S::f32s; N_MOMENTS] {
    let [mut mean_a, mut mean_b, mut aa, mut bb, mut ab] = [simd.splat_f32s(0.0); N_MOMENTS];
    for (&weight, &[a, b]) in window.iter().zip(taps) {
        let weight = simd.splat_f32s(weight);
        (mean_a, mean_b) = (simd.mul_add_e_f32s(weight, a, mean_a), simd.mul_add_e_f32s(weight, b, mean_b));
    }
    for (&weight, &[a, b]) in window.iter().zip(taps) {
        let (weight, a, b) = (simd.splat_f32s(weight), simd.sub_f32s(a, mean_a), simd.sub_f32s(b, mean_b));
        let weighted_a = simd.mul_f32s(weight, a);
        aa = simd.mul_add_e_f32s(weighted_a, a, aa);
        ab = simd.mul_add_e_f32s(weighted_a, b, ab);
        bb = simd.mul_add_e_f32s(simd.mul_f32s(weight, b), b, bb);
    }
    [mean_a, mean_b, aa, bb, ab]
}
