//! Tells from a density in a narrow precision that a sample is empty, so that it need not be evaluated in f32.
//!
//! That takes a margin for the rounding, which is estimated from the weights. Measuring the error at some points would not do:
//! it is greatest at steep surfaces, and a floater's may be too small for any of the points to meet.

use glam::Vec3;

use super::{Field, Layer, Mlp, Sample};
use crate::model::occupancy::OccupancyGrid;
use crate::model::{Activation, Activations, Encoding, Fill};
use crate::random::Random;

/// A network's activations are measured at this many points.
const N_POINTS: usize = 512;
/// The margin is this many times the error that [`gain`] expects if every input is rounded as far as it can be.
const SAFETY: f32 = 4.0;
/// Half of that serves unless the activation is a ReLU, because an exponential's raw density must then rise by about 7
/// more before its weight could be seen.
const SAFETY_OF_EXPONENTIALS: f32 = 2.0;
/// Screening does not pay unless it finds this share of those points empty.
const MIN_EMPTY_SHARE: f32 = 0.25;

/// `shaders/field/screen.wgsl` does the same.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Screen {
    /// How far rounding may have lowered a raw density, within the box.
    pub margin: f32,
    /// The centre and half-sides of the box in which the activations were measured.
    pub centre: Vec3,
    pub extent: Vec3,
    /// The share of the measured points that it finds empty.
    pub empty_share: f32,
}

/// What a network's margin is made from, in any precision.
#[derive(Debug)]
pub(super) struct Sensitivity {
    /// The error of the raw density, if each layer's inputs have independent errors as large as a point's largest input.
    gain: f32,
    raw_densities: Vec<f32>,
}

/// What one layer is given at the measured points.
#[derive(Clone, Default)]
struct LayerInputs {
    /// The mean square of each point's largest input.
    largest_squared: f64,
    /// For each hidden input, the share of the points at which it is active.
    activity: Vec<f64>,
}

impl Screen {
    /// Below this optical depth, a sample's transmittance rounds to 1 in f32. Its weight is then exactly 0.
    pub const EMPTY_OPTICAL_DEPTH: f32 = 1.0 / (1 << 26) as f32;

    /// `rounding_error` is relative to a layer's largest input. Returns `None` if screening would not pay.
    pub fn new(field: &Field, network: usize, rounding_error: f32) -> Option<Self> {
        // In these, the last sample can give the background its colour, even if it is empty.
        if field.fill == Fill::LastSample || field.sampler.proposal().is_some() {
            return None;
        }
        let measure = || field.mlps.iter().map(|mlp| Sensitivity::of(field, mlp)).collect();
        let Sensitivity { gain, raw_densities } = field.sensitivities.get_or_init(measure)[network].as_ref()?;
        let (centre, extent) = measured_box(field);
        let safety = if field.activations.density == Activation::Relu { SAFETY } else { SAFETY_OF_EXPONENTIALS };
        let screen = Self { margin: safety * rounding_error * gain, centre, extent, empty_share: 0.0 };
        let typical = Sample { mean: centre.into(), delta: typical_step(field), ..Sample::default() };
        let n_empty = raw_densities.iter().filter(|&&raw| screen.is_empty(&field.activations, &typical, raw)).count();
        Some(Self { empty_share: n_empty as f32 / N_POINTS as f32, ..screen })
            .filter(|it| it.empty_share >= MIN_EMPTY_SHARE)
    }

    #[inline]
    pub fn is_empty(&self, activations: &Activations, sample: &Sample, raw: f32) -> bool {
        // Beyond the box, activations grow at most in proportion to the distance, and their rounding errors with them.
        let growth = ((Vec3::from(sample.mean) - self.centre) / self.extent).abs().max_element().max(1.0);
        let highest = raw + growth * self.margin;
        // Most of empty space is so far below zero that it needs no exponential: e^-30 is 2^-43.
        let is_far_below = highest + activations.density_bias < -30.0 && sample.delta < 1e4;
        highest.is_finite() && (is_far_below || activations.density(highest) * sample.delta < Self::EMPTY_OPTICAL_DEPTH)
    }

    /// Whether a sample has weight in f32, and would have been found empty if its rounding error were twice as large.
    pub fn nearly_loses(&self, activations: &Activations, sample: &Sample, narrow: f32, in_f32: f32) -> bool {
        self.is_empty(activations, sample, 2.0 * narrow - in_f32)
            && !Self { margin: 0.0, ..*self }.is_empty(activations, sample, in_f32)
    }
}

#[cfg(test)]
impl Field {
    pub fn scale_margins(&mut self, factor: f32) {
        let scaled = |mlp| Sensitivity::of(self, mlp).map(|it| Sensitivity { gain: factor * it.gain, ..it });
        self.sensitivities = Vec::from_iter(self.mlps.iter().map(scaled)).into();
    }
}

impl Sensitivity {
    /// Returns `None` for a hash grid, whose time goes to its table and not to its layers. So it does for a projected
    /// encoding, whose largest network is evaluated only where a proposal has found density.
    fn of(field: &Field, mlp: &Mlp) -> Option<Self> {
        let Encoding::Frequency(frequencies) = mlp.position else { return None };
        let (centre, extent) = measured_box(field);
        let variance = if field.settings.integrate { typical_step(field).powi(2) / 12.0 } else { 0.0 };
        let unmeasured = |layer: &Layer| LayerInputs { activity: vec![0.0; layer.n_hidden], ..LayerInputs::default() };
        let (mut measured, mut raw_densities) = (Vec::from_iter(mlp.density.iter().map(unmeasured)), Vec::new());
        for &offset in Random::new(0).signed(3 * N_POINTS).as_chunks().0 {
            let encoded = frequencies.encode(centre + extent * Vec3::from(offset), variance);
            let mut outputs: Vec<f64> = Vec::new();
            for (layer, LayerInputs { largest_squared, activity }) in mlp.density.iter().zip(&mut measured) {
                let encoded = encoded.iter().take(layer.n_encoded).map(|&x| f64::from(x));
                let inputs = Vec::from_iter(outputs.iter().map(|x| x.max(0.0)).chain(encoded));
                *largest_squared += inputs.iter().fold(0.0, |largest, x| (x * x).max(largest)) / N_POINTS as f64;
                activity.iter_mut().zip(&inputs).for_each(|(share, &x)| *share += f64::from(x > 0.0) / N_POINTS as f64);
                outputs = layer.apply(&layer.bias, inputs.into_iter());
            }
            raw_densities.push(outputs[0] as f32);
        }
        Some(Self { gain: gain(&mlp.density, &measured) as f32, raw_densities })
    }
}

/// Sums the squares of the weights' products along every path from an input of any layer to the raw density. A unit
/// passes an error on as often as it is active. One that no point activates may be active in a floater, so of those the
/// one that matters most counts as always active.
fn gain(chain: &[Layer], measured: &[LayerInputs]) -> f64 {
    let (mut squares, mut activity, mut variance) = (vec![1.0], &[1.0][..], 0.0);
    for (layer, inputs) in chain.iter().zip(measured).rev() {
        let through = |row: &[f32]| {
            let paths =
                row.iter().zip(&squares).map(|(&weight, square)| f64::from(weight).powi(2) * square).zip(activity);
            let unseen = paths.clone().filter(|&(_, &share)| share == 0.0).fold(0.0, |most, (path, _)| path.max(most));
            unseen + paths.map(|(path, share)| path * share).sum::<f64>()
        };
        squares = layer.rows().map(through).collect();
        variance += inputs.largest_squared * squares.iter().sum::<f64>();
        activity = &inputs.activity;
    }
    variance.sqrt()
}

/// The box in which most rays run.
fn measured_box(field: &Field) -> (Vec3, Vec3) {
    let (centre, extent) = OccupancyGrid::region(field);
    (centre, if field.rays.ndc { Vec3::ONE } else { 0.5 * extent })
}

fn typical_step(field: &Field) -> f32 {
    (field.rays.far - field.rays.near) / field.levels[0].n_samples as f32
}
