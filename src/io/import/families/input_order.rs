//! Permutes a program's weights from its own order of inputs to that of [`Network`].

use std::ops::Range;

use super::unsupported;
use crate::error::{Error, Result};
use crate::model::field::Layer;
use crate::model::{Dense, Encoding, Frequencies, Network};

/// An affine layer whose inputs are still in its program's order.
pub(crate) struct ForeignLayer {
    /// The name of the weights in the file.
    pub name: String,
    /// The matrix is `[n_inputs, n_outputs]`, in row-major order, and is never empty.
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
}

impl ForeignLayer {
    pub fn n_inputs(&self) -> usize {
        self.weights.len() / self.n_outputs()
    }

    pub fn n_outputs(&self) -> usize {
        self.bias.len()
    }

    /// The weights of one input.
    pub fn row(&self, input: usize) -> &[f32] {
        &self.weights[input * self.n_outputs()..][..self.n_outputs()]
    }

    /// The one layer that equals this one followed by `next`, with no activation between them.
    pub fn then(&self, next: &Self) -> Result<Self> {
        let [first, second] = [self.after(self.n_inputs())?, next.after(self.n_outputs())?];
        let Layer { weights, bias, .. } = Layer::from(&first).then(&Layer::from(&second));
        Ok(Self { name: self.name.clone(), weights, bias })
    }

    fn outputs(&self, range: Range<usize>) -> Self {
        let weights = self.weights.chunks(self.n_outputs()).flat_map(|row| &row[range.clone()]).copied().collect();
        Self { name: self.name.clone(), weights, bias: self.bias[range].to_vec() }
    }

    /// Makes the layer that takes hidden units and then an encoding. `inputs` counts the units, the position's features
    /// and the direction's. `places` gives each canonical feature's place within this layer's encoding.
    fn permuted(&self, inputs @ [n_hidden, ..]: [usize; 3], places: &[usize], is_encoding_first: bool) -> Dense {
        let (hidden_start, start) = if is_encoding_first { (places.len(), 0) } else { (0, n_hidden) };
        let rows = (hidden_start..hidden_start + n_hidden).chain(places.iter().map(|place| start + place));
        let weights = rows.flat_map(|row| self.row(row));
        Dense::new(inputs, weights.copied().collect(), self.bias.clone())
    }

    /// Makes the layer that takes only hidden units.
    fn after(&self, n_hidden: usize) -> Result<Dense> {
        if self.n_inputs() != n_hidden {
            return Err(self.wrong_inputs(&format!("the {n_hidden} outputs of the layer before it")));
        }
        Ok(self.permuted([n_hidden, 0, 0], &[], false))
    }

    fn wrong_inputs(&self, expected: &str) -> Error {
        unsupported(format!("`{}` takes {} inputs, which cannot be {expected}", self.name, self.n_inputs()))
    }
}

/// The layers of one network, by role.
pub(crate) struct ForeignNetwork {
    pub trunk: Vec<ForeignLayer>,
    pub density: ForeignLayer,
    pub bottleneck: Option<ForeignLayer>,
    pub view: Vec<ForeignLayer>,
    pub rgb: ForeignLayer,
}

impl ForeignNetwork {
    /// In a NeRF without view directions, one layer gives RGB, density and perhaps an unused fifth output.
    pub fn with_joint_output(trunk: Vec<ForeignLayer>, output: &ForeignLayer) -> Result<Self> {
        if !matches!(output.n_outputs(), 4 | 5) {
            return Err(unsupported(format!("`{}` has {} outputs, not 4 or 5", output.name, output.n_outputs())));
        }
        Ok(Self { trunk, density: output.outputs(3..4), bottleneck: None, view: Vec::new(), rgb: output.outputs(0..3) })
    }
}

/// How a program orders an encoding's features.
#[derive(Clone, Copy)]
pub(crate) enum FeatureOrder {
    /// The raw vector, then sines and cosines octave by octave: the canonical order.
    Interleaved,
    /// All the sines, then all the cosines.
    SinCos,
    RawSinCos,
    SinCosRaw,
    /// The sines axis by axis, the cosines in the same order, and last the raw vector.
    ByAxis,
}

impl FeatureOrder {
    /// The encoding with `n` features, and each canonical feature's place among them.
    pub fn features(self, n: usize, min_octave: u32) -> Option<(Encoding, Vec<usize>)> {
        let identity = !matches!(self, Self::SinCos);
        let n_waves = n.checked_sub(3 * usize::from(identity)).filter(|n| n.is_multiple_of(6))?;
        let waves = (0..n_waves).map(|i| i / 6 * 3 + i % 3 + if i % 6 < 3 { 0 } else { n_waves / 2 });
        let places = match self {
            Self::Interleaved => (0..n).collect(),
            Self::SinCos => waves.collect(),
            Self::RawSinCos => (0..3).chain(waves.map(|place| 3 + place)).collect(),
            Self::SinCosRaw => (n_waves..n).chain(waves).collect(),
            Self::ByAxis => (n_waves..n).chain((0..n_waves).map(|i| i % 6 * (n_waves / 6) + i / 6)).collect(),
        };
        let n_octaves = (n_waves / 6).try_into().ok()?;
        Some((Encoding::Frequency(Frequencies { identity, min_octave, n_octaves, top_octave: None }), places))
    }
}

/// The order of a program's inputs, which the shapes of its tensors do not show.
#[derive(Clone, Copy)]
pub(crate) struct InputOrder {
    pub position: FeatureOrder,
    pub direction: FeatureOrder,
    pub min_position_octave: u32,
    pub min_direction_octave: u32,
    /// Whether a skip layer takes `[position, hidden]` rather than `[hidden, position]`.
    pub position_first: bool,
    /// Whether the first view layer takes `[direction, hidden]` rather than `[hidden, direction]`.
    pub direction_first: bool,
}

impl InputOrder {
    pub const NERF: Self = Self {
        position: FeatureOrder::Interleaved,
        direction: FeatureOrder::Interleaved,
        min_position_octave: 0,
        min_direction_octave: 0,
        position_first: true,
        direction_first: false,
    };

    pub const MIP_NERF: Self = Self {
        position: FeatureOrder::SinCos,
        direction: FeatureOrder::RawSinCos,
        position_first: false,
        ..Self::NERF
    };

    /// Finds the encodings and skips from how many inputs each layer has.
    pub fn network(self, layers: &ForeignNetwork) -> Result<Network> {
        let first = layers.trunk.first().ok_or_else(|| unsupported("its network has no trunk"))?;
        let (position, position_rows) = (self.position.features(first.n_inputs(), self.min_position_octave))
            .ok_or_else(|| first.wrong_inputs("an encoded position"))?;
        let from_trunk = |layer: &ForeignLayer, n_hidden: usize| match position_rows.len() {
            n if layer.n_inputs() == n_hidden + n => {
                Ok(layer.permuted([n_hidden, n, 0], &position_rows, self.position_first))
            }
            _ => layer.after(n_hidden),
        };

        let (mut trunk, mut width) = (Vec::new(), 0);
        for layer in &layers.trunk {
            trunk.push(from_trunk(layer, width)?);
            width = layer.n_outputs();
        }
        let density = from_trunk(&layers.density, width)?;
        let bottleneck = layers.bottleneck.as_ref().map(|layer| from_trunk(layer, width)).transpose()?;
        if bottleneck.is_none() && layers.view.is_empty() {
            let colour = vec![from_trunk(&layers.rgb, width)?];
            return Ok(Network { position, direction: None, trunk, density, bottleneck, colour });
        }

        let (entry, n_hidden) =
            (layers.view.first().unwrap_or(&layers.rgb), bottleneck.as_ref().map_or(width, Dense::n_outputs));
        let (direction, rows) = (entry.n_inputs().checked_sub(n_hidden))
            .and_then(|n| self.direction.features(n, self.min_direction_octave))
            .ok_or_else(|| entry.wrong_inputs(&format!("{n_hidden} hidden units and an encoded direction")))?;
        let mut colour = vec![entry.permuted([n_hidden, 0, rows.len()], &rows, self.direction_first)];
        for layer in layers.view.iter().chain([&layers.rgb]).skip(1) {
            colour.push(layer.after(colour[colour.len() - 1].n_outputs())?);
        }
        Ok(Network { position, direction: Some(direction), trunk, density, bottleneck, colour })
    }
}
