//! The integrated encoding along the vectors of a basis. `shaders/field/encode_projected.wgsl` does the same.

use std::f32::consts::LOG2_E;

use glam::Vec3;
use pulp::{Simd, WithSimd};

use super::frequency::{QUARTER_TURN, exp2, phase, sine};
use super::mlp::{ActivationRows, LANES, lines};
use crate::backend::{N_TANGENT_ROWS, Sample};
use crate::model::Projected;

/// The loop over this many features is branch-free, so that the compiler vectorises it.
const GROUP: usize = 8;

pub(super) struct ProjectedJob<'a> {
    pub encoding: &'a Projected,
    pub samples: &'a [Sample],
    /// Each sample has three axes here, or all have none.
    pub footprints: &'a [[f32; 4]],
    pub output: &'a mut ActivationRows,
    /// Whether the samples come in fours, of which the last three are to get the derivatives along x, y and z.
    pub has_tangents: bool,
}

impl WithSimd for ProjectedJob<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self { encoding, samples, footprints, output, has_tangents } = self;
        let (per_vector, n_features) = (2 * encoding.n_octaves as usize, encoding.n_features());
        let width = n_features.next_multiple_of(LANES);
        output.set_width(width);
        // A vector's last group may reach into the next vector's features, which are written after it.
        let mut features = [0.0; Projected::MAX_FEATURES + LANES];
        for (row, sample) in samples.iter().enumerate() {
            let axes = footprints.get(3 * row..3 * row + 3).unwrap_or_default();
            let tangent = (row % N_TANGENT_ROWS).checked_sub(1).filter(|_| has_tangents);
            for (index, vector) in encoding.basis.iter().copied().map(Vec3::from).enumerate() {
                let of_axes: f32 = axes.iter().map(|axis| vector.dot(Vec3::from_slice(axis)).powi(2)).sum();
                let falloff = -0.5 * LOG2_E * (of_axes + (vector * vector).dot(sample.variance.into()));
                let phase = phase(vector.dot(sample.mean.into()));
                let (n_quarters, slope) = tangent.map_or((0, 0.0), |axis| (1, vector[axis]));
                for first in (0..per_vector).step_by(GROUP) {
                    let mut group = [0.0; GROUP];
                    for (feature, value) in (first as u32..).zip(&mut group) {
                        let octave = encoding.min_octave + feature / 2;
                        let frequency = f32::from_bits((127 + octave) << 23);
                        let wave =
                            sine(phase.wrapping_shl(octave).wrapping_add((feature % 2 + n_quarters) * QUARTER_TURN));
                        let gain = if n_quarters == 0 { 1.0 } else { slope * frequency };
                        *value = gain * wave * exp2(falloff * frequency * frequency);
                    }
                    features[index * per_vector + first..][..GROUP].copy_from_slice(&group);
                }
            }
            features[n_features..width].fill(0.0);
            lines(&features[..width]).enumerate().for_each(|(index, line)| *output.line_mut(row, index) = line);
        }
    }
}
