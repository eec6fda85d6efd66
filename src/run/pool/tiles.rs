//! A device that only filters and scores images.

use super::recovery::{Recoverable, ResourceSpec};
use crate::backend::device::{Device, SizeCaps, Workspace};
use crate::error::{Error, Result};
use crate::metrics::{Lpips, Tiler};
use crate::render::RenderOptions;

pub(crate) struct TileDevice(Recoverable<TilerSpec>);

struct TilerSpec {
    frame: [u32; 2],
    options: RenderOptions,
}

impl ResourceSpec for TilerSpec {
    type Resources = (Workspace, Tiler);

    fn plan(&self, device: &Device, caps: SizeCaps) -> Result<Workspace> {
        Workspace::for_tiles(device, caps, &self.options.lpips, self.frame)
    }

    fn build(&self, device: &Device, caps: SizeCaps, _: Option<&Self::Resources>) -> Result<Self::Resources> {
        let workspace = self.plan(device, caps)?;
        let RenderOptions { lpips, kernel, interrupt, .. } = &self.options;
        let mut tiler = Tiler::new(device, &workspace, interrupt)?;
        tiler.lpips = Lpips::new(device, &workspace, lpips, *kernel, interrupt)?;
        Ok((workspace, tiler))
    }

    fn release((_, tiler): &mut Self::Resources) {
        tiler.release();
    }
}

impl TileDevice {
    /// `frame` is the greatest width and height of the images.
    pub fn new(device: &Device, options: &RenderOptions, frame: [u32; 2]) -> Result<Self> {
        let spec = || TilerSpec { frame, options: options.clone() };
        device.first_that_works(Error::is_device_fault, |it| Recoverable::new(it, options.caps, spec())).map(Self)
    }

    pub fn workspace(&self) -> &Workspace {
        &self.0.resources.0
    }

    /// `work` runs again if the device is lost.
    pub fn run<T>(&mut self, mut work: impl FnMut(&mut Tiler) -> Result<T>) -> Result<T> {
        self.0.attempt(|(_, tiler)| work(tiler))
    }
}
