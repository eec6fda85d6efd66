//! What identifies a run. A run is resumed, and shards are merged, only if this agrees.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::backend::Kernel;
use crate::camera::Window;
use crate::io::dataset::Split;
use crate::metrics::Scoring;
use crate::model::field::ResolvedSettings;
use crate::render::Sampling;

/// But for `shard`, it is of all shards together.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunIdentity {
    pub protocol: Protocol,
    /// Of its weights, whichever format they were read from.
    pub model_hash: String,
    /// Of the model's weights, the protocol and the views' cameras.
    pub fingerprint: String,
    /// Of each view, as `rgb/*.png`.
    pub files: Vec<String>,
    #[serde(default)]
    pub n_views: usize,
    /// Whether the user chose only some of the split's views.
    #[serde(default)]
    pub is_subset: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
}

/// Every `count`-th view, from `index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Of its views among those of the whole run.
    pub fn positions(self, n_views: usize) -> impl ExactSizeIterator<Item = usize> {
        (self.index..n_views).step_by(self.count)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl RunIdentity {
    /// The first thing in which `other` has another model, protocol or views.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let facts = |run: &Self| {
            let mut facts = serde_json::Map::from_iter([("model".to_owned(), json!(run.model_hash))]);
            facts.extend(json!(run.protocol).as_object().cloned().unwrap_or_default());
            facts.insert("fingerprint of views and cameras".into(), json!(run.fingerprint));
            facts
        };
        let (ours, theirs) = (facts(self), facts(other));
        // These two move with the device, by rounding only.
        let mut compared = ours.iter().filter(|(key, _)| !["kernel", "depth_range"].contains(&key.as_str()));
        compared.find_map(|(key, ours)| differing(key, theirs.get(key)?, ours))
    }
}

pub(crate) fn differing(what: &str, theirs: &Value, ours: &Value) -> Option<String> {
    (theirs != ours).then(|| format!("its {what} is {theirs}, not {ours}"))
}

/// Everything besides model and views that a score depends on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Protocol {
    /// `None` if nothing is scored.
    pub name: Option<Scoring>,
    /// As asked for; a view that fails its audit is exact all the same.
    pub sampling: Sampling,
    pub audit_floor_db: Option<f64>,
    /// `f32`, `f16`, or `mixed` if the devices differ.
    pub precision: String,
    /// The first device's.
    pub kernel: Kernel,
    pub split: Split,
    pub downscale: u32,
    pub crop: Option<Window>,
    /// Counts of `depth16` in a unit of depth.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth_scale: Option<f32>,
    /// That the depth pictures of a path span.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth_range: Option<[f32; 2]>,
    #[serde(flatten)]
    pub settings: ResolvedSettings,
}
