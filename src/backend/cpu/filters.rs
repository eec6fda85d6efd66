//! Image filters over one tile, a row per task. This is the counterpart of `shaders/filters/`.

use std::f32::consts::PI;

use glam::Vec3;
use rayon::prelude::*;

use super::simd::widest_vectors;
use super::ssim::ssim;
use crate::backend::{Filter, FilterParams, Kernel, TileFilter};
use crate::error::Result;
use crate::memory::{Allocation, Demand, Ledger, Reservation, Use};

/// A pixel's finite differences along x and along y, with three components each.
type Slopes = [f32; 6];

pub(crate) struct CpuFilter {
    kernel: Kernel,
    intermediate: Vec<Slopes>,
    _reservation: Reservation,
}

impl CpuFilter {
    pub fn demand() -> Demand {
        let allocations = vec![
            Allocation::per_item("tile in and out", Use::Tiles, 2 * 4 * Filter::MAX_CHANNELS),
            Allocation::per_item("tile between passes", Use::Tiles, size_of::<Slopes>()),
        ];
        Demand { allocations, items_per_workgroup: 1, flops_per_item: Filter::FLOPS_PER_PIXEL }
    }

    pub fn new(n_pixels: u64, ledger: &Ledger) -> Result<Self> {
        let reservation = ledger.reserve("the tiles", Self::demand().bytes(n_pixels))?;
        let intermediate = vec![Slopes::default(); n_pixels as usize];
        Ok(Self { kernel: widest_vectors(), intermediate, _reservation: reservation })
    }

    /// Takes a `difference` along each axis, blurs it across the axis with `[1, 2, 1] / 4`, and gives both to `shade`.
    fn slopes(
        &mut self,
        params: &FilterParams,
        output: &mut [f32],
        difference: impl Fn([usize; 2], usize) -> Vec3 + Sync,
        shade: impl Fn([usize; 2], Vec3, Vec3) -> [Vec3; 2] + Sync,
    ) {
        let [width, height] = params.size.map(|extent| extent as usize);
        let slopes = &mut self.intermediate[..(width + 2) * (height + 2)];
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
        let opacity = |[x, y]: [usize; 2]| input[input.len() / 2 + y * stride + x];
        let over_white = |colour: Vec3, at: [usize; 2]| Vec3::ONE.lerp(colour, opacity(at));
        let neighbours = |[x, y]: [usize; 2], axis: usize| {
            if axis == 0 { [[x - 1, y], [x + 1, y]] } else { [[x, y - 1], [x, y + 1]] }
        };
        let direction =
            |at: [usize; 2]| params.camera.direction([0, 1].map(|i| (params.origin[i] as usize + at[i]) as i32 - 1));
        match filter {
            Filter::Ssim => ssim(self.kernel, params, input, output),
            Filter::DepthColours => for_each_pixel(params, output, |x, y| {
                // Most pixels of a synthetic scene are empty, and need no logarithm or sine.
                if opacity([x, y]) == 0.0 {
                    return [Vec3::ONE; 2];
                }
                depth_colours(params, depth([x, y])).map(|c| over_white(c, [x, y]))
            }),
            Filter::DepthNormals => {
                let difference = |at: [usize; 2], axis: usize| {
                    let [before, after] = neighbours(at, axis).map(depth);
                    Vec3::splat(0.5 * params.depth_scale * (before - after))
                };
                self.slopes(params, output, difference, |at, dx, dy| {
                    [over_white(0.5 * Vec3::new(dx.x, dy.x, 1.0).normalize() + 0.5, at); 2]
                });
            }
            Filter::Normals => {
                let difference = |at: [usize; 2], axis: usize| {
                    let [before, after] = neighbours(at, axis).map(|other| if depth(other) > 0.0 { other } else { at });
                    let point = |at: [usize; 2]| depth(at) * direction(at);
                    if depth(at) > 0.0 { point(after) - point(before) } else { Vec3::ZERO }
                };
                let normal = |at: [usize; 2], dx: Vec3, dy: Vec3| {
                    let to_camera = -direction(at).normalize();
                    let normal =
                        dx.normalize_or_zero().cross(dy.normalize_or_zero()).try_normalize().unwrap_or(to_camera);
                    let facing = if normal.dot(to_camera) < 0.0 { -normal } else { normal };
                    (params.camera.rotation() * facing).normalize()
                };
                self.slopes(params, output, difference, |at, dx, dy| {
                    let normal = if depth(at) > 0.0 { normal(at, dx, dy) } else { Vec3::ZERO };
                    [normal, over_white(0.5 * normal + 0.5, at)]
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
