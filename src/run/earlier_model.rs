//! Keeps a model whose file a run is about to replace, because it may have taken hours to train.

use std::path::Path;

use crate::error::{Error, Result};
use crate::io::{atomic_file, import};
use crate::model::Model;
use crate::report::recognise;

/// Returns the model that is at `path`, if there is one. Anything but a model in raybatch's own format is refused.
pub(super) fn at(path: &Path) -> Result<Option<Model>> {
    if recognise::is_free(path) {
        return Ok(None);
    }
    let found = path.is_file().then(|| import::load_own(path)).flatten();
    found.map(Some).ok_or_else(|| recognise::not_ours(path))
}

/// Moves the model at `path` to the first free name of `path.1`, `path.2` and so on.
pub(super) fn keep_numbered(path: &Path) -> Result<()> {
    keep(path, (1..u32::MAX).map(|number| number.to_string()))
}

/// Moves it to the first free name of `path.previous`, `path.previous.1` and so on.
pub(super) fn keep_previous(path: &Path) -> Result<()> {
    keep(path, ["previous".into()].into_iter().chain((1..u32::MAX).map(|number| format!("previous.{number}"))))
}

/// If `path` is a link, the model is kept beside its target, and the link stays to be written through.
fn keep(path: &Path, extensions: impl Iterator<Item = String>) -> Result<()> {
    let model = atomic_file::follow_links(path);
    let mut names = extensions.map(|extension| model.with_added_extension(extension));
    let kept = names.find(|name| name.symlink_metadata().is_err()).ok_or_else(|| recognise::not_ours(path))?;
    std::fs::rename(&model, &kept).map_err(|error| Error::write(&kept, &error))?;
    log::info!("the earlier {} is kept as {}", path.display(), kept.display());
    Ok(())
}
