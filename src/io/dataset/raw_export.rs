//! Recognises the raw exports of phone scanning apps, which must be converted before they can be read.

use std::path::Path;

use serde_json::Value;
use zip::ZipArchive;

use crate::error::Error;
use crate::io::file;

/// Says what `path` is, if the names of its files tell.
pub(super) fn refusal(path: &Path) -> Option<Error> {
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

/// Says so if `top` is the `metadata.json` of a Record3D export.
pub(super) fn refusal_of_json(top: &Value) -> Option<Error> {
    let is_record3d = top.get("poses").is_some() && top.get("K").is_some();
    is_record3d.then(|| Error::input("it is a raw Record3D export, which is not read", convert("record3d")))
}

fn convert(app: &str) -> String {
    format!("convert it with nerfstudio's `ns-process-data {app} --data EXPORT --output-dir DATASET`")
}

fn folders_in_archive(path: &Path) -> Option<Vec<String>> {
    let zip = ZipArchive::new(file::open(file::regular(path).ok()?).ok()?).ok()?;
    Some(zip.file_names().flatten().filter_map(|name| Some(name.rsplit_once('/')?.0.to_owned())).collect())
}
