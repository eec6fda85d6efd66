//! Fitting a hash grid to photographs, one step at a time, on either back end.

mod checkpoint;
mod coverage;
mod history;
mod images;
mod parameters;
mod schedule;
mod shape;
mod store;
mod strays;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub(crate) use checkpoint::TrainingCheckpoint;
pub(crate) use history::{Event, LogEntry};
pub(crate) use images::{TrainingImage, TrainingSet};
pub(crate) use parameters::untrained_model;
pub(crate) use schedule::{Goal, Hyperparameters};
pub(crate) use shape::{SceneExtent, shrink};
pub(crate) use store::Store;

use crate::backend::training::{PACKET_RAYS, StepParams, TrainedShape, Trainer, TrainerArray};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::model::{Model, Provenance, TrainingCamera};

/// If this many rays find no sample, the model is empty. A step without samples doubles the next step's rays.
const MIN_RAYS_TO_PROVE_EMPTY: u32 = 1024;
/// A step whose sums of gradients wrap is tried again with the fixed point's scale divided by this.
const COARSENING: f32 = 16.0;
/// A step has at most 2^26 samples, so five retries are enough for the table, whose gradients are clipped.
const MAX_RETRIES: usize = 8;

/// All that a run carries from one step to the next, besides the trainer's arrays.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct State {
    pub shape: TrainedShape,
    /// The cameras' median distance from the scene's centre, in half-sides of the innermost cascade.
    pub focus: f32,
    pub hyperparameters: Hyperparameters,
    /// The background for validation, which also becomes the model's default.
    pub background: [f32; 3],
    pub goal: Goal,
    /// The number of steps that are done.
    pub step: u32,
    pub seconds: f64,
    /// The number of rays in the next step.
    pub n_rays: u32,
    pub n_samples: u64,
}

impl State {
    pub fn new(extent: &SceneExtent, hyperparameters: Hyperparameters, background: [f32; 3], goal: Goal) -> Self {
        let (shape, focus, n_rays) = (extent.shape.clone(), extent.focus, PACKET_RAYS as u32);
        Self { shape, focus, hyperparameters, background, goal, step: 0, seconds: 0.0, n_rays, n_samples: 0 }
    }

    /// The fraction of the goal that has been reached, from 0 to 1.
    pub fn progress(&self) -> f64 {
        self.goal.progress(self.step, self.seconds)
    }
}

/// Sums over the rays of one or more steps.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LossSums {
    pub n_rays: u64,
    pub n_samples: u64,
    loss: f64,
    squared_error: f64,
}

impl LossSums {
    pub fn add(&mut self, other: Self) {
        self.n_rays += other.n_rays;
        self.n_samples += other.n_samples;
        self.loss += other.loss;
        self.squared_error += other.squared_error;
    }

    /// The mean loss per ray and channel.
    pub fn loss(&self) -> f64 {
        self.loss / (3 * self.n_rays) as f64
    }

    /// The PSNR is capped at 200 dB, because JSON has no infinity.
    pub fn psnr(&self) -> f64 {
        (-10.0 * (self.squared_error / (3 * self.n_rays) as f64).log10()).min(200.0)
    }
}

/// A training run in progress: its state, its photographs, and the back end that holds its arrays.
pub(crate) struct Session {
    pub state: State,
    pub images: TrainingSet,
    trainer: Box<dyn Trainer>,
    rays_per_batch: u32,
}

impl Session {
    /// Restores `trainer` from `checkpoint`, or else initialises it. It takes `n_packets` packets of rays at a time.
    pub fn new(
        mut trainer: Box<dyn Trainer>,
        n_packets: u32,
        images: TrainingSet,
        state: State,
        checkpoint: Option<&TrainingCheckpoint>,
    ) -> Result<Self> {
        match checkpoint {
            Some(checkpoint) => checkpoint.restore(&mut *trainer)?,
            None => parameters::initialise(&mut *trainer, &state, &images)?,
        }
        Ok(Self { state, images, trainer, rays_per_batch: n_packets * PACKET_RAYS as u32 })
    }

    /// A loss or gradient that is not finite is an error, found before it can change a parameter.
    pub fn step(&mut self) -> Result<LossSums> {
        let (params, sums) = self.sum_gradients().map_err(|error| match error.kind() {
            ErrorKind::Input => error.at(format_args!("step {}", self.state.step + 1)),
            _ => error,
        })?;
        let state = &mut self.state;
        if sums.n_samples == 0 && state.n_rays >= MIN_RAYS_TO_PROVE_EMPTY {
            let cause =
                format!("step {}: none of {} rays met anything, so the model is empty", state.step + 1, state.n_rays);
            let remedy = "check the images' alpha, the poses and the file's scale and offset, or lower `learning_rate`";
            return Err(Error::input(cause, remedy).about([Setting::LearningRate]));
        }
        self.trainer.optimise(&params)?;
        state.step += 1;
        if state.step.is_multiple_of(schedule::STEPS_PER_GRID_ROUND) {
            self.trainer.update_grid(&params)?;
        }
        state.n_samples += sums.n_samples;
        state.n_rays = schedule::next_rays(state, sums.n_samples);
        Ok(sums)
    }

    /// Returns the parameters for the optimiser, which depend on how coarse the fixed point had to be.
    fn sum_gradients(&mut self) -> Result<(StepParams, LossSums)> {
        let mut params = schedule::step_params(&self.state, self.images.n_pixels());
        for _ in 0..=MAX_RETRIES {
            let sums = self.accumulate(&params)?;
            if !self.trainer.has_wrapped()? {
                return Ok((params, sums));
            }
            self.trainer.write(TrainerArray::Gradients, &vec![0; self.state.shape.n_words(TrainerArray::Gradients)])?;
            params.gradient_scale /= COARSENING;
            params.per_ray *= COARSENING;
        }
        Err(diverged("a gradient is too large to sum"))
    }

    fn accumulate(&mut self, params: &StepParams) -> Result<LossSums> {
        let (state, mut sums) = (&self.state, LossSums::default());
        for first in (0..state.n_rays).step_by(self.rays_per_batch as usize) {
            let rays = self.images.draw(state, params.step, first..state.n_rays.min(first + self.rays_per_batch));
            for ray in self.trainer.accumulate(params, &rays)? {
                if ray.overflowed != 0 || !ray.loss.is_finite() {
                    return Err(diverged("the loss or a gradient is NaN or infinite"));
                }
                let (loss, squared_error) = (ray.loss.into(), ray.squared_error.into());
                sums.add(LossSums { n_rays: 1, n_samples: ray.n_samples.into(), loss, squared_error });
            }
        }
        Ok(sums)
    }

    /// Returns the model with the moving average of the parameters, rounded as it will be in its file.
    pub fn model(&self) -> Result<Model> {
        let (State { step, hyperparameters, .. }, trainer) = (&self.state, &self.trainer);
        let (average, occupancy) =
            (trainer.read(TrainerArray::Average)?, trainer.read(TrainerArray::Occupancy)?.into_owned());
        let provenance = Provenance { steps: *step, seed: hyperparameters.seed, views: self.images.views() };
        let model = parameters::model(&self.state, bytemuck::cast_slice(&average), occupancy);
        let cameras = TrainingCamera::of_all(self.images.cameras().copied().collect());
        let model = Model { provenance: Some(provenance), cameras, ..model };
        model.validate().map_err(|_| diverged("a parameter has overflowed").at(format_args!("step {step}")))?;
        Ok(model)
    }
}

fn diverged(cause: &str) -> Error {
    Error::input(format!("training diverged: {cause}"), "use a lower `learning_rate`").about([Setting::LearningRate])
}
