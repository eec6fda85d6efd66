//! Where a level's samples go. Twin of `shaders/resample.wgsl` and the end of `shaders/rays.wgsl`.

use crate::model::Method;
use crate::model::field::ResolvedSettings;

/// The first level's `t`: NeRF's points, or the edges of mip-NeRF's intervals.
pub(super) fn stratify(settings: &ResolvedSettings, near: f32, far: f32, t: &mut [f32]) {
    let last = settings.samples as usize - usize::from(settings.method == Method::Nerf);
    for (index, t) in t[..=last].iter_mut().enumerate() {
        let u = index as f32 / last as f32;
        *t = if settings.lindisp { 1.0 / ((1.0 - u) / near + u / far) } else { near * (1.0 - u) + far * u };
    }
}

/// The next level's `t`, from this level's. Overwrites `weights`.
pub(super) fn resample(settings: &ResolvedSettings, t: &[f32], weights: &mut [f32], next: &mut [f32]) {
    match settings.method {
        Method::Nerf => {
            add_points(&t[..weights.len()], weights, &mut next[..weights.len() + settings.fine_samples as usize])
        }
        Method::HashGrid => {}
        Method::MipNerf => replace_edges(t, weights, settings.resample_padding, &mut next[..=weights.len()]),
    }
}

/// A walk along a piecewise linear CDF, for ascending `u`.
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
}

/// NeRF: importance samples between the coarse points' midpoints, merged with those points.
fn add_points(t: &[f32], weights: &mut [f32], next: &mut [f32]) {
    let inner = &mut weights[1..t.len() - 1];
    inner.iter_mut().for_each(|weight| *weight += 1e-5);
    let mut cdf = Cdf::new(inner);
    let n_fine = next.len() - t.len();
    let (mut n_merged, mut previous) = (0, t[0]);
    for index in 0..n_fine {
        let u = index as f32 / (n_fine - 1).max(1) as f32;
        cdf.seek(u);
        let step = cdf.high - cdf.low;
        let fraction = if cdf.high <= u { 1.0 } else { (u - cdf.low) / if step < 1e-5 { 1.0 } else { step } };
        let [start, end] = [cdf.bin, cdf.bin + 1].map(|bin| 0.5 * (t[bin] + t[bin + 1]));
        previous = previous.max(start + fraction * (end - start));
        while n_merged < t.len() && t[n_merged] <= previous {
            next[index + n_merged] = t[n_merged];
            n_merged += 1;
        }
        next[index + n_merged] = previous;
    }
    next[n_fine + n_merged..].copy_from_slice(&t[n_merged..]);
}

/// mip-NeRF: new edges from the blurred and padded weights.
fn replace_edges(t: &[f32], weights: &mut [f32], padding: f32, next: &mut [f32]) {
    let n = weights.len();
    let mut before = weights[0];
    for index in 0..n {
        let (weight, after) = (weights[index], weights[(index + 1).min(n - 1)]);
        weights[index] = 0.5 * (before.max(weight) + weight.max(after)) + padding;
        before = weight;
    }
    let shortfall = (1e-5 - weights.iter().sum::<f32>()).max(0.0);
    weights.iter_mut().for_each(|weight| *weight += shortfall / n as f32);

    let mut cdf = Cdf::new(weights);
    for (index, next) in next.iter_mut().enumerate() {
        let u = index as f32 / n as f32 * (1.0 - f32::EPSILON);
        cdf.seek(u);
        let high = if cdf.bin + 1 == n { 1.0 } else { cdf.high.min(1.0) };
        let fraction = ((u - cdf.low) / (high - cdf.low).max(1e-30)).clamp(0.0, 1.0);
        *next = t[cdf.bin] + fraction * (t[cdf.bin + 1] - t[cdf.bin]);
    }
}
