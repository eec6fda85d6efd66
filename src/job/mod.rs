//! Whole runs, from paths to a report. They tell an [`Observer`] how they go, and print nothing.

mod artefacts;
mod bench;
mod compare;
mod convert;
mod crew;
mod demo;
mod evaluate;
mod evaluator;
mod merge;
mod path;
mod recovery;
mod scene;
mod selection;
#[cfg(test)]
mod tests;
mod tiles;
mod train;
mod trained;
mod watch;

pub(crate) use bench::{Benchmark, bench, check_kernel};
pub(crate) use compare::{Comparison, compare};
pub(crate) use convert::convert;
pub(crate) use crew::Crew;
pub(crate) use demo::unpack_demo;
pub(crate) use evaluate::{Task, evaluate, evaluate_with};
pub(crate) use evaluator::Blueprint;
pub(crate) use merge::Shards;
pub(crate) use path::{Journey, MAX_FRAMES, Route};
pub(crate) use scene::{Scene, target_of};
pub(crate) use selection::{Selection, ViewList};
pub(crate) use tiles::Tiles;
pub(crate) use train::{TrainOptions, train};
pub(crate) use trained::Trained;
pub(crate) use watch::Watcher;

use crate::metrics::{Scores, Scoring};
use crate::report::ViewReport;
use crate::train::Tally;

pub(crate) trait Observer: Sync {
    /// Start-up is over. `unit` names what is counted.
    fn begin(&self, _n_views: usize, _n_units: u64, _unit: &'static str) {}
    fn advance(&self, _n_units: usize) {}
    /// The view's files are on disk.
    fn view_done(&self, _view: &ViewReport) {}
    /// `progress` runs from 0 to 1, and a resumed run starts part of the way.
    fn begin_training(&self, _progress: f64) {}
    fn step_done(&self, _step: u32, _progress: f64, _recent: &Tally) {}
}

/// Shows nothing.
impl Observer for () {}

fn warn_if_too_small(name: &str, scores: &Scores, scoring: Scoring) {
    if let Some(radius) = scoring.radius().filter(|_| scores.ssim.is_none()) {
        log::warn!("{name} is under {} pixels on a side, so it has no SSIM", 2 * radius + 1);
    }
}
