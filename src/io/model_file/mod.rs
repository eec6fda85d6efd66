//! Our own model file: one `.safetensors` whose header describes the model's parts. `docs/checkpoints.md` has the layout.

#[cfg(test)]
mod tests;
mod version_1;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use half::f16;
use half::vec::HalfFloatVecExt;
use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::io::tensor_file::{self, NamedTensor, TensorFile, damaged};
use crate::model::{Encoding, Model, Sampler, Table};

/// Named bytes that travel with a model, and mean nothing to this module.
pub(crate) type Extras = BTreeMap<String, Vec<u8>>;

const FORMAT: &str = "raybatch-model";
const VERSION: u64 = 2;
const EXTRA_PREFIX: &str = "extra.";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header<M> {
    format: String,
    version: u64,
    model: M,
}

/// Writes the file whole or not at all. Equal arguments give equal bytes.
pub(crate) fn save(path: &Path, model: &Model, extras: &Extras) -> Result<()> {
    model.validate()?;
    let mut tensors = Vec::new();
    for (name, layer) in model.named_layers() {
        let shape = [layer.n_inputs(), layer.n_outputs()];
        tensors.push(NamedTensor::new(format!("{name}.weight"), Dtype::F32, &shape, &layer.weights));
        tensors.push(NamedTensor::new(format!("{name}.bias"), Dtype::F32, &shape[1..], &layer.bias));
    }
    for (name, grid) in model.named_grids() {
        let shape = [grid.n_entries(), grid.features as usize];
        let dtype = if grid.table.is_f16() { Dtype::F16 } else { Dtype::F32 };
        let mut table = NamedTensor::new(name, dtype, &shape, grid.table.bytes());
        if let Table::F32(values) = &grid.table
            && !grid.is_multisampled
            && values.iter().all(|&value| f16::from_f32(value).to_f32() == value)
        {
            let halves = Vec::<f16>::from_f32_slice(values);
            (table.dtype, table.bytes) = (Dtype::F16, bytemuck::cast_slice(&halves).to_vec().into());
        }
        tensors.push(table);
    }
    tensors.extend(model.sampler.occupancy().map(|it| NamedTensor::new("occupancy", Dtype::U32, &[it.len()], it)));
    for (name, bytes) in extras {
        tensors.push(NamedTensor::new(format!("{EXTRA_PREFIX}{name}"), Dtype::U8, &[bytes.len()], bytes));
    }
    tensor_file::write(path, &serde_json::json!(Header { format: FORMAT.into(), version: VERSION, model }), &tensors)
}

/// Reads a `.safetensors` file of any version, or returns `None` if another program wrote it. The model is valid.
pub(crate) fn decode(bytes: &[u8]) -> Result<Option<(Model, Extras)>> {
    let Some(file) = TensorFile::open(bytes, FORMAT, VERSION)? else { return Ok(None) };
    let model =
        if file.version == 1 { version_1::read(&file)? } else { fill(file.header::<Header<_>>()?.model, &file)? };
    model.validate()?;
    let extras: Extras = (file.tensors.iter())
        .filter(|(_, tensor)| tensor.dtype() == Dtype::U8)
        .filter_map(|(name, tensor)| Some((name.strip_prefix(EXTRA_PREFIX)?.to_owned(), tensor.data().to_vec())))
        .collect();
    if file.tensors.len() != file.n_read.get() + extras.len() {
        return Err(damaged("it holds tensors that its header does not describe"));
    }
    Ok(Some((model, extras)))
}

/// Gives the header's model its arrays.
fn fill(mut model: Model, file: &TensorFile<'_>) -> Result<Model> {
    let names: Vec<String> = model.named_layers().map(|(name, _)| name).collect();
    for (name, layer) in names.iter().zip(model.networks.iter_mut().flat_map(|network| network.layers_mut())) {
        *layer = file.layer(name, [layer.n_hidden, layer.n_position, layer.n_direction])?;
    }
    for (index, network) in model.networks.iter_mut().enumerate() {
        if let Encoding::Grid(grid) = &mut network.position {
            Arc::make_mut(grid).table = file.table(&format!("networks.{index}.table"), grid.features)?;
        }
    }
    if let Sampler::Cascades { occupancy, .. } | Sampler::Steps { occupancy, .. } = &mut model.sampler {
        *occupancy = file.get::<u32, 1>("occupancy", Dtype::U32, [None])?.1.into();
    }
    Ok(model)
}
