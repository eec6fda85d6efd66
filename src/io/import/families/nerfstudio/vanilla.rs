//! nerfstudio's `vanilla-nerf` and `mipnerf`, whose network and encodings differ from the papers'.

use super::parts::{self, RESAMPLING};
use super::section::Section;
use crate::error::Result;
use crate::io::import::containers::Contents;
use crate::io::import::errors::unsupported;
use crate::io::import::families::input_order::{ForeignLayer, from_hidden, misfit};
use crate::model::{
    Activation, Dense, Encoding, Footprint, Frequencies, Hierarchy, Model, Network, Radius, RayShape, Resampling,
    Spacing,
};

const DIRECTION: Frequencies = frequencies(4, 4.0);

const fn frequencies(n_octaves: u32, top_octave: f32) -> Frequencies {
    Frequencies { identity: true, min_octave: 0, n_octaves, top_octave: Some(top_octave) }
}

pub(super) fn nerf(tensors: &mut Contents, prefix: &str, settings: &Section<'_>) -> Result<Model> {
    if settings.flag("enable_temporal_distortion", false)? {
        return Err(settings.refuse("enable_temporal_distortion", "false, because it does not render dnerf"));
    }
    let networks = ["coarse", "fine"].map(|it| network(tensors, &format!("{prefix}field_{it}."), frequencies(10, 8.0)));
    let networks = networks.into_iter().collect::<Result<_>>()?;
    model("vanilla-nerf", networks, settings, Footprint::Midpoint, Resampling { keeps_earlier: true, ..RESAMPLING })
}

pub(super) fn mip_nerf(tensors: &mut Contents, prefix: &str, settings: &Section<'_>) -> Result<Model> {
    let network = network(tensors, &format!("{prefix}field."), frequencies(16, 16.0))?;
    let footprint = Footprint::Frustum { shape: RayShape::Cone, integrate: true };
    let mut model = model("mipnerf", vec![network], settings, footprint, RESAMPLING)?;
    model.rays.radius = Radius::SameArea;
    Ok(model)
}

fn model(
    family: &str,
    networks: Vec<Network>,
    settings: &Section<'_>,
    footprint: Footprint,
    resampling: Resampling,
) -> Result<Model> {
    if !settings.flag("enable_collider", true)? {
        return Err(settings.refuse("enable_collider", "true"));
    }
    let coarse = parts::level(0, settings, "num_coarse_samples")?;
    let levels = vec![coarse, parts::level(networks.len() - 1, settings, "num_importance_samples")?];
    let far = settings.part("collider_params").positive("far_plane", None)?;
    let mut model =
        parts::model(family, networks, Hierarchy { spacing: Spacing::Linear, footprint, resampling, levels }, far);
    model.activations.density = Activation::Softplus;
    Ok(model)
}

fn network(tensors: &mut Contents, prefix: &str, position: Frequencies) -> Result<Network> {
    let (mut trunk, mut width) = (Vec::new(), 0);
    for layer in tensors.linears(|index| format!("{prefix}mlp_base.layers.{index}"))? {
        let is_plain = layer.n_inputs() == width;
        trunk.push(if is_plain { from_hidden(&layer, width)? } else { encoded(&layer, width, position, 1)? });
        width = layer.n_outputs();
    }
    let density = from_hidden(&tensors.linear(&format!("{prefix}field_output_density.net"))?, width)?;
    let head = tensors.linears(|index| format!("{prefix}mlp_head.layers.{index}"))?;
    let (first, rest) = head.split_first().ok_or_else(|| unsupported(format!("`{prefix}mlp_head` is missing")))?;
    let mut colour = vec![encoded(first, width, DIRECTION, 2)?];
    for layer in rest.iter().chain([&tensors.linear(&format!("{prefix}field_heads.0.net"))?]) {
        colour.push(from_hidden(layer, colour[colour.len() - 1].n_outputs())?);
    }
    let (position, direction) = (Encoding::Frequency(position), Some(Encoding::Frequency(DIRECTION)));
    Ok(Network { position, direction, trunk, density, bottleneck: None, colour })
}

/// Permutes a layer that takes an encoding and then `n_hidden` units. `slot` is 1 for a position and 2 for a direction.
/// The stored features are the sines axis by axis, the cosines in the same order, and last the raw vector.
fn encoded(layer: &ForeignLayer, n_hidden: usize, encoding: Frequencies, slot: usize) -> Result<Dense> {
    let (n, n_features) = (encoding.n_octaves as usize, encoding.n_features());
    if layer.n_inputs() != n_features + n_hidden {
        return Err(misfit(layer, &format!("{n_features} features and {n_hidden} hidden units")));
    }
    let mut inputs = [n_hidden, 0, 0];
    inputs[slot] = n_features;
    let waves = (0..6 * n).map(|index| index % 6 * n + index / 6);
    Ok(layer.permuted(inputs, (n_features..n_features + n_hidden).chain(6 * n..n_features).chain(waves)))
}
