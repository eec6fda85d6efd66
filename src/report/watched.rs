//! The page of `--watch`: the latest checkpoint's views, under the curves of every checkpoint's scores.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::curves::{self, CURVES, Panel};
use super::{Destination, OutputLock, PAGE, REPORT, RunReport, page};
use crate::error::Result;
use crate::io::dataset::read_json;

/// The mean scores at each step.
#[derive(Default)]
pub(crate) struct WatchedScores(BTreeMap<u64, Value>);

impl WatchedScores {
    /// Refuses, before the wait for a checkpoint, whatever is in the way of the page.
    pub fn reserve(lock: &OutputLock) -> Result<()> {
        lock.reserve([CURVES, PAGE].map(|name| lock.folder.join(name)))
    }

    /// Adds a checkpoint's scores, and writes the page in the locked folder. `destination` holds that checkpoint's files.
    pub fn add(&mut self, lock: &OutputLock, step: u64, report: &RunReport, destination: &Destination) -> Result<()> {
        let folder = &lock.folder;
        if self.0.is_empty() {
            self.0 = earlier_steps(folder, report);
        }
        self.0.insert(step, json!(report.finite_mean()));
        let panels = report.metrics().into_iter().map(|metric| Panel {
            title: if report.estimate.is_some() { "PSNR, estimated" } else { metric.title },
            training: Vec::new(),
            validation: self.0.iter().filter_map(|(&step, mean)| Some((step as f64, metric.of(mean)?))).collect(),
        });
        let panels = Vec::from_iter(panels);
        if panels.is_empty() || !destination.has_page() {
            return Ok(());
        }
        let subfolder = destination.folder.strip_prefix(folder).unwrap_or(Path::new("")).to_string_lossy();
        let mut pictures = destination.pictures();
        for pattern in pictures.values_mut().filter(|_| !subfolder.is_empty()) {
            *pattern = format!("{subfolder}/{pattern}");
        }
        lock.write(&folder.join(CURVES), &curves::svg(&panels))?;
        lock.write(&folder.join(PAGE), &page::html(report, pictures, &panels))
    }
}

/// A watcher that is started again continues the curves of the steps that were scored in the same way.
fn earlier_steps(folder: &Path, report: &RunReport) -> BTreeMap<u64, Value> {
    let conditions = |report: &Value| {
        let mut protocol = report["protocol"].as_object().cloned().unwrap_or_default();
        // These depend on the device, and change a score only by rounding.
        // A field that is null may be missing from a stored report.
        protocol.retain(|key, value| key != "kernel" && key != "precision" && !value.is_null());
        json!([report["label"], report["truth_hash"], protocol])
    };
    // The report goes through text as the stored ones did, so that equal floats compare equal.
    let now: Value = serde_json::to_string(report).and_then(|text| serde_json::from_str(&text)).unwrap_or_default();
    let is_alike = |then: &Value| conditions(then) == conditions(&now);
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let steps = entries.filter_map(|entry| {
        let step = entry.file_name().to_str()?.strip_prefix("step_")?.parse().ok()?;
        Some((step, read_json(&entry.path().join(REPORT)).ok().filter(is_alike)?["mean"].take()))
    });
    steps.collect()
}
