//! The forward and backward passes of the hash grid and the two networks.

use std::ops::Range;
use std::sync::{Mutex, TryLockError};

use bytemuck::{Pod, Zeroable, cast_slice_mut};
use glam::Vec4;
use pulp::Simd;

use super::dense::{Finish, ROWS, add_outer, product};
use super::fixed_point;
use crate::backend::cpu::field::hash::{self, Corners, GROUP};
use crate::backend::training::{
    LAYERS, MAX_FEATURE_GRADIENT, MAX_SAMPLES, N_FEATURES, N_LEVELS, N_WEIGHTS, first_weight,
};
use crate::model::{HashLevel, Point};
use crate::sync::lock;

/// This many samples go through the layers together, so that their activations stay in the L1 cache.
const BLOCK_ROWS: usize = 64;

/// A value for each of the networks' weights.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct WeightArray(pub [f32; N_WEIGHTS]);

impl WeightArray {
    #[inline(always)]
    fn layer<const N: usize>(&self, layer: usize) -> &[[f32; N]] {
        self.0[STARTS[layer]..STARTS[layer + 1]].as_chunks().0
    }

    #[inline(always)]
    fn layer_mut<const N: usize>(&mut self, layer: usize) -> &mut [[f32; N]] {
        self.0[STARTS[layer]..STARTS[layer + 1]].as_chunks_mut().0
    }

    /// Fills `self` with each layer of `weights` transposed, less the inputs and outputs that need no gradient.
    pub fn transpose(&mut self, weights: &Self) {
        for (layer, [_, n_outputs]) in LAYERS.into_iter().enumerate() {
            let (start, n_inputs) = (STARTS[layer], if layer == 2 { N_GEOMETRY } else { LAYERS[layer][0] });
            for (index, value) in self.0[start..][..n_inputs * n_outputs].iter_mut().enumerate() {
                *value = weights.0[start + index % n_inputs * n_outputs + index / n_inputs];
            }
        }
    }
}

const STARTS: [usize; 6] = [0, first_weight(1), first_weight(2), first_weight(3), first_weight(4), N_WEIGHTS];
/// The density network's outputs, which the harmonics follow in the colour network's input.
const N_GEOMETRY: usize = LAYERS[1][1];

#[derive(Clone, Copy)]
pub(super) struct Parameters<'a> {
    pub levels: &'a [HashLevel; N_LEVELS],
    pub table: &'a [[f32; N_FEATURES]],
    pub weights: &'a WeightArray,
    pub transposed: &'a WeightArray,
}

/// The gradients of one level of the hash grid, which one worker at a time may add to.
pub(super) type LevelGradients<'a> = Mutex<&'a mut [[i32; N_FEATURES]]>;

/// The backward pass runs once a tape holds this many samples. Until then, one more ray always fits.
pub(super) const FULL_ROWS: usize = 192;
const N_ROWS: usize = FULL_ROWS + MAX_SAMPLES as usize + 2 * ROWS;

/// Activations of the samples that await their backward pass, which overwrites them with their gradients.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Tape {
    features: [[f32; 32]; N_ROWS],
    hidden: [[f32; 64]; N_ROWS],
    /// The first value of a row is the raw density.
    pub geometry_and_harmonics: [[f32; 32]; N_ROWS],
    colour_hidden: [[[f32; 64]; N_ROWS]; 2],
    /// The first three values of a row are the raw RGB.
    pub outputs: [[f32; 16]; N_ROWS],
    pub density_gradients: [f32; N_ROWS],
    positions: [[f32; 3]; N_ROWS],
}

impl Tape {
    pub const N_ROWS: usize = N_ROWS;

    /// Runs the density network on up to [`GROUP`] points of the unit cube, into the rows from `first`.
    #[inline(always)]
    pub fn run_density<S: Simd>(&mut self, simd: S, network: Parameters<'_>, first: usize, points: &[Point]) {
        let positions = hash::transpose(points.iter().map(|point| point.position.into()));
        // All levels are prefetched before any is read, so that their cache misses overlap.
        let mut corners = [Corners::default(); N_LEVELS];
        for (corners, level) in corners.iter_mut().zip(network.levels).rev() {
            *corners = Corners::new(level, &positions);
            corners.prefetch(hash::entries(level, network.table), points.len());
        }
        let rows = first..first + GROUP;
        let features = &mut self.features[rows.clone()];
        for (index, (corners, level)) in corners.iter().zip(network.levels).enumerate() {
            let entries = hash::entries(level, network.table);
            for (lane, features) in features.iter_mut().enumerate().take(points.len()) {
                features.as_chunks_mut().0[index] = corners.blend(|entry| entries[entry], lane);
            }
        }
        self.positions[rows.clone()].iter_mut().zip(points).for_each(|(to, point)| *to = point.position.into());
        let hidden = &mut self.hidden[rows.clone()];
        product(simd, features, network.weights.layer::<64>(0), Finish::Relu, hidden);
        product(simd, hidden, network.weights.layer::<16>(1), Finish::Store, &mut self.geometry_and_harmonics[rows]);
    }

    /// Moves a sample's results from [`run_density`](Self::run_density) to an earlier row, and appends its harmonics.
    #[inline(always)]
    pub fn keep(&mut self, from: usize, to: usize, harmonics: &[f32; 16]) {
        if from != to {
            (self.features[to], self.hidden[to]) = (self.features[from], self.hidden[from]);
            self.geometry_and_harmonics[to] = self.geometry_and_harmonics[from];
            self.positions[to] = self.positions[from];
        }
        self.geometry_and_harmonics[to][N_GEOMETRY..].copy_from_slice(harmonics);
    }

    #[inline(always)]
    pub fn run_colour<S: Simd>(&mut self, simd: S, network: Parameters<'_>, n_rows: usize) {
        for rows in blocks(n_rows) {
            let [first, second] = &mut self.colour_hidden;
            let (first, second) = (&mut first[rows.clone()], &mut second[rows.clone()]);
            let inputs = &self.geometry_and_harmonics[rows.clone()];
            product(simd, inputs, network.weights.layer::<64>(2), Finish::Relu, first);
            product(simd, first, network.weights.layer::<64>(3), Finish::Relu, second);
            product(simd, second, network.weights.layer::<16>(4), Finish::Store, &mut self.outputs[rows]);
        }
    }

    /// Backpropagates the gradients in `outputs` and `density_gradients` to the weights and the features.
    #[inline(always)]
    pub fn backward<S: Simd>(&mut self, simd: S, network: Parameters<'_>, n_rows: usize, gradients: &mut WeightArray) {
        let (back, padding) = (network.transposed, n_rows..n_rows.next_multiple_of(ROWS));
        self.outputs[padding.clone()].fill([0.0; 16]);
        self.density_gradients[padding].fill(0.0);
        for rows in blocks(n_rows) {
            let [first, second] = &mut self.colour_hidden;
            let (first, second) = (&mut first[rows.clone()], &mut second[rows.clone()]);
            let (features, hidden) = (&mut self.features[rows.clone()], &mut self.hidden[rows.clone()]);
            let (geometry, outputs) = (&mut self.geometry_and_harmonics[rows.clone()], &self.outputs[rows.clone()]);

            add_outer(simd, second, outputs, gradients.layer_mut::<16>(4));
            product(simd, outputs, &back.layer::<64>(4)[..3], Finish::Mask, second);
            add_outer(simd, first, second, gradients.layer_mut::<64>(3));
            product(simd, second, back.layer::<64>(3), Finish::Mask, first);
            add_outer(simd, geometry, first, gradients.layer_mut::<64>(2));
            product(simd, first, &back.layer::<N_GEOMETRY>(2)[..64], Finish::Store, geometry);
            geometry.iter_mut().zip(&self.density_gradients[rows]).for_each(|(row, gradient)| row[0] += gradient);
            add_outer(simd, hidden, geometry, gradients.layer_mut::<16>(1));
            product(simd, geometry, back.layer::<64>(1), Finish::Mask, hidden);
            add_outer(simd, features, hidden, gradients.layer_mut::<64>(0));
            product(simd, hidden, back.layer::<32>(0), Finish::Store, features);
        }
    }

    /// Adds the features' gradients to the hash table's. Returns false if one is not finite.
    #[inline(always)]
    pub fn scatter(
        &mut self,
        network: Parameters<'_>,
        n_rows: usize,
        scale: f32,
        gradients: &[LevelGradients<'_>],
        wraps: &mut i32,
    ) -> bool {
        let (limit, mut is_finite) = (MAX_FEATURE_GRADIENT, true);
        for gradient in cast_slice_mut::<_, f32>(&mut self.features[..n_rows]) {
            is_finite &= gradient.is_finite();
            *gradient = gradient.clamp(-limit, limit) * scale;
        }
        // A level that another worker has locked is skipped at first, and is waited for only on the last pass.
        let mut pending = [true; N_LEVELS];
        for may_wait in [false, false, true] {
            for (index, is_pending) in pending.iter_mut().enumerate().filter(|(_, is_pending)| **is_pending) {
                let mut entries = match gradients[index].try_lock() {
                    Ok(entries) => entries,
                    Err(TryLockError::WouldBlock) if !may_wait => continue,
                    Err(_) => lock(&gradients[index]),
                };
                self.scatter_level(&network.levels[index], index, n_rows, &mut entries, wraps);
                *is_pending = false;
            }
        }
        is_finite
    }

    #[inline(always)]
    fn scatter_level(
        &self,
        level: &HashLevel,
        index: usize,
        n_rows: usize,
        entries: &mut [[i32; N_FEATURES]],
        wraps: &mut i32,
    ) {
        let first = N_WEIGHTS + N_FEATURES * level.first_entry as usize;
        let (n_groups, mut corners) = (n_rows.div_ceil(GROUP), [Corners::default(); 2]);
        // Each group's entries are prefetched one iteration before they are added to.
        for group in 0..=n_groups {
            if group < n_groups {
                let positions = hash::transpose(self.positions[group * GROUP..][..GROUP].iter().copied());
                corners[group % 2] = Corners::new(level, &positions);
                corners[group % 2].prefetch(entries, GROUP);
            }
            let Some(group) = group.checked_sub(1) else { continue };
            for (lane, features) in self.features[group * GROUP..n_rows].iter().take(GROUP).enumerate() {
                corners[group % 2].scatter(
                    lane,
                    Vec4::from_slice(&features[index * N_FEATURES..]),
                    #[inline(always)]
                    |entry, terms| {
                        fixed_point::add(&mut entries[entry], terms, first + N_FEATURES * entry, wraps);
                    },
                );
            }
        }
    }
}

#[inline(always)]
fn blocks(n_rows: usize) -> impl Iterator<Item = Range<usize>> {
    let end = n_rows.next_multiple_of(ROWS);
    (0..end).step_by(BLOCK_ROWS).map(move |start| start..end.min(start + BLOCK_ROWS))
}
