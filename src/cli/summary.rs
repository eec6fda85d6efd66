//! The tables that are printed at the end of a run.

use super::columns::{name_of, table};
use crate::backend::QueueCounts;
use crate::logging::on_one_line;
use crate::metrics::Scores;
use crate::report::{Destination, PAGE, RunReport};
use crate::run::{Benchmark, LpipsBenchmark, LpipsTiming};

/// `is_verbose` adds each view's sampling, audit and time, and the devices and their kernels.
pub(super) fn scores(report: &RunReport, destination: Option<&Destination>, is_verbose: bool) -> String {
    let files = destination.map(|destination @ Destination { folder, .. }| match destination.has_page() {
        false => folder.display().to_string(),
        true => format!("{}; open {}", folder.display(), folder.join(PAGE).display()),
    });
    let mut facts = report.facts();
    facts.extend(if is_verbose { report.details() } else { Vec::new() });
    facts.extend(report.note_of_equal_views().map(|note| ("note", note)));
    facts.extend(files.map(|files| ("files", files)));
    let checks = &report.gates.checks;
    facts.extend(checks.iter().map(|check| {
        let [_, limit, value, verdict] = check.cells();
        (check.gate, format!("limit {limit}, value {value}: {verdict}"))
    }));
    facts.extend((!checks.is_empty()).then(|| ("verdict", report.gates.sentence())));

    let has_table = !report.views.is_empty() && (report.mean.is_some() || is_verbose);
    let views = if has_table { views(report, is_verbose) + "\n" } else { String::new() };
    let facts = table(2, facts.into_iter().map(|(name, text)| [name.into(), text]));
    format!("{}\n\n{views}{facts}", on_one_line(&report.about.title()))
}

fn views(report: &RunReport, is_verbose: bool) -> String {
    let is_audited = report.views.iter().any(|view| view.sampled.as_ref().is_some_and(|it| it.audit.is_some()));
    let is_shown =
        [report.has_changes(), is_verbose && report.rendering.is_some(), is_verbose && is_audited, is_verbose];
    let row = |name: String, scores: Vec<String>, others: [String; 4]| {
        let others = others.into_iter().zip(is_shown).filter_map(|(cell, is_shown)| is_shown.then_some(cell));
        Vec::from_iter([name].into_iter().chain(scores).chain(others))
    };
    let metrics = report.metrics();
    let cells = |scores: Option<Scores>| metrics.iter().map(|metric| metric.text(metric.of(&scores))).collect();
    let titles = metrics.iter().map(|&metric| report.title_of(metric)).collect();
    let mut rows = vec![row("view".into(), titles, ["change", "sampling", "audit dB", "seconds"].map(String::from))];
    for view in report.views_to_list() {
        let audit = view.sampled.as_ref().and_then(|sampled| sampled.audit);
        let audit = audit.map(|audit| format!("{:.1}", audit.agreement_db)).unwrap_or_default();
        let others = [view.change_text(), view.sampling(), audit, format!("{:.2}", view.seconds)];
        rows.push(row(view.name.clone(), cells(view.scores), others));
    }
    rows.extend(report.means().into_iter().map(|(name, mean)| row(name, cells(Some(mean)), Default::default())));
    table(1, rows)
}

pub(super) fn timings(benchmark: &Benchmark) -> String {
    let Benchmark { device, kernel, sampling, n_rays, .. } = benchmark;
    let rates = [
        ("rays/s", benchmark.rays_per_second),
        ("samples/s", benchmark.samples_per_second),
        ("GFLOP/s", benchmark.gflops),
        ("evaluations per ray", benchmark.evaluations_per_ray),
        ("of them with colour", benchmark.colour_evaluations_per_ray),
    ];
    let rates = table(1, rates.map(|(name, value)| [name.into(), format!("{value:.1}")]));
    let stages = benchmark.stage_seconds.as_ref().map_or("this adapter has no timestamp queries".into(), |stages| {
        let total: f64 = stages.values().sum();
        let rows = stages.iter().map(|(stage, seconds)| {
            [name_of(stage), format!("{seconds:.4}"), format!("{:.1}%", 100.0 * seconds / total)]
        });
        table(1, [["stage", "seconds", "share"].map(String::from)].into_iter().chain(rows))
    });
    let QueueCounts { submissions, dispatches, idle_waits } = benchmark.queue;
    let queue =
        format!("{submissions} submissions, {dispatches} dispatches, {idle_waits} waits with an empty queue\n\n");
    let queue = if submissions > 0 { &queue } else { "" };
    format!("{device}, kernel {kernel}, {n_rays} rays, {sampling}\n\n{rates}\n{queue}{stages}")
}

pub(super) fn lpips_timings(LpipsBenchmark { device, size: [width, height], networks }: &LpipsBenchmark) -> String {
    let lines = networks.iter().map(|LpipsTiming { network, kernel, seconds, gflops }| {
        format!("\nLPIPS {network}, kernel {kernel}: {seconds:.3} s, {gflops:.1} GFLOP/s")
    });
    format!("{device}, a pair of {width} x {height} images{}", String::from_iter(lines))
}
