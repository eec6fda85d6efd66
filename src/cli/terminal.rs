//! Results on stdout; warnings and progress on stderr, as a bar on a terminal and as lines in a log.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};
use log::Level;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::job::Observer;
use crate::report::ViewReport;

/// How often a log is told of progress within a view.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// Hidden until a run begins. Messages go around it.
static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// Prints `value` as JSON, or else `text`. A reader that has gone away is no error.
pub(super) fn print<T: Serialize>(value: &T, json: bool, text: impl FnOnce(&T) -> String) -> Result<()> {
    let text = if json { serde_json::to_string_pretty(value).unwrap_or_default() } else { inert(&text(value)) };
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::write(Path::new("stdout"), &error)),
        _ => Ok(()),
    }
}

/// Keeps names from files from acting as terminal commands.
fn inert(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

fn say(line: &str) {
    BAR.suspend(|| _ = writeln!(io::stderr(), "{}", inert(line)));
}

pub(super) fn install_logger() {
    struct Logger;

    impl log::Log for Logger {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.target().starts_with("raybatch")
        }

        fn log(&self, record: &log::Record<'_>) {
            let prefix = match record.level() {
                Level::Error => "error: ",
                Level::Warn => "warning: ",
                _ => "",
            };
            if self.enabled(record.metadata()) {
                say(&format!("{prefix}{}", record.args()));
            }
        }

        fn flush(&self) {}
    }

    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}

pub(super) struct Progress(Mutex<Counts>);

struct Counts {
    unit: &'static str,
    n_views: usize,
    n_done: usize,
    last_line: Instant,
}

impl Progress {
    pub fn new() -> Self {
        Self(Mutex::new(Counts { unit: "", n_views: 0, n_done: 0, last_line: Instant::now() }))
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The mean rate and the time that it leaves. Batches differ too much for a recent rate to be steady.
fn outlook(done: u64, total: u64, elapsed: Duration, unit: &str) -> String {
    if done == 0 {
        return String::new();
    }
    let rate = done as f64 / elapsed.as_secs_f64().max(1e-6);
    let left = Duration::from_secs_f64(total.saturating_sub(done) as f64 / rate);
    format!("{} {unit}/s, {:#} left", HumanCount(rate as u64), HumanDuration(left))
}

impl Observer for Progress {
    fn begin(&self, n_views: usize, n_units: u64, unit: &'static str) {
        *self.counts() = Counts { unit, n_views, n_done: 0, last_line: Instant::now() };
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {outlook}")
            .unwrap_or(ProgressStyle::default_bar());
        BAR.set_style(style.with_key("outlook", move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            _ = out.write_str(&outlook(state.pos(), n_units, state.elapsed(), unit));
        }));
        BAR.reset();
        BAR.set_length(n_units);
        if io::stderr().is_terminal() {
            BAR.set_draw_target(ProgressDrawTarget::stderr());
        }
        BAR.set_message(format!("0/{n_views} views"));
    }

    fn advance(&self, n_units: usize) {
        BAR.inc(n_units as u64);
        let mut counts = self.counts();
        if BAR.is_hidden() && counts.last_line.elapsed() > LOG_INTERVAL {
            let (done, total) = (BAR.position(), BAR.length().unwrap_or(1));
            say(&format!("{}% done, {}", 100 * done / total, outlook(done, total, BAR.elapsed(), counts.unit)));
            counts.last_line = Instant::now();
        }
    }

    fn view_done(&self, view: &ViewReport) {
        let mut counts = self.counts();
        counts.n_done += 1;
        let Counts { n_done, n_views, .. } = *counts;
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
