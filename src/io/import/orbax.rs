//! Tells an Orbax checkpoint, which is a folder that raybatch cannot read.

use std::path::Path;

use crate::error::{Error, Result};

/// Orbax writes at least one of these, whichever of its versions and options is used.
const MARKERS: [&str; 5] = ["_METADATA", "_CHECKPOINT_METADATA", "manifest.ocdbt", "_sharding", "default/_METADATA"];

pub(super) fn is_checkpoint(path: &Path) -> bool {
    let is_numbered = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("checkpoint_"));
    MARKERS.iter().any(|name| path.join(name).exists()) || (is_numbered && path.join("checkpoint").is_file())
}

pub(super) fn refuse(path: &Path) -> Result<()> {
    if !is_checkpoint(path) {
        return Ok(());
    }
    let remedy = "restore it with Flax, and write `flax.serialization.to_bytes(state)` to a file named checkpoint_STEP";
    Err(Error::input("it is an Orbax folder, which raybatch does not read", remedy).in_file(path))
}
