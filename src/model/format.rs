//! Our own model file: one `.safetensors` that describes itself. `docs/checkpoints.md` has the layout.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::{Deserialize, Serialize};

use super::digest::little_endian;
use super::{Dense, Encoding, Method, Model, Network, Settings};
use crate::atomic_file;
use crate::error::{Error, Result};

/// Named bytes that travel with a model and mean nothing to this module.
pub(crate) type Extras = BTreeMap<String, Vec<u8>>;

/// The only metadata entry: `safetensors` would write several in a random order.
const METADATA_KEY: &str = "raybatch";
const FORMAT: &str = "raybatch-model";
const VERSION: u64 = 1;
const EXTRA_PREFIX: &str = "extra.";

/// What every version's header begins with.
#[derive(Deserialize)]
struct Signature {
    format: String,
    version: u64,
}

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
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
enum Field {
    Mlp { method: Method, coarse: Shape, fine: Option<Shape> },
}

/// A network without its weights.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Shape {
    position: Octaves,
    direction: Option<Octaves>,
    trunk: Vec<Inputs>,
    density: Inputs,
    bottleneck: Option<Inputs>,
    view: Vec<Inputs>,
    rgb: Inputs,
}

/// How many of a layer's inputs are hidden units, position features and direction features.
type Inputs = [u16; 3];

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Octaves {
    identity: bool,
    min_octave: u32,
    n_octaves: u32,
}

/// Writes the file whole or not at all. Equal arguments give equal bytes.
pub(crate) fn save(path: &Path, model: &Model, extras: &Extras) -> Result<()> {
    model.validate()?;
    let bytes = encode(model, extras).map_err(|error| Error::write(path, &error))?;
    atomic_file::write(path, |file| file.write_all(&bytes))
}

fn encode(model: &Model, extras: &Extras) -> Result<Vec<u8>, SafeTensorError> {
    let field =
        Field::Mlp { method: model.method, coarse: Shape::of(&model.coarse), fine: model.fine.as_ref().map(Shape::of) };
    let header = Header { format: FORMAT.into(), version: VERSION, settings: model.settings.clone(), field };
    let mut header = serde_json::to_value(header)?;
    // Leaving out what is unstated keeps a file readable by versions that know fewer settings.
    if let Some(settings) = header["settings"].as_object_mut() {
        settings.retain(|_, value| !value.is_null());
    }

    let mut floats = Vec::new();
    for (name, layer) in model.named_layers() {
        floats.push((
            format!("{name}.weight"),
            vec![layer.n_inputs(), layer.n_outputs()],
            little_endian(&layer.weights),
        ));
        floats.push((format!("{name}.bias"), vec![layer.n_outputs()], little_endian(&layer.bias)));
    }
    let mut tensors = Vec::new();
    for (name, shape, bytes) in &floats {
        tensors.push((name.clone(), TensorView::new(Dtype::F32, shape.clone(), bytes)?));
    }
    for (name, bytes) in extras {
        tensors.push((format!("{EXTRA_PREFIX}{name}"), TensorView::new(Dtype::U8, vec![bytes.len()], bytes)?));
    }
    safetensors::serialize(tensors, Some(HashMap::from([(METADATA_KEY.into(), header.to_string())])))
}

/// Reads a `.safetensors` file; `None` if another program wrote it.
pub(crate) fn decode(bytes: &[u8]) -> Result<Option<(Model, Extras)>> {
    let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
    let Some(json) = metadata.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY)) else {
        return Ok(None);
    };
    let Signature { format, version } = parse(json)?;
    if format != FORMAT || version != VERSION {
        return Err(Error::input(
            format!("it is `{format}` version {version}, and this program reads `{FORMAT}` version {VERSION}"),
            "update raybatch",
        ));
    }
    let Header { settings, field: Field::Mlp { method, coarse, fine }, .. } = parse(json)?;

    let file = SafeTensors::deserialize(bytes).map_err(damaged)?;
    let coarse = coarse.fill("coarse", &file)?;
    let fine = fine.map(|shape| shape.fill("fine", &file)).transpose()?;
    let model = Model { method, coarse, fine, settings };
    model.validate()?;
    let extras: Extras = file
        .iter()
        .filter(|(_, tensor)| tensor.dtype() == Dtype::U8)
        .filter_map(|(name, tensor)| Some((name.strip_prefix(EXTRA_PREFIX)?.to_owned(), tensor.data().to_vec())))
        .collect();
    if file.len() != 2 * model.named_layers().count() + extras.len() {
        return Err(damaged("it holds tensors that its header does not describe"));
    }
    Ok(Some((model, extras)))
}

fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        Error::input(
            format!("its header cannot be read: {error}"),
            "update raybatch if a newer one wrote the file, else convert the checkpoint again",
        )
    })
}

impl Shape {
    /// The network must be valid, which keeps every count within a `u16`.
    fn of(network: &Network) -> Self {
        let octaves = |Encoding { identity, min_octave, n_octaves }| Octaves { identity, min_octave, n_octaves };
        let inputs = |layer: &Dense| [layer.n_hidden, layer.n_position, layer.n_direction].map(|n| n as u16);
        Self {
            position: octaves(network.position),
            direction: network.direction.map(octaves),
            trunk: network.trunk.iter().map(inputs).collect(),
            density: inputs(&network.density),
            bottleneck: network.bottleneck.as_ref().map(inputs),
            view: network.view.iter().map(inputs).collect(),
            rgb: inputs(&network.rgb),
        }
    }

    fn fill(self, level: &str, file: &SafeTensors) -> Result<Network> {
        let encoding = |Octaves { identity, min_octave, n_octaves }| Encoding { identity, min_octave, n_octaves };
        let layer = |name: &str, inputs: Inputs| -> Result<Dense> {
            let [n_hidden, n_position, n_direction] = inputs.map(usize::from);
            let bias = floats(file, &format!("{level}.{name}.bias"), None)?;
            let shape = [n_hidden + n_position + n_direction, bias.len()];
            let weights = floats(file, &format!("{level}.{name}.weight"), Some(&shape))?;
            Ok(Dense { n_hidden, n_position, n_direction, weights, bias })
        };
        let stack = |name: &str, inputs: &[Inputs]| -> Result<Vec<Dense>> {
            inputs.iter().enumerate().map(|(i, &inputs)| layer(&format!("{name}.{i}"), inputs)).collect()
        };
        Ok(Network {
            position: encoding(self.position),
            direction: self.direction.map(encoding),
            trunk: stack("trunk", &self.trunk)?,
            density: layer("density", self.density)?,
            bottleneck: self.bottleneck.map(|inputs| layer("bottleneck", inputs)).transpose()?,
            view: stack("view", &self.view)?,
            rgb: layer("rgb", self.rgb)?,
        })
    }
}

fn floats(file: &SafeTensors, name: &str, shape: Option<&[usize]>) -> Result<Vec<f32>> {
    let tensor = file.tensor(name).map_err(damaged)?;
    if tensor.dtype() != Dtype::F32 || shape.is_some_and(|shape| shape != tensor.shape()) {
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        return Err(damaged(format!("tensor `{name}` is {dtype:?} {shape:?}, which contradicts the header")));
    }
    Ok(tensor.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
}

fn damaged(cause: impl Display) -> Error {
    Error::input(format!("it is truncated or damaged: {cause}"), "copy the file again, or convert the checkpoint again")
}
