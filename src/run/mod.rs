//! The commands, each from paths to a report. They print nothing.

mod bench;
mod compare;
mod convert;
mod demo;
mod earlier_model;
mod evaluate;
mod host;
mod merge;
#[cfg(feature = "cli")]
mod mesh;
pub(crate) mod pattern;
pub(crate) mod pool;
pub(crate) mod scene;
mod score;
#[cfg(all(test, feature = "cli"))]
mod tests;
#[cfg(feature = "cli")]
mod train;
#[cfg(feature = "cli")]
mod view;
mod watch;

pub(crate) use bench::{Benchmark, LpipsBenchmark, LpipsTiming, bench, bench_lpips, check_kernel};
pub(crate) use compare::{Comparison, Renders, compare};
pub(crate) use convert::convert;
pub(crate) use demo::unpack_demo;
pub(crate) use evaluate::{Earlier, Observer, Task, evaluate, prepare};
pub(crate) use host::HostDemand;
pub(crate) use merge::Shards;
#[cfg(feature = "cli")]
pub(crate) use mesh::{MeshFiles, MeshReport, mesh};
#[cfg(feature = "cli")]
pub(crate) use train::{RUN_FILE, TrainOptions, train};
#[cfg(feature = "cli")]
pub(crate) use view::{Server, ViewOptions, Viewer};
pub(crate) use watch::Watcher;
