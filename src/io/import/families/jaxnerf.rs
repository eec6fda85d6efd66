//! google-research's JaxNeRF: two networks in a Flax `checkpoint_STEP`, with a copy of its `.yaml` config beside it.

use super::{Bindings, FeatureOrder, InputOrder, LoaderKeys, Source, locate, mipnerf_jax, yaml};
use crate::caveat;
use crate::error::{Error, Result};
use crate::model::{Activation, Model, Sampler, Settings};

/// mip-NeRF's file has the same names, but no second network.
pub(super) const FIRST_TENSOR: &str = "MLP_1/Dense_0/kernel";
const LOADER: LoaderKeys = LoaderKeys { kind: "dataset", half_res: "", ..LoaderKeys::NERF };
/// Every flag of the program's, including those that affect only training and those that the tensors show.
const FLAGS: &str = "dataset white_bkgd factor spherify llffhold model near far lindisp num_coarse_samples \
    num_fine_samples use_pixel_centers legacy_posenc_order min_deg_point max_deg_point deg_view use_viewdirs net_depth \
    net_width net_depth_condition net_width_condition skip_layer num_rgb_channels num_sigma_channels net_activation \
    rgb_activation sigma_activation train_dir data_dir config batching batch_size render_path weight_decay_mult \
    randomized noise_std lr_* grad_max_* max_steps save_every print_every render_every gc_every eval_once save_output chunk";

pub(super) fn read(source: &mut Source) -> Result<Model> {
    let (flags, tensors) = (flags(source)?, &mut source.contents);
    let prefix = tensors.only_prefix(FIRST_TENSOR)?;
    let is_legacy = flags.flag("legacy_posenc_order")? == Some(true);
    let features = if is_legacy { FeatureOrder::Interleaved } else { FeatureOrder::RawSinCos };
    let min_position_octave = flags.count("min_deg_point")?.unwrap_or(0);
    let order = InputOrder { position: features, direction: features, min_position_octave, ..InputOrder::MIP_NERF };
    let network = |name| order.network(&mipnerf_jax::layers(tensors, &format!("{prefix}{name}/"))?);
    let networks = ["MLP_0", "MLP_1"].into_iter().map(network).collect::<Result<Vec<_>>>()?;
    tensors.expect_all_taken(if prefix.is_empty() { "MLP_" } else { &prefix })?;

    flags.expect_count("net_depth", networks[0].trunk.len())?;
    flags.expect_count("net_width", networks[0].density.n_hidden)?;
    flags.expect_count("max_deg_point", networks[0].position.octaves().end as usize)?;
    flags.expect_flag("use_viewdirs", networks[0].direction.is_some())?;
    flags.warn_of_unknown("JaxNeRF", FLAGS);
    let (loader, is_llff) = LOADER.read(&flags)?;
    let ndc = if loader.spherifies { Some(false) } else { is_llff };
    let mut model = Model { stated: settings(&flags, ndc)?, loader, ..Model::nerf(networks) };
    model.rays.pixel_offset = if flags.flag("use_pixel_centers")? == Some(true) { 0.5 } else { 0.0 };
    if let Sampler::Hierarchical(hierarchy) = &mut model.sampler {
        hierarchy.resampling.padding = 0.0;
    }
    Ok(model)
}

fn flags(source: &mut Source) -> Result<Bindings> {
    let mut files = source.folder().map(locate::files_in).transpose()?.unwrap_or_default();
    files.retain(|file| file.extension().is_some_and(|end| end == "yaml" || end == "yml"));
    let Some(file) = locate::only_config(&files)? else {
        let remedy = "if it was trained with others, such as `legacy_posenc_order` or `use_pixel_centers`, put them in \
                      a .yaml config beside the checkpoint";
        caveat::raise(&Error::input("JaxNeRF saves no settings, so its defaults are taken", remedy));
        return Ok(Bindings::default());
    };
    source.files.push(file.clone());
    Ok(Bindings::of_values([("", &yaml::read(file)?)], file))
}

fn settings(flags: &Bindings, ndc: Option<bool>) -> Result<Settings> {
    flags.require("model", "nerf")?;
    flags.require("net_activation", "relu")?;
    flags.require("rgb_activation", "sigmoid")?;
    flags.choice("dataset", &[("blender", ()), ("llff", ())])?;
    let activations = [("relu", Activation::Relu), ("softplus", Activation::Softplus)];
    Ok(Settings {
        samples: flags.count("num_coarse_samples")?,
        fine_samples: flags.count("num_fine_samples")?,
        near: flags.number("near")?,
        far: flags.number("far")?,
        ndc,
        lindisp: flags.flag("lindisp")?,
        density_activation: flags.choice("sigma_activation", &activations)?,
        background: flags.background("white_bkgd")?,
        ..Settings::default()
    })
}
