//! The device, and the caps on what it holds.

use clap::{Args, value_parser};

use crate::backend::device::{DeviceChoice, SizeCaps};
use crate::memory::Memory;

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub(in crate::cli) struct DeviceArgs {
    /// auto (gpu, else cpu), gpu, software, cpu, or an adapter's index or part of its name. A list (0,1), or all, shares the views
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
    /// Cap on everything held on each device: 64MiB, 2G, 500MB, or a share of what is free [default: 50%]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,
    /// Upper bound on a tile's side, for normals and SSIM [default: 512]
    #[arg(long, value_name = "N", alias = "tile-size", value_parser = value_parser!(u32).range(1..))]
    tile: Option<u32>,
}

impl DeviceArgs {
    pub fn caps(&self) -> SizeCaps {
        SizeCaps { memory: self.memory, max_rays: None, max_tile: self.tile }
    }
}
