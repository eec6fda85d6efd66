//! `train`: steps, validation and checkpoints. All of their device memory is allocated before step 0.

mod folder;
mod start;
mod views;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use self::folder::RUN_FILE;
use crate::backend::device::Device;
use crate::backend::training::{PACKET_RAYS, TrainerArray};
use crate::caveat::{self, Caveat};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::io::dataset::Dataset;
use crate::io::model_file::{self, Extras};
use crate::metrics::{EstimateGoal, Scoring};
use crate::model::field::Field;
use crate::model::lpips::LpipsNetwork;
use crate::model::{Model, Settings};
use crate::render::RenderOptions;
use crate::report::{
    About, Claim, Destination, EventFile, History, MODEL, Reporting, RunReport, TRAINING_STATE, TrainingReport,
};
use crate::run::pool::{DevicePool, EvaluatorSpec, Observer, Task, retry_with_less_memory};
use crate::run::scene::{SceneView, Selection, ViewChoice, ViewList, check_baseline, scene_views};
use crate::train::{Event, Goal, Hyperparameters, LogEntry, LossSums, Session, TrainingCheckpoint};

const STEPS_PER_ENTRY: u32 = 25;
/// A checkpoint is saved this often, and also at every validation.
const SAVE_INTERVAL: Duration = Duration::from_secs(120);

pub(crate) struct TrainOptions {
    pub data: PathBuf,
    pub downscale: u32,
    /// The background for validation, which also becomes the model's default.
    pub background: [f32; 3],
    /// With `None`, a resumed run keeps its goal and a new one takes the default.
    pub goal: Option<Goal>,
    pub hyperparameters: Hyperparameters,
    pub log2_table_size: Option<u32>,
    pub aabb_scale: Option<u32>,
    pub validate_every: u32,
    pub n_validation_views: usize,
    /// Whether validation covers only the pixels inside the masks.
    pub masked: bool,
    pub estimate: Option<EstimateGoal>,
    pub resume: bool,
    pub overwrite: bool,
    pub strict: bool,
    pub render: RenderOptions,
    pub destination: Destination,
    pub tensorboard: Option<PathBuf>,
}

pub(crate) fn train(
    options: &TrainOptions,
    device: &Device,
    reporting: &Reporting,
    observer: &dyn Observer,
) -> Result<RunReport> {
    let started = Instant::now();
    // Another run could replace the checkpoint between its reading and the lock.
    let claim = &folder::claim(&options.destination.folder)?;
    let checkpoint = start::earlier_run(options)?;
    let dataset = Dataset::open(&options.data)?;
    let mut caveats = dataset.caveats();
    let (divided, of_views) = caveat::collect(|| views::divide(&dataset, options, reporting.gates.is_any_set()));
    let views::TrainingViews { images, skipped, validation_split, validation } = divided?;
    let (mut state, images_hash) = (start::state(options, &dataset, &images)?, images.digest());
    if let Some(checkpoint) = &checkpoint {
        state = start::resumed(options, checkpoint, &state, &images_hash)?;
        log::info!("resuming at step {}", state.step);
    }

    let is_subset = dataset
        .split(validation_split)
        .is_ok_and(|all| all.iter().filter(|it| it.image_found()).count() > validation.len());
    let chosen = validation.iter().map(|view| ViewChoice::Name(view.name.clone()));
    let selection = Selection {
        views: is_subset.then(|| ViewList(chosen.collect())),
        masked: options.masked,
        ..Selection::whole(validation_split, options.downscale)
    };
    let cameras: Vec<_> =
        validation.iter().map(|it| Ok(it.scaled(options.downscale)?.camera)).collect::<Result<_>>()?;
    let frame = cameras.iter().fold([1, 1], |[w, h], camera| [w.max(camera.width), h.max(camera.height)]);
    let may_shrink = checkpoint.is_none() && options.log2_table_size.is_none();
    let (planned, of_plan) = caveat::collect(|| start::plan(options, device, &mut state, frame, may_shrink));
    let (field, render) = planned?;
    caveats.extend([of_views, of_plan].concat());
    caveats.extend(selection.unused_masks(&validation).as_ref().map(Caveat::of));
    if !validation.is_empty() {
        caveats.extend(LpipsNetwork::check_frame(&options.render.lpips, frame)?);
    }
    let views = scene_views(&dataset, validation, &field, &Settings::default(), &selection)?;
    // A photograph that cannot be read is found now, and not after the work.
    for view in &views {
        view.photo.clone()?.load_rgba8()?;
    }
    let task =
        Task { reporting, estimate: options.estimate, ..Task::new(&options.destination, Some(Scoring::default())) };
    check_baseline(&task, &views, &field, &selection)?;
    folder::plan(claim, &options.destination, &views, &dataset)?;
    let load_seconds = started.elapsed().as_secs_f64();

    let plan = |caps| Ok(RenderOptions { caps, ..render.clone() }.plan(device, &field, frame)?.1);
    let allocate = |caps| {
        let options_now = RenderOptions { caps, ..render.clone() };
        let spec = EvaluatorSpec::new(&field, None, options_now, frame).warm_for(&task);
        let pool = DevicePool::new(std::slice::from_ref(device), &spec)?;
        let workspace = &pool.primary().renderer().workspace;
        Ok((device.trainer(&state.shape, workspace.plan.n_packets(), &workspace.ledger)?, pool))
    };
    let (trainer, pool) = retry_with_less_memory(&mut render.caps.clone(), plan, allocate)?;
    drop(field);
    let n_packets = pool.primary().renderer().workspace.plan.n_packets();
    let session = Session::new(trainer, n_packets, images, state, checkpoint.as_ref())?;
    folder::prepare(claim, options, checkpoint.as_ref().map(|_| session.model()).transpose()?.as_ref())?;
    let saved_step = checkpoint.as_ref().map(|checkpoint| checkpoint.state.step);
    let history = History::start(&options.destination.folder, checkpoint.map(|it| it.history).unwrap_or_default())?;
    let events = options.tensorboard.as_deref().map(EventFile::create).transpose()?;
    let mut run = TrainingRun {
        options,
        claim,
        observer,
        session,
        pool,
        selection,
        views,
        history,
        events,
        images_hash,
        saved_step,
    };
    let mut report = run.run_to_goal().map_err(|error| run.save_after_error(error))?;
    if let Some(rendering) = &mut report.rendering {
        (rendering.step, rendering.startup.load_seconds) = (Some(run.session.state.step.into()), load_seconds);
    }
    report.skipped = skipped;
    report.training = Some(run.summary());
    report.add_caveats(caveats);
    report.about = About::of(Some(&options.destination.folder.join(MODEL)), Some(&options.data));
    reporting.finish(report, Some((claim, &options.destination)), &run.history.entries)
}

struct TrainingRun<'a> {
    options: &'a TrainOptions,
    claim: &'a Claim,
    observer: &'a dyn Observer,
    session: Session,
    pool: DevicePool,
    selection: Selection,
    views: Vec<SceneView>,
    history: History,
    events: Option<EventFile>,
    /// The hash of the training images and their cameras.
    images_hash: String,
    saved_step: Option<u32>,
}

impl TrainingRun<'_> {
    /// Returns the last validation's report.
    fn run_to_goal(&mut self) -> Result<RunReport> {
        let (options, observer) = (self.options, self.observer);
        observer.begin_training(self.session.state.progress());
        if self.saved_step.is_none() {
            self.save(&self.session.model()?)?;
        }
        let (started, seconds_before) = (Instant::now(), self.session.state.seconds);
        let (mut recent, mut n_recent, mut last_save) = (LossSums::default(), 0.0, started);
        while self.session.state.progress() < 1.0 {
            options.render.interrupt.check()?;
            recent.add(self.session.step()?);
            n_recent += 1.0;
            let state = &mut self.session.state;
            state.seconds = seconds_before + started.elapsed().as_secs_f64();
            let (step, progress) = (state.step, state.progress());
            observer.step_done(step, progress, &recent);
            if step.is_multiple_of(STEPS_PER_ENTRY) || progress >= 1.0 {
                let (loss, psnr) = (recent.loss(), recent.psnr());
                let [rays, samples] = [recent.n_rays, recent.n_samples].map(|sum| sum as f64 / n_recent);
                self.log(Event::Training { loss, psnr, rays_per_step: rays, samples_per_step: samples })?;
                (recent, n_recent) = (LossSums::default(), 0.0);
            }
            if step.is_multiple_of(options.validate_every) && progress < 1.0 {
                let folder = folder::of_validation(&options.destination.folder, step);
                // The gate judges only the last validation, so the others need not be clear of it.
                let estimate = options.estimate.map(|goal| EstimateGoal { min_psnr: None, ..goal });
                self.validate(
                    &Destination { folder, shown: Vec::new(), has_bare_page: false, ..options.destination.clone() },
                    estimate,
                )?;
                last_save = Instant::now();
            } else if last_save.elapsed() > SAVE_INTERVAL {
                self.save(&self.session.model()?)?;
                last_save = Instant::now();
            }
        }
        self.validate(&options.destination, options.estimate)
    }

    /// The run is saved first, so that a validation that fails or is killed loses no step.
    fn validate(&mut self, destination: &Destination, estimate: Option<EstimateGoal>) -> Result<RunReport> {
        let (model, step) = (self.session.model()?, self.session.state.step);
        self.save(&model)?;
        let rendered = Field::new(&model, &model.stated).and_then(|field| {
            self.pool.reload(&Arc::new(field))?;
            self.pool.run(
                &self.views,
                &self.selection,
                &Task { estimate, claim: Some(self.claim), ..Task::new(destination, Some(Scoring::default())) },
            )
        });
        let report = rendered.map_err(|error| error.at(format_args!("validation at step {step}")))?;
        if let Some(mean) = report.mean {
            let ssim = mean.ssim.map(|ssim| format!(", SSIM {ssim:.4}")).unwrap_or_default();
            let lpips: String = mean.all_lpips().map(|(net, score)| format!(", LPIPS {net} {score:.4}")).collect();
            let sampling = self.pool.primary().renderer().sampling;
            let psnr = report.estimated_psnr().unwrap_or(format!("{:.2} dB", mean.psnr));
            log::info!("step {step}: validation {psnr}{ssim}{lpips}, {sampling}");
            let peak_bytes = report.memory.peak_bytes;
            self.log(Event::Validation {
                psnr: mean.psnr.0.min(200.0),
                ssim: mean.ssim,
                lpips_alex: mean.lpips_alex,
                lpips_vgg: mean.lpips_vgg,
                peak_bytes,
                estimate: report.estimate,
            })?;
            // The state holds the log, which has just gained this score.
            self.save_state()?;
        }
        self.events.as_ref().map(|events| events.report(step.into(), &report, destination)).transpose()?;
        Ok(report)
    }

    fn save(&mut self, model: &Model) -> Result<()> {
        // The state is written first, so that a model is never on disk without a state to resume from.
        self.save_state()?;
        self.claim.put(&self.claim.folder.join(MODEL), |path| model_file::save(path, model, &Extras::new()))?;
        self.saved_step = Some(self.session.state.step);
        Ok(())
    }

    fn save_state(&self) -> Result<()> {
        let path = self.options.destination.folder.join(TRAINING_STATE);
        TrainingCheckpoint::write(&path, &self.session, &self.images_hash, &self.history.entries)?;
        self.history.plot(self.claim)
    }

    fn log(&mut self, event: Event) -> Result<()> {
        let state = &self.session.state;
        if let (Some(events), Event::Training { loss, psnr, .. }) = (&self.events, event) {
            events.scalar(state.step.into(), "train/loss", loss)?;
            events.scalar(state.step.into(), "train/psnr", psnr)?;
        }
        self.history.add(LogEntry { step: state.step, seconds: state.seconds, event })
    }

    /// Saves the model if the error is not the model's fault, and tells the user which step is on disk.
    fn save_after_error(&mut self, mut error: Error) -> Error {
        if error.kind() == ErrorKind::Interrupted {
            error = self.session.model().and_then(|model| self.save(&model)).err().unwrap_or(error);
        }
        // The failed write may have been only a picture, so saving the model may still work.
        if error.kind() == ErrorKind::Io {
            _ = self.session.model().and_then(|model| self.save(&model));
        }
        if error.is_lack_of_memory() && self.session.state.step > 0 {
            error = error.with_first_remedy("free some memory and continue with `resume`").about([Setting::Resume]);
        }
        if let Some(step) = self.saved_step {
            log::info!("{} holds the model of step {step}", self.options.destination.folder.join(MODEL).display());
        }
        error
    }

    fn summary(&self) -> TrainingReport {
        let (state, plan) = (&self.session.state, &self.pool.primary().renderer().workspace.plan);
        TrainingReport {
            steps: state.step,
            seconds: state.seconds,
            samples_per_second: state.n_samples as f64 / state.seconds.max(1e-9),
            hyperparameters: state.hyperparameters,
            n_parameters: state.shape.n_words(TrainerArray::Parameters),
            shape: state.shape.clone(),
            n_rays_per_batch: plan.n_packets() * PACKET_RAYS as u32,
            views: self.session.images.views().into_iter().map(|view| view.name).collect(),
        }
    }
}
