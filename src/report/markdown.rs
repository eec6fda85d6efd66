//! `scores.md`, which suits a pull request or a CI job's summary.

use super::markup::{markdown, markdown_code, markdown_table};
use super::{RunReport, ViewReport};
use crate::metrics::Scores;

pub(super) fn scores(report: &RunReport) -> String {
    let mut parts = vec![format!("# {}\n", markdown(&report.about.title()))];
    let checks = &report.gates.checks;
    if !checks.is_empty() {
        let heading = ["gate", "limit", "value", "verdict"].map(String::from);
        parts.push(format!("**Verdict: {}**\n", report.gates.sentence()));
        parts.push(markdown_table([heading].into_iter().chain(checks.iter().map(|it| it.cells())).map(Vec::from)));
    }
    let misses = checks.iter().flat_map(|check| &check.misses);
    parts.push(misses.map(|miss| format!("- {}\n", markdown(miss))).collect());
    parts.extend(report.notes().iter().map(|note| format!("**Warning:** {}\n", markdown(note))));

    let devices = report.details().into_iter().filter(|(name, _)| *name == "device");
    let line = |(name, text): (&str, String)| {
        format!("- {name}: {}\n", if name == "command" { markdown_code(&text) } else { markdown(&text) })
    };
    parts.push(report.facts().into_iter().chain(devices).map(line).collect());
    parts.push(table(report));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

fn table(report: &RunReport) -> String {
    let (metrics, has_changes, is_rendered) = (report.metrics(), report.has_changes(), report.rendering.is_some());
    let row = |name: String, scores: Vec<String>, change: String, sampling: String| {
        let optional = [has_changes.then_some(change), is_rendered.then_some(sampling)];
        Vec::from_iter([name].into_iter().chain(scores).chain(optional.into_iter().flatten()))
    };
    let cells = |scores: Option<Scores>| metrics.iter().map(|metric| metric.text(metric.of(&scores))).collect();
    let of_mean = |(name, mean)| row(format!("**{name}**"), cells(Some(mean)), String::new(), report.sampling());
    let of_view =
        |view: &ViewReport| row(markdown(&view.name), cells(view.scores), view.change_text(), view.sampling());
    let titles = metrics.iter().map(|&metric| report.title_of(metric)).collect();
    let heading = row("view".into(), titles, "PSNR change".into(), "sampling".into());
    let means = report.means().into_iter().rev().map(of_mean);
    markdown_table([heading].into_iter().chain(means).chain(report.views_to_list().into_iter().map(of_view)))
}
