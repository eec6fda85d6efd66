//! Finished runs, read back from their files for a table or a figure.

mod foreign;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::facts::training_views;
use super::{FORMAT, JOURNAL, Metric, REPORT, folder_name, relative};
use crate::caveat::Caveat;
use crate::error::{Error, ErrorKind, Result};
use crate::io::dataset::read_json;
use crate::metrics::Estimate;

const GIVE_A_REPORT: &str =
    "give a report.json, or a file of results from ns-eval, nerfbaselines or Gaussian Splatting";
/// The condition that must agree between scenes too, because the mean runs over them.
pub(super) const PROTOCOL: &str = "protocol";
pub(super) const SPLIT: &str = "split";
pub(super) const DOWNSCALE: &str = "downscale";
/// The other fields of a report's protocol that change a score, each with its name in messages.
const CONDITIONS: [(&str, &str); 3] =
    [("background", "background"), ("crop", "crop"), ("drops_alpha", "dropping of the photographs' alpha")];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct StoredRun {
    #[serde(skip)]
    pub(super) path: PathBuf,
    pub(super) label: String,
    pub(super) scene: String,
    pub(super) mean: Value,
    pub(super) estimate: Option<Estimate>,
    pub(super) views: Vec<StoredView>,
    pub(super) files: Vec<String>,
    pub(super) is_subset: bool,
    pub(super) warnings: Vec<Caveat>,
    truth_hash: Option<String>,
    /// The program that wrote the file. Two programs' hashes of photographs cannot be compared.
    #[serde(skip)]
    pub(super) program: &'static str,
    /// What the file says about how it was scored, under names for messages.
    #[serde(skip)]
    conditions: Vec<(&'static str, String)>,
    /// The split and the downscale that gave its photographs, if the file says.
    #[serde(skip)]
    pub(super) origin: HashMap<&'static str, String>,
    /// The position of the first view that has each name or hash.
    #[serde(skip)]
    positions: OnceLock<HashMap<String, usize>>,
}

#[derive(Default, Deserialize)]
pub(super) struct StoredView {
    pub name: String,
    pub index: usize,
    pub width: u32,
    pub height: u32,
    photo_hash: Option<String>,
    pixel_hash: Option<String>,
    pub depth_range: Option<[f32; 2]>,
    /// The scores are among these.
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

impl StoredView {
    pub fn score(&self, metric: Metric) -> Option<f64> {
        Metric::number(self.others.get(metric.key)?)
    }

    pub fn is_fast(&self) -> bool {
        self.others.get("sampling").is_some_and(|sampling| sampling == "fast")
    }

    /// What its partner in another run is looked up by, the best first.
    fn keys(&self) -> impl Iterator<Item = &String> {
        [&self.name].into_iter().chain(&self.photo_hash).chain(&self.pixel_hash)
    }

    /// A photograph that was only saved again has another file, but the same pixels.
    fn has_photograph_of(&self, other: &Self) -> bool {
        let is_same = |a: &Option<String>, b| a.is_some() && a == b;
        is_same(&self.photo_hash, &other.photo_hash) || is_same(&self.pixel_hash, &other.pixel_hash)
    }
}

impl StoredRun {
    /// Each path is a report, the folder that holds one, or another program's file of results.
    pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut runs: Vec<Self> = Vec::new();
        for path in paths {
            let file = if path.is_dir() { results_in(path) } else { path.clone() };
            if path.join(JOURNAL).exists() {
                return Err(
                    Error::input("its run is unfinished", "wait for it, or run it again with --resume").in_file(path)
                );
            }
            let found = Self::read(&file).map_err(|error| error.in_file(&file))?;
            if runs.iter().any(|other| other.path.canonicalize().ok() == file.canonicalize().ok()) {
                return Err(Error::usage("it is given twice", "give each run once").in_file(&file));
            }
            found.iter().flat_map(|run| &run.warnings).for_each(|warning| log::warn!("{}: {warning}", file.display()));
            runs.extend(found.into_iter().map(|run| Self { path: file.clone(), ..run }));
        }
        complete_names(&mut runs);
        Ok(runs)
    }

    fn read(path: &Path) -> Result<Vec<Self>> {
        let json = read_json(path).map_err(|error| match error.kind() {
            ErrorKind::Input if path.is_file() => {
                Error::input("it is not a report of scores", GIVE_A_REPORT).caused_by(error)
            }
            _ => error,
        })?;
        let mut runs = foreign::read(&json, path)?;
        if runs.is_empty() {
            runs.push(Self::of_report(&json)?);
        }
        match runs.iter().all(|run| Metric::number(&run.mean[Metric::PSNR.key]).is_some()) {
            true => Ok(runs),
            false => Err(Error::input("it holds no scores", "give what `eval`, `compare` or `train` wrote")),
        }
    }

    fn of_report(json: &Value) -> Result<Self> {
        match &json["format"] {
            format if *format == FORMAT => {}
            Value::Null => return Err(Error::input("it is not a report of scores", GIVE_A_REPORT)),
            format => {
                return Err(Error::input(
                    format!("its format is {format}, and this version reads {FORMAT}"),
                    GIVE_A_REPORT,
                ));
            }
        }
        let mut run = Self::deserialize(json).map_err(|error| {
            Error::input(format!("it is not a report of scores: {error}"), GIVE_A_REPORT).caused_by(error)
        })?;
        run.program = "raybatch";
        let lacks_views = json["training"].is_null() && json["skipped"].as_array().is_some_and(|it| !it.is_empty());
        run.is_subset |= lacks_views || !json["shard"].is_null();
        // Older reports do not have this among their warnings.
        let trained_on = run.views.iter().filter(|view| view.others.get("trained_on") == Some(&Value::Bool(true)));
        run.warnings.extend(training_views(trained_on.map(|view| &view.name)).filter(|it| !run.warnings.contains(it)));

        let text = |value: &Value| match value {
            Value::Null | Value::Bool(false) => "none".to_owned(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let sizes = BTreeSet::from_iter(run.views.iter().map(|view| format!("{} x {}", view.width, view.height)));
        run.conditions = vec![(PROTOCOL, text(&json["protocol"]["name"]))];
        run.conditions.extend(CONDITIONS.map(|(key, name)| (name, text(&json["protocol"][key]))));
        // Older reports lack this field, and were not masked.
        run.conditions.push(("masking", if json["protocol"]["masked"] == true { "on" } else { "off" }.into()));
        for (key, name) in [("alex", "hash of AlexNet's weights"), ("vgg", "hash of VGG's weights")] {
            run.conditions.extend(json["protocol"]["lpips"].get(key).map(|hash| (name, text(hash))));
        }
        let stated =
            [SPLIT, DOWNSCALE].map(|key| (key, &json["protocol"][key])).into_iter().filter(|it| !it.1.is_null());
        run.origin = stated.map(|(key, value)| (key, text(value))).collect();
        run.conditions.push(("size", Vec::from_iter(sizes).join(" and ")));
        Ok(run)
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub(super) fn name(&self) -> String {
        format!("{} on {}", self.label, self.scene)
    }

    /// Whether the file tells its photographs from any others.
    pub(super) fn identifies_photographs(&self) -> bool {
        !self.views.is_empty() && self.program != foreign::GAUSSIAN_SPLATTING
    }

    /// The view that was scored against the same photograph as `view`, whatever its name.
    pub(super) fn partner_of(&self, view: &StoredView) -> Option<&StoredView> {
        let positions = self.positions.get_or_init(|| {
            // Of equal keys the last is kept, so the views are listed backwards.
            let views = self.views.iter().enumerate().rev();
            views.flat_map(|(position, own)| own.keys().map(move |key| (key.clone(), position))).collect()
        });
        view.keys().filter_map(|key| Some(&self.views[*positions.get(key)?])).find(|own| own.has_photograph_of(view))
    }

    /// Words each condition of scoring that both files state, and that differs and `matters`.
    pub(super) fn differences(&self, other: &Self, matters: impl Fn(&str) -> bool) -> Vec<String> {
        let differing = self.conditions.iter().filter(|(name, _)| matters(name)).filter_map(|(name, ours)| {
            let (_, theirs) = other.conditions.iter().find(|(other, theirs)| other == name && theirs != ours)?;
            Some(format!("the {name} is {ours} for {}, and {theirs} for {}", self.name(), other.name()))
        });
        differing.collect()
    }

    /// Words the first way in which the two runs' photographs are known to differ.
    pub(super) fn other_photographs(&self, other: &Self) -> Option<String> {
        let (ours, theirs) = (self.views.len(), other.views.len());
        if ours.min(theirs) == 0 {
            return None;
        } else if ours != theirs {
            return Some(format!(
                "the number of photographs is {ours} for {}, and {theirs} for {}",
                self.name(),
                other.name()
            ));
        }
        let unmatched = |[a, b]: [&Self; 2]| {
            let view = a.views.iter().find(|view| view.photo_hash.is_some() && b.partner_of(view).is_none())?;
            Some(format!("the photograph of view {} of {} is not among those of {}", view.name, a.name(), b.name()))
        };
        [[self, other], [other, self]].into_iter().filter(|_| self.program == other.program).find_map(unmatched)
    }
}

fn results_in(folder: &Path) -> PathBuf {
    let [report, other] = [REPORT, foreign::RESULTS].map(|name| folder.join(name));
    if !report.exists() && other.exists() { other } else { report }
}

/// Names the runs whose files give no names, and tells apart those that have the same.
fn complete_names(runs: &mut [StoredRun]) {
    let named = runs.iter().filter(|run| !run.scene.is_empty());
    let scenes: HashMap<String, String> =
        named.filter_map(|it| Some((it.truth_hash.clone()?, it.scene.clone()))).collect();
    for run in runs.iter_mut() {
        if run.label.is_empty() {
            run.label = folder_name(&run.path);
        }
        if run.scene.is_empty() {
            let hash = run.truth_hash.clone().unwrap_or_default();
            run.scene = scenes.get(&hash).cloned().unwrap_or(format!("scene {hash:.6}").trim_end().into());
        }
    }
    let names = Vec::from_iter(runs.iter().map(|run| (run.label.clone(), run.scene.clone())));
    for (run, name) in runs.iter_mut().zip(&names) {
        if names.iter().filter(|other| *other == name).count() > 1 {
            let place = if run.path.ends_with(REPORT) { run.folder() } else { &run.path };
            run.label = format!("{} ({})", run.label, relative(place));
        }
    }
}

/// The distinct values in the order in which they first appear.
pub(super) fn distinct<'a>(values: impl Iterator<Item = &'a String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    values.filter(|value| seen.insert(*value)).cloned().collect()
}
