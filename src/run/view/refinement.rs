//! One camera's picture, which goes from a small preview through larger ones to what `render` gives.

use std::sync::Arc;
use std::time::Instant;

use super::shot::Shot;
use crate::error::Result;
use crate::io::images::{Rows, Storage};
use crate::memory::batches;
use crate::render::{PartialView, RenderedView, Sampling, Target, ViewRenderer};

/// A camera's first picture has as many pixels as take this long, so that a moving camera gets over ten a second.
const FIRST_SECONDS: f64 = 0.08;
/// It has at least this many, however slow the device is.
const MIN_PIXELS: f64 = 64.0;
/// A request returns after about this long, so that the page can show the progress and another tab can have its turn.
const TURN_SECONDS: f64 = 0.4;
/// A GPU cannot drop a batch that it has been given, so batches are about this long.
const BATCH_SECONDS: f64 = 0.1;
/// A batch has at least this many rays, of a cheap model and of a costly one. An adapter's fixed costs would otherwise
/// make small batches seem slow, and so keep them small.
const MIN_BATCH: [u32; 2] = [2048, 64];

/// The latest rays per second of previews and of final pictures, each without and with the density's normals.
pub(super) struct Speeds([[f64; 2]; 2]);

impl Default for Speeds {
    /// The first guess suits a deep network on two cores. A faster device corrects it within a picture or two.
    fn default() -> Self {
        Self([[3000.0; 2]; 2])
    }
}

impl Speeds {
    fn of(&mut self, is_final: bool, target: &Target) -> &mut f64 {
        &mut self.0[usize::from(is_final)][usize::from(target.with_density_normals)]
    }
}

/// A finished preview, or the final picture.
pub(super) struct Stage {
    pub target: Target,
    pub frame: RenderedView<Arc<dyn Rows>>,
    pub is_final: bool,
    /// It counts the stages of its refinement.
    pub number: u32,
}

pub(super) struct Refinement {
    pub shot: Shot,
    pub target: Target,
    pub latest: Option<Stage>,
    /// The stage in hand, and whether it is the final one.
    unfinished: Option<(PartialView, bool)>,
}

impl Refinement {
    pub fn new(shot: Shot, target: Target) -> Self {
        Self { shot, target, latest: None, unfinished: None }
    }

    /// The share of the final picture that is done, once it has been begun.
    pub fn progress(&self) -> Option<f64> {
        let (view, _) = self.unfinished.as_ref().filter(|(_, is_final)| *is_final)?;
        Some(view.n_done as f64 / self.target.window.n_pixels() as f64)
    }

    /// Works for one turn, or until a stage is finished. The first stage is always finished.
    pub fn advance(&mut self, renderer: &mut ViewRenderer, speeds: &mut Speeds) -> Result<()> {
        if self.latest.as_ref().is_some_and(|stage| stage.is_final) {
            return Ok(());
        }
        let (view, is_final) = match self.unfinished {
            Some(ref mut unfinished) => unfinished,
            None => self.unfinished.insert(self.next_stage(renderer, speeds)?),
        };
        let (started, n_before, target, field) =
            (Instant::now(), view.n_done, view.target.clone(), renderer.field.clone());
        let (speed, sampling) = (speeds.of(*is_final, &target), view.view.sampling);
        let (is_first, seconds) = (self.latest.is_none(), || started.elapsed().as_secs_f64());
        let n_rays = ((*speed * BATCH_SECONDS) as u32).max(MIN_BATCH[usize::from(field.is_costly())]);
        let n_rays = n_rays.min(renderer.n_rays_per_batch());
        let in_turn = batches(target.window, n_before, n_rays).take_while(|_| is_first || seconds() < TURN_SECONDS);
        renderer
            .trace(&target, in_turn.map(|batch| (sampling, batch)), |pixels, sums| view.add(&field, pixels, sums))?;
        // The speed falls at once and rises by halves, because a late picture is worse than a coarse one.
        let measured = (view.n_done - n_before) as f64 / seconds().max(1e-6);
        *speed = measured.min(speed.midpoint(measured));

        if let Some((view, is_final)) = self.unfinished.take_if(|(view, _)| view.n_done == target.window.n_pixels()) {
            let frame = view.view.map_planes(|plane| Ok(Arc::new(plane) as Arc<dyn Rows>))?;
            let number = self.latest.as_ref().map_or(0, |stage| stage.number + 1);
            self.latest = Some(Stage { target, frame, is_final, number });
        }
        Ok(())
    }

    /// Each preview has at least four times the pixels of the one before, so that all together cost little more than the last.
    fn next_stage(&self, renderer: &mut ViewRenderer, speeds: &mut Speeds) -> Result<(PartialView, bool)> {
        let [n_full, n_latest] = [Some(&self.target), self.latest.as_ref().map(|it| &it.target)]
            .map(|it| it.map_or(0.0, |it| it.window.n_pixels() as f64));
        let wanted = (*speeds.of(false, &self.target) * FIRST_SECONDS).max(4.0 * n_latest).max(MIN_PIXELS);
        // With the occupancy grid, a preview of the full size is many times as fast as the final picture.
        let has_grid = renderer.grid.is_some();
        let is_final = match (has_grid && renderer.sampling != Sampling::Fast, &self.latest) {
            (true, _) => n_latest >= n_full,
            (false, Some(_)) => wanted > n_full / 3.0,
            (false, None) => false,
        };
        if is_final {
            return Ok((PartialView::new(&self.target, renderer.audit(&self.target)?, Storage::Memory)?, true));
        }
        let (mut target, scale) = (self.target.clone(), (wanted / n_full).sqrt());
        if scale < 0.75 || (self.latest.is_none() && scale < 1.0) {
            // A preview's rays keep to the final picture's scene, and not to one that is displaced by half a large pixel.
            target.trained_focal.get_or_insert(target.camera.focal.x);
            target.resize(
                [target.camera.width, target.camera.height]
                    .map(|side| (f64::from(side) * scale).round().max(1.0) as u32),
            );
        }
        let can_be_fast = has_grid || !renderer.field.sampler.needs_occupancy_grid();
        let sampling = if can_be_fast { Sampling::Fast } else { renderer.sampling };
        Ok((PartialView::new(&target, (sampling, None), Storage::Memory)?, false))
    }
}
