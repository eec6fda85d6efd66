//! Renders a view of a field, batch by batch, on either back end.

mod audit;
mod frame;
mod kernel_choice;
mod occupancy;
mod pixels;
mod query;
mod setup;
mod target;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

pub(crate) use audit::{AUDIT_FLOOR_DB, Audit};
pub(crate) use frame::{PLANE_CHANNELS, PartialView, RenderedView};
pub(crate) use occupancy::GridSource;
pub(crate) use pixels::RenderedPixels;
pub(crate) use query::FieldValue;
pub(crate) use setup::{PrecisionChoice, RenderOptions};
pub(crate) use target::Target;

pub(crate) use crate::backend::Sampling;
use crate::backend::device::{Device, Workspace};
use crate::backend::{Kernel, Narrowing, RaySum, Tracer};
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::io::images::{Storage, StoredImage};
use crate::memory::batches;
use crate::model::field::Field;
use crate::model::occupancy::OccupancyGrid;

/// The time that was spent before the first view.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Startup {
    pub load_seconds: f64,
    /// This covers compiling shaders, uploading weights and the known-answer check.
    pub compile_seconds: f64,
    pub grid_seconds: f64,
    pub grid: Option<GridSource>,
}

pub(crate) struct ViewRenderer {
    pub field: Arc<Field>,
    pub kernel: Kernel,
    pub sampling: Sampling,
    pub workspace: Workspace,
    pub startup: Startup,
    pub tracer: Box<dyn Tracer>,
    /// Fast sampling needs this for a model that has no cascades of its own.
    pub grid: Option<OccupancyGrid>,
    rays_check: Option<setup::RaysCheck>,
    interrupt: Interrupt,
}

impl ViewRenderer {
    /// `frame` is the greatest width and height to be rendered, and `stored_grid` comes from a converted model.
    pub fn new(
        device: &Device,
        field: &Arc<Field>,
        stored_grid: Option<&[u8]>,
        options: &RenderOptions,
        frame: [u32; 2],
    ) -> Result<Self> {
        let started = Instant::now();
        let (kernel, workspace, mut tracer) = setup::first_that_passes(device, field, options, frame)?;
        let mut startup = Startup { compile_seconds: started.elapsed().as_secs_f64(), ..Startup::default() };
        let mut grid = None;
        if options.sampling == Sampling::Fast && field.sampler.needs_occupancy_grid() {
            let started = Instant::now();
            let (found, source) = occupancy::obtain(device, (kernel, &mut *tracer), field, stored_grid, options)?;
            tracer.set_grid(grid.insert(found))?;
            (startup.grid, startup.grid_seconds) = (Some(source), started.elapsed().as_secs_f64());
        }
        let (sampling, interrupt) = (options.sampling, options.interrupt.clone());
        let rays_check = setup::RaysCheck::new(device, kernel, sampling, &workspace);
        Ok(Self { field: field.clone(), kernel, sampling, workspace, startup, tracer, grid, rays_check, interrupt })
    }

    /// Takes another hash grid of the same shape and settings. It allocates nothing on the device.
    pub fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.field = field.clone();
        self.tracer.reload(field)?;
        // An untrained model is empty, so the check at start-up may have met no sample.
        self.rays_check.map_or(Ok(()), |check| check.run(&mut *self.tracer, field, &self.interrupt))
    }

    /// Decides how a view is sampled. Only fast sampling is audited.
    pub fn audit(&mut self, target: &Target) -> Result<(Sampling, Option<Audit>)> {
        self.audit_briefly(target, usize::MAX)
    }

    /// Audits with no more than `max_rays`, or than the least that any audit takes.
    pub fn audit_briefly(&mut self, target: &Target, max_rays: usize) -> Result<(Sampling, Option<Audit>)> {
        let audit = (self.sampling == Sampling::Fast).then(|| audit::run(self, target, max_rays)).transpose()?;
        Ok((audit.and_then(|audit| audit.failure()).map_or(self.sampling, |_| Sampling::Exact), audit))
    }

    /// Renders the pixels that `frame` still lacks. Tells `progress` how many each batch finished.
    pub fn fill(&mut self, frame: &mut PartialView, target: &Target, progress: &dyn Fn(usize)) -> Result<()> {
        let (field, sampling) = (self.field.clone(), frame.view.sampling);
        let batches = batches(target.window, frame.n_done, self.workspace.plan.n_rays_per_batch());
        self.trace(target, batches.map(|pixels| (sampling, pixels)), &mut |pixels, sums| {
            frame.add(target, &field, pixels, sums)?;
            progress(pixels.len());
            Ok(())
        })
    }

    /// `sampling` is the renderer's own, or what an audit has decided.
    pub fn render_with(&mut self, target: &Target, sampling: Sampling) -> Result<RenderedView> {
        let mut frame = PartialView::new(target, (sampling, None), Storage::Memory)?;
        self.fill(&mut frame, target, &|_| ())?;
        frame.view.map_planes(StoredImage::into_raster)
    }

    /// Keeps one batch running while the one before it is handed to `sink`.
    fn trace(
        &mut self,
        target: &Target,
        mut batches: impl Iterator<Item = (Sampling, Vec<[u32; 2]>)>,
        sink: &mut impl FnMut(&[[u32; 2]], &[RaySum]) -> Result<()>,
    ) -> Result<()> {
        let mut running = VecDeque::new();
        let mut run_all = || -> Result<()> {
            loop {
                for (sampling, pixels) in batches.by_ref().take(2 - running.len()) {
                    let view = target.view_params(&self.field, sampling.skipping(&self.field, target.bounds));
                    // The exact rays of a fast renderer are in f32.
                    let narrowing =
                        if sampling == self.sampling { sampling.narrowing(self.kernel) } else { Narrowing::Nothing };
                    self.tracer.start(&view, narrowing, &pixels, &self.interrupt)?;
                    running.push_back(pixels);
                }
                let Some(pixels) = running.pop_front() else { return Ok(()) };
                sink(&pixels, &self.tracer.finish(&self.interrupt)?)?;
            }
        };
        let result = run_all();
        if result.as_ref().is_err_and(|error| !error.is_device_fault()) {
            // The next view would take a batch that is left running for its own.
            running.iter().for_each(|_| _ = self.tracer.finish(&self.interrupt));
        }
        result
    }
}
