//! The layers after the bottleneck. The programs give them two things that our networks do not have, and both become
//! plain weights here.
//!
//! The appearance embedding (GLO) is zero at evaluation, so its effect is a constant. And a skip connection may give a
//! later layer the bottleneck and the direction again. The first layer then computes their share of that layer's sums
//! too. The share passes through the ReLUs in between unchanged, as its positive part and its negative part.

use super::network::{Mlp, does_not_fit, expect_shape};
use crate::error::Result;
use crate::io::import::errors::check_limit;
use crate::io::import::families::{FeatureOrder, ForeignLayer};
use crate::model::{Dense, MAX_WIDTH, Network};

/// A layer's weights, cut by what they multiply. Each has a row for each input.
struct Split {
    of_hidden: Vec<Vec<f32>>,
    /// The rows of the bottleneck and of the direction. There are none if the layer does not take those.
    of_inputs: Vec<Vec<f32>>,
    bias: Vec<f32>,
}

/// Gives `network` its bottleneck, its direction and its colour layers. `layers` are the view layers and the RGB layer.
pub(super) fn add(
    network: &mut Network,
    mlp: &Mlp,
    mut bottleneck: Dense,
    layers: &[ForeignLayer],
    n_glo: usize,
) -> Result<()> {
    mlp.settings.require("rgb_activation", "sigmoid")?;
    let (n_octaves, n_bottleneck) = (mlp.size("deg_view", 4)?.min(MAX_WIDTH), bottleneck.n_outputs());
    let (direction, places) = FeatureOrder::RawSinCos.features(3 + 6 * n_octaves, 0).unzip();
    let (places, appended) = (places.unwrap_or_default(), appearance(mlp, &mut bottleneck, n_glo)?);

    let mut splits = Vec::new();
    let (mut n_hidden, mut takes_inputs) = (0, true);
    for (index, layer) in layers.iter().enumerate() {
        let width = if index + 1 == layers.len() { 3 } else { mlp.size("net_width_viewdirs", 128)? };
        let n_inputs = n_bottleneck + places.len();
        expect_shape(layer, [n_hidden + if takes_inputs { n_inputs + appended.len() } else { 0 }, width])?;
        let row = |index: usize| layer.row(index).to_vec();
        let mut split =
            Split { of_hidden: (0..n_hidden).map(row).collect(), of_inputs: Vec::new(), bias: layer.bias.clone() };
        if takes_inputs {
            let inputs = (0..n_bottleneck).chain(places.iter().map(|place| n_bottleneck + place));
            split.of_inputs = inputs.map(|input| row(n_hidden + input)).collect();
            add_product(&mut split.bias, &appended, layer, n_hidden + n_inputs);
        }
        splits.push(split);
        (n_hidden, takes_inputs) = (width, mlp.skips_after("skip_layer_dir", index)?);
    }
    let premultiplier = mlp.settings.number("rgb_premultiplier")?.unwrap_or(1.0);
    let offset = mlp.settings.number("rgb_bias")?.unwrap_or(0.0);
    if let Some(Split { of_hidden, of_inputs, bias }) = splits.last_mut() {
        of_hidden.iter_mut().chain(of_inputs).flatten().for_each(|weight| *weight *= premultiplier);
        bias.iter_mut().for_each(|bias| *bias = premultiplier * *bias + offset);
    }
    check_limit(splits[0].bias.len() + n_carried(&splits[1..]), MAX_WIDTH, "outputs in a view layer and its skips")?;
    network.colour =
        (0..splits.len()).map(|index| carrying_layer(&splits[index..], index == 0, n_bottleneck)).collect();
    (network.direction, network.bottleneck) = (direction, Some(bottleneck));
    Ok(())
}

/// The units that carry the skip connections of these layers.
fn n_carried(later: &[Split]) -> usize {
    later.iter().filter(|split| !split.of_inputs.is_empty()).map(|split| 2 * split.bias.len()).sum()
}

/// Makes the first of `layers`. Its own outputs are followed by the units that it carries for the others, in their order.
fn carrying_layer(layers: &[Split], is_first: bool, n_bottleneck: usize) -> Dense {
    let (Split { of_hidden, of_inputs, bias }, later) = (&layers[0], &layers[1..]);
    let (n_own, n_outputs) = (bias.len(), bias.len() + n_carried(later));
    let padded = |own: &Vec<f32>| [&own[..], &vec![0.0; n_outputs - n_own]].concat();
    if is_first {
        let row = |input: usize| {
            let shares = later.iter().filter_map(move |split| split.of_inputs.get(input));
            let carried = shares.flat_map(|share| share.iter().copied().chain(share.iter().map(|weight| -weight)));
            of_inputs[input].iter().copied().chain(carried)
        };
        let weights = (0..of_inputs.len()).flat_map(row).collect();
        return Dense::new([n_bottleneck, 0, of_inputs.len() - n_bottleneck], weights, padded(bias));
    }
    // Each carried unit goes to one output: with its sign to one of this layer's own, or else onwards.
    let arriving = [1.0, -1.0].into_iter().filter(|_| !of_inputs.is_empty());
    let arriving = arriving.flat_map(|sign| (0..n_own).map(move |output| (output, sign)));
    let routes = arriving.chain((n_own..n_outputs).map(|output| (output, 1.0)));
    let routes =
        routes.map(|(to, sign)| Vec::from_iter((0..n_outputs).map(|output| if output == to { sign } else { 0.0 })));
    let rows = Vec::from_iter(of_hidden.iter().map(padded).chain(routes));
    Dense::new([rows.len(), 0, 0], rows.concat(), padded(bias))
}

/// Passes the embedding's zeros through its own layers. The result either scales and shifts the bottleneck, or is
/// returned, to be appended to the view layers' inputs.
fn appearance(mlp: &Mlp, bottleneck: &mut Dense, n_features: usize) -> Result<Vec<f32>> {
    check_limit(n_features, MAX_WIDTH, "features in an appearance embedding")?;
    mlp.settings.require("glo_mlp_act", "silu")?;
    let is_affine = mlp.settings.choice("glo_mode", &[("concatenate", false), ("affine", true)])? == Some(true);
    let parse = |value: serde_json::Value| serde_json::from_value::<Vec<usize>>(value).ok();
    let mut widths = mlp.settings.literal("glo_mlp_arch", "a list of widths", parse)?.unwrap_or_default();
    let n_activated = widths.len();
    widths.extend(is_affine.then_some(2 * bottleneck.n_outputs()));
    widths.retain(|_| n_features > 0);
    if mlp.glo_layers.len() != widths.len() {
        let (name, count) = (&mlp.name, mlp.glo_layers.len());
        return Err(does_not_fit(format!("`{name}` has {count} GLO layers, and its settings give {}", widths.len())));
    }
    let mut code = vec![0.0; n_features];
    for (index, (layer, width)) in mlp.glo_layers.iter().zip(widths).enumerate() {
        expect_shape(layer, [code.len(), width])?;
        let inputs = std::mem::replace(&mut code, layer.bias.clone());
        add_product(&mut code, &inputs, layer, 0);
        code.iter_mut().filter(|_| index < n_activated).for_each(|x| *x /= 1.0 + (-*x).exp());
    }
    if !is_affine || n_features == 0 {
        return Ok(code);
    }
    let pairs = code.as_chunks().0;
    bottleneck
        .weights
        .iter_mut()
        .zip(pairs.iter().cycle())
        .for_each(|(weight, [log_scale, _])| *weight *= log_scale.exp());
    bottleneck
        .bias
        .iter_mut()
        .zip(pairs)
        .for_each(|(bias, [log_scale, shift])| *bias = log_scale.exp() * *bias + shift);
    Ok(Vec::new())
}

/// Adds `inputs` times the layer's rows from `first_row` on.
fn add_product(sums: &mut [f32], inputs: &[f32], layer: &ForeignLayer, first_row: usize) {
    for (input, row) in inputs.iter().zip(first_row..) {
        sums.iter_mut().zip(layer.row(row)).for_each(|(sum, weight)| *sum += input * weight);
    }
}
