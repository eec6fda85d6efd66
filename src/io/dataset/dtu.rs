//! DTU as IDR and NeuS ship it: an `.npz` file of projection matrices, which pair with `image/*` and `mask/*` in order of name.

use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::path::Path;

use glam::{DMat3, DMat4, DVec4};
use zip::ZipArchive;

use super::{Dataset, Images, Intrinsics, View, check_view_count, locate, pose};
use crate::error::{Error, Result};
use crate::io::file;
use crate::io::images::npy;

/// NeuS reads the first, and IDR the second.
pub(super) const FILES: [&str; 2] = ["cameras_sphere.npz", "cameras.npz"];
/// This is more than the longest header and a 4 x 4 matrix take.
const MAX_ARRAY_BYTES: u64 = 8192;

type Archive = ZipArchive<BufReader<File>>;

pub(super) fn read(path: &Path) -> Result<Dataset> {
    let mut archive = ZipArchive::new(file::open(path)?).map_err(damaged)?;
    let number = |name: &str| name.strip_prefix("world_mat_")?.strip_suffix(".npy")?.parse::<u32>().ok();
    let count = archive.file_names().flatten().filter_map(|name| number(&name)).count();
    check_view_count(count as u64)?;
    let mut views = (0..count.max(1)).map(|index| view(&mut archive, index)).collect::<Result<Vec<_>>>()?;

    let files_in = |names: &[&str]| {
        let mut folders = names.iter().map(|name| locate::image_files(&file::folder(path).join(name)));
        folders.find(|files| !files.is_empty()).unwrap_or_default()
    };
    let (files, masks) = (files_in(&["image", "images", "rgb"]), files_in(&["mask", "masks"]));
    if ![0, count].contains(&files.len()) {
        let cause = format!("it has {count} cameras for {} images", files.len());
        return Err(Error::input(cause, "keep exactly one image per camera, as they are paired in order"));
    }
    views.iter_mut().zip(files).for_each(|(view, file)| view.images = Images::listed([(1, file)]));
    let notes = Vec::from_iter(locate::pair_masks(&mut views, masks));
    // NeuS reads with OpenCV, which applies EXIF orientation.
    views.iter_mut().for_each(|view| view.prefers_upright = true);
    Ok(Dataset { format: "dtu", views, notes, ..Dataset::default() })
}

/// `scale_mat` maps the model's world to the scanner's, and `world_mat` projects that to pixels.
fn view(archive: &mut Archive, index: usize) -> Result<View> {
    let [world, scale] = ["world", "scale"].map(|name| format!("{name}_mat_{index}"));
    let is_scaled = archive.index_for_name("scale_mat_0.npy").is_some();
    let mut read = |name: &str| matrix(archive, name).map_err(|error| error.at(name));
    let projection = read(&world)? * if is_scaled { read(&scale)? } else { DMat4::IDENTITY };
    decompose(projection).map_err(|error| error.at(world))
}

fn matrix(archive: &mut Archive, name: &str) -> Result<DMat4> {
    let missing = || Error::input("it is missing", "name the cameras.npz or cameras_sphere.npz of IDR or NeuS");
    let index = archive.index_for_name(&format!("{name}.npy")).ok_or_else(missing)?;
    let mut bytes = Vec::new();
    archive.by_index(index).map_err(damaged)?.take(MAX_ARRAY_BYTES).read_to_end(&mut bytes).map_err(damaged)?;
    let array = npy::Array::new(Cursor::new(bytes))?;
    if !matches!(array.shape(), [3 | 4, 4]) {
        return Err(Error::input(format!("its shape is {:?}", array.shape()), "save a 3 x 4 or 4 x 4 matrix"));
    }
    let mut rows = DVec4::AXES.map(|row| row.to_array());
    for (entry, value) in rows.as_flattened_mut().iter_mut().zip(array.into_f64()?) {
        *entry = pose::finite(value)?;
    }
    Ok(DMat4::from_cols_array_2d(&rows).transpose())
}

/// Factors a projection into K [R | t], by making the rows of its left 3 x 3 block orthonormal from the last one up.
fn decompose(projection: DMat4) -> Result<View> {
    let block = DMat3::from_mat4(projection);
    let position = -(block.inverse() * projection.w_axis.truncate());
    if !position.is_finite() {
        return Err(Error::input("the projection is singular", "correct it"));
    }
    // A projection is the same at any scale, even a negative one.
    let rows = block.transpose() * (block.determinant().signum() / block.row(2).length());
    let forward = rows.z_axis;
    let down = rows.y_axis.reject_from(forward).normalize();
    let right = down.cross(forward);
    let focal = [rows.x_axis.dot(right), rows.y_axis.dot(down)];
    let centre = [rows.x_axis.dot(forward), rows.y_axis.dot(forward)];
    let pose = pose::checked(DMat4::from_mat3_translation(DMat3::from_cols(right, down, forward), position))?;
    let intrinsics = Intrinsics::pinhole(focal, centre, rows.x_axis.dot(down))?;
    Ok(View::new(Images::default(), intrinsics, pose::from_opencv(pose)))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(format!("it is not a whole .npz file: {cause}"), "copy or export it again")
}
