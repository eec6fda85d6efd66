//! Groups of flags, each converted to what `run` takes. A scene file's keys are these same flags.

mod device;
mod estimate;
mod gates;
mod lpips;
mod output;
mod path;
mod scene;
mod settings;
mod shard;
mod train;
pub(super) mod values;

pub(super) use device::DeviceArgs;
pub(super) use estimate::EstimateArg;
pub(super) use gates::GateArgs;
pub(super) use lpips::LpipsArgs;
pub(super) use output::{NameArgs, OutputArgs, TensorboardArg};
pub(super) use path::{PathArgs, VideoArg};
pub(super) use scene::{SceneArgs, SizeArg, ViewArgs, required};
pub(super) use settings::SettingsArgs;
pub(super) use shard::ShardArgs;
pub(super) use train::TrainArgs;
