//! Which networks LPIPS uses, and where their weights are.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use crate::caveat;
use crate::error::{Error, Result};
use crate::io::import::{Checkpoint, LpipsRequest};
use crate::model::lpips::{Backbone, Backbones, LpipsNetwork};
use crate::report::{Destination, Output, Reporting};

#[derive(Args)]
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
            return Err(Error::usage(
                "LPIPS needs whole views, and --estimate samples them",
                "leave out one of the two",
            ));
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
        let (networks, caveats) = caveat::collect(|| request.load(of_protocol, checkpoint, frame));
        let networks = networks?;
        reporting.caveats.extend(caveats);
        reporting.gates.is_without_lpips = self.lpips.is_some() && networks.is_empty();
        reporting.gates.check_lpips(&LpipsNetwork::hashes(&networks))?;
        if networks.is_empty() && destination.outputs.contains(&Output::LpipsMap) {
            return Err(Error::usage("lpips_map needs a network", "pass --lpips vgg, or pass --lpips alex"));
        }
        Ok(networks)
    }
}
