//! Reads a hash grid for a block of samples. The lookups wait for memory more than they compute.
//!
//! So a level is read for many samples at once, in three passes: their corners are found and prefetched, the entries are
//! copied side by side, and those are blended in vectors.

use std::array::from_fn;

use bytemuck::Zeroable;
use pulp::{Simd, WithSimd};

use super::hash::{self, Corners, GROUP, Positions};
use super::mlp::{Activations, LANES, Line};
use crate::backend::Sample;
use crate::model::{Grid, HashLevel, Table};

/// This many groups go through each pass together. It is a third of a block, and their corners stay in the L1 cache.
const N_GROUPS: usize = 11;
/// A smaller level mostly stays in the L2 cache, where prefetching only costs time.
const CACHED_BYTES: usize = 1 << 20;

/// The entries around each of a group's points, as `[corner][lane][feature]`.
type Entries<T, const F: usize> = [[[T; F]; GROUP]; 8];

pub(super) struct Lookup<'a> {
    pub levels: &'a [HashLevel],
    pub grid: &'a Grid,
    pub samples: &'a [Sample],
    pub output: &'a mut Activations,
}

impl WithSimd for Lookup<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        match &self.grid.table {
            Table::F32(values) => self.in_pieces::<f32>(values),
            Table::F16(values) => self.in_pieces::<u16>(bytemuck::cast_slice(values)),
        }
    }
}

impl Lookup<'_> {
    #[inline(always)]
    fn in_pieces<T: Stored>(self, table: &[T]) {
        match self.grid.features as usize {
            4 => self.read::<T, 4>(table, 1),
            2 => self.read::<T, 2>(table, 1),
            n if n % 4 == 0 => self.read::<T, 4>(table, n / 4),
            n => self.read::<T, 1>(table, n),
        }
    }

    /// An entry is read in `n_pieces` pieces of `F` features.
    #[inline(always)]
    fn read<T: Stored, const F: usize>(self, table: &[T], n_pieces: usize) {
        let Self { levels, samples, output, .. } = self;
        let (table, n_features) = (table.as_chunks::<F>().0, levels.len() * n_pieces * F);
        output.set_width(n_features.next_multiple_of(LANES));
        if n_features % LANES != 0 {
            (0..samples.len()).for_each(|row| *output.line_mut(row, n_features / LANES) = Line::zeroed());
        }
        let mut corners = [Corners::default(); N_GROUPS];
        let mut entries: [Entries<T, F>; N_GROUPS] = [[[[T::default(); F]; GROUP]; 8]; N_GROUPS];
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
                    if n_pieces == 1 && size_of_val(pieces) > CACHED_BYTES {
                        corners.prefetch(pieces, GROUP);
                    }
                }
                for piece in 0..n_pieces {
                    for (corners, entries) in corners.iter().zip(&mut entries) {
                        for (entry, &at) in entries.as_flattened_mut().iter_mut().zip(corners.indices.as_flattened()) {
                            *entry = pieces[at as usize * n_pieces + piece];
                        }
                    }
                    let at = (index * n_pieces + piece) * F;
                    for (group, (corners, entries)) in corners.iter().zip(&entries).enumerate() {
                        let blended = blend(corners, entries);
                        for (lane, features) in blended.iter().enumerate().take(samples.len() - group * GROUP) {
                            let line = output.line_mut((part * N_GROUPS + group) * GROUP + lane, at / LANES);
                            line.0[at % LANES..][..F].copy_from_slice(features);
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn blend<T: Stored, const F: usize>(corners: &Corners, entries: &Entries<T, F>) -> [[f32; F]; GROUP] {
    let mut sums = [[0.0; F]; GROUP];
    for (weights, entries) in corners.weights.iter().zip(entries) {
        let weights: [[f32; F]; GROUP] = from_fn(|lane| [weights[lane]; F]);
        let terms = entries.as_flattened().iter().zip(weights.as_flattened());
        for (sum, (entry, weight)) in sums.as_flattened_mut().iter_mut().zip(terms) {
            *sum += weight * entry.widen();
        }
    }
    sums
}

/// The type of a table's values. An f16 is handled as its bits.
trait Stored: Copy + Default {
    fn widen(self) -> f32;
}

impl Stored for f32 {
    #[inline(always)]
    fn widen(self) -> f32 {
        self
    }
}

impl Stored for u16 {
    /// Converts a finite f16 without a branch, and without a subnormal f32 on the way, which would be slow.
    #[inline(always)]
    fn widen(self) -> f32 {
        let magnitude = i32::from(self & 0x7fff);
        let normal = f32::from_bits(((magnitude as u32) << 13) + (112 << 23));
        let value = if magnitude < 0x400 { magnitude as f32 * (1.0 / 16_777_216.0) } else { normal };
        f32::from_bits(value.to_bits() | u32::from(self & 0x8000) << 16)
    }
}

#[cfg(test)]
mod tests {
    use super::Stored;

    #[test]
    fn every_finite_f16_is_widened_exactly() {
        for half in (0..=u16::MAX).map(half::f16::from_bits).filter(|half| half.is_finite()) {
            assert_eq!(half.to_bits().widen().to_bits(), half.to_f32().to_bits());
        }
    }
}
