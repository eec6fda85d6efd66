//! The pages: `report.html` and the viewer. Each holds its style, scripts and data, and they share `assets/pages`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::curves::{Panel, svg};
use super::{Metric, RunReport};
use crate::metrics::turbo;

/// Joins files of `assets`.
macro_rules! assets {
    ($($file:literal),*) => { concat!($(include_str!(concat!("../../assets/", $file))),*) };
}

/// The page interpolates between this many colours of a scale.
const N_COLOURS: usize = 33;

/// `pictures` maps each output to the pattern of its files, relative to the page.
pub(super) fn html(report: &RunReport, pictures: BTreeMap<String, String>, curves: &[Panel]) -> String {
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
    });
    // Each panel is a picture of its own, so that a narrow screen can stack them.
    let page = assets!("report/page.html").replace("<!-- curves -->", &String::from_iter(curves.chunks(1).map(svg)));
    let script = assets!("report/summary.js", "report/panes.js", "report/layers.js", "report/views.js");
    fill(&page, assets!("report/page.css"), script, data)
}

#[cfg(feature = "cli")]
pub(crate) fn viewer_page() -> String {
    let script = assets!(
        "viewer/camera.js",
        "viewer/state.js",
        "viewer/server.js",
        "viewer/overlay.js",
        "viewer/controls.js",
        "viewer/panel.js"
    );
    fill(assets!("viewer/page.html"), assets!("viewer/page.css"), script, json!({}))
}

fn fill(page: &str, style: &str, script: &str, mut data: Value) -> String {
    let scale = |colour: fn(f32) -> [u8; 3]| {
        Vec::from_iter((0..N_COLOURS).map(|index| colour(index as f32 / (N_COLOURS - 1) as f32)))
    };
    data["colours"] = json!({"depth": scale(turbo), "error": scale(error_colour)});
    // The data goes in last and with `<` escaped, so that no view's name can close the script or match a placeholder.
    page.replace("/* style */", &[assets!("pages/shared.css"), style].concat())
        .replace("/* script */", &[assets!("pages/dom.js", "pages/legend.js"), script].concat())
        .replace("<!-- legend -->", assets!("pages/legend.html"))
        .replace("/* data */", &data.to_string().replace('<', "\\u003c"))
}

/// The colour of an error that is this share of its scale, on the page and in figures.
pub(super) fn error_colour(share: f32) -> [u8; 3] {
    colorous::INFERNO.eval_continuous(share.into()).into_array()
}
