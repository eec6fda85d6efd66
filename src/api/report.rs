//! The result of an evaluation.

use crate::report;

/// The scores of a dataset's views.
#[derive(Debug)]
pub struct Report(pub(super) report::RunReport);

impl Report {
    /// The mean of the views' PSNR, in dB.
    pub fn psnr(&self) -> f64 {
        self.0.mean.map_or(f64::NAN, |mean| mean.psnr.0)
    }

    /// The mean of the views' SSIM. `None` if they are too small for it, or the protocol has none.
    pub fn ssim(&self) -> Option<f64> {
        self.0.mean?.ssim
    }

    /// The mean of the views' LPIPS by the network `alex` or `vgg`. `None` if it was not used, or they are too small.
    pub fn lpips(&self, network: &str) -> Option<f64> {
        self.0.mean?.all_lpips().find(|(it, _)| it.to_string().eq_ignore_ascii_case(network)).map(|(_, mean)| mean)
    }

    /// Each view's name, PSNR and SSIM.
    pub fn views(&self) -> impl Iterator<Item = (&str, f64, Option<f64>)> {
        self.0.views.iter().filter_map(|view| view.scores.map(|it| (view.name.as_str(), it.psnr.0, it.ssim)))
    }

    /// The warnings that may affect the scores, such as a setting that had to be guessed. Each is a sentence.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.0.warnings.iter().map(|caveat| caveat.as_str())
    }

    /// The whole of `report.json`, including the protocol, devices, memory and times.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(&self.0).unwrap_or_default()
    }
}
