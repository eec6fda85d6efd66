//! Tells whether a render is misaligned with its photograph, as a NeRF's is at a size that it was not trained at.

use glam::{DMat2, DVec2};

use crate::error::{Error, Result, Setting};
use crate::io::images::Composited;

/// A shift is pointed out if the fit gains this much. Rays that are really moved gain two or three times as much, because
/// the photograph's slope cannot tell what lies between its pixels.
const MIN_GAIN_DB: f64 = 0.3;
/// The pixels must also agree on the shift's direction, by this many standard errors.
const MIN_STANDARD_ERRORS: f64 = 4.0;

/// The scored pixels of an even grid with at most `n_side` rows and columns, row by row.
pub(crate) fn grid_of_pixels(photo: &Composited, n_side: u32) -> Vec<[u32; 2]> {
    let [columns, rows] = photo.rgb.size().map(|side| (0..side).step_by(side.div_ceil(n_side) as usize));
    let is_scored = |&[x, y]: &[u32; 2]| photo.mask.as_ref().is_none_or(|mask| mask.row(y)[x as usize]);
    rows.flat_map(|y| columns.clone().map(move |x| [x, y])).filter(is_scored).collect()
}

/// Describes the shift, if there is one. `rendered` holds the colours of `pixels`, which go row by row. The rays are
/// aligned if the model was trained at the downscale `assumed`.
///
/// The render's error is fitted by the photograph's slope along the diagonal, which is where rays through pixel corners
/// lie. The photograph's Laplacian is fitted too, so that a render which is only sharper or softer gains nothing.
pub(crate) fn shift(
    photo: &Composited,
    pixels: &[[u32; 2]],
    rendered: &[[f32; 3]],
    assumed: u32,
) -> Result<Option<Error>> {
    let ([width, height], mut rendered) = (photo.rgb.size(), rendered.iter());
    let (mut gram, mut products, mut squared_error, mut variance) = (DMat2::ZERO, DVec2::ZERO, 0.0, 0.0);
    for row in pixels.chunk_by(|a, b| a[1] == b[1]) {
        let y = row[0][1];
        let [above, here, below] = [y.saturating_sub(1), y, (y + 1).min(height - 1)].map(|y| photo.rgb.row(y));
        let (above, here, below) = (above?, here?, below?);
        let is_inside = |&(&[x, y], _): &(&[u32; 2], _)| (1..width - 1).contains(&x) && (1..height - 1).contains(&y);
        for (&[x, _], colour) in row.iter().zip(&mut rendered).filter(is_inside) {
            let earlier = products.x;
            for (at, value) in (3 * x as usize..).zip(colour) {
                let (before, after) = (f64::from(here[at - 3] + above[at]), f64::from(here[at + 3] + below[at]));
                let terms = DVec2::new(0.5 * (after - before), before + after - 4.0 * f64::from(here[at]));
                let error = f64::from(value - here[at]);
                gram += DMat2::from_cols(terms.x * terms, terms.y * terms);
                (products, squared_error) = (products + error * terms, squared_error + error * error);
            }
            variance += (products.x - earlier).powi(2);
        }
    }
    let fitted = gram.inverse() * products;
    let gained = fitted.dot(products) - products.y * products.y / gram.y_axis.y;
    let gain_db = -10.0 * (1.0 - gained / squared_error).log10();
    // No images are larger than the full-size ones, so the size does not explain a shift in that direction.
    let is_explained = fitted.x > 0.0 || assumed > 1;
    // A plain photograph gives NaN, which is no gain.
    Ok((is_explained && products.x.abs() >= MIN_STANDARD_ERRORS * variance.sqrt() && gain_db >= MIN_GAIN_DB).then(
        || {
            let size = if fitted.x < 0.0 { "larger" } else { "smaller" };
            let cause = format!(
                "the render is not aligned with the photograph, which lowers its score: this model's rays go through \
             pixel corners, and it seems to have been trained on {size} images"
            );
            let remedy =
                "set `trained_downscale` to the factor at which it was trained, or give `downscale` that factor";
            Error::input(cause, remedy).about([Setting::TrainedDownscale, Setting::Downscale])
        },
    ))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::io::images::Raster;

    #[test]
    fn a_shift_is_told_with_its_direction_and_a_blur_is_not() {
        let scene = |[x, y]: [u32; 2], shift: f32, contrast: f32| {
            let wave = (0.5 * (x as f32 + shift)).sin() * (0.3 * (y as f32 + shift)).cos();
            [0.5 + 0.4 * contrast * wave; 3]
        };
        let pixels = Vec::from_iter((0..1600).map(|index| [index % 40, index / 40]));
        let plane = |channels, values| Arc::new(Raster { width: 40, height: 40, channels, values });
        let rgb = plane(3, pixels.iter().flat_map(|&pixel| scene(pixel, 0.0, 1.0)).collect());
        let photo = Composited { rgb, opacity: plane(1, vec![1.0; 1600]), mask: None };
        assert_eq!(grid_of_pixels(&photo, 40), pixels);
        let told = |by: f32, contrast: f32| {
            let rendered = Vec::from_iter(pixels.iter().map(|&pixel| scene(pixel, by, contrast)));
            shift(&photo, &pixels, &rendered, 2).unwrap().map(|error| error.to_string())
        };
        assert!(told(-0.25, 0.9).is_some_and(|text| text.contains("larger") && text.contains("trained_downscale")));
        assert!(told(0.5, 0.9).is_some_and(|text| text.contains("smaller")));
        assert_eq!([told(0.0, 0.7), told(0.0, 1.0), told(0.02, 0.7)], [None, None, None]);
    }
}
