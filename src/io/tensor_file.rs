//! A `.safetensors` file with a versioned JSON header: what models and training checkpoints are stored in.

use std::borrow::Cow;
use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use bytemuck::Pod;
use half::f16;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::io::atomic_file;
use crate::model::{Dense, Table};

const _: () = assert!(cfg!(target_endian = "little"), "tensors are stored as they lie in memory");

/// There is only this one metadata entry, because `safetensors` would write several in a random order.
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
    // Wider types come first, so that each is aligned. `safetensors::serialize` would copy them all.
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

pub(crate) fn is_ours(header: &Metadata) -> bool {
    header.metadata().as_ref().is_some_and(|entries| entries.contains_key(METADATA_KEY))
}

pub(crate) struct TensorFile<'a> {
    pub version: u64,
    pub tensors: SafeTensors<'a>,
    /// The number of tensors that have been read, which shows whether any is left over.
    pub n_read: Cell<usize>,
    json: String,
}

impl<'a> TensorFile<'a> {
    /// Opens any version of `format` up to `latest`. Returns `None` if another program wrote the file.
    pub fn open(bytes: &'a [u8], format: &str, latest: u64) -> Result<Option<Self>> {
        let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(unreadable)?;
        let Some(json) = metadata.metadata().as_ref().and_then(|it| it.get(METADATA_KEY)).cloned() else {
            return Ok(None);
        };
        let Signature { format: found, version } = parse(&json)?;
        if found != format || !(1..=latest).contains(&version) {
            let cause =
                format!("it is `{found}` version {version}, and only `{format}` up to version {latest} is read here");
            return Err(Error::input(
                cause,
                if found == format { "update raybatch" } else { "give a file of that kind" },
            ));
        }
        Ok(Some(Self {
            version,
            tensors: SafeTensors::deserialize(bytes).map_err(unreadable)?,
            n_read: 0.into(),
            json,
        }))
    }

    pub fn header<H: DeserializeOwned>(&self) -> Result<H> {
        parse(&self.json)
    }

    /// Reads `NAME.weight` and `NAME.bias`, given the layer's numbers of hidden, position and direction inputs.
    pub fn layer(&self, name: &str, inputs: [usize; 3]) -> Result<Dense> {
        let (_, bias) = self.get(&format!("{name}.bias"), Dtype::F32, [None])?;
        let shape = [inputs.into_iter().fold(0, usize::saturating_add), bias.len()].map(Some);
        Ok(Dense::new(inputs, self.get(&format!("{name}.weight"), Dtype::F32, shape)?.1, bias))
    }

    /// Reads a hash grid's table, in f32 or f16.
    pub fn table(&self, name: &str, features: u32) -> Result<Table> {
        let shape = [None, Some(features as usize)];
        let from_halves = |_| self.get::<f16, 2>(name, Dtype::F16, shape).map(|(_, halves)| Table::F16(halves));
        self.get(name, Dtype::F32, shape).map(|(_, values)| Table::F32(values)).or_else(from_halves)
    }

    /// Reads a tensor's shape and values. A side of `shape` that is `None` may have any size.
    pub fn get<T: Pod, const N: usize>(
        &self,
        name: &str,
        dtype: Dtype,
        shape: [Option<usize>; N],
    ) -> Result<([usize; N], Vec<T>)> {
        let tensor = self.tensors.tensor(name).map_err(unreadable)?;
        let matches =
            |found: &[usize; N]| shape.iter().zip(found).all(|(side, found)| side.is_none_or(|side| side == *found));
        match <[usize; N]>::try_from(tensor.shape()) {
            Ok(found) if tensor.dtype() == dtype && matches(&found) && !found.contains(&0) => {
                self.n_read.update(|count| count + 1);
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

fn unreadable(error: safetensors::SafeTensorError) -> Error {
    damaged(&error).caused_by(error)
}

pub(crate) fn damaged(cause: impl Display) -> Error {
    Error::input(format!("it is truncated or damaged: {cause}"), "copy the file again, or make it again")
}
