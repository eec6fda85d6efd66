//! nerfstudio, from version 0.3: a run's folder holds its `config.yml`, and its checkpoints in `nerfstudio_models`.

mod dataset;
mod grids;
mod harmonics;
mod layouts;
mod nerfacto;
mod parts;
mod section;
#[cfg(test)]
mod tests;
mod vanilla;

use std::path::{Path, PathBuf};

use self::section::Section;
use super::{Bindings, Source, unsupported, yaml};
use crate::error::{Error, Result};
use crate::model::{Background, Fill, Model};

/// Every model of nerfstudio's has this tensor, so that even the methods that are refused are recognised.
pub(super) const FIRST_TENSOR: &str = "device_indicator_param";
/// Every key of the models that are rendered, including those that affect only training.
const MODEL_KEYS: &str = "appearance_embed_dim average_init_density background_color base_res camera_optimizer* \
    collider_params* disable_scene_contraction enable_collider enable_temporal_distortion eval_num_rays_per_chunk \
    far_plane near_plane features_per_level hidden_dim hidden_dim_color hidden_dim_transient implementation \
    log2_hashmap_size max_res num_levels num_coarse_samples num_importance_samples num_nerf_samples_per_ray \
    num_proposal_iterations num_proposal_samples_per_ray* predict_normals prompt proposal_initial_sampler \
    proposal_net_args_list proposal_update_every proposal_warmup proposal_weights_anneal_* temporal_distortion_params* \
    use_appearance_embedding use_average_appearance_embedding use_gradient_scaling use_proposal_weight_anneal \
    use_same_proposal_network use_single_jitter loss_coefficients* distortion_loss_mult interlevel_loss_mult \
    orientation_loss_mult pred_normal_loss_mult depth_loss_* depth_sigma is_euclidean_depth should_decay_sigma \
    sigma_decay_rate starting_depth_sigma _target*";

pub(super) fn read(source: &mut Source) -> Result<Model> {
    let file = find_config(source.folder())?;
    let top = yaml::read(&file)?;
    source.files.push(file.clone());
    let config = Section::new(&top, &file);
    let (manager, settings) = (config.part("pipeline").part("datamanager"), config.part("pipeline").part("model"));
    let (parser, tensors) = (manager.part("dataparser"), &mut source.contents);
    let prefix = &tensors.only_prefix(FIRST_TENSOR)?;

    let (mut model, n_train_views) = match settings.class()? {
        // Depth supervision adds only a loss.
        "nerfstudio.models.nerfacto.NerfactoModel" | "nerfstudio.models.depth_nerfacto.DepthNerfactoModel" => {
            nerfacto::read(tensors, prefix, &settings)?
        }
        "nerfstudio.models.vanilla_nerf.NeRFModel" => (vanilla::nerf(tensors, prefix, &settings)?, None),
        "nerfstudio.models.mipnerf.MipNerfModel" => (vanilla::mip_nerf(tensors, prefix, &settings)?, None),
        class => {
            let method = config.word("method_name", "unnamed")?;
            let cause = format!("its method is {method:.80} ({class:.200}), which raybatch does not render");
            return Err(Error::input(cause, "use a run of nerfacto, vanilla-nerf or mipnerf").in_file(&file));
        }
    };
    for part in ["field", "proposal_networks.", "temporal_distortion."] {
        tensors.expect_all_taken(&format!("{prefix}{part}"))?;
    }
    let keys = settings.value.as_object().into_iter().flatten().filter(|(key, _)| *key != yaml::TAG);
    Bindings::of_values(keys.map(|(key, value)| (key.as_str(), value)), &file)
        .warn_of_unknown("nerfstudio", MODEL_KEYS);
    // Version 1.0 moved the camera optimiser from the data manager to the model.
    let is_before_1 = manager.has("camera_optimizer") && !settings.has("camera_optimizer");
    model.rays.negates_p1 = is_before_1;
    model.background = background(&settings, &parser)?;
    dataset::describe(&mut model, &config, n_train_views, is_before_1, &mut source.files)?;
    Ok(model)
}

fn find_config(folder: Option<&Path>) -> Result<PathBuf> {
    let folder = folder.ok_or_else(|| unsupported("nerfstudio's tensors cannot be read without their run's folder"))?;
    let parent = folder.parent().filter(|_| folder.file_name().is_some()).map_or(folder.join(".."), Path::to_owned);
    [folder, &parent].into_iter().map(|folder| folder.join("config.yml")).find(|file| file.is_file()).ok_or_else(|| {
        let cause = "it is nerfstudio's, and there is no config.yml beside it or one folder up";
        Error::input(cause, "copy the run's whole folder")
    })
}

fn background(settings: &Section<'_>, parser: &Section<'_>) -> Result<Background> {
    let own = settings.choice("background_color", &["white", "black", "random", "last_sample"])?;
    let behind_photos = match parser.has("alpha_color") {
        true => parser.choice("alpha_color", &["white", "black"])?,
        false if own == "white" => "white",
        false => "black",
    };
    let fill = match (own, behind_photos) {
        ("last_sample", _) => Fill::LastSample,
        ("white", "black") => return Err(parser.refuse("alpha_color", "white, like the model's background")),
        ("black" | "random", "white") => Fill::Nothing,
        _ => Fill::Colour,
    };
    let suits_any = own == "random" && fill == Fill::Colour;
    Ok(Background { colour: [f32::from(behind_photos == "white"); 3], suits_any, fill })
}
