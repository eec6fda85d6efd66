//! What a device holds in order to render and score views, or only to score images.

use std::sync::Arc;
use std::time::Instant;

use crate::backend::device::{Device, Recovery, Spec, Workspace};
use crate::backend::{Filter, Kernel};
use crate::error::{Error, Result, Setting};
use crate::metrics::{Lpips, Tiler};
use crate::model::field::Field;
use crate::render::{RenderOptions, ViewRenderer};

#[derive(Clone)]
pub(crate) struct RenderSpec {
    pub field: Arc<Field>,
    /// The occupancy grid from the model's file.
    pub stored_grid: Option<Arc<[u8]>>,
    pub options: RenderOptions,
    /// The greatest width and height to be rendered.
    pub frame: [u32; 2],
    /// These are compiled at start-up, so that compilation is not counted in a view's time.
    pub filters: Vec<Filter>,
}

impl RenderSpec {
    /// Checks, without allocating, that the work fits on at least one device. Returns the first such device's plan.
    pub fn fits_any(&self, devices: &[Device]) -> Result<(Kernel, Workspace)> {
        let devices = devices.iter().flat_map(Device::alternatives);
        let mut plans = devices.map(|device| self.options.plan(&device, &self.field, self.frame));
        // The devices after the first that fits are not opened.
        let first = plans.next().map(|first| first.or_else(|error| plans.find_map(Result::ok).ok_or(error)));
        first.unwrap_or_else(|| Err(Error::usage("no device is named", "give `device`").about([Setting::Device])))
    }
}

impl Spec for RenderSpec {
    type Resources = (ViewRenderer, Tiler);

    fn build(&self, recovery: &mut Recovery) -> Result<(Workspace, Self::Resources)> {
        let Self { field, stored_grid, options, frame, filters } = self;
        let mut renderer = ViewRenderer::build(recovery, field, stored_grid.as_deref(), options, *frame)?;
        let (started, mut tiler) = (Instant::now(), tiler(&recovery.device, &renderer.workspace, options)?);
        filters.iter().try_for_each(|&filter| tiler.warm_up(filter))?;
        renderer.startup.compile_seconds += started.elapsed().as_secs_f64();
        Ok((renderer.workspace.clone(), (renderer, tiler)))
    }

    fn can_rebuild(&self) -> bool {
        self.options.training.is_none()
    }
}

pub(crate) struct TileSpec {
    pub options: RenderOptions,
    /// The greatest width and height of the images.
    pub frame: [u32; 2],
}

impl Spec for TileSpec {
    type Resources = Tiler;

    fn build(&self, recovery: &mut Recovery) -> Result<(Workspace, Tiler)> {
        let (Self { options, frame }, device) = (self, &recovery.device.clone());
        let workspace =
            recovery.plan(options.caps, |caps| Workspace::for_tiles(device, caps, &options.lpips, *frame))?;
        tiler(device, &workspace, options).map(|tiler| (workspace, tiler))
    }
}

fn tiler(device: &Device, workspace: &Workspace, options: &RenderOptions) -> Result<Tiler> {
    let mut tiler = Tiler::new(device, workspace, &options.interrupt)?;
    tiler.lpips = Lpips::new(device, workspace, &options.lpips, options.kernel, &options.interrupt)?;
    Ok(tiler)
}
