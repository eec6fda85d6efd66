//! Algebra that is done once when a model is loaded, so that no sample pays for it.
//!
//! The linear bottleneck is multiplied into the layer after it, that layer's direction rows become
//! a term computed once per ray, and units that provably cannot affect the output are removed.

use crate::error::{Error, Result};
use crate::model::{Dense, Encoding, Frequencies, Network};

/// Every width is padded with zeros to a multiple of this, so that no kernel has a ragged edge.
pub(crate) const ALIGNMENT: usize = 16;

/// An affine layer over `[hidden, encoding]`.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub n_hidden: usize,
    pub n_encoded: usize,
    /// The matrix is `[n_inputs, n_outputs]`, in row-major order.
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
}

/// The direction's contribution to a colour layer. That layer starts its sums from it, in place of its own bias.
#[derive(Debug)]
pub(crate) struct ViewTerm {
    pub encoding: Encoding,
    pub layer: Layer,
    /// The index of that colour layer.
    pub enters: usize,
}

/// A folded network: two chains of layers. In each, a ReLU follows every layer but the last.
#[derive(Debug)]
pub(crate) struct Mlp {
    pub position: Encoding,
    /// The trunk, and then the layer that gives raw density.
    pub density: Vec<Layer>,
    /// These layers lead from the trunk's output to raw RGB. A network that only places samples has none.
    pub colour: Vec<Layer>,
    pub view_term: Option<ViewTerm>,
}

/// Whether a trunk loses the units that cannot affect its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Widths {
    Pruned,
    /// All parameters of one shape then fit the same compiled kernels.
    Whole,
}

impl Mlp {
    pub fn fold(network: &Network, with_colour: bool, widths: Widths) -> Result<Self> {
        let mut density: Vec<Layer> = network.trunk.iter().chain([&network.density]).map(Layer::from).collect();
        density[network.trunk.len()].keep_outputs(&Vec::from_iter((0..network.density.n_outputs()).map(|i| i == 0)));
        let colour_layers = if with_colour { &network.colour[..] } else { &[] };
        let mut colour: Vec<Layer> = colour_layers.iter().map(Layer::from).collect();
        if let Some((linear, first)) = network.before_colour().zip(colour.first_mut()) {
            *first = Layer::from(linear).then(first);
        }
        let enters = colour_layers.iter().position(|layer| layer.n_direction > 0);
        let mut view_term = enters.zip(network.direction.clone()).map(|(enters, encoding)| {
            let (dense, without) = (&colour_layers[enters], &colour[enters]);
            let weights = dense.weights[(dense.n_hidden + dense.n_position) * dense.n_outputs()..].to_vec();
            let layer = Layer { n_hidden: 0, n_encoded: dense.n_direction, weights, bias: without.bias.clone() };
            ViewTerm { encoding, layer, enters }
        });
        // A grid's features have no bound, and training needs every model of one shape to fit the same pipelines.
        if let (Encoding::Frequency(position), Widths::Pruned) = (&network.position, widths) {
            prune_trunk(&mut density, colour.first_mut(), *position);
        }
        for layer in density.iter_mut().chain(&mut colour).chain(view_term.as_mut().map(|term| &mut term.layer)) {
            *layer = layer.padded();
            if !layer.weights.iter().chain(&layer.bias).all(|value| value.is_finite()) {
                return Err(Error::input("the weights are so large that they overflow", "use an earlier checkpoint"));
            }
        }
        Ok(Self { position: network.position.clone(), density, colour, view_term })
    }

    /// Whether the colour layer with this index starts from the view term.
    pub fn takes_view_term(&self, index: usize) -> bool {
        self.view_term.as_ref().is_some_and(|term| term.enters == index)
    }

    pub fn colour_reads_encoding(&self) -> bool {
        self.colour.iter().any(|layer| layer.n_encoded > 0)
    }

    /// The padded width of the position's encoding.
    pub fn n_encoded(&self) -> usize {
        self.density[0].n_encoded
    }

    pub fn max_width(&self) -> usize {
        self.density.iter().chain(&self.colour).map(Layer::n_outputs).max().unwrap_or(0)
    }

    pub fn n_view_terms(&self) -> usize {
        self.view_term.as_ref().map_or(0, |term| term.layer.n_outputs())
    }

    /// Gives raw density and colour by the naive formula in f64. Every kernel is checked against this.
    pub fn reference(&self, encoded: &[f32], view_term: &[f32]) -> [f64; 4] {
        let run = |layer: &Layer, bias: &[f32], hidden: &[f64]| {
            layer.apply(bias, hidden.iter().map(|x| x.max(0.0)).chain(encoded.iter().map(|&x| x.into())))
        };
        let (trunk, head) = self.density.split_at(self.density.len() - 1);
        let features = trunk.iter().fold(Vec::new(), |hidden, layer| run(layer, &layer.bias, &hidden));
        let density = run(&head[0], &head[0].bias, &features)[0];
        if self.colour.is_empty() {
            return [density, 0.0, 0.0, 0.0];
        }
        let rgb = self.colour.iter().enumerate().fold(features, |hidden, (index, layer)| {
            run(layer, if self.takes_view_term(index) { view_term } else { &layer.bias }, &hidden)
        });
        [density, rgb[0], rgb[1], rgb[2]]
    }
}

impl Layer {
    pub fn n_inputs(&self) -> usize {
        self.n_hidden + self.n_encoded
    }

    pub fn n_outputs(&self) -> usize {
        self.bias.len()
    }

    /// Each row holds the weights of one input.
    pub fn rows(&self) -> impl Iterator<Item = &[f32]> {
        self.weights.chunks_exact(self.n_outputs())
    }

    /// Counts the operations of one sample through `chain`. All but four outputs of its last layer are padding.
    pub fn flops(chain: &[Self]) -> usize {
        let Some((last, rest)) = chain.split_last() else { return 0 };
        2 * (4 * last.n_inputs() + rest.iter().map(|layer| layer.weights.len()).sum::<usize>())
    }

    /// The one layer that equals this one followed by `next`, with no activation between them.
    pub fn then(&self, next: &Self) -> Self {
        let through = |inputs: &[f32], start: &[f32]| -> Vec<f32> {
            next.apply(start, inputs.iter().map(|&x| x.into())).into_iter().map(|sum| sum as f32).collect()
        };
        let zeros = vec![0.0; next.n_outputs()];
        let weights = self.rows().flat_map(|row| through(row, &zeros)).collect();
        Self { weights, bias: through(&self.bias, &next.bias), ..*self }
    }

    /// The naive product in f64, added to `start`.
    pub(super) fn apply(&self, start: &[f32], inputs: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums: Vec<f64> = start.iter().map(|&x| x.into()).collect();
        for (input, row) in inputs.zip(self.rows()).filter(|&(input, _)| input != 0.0) {
            sums.iter_mut().zip(row).for_each(|(sum, &weight)| *sum += input * f64::from(weight));
        }
        sums
    }

    fn padded(&self) -> Self {
        let [n_hidden, n_encoded, n_outputs] =
            [self.n_hidden, self.n_encoded, self.n_outputs()].map(|n| n.next_multiple_of(ALIGNMENT));
        let mut weights = vec![0.0; (n_hidden + n_encoded) * n_outputs];
        for (input, row) in self.rows().enumerate() {
            let input = if input < self.n_hidden { input } else { input - self.n_hidden + n_hidden };
            weights[input * n_outputs..][..row.len()].copy_from_slice(row);
        }
        let mut bias = self.bias.clone();
        bias.resize(n_outputs, 0.0);
        Self { n_hidden, n_encoded, weights, bias }
    }

    fn keep_outputs(&mut self, keep: &[bool]) {
        let mut flags = keep.iter().cycle();
        self.weights.retain(|_| flags.next() == Some(&true));
        self.bias.retain(|_| flags.next() == Some(&true));
    }

    fn keep_hidden_inputs(&mut self, keep: &[bool]) {
        let kept = self.rows().enumerate().filter(|&(input, _)| keep.get(input) != Some(&false));
        self.weights = kept.flat_map(|(_, row)| row).copied().collect();
        self.n_hidden = keep.iter().filter(|&&kept| kept).count();
    }
}

impl From<&Dense> for Layer {
    /// Leaves out the direction's rows, which come last.
    fn from(dense: &Dense) -> Self {
        let weights = dense.weights[..(dense.n_hidden + dense.n_position) * dense.n_outputs()].to_vec();
        Self { n_hidden: dense.n_hidden, n_encoded: dense.n_position, weights, bias: dense.bias.clone() }
    }
}

/// Removes trunk units that nothing reads, or whose input cannot be positive anywhere.
fn prune_trunk(density: &mut [Layer], mut first_colour: Option<&mut Layer>, position: Frequencies) {
    let n_raw = 3 * usize::from(position.identity);
    let mut bounds: Vec<f64> = Vec::new();
    for index in 1..density.len() {
        let (before, after) = density.split_at_mut(index);
        let layer = &mut before[index - 1];
        let mut next_bounds: Vec<f64> = layer.bias.iter().map(|&x| x.into()).collect();
        for (input, row) in layer.rows().enumerate() {
            for (bound, &weight) in next_bounds.iter_mut().zip(row) {
                *bound += match input.checked_sub(layer.n_hidden) {
                    None if weight > 0.0 => f64::from(weight) * bounds[input],
                    Some(feature) if feature >= n_raw => f64::from(weight.abs()),
                    Some(_) if weight != 0.0 => f64::INFINITY,
                    _ => 0.0,
                };
            }
        }

        let colour = if after.len() == 1 { first_colour.take() } else { None };
        let mut readers: Vec<&mut Layer> = [&mut after[0]].into_iter().chain(colour).collect();
        let is_read = |unit: usize| {
            readers.iter().any(|reader| reader.rows().nth(unit).is_some_and(|row| row.iter().any(|&w| w != 0.0)))
        };
        // One unit always stays, so that no layer is empty.
        let keep: Vec<bool> =
            next_bounds.iter().enumerate().map(|(unit, &top)| unit == 0 || (top > 0.0 && is_read(unit))).collect();
        layer.keep_outputs(&keep);
        readers.iter_mut().for_each(|reader| reader.keep_hidden_inputs(&keep));
        bounds = next_bounds.iter().zip(&keep).filter(|(_, kept)| **kept).map(|(top, _)| top.max(0.0)).collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::field::synthetic::{self, NetworkShape};
    use crate::random::Random;

    /// The network as its own program evaluates it.
    fn unfolded(network: &Network, position: &[f32], direction: &[f32]) -> Vec<f32> {
        let run = |dense: &Dense, hidden: &[f32]| -> Vec<f32> {
            let inputs = [hidden, &position[..dense.n_position], &direction[..dense.n_direction]].concat();
            let dot = |j: usize| {
                inputs.iter().enumerate().map(|(i, x)| x * dense.weights[i * dense.n_outputs() + j]).sum::<f32>()
            };
            (0..dense.n_outputs()).map(|j| dense.bias[j] + dot(j)).collect()
        };
        let relu = |hidden: Vec<f32>, dense: &Dense| run(dense, &hidden).iter().map(|x| x.max(0.0)).collect();
        let features = network.trunk.iter().fold(vec![], relu);
        let hidden = network.before_colour().map_or(features.clone(), |dense| run(dense, &features));
        let (rgb, view) = network.colour.split_last().unwrap();
        [&run(&network.density, &features)[..1], &run(rgb, &view.iter().fold(hidden, relu))].concat()
    }

    fn assert_same_function(network: &Network, mlp: &Mlp) {
        let mut random = Random::new(1);
        for _ in 0..20 {
            let mut position = random.signed(network.position.n_features());
            position.resize(mlp.n_encoded(), 0.0);
            let direction = random.signed(network.direction.as_ref().map_or(0, Encoding::n_features));
            let mut term = vec![];
            if let Some(ViewTerm { layer, .. }) = &mlp.view_term {
                term = layer.bias.clone();
                for (x, row) in direction.iter().zip(layer.rows()) {
                    term.iter_mut().zip(row).for_each(|(sum, weight)| *sum += x * weight);
                }
            }
            for (got, want) in mlp.reference(&position, &term).iter().zip(unfolded(network, &position, &direction)) {
                assert!((got - f64::from(want)).abs() < 1e-4, "{got} != {want}");
            }
        }
    }

    #[test]
    fn folding_keeps_the_function_for_every_shape() {
        for shape in NetworkShape::ODD {
            let network = synthetic::network(shape, 7);
            assert_same_function(&network, &Mlp::fold(&network, true, Widths::Pruned).unwrap());
        }
    }

    #[test]
    fn dead_and_unread_units_are_removed() {
        let mut network = synthetic::network(NetworkShape { width: 48, ..NetworkShape::ODD[0] }, 3);
        // The raw position has no bound, so nothing that it reaches is provably dead.
        network.trunk[0].weights[..3 * 48].fill(0.0);
        network.trunk[1].bias[4..24].fill(-1e4);
        network.trunk[2].weights[30 * 48..46 * 48].fill(0.0);
        let mlp = Mlp::fold(&network, true, Widths::Pruned).unwrap();
        assert_eq!(mlp.density[1].n_outputs(), 16);
        assert_same_function(&network, &mlp);
    }
}
