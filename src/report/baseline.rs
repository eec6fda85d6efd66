//! A baseline is an earlier report, whose PSNR and LPIPS each view must keep.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Destination, FORMAT, RunReport, ViewReport};
use crate::error::{Error, Result, Setting};
use crate::io::dataset::read_json;
use crate::metrics::{Decibels, Scores};
use crate::model::lpips::LpipsHashes;
use crate::render::Sampling;

/// Scores are not comparable if any of these fields of the protocol has changed.
const MUST_MATCH: [&str; 7] = ["name", "background", "drops_alpha", "split", "downscale", "crop", "masked"];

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
    #[serde(flatten)]
    scores: Scores,
    width: Option<u32>,
    height: Option<u32>,
    photo_hash: Option<String>,
    pixel_hash: Option<String>,
}

/// A photograph that a run is to score against. A hash is computed only if it is needed.
pub(crate) trait GroundTruth {
    fn name(&self) -> &str;
    fn size(&self) -> [u32; 2];
    fn file_hash(&self) -> Result<Option<String>>;
    /// The hash of the pixels as they are scored.
    fn pixel_hash(&self) -> Result<Option<String>>;
}

impl GroundTruth for &ViewReport {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> [u32; 2] {
        [self.width, self.height]
    }

    fn file_hash(&self) -> Result<Option<String>> {
        Ok(self.photo_hash.clone())
    }

    fn pixel_hash(&self) -> Result<Option<String>> {
        Ok(self.pixel_hash.clone())
    }
}

impl Baseline {
    /// `path` is a report, or the folder that holds one.
    pub fn read(path: &Path, destination: Option<&Destination>) -> Result<Self> {
        let path = if path.is_dir() { path.join(super::REPORT) } else { path.to_owned() };
        let refuse = |cause: String| Error::input(cause, "give the report.json of `eval` or `compare`").in_file(&path);
        let baseline = Self::deserialize(read_json(&path)?)
            .map_err(|error| refuse(format!("it is not a report of scores: {error}")).caused_by(error))?;
        if baseline.format != FORMAT {
            return Err(refuse(format!("its format is {}, and this version reads {FORMAT}", baseline.format)));
        }
        if !baseline.protocol["estimate"].is_null() {
            let cause = "it holds an estimate, in which each view's PSNR is too uncertain to be a baseline";
            return Err(Error::input(cause, "make the baseline from every pixel").in_file(&path));
        }
        let baseline = Self { path, ..baseline };
        destination.map(|destination| baseline.check_is_kept(destination)).transpose().map(|_| baseline)
    }

    /// A run that replaced its own baseline would pass when it is tried again.
    pub fn check_is_kept(&self, destination: &Destination) -> Result<()> {
        let replaced = destination.folder.join(super::REPORT).canonicalize().ok();
        if replaced.is_some() && replaced == self.path.canonicalize().ok() {
            return Err(Error::would_overwrite(&self.path, "this run would replace its own baseline"));
        }
        Ok(())
    }

    /// Refuses a run whose scores could not be set against these. It needs no render, so it is called before the work.
    pub fn check(&self, protocol: &impl Serialize, truths: impl Iterator<Item = impl GroundTruth>) -> Result<()> {
        let refuse = |cause: String| {
            Err(Error::usage(cause, "score the same views in the same way, or make a new baseline").in_file(&self.path))
        };
        // The baseline's floats went through text. These do too, so that equal numbers compare equal.
        let now: Value =
            serde_json::to_string(protocol).and_then(|text| serde_json::from_str(&text)).unwrap_or_default();
        for key in MUST_MATCH {
            if let (Some(then), Some(now)) = (self.protocol.get(key), now.get(key))
                && then != now
            {
                return refuse(format!("its protocol has {key} {then}, and this run's has {now}"));
            }
        }
        // Rays out of register lower a baseline by several decibels, which would let a far worse model pass.
        let is_registered_now = !now["trained_downscale"].is_null() && now["trained_downscale"] != now["downscale"];
        if is_registered_now && self.protocol["method"] == now["method"] && self.protocol["trained_downscale"].is_null()
        {
            let cause = format!(
                "its rays were not kept in register with the photographs at downscale {}, and this run's are",
                now["downscale"]
            );
            let remedy = format!("make a new baseline, or use `trained_downscale={}` for its rays", now["downscale"]);
            return Err(Error::usage(cause, remedy).about([Setting::TrainedDownscale]).in_file(&self.path));
        }

        let views: HashMap<&str, _> = self.views.iter().map(|view| (view.name.as_str(), view)).collect();
        let shared: Vec<_> = truths.filter_map(|truth| Some((*views.get(truth.name())?, truth))).collect();
        if shared.is_empty() {
            return refuse("it has none of the views that this run scores".into());
        }
        for (BaselineView { name, width, height, photo_hash, pixel_hash, .. }, truth) in shared {
            let [w, h] = truth.size();
            if let Some((width, height)) = width.zip(*height).filter(|&size| size != (w, h)) {
                return refuse(format!("it scored view {name} at {width} x {height}, and this run at {w} x {h}"));
            }
            // A photograph that was only saved again has another file, but the same pixels.
            let is_other_file = photo_hash.is_some() && *photo_hash != truth.file_hash()?;
            if is_other_file && (pixel_hash.is_none() || *pixel_hash != truth.pixel_hash()?) {
                return refuse(format!("it scored view {name} against another photograph or mask"));
            }
        }
        Ok(())
    }

    /// Refuses a run whose LPIPS has other weights, or that leaves it out without being told to.
    pub(super) fn check_lpips(&self, hashes: &LpipsHashes, is_turned_off: bool) -> Result<()> {
        for (backbone, then) in LpipsHashes::deserialize(&self.protocol["lpips"]).unwrap_or_default() {
            let title = backbone.title();
            match hashes.get(&backbone) {
                None if is_turned_off => {}
                None => {
                    let cause = format!("it has LPIPS with {title}, which this run would not score");
                    let remedy = format!(
                        "add {backbone} to `lpips`, or use `lpips=none` to check the PSNR alone, or make a new baseline"
                    );
                    return Err(Error::usage(cause, remedy).about([Setting::Lpips]).in_file(&self.path));
                }
                Some(now) if *now == then => {}
                Some(_) => {
                    let remedy = "give the same weights, or make a new baseline";
                    return Err(
                        Error::usage(format!("its LPIPS with {title} had other weights"), remedy).in_file(&self.path)
                    );
                }
            }
        }
        Ok(())
    }

    /// Returns the rise in LPIPS and a line about it, for each view and network that both runs scored, the worst first.
    pub(super) fn lpips_rises(&self, report: &RunReport) -> Vec<(f64, String)> {
        let views: HashMap<&String, _> = report.views.iter().map(|view| (&view.name, view.scores)).collect();
        let scores = self.views.iter().flat_map(|view| view.scores.all_lpips().map(|score| (&view.name, score)));
        let mut rises = Vec::from_iter(scores.filter_map(|(name, (backbone, then))| {
            let now = (*views.get(name)?)?.lpips(backbone)?;
            Some((
                now - then,
                format!("view {name} rose from {then:.4} to {now:.4} in LPIPS with {}", backbone.title()),
            ))
        }));
        rises.sort_by(|a, b| b.0.total_cmp(&a.0));
        rises
    }

    /// Says so if only one of this baseline and `report` was sampled fast, which alone can move a view's score.
    pub(super) fn other_sampling(&self, report: &RunReport) -> Option<Error> {
        let is_fast = report.rendering.as_ref()?.run.protocol.sampling == Sampling::Fast;
        let (cause, remedy) = match self.protocol["sampling"].as_str()? {
            "fast" if !is_fast => ("the baseline was scored with fast sampling, and this run was not", "use"),
            "bounded" | "exact" if is_fast => {
                ("this run was scored with fast sampling, and the baseline was not", "leave out")
            }
            _ => return None,
        };
        Some(Error::usage(cause, format!("make a new baseline, or {remedy} `fast`")).about([Setting::Fast]))
    }

    pub(super) fn add_changes(&self, views: &mut [ViewReport]) {
        let earlier: HashMap<&String, f64> = self.views.iter().map(|view| (&view.name, view.scores.psnr.0)).collect();
        for view in views {
            let pair = view.scores.map(|scores| scores.psnr.0).zip(earlier.get(&view.name).copied());
            // Two infinite scores are equal, and have no difference.
            view.psnr_change = pair.map(|(now, then)| Decibels(if now == then { 0.0 } else { now - then }));
        }
    }

    /// Returns a line for each view that was not scored or whose PSNR has fallen by more than `max_drop`, the worst
    /// first. If the run is a subset, the views that it did not select are ignored.
    pub(super) fn regressions(&self, report: &RunReport, max_drop: f64, is_subset: bool) -> Vec<String> {
        let views: HashMap<&String, _> = report.views.iter().map(|view| (&view.name, view)).collect();
        let skipped: HashSet<&String> = report.skipped.iter().collect();
        let line = |BaselineView { name, scores, .. }: &BaselineView| match views.get(name) {
            None => (!is_subset || skipped.contains(name))
                .then(|| (f64::INFINITY, format!("view {name} is in the baseline, and was not scored"))),
            Some(view) => {
                let (then, now, drop) = (scores.psnr.0, view.scores?.psnr.0, -view.psnr_change?.0);
                (drop > max_drop).then(|| (drop, format!("view {name} fell from {then:.3} to {now:.3} dB")))
            }
        };
        let mut lines = Vec::from_iter(self.views.iter().filter_map(line));
        lines.sort_by(|a, b| b.0.total_cmp(&a.0));
        lines.into_iter().map(|(_, line)| line).collect()
    }
}
