//! bebeal/mipnerf-pytorch: a state dictionary in `model.pt`.

use std::path::Path;

use super::layout::{FeatureOrder, ForeignLayer, ForeignNetwork, InputOrder};
use super::state_dict::StateDict;
use super::{Checkpoint, unsupported};
use crate::error::Result;
use crate::model::{Method, MlpModel, Settings};

pub(super) const FIRST_TENSOR: &str = "density_net0.0.weight";

pub(super) fn load(path: Option<&Path>, mut tensors: StateDict) -> Result<Checkpoint<MlpModel>> {
    let prefixes = tensors.prefixes(FIRST_TENSOR);
    let [prefix] = prefixes.as_slice() else { return Err(tensors.unknown_layout()) };
    let name = |layer: &str| format!("{prefix}{layer}");
    let has_directions = tensors.contains(&name("rgb_net0.0.weight"));

    // The odd numbers of each `Sequential` are its activations.
    let mut trunk = tensors.linears(&name("density_net0"), 2)?;
    trunk.extend(tensors.linears(&name("density_net1"), 2)?);
    let layers = ForeignNetwork {
        trunk,
        density: tensors.linear(&name("final_density.0"))?,
        bottleneck: has_directions.then(|| tensors.linear(&name("rgb_net0.0"))).transpose()?,
        view: if has_directions { tensors.linears(&name("rgb_net1"), 2)? } else { Vec::new() },
        rgb: tensors.linear(&name("final_rgb.0"))?,
    };
    let position = octaves(&mut tensors, &name("positional_encoding.scales"))?;
    let direction = has_directions.then(|| octaves(&mut tensors, &name("viewdirs_encoding.scales"))).transpose()?;
    tensors.expect_all_taken(prefix)?;

    let layout = InputOrder {
        direction: FeatureOrder::SinCosRaw,
        min_position_octave: position.0,
        min_direction_octave: direction.map_or(0, |(min, _)| min),
        ..InputOrder::MIP_NERF
    };
    let coarse = layout.network(&layers)?;
    if (coarse.position.n_octaves, coarse.direction.map(|d| d.n_octaves)) != (position.1, direction.map(|(_, n)| n)) {
        return Err(unsupported("its layers do not take as many octaves as its `scales` list"));
    }
    // That program makes its view layer `num_samples` wide, so the weights load with no other count.
    let samples = layers.view.first().map(ForeignLayer::n_outputs).map(|n| n as u32);
    let model =
        MlpModel { method: Method::MipNerf, coarse, fine: None, settings: Settings { samples, ..Settings::default() } };
    Ok(Checkpoint::foreign(model, "mipnerf-pytorch", path, None, tensors.step))
}

/// The first octave of a list of scales, and their number.
fn octaves(tensors: &mut StateDict, name: &str) -> Result<(u32, u32)> {
    let scales = tensors.take(name)?.values().map_err(|error| error.at(format_args!("tensor `{name}`")))?;
    let min = scales.first().and_then(|&scale| (scale as u64).checked_ilog2()).unwrap_or(0);
    if !scales.iter().zip(min..).all(|(&scale, k)| 1_u64.checked_shl(k).is_some_and(|power| scale == power as f64)) {
        return Err(unsupported(format!("`{name}` does not list consecutive powers of two from 1 or above")));
    }
    Ok((min, scales.len() as u32))
}
