//! How the program that trained a model read its dataset. Scores are comparable only if it is read the same way again.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// A model with these rules is placed relative to the capture's original coordinates, so a transform that the dataset
/// says was applied to its poses is undone first. Camera paths from its program's viewer are in the model's own space.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
}

/// The order in which views are numbered when some are held out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ViewOrder {
    /// The order of the camera file, or of COLMAP's image ids.
    Listed,
    /// The order of the images' paths, or of their file names if they are read downscaled.
    Path,
    /// The same without regard to letter case, as on Windows.
    PathIgnoringCase,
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

impl DatasetRules {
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
