//! What identifies a run. A run is resumed, and shards are merged, only if this agrees.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::backend::Kernel;
use crate::camera::Window;
use crate::error::{Error, Setting};
use crate::io::dataset::Split;
use crate::metrics::{EstimateGoal, Scoring};
use crate::model::EvalRules;
use crate::model::field::ResolvedSettings;
use crate::model::lpips::LpipsHashes;
use crate::render::Sampling;

/// Every field except `shard` describes the whole run, and so is the same in all its shards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RunIdentity {
    pub protocol: Protocol,
    /// The BLAKE3 hash of the model's weights, which does not depend on the format that they were read from.
    pub model_hash: String,
    /// The BLAKE3 hash of the model's weights, the protocol and the views' cameras.
    pub fingerprint: String,
    /// The patterns of each view's files, such as `rgb/*.png`.
    pub files: Vec<String>,
    #[serde(default)]
    pub n_views: usize,
    /// Whether the user chose only some of the split's views.
    #[serde(default)]
    pub is_subset: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
}

/// A shard takes every `count`-th view, starting at `index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// The positions of this shard's views among those of the whole run.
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
    /// Describes the first way in which `other` differs in its model, protocol or views.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let facts = |run: &Self| {
            let mut facts = serde_json::Map::from_iter([("model".to_owned(), json!(run.model_hash))]);
            facts.extend(json!(run.protocol).as_object().cloned().unwrap_or_default());
            facts.insert("precision".into(), json!(run.protocol.comparable_precision()));
            facts.insert("trained_downscale".into(), json!(run.protocol.registered_at()));
            facts.insert("fingerprint of views and cameras".into(), json!(run.fingerprint));
            facts
        };
        let (ours, theirs) = (facts(self), facts(other));
        // The kernel and the depth range depend on the device, but change a result only by rounding.
        let mut compared = ours.iter().filter(|(key, _)| !["kernel", "depth_range"].contains(&key.as_str()));
        compared.find_map(|(key, ours)| differing(key, theirs.get(key)?, ours))
    }

    /// Adds to the remedies of `error` the settings that would give this run the sampling and the rays of `other`. A stored
    /// run may have had those by default, so its user need not know of them.
    pub fn advise_to_match(&self, other: &Self, error: Error) -> Error {
        let (ours, theirs) = (&self.protocol, &other.protocol);
        let sampling = (ours.sampling != theirs.sampling && theirs.sampling == Sampling::Fast).then(|| "`fast`".into());
        let rays = (ours.downscale == theirs.downscale && ours.registered_at() != theirs.registered_at())
            .then(|| format!("`trained_downscale={}`", theirs.registered_at()));
        match Vec::<String>::from_iter(sampling.into_iter().chain(rays)).join(" and ") {
            settings if settings.is_empty() || self.model_hash != other.model_hash => error,
            settings => error
                .with_first_remedy(&format!("run it with {settings}, as the earlier run had"))
                .about([Setting::Fast, Setting::TrainedDownscale]),
        }
    }
}

pub(crate) fn differing(what: &str, theirs: &Value, ours: &Value) -> Option<String> {
    (theirs != ours).then(|| format!("its {what} is {theirs}, not {ours}"))
}

/// Everything besides model and views that a score depends on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Protocol {
    /// This is `None` if nothing is scored.
    pub name: Option<Scoring>,
    /// The sampling that was requested. A view that fails the audit of fast sampling is sampled exactly regardless.
    pub sampling: Sampling,
    pub audit_floor_db: Option<f64>,
    /// The kernels' own precision, or `mixed` if the devices differ.
    pub precision: String,
    /// The first device's kernel.
    pub kernel: Kernel,
    pub split: Split,
    pub downscale: u32,
    /// The downscale for which rays through pixel corners were kept aligned. `None` stands for `downscale` itself.
    #[serde(default)]
    pub trained_downscale: Option<u32>,
    pub crop: Option<Window>,
    /// Whether the scores cover only the pixels inside the dataset's masks.
    #[serde(default)]
    pub masked: bool,
    /// This is `None` unless the PSNR is estimated from a sample of the pixels.
    pub estimate: Option<EstimateGoal>,
    /// Whether the photographs' alpha is dropped, as the model's program did, and not composited over the background.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drops_alpha: Option<bool>,
    /// The run's own settings for scoring. Only the `multinerf` protocol has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eval_rules: Option<EvalRules>,
    /// The BLAKE3 hash of each LPIPS network's weights.
    #[serde(default)]
    pub lpips: LpipsHashes,
    /// `depth16` stores the depth multiplied by this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth_scale: Option<f32>,
    /// The box and the thinning of the point clouds, if they have either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub points: Option<super::PointFilter>,
    /// The range of depth that all the depth pictures of a camera path share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth_range: Option<[f32; 2]>,
    #[serde(flatten)]
    pub settings: ResolvedSettings,
}

impl Protocol {
    /// No precision changes a pixel of bounded sampling. The audit of fast sampling covers the rounding of integers, so
    /// machines with different instruction sets can share a fast run too.
    pub fn comparable_precision(&self) -> &str {
        match (self.sampling, self.precision.as_str()) {
            (Sampling::Bounded, _) | (Sampling::Fast, "i8" | "i16") => "f32",
            (_, own) => own,
        }
    }

    fn registered_at(&self) -> u32 {
        self.trained_downscale.unwrap_or(self.downscale)
    }
}
