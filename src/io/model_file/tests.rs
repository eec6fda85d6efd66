use std::collections::HashSet;
use std::fs;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::{Activation, GridSpec, Network, Placement, RayShape, Settings, Warp};
use crate::testing::{model_of_many_parts, test_file};

/// This fixture is never regenerated, because files of version 1 must always open.
fn version_1() -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1.safetensors")).unwrap()
}

fn decoded(bytes: &[u8]) -> (Model, Extras) {
    decode(bytes).unwrap().unwrap()
}

fn encode(model: &Model, extras: &Extras) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    save(&folder.path().join("model"), model, extras).unwrap();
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
        trained_downscale: None,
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
    let (model, extras) = decoded(&version_1());
    assert_eq!(model.digest().to_hex().as_str(), "683fa26fca5c8ac8a2af51d02dee4a43b2b4b07aaff14d30cd132ac084efb8d8");
    assert_eq!((model.n_parameters(), model.stated), (856, all_settings()));
    assert_eq!(extras, Extras::from([("occupancy".into(), vec![1, 2, 3])]));
}

#[test]
fn version_1_keeps_its_hash_through_version_2() {
    for name in ["fixtures/version-1.safetensors", "fixtures/run-version-1/model.safetensors"] {
        let (model, extras) = decoded(&fs::read(test_file(name)).unwrap());
        assert_eq!(decoded(&encode(&model, &extras)), (model, extras));
    }
    let (model, _) = decoded(&fs::read(test_file("fixtures/run-version-1/model.safetensors")).unwrap());
    assert_eq!(model.digest().to_string(), "5cf8cbc2c45345bf6cf5891ba76714fcc4ea3727dbaedb0c549505c424136b5d");
}

/// The fixture was written once, from `model_of_many_parts`. Files of version 2 must open for good.
#[test]
fn version_2_opens() {
    let (model, _) = decoded(&fs::read(test_file("fixtures/version-2.safetensors")).unwrap());
    assert!(model == model_of_many_parts());
    assert_eq!(model.digest().to_hex().as_str(), "34958f8439f84fc9c773cab8b0e7d2ff6c26d119bbdcfca870a78d3a3f185890");
}

#[test]
fn the_hash_covers_every_part() {
    let (model, _) = decoded(&version_1());
    let changes: [fn(&mut Model); 4] = [
        |model| model.rays.is_unit = true,
        |model| model.rays.pixel_offset = 0.25,
        |model| model.warp = Warp::Contract,
        |model| model.placement = Placement::IDENTITY,
    ];
    let digests = changes.map(|change| {
        let mut changed = model.clone();
        change(&mut changed);
        changed.digest()
    });
    assert_eq!(digests.iter().chain([&model.digest()]).collect::<HashSet<_>>().len(), 5);
}

#[test]
fn a_level_may_have_2_to_the_24_entries_and_no_more() {
    let grid =
        |log2_table_size| GridSpec { scales: vec![4096.0], features: 1, log2_table_size, primes: [1; 3] }.lay_out();
    assert!(grid(24).validate().is_ok() && grid(24).n_entries() == 1 << 24 && grid(25).validate().is_err());
}

#[test]
fn what_a_newer_program_wrote_is_refused_by_name() {
    assert!(refusal(r#"version\":1"#, r#"version\":3"#).contains("`raybatch-model` version 3"));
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
        (|net| net.trunk[1].weights[7] = f32::NAN, "`networks.0.trunk.1.weight` holds NaN at index [1, 2]"),
        (|net| net.trunk.swap(1, 0), "trunk layer 0 takes"),
        (|net| net.trunk.resize(33, net.trunk[1].clone()), "limit is 32"),
        (|net| net.colour[0].bias.resize(1025, 0.0), "limit is 1024"),
        (|net| net.colour.last_mut().unwrap().weights.truncate(5), "5 weights for 3 outputs"),
        (|net| net.colour.truncate(1), "colours, not 3"),
        (|net| net.direction = None, "must enter one colour layer"),
        (|net| net.position = Encoding::Harmonics, "harmonics encode only directions"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    for (spoil, phrase) in faults {
        let (mut model, extras) = decoded(&version_1());
        spoil(&mut model.networks[0]);
        let message = save(&path, &model, &extras).unwrap_err().to_string();
        assert!(message.contains(phrase) && !path.exists(), "{message}");
    }
}

#[test]
fn a_hash_grid_with_any_digits_in_its_header_is_refused_or_valid() {
    let original = fs::read(test_file("fixtures/run-version-1/model.safetensors")).unwrap();
    let header_end = 8 + u64::from_le_bytes(original[..8].try_into().unwrap()) as usize;
    let digits: Vec<usize> = (8..header_end).filter(|&at| original[at].is_ascii_digit()).collect();
    let (mut random, mut n_valid, mut n_refused) = (crate::random::Random::new(1), 0, 0);
    for case in 0..256 {
        let mut bytes = original.clone();
        for _ in 0..=case % 3 {
            bytes[digits[random.below(digits.len())]] = b'0' + random.below(10) as u8;
        }
        let Ok(Some((model, _))) = decode(&bytes) else {
            n_refused += 1;
            continue;
        };
        let grid = model.networks[0].position.grid().unwrap();
        let (cascades, occupancy) = model.sampler.cascades().unwrap();
        let last = grid.hash_levels().pop().unwrap();
        assert_eq!(grid.table.n_values() as u32, (last.first_entry + last.n_entries) * grid.features, "case {case}");
        assert_eq!(32 * occupancy.len(), cascades.n_cells(), "case {case}");
        n_valid += usize::from(bytes != original);
    }
    assert!(n_valid > 0 && n_refused > 0, "{n_valid} changed files were accepted, and {n_refused} refused");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn models_round_trip_to_the_same_bytes(
        number in proptest::num::f32::NORMAL | proptest::num::f32::SUBNORMAL,
        extras in btree_map(".{0,8}", vec(any::<u8>(), 0..9), 0..4),
    ) {
        let (mut model, _) = decoded(&version_1());
        let digest = model.digest();
        model.stated = Settings { near: Some(number), ..Settings::default() };
        prop_assert_eq!(model.digest(), digest);
        model.networks[0].colour[0].bias[1] = number;
        prop_assert_ne!(model.digest(), digest);

        let bytes = encode(&model, &extras);
        prop_assert_eq!(&encode(&model, &extras), &bytes);
        prop_assert_eq!(decoded(&bytes), (model, extras));
    }
}
