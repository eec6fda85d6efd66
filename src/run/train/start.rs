//! Starts a run from scratch or from its checkpoint, with a model that fits its budget.

use std::sync::Arc;

use super::TrainOptions;
use crate::backend::Filter;
use crate::backend::device::{Device, Recoverable, Recovery, Spec};
use crate::backend::training::{PACKET_RAYS, TrainedShape, Trainer};
use crate::caveat;
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::io::dataset::{Dataset, Volume};
use crate::memory::Workload;
use crate::model::field::Field;
use crate::render::RenderOptions;
use crate::report::{MODEL, TRAINING_STATE};
use crate::run::pool::{Pool, RenderSpec};
use crate::train::{Goal, SceneExtent, State, TrainingCheckpoint, TrainingSet, shrink, untrained_model};

/// Returns the checkpoint to resume from, if any. An earlier run is replaced only on request.
pub(super) fn earlier_run(options: &TrainOptions) -> Result<Option<TrainingCheckpoint>> {
    let [checkpoint, model] = [TRAINING_STATE, MODEL].map(|name| options.destination.folder.join(name));
    if options.resume && checkpoint.exists() {
        return TrainingCheckpoint::read(&checkpoint).map(Some);
    }
    if let Some(path) = [checkpoint, model].iter().find(|path| path.exists() && !options.overwrite) {
        let remedy = if options.resume {
            format!("restore its {TRAINING_STATE}, or use `overwrite` instead to start again")
        } else {
            "use `resume` to continue it, or use `overwrite` to replace it, or give another `out`".to_owned()
        };
        let settings = [Setting::Resume, Setting::Overwrite, Setting::Out];
        return Err(Error::usage("an earlier run made this", remedy).about(settings).in_file(path));
    }
    Ok(None)
}

pub(super) fn state(options: &TrainOptions, dataset: &Dataset, images: &TrainingSet) -> Result<State> {
    let aabb_scale = options.aabb_scale.map(f64::from).or(dataset.volume.aabb_scale);
    let volume = Volume { aabb_scale, ..dataset.volume };
    let depth = dataset.forward_facing.map(|space| space.middle_depth());
    let extent = SceneExtent::survey(images, volume, depth, options.log2_table_size)
        .map_err(|error| error.in_file(&dataset.path))?;
    Ok(State::new(&extent, options.hyperparameters, options.background, options.goal.unwrap_or(Goal::DEFAULT)))
}

/// Returns the saved state, if it agrees with `fresh` and `images`. Only the goal may change.
pub(super) fn resumed(
    options: &TrainOptions,
    checkpoint: &TrainingCheckpoint,
    fresh: &State,
    images: &str,
) -> Result<State> {
    let saved = &checkpoint.state;
    let (was, now, shape) = (saved.hyperparameters, fresh.hyperparameters, &saved.shape);
    let ([red, green, blue], table_size) = (saved.background, shape.grid.log2_table_size);
    let is_scale_changed = options.aabb_scale.is_some() && shape.cascades.count != fresh.shape.cascades.count;
    let differences = [
        (saved.background != fresh.background, Setting::Background, format!("{red},{green},{blue}")),
        (!TrainingSet::continues(images, &checkpoint.images), Setting::Downscale, String::new()),
        (was.seed != now.seed, Setting::Seed, was.seed.to_string()),
        (was.samples_per_step != now.samples_per_step, Setting::SamplesPerStep, was.samples_per_step.to_string()),
        (was.learning_rate != now.learning_rate, Setting::LearningRate, was.learning_rate.to_string()),
        (options.log2_table_size.is_some_and(|size| size != table_size), Setting::TableSize, table_size.to_string()),
        (is_scale_changed, Setting::AabbScale, shape.cascades.reach().to_string()),
    ];
    let Some((_, setting, value)) = differences.into_iter().find(|(differs, ..)| *differs) else {
        return Ok(State { goal: options.goal.unwrap_or(saved.goal), ..saved.clone() });
    };
    let cause = match setting {
        Setting::Downscale => "that run was started with other images, masks or cameras, or another `downscale`".into(),
        _ => format!("that run was started with `{setting}={value}`"),
    };
    let error = Error::usage(cause, "resume it as it was started, or give another `out`");
    Err(error.about([setting, Setting::Out]).in_file(&options.destination.folder.join(TRAINING_STATE)))
}

/// Builds the trainer and the renderer of its validations, on `device` or on one that takes its place. If `may_shrink`,
/// a model that does not fit the budget is made smaller until it does.
pub(super) fn on_device(
    device: &Device,
    options: &TrainOptions,
    state: &mut State,
    (frame, filters): ([u32; 2], Vec<Filter>),
    may_shrink: bool,
) -> Result<(Box<dyn Trainer>, Pool)> {
    let wanted = state.shape.clone();
    let (recovery, (trainer, spec, workspace, resources)) = Recovery::start(device, &mut Vec::new(), |recovery| {
        state.shape = wanted.clone();
        let (field, options) = plan(options, &recovery.device, state, frame, may_shrink)?;
        let spec = RenderSpec { field, stored_grid: None, options, frame, filters: filters.clone() };
        let (workspace, resources) = spec.build(recovery)?;
        let trainer = recovery.device.trainer(&state.shape, workspace.plan.n_packets(), &workspace.ledger)?;
        Ok((trainer, spec, workspace, Some(resources)))
    })?;
    if state.shape != wanted {
        let sizes = |shape: &TrainedShape| {
            format!("a table of 2^{} and {}^3 cells", shape.grid.log2_table_size, shape.cascades.cells)
        };
        let cause = format!("the budget cannot hold {}, so the model has {}", sizes(&wanted), sizes(&state.shape));
        caveat::raise(&Error::input(cause, ""));
    }
    Ok((trainer, Pool::of([(Vec::new(), Ok(Recoverable { spec, recovery, workspace, resources }))])?))
}

/// Returns the untrained model that validation is compiled for, and options whose plan includes the trainer.
fn plan(
    options: &TrainOptions,
    device: &Device,
    state: &mut State,
    frame: [u32; 2],
    may_shrink: bool,
) -> Result<(Arc<Field>, RenderOptions)> {
    loop {
        let model = untrained_model(state);
        let field = Arc::new(Field::new(&model, &model.stated)?);
        let training = Workload {
            demand: device.training_demand(&state.shape),
            max_items: state.hyperparameters.max_rays() / PACKET_RAYS as u32,
            requested: options.render.caps.max_rays.map(|n_rays| (n_rays / PACKET_RAYS as u32).max(1)),
        };
        let render = RenderOptions { training: Some(training), ..options.render.clone() };
        match render.plan(device, &field, frame) {
            Err(error) if error.kind() == ErrorKind::Budget && may_shrink && shrink(&mut state.shape) => {}
            planned => return planned.map(|_| (field, render)),
        }
    }
}
