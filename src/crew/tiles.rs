//! A device that only filters images.

use super::recovery::{Build, Resilient};
use crate::device::{Device, Sizing, Workspace};
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::metrics::Tiler;

pub(crate) struct Tiles(Resilient<TileBlueprint>);

struct TileBlueprint {
    frame: [u32; 2],
    interrupt: Interrupt,
}

impl Build for TileBlueprint {
    type Held = (Workspace, Tiler);

    fn plan(&self, device: &Device, sizing: Sizing) -> Result<Workspace> {
        Workspace::for_tiles(device, sizing, self.frame)
    }

    fn build(&self, device: &Device, sizing: Sizing, _: Option<&Self::Held>) -> Result<Self::Held> {
        let workspace = self.plan(device, sizing)?;
        Tiler::new(device, &workspace, &self.interrupt).map(|tiler| (workspace, tiler))
    }
}

impl Tiles {
    /// `frame` is the greatest width and height of the images.
    pub fn new(device: &Device, sizing: Sizing, frame: [u32; 2], interrupt: &Interrupt) -> Result<Self> {
        Resilient::new(device, sizing, TileBlueprint { frame, interrupt: interrupt.clone() }).map(Self)
    }

    pub fn workspace(&self) -> &Workspace {
        &self.0.held.0
    }

    /// `work` runs again if the device is lost.
    pub fn run<T>(&mut self, mut work: impl FnMut(&mut Tiler) -> Result<T>) -> Result<T> {
        self.0.attempt(|(_, tiler)| work(tiler))
    }
}
