//! Writes files atomically, so that a killed run never leaves half of one.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::Path;

use crate::error::{Error, Result};

const PREFIX: &str = ".raybatch-";

/// Removes the temporary files that a killed run left. No other run may be writing to the folder.
pub(crate) fn remove_temporary_files(folder: &Path) {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let temporary = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
    temporary.for_each(|entry| _ = fs::remove_file(entry.path()));
}

/// Writes `path` through a temporary file beside it, making its folder if need be.
pub(crate) fn write(path: &Path, fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<()> {
    let folder = path.parent().filter(|p| !p.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let attempt = || -> io::Result<()> {
        fs::create_dir_all(folder)?;
        // `tempfile_in` would make a file that only its owner can read.
        let temporary = tempfile::Builder::new().prefix(PREFIX).make_in(folder, |p| File::create_new(p))?;
        let (file, temporary_path) = temporary.into_parts();
        let mut writer = BufWriter::new(file);
        fill(&mut writer)?;
        writer.into_inner()?.sync_data()?;
        Ok(temporary_path.persist(path)?)
    };
    attempt().map_err(|error| Error::write(path, &error))
}
