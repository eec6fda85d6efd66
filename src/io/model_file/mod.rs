//! Our own model file: one `.safetensors` that describes itself. `docs/checkpoints.md` has the layout.

mod hash;
mod mlp;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::io::tensor_file::{self, NamedTensor, TensorFile, damaged};
use crate::model::{Model, Settings};

/// Named bytes that travel with a model and mean nothing to this module.
pub(crate) type Extras = BTreeMap<String, Vec<u8>>;

const FORMAT: &str = "raybatch-model";
const VERSION: u64 = 1;
const EXTRA_PREFIX: &str = "extra.";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    format: String,
    version: u64,
    settings: Settings,
    field: Field,
}

/// One variant for each kind of model.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Field {
    Mlp(mlp::Description),
    HashGrid(hash::Description),
}

/// Writes the file whole or not at all. Equal arguments give equal bytes.
pub(crate) fn save(path: &Path, model: &Model, extras: &Extras) -> Result<()> {
    model.validate()?;
    let (field, mut tensors) = match model {
        Model::Mlp(model) => {
            let (description, tensors) = mlp::describe(model);
            (Field::Mlp(description), tensors)
        }
        Model::HashGrid(model) => {
            let (description, tensors) = hash::describe(model);
            (Field::HashGrid(description), tensors)
        }
    };
    for (name, bytes) in extras {
        tensors.push(NamedTensor::new(format!("{EXTRA_PREFIX}{name}"), Dtype::U8, &[bytes.len()], bytes));
    }
    let mut header = serde_json::json!(Header {
        format: FORMAT.into(),
        version: VERSION,
        settings: model.settings().clone(),
        field
    });
    // Leaving out what is unstated keeps a file readable by versions that know fewer settings.
    if let Some(settings) = header["settings"].as_object_mut() {
        settings.retain(|_, value| !value.is_null());
    }
    tensor_file::write(path, &header, &tensors)
}

/// Reads a `.safetensors` file; `None` if another program wrote it.
pub(crate) fn decode(bytes: &[u8]) -> Result<Option<(Model, Extras)>> {
    let Some((Header { settings, field, .. }, file)) = TensorFile::open(bytes, FORMAT, VERSION)? else {
        return Ok(None);
    };
    let (model, n_tensors) = match field {
        Field::Mlp(description) => description.fill(&file, settings).map(|(model, n)| (model.into(), n))?,
        Field::HashGrid(description) => {
            description.fill(&file, settings).map(|(model, n)| (Model::HashGrid(model.into()), n))?
        }
    };
    model.validate()?;
    let extras: Extras = (file.0.iter())
        .filter(|(_, tensor)| tensor.dtype() == Dtype::U8)
        .filter_map(|(name, tensor)| Some((name.strip_prefix(EXTRA_PREFIX)?.to_owned(), tensor.data().to_vec())))
        .collect();
    if file.0.len() != n_tensors + extras.len() {
        return Err(damaged("it holds tensors that its header does not describe"));
    }
    Ok(Some((model, extras)))
}
