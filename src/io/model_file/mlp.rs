//! A NeRF or mip-NeRF in our model file.

use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::io::tensor_file::{NamedTensor, TensorFile};
use crate::model::{Dense, Encoding, Method, MlpModel, Network, Settings};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Description {
    method: Method,
    coarse: Shape,
    fine: Option<Shape>,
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

pub(super) fn describe(model: &MlpModel) -> (Description, Vec<NamedTensor<'_>>) {
    let tensors = model.named_layers().flat_map(|(name, layer)| {
        let shape = [layer.n_inputs(), layer.n_outputs()];
        [
            NamedTensor::new(format!("{name}.weight"), Dtype::F32, &shape, &layer.weights),
            NamedTensor::new(format!("{name}.bias"), Dtype::F32, &shape[1..], &layer.bias),
        ]
    });
    let (coarse, fine) = (Shape::of(&model.coarse), model.fine.as_ref().map(Shape::of));
    (Description { method: model.method, coarse, fine }, tensors.collect())
}

impl Description {
    /// The model, which is yet to be validated, and how many tensors it took.
    pub fn fill(self, file: &TensorFile<'_>, settings: Settings) -> Result<(MlpModel, usize)> {
        let coarse = self.coarse.fill("coarse", file)?;
        let fine = self.fine.map(|shape| shape.fill("fine", file)).transpose()?;
        let model = MlpModel { method: self.method, coarse, fine, settings };
        let n_tensors = 2 * model.named_layers().count();
        Ok((model, n_tensors))
    }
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

    fn fill(self, level: &str, file: &TensorFile<'_>) -> Result<Network> {
        let encoding = |Octaves { identity, min_octave, n_octaves }| Encoding { identity, min_octave, n_octaves };
        let layer = |name: &str, inputs: Inputs| -> Result<Dense> {
            let [n_hidden, n_position, n_direction] = inputs.map(usize::from);
            let (_, bias) = file.get(&format!("{level}.{name}.bias"), Dtype::F32, [None])?;
            let shape = [n_hidden + n_position + n_direction, bias.len()];
            let (_, weights) = file.get(&format!("{level}.{name}.weight"), Dtype::F32, shape.map(Some))?;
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
