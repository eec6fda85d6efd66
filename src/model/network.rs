//! The multilayer perceptron. Importers permute every program's weights to the one order of inputs that is used here.

use serde::{Deserialize, Serialize};

use super::{Activation, Encoding, is_default};

/// An affine layer over `[hidden, position, direction]`. Each of the last two is a whole encoding, or absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dense {
    pub n_hidden: usize,
    pub n_position: usize,
    pub n_direction: usize,
    /// The matrix is `[n_inputs, n_outputs]`, in row-major order.
    #[serde(skip)]
    pub weights: Vec<f32>,
    #[serde(skip)]
    pub bias: Vec<f32>,
}

impl Dense {
    pub fn new([n_hidden, n_position, n_direction]: [usize; 3], weights: Vec<f32>, bias: Vec<f32>) -> Self {
        Self { n_hidden, n_position, n_direction, weights, bias }
    }

    pub fn n_inputs(&self) -> usize {
        self.n_hidden + self.n_position + self.n_direction
    }

    pub fn n_outputs(&self) -> usize {
        self.bias.len()
    }
}

/// A network from an encoded position and direction to raw density and colour.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Network {
    pub position: Encoding,
    /// There is none when colour does not depend on the view direction.
    pub direction: Option<Encoding>,
    /// A ReLU follows each of these layers. The first takes only the position, and skip layers take it again.
    pub trunk: Vec<Dense>,
    /// This linear layer reads the trunk, and its first output is raw density.
    pub density: Dense,
    /// This linear layer reads the trunk too.
    pub bottleneck: Option<Dense>,
    /// These layers end in raw RGB, with a ReLU between each two, and one of them takes the direction. A network that
    /// only places samples may have none.
    pub colour: Vec<Dense>,
}

impl Network {
    /// The linear layer whose outputs the colour layers read. If there is none, they read the trunk.
    pub fn before_colour(&self) -> Option<&Dense> {
        self.bottleneck.as_ref().or((self.density.n_outputs() > 1).then_some(&self.density))
    }

    pub fn named_layers(&self) -> impl Iterator<Item = (String, &Dense)> {
        let trunk = self.trunk.iter().enumerate().map(|(index, layer)| (format!("trunk.{index}"), layer));
        let colour = self.colour.iter().enumerate().map(|(index, layer)| (format!("colour.{index}"), layer));
        let bottleneck = self.bottleneck.iter().map(|layer| ("bottleneck".into(), layer));
        trunk.chain([("density".into(), &self.density)]).chain(bottleneck).chain(colour)
    }

    /// The layers, in the order of [`named_layers`](Self::named_layers).
    pub fn layers_mut(&mut self) -> impl Iterator<Item = &mut Dense> {
        self.trunk.iter_mut().chain([&mut self.density]).chain(&mut self.bottleneck).chain(&mut self.colour)
    }
}

/// How the networks' raw outputs become density and colour. `shaders/field/activations.wgsl` does the same.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Activations {
    pub density: Activation,
    pub density_bias: f32,
    pub rgb_padding: f32,
    /// This takes the place of [`MAX_EXPONENT`](Self::MAX_EXPONENT) in a model whose steps can be far shorter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_exponent: Option<f32>,
}

impl Activations {
    /// An exponential density stops growing here, where any step is opaque.
    pub const MAX_EXPONENT: f32 = 15.0;

    #[inline]
    pub fn max_exponent(&self) -> f32 {
        self.max_exponent.unwrap_or(Self::MAX_EXPONENT)
    }

    #[inline]
    pub fn density(&self, raw: f32) -> f32 {
        let x = raw + self.density_bias;
        match self.density {
            Activation::Relu => x.max(0.0),
            Activation::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Activation::Exp => x.min(self.max_exponent()).exp(),
        }
    }

    /// The derivative of [`density`](Self::density).
    pub fn density_slope(&self, raw: f32) -> f32 {
        let x = raw + self.density_bias;
        match self.density {
            Activation::Relu => f32::from(x > 0.0),
            Activation::Softplus => 1.0 / (1.0 + (-x).exp()),
            Activation::Exp if x < self.max_exponent() => x.exp(),
            Activation::Exp => 0.0,
        }
    }

    /// The raw output that gives this positive density.
    pub fn raw_density(&self, density: f32) -> f32 {
        let x = match self.density {
            Activation::Relu => density,
            Activation::Softplus => density + (-(-density).exp_m1()).ln(),
            Activation::Exp => density.ln(),
        };
        x - self.density_bias
    }

    #[inline]
    pub fn colour(&self, raw: f32) -> f32 {
        (1.0 + 2.0 * self.rgb_padding) / (1.0 + (-raw).exp()) - self.rgb_padding
    }
}
