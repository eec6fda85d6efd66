//! krrish94/nerf-pytorch: two of its `FlexibleNeRFModel` in `checkpointSTEP.ckpt`, with `config.yml` beside it.

use super::{Bindings, Contents, ForeignNetwork, InputOrder, LoaderKeys, Source, yaml};
use crate::error::Result;
use crate::model::{Model, Network, Settings};

pub(super) const FIRST_TENSOR: &str = "layer1.weight";
const LOADER: LoaderKeys = LoaderKeys {
    kind: "dataset.type",
    white_background: "nerf.train.white_background",
    half_res: "dataset.half_res",
    factor: "dataset.downsample_factor",
    spherify: "",
    llff_hold: "dataset.llffhold",
};
/// Every key of the program's configs, including those that affect only training and those that the tensors show.
const KEYS: &str = "dataset.type dataset.half_res dataset.downsample_factor dataset.llffhold dataset.near dataset.far \
    dataset.no_ndc dataset.basedir dataset.cachedir dataset.testskip nerf.validation.num_coarse nerf.validation.num_fine \
    nerf.validation.lindisp nerf.validation.white_background nerf.validation.chunksize nerf.validation.perturb \
    nerf.validation.radiance_field_noise_std nerf.use_viewdirs nerf.encode_position_fn nerf.encode_direction_fn \
    nerf.train.* models.* experiment.* optimizer.* scheduler.*";

pub(super) fn read(source: &mut Source) -> Result<Model> {
    if source.contents.prefixes("layers_xyz.0.weight").is_empty() {
        return Err(source.contents.unknown_layout());
    }
    let mut model = Model::nerf(source.contents.coarse_and_fine(FIRST_TENSOR, network)?);
    if let Some(file) = source.folder().map(|folder| folder.join("config.yml")).filter(|file| file.exists()) {
        let config = Bindings::of_values([("", &yaml::read(&file)?)], &file);
        config.warn_of_unknown("the program", KEYS);
        (model.stated, model.loader) = (settings(&config)?, LOADER.read(&config)?.0);
        source.files.push(file);
    }
    Ok(model)
}

fn network(tensors: &mut Contents, prefix: &str) -> Result<Network> {
    let name = |layer: &str| format!("{prefix}{layer}");
    // No ReLU follows the first layer, so it is one layer with the second.
    let first = tensors.linear(&name("layer1"))?.then(&tensors.linear(&name("layers_xyz.0"))?)?;
    let trunk =
        [first].into_iter().chain(tensors.linears(|index| name(&format!("layers_xyz.{}", index + 1)))?).collect();
    let layers = if tensors.contains(&name("fc_out.weight")) {
        ForeignNetwork::with_joint_output(trunk, &tensors.linear(&name("fc_out"))?)?
    } else {
        ForeignNetwork {
            trunk,
            density: tensors.linear(&name("fc_alpha"))?,
            bottleneck: Some(tensors.linear(&name("fc_feat"))?),
            view: tensors.linears(|index| name(&format!("layers_dir.{index}")))?,
            rgb: tensors.linear(&name("fc_rgb"))?,
        }
    };
    tensors.expect_all_taken(prefix)?;
    let mut network = InputOrder { position_first: false, ..InputOrder::NERF }.network(&layers)?;
    // A ReLU does follow the bottleneck, which makes it the first colour layer.
    network.colour.splice(..0, network.bottleneck.take());
    Ok(network)
}

/// The program ignores the depth and the width that its config states, so they are not compared with the tensors.
fn settings(config: &Bindings) -> Result<Settings> {
    for network in ["models.coarse", "models.fine"].map(|name| config.part(name)) {
        network.require("log_sampling_xyz", "true").and(network.require("log_sampling_dir", "true"))?;
    }
    Ok(Settings {
        samples: config.count("nerf.validation.num_coarse")?,
        fine_samples: config.count("nerf.validation.num_fine")?,
        near: config.number("dataset.near")?,
        far: config.number("dataset.far")?,
        ndc: config.flag("dataset.no_ndc")?.map(|no_ndc| !no_ndc),
        lindisp: config.flag("nerf.validation.lindisp")?,
        background: config.background("nerf.validation.white_background")?,
        ..Settings::default()
    })
}
