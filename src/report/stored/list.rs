//! The runs that a table or a figure is given.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{StoredRun, foreign};
use crate::error::{Error, ErrorKind, Result};
use crate::io::dataset::read_json;
use crate::report::{JOURNAL, REPORT, folder_name, relative};

const REMEDY: &str = "give a report.json, or a file of results from ns-eval, nerfbaselines or Gaussian Splatting";

impl StoredRun {
    /// Each path is a report, the folder that holds one, or another program's file of results.
    pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut runs: Vec<Self> = Vec::new();
        for path in paths {
            if path.join(JOURNAL).exists() {
                return Err(
                    Error::input("its run is unfinished", "wait for it, or rerun it with --resume").in_file(path)
                );
            }
            let inside = [REPORT, foreign::RESULTS].iter().map(|name| path.join(name)).find(|file| file.exists());
            let file = if path.is_dir() { inside.unwrap_or(path.join(REPORT)) } else { path.clone() };
            let found = read(&file).map_err(|error| error.in_file(&file))?;
            if runs.iter().any(|other| other.path.canonicalize().ok() == file.canonicalize().ok()) {
                return Err(Error::usage("it is given twice", "give each run once").in_file(&file));
            }
            found.iter().flat_map(|run| &run.warnings).for_each(|warning| log::warn!("{}: {warning}", file.display()));
            runs.extend(found.into_iter().map(|run| Self { path: file.clone(), ..run }));
        }
        complete_names(&mut runs);
        Ok(runs)
    }
}

fn read(path: &Path) -> Result<Vec<StoredRun>> {
    let json = read_json(path).map_err(|error| match error.kind() {
        ErrorKind::Input if path.is_file() => Error::input("it is not a report of scores", REMEDY).caused_by(error),
        _ => error,
    })?;
    let mut runs = foreign::read(&json, path)?;
    if runs.is_empty() {
        runs.push(StoredRun::of_report(&json, REMEDY)?);
    }
    let unscored = || Error::input("it holds no scores", "give what `eval`, `compare` or `train` wrote");
    runs.iter().all(|run| run.mean.is_some()).then_some(runs).ok_or_else(unscored)
}

/// Names the runs whose files give no names, and tells apart those that have the same.
fn complete_names(runs: &mut [StoredRun]) {
    let named = runs.iter().filter(|run| !run.scene.is_empty());
    let scenes: HashMap<String, String> =
        named.filter_map(|it| Some((it.truth_hash.clone()?, it.scene.clone()))).collect();
    for run in runs.iter_mut() {
        if run.label.is_empty() {
            run.label = folder_name(&run.path);
        }
        if run.scene.is_empty() {
            let hash = run.truth_hash.clone().unwrap_or_default();
            run.scene = scenes.get(&hash).cloned().unwrap_or(format!("scene {hash:.6}").trim_end().into());
        }
    }
    let names = Vec::from_iter(runs.iter().map(|run| (run.label.clone(), run.scene.clone())));
    for (run, name) in runs.iter_mut().zip(&names) {
        if names.iter().filter(|other| *other == name).count() > 1 {
            let place = if run.path.ends_with(REPORT) { run.folder() } else { &run.path };
            run.label = format!("{} ({})", run.label, relative(place));
        }
    }
}
