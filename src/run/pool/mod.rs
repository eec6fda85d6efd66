//! The devices of a run, which take its views from one queue and recover from their faults.

mod describe;
mod estimate;
mod evaluator;
mod host;
mod outputs;
mod recovery;
mod task;
mod tiles;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Instant;

pub(crate) use self::evaluator::EvaluatorSpec;
use self::evaluator::{Evaluator, joined};
pub(crate) use self::host::{HostDemand, HostPlan};
pub(crate) use self::recovery::retry_with_less_memory;
use self::task::FitCheck;
pub(crate) use self::task::{Observer, Task};
pub(crate) use self::tiles::TileDevice;
use crate::backend::device::{Device, DeviceInfo, skip_failed_devices};
use crate::error::{Error, Result};
use crate::model::field::Field;
use crate::model::lpips::LpipsNetwork;
use crate::report::{About, DeviceReport, FinishedViews, MemoryReport, OutputImage, Rendering, RunReport, ViewReport};
use crate::run::scene::{Scene, SceneView, Selection};
use crate::sync::lock;

pub(crate) struct DevicePool {
    /// At least one of these has not failed.
    members: Vec<PoolMember>,
    /// The devices that could not start.
    left_out: Vec<DeviceReport>,
}

struct PoolMember {
    label: String,
    info: DeviceInfo,
    evaluator: Evaluator,
    failure: Option<String>,
}

/// What the members share during a run.
struct ViewQueue<'a> {
    waiting: Mutex<VecDeque<&'a SceneView>>,
    done: Mutex<HashMap<String, ViewReport>>,
    task: &'a Task<'a>,
    host: HostPlan,
    /// The first of the task's views, which is checked against its photograph.
    first: Option<&'a String>,
}

impl DevicePool {
    /// A device that cannot start is left out, unless none can.
    pub fn new(devices: &[Device], spec: &EvaluatorSpec) -> Result<Self> {
        let start = |device: &Device| {
            let mut failures = Vec::new();
            let start_one = |it: &Device| Evaluator::new(it, spec.clone()).map(|evaluator| (it.info(), evaluator));
            let started = device.first_that_works_noting(Error::is_device_fault, start_one, &mut failures);
            (failures, started.map_err(|error| if devices.len() > 1 { error.at(device.info().name) } else { error }))
        };
        // The first device starts alone, so that similar ones find its occupancy grid and its kernel in the cache.
        let mut results = vec![start(&devices[0])];
        results.extend(in_parallel(&devices[1..], start));

        let (mut names, mut members, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        let mut label = |info: &DeviceInfo| {
            names.push(info.name.clone());
            match names.iter().filter(|&name| *name == info.name).count() {
                1 => info.name.clone(),
                number => format!("{} #{number}", info.name),
            }
        };
        for (failures, started) in results {
            for (info, error) in failures {
                let (label, failure) = (label(&info), Some(error.without_remedy()));
                left_out.push(DeviceReport { label, info, kernel: None, n_views: 0, memory: None, failure });
            }
            members.push(started.map(|(info, evaluator)| PoolMember {
                label: label(&info),
                info,
                evaluator,
                failure: None,
            }));
        }
        Ok(Self { members: skip_failed_devices(members)?, left_out })
    }

    /// The first device that has not failed.
    pub fn primary(&self) -> &Evaluator {
        &self.members[self.primary_index()].evaluator
    }

    fn primary_index(&self) -> usize {
        self.members.iter().position(|member| member.failure.is_none()).unwrap_or(0)
    }

    /// Runs `work` on one device after another until it succeeds.
    pub fn on_any<T>(&mut self, work: impl Fn(&mut Evaluator) -> Result<T>) -> Result<T> {
        loop {
            let index = self.primary_index();
            match work(&mut self.members[index].evaluator) {
                Err(error) => self.mark_failed(index, error)?,
                done => return done,
            }
        }
    }

    /// Returns `error` instead, if it is not the device's fault or if no other device is left.
    fn mark_failed(&mut self, index: usize, error: Error) -> Result<()> {
        if !error.is_device_fault() || self.members.iter().filter(|member| member.failure.is_none()).count() == 1 {
            return Err(error);
        }
        log::warn!("{} hands its work to the other devices: {}", self.members[index].label, error.without_remedy());
        self.members[index].failure = Some(error.without_remedy());
        Ok(())
    }

    /// Loads new weights for a hash grid of the same shape and settings.
    pub fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.members.iter_mut().try_for_each(|member| member.evaluator.reload(field))
    }

    /// Renders the task's share of `views`.
    pub fn run(&mut self, views: &[SceneView], selection: &Selection, task: &Task<'_>) -> Result<RunReport> {
        let nothing = FinishedViews::default();
        let kept = task.journal.map_or(&nothing, |journal| &journal.kept);
        let budget_bytes = self.primary().renderer().workspace.budget.bytes;
        let demand = HostDemand::of_views(views, task, self.members.len())?;
        let host = demand.plan(Some(task.destination), budget_bytes);
        host.check(&demand, 0)?;
        let (started, host_bytes) = (Instant::now(), host.bytes);
        let (reports, n_rays) = match task.estimate {
            Some(goal) => self.estimate(views, task, goal, (host_bytes / demand.image_bytes).max(1) as usize)?,
            None => self.render_whole(views, task, kept, host)?,
        };
        let rays_per_second = n_rays as f64 / started.elapsed().as_secs_f64().max(1e-9);

        let (run, views) = (self.describe(views, selection, task), reports);
        let mut devices = self.devices(&kept.devices);
        for device in &mut devices {
            device.n_views = views.iter().filter(|view| view.device.as_ref() == Some(&device.label)).count();
        }
        let memory = MemoryReport { host_bytes, ..MemoryReport::of(&self.members[0].evaluator.renderer().workspace) };
        let report = RunReport::new(views, memory, devices[0].info.clone());
        let startup = self.members[0].evaluator.renderer().startup.clone();
        let rendering = Rendering { devices, rays_per_second, startup, step: None, fps: None, run };
        Ok(RunReport { rendering: Some(rendering), ..report })
    }

    /// Returns the reports of the task's own views, and the number of rays that were rendered.
    fn render_whole(
        &mut self,
        views: &[SceneView],
        task: &Task<'_>,
        kept: &FinishedViews,
        host: HostPlan,
    ) -> Result<(Vec<ViewReport>, u64)> {
        let done: HashMap<_, _> = kept.views.iter().map(|view| (view.name.clone(), view.clone())).collect();
        let waiting: VecDeque<_> = task.own_views(views).filter(|view| !done.contains_key(&view.name)).collect();
        let n_pixels = waiting.iter().map(|view| view.target.window.n_pixels() as u64).sum();
        task.observer.begin(waiting.len(), n_pixels, "rays");
        let first = task.own_views(views).next().map(|view| &view.name);
        let queue = ViewQueue { waiting: waiting.into(), done: done.into(), task, host, first };
        self.work(&queue)?;
        Ok((views.iter().filter_map(|view| lock(&queue.done).remove(&view.name)).collect(), n_pixels))
    }

    /// Calls [`run`](Self::run), and adds the scene's names, step, frame rate, load time and caveats to the report.
    pub fn run_scene(&mut self, scene: &Scene, task: &Task<'_>) -> Result<RunReport> {
        let Field { rays, trained_downscale, .. } = *scene.trained.field;
        let registered_at = rays.is_off_centre().then(|| trained_downscale.unwrap_or(scene.selection.factor()));
        let task = Task { fit_check: Some(FitCheck { likely_cause: &scene.misfit_cause, registered_at }), ..*task };
        let of_lpips = LpipsNetwork::check_frame(self.primary().lpips(), scene.frame())?;
        let mut report = self.run(&scene.views, &scene.selection, &task)?;
        if let Some(rendering) = &mut report.rendering {
            (rendering.step, rendering.fps) = (scene.trained.checkpoint.step, scene.fps);
            rendering.startup.load_seconds = scene.load_seconds;
        }
        report.about = About::of(scene.trained.checkpoint.files.first().map(AsRef::as_ref), scene.data.as_deref());
        report.skipped = scene.skipped.clone();
        report.add_caveats(scene.caveats.iter().cloned().chain(of_lpips));
        Ok(report)
    }

    fn work(&mut self, queue: &ViewQueue<'_>) -> Result<()> {
        // This loops because a failed device puts its view back, perhaps after the others have found the queue empty.
        while !lock(&queue.waiting).is_empty() {
            let members = self.members.iter_mut().enumerate().filter(|(_, member)| member.failure.is_none());
            let assigned: Vec<_> = members.zip(std::iter::from_fn(|| queue.next())).collect();
            for (index, result) in in_parallel(assigned, |((index, member), view)| (index, member.work(view, queue))) {
                result.or_else(|error| self.mark_failed(index, error))?;
            }
        }
        Ok(())
    }
}

impl<'a> ViewQueue<'a> {
    fn next(&self) -> Option<&'a SceneView> {
        lock(&self.waiting).pop_front()
    }

    fn write(&self, (report, images): (ViewReport, Vec<OutputImage>)) -> Result<()> {
        images.iter().try_for_each(|image| self.task.write(&report, image))?;
        self.task.journal.map(|journal| journal.add(&report)).transpose()?;
        self.task.observer.view_done(&report);
        lock(&self.done).insert(report.name.clone(), report);
        Ok(())
    }
}

impl PoolMember {
    /// Renders `first`, and then views from the queue. Each view's files are written while the next renders.
    fn work<'a>(&mut self, first: &'a SceneView, queue: &ViewQueue<'a>) -> Result<()> {
        // The channel has no buffer, so that the host holds two views at most.
        let (sender, finished) = mpsc::sync_channel(0);
        let result = thread::scope(|scope| {
            let writer = scope.spawn(|| finished.into_iter().try_for_each(|view| queue.write(view)));
            let mut rendered = Ok(());
            for view in [first].into_iter().chain(std::iter::from_fn(|| queue.next())) {
                let fit_check = queue.task.fit_check.filter(|_| queue.first == Some(&view.name));
                match self.evaluator.view(view, queue.task, queue.host.storage(), fit_check) {
                    Ok((report, images)) => {
                        if sender.send((ViewReport { device: Some(self.label.clone()), ..report }, images)).is_err() {
                            break;
                        }
                    }
                    Err(error) => {
                        lock(&queue.waiting).push_front(view);
                        rendered = Err(error.at(format_args!("view {}", view.name)));
                        break;
                    }
                }
            }
            drop(sender);
            joined(writer).and(rendered)
        });
        if result.as_ref().is_err_and(|error| !error.is_device_fault()) {
            lock(&queue.waiting).clear();
        }
        result
    }
}

/// Runs the first item on this thread, and each of the others on a thread of its own.
fn in_parallel<I: Send, O: Send>(items: impl IntoIterator<Item = I>, run: impl Fn(I) -> O + Sync) -> Vec<O> {
    let mut items = items.into_iter();
    let (first, run) = (items.next(), &run);
    thread::scope(|scope| {
        let others: Vec<_> = items.map(|item| scope.spawn(move || run(item))).collect();
        first.map(run).into_iter().chain(others.into_iter().map(joined)).collect()
    })
}
