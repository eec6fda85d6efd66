//! The commands, each from paths to a report. They print nothing.

mod bench;
mod bench_lpips;
mod compare;
mod convert;
mod demo;
mod earlier_model;
mod evaluate;
mod merge;
pub(crate) mod pool;
pub(crate) mod scene;
#[cfg(all(test, feature = "cli"))]
mod tests;
#[cfg(feature = "cli")]
mod train;
mod watch;

pub(crate) use bench::{Benchmark, bench, check_kernel};
pub(crate) use bench_lpips::bench_lpips;
pub(crate) use compare::{CompareTask, Comparison, Renders, compare};
pub(crate) use convert::convert;
pub(crate) use demo::unpack_demo;
pub(crate) use evaluate::{evaluate, evaluate_with};
pub(crate) use merge::Shards;
#[cfg(feature = "cli")]
pub(crate) use train::{RUN_FILE, TrainOptions, train};
pub(crate) use watch::Watcher;
