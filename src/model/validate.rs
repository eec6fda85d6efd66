//! What the renderer may assume of any model.

use super::{Dense, Encoding, Method, MlpModel, Network};
use crate::error::{Error, Result};

/// Most outputs of one layer.
pub(crate) const MAX_WIDTH: usize = 1024;
/// Most layers in the trunk, and most after the bottleneck.
pub(crate) const MAX_DEPTH: usize = 32;
/// Higher octaves would encode only the rounding of an f32 position.
const MAX_OCTAVES: u32 = 24;

impl MlpModel {
    /// Checks that the layers fit together, lie within the limits and hold finite numbers.
    pub fn validate(&self) -> Result<()> {
        if self.method == Method::HashGrid {
            return Err(malformed("it is called a hash grid, but holds none"));
        }
        for (level, network) in self.named_networks() {
            network.check_shapes().map_err(|error| error.at(format_args!("{level} network")))?;
            if (network.position, network.direction) != (self.coarse.position, self.coarse.direction) {
                return Err(malformed("the coarse and fine networks have different encodings"));
            }
        }
        self.named_layers().try_for_each(|(name, layer)| {
            check_finite(&format!("{name}.weight"), &[layer.n_inputs(), layer.n_outputs()], &layer.weights)?;
            check_finite(&format!("{name}.bias"), &[layer.n_outputs()], &layer.bias)
        })
    }

    pub(crate) fn named_networks(&self) -> impl Iterator<Item = (&'static str, &Network)> {
        [("coarse", &self.coarse)].into_iter().chain(self.fine.iter().map(|fine| ("fine", fine)))
    }

    /// Every layer, under its name in our own format.
    pub(crate) fn named_layers(&self) -> impl Iterator<Item = (String, &Dense)> {
        self.named_networks().flat_map(|(level, network)| {
            let trunk = network.trunk.iter().enumerate().map(move |(i, layer)| (format!("{level}.trunk.{i}"), layer));
            let view = network.view.iter().enumerate().map(move |(i, layer)| (format!("{level}.view.{i}"), layer));
            trunk
                .chain([(format!("{level}.density"), &network.density)])
                .chain(network.bottleneck.iter().map(move |layer| (format!("{level}.bottleneck"), layer)))
                .chain(view)
                .chain([(format!("{level}.rgb"), &network.rgb)])
        })
    }
}

impl Network {
    fn check_shapes(&self) -> Result<()> {
        let n_position = check_encoding(self.position).map_err(|error| error.at("position encoding"))?;
        let n_direction = self.direction.map_or(Ok(0), check_encoding).map_err(|e| e.at("direction encoding"))?;
        let depth = self.trunk.len().max(self.view.len());
        if depth > MAX_DEPTH {
            return Err(too_large(format!("it is {depth} layers deep and the limit is {MAX_DEPTH}")));
        }
        let Some((first, rest)) = self.trunk.split_first() else {
            return Err(malformed("it has no trunk"));
        };
        if self.bottleneck.is_some() != self.direction.is_some() || (self.direction.is_none() && !self.view.is_empty())
        {
            return Err(malformed("a bottleneck, view layers and a direction encoding must come together"));
        }

        // Whatever reads the trunk may take the position again.
        let from_trunk = |width, layer: &Dense| [width, if layer.n_position == 0 { 0 } else { n_position }, 0];
        let mut width = check_layer("trunk layer 0", first, [0, n_position, 0])?;
        for (i, layer) in rest.iter().enumerate() {
            width = check_layer(&format!("trunk layer {}", i + 1), layer, from_trunk(width, layer))?;
        }
        let n_density = check_layer("density layer", &self.density, from_trunk(width, &self.density))?;
        let mut inputs = match &self.bottleneck {
            Some(layer) => [check_layer("bottleneck", layer, from_trunk(width, layer))?, 0, n_direction],
            None => from_trunk(width, &self.rgb),
        };
        for (i, layer) in self.view.iter().enumerate() {
            inputs = [check_layer(&format!("view layer {i}"), layer, inputs)?, 0, 0];
        }
        match (n_density, check_layer("RGB layer", &self.rgb, inputs)?) {
            (1, 3) => Ok(()),
            (_, n_rgb) => Err(malformed(format!("it gives {n_density} densities and {n_rgb} colours, not 1 and 3"))),
        }
    }
}

/// Returns the number of features.
fn check_encoding(encoding: Encoding) -> Result<usize> {
    let end = encoding.min_octave.saturating_add(encoding.n_octaves);
    if end > MAX_OCTAVES {
        return Err(too_large(format!("it reaches {end} octaves and the limit is {MAX_OCTAVES}")));
    }
    match encoding.n_features() {
        0 => Err(malformed("it has no features")),
        n => Ok(n),
    }
}

/// Returns the number of outputs.
fn check_layer(name: &str, layer: &Dense, expected: [usize; 3]) -> Result<usize> {
    let (inputs, width) = ([layer.n_hidden, layer.n_position, layer.n_direction], layer.n_outputs());
    if inputs != expected {
        Err(malformed(format!("{name} takes {inputs:?} hidden, position and direction inputs, not {expected:?}")))
    } else if width > MAX_WIDTH {
        Err(too_large(format!("{name} is {width} wide and the limit is {MAX_WIDTH}")))
    } else if width == 0 || layer.weights.len() != layer.n_inputs() * width {
        Err(malformed(format!("{name} has {} weights for {width} outputs", layer.weights.len())))
    } else {
        Ok(width)
    }
}

/// Refuses the first NaN or infinity in a C-order tensor, by its index.
pub(crate) fn check_finite(name: &str, shape: &[usize], values: &[f32]) -> Result<()> {
    let Some(first) = values.iter().position(|value| !value.is_finite()) else { return Ok(()) };
    let index: Vec<_> =
        (0..shape.len()).map(|axis| first / shape[axis + 1..].iter().product::<usize>() % shape[axis]).collect();
    Err(Error::input(
        format!("tensor `{name}` holds {} at index {index:?}", values[first]),
        "training diverged or the file is damaged, so use an earlier checkpoint",
    ))
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::input(cause, "use a checkpoint of an unmodified NeRF or mip-NeRF network")
}

fn too_large(cause: String) -> Error {
    Error::input(cause, "use a smaller network")
}
