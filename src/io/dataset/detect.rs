//! Decides which reader a folder or file needs.

use std::path::{Path, PathBuf};

use super::listing::Listing;
use super::locate::{entries, file_name, folder_of};
use super::{Split, colmap, json, llff, multiscale, transforms};
use crate::error::{Error, Result};

pub(super) fn read(path: &Path) -> Result<Listing> {
    let metadata = path.metadata().map_err(|error| Error::read(path, &error))?;
    let (mut listing, folder) = if metadata.is_dir() {
        (read_folder(path)?, path)
    } else if metadata.is_file() {
        (read_file(path)?, folder_of(path))
    } else {
        return Err(Error::input("it is not a regular file", "name a dataset's folder or its camera file"));
    };
    if folder.join("masks").is_dir() && !listing.notes.iter().any(|note| note.contains("mask")) {
        listing.notes.push("the masks folder is not used: scores cover whole images".into());
    }
    Ok(listing)
}

/// Whether `path` looks like a dataset, judging only by file names.
pub(crate) fn seems_dataset(path: &Path) -> bool {
    let name = |path: &Path| file_name(path).to_lowercase();
    if !path.is_dir() {
        return name(path).ends_with(".json") || name(path).starts_with("poses") || colmap::is_model_file(path);
    }
    let is_camera_file = |name: String| is_transforms(&name) || name == "metadata.json" || name == "poses_bounds.npy";
    entries(path).iter().any(|entry| is_camera_file(name(entry))) || colmap::find_model(path).is_some()
}

fn is_transforms(name: &str) -> bool {
    name.starts_with("transforms") && name.ends_with(".json")
}

fn read_folder(folder: &Path) -> Result<Listing> {
    let files: Vec<PathBuf> = entries(folder).into_iter().filter(|path| path.is_file()).collect();
    let named = |name: &str| files.iter().find(|path| file_name(path).eq_ignore_ascii_case(name)).cloned();
    let split_files: Vec<_> =
        Split::ALL.iter().filter_map(|split| named(&format!("transforms_{split}.json"))).collect();
    // Many programs write a metadata.json, so an unreadable one is an error only if there is no other camera file.
    let metadata = named("metadata.json");
    let multiscale = metadata.clone().filter(|path| json::read(path).is_ok_and(|top| multiscale::recognises(&top)));
    let mut candidates = [named("transforms.json"), multiscale, named("poses_bounds.npy"), colmap::find_model(folder)]
        .into_iter()
        .flatten();

    let mut listing = if !split_files.is_empty() {
        transforms::read_all(&split_files)?
    } else if let Some(first) = candidates.next() {
        read_file(&first)?
    } else {
        let others: Vec<_> = files.iter().filter(|path| is_transforms(&file_name(path).to_lowercase())).collect();
        match (others.as_slice(), &metadata) {
            (&[only], _) | (&[], Some(only)) => read_file(only)?,
            ([], None) => {
                let cause = "it holds no transforms*.json, metadata.json, poses_bounds.npy or COLMAP model";
                return Err(Error::input(cause, "name a dataset's folder or its camera file"));
            }
            (several, _) => {
                let names: Vec<_> = several.iter().map(|path| file_name(path)).collect();
                return Err(Error::usage(format!("it holds {}", names.join(", ")), "name one of those files"));
            }
        }
    };
    listing.notes.extend(candidates.map(|file| format!("{} is not used: give its path to use it", file.display())));
    Ok(listing)
}

fn read_file(path: &Path) -> Result<Listing> {
    let listing = if colmap::is_model_file(path) {
        colmap::read(path)
    } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy")) {
        llff::read(path)
    } else {
        read_json(path)
    };
    listing.map_err(|error| error.in_file(path))
}

fn read_json(path: &Path) -> Result<Listing> {
    let top = json::read(path)?;
    let remedy = "name a dataset's folder or its transforms.json";
    if top.get("frames").is_some() {
        transforms::read(path, &top)
    } else if multiscale::recognises(&top) {
        multiscale::read(path, &top)
    } else if top["camera_path"].is_array() || top["path"].is_array() {
        Err(Error::input("it is a viewer's camera path, not a dataset", remedy))
    } else {
        Err(Error::input("it has no list of frames, so it is not a camera file", remedy))
    }
}
