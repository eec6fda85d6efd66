//! The device, and the limits on its memory.

use clap::{Args, value_parser};

use crate::backend::device::{DeviceChoice, SizeCaps};
use crate::cli::signals;
use crate::memory::Memory;
use crate::render::RenderOptions;

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub(in crate::cli) struct DeviceArgs {
    /// auto (gpu, else cpu), gpu, software, cpu, or an index or part of a name from `raybatch devices`. With a list
    /// (0,1) or all, the views are divided among the devices
    #[arg(long, default_value = crate::api::DEFAULT_DEVICE)]
    pub device: DeviceChoice,
    /// The memory limit for each device: 64MiB, 2G, 500MB, or a share of the free memory [default: 50%]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,
    /// The largest side, in pixels, of the tiles in which normals and SSIM are computed [default: 512]. If
    /// given, it also limits the width of LPIPS's strips
    #[arg(long, value_name = "N", alias = "tile-size", value_parser = value_parser!(u32).range(1..))]
    tile: Option<u32>,
}

impl DeviceArgs {
    /// Returns the options for the default sampling. `remedy` is the advice to give if the run is interrupted.
    pub fn options(&self, max_rays: Option<u32>, remedy: &'static str) -> RenderOptions {
        let caps = SizeCaps { memory: self.memory, max_rays, max_tile: self.tile };
        RenderOptions { caps, interrupt: signals::interrupt(remedy), ..RenderOptions::default() }
    }
}

#[derive(Args)]
pub(super) struct BatchArg {
    /// The most rays in one batch (n_rays_per_batch). Training takes rays 64 at a time
    #[arg(long, value_name = "N", visible_aliases = ["n_rays_per_batch", "chunk"], help_heading = "Device")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub rays_per_batch: Option<u32>,
}
