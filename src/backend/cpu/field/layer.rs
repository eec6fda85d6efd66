//! A layer laid out for one kernel and one precision.

use super::integer::{self, Inputs, IntegerLayer, Method};
use super::mlp::{FloatLayer, Product};
use crate::backend::{Kernel, Precision};
use crate::model::field::Layer;

/// In integers, the encoded inputs and the hidden ones are multiplied in turn, because their scales and types differ.
pub(crate) struct PackedLayer(Vec<Part>);

enum Part {
    Float(FloatLayer),
    Integer(IntegerLayer),
}

impl PackedLayer {
    pub fn bytes(layer: &Layer, kernel: Kernel, precision: Precision) -> usize {
        let bytes = |(part, method): (Layer, Option<Method>)| {
            method.map_or(FloatLayer::bytes(&part), |method| IntegerLayer::bytes(&part, method))
        };
        parts(layer, kernel, precision).into_iter().map(bytes).sum()
    }

    pub fn new(layer: &Layer, kernel: Kernel, precision: Precision) -> Self {
        let pack = |(index, (part, method)): (usize, (Layer, Option<Method>))| match method {
            Some(method) => Part::Integer(IntegerLayer::new(&part, method, index > 0)),
            None => Part::Float(FloatLayer::new(&part, kernel.in_f32())),
        };
        Self(parts(layer, kernel, precision).into_iter().enumerate().map(pack).collect())
    }

    pub fn apply(&self, Product { n_rows, hidden, encoded, row_bias, relu, output }: Product<'_>, inputs: &mut Inputs) {
        for (index, part) in self.0.iter().enumerate() {
            let product =
                Product { n_rows, hidden, encoded, row_bias, relu: relu && index + 1 == self.0.len(), output };
            match part {
                Part::Float(layer) => layer.apply(product),
                Part::Integer(layer) => layer.apply(product, inputs),
            }
        }
    }
}

/// An encoding is never rounded to int8, because that would move the samples.
fn parts(layer: &Layer, kernel: Kernel, precision: Precision) -> Vec<(Layer, Option<Method>)> {
    let Some(method) = integer::method(kernel, precision) else { return vec![(layer.clone(), None)] };
    let (hidden, encoded) = layer.weights.split_at(layer.n_hidden * layer.n_outputs());
    let encoded = Layer { n_hidden: 0, weights: encoded.to_vec(), ..layer.clone() };
    let hidden = Layer { n_encoded: 0, weights: hidden.to_vec(), ..layer.clone() };
    let parts = [(encoded, integer::method(kernel, Precision::I16)), (hidden, Some(method))];
    parts.into_iter().filter(|(part, _)| part.n_inputs() > 0).collect()
}
