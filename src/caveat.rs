//! A warning that may affect a score. It is logged when it is found, and then travels with the result into every form of it.

use std::cell::RefCell;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::logging;

/// A report stores it as its sentence. That holds no absolute path, because reports are shared.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Caveat(String);

thread_local! {
    static COLLECTED: RefCell<Option<Vec<Caveat>>> = const { RefCell::new(None) };
    static ALREADY_LOGGED: RefCell<Vec<Caveat>> = const { RefCell::new(Vec::new()) };
}

impl Caveat {
    /// This logs nothing. It is for a caveat that a report's own fields imply.
    pub fn implied(text: String) -> Self {
        Self(text)
    }

    /// Words `reason` in the terms of the interface in use, and logs it.
    pub fn of(reason: &Error) -> Self {
        Self(logging::worded(&reason.clone().map_file(relative_path))).logged()
    }

    pub fn logged(self) -> Self {
        if !ALREADY_LOGGED.with_borrow(|logged| logged.contains(&self)) {
            log::warn!("{self}");
        }
        self
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Logs a caveat, and hands it to the [`collect`] that is running on this thread. So a reader deep inside a checkpoint's
/// formats needs no list to be passed down to it.
pub(crate) fn raise(reason: &Error) {
    let caveat = Caveat::of(reason);
    COLLECTED.with_borrow_mut(|all| all.iter_mut().for_each(|all| all.push(caveat.clone())));
}

/// Returns the result of `work`, and the caveats that it has raised.
pub(crate) fn collect<T>(work: impl FnOnce() -> T) -> (T, Vec<Caveat>) {
    let outer = COLLECTED.replace(Some(Vec::new()));
    (work(), COLLECTED.replace(outer).unwrap_or_default())
}

/// Calls [`collect`] for work that may fail.
pub(crate) fn try_collect<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Vec<Caveat>)> {
    let (result, caveats) = collect(work);
    Ok((result?, caveats))
}

/// Runs `work`, which reads a file for the second time, without logging again the caveats that the first time gave.
pub(crate) fn without_repeating<T>(logged: Vec<Caveat>, work: impl FnOnce() -> T) -> T {
    let outer = ALREADY_LOGGED.replace(logged);
    let result = work();
    ALREADY_LOGGED.set(outer);
    result
}

/// A path relative to the working folder.
pub(crate) fn relative_path(path: &Path) -> PathBuf {
    let base = std::env::current_dir().ok().filter(|_| path.is_absolute());
    base.and_then(|base| pathdiff::diff_paths(path, base)).unwrap_or(path.into())
}
