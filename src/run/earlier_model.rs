//! Keeps a model whose file a run is about to replace, because it may have taken hours to train.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// Moves the file at `path`, if there is one, to the first free name of `path.1`, `path.2` and so on.
pub(super) fn keep_numbered(path: &Path) -> Result<()> {
    let free = (1..u32::MAX).map(|number| path.with_added_extension(number.to_string())).find(|it| !it.exists());
    free.map_or(Ok(()), |free| keep_as(path, free))
}

/// Moves the file at `path`, if there is one, to `path.previous`. This is for a user who has asked to replace it.
pub(super) fn keep_previous(path: &Path) -> Result<()> {
    keep_as(path, path.with_added_extension("previous"))
}

fn keep_as(path: &Path, kept: PathBuf) -> Result<()> {
    if path.is_file() {
        std::fs::rename(path, &kept).map_err(|error| Error::write(&kept, &error))?;
        log::info!("the earlier {} is kept as {}", path.display(), kept.display());
    }
    Ok(())
}
