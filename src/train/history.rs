//! The entries of a training run's log.

use serde::{Deserialize, Serialize};

use crate::metrics::Estimate;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LogEntry {
    pub step: u32,
    pub seconds: f64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Event {
    /// Each value is a mean over the steps since the last `Training` entry.
    Training { loss: f64, psnr: f64, rays_per_step: f64, samples_per_step: f64 },
    /// The scores are means over the validation views.
    Validation {
        psnr: f64,
        ssim: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        lpips_alex: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        lpips_vgg: Option<f64>,
        peak_bytes: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        estimate: Option<Estimate>,
    },
}
