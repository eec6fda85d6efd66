//! `--estimate`, and the flags that it rules out.

use clap::Args;

use super::{GateArgs, values};
use crate::error::{Error, Result};
use crate::metrics::EstimateGoal;
use crate::report::{Destination, FileLayout};

#[derive(Args)]
pub(in crate::cli) struct EstimateArg {
    /// Estimate the mean PSNR from a sample of the pixels, to within DB at 95%. It gives no other score and no pictures
    #[arg(long, value_name = "DB", value_parser = values::positive)]
    estimate: Option<f64>,
}

impl EstimateArg {
    /// Takes the pictures out of `destination` if the run is an estimate. `has_outputs` says that the user listed some.
    pub fn goal(
        &self,
        seed: u64,
        gates: &GateArgs,
        has_outputs: bool,
        destination: &mut Destination,
    ) -> Result<Option<EstimateGoal>> {
        let Some(margin_db) = self.estimate else { return Ok(None) };
        let others = [("--layout mipnerf", destination.layout == FileLayout::Mipnerf)];
        if let Some((flag, _)) = gates.beyond_mean_psnr().into_iter().chain(others).find(|(_, is_given)| *is_given) {
            let cause = format!("{flag} needs every pixel, and --estimate gives only the mean PSNR");
            return Err(Error::usage(cause, "leave out one of the two"));
        }
        // This is no error, because a scene file may list outputs for the runs that are not estimates.
        if has_outputs {
            log::warn!("an estimate writes no pictures, so --outputs is ignored");
        }
        *destination = destination.without_pictures();
        Ok(Some(EstimateGoal { margin_db, seed, min_psnr: gates.min_psnr }))
    }
}
