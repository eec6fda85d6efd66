//! Colours every method's depth by one range, although each run coloured its own picture by its own.

use std::collections::HashMap;

use glam::Vec3;
use image::{LumaA, Rgb, RgbImage};

use super::comparison::Picture;
use super::scaled;
use super::source::ViewFiles;
use crate::camera::Window;
use crate::camera::rig::quantile;
use crate::error::Result;
use crate::metrics::{SOLID_OPACITY, depth_at, share_of_range, turbo};
use crate::report::Output;

/// The range leaves out this share of the solid pixels at each end, so that a few floaters do not stretch it.
const STRAY_SHARE: f64 = 0.005;

/// Each pixel's depth and opacity.
pub(super) type DepthLayer = Picture<LumaA<f32>>;

/// Takes the depth's float values if the run saved them, and otherwise reads it back from its picture.
pub(super) fn open(files: &ViewFiles<'_>, crop: Window, [width, height]: [u32; 2]) -> Result<Option<DepthLayer>> {
    // Averaging would make depths between two surfaces, and colours that are not on the scale.
    let nearest = |x: u32, y: u32| {
        (crop.x + scaled(2 * x + 1, crop.width, 2 * width), crop.y + scaled(2 * y + 1, crop.height, 2 * height))
    };
    let opacities = files.whole_picture(Output::Opacity)?;
    let opacity_at = |at: (u32, u32)| opacities.as_ref().map(|it| f32::from(it[at][0]) / 255.0);
    if let Some(raster) =
        files.values(Output::Depth)?.filter(|it| [it.width, it.height] == [files.view.width, files.view.height])
    {
        return Ok(Some(DepthLayer::from_fn(width, height, |x, y| {
            let at = nearest(x, y);
            let depth = raster.values_from(at.0, at.1)[0];
            LumaA([depth, opacity_at(at).unwrap_or(f32::from(depth > 0.0))])
        })));
    }
    let (picture, mut known) = (files.whole_picture(Output::Depth)?.filter(|_| opacities.is_some()), HashMap::new());
    Ok(picture.zip(files.view.depth_range).map(|(picture, range)| {
        DepthLayer::from_fn(width, height, |x, y| {
            let (colour, opacity) = (picture[nearest(x, y)].0, opacity_at(nearest(x, y)).unwrap_or(1.0));
            let share = *known.entry((colour, opacity.to_bits())).or_insert_with(|| share_of(colour, opacity));
            LumaA([depth_at(share, range), opacity])
        })
    }))
}

pub(super) fn picture(layer: &DepthLayer, range: [f32; 2]) -> RgbImage {
    RgbImage::from_fn(layer.width(), layer.height(), |x, y| {
        let [depth, opacity] = layer[(x, y)].0;
        Rgb(whitened(share_of_range(depth, range), opacity).to_array().map(|value| value.round() as u8))
    })
}

/// The nearest and the farthest depth of the solid pixels.
pub(super) fn shared_range<'a>(layers: impl Iterator<Item = &'a DepthLayer>) -> Option<[f32; 2]> {
    let solid = layers.flat_map(DepthLayer::pixels).filter(|pixel| pixel[1] > SOLID_OPACITY && pixel[0] > 0.0);
    let depths = Vec::from_iter(solid.map(|pixel| f64::from(pixel[0])));
    let end = |share| quantile(depths.iter().copied(), share) as f32;
    (!depths.is_empty()).then(|| [end(STRAY_SHARE), end(1.0 - STRAY_SHARE)])
}

fn whitened(share: f32, opacity: f32) -> Vec3 {
    Vec3::splat(255.0).lerp(turbo(share).map(f32::from).into(), opacity)
}

/// Finds the place on the scale that gives a depth picture this colour.
fn share_of(colour: [u8; 3], opacity: f32) -> f32 {
    let shares = (0..=u8::MAX).map(|entry| (f32::from(entry) + 0.5) / 256.0);
    let distances =
        shares.map(|share| (whitened(share, opacity).distance_squared(colour.map(f32::from).into()), share));
    distances.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |(_, share)| share)
}
