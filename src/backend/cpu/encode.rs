//! From samples to the first layer's inputs, by whichever encoding a field has.

use std::sync::Arc;

use pulp::{Simd, WithSimd};

use super::hash::{self, GROUP, harmonics};
use super::mlp::{Activations, LANES};
use super::octaves::Octaves;
use super::simd::dispatch;
use crate::backend::{Kernel, Sample};
use crate::model::field::Features;
use crate::model::{HashLevel, HashModel, N_HARMONICS};

/// Writes each sample's features.
pub(super) enum Encoder {
    Octaves(Octaves),
    HashGrid(Kernel, Vec<HashLevel>, Arc<HashModel>),
    Harmonics,
}

impl Encoder {
    pub fn new(features: &Features, kernel: Kernel) -> Self {
        match features {
            Features::Octaves(encoding) => Self::Octaves(Octaves::new(*encoding, kernel)),
            Features::HashGrid(model) => Self::HashGrid(kernel, model.grid.levels().collect(), model.clone()),
            Features::Harmonics => Self::Harmonics,
        }
    }

    pub fn encode(&self, samples: &[Sample], output: &mut Activations) {
        match self {
            Self::Octaves(octaves) => octaves.encode(samples, output),
            Self::HashGrid(kernel, levels, model) => {
                output.set_width(model.grid.n_features());
                dispatch(*kernel, Lookup(levels, model, samples, output));
            }
            Self::Harmonics => {
                output.set_width(N_HARMONICS);
                samples.iter().enumerate().for_each(|(row, sample)| output.line_mut(row, 0).0 = harmonics(sample.mean));
            }
        }
    }
}

struct Lookup<'a>(&'a [HashLevel], &'a HashModel, &'a [Sample], &'a mut Activations);

impl WithSimd for Lookup<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        if self.1.grid.features == 2 { self.run::<2>() } else { self.run::<4>() }
    }
}

impl Lookup<'_> {
    #[inline(always)]
    fn run<const F: usize>(self) {
        let Self(levels, model, samples, output) = self;
        let table = model.table.as_chunks::<F>().0;
        for (group, samples) in samples.chunks(GROUP).enumerate() {
            let positions = hash::transpose(samples.iter().map(|sample| sample.mean));
            for (index, level) in levels.iter().enumerate() {
                let corners = hash::Corners::new(level, &positions);
                for lane in 0..samples.len() {
                    let line = output.line_mut(group * GROUP + lane, index * F / LANES);
                    line.0[index * F % LANES..][..F]
                        .copy_from_slice(&corners.interpolate(hash::entries(level, table), lane));
                }
            }
        }
    }
}
