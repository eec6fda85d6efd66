//! A `.safetensors` file with a versioned JSON header: what models and training checkpoints are stored in.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use bytemuck::Pod;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::io::atomic_file;

const _: () = assert!(cfg!(target_endian = "little"), "tensors are stored as they lie in memory");

/// The only metadata entry: `safetensors` would write several in a random order.
const METADATA_KEY: &str = "raybatch";

/// What every version's header begins with.
#[derive(Deserialize)]
struct Signature {
    format: String,
    version: u64,
}

pub(crate) struct NamedTensor<'a> {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub bytes: Cow<'a, [u8]>,
}

impl<'a> NamedTensor<'a> {
    pub fn new(name: impl Display, dtype: Dtype, shape: &[usize], values: &'a [impl Pod]) -> Self {
        Self {
            name: name.to_string(),
            dtype,
            shape: shape.to_vec(),
            bytes: Cow::Borrowed(bytemuck::cast_slice(values)),
        }
    }
}

/// Writes the file whole or not at all. Equal arguments give equal bytes.
pub(crate) fn write(path: &Path, header: &serde_json::Value, tensors: &[NamedTensor<'_>]) -> Result<()> {
    // Wider types first, so that each is aligned. `safetensors::serialize` would copy them all.
    let mut tensors: Vec<&NamedTensor<'_>> = tensors.iter().collect();
    tensors.sort_by_key(|tensor| (Reverse(tensor.dtype), &tensor.name));
    let mut end = 0;
    let places = tensors.iter().map(|NamedTensor { name, dtype, shape, bytes }| {
        end += bytes.len();
        (name.clone(), TensorInfo { dtype: *dtype, shape: shape.clone(), data_offsets: (end - bytes.len(), end) })
    });
    let metadata = Metadata::new(Some(HashMap::from([(METADATA_KEY.into(), header.to_string())])), places.collect());
    let metadata = metadata.map_err(|error| Error::write(path, &std::io::Error::other(error)))?;
    atomic_file::write(path, |file| {
        let mut json = serde_json::to_vec(&metadata)?;
        json.resize(json.len().next_multiple_of(8), b' ');
        file.write_all(&(json.len() as u64).to_le_bytes())?;
        file.write_all(&json)?;
        tensors.iter().try_for_each(|tensor| file.write_all(&tensor.bytes))
    })
}

pub(crate) struct TensorFile<'a>(pub SafeTensors<'a>);

impl<'a> TensorFile<'a> {
    /// `None` if another program wrote it.
    pub fn open<H: DeserializeOwned>(bytes: &'a [u8], format: &str, version: u64) -> Result<Option<(H, Self)>> {
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let Some(json) = metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY)) else {
            return Ok(None);
        };
        let found: Signature = parse(json)?;
        if (found.format.as_str(), found.version) != (format, version) {
            return Err(Error::input(
                format!(
                    "it is `{}` version {}, where `{format}` version {version} is read",
                    found.format, found.version
                ),
                if found.format == format { "update raybatch" } else { "give a file of that kind" },
            ));
        }
        Ok(Some((parse(json)?, Self(SafeTensors::deserialize(bytes).map_err(damaged)?))))
    }

    /// A tensor's shape and values. A side of `shape` that is `None` may have any size.
    pub fn get<T: Pod, const N: usize>(
        &self,
        name: &str,
        dtype: Dtype,
        shape: [Option<usize>; N],
    ) -> Result<([usize; N], Vec<T>)> {
        let tensor = self.0.tensor(name).map_err(damaged)?;
        let matches =
            |found: &[usize; N]| shape.iter().zip(found).all(|(side, found)| side.is_none_or(|side| side == *found));
        match <[usize; N]>::try_from(tensor.shape()) {
            Ok(found) if tensor.dtype() == dtype && matches(&found) && !found.contains(&0) => {
                Ok((found, bytemuck::pod_collect_to_vec(tensor.data())))
            }
            _ => {
                let (dtype, shape) = (tensor.dtype(), tensor.shape());
                Err(damaged(format!("tensor `{name}` is {dtype:?} {shape:?}, which contradicts the header")))
            }
        }
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        Error::input(
            format!("its header cannot be read: {error}"),
            "update raybatch if a newer one wrote the file, else make the file again",
        )
        .caused_by(error)
    })
}

pub(crate) fn damaged(cause: impl Display) -> Error {
    Error::input(format!("it is truncated or damaged: {cause}"), "copy the file again, or make it again")
}
