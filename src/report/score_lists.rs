//! A report's scores as text for other programs: CSV, and mip-NeRF's two lists.

use super::{Metric, RunReport, ViewReport, markup};

pub(super) fn csv(report: &RunReport) -> String {
    let others = Vec::from_iter(report.metrics().into_iter().filter(|it| ![Metric::PSNR, Metric::SSIM].contains(it)));
    let row = |view: &ViewReport| {
        let text = |score: Option<f64>| score.map(|score| score.to_string()).unwrap_or_default();
        let [psnr, ssim] = numbers(view).map(text);
        let (name, sampling) = (markup::spreadsheet(&view.name).replace('"', "\"\""), view.sampling());
        let interval = view.estimate.map(|it| format!(",{},{}", it.psnr_low, it.psnr_high)).unwrap_or_default();
        let others: String = others.iter().map(|metric| format!(",{}", text(metric.of(&view.scores)))).collect();
        format!(
            "\"{name}\",{psnr},{ssim},{sampling},{},{},{:.3}{interval}{others}\n",
            view.width, view.height, view.seconds
        )
    };
    let interval = if report.estimate.is_some() { ",psnr_low,psnr_high" } else { "" };
    let others: String = others.iter().map(|metric| format!(",{}", metric.key)).collect();
    format!("view,psnr,ssim,sampling,width,height,seconds{interval}{others}\n")
        + &report.views.iter().map(row).collect::<String>()
}

/// Returns the list of PSNR and the list of SSIM.
pub(super) fn mipnerf_lists(report: &RunReport) -> [String; 2] {
    [0, 1].map(|score| {
        let text = |view| numbers(view)[score].map_or("nan".into(), |value| value.to_string());
        report.views.iter().map(text).collect::<Vec<_>>().join(" ")
    })
}

fn numbers(view: &ViewReport) -> [Option<f64>; 2] {
    [view.scores.map(|scores| scores.psnr.0), view.scores.and_then(|scores| scores.ssim)]
}
