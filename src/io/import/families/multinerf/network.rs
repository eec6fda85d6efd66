//! The MLP that both programs have, as one of our networks.

use super::{colour, refusals};
use crate::error::{Error, Result};
use crate::io::import::config::bindings::Bindings;
use crate::io::import::containers::Contents;
use crate::io::import::families::ForeignLayer;
use crate::model::{Activation, Activations, Dense, Encoding, Network};

/// Zip-NeRF's intervals can be so short that the usual limit on an exponential density would let light through.
const MAX_EXPONENT: f32 = 60.0;

/// One `MLP` of the program: its settings and its tensors.
pub(super) struct Mlp {
    pub settings: Bindings,
    pub name: String,
    /// Flax numbers these as they are made: trunk, density, bottleneck, view layers, RGB.
    pub layers: Vec<ForeignLayer>,
    pub glo_layers: Vec<ForeignLayer>,
}

/// An encoding, and how the program's features follow from ours.
pub(super) struct Inputs {
    pub encoding: Encoding,
    /// For each of our features, the index of the program's feature and the factor by which that is larger. It is `None`
    /// if the program has no such feature.
    pub places: Vec<Option<(usize, f32)>>,
}

impl Mlp {
    pub fn take(tensors: &mut Contents, prefix: &str, name: &str, settings: Bindings) -> Result<Self> {
        refusals::check(&settings, refusals::MLP)?;
        settings.require("net_activation", "relu")?;
        let mut take =
            |kind: &str| tensors.denses(|i| ["kernel", "bias"].map(|end| format!("{prefix}{name}/{kind}_{i}/{end}")));
        Ok(Self { layers: take("Dense")?, glo_layers: take("GLO_MLP")?, name: name.into(), settings })
    }

    pub fn size(&self, key: &str, default: u32) -> Result<usize> {
        Ok(self.settings.count(key)?.unwrap_or(default) as usize)
    }

    /// Whether the layer after this one takes the stack's input again.
    pub fn skips_after(&self, key: &str, index: usize) -> Result<bool> {
        Ok(index > 0 && index.is_multiple_of(self.size(key, 4)?))
    }

    pub fn contracts(&self) -> Result<bool> {
        Ok(self.settings.choice("warp_fn", &[("None", false), ("contract", true)])? == Some(true))
    }

    pub fn activations(&self) -> Result<Activations> {
        let (relu, softplus, exp) = (Activation::Relu, Activation::Softplus, Activation::Exp);
        let choices = [("relu", relu), ("softplus", softplus), ("safe_exp", exp), ("exp", exp)];
        Ok(Activations {
            density: self.settings.choice("density_activation", &choices)?.unwrap_or(softplus),
            density_bias: self.settings.number("density_bias")?.unwrap_or(-1.0),
            rgb_padding: self.settings.number("rgb_padding")?.unwrap_or(0.001),
            max_exponent: Some(MAX_EXPONENT),
        })
    }

    /// A model has one warp and one activation for all its networks, which it takes from the last.
    pub fn expect_same<T: PartialEq>(&self, last: &Self, key: &str, read: impl Fn(&Self) -> Result<T>) -> Result<()> {
        if read(self)? == read(last)? {
            return Ok(());
        }
        let cause =
            format!("`{}` and `{}` differ in their `{key}`, which raybatch cannot render", self.name, last.name);
        Err(Error::input(cause, "use the program's own eval.py"))
    }

    /// `last` is the MLP that gives the picture. `n_glo_features` is `None` for a network that only places samples.
    pub fn network(&self, inputs: Inputs, last: &Self, n_glo_features: Option<usize>) -> Result<Network> {
        self.expect_same(last, "warp_fn", Self::contracts)?;
        self.expect_same(last, "density_activation", |mlp| Ok(mlp.activations()?.density))?;
        let (depth, width) = (self.size("net_depth", 8)?, self.size("net_width", 256)?);
        let has_colour = self.settings.flag("disable_rgb")? != Some(true);
        let n_layers = depth + 1 + if has_colour { self.size("net_depth_viewdirs", 1)? + 2 } else { 0 };
        if self.layers.len() != n_layers {
            return Err(does_not_fit(format!(
                "`{}` has {} layers, and its settings give {n_layers}",
                self.name,
                self.layers.len()
            )));
        }

        let mut trunk = Vec::new();
        let (mut n_hidden, mut takes_position) = (0, true);
        for (index, layer) in self.layers[..depth].iter().enumerate() {
            trunk.push(inputs.layer(layer, n_hidden, takes_position, width)?);
            (n_hidden, takes_position) = (width, self.skips_after("skip_layer", index)?);
        }
        let mut density = inputs.layer(&self.layers[depth], n_hidden, takes_position, 1)?;
        density.bias[0] += self.activations()?.density_bias - last.activations()?.density_bias;
        let position = inputs.encoding.clone();
        let mut network = Network { position, direction: None, trunk, density, bottleneck: None, colour: Vec::new() };
        if let Some(n_glo_features) = n_glo_features.filter(|_| has_colour) {
            let width = self.size("bottleneck_width", 256)?;
            let bottleneck = inputs.layer(&self.layers[depth + 1], n_hidden, takes_position, width)?;
            colour::add(&mut network, self, bottleneck, &self.layers[depth + 2..], n_glo_features)?;
        }
        Ok(network)
    }
}

impl Inputs {
    /// Makes the layer that takes `n_hidden` units, and after them perhaps the position.
    fn layer(&self, layer: &ForeignLayer, n_hidden: usize, takes_position: bool, n_outputs: usize) -> Result<Dense> {
        let places = if takes_position { &self.places[..] } else { &[] };
        expect_shape(layer, [n_hidden + places.iter().flatten().count(), n_outputs])?;
        let mut weights = layer.weights[..n_hidden * n_outputs].to_vec();
        for place in places {
            let (row, factor) = place.map_or((0, 0.0), |(index, factor)| (n_hidden + index, factor));
            weights.extend(layer.row(row).iter().map(|weight| factor * weight));
        }
        Ok(Dense::new([n_hidden, places.len(), 0], weights, layer.bias.clone()))
    }
}

pub(super) fn expect_shape(layer: &ForeignLayer, [n_inputs, n_outputs]: [usize; 2]) -> Result<()> {
    match [layer.n_inputs(), layer.n_outputs()] {
        own if own == [n_inputs, n_outputs] => Ok(()),
        [inputs, outputs] => Err(does_not_fit(format!(
            "`{}` has {inputs} inputs and {outputs} outputs, and the settings give {n_inputs} and {n_outputs}",
            layer.name
        ))),
    }
}

pub(super) fn does_not_fit(cause: String) -> Error {
    Error::input(cause, "check that the config.gin is this run's")
}
