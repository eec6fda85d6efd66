//! The files that PyTorch state dictionaries come in.

use std::collections::HashMap;

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::contents::Contents;
use super::dictionaries;
use super::pickle::{Pickle, Value};
use super::storage::{Storage, Stream};
use super::tensor::{Element, MAX_AXES, Tensor};
use super::zip::Archive;
use crate::error::{Error, Result};
use crate::io::import::errors::{damaged, past_limit, unsupported};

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
    let pickle = Pickle::read(&mut Stream::new(&required("data.pkl")?.to_vec::<u8>()?.into()))?;
    let keys = pickle.persistent_ids().filter_map(storage);
    let storages = keys.map(|(key, _)| Ok((key, required(&format!("data/{key}"))?))).collect::<Result<_>>()?;
    flatten(pickle.root(), &storages, big_endian)
}

/// Older versions write a stream: five pickles, then each storage after its length.
pub(crate) fn read_legacy(file: &Storage) -> Result<Contents> {
    let stream = &mut Stream::new(file);
    for _ in ["magic number", "version", "system"] {
        Pickle::read(stream)?;
    }
    let (pickle, keys) = (Pickle::read(stream)?, Pickle::read(stream)?);
    let elements: HashMap<_, _> = pickle.persistent_ids().filter_map(storage).collect();
    let storages = keys.root().items().and_then(|keys| {
        keys.map(|key| {
            let (&key, element) = elements.get_key_value(key.name()?)?;
            let count = u64::from_le_bytes(stream.array()?);
            Some((key, stream.skip(count.checked_mul(element.size() as u64)?)?))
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
        let element = match info.dtype {
            Dtype::F16 => Element::F16,
            Dtype::BF16 => Element::Bf16,
            Dtype::F32 => Element::F32,
            Dtype::F64 => Element::F64,
            Dtype::U8 => Element::U8,
            Dtype::I32 => Element::I32,
            Dtype::I64 => Element::I64,
            _ => Element::Other(1),
        };
        if info.shape.len() > MAX_AXES {
            return Err(past_limit("axes in a tensor", MAX_AXES));
        }
        let (start, end) = info.data_offsets;
        let storage = data.slice(start as u64, end.saturating_sub(start) as u64);
        let storage = storage.ok_or_else(|| damaged(format!("tensor `{name}` lies outside it")))?;
        tensors.insert(name, Tensor::stored(storage, element, info.shape.clone()))?;
    }
    Ok(tensors)
}

/// Returns the header of a `.safetensors` file, and the bytes after it.
pub(crate) fn safetensors_header(file: &Storage) -> Result<(Metadata, Storage)> {
    let mut stream = Stream::new(file);
    let length = stream.array().map(u64::from_le_bytes).filter(|&length| length <= MAX_HEADER_BYTES);
    let json = length.and_then(|length| stream.skip(length)).ok_or_else(|| damaged("it ends inside its header"))?;
    let header: Metadata = serde_json::from_slice(&json.to_vec()?).map_err(damaged)?;
    let (expected, found) = (header.data_len() as u64, stream.n_left());
    let data = stream.skip(found).filter(|_| found == expected);
    Ok((
        header,
        data.ok_or_else(|| damaged(format!("its tensors have {found} bytes, and its header says {expected}")))?,
    ))
}

/// The key and element type in `("storage", type, key, device, length)`.
fn storage(id: Value<'_>) -> Option<(&str, Element)> {
    let element = match id.item(1)?.global()?.1 {
        "HalfStorage" => Element::F16,
        "BFloat16Storage" => Element::Bf16,
        "FloatStorage" => Element::F32,
        "DoubleStorage" => Element::F64,
        "ByteStorage" => Element::U8,
        "IntStorage" => Element::I32,
        "LongStorage" => Element::I64,
        "ShortStorage" => Element::Other(2),
        "ComplexFloatStorage" => Element::Other(8),
        "ComplexDoubleStorage" => Element::Other(16),
        _ => Element::Other(1),
    };
    Some((id.item(2)?.name()?, element))
}

fn flatten(root: Value, storages: &Storages, big_endian: bool) -> Result<Contents> {
    dictionaries::flatten(root, &|value| {
        value.call("torch").filter(|(function, _)| function.starts_with("_rebuild_") || *function == "Parameter")?;
        // A sparse or quantised tensor is refused only if it is among the weights.
        let refusal = || Storage::deferred(4, || Err(unsupported("it is not a plain tensor")));
        Some(tensor(value, storages, big_endian).unwrap_or_else(|| Tensor::stored(refusal(), Element::F32, Vec::new())))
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
    Some(Tensor {
        storage: storages.get(key)?.clone(),
        element,
        big_endian,
        offset: arguments.item(1)?.size()?,
        shape: arguments.item(2)?.sizes()?,
        strides: arguments.item(3)?.sizes()?,
    })
}
