//! Colours every method's depth by one range, although each run coloured its own picture by its own.

use std::collections::HashMap;

use glam::Vec3;
use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};

use super::source::ViewFiles;
use crate::camera::rig::quantile;
use crate::error::Result;
use crate::metrics::{SOLID_OPACITY, turbo};
use crate::report::Output;

/// The range leaves out this share of the solid pixels at each end, so that a few floaters do not stretch it.
const STRAY_SHARE: f64 = 0.005;

pub(super) struct DepthLayer {
    size: [u32; 2],
    /// Each pixel's depth and opacity.
    pixels: Vec<[f32; 2]>,
}

impl DepthLayer {
    /// Takes the depth's float values if the run saved them, and otherwise reads it back from its picture.
    pub fn open(files: &ViewFiles<'_>, size @ [width, height]: [u32; 2]) -> Result<Option<Self>> {
        // Averaging would make depths between two surfaces, and colours that are not on the scale.
        let sampled = |output| -> Result<_> {
            Ok(files.picture(output)?.map(|picture| imageops::resize(&picture, width, height, FilterType::Nearest)))
        };
        let opacities = sampled(Output::Opacity)?.map(|picture| Vec::from_iter(picture.pixels().map(|pixel| pixel[0])));
        let pixels = if let Some(values) = files.values(Output::Depth)? {
            let ([columns, rows], mut pixels) = (values.size(), Vec::new());
            let nearest =
                |at: u32, side: u32, own: u32| ((f64::from(at) + 0.5) * f64::from(own) / f64::from(side)) as u32;
            for y in 0..height {
                let row = values.row(nearest(y, height, rows))?;
                for depth in (0..width).map(|x| row[3 * nearest(x, width, columns) as usize]) {
                    let opacity = opacities.as_ref().map(|it| f32::from(it[pixels.len()]) / 255.0);
                    pixels.push([depth, opacity.unwrap_or(f32::from(depth > 0.0))]);
                }
            }
            pixels
        } else if let (Some(picture), Some(opacities), Some(range)) =
            (sampled(Output::Depth)?, opacities, files.view.depth_range)
        {
            let mut known = HashMap::new();
            let pixel = |(&Rgb(colour), opacity): (&Rgb<u8>, u8)| {
                let share =
                    *known.entry((colour, opacity)).or_insert_with(|| share_of(colour, f32::from(opacity) / 255.0));
                [depth_at(share, range), f32::from(opacity) / 255.0]
            };
            picture.pixels().zip(opacities).map(pixel).collect()
        } else {
            return Ok(None);
        };
        Ok(Some(Self { size, pixels }))
    }

    pub fn picture(&self, [nearest, farthest]: [f32; 2]) -> RgbImage {
        let [width, height] = self.size;
        RgbImage::from_fn(width, height, |x, y| {
            let [depth, opacity] = self.pixels[y as usize * width as usize + x as usize];
            let share = (farthest / depth).ln() / (farthest / nearest).ln().max(f32::MIN_POSITIVE);
            Rgb(whitened(share, opacity).to_array().map(|value| value.round() as u8))
        })
    }
}

/// The nearest and the farthest depth of the solid pixels.
pub(super) fn shared_range<'a>(layers: impl Iterator<Item = &'a DepthLayer>) -> Option<[f32; 2]> {
    let solid =
        layers.flat_map(|layer| &layer.pixels).filter(|[depth, opacity]| *opacity > SOLID_OPACITY && *depth > 0.0);
    let depths = Vec::from_iter(solid.map(|[depth, _]| f64::from(*depth)));
    (!depths.is_empty())
        .then(|| [STRAY_SHARE, 1.0 - STRAY_SHARE].map(|share| quantile(depths.iter().copied(), share) as f32))
}

/// The colours run evenly in the logarithm of depth, from the farthest at 0 to the nearest at 1.
pub(super) fn depth_at(share: f32, [nearest, farthest]: [f32; 2]) -> f32 {
    farthest * (nearest.max(f32::EPSILON) / farthest).powf(share)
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
