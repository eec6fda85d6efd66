//! `eval` and `render`, from the start or from where an earlier run stopped.

use std::collections::HashMap;

use crate::backend::device::{Device, DeviceKind};
use crate::error::Result;
use crate::render::RenderOptions;
use crate::report::{Claim, FinishedViews, Journal, REPORT, RunReport, ViewReport};
use crate::run::pool::{DevicePool, EvaluatorSpec, HostDemand, Task};
use crate::run::scene::{Scene, SceneView, check_baseline};

pub(crate) fn evaluate(scene: &Scene, devices: &[Device], options: &RenderOptions, task: &Task) -> Result<RunReport> {
    let spec = EvaluatorSpec::new(&scene.trained.field, scene.trained.stored_grid(), options.clone(), scene.frame());
    // Whatever can be refused is refused before any work, and before an earlier run's results are touched.
    let (workspace, demand) = (spec.fits_any(devices)?, HostDemand::of_views(&scene.views, task, devices.len())?);
    let shares_host = devices.iter().any(|device| device.info().kind != DeviceKind::Gpu);
    let planned_bytes = if shares_host { workspace.plan.total_bytes() } else { 0 };
    demand.plan(Some(task.destination), workspace.budget.bytes).check(&demand, planned_bytes)?;
    check_baseline(task, &scene.views, &scene.trained.field, &scene.selection)?;
    let mut own = None;
    let claim = match task.claim {
        Some(held) => held,
        None => own.insert(Claim::lock(&task.destination.folder)?),
    };
    task.plan(claim, scene)?;
    let report = evaluate_with(&mut DevicePool::new(devices, &spec.warm_for(task))?, scene, task, claim)?;
    task.videos.iter().try_for_each(|video| video.write(claim, &report, task.destination, &options.interrupt))?;
    Ok(report)
}

pub(crate) fn evaluate_with(pool: &mut DevicePool, scene: &Scene, task: &Task<'_>, claim: &Claim) -> Result<RunReport> {
    let (destination, folder) = (task.destination, &task.destination.folder);
    let shows_depth = destination.outputs.iter().any(|output| output.has_depth_range());
    let mut task = Task { claim: Some(claim), ..*task };
    if scene.fps.is_some() && shows_depth {
        task.depth_range = pool.on_any(|evaluator| evaluator.depth_range(&scene.views))?;
    }

    let (run, mut kept) = (pool.describe(&scene.views, &scene.selection, &task), FinishedViews::default());
    let mut finished = None;
    if task.resume {
        kept = Journal::earlier(folder, &run)?;
        kept.views = still_valid(kept.views, &scene.views, &task).map_err(|error| error.in_file(folder))?;
        // Views without this hash were scored by a release that always composited the photographs.
        kept.views.retain(|view| view.pixel_hash.is_some() || run.protocol.drops_alpha != Some(true));
        // An estimate has no view that is finished before the others, so it starts again.
        kept.views.retain(|_| task.estimate.is_none());
        // A narrower precision than this run's would be hidden by its report.
        let own = run.protocol.kernel.precision();
        let precision_of = |view: &ViewReport| view.sampled.as_ref()?.audit?.precision;
        kept.views.retain(|view| precision_of(view).is_none_or(|it| !it.is_integer() || it >= own));
        let n_own = task.own_views(&scene.views).count();
        log::info!("{} of {n_own} views were finished before", kept.views.len());
        finished = RunReport::read(&folder.join(REPORT)).ok().filter(|_| kept.views.len() == n_own);
    }
    kept.devices = pool.devices(&kept.devices);
    let journal = Journal::start(claim, destination, &run, kept)?;
    let mut report = pool.run_scene(scene, &Task { journal: Some(&journal), ..task })?;
    if let Some(((earlier, then), now)) = finished.zip(report.rendering.as_mut()) {
        // Nothing was rendered this time, so the report keeps the earlier run's devices and timings.
        now.run.protocol.kernel = then.run.protocol.kernel;
        (now.devices, now.rays_per_second, now.startup) = (then.devices, then.rays_per_second, then.startup);
        (report.device, report.memory) = (earlier.device, earlier.memory);
    }
    let report = task.reporting.finish(report, Some((claim, destination)), &[])?;
    journal.close().map(|()| report)
}

/// Keeps the earlier views whose files exist, and which have scores exactly if this run wants scores.
fn still_valid(earlier: Vec<ViewReport>, views: &[SceneView], task: &Task<'_>) -> Result<Vec<ViewReport>> {
    let mut earlier: HashMap<String, ViewReport> = earlier.into_iter().map(|view| (view.name.clone(), view)).collect();
    let (mut kept, with_scores) = (Vec::new(), task.scoring.is_some());
    for SceneView { name, photo, .. } in task.own_views(views) {
        let Some(view) = earlier.remove(name).filter(|view| view.scores.is_some() == with_scores) else { continue };
        if with_scores && view.photo_hash != Some(photo.clone()?.file_hash()?) {
            return Err(Journal::cannot_resume(&format!("view {name} was scored against another photograph or mask")));
        }
        kept.extend(task.destination.missing_file_of(&view).is_none().then_some(view));
    }
    Ok(kept)
}
