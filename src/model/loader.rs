//! What a run of NeRF, mip-NeRF or one of their ports says about the loader that read its dataset.

use serde::{Deserialize, Serialize};

use super::is_default;

/// The default stands for a run that says nothing, whose dataset is read by our own rules.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Loader {
    /// The Blender loader reads `camera_angle_x` and the poses, and no other intrinsics, lens, near or far.
    pub is_blender: bool,
    /// Whether the colour channels were used as they are stored, and not composited over the background.
    pub drops_alpha: bool,
    /// Whether an LLFF capture was centred on the point that its cameras look at.
    pub spherifies: bool,
    /// Every view of an LLFF capture whose number is a multiple of this was held out. With 0, only the view nearest
    /// the middle of the cameras was.
    pub llff_hold: Option<u32>,
    /// The run's setting for the size of its images, and the factor that it reduced them by, which may be 1.
    pub reduced_by: Option<(String, u32)>,
    #[serde(skip_serializing_if = "is_default")]
    pub eval: EvalRules,
}

/// What a multinerf run says about its own scores. Only the `multinerf` protocol follows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EvalRules {
    /// This many pixels along each side are not scored.
    pub crop_borders: u32,
    /// Whether the render is scored as it is. Otherwise it is rounded to 8 bits.
    pub is_unrounded: bool,
}
