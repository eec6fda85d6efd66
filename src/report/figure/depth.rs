//! Colours every method's depth by one range, although each run coloured its own picture by its own.

use std::collections::HashMap;

use glam::Vec3;
use image::imageops::{self, FilterType};
use image::{LumaA, Rgb, RgbImage};

use super::comparison::Picture;
use super::source::ViewFiles;
use crate::camera::rig::quantile;
use crate::error::Result;
use crate::metrics::{SOLID_OPACITY, depth_at, share_of_range, turbo};
use crate::report::Output;

/// The range leaves out this share of the solid pixels at each end, so that a few floaters do not stretch it.
const STRAY_SHARE: f64 = 0.005;

/// Each pixel's depth and opacity.
pub(super) type DepthLayer = Picture<LumaA<f32>>;

/// Takes the depth's float values if the run saved them, and otherwise reads it back from its picture.
pub(super) fn open(files: &ViewFiles<'_>, [width, height]: [u32; 2]) -> Result<Option<DepthLayer>> {
    // Averaging would make depths between two surfaces, and colours that are not on the scale.
    let sampled = |picture: RgbImage| imageops::resize(&picture, width, height, FilterType::Nearest);
    let opacities = files.picture(Output::Opacity)?.map(sampled);
    if let Some(raster) = files.values(Output::Depth)? {
        let nearest =
            |at: u32, side: u32, own: u32| ((f64::from(at) + 0.5) * f64::from(own) / f64::from(side)) as usize;
        return Ok(Some(DepthLayer::from_fn(width, height, |x, y| {
            let (column, row) = (nearest(x, width, raster.width), nearest(y, height, raster.height));
            let depth = raster.values[3 * (row * raster.width as usize + column)];
            LumaA([depth, opacities.as_ref().map_or(f32::from(depth > 0.0), |it| f32::from(it[(x, y)][0]) / 255.0)])
        })));
    }
    let (picture, mut known) = (files.picture(Output::Depth)?.map(sampled), HashMap::new());
    Ok(picture.zip(opacities).zip(files.view.depth_range).map(|((picture, opacities), range)| {
        DepthLayer::from_fn(width, height, |x, y| {
            let (colour, opacity) = (picture[(x, y)].0, f32::from(opacities[(x, y)][0]) / 255.0);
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
