use std::fs;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::{Activation, MlpModel, Network, RayShape};

/// Written once and never again: files of version 1 must open for good.
fn version_1() -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1.safetensors")).unwrap()
}

fn decode_mlp(bytes: &[u8]) -> (MlpModel, Extras) {
    let (model, extras) = decode(bytes).unwrap().unwrap();
    (model.into_mlp(), extras)
}

fn encode(model: &MlpModel, extras: &Extras) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    save(&folder.path().join("model"), &model.clone().into(), extras).unwrap();
    fs::read(folder.path().join("model")).unwrap()
}

fn all_settings() -> Settings {
    Settings {
        samples: Some(16),
        fine_samples: Some(32),
        levels: Some(2),
        near: Some(0.1),
        far: Some(6.5),
        ndc: Some(false),
        lindisp: Some(true),
        ray_shape: Some(RayShape::Cylinder),
        integrate: Some(false),
        resample_padding: Some(0.01),
        density_activation: Some(Activation::Softplus),
        density_bias: Some(-1.0),
        rgb_padding: Some(0.001),
        background: Some([0.25, 0.5, 1.0]),
    }
}

/// The error for the fixture with a piece of its header replaced by one as long.
fn refusal(old: &str, new: &str) -> String {
    let mut bytes = version_1();
    let at = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    decode(&bytes).unwrap_err().to_string()
}

#[test]
fn version_1_opens() {
    let (model, extras) = decode_mlp(&version_1());
    assert_eq!(model.digest().to_hex().as_str(), "683fa26fca5c8ac8a2af51d02dee4a43b2b4b07aaff14d30cd132ac084efb8d8");
    assert_eq!((model.n_parameters(), model.settings), (856, all_settings()));
    assert_eq!(extras, Extras::from([("occupancy".into(), vec![1, 2, 3])]));
}

#[test]
fn what_a_newer_program_wrote_is_refused_by_name() {
    assert!(refusal(r#"version\":1"#, r#"version\":2"#).contains("`raybatch-model` version 2"));
    assert!(refusal("mlp", "new").contains("unknown variant `new`"));
    assert!(refusal("lindisp", "shutter").contains("unknown field `shutter`"));
}

#[test]
fn tensors_must_match_the_header() {
    assert!(refusal("[0,15,0]", "[0,14,0]").contains("`coarse.trunk.0.weight` is F32 [15, 5]"));
    assert!(refusal("extra.", "other.").contains("does not describe"));
}

#[test]
fn an_invalid_model_is_not_saved() {
    type Fault = (fn(&mut Network), &'static str);
    let faults: [Fault; 8] = [
        (|net| net.trunk[1].weights[7] = f32::NAN, "`coarse.trunk.1.weight` holds NaN at index [1, 2]"),
        (|net| net.trunk.swap(1, 0), "trunk layer 0 takes"),
        (|net| net.trunk.resize(33, net.trunk[1].clone()), "limit is 32"),
        (|net| net.view[0].bias.resize(1025, 0.0), "limit is 1024"),
        (|net| net.rgb.weights.truncate(5), "5 weights for 3 outputs"),
        (|net| net.density = net.trunk[1].clone(), "5 densities"),
        (|net| net.bottleneck = None, "must come together"),
        (|net| net.position.min_octave = 1, "different encodings"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    for (spoil, phrase) in faults {
        let (mut model, extras) = decode_mlp(&version_1());
        spoil(&mut model.coarse);
        let message = save(&path, &model.into(), &extras).unwrap_err().to_string();
        assert!(message.contains(phrase) && !path.exists(), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_hash_grid_with_any_digits_in_its_header_is_refused_or_valid(changes in vec((any::<prop::sample::Index>(), b'0'..=b'9'), 1..4)) {
        let mut bytes = fs::read(crate::testing::test_file("fixtures/run-version-1/model.safetensors")).unwrap();
        let header_end = 8 + u64::from_le_bytes(bytes[..8].try_into().unwrap()) as usize;
        let digits: Vec<usize> = (8..header_end).filter(|&at| bytes[at].is_ascii_digit()).collect();
        changes.iter().for_each(|(index, digit)| bytes[*index.get(&digits)] = *digit);
        if let Ok(Some((Model::HashGrid(model), _))) = decode(&bytes) {
            let last = model.grid.levels().last().unwrap();
            prop_assert_eq!(model.table.len() as u32, (last.first_entry + last.n_entries) * model.grid.features);
            prop_assert_eq!(32 * model.occupancy.len(), model.cascades.n_cells());
        }
    }

    #[test]
    fn models_round_trip_to_the_same_bytes(
        number in proptest::num::f32::NORMAL | proptest::num::f32::SUBNORMAL,
        extras in btree_map(".{0,8}", vec(any::<u8>(), 0..9), 0..4),
    ) {
        let (mut model, _) = decode_mlp(&version_1());
        let digest = model.digest();
        model.settings = Settings { near: Some(number), ..Settings::default() };
        prop_assert_eq!(model.digest(), digest);
        model.coarse.rgb.bias[1] = number;
        prop_assert_ne!(model.digest(), digest);

        let bytes = encode(&model, &extras);
        prop_assert_eq!(&encode(&model, &extras), &bytes);
        prop_assert_eq!(decode_mlp(&bytes), (model, extras));
    }
}
