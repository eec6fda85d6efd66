//! Says how the work is going whenever nothing else has been said for a few seconds, and no progress bar is drawn.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::progress;
use super::terminal::{BAR, LAST_SAID, say};
use crate::sync::lock;

/// The longest silence at first, and after `EARLY`, when a line every few seconds would only swell a log.
const SILENCES: [Duration; 2] = [Duration::from_secs(4), Duration::from_secs(30)];
const EARLY: Duration = Duration::from_secs(600);
const TICK: Duration = Duration::from_millis(500);

static IS_WAITING: AtomicBool = AtomicBool::new(false);

/// The heartbeat ends when the result is dropped.
pub(super) fn start() -> Sender<()> {
    let (started, (alive, ended)) = (Instant::now(), mpsc::channel());
    std::thread::spawn(move || {
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            let silence = lock(&LAST_SAID).unwrap_or(started).elapsed();
            if silence > SILENCES[usize::from(started.elapsed() > EARLY)]
                && BAR.is_hidden()
                && !IS_WAITING.load(Ordering::Relaxed)
            {
                say(&progress::line().unwrap_or(format!("still working, after {} s", started.elapsed().as_secs())));
            }
        }
    });
    alive
}

/// Keeps the heartbeat quiet during a wait for another program.
pub(super) fn while_waiting<T>(wait: impl FnOnce() -> T) -> T {
    IS_WAITING.store(true, Ordering::Relaxed);
    let result = wait();
    *lock(&LAST_SAID) = Some(Instant::now());
    IS_WAITING.store(false, Ordering::Relaxed);
    result
}
