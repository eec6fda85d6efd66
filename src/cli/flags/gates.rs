//! The scores that a run must reach.

use std::path::PathBuf;

use clap::Args;

use super::values;
use crate::error::{Error, Result};
use crate::report::{Baseline, Destination, Gates, Metric, Reporting, junit};

#[derive(Args)]
#[command(next_help_heading = "Gates")]
pub(in crate::cli) struct GateArgs {
    /// Exit with 3 if the mean PSNR is below this
    #[arg(long, value_name = "DB", value_parser = values::finite, allow_negative_numbers = true)]
    pub min_psnr: Option<f64>,
    /// Exit with 3 if the mean SSIM is below this
    #[arg(long, value_name = "X", value_parser = values::finite, allow_negative_numbers = true)]
    min_ssim: Option<f64>,
    /// Exit with 3 if the mean LPIPS, by any network that is used, is above this
    #[arg(long, value_name = "X", value_parser = values::finite)]
    max_lpips: Option<f64>,
    /// Exit with 3 if any view's PSNR has dropped, or its LPIPS has risen, since this earlier report.json
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How far a view's PSNR may drop below the baseline's [default: 0.1]
    #[arg(long, value_name = "DB", value_parser = values::finite)]
    max_drop: Option<f64>,
    /// How far a view's LPIPS may rise above the baseline's [default: 0.002]
    #[arg(long, value_name = "X", value_parser = values::finite)]
    max_lpips_rise: Option<f64>,
    /// Write the gates as a JUnit file, for a CI system to show
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Fail if an image is missing, instead of scoring the rest
    #[arg(long)]
    pub strict: bool,
}

impl GateArgs {
    /// The gates that need more than the mean PSNR, and whether each is set.
    pub fn beyond_mean_psnr(&self) -> [(&'static str, bool); 2] {
        [("--min-ssim", self.min_ssim.is_some()), ("--baseline", self.baseline.is_some())]
    }

    /// Adds the gates to `reporting`, and reads the baseline before the work starts.
    /// `is_subset` says that views were left out on purpose.
    pub fn open(&self, reporting: Reporting, destination: Option<&Destination>, is_subset: bool) -> Result<Reporting> {
        self.junit.as_deref().map(junit::prepare).transpose()?;
        if self.max_drop.is_some() && self.baseline.is_none() {
            return Err(Error::usage("--max-drop needs a baseline", "pass --baseline report.json"));
        }
        if self.max_lpips_rise.is_some() && self.baseline.is_none() {
            return Err(Error::usage("--max-lpips-rise needs a baseline", "pass --baseline report.json"));
        }
        let baseline = self.baseline.as_deref().map(|path| Baseline::read(path, destination)).transpose()?;
        let limits = [(Metric::PSNR, self.min_psnr), (Metric::SSIM, self.min_ssim)];
        let limits = limits.into_iter().filter_map(|(metric, limit)| Some((metric, limit?))).collect();
        let Self { max_lpips, max_lpips_rise, .. } = *self;
        let max_drop = self.max_drop.unwrap_or(0.1);
        let gates = Gates { limits, baseline, max_drop, max_lpips, max_lpips_rise, is_subset, is_without_lpips: false };
        Ok(Reporting { gates, junit: self.junit.clone(), ..reporting })
    }
}
