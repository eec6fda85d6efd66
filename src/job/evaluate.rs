//! `eval` and `render`, from the start or from where an earlier run stopped.

use std::collections::HashMap;

use super::scene::SceneView;
use super::{Blueprint, Crew, Observer, Scene};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::metrics::Scoring;
use crate::render::RenderOptions;
use crate::report::{Destination, Journal, Output, Report, Shard, ViewReport};

/// What is to be done with a scene's views.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub destination: &'a Destination,
    /// `None` only renders.
    pub scoring: Option<Scoring>,
    /// Whether to keep the views that an earlier run finished.
    pub resume: bool,
    pub shard: Option<Shard>,
}

impl<'a> Task<'a> {
    pub fn new(destination: &'a Destination, scoring: Option<Scoring>) -> Self {
        Self { destination, scoring, resume: false, shard: None }
    }

    pub(super) fn share<'v>(&self, views: &'v [SceneView]) -> impl Iterator<Item = &'v SceneView> + use<'v> {
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 0, count: 1 });
        views.iter().skip(index).step_by(count)
    }

    /// Makes the folders, unless they hold the scene's photographs or cannot be written.
    pub fn prepare(&self, scene: &Scene) -> Result<()> {
        self.destination.spare(scene.views.iter().filter_map(|view| Some(view.photo.as_ref().ok()?.path.as_path())))?;
        self.destination.prepare()
    }
}

pub(crate) fn evaluate(
    scene: &Scene,
    devices: &[Device],
    options: &RenderOptions,
    task: &Task<'_>,
    observer: &dyn Observer,
) -> Result<Report> {
    let blueprint = Blueprint::new(&scene.trained.field, scene.trained.stored_grid(), options.clone(), scene.frame());
    // A budget that is too small, then a folder that cannot be written, are refused before any work.
    blueprint.fits_any(devices)?;
    task.prepare(scene)?;
    evaluate_with(&mut Crew::new(devices, &blueprint.warm_for(task))?, scene, task, observer)
}

/// The task must have been prepared.
pub(crate) fn evaluate_with(
    crew: &mut Crew,
    scene: &Scene,
    task: &Task<'_>,
    observer: &dyn Observer,
) -> Result<Report> {
    let (destination, folder) = (task.destination, &task.destination.folder);
    let shows_depth = [Output::Depth, Output::Distance].iter().any(|output| destination.outputs.contains(output));
    if scene.fps.is_some() && shows_depth {
        crew.depth_range = crew.on_any(|evaluator| evaluator.depth_range(&scene.views))?;
    }

    let (_, run) = crew.describe(&scene.views, &scene.selection, task);
    let mut kept = Vec::new();
    if task.resume {
        let earlier = Journal::earlier_views(folder, &run)?;
        kept = still_valid(earlier, &scene.views, task).map_err(|error| error.in_file(folder))?;
        destination.sweep();
        log::info!("{} of {} views were finished before", kept.len(), task.share(&scene.views).count());
    }
    let journal = Journal::start(folder, &run, kept)?;
    let report = scene.run(crew, task, Some(&journal), observer)?;
    report.write(destination, &[])?;
    journal.close().map(|()| report)
}

impl Scene {
    /// Writes the views' files, but not the report.
    pub fn run(
        &self,
        crew: &mut Crew,
        task: &Task<'_>,
        journal: Option<&Journal>,
        observer: &dyn Observer,
    ) -> Result<Report> {
        (crew.step, crew.load_seconds) = (self.trained.checkpoint.step, self.load_seconds);
        let mut report = crew.run(&self.views, &self.selection, task, journal, observer)?;
        report.rendering.iter_mut().for_each(|rendering| rendering.fps = self.fps);
        Ok(Report { skipped: self.skipped.clone(), warnings: self.warnings.clone(), ..report })
    }
}

/// Those that have their files, and scores if and only if they are wanted.
fn still_valid(earlier: Vec<ViewReport>, views: &[SceneView], task: &Task<'_>) -> Result<Vec<ViewReport>> {
    let mut earlier: HashMap<String, ViewReport> = earlier.into_iter().map(|view| (view.name.clone(), view)).collect();
    let (mut kept, with_scores) = (Vec::new(), task.scoring.is_some());
    for SceneView { name, photo, .. } in task.share(views) {
        let Some(view) = earlier.remove(name).filter(|view| view.scores.is_some() == with_scores) else { continue };
        if with_scores && view.photo_hash != Some(photo.clone()?.file_hash()?) {
            let cause = format!("view {name} was scored against another photograph");
            return Err(Error::input(cause, "give another --out, or leave out --resume to replace it"));
        }
        kept.extend(task.destination.missing_file_of(&view).is_none().then_some(view));
    }
    Ok(kept)
}
