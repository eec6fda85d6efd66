//! Importance sampling: draws the next level's `t` by inverting the CDF of this level's weights.

use super::histogram::Histogram;
use super::{LevelContext, Patch};
use crate::backend::RaySum;
use crate::model::{Footprint, Hierarchy, Proposal, Spacing};

/// Prepares the level with this index.
pub(crate) fn run(patch: &mut Patch, context: &LevelContext<'_>, hierarchy: &Hierarchy, index: usize) {
    let (levels, repeats) = (&context.field.levels, context.field.repeats_level(index));
    let (level, next) = (&levels[index - 1], &levels[index]);
    for (ray, start) in patch.rays.iter_mut().zip((0..).step_by(patch.n_edges)) {
        let t = &patch.t[start..][..level.n_edges as usize];
        let weights = &mut patch.weights[start..][..level.n_samples as usize];
        let next_t = &mut patch.next_t[start..][..next.n_edges as usize];
        if repeats && 1.0 - ray.transmittance < context.view.skipping.max_repeated_opacity() {
            keep_level(&mut ray.sum, t, weights);
            continue;
        }
        ray.begin_level();
        if let Some(proposal) = &hierarchy.proposal {
            patch.histogram.fill(proposal, hierarchy.resampling.padding, next, t, weights);
            draw_intervals(&patch.histogram, next_t);
        } else {
            resample(hierarchy, t, weights, next_t);
        }
    }
    std::mem::swap(&mut patch.t, &mut patch.next_t);
    patch.weights.fill(0.0);
}

/// Takes a level's weights for those of the last. They are too faint to need a colour.
fn keep_level(sum: &mut RaySum, t: &[f32], weights: &[f32]) {
    for (edges, weight) in t.windows(2).zip(weights) {
        sum.median_t = 0.5 * (edges[0] + edges[1]);
        sum.opacity += weight;
        sum.weighted_t += weight * sum.median_t;
    }
}

/// Fills `next` with the edges of a proposal's next level. If no bin has weight, the intervals get no width, and so the
/// ray is empty.
fn draw_intervals(Histogram { edges, weights }: &Histogram, next: &mut [f32]) {
    let (mut cdf, n) = (Cdf::new(weights), next.len() - 1);
    if cdf.total > 0.0 {
        let linear = |start: f32, end: f32, fraction: f32| start + fraction * (end - start);
        Proposal::edges_around(|index| cdf.draw_edge(edges, Proposal::quantile(index, n), linear), next);
    } else {
        next.fill(0.0);
    }
}

/// Fills `next` with the next level's `t`, from this level's `t` and `weights`. It overwrites `weights`.
fn resample(hierarchy: &Hierarchy, t: &[f32], weights: &mut [f32], next: &mut [f32]) {
    let (resampling, mut before) = (hierarchy.resampling, weights[0]);
    for index in 0..weights.len() {
        let (weight, after) = (weights[index], weights[(index + 1).min(weights.len() - 1)]);
        let blurred = if resampling.blur { 0.5 * (before.max(weight) + weight.max(after)) } else { weight };
        (weights[index], before) = (blurred + resampling.padding, weight);
    }
    // Between points, a bin runs from one midpoint to the next, so the first and the last weight have none.
    let (is_point, n_weights) = (hierarchy.footprint == Footprint::Point, weights.len());
    let weights = if is_point { &mut weights[1..n_weights - 1] } else { weights };
    let shortfall = (1e-5 - weights.iter().sum::<f32>()).max(0.0) / weights.len() as f32;
    weights.iter_mut().for_each(|weight| *weight += shortfall);

    let kept = if resampling.keeps_earlier { t } else { &[] };
    let (mut cdf, n_drawn, mut n_merged, mut drawn) = (Cdf::new(weights), next.len() - kept.len(), 0, t[0]);
    for index in 0..n_drawn {
        let (u, below_one) = match resampling.centres {
            true => ((index as f32 + 0.5) / n_drawn as f32, 1.0),
            false => (index as f32 / (n_drawn - 1).max(1) as f32, 1.0 - f32::EPSILON),
        };
        // Rounding must not put a draw before the one before it.
        drawn = match hierarchy.spacing {
            _ if is_point => drawn.max(cdf.draw_point(t, u)),
            it @ Spacing::Piecewise => {
                drawn.max(cdf.draw_edge(t, u * below_one, |a, b, share| it.between(a, b, share)))
            }
            _ => cdf.draw_edge(t, u * below_one, |start, end, fraction| start + fraction * (end - start)),
        };
        while n_merged < kept.len() && kept[n_merged] <= drawn {
            next[index + n_merged] = kept[n_merged];
            n_merged += 1;
        }
        next[index + n_merged] = drawn;
    }
    next[n_drawn + n_merged..].copy_from_slice(&kept[n_merged..]);
}

/// A piecewise linear CDF. It is inverted at ascending `u`, so one walk along it replaces a search for each.
struct Cdf<'a> {
    weights: &'a [f32],
    total: f32,
    bin: usize,
    low: f32,
    high: f32,
}

impl<'a> Cdf<'a> {
    fn new(weights: &'a [f32]) -> Self {
        let total: f32 = weights.iter().sum();
        Self { weights, total, bin: 0, low: 0.0, high: weights[0] / total }
    }

    /// Stops at the bin that holds `u`, or at the last.
    fn seek(&mut self, u: f32) {
        while self.high <= u && self.bin + 1 < self.weights.len() {
            self.bin += 1;
            (self.low, self.high) = (self.high, self.high + self.weights[self.bin] / self.total);
        }
    }

    /// Inverts the CDF as NeRF's `sample_pdf` does.
    fn draw_point(&mut self, t: &[f32], u: f32) -> f32 {
        self.seek(u);
        let step = self.high - self.low;
        let fraction = if self.high <= u { 1.0 } else { (u - self.low) / if step < 1e-5 { 1.0 } else { step } };
        let [start, end] = [self.bin, self.bin + 1].map(|bin| 0.5 * (t[bin] + t[bin + 1]));
        start + fraction * (end - start)
    }

    /// Inverts the CDF as mip-NeRF's `sorted_piecewise_constant_pdf` does.
    fn draw_edge(&mut self, t: &[f32], u: f32, between: impl Fn(f32, f32, f32) -> f32) -> f32 {
        self.seek(u);
        let high = if self.bin + 1 == self.weights.len() { 1.0 } else { self.high.min(1.0) };
        let fraction = ((u - self.low) / (high - self.low).max(1e-30)).clamp(0.0, 1.0);
        between(t[self.bin], t[self.bin + 1], fraction)
    }
}

#[cfg(test)]
mod real_scenes {
    use std::path::PathBuf;

    use serde_json::Value;

    use super::*;
    use crate::backend::cpu::stages::rays::stratify;
    use crate::io::{dataset, import};

    #[test]
    #[ignore = "needs RAYBATCH_TEST_DATA"]
    fn each_levels_edges_are_nerfstudios() {
        let golden = PathBuf::from(std::env::var_os("RAYBATCH_TEST_DATA").unwrap()).join("golden/nerfstudio");
        let floats = |list: &Value| serde_json::from_value::<Vec<f32>>(list.clone()).unwrap();
        for case in ["nerfacto-torch", "nerfacto-tcnn", "nerfacto-tcnn-blender", "nerfacto-tcnn-0.3"] {
            let model = import::load(&golden.join("models").join(case)).unwrap().model;
            let hierarchy = model.sampler.hierarchy().unwrap();
            let rays = dataset::read_json(&golden.join("cases").join(case).join("rays.json")).unwrap();
            for ray in [0, 1, 2].map(|index| &rays[index]) {
                let stages = [&ray["proposals"][0], &ray["proposals"][1], ray];
                for (index, level) in model.sampler.schedule().iter().enumerate() {
                    let (want, mut got) = (floats(&stages[index]["edges"]), vec![0.0; level.n_edges as usize]);
                    match index.checked_sub(1).map(|before| stages[before]) {
                        None => stratify(hierarchy.spacing, model.rays.near, model.rays.far, &mut got),
                        Some(it) => resample(hierarchy, &floats(&it["edges"]), &mut floats(&it["weights"]), &mut got),
                    }
                    // Far edges are spaced in disparity, so their rounding grows with the square of the distance.
                    let is_near = |(want, got): (&f32, &f32)| (want - got).abs() <= 1e-5 * (1.0 + want * want);
                    assert!(want.len() == got.len() && want.iter().zip(&got).all(is_near), "{case}: {want:?} {got:?}");
                }
            }
        }
    }
}
