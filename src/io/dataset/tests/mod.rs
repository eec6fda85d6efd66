//! Datasets as users have them, opened through the module's own API.

mod files;
mod layouts;
mod matrices;
mod orientation;
mod splits;
mod transforms;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use image::{Rgb, RgbImage};
use serde_json::{Value, json};

use super::view::ScaledView;
use super::*;

/// A dataset under construction, in a temporary folder.
pub(super) struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// A PNG of one grey level, whatever its name.
    pub fn image(&self, name: &str, [width, height]: [u32; 2], grey: u8) -> &Self {
        let image = RgbImage::from_pixel(width, height, Rgb([grey; 3]));
        image.save_with_format(self.write(name, "").path(name), image::ImageFormat::Png).unwrap();
        self
    }

    fn zip(&self, name: &str, files: impl IntoIterator<Item = (String, Vec<u8>)>) -> &Self {
        let mut zip = zip::ZipWriter::new(fs::File::create(self.path(name)).unwrap());
        for (name, bytes) in files {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(&bytes).unwrap();
        }
        zip.finish().unwrap();
        self
    }

    pub fn open(&self) -> Result<Dataset> {
        Dataset::open(self.0.path())
    }

    fn transforms(&self, top: &Value) -> Result<Dataset> {
        self.write("transforms.json", top.to_string()).open()
    }
}

#[track_caller]
pub(super) fn assert_refused<T: std::fmt::Debug>(result: Result<T>, parts: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[track_caller]
fn assert_noted(dataset: &Dataset, part: &str) {
    assert!(dataset.notes.iter().any(|note| note.contains(part)), "{:?}", dataset.notes);
}

fn tiny(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tiny").join(name)
}

fn frame(file_path: &str) -> Value {
    json!({"file_path": file_path, "transform_matrix": [[1, 0, 0, 4], [0, 1, 0, 5], [0, 0, 1, 6], [0, 0, 0, 1]]})
}

/// A camera file for 8 x 4 images at these paths.
fn naming(paths: &[impl AsRef<str>]) -> Value {
    let frames: Vec<_> = paths.iter().map(|path| frame(path.as_ref())).collect();
    json!({"w": 8.0, "h": 4.0, "fl_x": 10, "cx": 3, "cy": 1, "frames": frames})
}

fn with(mut object: Value, extra: Value) -> Value {
    object.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    object
}

fn names(dataset: &Dataset, split: Split) -> Vec<&str> {
    dataset.split(split).unwrap().iter().map(|view| view.name.as_str()).collect()
}

/// Width, height, fx, fy, cx, cy.
pub(super) fn numbers(shot: &ScaledView) -> [f64; 6] {
    let camera = shot.camera;
    [camera.width.into(), camera.height.into(), camera.focal.x, camera.focal.y, camera.centre.x, camera.centre.y]
}
