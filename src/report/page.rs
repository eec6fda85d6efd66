//! `report.html`: the page in `assets/report`, with its style, script and data inside it.

use super::{Destination, RunReport, curves};
use crate::train::LogEntry;

pub(super) fn html(report: &RunReport, destination: &Destination, history: &[LogEntry]) -> String {
    let data = serde_json::json!({"report": report, "pictures": destination.pictures()});
    let curves = if history.is_empty() { String::new() } else { curves::svg(history) };
    // The data goes in last and with `<` escaped, so that no view's name can close the script or match a placeholder.
    include_str!("../../assets/report/page.html")
        .replace("/* style */", include_str!("../../assets/report/page.css"))
        .replace("/* script */", include_str!("../../assets/report/page.js"))
        .replace("<!-- curves -->", &curves)
        .replace("/* data */", &data.to_string().replace('<', "\\u003c"))
}
