//! Adds the normals of each ray's new samples, front to back. They are the samples that have been given colours.

use glam::{Vec2, Vec3, Vec3Swizzles};

use super::{LevelContext, QueuedSample, Ray};
use crate::backend::Sample;

/// `gradient` is that of the raw density, in the encoding's domain. No activation changes its direction.
pub(crate) fn add(ray: &mut Ray, context: &LevelContext<'_>, entry: &QueuedSample, sample: &Sample, gradient: Vec3) {
    let point = ray.origin + sample.t * ray.direction;
    let mut gradient = context.field.warp.pull_back(point, gradient);
    if context.field.rays.ndc {
        // This is the chain rule through NDC, without a factor that is positive.
        gradient = (Vec2::from(context.view.ndc_scale) * gradient.xy()).extend((point - Vec3::Z).dot(gradient));
    }
    // The light that passes every sample takes the colour of the last, but has met no surface there.
    let passed = if context.is_background(entry.range.end) { ray.transmittance } else { 0.0 };
    let unit = (gradient / gradient.abs().max_element()).normalize_or_zero();
    ray.sum.normal = (Vec3::from(ray.sum.normal) - (entry.weight - passed).max(0.0) * unit).into();
}
