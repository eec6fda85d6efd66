//! The kinds of file that hold named tensors and plain values. A file's kind is judged by its first bytes.

mod contents;
pub(super) mod dictionaries;
pub(super) mod msgpack;
pub(super) mod numpy;
pub(super) mod ocdbt;
pub(super) mod orbax;
pub(super) mod pickle;
pub(super) mod storage;
pub(super) mod tensor;
pub(super) mod torch;
mod zip;

use std::path::Path;

pub(super) use self::contents::Contents;
pub(super) use self::storage::Storage;
use self::storage::{MAX_BYTES, Stream};
use self::tensor::MAX_AXES;
pub(super) use self::tensor::{Element, Tensor};
use super::errors::{damaged, unsupported};
use crate::error::{Error, Result};

/// The number that `torch.save` pickled first before PyTorch 1.6.
const TORCH_MAGIC: &[u8] = b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Container {
    /// A pickled array of objects.
    Npy,
    TorchZip,
    TorchLegacy,
    /// A file that is one pickle.
    Pickle,
    Msgpack,
    Safetensors,
    /// The msgpack that instant-ngp writes.
    Snapshot,
}

impl Container {
    /// An error says what the file is instead.
    pub fn of(path: &Path) -> Result<Self> {
        let file = Storage::open(path)?;
        let head = file.slice(0, 512).unwrap_or(file).to_vec();
        head.and_then(|head| Self::sniff(&head)).map_err(|error| error.in_file(path))
    }

    pub fn read(self, file: &Storage) -> Result<Contents> {
        match self {
            Self::Npy => numpy::read(file),
            Self::TorchZip => torch::read_zip(file),
            Self::TorchLegacy => torch::read_legacy(file),
            Self::Pickle => dictionaries::read_pickle(file),
            Self::Msgpack => msgpack::read_flax(file),
            Self::Safetensors => torch::read_safetensors(file),
            Self::Snapshot => msgpack::read_snapshot(file.stream()),
        }
    }

    fn sniff(head: &[u8]) -> Result<Self> {
        let holds = |needle: &[u8]| head.windows(needle.len()).any(|window| window.eq_ignore_ascii_case(needle));
        let archive = || Error::input("it is a compressed or tar archive", "unpack it and give the checkpoint inside");
        match head {
            [] => Err(damaged("it is empty")),
            // This comes first, because its length field can spell any of the magic numbers below.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Ok(Self::Safetensors),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] if holds(b"'|O") => Ok(Self::Npy),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] if holds(b"}") => {
                Err(unsupported("it is one NumPy array of numbers, not a list of layers"))
            }
            [0x93, b'N', ..] => Err(damaged("it ends inside its header")),
            [b'P', b'K', 3, 4, ..] => Ok(Self::TorchZip),
            [0x80, 2..=5, ..] if holds(TORCH_MAGIC) => Ok(Self::TorchLegacy),
            [0x80, 2..=5, ..] => Ok(Self::Pickle),
            _ if msgpack::starts_snapshot(head) => Ok(Self::Snapshot),
            // This is a map whose first key is a short string.
            [0x81..=0x8f, 0xa1..=0xbf, ..] | [0xde, _, _, 0xa1..=0xbf, ..] => Ok(Self::Msgpack),
            [0x1f, 0x8b, ..] => Err(archive()),
            _ if head.get(257..262) == Some(b"ustar") => Err(archive()),
            _ if holds(b"<!doctype html") || holds(b"<html") || holds(b"<?xml") => Err(Error::input(
                "it is an HTML or XML page, as a failed download leaves",
                "download the checkpoint again from its direct link",
            )),
            _ => Err(unsupported("it is not a checkpoint in any known format")),
        }
    }
}

pub(crate) fn of_arrays(arrays: impl IntoIterator<Item = (String, Vec<usize>, Vec<f32>)>) -> Result<Contents> {
    let mut contents = Contents::default();
    for (name, shape, values) in arrays {
        let count = shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length));
        if count != Some(values.len()) || shape.len() > MAX_AXES {
            let cause = format!("tensor `{name}` has {} values and the shape {shape:?}", values.len());
            return Err(Error::input(cause, "give its own shape"));
        }
        let tensor = Tensor::contiguous(bytemuck::cast_slice::<_, u8>(&values).into(), Element::F32, shape);
        if name == "step" { contents.insert_array(name, tensor) } else { contents.insert(name, tensor) }?;
    }
    Ok(contents)
}

pub(crate) fn read(path: &Path) -> Result<Contents> {
    Container::of(path)?.read(&Storage::open(path)?)
}
