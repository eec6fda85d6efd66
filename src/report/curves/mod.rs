//! A training run's history as `log.jsonl`, and as `curves.svg`.

#[cfg(feature = "cli")]
mod plot;

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

#[cfg(feature = "cli")]
pub(super) use self::plot::svg;
use super::OutputLock;
use crate::error::{Error, Result};
use crate::io::atomic_file;
use crate::train::{Event, LogEntry};

const FORMAT: u32 = 1;
pub(super) const CURVES: &str = "curves.svg";
pub(super) const LOG: &str = "log.jsonl";

pub(crate) struct History {
    pub entries: Vec<LogEntry>,
    folder: PathBuf,
}

impl History {
    pub const FILES: [&str; 2] = [LOG, CURVES];

    /// Rewrites the log, because an interrupted run may have logged steps that it did not save.
    pub fn start(folder: &Path, entries: Vec<LogEntry>) -> Result<Self> {
        atomic_file::write(&folder.join(LOG), |file| {
            entries.iter().try_for_each(|entry| file.write_all(&line(entry)))
        })?;
        Ok(Self { entries, folder: folder.to_owned() })
    }

    pub fn add(&mut self, entry: LogEntry) -> Result<()> {
        self.entries.push(entry);
        let path = self.folder.join(LOG);
        let appended =
            OpenOptions::new().create(true).append(true).open(&path).and_then(|mut file| file.write_all(&line(&entry)));
        appended.map_err(|error| Error::write(&path, &error))
    }

    pub fn plot(&self, lock: &OutputLock) -> Result<()> {
        lock.write(&self.folder.join(CURVES), &svg(&of_training(&self.entries)))
    }
}

fn line(entry: &LogEntry) -> Vec<u8> {
    let mut fields = serde_json::json!(entry).as_object().cloned().unwrap_or_default();
    fields.shift_insert(0, "format".into(), FORMAT.into());
    format!("{}\n", serde_json::Value::from(fields)).into_bytes()
}

/// One plot of values against the training step.
pub(crate) struct Panel {
    pub title: &'static str,
    pub training: Vec<(f64, f64)>,
    pub validation: Vec<(f64, f64)>,
}

pub(super) fn of_training(entries: &[LogEntry]) -> Vec<Panel> {
    let (mut training, mut validation, mut losses) = (Vec::new(), Vec::new(), Vec::new());
    for entry in entries {
        let step = f64::from(entry.step);
        match entry.event {
            Event::Training { loss, psnr, .. } => {
                training.push((step, psnr));
                losses.push((step, loss.max(1e-12).log10()));
            }
            Event::Validation { psnr, .. } => validation.push((step, psnr)),
        }
    }
    let loss = Panel { title: "log10 of the loss", training: losses, validation: Vec::new() };
    let is_estimated = entries.iter().any(|entry| matches!(entry.event, Event::Validation { estimate: Some(_), .. }));
    let title = if is_estimated { "PSNR (dB), validation estimated" } else { "PSNR (dB)" };
    vec![Panel { title, training, validation }, loss]
}

/// Only the command trains or watches, so nothing else has curves to draw.
#[cfg(not(feature = "cli"))]
pub(super) fn svg(_: &[Panel]) -> String {
    String::new()
}
