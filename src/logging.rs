//! Passes this crate's log messages, and none of its dependencies', to the interface that shows them.

pub(crate) struct LogSink(pub fn(log::Level, &str));

impl LogSink {
    /// Does nothing if the process already has a logger.
    pub fn install(&'static self) {
        _ = log::set_logger(self).map(|()| log::set_max_level(log::LevelFilter::Info));
    }
}

impl log::Log for LogSink {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("raybatch")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            self.0(record.level(), &record.args().to_string());
        }
    }

    fn flush(&self) {}
}
