//! The contents of `report.json`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{About, RunIdentity, Shard, Verdict};
use crate::backend::Kernel;
use crate::backend::device::{DeviceInfo, Workspace};
use crate::backend::training::TrainedShape;
use crate::camera::Window;
use crate::caveat::Caveat;
use crate::error::{Error, Result};
use crate::io::dataset::{Split, read_json};
use crate::memory::{Limit, Use};
use crate::metrics::{Decibels, Estimate, Scores, Scoring};
use crate::model::lpips::{Backbone, LpipsHashes};
use crate::render::{Audit, Sampling, Startup};
use crate::train::Hyperparameters;

/// Fields may be added within a format; none is removed or changes its meaning.
pub(super) const FORMAT: u32 = 1;
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
pub(crate) const REPORT: &str = "report.json";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RunReport {
    pub format: u32,
    pub version: String,
    #[serde(flatten)]
    pub about: About,
    #[serde(skip_deserializing)]
    pub gates: Verdict,
    pub views: Vec<ViewReport>,
    /// The mean of the views' scores, or `None` if nothing was scored.
    pub mean: Option<Scores>,
    /// The interval of the mean PSNR, if that is estimated. Like the gates, it leaves out views that have no error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
    #[serde(skip_serializing_if = "Vec::is_empty", default)]
    pub mean_per_scale: Vec<Scale>,
    /// The BLAKE3 hash of all the views' `photo_hash`es.
    pub truth_hash: Option<String>,
    /// Reasons why the scores may be misleading.
    pub warnings: Vec<Caveat>,
    /// Views or files that were selected but could not be scored.
    pub skipped: Vec<String>,
    /// This and `device` describe the first device.
    pub memory: MemoryReport,
    pub device: DeviceInfo,
    #[serde(flatten, skip_deserializing)]
    pub rendering: Option<Rendering>,
    #[serde(flatten, skip_deserializing)]
    pub comparison: Option<Compared>,
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub training: Option<TrainingReport>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ComparisonProtocol {
    pub name: Scoring,
    pub background: [f32; 3],
    pub masked: bool,
    /// The BLAKE3 hash of each LPIPS network's weights.
    pub lpips: LpipsHashes,
    /// These two are given if the photographs come from a dataset, or are reduced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<Split>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub downscale: Option<u32>,
}

/// The part of a report that only `compare` writes.
#[derive(Debug, Serialize)]
pub(crate) struct Compared {
    pub protocol: ComparisonProtocol,
    /// Whether the user chose only some of the split's views.
    pub is_subset: bool,
    /// The patterns of each view's files, such as `rgb/*.png`.
    pub files: Vec<String>,
}

/// The mean scores of the views of one size in a multiscale dataset.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Scale {
    pub width: u32,
    pub height: u32,
    pub n_views: usize,
    #[serde(flatten)]
    pub scores: Scores,
}

impl Scale {
    pub fn name(&self) -> String {
        format!("mean at {} x {}", self.width, self.height)
    }
}

/// What only `train` reports. The rest of its report describes the last validation.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct TrainingReport {
    pub steps: u32,
    /// The training time, including every validation except the last.
    pub seconds: f64,
    pub samples_per_second: f64,
    #[serde(flatten)]
    pub hyperparameters: Hyperparameters,
    pub n_parameters: usize,
    #[serde(flatten)]
    pub shape: TrainedShape,
    pub n_rays_per_batch: u32,
    /// The names of the views that were trained on.
    pub views: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ViewReport {
    pub name: String,
    /// The view's index within its split, camera path or folder.
    pub index: usize,
    #[serde(flatten)]
    pub scores: Option<Scores>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
    /// The PSNR less that of the baseline's view of the same name.
    #[serde(skip_serializing_if = "Option::is_none", skip_deserializing)]
    pub psnr_change: Option<Decibels>,
    pub seconds: f64,
    pub width: u32,
    pub height: u32,
    /// The BLAKE3 hash of the photograph's file, if the view was scored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub photo_hash: Option<String>,
    /// The BLAKE3 hash of the photograph's pixels as they were scored, which does not depend on its file's format.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pixel_hash: Option<String>,
    /// Why the render seems not to belong with its photograph. Only a run's first view is checked.
    #[serde(rename = "misfit", skip_serializing_if = "Option::is_none")]
    pub mismatch: Option<Caveat>,
    /// The depths that the two ends of the depth picture's colours stand for, the nearest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth_range: Option<[f32; 2]>,
    #[serde(flatten)]
    pub sampled: Option<Sampled>,
    /// The label of the device that rendered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
}

/// How one view was sampled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sampled {
    pub sampling: Sampling,
    pub audit: Option<Audit>,
    pub evaluations_per_ray: f64,
    /// Whether the model's file lists this view among those that it was trained on.
    pub trained_on: bool,
}

/// One of the devices that shared a run's views.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DeviceReport {
    /// Its name, numbered if an earlier one has the same.
    pub label: String,
    #[serde(flatten)]
    pub info: DeviceInfo,
    /// A device that could not start has neither this nor `memory`.
    pub kernel: Option<Kernel>,
    pub n_views: usize,
    pub memory: Option<MemoryReport>,
    /// The error that made the device stop, if any.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MemoryReport {
    pub budget_bytes: u64,
    pub peak_bytes: u64,
    /// The most that frames, photographs and files being written take on the host, beside the budget.
    #[serde(default)]
    pub host_bytes: u64,
    /// This is 0 when images were only compared.
    pub n_rays_per_batch: u32,
    /// The limit that decided the batch size, or the tile size if there was no batch.
    pub limited_by: Limit,
    pub tile_size: u32,
    pub bytes_by_use: BTreeMap<Use, u64>,
}

/// The part of a report that describes rendering. `compare` has none.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rendering {
    pub devices: Vec<DeviceReport>,
    pub rays_per_second: f64,
    pub startup: Startup,
    /// The training step of the checkpoint.
    pub step: Option<u64>,
    /// The frame rate, if the views are the frames of a camera path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fps: Option<f64>,
    #[serde(flatten)]
    pub run: RunIdentity,
}

impl ViewReport {
    pub fn new(name: &str, index: usize, Window { width, height, .. }: Window) -> Self {
        Self { name: name.into(), index, width, height, ..Self::default() }
    }

    pub fn sampling(&self) -> String {
        self.sampled.as_ref().map(|sampled| sampled.sampling.to_string()).unwrap_or_default()
    }
}

impl MemoryReport {
    pub fn of(Workspace { budget, plan, ledger }: &Workspace, host_bytes: u64) -> Self {
        let mut bytes_by_use = BTreeMap::new();
        plan.buffers.iter().for_each(|buffer| *bytes_by_use.entry(buffer.purpose).or_default() += buffer.bytes);
        Self {
            bytes_by_use,
            budget_bytes: budget.bytes,
            peak_bytes: ledger.peak_bytes(),
            host_bytes,
            n_rays_per_batch: plan.n_rays_per_batch(),
            limited_by: plan.batch.as_ref().unwrap_or(&plan.tile).limited_by,
            tile_size: plan.tile.size,
        }
    }
}

impl RunReport {
    /// Reads a report that `eval` or `render` wrote.
    pub fn read(path: &Path) -> Result<(Self, Rendering)> {
        let refuse = |cause: String| Error::input(cause, "give what `eval` or `render` wrote").in_file(path);
        let json = read_json(path)?;
        if json["format"] != FORMAT {
            return Err(refuse(format!("its format is {}, and this version reads {FORMAT}", json["format"])));
        }
        let read = || Ok((Self::deserialize(&json)?, Rendering::deserialize(&json)?));
        read().map_err(|error: serde_json::Error| {
            refuse(format!("it is another kind of report: {error}")).caused_by(error)
        })
    }

    pub fn shard(&self) -> Option<Shard> {
        self.rendering.as_ref()?.run.shard
    }

    pub fn devices(&self) -> &[DeviceReport] {
        self.rendering.as_ref().map_or(&[], |rendering| &rendering.devices)
    }

    /// Leaves out the views that equal their photographs, because one of those makes the mean infinite.
    pub fn mean_finite_psnr(&self) -> Option<f64> {
        mean(self.views.iter().filter_map(|view| Some(view.scores?.psnr.0)).filter(|psnr| psnr.is_finite()))
    }

    /// The means that are shown and judged. The PSNR is infinite only if every view's is.
    pub fn finite_mean(&self) -> Option<Scores> {
        self.mean.map(|mean| Scores { psnr: self.mean_finite_psnr().map_or(mean.psnr, Decibels), ..mean })
    }

    /// The networks that LPIPS used.
    pub fn backbones(&self) -> impl Iterator<Item = Backbone> {
        let of_rendering = self.rendering.iter().map(|it| &it.run.protocol.lpips);
        of_rendering
            .chain(self.comparison.iter().map(|it| &it.protocol.lpips))
            .flat_map(|hashes| hashes.keys().copied())
    }

    /// The protocol and the background.
    pub fn scored_by(&self) -> (Scoring, [f32; 3]) {
        match (&self.rendering, &self.comparison) {
            (Some(Rendering { run: RunIdentity { protocol, .. }, .. }), _) => {
                (protocol.name.unwrap_or_default(), protocol.settings.background)
            }
            (None, compared) => {
                compared.as_ref().map(|it| (it.protocol.name, it.protocol.background)).unwrap_or_default()
            }
        }
    }

    /// Whether the scores cover only the pixels inside masks.
    pub fn is_masked(&self) -> bool {
        self.rendering.as_ref().is_some_and(|it| it.run.protocol.masked)
            || self.comparison.as_ref().is_some_and(|it| it.protocol.masked)
    }

    /// Whether any view was sampled fast.
    pub fn is_fast(&self) -> bool {
        self.views.iter().flat_map(|view| &view.sampled).any(|sampled| sampled.sampling == Sampling::Fast)
    }

    /// How the views were sampled: `bounded`, `fast`, `exact` or `mixed`. It is empty if none was rendered.
    pub fn sampling(&self) -> String {
        let samplings = self.views.iter().map(ViewReport::sampling);
        samplings.reduce(|a, b| if a == b { a } else { "mixed".into() }).unwrap_or_default()
    }
}

/// This is empty unless the dataset is multiscale: every width is the greatest one halved some number of times.
pub(super) fn mean_per_scale(views: &[ViewReport]) -> Vec<Scale> {
    let sizes = BTreeSet::from_iter(views.iter().map(|view| [view.width, view.height]));
    let widest = sizes.last().map_or(0, |[width, _]| *width);
    let is_halved = |[width, _]: &[u32; 2]| (0..16).any(|n_halvings| widest >> n_halvings == *width);
    let scale = |&[width, height]: &[u32; 2]| {
        let views = views.iter().filter(|view| [view.width, view.height] == [width, height]);
        Some(Scale { width, height, n_views: views.clone().count(), scores: mean_scores(views)? })
    };
    let is_multiscale = sizes.len() > 1 && sizes.iter().all(is_halved);
    sizes.iter().rev().filter(|_| is_multiscale).filter_map(scale).collect()
}

pub(super) fn mean_scores<'a>(views: impl Iterator<Item = &'a ViewReport> + Clone) -> Option<Scores> {
    let scores = views.filter_map(|view| view.scores);
    let mean_of = |score: fn(Scores) -> Option<f64>| mean(scores.clone().filter_map(score));
    Some(Scores {
        psnr: Decibels(mean_of(|it| Some(it.psnr.0))?),
        ssim: mean_of(|it| it.ssim),
        psnr_cc: mean_of(|it| Some(it.psnr_cc?.0)).map(Decibels),
        ssim_cc: mean_of(|it| it.ssim_cc),
        lpips_alex: mean_of(|it| it.lpips_alex),
        lpips_vgg: mean_of(|it| it.lpips_vgg),
    })
}

pub(super) fn mean_estimate(views: &[ViewReport]) -> Option<Estimate> {
    let all = views.iter().filter_map(|view| Some((view.scores?.psnr.0, view.estimate?)));
    let finite = all.clone().filter(|(psnr, _)| psnr.is_finite());
    Estimate::of_mean(finite).or(Estimate::of_mean(all)).map(|(_, estimate)| estimate)
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0u32), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}
