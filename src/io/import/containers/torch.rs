//! The files that PyTorch state dictionaries come in.

use std::collections::HashMap;

use byteorder::{LE, ReadBytesExt};
use safetensors::tensor::Metadata;

use super::pickle::{Pickle, Value};
use super::storage::skip;
use super::zip::Archive;
use super::{Contents, Element, MAX_AXES, Storage, Tensor, dictionaries};
use crate::error::{Error, Result};
use crate::io::import::errors::{check_limit, damaged, unsupported};

/// This is the limit that the `safetensors` library sets.
const MAX_HEADER_BYTES: u64 = 100_000_000;

type Storages<'a> = HashMap<&'a str, Storage>;

/// Since PyTorch 1.6, `torch.save` writes a zip of one pickle and a file for each storage.
pub(crate) fn read_zip(file: &Storage) -> Result<Contents> {
    let archive = Archive::open(file)?;
    let folder = archive.folder_of("data.pkl").ok_or_else(|| {
        Error::input("it is a zip archive that `torch.save` did not write", "unpack it and give the checkpoint inside")
    })?;
    let entry = |name: &str| archive.entry(format!("{folder}/{name}"));
    let required = |name: &str| entry(name).ok_or_else(|| damaged(format!("{name} is missing")));
    let big_endian = entry("byteorder").map(|it| it.to_vec::<u8>()).transpose()?.is_some_and(|order| order == b"big");
    let pickle = Pickle::read(&mut required("data.pkl")?.to_vec::<u8>().map(Storage::from)?.stream())?;
    let keys = pickle.persistent_ids().filter_map(storage);
    let storages = keys.map(|(key, _)| Ok((key, required(&format!("data/{key}"))?))).collect::<Result<_>>()?;
    flatten(pickle.root(), &storages, big_endian)
}

/// Older versions write a stream: five pickles, then each storage after its length.
pub(crate) fn read_legacy(file: &Storage) -> Result<Contents> {
    let stream = &mut file.stream();
    for _ in ["magic number", "version", "system"] {
        Pickle::read(stream)?;
    }
    let (pickle, keys) = (Pickle::read(stream)?, Pickle::read(stream)?);
    let elements: HashMap<_, _> = pickle.persistent_ids().filter_map(storage).collect();
    let storages = keys.root().items().and_then(|keys| {
        keys.map(|key| {
            let (&key, element) = elements.get_key_value(key.name()?)?;
            let count = stream.read_u64::<LE>().ok()?;
            Some((key, skip(stream, count.checked_mul(element.size() as u64)?).ok()?))
        })
        .collect()
    });
    flatten(pickle.root(), &storages.ok_or_else(|| damaged("its storages are incomplete"))?, false)
}

/// Reads a state dictionary that was exported with `safetensors`.
pub(crate) fn read_safetensors(file: &Storage) -> Result<Contents> {
    let (header, data) = safetensors_header(file)?;
    let mut tensors = Contents::default();
    for (name, info) in header.tensors() {
        let element = Element::named(&format!("{:?}", info.dtype));
        check_limit(info.shape.len(), MAX_AXES, "axes in a tensor")?;
        let (start, end) = info.data_offsets;
        let storage = data.slice(start as u64, end.saturating_sub(start) as u64);
        let storage = storage.ok_or_else(|| damaged(format!("tensor `{name}` lies outside it")))?;
        tensors.insert(name, Tensor::contiguous(storage, element, info.shape.clone()))?;
    }
    Ok(tensors)
}

/// Returns the header of a `.safetensors` file, and the bytes after it.
pub(crate) fn safetensors_header(file: &Storage) -> Result<(Metadata, Storage)> {
    let length = file.stream().read_u64::<LE>().ok().filter(|&length| length <= MAX_HEADER_BYTES);
    let json = length.and_then(|length| file.slice(8, length)).ok_or_else(|| damaged("it ends inside its header"))?;
    let header: Metadata = serde_json::from_slice(&json.to_vec()?).map_err(damaged)?;
    let (expected, found) = (header.data_len() as u64, file.len() - 8 - json.len());
    let data = file.slice(8 + json.len(), found).filter(|_| found == expected);
    let data =
        data.ok_or_else(|| damaged(format!("its tensors have {found} bytes, and its header says {expected}")))?;
    Ok((header, data))
}

/// The key and element type in `("storage", type, key, device, length)`.
fn storage(id: Value<'_>) -> Option<(&str, Element)> {
    Some((id.item(2)?.name()?, Element::named(id.item(1)?.global()?.1)))
}

fn flatten(root: Value, storages: &Storages, big_endian: bool) -> Result<Contents> {
    dictionaries::flatten(root, &|value| {
        value.call("torch").filter(|(function, _)| function.starts_with("_rebuild_") || *function == "Parameter")?;
        // A sparse or quantised tensor is refused only if it is among the weights.
        let refusal = || Storage::deferred(4, || Err(unsupported("it is not a plain tensor")));
        Some(
            tensor(value, storages, big_endian)
                .unwrap_or_else(|| Tensor::contiguous(refusal(), Element::F32, Vec::new())),
        )
    })
}

fn tensor(value: Value, storages: &Storages, big_endian: bool) -> Option<Tensor> {
    let arguments = match value.call("torch")? {
        ("Parameter" | "_rebuild_parameter" | "_rebuild_parameter_with_state", wrapped) => {
            wrapped.item(0)?.call("torch")?.1
        }
        (_, arguments) => arguments,
    };
    let (key, element) = storage(arguments.item(0)?.persistent_id()?)?;
    let (offset, shape, strides) =
        (arguments.item(1)?.size()?, arguments.item(2)?.sizes()?, arguments.item(3)?.sizes()?);
    let storage = storages.get(key).filter(|_| strides.len() == shape.len())?.clone();
    Some(Tensor { storage, element, big_endian, offset, shape, strides })
}
