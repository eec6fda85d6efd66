//! The samples of a model that has occupancy cascades.

use super::Found;
use crate::backend::cpu::stages::{LevelContext, Ray};
use crate::backend::{Sample, SampleRange};
use crate::model::Marcher;

#[inline(always)]
pub(crate) fn next_sample(ray: &mut Ray, context: &LevelContext<'_>, marcher: &(Marcher, &[u32])) -> Found {
    let ((marcher, occupancy), may_go_on) = (marcher, ray.n_marched < marcher.0.max_samples());
    let found = if may_go_on { marcher.march(occupancy, context.clearance, &ray.span, &mut ray.cursor) } else { None };
    let Some(point) = found else {
        ray.cursor = u32::MAX;
        return None;
    };
    ray.n_marched += 1;
    let (mean, t) = marcher.place_in_field(&point, &context.field.warp, ray.length);
    let delta = mean.map_or(0.0, |_| point.delta);
    // These samples are never merged or resampled, so nothing needs their range.
    Some((
        SampleRange { first: 0, end: 1 },
        Sample { mean: mean.unwrap_or_default().into(), t, variance: [0.0; 3], delta },
    ))
}
