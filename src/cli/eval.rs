//! `eval`: scores one checkpoint, each one that appears in a folder, or each one that matches a pattern.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::args::EvalArgs;
use super::flags::required;
use super::invocation::Invocation;
use super::many::{ManyRuns, OneRun};
use super::progress::Progress;
use super::{heartbeat, signals};
use crate::backend::device::Device;
use crate::error::{Error, Result};
use crate::io::dataset::Dataset;
use crate::io::import;
use crate::metrics::EstimateGoal;
use crate::model::lpips::LpipsNetwork;
use crate::render::RenderOptions;
use crate::report::index::Status;
use crate::report::{
    Destination, EventFile, FileLayout, Output, OutputLock, Reporting, RunReport, Shard, WatchedScores, junit,
};
use crate::run::pattern::Pattern;
use crate::run::scene::{LoadedModel, Scene, Scored, Selection};
use crate::run::{self, Earlier, Observer, Task, Watcher};

struct EvalCommand<'a> {
    args: &'a EvalArgs,
    invocation: &'a Invocation,
    reporting: Reporting,
    watched: WatchedScores,
    destination: Destination,
    estimate: Option<EstimateGoal>,
    shard: Option<Shard>,
    resume: bool,
    /// The TensorBoard file is created only once a model has loaded.
    events: Option<EventFile>,
    /// LPIPS's networks are read with the first checkpoint, which may hold one.
    lpips: Option<Vec<Arc<LpipsNetwork>>>,
}

pub(super) fn run(args: &EvalArgs, invocation: &Invocation) -> Result<u8> {
    let (model, data) = (required(&args.scene.model, "model")?, args.scene.data.as_deref());
    let is_watched = args.watch || args.watch_until.is_some() || args.watch_timeout.is_some();
    match Pattern::of(model) {
        Some(_) if is_watched => {
            return Err(Error::usage("a pattern cannot be watched", "give --model one run's folder"));
        }
        Some(models) => return run_many(models, args, invocation),
        None => {}
    }
    let mut command = EvalCommand::new(args, invocation)?;
    if !is_watched {
        let (trained, scene) = command.open(model, data)?;
        return command.score_and_conclude(&trained, &scene, None);
    }

    let result = command.watch(model, data);
    if let (Err(_), Some(path)) = (&result, &command.reporting.junit) {
        // An earlier checkpoint's verdict would pass for that of the whole training.
        _ = junit::remove(path);
    }
    result
}

fn run_many(sources: Pattern<'_>, args: &EvalArgs, invocation: &Invocation) -> Result<u8> {
    let (shard, folder) = args.sharding.shard(&args.output.destination("eval", &[], |_| true)?.folder)?;
    // The runs share the devices, and with them the kernels that have been compiled.
    let devices = args.scene.device.device.open_all()?;
    let (data, output, gates) = (args.scene.data.as_deref(), &args.output, &args.gates);
    let many = ManyRuns { sources, takes_file: import::seems_checkpoint, data, output, gates, shard, folder };
    many.run(invocation, |OneRun { source, data, output, gates, subfolder }, observer| {
        let mut args = EvalArgs { output, gates, sharding: Default::default(), ..args.clone() };
        args.tensorboard.tensorboard_dir = args.tensorboard.tensorboard_dir.map(|folder| folder.join(subfolder));
        let mut command = EvalCommand::new(&args, invocation)?;
        let (trained, scene) = command.open(&source, data.as_deref())?;
        let task = command.task(&command.destination, None);
        let lacks_events = args.tensorboard.folder(&command.destination).is_some_and(|folder| !folder.exists());
        let resume = match Earlier::of(&scene, &trained.spec(command.options(), scene.frame()), &devices, &task)? {
            Earlier::Current(report) if !lacks_events => return Ok((*report, Status::Current)),
            earlier => !matches!(earlier, Earlier::Nothing),
        };
        command.resume = resume;
        command.score((&trained, &scene), &devices, None, observer).map(|(report, _)| (report, Status::Scored))
    })
}

impl<'a> EvalCommand<'a> {
    fn new(args: &'a EvalArgs, invocation: &'a Invocation) -> Result<Self> {
        let default: &[Output] = if args.layout == FileLayout::Raybatch { &[Output::Rgb] } else { &[] };
        let destination = args.output.destination("eval", default, |_| true)?;
        let (shard, folder) = args.sharding.shard(&destination.folder)?;
        let mut destination = Destination { folder, layout: args.layout, ..destination };
        let estimate = args.estimate.goal(args.seed, &args.gates, args.output.outputs.is_some(), &mut destination)?;
        let is_subset = args.scene.selection(None).is_subset() || shard.is_some();
        let reporting = args.gates.open(args.output.names.reporting(invocation), Some(&destination), is_subset)?;
        args.lpips.check_with_estimate(estimate.is_some())?;
        let (watched, resume) = (WatchedScores::default(), args.sharding.resume);
        Ok(Self {
            args,
            invocation,
            reporting,
            watched,
            destination,
            estimate,
            shard,
            resume,
            events: None,
            lpips: None,
        })
    }

    /// Returns the exit code of the last checkpoint. It is an error if that is not the one that was asked for.
    fn watch(&mut self, model: &Path, data: Option<&Path>) -> Result<u8> {
        // A bad dataset or output folder is reported now, before the wait for the first checkpoint.
        data.map(Dataset::open).transpose()?;
        let (args, lock) = (self.args, &OutputLock::take(&self.destination.folder)?);
        WatchedScores::reserve(lock)?;
        lock.prepare(&self.destination.without_pictures())?;
        let (mut watcher, mut last) = (Watcher::new(model, args.watch_until.is_some())?, None);
        let timeout = args.watch_timeout.map(|seconds| Duration::from_secs_f64(seconds.min(1e9)));
        log::info!("watching {}", model.display());
        signals::catch();
        let interrupt = signals::interrupt("the scores so far are saved");
        while let Some(path) = heartbeat::while_waiting(|| watcher.next(timeout, &interrupt))? {
            match self.open(&path, data) {
                Ok((trained, mut scene)) => {
                    let step = *scene.step.get_or_insert_with(|| self.unused_step());
                    log::info!("scoring {}", path.display());
                    let code = self.score_and_conclude(&trained, &scene, Some((lock, step)))?;
                    if args.watch_until.is_some_and(|until| step >= until) {
                        return Ok(code);
                    }
                    last = Some((step, code));
                }
                Err(_) if !path.exists() => log::warn!("{} was removed before it could be scored", path.display()),
                Err(error) => return Err(error),
            }
        }
        let refuse = |cause: String| Error::input(cause, "check the training, or raise --watch-timeout").in_file(model);
        match (last, watcher.unreadable, args.watch_until) {
            (None, ..) => Err(refuse("no complete checkpoint appeared in it".into())),
            (_, Some(error), _) => Err(error.at("the latest checkpoint has no score")),
            (Some((step, _)), _, Some(until)) => {
                Err(refuse(format!("step {until} was not reached; the last was {step}")))
            }
            (Some((_, code)), None, None) => Ok(code),
        }
    }

    /// Numbers a checkpoint that does not record its step.
    fn unused_step(&self) -> u64 {
        let is_used =
            |&step: &u64| self.destination.for_step(step).folder.exists() || self.destination.has_lists_of(step);
        (0..).take_while(is_used).count() as u64
    }

    fn open(&mut self, model: &Path, data: Option<&Path>) -> Result<(LoadedModel, Scene)> {
        let args = self.args;
        let flags = args.protocol.complete(&args.scene.settings.settings());
        let selection = Selection { masked: args.masked, ..args.scene.selection(None) };
        let scored = Scored { scoring: args.protocol, is_strict: args.gates.strict };
        let (trained, scene) = Scene::open(model, data, &flags, selection, Some(scored))?;
        if self.lpips.is_none() {
            let (checkpoint, frame) = (Some(&trained.checkpoint), Some(scene.frame()));
            let of_protocol = args.protocol.backbone().filter(|_| self.estimate.is_none());
            self.lpips =
                Some(args.lpips.load(&mut self.reporting, of_protocol, checkpoint, frame, &self.destination)?);
        }
        Ok((trained, scene))
    }

    fn options(&self) -> RenderOptions {
        RenderOptions { lpips: self.lpips.clone().unwrap_or_default(), ..self.args.scene.options() }
    }

    fn task<'t>(&'t self, destination: &'t Destination, lock: Option<&'t OutputLock>) -> Task<'t> {
        let (scoring, Self { resume, estimate, shard, .. }) = (Some(self.args.protocol), self);
        Task {
            scoring,
            resume: *resume,
            estimate: *estimate,
            shard: *shard,
            ..Task::new(destination, lock, &self.reporting)
        }
    }

    fn score_and_conclude(
        &mut self,
        trained: &LoadedModel,
        scene: &Scene,
        watched: Option<(&OutputLock, u64)>,
    ) -> Result<u8> {
        // Devices are opened for each checkpoint, so that no GPU memory is held while the trainer needs it.
        let devices = self.args.scene.device.device.open_all()?;
        let (report, destination) = self.score((trained, scene), &devices, watched, &Progress::new())?;
        self.invocation.conclude(&report, Some(&destination))
    }

    /// A watched step gets its own folder, except in mip-NeRF's layout, which keeps only the latest pictures.
    fn score(
        &mut self,
        (trained, scene): (&LoadedModel, &Scene),
        devices: &[Device],
        watched: Option<(&OutputLock, u64)>,
        observer: &dyn Observer,
    ) -> Result<(RunReport, Destination)> {
        let (args, (lock, watched_step)) = (self.args, watched.unzip());
        let folder_step = watched_step.filter(|_| args.layout == FileLayout::Raybatch);
        let destination = folder_step.map_or(self.destination.clone(), |step| self.destination.for_step(step));
        self.reporting.gates.baseline.as_ref().map(|baseline| baseline.check_is_kept(&destination)).transpose()?;
        if self.events.is_none() {
            self.events = args.tensorboard.folder(&self.destination).as_deref().map(EventFile::create).transpose()?;
        }
        let mut own_claim = None;
        let lock = match lock.filter(|_| folder_step.is_none()) {
            Some(lock) => lock,
            None => own_claim.insert(OutputLock::take(&destination.folder)?),
        };
        let task = Task { resume: self.resume && watched_step == folder_step, ..self.task(&destination, Some(lock)) };
        let mut pool = run::prepare(trained, scene, devices, self.options(), &task)?;
        let report = run::evaluate(&mut pool, scene, &task, observer)?;
        if let Some(events) = &self.events {
            events.report(watched_step.or(scene.step).unwrap_or(0), &report, &destination)?;
        }
        if let Some((lock, step)) = watched {
            self.watched.add(lock, step, &report, &destination)?;
        }
        Ok((report, destination))
    }
}
