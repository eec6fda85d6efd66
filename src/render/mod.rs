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
pub(crate) use frame::{PartialView, RenderedView, plane_channels};
pub(crate) use occupancy::GridSource;
pub(crate) use setup::{PrecisionChoice, RenderOptions};
pub(crate) use target::Target;

pub(crate) use crate::backend::Sampling;
use crate::backend::device::{Device, DeviceKind, Recovery, Workspace};
use crate::backend::{Kernel, Narrowing, RaySum, Tracer, check, check_known_answers};
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::io::images::{Storage, StoredImage};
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

/// A GPU is checked on a square view of this side. That is enough rays for its workgroups to compete.
const GPU_CHECK_SIDE: u32 = 48;

pub(crate) struct ViewRenderer {
    pub field: Arc<Field>,
    pub kernel: Kernel,
    pub sampling: Sampling,
    pub workspace: Workspace,
    pub startup: Startup,
    pub tracer: Box<dyn Tracer>,
    /// Fast sampling needs this for a model that has no cascades of its own.
    pub grid: Option<OccupancyGrid>,
    /// Whether a batch has put the margin of screening in doubt. No later one is screened.
    doubts_screen: bool,
    device: Device,
    pub interrupt: Interrupt,
}

impl ViewRenderer {
    /// Starts on `device`, or on one that takes its place.
    pub fn new(
        device: &Device,
        field: &Arc<Field>,
        stored_grid: Option<&[u8]>,
        options: &RenderOptions,
        frame: [u32; 2],
    ) -> Result<Self> {
        device.with_recovery(|recovery| Self::build(recovery, field, stored_grid, options, frame))
    }

    /// Makes one attempt to start, which fails if the kernel does not pass its checks.
    /// `frame` is the greatest width and height to be rendered, and `stored_grid` comes from a converted model.
    pub fn build(
        recovery: &mut Recovery,
        field: &Arc<Field>,
        stored_grid: Option<&[u8]>,
        options: &RenderOptions,
        frame: [u32; 2],
    ) -> Result<Self> {
        let (started, device, sampling) = (Instant::now(), recovery.device.clone(), options.sampling);
        let (kernel, workspace) = options.choose_kernel(recovery, field, frame)?;
        let mut tracer =
            device.tracer(field, kernel, options.purpose(), workspace.plan.n_rays_per_batch(), &workspace.ledger)?;
        check_known_answers(&mut *tracer, kernel, field)?;
        let (field, startup, interrupt) = (field.clone(), Startup::default(), options.interrupt.clone());
        let mut renderer = Self {
            field,
            kernel,
            sampling,
            workspace,
            startup,
            tracer,
            grid: None,
            doubts_screen: false,
            device,
            interrupt,
        };
        renderer.check_rays()?;
        log::debug!("kernel {kernel} has passed its checks");
        // Kernels differ by rounding, so a device that is reopened must keep this one.
        recovery.limit_kernels([kernel]);
        renderer.startup.compile_seconds = started.elapsed().as_secs_f64();
        if sampling == Sampling::Fast {
            renderer.load_grid(stored_grid, options.use_cache)?;
        }
        Ok(renderer)
    }

    /// Gives the tracer the occupancy grid, if the field needs one for fast sampling. The plan must have room for it.
    pub fn load_grid(&mut self, stored: Option<&[u8]>, use_cache: bool) -> Result<()> {
        if self.field.sampler.needs_occupancy_grid() {
            let started = Instant::now();
            let (grid, source) = self.obtain_grid(stored, use_cache)?;
            self.tracer.set_grid(self.grid.insert(grid))?;
            (self.startup.grid, self.startup.grid_seconds) = (Some(source), started.elapsed().as_secs_f64());
        }
        Ok(())
    }

    /// Takes another hash grid of the same shape and settings. It allocates nothing on the device.
    pub fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.field = field.clone();
        self.tracer.reload(field)?;
        // An untrained model is empty, so the check at start-up may have met no sample.
        self.check_rays()
    }

    pub fn n_rays_per_batch(&self) -> u32 {
        self.workspace.plan.n_rays_per_batch()
    }

    /// Compares an adapter's whole rays, through every stage, with those of the `cpu` back end.
    fn check_rays(&mut self) -> Result<()> {
        let (field, n_rays) = (&self.field, self.n_rays_per_batch() as usize);
        let side = match self.device.info().kind {
            DeviceKind::Cpu => return Ok(()),
            DeviceKind::Gpu => GPU_CHECK_SIDE,
            // 64 rays of a costly model would take a software adapter a second or more.
            DeviceKind::Software if field.is_costly() => 3,
            DeviceKind::Software => 8,
        };
        let target = Target::overview(field, side, 0.7);
        // Fast sampling has no grid yet. The audit checks what it adds to these rays.
        let sampling = if self.sampling == Sampling::Fast { Sampling::Bounded } else { self.sampling };
        let view = target.view_params(field, sampling.skipping(field, target.bounds));
        let narrowings = match self.sampling.narrowing(self.kernel) {
            // Screening would hide most of a narrow kernel's faults, and so that kernel is also run alone.
            Narrowing::Screening => &[Narrowing::Screening, Narrowing::Everything][..],
            own => &[own],
        };
        check::rays(&mut *self.tracer, n_rays, narrowings, field, &view, &self.interrupt)
    }

    /// Renders a view into memory. `sampling` is the renderer's own, or what an audit has decided.
    pub fn render_with(&mut self, target: &Target, sampling: Sampling) -> Result<RenderedView> {
        let (mut frame, field) = (PartialView::new(target, (sampling, None), Storage::Memory)?, self.field.clone());
        self.trace(target, frame.batches_left(self.n_rays_per_batch()), |pixels, sums| {
            frame.add(&field, pixels, sums)
        })?;
        frame.view.map_planes(StoredImage::into_raster)
    }

    /// Traces each batch of pixels. One batch runs while the one before it is handed to `sink`.
    pub fn trace(
        &mut self,
        target: &Target,
        mut batches: impl Iterator<Item = (Sampling, Vec<[u32; 2]>)>,
        mut sink: impl FnMut(&[[u32; 2]], &[RaySum]) -> Result<()>,
    ) -> Result<()> {
        let mut running = VecDeque::new();
        let mut run_all = || -> Result<()> {
            loop {
                for (sampling, pixels) in batches.by_ref().take(2 - running.len()) {
                    self.start(target, sampling, &pixels)?;
                    running.push_back((sampling, pixels));
                }
                let Some((sampling, pixels)) = running.pop_front() else { return Ok(()) };
                let sums = self.tracer.finish(&self.interrupt)?;
                if sums.iter().all(|sum| sum.doubts_screen == 0) {
                    sink(&pixels, &sums)?;
                    continue;
                }
                log::warn!("{} rounds this model more than was expected, so the rest is rendered in f32", self.kernel);
                self.doubts_screen = true;
                let later = running.pop_front();
                later.iter().try_for_each(|_| self.tracer.finish(&self.interrupt).map(drop))?;
                for (sampling, pixels) in [(sampling, pixels)].into_iter().chain(later) {
                    self.start(target, sampling, &pixels)?;
                    running.push_back((sampling, pixels));
                }
            }
        };
        let result = run_all();
        if result.as_ref().is_err_and(|error| !error.is_device_fault()) {
            // The next view would take a batch that is left running for its own.
            running.iter().for_each(|_| _ = self.tracer.finish(&self.interrupt));
        }
        result
    }

    fn start(&mut self, target: &Target, sampling: Sampling, pixels: &[[u32; 2]]) -> Result<()> {
        let view = target.view_params(&self.field, sampling.skipping(&self.field, target.bounds));
        let narrowing = match sampling {
            _ if sampling == self.sampling => sampling.narrowing(self.kernel),
            // These are the previews of a renderer that is not fast. Their rounding does not matter.
            Sampling::Fast if target.with_density_normals => self.sampling.narrowing(self.kernel),
            Sampling::Fast => Narrowing::Everything,
            // The exact rays of a fast renderer are in f32.
            _ => Narrowing::Nothing,
        };
        let is_barred = self.doubts_screen && narrowing == Narrowing::Screening;
        self.tracer.start(&view, if is_barred { Narrowing::Nothing } else { narrowing }, pixels, &self.interrupt)
    }
}
