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

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::{Activation, RayShape};

    /// Written once and never again: files of version 1 must open for good.
    fn version_1() -> Vec<u8> {
        fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1.safetensors")).unwrap()
    }

    fn all_settings() -> Settings {
        Settings {
            samples: Some(16),
            fine_samples: Some(32),
            levels: Some(2),
            near: Some(0.1),
            far: Some(6.5),
            ndc: Some(false),
            lindisp: Some(true),
            ray_shape: Some(RayShape::Cylinder),
            integrate: Some(false),
            resample_padding: Some(0.01),
            density_activation: Some(Activation::Softplus),
            density_bias: Some(-1.0),
            rgb_padding: Some(0.001),
            background: Some([0.25, 0.5, 1.0]),
        }
    }

    /// The error for the fixture with a piece of its header replaced by one as long.
    fn refusal(old: &str, new: &str) -> String {
        let mut bytes = version_1();
        let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
        decode(&bytes).unwrap_err().to_string()
    }

    #[test]
    fn version_1_opens() {
        let (model, extras) = decode(&version_1()).unwrap().unwrap();
        assert_eq!(
            model.digest().to_hex().as_str(),
            "683fa26fca5c8ac8a2af51d02dee4a43b2b4b07aaff14d30cd132ac084efb8d8"
        );
        assert_eq!((model.n_parameters(), model.settings), (856, all_settings()));
        assert_eq!(extras, Extras::from([("occupancy".into(), vec![1, 2, 3])]));
    }

    #[test]
    fn what_a_newer_program_wrote_is_refused_by_name() {
        assert!(refusal(r#"version\":1"#, r#"version\":2"#).contains("`raybatch-model` version 2"));
        assert!(refusal("mlp", "new").contains("unknown variant `new`"));
        assert!(refusal("lindisp", "shutter").contains("unknown field `shutter`"));
    }

    #[test]
    fn tensors_must_match_the_header() {
        assert!(refusal("[0,15,0]", "[0,14,0]").contains("`coarse.trunk.0.weight` is F32 [15, 5]"));
        assert!(refusal("extra.", "other.").contains("does not describe"));
    }

    #[test]
    fn an_invalid_model_is_not_saved() {
        type Fault = (fn(&mut Network), &'static str);
        let faults: [Fault; 8] = [
            (|net| net.trunk[1].weights[7] = f32::NAN, "`coarse.trunk.1.weight` holds NaN at index [1, 2]"),
            (|net| net.trunk.swap(1, 0), "trunk layer 0 takes"),
            (|net| net.trunk.resize(33, net.trunk[1].clone()), "limit is 32"),
            (|net| net.view[0].bias.resize(1025, 0.0), "limit is 1024"),
            (|net| net.rgb.weights.truncate(5), "5 weights for 3 outputs"),
            (|net| net.density = net.trunk[1].clone(), "5 densities"),
            (|net| net.bottleneck = None, "must come together"),
            (|net| net.position.min_octave = 1, "different encodings"),
        ];
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.safetensors");
        for (spoil, phrase) in faults {
            let (mut model, extras) = decode(&version_1()).unwrap().unwrap();
            spoil(&mut model.coarse);
            let message = save(&path, &model, &extras).unwrap_err().to_string();
            assert!(message.contains(phrase) && !path.exists(), "{message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn models_round_trip_to_the_same_bytes(
            number in proptest::num::f32::NORMAL | proptest::num::f32::SUBNORMAL,
            extras in btree_map(".{0,8}", vec(any::<u8>(), 0..9), 0..4),
        ) {
            let (mut model, _) = decode(&version_1()).unwrap().unwrap();
            let digest = model.digest();
            model.settings = Settings { near: Some(number), ..Settings::default() };
            prop_assert_eq!(model.digest(), digest);
            model.coarse.rgb.bias[1] = number;
            prop_assert_ne!(model.digest(), digest);

            let bytes = encode(&model, &extras).unwrap();
            prop_assert_eq!(&encode(&model, &extras).unwrap(), &bytes);
            prop_assert_eq!(decode(&bytes).unwrap(), Some((model, extras)));
        }
    }
}
