use glam::Vec3;

use super::basis::{Solid, basis};
use crate::io::dataset::read_json;
use crate::io::import::{Checkpoint, load};
use crate::model::{Model, Placement};
use crate::testing::test_file;

const MIP_NERF_360: &str = "m360-glo-orbax";
const ZIP_NERF: &str = "zipnerf-blender-aglo";

/// Loads a run with these lines added to its config.
fn load_with(run: &str, lines: &str) -> crate::Result<Checkpoint> {
    fn copy(from: &std::path::Path, to: &std::path::Path) {
        std::fs::create_dir_all(to).unwrap();
        for (path, name) in from.read_dir().unwrap().map(Result::unwrap).map(|it| (it.path(), it.file_name())) {
            if path.is_dir() { copy(&path, &to.join(name)) } else { _ = std::fs::copy(&path, to.join(name)).unwrap() }
        }
    }
    let folder = tempfile::tempdir().unwrap();
    copy(&test_file(&format!("tiny/multinerf/models/{run}")), folder.path());
    let config = folder.path().join("config.gin");
    std::fs::write(&config, format!("{lines}\n{}\n{lines}\n", std::fs::read_to_string(&config).unwrap())).unwrap();
    load(folder.path())
}

#[test]
fn each_basis_is_the_programs_in_its_order() {
    let tables = read_json(&test_file("tiny/multinerf/tables.json")).unwrap();
    for (name, solid) in [("icosahedron", Solid::Icosahedron), ("octahedron", Solid::Octahedron)] {
        for n_parts in 1..=3 {
            let want: Vec<[f32; 3]> =
                serde_json::from_value(tables["bases"][format!("{name} {n_parts}")].clone()).unwrap();
            let got = basis(solid, n_parts);
            let is_near = |(a, b): (&[f32; 3], &[f32; 3])| Vec3::from(*a).distance((*b).into()) < 1e-6;
            assert!(got.len() == want.len() && got.iter().zip(&want).all(is_near), "{name} {n_parts}: {got:?}");
        }
    }
}

#[test]
fn a_variant_is_refused_by_name_and_a_wrong_size_with_both_counts() {
    let refusals = [
        (MIP_NERF_360, "NerfMLP.use_reflections = True", "Ref-NeRF"),
        (MIP_NERF_360, "PropMLP.enable_pred_normals = True", "Ref-NeRF"),
        (MIP_NERF_360, "Config.rawnerf_mode = True", "RawNeRF"),
        (MIP_NERF_360, "Model.learned_exposure_scaling = True", "RawNeRF"),
        (MIP_NERF_360, "Model.near_anneal_rate = 0.1", "near_anneal_rate"),
        (MIP_NERF_360, "Config.dataset_loader = 'tat_nerfpp'", "llff or blender"),
        (MIP_NERF_360, "Config.load_alphabetical = False", "load_alphabetical"),
        (MIP_NERF_360, "Model.use_viewdirs = False", "use_viewdirs"),
        (MIP_NERF_360, "NerfMLP.net_activation = @jax.nn.silu", "net_activation"),
        (MIP_NERF_360, "Model.raydist_fn = @jnp.log", "raydist_fn"),
        (MIP_NERF_360, "PropMLP.warp_fn = None", "differ in their `warp_fn`"),
        (MIP_NERF_360, "NerfMLP.use_a_fork = True", "no such setting"),
        (MIP_NERF_360, "NerfMLP.max_deg_point = 10", "504 inputs and 28 outputs, and the settings give 420 and 28"),
        (MIP_NERF_360, "NerfMLP.net_depth = 6", "has 9 layers, and its settings give 10"),
        (MIP_NERF_360, "Model.num_glo_features = 0", "51 inputs and 16 outputs, and the settings give 47 and 16"),
        (MIP_NERF_360, "Model.single_mlp = True", "PropMLP_0"),
        (ZIP_NERF, "Config.optimize_cameras = True", "CamP"),
        (ZIP_NERF, "MLP.density_as_sdf = True", "signed distance field"),
        (ZIP_NERF, "Config.scene_bbox = 1.5", "scene_bbox"),
        (ZIP_NERF, "Config.multiscale_train_factors = [2, 4]", "multiscale_train_factors"),
        (ZIP_NERF, "Config.transform_poses_fn = @camera_utils.transform_poses_focus", "transform_poses_fn"),
        (ZIP_NERF, "MLP.unscented_mip_basis = 'mean'", "hexify"),
        (ZIP_NERF, "Model.sampling_strategy = ((0, None, 64), (1, None, 32))", "each with a grid"),
        (ZIP_NERF, "Model.mlp_params_per_level = ({}, {}, {'use_n_dot_v': True})", "Ref-NeRF"),
        (ZIP_NERF, "HashEncoding.hash_map_size = 2048", "is [1024, 1] in shape, and the settings give [2048, 1]"),
        (ZIP_NERF, "HashEncoding.append_scale = False", "4 inputs and 24 outputs, and the settings give 2 and 24"),
        (ZIP_NERF, "MLP.glo_mode = 'concatenate'", "has 3 GLO layers, and its settings give 2"),
    ];
    for (run, line, phrase) in refusals {
        let message = load_with(run, line).expect_err(line).to_string();
        assert!(message.contains(phrase), "{line}: {message}");
    }
}

#[test]
fn only_the_scope_of_evaluation_counts() {
    let scoped = "eval/Config.near = 0.5\ntrain/Config.far = 3\nNerfMLP.use_reflections = False\nConfig.near = 0.3";
    let Checkpoint { model: Model { rays, placement, .. }, caveats, .. } = load_with(MIP_NERF_360, scoped).unwrap();
    assert_eq!((rays.near, rays.far, placement, caveats), (0.5, 1e6, Placement::IDENTITY, vec![]));
}

#[test]
fn no_extreme_setting_panics() {
    let keys = [
        (
            MIP_NERF_360,
            "Model.num_levels Model.num_prop_samples Model.num_glo_features Model.anneal_slope Model.dilation_bias",
        ),
        (MIP_NERF_360, "NerfMLP.skip_layer NerfMLP.deg_view NerfMLP.net_depth NerfMLP.basis_subdivisions"),
        (
            MIP_NERF_360,
            "NerfMLP.max_deg_point NerfMLP.min_deg_point NerfMLP.net_depth_viewdirs Config.llffhold Config.max_steps",
        ),
        (
            ZIP_NERF,
            "HashEncoding.hash_map_size HashEncoding.min_grid_size HashEncoding.max_grid_size HashEncoding.num_features",
        ),
        (ZIP_NERF, "HashEncoding.scale_supersample HashEncoding.precondition_scaling HashEncoding.bbox_scaling"),
        (ZIP_NERF, "MLP.skip_layer_dir MLP.bottleneck_width MLP.unscented_scale_mult Model.sampling_strategy"),
    ];
    for (run, key) in keys.iter().flat_map(|(run, keys)| keys.split(' ').map(move |key| (run, key))) {
        for value in ["0", "-1", "4294967295", "()"] {
            assert!(load_with(run, &format!("{key} = {value}")).map_or(true, |it| it.model.validate().is_ok()));
        }
    }
}
