//! Passes this crate's log messages to the interface that shows them, and on request those of wgpu and the drivers.

use std::sync::OnceLock;

use crate::error::{Error, Spelling};

/// How the interface that shows the messages spells settings. Without one, the Rust API's spelling is used.
static SPELLING: OnceLock<Spelling<'static>> = OnceLock::new();

pub(crate) struct LogSink(pub fn(log::Level, &str));

impl LogSink {
    /// Does nothing if the process already has a logger.
    pub fn install(&'static self, spelling: Spelling<'static>) {
        _ = log::set_logger(self).map(|()| log::set_max_level(log::LevelFilter::Info));
        _ = SPELLING.set(spelling);
    }
}

impl log::Log for LogSink {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        let (target, is_verbose) = (metadata.target(), log::max_level() >= log::LevelFilter::Debug);
        // wgpu's instance logs why an adapter is missing at the debug level. Its other debug messages are too many.
        let is_useful = metadata.level() <= log::Level::Warn || target == "wgpu_core::instance";
        target.starts_with("raybatch") || (is_verbose && target.starts_with("wgpu") && is_useful)
    }

    fn log(&self, record: &log::Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let text = record.args().to_string();
        if record.target().starts_with("raybatch") {
            self.0(record.level(), &on_one_line(&text));
        } else if !text.trim_start().starts_with("objects:") {
            // What a driver calls an error is often harmless, such as a missing library for another vendor's GPU.
            self.0(log::Level::Debug, &format!("wgpu: {}", Vec::from_iter(text.split_whitespace()).join(" ")));
        }
    }

    fn flush(&self) {}
}

/// Writes advice that names settings in the terms of the interface that shows it.
pub(crate) fn worded(advice: &Error) -> String {
    SPELLING.get().map_or_else(|| advice.to_string(), |spelling| advice.message(*spelling))
}

/// Logs a warning that names settings. One that bears on a score is a `Caveat` instead.
pub(crate) fn warn(warning: &Error) {
    log::warn!("{}", worded(warning));
}

/// Escapes line breaks, so that a file's name cannot start a line of its own in a log.
pub(crate) fn on_one_line(text: &str) -> String {
    text.replace('\n', "\\n").replace('\r', "\\r")
}
