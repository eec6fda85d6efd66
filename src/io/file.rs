//! Opens input files, lists folders, and takes paths apart.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::memory::Bytes;

/// Refuses the few lines of text that Git leaves in place of a large file that it has not fetched.
pub(super) fn open(path: &Path) -> Result<BufReader<File>> {
    let unreadable = |error| Error::read(path, &error);
    let mut source = BufReader::new(File::open(path).map_err(unreadable)?);
    if source.fill_buf().map_err(unreadable)?.starts_with(b"version https://git-lfs") {
        let cause = "it is a Git LFS pointer, not the file itself";
        return Err(Error::input(cause, "fetch it with `git lfs pull`").in_file(path));
    }
    Ok(source)
}

/// Returns the path if it is a regular file's. Opening a named pipe could wait for ever.
pub(super) fn regular(path: &Path) -> Result<&Path> {
    if !path.metadata().map_err(|error| Error::read(path, &error))?.is_file() {
        return Err(Error::input("it is not a regular file", "give the path of a file on disk").in_file(path));
    }
    Ok(path)
}

/// Reads the whole file. `remedy` is for one that has more than `max_bytes`.
pub(super) fn read(path: &Path, max_bytes: u64, remedy: &str) -> Result<Vec<u8>> {
    let (source, mut bytes) = (open(path)?, Vec::new());
    // A pipe does not state its length, so the limit also applies to what is read.
    let is_too_long = path.metadata().is_ok_and(|metadata| metadata.len() > max_bytes)
        || source.take(max_bytes + 1).read_to_end(&mut bytes).map_err(|error| Error::read(path, &error))? as u64
            > max_bytes;
    if is_too_long {
        let cause =
            format!("it is over the limit of {} for such a file", Bytes(max_bytes).to_string().replace(".0", ""));
        return Err(Error::input(cause, remedy).in_file(path));
    }
    Ok(bytes)
}

/// Lists a folder's entries by name, without hidden ones.
pub(super) fn try_entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<PathBuf> = fs::read_dir(Path::new(".").join(folder))
        .and_then(|entries| entries.map(|entry| Ok(folder.join(entry?.file_name()))).collect())
        .map_err(|error| Error::read(folder, &error))?;
    paths.retain(|path| !name(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}

/// Like [`try_entries`], but a folder that cannot be read has none.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    try_entries(folder).unwrap_or_default()
}

pub(super) fn name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

pub(super) fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}
