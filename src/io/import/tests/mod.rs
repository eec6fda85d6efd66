//! Whole checkpoints through [`load`].

mod containers;
mod instant_ngp;
mod jnerf;
mod orbax;
mod ports;
mod refusals;
mod robustness;
mod settings;
mod variants;

use std::fs;
use std::path::{Path, PathBuf};

use super::{Checkpoint, load};
use crate::error::Result;
use crate::io::model_file::{self, Extras};
use crate::model::{Activation, RayShape, Settings};

fn tiny(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tiny/models").join(name)
}

/// `make.py` in that folder says what each one is.
fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoints").join(name)
}

fn bytes(path: PathBuf) -> Vec<u8> {
    fs::read(path).unwrap()
}

/// Loads a temporary folder that holds these files.
fn load_folder(files: &[(&str, &[u8])]) -> Result<Checkpoint> {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        fs::write(folder.path().join(name), content).unwrap();
    }
    load(folder.path())
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, phrases: &[&str]) {
    let Err(error) = result else { panic!("accepted, instead of saying {phrases:?}") };
    let message = error.to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message:?} lacks one of {phrases:?}");
}

#[test]
fn the_three_nerf_files_hold_one_model() {
    let tf = load(&tiny("nerf-tf")).unwrap();
    assert_eq!((tf.format, tf.step, tf.files.len()), ("nerf-tf", Some(1500), 2));
    assert_eq!(load(&tiny("nerf-tf/model_fine_001500.npy")).unwrap().files, tf.files);
    assert_ne!(tf.model.networks[1], tf.model.networks[0]);
    for name in ["nerf-pytorch", "nerf-pytorch-legacy"] {
        let torch = load(&tiny(name)).unwrap();
        assert_eq!((torch.format, torch.step), ("nerf-pytorch", Some(1500)));
        assert!(torch.model == tf.model, "{name}");
    }
}

#[test]
fn nerf_pl_is_the_same_nerf_on_unit_rays() {
    let (lightning, tf) = (load(&fixture("nerf-pl.ckpt")).unwrap(), load(&tiny("nerf-tf")).unwrap().model);
    assert_eq!(lightning.format, "nerf-pl");
    assert_eq!((lightning.model.n_parameters(), &lightning.model.sampler), (tf.n_parameters(), &tf.sampler));
    let skips = lightning.model.networks[1].trunk.iter().map(|layer| layer.n_position > 0);
    assert_eq!(Vec::from_iter(skips), [true, false, false, false, true, false, false, false]);
    assert!(lightning.model.rays.is_unit && !tf.rays.is_unit);
}

#[test]
fn settings_are_only_what_the_files_state() {
    let settings = |name| load(&tiny(name)).unwrap().model.stated;
    assert_eq!(settings("nerf-tf"), Settings::default());
    assert_eq!(settings("mip-flax"), Settings::default());
    assert_eq!(settings("mip-pytorch"), Settings { samples: Some(128), ..Settings::default() });
    let llff = Settings {
        near: Some(0.0),
        far: Some(1.0),
        ndc: Some(true),
        ray_shape: Some(RayShape::Cylinder),
        background: Some([0.0; 3]),
        ..Settings::default()
    };
    assert_eq!(settings("mip-flax-llff"), llff);
    let relu = Settings {
        samples: Some(48),
        ndc: Some(false),
        density_activation: Some(Activation::Relu),
        density_bias: Some(0.0),
        rgb_padding: Some(0.0),
        ..Settings::default()
    };
    assert_eq!(settings("mip-flax-relu"), relu);
}

#[test]
fn every_format_survives_conversion() {
    let folder = tempfile::tempdir().unwrap();
    let extras = Extras::from([("occupancy".into(), vec![1, 2, 3])]);
    for name in ["nerf-tf", "mip-flax-llff", "mip-flax-relu", "mip-pytorch"] {
        let model = load(&tiny(name)).unwrap().model;
        model_file::save(&folder.path().join("model.safetensors"), &model, &extras).unwrap();
        let converted = load(folder.path()).unwrap();
        assert_eq!((converted.format, &converted.extras), ("raybatch", &extras));
        assert!(converted.model == model, "{name}");
    }
}
