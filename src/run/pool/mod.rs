//! The devices of a run, which take its views from one queue and recover from their faults.

mod artefacts;
mod describe;
mod evaluator;
mod recovery;
mod task;
mod tiles;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Instant;

pub(crate) use self::evaluator::EvaluatorSpec;
use self::evaluator::{Evaluator, joined};
pub(crate) use self::recovery::shrinking;
pub(crate) use self::task::{Observer, Task};
pub(crate) use self::tiles::TileDevice;
use crate::backend::device::{Device, DeviceInfo, survivors};
use crate::error::{Error, Result};
use crate::model::field::Field;
use crate::report::{FinishedViews, Journal, OutputImage, RunReport, ViewReport};
use crate::run::scene::{Scene, SceneView, Selection};
use crate::sync::lock;

pub(crate) struct DevicePool {
    /// At least one has not failed.
    members: Vec<PoolMember>,
    /// Of the depth pictures, in place of each view's own.
    depth_range: Option<[f32; 2]>,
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
    depth_range: Option<[f32; 2]>,
    journal: Option<&'a Journal>,
    observer: &'a dyn Observer,
}

impl DevicePool {
    /// A device that cannot start is left out, unless none can.
    pub fn new(devices: &[Device], spec: &EvaluatorSpec) -> Result<Self> {
        let infos: Vec<DeviceInfo> = devices.iter().map(Device::info).collect();
        let start = |index: usize| {
            let info = infos[index].clone();
            let label = match infos[..index].iter().filter(|other| other.name == info.name).count() {
                0 => info.name.clone(),
                n_before => format!("{} #{}", info.name, n_before + 1),
            };
            let evaluator = Evaluator::new(&devices[index], spec.clone())
                .map_err(|error| if devices.len() > 1 { error.at(&label) } else { error })?;
            Ok(PoolMember { label, info, evaluator, failure: None })
        };
        // One goes ahead, so that those like it find its occupancy grid in the cache.
        let mut members = vec![start(0)];
        members.extend(in_parallel(1..devices.len(), start));
        Ok(Self { members: survivors(members)?, depth_range: None })
    }

    /// The first that has not failed.
    pub fn lead(&self) -> &Evaluator {
        &self.members[self.lead_index()].evaluator
    }

    fn lead_index(&self) -> usize {
        self.members.iter().position(|member| member.failure.is_none()).unwrap_or(0)
    }

    /// Runs `work` on the first device that gets through it.
    pub fn on_any<T>(&mut self, work: impl Fn(&mut Evaluator) -> Result<T>) -> Result<T> {
        loop {
            let index = self.lead_index();
            match work(&mut self.members[index].evaluator) {
                Err(error) => self.retire(index, error)?,
                done => return done,
            }
        }
    }

    /// Gives `error` back unless the others can go on without this member.
    fn retire(&mut self, index: usize, error: Error) -> Result<()> {
        if !error.is_of_device() || self.members.iter().filter(|member| member.failure.is_none()).count() == 1 {
            return Err(error);
        }
        log::warn!("{} hands its work to the other devices: {}", self.members[index].label, error.without_remedy());
        self.members[index].failure = Some(error.without_remedy());
        Ok(())
    }

    /// Gives the depth pictures of all `views` one range.
    pub fn fix_depth_range(&mut self, views: &[SceneView]) -> Result<()> {
        self.depth_range = self.on_any(|evaluator| evaluator.depth_range(views))?;
        Ok(())
    }

    /// Takes another hash grid of the same shape and recipe.
    pub fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.members.iter_mut().try_for_each(|member| member.evaluator.reload(field))
    }

    /// Renders the task's share of `views`, but for those that `journal` has kept, and adds each to it.
    pub fn run(
        &mut self,
        views: &[SceneView],
        selection: &Selection,
        task: &Task<'_>,
        journal: Option<&Journal>,
        observer: &dyn Observer,
    ) -> Result<RunReport> {
        let nothing = FinishedViews::default();
        let kept = journal.map_or(&nothing, |journal| &journal.kept);
        let done: HashMap<_, _> = kept.views.iter().map(|view| (view.name.clone(), view.clone())).collect();
        let waiting: VecDeque<_> = task.share(views).filter(|view| !done.contains_key(&view.name)).collect();
        let n_pixels: usize = waiting.iter().map(|view| view.target.window.n_pixels()).sum();
        observer.begin(waiting.len(), n_pixels as u64, "rays");
        let (started, depth_range) = (Instant::now(), self.depth_range);
        let queue = ViewQueue { waiting: waiting.into(), done: done.into(), task, depth_range, journal, observer };
        self.work(&queue)?;
        let rays_per_second = n_pixels as f64 / started.elapsed().as_secs_f64().max(1e-9);

        let reports = views.iter().filter_map(|view| lock(&queue.done).remove(&view.name)).collect();
        Ok(self.report(self.describe(views, selection, task), reports, &kept.devices, rays_per_second))
    }

    /// As [`run`](Self::run), with what the scene knows of itself in the report.
    pub fn run_scene(
        &mut self,
        scene: &Scene,
        task: &Task<'_>,
        journal: Option<&Journal>,
        observer: &dyn Observer,
    ) -> Result<RunReport> {
        let mut report = self.run(&scene.views, &scene.selection, task, journal, observer)?;
        if let Some(rendering) = &mut report.rendering {
            (rendering.step, rendering.fps) = (scene.trained.checkpoint.step, scene.fps);
            rendering.startup.load_seconds = scene.load_seconds;
        }
        Ok(RunReport { skipped: scene.skipped.clone(), warnings: scene.warnings.clone(), ..report })
    }

    fn work(&mut self, queue: &ViewQueue<'_>) -> Result<()> {
        // A view may come back to the queue after the others have found it empty.
        while !lock(&queue.waiting).is_empty() {
            let members = self.members.iter_mut().enumerate().filter(|(_, member)| member.failure.is_none());
            let dealt: Vec<_> = members.zip(std::iter::from_fn(|| queue.next())).collect();
            for (index, result) in in_parallel(dealt, |((index, member), view)| (index, member.work(view, queue))) {
                result.or_else(|error| self.retire(index, error))?;
            }
        }
        Ok(())
    }
}

impl<'a> ViewQueue<'a> {
    fn next(&self) -> Option<&'a SceneView> {
        lock(&self.waiting).pop_front()
    }

    fn write(&self, (report, artefacts): (ViewReport, Vec<OutputImage>)) -> Result<()> {
        artefacts.iter().try_for_each(|artefact| self.task.destination.write(&report, artefact))?;
        self.journal.map(|journal| journal.add(&report)).transpose()?;
        self.observer.view_done(&report);
        lock(&self.done).insert(report.name.clone(), report);
        Ok(())
    }
}

impl PoolMember {
    /// Renders `first`, and then views from the queue. The last view's files are written while the next renders.
    fn work<'a>(&mut self, first: &'a SceneView, queue: &ViewQueue<'a>) -> Result<()> {
        // No queue, so that the host holds two views at most.
        let (sender, finished) = mpsc::sync_channel(0);
        let result = thread::scope(|scope| {
            let writer = scope.spawn(|| finished.into_iter().try_for_each(|view| queue.write(view)));
            let mut rendered = Ok(());
            for view in [first].into_iter().chain(std::iter::from_fn(|| queue.next())) {
                match self.evaluator.view(view, queue.task, queue.depth_range, queue.observer) {
                    Ok((report, artefacts)) => {
                        if sender.send((ViewReport { device: Some(self.label.clone()), ..report }, artefacts)).is_err()
                        {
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
        if result.as_ref().is_err_and(|error| !error.is_of_device()) {
            lock(&queue.waiting).clear();
        }
        result
    }
}

/// A thread for each item but the first, which runs on this one.
fn in_parallel<I: Send, O: Send>(items: impl IntoIterator<Item = I>, run: impl Fn(I) -> O + Sync) -> Vec<O> {
    let mut items = items.into_iter();
    let (first, run) = (items.next(), &run);
    thread::scope(|scope| {
        let others: Vec<_> = items.map(|item| scope.spawn(move || run(item))).collect();
        first.map(run).into_iter().chain(others.into_iter().map(joined)).collect()
    })
}
