//! Finds cameras for a model that has none, by rendering thumbnails from all around it.
//!
//! It runs on the host and rounds what it finds, so that every device and every shard of a path gets the same cameras.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use glam::{DMat4, DVec3, Vec3};

use crate::backend::device::Device;
use crate::camera::rig::quantile;
use crate::camera::{Camera, Orbit};
use crate::error::Result;
use crate::metrics::SOLID_OPACITY;
use crate::model::Warp;
use crate::model::field::Field;
use crate::render::{RenderOptions, Sampling, Target, ViewRenderer};

/// The cameras stand at this many places on the half-sphere above the scene, as those of NeRF's synthetic scenes do.
const N_PLACES: u32 = 48;
/// They have the size of those scenes' images, and of LLFF's at a quarter of their size.
const SIZE: [u32; 2] = [800, 800];
const NDC_SIZE: [u32; 2] = [1008, 756];
/// Focal lengths are in widths of the image. This is that of the phone that took LLFF's scenes.
const PHONE_FOCAL: f64 = 0.81;
const CAPTURE_FOCAL: f64 = 1.0;
/// This is that of NeRF's synthetic scenes. A wider view of one shows floaters, or a mip-NeRF's periodic copies of it.
const SYNTHETIC_FOCAL: f64 = 1.39;
const MAX_FOCAL: f64 = 8.0;
/// A capture's clearer places are tried again from this many times as far, where more of its subject may be in view.
const STEP_BACK: f64 = 1.6;
/// The side of a thumbnail, for a model that is cheap to evaluate and for one that is costly.
const SIDES: [u32; 2] = [16, 8];
/// Around an object, at least this share of the rays meets nothing.
const MIN_EMPTY_SHARE: f64 = 0.4;
/// A ray ends on a sharp surface if its mean and median depths differ by less than this share.
const MAX_SPREAD: f32 = 0.03;
/// The subject is at these multiples of the centre's depth. What is nearer is in the way, and what is farther is behind it.
const SUBJECT_DEPTHS: Range<f32> = 0.5..1.6;
/// A capture keeps the places whose thumbnails have at least this share of the best one's clarity.
const MIN_CLARITY_SHARE: f64 = 0.75;

/// The poses are as a dataset would give them.
pub(super) fn cameras(field: &Arc<Field>) -> Result<Vec<Camera>> {
    let camera = |size: [u32; 2], focal: f64, pose: DMat4| {
        Camera::pinhole(size, focal * f64::from(size[0]), pose * field.rays.flips())
    };
    if field.rays.ndc {
        let offsets = [0.0, -0.2, 0.2].map(|y| [0.0, -0.3, 0.3].map(|x| DVec3::new(x, y, 0.0)));
        return Ok(offsets
            .concat()
            .into_iter()
            .map(|it| camera(NDC_SIZE, PHONE_FOCAL, DMat4::from_translation(it)))
            .collect());
    }
    log::info!("no cameras are known, so views are chosen from the density; the dataset gives better ones");
    let (usual, side) = (Target::usual_orbit(field), SIDES[usize::from(field.is_costly())]);
    let mut renderer = ViewRenderer::new(&Device::Cpu, field, None, &RenderOptions::new(Sampling::Bounded), [side; 2])?;
    let is_synthetic = field.warp == Warp::None && field.sampler.inner_cube().is_none();
    let widest = if is_synthetic { SYNTHETIC_FOCAL } else { CAPTURE_FOCAL };
    let mut look = |pose: DMat4| {
        Thumbnail::render(
            &mut renderer,
            &Target::new(camera([side; 2], widest, pose), field, None),
            usual.centre.as_vec3(),
        )
    };
    let mut thumbnails = places(usual).into_iter().map(&mut look).collect::<Result<Vec<_>>>()?;
    let hits = Vec::from_iter(thumbnails.iter().flat_map(|it| it.hits.iter().copied()));
    let is_surrounded = (hits.len() as f64) < (1.0 - MIN_EMPTY_SHARE) * f64::from(N_PLACES * side * side);
    if is_synthetic || is_surrounded {
        let (orbit, focal) = around_object(usual, &hits).unwrap_or((usual, widest));
        return Ok(places(orbit).into_iter().map(|pose| camera(SIZE, focal.clamp(widest, MAX_FOCAL), pose)).collect());
    }
    let best = |thumbnails: &[Thumbnail]| thumbnails.iter().map(|it| it.clarity).fold(0.0, f64::max);
    let least = 0.5 * best(&thumbnails);
    for (index, pose) in places(Orbit { radius: STEP_BACK * usual.radius, ..usual }).into_iter().enumerate() {
        if thumbnails[index].clarity > least {
            thumbnails.push(look(pose)?);
        }
    }
    let least = MIN_CLARITY_SHARE * best(&thumbnails);
    Ok(thumbnails.iter().filter(|it| it.clarity >= least).map(|it| camera(SIZE, widest, it.pose)).collect())
}

/// The golden angle spreads the places evenly.
fn places(orbit: Orbit) -> Vec<DMat4> {
    let place = |index: f64| {
        let elevation = ((index + 0.5) / f64::from(N_PLACES)).asin();
        Orbit { elevation, ..orbit }.at(0.381_966 * TAU * index).world_from_camera
    };
    // An orbit starts near the first place, which is therefore one of middle height.
    (0..N_PLACES).map(|index| (index + N_PLACES / 2) % N_PLACES).map(f64::from).map(place).collect()
}

/// The orbit and the focal length that frame the points, unless some of them are about as far out as the cameras.
fn around_object(usual: Orbit, hits: &[DVec3]) -> Option<(Orbit, f64)> {
    hits.first()?;
    // The quantiles leave out floaters.
    let corner = |share: f64| DVec3::from([0, 1, 2].map(|axis| quantile(hits.iter().map(|it| it[axis]), share)));
    let step = usual.radius / 50.0;
    let centre = usual.centre + step * ((corner(0.02).midpoint(corner(0.98)) - usual.centre) / step).round();
    let sine = 1.15 * quantile(hits.iter().map(|hit| hit.distance(centre)), 0.98) / usual.radius;
    let focal = (5.0 / sine.asin().tan()).round() / 10.0;
    (sine < 0.8).then_some((Orbit { centre, ..usual }, focal))
}

struct Thumbnail {
    pose: DMat4,
    /// The points at which rays met a surface.
    hits: Vec<DVec3>,
    /// The detail that is seen on the subject's sharp surfaces. Fog has none, and nor has the back of a wall.
    clarity: f64,
}

impl Thumbnail {
    fn render(renderer: &mut ViewRenderer, target: &Target, centre: Vec3) -> Result<Self> {
        let (view, side) = (renderer.render_with(target, Sampling::Bounded)?, target.camera.width as usize);
        let [opacity, mean, median] = [&view.opacity, &view.depth, &view.median_depth].map(|plane| &plane.values);
        let is_hit = |&at: &usize| opacity[at] > SOLID_OPACITY;
        let point = |at: usize| target.world_point([at % side, at / side].map(|it| it as u32), median[at].into());
        let is_sharp = |at: usize| {
            let is_subject = SUBJECT_DEPTHS.contains(&(median[at] / target.position().distance(centre)));
            is_hit(&at) && is_subject && (mean[at] - median[at]).abs() < MAX_SPREAD * median[at]
        };
        let colour = |at: usize| Vec3::from_slice(&view.rgb.values[3 * at..]);
        let pairs = (1..side * side).filter(|&at| at % side > 0 && is_sharp(at) && is_sharp(at - 1));
        Ok(Self {
            pose: target.camera.world_from_camera,
            hits: (0..side * side).filter(is_hit).map(point).collect(),
            clarity: pairs.map(|at| f64::from(colour(at).distance(colour(at - 1)))).sum(),
        })
    }
}
