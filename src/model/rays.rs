//! Where a model stands in the dataset's world, how a pixel becomes a ray, and what lies behind the ray.

use glam::DMat4;
use serde::{Deserialize, Serialize};

use super::is_default;

/// The transform from the dataset's world to the model's. Depth is converted back through it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Placement {
    /// The dataset decides, as in NeRF's loaders: an LLFF capture is recentred, and near and far are the dataset's.
    ByDataset,
    /// Positions are multiplied by `scale`, and then moved by the rigid transform whose three rows are `rigid`.
    Fixed { scale: f64, rigid: [[f64; 4]; 3] },
}

impl Placement {
    pub const IDENTITY: Self =
        Self::Fixed { scale: 1.0, rigid: [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]] };

    /// The placement with the model's x and y axes negated.
    pub fn half_turned(self) -> Self {
        let Self::Fixed { scale, rigid: [x, y, z] } = self else { return self };
        Self::Fixed { scale, rigid: [x.map(|it| -it), y.map(|it| -it), z] }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rays {
    /// Where a ray crosses its pixel: 0 is the top left corner, and 0.5 the centre.
    pub pixel_offset: f64,
    /// Whether directions have unit length, so that `t` is a distance. Otherwise `t` is depth along the camera's axis.
    pub is_unit: bool,
    /// Whether lens distortion is undone. Otherwise every camera is taken for a pinhole.
    pub follows_lens: bool,
    /// Whether rays are mapped to normalised device coordinates (NDC).
    pub ndc: bool,
    /// The direction that the network is given in NDC. Elsewhere it is always the unit direction.
    pub ndc_view_direction: ViewDirection,
    pub near: f32,
    pub far: f32,
    /// Which of the camera's x, y and z axes point the other way than in NeRF's convention.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flips_axes: [bool; 3],
    /// Whether the lens is undone with y pointing up, which negates OpenCV's `p1`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub negates_p1: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub radius: Radius,
    /// Whether the rays of a fisheye lens have unit length, even if those of other lenses do not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unit_if_fisheye: bool,
    /// Whether NDC is 1 at the principal point's distance from the top left corner. Otherwise it is 1 at half the image.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scales_ndc_by_centre: bool,
}

/// The radius of a pixel's cone or cylinder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Radius {
    /// The disc has the pixel's variance.
    #[default]
    SameVariance,
    /// The disc has the pixel's area on the unit sphere.
    SameArea,
    /// Like `SameVariance`, but the pixel's side is the mean distance to the next pixel on the right and the next below.
    MeanSpacing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ViewDirection {
    Unit,
    /// The ray's direction before NDC, not normalised.
    BeforeNdc,
    /// The ray's direction in NDC, not normalised.
    InNdc,
}

impl Rays {
    pub const MAX_FAR: f32 = 1e9;

    /// A pose times this goes from the model's convention for a camera's axes to NeRF's, or back.
    pub fn flips(&self) -> DMat4 {
        DMat4::from_scale(self.flips_axes.map(|flips| if flips { -1.0 } else { 1.0 }).into())
    }

    /// A model that was trained on such rays has learnt a scene that is displaced by part of a training pixel.
    pub fn is_off_centre(&self) -> bool {
        self.pixel_offset != 0.5
    }

    pub fn view_direction(&self) -> ViewDirection {
        if self.ndc { self.ndc_view_direction } else { ViewDirection::Unit }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Background {
    pub colour: [f32; 3],
    /// Whether the model was trained over random colours, so that its opacity is right for any background.
    pub suits_any: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fill: Fill,
}

/// What a render is composited over. A photograph is always composited over the background's colour, and so is the
/// render if the settings change that colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Fill {
    #[default]
    Colour,
    Nothing,
    /// A grey that is not the photographs' background.
    Grey(f32),
    /// The colour of the ray's last sample.
    LastSample,
}
