//! Orbax's folders, which Flax writes since its version 0.7. One holds a msgpack file, or a store of zarr arrays.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{Contents, Element, MAX_AXES, MAX_BYTES, Storage, Tensor, msgpack, ocdbt};
use crate::error::{Error, Result};
use crate::io::file;
use crate::io::import::errors::{check_limit, damaged};

const MSGPACK: &str = "checkpoint";
/// Orbax's `CheckpointManager` puts the tree in a subfolder of this name.
const ITEM: &str = "default";
/// Orbax writes at least one of these, whichever of its versions and options is used.
const MARKERS: [&str; 4] = ["_METADATA", "_CHECKPOINT_METADATA", ocdbt::MANIFEST, "_sharding"];
const MAX_DESCRIPTION_BYTES: u64 = 1 << 16;

pub(crate) fn is_checkpoint(folder: &Path) -> bool {
    let has_marker = |folder: &Path| MARKERS.iter().any(|name| folder.join(name).exists());
    let is_numbered = file::name(folder).starts_with("checkpoint_");
    has_marker(folder) || has_marker(&folder.join(ITEM)) || (is_numbered && folder.join(MSGPACK).is_file())
}

/// The whole checkpoint, if `path` is one or is one of its parts. The run's settings lie beside the whole.
pub(crate) fn checkpoint_of(path: &Path) -> Option<PathBuf> {
    // The path may be `.`, or a bare name within the checkpoint.
    let path = if path.file_name().is_none() || file::folder(path) == "" { &path.canonicalize().ok()? } else { path };
    let is_part = |path: &&Path| MARKERS.iter().chain(&[MSGPACK, ITEM]).any(|name| path.ends_with(name));
    let n_parts = path.ancestors().take_while(is_part).count();
    path.ancestors().take(n_parts + 1).filter(|folder| is_checkpoint(folder)).last().map(Path::to_owned)
}

/// The tensors stay in their files until they are used.
pub(crate) fn read(checkpoint: &Path) -> Result<Contents> {
    let folder = Some(checkpoint.join(ITEM)).filter(|item| item.is_dir()).unwrap_or(checkpoint.to_owned());
    // Where a folder has both, the msgpack file holds only the names.
    let contents = if folder.join(ocdbt::MANIFEST).exists() {
        ocdbt::read(&folder).and_then(|store| arrays(&store))
    } else if folder.join(MSGPACK).exists() && !file::entries(&folder).iter().any(|it| it.join(".zarray").exists()) {
        Storage::open(&folder.join(MSGPACK)).and_then(|file| msgpack::read_flax(&file))
    } else {
        Err(other_layout("it has neither an OCDBT store nor one file with all its arrays"))
    };
    contents.map_err(|error| error.at("Orbax checkpoint"))
}

/// A zarr array's `.zarray`.
#[derive(Deserialize)]
struct Description {
    shape: Vec<usize>,
    chunks: Vec<usize>,
    dtype: String,
    order: String,
    compressor: Value,
}

/// The array at `a/b` of the tree has the keys `a.b/.zarray` and `a.b/0.0`, with a 0 for each axis.
fn arrays(store: &BTreeMap<String, Storage>) -> Result<Contents> {
    if store.keys().any(|key| key.ends_with("/zarr.json")) {
        return Err(other_layout("its arrays are in zarr 3"));
    }
    let mut contents = Contents::default();
    for (key, description) in store.iter().filter_map(|(key, value)| Some((key.strip_suffix("/.zarray")?, value))) {
        check_limit(description.len(), MAX_DESCRIPTION_BYTES, "bytes in an array's description")?;
        let description: Description = serde_json::from_slice(&description.to_vec()?).map_err(damaged)?;
        check_limit(description.shape.len(), MAX_AXES, "axes in a tensor")?;
        let chunk = store.get(&format!("{key}/{}", vec!["0"; description.shape.len().max(1)].join(".")));
        contents.insert_array(key.replace('.', "/"), tensor(description, chunk.cloned()))?;
    }
    Ok(contents)
}

/// Whatever is wrong with the array is reported when it is used, so that an optimiser's state may have any form.
fn tensor(Description { shape, chunks, dtype, order, compressor }: Description, chunk: Option<Storage>) -> Tensor {
    let element = Element::named(dtype.trim_start_matches(['<', '|']));
    let length = shape.iter().fold(element.size() as u64, |bytes, &side| bytes.saturating_mul(side as u64));
    let is_plain = chunks == shape && order == "C";
    let open = move || {
        check_limit(length, MAX_BYTES, "bytes in an array")?;
        let chunk = chunk.ok_or_else(|| damaged("its values are missing"));
        let values = match compressor["id"].as_str() {
            _ if !is_plain => return Err(other_layout("it is stored in several chunks, or not in C order")),
            None => chunk?,
            Some("zstd") => ocdbt::unpack(&chunk?.to_vec::<u8>()?[..], length)?.into(),
            Some(other) => return Err(other_layout(&format!("it is compressed with {other:?}"))),
        };
        if values.len() == length { Ok(values) } else { Err(damaged("its values do not fill its shape")) }
    };
    Tensor::contiguous(Storage::deferred(length, open), element, shape)
}

fn other_layout(cause: &str) -> Error {
    let remedy = "restore it with Flax, and write `flax.serialization.to_bytes(state)` to a file named checkpoint_STEP";
    Error::input(cause, remedy)
}
