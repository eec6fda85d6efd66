//! A baseline is an earlier report, whose PSNR each view must keep.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{Destination, FORMAT, RunReport};
use crate::error::{Error, Result};
use crate::metrics::Decibels;

/// Scores are not comparable if any of these fields of the protocol has changed.
const MUST_MATCH: [&str; 5] = ["name", "background", "split", "downscale", "crop"];

#[derive(Deserialize)]
pub(crate) struct Baseline {
    #[serde(skip)]
    path: PathBuf,
    format: u32,
    views: Vec<BaselineView>,
    #[serde(default)]
    protocol: Value,
}

#[derive(Deserialize)]
struct BaselineView {
    name: String,
    psnr: Decibels,
    photo_hash: Option<String>,
}

impl Baseline {
    /// `path` is a report, or the folder that holds one.
    pub fn read(path: &Path, destination: Option<&Destination>) -> Result<Self> {
        let path = if path.is_dir() { path.join(super::REPORT) } else { path.to_owned() };
        let refuse = |cause: String| Error::input(cause, "give the report.json of `eval` or `compare`").in_file(&path);
        let replaced = destination.and_then(|destination| destination.folder.join(super::REPORT).canonicalize().ok());
        if replaced.is_some() && replaced == path.canonicalize().ok() {
            return Err(Error::would_overwrite(&path, "this run would replace its own baseline"));
        }
        let json = crate::io::dataset::read_json(&path)?;
        let baseline = Self::deserialize(json)
            .map_err(|error| refuse(format!("it is not a report of scores: {error}")).caused_by(error))?;
        if baseline.format != FORMAT {
            return Err(refuse(format!("its format is {}, and this version reads {FORMAT}", baseline.format)));
        }
        Ok(Self { path, ..baseline })
    }

    /// Returns a line for each view whose PSNR has fallen by more than `max_drop`, or that was not scored. If the run
    /// is a subset, the views that it did not select are ignored.
    pub fn regressions(&self, report: &RunReport, max_drop: f64, is_subset: bool) -> Result<Vec<String>> {
        let refuse = |cause: String| {
            Error::usage(cause, "score the same views in the same way, or make a new baseline").in_file(&self.path)
        };
        // The baseline's floats went through text. These do too, so that equal numbers compare equal.
        let now: Value = serde_json::to_string(report).and_then(|text| serde_json::from_str(&text)).unwrap_or_default();
        for key in MUST_MATCH {
            if let (Some(then), Some(now)) = (self.protocol.get(key), now["protocol"].get(key))
                && then != now
            {
                return Err(refuse(format!("its protocol has {key} {then}, and this run's has {now}")));
            }
        }

        let views: HashMap<&String, _> = report.views.iter().map(|view| (&view.name, view)).collect();
        if !self.views.iter().any(|view| views.contains_key(&view.name)) {
            return Err(refuse("it has none of the views that were scored".into()));
        }
        let (skipped, mut lines): (HashSet<&String>, _) = (report.skipped.iter().collect(), Vec::new());
        for BaselineView { name, psnr: Decibels(then), photo_hash } in &self.views {
            let Some(view) = views.get(name) else {
                let is_missed = !is_subset || skipped.contains(name);
                lines.extend(is_missed.then(|| format!("view {name} is in the baseline, and was not scored")));
                continue;
            };
            if photo_hash.is_some() && *photo_hash != view.photo_hash {
                log::warn!("the baseline scored view {name} against another file");
            }
            let now = view.scores.map(|scores| scores.psnr.0).filter(|now| then - now > max_drop);
            lines.extend(now.map(|now| format!("view {name} fell from {then:.3} to {now:.3} dB")));
        }
        Ok(lines)
    }
}
