//! Renders a view of a field, batch by batch, on either back end.

mod audit;
mod frame;
mod kernel_choice;
mod occupancy;
mod pixels;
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
pub(crate) use setup::{PrecisionChoice, RenderOptions};
pub(crate) use target::Target;

use crate::backend::device::{Device, Workspace};
use crate::backend::{Kernel, Precision, RaySum, Skipping, Tracer};
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::io::images::{Rows, Storage, StoredImage};
use crate::memory::batches;
use crate::model::Spacing;
use crate::model::field::Field;
use crate::model::occupancy::OccupancyGrid;

/// A ray ends once this little light gets through; the rest goes to its last sample.
const MIN_TRANSMITTANCE: f32 = 1e-3;
/// Colour is not evaluated for less weight than this, which is a tenth of an 8-bit step.
const MIN_WEIGHT: f32 = 4e-4;
/// Fine samples closer than this share of a ray are merged.
const MERGED_SHARE: f32 = 1.0 / 2048.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Sampling {
    #[default]
    Fast,
    Exact,
}

impl Sampling {
    fn skipping(self, field: &Field, [near, far]: [f32; 2]) -> Skipping {
        if self == Self::Exact {
            return Skipping { min_transmittance: field.min_transmittance(), ..Skipping::NONE };
        }
        // A share of the ray means nothing where samples are spaced out to infinity.
        let merges = field.sampler.hierarchy().is_some_and(|hierarchy| hierarchy.spacing != Spacing::Piecewise);
        let merge_span = if merges { MERGED_SHARE * (far - near) } else { Skipping::NONE.merge_span };
        let min_transmittance = MIN_TRANSMITTANCE.max(field.min_transmittance());
        Skipping { is_fast: 1, min_transmittance, min_weight: MIN_WEIGHT, merge_span }
    }
}

/// How a batch of rays is traced.
#[derive(Clone, Copy)]
struct Mode {
    sampling: Sampling,
    precision: Precision,
}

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
        if options.sampling == Sampling::Fast && field.sampler.hierarchy().is_some() {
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

    /// Returns `None` if sampling is exact anyway.
    pub fn audit(&mut self, target: &Target) -> Result<Option<Audit>> {
        self.audit_briefly(target, usize::MAX)
    }

    /// Audits with no more than `max_rays`, or than the least that any audit takes.
    pub fn audit_briefly(&mut self, target: &Target, max_rays: usize) -> Result<Option<Audit>> {
        (self.sampling == Sampling::Fast).then(|| audit::before_render(self, target, max_rays)).transpose()
    }

    /// Extends the audit of a view that was rendered fast, given its colour and its photograph within the window.
    pub fn audit_against(&mut self, target: &Target, audit: Audit, images: [&dyn Rows; 2]) -> Result<Audit> {
        audit::after_render(self, target, audit, images)
    }

    /// Renders the pixels that `frame` still lacks. Tells `progress` how many each batch finished.
    pub fn fill(&mut self, frame: &mut PartialView, target: &Target, progress: &dyn Fn(usize)) -> Result<()> {
        let field = self.field.clone();
        let batches = batches(target.window, frame.n_done, self.workspace.plan.n_rays_per_batch());
        let mode = self.mode(frame.view.sampling, frame.view.audit);
        self.trace(target, batches.map(|pixels| (mode, pixels)), &mut |pixels, sums| {
            frame.add(target, &field, pixels, sums)?;
            progress(pixels.len());
            Ok(())
        })
    }

    pub fn render_audited(&mut self, target: &Target, audit: Option<Audit>) -> Result<RenderedView> {
        let mut frame = PartialView::new(target, audit, Storage::Memory)?;
        self.fill(&mut frame, target, &|_| ())?;
        frame.view.map_planes(StoredImage::into_raster)
    }

    /// Renders without an audit, for when an estimate is enough.
    pub fn render_unaudited(&mut self, target: &Target) -> Result<RenderedView> {
        let mut frame = PartialView::new(target, None, Storage::Memory)?;
        frame.view.sampling = self.sampling;
        self.fill(&mut frame, target, &|_| ())?;
        frame.view.map_planes(StoredImage::into_raster)
    }

    /// A view has the precision that its audit chose. The exact rays of a fast renderer are in f32.
    fn mode(&self, sampling: Sampling, audit: Option<Audit>) -> Mode {
        let own = audit.and_then(|audit| audit.precision).unwrap_or(self.kernel.precision());
        Mode { sampling, precision: if sampling == self.sampling { own } else { Precision::F32 } }
    }

    /// Keeps one batch running while the one before it is handed to `sink`.
    fn trace(
        &mut self,
        target: &Target,
        mut batches: impl Iterator<Item = (Mode, Vec<[u32; 2]>)>,
        sink: &mut impl FnMut(&[[u32; 2]], &[RaySum]) -> Result<()>,
    ) -> Result<()> {
        let mut running = VecDeque::new();
        let mut run_all = || -> Result<()> {
            loop {
                for (Mode { sampling, precision }, pixels) in batches.by_ref().take(2 - running.len()) {
                    let view = target.view_params(&self.field, sampling.skipping(&self.field, target.bounds));
                    self.tracer.start(&view, precision, &pixels, &self.interrupt)?;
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
