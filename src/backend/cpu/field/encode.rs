//! Turns samples into the first layer's inputs, by whichever encoding a network has.

use std::sync::Arc;

use super::frequency::FrequencyEncoder;
use super::hash::harmonics;
use super::lookup::Lookup;
use super::mlp::ActivationRows;
use super::projected::ProjectedJob;
use crate::backend::cpu::simd::dispatch;
use crate::backend::{Kernel, N_TANGENT_ROWS, Sample};
use crate::model::{Encoding, Grid, HashLevel, N_HARMONICS, Projected};

pub(crate) enum Encoder {
    Frequency(FrequencyEncoder),
    Projected(Kernel, Projected),
    Grid(Kernel, Vec<HashLevel>, Arc<Grid>),
    Harmonics,
}

impl Encoder {
    pub fn new(encoding: &Encoding, kernel: Kernel) -> Self {
        match encoding {
            Encoding::Frequency(frequencies) => Self::Frequency(FrequencyEncoder::new(*frequencies, kernel)),
            Encoding::Projected(projected) => Self::Projected(kernel, projected.clone()),
            Encoding::Grid(grid) => Self::Grid(kernel, grid.hash_levels(), grid.clone()),
            Encoding::Harmonics => Self::Harmonics,
        }
    }

    pub fn encode(&self, samples: &[Sample], footprints: &[[f32; 4]], output: &mut ActivationRows) {
        self.run(samples, footprints, output, false);
    }

    /// Gives each sample a row of features, and then a row of their derivatives along each axis.
    pub fn encode_with_tangents(&self, samples: &[Sample], footprints: &[[f32; 4]], output: &mut ActivationRows) {
        let of_samples = footprints.chunks((footprints.len() / samples.len()).max(1));
        let footprints = Vec::from_iter(of_samples.flat_map(|vectors| [vectors; N_TANGENT_ROWS])).concat();
        let samples = Vec::from_iter(samples.iter().flat_map(|&sample| [sample; N_TANGENT_ROWS]));
        self.run(&samples, &footprints, output, true);
    }

    fn run(&self, samples: &[Sample], footprints: &[[f32; 4]], output: &mut ActivationRows, has_tangents: bool) {
        match self {
            Self::Frequency(encoder) if has_tangents => encoder.encode_with_tangents(samples, output),
            Self::Frequency(encoder) => encoder.encode(samples, output),
            Self::Projected(kernel, encoding) => {
                dispatch(*kernel, ProjectedJob { encoding, samples, footprints, output, has_tangents })
            }
            Self::Grid(kernel, levels, grid) => {
                Lookup { levels, grid, samples, output, has_tangents }.run(*kernel, footprints)
            }
            // A valid model encodes only directions by harmonics, and those need no derivatives.
            Self::Harmonics => {
                output.set_width(N_HARMONICS);
                samples.iter().enumerate().for_each(|(row, sample)| output.line_mut(row, 0).0 = harmonics(sample.mean));
            }
        }
    }
}
