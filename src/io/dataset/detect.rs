//! Decides which reader a folder or file needs.

use std::path::{Path, PathBuf};

use zip::ZipArchive;

use super::{Dataset, Split, colmap, dtu, json, keys, llff, multiscale, pose_files, scannetpp, transforms};
use crate::error::{Error, Result};
use crate::io::file;
use crate::io::images::is_image_path;
use crate::model::DatasetRules;

const REMEDY: &str = "name a dataset's folder or its camera file";

pub(super) fn read(path: &Path, rules: Option<&DatasetRules>) -> Result<Dataset> {
    if path.is_dir() { read_folder(path, rules) } else { read_file(file::regular(path)?, rules) }
}

/// Whether `path` looks like a dataset, judging only by file names.
pub(crate) fn seems_dataset(path: &Path) -> bool {
    let name = |path: &Path| file::name(path).to_lowercase();
    if raw_export(path).is_some() {
        return true;
    }
    if !path.is_dir() {
        let is_dtu = name(path).starts_with("cameras") && file::has_extension(path, "npz");
        let is_text = name(path).ends_with(".json") || pose_files::is_nsvf_intrinsics(path);
        return is_text || is_dtu || name(path).starts_with("poses") || colmap::is_model_file(path);
    }
    let is_camera_file = |name: &str| {
        is_transforms(name) || ["metadata.json", "poses_bounds.npy"].contains(&name) || dtu::FILES.contains(&name)
    };
    file::entries(path).iter().any(|entry| is_camera_file(&name(entry)))
        || colmap::find_model(path).or(pose_files::find_nsvf_intrinsics(path)).is_some()
        || !scannetpp::camera_files(path).is_empty()
        || pose_files::is_nerf_plus_plus(path)
}

fn is_transforms(name: &str) -> bool {
    name.starts_with("transforms") && name.ends_with(".json")
}

fn read_folder(folder: &Path, rules: Option<&DatasetRules>) -> Result<Dataset> {
    let files: Vec<PathBuf> = file::entries(folder).into_iter().filter(|path| path.is_file()).collect();
    let named = |name: &str| files.iter().find(|path| file::name(path).eq_ignore_ascii_case(name)).cloned();
    let split_files: Vec<_> =
        Split::ALL.iter().filter_map(|split| named(&format!("transforms_{split}.json"))).collect();
    // Many programs write a metadata.json, so an unreadable one is an error only if there is no other camera file.
    let metadata = named("metadata.json");
    let is_multiscale =
        |path: &PathBuf| json::read_keys(path, keys::is_read).is_ok_and(|it| multiscale::recognises(&it));
    let multiscale = metadata.clone().filter(is_multiscale);
    let mut candidates = [named("transforms.json"), multiscale, named("poses_bounds.npy"), colmap::find_model(folder)]
        .into_iter()
        .flatten();
    let later = [pose_files::find_nsvf_intrinsics(folder)].into_iter().chain(dtu::FILES.map(named)).flatten();
    let mut later = later.chain(scannetpp::camera_files(folder));
    let others: Vec<_> = files.iter().filter(|path| is_transforms(&file::name(path).to_lowercase())).collect();

    let mut dataset = if !split_files.is_empty() {
        transforms::read_all(&split_files, rules)?
    } else if let Some(first) = candidates.next().or_else(|| others.is_empty().then(|| later.next())?) {
        read_file(&first, rules)?
    } else if others.is_empty() && pose_files::is_nerf_plus_plus(folder) {
        pose_files::read_nerf_plus_plus(folder)?
    } else {
        match (others.as_slice(), &metadata) {
            (&[only], _) | (&[], Some(only)) => read_file(only, rules)?,
            ([], None) => {
                let cause = "it holds no transforms*.json, metadata.json, poses_bounds.npy, COLMAP model, \
                             pose folder with intrinsics, or cameras.npz";
                return Err(raw_export(folder)
                    .or_else(|| bare_photographs(folder))
                    .unwrap_or(Error::input(cause, REMEDY)));
            }
            (several, _) => {
                let names: Vec<_> = several.iter().map(|path| file::name(path)).collect();
                return Err(Error::usage(format!("it holds {}", names.join(", ")), "name one of those files"));
            }
        }
    };
    let unused = candidates.chain(later);
    dataset.notes.extend(unused.map(|file| format!("{} is not used: give its path to use it", file.display())));
    Ok(dataset)
}

fn read_file(path: &Path, rules: Option<&DatasetRules>) -> Result<Dataset> {
    let dataset = if let Some(refusal) = raw_export(path) {
        Err(refusal)
    } else if colmap::is_model_file(path) {
        colmap::read(path, rules)
    } else if pose_files::is_nsvf_intrinsics(path) {
        pose_files::read_nsvf(path)
    } else if file::has_extension(path, "npy") {
        llff::read(path)
    } else if file::has_extension(path, "npz") {
        dtu::read(path)
    } else if file::has_extension(path, "zip") {
        Err(Error::input("it is a zip archive", "unpack it, and name the dataset's folder"))
    } else {
        read_json(path, rules)
    };
    dataset.map_err(|error| error.in_file(path))
}

fn read_json(path: &Path, rules: Option<&DatasetRules>) -> Result<Dataset> {
    let top = json::read_keys(path, keys::is_read)?;
    if transforms::recognises(&top) {
        transforms::read(path, &top, rules)
    } else if multiscale::recognises(&top) {
        multiscale::read(path, &top)
    } else if top.get("poses").is_some() && top.get("K").is_some() {
        Err(Error::input("it is a raw Record3D export, which is not read", convert("record3d")))
    } else if top.get("camera_path").is_some() || top.get("path").is_some() {
        Err(Error::input("it is a viewer's camera path, not a dataset", REMEDY))
    } else {
        Err(keys::explain(&top, Error::input("it has no list of frames, so it is not a camera file", REMEDY)))
    }
}

/// Refuses the raw export of a phone scanning app, if the names of its files show it to be one.
fn raw_export(path: &Path) -> Option<Error> {
    let archived = file::has_extension(path, "zip").then(|| folders_in_archive(path)).flatten().unwrap_or_default();
    let has = |name: &str| path.join(name).is_dir() || archived.iter().any(|own| Path::new(own).ends_with(name));
    if file::has_extension(path, "r3d") || has("rgbd") {
        let remedy = format!("export it from the app as an EXR + JPG sequence, and {}", convert("record3d"));
        Some(Error::input("it is a Record3D recording, which is not read", remedy))
    } else if has("keyframes/cameras") || has("keyframes/corrected_cameras") {
        Some(Error::input("it is a raw Polycam export, which is not read", convert("polycam")))
    } else {
        None
    }
}

/// Refuses a folder that has photographs, in it or one folder down, and no cameras.
pub(crate) fn bare_photographs(folder: &Path) -> Option<Error> {
    let has_photographs = |folder: &Path| file::entries(folder).iter().filter(|it| is_image_path(it)).count() > 1;
    let remedy = "find the poses with COLMAP (`colmap automatic_reconstructor --workspace_path DATASET --image_path \
                  DATASET/images --dense 0`) or nerfstudio (`ns-process-data images --data PHOTOS --output-dir DATASET`), \
                  and give DATASET";
    (has_photographs(folder) || has_photographs(&folder.join("images")))
        .then(|| Error::input("it holds photographs, and no file with their cameras' poses", remedy))
}

fn convert(app: &str) -> String {
    format!("convert it with nerfstudio's `ns-process-data {app} --data EXPORT --output-dir DATASET`")
}

fn folders_in_archive(path: &Path) -> Option<Vec<String>> {
    let zip = ZipArchive::new(file::open(file::regular(path).ok()?).ok()?).ok()?;
    Some(zip.file_names().flatten().filter_map(|name| Some(name.rsplit_once('/')?.0.to_owned())).collect())
}
