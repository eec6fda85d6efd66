//! What a report is about: the names of its method and scene, its inputs, and the command that repeats it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::caveat::relative_path;

/// nerfstudio keeps a run's checkpoints in a subfolder of this name.
const CHECKPOINT_FOLDER: &str = "nerfstudio_models";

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
    /// Names the method and the scene after the folders that hold the model and the data.
    pub fn of(model: Option<&Path>, data: Option<&Path>) -> Self {
        Self {
            // The model itself is a folder if Orbax saved it.
            label: model.map(|model| folder_name(&Path::new(".").join(model).with_file_name(""))).unwrap_or_default(),
            scene: data.map(folder_name).unwrap_or_default(),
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
