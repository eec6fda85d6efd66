//! Renders chosen pixels of a view, which may lie anywhere in it.

use super::frame::{colour, opacity};
use super::{Sampling, Target, ViewRenderer};
use crate::error::Result;
use crate::memory::PATCH_SIDE;

/// The colours are over the background. Both lists are in the order in which the pixels were given.
pub(crate) struct RenderedPixels {
    pub rgb: Vec<[f32; 3]>,
    pub opacity: Vec<f32>,
    pub n_density_evaluations: u64,
}

impl ViewRenderer {
    /// Gives the smooth median depth of each of the view's `pixels`, and its sRGB colour without the background. A ray
    /// that keeps more than half its light has the depth [`f32::MAX`]. `tell` is given the share of them that is done.
    pub fn surfaces(
        &mut self,
        target: &Target,
        pixels: &[[u32; 2]],
        tell: &dyn Fn(f64) -> Result<()>,
    ) -> Result<Vec<(f32, [u8; 3])>> {
        let (field, sampling, mut surfaces) = (self.field.clone(), self.sampling, Vec::with_capacity(pixels.len()));
        let batches = pixels.chunks(self.n_rays_per_batch() as usize).map(|batch| (sampling, batch.to_vec()));
        self.trace(target, batches, |batch, sums| {
            for (&pixel, sum) in batch.iter().zip(sums) {
                colour(&field, pixel, sum)?;
                // A ray that ends on the far plane has met only the background.
                let has_hit = sum.opacity >= 0.5 && sum.surface_t < target.bounds[1];
                let depth = if has_hit { target.depth(pixel, sum.surface_t.into()) as f32 } else { f32::MAX };
                surfaces.push((depth, sum.rgb.map(|channel| (255.0 * channel / sum.opacity).round() as u8)));
            }
            tell(surfaces.len() as f64 / pixels.len() as f64)
        })?;
        Ok(surfaces)
    }

    /// `pixels` count from the corner of the target's window. Tells `progress` how many each batch finished.
    pub fn render_pixels(
        &mut self,
        target: &Target,
        sampling: Sampling,
        pixels: &[[u32; 2]],
        progress: &dyn Fn(usize),
    ) -> Result<RenderedPixels> {
        // Rays are traced patch by patch, as a whole view's are, because neighbours share weights and table entries.
        let mut order = Vec::from_iter(0..pixels.len());
        order.sort_unstable_by_key(|&index| {
            let [x, y] = pixels[index].map(u64::from);
            (y / u64::from(PATCH_SIDE)) << 48 | (x / u64::from(PATCH_SIDE)) << 32 | y << 16 | x
        });
        let in_view = |&index: &usize| [target.window.x + pixels[index][0], target.window.y + pixels[index][1]];
        let batches = order.chunks(self.n_rays_per_batch() as usize);
        let batches = batches.map(|batch| (sampling, batch.iter().map(in_view).collect()));

        let (field, mut places) = (self.field.clone(), order.iter());
        let (mut rgb, mut opacities, mut n_evaluations) = (vec![[0.0; 3]; pixels.len()], vec![0.0; pixels.len()], 0);
        self.trace(target, batches, |pixels, sums| {
            for ((&pixel, sum), &index) in pixels.iter().zip(sums).zip(&mut places) {
                (rgb[index], opacities[index]) = (colour(&field, pixel, sum)?, opacity(&field, sum));
                n_evaluations += u64::from(sum.n_density_evaluations);
            }
            progress(pixels.len());
            Ok(())
        })?;
        Ok(RenderedPixels { rgb, opacity: opacities, n_density_evaluations: n_evaluations })
    }
}
