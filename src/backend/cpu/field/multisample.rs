//! Reads a multisampled grid for a block of samples. `shaders/field/encode_multisampled.wgsl` does the same.
//!
//! As in `lookup`, a level's corners are found and prefetched for many points before any entry is blended.

use std::array::from_fn;
use std::f32::consts::{LOG2_E, TAU};

use bytemuck::Zeroable;
use glam::Vec4;
use pulp::{Simd, WithSimd};

use super::frequency::exp2;
use super::hash::{Corners, GROUP, Positions};
use super::lookup::{CACHED_BYTES, Lookup, blend};
use super::mlp::{LANES, Line};
use crate::backend::N_TANGENT_ROWS;
use crate::model::N_MULTISAMPLES;

/// The points of this many groups of samples go through each pass together.
const N_GROUPS: usize = 3;

/// The footprints hold six points for each sample. If they are empty, a sample is one point at its mean.
pub(super) struct MultisampledLookup<'a>(pub Lookup<'a>, pub &'a [[f32; 4]]);

/// One point of each of a group's samples.
#[derive(Clone, Copy, Default)]
struct Points {
    positions: Positions,
    sigmas: [f32; GROUP],
}

impl WithSimd for MultisampledLookup<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        match self.0.grid.features as usize {
            4 => self.read::<4>(1),
            2 => self.read::<2>(1),
            1 => self.read::<1>(1),
            n => self.read::<1>(n),
        }
    }
}

impl MultisampledLookup<'_> {
    /// An entry is read in `n_pieces` pieces of `F` features.
    #[inline(always)]
    fn read<const F: usize>(self, n_pieces: usize) {
        let Self(Lookup { levels, grid, samples, output, has_tangents }, footprints) = self;
        let table = bytemuck::cast_slice::<u8, f32>(grid.table.bytes()).as_chunks::<F>().0;
        let n_points = if footprints.is_empty() { 1 } else { N_MULTISAMPLES };
        let (n_blended, n_features) = (levels.len() * n_pieces * F, grid.n_features());
        output.set_width(n_features.next_multiple_of(LANES));
        (0..samples.len()).for_each(|row| *output.line_mut(row, (n_features - 1) / LANES) = Line::zeroed());

        let mut points = [[Points::default(); N_MULTISAMPLES]; N_GROUPS];
        let mut corners = [[Corners::default(); N_MULTISAMPLES]; N_GROUPS];
        for first_row in (0..samples.len()).step_by(N_GROUPS * GROUP) {
            let n_rows = (samples.len() - first_row).min(N_GROUPS * GROUP);
            for (own, row) in (first_row..first_row + n_rows).enumerate() {
                for (index, points) in points[own / GROUP][..n_points].iter_mut().enumerate() {
                    let at_mean = || glam::Vec3::from(samples[row].mean).extend(samples[row].variance[0].sqrt()).into();
                    let point = footprints.get(row * N_MULTISAMPLES + index).copied().unwrap_or_else(at_mean);
                    (0..3).for_each(|axis| points.positions[axis][own % GROUP] = point[axis]);
                    points.sigmas[own % GROUP] = point[3];
                }
            }
            for (index, level) in levels.iter().enumerate() {
                let pieces = &table[level.first_entry as usize * n_pieces..][..level.n_entries as usize * n_pieces];
                let mut mean_downweights = [[0.0; GROUP]; N_GROUPS];
                for group in 0..n_rows.div_ceil(GROUP) {
                    for (corners, points) in corners[group][..n_points].iter_mut().zip(&points[group]) {
                        let gains = from_fn(|lane| downweight(points.sigmas[lane] * level.scale) / n_points as f32);
                        *corners = Corners::anywhere(level, &points.positions, gains, has_tangents);
                        (0..GROUP).for_each(|lane| mean_downweights[group][lane] += gains[lane]);
                        if n_pieces == 1 && size_of_val(pieces) > CACHED_BYTES {
                            corners.prefetch(pieces, GROUP);
                        }
                    }
                }
                for piece in 0..n_pieces {
                    let at = (index * n_pieces + piece) * F;
                    for first in (0..n_rows).step_by(4 / F) {
                        let (entry, mut sum) = (|index: u32| pieces[index as usize * n_pieces + piece], Vec4::ZERO);
                        for corners in &corners[first / GROUP][..n_points] {
                            sum += blend(corners, first % GROUP, entry, Vec4::from_array);
                        }
                        // A vector holds the features of `4 / F` samples.
                        for (own, features) in (first..n_rows).zip(sum.to_array().as_chunks::<F>().0) {
                            output.line_mut(first_row + own, at / LANES).0.as_chunks_mut().0[at % LANES / F] =
                                *features;
                        }
                    }
                }
                for (row, mean) in (first_row..).zip(&mean_downweights.as_flattened()[..n_rows]) {
                    let (at, is_tangent) = (n_blended + index, has_tangents && row % N_TANGENT_ROWS > 0);
                    output.line_mut(row, at / LANES).0[at % LANES] = if is_tangent { 0.0 } else { 2.0 * mean - 1.0 };
                }
            }
        }
    }
}

/// The share of a Gaussian that lies in its own cell, if its deviation is this many cells. Zip-NeRF approximates the
/// error function in this way, and its models have learnt the difference.
#[inline(always)]
fn downweight(sigma: f32) -> f32 {
    (1.0 - exp2(-LOG2_E / TAU / (sigma * sigma).max(1e-4))).sqrt()
}
