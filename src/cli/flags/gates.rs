//! The scores that a run must reach, and `--estimate`, which samples until it is clear of them.

use std::path::PathBuf;

use clap::Args;

use super::values;
use crate::error::{Error, Result};
use crate::metrics::EstimateGoal;
use crate::report::{Baseline, Destination, FileLayout, Gates, Metric, Reporting, junit};

#[derive(Args, Clone)]
#[command(next_help_heading = "Gates")]
pub(in crate::cli) struct GateArgs {
    /// Exit with 3 if the mean PSNR is below this
    #[arg(long, value_name = "DB", value_parser = values::finite, allow_negative_numbers = true)]
    min_psnr: Option<f64>,
    /// Exit with 3 if the mean SSIM is below this
    #[arg(long, value_name = "X", value_parser = values::finite, allow_negative_numbers = true)]
    min_ssim: Option<f64>,
    /// Exit with 3 if the mean LPIPS, by any network that is used, is above this
    #[arg(long, value_name = "X", value_parser = values::finite)]
    max_lpips: Option<f64>,
    /// Exit with 3 if any view's PSNR has dropped, or its LPIPS has risen, since this earlier report.json
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// How far a view's PSNR may drop below the baseline's [default: 0.1]
    #[arg(long, value_name = "DB", value_parser = values::finite)]
    max_drop: Option<f64>,
    /// How far a view's LPIPS may rise above the baseline's [default: 0.002]
    #[arg(long, value_name = "X", value_parser = values::finite)]
    max_lpips_rise: Option<f64>,
    /// Write the gates as a JUnit file, for a CI system to show
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Fail if an image is missing, instead of scoring the rest
    #[arg(long)]
    pub strict: bool,
}

impl GateArgs {
    /// Refuses flags that cannot work, and makes way for the JUnit file.
    pub fn prepare(&self) -> Result<()> {
        self.junit.as_deref().map(junit::prepare).transpose()?;
        let margins = [("--max-drop", self.max_drop), ("--max-lpips-rise", self.max_lpips_rise)];
        if let Some((flag, _)) = margins.iter().find(|(_, margin)| margin.is_some() && self.baseline.is_none()) {
            return Err(Error::usage(format!("{flag} needs a baseline"), "pass --baseline report.json"));
        }
        Ok(())
    }

    /// Adds the gates to `reporting`, and reads the baseline before the work starts.
    /// `is_subset` says that views were left out on purpose.
    pub fn open(&self, reporting: Reporting, destination: Option<&Destination>, is_subset: bool) -> Result<Reporting> {
        self.prepare()?;
        let baseline = self.baseline.as_deref().map(|path| Baseline::read(path, destination)).transpose()?;
        let limits = [(Metric::PSNR, self.min_psnr), (Metric::SSIM, self.min_ssim)];
        let limits = limits.into_iter().filter_map(|(metric, limit)| Some((metric, limit?))).collect();
        let Self { max_lpips, max_lpips_rise, .. } = *self;
        let max_drop = self.max_drop.unwrap_or(0.1);
        let gates = Gates { limits, baseline, max_drop, max_lpips, max_lpips_rise, is_subset, is_without_lpips: false };
        Ok(Reporting { gates, junit: self.junit.clone(), ..reporting })
    }
}

#[derive(Args, Clone)]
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
        let layout = (destination.layout == FileLayout::Mipnerf).then_some("--layout mipnerf");
        if let Some(flag) =
            gates.min_ssim.map(|_| "--min-ssim").or(gates.baseline.as_ref().map(|_| "--baseline")).or(layout)
        {
            let cause = format!("{flag} needs every pixel, and --estimate gives only the mean PSNR");
            return Err(Error::usage(cause, "leave out one of the two"));
        }
        // This is not an error, because a scene file may list outputs for the runs that are not estimates.
        if has_outputs {
            log::warn!("an estimate writes no pictures, so --outputs is ignored");
        }
        *destination = destination.without_pictures();
        Ok(Some(EstimateGoal { margin_db, seed, min_psnr: gates.min_psnr }))
    }
}
