//! How multinerf's `eval.py` prepares two images before it takes mip-NeRF's PSNR and SSIM.

use std::sync::Arc;

use super::{Scores, Scoring, Tiler, colour_correction, score};
use crate::camera::Window;
use crate::error::{Error, Result, Setting};
use crate::io::images::{Mask, Rows, computed};
use crate::model::EvalRules;

/// A render, its photograph and their mask, as they are scored.
pub(crate) struct Prepared<'a> {
    pub images: [Arc<dyn Rows + 'a>; 2],
    pub mask: Option<Arc<Mask>>,
}

impl<'a> Prepared<'a> {
    /// Rounds the render, and crops all three.
    pub fn new(images: [&'a dyn Rows; 2], mask: Option<&Arc<Mask>>, rules: EvalRules) -> Result<Self> {
        let (size, border) = (images[0].size(), rules.crop_borders);
        let [width, height] = size.map(|side| side.saturating_sub(border.saturating_mul(2)));
        let window = Window { x: border, y: border, width, height };
        let mask = mask.filter(|_| window.n_pixels() > 0).map(|mask| mask.fitted(size, 1, window)).transpose()?;
        if window.n_pixels() == 0 || mask.as_ref().is_some_and(|mask| mask.n_inside() == 0) {
            let cause = format!("the run's eval_crop_borders of {border} leaves no pixel to score");
            return Err(
                Error::usage(cause, "score more pixels, or choose another `protocol`").about([Setting::Protocol])
            );
        }
        let cropped = |image: &'a dyn Rows, rounds: bool| {
            computed([width, height], 3, move |x, y, out| {
                image.read(x + border, y + border, out).map(|()| round(if rounds { out } else { &mut [] }))
            })
        };
        Ok(Self {
            images: [cropped(images[0], !rules.is_unrounded), cropped(images[1], false)],
            mask: mask.map(Arc::new),
        })
    }

    /// Adds the scores of the colour-corrected render. The correction sees the images before they are prepared.
    pub fn add_corrected_scores(
        scores: &mut Scores,
        tiler: &mut Tiler,
        images: [&dyn Rows; 2],
        mask: Option<&Arc<Mask>>,
        rules: EvalRules,
    ) -> Result<()> {
        let corrected = colour_correction::corrected(images, mask.map(AsRef::as_ref))?;
        let Prepared { images: [render, photo], mask } = Prepared::new([&*corrected, images[1]], mask, rules)?;
        let own = score(tiler, [&*render, &*photo], mask.as_ref(), Scoring::Multinerf, None, &|_| ())?.0;
        (scores.psnr_cc, scores.ssim_cc) = (Some(own.psnr), own.ssim);
        Ok(())
    }
}

/// Rounds to 255ths, without clipping.
pub(super) fn round(values: &mut [f32]) {
    values.iter_mut().for_each(|value| *value = ((f64::from(*value) * 255.0).round_ties_even() / 255.0) as f32);
}
