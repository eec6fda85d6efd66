//! The extent of a sample, for the encodings that need more of it than a variance along each axis.
//! [`Field::n_footprint_vectors`](crate::model::field::Field::n_footprint_vectors) describes the vectors.

use std::f32::consts::FRAC_1_SQRT_2;

use glam::Vec3;

use crate::backend::cpu::stages::{LevelContext, Patch, Ray};
use crate::model::{Footprint, N_MULTISAMPLES, RayShape, Warp};

const SIN_60: f32 = 0.866_025_4;
/// The cosine and the sine of each point's angle: 60 degrees times 0, 2, 4, 3, 5 and 1.
const HEXAGON: [[f32; 2]; N_MULTISAMPLES] =
    [[1.0, 0.0], [-0.5, SIN_60], [-0.5, -SIN_60], [-1.0, 0.0], [0.5, -SIN_60], [0.5, SIN_60]];
/// This is `3 / sqrt(7)`. It gives the points the frustum's variance along the ray.
const SPREAD: f32 = 1.133_893_4;

/// Gives each queued sample its vectors, at its row.
pub(crate) fn fill(patch: &mut Patch, context: &LevelContext<'_>) {
    let (field, n_vectors) = (context.field, context.field.n_footprint_vectors());
    let Some(hierarchy) = field.sampler.hierarchy().filter(|_| n_vectors > 0) else { return };
    for entry in &patch.entries {
        let (ray, edges) = (&patch.rays[entry.ray as usize], &patch.t[entry.ray as usize * patch.n_edges..]);
        let [t0, t1] = [entry.range.first, entry.range.end].map(|index| context.edge(edges, index as usize));
        let vectors = &mut patch.footprints[entry.row as usize * n_vectors..][..n_vectors];
        match hierarchy.footprint {
            Footprint::Hexagon { sigma_scale } => {
                vectors.copy_from_slice(&hexagon(ray, &field.warp, sigma_scale, [t0, t1], entry.range.first % 2 == 1));
            }
            Footprint::Frustum { shape, .. } => vectors.copy_from_slice(&axes(ray, &field.warp, shape, [t0, t1])),
            Footprint::Point | Footprint::Midpoint => {}
        }
    }
}

/// The mean `t` of mip-NeRF's Gaussian for the frustum from `t0` to `t1`, and its variances along the ray and across it.
pub(super) fn moments(ray: &Ray, shape: RayShape, t0: f32, t1: f32) -> [f32; 3] {
    let (middle, half_width) = (0.5 * (t0 + t1), 0.5 * (t1 - t0));
    let (m, h, r) = (middle * middle, half_width * half_width, ray.radius * ray.radius);
    match shape {
        RayShape::Cylinder => [middle, h / 3.0, r / 4.0],
        RayShape::Cone => {
            let ratio = h / (3.0 * m + h).max(1e-30);
            let along = h / 3.0 - 4.0 / 15.0 * ratio * ratio * (12.0 * m - h);
            [middle + 2.0 * middle * ratio, along, r * (m / 4.0 + 5.0 / 12.0 * h - 4.0 / 15.0 * h * ratio)]
        }
    }
}

/// Two unit vectors at right angles to `direction` and to each other, as Zip-NeRF chooses them.
fn across(direction: Vec3) -> [Vec3; 2] {
    let is_along_z = direction.x.abs().max(direction.y.abs()) < f32::EPSILON;
    let first = direction.cross(if is_along_z { Vec3::ONE } else { Vec3::Z });
    [first.normalize(), direction.cross(first).normalize()]
}

fn axes(ray: &Ray, warp: &Warp, shape: RayShape, [t0, t1]: [f32; 2]) -> [[f32; 4]; 3] {
    let ([t_mean, along, sideways], [first, second]) = (moments(ray, shape, t0, t1), across(ray.direction));
    let axes = [along.sqrt() * ray.direction, sideways.sqrt() * first, sideways.sqrt() * second];
    // The Jacobian of these warps is symmetric, so pulling a vector back is the same as pushing it forward.
    axes.map(|axis| warp.pull_back(ray.origin + t_mean * ray.direction, axis).extend(0.0).into())
}

/// In every second interval, the points are in reverse order and turned by 30 degrees.
fn hexagon(ray: &Ray, warp: &Warp, sigma_scale: f32, [t0, t1]: [f32; 2], is_odd: bool) -> [[f32; 4]; N_MULTISAMPLES] {
    let (ratio, [first, second]) = ((t1 - t0) / (t0 + t1).max(1e-30), across(ray.direction));
    let (step, squared) = (0.5 * (t1 - t0) / (3.0 + ratio * ratio), ratio * ratio - 1.0);
    let (middle, reach) = ((1.0 + ratio) * (1.0 + ratio) + 2.0, SPREAD * (squared * squared + 4.0).sqrt());
    let [first, second] =
        if is_odd { [SIN_60 * first + 0.5 * second, SIN_60 * second - 0.5 * first] } else { [first, second] };
    std::array::from_fn(|index| {
        let t = t0 + step * (middle + (0.4 * index as f32 - 1.0) * reach);
        let [cosine, sine] = HEXAGON[if is_odd { N_MULTISAMPLES - 1 - index } else { index }];
        let radius = FRAC_1_SQRT_2 * ray.radius * t;
        let point = ray.origin + t * ray.direction + radius * (cosine * first + sine * second);
        warp.map(point).extend(sigma_scale * radius * warp.scale_at(point)).into()
    })
}
