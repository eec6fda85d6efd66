//! `report.html`: the page in `assets/report`, with its style, scripts and data inside it.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Metric, RunReport};
use crate::metrics::turbo;

const SCRIPT: &str = concat!(
    include_str!("../../assets/report/summary.js"),
    include_str!("../../assets/report/viewer.js"),
    include_str!("../../assets/report/layers.js"),
    include_str!("../../assets/report/views.js"),
);
/// The page interpolates between this many colours of a scale.
const N_COLOURS: usize = 33;

/// `pictures` maps each output to the pattern of its files, relative to the page. `curves` is an SVG, or is empty.
pub(super) fn html(report: &RunReport, pictures: BTreeMap<String, String>, curves: &str) -> String {
    let scale = |colour: fn(f32) -> [u8; 3]| {
        Vec::from_iter((0..N_COLOURS).map(|index| colour(index as f32 / (N_COLOURS - 1) as f32)))
    };
    let scales = report.mean_per_scale.iter().map(|scale| (scale.name(), Metric::phrases(&scale.scores).join(", ")));
    let data = json!({
        "report": report,
        "pictures": pictures,
        "title": report.about.title(),
        "headline": report.estimated_psnr().map_or_else(|| Metric::phrases(&report.finite_mean()), |score| vec![score]),
        "scales": Vec::from_iter(scales),
        "verdict": report.gates.sentence(),
        "gates": Vec::from_iter(report.gates.checks.iter().map(|check| check.cells())),
        "facts": report.facts(),
        "details": report.details(),
        "notes": report.notes(),
        "metrics": report.metrics(),
        "colours": {"depth": scale(turbo), "error": scale(error_colour)},
    });
    // The data goes in last and with `<` escaped, so that no view's name can close the script or match a placeholder.
    include_str!("../../assets/report/page.html")
        .replace("/* style */", include_str!("../../assets/report/page.css"))
        .replace("/* script */", SCRIPT)
        .replace("<!-- curves -->", curves)
        .replace("/* data */", &data.to_string().replace('<', "\\u003c"))
}

/// The colour of an error that is this share of its scale, on the page and in figures.
pub(super) fn error_colour(share: f32) -> [u8; 3] {
    colorous::INFERNO.eval_continuous(share.into()).into_array()
}
