//! Progress on stderr, as a bar on a terminal and as lines in a log.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::time::Duration;

use indicatif::{HumanCount, HumanDuration, ProgressDrawTarget, ProgressState, ProgressStyle};

use super::signals;
use super::terminal::{BAR, printable, say};
use crate::logging::on_one_line;
use crate::report::ViewReport;
use crate::run::Observer;
use crate::sync::lock;
use crate::train::LossSums;

/// A share from 0 to 1, such as that of a training or of one of many runs, is scaled to this many positions of the bar.
const TICKS: f64 = 1e6;

/// The bar's first position, which is above 0 when training is resumed, and what it counts, such as rays. There is
/// none unless work with a known end is under way.
static SCALE: Mutex<Option<(u64, Option<&str>)>> = Mutex::new(None);

/// It holds how many views are done, and how many there are.
pub(super) struct Progress(Mutex<[usize; 2]>);

impl Progress {
    pub fn new() -> Self {
        Self(Mutex::default())
    }
}

fn show(first: u64, length: u64, unit: Option<&'static str>) {
    let template = "{msg} {wide_bar} {percent:>3}% {estimate}";
    let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
    BAR.set_style(style.with_key("estimate", move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let [done, total] = [state.pos(), state.len().unwrap_or(0)].map(|it| it.saturating_sub(first));
        _ = out.write_str(&estimate(done, total, state.elapsed(), unit));
    }));
    BAR.reset();
    BAR.set_length(length);
    if io::stderr().is_terminal() {
        BAR.set_draw_target(ProgressDrawTarget::stderr());
    }
    *lock(&SCALE) = Some((first, unit));
    signals::catch();
}

fn hide() {
    *lock(&SCALE) = None;
    BAR.finish_and_clear();
    BAR.set_draw_target(ProgressDrawTarget::hidden());
}

/// What the bar shows, as a line for a log.
pub(super) fn line() -> Option<String> {
    let ((first, unit), done, total) = ((*lock(&SCALE))?, BAR.position(), BAR.length()?.max(1));
    let estimate = estimate(done.saturating_sub(first), total.saturating_sub(first), BAR.elapsed(), unit);
    Some(format!("{}, {}% done, {estimate}", BAR.message(), 100 * done / total).trim_end_matches(", ").into())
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
        *lock(&self.0) = [0, n_views];
        show(0, n_units, Some(unit));
        BAR.set_message(format!("0/{n_views} views"));
    }

    fn advance(&self, n_units: usize) {
        BAR.inc(n_units as u64);
    }

    fn begin_round(&self, index: u32, n_rays: u64) {
        show(0, n_rays.max(1), Some("rays"));
        BAR.set_message(format!("round {}", index + 1));
    }

    fn begin_training(&self, progress: f64) {
        show((progress * TICKS) as u64, TICKS as u64, None);
    }

    fn step_done(&self, step: u32, progress: f64, recent: &LossSums) {
        BAR.set_position((progress * TICKS) as u64);
        BAR.set_message(format!("step {step}, loss {:.2e}, {:.2} dB", recent.loss(), recent.psnr()));
    }

    fn reach(&self, stage: &'static str, done: u64, total: u64) {
        if BAR.message() != stage {
            show(0, total.max(1), None);
            BAR.set_message(stage);
        }
        BAR.set_position(done);
    }

    fn view_done(&self, view: &ViewReport) {
        let mut counts = lock(&self.0);
        counts[0] += 1;
        let [n_done, n_views] = *counts;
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
        hide();
    }
}

/// One bar for many runs, which count equally. A run that needs no work is taken off the bar, so that it does not
/// shorten the estimate of the time that is left.
pub(super) struct RunsProgress(Mutex<RunCounts>);

#[derive(Default)]
struct RunCounts {
    n_finished: u64,
    /// The current run's units, such as rays: those that are done, and all. There are none until its work begins.
    units: Option<[u64; 2]>,
}

impl RunsProgress {
    pub fn new(n_runs: usize) -> Self {
        show(0, n_runs as u64 * TICKS as u64, None);
        Self(Mutex::default())
    }

    pub fn begin_run(&self, message: String) {
        BAR.set_message(printable(&on_one_line(&message)));
    }

    pub fn end_run(&self) {
        let mut counts = lock(&self.0);
        match counts.units.take() {
            Some(_) => counts.n_finished += 1,
            None => BAR.dec_length(TICKS as u64),
        }
        BAR.set_position(counts.n_finished * TICKS as u64);
    }
}

impl Observer for RunsProgress {
    fn begin(&self, _: usize, n_units: u64, _: &'static str) {
        lock(&self.0).units = Some([0, n_units.max(1)]);
    }

    fn begin_round(&self, _: u32, n_rays: u64) {
        self.begin(0, n_rays, "rays");
    }

    fn advance(&self, n_units: usize) {
        if let RunCounts { n_finished, units: Some([done, total]) } = &mut *lock(&self.0) {
            *done = (*done + n_units as u64).min(*total);
            BAR.set_position(((*n_finished as f64 + *done as f64 / *total as f64) * TICKS) as u64);
        }
    }
}

impl Drop for RunsProgress {
    fn drop(&mut self) {
        hide();
    }
}
