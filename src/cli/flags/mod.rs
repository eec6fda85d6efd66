//! Groups of flags, each converted to what `run` takes. A scene file's keys are these same flags.

mod gates;
mod options;
mod output;
mod scene;
mod settings;
mod shard;
mod train;
pub(super) mod values;

pub(super) use gates::{EstimateArg, GateArgs};
pub(super) use options::{DeviceArgs, LpipsArgs, SpeedArgs};
pub(super) use output::{NameArgs, OutputArgs, TensorboardArg};
pub(super) use scene::{PathArgs, SceneArgs, SizeArg, VideoArg, ViewArgs, required};
pub(super) use settings::SettingsArgs;
pub(super) use shard::ShardArgs;
pub(super) use train::TrainArgs;
