//! Checks that a run's scores can be set against its baseline, before anything is rendered.

use serde::Serialize;

use super::{SceneView, Selection};
use crate::camera::Window;
use crate::error::Result;
use crate::io::dataset::{Photo, Split};
use crate::io::images::Blend;
use crate::metrics::Scoring;
use crate::model::field::Field;
use crate::report::GroundTruth;
use crate::run::pool::Task;

/// A photograph, and how it is to be prepared for scoring.
pub(crate) struct ScoredPhoto<'a> {
    pub name: &'a str,
    pub photo: &'a Photo,
    pub window: Window,
    pub blend: Blend,
}

/// The fields of a report's protocol that decide what the renders are scored against.
#[derive(Serialize)]
struct Conditions {
    name: Option<Scoring>,
    background: [f32; 3],
    drops_alpha: bool,
    split: Split,
    downscale: u32,
    method: String,
    trained_downscale: Option<u32>,
    crop: Option<Window>,
    masked: bool,
}

pub(crate) fn check_baseline(task: &Task<'_>, views: &[SceneView], field: &Field, selection: &Selection) -> Result<()> {
    // A shard has no views if there are more shards than views.
    let Some(baseline) =
        task.reporting.gates.baseline.as_ref().filter(|_| views.is_empty() || task.own_views(views).next().is_some())
    else {
        return Ok(());
    };
    let conditions = Conditions {
        name: task.scoring,
        background: field.settings.background,
        drops_alpha: field.loader.drops_alpha,
        split: selection.split,
        downscale: selection.factor(),
        method: field.settings.method.clone(),
        trained_downscale: field.trained_downscale,
        crop: selection.crop,
        masked: selection.masked,
    };
    let truths = task.own_views(views).filter_map(|SceneView { name, photo, target, .. }| {
        Some(ScoredPhoto {
            name,
            photo: photo.as_ref().ok()?,
            window: target.window,
            blend: task.scoring?.blend_for(field),
        })
    });
    baseline.check(&conditions, truths)
}

impl GroundTruth for ScoredPhoto<'_> {
    fn name(&self) -> &str {
        self.name
    }

    fn size(&self) -> [u32; 2] {
        [self.window.width, self.window.height]
    }

    fn file_hash(&self) -> Result<Option<String>> {
        self.photo.file_hash().map(Some)
    }

    fn pixel_hash(&self) -> Result<Option<String>> {
        self.photo.composited(self.window, self.blend)?.hash().map(Some)
    }
}
