//! What a run leaves behind: `report.json`, pictures and values.

mod curves;
mod journal;
mod outputs;

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

pub(crate) use curves::History;
pub(crate) use journal::{Journal, Run};
pub(crate) use outputs::{Artefact, Destination, Output};

use crate::atomic_file;
use crate::backend::Kernel;
use crate::backend::training::Shape;
use crate::camera::Window;
use crate::dataset::Split;
use crate::device::DeviceInfo;
use crate::error::Result;
use crate::field::Recipe;
use crate::metrics::{Decibels, Scores};
use crate::plan::Limit;
use crate::render::{Audit, Sampling, Startup, Workspace};
use crate::train::Hyperparameters;

/// Fields may be added within a format; none is removed or changes its meaning.
const FORMAT: u32 = 1;
const REPORT: &str = "report.json";

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    pub format: u32,
    pub version: &'static str,
    pub views: Vec<ViewReport>,
    /// Of the views' scores; `None` when nothing was scored.
    pub mean: Option<Scores>,
    /// Views or files that were selected but could not be scored.
    pub skipped: Vec<String>,
    pub memory: MemoryReport,
    pub device: DeviceInfo,
    #[serde(flatten)]
    pub rendering: Option<Rendering>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub training: Option<TrainingReport>,
}

/// What only `train` reports. The rest of its report is of the last validation.
#[derive(Debug, Serialize)]
pub(crate) struct TrainingReport {
    pub steps: u32,
    /// With the validations but the last.
    pub seconds: f64,
    pub samples_per_second: f64,
    #[serde(flatten)]
    pub hyperparameters: Hyperparameters,
    pub n_parameters: usize,
    #[serde(flatten)]
    pub shape: Shape,
    pub n_rays_per_batch: u32,
    /// Those trained on.
    pub views: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ViewReport {
    pub name: String,
    #[serde(flatten)]
    pub scores: Option<Scores>,
    pub seconds: f64,
    pub width: u32,
    pub height: u32,
    /// Of the photograph's file, if the view was rendered and scored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub photo_hash: Option<String>,
    #[serde(flatten)]
    pub sampled: Option<Sampled>,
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

#[derive(Debug, Serialize)]
pub(crate) struct MemoryReport {
    pub budget_bytes: u64,
    pub peak_bytes: u64,
    /// 0 when images were only compared.
    pub n_rays_per_batch: u32,
    /// What decided the batch, or the tile if there was no batch.
    pub limited_by: Limit,
    pub tile_size: u32,
}

/// What only `eval` and `render` report.
#[derive(Debug, Serialize)]
pub(crate) struct Rendering {
    pub rays_per_second: f64,
    pub startup: Startup,
    pub protocol: Protocol,
    #[serde(flatten)]
    pub run: Run,
}

/// Everything besides model and views that a score depends on.
#[derive(Debug, Serialize)]
pub(crate) struct Protocol {
    /// As asked for; a view that fails its audit is exact all the same.
    pub sampling: Sampling,
    pub audit_floor_db: Option<f64>,
    pub precision: &'static str,
    pub kernel: Kernel,
    pub split: Split,
    pub downscale: u32,
    pub crop: Option<Window>,
    #[serde(flatten)]
    pub recipe: Recipe,
}

impl MemoryReport {
    pub fn of(Workspace { budget, plan, ledger }: &Workspace) -> Self {
        Self {
            budget_bytes: budget.bytes,
            peak_bytes: ledger.peak_bytes(),
            n_rays_per_batch: plan.n_rays_per_batch(),
            limited_by: plan.batch.as_ref().unwrap_or(&plan.tile).limited_by,
            tile_size: plan.tile.size,
        }
    }
}

impl Report {
    pub fn new(views: Vec<ViewReport>, skipped: Vec<String>, workspace: &Workspace, device: DeviceInfo) -> Self {
        let scores = || views.iter().filter_map(|view| view.scores);
        let ssim = mean(scores().filter_map(|scores| scores.ssim));
        let mean = mean(scores().map(|scores| scores.psnr.0)).map(|psnr| Scores { psnr: Decibels(psnr), ssim });
        let memory = MemoryReport::of(workspace);
        Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION"),
            views,
            mean,
            skipped,
            memory,
            device,
            rendering: None,
            training: None,
        }
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        atomic_file::write(&folder.join(REPORT), |file| {
            serde_json::to_writer_pretty(&mut *file, self)?;
            writeln!(file)
        })
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0u32), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}
