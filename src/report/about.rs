//! What a report is about: the names of its method and scene, its inputs, and the command that repeats it.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::caveat::relative_path;

/// nerfstudio keeps a run's checkpoints in a subfolder of this name.
const CHECKPOINT_FOLDER: &str = "nerfstudio_models";
const PROGRAMS_FOLDERS: &str =
    "nerfstudio_models checkpoints checkpoint ckpts ckpt weights test_preds renders rgb test";
const FOLDERS_OF_RUNS: &str = "logs log runs models outputs output out results exp exps experiments data";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct About {
    /// The method's name.
    pub label: String,
    pub scene: String,
    /// These two paths, and those in the command, are relative to the folder that the command ran in.
    pub model: Option<String>,
    pub data: Option<String>,
    /// A run that was made through the library has no command.
    pub command: Option<String>,
    /// The folder that the command ran in, relative to the report's.
    pub ran_in: Option<String>,
}

impl About {
    /// Names the method and the scene after the folders that hold the model and the data. The method is `family` if no
    /// folder names it.
    pub fn of(model: Option<&Path>, data: Option<&Path>, family: &str) -> Self {
        let scene = data.map(folder_name).unwrap_or_default();
        // The model itself is a folder if Orbax saved it.
        let folder = model.map(|model| Path::new(".").join(model).with_file_name(""));
        Self {
            label: folder.and_then(|folder| method_name(&folder, &scene)).unwrap_or(family.into()),
            scene,
            model: model.map(relative),
            data: data.map(relative),
            ..Self::default()
        }
    }

    pub fn title(&self) -> String {
        match [self.label.as_str(), &self.scene] {
            ["", ""] => "raybatch report".into(),
            [name, ""] | ["", name] => name.into(),
            [label, scene] if label == scene => label.into(),
            [label, scene] => format!("{label} on {scene}"),
        }
    }
}

/// The nearest name in a path that can tell a method from others: not the scene's, a date or what a program calls its
/// own folders. The search ends at a folder that holds all kinds of runs, and at the working folder.
pub(crate) fn method_name(path: &Path, scene: &str) -> Option<String> {
    let is_among = |names: &str, name: &str| names.split(' ').any(|it| it.eq_ignore_ascii_case(name));
    let way = relative_path(path);
    let names = way.components().rev().map_while(|part| match part {
        Component::Normal(name) => Some(name.to_string_lossy().into_owned()),
        _ => None,
    });
    let says_nothing = |name: &str| {
        name == scene || is_among(PROGRAMS_FOLDERS, name) || (name.len() >= 8 && !name.contains(char::is_alphabetic))
    };
    let names = names.chain(way.file_name().is_none().then(|| folder_name(path)));
    names.take_while(|name| !is_among(FOLDERS_OF_RUNS, name)).find(|name| !says_nothing(name))
}

/// The name of this folder, or of the one that holds this file.
pub(crate) fn folder_name(path: &Path) -> String {
    let path = std::path::absolute(path).unwrap_or_default();
    let mut folders = path.ancestors().skip(usize::from(!path.is_dir()));
    let folder = folders.find(|folder| !folder.ends_with(CHECKPOINT_FOLDER)).unwrap_or(&path);
    // A path that ends in `..` has no name until it is resolved.
    let name = folder.file_name().map(OsString::from).or_else(|| Some(folder.canonicalize().ok()?.file_name()?.into()));
    name.unwrap_or_default().to_string_lossy().into()
}

/// Writes a path relative to the working folder, so that a report holds for any checkout of a project.
pub(crate) fn relative(path: &Path) -> String {
    as_text(relative_path(path))
}

/// The relative path from `folder`, which must exist, to the working folder.
pub(super) fn working_folder_from(folder: &Path) -> Option<String> {
    pathdiff::diff_paths(Path::new(".").canonicalize().ok()?, folder.canonicalize().ok()?).map(as_text)
}

/// The relative path from `folder`, which must exist, to `path`. It keeps the links in `path` unless resolving them is
/// shorter, so that a project can be moved together with its link to a dataset.
pub(crate) fn way_to(path: &Path, folder: &Path) -> Option<PathBuf> {
    let folder = folder.canonicalize().ok()?;
    let ways = [path.canonicalize(), std::path::absolute(path)].into_iter().flatten();
    let ways = ways.filter_map(|path| pathdiff::diff_paths(path, &folder));
    ways.min_by_key(|way| way.iter().filter(|part| *part == "..").count())
}

fn as_text(path: PathBuf) -> String {
    if path.as_os_str().is_empty() { ".".into() } else { path.to_string_lossy().into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_label_names_the_method_and_not_the_scene_or_the_date() {
        for (model, label) in [
            ("runs/wide/lego/checkpoint_100", "wide"),
            ("runs/lego/wide/checkpoints/100.ckpt", "wide"),
            ("outputs/lego/nerfacto/2025-01-01_120000/nerfstudio_models/step-1.ckpt", "nerfacto"),
            ("sweep/64/model.pt", "64"),
            ("project/logs/lego/model.pt", "family"),
            ("lego/model.pt", "family"),
        ] {
            assert_eq!(About::of(Some(model.as_ref()), Some("lego/transforms.json".as_ref()), "family").label, label);
        }
    }
}
