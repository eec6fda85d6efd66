//! The flags that `Options` offers in Rust and Python: the device, its memory, the sampling and LPIPS.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{ArgAction, Args, value_parser};

use crate::api::DEFAULT_DEVICE;
use crate::backend::Kernel;
use crate::backend::device::{DeviceChoice, SizeCaps};
use crate::caveat;
use crate::cli::signals;
use crate::error::{Error, Result};
use crate::io::import::{Checkpoint, LpipsRequest};
use crate::memory::Memory;
use crate::model::lpips::{Backbone, Backbones, LpipsNetwork};
use crate::render::{PrecisionChoice, RenderOptions, Sampling};
use crate::report::{Destination, Output, Reporting};

#[derive(Args, Clone)]
#[command(next_help_heading = "Device")]
pub(in crate::cli) struct DeviceArgs {
    /// auto (gpu, else cpu), gpu, software, cpu, or an index or part of a name from `raybatch devices`. With a list
    /// (0,1) or all, eval and render divide the views among the devices
    #[arg(long, default_value = DEFAULT_DEVICE)]
    pub device: DeviceChoice,
    /// The memory limit for each device: 64MiB, 2G, 500MB, or a share of the free memory [default: 50%]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,
    /// The largest side, in pixels, of the tiles in which normals and SSIM are computed [default: 512]. If
    /// given, it also limits the width of LPIPS's strips
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    tile: Option<u32>,
}

impl DeviceArgs {
    /// Returns the options for the default sampling. `remedy` is the advice to give if the run is interrupted.
    pub fn options(&self, max_rays: Option<u32>, remedy: &'static str) -> RenderOptions {
        let caps = SizeCaps { memory: self.memory, max_rays, max_tile: self.tile };
        RenderOptions { caps, interrupt: signals::interrupt(remedy), ..RenderOptions::default() }
    }
}

#[derive(Args, Clone)]
pub(super) struct BatchArg {
    /// The most rays in one batch (n_rays_per_batch). Training takes rays 64 at a time
    #[arg(long, value_name = "N", visible_aliases = ["n_rays_per_batch", "chunk"], help_heading = "Device")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub rays_per_batch: Option<u32>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Speed")]
pub(in crate::cli) struct SpeedArgs {
    /// Evaluate every sample and every colour, as the model's original code does. By default a ray ends once it is opaque
    #[arg(long, overrides_with = "fast")]
    exact: bool,
    /// For previews: skip the space that probes find empty, and merge close samples. It can lose floaters
    #[arg(long, overrides_with = "exact")]
    fast: bool,
    /// The network's narrowest precision. It changes pixels only with --fast or --exact; auto is f32 with --exact
    #[arg(long, value_enum, default_value_t)]
    precision: PrecisionChoice,
    /// Use this MLP kernel; `raybatch devices` lists them
    #[arg(long, value_name = "NAME", hide_possible_values = true)]
    kernel: Option<Kernel>,
    /// Never use these kernels
    #[arg(long, value_name = "LIST", value_delimiter = ',', action = ArgAction::Set, hide_possible_values = true)]
    disable: Vec<Kernel>,
    /// Neither read nor write the cache of --fast's occupancy grids, and of the choice of a GPU's kernel
    #[arg(long)]
    no_cache: bool,
}

impl SpeedArgs {
    pub fn apply(&self, options: RenderOptions) -> RenderOptions {
        let Self { exact, fast, precision, kernel, no_cache, .. } = *self;
        let (sampling, disabled) = (Sampling::of_flags(exact, fast), self.disable.clone());
        RenderOptions { sampling, precision, kernel, disabled, use_cache: !no_cache, ..options }
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "LPIPS")]
pub(in crate::cli) struct LpipsArgs {
    /// Add LPIPS: alex, vgg, both as alex,vgg, or none [default: alex under the protocol nerfstudio and vgg under 3dgs,
    /// if the weights are found; else none]
    #[arg(long, value_name = "NETS")]
    lpips: Option<Backbones>,
    /// A backbone or linear layers; may be repeated [default: a nerfstudio checkpoint's own AlexNet, else the caches of
    /// torchvision and Hugging Face]
    #[arg(long, value_name = "FILE")]
    lpips_weights: Vec<PathBuf>,
}

impl LpipsArgs {
    pub fn check_with_estimate(&self, is_estimate: bool) -> Result<()> {
        if is_estimate && self.lpips.as_ref().is_some_and(|chosen| !chosen.0.is_empty()) {
            return Err(Error::usage("LPIPS needs whole views, and --estimate samples them", "leave out one of them"));
        }
        Ok(())
    }

    /// `frame` is the greatest width and height of the images, if they are known yet. `reporting` gets the networks'
    /// caveats, and its gates must be able to judge them.
    pub fn load(
        &self,
        reporting: &mut Reporting,
        of_protocol: Option<Backbone>,
        checkpoint: Option<&Checkpoint>,
        frame: Option<[u32; 2]>,
        destination: &Destination,
    ) -> Result<Vec<Arc<LpipsNetwork>>> {
        let request = LpipsRequest { chosen: self.lpips.clone(), files: self.lpips_weights.clone() };
        let (networks, caveats) = caveat::try_collect(|| request.load(of_protocol, checkpoint, frame))?;
        reporting.caveats.extend(caveats);
        reporting.gates.is_without_lpips = self.lpips.is_some() && networks.is_empty();
        reporting.gates.check_lpips(&LpipsNetwork::hashes(&networks))?;
        if networks.is_empty() && destination.outputs.contains(&Output::LpipsMap) {
            return Err(Error::usage("lpips_map needs a network", "pass --lpips vgg, or pass --lpips alex"));
        }
        Ok(networks)
    }
}
