//! `eval` and `render`, from the start or from where an earlier run stopped.

use std::collections::HashMap;

use super::evaluator::{Blueprint, Evaluator};
use super::scene::SceneView;
use super::{Observer, Scene};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::metrics::Scoring;
use crate::render::RenderOptions;
use crate::report::{Destination, Journal, Output, Report, ViewReport};

/// What is to be done with a scene's views.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub destination: &'a Destination,
    /// `None` only renders.
    pub scoring: Option<Scoring>,
    /// Whether to keep the views that an earlier run finished.
    pub resume: bool,
}

pub(crate) fn evaluate(
    scene: &Scene,
    device: &Device,
    options: &RenderOptions,
    Task { destination, scoring, resume }: Task<'_>,
    observer: &dyn Observer,
) -> Result<Report> {
    let (field, folder) = (&scene.trained.field, &destination.folder);
    // A budget that is too small, then a folder that cannot be written, are refused before any work.
    options.plan(device, field, scene.frame())?;
    destination.spare(scene.views.iter().filter_map(|view| Some(view.photo.as_ref().ok()?.path.as_path())))?;
    destination.prepare()?;
    let blueprint =
        Blueprint::new(field, scene.trained.stored_grid(), options.clone(), scene.frame(), destination, scoring);
    let mut evaluator = Evaluator::new(device, blueprint, scene.load_seconds)?;
    evaluator.step = scene.trained.checkpoint.step;
    if scene.fps.is_some()
        && [Output::Depth, Output::Distance].iter().any(|output| destination.outputs.contains(output))
    {
        evaluator.fix_depth_range(&scene.views)?;
    }

    let (_, run) = evaluator.describe(&scene.views, &scene.selection, destination);
    let mut kept = Vec::new();
    if resume {
        let earlier = Journal::earlier_views(folder, &run)?;
        kept = still_valid(earlier, &scene.views, destination, scoring.is_some())
            .map_err(|error| error.in_file(folder))?;
        destination.sweep();
        log::info!("{} of {} views were finished before", kept.len(), scene.views.len());
    }
    let journal = Journal::start(folder, &run, kept)?;
    let report = evaluator.run(&scene.views, &scene.selection, destination, Some(&journal), observer)?;
    let report = Report { skipped: scene.skipped.clone(), warnings: scene.warnings.clone(), ..report };
    report.write(destination, &[])?;
    journal.close().map(|()| report)
}

/// Those that have their files, and scores if and only if they are wanted.
fn still_valid(
    earlier: Vec<ViewReport>,
    views: &[SceneView],
    destination: &Destination,
    with_scores: bool,
) -> Result<Vec<ViewReport>> {
    let mut earlier: HashMap<String, ViewReport> = earlier.into_iter().map(|view| (view.name.clone(), view)).collect();
    let mut kept = Vec::new();
    for SceneView { name, photo, .. } in views {
        let Some(view) = earlier.remove(name).filter(|view| view.scores.is_some() == with_scores) else { continue };
        if with_scores && view.photo_hash != Some(photo.clone()?.file_hash()?) {
            let cause = format!("view {name} was scored against another photograph");
            return Err(Error::input(cause, "give another --out, or leave out --resume to replace it"));
        }
        kept.extend(destination.has_files_of(&view).then_some(view));
    }
    Ok(kept)
}
