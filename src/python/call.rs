//! A call from Python releases the GIL, responds to Ctrl-C, logs its warnings and raises its errors.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;
use std::{io, process, thread};

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::options::{as_keyword, options};
use crate::logging::LogSink;
use crate::{Error, ErrorKind, Options, Result};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.message(&as_keyword);
        match error.kind() {
            ErrorKind::Input | ErrorKind::Usage => PyValueError::new_err(message),
            ErrorKind::Io => io::Error::new(error.io_kind(), message).into(),
            ErrorKind::Budget | ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
            ErrorKind::Device => PyRuntimeError::new_err(message),
            ErrorKind::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// A `Renderer` or `Metrics`, with the flag that interrupts it. The Python side lets one thread in at a time.
pub(super) struct Interruptible<T> {
    /// This is `None` only during `drop`. The lock is there because a Python class must be `Sync`.
    inner: Option<Mutex<T>>,
    flag: Arc<AtomicBool>,
}

impl<T: Send> Interruptible<T> {
    pub fn new(keywords: &Bound<'_, PyDict>, make: impl FnOnce(&Options) -> Result<T> + Send) -> PyResult<Self> {
        let flag: Arc<AtomicBool> = Arc::default();
        let options = options(keywords)?.interrupt(flag.clone());
        Ok(Self { inner: Some(interruptibly(&flag, || make(&options))?.into()), flag })
    }

    pub fn call<R: Send>(&mut self, work: impl FnOnce(&mut T) -> Result<R> + Send) -> PyResult<R> {
        let inner = self.inner.as_mut().ok_or_else(|| PyValueError::new_err("it is closed"))?;
        let inner = inner.get_mut().unwrap_or_else(PoisonError::into_inner);
        interruptibly(&self.flag, || work(inner))
    }
}

impl<T> Drop for Interruptible<T> {
    /// A forked child leaks the device: closing it would wait for driver threads that the child does not have.
    fn drop(&mut self) {
        if refuse_fork().is_err() {
            std::mem::forget(self.inner.take());
        }
    }
}

/// Runs work that is too short to need interrupting.
pub(super) fn without_gil<R: Send>(work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    LOG.install(&as_keyword);
    Ok(Python::attach(|py| py.detach(work))?)
}

/// Python runs signal handlers only on its main thread, so the work runs on another while this one checks for signals.
fn interruptibly<R: Send>(flag: &AtomicBool, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    refuse_fork()?;
    flag.store(false, Ordering::Relaxed);
    without_gil(|| {
        Ok(thread::scope(|scope| {
            let (is_running, has_ended) = mpsc::channel::<()>();
            let worker = scope.spawn(move || (work(), drop(is_running)).0);
            let mut signal = Ok(());
            while signal.is_ok() && has_ended.recv_timeout(SIGNAL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                signal = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
            }
            flag.store(signal.is_err(), Ordering::Relaxed);
            let result = worker.join().map_err(|_| PyRuntimeError::new_err("raybatch panicked; please report this"));
            signal.and(result)?.map_err(PyErr::from)
        }))
    })?
}

/// A forked child has none of its parent's worker threads, and would wait for them for ever.
fn refuse_fork() -> PyResult<()> {
    static FIRST_USER: OnceLock<u32> = OnceLock::new();
    if *FIRST_USER.get_or_init(process::id) != process::id() {
        return Err(PyRuntimeError::new_err(
            "raybatch cannot run in a process that was forked after its first use; \
             start workers with multiprocessing.get_context('spawn')",
        ));
    }
    Ok(())
}

/// This is installed at the first call and not at import, because the command installs a logger of its own.
static LOG: LogSink = LogSink(|level, message| {
    let method = if level <= log::Level::Warn { "warning" } else { "info" };
    Python::try_attach(|py| {
        let logger = py.import("logging").and_then(|it| it.call_method1("getLogger", ("raybatch",)));
        _ = logger.and_then(|logger| logger.call_method1(method, ("%s", message)));
    });
});
