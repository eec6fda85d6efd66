//! The runs that a table or a figure is given.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Failure, StoredRun, foreign};
use crate::error::{Error, ErrorKind, Result};
use crate::io::dataset::read_json;
use crate::report::{JOURNAL, REPORT, folder_name, relative};

const REMEDY: &str = "give a report.json, or a file of results from ns-eval, nerfbaselines or Gaussian Splatting";

impl StoredRun {
    /// Each path is a report, another program's file of results, or a folder that has some of those in it or below it.
    pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let runs = Self::read_quietly(paths)?;
        runs.iter().for_each(|run| run.warnings.iter().for_each(|it| log::warn!("{}: {it}", run.path.display())));
        Ok(runs)
    }

    /// The same, without repeating the runs' warnings.
    pub fn read_quietly(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let (mut runs, mut seen, mut passed_over) = (Vec::<Self>::new(), HashSet::new(), None);
        for path in paths {
            let found = match own_file(path)? {
                // A shell's `results/*` also names the page and the tables that lie beside the runs.
                Some(file) if file.is_file() && file.extension().is_none_or(|it| it != "json") => {
                    read(&file).map_err(|error| passed_over.get_or_insert(error.in_file(&file))).unwrap_or_default()
                }
                Some(file) => read(&file).map_err(|error| error.in_file(&file))?,
                None => Some(below(path)?).filter(|found| !found.is_empty()).unwrap_or_else(|| {
                    passed_over
                        .get_or_insert(Error::input("there is no scored run in it or below it", REMEDY).in_file(path));
                    Vec::new()
                }),
            };
            for of_file in found.chunk_by(|a, b| a.path == b.path) {
                let path = &of_file[0].path;
                if !seen.insert(path.canonicalize().unwrap_or(path.clone())) {
                    return Err(Error::usage("it is given twice", "give each run once").in_file(path));
                }
            }
            runs.extend(found);
        }
        passed_over.filter(|_| runs.is_empty()).map_or(Ok(()), Err)?;
        complete_names(&mut runs);
        Ok(runs)
    }
}

/// The file of the run that `path` is, or `None` for a folder that is not a run's.
fn own_file(path: &Path) -> Result<Option<PathBuf>> {
    if path.join(JOURNAL).exists() {
        return Err(Error::input("its run is unfinished", "wait for it, or rerun it with --resume").in_file(path));
    }
    Failure::check(path)?;
    let inside = [REPORT, foreign::RESULTS].iter().map(|name| path.join(name)).find(|file| file.exists());
    Ok(if path.is_dir() { inside } else { Some(path.to_owned()) })
}

/// Finds the runs below a folder, in the order of their paths. It does not look into a run's own folder.
fn below(folder: &Path) -> Result<Vec<StoredRun>> {
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let (mut walk, mut runs) =
        (walk.filter_entry(|it| !it.file_name().as_encoded_bytes().starts_with(b".")), Vec::new());
    while let Some(entry) = walk.next() {
        let Ok(entry) = entry.inspect_err(|error| log::warn!("not searched for runs: {error}")) else { continue };
        let file = own_file(entry.path()).transpose();
        if entry.file_type().is_dir() && file.is_some() {
            walk.skip_current_dir();
        }
        match file {
            // A run that is left out must not go unnoticed. Any other JSON may be anything.
            Some(Ok(file)) if file.ends_with(REPORT) => match read(&file) {
                Ok(found) => runs.extend(found),
                Err(error) => log::warn!("left out: {}", error.in_file(&file).without_remedy()),
            },
            Some(Ok(file)) if file.extension().is_some_and(|it| it == "json") && !file.ends_with(foreign::PER_VIEW) => {
                runs.extend(read(&file).unwrap_or_default());
            }
            Some(Err(error)) => log::warn!("left out: {}", error.without_remedy()),
            _ => {}
        }
    }
    Ok(runs)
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
    runs.iter_mut().for_each(|run| run.path = path.to_owned());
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
    tell_apart(runs);
}

/// Where two runs have the same label and scene, all runs of that label get what differs in their paths. The scene's
/// name is left out of that if it can be, so that a method keeps one row.
pub(super) fn tell_apart(runs: &mut [StoredRun]) {
    for keeps_scene in [false, true] {
        let mut seen = HashSet::new();
        let repeated = runs.iter().filter(|run| !seen.insert((&run.label, &run.scene)));
        for label in HashSet::<String>::from_iter(repeated.map(|run| run.label.clone())) {
            let place = |run: &StoredRun| {
                let place = relative(if run.path.ends_with(REPORT) { run.folder() } else { &run.path });
                let parts = place
                    .split(std::path::is_separator)
                    .filter(|part| keeps_scene || part.trim_end_matches(".json") != run.scene);
                Vec::from_iter(parts.map(String::from))
            };
            let alike = Vec::from_iter(runs.iter_mut().filter(|run| run.label == label).map(|run| (place(run), run)));
            let is_shared =
                |&at: &usize| alike.iter().all(|(parts, _)| parts.len() > at + 1 && parts[at] == alike[0].0[at]);
            let n_shared = (0..).take_while(is_shared).count();
            alike.into_iter().for_each(|(parts, run)| run.label = format!("{label} ({})", parts[n_shared..].join("/")));
        }
    }
}
