//! The samples of one level of a hierarchical model. Fast sampling skips some of them, and merges others.

use glam::Vec3;

use super::Found;
use super::footprints::moments;
use crate::backend::cpu::stages::{LevelContext, Ray};
use crate::backend::{Sample, SampleRange, Skipping};
use crate::model::{Footprint, RayShape};

/// The last of a level's points stands for everything behind it.
const LAST_GAP: f32 = 1e10;

/// `t` holds the ray's [edges](LevelContext::edge).
pub(crate) fn next_sample(ray: &mut Ray, context: &LevelContext<'_>, footprint: Footprint, t: &[f32]) -> Found {
    let (n_samples, n_intervals) = (context.level.n_samples as usize, context.level.n_edges as usize - 1);
    let is_dense = |i: usize| {
        (1..n_intervals).contains(&i)
            && (t[i + 1] - t[i]).min(t[i] - t[i - 1]) < Skipping::DENSE_WIDTHS * context.view.skipping.merge_width
    };
    let found = (ray.cursor as usize..n_samples).find(|&i| {
        let at = if footprint == Footprint::Point { t[i] } else { 0.5 * (t[i] + t[i + 1]) };
        may_have_density(context, ray.origin + at * ray.direction)
            || (context.level.follows_other && is_dense(i))
            || context.is_background(i as u32 + 1)
    });
    let Some(first) = found else {
        ray.cursor = n_samples as u32;
        return None;
    };

    let n_widths = if ray.takes_long_steps {
        Skipping::LONG_STEP_WIDTHS
    } else {
        ray.transmittance.sqrt().recip().min(Skipping::LONG_STEP_WIDTHS)
    };
    let mut end = first + 1;
    while context.merges() && end < n_intervals && t[end + 1] - t[first] < n_widths * context.view.skipping.merge_width
    {
        end += 1;
    }
    ray.cursor = end as u32;

    // The range's sample has the range's mean width. It is in the middle, or at the end of a long step.
    let (start, stop) = (context.edge(t, first), context.edge(t, end.min(n_intervals)));
    let span = if end > n_intervals { LAST_GAP } else { stop - start };
    let slack = span - span / (end - first) as f32;
    let before = if ray.takes_long_steps { slack } else { 0.5 * slack };
    let (t0, t1) = (start + before, stop - (slack - before));
    let (t_mean, t, variance) = match footprint {
        Footprint::Point => (t0, t0, Vec3::ZERO),
        Footprint::Midpoint => (0.5 * (t0 + t1), 0.5 * (t0 + t1), Vec3::ZERO),
        Footprint::Frustum { shape, integrate } => {
            let ([t_mean, along, across], squares) = (moments(ray, shape, t0, t1), ray.direction * ray.direction);
            let variance = along * squares + across * (1.0 - squares / squares.element_sum().max(1e-10));
            let is_diagonal = integrate && context.field.n_footprint_vectors() == 0;
            (t_mean, 0.5 * (t0 + t1), if is_diagonal { variance } else { Vec3::ZERO })
        }
        Footprint::Hexagon { .. } => (moments(ray, RayShape::Cone, t0, t1)[0], 0.5 * (t0 + t1), Vec3::ZERO),
    };
    let mean = context.field.warp.apply(ray.origin + t_mean * ray.direction);
    let delta = mean.map_or(0.0, |_| span * ray.length);
    let sample = Sample { mean: mean.unwrap_or_default().into(), t, variance: variance.into(), delta };
    Some((SampleRange { first: first as u32, end: end as u32 }, sample))
}

#[inline(always)]
fn may_have_density(context: &LevelContext<'_>, point: Vec3) -> bool {
    let Some((grid, centre, scale)) = context.grid else { return true };
    context.field.warp.apply(point).is_some_and(|point| grid.occupied(context.level.network, (point - centre) * scale))
}
