//! The flags of `train`.

use std::path::{Path, PathBuf};

use clap::{Args, value_parser};

use super::options::BatchArg;
use super::{DeviceArgs, EstimateArg, GateArgs, LpipsArgs, OutputArgs, TensorboardArg, values};
use crate::error::Result;
use crate::metrics::EstimateGoal;
use crate::report::Destination;
use crate::run::TrainOptions;
use crate::train::{Goal, Hyperparameters};

#[derive(Args)]
pub(in crate::cli) struct TrainArgs {
    /// A file of flags as `key = value`. Its paths are relative to it, and the command line overrides it
    #[arg(value_name = "SCENE.toml")]
    file: Option<PathBuf>,
    /// A dataset's folder or its camera file
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Divide width, height and intrinsics by N
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    downscale: u32,
    /// Stop after this many steps [default: 10000, unless --seconds is given]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000_000))]
    steps: Option<u32>,
    /// Stop after this long. The model then depends on the machine's speed
    #[arg(long, value_name = "N", value_parser = values::positive)]
    seconds: Option<f64>,
    /// The random seed for the initial parameters, the choice of rays and the pixels of --estimate
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Continue from the checkpoint in --out, if there is one
    #[arg(long, overrides_with = "overwrite")]
    resume: bool,
    /// Replace an earlier run in --out
    #[arg(long, overrides_with = "resume")]
    overwrite: bool,
    #[command(flatten)]
    optimiser: OptimiserArgs,
    #[command(flatten)]
    validation: ValidationArgs,
    #[command(flatten)]
    pub lpips: LpipsArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
    #[command(flatten)]
    batch: BatchArg,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    tensorboard: TensorboardArg,
    #[command(flatten)]
    pub gates: GateArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Model and optimiser")]
struct OptimiserArgs {
    /// Each level of the hash grid has up to 2^N entries [default: 19, or less for a small dataset or memory budget]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(10..=22))]
    table_size: Option<u32>,
    /// instant-ngp's aabb_scale: the side of the scene's bounding box, in multiples of the innermost cube's [default:
    /// the dataset's; else 1 for an object on a transparent background, and 16 for any other scene]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=128))]
    aabb_scale: Option<u32>,
    /// The number of samples that receive gradients in one step
    #[arg(long, value_name = "N", default_value_t = 1 << 16, value_parser = value_parser!(u32).range(256..=1 << 20))]
    samples_per_step: u32,
    /// Adam's peak learning rate
    #[arg(long, value_name = "X", default_value_t = 0.01, value_parser = values::positive)]
    learning_rate: f64,
}

#[derive(Args)]
#[command(next_help_heading = "Validation")]
struct ValidationArgs {
    /// Validate and save every N steps, and at the end; 0 for only at the end
    #[arg(long, value_name = "N", default_value_t = 2000)]
    validate_every: u32,
    /// The number of views to validate on, spread over the val split, or else the test split
    #[arg(long, value_name = "N", default_value_t = 4)]
    validation_views: usize,
    /// The background for validation, and the saved model's default: white, black or R,G,B from 0 to 1
    #[arg(long, value_name = "COLOUR", default_value = "white", value_parser = values::background)]
    background: [f32; 3],
    /// Validate only on the pixels inside the dataset's masks. Training always leaves out the others
    #[arg(long)]
    masked: bool,
    #[command(flatten)]
    estimate: EstimateArg,
}

impl TrainArgs {
    /// Takes the pictures out of `destination` if validation is by estimates.
    pub fn estimate(&self, destination: &mut Destination) -> Result<Option<EstimateGoal>> {
        self.validation.estimate.goal(self.seed, &self.gates, self.output.outputs.is_some(), destination)
    }

    pub fn options(&self, data: &Path, destination: Destination, estimate: Option<EstimateGoal>) -> TrainOptions {
        let Self { steps, seconds, seed, ref optimiser, ref validation, .. } = *self;
        let OptimiserArgs { samples_per_step, learning_rate, .. } = *optimiser;
        TrainOptions {
            data: data.to_owned(),
            downscale: self.downscale,
            background: validation.background,
            goal: (steps.is_some() || seconds.is_some()).then_some(Goal { steps, seconds }),
            hyperparameters: Hyperparameters { seed, samples_per_step, learning_rate: learning_rate as f32 },
            log2_table_size: optimiser.table_size,
            aabb_scale: optimiser.aabb_scale,
            validate_every: validation.validate_every,
            n_validation_views: validation.validation_views,
            masked: validation.masked,
            estimate,
            resume: self.resume,
            overwrite: self.overwrite,
            strict: self.gates.strict,
            render: self.device.options(self.batch.rays_per_batch, "pass --resume to continue"),
            tensorboard: self.tensorboard.folder(&destination),
            destination,
        }
    }
}
