//! One thread's part of training. It marches a packet of rays onto a [`Tape`], and backpropagates when that is full.

use std::sync::Mutex;

use pulp::{Simd, WithSimd};

use super::fixed_point;
use super::loss::{WeightedSample, differentiate};
use super::network::{FULL_ROWS, LevelGradients, Parameters, Tape, WeightArray};
use crate::backend::cpu::field::hash::{GROUP, harmonics};
use crate::backend::cpu::samplers::empty_space;
use crate::backend::training::{
    ACTIVATIONS, MAX_SAMPLES, MIN_TRANSMITTANCE, PACKET_RAYS, RayLoss, StepParams, TABLE_SCALE, TrainRay, WEIGHT_SCALE,
    WRAPS_AT,
};
use crate::model::{Cascades, Clearance, Marcher, Point};
use crate::sync::lock;

pub(super) struct TrainingWorker {
    pub tape: Box<Tape>,
    samples: Vec<WeightedSample>,
    /// The weights' gradients, summed over the current packet.
    gradients: Box<WeightArray>,
}

/// What all workers share.
pub(super) struct Batch<'a> {
    pub params: &'a StepParams,
    pub network: Parameters<'a>,
    /// The cascades have this training step's spacing of samples.
    pub cascades: Cascades,
    pub occupancy: &'a [u32],
    pub clearance: &'a Clearance,
    pub weight_gradients: Mutex<&'a mut [i32]>,
    pub table_gradients: Vec<LevelGradients<'a>>,
}

impl TrainingWorker {
    pub const BYTES: usize = size_of::<Tape>() + Tape::N_ROWS * size_of::<WeightedSample>() + size_of::<WeightArray>();

    pub fn new() -> Self {
        let samples = Vec::with_capacity(Tape::N_ROWS);
        Self { tape: bytemuck::zeroed_box(), samples, gradients: bytemuck::zeroed_box() }
    }

    /// Adds the ray's samples from `cursor` on to the tape. Returns false if a density was not finite.
    #[inline(always)]
    fn march<S: Simd>(&mut self, simd: S, batch: &Batch<'_>, ray: &TrainRay, mut cursor: u32) -> bool {
        let Batch { params, cascades, occupancy, clearance, network, .. } = *batch;
        let (mut opacity, direction) = (0.0, harmonics(ray.span.direction));
        for _ in 0..MAX_SAMPLES as usize / GROUP {
            let (mut points, mut n_points) = ([Point::default(); GROUP], 0);
            while n_points < GROUP
                && let Some(point) = Marcher::Doubling(cascades).march(occupancy, clearance, &ray.span, &mut cursor)
            {
                points[n_points] = Point { position: cascades.to_unit_cube(point.position), ..point };
                n_points += 1;
            }
            if n_points == 0 {
                break;
            }
            let first = self.samples.len();
            self.tape.run_density(simd, network, first, &points[..n_points]);
            for (row, point) in (first..).zip(&points[..n_points]) {
                let raw = self.tape.geometry_and_harmonics[row][0];
                if !raw.is_finite() {
                    return false;
                }
                let optical_depth = ACTIVATIONS.density(raw) * point.delta;
                if optical_depth < params.min_optical_depth {
                    continue;
                }
                let weight = (1.0 - opacity) * (1.0 - (-optical_depth).exp());
                self.tape.keep(row, self.samples.len(), &direction);
                self.samples.push(WeightedSample { distance: point.distance, optical_depth, weight });
                opacity += weight;
                if 1.0 - opacity < MIN_TRANSMITTANCE {
                    return true;
                }
            }
        }
        true
    }
}

pub(super) struct Packet<'a, 'b> {
    pub worker: &'a mut TrainingWorker,
    pub batch: &'a Batch<'b>,
    pub rays: &'a [TrainRay],
    pub losses: &'a mut [RayLoss],
}

impl WithSimd for Packet<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { worker, batch, rays, losses } = self;
        let (mut is_finite, mut first_ray, mut ends) = (true, 0, [0; PACKET_RAYS]);
        let [table_scale, weight_scale] = [TABLE_SCALE, WEIGHT_SCALE].map(|scale| scale * batch.params.gradient_scale);
        let mut wraps = 0;
        let mut cursors = [0; PACKET_RAYS];
        let spans = rays.iter().map(|ray| &ray.span).zip(&mut cursors);
        empty_space::cross(&batch.cascades, batch.occupancy, batch.clearance, spans);
        for (last_ray, ray) in rays.iter().enumerate() {
            is_finite &= worker.march(simd, batch, ray, cursors[last_ray]);
            let n_rows = worker.samples.len();
            ends[last_ray] = n_rows;
            if n_rows < FULL_ROWS && last_ray + 1 < rays.len() {
                continue;
            }
            let TrainingWorker { tape, samples, gradients } = worker;
            tape.run_colour(simd, batch.network, n_rows);
            let mut start = 0;
            for ray in first_ray..=last_ray {
                let rows = std::mem::replace(&mut start, ends[ray])..ends[ray];
                let (outputs, densities) = (&mut tape.outputs[rows.clone()], &mut tape.density_gradients[rows.clone()]);
                losses[ray] = differentiate(batch.params, &rays[ray], &samples[rows], outputs, densities);
            }
            tape.backward(simd, batch.network, n_rows, gradients);
            is_finite &= tape.scatter(batch.network, n_rows, table_scale, &batch.table_gradients, &mut wraps);
            samples.clear();
            first_ray = last_ray + 1;
        }

        for gradient in &mut worker.gradients.0 {
            is_finite &= gradient.is_finite();
            *gradient = bytemuck::cast(fixed_point::to_fixed(*gradient * weight_scale));
        }
        let mut totals = lock(&batch.weight_gradients);
        let vectors = totals.as_chunks_mut().0.iter_mut().zip(worker.gradients.0.as_chunks_mut::<4>().0);
        for (index, (sums, terms)) in vectors.enumerate() {
            fixed_point::add(sums, bytemuck::cast(std::mem::take(terms)), 4 * index, &mut wraps);
        }
        totals[WRAPS_AT] = totals[WRAPS_AT].wrapping_add(wraps);
        losses[0].overflowed |= u32::from(!is_finite);
    }
}
