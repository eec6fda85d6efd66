//! Decides which file of a training folder to read.

use std::path::{Path, PathBuf};

use super::containers::{Container, orbax};
use crate::caveat;
use crate::error::{Error, Result};
use crate::io::file;

/// Lists the first file of each checkpoint, or its folder if it is Orbax's.
fn candidates(folder: &Path) -> Result<Vec<PathBuf>> {
    let nested = folder.join("nerfstudio_models");
    let mut files = file::try_entries(if nested.is_dir() { &nested } else { folder })?;
    files.retain(|path| !path.is_dir() || orbax::is_checkpoint(path));
    files.retain(|path| !is_by_product(&file::name(path)));
    // Names come first so that a broken latest checkpoint is reported, not passed over.
    let (mut candidates, others): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|path| path.is_dir() || is_usual_name(&file::name(path)));
    if candidates.is_empty() {
        candidates = others.into_iter().filter(|path| Container::of(path).is_ok()).collect();
    }
    let is_second_of_pair = |path: &Path| {
        let (coarse, _) = coarse_and_fine(path);
        coarse != path && coarse.is_file() && matches!(Container::of(path), Ok(Container::Npy) | Err(_))
    };
    candidates.retain(|path| !is_second_of_pair(path));
    Ok(candidates)
}

/// Lists the weight files of each checkpoint, in order of step. A folder that cannot be read has none.
pub(crate) fn checkpoints_in(folder: &Path) -> Vec<Vec<PathBuf>> {
    let mut firsts = candidates(folder).unwrap_or_default();
    firsts.sort_by_key(|path| step(path));
    let files = |first: PathBuf| {
        let second = Some(coarse_and_fine(&first).1).filter(|second| *second != first && second.is_file());
        [first].into_iter().chain(second).collect()
    };
    firsts.into_iter().map(files).collect()
}

/// nerfstudio's tools name a run by its `config.yml`, so a YAML file stands for its folder.
pub(crate) fn run_or_file(path: &Path) -> &Path {
    if path.extension().is_some_and(|extension| extension == "yml") && path.is_file() { folder(path) } else { path }
}

/// The checkpoint with the highest step.
pub(super) fn latest(folder: &Path) -> Result<PathBuf> {
    let candidates = candidates(folder)?;
    let highest = candidates.iter().filter_map(|path| step(path)).max();
    let (latest, rest): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|path| step(path) == highest);
    match latest.as_slice() {
        [] => Err(Error::input(
            "it holds no checkpoint file",
            "give the folder with model_STEP.npy, STEP.tar, checkpoint_STEP, model.pt or a .safetensors in it",
        )),
        [path] => {
            for other in rest.iter().filter(|other| step(other).is_none()) {
                let cause =
                    format!("reading {} rather than {}, whose name has no step", file::name(path), file::name(other));
                caveat::raise(&Error::input(cause, "name the file to read the other"));
            }
            Ok(path.clone())
        }
        [first, second, ..] => Err(Error::usage(
            format!("neither {} nor {} is the later checkpoint", file::name(first), file::name(second)),
            "give the path of one file",
        )),
    }
    .map_err(|error| error.in_file(folder))
}

/// NeRF saves its two networks as `model_STEP.npy` and `model_fine_STEP.npy`. Given either, this names both.
pub(super) fn coarse_and_fine(path: &Path) -> (PathBuf, PathBuf) {
    let name = file::name(path);
    let stem = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
    let (base, ending) = name.split_at(stem.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_').len());
    match base.strip_suffix("_fine") {
        Some(base) => (path.with_file_name(format!("{base}{ending}")), path.to_owned()),
        None => (path.to_owned(), path.with_file_name(format!("{base}_fine{ending}"))),
    }
}

/// The number that ends a file's name, before any extension.
pub(super) fn step(path: &Path) -> Option<u64> {
    path.file_stem()?.to_string_lossy().rsplit(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// The folder of a file, which for a bare name is the current one.
pub(super) fn folder(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Lists all but folders and hidden files, sorted. A dangling link stays, to be reported when read.
pub(super) fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(file::try_entries(folder)?.into_iter().filter(|path| !path.is_dir()).collect())
}

/// Refuses to choose among several configs of one kind.
pub(super) fn only_config(files: &[PathBuf]) -> Result<Option<&PathBuf>> {
    let [first, second, ..] = files else { return Ok(files.first()) };
    let cause = format!("both {} and {} lie beside it", file::name(first), file::name(second));
    Err(Error::input(cause, "keep beside it only the config that it was trained with"))
}

/// Whether the name is that of an optimiser's state, or of a file that is still being written.
fn is_by_product(name: &str) -> bool {
    name.split(['_', '-', '.']).any(|word| matches!(word, "optim" | "optimizer" | "tmp"))
        || [".part", ".partial", ".crdownload"].iter().any(|end| name.ends_with(end))
}

fn is_usual_name(name: &str) -> bool {
    match name.rsplit_once('.') {
        Some((stem, "pkl")) => stem.starts_with("params"),
        Some((stem, "npy")) => stem.starts_with("model"),
        Some((_, extension)) => matches!(extension, "tar" | "pt" | "pth" | "ckpt" | "safetensors" | "ingp" | "msgpack"),
        None => name.starts_with("checkpoint_"),
    }
}
