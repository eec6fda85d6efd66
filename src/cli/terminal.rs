//! Results on stdout, and warnings on stderr.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use indicatif::ProgressBar;
use log::Level;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::logging::{LogSink, on_one_line};
use crate::sync::lock;

/// The progress bar is hidden until a run begins. Messages are printed above it.
pub(super) static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);
pub(super) static LAST_SAID: Mutex<Option<Instant>> = Mutex::new(None);

/// Prints `value` as JSON or as `text`. A closed pipe is not an error.
pub(super) fn print<T: Serialize>(value: &T, json: bool, text: impl FnOnce(&T) -> String) -> Result<()> {
    let as_json = || serde_json::to_string_pretty(value).unwrap_or_default().replace("##", r"#\u0023");
    let text = if json { as_json() } else { printable(&text(value)) };
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::write(Path::new("stdout"), &error)),
        _ => Ok(()),
    }
}

/// Replaces control characters, and breaks up what CI systems take for commands, such as `::error::` at the start of a
/// line and `##[error]` anywhere. A name that was read from a file can then command neither them nor the terminal.
pub(super) fn printable(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}");
    let starts_command = |at: usize| match &text[at..] {
        rest if rest.starts_with("::") => text[..at].rsplit('\n').next().is_some_and(|before| before.trim().is_empty()),
        rest => rest.strip_prefix("##").is_some_and(|it| it.trim_start_matches(char::is_alphabetic).starts_with('[')),
    };
    text.char_indices()
        .flat_map(|(at, character)| [character].into_iter().chain(starts_command(at).then_some('\\')))
        .collect()
}

pub(super) fn say(line: &str) {
    *lock(&LAST_SAID) = Some(Instant::now());
    BAR.suspend(|| _ = writeln!(io::stderr(), "{}", printable(&on_one_line(line))));
}

pub(super) static LOG: LogSink = LogSink(|level, message| match level {
    Level::Error => say(&format!("error: {message}")),
    Level::Warn => say(&format!("warning: {message}")),
    _ => say(message),
});
