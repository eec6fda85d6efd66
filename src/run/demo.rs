//! The scene that is built into the program. `examples/bricks` made its photographs, and `train` its model.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::earlier_model;
use crate::error::Result;
use crate::io::atomic_file;
use crate::report::{MODEL, recognise};

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("../../assets/demo/", $name)))),*] };
}

macro_rules! training_files {
    ($($index:literal)*) => {
        &[
            ("transforms_train.json", include_bytes!("../../assets/demo-train/transforms_train.json")),
            $((concat!("train/r_", $index, ".png"), include_bytes!(concat!("../../assets/demo-train/train/r_", $index, ".png")))),*
        ]
    };
}

const FILES: &[(&str, &[u8])] =
    files!["model.safetensors", "transforms_test.json", "test/r_0.png", "test/r_1.png", "test/r_2.png", "test/r_3.png"];
/// These few small views are enough to try `train` on.
const TRAINING_FILES: &[(&str, &[u8])] =
    training_files![0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31];

/// Writes the model and its dataset into `folder`, where any command can use them. Returns the model's path.
pub(crate) fn unpack_demo(folder: &Path) -> Result<PathBuf> {
    let is_there = |path: &Path, bytes: &[u8]| path.is_file() && std::fs::read(path).is_ok_and(|there| there == bytes);
    let missing = Vec::from_iter(
        FILES
            .iter()
            .chain(TRAINING_FILES)
            .map(|&(name, bytes)| (folder.join(name), bytes))
            .filter(|it| !is_there(&it.0, it.1)),
    );
    let model = folder.join(MODEL);
    if let Some((path, _)) = missing.iter().find(|(path, _)| *path != model && !recognise::is_free(path)) {
        return Err(recognise::not_ours(path));
    }
    if missing.iter().any(|(path, _)| *path == model) && earlier_model::at(&model)?.is_some() {
        earlier_model::keep_numbered(&model)?;
    }
    missing.iter().try_for_each(|(path, bytes)| atomic_file::write(path, |file| file.write_all(bytes)))?;
    Ok(model)
}
