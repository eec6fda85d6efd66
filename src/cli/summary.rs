//! The tables that are printed at the end of a run.

use super::table::{name_of, table};
use crate::memory::Bytes;
use crate::metrics::Scores;
use crate::report::{DeviceReport, MemoryReport, RunReport, TrainingReport};
use crate::run::Benchmark;

pub(super) fn scores(report: &RunReport) -> String {
    let is_audited = report.views.iter().any(|view| view.sampled.as_ref().is_some_and(|it| it.audit.is_some()));
    let title = |is_shown: bool, title: &str| if is_shown { title.to_owned() } else { String::new() };
    let [psnr, ssim] = ["PSNR", "SSIM"].map(|name| title(report.mean.is_some(), name));
    let sampling = title(report.rendering.is_some(), "sampling");
    let mut rows = vec![["view".into(), sampling, psnr, ssim, title(is_audited, "audit dB"), "seconds".into()]];
    for view in &report.views {
        let [psnr, ssim] = view.scores.map(Scores::cells).unwrap_or_default();
        let audit = view.sampled.as_ref().and_then(|sampled| sampled.audit);
        let audit = audit.map(|audit| format!("{:.1}", audit.agreement_db)).unwrap_or_default();
        rows.push([view.name.clone(), view.sampling(), psnr, ssim, audit, format!("{:.2}", view.seconds)]);
    }
    let scales = report.mean_per_scale.iter().map(|scale| (scale.name(), scale.scores));
    for (name, scores) in scales.chain(report.mean.map(|mean| ("mean".into(), mean))) {
        let [psnr, ssim] = scores.cells();
        rows.push([name, report.sampling(), psnr, ssim, String::new(), String::new()]);
    }

    let mut text = if report.views.is_empty() { String::new() } else { table(2, rows) + "\n" };
    if report.mean.is_some() {
        let (scoring, [red, green, blue]) = report.scored_by();
        text += &format!("protocol {scoring}, background {red},{green},{blue}\n");
    }
    if let Some((shard, rendering)) = report.shard().zip(report.rendering.as_ref()) {
        text += &format!("shard {shard}: {} of {} views\n", report.views.len(), rendering.run.n_views);
    }
    if let Some(TrainingReport { steps, seconds, samples_per_second, n_parameters, views, .. }) = &report.training {
        text += &format!("{steps} steps on {} views in {seconds:.0} s, ", views.len());
        text += &format!("{samples_per_second:.0} samples/s, {n_parameters} parameters\n");
    }
    let rate = report.rendering.as_ref().map(|rendering| format!("{:.0} rays/s", rendering.rays_per_second));
    if let devices @ [_, _, ..] = report.devices() {
        for DeviceReport { label, kernel, n_views, memory, failure, .. } in devices {
            let total = report.views.len();
            let end = if failure.is_some() { ", then failed" } else { "" };
            text += &format!("{label}, kernel {kernel}: {n_views} of {total} views{end}; {}\n", memory_use(memory));
        }
        return text + &rate.unwrap_or_default();
    }
    text += &report.device.to_string();
    if let Some((rendering, rate)) = report.rendering.as_ref().zip(rate) {
        text += &format!(", kernel {}, {rate}", rendering.run.protocol.kernel);
    }
    format!("{text}\n{}", memory_use(&report.memory))
}

fn memory_use(memory: &MemoryReport) -> String {
    let size = match memory.n_rays_per_batch {
        0 => format!("tiles of {} pixels a side", memory.tile_size),
        n_rays => format!("{n_rays} rays per batch"),
    };
    let (peak, budget) = (Bytes(memory.peak_bytes), Bytes(memory.budget_bytes));
    format!("peak {peak} of {budget}; {size}, limited by {}", name_of(memory.limited_by))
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
    format!("{device}, kernel {kernel}, {n_rays} rays, {sampling}\n\n{rates}\n{stages}")
}
