//! Makes each pixel's ray, and its first level's `t`.

use glam::{Vec2, Vec3, Vec3Swizzles};

use super::{Patch, Ray};
use crate::backend::ViewParams;
use crate::model::field::Field;
use crate::model::{Proposal, Radius, Rays, Spacing, ViewDirection};

/// A disc of this radius has the same variance as a square pixel of side 1.
const RADIUS_PER_PIXEL: f32 = 0.577_350_26;

pub(crate) fn run(patch: &mut Patch, field: &Field, view: &ViewParams, pixels: &[[u32; 2]]) {
    let (hierarchy, marcher) = (field.sampler.hierarchy(), field.sampler.marcher());
    let has_radius = hierarchy.is_some_and(|hierarchy| hierarchy.footprint.has_radius());
    patch.rays.clear();
    patch.rays.extend(pixels.iter().map(|&pixel| {
        let mut ray = through_pixel(&field.rays, view, pixel.map(|at| at as i32), has_radius);
        if let Some((marcher, _)) = &marcher {
            ray.span = marcher.span(ray.origin, ray.direction, [view.near, view.far]);
        }
        ray.begin_level();
        ray
    }));
    if let Some(hierarchy) = hierarchy {
        let edges = &mut patch.t[..field.levels[0].n_edges as usize];
        let n_intervals = edges.len() - 1;
        match hierarchy.proposal {
            Some(_) => Proposal::edges_around(|index| Proposal::quantile(index, n_intervals), edges),
            None => stratify(hierarchy.spacing, view.near, view.far, edges),
        }
        (1..pixels.len()).for_each(|ray| patch.t.copy_within(..patch.n_edges, ray * patch.n_edges));
    }
    patch.weights.fill(0.0);
}

/// Fills `t` with the first level's points, or with the edges of its intervals.
pub(super) fn stratify(spacing: Spacing, near: f32, far: f32, t: &mut [f32]) {
    let last = (t.len() - 1) as f32;
    t.iter_mut().enumerate().for_each(|(index, t)| *t = spacing.between(near, far, index as f32 / last));
}

fn through_pixel(rays: &Rays, view: &ViewParams, [x, y]: [i32; 2], has_radius: bool) -> Ray {
    let (camera, rotation) = (&view.camera, view.camera.rotation());
    let through = |x: i32, y: i32| rotation * camera.direction([x, y]);
    let in_ndc = |direction: Vec3| to_ndc(view.ndc_scale.into(), camera.origin.into(), direction);
    let unscaled = through(x, y);
    let scale = if view.is_unit != 0 { unscaled.length_recip() } else { 1.0 };
    let (origin, direction) = if rays.ndc { in_ndc(unscaled) } else { (camera.origin.into(), scale * unscaled) };
    let view_direction = match rays.view_direction() {
        ViewDirection::Unit => unscaled.normalize(),
        ViewDirection::BeforeNdc => scale * unscaled,
        ViewDirection::InNdc => direction,
    };
    // The last row and column take the spacing from two before them, as mip-NeRF does.
    let [left, top] = [(x, 0), (y, 1)].map(|(at, axis)| if at + 1 == camera.size[axis] as i32 { at - 2 } else { at });
    let radius = match rays.radius {
        _ if !has_radius => 0.0,
        Radius::SameArea => {
            let [across, down] =
                [through(x + 1, y), through(x, y + 1)].map(|it| it.normalize().distance(unscaled.normalize()));
            (across * down / std::f32::consts::PI).sqrt()
        }
        Radius::MeanSpacing => {
            let place = |it: Vec3| {
                if rays.ndc {
                    in_ndc(it).0
                } else if view.is_unit != 0 {
                    it.normalize()
                } else {
                    it
                }
            };
            let [across, down] = [through(x + 1, y), through(x, y + 1)].map(|it| place(it).distance(place(unscaled)));
            0.5 * (across + down) * RADIUS_PER_PIXEL
        }
        Radius::SameVariance if rays.ndc => {
            let at = |x: i32, y: i32| in_ndc(through(x, y)).0;
            0.5 * (at(x, top).distance(at(x, top + 1)) + at(left, y).distance(at(left + 1, y))) * RADIUS_PER_PIXEL
        }
        Radius::SameVariance => {
            let down = rotation * (camera.direction([x, top]) - camera.direction([x, top + 1]));
            scale * down.length() * RADIUS_PER_PIXEL
        }
    };
    Ray { origin, direction, length: direction.length(), radius, view_direction, ..Ray::default() }
}

/// The origin and direction of a ray in NDC. `scale` is [`ViewParams::ndc_scale`].
pub(crate) fn to_ndc(scale: Vec2, origin: Vec3, direction: Vec3) -> (Vec3, Vec3) {
    let origin = origin - (1.0 + origin.z) / direction.z * direction;
    (
        (-scale * origin.xy() / origin.z).extend(1.0 + 2.0 / origin.z),
        (-scale * (direction.xy() / direction.z - origin.xy() / origin.z)).extend(-2.0 / origin.z),
    )
}
