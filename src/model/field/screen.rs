//! Tells from a density in a narrow precision that a sample is empty, so that it need not be evaluated in f32.
//!
//! That takes a margin for the rounding, which is estimated from the weights. Measuring the error at some points would not do:
//! it is greatest at steep surfaces, and a floater's may be too small for any of the points to meet.

use glam::Vec3;

use super::{Field, Layer, Mlp, Sample};
use crate::model::occupancy::OccupancyGrid;
use crate::model::{Activations, Encoding, Fill};
use crate::random::Random;

/// A network's activations are measured at this many points.
const N_POINTS: usize = 48;
/// Screening does not pay unless it finds this share of those points empty.
const MIN_EMPTY_SHARE: f32 = 0.5;

/// `shaders/field/screen.wgsl` does the same.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Screen {
    /// How far rounding may have lowered a raw density, within the box.
    pub margin: f32,
    /// The centre and half-sides of the box in which the activations were measured.
    pub centre: Vec3,
    pub extent: Vec3,
}

/// What a network's margin is made from, in any precision.
#[derive(Debug)]
pub(super) struct Sensitivity {
    /// The error of the raw density, if each layer's inputs have independent errors as large as the largest of them.
    gain: f32,
    raw_densities: Vec<f32>,
}

impl Screen {
    /// Below this optical depth, a sample's transmittance rounds to 1 in f32. Its weight is then exactly 0.
    pub const EMPTY_OPTICAL_DEPTH: f32 = 1.0 / (1 << 26) as f32;

    /// `rounding_error` is relative to a layer's largest input. Returns `None` if screening would not pay.
    pub fn new(field: &Field, network: usize, rounding_error: f32) -> Option<Self> {
        // The last sample gives the background its colour, even if it is empty.
        if field.fill == Fill::LastSample {
            return None;
        }
        let measure = || field.mlps.iter().map(|mlp| Sensitivity::of(field, mlp)).collect();
        let Sensitivity { gain, raw_densities } = field.sensitivities.get_or_init(measure)[network].as_ref()?;
        let (centre, extent) = measured_box(field);
        let screen = Self { margin: rounding_error * gain, centre, extent };
        let typical = Sample { mean: centre.into(), delta: typical_step(field), ..Sample::default() };
        let n_empty = raw_densities.iter().filter(|&&raw| screen.is_empty(&field.activations, &typical, raw)).count();
        (n_empty as f32 >= MIN_EMPTY_SHARE * N_POINTS as f32).then_some(screen)
    }

    #[inline]
    pub fn is_empty(&self, activations: &Activations, sample: &Sample, raw: f32) -> bool {
        // Beyond the box, activations grow at most in proportion to the distance, and their rounding errors with them.
        let growth = ((Vec3::from(sample.mean) - self.centre) / self.extent).abs().max_element().max(1.0);
        let highest = raw + growth * self.margin;
        highest.is_finite() && activations.density(highest) * sample.delta < Self::EMPTY_OPTICAL_DEPTH
    }
}

impl Sensitivity {
    /// Returns `None` for a hash grid, whose time goes to its table and not to its layers. So it does for a projected
    /// encoding, whose largest network is evaluated only where a proposal has found density.
    fn of(field: &Field, mlp: &Mlp) -> Option<Self> {
        let Encoding::Frequency(frequencies) = mlp.position else { return None };
        let (centre, extent) = measured_box(field);
        let variance = if field.settings.integrate { typical_step(field).powi(2) / 12.0 } else { 0.0 };
        let (mut largest_inputs, mut raw_densities) = (vec![0.0f64; mlp.density.len()], Vec::new());
        for &offset in Random::new(0).signed(3 * N_POINTS).as_chunks().0 {
            let encoded = frequencies.encode(centre + extent * Vec3::from(offset), variance);
            let mut outputs: Vec<f64> = Vec::new();
            for (layer, largest) in mlp.density.iter().zip(&mut largest_inputs) {
                let encoded = encoded.iter().take(layer.n_encoded).map(|&x| f64::from(x));
                let inputs = Vec::from_iter(outputs.iter().map(|x| x.max(0.0)).chain(encoded));
                *largest = inputs.iter().fold(*largest, |largest, x| largest.max(x.abs()));
                outputs = layer.apply(&layer.bias, inputs.into_iter());
            }
            raw_densities.push(outputs[0] as f32);
        }
        Some(Self { gain: gain(&mlp.density, &largest_inputs) as f32, raw_densities })
    }
}

/// Sums the squares of the weights' products along every path from an input of any layer to the raw density. Every ReLU
/// counts as open, so this covers units that are active nowhere but in a floater.
fn gain(chain: &[Layer], largest_inputs: &[f64]) -> f64 {
    let (mut squares, mut variance) = (vec![1.0], 0.0);
    for (layer, largest) in chain.iter().zip(largest_inputs).rev() {
        let through = |row: &[f32]| row.iter().zip(&squares).map(|(&w, square)| f64::from(w).powi(2) * square).sum();
        squares = layer.rows().map(through).collect();
        variance += largest * largest * squares.iter().sum::<f64>();
        squares.truncate(layer.n_hidden);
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
