//! Positional and integrated encoding. `shaders/encodings/frequency.wgsl` does the same, and explains the phases.
//!
//! The loops over a line's lanes are branch-free, so that the compiler vectorises them.

use std::f32::consts::{LOG2_E, TAU};

use pulp::{Simd, WithSimd};

use super::mlp::{ActivationRows, LANES, Line};
use crate::backend::cpu::simd::{ROUNDER, dispatch, round};
use crate::backend::{Kernel, N_TANGENT_ROWS, Sample};
use crate::model::Frequencies;

pub(super) const QUARTER_TURN: u32 = 1 << 30;

/// What each of a line's features is made from.
#[derive(Clone, Default)]
struct LineFeatures {
    /// Each axis has all bits set in the lanes that are made from it.
    axes: [[u32; LANES]; 3],
    octave: [u32; LANES],
    frequency: [f32; LANES],
    /// The offset is a quarter turn for a cosine.
    offset: [u32; LANES],
    /// This is `-frequency^2 / 2`, in the base that `exp2` takes.
    falloff: [f32; LANES],
    /// The gain is 1 for a wave, and 0 for a raw component or padding.
    gain: [f32; LANES],
}

impl LineFeatures {
    /// Gives the value of a lane's axis. The compiler would make a comparison of the axis one lane at a time.
    #[inline(always)]
    fn pick(&self, [x, y, z]: [u32; 3], lane: usize) -> u32 {
        (x & self.axes[0][lane]) | (y & self.axes[1][lane]) | (z & self.axes[2][lane])
    }

    #[inline(always)]
    fn pick_float(&self, values: [f32; 3], lane: usize) -> f32 {
        f32::from_bits(self.pick(bytemuck::cast(values), lane))
    }
}

pub(crate) struct FrequencyEncoder {
    kernel: Kernel,
    identity: bool,
    counts_turns: bool,
    lines: Vec<LineFeatures>,
}

impl FrequencyEncoder {
    pub fn new(encoding: Frequencies, kernel: Kernel) -> Self {
        let mut lines = vec![LineFeatures::default(); encoding.n_features().div_ceil(LANES)];
        for (wave, feature) in (3 * usize::from(encoding.identity)..encoding.n_features()).enumerate() {
            let (line, lane) = (&mut lines[feature / LANES], feature % LANES);
            let octave = encoding.min_octave + wave as u32 / 6;
            line.axes[wave % 3][lane] = u32::MAX;
            line.octave[lane] = octave;
            line.offset[lane] = if wave % 6 < 3 { 0 } else { QUARTER_TURN };
            let frequency = (octave as f32 * encoding.octaves_per_wave().unwrap_or(1.0)).exp2();
            (line.frequency[lane], line.falloff[lane]) = (frequency, -0.5 * LOG2_E * frequency * frequency);
            line.gain[lane] = 1.0;
        }
        Self { kernel, identity: encoding.identity, counts_turns: encoding.top_octave.is_some(), lines }
    }

    pub fn encode(&self, samples: &[Sample], output: &mut ActivationRows) {
        output.set_width(self.lines.len() * LANES);
        dispatch(self.kernel, FrequencyJob(self, samples, output));
    }

    /// The samples come in fours. The last three of each get the derivatives of the features along x, y and z.
    pub fn encode_with_tangents(&self, samples: &[Sample], output: &mut ActivationRows) {
        self.encode(samples, output);
        let (n_raw, radians) = (3 * usize::from(self.identity), if self.counts_turns { TAU } else { 1.0 });
        for row in (0..samples.len()).filter(|row| row % N_TANGENT_ROWS > 0) {
            let (axis, first) = (row % N_TANGENT_ROWS - 1, row - row % N_TANGENT_ROWS);
            for (index, features) in self.lines.iter().enumerate() {
                let slope = |lane: usize| {
                    let (feature, is_sine) = (index * LANES + lane, features.offset[lane] == 0);
                    if features.axes[axis][lane] == 0 {
                        return f32::from(feature < n_raw && feature == axis);
                    }
                    // A sine's derivative is made of its cosine, which is three features on, and the other way round.
                    let (other, sign) = if is_sine { (feature + 3, 1.0) } else { (feature - 3, -1.0) };
                    sign * radians * features.frequency[lane] * output.line(first, other / LANES).0[other % LANES]
                };
                *output.line_mut(row, index) = Line(std::array::from_fn(slope));
            }
        }
    }
}

struct FrequencyJob<'a>(&'a FrequencyEncoder, &'a [Sample], &'a mut ActivationRows);

impl WithSimd for FrequencyJob<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        if self.0.counts_turns { self.run::<true>() } else { self.run::<false>() }
    }
}

impl FrequencyJob<'_> {
    #[inline(always)]
    fn run<const COUNTS_TURNS: bool>(self) {
        let Self(encoder, samples, output) = self;
        for (row, sample) in samples.iter().enumerate() {
            let [x, y, z] = sample.mean;
            let phases = [phase(x), phase(y), phase(z)];
            for (index, features) in encoder.lines.iter().enumerate() {
                let mut line = [0.0; LANES];
                for (lane, value) in line.iter_mut().enumerate() {
                    let phase = match COUNTS_TURNS {
                        true => phase_of_turns(features.frequency[lane] * features.pick_float(sample.mean, lane)),
                        false => features.pick(phases, lane).wrapping_shl(features.octave[lane]),
                    };
                    *value = features.gain[lane] * sine(phase.wrapping_add(features.offset[lane]));
                }
                // A point has no variance, and so no falloff.
                if sample.variance != [0.0; 3] {
                    for (lane, value) in line.iter_mut().enumerate() {
                        *value *= exp2(features.falloff[lane] * features.pick_float(sample.variance, lane));
                    }
                }
                *output.line_mut(row, index) = Line(line);
            }
            if encoder.identity {
                output.line_mut(row, 0).0[..3].copy_from_slice(&sample.mean);
            }
        }
    }
}

/// Gives the angle in units of 2^-32 of a turn.
#[inline(always)]
pub(super) fn phase(radians: f32) -> u32 {
    (f64::from(radians) * (4_294_967_296.0 / std::f64::consts::TAU)) as i64 as u32
}

/// Gives the same to 2^-22 of a turn, without a conversion that would keep the loop from being vectorised.
#[inline(always)]
fn phase_of_turns(turns: f32) -> u32 {
    round((turns - turns.floor()) * 4_194_304.0) << 10
}

#[inline(always)]
pub(super) fn sine(phase: u32) -> f32 {
    let folded =
        if phase.wrapping_add(QUARTER_TURN) >> 31 == 1 { (2 * QUARTER_TURN).wrapping_sub(phase) } else { phase };
    let x = folded as i32 as f32 * (TAU / 4_294_967_296.0);
    let s = x * x;
    x + x * s * (-1.0 / 6.0 + s * (1.0 / 120.0 + s * (-1.0 / 5040.0 + s * (1.0 / 362_880.0 - s / 39_916_800.0))))
}

/// `x` must not be positive. The result is zero below 2^-30, which keeps subnormals out and lets the MLP skip the feature.
#[inline(always)]
pub(super) fn exp2(x: f32) -> f32 {
    let rounded = x + ROUNDER;
    let f = (x - (rounded - ROUNDER)) * std::f32::consts::LN_2;
    let series =
        1.0 + f * (1.0 + f * (0.5 + f * (1.0 / 6.0 + f * (1.0 / 24.0 + f * (1.0 / 120.0 + f * (1.0 / 720.0))))));
    let value = f32::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 23));
    if x < -30.0 { 0.0 } else { value }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_papers_formula_at_every_octave() {
        let encoder = FrequencyEncoder::new(
            Frequencies { identity: true, min_octave: 1, n_octaves: 15, top_octave: None },
            Kernel::Scalar,
        );
        let sample = Sample { mean: [5.987, -0.0123, -3.3], variance: [0.0, 1e-9, 3e-3], ..Sample::default() };
        let mut output = ActivationRows::new(1, 96);
        encoder.encode(&[sample], &mut output);
        let got: Vec<f32> = (0..6).flat_map(|line| output.line(0, line).0).collect();
        assert_eq!((&got[..3], &got[93..]), (&sample.mean[..], &[0.0; 3][..]));
        for (wave, &got) in got[3..93].iter().enumerate() {
            let scale = f64::from(2 << (wave / 6));
            let angle = scale * f64::from(sample.mean[wave % 3]);
            let falloff = (-0.5 * scale * scale * f64::from(sample.variance[wave % 3])).exp();
            let want = falloff * if wave % 6 < 3 { angle.sin() } else { angle.cos() };
            assert!((f64::from(got) - want).abs() < 3e-7 + 1.5e-9 * scale, "wave {wave}: {got} != {want}");
        }
    }
}
