//! NeRF++'s layout: a folder for each split, in which `intrinsics`, `pose` and `rgb` have a file for each view.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::listing::{Listing, check_view_count};
use super::locate::{self, Images};
use super::split_lists::split_named;
use super::{Split, View, nsvf, text_file};
use crate::error::{Error, Result};

pub(super) fn recognises(folder: &Path) -> bool {
    !split_folders(folder).is_empty()
}

/// `folder` is a scene's, or that of one of its splits.
pub(super) fn read(folder: &Path) -> Result<Listing> {
    let mut listing = Listing { format: "nerf++", ..Listing::default() };
    for (folder, split) in split_folders(folder) {
        let mut views = views(&folder, &mut listing.notes).map_err(|error| error.in_file(&folder))?;
        views.iter_mut().for_each(|view| view.split = split.unwrap_or(Split::Train));
        listing.has_splits = split.is_some();
        listing.views.extend(views);
    }
    check_view_count(listing.views.len() as u64).map(|()| listing)
}

fn split_folders(scene: &Path) -> Vec<(PathBuf, Option<Split>)> {
    let has_cameras = |folder: &Path| ["intrinsics", "pose"].iter().all(|name| folder.join(name).is_dir());
    let split = |folder: &Path| split_named(&locate::file_name(folder));
    if has_cameras(scene) {
        return vec![(scene.to_owned(), split(&std::path::absolute(scene).unwrap_or_default()))];
    }
    let folders = locate::entries(scene).into_iter().filter(|folder| split(folder).is_some() && has_cameras(folder));
    folders.map(|folder| (folder.clone(), split(&folder))).collect()
}

/// The folders are paired in order of name, as NeRF++ pairs them.
fn views(folder: &Path, notes: &mut Vec<String>) -> Result<Vec<View>> {
    let (poses, cameras) = (nsvf::text_files(&folder.join("pose"))?, nsvf::text_files(&folder.join("intrinsics"))?);
    if poses.len() != cameras.len() {
        let cause = format!("it has {} files in pose and {} in intrinsics", poses.len(), cameras.len());
        return Err(Error::input(cause, "keep exactly one of each for every view"));
    }
    let intrinsics = |path: &Path| nsvf::intrinsics(&text_file::rows(path)?).map_err(|error| error.in_file(path));
    let mut views = nsvf::views(folder, &poses, |index| intrinsics(&cameras[index]), notes)?;
    let masks = locate::image_files(&folder.join("mask"));
    if masks.len() == views.len() {
        views.iter_mut().zip(masks).for_each(|(view, file)| view.masks = Images::listed(BTreeMap::from([(1, file)])));
    } else if !masks.is_empty() {
        notes.push(format!(
            "{} has {} masks for {} poses, so they are not used",
            folder.display(),
            masks.len(),
            poses.len()
        ));
    }
    Ok(views)
}
