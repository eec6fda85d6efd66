//! Finds cameras for a model that has none, by rendering thumbnails from all around it.
//!
//! It runs on the host and rounds what it finds, so that every device and every shard of a path gets the same cameras.

use std::f64::consts::TAU;
use std::sync::Arc;

use glam::{DMat4, DVec3, Vec3};

use crate::backend::device::Device;
use crate::camera::rig::quantile;
use crate::camera::{Camera, Orbit};
use crate::error::Result;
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
const OBJECT_FOCALS: [f64; 2] = [0.8, 8.0];
/// The side of a thumbnail, for a model that is cheap to evaluate and for one that is costly.
const SIDES: [u32; 2] = [24, 8];
/// Around an object, at least this share of the rays meets nothing.
const MIN_EMPTY_SHARE: f64 = 0.4;
/// A capture keeps the places whose thumbnails have at least this share of the best one's clarity.
const MIN_CLARITY_SHARE: f64 = 0.75;

/// The poses are as a dataset would give them.
pub(super) fn cameras(field: &Arc<Field>) -> Result<Vec<Camera>> {
    let camera = |size: [u32; 2], focal: f64, pose: DMat4| {
        Camera::pinhole(size, focal * f64::from(size[0]), pose * field.rays.flips())
    };
    if field.rays.ndc {
        let around = |index: i32| {
            DMat4::from_translation(
                DVec3::new(0.3, 0.2, 0.0)
                    * DVec3::new(((index + 1) % 3 - 1).into(), ((index / 3 + 1) % 3 - 1).into(), 0.0),
            )
        };
        return Ok((0..9).map(|index| camera(NDC_SIZE, PHONE_FOCAL, around(index))).collect());
    }
    log::info!("no cameras are known, so views are chosen from the density; the dataset gives better ones");
    let (usual, side) = (Target::usual_orbit(field), SIDES[usize::from(field.is_costly())]);
    let mut renderer = ViewRenderer::new(&Device::Cpu, field, None, &RenderOptions::new(Sampling::Bounded), [side; 2])?;
    let mut look = |pose: &DMat4| {
        Thumbnail::render(&mut renderer, &Target::new(camera([side; 2], CAPTURE_FOCAL, *pose), field, None), &usual)
    };
    let poses = places(usual);
    let thumbnails = poses.iter().map(&mut look).collect::<Result<Vec<_>>>()?;
    let hits = Vec::from_iter(thumbnails.iter().flat_map(|it| it.hits.iter().copied()));
    if (hits.len() as f64) < (1.0 - MIN_EMPTY_SHARE) * f64::from(N_PLACES * side * side)
        && let Some((orbit, focal)) = around_object(usual, &hits)
    {
        return Ok(places(orbit).into_iter().map(|pose| camera(SIZE, focal, pose)).collect());
    }
    let mut ranked = Vec::from_iter(thumbnails.iter().map(|it| it.clarity).zip(poses));
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let clear = ranked.iter().take_while(|(clarity, _)| *clarity >= MIN_CLARITY_SHARE * ranked[0].0);
    Ok(clear.map(|&(_, pose)| camera(SIZE, CAPTURE_FOCAL, pose)).collect())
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
    let sine = 1.15 * quantile(hits.iter().map(|hit| hit.distance(centre)), 0.95) / usual.radius;
    let focal = (5.0 / sine.asin().tan()).round() / 10.0;
    (sine < 0.8).then(|| (Orbit { centre, ..usual }, focal.clamp(OBJECT_FOCALS[0], OBJECT_FOCALS[1])))
}

struct Thumbnail {
    /// The points at which rays met a surface.
    hits: Vec<DVec3>,
    /// It is high if the rays end on sharp surfaces near the scene's centre, and low if they end in fog.
    clarity: f64,
}

impl Thumbnail {
    fn render(renderer: &mut ViewRenderer, target: &Target, orbit: &Orbit) -> Result<Self> {
        let (view, side) = (renderer.render_with(target, Sampling::Bounded)?, target.camera.width);
        let (mut hits, mut clarity) = (Vec::new(), 0.0);
        let colours = Vec::from_iter(view.rgb.values.chunks(3).map(Vec3::from_slice));
        let mean = colours.iter().sum::<Vec3>() / colours.len() as f32;
        for index in (0..side * side).filter(|&index| view.opacity.values[index as usize] > 0.5) {
            let [depth, median] = [&view.depth, &view.median_depth].map(|it| f64::from(it.values[index as usize]));
            hits.push(target.world_point([index % side, index / side], median));
            let is_sharp = (depth - median).abs() < 0.03 * median && median > 0.4 * orbit.radius;
            clarity += if is_sharp { f64::from(colours[index as usize].distance(mean)) } else { 0.0 };
        }
        Ok(Self { hits, clarity })
    }
}
