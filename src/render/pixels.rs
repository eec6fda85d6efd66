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
        let batches = order.chunks(self.workspace.plan.n_rays_per_batch() as usize);

        let (field, mut places) = (self.field.clone(), order.iter());
        let mut rendered = RenderedPixels {
            rgb: vec![[0.0; 3]; pixels.len()],
            opacity: vec![0.0; pixels.len()],
            n_density_evaluations: 0,
        };
        self.trace(
            target,
            batches.map(|batch| (sampling, batch.iter().map(in_view).collect())),
            &mut |pixels, sums| {
                for ((&pixel, sum), &index) in pixels.iter().zip(sums).zip(&mut places) {
                    (rendered.rgb[index], rendered.opacity[index]) =
                        (colour(&field, pixel, sum)?, opacity(&field, sum));
                    rendered.n_density_evaluations += u64::from(sum.n_density_evaluations);
                }
                progress(pixels.len());
                Ok(())
            },
        )?;
        Ok(rendered)
    }
}
