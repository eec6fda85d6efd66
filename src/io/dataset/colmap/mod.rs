//! COLMAP's sparse models. Only cameras and images are read, never the points.

mod binary;
mod models;
#[cfg(test)]
mod tests;
mod text;

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use glam::{DMat3, DMat4, DQuat, DVec3};

use super::intrinsics::Intrinsics;
use super::locate::{self, Locator};
use super::{Listing, View, pose};
use crate::error::{Error, Result};

type Cameras = HashMap<u32, Intrinsics>;

/// An entry of `images.bin` or `images.txt`.
#[derive(Clone, Debug, PartialEq)]
struct RegisteredImage {
    /// Camera from world: a quaternion, w first, then a translation.
    pose: [f64; 7],
    camera: u32,
    name: String,
}

/// The cameras file of the model in one of the places where COLMAP and its wrappers put it.
pub(super) fn find_model(folder: &Path) -> Option<PathBuf> {
    ["", "sparse/0", "sparse", "colmap/sparse/0", "0"]
        .iter()
        .flat_map(|place| ["cameras.bin", "cameras.txt"].map(|file| folder.join(place).join(file)))
        .find(|path| path.is_file())
}

pub(super) fn is_model_file(path: &Path) -> bool {
    let name = locate::file_name(path);
    matches!(name.split_once('.'), Some(("cameras" | "images" | "points3D", "bin" | "txt")))
}

/// Reads the model that `file` is part of.
pub(super) fn read(file: &Path) -> Result<Listing> {
    let sibling = |stem| file.with_file_name(stem).with_extension(file.extension().unwrap_or_default());
    let (cameras_path, images_path) = (sibling("cameras"), sibling("images"));
    let (cameras, mut entries) = if file.extension().is_some_and(|extension| extension == "bin") {
        (parse(&cameras_path, binary::cameras)?, parse(&images_path, binary::images)?)
    } else {
        (parse(&cameras_path, text::cameras)?, parse(&images_path, text::images)?)
    };
    // COLMAP's own order is that of a hash table.
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    let mut locator = Locator::within_images(&project_folder(locate::folder_of(file)));
    let views = entries.iter().map(|entry| {
        view(entry, &cameras, &mut locator)
            .map_err(|error| error.at(format_args!("image {:.200}", entry.name)).in_file(&images_path))
    });
    let mut views = views.collect::<Result<Vec<_>>>()?;
    locate::drop_ambiguous(&mut views);
    Ok(Listing { format: "colmap", views, ..Listing::default() })
}

fn parse<T>(path: &Path, parser: impl FnOnce(BufReader<File>) -> Result<T>) -> Result<T> {
    if !path.is_file() {
        return Err(Error::input("this part of the COLMAP model is missing", "copy the whole model").in_file(path));
    }
    let file = File::open(path).map_err(|error| Error::read(path, &error))?;
    parser(BufReader::new(file)).map_err(|error| error.in_file(path))
}

/// The nearest folder at or above the model that has images, else the one that holds `sparse`.
fn project_folder(model: &Path) -> PathBuf {
    let model = std::path::absolute(Path::new(".").join(model)).unwrap_or_else(|_| model.to_owned());
    let is_nested = |folder: &Path| {
        let name = locate::file_name(folder);
        name.contains("sparse") || name.contains("colmap") || name == "text" || name.parse::<u32>().is_ok()
    };
    let n_levels = model.ancestors().take(3).take_while(|folder| is_nested(folder)).count();
    let with_images = model.ancestors().take(n_levels + 1).find(|folder| !locate::image_folders(folder).is_empty());
    let above_sparse = || model.ancestors().take(2).find(|folder| folder.ends_with("sparse"))?.parent();
    with_images.or_else(above_sparse).unwrap_or(&model).to_owned()
}

fn view(entry: &RegisteredImage, cameras: &Cameras, locator: &mut Locator) -> Result<View> {
    let intrinsics = cameras.get(&entry.camera).ok_or_else(|| {
        Error::input(format!("there is no camera {}", entry.camera), "take cameras and images from one model")
    })?;
    Ok(View::new(locator.find(&entry.name)?, *intrinsics, world_from_camera(entry.pose)?))
}

fn world_from_camera(values: [f64; 7]) -> Result<DMat4> {
    for (value, field) in values.into_iter().zip(["QW", "QX", "QY", "QZ", "TX", "TY", "TZ"]) {
        pose::finite(value).map_err(|error| error.at(field))?;
    }
    let [w, x, y, z, translation @ ..] = values;
    let quaternion = DQuat::from_xyzw(x, y, z, w);
    if quaternion.length() < 1e-6 {
        return Err(Error::input("the pose is singular: its quaternion is zero", "correct it or remove the view"));
    }
    let axes = DMat3::from_quat(quaternion.normalize()).transpose();
    // COLMAP's cameras have y down and z forward.
    let flipped = DMat3::from_cols(axes.x_axis, -axes.y_axis, -axes.z_axis);
    pose::checked(DMat4::from_mat3_translation(flipped, -(axes * DVec3::from(translation))))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(cause, "copy or export the COLMAP model again")
}
