//! What the page learns about the scene under the pointer.

use serde::Serialize;

use crate::camera::rig::quantile;
use crate::camera::{Bounds, Window};
use crate::error::{Error, Result};
use crate::metrics::SOLID_OPACITY;
use crate::render::{Target, ViewRenderer};

/// A box is found from a grid of rays with this side, for a model that is cheap to evaluate and for one that is costly.
const BOX_SIDES: [u32; 2] = [96, 24];

#[derive(Serialize)]
pub(super) struct Pixel {
    opacity: f32,
    /// This is the value of the `depth` output.
    depth: f32,
    /// There is none if the ray meets only haze.
    position: Option<[f64; 3]>,
}

fn check_within(target: &Target, [x, y]: [u32; 2]) -> Result<()> {
    let outside = || Error::usage(format!("the pixel {x}, {y} is outside the picture"), "choose one inside it");
    (x < target.window.width && y < target.window.height).then_some(()).ok_or_else(outside)
}

pub(super) fn pixel(renderer: &mut ViewRenderer, mut target: Target, [x, y]: [u32; 2]) -> Result<Pixel> {
    check_within(&target, [x, y])?;
    target.window = Window { x, y, width: 1, height: 1 };
    let view = renderer.render_with(&target, renderer.sampling)?;
    let (opacity, depth) = (view.opacity.values[0], view.depth.values[0]);
    let position = (opacity > SOLID_OPACITY).then(|| target.world_point([x, y], depth.into()).into());
    Ok(Pixel { opacity, depth, position })
}

/// The box around the surfaces that are seen between two corners of the picture.
pub(super) fn bounds(renderer: &mut ViewRenderer, target: &Target, [from, to]: [[u32; 2]; 2]) -> Result<Bounds> {
    [from, to].into_iter().try_for_each(|corner| check_within(target, corner))?;
    let side = BOX_SIDES[usize::from(renderer.field.is_costly())];
    let along = |axis: usize, step: u32| from[axis].min(to[axis]) + from[axis].abs_diff(to[axis]) * step / (side - 1);
    let pixels = Vec::from_iter((0..side * side).map(|index| [along(0, index % side), along(1, index / side)]));
    let surfaces = renderer.surfaces(target, &pixels, &|_| Ok(()))?;
    let hits = pixels.iter().zip(surfaces).filter(|(_, (depth, _))| *depth < f32::MAX);
    let points = Vec::from_iter(hits.map(|(&pixel, (depth, _))| target.world_point(pixel, depth.into())));
    if points.is_empty() {
        return Err(Error::usage("there is no surface inside that rectangle", "drag around a part of the scene"));
    }
    // The quantiles leave out floaters.
    let corner = |share: f64| [0, 1, 2].map(|axis| quantile(points.iter().map(|it| it[axis]), share) as f32).into();
    Ok(Bounds { min: corner(0.005), max: corner(0.995) }.grown(0.05).rounded_outwards())
}
