//! Passes this crate's log messages, and none of its dependencies', to the interface that shows them.

use std::sync::OnceLock;

use crate::error::{Error, Setting};

type SpellFn = fn(Setting, Option<&str>) -> Option<String>;

/// How the interface that shows the messages spells settings. Without one, the Rust API's spelling is used.
static SPELLING: OnceLock<SpellFn> = OnceLock::new();

pub(crate) struct LogSink(pub fn(log::Level, &str));

impl LogSink {
    /// Does nothing if the process already has a logger.
    pub fn install(&'static self, spelling: SpellFn) {
        _ = log::set_logger(self).map(|()| log::set_max_level(log::LevelFilter::Info));
        _ = SPELLING.set(spelling);
    }
}

impl log::Log for LogSink {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("raybatch")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            self.0(record.level(), &on_one_line(&record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

/// Words advice that names settings in the terms of the interface that shows it.
pub(crate) fn worded(advice: &Error) -> String {
    SPELLING.get().map_or_else(|| advice.to_string(), |spelling| advice.message(spelling))
}

/// Logs a warning that names settings, and returns its text for the report.
pub(crate) fn warn(warning: &Error) -> String {
    let text = worded(warning);
    log::warn!("{text}");
    text
}

/// Escapes line breaks, so that a file's name cannot start a line of its own in a log.
pub(crate) fn on_one_line(text: &str) -> String {
    text.replace('\n', "\\n").replace('\r', "\\r")
}
