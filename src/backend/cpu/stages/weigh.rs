//! Turns each ray's new densities into weights, front to back. Before the last level it keeps them for resampling. At
//! the last, only the samples that need a colour stay in the queue.

use std::f32::consts::LN_2;

use super::{LevelContext, Patch, Ray};
use crate::backend::cpu::field::BLOCK_ROWS;
use crate::backend::{Sample, SampleRange};

/// An optical depth below this counts as this much, so that its logarithm is finite.
const MIN_OPTICAL_DEPTH: f32 = 1e-3;

/// `raw_density` gives the densities of the first `n_rows` rows. The rows after those are known to be empty.
pub(crate) fn run(patch: &mut Patch, context: &LevelContext<'_>, n_rows: usize, raw_density: impl Fn(usize) -> f32) {
    let Patch { rays, weights, n_edges, samples, entries, .. } = patch;
    // In a loop without the rays' branches, the processor overlaps the exponentials of several samples.
    let mut densities = [(0.0, 1.0); BLOCK_ROWS];
    for (row, (sample, density)) in samples[..n_rows].iter().zip(&mut densities).enumerate() {
        let raw = raw_density(row);
        *density = (raw, (-(context.field.activations.density(raw) * sample.delta).min(80.0)).exp());
    }
    if context.field.sampler.proposal().is_some_and(|proposal| proposal.is_last_opaque) {
        let last = entries.iter().filter(|entry| entry.range.end == context.level.n_samples);
        last.for_each(|entry| densities[entry.row as usize].1 = 0.0);
    }
    entries.retain_mut(|entry| {
        let (ray, row) = (entry.ray as usize, entry.row as usize);
        let Some(weight) = weigh(&mut rays[ray], context, entry.range, &samples[row], densities[row]) else {
            return false;
        };
        weights[ray * *n_edges + entry.range.first as usize] = weight;
        let of_colour =
            context.level.is_last.then(|| absorb(&mut rays[ray], context, entry.range, &samples[row], weight));
        entry.weight = of_colour.flatten().unwrap_or(0.0);
        of_colour.flatten().is_some()
    });
}

/// `survival` is the share of the light that passes the sample. Returns its weight, unless the sample does not count.
#[inline(always)]
fn weigh(
    ray: &mut Ray,
    context: &LevelContext<'_>,
    range: SampleRange,
    sample: &Sample,
    (raw, survival): (f32, f32),
) -> Option<f32> {
    ray.sum.n_density_evaluations += 1;
    if ray.has_stepped_back || context.is_opaque(ray) {
        return None;
    }
    ray.sum.overflowed |= u32::from(!(raw + glam::Vec3::from(sample.mean).element_sum()).is_finite());
    let before = ray.transmittance;
    if context.merges() && before * (1.0 - survival) > context.view.skipping.min_weight {
        ray.found_weight = true;
        if ray.takes_long_steps && range.end - range.first > 1 {
            (ray.cursor, ray.n_steps_back, ray.has_stepped_back) = (range.first, ray.n_steps_back + 1, true);
            return None;
        }
    }
    ray.transmittance *= survival;
    Some(if takes_rest(ray, context) { before } else { before * (1.0 - survival) })
}

/// The remaining light of a ray that ends here would most likely be absorbed just behind.
#[inline(always)]
fn takes_rest(ray: &Ray, context: &LevelContext<'_>) -> bool {
    context.view.skipping.is_fast != 0 && context.is_opaque(ray)
}

/// Adds a sample of the last level to its ray's sums. Returns the weight that its colour is to get, if it needs one.
#[inline(always)]
fn absorb(ray: &mut Ray, context: &LevelContext<'_>, range: SampleRange, sample: &Sample, weight: f32) -> Option<f32> {
    if ray.sum.opacity < 0.5 {
        ray.sum.median_t = sample.t;
        if ray.sum.opacity + weight >= 0.5 {
            ray.sum.surface_t = surface_t(ray, context, sample);
        }
    }
    ray.sum.opacity += weight;
    ray.sum.weighted_t += weight * sample.t;
    ray.carried += weight;
    if context.is_background(range.end) && !takes_rest(ray, context) {
        ray.carried += ray.transmittance;
    }
    (ray.carried > context.view.skipping.min_weight).then(|| std::mem::take(&mut ray.carried))
}

/// Finds where, within the sample that has just been weighed, half of the light is gone. Density rises about
/// exponentially at a surface, so it is the logarithm of the optical depth that is interpolated.
#[cold]
fn surface_t(ray: &Ray, context: &LevelContext<'_>, sample: &Sample) -> f32 {
    let [before, after] =
        [1.0 - ray.sum.opacity, ray.transmittance].map(|light| (-light.max(1e-30).ln()).max(MIN_OPTICAL_DEPTH).ln());
    let share = ((LN_2.ln() - before) / (after - before).max(1e-6)).clamp(0.0, 1.0);
    let sampler = &context.field.sampler;
    sample.t + (share - sampler.share_before_sample()) * sample.delta * sampler.unit_length() / ray.length
}
