//! google/mipnerf: a Flax `checkpoint_STEP`, with its settings in `.gin` files beside it.

use super::{Bindings, Contents, ForeignNetwork, InputOrder, LoaderKeys, Source, bindings, gin};
use crate::caveat;
use crate::error::Result;
use crate::model::{Activation, Model, Network, RayShape, Settings};

pub(super) const FIRST_TENSOR: &str = "Dense_0/kernel";
const LOADER: LoaderKeys = LoaderKeys { kind: "dataset_loader", half_res: "", ..LoaderKeys::NERF };
/// Every parameter of each configurable, including those that affect only training.
const MODEL_PARAMETERS: &str = "num_samples num_levels resample_padding stop_level_grad use_viewdirs lindisp ray_shape \
    min_deg_point max_deg_point deg_view density_activation density_noise density_bias rgb_activation rgb_padding \
    disable_integration";
const MLP_PARAMETERS: &str = "net_depth net_width net_depth_condition net_width_condition net_activation skip_layer \
    num_rgb_channels num_density_channels";
const CONFIG_PARAMETERS: &str = "dataset_loader batching batch_size factor spherify render_path llffhold lr_init \
    lr_final lr_delay_steps lr_delay_mult grad_max_norm grad_max_val max_steps save_every print_every gc_every \
    test_render_interval disable_multiscale_loss randomized near far coarse_loss_mult weight_decay_mult white_bkgd";

pub(super) fn read(source: &mut Source) -> Result<Model> {
    let prefix = source.contents.only_prefix(FIRST_TENSOR)?;
    let layers = layers(&mut source.contents, &prefix)?;
    // Parameters beside the MLP would be used by the model too.
    let tree = prefix.strip_suffix("MLP_0/").filter(|tree| !tree.is_empty()).unwrap_or(&prefix);
    source.contents.expect_all_taken(tree)?;
    let (gin, files) = source.folder().map(|folder| gin::read(folder, None)).transpose()?.unwrap_or_default();
    source.files.extend(files);
    check_names(&gin)?;
    let [model, mlp, config] = ["MipNerfModel", "MLP", "Config"].map(|name| gin.part(name));
    let network = network(&model, &layers)?;
    check_shapes(&model, &mlp, &network)?;
    mlp.require("net_activation", "relu")?;
    let (loader, is_llff) = LOADER.read(&config)?;
    let stated = Settings {
        near: config.number("near")?,
        far: config.number("far")?,
        ndc: if loader.spherifies { Some(false) } else { is_llff },
        lindisp: model.flag("lindisp")?,
        background: config.background("white_bkgd")?,
        ..settings(&model)?
    };
    Ok(Model { stated, loader, ..Model::mip_nerf(vec![network]) })
}

/// `model` holds the parameters of `MipNerfModel`, whose names mipnerf_pl keeps.
pub(super) fn network(model: &Bindings, layers: &ForeignNetwork) -> Result<Network> {
    let min_position_octave = model.count("min_deg_point")?.unwrap_or(0);
    let network = InputOrder { min_position_octave, ..InputOrder::MIP_NERF }.network(layers)?;
    model.expect_count("max_deg_point", network.position.octaves().end as usize).map(|()| network)
}

/// Flax numbers the layers as they are made: trunk, density, bottleneck, view layers, RGB.
pub(super) fn layers(tensors: &mut Contents, prefix: &str) -> Result<ForeignNetwork> {
    let unknown_layout = tensors.unknown_layout();
    let mut trunk = tensors.denses(|index| ["kernel", "bias"].map(|end| format!("{prefix}Dense_{index}/{end}")))?;
    let depth = trunk.iter().position(|layer| layer.n_outputs() == 1).unwrap_or(trunk.len());
    let mut heads = trunk.split_off(depth).into_iter();
    let (Some(density), Some(rgb)) = (heads.next(), heads.next_back()) else { return Err(unknown_layout) };
    Ok(ForeignNetwork { trunk, density, bottleneck: heads.next(), view: heads.collect(), rgb })
}

/// An unknown parameter of the model means a fork whose pictures we cannot reproduce.
fn check_names(gin: &Bindings) -> Result<()> {
    let parts = [("MipNerfModel", MODEL_PARAMETERS), ("MLP", MLP_PARAMETERS), ("Config", CONFIG_PARAMETERS)];
    let known = parts.map(|(part, names)| bindings::within(part, names));
    for (key, error) in gin.unknown("mip-NeRF", &known.join(" ")) {
        match key.split_once('.') {
            Some(("MipNerfModel" | "MLP", _)) => return Err(error),
            _ => caveat::raise(&error.at("ignored")),
        }
    }
    Ok(())
}

fn check_shapes(model: &Bindings, mlp: &Bindings, network: &Network) -> Result<()> {
    let Network { direction, trunk, density, colour, .. } = network;
    let (view, rgb) = (&colour[..colour.len() - 1], &colour[colour.len() - 1]);
    mlp.expect_count("net_depth", trunk.len())?;
    mlp.expect_count("net_width", density.n_hidden)?;
    mlp.expect_count("num_density_channels", density.n_outputs())?;
    mlp.expect_count("num_rgb_channels", rgb.n_outputs())?;
    model.expect_flag("use_viewdirs", direction.is_some())?;
    if let Some(direction) = direction {
        model.expect_count("deg_view", direction.octaves().len())?;
        mlp.expect_count("net_depth_condition", view.len())?;
    }
    if let Some(layer) = view.first() {
        mlp.expect_count("net_width_condition", layer.n_outputs())?;
    }
    let skips_every = |n: usize| {
        let mut readers = trunk.iter().skip(1).chain([density]).enumerate();
        readers.all(|(i, layer)| (layer.n_position > 0) == (i > 0 && i.is_multiple_of(n)))
    };
    mlp.expect("skip_layer", "skips elsewhere", |text| text.parse().is_ok_and(skips_every))
}

pub(super) fn settings(model: &Bindings) -> Result<Settings> {
    model.require("rgb_activation", "sigmoid")?;
    let activations = [("relu", Activation::Relu), ("softplus", Activation::Softplus)];
    Ok(Settings {
        samples: model.count("num_samples")?,
        levels: model.count("num_levels")?,
        ray_shape: model.choice("ray_shape", &[("cone", RayShape::Cone), ("cylinder", RayShape::Cylinder)])?,
        integrate: model.flag("disable_integration")?.map(|disabled| !disabled),
        resample_padding: model.number("resample_padding")?,
        density_activation: model.choice("density_activation", &activations)?,
        density_bias: model.number("density_bias")?,
        rgb_padding: model.number("rgb_padding")?,
        ..Settings::default()
    })
}
