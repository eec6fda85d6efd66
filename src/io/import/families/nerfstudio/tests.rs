use std::fs;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::grids::GridSizes;
use super::layouts::MlpSizes;
use super::*;
use crate::io::dataset::read_json;
use crate::io::import::containers::of_arrays;
use crate::io::import::{Checkpoint, checkpoints_in, load};
use crate::model::HoldOut;
use crate::testing::test_file;

const CHECKPOINT: &str = "nerfstudio_models/step-000000249.ckpt";

fn run(name: &str) -> PathBuf {
    test_file("tiny/nerfstudio/run").join(name)
}

/// Loads a copy of the run whose `config.yml` has been edited.
fn load_edited(edit: impl FnOnce(String) -> String) -> Result<Checkpoint> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("nerfstudio_models")).unwrap();
    for name in [CHECKPOINT, "dataparser_transforms.json"] {
        fs::copy(run(name), folder.path().join(name)).unwrap();
    }
    fs::write(folder.path().join("config.yml"), edit(fs::read_to_string(run("config.yml")).unwrap())).unwrap();
    load(folder.path())
}

fn table(name: &str) -> Vec<Value> {
    let rows = read_json(&test_file("tiny/nerfstudio/tables.json")).unwrap()[name].as_array().unwrap().clone();
    assert!(rows.len() > 5);
    rows
}

#[test]
fn a_run_is_named_by_its_folder_its_config_or_a_checkpoint() {
    let whole = load(&run("")).unwrap();
    assert_eq!((whole.format, whole.step, whole.files.len()), ("nerfstudio", Some(249), 3));
    for name in ["config.yml", "nerfstudio_models", CHECKPOINT] {
        assert!(load(&run(name)).unwrap().model == whole.model, "{name}");
    }
    assert_eq!(checkpoints_in(&run("")), [[run(CHECKPOINT)]]);
    let elsewhere = load_edited(|text| text.replace("fraction: 0.9", "fraction: 0.5")).unwrap().model;
    assert!(elsewhere.dataset != whole.model.dataset && elsewhere.digest() == whole.model.digest());
}

#[test]
fn the_stock_grids_have_nerfstudios_levels() {
    for row in table("grids") {
        let sizes = GridSizes::read(&Section::new(&row, Path::new("")), GridSizes::FIELD).unwrap();
        let (torch, tcnn) = (sizes.torch().unwrap().levels, sizes.tiny_cuda_nn().unwrap().levels);
        assert_eq!(Value::from_iter(torch.iter().map(|it| it.scale as u32)), row["torch_scales"]);
        assert_eq!(Value::from_iter(tcnn.iter().map(|it| it.scale.ceil() as u32 + 1)), row["tcnn_resolutions"]);
        assert_eq!(Value::from_iter(tcnn.iter().map(|it| it.n_entries)), row["tcnn_entries"]);
    }
}

#[test]
fn a_fraction_holds_out_nerfstudios_views() {
    for row in table("splits") {
        let names = vec![""; row["images"].as_u64().unwrap() as usize];
        let trains = HoldOut::AllBut(row["train_split_fraction"].as_f64().unwrap()).trains(&names);
        assert_eq!(Value::from_iter((0..names.len()).filter(|&index| !trains[index])), row["eval"]);
    }
    assert_eq!(HoldOut::ByName.trains(&["eval_1.png", "eval_train.png"]), [false, true]);
    assert_eq!(HoldOut::AllBut(0.01).trains(&["", ""]), [true, false]);
}

#[test]
fn the_torch_harmonics_are_sums_of_ours() {
    let matrix = harmonics::torch_in_ours();
    for direction in [[0.6, 0.0, -0.8], [2.0 / 7.0, -3.0 / 7.0, 6.0 / 7.0]] {
        for (index, expected) in harmonics::torch(direction).into_iter().enumerate() {
            let sum: f64 = matrix.iter().zip(harmonics::ours(direction)).map(|(row, ours)| row[index] * ours).sum();
            assert!((sum - expected).abs() < 1e-12, "{index}");
        }
    }
}

#[test]
fn padding_is_a_bias_unless_the_grid_is_joined() {
    let sizes = MlpSizes { n_inputs: 2, n_neurons: 16, n_hidden: 1, n_outputs: 1 };
    let grid = GridSizes { n_levels: 1, log2_table_size: 3, ..GridSizes::FIELD };
    let arrays = [("joined.params", 512 + 16), ("apart.0.params", 16), ("apart.1.params", 512)];
    let mut tensors = of_arrays(arrays.map(|(name, n)| (name.into(), vec![n], vec![1.0; n]))).unwrap();
    let mut bias = |module| layouts::grid_and_mlp(&mut tensors, module, grid, sizes).unwrap().1[0].bias[0];
    assert_eq!([bias("joined."), bias("apart.")], [0.0, 14.0]);
}

#[test]
fn one_linear_proposal_network_can_serve_every_round() {
    let arrays = [
        ("proposal_networks.0.encoding.hash_table", vec![8, 2]),
        ("proposal_networks.0.linear.weight", vec![1, 2]),
        ("proposal_networks.0.linear.bias", vec![1]),
        ("field.aabb", vec![2, 3]),
        ("field.mlp_base.params", vec![512 + 16]),
        ("field.mlp_head.params", vec![1024]),
    ];
    let filled = |(name, shape): (&str, Vec<usize>)| (name.into(), shape.clone(), vec![0.1; shape.iter().product()]);
    let settings = json!({
        "use_same_proposal_network": true, "use_appearance_embedding": false, "num_levels": 1, "log2_hashmap_size": 3,
        "hidden_dim": 16, "hidden_dim_color": 16, "num_proposal_samples_per_ray": [8, 6], "num_nerf_samples_per_ray": 4,
        "proposal_net_args_list": [{"use_linear": true, "num_levels": 1, "log2_hashmap_size": 3}],
    });
    let mut tensors = of_arrays(arrays.map(filled)).unwrap();
    let (model, _) = nerfacto::read(&mut tensors, "", &Section::new(&settings, Path::new(""))).unwrap();
    model.validate().unwrap();
    let levels = model.sampler.schedule().into_iter().map(|level| (level.network, level.n_samples));
    assert_eq!((Vec::from_iter(levels), model.networks[0].trunk.len()), (vec![(0, 8), (0, 6), (1, 4)], 0));
}

#[test]
fn what_would_be_rendered_wrongly_is_refused_by_name() {
    for (old, new, phrase) in [
        ("nerfacto.NerfactoModel ", "splatfacto.SplatfactoModel ", "SplatfactoModel"),
        ("nerfstudio_dataparser.Nerfstudio ", "dnerf_dataparser.DNeRF ", "DNeRF"),
        ("orientation_method: up", "orientation_method: pca", "orientation_method is \"pca\""),
        ("scene_scale: 1.0", "tiling_factor: 2", "tiling_factor is 2"),
        ("scene_scale: 1.0", "skip_every: 2", "dataparser.skip_every is 2"),
        ("scene_scale: 1.0", "mask_color: [255, 0, 0]", "three numbers from 0 to 1"),
        ("hidden_dim_color: 32", "hidden_dim_color: 64", "has 3584 values, where its settings give 9216"),
        ("max_res: 300", "max_res: 301", "is 300, where its config.yml gives 301"),
        ("num_proposal_iterations: 2", "num_proposal_iterations: 1", "proposal_networks.1."),
        ("use_linear: false", "interpolation: Smoothstep", "proposal_net_args_list.0.interpolation"),
    ] {
        let message = load_edited(|text| text.replace(old, new)).map(drop).unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_config_gives_a_valid_model_or_a_refusal(
        line: Index,
        value in select(&["0", "1", "-1", "33", "4294967296", "1.0e+308", ".nan", "null", "[]", "{}", "x", "*id001", "'", "&a"][..]),
    ) {
        let loaded = load_edited(|text| {
            let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
            let start = lines.iter().position(|line| line.contains("dataparser:")).unwrap();
            let line = line.get_mut(&mut lines[start..]);
            line.replace_range(line.rfind(' ').map_or(0, |at| at + 1).., value);
            lines.join("\n")
        });
        prop_assert!(loaded.ok().is_none_or(|checkpoint| checkpoint.model.validate().is_ok()));
    }

    #[test]
    fn no_text_makes_the_yaml_reader_panic(text in "([-?:,\\[\\]{}#|>'\"% \n\té]|&a|\\*a|!!x|<<|k: |---){0,40}") {
        _ = yaml::parse(&text);
    }
}
