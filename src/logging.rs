//! Passes this crate's log messages to the interface that shows them, and on request those of wgpu and the drivers.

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

fn is_verbose() -> bool {
    log::max_level() >= log::LevelFilter::Debug
}

impl log::Log for LogSink {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        let target = metadata.target();
        // wgpu tells why an API or an adapter is missing only at the level of debugging, where the rest of it is chatty.
        let is_telling = metadata.level() <= log::Level::Warn || target == "wgpu_core::instance";
        target.starts_with("raybatch") || (is_verbose() && target.starts_with("wgpu") && is_telling)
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

/// Words advice that names settings in the terms of the interface that shows it.
pub(crate) fn worded(advice: &Error) -> String {
    SPELLING.get().map_or_else(|| advice.to_string(), |spelling| advice.message(spelling))
}

/// Logs a warning that names settings. One that casts doubt on a score is a `Caveat` instead.
pub(crate) fn warn(warning: &Error) {
    log::warn!("{}", worded(warning));
}

/// Escapes line breaks, so that a file's name cannot start a line of its own in a log.
pub(crate) fn on_one_line(text: &str) -> String {
    text.replace('\n', "\\n").replace('\r', "\\r")
}
