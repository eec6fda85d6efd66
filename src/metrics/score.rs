//! PSNR and SSIM of images with values from 0 to 1.

use std::fmt;

use bytemuck::Zeroable;
use glam::Vec3;
use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::sum::ExactSum;
use super::{Scoring, Tiler};
use crate::backend::{Filter, FilterParams};
use crate::error::Result;
use crate::io::images::{Rows, Storage, StoredImage};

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
        if self.0.is_finite() {
            serializer.serialize_f64(self.0)
        } else {
            serializer.serialize_str(if self.0 < 0.0 { "-inf" } else { "inf" })
        }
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
}

impl Scores {
    pub fn warn_if_too_small(&self, name: &str, scoring: Scoring) {
        if let Some(radius) = scoring.radius().filter(|_| self.ssim.is_none()) {
            log::warn!("{name} is under {} pixels on a side, so it has no SSIM", 2 * radius + 1);
        }
    }
}

/// Scores two RGB images of one size. The map is made if it has a storage, and covers the pixels that SSIM does.
pub(crate) fn score(
    tiler: &mut Tiler,
    images: [&dyn Rows; 2],
    scoring: Scoring,
    map_storage: Option<Storage<'_>>,
    progress: &dyn Fn(usize),
) -> Result<(Scores, Option<StoredImage>)> {
    let [a, b] = images.map(|image| scoring.prepared(image));
    let Some((border, margin)) = scoring.border().zip(scoring.radius()) else {
        return score_inside(tiler, [&*a, &*b], scoring, map_storage, progress);
    };
    let (psnr, range) = psnr_and_range([&*a, &*b])?;
    // SSIM's constants grow with the square of the range, so dividing the images by it has the same effect.
    let gain = if scoring == Scoring::Nerfstudio && range > 1e-6 { range.recip() } else { 1.0 };
    let convert = move |rgb: [f32; 3]| match scoring {
        Scoring::InstantNgp => [LUMINANCE.dot(rgb.into()); 3],
        _ => rgb.map(|value| gain * value),
    };
    let extended = [&a, &b].map(|image| border.around(&**image, margin, convert));
    let (scores, map) = score_inside(tiler, [&*extended[0], &*extended[1]], scoring, map_storage, &|_| ())?;
    progress(a.size()[0] as usize * a.size()[1] as usize);
    Ok((Scores { psnr, ..scores }, map))
}

/// The range is the larger of the two images' own, each from its least value to its greatest.
fn psnr_and_range([a, b]: [&dyn Rows; 2]) -> Result<(Decibels, f32)> {
    let ([width, height], mut squared_error, mut ends) = (a.size(), ExactSum::new(), [[f32::MAX, f32::MIN]; 2]);
    for y in 0..height {
        let rows = [a.row(y)?, b.row(y)?];
        squared_error += ExactSum::of(rows[0].iter().zip(&rows[1]).map(|(a, b)| (a - b) * (a - b)));
        for ([low, high], row) in ends.iter_mut().zip(&rows) {
            row.iter().for_each(|value| (*low, *high) = (low.min(*value), high.max(*value)));
        }
    }
    let [of_a, of_b] = ends.map(|[low, high]| high - low);
    Ok((Decibels::of_error(squared_error.total()? / (3.0 * f64::from(width) * f64::from(height))), of_a.max(of_b)))
}

/// Takes SSIM over the pixels whose window lies inside the images.
fn score_inside(
    tiler: &mut Tiler,
    images: [&dyn Rows; 2],
    scoring: Scoring,
    map_storage: Option<Storage<'_>>,
    progress: &dyn Fn(usize),
) -> Result<(Scores, Option<StoredImage>)> {
    let ([width, height], halo) = (images[0].size(), scoring.radius().unwrap_or(u32::MAX / 4));
    let [valid_width, valid_height] = [width, height].map(|extent| extent.saturating_sub(2 * halo));
    let n_valid = 3.0 * f64::from(valid_width) * f64::from(valid_height);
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
        similarity += ExactSum::of_rows(valid.par_iter().map(|(row, _)| row.iter().copied()));
        squared_error += ExactSum::of_rows(errors.par_chunks(row_length).map(|row| row.iter().copied()));
        if let Some(map) = &mut map {
            valid.iter().try_for_each(|(row, y)| map.write(left - halo, y - halo, row))?;
        }
        progress(tile.n_pixels());
        Ok(())
    })?;

    let (similarity, squared_error) = (similarity.total()?, squared_error.total()?);
    let psnr = Decibels::of_error(squared_error / (3.0 * f64::from(width) * f64::from(height)));
    Ok((Scores { psnr, ssim: (n_valid > 0.0).then(|| similarity / n_valid) }, map))
}
