//! The ports of NeRF and mip-NeRF. `tests/cli/conformance.rs` scores their real files.

use super::*;
use crate::io::import::from_arrays;
use crate::model::field::Mlp;
use crate::random::Random;

#[test]
fn krrish94s_network_has_no_relu_after_its_first_layer_and_one_after_its_bottleneck() {
    let mut random = Random::new(2);
    let shapes = [
        ("layer1", 5, 3),
        ("layers_xyz.0", 4, 5),
        ("fc_alpha", 1, 4),
        ("fc_feat", 6, 4),
        ("layers_dir.0", 7, 9),
        ("fc_rgb", 3, 7),
    ];
    let layers = shapes.map(|(_, n_outputs, n_inputs)| (random.signed(n_outputs * n_inputs), random.signed(n_outputs)));
    let arrays = shapes.iter().zip(layers.clone()).flat_map(|(&(name, n_outputs, n_inputs), (weights, bias))| {
        [
            (format!("{name}.weight"), vec![n_outputs, n_inputs], weights),
            (format!("{name}.bias"), vec![n_outputs], bias),
        ]
    });
    let mlp =
        Mlp::fold(&from_arrays(arrays, None).unwrap().model.networks[0], true, crate::model::field::Widths::Pruned)
            .unwrap();
    let linear = |index: usize, inputs: &[f32]| -> Vec<f32> {
        let dot = |row: &[f32]| row.iter().zip(inputs).map(|(weight, input)| weight * input).sum::<f32>();
        layers[index].0.chunks(shapes[index].2).zip(&layers[index].1).map(|(row, bias)| dot(row) + bias).collect()
    };
    let relu = |values: Vec<f32>| Vec::from_iter(values.into_iter().map(|value| value.max(0.0)));
    for point in random.signed(60).chunks(3) {
        // The direction is zero, so the view term is its layer's bias.
        let hidden = relu(linear(1, &linear(0, point)));
        let want = [linear(2, &hidden), linear(5, &relu(linear(4, &relu(linear(3, &hidden)))))].concat();
        let got = mlp.reference(point, &mlp.view_term.as_ref().unwrap().layer.bias);
        assert!(want.iter().zip(got).all(|(&want, got)| (f64::from(want) - got).abs() < 1e-5), "{want:?} {got:?}");
    }
}

#[test]
fn an_orbax_folder_without_arrays_is_refused_unless_a_later_file_lies_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let [orbax, earlier, later] = [20, 10, 30].map(|step| folder.path().join(format!("checkpoint_{step}")));
    fs::create_dir(&orbax).and_then(|()| fs::write(orbax.join("_METADATA"), "{}")).unwrap();
    fs::copy(fixture("flax-no-directions"), earlier).unwrap();
    [folder.path(), &orbax]
        .into_iter()
        .for_each(|path| assert_refused(load(path), &["checkpoint_20", "Orbax", "to_bytes"]));
    fs::copy(fixture("flax-no-directions"), &later).unwrap();
    assert_eq!(load(folder.path()).unwrap().files, [later]);
}

#[test]
fn mipnerf_pl_refuses_a_forks_setting() {
    // The tensor is there only to be recognised.
    let pickle =
        b"\x80\x02}(U\x16mlp.extra_layer.weightcnumpy\n_frombuffer\n(C\0cnumpy\ndtype\nU\x02f4\x85R(K\x03U\x01<tb\
        K\0\x85U\x01CtRU\x10hyper_parameters}U\x0enerf.unbounded\x88su.";
    assert_refused(load_folder(&[("last.ckpt", pickle)]), &["`nerf.unbounded = true`", "no such setting"]);
}

#[test]
#[ignore = "needs RAYBATCH_TEST_DATA"]
fn real_scenes_jaxnerf_follows_a_config_beside_it() {
    let shared = PathBuf::from(std::env::var_os("RAYBATCH_TEST_DATA").unwrap());
    let file = bytes(shared.join("inputs/checkpoint-jaxnerf/run/checkpoint_1500"));
    let with = |flags: &str| load_folder(&[("checkpoint_1", &file), ("a.yaml", flags.as_bytes())]).map(|it| it.model);
    let stock = with("dataset: llff").unwrap();
    let other = with("legacy_posenc_order: true\nuse_pixel_centers: true\nnum_fine_samples: 9").unwrap();
    assert_eq!((stock.stated.ndc, stock.rays.ndc_view_direction), (Some(true), crate::model::ViewDirection::Unit));
    assert!(other.networks != stock.networks && other.rays.pixel_offset == 0.5 && other.stated.fine_samples == Some(9));
    let spherified = with("dataset: llff\nspherify: true").unwrap();
    assert!(spherified.loader.spherifies && spherified.stated.ndc == Some(false));
}

#[test]
fn parameters_from_memory_are_not_taken_for_the_file_of_their_settings() {
    let run = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tiny/nerfstudio/run");
    let mut contents = crate::io::import::containers::read(&load(&run).unwrap().files[0]).unwrap();
    let names = Vec::from_iter(contents.names().filter(|name| name.starts_with("pipeline.")).cloned());
    let arrays = names.into_iter().map(|name| {
        let tensor = contents.take(&name).unwrap();
        (name, tensor.shape.clone(), Vec::from_iter(tensor.decode().unwrap().into_iter().map(|value| value as f32)))
    });
    let checkpoint = from_arrays(arrays, Some(&run)).unwrap();
    assert!(checkpoint.is_from_memory && checkpoint.files[0].ends_with("config.yml"));
    // The protocol's AlexNet is looked for in a nerfstudio checkpoint, and must not be in its config.
    let of_protocol = Some(crate::model::lpips::Backbone::Alex);
    crate::io::import::LpipsRequest::default().load(of_protocol, Some(&checkpoint), None).unwrap();
}
