//! Renders a scene's views on a pool of devices, scores them, and reports. `eval`, `render` and `train` all do that here.

mod estimate;
mod identity;
mod outputs;
mod resume;
mod task;
mod view;

use std::collections::HashMap;
use std::thread;
use std::time::Instant;

pub(super) use self::outputs::{OutputSources, filter_for};
pub(crate) use self::resume::Earlier;
use self::resume::Resumed;
pub(crate) use self::task::{Observer, Task};
use super::host::{HostDemand, HostPlan};
use super::pool::{DeviceWorker, Pool, RenderSpec, joined};
use super::scene::{LoadedModel, Scene, SceneView};
use crate::backend::device::{Device, DeviceKind};
use crate::caveat::Caveat;
use crate::error::Result;
use crate::model::lpips::LpipsNetwork;
use crate::render::{RenderOptions, Startup};
use crate::report::{Journal, MemoryReport, Output, Rendering, Results, RunIdentity, RunReport, VERSION, ViewReport};

/// Starts the devices. Whatever can be refused is refused first, and before an earlier run's results are touched.
pub(crate) fn prepare(
    trained: &LoadedModel,
    scene: &Scene,
    devices: &[Device],
    options: RenderOptions,
    task: &Task<'_>,
) -> Result<Pool> {
    let spec = RenderSpec { filters: task.filters(), ..trained.spec(options, scene.frame()) };
    let ((kernel, workspace), demand) = (spec.fits_any(devices)?, HostDemand::of_views(scene, task, devices.len())?);
    let shares_host = devices.iter().any(|device| device.info().kind != DeviceKind::Gpu);
    let planned_bytes = if shares_host { workspace.plan.total_bytes() } else { 0 };
    demand.checked_plan(workspace.budget.bytes, planned_bytes)?;
    task.check(scene, &spec, kernel)?;
    Pool::start(devices, &spec)
}

/// Renders the task's share of the scene's views. The report is written too, unless it is that of a validation.
pub(crate) fn evaluate(pool: &mut Pool, scene: &Scene, task: &Task<'_>, observer: &dyn Observer) -> Result<RunReport> {
    let (run, started) = (Run::begin(pool, scene, task, observer)?, Instant::now());
    let (views, n_rays) = match task.estimate {
        Some(goal) => run.estimate(pool, goal)?,
        None => {
            let waiting = run.resumed.still_to_render(task.own_views(scene));
            let n_rays = waiting.iter().map(|view| view.target.window.n_pixels() as u64).sum();
            observer.begin(waiting.len(), n_rays, "rays");
            let with_density_normals = task.destination.wanted().contains(&Output::DensityNormals);
            let render = |worker: &mut DeviceWorker, view: &mut &SceneView| {
                let finished = thread::scope(|scope| {
                    // The photograph is decoded while the view renders.
                    let (started, truth) = (Instant::now(), scope.spawn(|| run.load_truth(view)));
                    let mut target = view.target.clone();
                    target.with_density_normals = with_density_normals;
                    let frame = worker.render(&view.name, &target, run.host.storage(), observer)?;
                    run.finish_view(worker, view, frame, joined(truth)?, started)
                });
                finished.map_err(|error| view.place(error))
            };
            (pool.share(waiting, render, |(view, images)| run.save_view(view, images))?, n_rays)
        }
    };
    run.conclude(pool, views, n_rays as f64 / started.elapsed().as_secs_f64().max(1e-9))
}

/// What a run has settled before its first view.
struct Run<'a> {
    scene: &'a Scene,
    task: &'a Task<'a>,
    observer: &'a dyn Observer,
    spec: RenderSpec,
    identity: RunIdentity,
    lpips_caveats: Vec<Caveat>,
    host: HostPlan,
    resumed: Resumed,
    /// A run has a journal exactly if it writes its own report.
    journal: Option<Journal<'a>>,
}

impl<'a> Run<'a> {
    fn begin(pool: &mut Pool, scene: &'a Scene, task: &'a Task<'a>, observer: &'a dyn Observer) -> Result<Self> {
        let (spec, destination) = (pool.spec().clone(), task.destination);
        // `train` makes this check once, before its first step.
        let networks = if task.training.is_none() { &spec.options.lpips[..] } else { &[] };
        let lpips_caveats = LpipsNetwork::check_frame(networks, scene.frame())?;
        let demand = HostDemand::of_views(scene, task, pool.workers.len())?;
        let host = demand.checked_plan(pool.workers[0].device.workspace.budget.bytes, 0)?;

        let shares_depths = scene.fps.is_some() && destination.outputs.iter().any(|output| output.has_depth_range());
        let depth_range = shares_depths.then(|| pool.with_renderer(|it| outputs::depth_range(it, &scene.views)));
        let kernels = Vec::from_iter(pool.workers.iter().map(|worker| worker.kernel));
        let identity = task.identity(scene, &spec, &kernels, depth_range.transpose()?.flatten());

        let mut resumed = if task.resume { Resumed::read(scene, task, &identity)? } else { Resumed::default() };
        if task.resume {
            log::info!("{} of {} views were finished before", resumed.kept.views.len(), task.own_views(scene).count());
        }
        resumed.kept.devices = pool.devices(&resumed.kept.devices, &[]);
        let lock = task.lock.filter(|_| task.training.is_none());
        let journal = lock.map(|lock| Journal::start(lock, destination, &identity, &resumed.kept)).transpose()?;
        Ok(Self { scene, task, observer, spec, identity, lpips_caveats, host, resumed, journal })
    }

    /// Builds the report from the kept views and the new ones.
    fn conclude(self, pool: &Pool, mut views: Vec<ViewReport>, rays_per_second: f64) -> Result<RunReport> {
        let Self { scene, task, mut identity, resumed: Resumed { kept, finished }, .. } = self;
        views.extend(kept.views);
        let positions: HashMap<&String, usize> = scene.views.iter().map(|view| &view.name).zip(0..).collect();
        views.sort_by_key(|view| positions.get(&view.name));
        let (step, fps) = (scene.step, scene.fps);
        let (memory, device, rendering) = match finished {
            // Nothing was rendered this time, so the report keeps the earlier run's devices and timings.
            Some((report, then)) => {
                identity.protocol.kernel = then.run.protocol.kernel;
                (report.memory, report.device, Rendering { step, fps, run: identity, ..then })
            }
            None => {
                let (first, devices) = (&pool.workers[0], pool.devices(&kept.devices, &views));
                let memory = MemoryReport::of(&first.device.workspace, self.host.bytes);
                let startup = Startup { load_seconds: scene.load_seconds, ..first.startup.clone() };
                let info = devices[0].info.clone();
                (memory, info, Rendering { devices, rays_per_second, startup, step, fps, run: identity })
            }
        };
        let results = Results {
            version: VERSION.into(),
            about: scene.about.clone(),
            views,
            skipped: scene.skipped.clone(),
            caveats: [scene.caveats.clone(), self.lpips_caveats].concat(),
            memory,
            device,
            rendering: Some(rendering),
            comparison: None,
            training: task.training.cloned(),
        };
        let report = task.reporting.build(results, task.lock);
        if let Some((journal, lock)) = self.journal.zip(task.lock) {
            task.reporting.write(&report, Some((lock, task.destination)), &[])?;
            journal.close()?;
        }
        Ok(report)
    }
}
