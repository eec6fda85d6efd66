//! Reads a hash grid for a block of samples. The lookups wait for memory more than they compute.
//!
//! So a level is read for many samples at once, in two passes: their corners are found and prefetched, and then the
//! entries are blended, four features at a time.

use std::array::from_fn;

use bytemuck::Zeroable;
use glam::Vec4;
use pulp::{Simd, WithSimd};

use super::hash::{self, Corners, GROUP, Positions};
use super::mlp::{ActivationRows, LANES, Line};
use super::multisample::MultisampledLookup;
use crate::backend::cpu::simd::dispatch;
use crate::backend::{Kernel, Sample};
use crate::model::{Grid, HashLevel, Table};

/// This many groups go through each pass together. It is a third of a block, and their corners stay in the L1 cache.
const N_GROUPS: usize = 11;
/// A smaller level mostly stays in the L2 cache, where prefetching only costs time.
pub(super) const CACHED_BYTES: usize = 1 << 20;

pub(crate) struct Lookup<'a> {
    pub levels: &'a [HashLevel],
    pub grid: &'a Grid,
    pub samples: &'a [Sample],
    pub output: &'a mut ActivationRows,
    /// Whether the samples come in fours, of which the last three are to get [derivatives](Corners::differentiate).
    pub has_tangents: bool,
}

impl WithSimd for Lookup<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        match &self.grid.table {
            Table::F32(values) => self.in_pieces(values, Vec4::from_array),
            Table::F16(values) => self.in_pieces(bytemuck::cast_slice(values), widen_four),
        }
    }
}

impl Lookup<'_> {
    pub fn run(self, kernel: Kernel, footprints: &[[f32; 4]]) {
        // The lookups measure up to twice as slow when they are compiled for AVX-512.
        let kernel = if kernel == Kernel::Avx512 { Kernel::Avx2 } else { kernel };
        if self.grid.is_multisampled {
            return dispatch(kernel, MultisampledLookup(self, footprints));
        }
        #[cfg(target_arch = "x86_64")]
        if let Table::F16(values) = &self.grid.table
            && kernel != Kernel::Scalar
            && is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("f16c")
        {
            #[allow(unsafe_code)]
            // SAFETY: the processor has the features that the function enables.
            return unsafe { self.with_f16c(bytemuck::cast_slice(values)) };
        }
        dispatch(kernel, self);
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,f16c")]
    fn with_f16c(self, table: &[u16]) {
        use std::arch::x86_64::{_mm_cvtph_ps, _mm_cvtsi64_si128};
        self.in_pieces(table, |halves| {
            Vec4::from_array(bytemuck::cast(_mm_cvtph_ps(_mm_cvtsi64_si128(bytemuck::cast(halves)))))
        });
    }

    #[inline(always)]
    fn in_pieces<T: Copy>(self, table: &[T], widen: impl Fn([T; 4]) -> Vec4 + Copy) {
        match self.grid.features as usize {
            4 => self.read::<T, 4>(table, 1, widen),
            2 => self.read::<T, 2>(table, 1, widen),
            n if n % 4 == 0 => self.read::<T, 4>(table, n / 4, widen),
            n => self.read::<T, 1>(table, n, widen),
        }
    }

    /// An entry is read in `n_pieces` pieces of `F` features.
    #[inline(always)]
    fn read<T: Copy, const F: usize>(self, table: &[T], n_pieces: usize, widen: impl Fn([T; 4]) -> Vec4 + Copy) {
        let Self { levels, samples, output, has_tangents, .. } = self;
        let (table, n_features) = (table.as_chunks::<F>().0, levels.len() * n_pieces * F);
        output.set_width(n_features.next_multiple_of(LANES));
        let mut corners = [Corners::default(); N_GROUPS];
        // A line is gathered here and then copied whole, because finding a row of the output costs as much as a blend.
        let mut lines = [[Line::zeroed(); GROUP]; N_GROUPS];
        for (part, samples) in samples.chunks(N_GROUPS * GROUP).enumerate() {
            let (corners, mut positions) =
                (&mut corners[..samples.len().div_ceil(GROUP)], [Positions::default(); N_GROUPS]);
            for (positions, samples) in positions.iter_mut().zip(samples.chunks(GROUP)) {
                *positions = hash::transpose(samples.iter().map(|sample| sample.mean));
            }
            for (index, level) in levels.iter().enumerate() {
                let pieces = &table[level.first_entry as usize * n_pieces..][..level.n_entries as usize * n_pieces];
                for (corners, positions) in corners.iter_mut().zip(&positions) {
                    *corners = Corners::new(level, positions);
                    if has_tangents {
                        corners.differentiate(level);
                    }
                    if n_pieces == 1 && size_of_val(pieces) > CACHED_BYTES {
                        corners.prefetch(pieces, GROUP);
                    }
                }
                for piece in 0..n_pieces {
                    let at = (index * n_pieces + piece) * F;
                    let entry = |index: u32| pieces[index as usize * n_pieces + piece];
                    for (corners, lines) in corners.iter().zip(&mut lines) {
                        // A vector holds the features of `4 / F` samples.
                        for vector in 0..GROUP * F / 4 {
                            let blended = blend(corners, vector * (4 / F), entry, widen).to_array();
                            for (lane, features) in blended.as_chunks::<F>().0.iter().enumerate() {
                                lines[vector * (4 / F) + lane].0.as_chunks_mut().0[at % LANES / F] = *features;
                            }
                        }
                    }
                    if (at + F).is_multiple_of(LANES) || at + F == n_features {
                        for (row, line) in
                            (part * N_GROUPS * GROUP..).zip(&mut lines.as_flattened_mut()[..samples.len()])
                        {
                            *output.line_mut(row, at / LANES) = std::mem::replace(line, Line::zeroed());
                        }
                    }
                }
            }
        }
    }
}

/// Blends as many samples as fill a vector, from lane `first` on.
#[inline(always)]
pub(super) fn blend<T: Copy, const F: usize>(
    corners: &Corners,
    first: usize,
    entry: impl Fn(u32) -> [T; F],
    widen: impl Fn([T; 4]) -> Vec4,
) -> Vec4 {
    let (mut sum, first) = (Vec4::ZERO, first & !(4 / F - 1));
    for (indices, weights) in corners.indices.iter().zip(&corners.weights) {
        let values = from_fn(|index| entry(indices[first + index / F])[index % F]);
        sum += Vec4::from_array(from_fn(|index| weights[first + index / F])) * widen(values);
    }
    sum
}

#[inline(always)]
fn widen_four([a, b, c, d]: [u16; 4]) -> Vec4 {
    Vec4::new(widen(a), widen(b), widen(c), widen(d))
}

/// Converts a finite f16 without a branch, and without a subnormal f32 on the way, which would be slow.
#[inline(always)]
fn widen(half: u16) -> f32 {
    let magnitude = i32::from(half & 0x7fff);
    let normal = f32::from_bits(((magnitude as u32) << 13) + (112 << 23));
    let value = if magnitude < 0x400 { magnitude as f32 * (1.0 / 16_777_216.0) } else { normal };
    f32::from_bits(value.to_bits() | u32::from(half & 0x8000) << 16)
}

#[cfg(test)]
mod tests {
    use super::widen;

    #[test]
    fn every_finite_f16_is_widened_exactly() {
        for half in (0..=u16::MAX).map(half::f16::from_bits).filter(|half| half.is_finite()) {
            assert_eq!(widen(half.to_bits()).to_bits(), half.to_f32().to_bits());
        }
    }
}
