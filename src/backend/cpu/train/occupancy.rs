//! Updates the occupancy grid as the field learns. This is the counterpart of `shaders/train/occupancy.wgsl`.

use glam::Vec3;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::network::{Parameters, Tape};
use crate::backend::cpu::field::hash::GROUP;
use crate::backend::training::{ACTIVATIONS, CELL_SCALE, MAX_CELL_DEPTH, OCCUPIED_DEPTH, PROBE_PERIODS, StepParams};
use crate::model::{Cascades, Point};

/// A job that evaluates the density in those of `cells` that are due in this update.
pub(super) struct Probes<'a> {
    pub params: &'a StepParams,
    pub network: Parameters<'a>,
    pub cascades: &'a Cascades,
    pub occupancy: &'a [u32],
    pub tape: &'a mut Tape,
    pub first_cell: u32,
    pub cells: &'a mut [f32],
}

impl WithSimd for Probes<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { params, network, cascades, occupancy, tape, first_cell, cells } = self;
        let (round, [near_period, far_period]) = (params.grid_round, PROBE_PERIODS);
        let (mut bit, end) = (first_cell, first_cell + cells.len() as u32);
        while bit < end {
            let (mut points, mut places, mut n_points) = ([Point::default(); GROUP], [0; GROUP], 0);
            while n_points < GROUP && bit < end {
                let word = occupancy[bit as usize / 32];
                if word == 0 && !(bit / 32 + round).is_multiple_of(far_period) {
                    bit += 32;
                    continue;
                }
                let place = (bit - first_cell) as usize;
                if cells[place] >= 0.0
                    && (word == 0 || (word >> (bit % 32)) & 1 == 1 || (bit + round).is_multiple_of(near_period))
                {
                    let (cascade, point) = cascades.locate(bit, jitter(bit, round));
                    let delta = cascades.step * (1 << cascade) as f32;
                    (points[n_points], places[n_points]) =
                        (Point { position: cascades.to_unit_cube(point), distance: 0.0, delta }, place);
                    n_points += 1;
                }
                bit += 1;
            }
            tape.run_density(simd, network, 0, &points[..n_points]);
            for row in 0..n_points {
                let (cell, found) = (
                    &mut cells[places[row]],
                    ACTIVATIONS.density(tape.geometry_and_harmonics[row][0]) * points[row].delta,
                );
                *cell = (params.grid_decay * *cell).max(found.min(MAX_CELL_DEPTH));
            }
        }
    }
}

/// Hashes a cell and the number of the update to a pseudo-random point in the unit cube.
#[inline(always)]
fn jitter(bit: u32, round: u32) -> Vec3 {
    let x = bit.wrapping_add(round.wrapping_mul(0x9e37_79b9));
    let x = (x ^ (x >> 16)).wrapping_mul(0x85eb_ca6b);
    let x = (x ^ (x >> 13)).wrapping_mul(0xc2b2_ae35);
    let x = x ^ (x >> 16);
    (Vec3::new((x & 1023) as f32, ((x >> 10) & 1023) as f32, ((x >> 20) & 1023) as f32) + 0.5) / 1024.0
}

pub(super) fn mark(cells: &[f32], occupancy: &mut [u32]) {
    let words = cells.as_chunks::<32>().0;
    let fixed = |cell: &f32| (cell.max(0.0) * CELL_SCALE) as u32;
    let total: u64 = words.par_iter().map(|cells| u64::from(cells.iter().map(fixed).sum::<u32>())).sum();
    let threshold = OCCUPIED_DEPTH.min(total as f32 / CELL_SCALE / cells.len() as f32);
    occupancy.par_iter_mut().zip(words).for_each(|(word, cells)| {
        *word = cells.iter().enumerate().fold(0, |word, (bit, &cell)| word | u32::from(cell > threshold) << bit);
    });
}
