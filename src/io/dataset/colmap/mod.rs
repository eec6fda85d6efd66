//! COLMAP's sparse models. Only cameras and images are read, never the points.

mod binary;
mod records;
#[cfg(test)]
mod tests;
mod text;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use glam::{DMat3, DMat4, DQuat, DVec3};

use self::records::{Cameras, POSE_FIELDS, RegisteredImage};
use super::splits::SplitLists;
use super::{Dataset, Locator, Split, View, locate, pose, scannetpp};
use crate::error::{Error, Result};
use crate::io::file;
use crate::model::{DatasetRules, ViewOrder};

/// A text file is read whole. Most of `images.txt` is its 2D points, at about 50 bytes each.
const MAX_TEXT_BYTES: u64 = 4 << 30;

/// Looks for a model's cameras file in the folders where COLMAP and its wrappers put it.
pub(super) fn find_model(folder: &Path) -> Option<PathBuf> {
    ["", "sparse/0", "sparse", "colmap/sparse/0", "0"]
        .iter()
        .flat_map(|place| ["cameras.bin", "cameras.txt"].map(|file| folder.join(place).join(file)))
        .find(|path| path.is_file())
}

pub(super) fn is_model_file(path: &Path) -> bool {
    let name = file::name(path);
    matches!(name.split_once('.'), Some(("cameras" | "images" | "points3D", "bin" | "txt")))
}

/// Reads the model that `file` is part of.
pub(super) fn read(file: &Path, rules: Option<&DatasetRules>) -> Result<Dataset> {
    // nerfstudio prefers the text files, whose order may not be that of the binary ones.
    let text = file.with_file_name("images.txt");
    let is_text = file.with_file_name("cameras.txt").is_file()
        && text.is_file()
        && rules.is_some_and(|it| it.multinerf.is_none());
    let file = if is_text { &text } else { file };
    let images_path = sibling(file, "images");
    let cameras = parse(&sibling(file, "cameras"), binary::cameras, text::cameras)?;
    let mut entries = parse(&images_path, binary::images, text::images)?;
    if rules.and_then(|rules| rules.multinerf).is_some_and(|rules| rules.has_one_camera) {
        entries.iter_mut().for_each(|entry| entry.camera = 1);
    }
    match rules.map(|rules| rules.order) {
        Some(ViewOrder::Stored) => {}
        Some(_) => entries.sort_by_key(|entry| entry.id),
        // COLMAP writes its images in the arbitrary order of a hash table.
        None => entries.sort_by(|a, b| a.name.cmp(&b.name)),
    }
    let model = file::folder(file);
    let project = rules.and_then(|rules| folder_above(model, rules.cameras.as_ref()?));
    let project = project.unwrap_or_else(|| project_folder(model));
    let scannetpp = scannetpp::image_folder(file).filter(|_| locate::image_folders(&project).is_empty());
    let named = |folder: &Option<String>| Some(Locator::only_in(&project.join(folder.as_ref()?)));
    let (images, masks) = (rules.and_then(|it| named(&it.images)), rules.and_then(|it| named(&it.masks)));
    let project = scannetpp.as_deref().map_or(project, |images| file::folder(images).to_owned());
    let mut locator = images.unwrap_or_else(|| {
        scannetpp
            .map_or_else(|| Locator::within_images(&project), |images| Locator::new(&project, "images", Some(images)))
    });
    let views = entries.iter().map(|entry| {
        view(entry, &cameras, &mut locator)
            .map_err(|error| error.at(format_args!("image {:.200}", entry.name)).in_file(&images_path))
    });
    let mut views = views.collect::<Result<Vec<_>>>()?;
    if let Some(mut masks) = masks {
        for (view, entry) in views.iter_mut().zip(&entries) {
            view.masks = masks.find(&format!("{}.png", locate::stem(&entry.name)))?;
        }
    }
    // A model's rules have already chosen among the reconstructions.
    let mut notes = Vec::from_iter(rules.is_none().then(|| larger_model(model, views.len())).flatten());
    let lists = SplitLists::in_folders(&[model, &project], &mut notes)?;
    let rest = if lists.has(Split::Test) || lists.has(Split::Val) { Split::Train } else { Split::Test };
    let suggested_splits = lists.splits_of(&views, rest, &mut notes);
    Ok(Dataset { format: "colmap", views, suggested_splits, notes, ..Dataset::default() })
}

fn sibling(file: &Path, stem: &str) -> PathBuf {
    file.with_file_name(stem).with_extension(file.extension().unwrap_or_default())
}

/// COLMAP may make several numbered models of one capture. The first is still the one to read, because other
/// programs train on it and each model has its own coordinates.
fn larger_model(model: &Path, n_images: usize) -> Option<String> {
    let is_numbered = |folder: &Path| file::name(folder).parse::<u32>().is_ok();
    let others = file::entries(model.parent().filter(|_| is_numbered(model))?);
    let others = others.into_iter().filter(|other| is_numbered(other) && other.file_name() != model.file_name());
    let images = |model: &Path| parse(&sibling(&find_model(model)?, "images"), binary::images, text::images).ok();
    let counted = others.filter_map(|other| Some((images(&other)?.len(), other)));
    let (count, largest) = counted.max().filter(|&(count, _)| count > n_images)?;
    let (model, largest) = (model.display(), largest.display());
    Some(format!("{model} is read, with {n_images} images, but {largest} has {count}: give its path to use it"))
}

/// The folder from which `relative` leads to the model.
fn folder_above(model: &Path, relative: &str) -> Option<PathBuf> {
    let depth = Path::new(relative).components().count();
    model.ancestors().nth(depth).filter(|_| model.ends_with(relative)).map(Path::to_owned)
}

fn parse<T>(path: &Path, binary: fn(BufReader<File>) -> Result<T>, text: fn(&[u8]) -> Result<T>) -> Result<T> {
    let parsed = if !path.is_file() {
        Err(Error::input("this part of the COLMAP model is missing", "copy the whole model"))
    } else if file::has_extension(path, "bin") {
        binary(file::open(path)?)
    } else {
        text(&file::read(path, MAX_TEXT_BYTES, "convert the model to .bin with `colmap model_converter`")?)
    };
    parsed.map_err(|error| error.in_file(path))
}

/// Finds the nearest folder at or above the model that has images, or else the folder that holds `sparse`.
fn project_folder(model: &Path) -> PathBuf {
    let model = std::path::absolute(Path::new(".").join(model)).unwrap_or_else(|_| model.to_owned());
    let is_nested = |folder: &Path| {
        let name = file::name(folder);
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
    for (value, field) in values.into_iter().zip(POSE_FIELDS) {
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
