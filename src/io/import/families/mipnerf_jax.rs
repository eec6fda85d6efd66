//! google/mipnerf: a Flax `checkpoint_STEP`, with its settings in `.gin` files beside it.

use super::input_order::{ForeignNetwork, InputOrder};
use super::source::Source;
use crate::caveat;
use crate::error::Result;
use crate::io::import::config::bindings::Bindings;
use crate::io::import::config::gin;
use crate::io::import::config::loader::LoaderKeys;
use crate::io::import::containers::Contents;
use crate::model::{Activation, Model, Network, RayShape, Settings};

pub(super) const FIRST_TENSOR: &str = "Dense_0/kernel";
const LOADER: LoaderKeys = LoaderKeys {
    kind: "Config.dataset_loader",
    white_background: "Config.white_bkgd",
    half_res: "",
    factor: "Config.factor",
    spherify: "Config.spherify",
    llff_hold: "Config.llffhold",
};
/// Every parameter of each configurable, including those that affect only training.
const PARAMETERS: [(&str, &str); 3] = [
    (
        "MipNerfModel",
        "num_samples num_levels resample_padding stop_level_grad use_viewdirs lindisp ray_shape min_deg_point \
         max_deg_point deg_view density_activation density_noise density_bias rgb_activation rgb_padding \
         disable_integration",
    ),
    (
        "MLP",
        "net_depth net_width net_depth_condition net_width_condition net_activation skip_layer num_rgb_channels \
         num_density_channels",
    ),
    (
        "Config",
        "dataset_loader batching batch_size factor spherify render_path llffhold lr_init lr_final lr_delay_steps \
         lr_delay_mult grad_max_norm grad_max_val max_steps save_every print_every gc_every test_render_interval \
         disable_multiscale_loss randomized near far coarse_loss_mult weight_decay_mult white_bkgd",
    ),
];

pub(super) fn read(source: &mut Source) -> Result<Model> {
    let prefix = only_prefix(&source.contents, FIRST_TENSOR)?;
    let layers = layers(&mut source.contents, &prefix)?;
    // Parameters beside the MLP would be used by the model too.
    source
        .contents
        .expect_all_taken(prefix.strip_suffix("MLP_0/").filter(|tree| !tree.is_empty()).unwrap_or(&prefix))?;
    let (gin, files) = source.folder().map(gin::read).transpose()?.unwrap_or_default();
    source.files.extend(files);
    check_names(&gin)?;
    let min_position_octave = gin.count("MipNerfModel.min_deg_point")?.unwrap_or(0);
    let network = InputOrder { min_position_octave, ..InputOrder::MIP_NERF }.network(&layers)?;
    check_shapes(&gin, &network)?;
    let (loader, is_llff) = LOADER.read(&gin)?;
    let ndc = if loader.spherifies { Some(false) } else { is_llff };
    Ok(Model { stated: settings(&gin, ndc)?, loader, ..Model::mip_nerf(vec![network]) })
}

/// Finds the one tree of parameters that has this tensor.
pub(super) fn only_prefix(tensors: &Contents, name: &str) -> Result<String> {
    let mut prefixes = tensors.prefixes(name);
    // Optax keeps its moments in trees of the same shape.
    prefixes.retain(|prefix| !prefix.contains("opt_state"));
    prefixes.pop().filter(|_| prefixes.is_empty()).ok_or_else(|| tensors.unknown_layout())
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
    let known: Vec<_> = PARAMETERS
        .iter()
        .flat_map(|(owner, names)| names.split(' ').map(move |name| format!("{owner}.{name}")))
        .collect();
    for (key, error) in gin.unknown("mip-NeRF", &known.join(" ")) {
        match key.split_once('.') {
            Some(("MipNerfModel" | "MLP", _)) => return Err(error),
            _ => caveat::raise(&error.at("ignored")),
        }
    }
    Ok(())
}

fn check_shapes(gin: &Bindings, network: &Network) -> Result<()> {
    let Network { position, direction, trunk, density, colour, .. } = network;
    let (view, rgb) = (&colour[..colour.len() - 1], &colour[colour.len() - 1]);
    gin.expect_count("MLP.net_depth", trunk.len())?;
    gin.expect_count("MLP.net_width", density.n_hidden)?;
    gin.expect_count("MLP.num_density_channels", density.n_outputs())?;
    gin.expect_count("MLP.num_rgb_channels", rgb.n_outputs())?;
    gin.expect_count("MipNerfModel.max_deg_point", position.octaves().end as usize)?;
    gin.expect_flag("MipNerfModel.use_viewdirs", direction.is_some())?;
    if let Some(direction) = direction {
        gin.expect_count("MipNerfModel.deg_view", direction.octaves().len())?;
        gin.expect_count("MLP.net_depth_condition", view.len())?;
    }
    if let Some(layer) = view.first() {
        gin.expect_count("MLP.net_width_condition", layer.n_outputs())?;
    }
    let skips_every = |n: usize| {
        let mut readers = trunk.iter().skip(1).chain([density]).enumerate();
        readers.all(|(i, layer)| (layer.n_position > 0) == (i > 0 && i.is_multiple_of(n)))
    };
    gin.expect("MLP.skip_layer", "skips elsewhere", |text| text.parse().is_ok_and(skips_every))
}

fn settings(gin: &Bindings, ndc: Option<bool>) -> Result<Settings> {
    gin.choice("MLP.net_activation", &[("relu", ())])?;
    gin.choice("MipNerfModel.rgb_activation", &[("sigmoid", ())])?;
    let activations = [("relu", Activation::Relu), ("softplus", Activation::Softplus)];
    Ok(Settings {
        samples: gin.count("MipNerfModel.num_samples")?,
        levels: gin.count("MipNerfModel.num_levels")?,
        near: gin.number("Config.near")?,
        far: gin.number("Config.far")?,
        ndc,
        lindisp: gin.flag("MipNerfModel.lindisp")?,
        ray_shape: gin
            .choice("MipNerfModel.ray_shape", &[("cone", RayShape::Cone), ("cylinder", RayShape::Cylinder)])?,
        integrate: gin.flag("MipNerfModel.disable_integration")?.map(|disabled| !disabled),
        resample_padding: gin.number("MipNerfModel.resample_padding")?,
        density_activation: gin.choice("MipNerfModel.density_activation", &activations)?,
        density_bias: gin.number("MipNerfModel.density_bias")?,
        rgb_padding: gin.number("MipNerfModel.rgb_padding")?,
        background: gin.background("Config.white_bkgd")?,
        ..Settings::default()
    })
}
