//! A run's gates as a JUnit file, which CI systems show as tests.

use std::fs;
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::files::{MODEL, REPORT_FILES, TRAINING_STATE};
use super::journal::JOURNAL;
use super::{RunReport, markup, recognise};
use crate::error::{Error, Result};
use crate::io::atomic_file;

/// Removes an earlier run's file, which would be mistaken for this run's if it fails, and checks that a new one can be made.
pub(crate) fn prepare(path: &Path) -> Result<()> {
    let is_ours =
        recognise::check_replaceable(path, |start| start.contains("\n<testsuites name=\"raybatch\" ")).is_ok();
    if !is_ours || REPORT_FILES.iter().chain(&[JOURNAL, MODEL, TRAINING_STATE]).any(|name| path.ends_with(name)) {
        let cause = "it names a file that is not a JUnit file of raybatch's";
        return Err(Error::usage(cause, "give --junit another name").in_file(path));
    }
    atomic_file::write(path, |_| Ok(()))?;
    remove(path)
}

/// Removes the file. If `path` is a link, the link stays, so that a later run writes through it.
pub(crate) fn remove(path: &Path) -> Result<()> {
    fs::remove_file(atomic_file::follow_links(path)).map_err(|error| Error::write(path, &error))
}

/// One run's tests.
pub(crate) struct Suite(Value);

impl Suite {
    pub fn of(report: &RunReport) -> Self {
        let checks = &report.gates.checks;
        Self(json!({
            "title": report.about.title(),
            "facts": report.facts(),
            "checks": Vec::from_iter(checks.iter().map(|check| json!({"cells": check.cells(), "misses": check.misses}))),
            "notes": report.notes(),
            "n_tests": checks.len().max(1),
            "n_missed": checks.iter().filter(|check| !check.passed).count(),
            "n_errors": 0,
            "milliseconds": (1e3 * report.views.iter().map(|view| view.seconds).sum::<f64>()) as u64,
        }))
    }

    pub fn of_failure(title: &str, error: &str) -> Self {
        Self(json!({"title": title, "error": error, "n_tests": 1, "n_missed": 0, "n_errors": 1, "milliseconds": 0}))
    }
}

pub(crate) fn write(path: &Path, suites: &[Suite]) -> Result<()> {
    let values = json!({"suites": Vec::from_iter(suites.iter().map(|suite| &suite.0))});
    let text = markup::xml(include_str!("../../assets/report/junit.xml"), &values)?;
    atomic_file::write(path, |file| file.write_all(text.as_bytes()))
}
