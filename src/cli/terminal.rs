//! Results on stdout, and warnings on stderr.

use std::io::{self, Write};
use std::path::Path;
use std::sync::LazyLock;

use indicatif::ProgressBar;
use log::Level;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::logging::LogSink;

/// The progress bar is hidden until a run begins. Messages are printed above it.
pub(super) static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

/// Prints `value` as JSON or as `text`. A closed pipe is not an error.
pub(super) fn print<T: Serialize>(value: &T, json: bool, text: impl FnOnce(&T) -> String) -> Result<()> {
    let text = if json { serde_json::to_string_pretty(value).unwrap_or_default() } else { printable(&text(value)) };
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::write(Path::new("stdout"), &error)),
        _ => Ok(()),
    }
}

/// Replaces control characters, so that a name read from a file cannot send commands to the terminal.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

pub(super) fn say(line: &str) {
    BAR.suspend(|| _ = writeln!(io::stderr(), "{}", printable(line)));
}

pub(super) static LOG: LogSink = LogSink(|level, message| match level {
    Level::Error => say(&format!("error: {message}")),
    Level::Warn => say(&format!("warning: {message}")),
    _ => say(message),
});
