//! What changes during training: the learning rate, the samples per training step, and their spacing along a ray.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use super::State;
use super::shape::MAX_STEP;
use crate::backend::training::{ADAM_BETAS, PACKET_RAYS, StepParams};

const MAX_RAYS_PER_STEP: u32 = 1 << 16;
pub(super) const STEPS_PER_GRID_ROUND: u32 = 16;
/// A model that is still blurred learns best from many cheap steps, with few and widely spaced samples. So the count
/// and the spacing of the samples ramp to their final values over this many steps, or this fraction of the run if less.
const RAMP: (f64, f64) = (12_000.0, 0.8);
const FIRST_SPACING_FACTOR: f64 = 4.0;
const FIRST_SAMPLES_FACTOR: f64 = 1.0 / 8.0;
/// Until about this step a model is a smooth fog, which fills fewer cells the longer it has trained.
const FOG_STEPS: f32 = 200.0;
/// Until about this step the fog has no outline, so that even fewer samples will do.
const FEATURELESS_STEPS: f32 = 40.0;
const WARM_UP_STEPS: f64 = 8.0;
/// The learning rate ends at this fraction of its peak.
const FINAL_RATE: f64 = 0.02;
/// The hash table learns this much faster than the networks, because an entry gets a gradient in only a few steps.
const TABLE_RATE: f64 = 5.0;
/// The threshold for dropping faint samples grows over this many steps, so that the field can take shape first.
const SHAPING_STEPS: f64 = 256.0;
const MIN_OPTICAL_DEPTH: f64 = 2e-4;
const DISTORTION: f32 = 0.02;
/// The penalty on features is a prior, and the loss is a mean. So the penalty is this over the number of pixels that are
/// trained on, and matters less the more data there is. A tiny dataset's is limited, so that it can still be fitted.
const FEATURE_PRIOR: f32 = 0.75;
const MAX_FEATURE_PENALTY: f32 = 3e-7;
/// The decay per step of the parameters' moving average. An update reads every parameter, so it covers several steps.
const AVERAGE_DECAY: f64 = 0.95;
const STEPS_PER_AVERAGE: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hyperparameters {
    pub seed: u64,
    pub samples_per_step: u32,
    pub learning_rate: f32,
}

/// Training stops at whichever of these limits comes first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Goal {
    pub steps: Option<u32>,
    pub seconds: Option<f64>,
}

impl Goal {
    pub const DEFAULT: Self = Self { steps: Some(10_000), seconds: None };

    pub(super) fn progress(&self, step: u32, seconds: f64) -> f64 {
        let by_steps = f64::from(step) / f64::from(self.steps.unwrap_or(u32::MAX));
        self.seconds.map_or(by_steps, |limit| by_steps.max(seconds / limit)).min(1.0)
    }
}

/// The progress through [`RAMP`], from 0 to 1.
fn ramp(state: &State) -> f64 {
    (f64::from(state.step) / RAMP.0).max(state.progress() / RAMP.1).min(1.0)
}

pub(super) fn step_params(state: &State, n_pixels: usize) -> StepParams {
    let count = f64::from(state.step + 1);
    let [first, second] = ADAM_BETAS.map(|beta| 1.0 - f64::from(beta).powf(count));
    let cosine = FINAL_RATE + (1.0 - FINAL_RATE) * 0.5 * (1.0 + (PI * state.progress().powi(2)).cos());
    let rate = cosine * (count / WARM_UP_STEPS).min(1.0) * second.sqrt() / first;

    let period = if count < 8.0 * f64::from(STEPS_PER_AVERAGE) { 1 } else { STEPS_PER_AVERAGE };
    // Early on, the average reaches back over no more than a tenth of the run.
    let decay = AVERAGE_DECAY.min(1.0 - 10.0 / (count + 9.0));
    let average_rate = if (state.step + 1).is_multiple_of(period) { 1.0 - decay.powi(period as i32) } else { 0.0 };
    let grid_round = state.step / STEPS_PER_GRID_ROUND;
    StepParams {
        step: state.shape.cascades.step * FIRST_SPACING_FACTOR.powf(1.0 - ramp(state)) as f32,
        min_optical_depth: (MIN_OPTICAL_DEPTH * (count / SHAPING_STEPS).min(1.0).powi(2)) as f32,
        focus: state.focus,
        distortion: DISTORTION,
        weight_rate: state.hyperparameters.learning_rate * rate as f32,
        table_rate: (TABLE_RATE * rate) as f32 * state.hyperparameters.learning_rate,
        feature_penalty: (FEATURE_PRIOR / n_pixels as f32).min(MAX_FEATURE_PENALTY),
        gradient_scale: 1.0,
        per_ray: (state.n_rays as f32).recip(),
        average_rate: average_rate as f32,
        grid_round,
        // The occupancy grid's values decay faster early on, when the field changes fastest.
        grid_decay: (1.0 - 8.0 / (16.0 + grid_round as f32)).min(0.95),
        ..StepParams::default()
    }
}

/// The step along a ray with which the model is rendered. Fog needs few samples, and would otherwise get the most.
pub(super) fn rendering_step(state: &State) -> f32 {
    let (step, n_steps) = (state.shape.cascades.step, state.step.max(1) as f32);
    let longest = MAX_STEP * (FEATURELESS_STEPS / n_steps).clamp(1.0, 4.0);
    (step * (FOG_STEPS / n_steps).powi(2)).min(longest).max(step)
}

/// Chooses how many rays will give the wanted number of samples, given that the last step's rays gave `n_samples`.
pub(super) fn next_rays(state: &State, n_samples: u64) -> u32 {
    let wanted = f64::from(state.hyperparameters.samples_per_step) * FIRST_SAMPLES_FACTOR.powf(1.0 - ramp(state));
    // The square root makes only half of the correction, because the sample count of a few rays is noisy.
    let n_rays = f64::from(state.n_rays) * (wanted / n_samples.max(1) as f64).sqrt().min(2.0);
    let most = state.hyperparameters.max_rays();
    (n_rays as u32).next_multiple_of(PACKET_RAYS as u32).clamp(PACKET_RAYS as u32, most)
}

impl Hyperparameters {
    /// The most rays that one training step may have.
    pub fn max_rays(&self) -> u32 {
        (self.samples_per_step / 2).min(MAX_RAYS_PER_STEP).next_multiple_of(PACKET_RAYS as u32)
    }
}
