//! A report's scores as text for other programs: CSV, Markdown, and mip-NeRF's two lists.

use std::collections::BTreeSet;

use super::{Rendering, RunIdentity, RunReport, ViewReport};
use crate::metrics::Scores;

pub(super) fn csv(report: &RunReport) -> String {
    let row = |view: &ViewReport| {
        // A spreadsheet would run a name that starts like a formula.
        let guard = if view.name.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        let [psnr, ssim] = numbers(view).map(|score| score.map(|score| score.to_string()).unwrap_or_default());
        let (name, sampling) = (view.name.replace('"', "\"\""), view.sampling());
        format!("\"{guard}{name}\",{psnr},{ssim},{sampling},{},{},{:.3}\n", view.width, view.height, view.seconds)
    };
    "view,psnr,ssim,sampling,width,height,seconds\n".to_owned() + &report.views.iter().map(row).collect::<String>()
}

pub(super) fn markdown(report: &RunReport) -> String {
    let row = |name: String, scores: Option<Scores>, sampling: String| {
        let [psnr, ssim] = scores.map(Scores::cells).unwrap_or_default();
        format!("| {name} | {psnr} | {ssim} | {sampling} |\n")
    };
    let (scoring, [red, green, blue]) = report.scored_by();
    let views = report.rendering.as_ref().map(|Rendering { run: RunIdentity { protocol, .. }, .. }| {
        let crop = if protocol.crop.is_some() { ", cropped" } else { "" };
        format!("; {} views at downscale {}{crop}", protocol.split, protocol.downscale)
    });
    let views = views.unwrap_or_default() + &report.shard().map(|shard| format!(", shard {shard}")).unwrap_or_default();
    let names = report.devices().iter().map(|device| &device.info).chain([&report.device]);
    let device = Vec::from_iter(names.map(|info| escaped(&info.name)).collect::<BTreeSet<_>>()).join(" and ");
    let mut text = format!("Protocol {scoring}, background {red}, {green}, {blue}{views}; on {device}.\n\n");
    let skipped = (!report.skipped.is_empty()).then(|| format!("not scored: {}", report.skipped.join(", ")));
    text.extend(report.warnings.iter().chain(&skipped).map(|warning| format!("**Warning:** {}\n\n", escaped(warning))));
    text += "| view | PSNR | SSIM | sampling |\n| --- | ---: | ---: | --- |\n";
    text += &row("**mean**".into(), report.mean, report.sampling());
    for scale in &report.mean_per_scale {
        text += &row(format!("**{}**", scale.name()), Some(scale.scores), report.sampling());
    }
    text.extend(report.views.iter().map(|view| row(escaped(&view.name), view.scores, view.sampling())));
    text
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

fn escaped(text: &str) -> String {
    let character = |c: char| match c {
        _ if c.is_control() => " ".to_owned(),
        _ if c.is_ascii_punctuation() => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(character).collect()
}
