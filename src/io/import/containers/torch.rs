//! The files that PyTorch state dictionaries come in.

use std::collections::HashMap;
use std::io::{Cursor, Read};
use std::rc::Rc;

use safetensors::{Dtype, SafeTensors};
use zip::ZipArchive;

use super::contents::{Contents, MAX_BYTES};
use super::pickle::{Pickle, Value};
use super::tensor::{Element, MAX_AXES, Tensor};
use crate::error::{Error, Result};
use crate::io::import::errors::{damaged, past_limit, unsupported};

/// These limits bound the walk through dictionaries, which may share or contain one another.
const MAX_NESTING: usize = 16;
const MAX_ENTRIES: usize = 1 << 18;

type Storages<'a> = HashMap<&'a str, Rc<[u8]>>;

/// Since PyTorch 1.6, `torch.save` writes a zip of one pickle and a file for each storage.
pub(crate) fn read_zip(bytes: &[u8]) -> Result<Contents> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let folder = archive.file_names().flatten().find_map(|name| name.strip_suffix("/data.pkl").map(str::to_owned));
    let folder = folder.ok_or_else(|| {
        Error::input("it is a zip archive that `torch.save` did not write", "unpack it and give the checkpoint inside")
    })?;
    let has_byte_order = archive.index_for_name(&format!("{folder}/byteorder")).is_some();

    let mut budget = MAX_BYTES;
    let mut unpack = |name: &str| -> Result<Vec<u8>> {
        let entry =
            archive.by_name(&format!("{folder}/{name}")).map_err(|error| damaged(format!("{name}: {error}")))?;
        let (size, mut content) = (entry.size(), Vec::new());
        budget = budget.checked_sub(size).ok_or_else(|| past_limit("unpacked bytes", MAX_BYTES))?;
        // One byte more reaches the end of the entry, where its checksum is verified.
        match entry.take(size + 1).read_to_end(&mut content) {
            Ok(n) if n as u64 == size => Ok(content),
            Ok(_) => Err(damaged(format!("{name} is not of its stated size"))),
            Err(error) => Err(damaged(format!("{name}: {error}"))),
        }
    };
    let big_endian = has_byte_order && unpack("byteorder")? == b"big";
    let pickle = Pickle::read(&mut unpack("data.pkl")?.as_slice())?;
    let mut storages = Storages::new();
    for (key, _) in pickle.persistent_ids().filter_map(storage) {
        if !storages.contains_key(key) {
            storages.insert(key, unpack(&format!("data/{key}"))?.into());
        }
    }
    flatten(pickle.root(), storages, big_endian)
}

/// Older versions write a stream: five pickles, then each storage after its length.
pub(crate) fn read_legacy(mut bytes: &[u8]) -> Result<Contents> {
    for _ in ["magic number", "version", "system"] {
        Pickle::read(&mut bytes)?;
    }
    let (pickle, keys) = (Pickle::read(&mut bytes)?, Pickle::read(&mut bytes)?);
    let elements: HashMap<_, _> = pickle.persistent_ids().filter_map(storage).collect();
    let storages = keys.root().items().and_then(|keys| {
        keys.map(|key| {
            let (&key, element) = elements.get_key_value(key.name()?)?;
            let count = usize::try_from(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)).ok()?;
            Some((key, bytes.split_off(..count.checked_mul(element.size())?)?.into()))
        })
        .collect()
    });
    flatten(pickle.root(), storages.ok_or_else(|| damaged("its storages are incomplete"))?, false)
}

/// Reads a state dictionary that was exported with `safetensors`.
pub(crate) fn read_safetensors(bytes: &[u8]) -> Result<Contents> {
    let mut tensors = Contents::default();
    for (name, view) in SafeTensors::deserialize(bytes).map_err(damaged)?.iter() {
        let element = match view.dtype() {
            Dtype::F16 => Element::F16,
            Dtype::BF16 => Element::Bf16,
            Dtype::F32 => Element::F32,
            Dtype::F64 => Element::F64,
            Dtype::I32 => Element::I32,
            Dtype::I64 => Element::I64,
            _ => Element::Other(1),
        };
        if view.shape().len() > MAX_AXES {
            return Err(past_limit("axes in a tensor", MAX_AXES));
        }
        tensors.insert(name.to_owned(), Tensor::contiguous(view.data().into(), element, view.shape().to_vec()))?;
    }
    Ok(tensors)
}

/// The key and element type in `("storage", type, key, device, length)`.
fn storage(id: Value<'_>) -> Option<(&str, Element)> {
    let element = match id.item(1)?.global()?.1 {
        "HalfStorage" => Element::F16,
        "BFloat16Storage" => Element::Bf16,
        "FloatStorage" => Element::F32,
        "DoubleStorage" => Element::F64,
        "IntStorage" => Element::I32,
        "LongStorage" => Element::I64,
        "ShortStorage" => Element::Other(2),
        "ComplexFloatStorage" => Element::Other(8),
        "ComplexDoubleStorage" => Element::Other(16),
        _ => Element::Other(1),
    };
    Some((id.item(2)?.name()?, element))
}

/// Names each tensor by the keys that lead to it, joined with dots.
fn flatten(root: Value, storages: Storages, big_endian: bool) -> Result<Contents> {
    let mut walk = Walk { storages, big_endian, n_entries: 0, tensors: Contents::default() };
    walk.visit(root, "", 0)?;
    Ok(walk.tensors)
}

struct Walk<'a> {
    storages: Storages<'a>,
    big_endian: bool,
    n_entries: usize,
    tensors: Contents,
}

impl Walk<'_> {
    fn visit(&mut self, dictionary: Value, prefix: &str, depth: usize) -> Result<()> {
        if depth > MAX_NESTING {
            return Err(past_limit("levels of nesting", MAX_NESTING));
        }
        for (key, value) in dictionary.entries() {
            self.n_entries += 1;
            if self.n_entries > MAX_ENTRIES {
                return Err(past_limit("dictionary entries", MAX_ENTRIES));
            }
            // An optimiser's state has integer keys.
            let Some(key) = key.name() else { continue };
            let name = format!("{prefix}{key}");
            if value.call("torch").is_some_and(|(function, _)| function.starts_with("_rebuild_")) {
                let tensor =
                    self.tensor(value).ok_or_else(|| unsupported(format!("`{name}` is not a plain tensor")))?;
                self.tensors.insert(name, tensor)?;
            } else if let Some(plain) = value.plain() {
                self.tensors.values.insert(name, plain);
            } else {
                self.visit(value, &format!("{name}."), depth + 1)?;
            }
        }
        Ok(())
    }

    fn tensor(&self, value: Value) -> Option<Tensor> {
        let arguments = match value.call("torch")? {
            ("_rebuild_parameter" | "_rebuild_parameter_with_state", wrapped) => wrapped.item(0)?.call("torch")?.1,
            (_, arguments) => arguments,
        };
        let (key, element) = storage(arguments.item(0)?.persistent_id()?)?;
        Some(Tensor {
            storage: self.storages.get(key)?.clone(),
            element,
            big_endian: self.big_endian,
            offset: arguments.item(1)?.size()?,
            shape: arguments.item(2)?.sizes()?,
            strides: arguments.item(3)?.sizes()?,
        })
    }
}
