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
use crate::metrics::EstimateGoal;
use crate::model::field::Field;
use crate::model::lpips::LpipsNetwork;
use crate::model::{Model, Settings};
use crate::render::RenderOptions;
use crate::report::{
    About, Destination, EventFile, History, MODEL, OutputLock, Reporting, RunReport, TRAINING_STATE, TrainingReport,
};
use crate::run::pool::Pool;
use crate::run::scene::{Scene, scene_views};
use crate::run::{Observer, Task, evaluate};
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
    let lock = &folder::lock(&options.destination.folder)?;
    let checkpoint = start::earlier_run(options)?;
    let dataset = Dataset::open(&options.data)?;
    let mut caveats = dataset.caveats();
    let (divided, of_views) = caveat::try_collect(|| views::divide(&dataset, options, reporting.gates.is_any_set()))?;
    let views::TrainingViews { images, skipped, validation, selection, frame } = divided;
    let (mut state, images_hash) = (start::state(options, &dataset, &images)?, images.digest());
    if let Some(checkpoint) = &checkpoint {
        state = start::resumed(options, checkpoint, &state, &images_hash)?;
        log::info!("resuming at step {}", state.step);
    }
    let load_seconds = started.elapsed().as_secs_f64();

    let task = Task { estimate: options.estimate, ..Task::new(&options.destination, Some(lock), reporting) };
    let may_shrink = checkpoint.is_none() && options.log2_table_size.is_none();
    let start = || start::on_device(device, options, &mut state, (frame, task.filters()), may_shrink);
    let ((trainer, pool), of_plan) = caveat::try_collect(start)?;
    caveats.extend([of_views, of_plan].concat());
    caveats.extend(selection.unused_masks(&validation).as_ref().map(Caveat::of));
    if !validation.is_empty() {
        caveats.extend(LpipsNetwork::check_frame(&options.render.lpips, frame)?);
    }
    let views = scene_views(&dataset, &validation, &pool.spec().field, &Settings::default(), &selection)?;
    folder::reserve_validations(lock, &options.destination, &views)?;
    let about = About::of(Some(&lock.folder.join(MODEL)), Some(&options.data), "hash-grid");
    let scene =
        Scene { selection, views, about, skipped, caveats, load_seconds, ..Scene::from_files(None, Some(&dataset)) };
    // A photograph that cannot be read is found now, and not after the work.
    scene.views.iter().try_for_each(|view| view.photo.clone()?.load_rgba8().map(drop))?;
    task.check(&scene, pool.spec(), pool.workers[0].kernel)?;

    let n_packets = pool.workers[0].device.workspace.plan.n_packets();
    let session = Session::new(trainer, n_packets, images, state, checkpoint.as_ref())?;
    folder::prepare(lock, options, checkpoint.as_ref().map(|_| session.model()).transpose()?.as_ref())?;
    let saved_step = checkpoint.as_ref().map(|checkpoint| checkpoint.state.step);
    let history = History::start(&lock.folder, checkpoint.map(|it| it.history).unwrap_or_default())?;
    let events = options.tensorboard.as_deref().map(EventFile::create).transpose()?;
    let mut run = TrainingRun { options, lock, session, pool, scene, history, events, images_hash, saved_step };
    let report = run.step_to_goal(observer).and_then(|()| run.validate(task));
    let report = report.map_err(|error| run.save_after_error(error))?;
    reporting.write(&report, Some((lock, &options.destination)), &run.history.entries).map(|()| report)
}

struct TrainingRun<'a> {
    options: &'a TrainOptions,
    lock: &'a OutputLock,
    session: Session,
    pool: Pool,
    /// The validation views.
    scene: Scene,
    history: History,
    events: Option<EventFile>,
    /// The hash of the training images and their cameras.
    images_hash: String,
    saved_step: Option<u32>,
}

impl TrainingRun<'_> {
    /// Takes every step, and makes every validation but the last.
    fn step_to_goal(&mut self, observer: &dyn Observer) -> Result<()> {
        let options = self.options;
        observer.begin_training(self.session.state.progress());
        if self.saved_step.is_none() {
            self.save()?;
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
                let destination =
                    Destination { folder, shown: Vec::new(), has_bare_page: false, ..options.destination.clone() };
                self.validate(Task { estimate, ..Task::new(&destination, Some(self.lock), &Reporting::default()) })?;
                last_save = Instant::now();
            } else if last_save.elapsed() > SAVE_INTERVAL {
                self.save()?;
                last_save = Instant::now();
            }
        }
        Ok(())
    }

    /// The run is saved first, so that a validation that fails or is killed loses no step.
    fn validate(&mut self, task: Task<'_>) -> Result<RunReport> {
        let (model, step, training) = (self.save()?, self.session.state.step, self.summary());
        self.scene.step = Some(step.into());
        let rendered = Field::new(&model, &model.stated).and_then(|field| {
            self.pool.reload(&Arc::new(field))?;
            evaluate(&mut self.pool, &self.scene, &Task { training: Some(&training), ..task }, &())
        });
        let report = rendered.map_err(|error| error.at(format_args!("validation at step {step}")))?;
        if let Some(mean) = report.mean {
            let ssim = mean.ssim.map(|ssim| format!(", SSIM {ssim:.4}")).unwrap_or_default();
            let lpips: String = mean.all_lpips().map(|(net, score)| format!(", LPIPS {net} {score:.4}")).collect();
            let sampling = self.options.render.sampling;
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
        self.events.as_ref().map(|events| events.report(step.into(), &report, task.destination)).transpose()?;
        Ok(report)
    }

    /// Returns the model that it has saved.
    fn save(&mut self) -> Result<Model> {
        let model = self.session.model()?;
        // The state is written first, so that a model is never on disk without a state to resume from.
        self.save_state()?;
        self.lock.put(&self.lock.folder.join(MODEL), |path| model_file::save(path, &model, &Extras::new()))?;
        self.saved_step = Some(self.session.state.step);
        Ok(model)
    }

    fn save_state(&self) -> Result<()> {
        let path = self.options.destination.folder.join(TRAINING_STATE);
        TrainingCheckpoint::write(&path, &self.session, &self.images_hash, &self.history.entries)?;
        self.history.plot(self.lock)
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
        match error.kind() {
            ErrorKind::Interrupted => error = self.save().err().unwrap_or(error),
            // The failed write may have been only a picture, so saving the model may still work.
            ErrorKind::Io => _ = self.save(),
            ErrorKind::Budget | ErrorKind::OutOfMemory if self.session.state.step > 0 => {
                error = error.with_first_remedy("free some memory and continue with `resume`").about([Setting::Resume]);
            }
            _ => {}
        }
        if let Some(step) = self.saved_step {
            log::info!("{} holds the model of step {step}", self.options.destination.folder.join(MODEL).display());
        }
        error
    }

    fn summary(&self) -> TrainingReport {
        let (state, plan) = (&self.session.state, &self.pool.workers[0].device.workspace.plan);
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
