//! The outputs that can be written for a view.

use std::sync::Arc;

use strum::{Display, EnumMessage, VariantArray};

use crate::io::images::Rows;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumMessage, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Output {
    Rgb,
    Depth,
    Distance,
    Opacity,
    Normals,
    DepthMod,
    DepthNormals,
    SsimMap,
    Rgba,
    Depth16,
    Points,
    /// The photograph as it was scored.
    Truth,
    MedianDepth,
    LpipsMap,
    DensityNormals,
}

impl Output {
    /// What `all` stands for: the variants up to and including `SsimMap`.
    pub const ALL: &[Self] = Self::VARIANTS.split_at(Self::SsimMap as usize + 1).0;
    /// What `report.html` shows.
    pub const SHOWN: [Self; 6] = [Self::Rgb, Self::Truth, Self::SsimMap, Self::Depth, Self::Normals, Self::Opacity];

    /// Whether the picture shows depth in colours, whose range the frames of a path share.
    pub fn has_depth_range(self) -> bool {
        matches!(self, Self::Depth | Self::Distance | Self::MedianDepth)
    }

    pub fn needs_photo(self) -> bool {
        matches!(self, Self::SsimMap | Self::LpipsMap | Self::Truth)
    }

    /// Whether the output is meant for viewing. The others hold the same data in a form for other programs.
    pub fn is_picture(self) -> bool {
        !matches!(self, Self::Rgba | Self::Depth16 | Self::Points)
    }
}

/// One output of one view.
pub(crate) struct OutputImage {
    pub output: Output,
    pub values: Arc<dyn Rows>,
    /// A visualisation of the values, for outputs such as depth that cannot be shown directly.
    pub picture: Option<Arc<dyn Rows>>,
}
