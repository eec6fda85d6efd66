//! Progress on stderr, as a bar on a terminal and as lines in a log.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressDrawTarget, ProgressState, ProgressStyle};

use super::signals;
use super::terminal::{BAR, say};
use crate::report::ViewReport;
use crate::run::Observer;
use crate::sync::lock;
use crate::train::LossSums;

/// When stderr is not a terminal, progress within a view is logged this often.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// Training's progress, from 0 to 1, is scaled to this many positions of the bar.
const TRAINING_TICKS: f64 = 1e6;

pub(super) struct Progress(Mutex<ProgressCounts>);

struct ProgressCounts {
    /// What the bar counts, such as rays. Training has no unit, as its bar shows a fraction of the run.
    unit: Option<&'static str>,
    /// The bar's first position, which is above 0 when training is resumed.
    first: u64,
    n_views: usize,
    n_done: usize,
    last_line: Instant,
}

impl Progress {
    pub fn new() -> Self {
        Self(Mutex::new(ProgressCounts { unit: None, first: 0, n_views: 0, n_done: 0, last_line: Instant::now() }))
    }

    fn show(&self, first: u64, length: u64, unit: Option<&'static str>, n_views: usize) {
        *lock(&self.0) = ProgressCounts { unit, first, n_views, n_done: 0, last_line: Instant::now() };
        let template = "{msg} {wide_bar} {percent:>3}% {estimate}";
        let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
        BAR.set_style(style.with_key("estimate", move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            _ = out.write_str(&estimate(state.pos().saturating_sub(first), length - first, state.elapsed(), unit));
        }));
        BAR.reset();
        BAR.set_length(length);
        if io::stderr().is_terminal() {
            BAR.set_draw_target(ProgressDrawTarget::stderr());
        }
        signals::catch();
    }

    fn log_now_and_then(&self) {
        let mut counts = lock(&self.0);
        if BAR.is_hidden() && counts.last_line.elapsed() > LOG_INTERVAL {
            let (done, total) = (BAR.position(), BAR.length().unwrap_or(1));
            let estimate = estimate(done - counts.first, total - counts.first, BAR.elapsed(), counts.unit);
            say(&format!("{}, {}% done, {estimate}", BAR.message(), 100 * done / total));
            counts.last_line = Instant::now();
        }
    }
}

/// Describes the mean rate and the time left at that rate. Batches vary too much for a recent rate to be steady.
fn estimate(done: u64, total: u64, elapsed: Duration, unit: Option<&str>) -> String {
    if done == 0 {
        return String::new();
    }
    let rate = done as f64 / elapsed.as_secs_f64().max(1e-6);
    let left = Duration::from_secs_f64(total.saturating_sub(done) as f64 / rate);
    let rate = unit.map(|unit| format!("{} {unit}/s, ", HumanCount(rate as u64))).unwrap_or_default();
    format!("{rate}{:#} left", HumanDuration(left))
}

impl Observer for Progress {
    fn begin(&self, n_views: usize, n_units: u64, unit: &'static str) {
        self.show(0, n_units, Some(unit), n_views);
        BAR.set_message(format!("0/{n_views} views"));
    }

    fn advance(&self, n_units: usize) {
        BAR.inc(n_units as u64);
        self.log_now_and_then();
    }

    fn begin_round(&self, index: u32, n_rays: u64) {
        self.show(0, n_rays.max(1), Some("rays"), 0);
        BAR.set_message(format!("round {}", index + 1));
    }

    fn begin_training(&self, progress: f64) {
        self.show((progress * TRAINING_TICKS) as u64, TRAINING_TICKS as u64, None, 0);
    }

    fn step_done(&self, step: u32, progress: f64, recent: &LossSums) {
        BAR.set_position((progress * TRAINING_TICKS) as u64);
        BAR.set_message(format!("step {step}, loss {:.2e}, {:.2} dB", recent.loss(), recent.psnr()));
        self.log_now_and_then();
    }

    fn reach(&self, stage: &'static str, done: u64, total: u64) {
        if BAR.message() != stage {
            let last_line = lock(&self.0).last_line;
            self.show(0, total.max(1), None, 0);
            // Many short stages must not keep a log silent.
            lock(&self.0).last_line = last_line;
            BAR.set_message(stage);
        }
        BAR.set_position(done);
        self.log_now_and_then();
    }

    fn view_done(&self, view: &ViewReport) {
        let mut counts = lock(&self.0);
        counts.n_done += 1;
        let ProgressCounts { n_done, n_views, .. } = *counts;
        BAR.set_message(format!("{n_done}/{n_views} views"));
        if BAR.is_hidden() {
            let psnr = view.scores.map(|scores| format!("{:.2} dB, ", scores.psnr)).unwrap_or_default();
            let sampling = view.sampled.as_ref().map(|sampled| format!("{}, ", sampled.sampling)).unwrap_or_default();
            say(&format!("[{n_done}/{n_views}] {}: {psnr}{sampling}{:.2} s", view.name, view.seconds));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        BAR.finish_and_clear();
        BAR.set_draw_target(ProgressDrawTarget::hidden());
    }
}
