//! A training run's folder: what must be free in it, what becomes of an earlier run, and the scene file that names its
//! dataset.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::TrainOptions;
use crate::error::Result;
use crate::io::{atomic_file, import};
use crate::model::Model;
use crate::report::{Destination, History, MODEL, OutputLock, TRAINING_STATE, VALIDATION, checksum, recognise, way_to};
use crate::run::earlier_model;
use crate::run::scene::SceneView;

/// A command that is given the run's folder reads this scene file.
pub(crate) const RUN_FILE: &str = "run.toml";
const RUN_FILE_START: &str = "# `raybatch train` wrote this, so that other commands can be given its folder.\n";

pub(super) fn of_validation(folder: &Path, step: u32) -> PathBuf {
    folder.join(VALIDATION).join(format!("{step:06}"))
}

/// Locks the folder, and checks that the files which a run resumes from are raybatch's.
pub(super) fn lock(folder: &Path) -> Result<OutputLock> {
    let lock = OutputLock::take(folder)?;
    lock.reserve(History::FILES.into_iter().chain([TRAINING_STATE]).map(|name| folder.join(name)))?;
    if !lock.has_written(&folder.join(MODEL)) {
        earlier_model::at(&folder.join(MODEL))?;
    }
    Ok(lock)
}

/// Refuses whatever is in the way of the validations that the folder already has.
pub(super) fn reserve_validations(lock: &OutputLock, destination: &Destination, views: &[SceneView]) -> Result<()> {
    let steps = lock.folder.join(VALIDATION).read_dir().into_iter().flatten().flatten();
    let steps = steps.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let files = Vec::from_iter(steps.flat_map(|step| {
        let destination = Destination { folder: of_validation(&lock.folder, step), ..destination.clone() };
        destination.planned(views.iter().map(|view| (&*view.name, view.index)), 0)
    }));
    lock.adopt_validations(&files);
    lock.reserve(files)
}

/// `resumed` is the model that the run resumes from. Any other is kept under another name.
pub(super) fn prepare(lock: &OutputLock, options: &TrainOptions, resumed: Option<&Model>) -> Result<()> {
    let model = lock.folder.join(MODEL);
    let is_continued = |resumed: &Model| import::load_own(&model).is_some_and(|it| it.digest() == resumed.digest());
    if !(recognise::is_free(&model) || resumed.is_some_and(is_continued)) {
        earlier_model::keep_previous(&model)?;
    }
    lock.save_manifest()?;
    if resumed.is_none() {
        lock.replace_validations();
    }
    write_run_file(&lock.folder, options)
}

/// A file of that name that the user wrote is left as it is. The dataset's path is relative, so the two can move together.
fn write_run_file(folder: &Path, options: &TrainOptions) -> Result<()> {
    let path = folder.join(RUN_FILE);
    if path.exists() && !is_as_written(&path) {
        return Ok(());
    }
    let mut keys = toml::Table::from_iter([("format".into(), 1.into()), ("model".into(), MODEL.into())]);
    keys.insert("downscale".into(), options.downscale.into());
    let data = way_to(&options.data, folder).map(|data| Path::new(".").join(data));
    keys.extend(data.and_then(|data| Some(("data".into(), data.to_str()?.into()))));
    let text = checksum::appended(&format!("{RUN_FILE_START}{keys}"), checksum::TOML);
    atomic_file::write(&path, |file| file.write_all(text.as_bytes()))
}

/// Whether `train` wrote this scene file, and no one has edited it. In one without a hash, only an added key shows.
fn is_as_written(path: &Path) -> bool {
    let text = path.is_file().then(|| fs::read_to_string(path).ok()).flatten();
    let keys = text.and_then(|text| text.strip_prefix(RUN_FILE_START)?.parse::<toml::Table>().ok());
    keys.is_some_and(|keys| keys.keys().all(|key| ["format", "model", "downscale", "data"].contains(&key.as_str())))
        && !checksum::shows_edit(path)
}
