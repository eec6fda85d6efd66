//! `eval` and `render`, from the start or from where an earlier run stopped.

use std::collections::HashMap;

use crate::backend::device::Device;
use crate::error::Result;
use crate::io::images::file_hash;
use crate::render::RenderOptions;
use crate::report::{FinishedViews, Journal, REPORT, RunReport, ViewReport};
use crate::run::pool::{DevicePool, EvaluatorSpec, Task};
use crate::run::scene::{Scene, SceneView};

pub(crate) fn evaluate(scene: &Scene, devices: &[Device], options: &RenderOptions, task: &Task) -> Result<RunReport> {
    let spec = EvaluatorSpec::new(&scene.trained.field, scene.trained.stored_grid(), options.clone(), scene.frame());
    // A budget that is too small and a folder that cannot be written are both reported before any work.
    spec.fits_any(devices)?;
    task.prepare(scene)?;
    evaluate_with(&mut DevicePool::new(devices, &spec.warm_for(task))?, scene, task)
}

/// [`Task::prepare`] must have been called.
pub(crate) fn evaluate_with(pool: &mut DevicePool, scene: &Scene, task: &Task<'_>) -> Result<RunReport> {
    let (destination, folder) = (task.destination, &task.destination.folder);
    let shows_depth = destination.outputs.iter().any(|output| output.has_depth_range());
    let mut task = *task;
    if scene.fps.is_some() && shows_depth {
        task.depth_range = pool.on_any(|evaluator| evaluator.depth_range(&scene.views))?;
    }

    let (run, mut kept) = (pool.describe(&scene.views, &scene.selection, &task), FinishedViews::default());
    let mut finished = None;
    if task.resume {
        kept = Journal::earlier(folder, &run)?;
        kept.views = still_valid(kept.views, &scene.views, &task).map_err(|error| error.in_file(folder))?;
        destination.remove_partial_files();
        let n_own = task.own_views(&scene.views).count();
        log::info!("{} of {n_own} views were finished before", kept.views.len());
        finished = RunReport::read(&folder.join(REPORT)).ok().filter(|_| kept.views.len() == n_own);
    }
    kept.devices = pool.devices(&kept.devices);
    let journal = Journal::start(folder, &run, kept)?;
    let mut report = pool.run_scene(scene, &Task { journal: Some(&journal), ..task })?;
    if let Some(((earlier, then), now)) = finished.zip(report.rendering.as_mut()) {
        // Nothing was rendered this time, so the report keeps the earlier run's devices and timings.
        now.run.protocol.kernel = then.run.protocol.kernel;
        (now.devices, now.rays_per_second, now.startup) = (then.devices, then.rays_per_second, then.startup);
        (report.device, report.memory) = (earlier.device, earlier.memory);
    }
    report.write(destination, &[])?;
    journal.close().map(|()| report)
}

/// Keeps the earlier views whose files exist, and which have scores exactly if this run wants scores.
fn still_valid(earlier: Vec<ViewReport>, views: &[SceneView], task: &Task<'_>) -> Result<Vec<ViewReport>> {
    let mut earlier: HashMap<String, ViewReport> = earlier.into_iter().map(|view| (view.name.clone(), view)).collect();
    let (mut kept, with_scores) = (Vec::new(), task.scoring.is_some());
    for SceneView { name, photo, .. } in task.own_views(views) {
        let Some(view) = earlier.remove(name).filter(|view| view.scores.is_some() == with_scores) else { continue };
        if with_scores && view.photo_hash != Some(file_hash(&photo.clone()?.path)?) {
            return Err(Journal::cannot_resume(&format!("view {name} was scored against another photograph")));
        }
        kept.extend(task.destination.missing_file_of(&view).is_none().then_some(view));
    }
    Ok(kept)
}
