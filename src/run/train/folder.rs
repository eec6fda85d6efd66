//! A training run's folder: what is removed of an earlier run, and the scene file that names this one's dataset.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::{CHECKPOINT, MODEL, TrainOptions};
use crate::error::Result;
use crate::io::atomic_file;
use crate::report::Claim;
use crate::run::earlier_model;

/// A command that is given the run's folder reads this scene file.
pub(crate) const RUN_FILE: &str = "run.toml";
const RUN_FILE_START: &str = "# `raybatch train` wrote this, so that other commands can be given its folder.\n";
const VALIDATION: &str = "validation";

pub(super) fn of_validation(folder: &Path, step: u32) -> PathBuf {
    folder.join(VALIDATION).join(format!("{step:06}"))
}

pub(super) fn prepare(claim: &Claim<'_>, options: &TrainOptions, is_resumed: bool) -> Result<()> {
    let folder = &claim.destination.folder;
    if !is_resumed && [CHECKPOINT, MODEL].iter().any(|name| folder.join(name).exists()) {
        earlier_model::keep_previous(&folder.join(MODEL))?;
        for path in folder.join(VALIDATION).read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
            let step = path.file_name().and_then(|name| name.to_str()?.parse().ok());
            if step.is_some_and(|step| path == of_validation(folder, step)) && !options.data.starts_with(&path) {
                _ = fs::remove_dir_all(path);
            }
        }
        _ = fs::remove_dir(folder.join(VALIDATION));
    }
    claim.clear();
    write_run_file(&folder.join(RUN_FILE), options)
}

/// A file of that name that the user wrote is left as it is.
fn write_run_file(path: &Path, options: &TrainOptions) -> Result<()> {
    if fs::read(path).is_ok_and(|text| !text.starts_with(RUN_FILE_START.as_bytes())) {
        return Ok(());
    }
    let mut keys = toml::Table::from_iter([("format".into(), 1.into()), ("model".into(), MODEL.into())]);
    keys.insert("downscale".into(), options.downscale.into());
    let data = options.data.canonicalize().ok();
    keys.extend(data.and_then(|data| Some(("data".into(), data.to_str()?.into()))));
    atomic_file::write(path, |file| write!(file, "{RUN_FILE_START}{keys}"))
}
