//! nerfstudio's `vanilla-nerf` and `mipnerf`, whose network and encodings differ from the papers'.

use super::parts::{self, RESAMPLING};
use super::section::Section;
use crate::error::Result;
use crate::io::import::families::{Contents, FeatureOrder, ForeignNetwork, InputOrder, unsupported};
use crate::model::{
    Activation, Encoding, Footprint, Frequencies, Hierarchy, Model, Network, Radius, RayShape, Resampling, Spacing,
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
    let mut model = parts::model(
        family,
        networks,
        Hierarchy { spacing: Spacing::Linear, footprint, resampling, levels, proposal: None },
        far,
    );
    model.activations.density = Activation::Softplus;
    Ok(model)
}

fn network(tensors: &mut Contents, prefix: &str, position: Frequencies) -> Result<Network> {
    let layers = ForeignNetwork {
        trunk: tensors.linears(|index| format!("{prefix}mlp_base.layers.{index}"))?,
        density: tensors.linear(&format!("{prefix}field_output_density.net"))?,
        bottleneck: None,
        view: tensors.linears(|index| format!("{prefix}mlp_head.layers.{index}"))?,
        rgb: tensors.linear(&format!("{prefix}field_heads.0.net"))?,
    };
    let by_axis = FeatureOrder::ByAxis;
    let order = InputOrder { position: by_axis, direction: by_axis, direction_first: true, ..InputOrder::NERF };
    let network = order.network(&layers)?;
    let n_features = [&network.trunk[0], &network.colour[0]].map(|layer| [layer.n_position, layer.n_direction]);
    if n_features != [[position.n_features(), 0], [0, DIRECTION.n_features()]] {
        return Err(unsupported(format!(
            "`{prefix}mlp_base` or `{prefix}mlp_head` has another encoding than nerfstudio's"
        )));
    }
    Ok(Network { position: Encoding::Frequency(position), direction: Some(Encoding::Frequency(DIRECTION)), ..network })
}
