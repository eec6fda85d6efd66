//! Turns samples into the first layer's inputs, by whichever encoding a network has.

use std::sync::Arc;

use bytemuck::Zeroable;
use pulp::{Simd, WithSimd};

use super::frequency::FrequencyEncoder;
use super::hash::{self, Corners, GROUP, harmonics};
use super::mlp::{Activations, LANES, Line};
use super::simd::dispatch;
use crate::backend::{Kernel, Sample};
use crate::model::{Encoding, Grid, HashLevel, N_HARMONICS, Table};

pub(super) enum Encoder {
    Frequency(FrequencyEncoder),
    Grid(Kernel, Vec<HashLevel>, Arc<Grid>),
    Harmonics,
}

impl Encoder {
    pub fn new(encoding: &Encoding, kernel: Kernel) -> Self {
        match encoding {
            Encoding::Frequency(frequencies) => Self::Frequency(FrequencyEncoder::new(*frequencies, kernel)),
            Encoding::Grid(grid) => Self::Grid(kernel, grid.hash_levels(), grid.clone()),
            Encoding::Harmonics => Self::Harmonics,
        }
    }

    pub fn encode(&self, samples: &[Sample], output: &mut Activations) {
        match self {
            Self::Frequency(encoder) => encoder.encode(samples, output),
            Self::Grid(kernel, levels, grid) => dispatch(*kernel, Lookup(levels, grid, samples, output)),
            Self::Harmonics => {
                output.set_width(N_HARMONICS);
                samples.iter().enumerate().for_each(|(row, sample)| output.line_mut(row, 0).0 = harmonics(sample.mean));
            }
        }
    }
}

/// The type of a table's values. An f16 is handled as its bits.
trait Stored: Copy {
    fn blend<const F: usize>(corners: &Corners, entry: impl Fn(usize) -> [Self; F], lane: usize) -> [f32; F];
}

impl Stored for f32 {
    #[inline(always)]
    fn blend<const F: usize>(corners: &Corners, entry: impl Fn(usize) -> [Self; F], lane: usize) -> [f32; F] {
        corners.blend(entry, lane)
    }
}

impl Stored for u16 {
    #[inline(always)]
    fn blend<const F: usize>(corners: &Corners, entry: impl Fn(usize) -> [Self; F], lane: usize) -> [f32; F] {
        corners.blend_halves(entry, lane)
    }
}

struct Lookup<'a>(&'a [HashLevel], &'a Grid, &'a [Sample], &'a mut Activations);

impl WithSimd for Lookup<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        match self.1.features as usize {
            4 => self.run::<4>(1),
            2 => self.run::<2>(1),
            n if n % 4 == 0 => self.run::<4>(n / 4),
            n => self.run::<1>(n),
        }
    }
}

impl Lookup<'_> {
    /// An entry is read in `n_pieces` pieces of `F` features.
    #[inline(always)]
    fn run<const F: usize>(self, n_pieces: usize) {
        match &self.1.table {
            Table::F32(values) => self.read::<F, _>(values, n_pieces),
            Table::F16(values) => self.read::<F, u16>(bytemuck::cast_slice(values), n_pieces),
        }
    }

    #[inline(always)]
    fn read<const F: usize, T: Stored>(self, table: &[T], n_pieces: usize) {
        let Self(levels, _, samples, output) = self;
        let (table, n_features) = (table.as_chunks::<F>().0, levels.len() * n_pieces * F);
        output.set_width(n_features.next_multiple_of(LANES));
        if n_features % LANES != 0 {
            (0..samples.len()).for_each(|row| *output.line_mut(row, n_features / LANES) = Line::zeroed());
        }
        for (group, samples) in samples.chunks(GROUP).enumerate() {
            let positions = hash::transpose(samples.iter().map(|sample| sample.mean));
            for (index, level) in levels.iter().enumerate() {
                let corners = Corners::new(level, &positions);
                for piece in 0..n_pieces {
                    let (pieces, at) =
                        (&table[level.first_entry as usize * n_pieces + piece..], (index * n_pieces + piece) * F);
                    for lane in 0..samples.len() {
                        let features = T::blend(&corners, |entry| pieces[entry * n_pieces], lane);
                        output.line_mut(group * GROUP + lane, at / LANES).0[at % LANES..][..F]
                            .copy_from_slice(&features);
                    }
                }
            }
        }
    }
}
