//! The files that are written at the end of a run.

use super::{
    Destination, FileLayout, Output, OutputLock, REPORT, RunReport, curves, markdown, page, points, score_lists,
};
use crate::error::Result;
use crate::train::LogEntry;

pub(crate) const PAGE: &str = "report.html";
pub(super) const POINTS: &str = "points.ply";
pub(super) const CSV: &str = "scores.csv";
pub(super) const MARKDOWN: &str = "scores.md";
pub(super) const REPORT_FILES: [&str; 4] = [REPORT, PAGE, CSV, MARKDOWN];

pub(crate) const MODEL: &str = "model.safetensors";
/// This is not named like a model, so that opening the run's folder finds only `MODEL`.
pub(crate) const TRAINING_STATE: &str = "training.state";
/// The folder of a training's validations, other than its last.
pub(crate) const VALIDATION: &str = "validation";

impl RunReport {
    /// `report.json` is written last, so that its presence means that the run finished.
    pub(super) fn write(&self, lock: &OutputLock, destination: &Destination, history: &[LogEntry]) -> Result<()> {
        let write = |name: &str, text: &str| lock.write(&destination.folder.join(name), text);
        if self.mean.is_some() {
            write(CSV, &score_lists::csv(self))?;
            write(MARKDOWN, &markdown::scores(self))?;
        }
        if destination.layout == FileLayout::Mipnerf {
            let step = self.rendering.as_ref().and_then(|rendering| rendering.step).unwrap_or(0);
            for (name, list) in Destination::lists(step).iter().zip(score_lists::mipnerf_lists(self)) {
                write(name, &list)?;
            }
        }
        if destination.outputs.contains(&Output::Points) {
            let parts: Vec<_> = self.views.iter().map(|view| destination.path("points/*.ply", view)).collect();
            let filter = self.rendering.as_ref().and_then(|it| it.run.protocol.points).unwrap_or_default();
            lock.put(&destination.folder.join(POINTS), |path| points::join(path, &parts, filter))?;
        }
        if destination.has_page() {
            let curves = if history.is_empty() { Vec::new() } else { curves::of_training(history) };
            write(PAGE, &page::html(self, destination.pictures(), &curves))?;
        }
        write(REPORT, &(serde_json::to_string_pretty(self).unwrap_or_default() + "\n"))
    }
}
