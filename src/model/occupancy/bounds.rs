//! Proves where a network has no density, by interval arithmetic over ever smaller boxes.
//!
//! No probe can find a small speck in a raw density that is flat around it, but its bounds can. They are tight only for
//! a shallow network of low frequencies, so a few cells are tried first.

use std::f32::consts::TAU;

use glam::{UVec3, Vec3};
use rayon::prelude::*;

use super::cells::{Cell, Cells};
use super::probe::threshold;
use super::{CELLS, OccupancyGrid, cube};
use crate::model::field::{Field, Layer, Mlp};
use crate::model::{Encoding, Frequencies};
use crate::random::Random;

/// The bounds are used if they leave no more than `MAX_UNDECIDED` of every `N_TRIALS` cells undecided.
const N_TRIALS: usize = 64;
const MAX_UNDECIDED: usize = 4;

/// The lowest and the highest value.
type Interval = [f32; 2];

/// Returns every cell's state, or `None` if `n_boxes` boxes leave too much undecided.
pub(super) fn decide(field: &Field, mlp: &Mlp, mut n_boxes: usize) -> Option<Cells> {
    let Encoding::Frequency(frequencies) = mlp.position else { return None };
    let (origin, cell) = OccupancyGrid::corner_and_cell(field);
    // A frustum is about a cell long, so its variance is far below this.
    let variance = if field.settings.integrate { cell * cell } else { Vec3::ZERO };
    let state = |corner: UVec3, side: u32| {
        let (first, last) = (corner.as_vec3(), (corner + side - 1).as_vec3());
        let encoded = encode(frequencies, [origin + first * cell, origin + (last + 1.0) * cell], variance);
        let lowest_threshold = threshold(field, first).min(threshold(field, last));
        match raw_density(&mlp.density, &encoded) {
            Some([_, high]) if high <= lowest_threshold => Cell::Empty,
            Some([low, _]) if low > lowest_threshold => Cell::Solid,
            _ => Cell::Partial,
        }
    };
    let mut random = Random::new(0);
    let trials = (0..N_TRIALS).map(|_| UVec3::from_array([0; 3].map(|_| random.below(CELLS as usize) as u32)));
    if trials.filter(|&cell| state(cell, 1) == Cell::Partial).nth(MAX_UNDECIDED).is_some() {
        return None;
    }

    let (mut cells, mut undecided, mut side) = (Cells::new(), vec![UVec3::ZERO], CELLS);
    while side > 1 && 8 * undecided.len() <= n_boxes {
        n_boxes -= 8 * undecided.len();
        side /= 2;
        let parts = |corner: UVec3| cube(2).map(move |part| corner + part * side);
        let states: Vec<Cell> = undecided.par_iter().flat_map_iter(|&it| parts(it).map(|it| state(it, side))).collect();
        for (corner, state) in std::mem::take(&mut undecided).into_iter().flat_map(parts).zip(states) {
            match state {
                Cell::Solid => cells.fill(corner, side),
                Cell::Partial => undecided.push(corner),
                _ => {}
            }
        }
    }
    if undecided.len() * side.pow(3) as usize > CELLS.pow(3) as usize / N_TRIALS * MAX_UNDECIDED {
        return None;
    }
    undecided.iter().for_each(|&corner| cells.fill(corner, side));
    Some(cells)
}

/// Bounds each feature over a box, for any variance up to `variance`.
pub(super) fn encode(frequencies: Frequencies, [low, high]: [Vec3; 2], variance: Vec3) -> Vec<Interval> {
    let mut features = Vec::with_capacity(frequencies.n_features());
    features.extend((0..3).filter(|_| frequencies.identity).map(|axis| [low[axis], high[axis]]));
    for octave in Encoding::Frequency(frequencies).octaves() {
        let frequency = (octave as f32 * frequencies.octaves_per_wave().unwrap_or(1.0)).exp2();
        let radians = if frequencies.top_octave.is_some() { TAU * frequency } else { frequency };
        let (middle, reach) = (0.5 * radians * (low + high), 0.5 * radians * (high - low));
        let (sines, cosines) = (middle.map(f32::sin), middle.map(f32::cos));
        let damping = (-0.5 * frequency * frequency * variance).exp();
        for (value, slope) in [(sines, cosines), (cosines, sines)] {
            // This is Taylor's bound, because no wave curves by more than 1.
            let change = reach * (slope.abs() + 0.5 * reach);
            let (low, high) = ((value - change).max(Vec3::NEG_ONE), (value + change).min(Vec3::ONE));
            let (low, high) = (low.min(damping * low), high.max(damping * high));
            features.extend((0..3).map(|axis| [low[axis], high[axis]]));
        }
    }
    features
}

/// Returns `None` if a bound overflows.
pub(super) fn raw_density(layers: &[Layer], encoded: &[Interval]) -> Option<Interval> {
    let mut outputs: Vec<Interval> = Vec::new();
    for layer in layers {
        let (mut lows, mut highs) = (layer.bias.clone(), layer.bias.clone());
        let hidden = outputs.iter().map(|bounds| bounds.map(|bound| bound.max(0.0)));
        let inputs = hidden.chain(encoded.iter().copied()).zip(layer.rows());
        for ([from, to], row) in inputs.filter(|&(bounds, _)| bounds != [0.0; 2]) {
            for ((low, high), &weight) in lows.iter_mut().zip(&mut highs).zip(row) {
                *low += weight * if weight < 0.0 { to } else { from };
                *high += weight * if weight < 0.0 { from } else { to };
            }
        }
        outputs = lows.into_iter().zip(highs).map(Into::into).collect();
        if !outputs.as_flattened().iter().all(|bound| bound.is_finite()) {
            return None;
        }
    }
    outputs.first().copied()
}
