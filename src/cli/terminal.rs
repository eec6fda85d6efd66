//! Results on stdout, and warnings on stderr.

use std::io::{self, Write};
use std::path::Path;
use std::sync::LazyLock;

use indicatif::ProgressBar;
use log::Level;
use serde::Serialize;

use crate::error::{Error, Result};

/// Hidden until a run begins. Messages go around it.
pub(super) static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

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
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

pub(super) fn say(line: &str) {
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
