//! The scores that a run must reach.

use std::path::PathBuf;

use clap::Args;

use super::values;
use crate::cli::{DONE, THRESHOLD_MISSED};
use crate::error::{Error, Result};
use crate::report::{Baseline, Destination, RunReport};

#[derive(Args)]
#[command(next_help_heading = "Gates")]
pub(in crate::cli) struct GateArgs {
    /// Exit with 3 if the mean PSNR is below this
    #[arg(long, value_name = "DB", value_parser = values::finite, allow_negative_numbers = true)]
    min_psnr: Option<f64>,
    /// Exit with 3 if the mean SSIM is below this
    #[arg(long, value_name = "X", value_parser = values::finite, allow_negative_numbers = true)]
    min_ssim: Option<f64>,
    /// Exit with 3 if any view's PSNR has dropped since this earlier report.json
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How far a view's PSNR may drop below the baseline's [default: 0.1]
    #[arg(long, value_name = "DB", value_parser = values::finite)]
    max_drop: Option<f64>,
    /// Fail if an image is missing, instead of scoring the rest
    #[arg(long)]
    pub strict: bool,
}

pub(in crate::cli) struct Gates<'a> {
    args: &'a GateArgs,
    baseline: Option<Baseline>,
    is_subset: bool,
}

impl GateArgs {
    pub fn is_any_set(&self) -> bool {
        self.min_psnr.is_some() || self.min_ssim.is_some() || self.baseline.is_some()
    }

    /// Reads the baseline before the work starts. `is_subset` says that views were left out on purpose.
    pub fn open(&self, destination: Option<&Destination>, is_subset: bool) -> Result<Gates<'_>> {
        if self.max_drop.is_some() && self.baseline.is_none() {
            return Err(Error::usage("--max-drop needs a baseline", "pass --baseline report.json"));
        }
        let baseline = self.baseline.as_deref().map(|path| Baseline::read(path, destination)).transpose()?;
        Ok(Gates { args: self, baseline, is_subset })
    }
}

impl Gates<'_> {
    pub fn baseline(&self) -> Option<&Baseline> {
        self.baseline.as_ref()
    }

    /// Logs each missed threshold. A score that does not exist counts as a miss.
    pub fn exit_code(&self, report: &RunReport) -> u8 {
        let max_drop = self.args.max_drop.unwrap_or(0.1);
        let regressions = self.baseline.as_ref().map(|it| it.regressions(report, max_drop, self.is_subset));
        let mut misses = regressions.unwrap_or_default();
        let means = [
            ("PSNR", report.mean_finite_psnr().or(report.mean.map(|mean| mean.psnr.0)), self.args.min_psnr),
            ("SSIM", report.mean.and_then(|mean| mean.ssim), self.args.min_ssim),
        ];
        for (name, mean, least) in means {
            if let Some(least) = least.filter(|&least| mean.is_none_or(|mean| mean < least)) {
                let mean = mean.map_or("undefined".into(), |mean| format!("{mean:.4}"));
                misses.push(format!("the mean {name} is {mean}, and {least} is required"));
            }
        }
        misses.iter().for_each(|miss| log::error!("{miss}"));
        if misses.is_empty() { DONE } else { THRESHOLD_MISSED }
    }
}
