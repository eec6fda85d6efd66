//! Writes files atomically, so that a killed run never leaves half of one.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result};

const PREFIX: &str = ".raybatch-";
const SUFFIX: &str = ".partial";
/// The size of the trial write. A smaller file could be stored in the file system's metadata even on a full disk.
const TRIAL_BYTES: usize = 16 << 10;
/// Linux follows no more links than this.
const MAX_LINKS: usize = 40;

/// Removes the temporary files that a killed run left. No other run may be writing to the folder.
pub(crate) fn remove_temporary_files(folder: &Path) {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let is_temporary = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
    let temporary = entries.filter(|entry| is_temporary(&entry.file_name().to_string_lossy()));
    temporary.for_each(|entry| _ = fs::remove_file(entry.path()));
}

/// Makes the folder and writes a trial file in it, so that a bad folder or a full disk is found before the work.
pub(crate) fn try_writing_in(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .and_then(|()| tempfile::tempfile_in(folder))
        .and_then(|mut file| file.write_all(&[1; TRIAL_BYTES]).and_then(|()| file.sync_data()))
        .map_err(|error| Error::write(folder, &error))
}

/// The path that `path` leads to, which need not exist yet.
pub(crate) fn follow_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS).last().unwrap_or_default()
}

/// Makes a temporary file in the folder of `path`, and that folder if need be.
pub(crate) fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    // `tempfile_in` would make a file that only its owner can read.
    tempfile::Builder::new().prefix(PREFIX).suffix(SUFFIX).make_in(folder, |p| File::create_new(p))
}

/// Writes `path` through a temporary file beside it. If it is a link, the link stays and its target is written.
pub(crate) fn write(path: &Path, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
    try_write(path, |file| fill(file).map_err(|error| Error::write(path, &error)))
}

/// The same, for a `fill` that can fail in other ways than by writing.
pub(crate) fn try_write(path: &Path, fill: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
    let (target, failed) = (follow_links(path), |error: io::Error| Error::write(path, &error));
    let (file, temporary_path) = beside(&target).map_err(failed)?.into_parts();
    let mut writer = BufWriter::new(file);
    fill(&mut writer)?;
    writer.into_inner().map_err(io::Error::from).and_then(|file| file.sync_data()).map_err(failed)?;
    temporary_path.persist(&target).map_err(|error| failed(error.into()))
}
