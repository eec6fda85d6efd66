//! bebeal/mipnerf-pytorch: a state dictionary in `model.pt`.

use std::ops::Range;

use super::{Contents, FeatureOrder, ForeignNetwork, InputOrder, Source, unsupported};
use crate::error::Result;
use crate::model::{Encoding, Model, Settings};

pub(super) const FIRST_TENSOR: &str = "density_net0.0.weight";

pub(super) fn read(Source { contents: tensors, .. }: &mut Source) -> Result<Model> {
    let prefix = &tensors.only_prefix(FIRST_TENSOR)?;
    let name = |layer: &str| format!("{prefix}{layer}");
    let has_directions = tensors.contains(&name("rgb_net0.0.weight"));

    // The odd numbers of each `Sequential` are its activations.
    let sequential = |module| move |index: usize| format!("{prefix}{module}.{}", 2 * index);
    let mut trunk = tensors.linears(sequential("density_net0"))?;
    trunk.extend(tensors.linears(sequential("density_net1"))?);
    let layers = ForeignNetwork {
        trunk,
        density: tensors.linear(&name("final_density.0"))?,
        bottleneck: has_directions.then(|| tensors.linear(&name("rgb_net0.0"))).transpose()?,
        view: if has_directions { tensors.linears(sequential("rgb_net1"))? } else { Vec::new() },
        rgb: tensors.linear(&name("final_rgb.0"))?,
    };
    let position = octaves(tensors, &name("positional_encoding.scales"))?;
    let direction = has_directions.then(|| octaves(tensors, &name("viewdirs_encoding.scales"))).transpose()?;
    tensors.expect_all_taken(prefix)?;

    let layout = InputOrder {
        direction: FeatureOrder::SinCosRaw,
        min_position_octave: position.start,
        min_direction_octave: direction.as_ref().map_or(0, |octaves| octaves.start),
        ..InputOrder::MIP_NERF
    };
    let network = layout.network(&layers)?;
    if (network.position.octaves(), network.direction.as_ref().map(Encoding::octaves)) != (position, direction) {
        return Err(unsupported("its layers do not take as many octaves as its `scales` list"));
    }
    // That program makes its view layer `num_samples` wide, so the weights load with no other count.
    let samples = layers.view.first().map(|layer| layer.n_outputs() as u32);
    Ok(Model { stated: Settings { samples, ..Settings::default() }, ..Model::mip_nerf(vec![network]) })
}

/// Reads the octaves from a list of scales.
fn octaves(tensors: &mut Contents, name: &str) -> Result<Range<u32>> {
    let scales = tensors.take(name)?.values().map_err(|error| error.at(format_args!("tensor `{name}`")))?;
    let min = scales.first().and_then(|&scale| (scale as u64).checked_ilog2()).unwrap_or(0);
    if !scales.iter().zip(min..).all(|(&scale, k)| 1_u64.checked_shl(k).is_some_and(|power| scale == power as f64)) {
        return Err(unsupported(format!("`{name}` does not list consecutive powers of two from 1 or above")));
    }
    Ok(min..min + scales.len() as u32)
}
