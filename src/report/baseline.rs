//! An earlier report, as the mark that each view must keep to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{FORMAT, Report};
use crate::error::{Error, Result};
use crate::metrics::Decibels;

/// Scores do not compare across a change in any of these.
const MUST_MATCH: [&str; 5] = ["name", "background", "split", "downscale", "crop"];

#[derive(Deserialize)]
pub(crate) struct Baseline {
    #[serde(skip)]
    path: PathBuf,
    format: u32,
    views: Vec<View>,
    #[serde(default)]
    protocol: Value,
    truth_hash: Option<String>,
}

#[derive(Deserialize)]
struct View {
    name: String,
    psnr: Decibels,
}

impl Baseline {
    /// `path` is a report, or the folder that holds one.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { path.join(super::REPORT) } else { path.to_owned() };
        let refuse = |cause: String| Error::input(cause, "give the report.json of `eval` or `compare`").in_file(&path);
        let json = crate::dataset::read_json(&path)?;
        let baseline =
            Self::deserialize(json).map_err(|error| refuse(format!("it is not a report of scores: {error}")))?;
        if baseline.format != FORMAT {
            return Err(refuse(format!("its format is {}, and this version reads {FORMAT}", baseline.format)));
        }
        Ok(Self { path, ..baseline })
    }

    /// A line for each view whose PSNR has fallen by more than `max_drop`.
    pub fn regressions(&self, report: &Report, max_drop: f64) -> Result<Vec<String>> {
        let refuse = |cause: String| {
            Error::usage(cause, "score the same views in the same way, or make a new baseline").in_file(&self.path)
        };
        // Through text, as the baseline went, so that equal numbers are equal.
        let now: Value = serde_json::to_string(report).and_then(|text| serde_json::from_str(&text)).unwrap_or_default();
        for key in MUST_MATCH {
            if let (Some(then), Some(now)) = (self.protocol.get(key), now["protocol"].get(key))
                && then != now
            {
                return Err(refuse(format!("its protocol has {key} {then}, and this run's has {now}")));
            }
        }

        let mut marks: HashMap<&str, f64> = self.views.iter().map(|view| (view.name.as_str(), view.psnr.0)).collect();
        let scored = report
            .views
            .iter()
            .filter_map(|view| Some((&view.name, marks.remove(view.name.as_str())?, view.scores?.psnr.0)));
        let scored: Vec<_> = scored.collect();
        if scored.is_empty() {
            return Err(refuse("it has none of the views that were scored".into()));
        }
        if !marks.is_empty() || scored.len() < report.views.len() {
            log::warn!(
                "only {} views are both in the baseline's {} and in this run's {}",
                scored.len(),
                self.views.len(),
                report.views.len()
            );
        } else if self.truth_hash.is_some() && self.truth_hash != report.truth_hash {
            log::warn!("the baseline was scored against other files of ground truth");
        }
        let fallen = scored.iter().filter(|(_, then, now)| then - now > max_drop);
        let fallen = fallen.map(|(name, then, now)| format!("view {name} fell from {then:.3} to {now:.3} dB"));
        // A view that could no longer be scored must not pass by its absence.
        let lost = report.skipped.iter().filter(|skipped| {
            marks.contains_key(skipped.as_str())
                || Path::new(skipped).file_stem().is_some_and(|stem| marks.contains_key(&*stem.to_string_lossy()))
        });
        Ok(fallen.chain(lost.map(|name| format!("view {name} is in the baseline, and could not be scored"))).collect())
    }
}
