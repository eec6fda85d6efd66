//! PSNR and SSIM of images with values from 0 to 1.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use glam::Vec3;
use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::VariantArray;

use super::sum::ExactSum;
use super::{Scoring, Tiler};
use crate::backend::{Filter, FilterParams};
use crate::error::Result;
use crate::io::images::{Mask, Rows, Storage, StoredImage, computed};
use crate::model::lpips::Backbone;

/// The shares of red, green and blue in luminance, by BT.709.
const LUMINANCE: Vec3 = Vec3::new(0.2126, 0.7152, 0.0722);

/// A ratio in dB. JSON has no infinity, so that is written as the string `"inf"` or `"-inf"`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Decibels(pub f64);

impl Decibels {
    pub fn of_error(mean_squared_error: f64) -> Self {
        Self(-10.0 * mean_squared_error.log10())
    }
}

impl Serialize for Decibels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let infinity = if self.0 < 0.0 { "-inf" } else { "inf" };
        if self.0.is_finite() { self.0.serialize(serializer) } else { infinity.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Decibels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let decibels = value.as_f64().or_else(|| value.as_str()?.parse().ok().filter(|it: &f64| it.is_infinite()));
        decibels.map(Self).ok_or_else(|| serde::de::Error::custom("not a number of decibels"))
    }
}

impl fmt::Display for Decibels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scores {
    pub psnr: Decibels,
    /// This is `None` for an image smaller than SSIM's window, and under a protocol without SSIM.
    pub ssim: Option<f64>,
    /// Only the `multinerf` protocol has these two, which are scored after its colour correction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub psnr_cc: Option<Decibels>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssim_cc: Option<f64>,
    /// These are `None` unless they were asked for, and for an image that is too small for the network.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lpips_alex: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lpips_vgg: Option<f64>,
}

impl Scores {
    pub fn new(psnr: Decibels, ssim: Option<f64>) -> Self {
        Self { psnr, ssim, psnr_cc: None, ssim_cc: None, lpips_alex: None, lpips_vgg: None }
    }

    pub fn lpips(&self, backbone: Backbone) -> Option<f64> {
        if backbone == Backbone::Alex { self.lpips_alex } else { self.lpips_vgg }
    }

    pub fn lpips_mut(&mut self, backbone: Backbone) -> &mut Option<f64> {
        if backbone == Backbone::Alex { &mut self.lpips_alex } else { &mut self.lpips_vgg }
    }

    /// Each network that gave a score, and that score.
    pub fn all_lpips(self) -> impl Iterator<Item = (Backbone, f64)> {
        Backbone::VARIANTS.iter().filter_map(move |&backbone| Some((backbone, self.lpips(backbone)?)))
    }

    pub fn warn_if_too_small(&self, name: &str, scoring: Scoring) {
        if let Some(side) = scoring.radius().map(|radius| 2 * radius + 1).filter(|_| self.ssim.is_none()) {
            log::warn!(
                "{name} is under {side} pixels on a side, or has only its border in the mask, so it has no SSIM"
            );
        }
    }
}

/// Two RGB images of one size, and how they are scored.
#[derive(Clone, Copy)]
pub(crate) struct ScoredPair<'a> {
    pub images: [&'a dyn Rows; 2],
    /// Both images are made black outside it, so that nothing there can change a score, which is the mean inside it.
    pub mask: Option<&'a Arc<Mask>>,
    pub scoring: Scoring,
    pub map_storage: Option<Storage<'a>>,
}

impl<'a> ScoredPair<'a> {
    /// The values that every score is computed from.
    pub(super) fn prepared(self) -> [Arc<dyn Rows + 'a>; 2] {
        self.images.map(|image| {
            let read = move |x, y, out: &mut [f32]| image.read(x, y, out).map(|()| self.scoring.prepare(out));
            self.mask.into_iter().fold(computed(image.size(), 3, read), |image, mask| mask.apply(image))
        })
    }
}

/// Scores a [`ScoredPair`]. The map is made if it has a storage, and covers the pixels that SSIM does.
pub(crate) fn score(
    tiler: &mut Tiler,
    images: [&dyn Rows; 2],
    mask: Option<&Arc<Mask>>,
    scoring: Scoring,
    map_storage: Option<Storage<'_>>,
    progress: &dyn Fn(usize),
) -> Result<(Scores, Option<StoredImage>)> {
    let pair = ScoredPair { images, mask, scoring, map_storage };
    let [a, b] = pair.prepared();
    let n_scored = mask.map_or(a.size()[0] as usize * a.size()[1] as usize, |mask| mask.n_inside());
    let psnr = |squared_error: f64| Decibels::of_error(squared_error / (3.0 * n_scored as f64));
    let Some((border, margin)) = scoring.border().zip(scoring.radius()) else {
        let (squared_error, ssim, map) = score_inside(tiler, ScoredPair { images: [&*a, &*b], ..pair }, progress)?;
        return Ok((Scores::new(psnr(squared_error), ssim), map));
    };
    let (squared_error, range) = squared_error_and_range([&*a, &*b])?;
    // SSIM's constants grow with the square of the range, so dividing the images by it has the same effect.
    let gain = if scoring == Scoring::Nerfstudio && range > 1e-6 { range.recip() } else { 1.0 };
    let convert = move |rgb: [f32; 3]| match scoring {
        Scoring::InstantNgp | Scoring::InstantNgpSrgb => [LUMINANCE.dot(rgb.into()); 3],
        _ => rgb.map(|value| gain * value),
    };
    let [first, second] = [&a, &b].map(|image| border.around(&**image, margin, convert));
    let (_, ssim, map) = score_inside(tiler, ScoredPair { images: [&*first, &*second], ..pair }, &|_| ())?;
    progress(a.size()[0] as usize * a.size()[1] as usize);
    Ok((Scores::new(psnr(squared_error), ssim), map))
}

/// The range is the larger of the two images' own, each from its least value to its greatest.
fn squared_error_and_range([a, b]: [&dyn Rows; 2]) -> Result<(f64, f32)> {
    let (height, mut squared_error, mut ends) = (a.size()[1], ExactSum::new(), [[f32::MAX, f32::MIN]; 2]);
    for y in 0..height {
        let rows = [a.row(y)?, b.row(y)?];
        squared_error += ExactSum::of(rows[0].iter().zip(&rows[1]).map(|(a, b)| (a - b) * (a - b)));
        for ([low, high], row) in ends.iter_mut().zip(&rows) {
            row.iter().for_each(|value| (*low, *high) = (low.min(*value), high.max(*value)));
        }
    }
    let [of_a, of_b] = ends.map(|[low, high]| high - low);
    Ok((squared_error.total()?, of_a.max(of_b)))
}

/// Returns the sum of squared errors, and SSIM over the pixels whose window lies inside the images. The mask is centred
/// on them, as they may have been given a border.
fn score_inside(
    tiler: &mut Tiler,
    ScoredPair { images, mask, scoring, map_storage }: ScoredPair<'_>,
    progress: &dyn Fn(usize),
) -> Result<(f64, Option<f64>, Option<StoredImage>)> {
    let ([width, height], halo) = (images[0].size(), scoring.radius().unwrap_or(u32::MAX / 4));
    let [valid_width, valid_height] = [width, height].map(|extent| extent.saturating_sub(2 * halo));
    let is_inside = |columns: Range<u32>, y: u32| {
        let margin = (width - mask?.width as u32) / 2;
        Some(&mask?.row(y - margin)[(columns.start - margin) as usize..(columns.end - margin) as usize])
    };
    let count = |inside: &[bool]| inside.iter().filter(|&&is_inside| is_inside).count();
    let n_in_row = |y: u32| is_inside(halo..halo + valid_width, y).map_or(valid_width as usize, count);
    let n_valid =
        if valid_width > 0 { 3.0 * (halo..halo + valid_height).map(n_in_row).sum::<usize>() as f64 } else { 0.0 };
    let map = map_storage.filter(|_| n_valid > 0.0).map(|it| StoredImage::new([valid_width, valid_height], 3, it));
    let mut map = map.transpose()?;
    let (mut similarity, mut squared_error) = (ExactSum::new(), ExactSum::new());

    let params = FilterParams { window: scoring.window(), ssim_c2: scoring.c2(), ..Zeroable::zeroed() };
    tiler.run(Filter::Ssim, params, images, &mut |tile, output| {
        let ((ssim, errors), row_length) = (output.split_at(output.len() / 2), 3 * tile.width as usize);
        let (left, right) = (tile.x.max(halo), (tile.x + tile.width).min(halo + valid_width));
        let rows = ssim.chunks(row_length).zip(tile.y..);
        let rows = rows.filter(|(_, y)| left < right && (halo..halo + valid_height).contains(y));
        let offset = |x: u32| 3 * (x - tile.x) as usize;
        let valid: Vec<_> = rows.map(|(row, y)| (&row[offset(left)..offset(right)], y)).collect();
        similarity += match mask {
            None => ExactSum::of_rows(valid.par_iter().map(|(row, _)| row.iter().copied())),
            Some(_) => ExactSum::of_rows(valid.par_iter().map(|&(row, y)| {
                let pixels = row.chunks(3).zip(is_inside(left..right, y).unwrap_or_default());
                pixels.filter(|(_, is_inside)| **is_inside).flat_map(|(pixel, _)| pixel.iter().copied())
            })),
        };
        squared_error += ExactSum::of_rows(errors.par_chunks(row_length).map(|row| row.iter().copied()));
        if let Some(map) = &mut map {
            valid.iter().try_for_each(|(row, y)| map.write(left - halo, y - halo, row))?;
        }
        progress(tile.n_pixels());
        Ok(())
    })?;

    let (similarity, squared_error) = (similarity.total()?, squared_error.total()?);
    Ok((squared_error, (n_valid > 0.0).then(|| similarity / n_valid), map))
}
