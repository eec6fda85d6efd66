//! LLFF's `poses_bounds.npy`: forward-facing captures, whose images pair with poses in order of name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use glam::{DMat3, DMat4, DVec3};

use super::{Dataset, Focal, Images, Intrinsics, View, check_view_count, locate, pose, size_from, splits};
use crate::camera::{ForwardFacing, Lens};
use crate::error::{Error, Result};
use crate::io::file;
use crate::io::images::npy;

/// LLFF's `bd_factor`. The scene is scaled so that the smallest near bound times this factor is 1.
const BOUND_FACTOR: f64 = 0.75;

/// Returns each view, without its image, and its near and far.
pub(super) fn read_rows(path: &Path) -> Result<(Vec<View>, Vec<[f64; 2]>)> {
    let array = npy::Array::new(file::open(path)?)?;
    let &[count @ (1..), 17] = array.shape() else {
        let cause = format!("its shape is {:?}, not N x 17", array.shape());
        return Err(Error::input(cause, "name LLFF's poses_bounds.npy"));
    };
    check_view_count(count)?;
    let values = array.into_f64()?;
    let rows = values.as_chunks().0.iter().enumerate();
    let rows = rows.map(|(index, row)| parse_row(row).map_err(|error| error.at(format_args!("frame {index}"))));
    rows.collect()
}

pub(super) fn read(path: &Path) -> Result<Dataset> {
    let (mut views, bounds) = read_rows(path)?;
    let mut notes = Vec::new();
    let files = list_images(file::folder(path), views.len(), &mut notes)?;
    for (index, view) in views.iter_mut().enumerate() {
        view.images = Images::listed(files.iter().map(|(&factor, files)| (factor, files[index].clone())));
        view.always_centred = true;
    }
    splits::hold_out(&mut views, |index| index.is_multiple_of(splits::HOLD_OUT_EVERY));
    let forward_facing = Some(forward_facing(&views, &bounds)?);
    Ok(Dataset { format: "llff", views, has_splits: true, forward_facing, notes, ..Dataset::default() })
}

/// A row holds a 3 x 5 matrix, whose columns are down, right, back, position and height/width/focal, then near and far.
fn parse_row(row: &[f64; 17]) -> Result<(View, [f64; 2])> {
    for (index, &value) in row.iter().enumerate() {
        let field = match index {
            15.. => "bounds",
            4 | 9 | 14 => "height, width and focal length",
            _ => "pose",
        };
        pose::finite(value).map_err(|error| error.at(format_args!("{field} (column {index})")))?;
    }
    let [down, right, back, position, hwf] = std::array::from_fn(|i| DVec3::new(row[i], row[5 + i], row[10 + i]));
    let focal = Some(Focal::Pixels(hwf.z).checked()?);
    let size = Some(size_from(hwf.y, hwf.x)?);
    if row[15] < 1e-12 {
        return Err(Error::input(format!("near is {}", row[15]), "make it positive, as it sets the scene's scale"));
    }
    let pose = pose::checked(DMat4::from_mat3_translation(DMat3::from_cols(right, -down, back), position))?;
    let intrinsics = Intrinsics { size, focal: [focal; 2], centre: [None; 2], lens: Lens::Pinhole };
    Ok((View::new(Images::default(), intrinsics, pose), pose::bounds(row[15], row[16])?))
}

/// Lists the folders that have exactly one image per pose. With any other count, the pairing would be a guess.
fn list_images(folder: &Path, count: usize, notes: &mut Vec<String>) -> Result<BTreeMap<u32, Vec<PathBuf>>> {
    let mut complete = BTreeMap::new();
    let mut faults = Vec::new();
    for (factor, folder) in locate::image_folders(folder) {
        let files = locate::image_files(&folder);
        match files.len() {
            0 => {}
            n if n == count => _ = complete.insert(factor, files),
            n => faults.push(format!("{} has {n} images for {count} poses", file::name(&folder))),
        }
    }
    if complete.is_empty() && !faults.is_empty() {
        return Err(Error::input(faults.join(", "), "keep exactly one image per pose, as they are paired in order"));
    }
    notes.extend(faults.iter().map(|fault| format!("{fault}, and is not used")));
    Ok(complete)
}

pub(super) fn forward_facing(views: &[View], bounds: &[[f64; 2]]) -> Result<ForwardFacing> {
    let near = bounds.iter().map(|&[near, _]| near).fold(f64::INFINITY, f64::min);
    let far = bounds.iter().map(|&[_, far]| far).fold(0.0, f64::max);
    let scale = 1.0 / (BOUND_FACTOR * near);
    let sum = |column| views.iter().map(|view| view.world_from_camera.col(column).truncate()).sum::<DVec3>();
    let z = sum(2).normalize_or_zero();
    let x = sum(1).cross(z).try_normalize().ok_or_else(|| {
        Error::input("its cameras have no mean direction", "LLFF is for forward-facing captures: use the COLMAP model")
    })?;
    let mean = DMat4::from_mat3_translation(DMat3::from_cols(x, z.cross(x), z), sum(3) * scale / views.len() as f64);
    Ok(ForwardFacing { scene_from_scaled: mean.inverse(), scale, bounds: [near * scale, far * scale] })
}
