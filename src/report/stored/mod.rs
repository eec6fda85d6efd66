//! Finished runs, read back from their files for a baseline, a table or a figure.

#[cfg(feature = "cli")]
mod failure;
#[cfg(feature = "cli")]
mod foreign;
#[cfg(feature = "cli")]
mod list;
#[cfg(feature = "cli")]
mod names;

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[cfg(feature = "cli")]
pub(crate) use self::{failure::Failure, names::Naming};
use super::FORMAT;
use super::facts::training_views;
use crate::caveat::Caveat;
use crate::error::{Error, Result};
use crate::metrics::{Estimate, Scores};

/// The condition that must agree between scenes too, because the mean runs over them.
pub(super) const PROTOCOL: &str = "protocol";
/// Scores are comparable only if these fields of their protocols agree. Each comes with its name in messages.
pub(super) const CONDITIONS: [(&str, &str); 6] = [
    ("name", PROTOCOL),
    ("background", "background"),
    ("crop", "crop"),
    ("drops_alpha", "dropping of the photographs' alpha"),
    ("eval_rules", "cropping of borders or rounding"),
    ("masked", "masking"),
];
/// These fields say where the photographs came from. A table only notes them, because it compares the photographs.
pub(super) const ORIGIN: [&str; 2] = ["split", "downscale"];
const GAUSSIAN_SPLATTING: &str = "Gaussian Splatting";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct StoredRun {
    #[serde(skip)]
    pub(super) path: PathBuf,
    pub(super) label: String,
    pub(super) scene: String,
    /// The name that the scene had, if the user has renamed it.
    #[serde(skip)]
    pub(super) former_scene: Option<String>,
    pub(super) mean: Option<Scores>,
    pub(super) estimate: Option<Estimate>,
    pub(super) views: Vec<StoredView>,
    pub(super) files: Vec<String>,
    pub(super) is_subset: bool,
    pub(super) warnings: Vec<Caveat>,
    pub(super) protocol: Value,
    pub(super) truth_hash: Option<String>,
    /// The program that wrote the file. Two programs' hashes of photographs cannot be compared.
    #[serde(skip)]
    pub(super) program: &'static str,
    /// What the file says about how it was scored, under names for messages.
    #[serde(skip)]
    pub(super) conditions: Vec<(&'static str, String)>,
    /// The position of the first view that has each name or hash.
    #[serde(skip)]
    positions: OnceLock<HashMap<String, usize>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StoredView {
    pub name: String,
    pub index: usize,
    pub width: u32,
    pub height: u32,
    pub photo_hash: Option<String>,
    pub pixel_hash: Option<String>,
    pub depth_range: Option<[f32; 2]>,
    #[serde(flatten)]
    pub scores: Option<Scores>,
    pub sampling: String,
    trained_on: bool,
}

impl StoredView {
    pub fn is_fast(&self) -> bool {
        self.sampling == "fast"
    }

    /// The same view in another run is looked up by these, the most reliable first.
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
    /// `remedy` says which files would do, if this is not a report.
    pub(super) fn of_report(json: &Value, remedy: &str) -> Result<Self> {
        let refuse = |cause: String| Error::input(cause, remedy);
        let mut run = match &json["format"] {
            Value::Null => Err(refuse("it is not a report of scores".into())),
            other if *other != FORMAT => Err(refuse(format!("its format is {other}, and this version reads {FORMAT}"))),
            _ => Self::deserialize(json)
                .map_err(|it| refuse(format!("it is not a report of scores: {it}")).caused_by(it)),
        }?;
        let lacks_views = json["training"].is_null() && json["skipped"].as_array().is_some_and(|it| !it.is_empty());
        run.is_subset |= lacks_views || !json["shard"].is_null();
        // A report may mark these views without having the warning.
        let trained_on = run.views.iter().filter(|view| view.trained_on).map(|view| &view.name);
        run.warnings.extend(training_views(trained_on).filter(|it| !run.warnings.contains(it)));

        let mut conditions = Vec::from(CONDITIONS.map(|(key, name)| (name, in_words(&run.protocol[key]))));
        for (key, name) in [("alex", "hash of AlexNet's weights"), ("vgg", "hash of VGG's weights")] {
            conditions.extend(run.protocol["lpips"].get(key).map(|hash| (name, in_words(hash))));
        }
        let sizes = BTreeSet::from_iter(run.views.iter().map(|view| format!("{} x {}", view.width, view.height)));
        conditions.push(("size", Vec::from_iter(sizes).join(" and ")));
        Ok(Self { program: "raybatch", conditions, ..run })
    }

    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub(super) fn name(&self) -> String {
        format!("{} on {}", self.label, self.scene)
    }

    /// Whether the file tells its photographs from any others.
    pub(super) fn identifies_photographs(&self) -> bool {
        !self.views.is_empty() && self.program != GAUSSIAN_SPLATTING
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

    /// Describes each condition of scoring that both files state, and that differs and `matters`.
    pub(super) fn differences(&self, other: &Self, matters: impl Fn(&str) -> bool) -> Vec<String> {
        let differing = self.conditions.iter().filter(|(name, _)| matters(name)).filter_map(|(name, ours)| {
            let (_, theirs) = other.conditions.iter().find(|(other, theirs)| other == name && theirs != ours)?;
            Some(self.contrast(other, name, ours, theirs))
        });
        differing.collect()
    }

    fn contrast<T: Display>(&self, other: &Self, what: &str, ours: T, theirs: T) -> String {
        format!("the {what} is {ours} for {}, and {theirs} for {}", self.name(), other.name())
    }

    /// Describes the first way in which the two runs' photographs are known to differ.
    pub(super) fn other_photographs(&self, other: &Self) -> Option<String> {
        let (ours, theirs) = (self.views.len(), other.views.len());
        if ours != theirs {
            return (ours.min(theirs) > 0).then(|| self.contrast(other, "number of photographs", ours, theirs));
        }
        let unmatched = |[a, b]: [&Self; 2]| {
            let view = a.views.iter().find(|view| view.photo_hash.is_some() && b.partner_of(view).is_none())?;
            Some(format!("the photograph of view {} of {} is not among those of {}", view.name, a.name(), b.name()))
        };
        [[self, other], [other, self]].into_iter().filter(|_| self.program == other.program).find_map(unmatched)
    }
}

/// A field that is missing counts as one that is switched off.
pub(super) fn in_words(field: &Value) -> String {
    match field {
        Value::Null | Value::Bool(false) => "none".into(),
        Value::Bool(true) => "on".into(),
        other => other.as_str().map_or(other.to_string(), String::from),
    }
}

/// Returns `value` as it would be read back from a file, in which an f32 is not widened into a long decimal.
pub(crate) fn as_stored(value: &impl Serialize) -> Value {
    serde_json::to_string(value).and_then(|text| text.parse()).unwrap_or_default()
}

/// The distinct values in the order in which they first appear.
pub(super) fn distinct(values: impl Iterator<Item = impl ToString>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    values.map(|value| value.to_string()).filter(|value| seen.insert(value.clone())).collect()
}
