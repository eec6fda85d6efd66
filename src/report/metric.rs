//! The scores that reports show, and how each is written.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::metrics::Decibels;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Metric {
    /// The score's key in `report.json`.
    pub key: &'static str,
    pub title: &'static str,
    /// The number of decimals that are shown.
    pub digits: usize,
    pub is_higher_better: bool,
    /// The flag that sets a limit on the score's mean, if there is one.
    #[serde(skip)]
    pub gate: &'static str,
}

impl Metric {
    pub const PSNR: Self = Self { key: "psnr", title: "PSNR", digits: 2, is_higher_better: true, gate: "min-psnr" };
    pub const SSIM: Self = Self { key: "ssim", title: "SSIM", digits: 4, is_higher_better: true, gate: "min-ssim" };
    pub const LPIPS_ALEX: Self =
        Self { key: "lpips_alex", title: "LPIPS (AlexNet)", digits: 4, is_higher_better: false, gate: "max-lpips" };
    pub const LPIPS_VGG: Self = Self { key: "lpips_vgg", title: "LPIPS (VGG)", ..Self::LPIPS_ALEX };
    pub const PSNR_CC: Self = Self { key: "psnr_cc", title: "PSNR (cc)", gate: "", ..Self::PSNR };
    pub const SSIM_CC: Self = Self { key: "ssim_cc", title: "SSIM (cc)", gate: "", ..Self::SSIM };
    pub const ALL: [Self; 6] =
        [Self::PSNR, Self::SSIM, Self::PSNR_CC, Self::SSIM_CC, Self::LPIPS_ALEX, Self::LPIPS_VGG];

    /// Takes this score from anything that is written as `report.json` writes scores.
    pub fn of(self, scores: &impl Serialize) -> Option<f64> {
        Self::number(&serde_json::json!(scores)[self.key])
    }

    /// Reads a score, which may be `"inf"`.
    pub fn number(value: &Value) -> Option<f64> {
        Decibels::deserialize(value).ok().map(|score| score.0)
    }

    pub fn is_better(self, value: f64, other: f64) -> bool {
        if self.is_higher_better { value > other } else { value < other }
    }

    pub fn text(self, value: Option<f64>) -> String {
        value.map_or("-".into(), |value| format!("{value:.*}", self.digits))
    }

    /// Words each score that `scores` has, such as `35.93 dB` and `SSIM 0.9812`.
    pub fn phrases(scores: &impl Serialize) -> Vec<String> {
        let phrase = |metric: Self| {
            let text = metric.text(Some(metric.of(scores)?));
            Some(if metric == Self::PSNR { format!("{text} dB") } else { format!("{} {text}", metric.title) })
        };
        Self::ALL.into_iter().filter_map(phrase).collect()
    }
}
