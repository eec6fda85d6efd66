//! Turns samples into the first layer's inputs, by whichever encoding a network has.

use std::sync::Arc;

use super::frequency::FrequencyEncoder;
use super::hash::harmonics;
use super::lookup::Lookup;
use super::mlp::ActivationRows;
use crate::backend::{Kernel, N_TANGENT_ROWS, Sample};
use crate::model::{Encoding, Grid, HashLevel, N_HARMONICS};

pub(crate) enum Encoder {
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

    pub fn encode(&self, samples: &[Sample], output: &mut ActivationRows) {
        match self {
            Self::Frequency(encoder) => encoder.encode(samples, output),
            Self::Grid(kernel, levels, grid) => {
                Lookup { levels, grid, samples, output, has_tangents: false }.run(*kernel)
            }
            Self::Harmonics => {
                output.set_width(N_HARMONICS);
                samples.iter().enumerate().for_each(|(row, sample)| output.line_mut(row, 0).0 = harmonics(sample.mean));
            }
        }
    }

    /// Gives each sample a row of features, and then a row of their derivatives along each axis.
    pub fn encode_with_tangents(&self, samples: &[Sample], output: &mut ActivationRows) {
        let samples = &Vec::from_iter(samples.iter().flat_map(|&sample| [sample; N_TANGENT_ROWS]));
        match self {
            Self::Frequency(encoder) => encoder.encode_with_tangents(samples, output),
            Self::Grid(kernel, levels, grid) => {
                Lookup { levels, grid, samples, output, has_tangents: true }.run(*kernel)
            }
            Self::Harmonics => unreachable!("a valid model encodes only directions by harmonics"),
        }
    }
}
