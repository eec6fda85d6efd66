//! The files that are written at the end of a run.

use std::io::Write;

use super::{Destination, FileLayout, Output, REPORT, RunReport, curves, markdown, page, points, score_lists};
use crate::error::Result;
use crate::io::atomic_file;
use crate::train::LogEntry;

pub(crate) const PAGE: &str = "report.html";
pub(super) const POINTS: &str = "points.ply";
const CSV: &str = "scores.csv";
const MARKDOWN: &str = "scores.md";
pub(super) const REPORT_FILES: [&str; 4] = [REPORT, PAGE, CSV, MARKDOWN];

impl RunReport {
    /// `report.json` is written last, so that its presence means that the run finished.
    pub(super) fn write(&self, destination: &Destination, history: &[LogEntry]) -> Result<()> {
        let write = |name: &str, text: &str| {
            atomic_file::write(&destination.folder.join(name), |file| file.write_all(text.as_bytes()))
        };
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
            points::join(&destination.folder.join(POINTS), &parts)?;
        }
        if destination.has_page() {
            let curves = if history.is_empty() { String::new() } else { curves::of_training(history) };
            write(PAGE, &page::html(self, destination.pictures(), &curves))?;
        }
        atomic_file::write(&destination.folder.join(REPORT), |file| {
            serde_json::to_writer_pretty(&mut *file, self)?;
            writeln!(file)
        })
    }
}
