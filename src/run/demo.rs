//! The scene that is built into the program. `examples/bricks` made its photographs, and `train` its model.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::earlier_model;
use crate::error::Result;
use crate::io::atomic_file;

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("../../assets/demo/", $name)))),*] };
}

const MODEL: &str = "model.safetensors";
const FILES: &[(&str, &[u8])] =
    files!["model.safetensors", "transforms_test.json", "test/r_0.png", "test/r_1.png", "test/r_2.png", "test/r_3.png"];

/// Writes the model and its held-out views into `folder`, where any command can use them. Returns the model's path.
pub(crate) fn unpack_demo(folder: &Path) -> Result<PathBuf> {
    for (name, bytes) in FILES {
        let path = folder.join(name);
        if !std::fs::read(&path).is_ok_and(|there| there == *bytes) {
            earlier_model::keep_numbered(&path)?;
            atomic_file::write(&path, |file| file.write_all(bytes))?;
        }
    }
    Ok(folder.join(MODEL))
}
