//! The pixels of a rendered window, held on the host.

use super::{Audit, Sampling, Target};
use crate::backend::RaySum;
use crate::error::{Error, Result};
use crate::io::images::Raster;
use crate::model::field::Field;

#[derive(Clone, Debug)]
pub(crate) struct RenderedView {
    /// The colour is composited over the background, and is not clipped.
    pub rgb: Raster,
    pub opacity: Raster,
    /// Depth is along the camera's axis, in the dataset's units. It is 0 where opacity is 0.
    pub depth: Raster,
    /// This is the depth of the sample at which opacity reaches a half, or else of the ray's last sample.
    pub median_depth: Raster,
    pub sampling: Sampling,
    pub audit: Option<Audit>,
    /// The number of pixels that are finished, in the order of the batches.
    pub(super) n_done: usize,
    pub n_density_evaluations: u64,
    pub n_colour_evaluations: u64,
}

impl RenderedView {
    /// Makes an empty view. It is to be sampled fast if `audit` passed, and exactly otherwise.
    pub fn new(target: &Target, audit: Option<Audit>) -> Self {
        let sampling = if audit.is_some_and(|audit| audit.passes()) { Sampling::Fast } else { Sampling::Exact };
        let [rgb, opacity, depth, median_depth] =
            [3, 1, 1, 1].map(|channels| Raster::zeros(target.window.width, target.window.height, channels));
        let (n_done, n_density_evaluations, n_colour_evaluations) = (0, 0, 0);
        Self { rgb, opacity, depth, median_depth, sampling, audit, n_done, n_density_evaluations, n_colour_evaluations }
    }

    pub(super) fn set(&mut self, target: &Target, field: &Field, pixel: [u32; 2], sum: &RaySum) -> Result<()> {
        let (x, y) = (pixel[0] - target.window.x, pixel[1] - target.window.y);
        self.rgb.set_row(x, y, &colour(field, pixel, sum)?);
        self.opacity.set_row(x, y, &[opacity(field, sum)]);
        if sum.opacity > 0.0 {
            let t = f64::from(sum.weighted_t) / f64::from(sum.opacity);
            self.depth.set_row(x, y, &[target.depth(pixel, t) as f32]);
            self.median_depth.set_row(x, y, &[target.depth(pixel, sum.median_t.into()) as f32]);
        }
        self.n_done += 1;
        self.n_density_evaluations += u64::from(sum.n_density_evaluations);
        self.n_colour_evaluations += u64::from(sum.n_colour_evaluations);
        Ok(())
    }

    /// The distance from the camera's centre to the point that `depth` gives.
    pub fn distance(&self, target: &Target) -> Raster {
        let window = target.window;
        let pixels = (0..window.height).flat_map(|y| (0..window.width).map(move |x| [window.x + x, window.y + y]));
        let values = pixels
            .zip(&self.depth.values)
            .map(|(pixel, &depth)| (f64::from(depth) * target.distance_per_depth(pixel)) as f32);
        Raster { values: values.collect(), ..self.depth }
    }
}

/// A ray that the model itself ends early counts as opaque.
fn opacity(field: &Field, sum: &RaySum) -> f32 {
    let has_ended = field.min_transmittance() > 0.0 && sum.opacity > 1.0 - field.min_transmittance();
    if has_ended { 1.0 } else { sum.opacity }
}

/// A ray's colour over the background.
pub(super) fn colour(field: &Field, [x, y]: [u32; 2], sum: &RaySum) -> Result<[f32; 3]> {
    let (opacity, background) = (opacity(field, sum), field.background());
    let gain = if opacity == sum.opacity { 1.0 } else { opacity / sum.opacity };
    let rgb = [0, 1, 2].map(|channel| gain * sum.rgb[channel] + (1.0 - opacity) * background[channel]);
    if sum.overflowed != 0 || !rgb.iter().chain([&sum.weighted_t]).all(|value| value.is_finite()) {
        let cause = format!("the ray of pixel ({x}, {y}) met a NaN or an infinity");
        return Err(Error::input(cause, "check that the model, its settings and the camera belong together"));
    }
    Ok(rgb)
}
