//! Every layout and container, against values that NumPy computed in the foreign order.

use std::collections::BTreeMap;

use safetensors::Dtype;
use safetensors::tensor::TensorView;

use super::*;
use crate::io::import::containers::torch;
use crate::model::{Dense, Encoding, Network};

/// As in `make.py`.
const POSITION: [f64; 3] = [0.31, -0.72, 0.55];
const DIRECTION: [f64; 3] = [0.48, 0.6, -0.64];

fn encode(encoding: &Encoding, vector: [f64; 3]) -> Vec<f64> {
    let Encoding::Frequency(encoding) = encoding else { panic!() };
    let mut features = if encoding.identity { vector.to_vec() } else { Vec::new() };
    for k in encoding.min_octave..encoding.min_octave + encoding.n_octaves {
        let scaled = vector.map(|x| x * f64::from(1 << k));
        features.extend(scaled.map(f64::sin));
        features.extend(scaled.map(f64::cos));
    }
    features
}

/// Raw RGB and density, straight from the description of [`Network`].
fn evaluate(network: &Network) -> Vec<f64> {
    let position = encode(&network.position, POSITION);
    let direction = network.direction.as_ref().map_or(Vec::new(), |encoding| encode(encoding, DIRECTION));
    let linear = |hidden: &[f64], layer: &Dense| -> Vec<f64> {
        let inputs = [hidden, &position[..layer.n_position], &direction[..layer.n_direction]].concat();
        let weight = |i, j| f64::from(layer.weights[i * layer.n_outputs() + j]);
        let output = |j| f64::from(layer.bias[j]) + (0..inputs.len()).map(|i| inputs[i] * weight(i, j)).sum::<f64>();
        (0..layer.n_outputs()).map(output).collect()
    };
    let relu = |hidden: Vec<f64>, layer| linear(&hidden, layer).iter().map(|x| x.max(0.0)).collect();
    let trunk = network.trunk.iter().fold(Vec::new(), relu);
    let bottleneck = network.bottleneck.as_ref().map_or(trunk.clone(), |layer| linear(&trunk, layer));
    let (rgb, view) = network.colour.split_last().unwrap();
    [linear(&view.iter().fold(bottleneck, relu), rgb), linear(&trunk, &network.density)].concat()
}

#[test]
fn canonical_networks_compute_what_the_foreign_ones_do() {
    let cases: BTreeMap<String, Vec<[f64; 4]>> = serde_json::from_slice(&bytes(fixture("expected.json"))).unwrap();
    assert_eq!(cases.len(), 14);
    for (name, expected) in cases {
        let model = load(&fixture(&name)).unwrap().model;
        let actual: Vec<_> = model.networks.iter().flat_map(evaluate).collect();
        assert_eq!(actual.len(), 4 * expected.len(), "{name}");
        for (actual, expected) in actual.iter().zip(expected.as_flattened()) {
            assert!((actual - expected).abs() < 1e-12, "{name}: {actual} is not {expected}");
        }
    }
}

#[test]
fn a_state_dict_exported_as_safetensors_is_the_same_model() {
    let mut tensors = torch::read_zip(&bytes(tiny("mip-pytorch/model.pt")).into()).unwrap();
    let names = ["weight", "bias", "scales"].map(|end| tensors.prefixes(end).into_iter().map(move |p| p + end));
    let stored: Vec<_> = names.into_iter().flatten().map(|name| (tensors.take(&name).unwrap(), name)).collect();
    let data: Vec<Vec<u8>> = stored.iter().map(|(tensor, _)| tensor.storage.to_vec().unwrap()).collect();
    let views = stored.iter().zip(&data).map(|((tensor, name), data)| {
        let dtype = if tensor.element.is_float() { Dtype::F32 } else { Dtype::I64 };
        (name, TensorView::new(dtype, tensor.shape.clone(), data).unwrap())
    });
    let exported = load_folder(&[("model.safetensors", &safetensors::serialize(views, None).unwrap())]).unwrap();
    assert!(exported.model == load(&tiny("mip-pytorch")).unwrap().model);
}

#[test]
fn the_step_in_a_file_wins_over_its_name() {
    let step = |name, source| load_folder(&[(name, &bytes(source))]).unwrap().step;
    assert_eq!(step("7.tar", fixture("torch-bf16-compiled.tar")), Some(1 << 33));
    assert_eq!(step("checkpoint_7", tiny("mip-flax/checkpoint_1500")), Some(1500));
    assert_eq!(step("checkpoint_7", fixture("flax-no-directions")), Some(7));
    assert_eq!(step("renamed.bin", fixture("mip-torch-wrapped.pt")), None);
}

#[test]
fn a_folder_gives_its_latest_checkpoint() {
    let net = bytes(fixture("tf-no-directions.npy"));
    let names =
        ["model_9.npy", "model_10.npy", "model_fine_10.npy", "optimizer_11.npy", "model_12.npy.tmp", "optim.pt"];
    let checkpoint = load_folder(&names.map(|name| (name, net.as_slice()))).unwrap();
    let read: Vec<_> = checkpoint.files.iter().map(|path| path.file_name().unwrap()).collect();
    assert_eq!(read, ["model_10.npy", "model_fine_10.npy"]);
}
