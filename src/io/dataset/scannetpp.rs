//! Where ScanNet++ keeps a scene's files: the cameras in `dslr/nerfstudio`, and the images in a folder beside that.

use std::path::{Path, PathBuf};

use crate::io::file;

/// The camera files of a scene's folder or its `dslr` folder. One whose images are present comes first.
pub(super) fn camera_files(folder: &Path) -> Vec<PathBuf> {
    let names = ["transforms.json", "transforms_undistorted.json"];
    let files = ["nerfstudio", "dslr/nerfstudio"].map(|place| names.map(|name| folder.join(place).join(name)));
    let mut files: Vec<_> = files.into_iter().flatten().filter(|path| path.is_file()).collect();
    files.sort_by_key(|file| image_folder(file).is_none());
    files
}

/// The distorted and the undistorted images have the same names and size, so only the file's name says which it means.
pub(super) fn image_folder(camera_file: &Path) -> Option<PathBuf> {
    sibling(camera_file, [&["resized_images"], &["resized_undistorted_images", "undistorted_images"]])
}

pub(super) fn mask_folder(camera_file: &Path) -> Option<PathBuf> {
    sibling(camera_file, [&["resized_anon_masks"], &["resized_undistorted_masks", "undistorted_anon_masks"]])
}

/// `names` are those of the distorted images' folder, and those of the undistorted ones'.
fn sibling(camera_file: &Path, names: [&[&str]; 2]) -> Option<PathBuf> {
    let names = names[usize::from(file::name(camera_file).to_lowercase().contains("undistorted"))];
    let folder = std::path::absolute(Path::new(".").join(file::folder(camera_file))).ok()?;
    let places = folder.ancestors().take(2).flat_map(|folder| names.iter().map(|name| folder.join(name)));
    places.into_iter().find(|path| path.is_dir())
}
