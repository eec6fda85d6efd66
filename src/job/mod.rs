//! Whole runs, from paths to a report. They tell an [`Observer`] how they go, and print nothing.

mod bench;
mod compare;
mod convert;
mod evaluate;
mod scene;

pub(crate) use bench::{Benchmark, bench, check_kernel};
pub(crate) use compare::{Comparison, compare};
pub(crate) use convert::convert;
pub(crate) use evaluate::evaluate;
pub(crate) use scene::{Scene, Selection, Trained, ViewList};

use crate::metrics::Scores;
use crate::report::ViewReport;

pub(crate) trait Observer: Sync {
    /// Start-up is over. `unit` names what is counted.
    fn begin(&self, n_views: usize, n_units: u64, unit: &'static str);
    fn advance(&self, n_units: usize);
    /// The view's files are on disk.
    fn view_done(&self, view: &ViewReport);
}

fn warn_if_too_small(name: &str, scores: &Scores) {
    if scores.ssim.is_none() {
        log::warn!("{name} is under 11 pixels on a side, so it has no SSIM");
    }
}
