//! hjxwhy/mipnerf_pl: mip-NeRF in a Lightning checkpoint, with its settings in `hyper_parameters`.

use super::{Bindings, ForeignNetwork, LoaderKeys, Source, mipnerf_jax};
use crate::error::Result;
use crate::model::{Model, Settings};

pub(super) const FIRST_TENSOR: &str = "mlp.extra_layer.weight";
/// Every setting under `nerf.`, including those that affect only training.
const PARAMETERS: &str = "num_samples num_levels resample_padding stop_resample_grad use_viewdirs disparity ray_shape \
    min_deg_point max_deg_point deg_view density_activation density_noise density_bias rgb_activation rgb_padding \
    disable_integration append_identity mlp.net_depth mlp.net_width mlp.net_depth_condition mlp.net_width_condition \
    mlp.net_activation mlp.skip_index mlp.num_rgb_channels mlp.num_density_channels";

pub(super) fn read(Source { contents, files, .. }: &mut Source) -> Result<Model> {
    let values =
        contents.values.iter().filter_map(|(key, value)| Some((key.strip_prefix("hyper_parameters.")?, value)));
    let saved = Bindings::of_values(values, files.first().map_or("the parameters".as_ref(), |file| file));
    let stated = settings(&saved)?;
    let owner = &contents.only_prefix(FIRST_TENSOR)?;
    let name = |layer: &str| format!("{owner}mlp.{layer}");
    let mut layers = ForeignNetwork {
        trunk: contents.linears(|index| name(&format!("layers.{index}.0")))?,
        density: contents.linear(&name("density_layer"))?,
        bottleneck: Some(contents.linear(&name("extra_layer"))?),
        view: contents.linears(|index| name(&format!("view_layers.{index}.0")))?,
        rgb: contents.linear(&name("color_layer"))?,
    };
    contents.expect_all_taken(owner)?;
    if saved.flag("nerf.use_viewdirs")? == Some(false) {
        // The program makes these layers whether or not view directions are used.
        (layers.bottleneck, layers.view) = (None, Vec::new());
    }
    let network = mipnerf_jax::network(&saved.part("nerf"), &layers)?;
    let keys = LoaderKeys { kind: "dataset_name", white_background: "train.white_bkgd", ..LoaderKeys::default() };
    Ok(Model { stated, loader: keys.read(&saved)?.0, ..Model::mip_nerf(vec![network]) })
}

fn settings(saved: &Bindings) -> Result<Settings> {
    let is_unknown = |key: &str| PARAMETERS.split(' ').all(|known| known != key);
    let mut added = saved.iter().filter(|binding| binding.key.strip_prefix("nerf.").is_some_and(is_unknown));
    // A fork's switch that is off leaves the picture as it was.
    if let Some(binding) = added.find(|binding| !matches!(&*binding.value, "false" | "null")) {
        return Err(binding.error("mipnerf_pl has no such setting", "use a checkpoint of the unmodified program"));
    }
    // The loader of real scenes moves the cameras, in a way that the checkpoint does not record.
    saved.choice("dataset_name", &[("blender", ()), ("multi_blender", ())])?;
    saved.require("nerf.mlp.net_activation", "relu")?;
    saved.require("nerf.density_activation", "softplus")?;
    let (lindisp, background) = (saved.flag("nerf.disparity")?, saved.background("train.white_bkgd")?);
    Ok(Settings { lindisp, background, ..mipnerf_jax::settings(&saved.part("nerf"))? })
}
