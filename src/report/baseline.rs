//! A baseline is an earlier report, whose PSNR and LPIPS each view must keep.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::stored::{CONDITIONS, ORIGIN, StoredRun, StoredView, as_stored};
use super::{Destination, REPORT, RunReport, ViewReport};
use crate::error::{Error, Result, Setting};
use crate::io::dataset::read_json;
use crate::metrics::Decibels;
use crate::model::lpips::LpipsHashes;
use crate::render::Sampling;

const REMEDY: &str = "give the report.json of `eval` or `compare`";

pub(crate) struct Baseline(StoredRun);

/// How much worse each view's score has become, and a sentence that says so.
pub(super) type Losses = Vec<(f64, String)>;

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
        let path = if path.is_dir() { path.join(REPORT) } else { path.to_owned() };
        let mut run = StoredRun::of_report(&read_json(&path)?, REMEDY).map_err(|error| error.in_file(&path))?;
        if run.views.iter().any(|view| view.scores.is_none()) {
            return Err(Error::input("it is not a report of scores: a view has no PSNR", REMEDY).in_file(&path));
        }
        if !run.protocol["estimate"].is_null() {
            let cause = "it holds an estimate, in which each view's PSNR is too uncertain to be a baseline";
            return Err(Error::input(cause, "make the baseline from every pixel").in_file(&path));
        }
        run.path = path;
        let baseline = Self(run);
        destination.map(|destination| baseline.check_is_kept(destination)).transpose().map(|_| baseline)
    }

    /// A run that replaced its own baseline would pass when it is tried again.
    pub fn check_is_kept(&self, destination: &Destination) -> Result<()> {
        let replaced = destination.folder.join(REPORT).canonicalize().ok();
        if replaced.is_some() && replaced == self.0.path.canonicalize().ok() {
            return Err(Error::would_overwrite(&self.0.path, "this run would replace its own baseline"));
        }
        Ok(())
    }

    fn refusal(&self, cause: String, remedy: &str) -> Error {
        Error::usage(cause, format!("{remedy}, or make a new baseline")).in_file(&self.0.path)
    }

    /// Refuses a run whose scores cannot be compared with these. It needs no render, so it is called before the work.
    pub fn check(&self, protocol: &impl Serialize, truths: impl Iterator<Item = impl GroundTruth>) -> Result<()> {
        let refuse = |cause: String| Err(self.refusal(cause, "score the same views in the same way"));
        let (then, now) = (&self.0.protocol, as_stored(protocol));
        for key in CONDITIONS.iter().map(|(key, _)| key).chain(&ORIGIN) {
            if let Some((then, now)) = then.get(key).zip(now.get(key)).filter(|(then, now)| then != now) {
                return refuse(format!("its protocol has {key} {then}, and this run's has {now}"));
            }
        }
        // Rays that are not aligned lower a baseline by several decibels, which would let a far worse model pass.
        let factor = &now["downscale"];
        let is_registered_now = !now["trained_downscale"].is_null() && now["trained_downscale"] != *factor;
        if is_registered_now && then["method"] == now["method"] && then["trained_downscale"].is_null() {
            let cause = format!("at downscale {factor}, this run's rays are kept aligned, and the baseline's were not");
            let remedy = format!("use `trained_downscale={factor}` for its rays");
            return Err(self.refusal(cause, &remedy).about([Setting::TrainedDownscale]));
        }

        let views: HashMap<&str, _> = self.0.views.iter().map(|view| (view.name.as_str(), view)).collect();
        let shared: Vec<_> = truths.filter_map(|truth| Some((*views.get(truth.name())?, truth))).collect();
        if shared.is_empty() {
            return refuse("it has none of the views that this run scores".into());
        }
        for (StoredView { name, width, height, photo_hash, pixel_hash, .. }, truth) in shared {
            let [w, h] = truth.size();
            if *width > 0 && [*width, *height] != [w, h] {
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
        for (backbone, then) in LpipsHashes::deserialize(&self.0.protocol["lpips"]).unwrap_or_default() {
            let (now, title) = (hashes.get(&backbone), backbone.title());
            if now.is_some_and(|now| *now != then) {
                return Err(self.refusal(format!("its LPIPS with {title} had other weights"), "give the same weights"));
            } else if now.is_none() && !is_turned_off {
                let cause = format!("it has LPIPS with {title}, which this run would not score");
                let remedy = format!("add {backbone} to `lpips`, or use `lpips=none` to check the PSNR alone");
                return Err(self.refusal(cause, &remedy).about([Setting::Lpips]));
            }
        }
        Ok(())
    }

    /// Warns if only one of this baseline and `report` was sampled fast, because that alone can move a view's score.
    pub(super) fn other_sampling(&self, report: &RunReport) -> Option<Error> {
        let is_fast = report.rendering.as_ref()?.run.protocol.sampling == Sampling::Fast;
        let (fast, other, verb) = match self.0.protocol["sampling"].as_str()? {
            "fast" if !is_fast => ("the baseline", "this run", "use"),
            "bounded" | "exact" if is_fast => ("this run", "the baseline", "leave out"),
            _ => return None,
        };
        let cause = format!("{fast} was scored with fast sampling, and {other} was not");
        Some(Error::usage(cause, format!("make a new baseline, or {verb} `fast`")).about([Setting::Fast]))
    }

    /// Sets each view's change in PSNR. Returns the drops in PSNR, and the rises in LPIPS by each network of both runs.
    pub(super) fn compare(&self, views: &mut [ViewReport]) -> [Losses; 2] {
        let earlier: HashMap<&String, _> = self.0.views.iter().map(|view| (&view.name, view.scores)).collect();
        let (mut drops, mut rises) = (Vec::new(), Vec::new());
        for ViewReport { name, scores, psnr_change, .. } in views {
            let Some((then, now)) = earlier.get(name).and_then(|then| then.zip(*scores)) else { continue };
            // Subtracting two infinite scores would give NaN.
            let change = if now.psnr == then.psnr { 0.0 } else { now.psnr.0 - then.psnr.0 };
            *psnr_change = Some(Decibels(change));
            drops.push((0.0 - change, format!("view {name} fell from {:.3} to {:.3} dB", then.psnr, now.psnr)));
            rises.extend(then.all_lpips().filter_map(|(backbone, then)| {
                let (now, title) = (now.lpips(backbone)?, backbone.title());
                Some((now - then, format!("view {name} rose from {then:.4} to {now:.4} in LPIPS with {title}")))
            }));
        }
        [drops, rises]
    }

    /// Returns a sentence for each view that the run lacks. If it is a subset, those that it did not select are ignored.
    pub(super) fn unscored(&self, report: &RunReport, is_subset: bool) -> Vec<String> {
        let scored: HashSet<&String> = report.views.iter().map(|view| &view.name).collect();
        let skipped: HashSet<&String> = report.skipped.iter().collect();
        let lacking = self.0.views.iter().map(|view| &view.name).filter(|name| !scored.contains(name));
        let missed = lacking.filter(|name| !is_subset || skipped.contains(name));
        missed.map(|name| format!("view {name} is in the baseline, and was not scored")).collect()
    }
}
