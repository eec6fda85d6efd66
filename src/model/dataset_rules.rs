//! How the program that trained a model read its dataset. Scores are comparable only if it is read the same way again.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::is_default;

/// A model with these rules is placed relative to the capture's original coordinates, so a transform that the dataset
/// says was applied to its poses is undone first. Camera paths from nerfstudio's viewer are in the model's own space.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DatasetRules {
    /// Where the dataset was found when the checkpoint was read.
    pub path: Option<String>,
    /// The camera file or COLMAP model that was read within the dataset's folder, which may hold several.
    pub cameras: Option<String>,
    pub order: ViewOrder,
    /// This is `None` if the dataset's own splits were used.
    pub hold_out: Option<HoldOut>,
    pub downscale: Downscale,
    /// A dataset that gives another number is not the one that the model was trained on.
    pub n_train_views: Option<usize>,
    /// Whether a camera file that states no applied transform, beside a COLMAP model, has x and y swapped and z negated.
    pub infers_applied_transform: bool,
    /// The folder of a COLMAP model's images within the dataset's, if it is not `images`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Option<String>,
    /// The folder of a COLMAP model's masks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masks: Option<String>,
    /// The photographs were given this colour outside their masks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mask_colour: Option<[f32; 3]>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub normalisation: Option<Normalisation>,
    /// Whether the model's placement starts from the poses as LLFF scales and recentres them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recentres_llff: bool,
    /// This is set if the program was multinerf or Zip-NeRF, and not nerfstudio.
    #[serde(default, skip_serializing_if = "is_default")]
    pub multinerf: Option<MultinerfRules>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MultinerfRules {
    pub layout: Layout,
    /// Whether every view of a COLMAP model was given camera 1.
    pub has_one_camera: bool,
}

/// How multinerf's loader placed the poses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Layout {
    /// The Blender loader leaves them as they are.
    Blender,
    /// They were scaled and recentred as LLFF's are.
    ForwardFacing,
    /// Their principal axes were turned onto x, y and z. The model's own placement then means nothing.
    PrincipalAxes,
}

/// How nerfstudio derived the model's placement from the poses of all views.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Normalisation {
    /// The rows of the rotation that the poses were given as they were read.
    pub axes: [[f64; 3]; 3],
    pub orientation: Orientation,
    pub centre: Centre,
    /// Whether positions were divided by their largest coordinate, before they were multiplied by `scale`.
    pub fits_unit_cube: bool,
    pub scale: f64,
    /// Whether the run had a record of the result. Without one, the model's own placement means nothing.
    pub is_recorded: bool,
}

/// The direction that is turned to +z.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Orientation {
    /// The mean of the cameras' y axes.
    Up,
    /// The direction that is most nearly perpendicular to their x axes.
    Vertical,
    None,
}

/// The point that is moved to the origin.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Centre {
    /// The mean of the cameras' positions.
    Poses,
    /// The point nearest the optical axes of the cameras that face it.
    Focus,
    None,
}

/// The order in which views are numbered when some are held out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ViewOrder {
    /// The order of the camera file, or of COLMAP's image ids.
    #[default]
    Listed,
    /// The order of the camera file, even if that is COLMAP's.
    Stored,
    /// The order of the images' paths, or of their file names if they are read downscaled.
    Path,
    /// The same without regard to letter case, as on Windows.
    PathIgnoringCase,
    /// The order of the images' names in the camera file, as text.
    Name,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum HoldOut {
    /// This fraction of the views trains, spread evenly from the first to the last.
    AllBut(f64),
    /// Every view whose number is a multiple of this is held out.
    Every(usize),
    /// A view is held out unless its file's name has `train` in it.
    ByName,
    /// Every view is both trained on and tested.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Downscale {
    By(u32),
    /// Images are halved until the first one's longer side is within `side`, or until a needed copy is missing.
    Within {
        side: f64,
        needs_copy: bool,
    },
}

impl Default for Downscale {
    fn default() -> Self {
        Self::By(1)
    }
}

impl DatasetRules {
    /// Whether the cameras came from nerfstudio's own kind of `transforms.json`.
    pub fn reads_transforms(&self) -> bool {
        self.cameras.as_ref().is_some_and(|name| name.ends_with(".json"))
    }

    /// The rules of multinerf's `llff` loader, if that read the dataset.
    pub fn multinerf_capture(&self) -> Option<MultinerfRules> {
        self.multinerf.filter(|rules| rules.layout != Layout::Blender)
    }

    pub fn existing_path(&self) -> Option<&Path> {
        self.path.as_deref().map(Path::new).filter(|path| path.exists())
    }
}

impl HoldOut {
    /// Says for each of the images with these file names whether it is trained on.
    pub fn trains(self, names: &[&str]) -> Vec<bool> {
        let n = names.len();
        match self {
            Self::AllBut(fraction) => {
                let n_train = ((n as f64 * fraction).ceil() as usize).min(n);
                // This is NumPy's `linspace`, whose rounding decides some of the indices.
                let (step, mut trains) = ((n as f64 - 1.0) / (n_train.max(2) - 1) as f64, vec![false; n]);
                for index in 0..n_train {
                    trains[if index > 0 && index + 1 == n_train { n - 1 } else { (index as f64 * step) as usize }] =
                        true;
                }
                trains
            }
            Self::Every(interval) => (0..n).map(|index| !index.is_multiple_of(interval)).collect(),
            Self::ByName => names.iter().map(|name| name.contains("train")).collect(),
            Self::Nothing => vec![true; n],
        }
    }
}
