//! Recognises the raw exports of phone scanning apps, which must be converted before they can be read.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde_json::Value;
use zip::ZipArchive;

use super::locate::has_extension;
use crate::error::Error;

/// Says what `path` is, if the names of its files tell.
pub(super) fn refusal(path: &Path) -> Option<Error> {
    let archived = if has_extension(path, "zip") && path.is_file() { folders_in_archive(path) } else { Vec::new() };
    let has = |name: &str| path.join(name).is_dir() || archived.iter().any(|own| Path::new(own).ends_with(name));
    if has_extension(path, "r3d") || has("rgbd") {
        let remedy = format!("export it from the app as an EXR + JPG sequence, and {}", convert("record3d"));
        Some(Error::input("it is a Record3D recording, which is not read", remedy))
    } else if has("keyframes/cameras") || has("keyframes/corrected_cameras") {
        Some(Error::input("it is a raw Polycam export, which is not read", convert("polycam")))
    } else {
        None
    }
}

/// Says so if `top` is the `metadata.json` of a Record3D export.
pub(super) fn refusal_of_json(top: &Value) -> Option<Error> {
    let is_record3d = top.get("poses").is_some() && top.get("K").is_some();
    is_record3d.then(|| Error::input("it is a raw Record3D export, which is not read", convert("record3d")))
}

fn convert(app: &str) -> String {
    format!("convert it with nerfstudio's `ns-process-data {app} --data EXPORT --output-dir DATASET`")
}

fn folders_in_archive(path: &Path) -> Vec<String> {
    let Some(zip) = File::open(path).ok().and_then(|file| ZipArchive::new(BufReader::new(file)).ok()) else {
        return Vec::new();
    };
    zip.file_names().flatten().filter_map(|name| Some(name.rsplit_once('/')?.0.to_owned())).collect()
}
