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
