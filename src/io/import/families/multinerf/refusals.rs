//! The variants that share these programs' code and compute something else. Each is refused by its name.

use crate::caveat;
use crate::error::Result;
use crate::io::import::config::bindings::{Bindings, is_off};

/// Each variant has the parameters that switch it on, in whichever configurable they are bound.
const VARIANTS: [(&str, &str); 8] = [
    (
        "Ref-NeRF",
        "use_reflections use_directional_enc use_diffuse_color use_specular_tint use_n_dot_v enable_pred_normals \
         enable_pred_roughness",
    ),
    ("RawNeRF", "rawnerf_mode learned_exposure_scaling use_exposure_at_bottleneck"),
    ("CamP, whose cameras are not the dataset's", "optimize_cameras use_identity_cameras use_perturbed_cameras"),
    ("a signed distance field", "density_as_sdf sphere_init scheduled_beta"),
    (
        "a model with other bounds for its rays",
        "near_anneal_rate scene_bbox z_min z_max near_plane_meters far_plane_meters",
    ),
    (
        "a model whose dataset was read in another way",
        "transform_poses_fn multiscale_train_factors use_tiffs use_exrs llff_load_from_poses_bounds load_ngp_format_poses \
         arcore_format_pose_file",
    ),
    (
        "a Zip-NeRF with another network",
        "isotropize_gaussians use_learned_vignette_map squash_before use_posenc_with_grid use_affine_dir_enc_transform \
         skip_final_density_layer",
    ),
    ("a Zip-NeRF with another grid", "use_triton_ops use_float16_hash"),
];

/// These lists have every other parameter of each configurable, including those that affect only training.
pub(super) const MODEL: &str = "num_prop_samples num_nerf_samples num_levels sampling_strategy mlp_params_per_level \
    grid_params_per_level bg_intensity_range anneal_slope stop_level_grad use_viewdirs raydist_fn ray_shape \
    disable_integration single_jitter dilation_multiplier dilation_bias num_glo_features num_glo_embeddings \
    near_anneal_init single_mlp resample_padding use_gpu_resampling opaque_background final_betas rate_beta max_exposure";
pub(super) const MLP: &str = "net_depth net_width bottleneck_width net_depth_viewdirs net_width_viewdirs net_activation \
    min_deg_point max_deg_point weight_init skip_layer skip_layer_dir num_rgb_channels deg_view roughness_* \
    bottleneck_noise density_activation density_bias density_noise rgb_premultiplier rgb_activation rgb_bias rgb_padding \
    disable_density_normals disable_rgb warp_fn basis_shape basis_subdivisions unscented_mip_basis unscented_scale_mult \
    glo_mode glo_mlp_arch glo_mlp_act glo_premultiplier beta_* sphere_radius posenc_feature_scale";
pub(super) const GRID: &str = "hash_map_size num_features scale_supersample min_grid_size max_grid_size hash_init_range \
    precondition_scaling bbox_scaling append_scale jitter_coordinates resample_op_mode feature_aggregator";
const CONFIG: &str = "dataset_loader batching batch_size patch_size factor load_alphabetical forward_facing llffhold \
    llff_use_all_images_for_training colmap_subdir image_subdir load_colmap_points near far data_dir max_steps \
    early_exit_steps debug_mode compute_* gc_every disable_* randomized checkpoint_* render_* vocab_tree_path \
    num_showcase_images deterministic_showcase vis_* visualize_every print_* train_render_every cast_rays_in_* data_* \
    charb_padding interlevel_* spline_interlevel_params orientation_* predicted_normal_* robust* enable_robustnerf_loss \
    eikonal_* weight_decay_mults param_regularizers lr_* adam_* grad_max_* distortion_* eval_* z_variation z_phase \
    rad_mult_* lock_up save_calibration_to_disk metric_harness_* color_correction_config exposure_percentile \
    num_border_pixels_to_mask apply_bayer_mask autoexpose_renders jax_rng_seed np_rng_seed donate_args_to_train \
    enable_loss_scaler loss_scale camera_* dtu_light_cond world_scale";

/// Refuses a variant, and any parameter that is not `known`: that means a fork whose pictures we cannot reproduce.
pub(super) fn check(part: &Bindings, known: &str) -> Result<()> {
    refuse_variants(part)?;
    unknown(part, known).into_iter().next().map_or(Ok(()), Err)
}

/// Forks add many parameters to `Config` that affect only training, so an unknown one there is only a caveat.
pub(super) fn check_config(config: &Bindings) -> Result<()> {
    refuse_variants(config)?;
    unknown(config, CONFIG).into_iter().for_each(|error| caveat::raise(&error.at("ignored")));
    Ok(())
}

fn unknown(part: &Bindings, known: &str) -> Vec<crate::error::Error> {
    let names = VARIANTS.iter().map(|(_, switches)| *switches).chain([known]).flat_map(str::split_whitespace);
    let names = Vec::from_iter(names.map(|name| format!("{}{name}", part.prefix))).join(" ");
    part.unknown("the program", &names).map(|(_, error)| error).collect()
}

fn refuse_variants(part: &Bindings) -> Result<()> {
    for binding in part.iter().filter(|binding| !is_off(&binding.value)) {
        let name = &binding.key[part.prefix.len()..];
        if let Some((variant, _)) = VARIANTS.iter().find(|(_, switches)| switches.split(' ').any(|it| it == name)) {
            let remedy = "raybatch cannot render that exactly, so use the program's own eval.py";
            return Err(binding.error(format!("this makes it {variant}"), remedy));
        }
    }
    Ok(())
}
