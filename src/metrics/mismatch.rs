//! Tells whether a render is so unlike its photograph that the two probably do not belong together.

use glam::{DVec3, Vec3};

use super::{Decibels, grid_of_pixels};
use crate::error::{Error, Result, Setting};
use crate::io::images::Composited;

/// The check reads about this many rows, and as many pixels of each.
const N_ROWS: u32 = 256;
/// A better score than this is never a mismatch. A plain crop can score this well and still be no better than its mean colour.
pub(crate) const GOOD_DB: f64 = 30.0;
/// Below this score, a background that gains [`SEVERAL_DB`] is pointed out. Above it, or if the background shows
/// through both images, the gain must be three times as large: even a model that suits any background scores several
/// dB more on one than on another.
const POOR_DB: f64 = 20.0;
const SEVERAL_DB: f64 = 3.0;
const EMPTY_OPACITY: f64 = 0.005;

struct Pixel {
    photo: DVec3,
    /// The render minus the photograph.
    error: DVec3,
    /// The error changes by this much for each unit that the background does.
    error_slope: f64,
    opacity: f64,
    photo_alpha: f64,
}

/// Describes the mismatch, if there is one. `likely_cause` is given when another background would not explain it.
/// `images` are the render and the photograph.
pub(crate) fn mismatch(images: [&Composited; 2], background: [f32; 3], likely_cause: &str) -> Result<Option<Error>> {
    let (pixels, background) = (sample(images)?, DVec3::from(background.map(f64::from)));
    if pixels.is_empty() {
        return Ok(None);
    }
    let mean = |of: &dyn Fn(&Pixel) -> DVec3| pixels.iter().map(of).sum::<DVec3>() / pixels.len() as f64;
    let decibels = |error: &dyn Fn(&Pixel) -> DVec3| {
        Decibels::of_error(mean(&|pixel| error(pixel) * error(pixel)).element_sum() / 3.0).0
    };
    let on = |colour: DVec3| decibels(&|pixel| pixel.error + pixel.error_slope * (colour - background));
    let of_mean_colour_on = |colour: DVec3| {
        let photo = |pixel: &Pixel| pixel.photo + (1.0 - pixel.photo_alpha) * (colour - background);
        let mean_colour = mean(&photo);
        decibels(&|pixel| photo(pixel) - mean_colour)
    };
    let (score, of_mean_colour) = (on(background), of_mean_colour_on(background));
    if score > GOOD_DB {
        return Ok(None);
    }

    let shift = mean(&|pixel| pixel.error * pixel.error_slope) / mean(&|pixel| DVec3::splat(pixel.error_slope.powi(2)));
    let fitted = ((background - shift).clamp(DVec3::ZERO, DVec3::ONE) * 100.0).round() / 100.0;
    let (plain, name) = if on(DVec3::ONE) > on(DVec3::ZERO) { (DVec3::ONE, "white") } else { (DVec3::ZERO, "black") };
    let shows_through_both = pixels.iter().any(|pixel| pixel.opacity < 1.0 && pixel.photo_alpha < 1.0);
    // Any object that the render lacks is hidden by a background of its own colour, which is no reason to choose that.
    let lacks_object = shows_through_both && pixels.iter().map(|pixel| pixel.error_slope).sum::<f64>() > 0.0;
    let (colour, name) = match !lacks_object && shift.is_finite() && on(fitted) > on(plain) + SEVERAL_DB {
        true => (fitted, format!("{},{},{}", fitted.x, fitted.y, fitted.z)),
        false => (plain, name.into()),
    };
    let best = on(colour);
    let is_suspect = score <= of_mean_colour || (score < POOR_DB && !shows_through_both);
    let least_gain = if is_suspect { SEVERAL_DB } else { 3.0 * SEVERAL_DB };
    if best > score + least_gain && best > of_mean_colour_on(colour) + SEVERAL_DB {
        let cause =
            format!("it scores about {score:.1} dB, and would score {:.1} dB on another background", best.min(99.0));
        let remedy = format!("the background is probably wrong, so try `background={name}`");
        return Ok(Some(Error::input(cause, remedy).about([Setting::Background])));
    }
    let cause = match mean(&|pixel| DVec3::splat(pixel.opacity)).x < EMPTY_OPACITY {
        true => "the render is empty, and the photograph is not".into(),
        false if score <= of_mean_colour => {
            format!("the render scores about {score:.1} dB, no better than the photograph's mean colour")
        }
        false => return Ok(None),
    };
    Ok(Some(Error::input(cause, likely_cause).about([Setting::Model, Setting::Data, Setting::Near, Setting::Far])))
}

fn sample([render, photo]: [&Composited; 2]) -> Result<Vec<Pixel>> {
    let mut pixels = Vec::new();
    for row in grid_of_pixels(photo, N_ROWS).chunk_by(|a, b| a[1] == b[1]) {
        let y = row[0][1];
        let colours = [render.rgb.row(y)?, photo.rgb.row(y)?];
        let opacities = [render.opacity.row(y)?, photo.opacity.row(y)?];
        for x in row.iter().map(|&[x, _]| x as usize) {
            let [render, photo] = colours.each_ref().map(|row| Vec3::from_slice(&row[3 * x..]).as_dvec3());
            let [opacity, photo_alpha] = opacities.each_ref().map(|row| f64::from(row[x]));
            let error_slope = (opacities[1][x] - opacities[0][x]).into();
            pixels.push(Pixel { photo, error: render - photo, error_slope, opacity, photo_alpha });
        }
    }
    Ok(pixels)
}
