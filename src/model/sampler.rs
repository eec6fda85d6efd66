//! Where a ray's samples go, and the schedule of levels that both back ends follow.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Cascades, RayShape, Steps, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Sampler {
    Hierarchical(Hierarchy),
    /// The ray takes short steps, and samples those that fall in occupied cells. `occupancy` has a bit for each cell.
    Cascades {
        cascades: Cascades,
        #[serde(skip)]
        occupancy: Arc<[u32]>,
    },
    /// The same, with steps that depend on the distance from the camera and not on the cascade.
    Steps {
        steps: Steps,
        #[serde(skip)]
        occupancy: Arc<[u32]>,
    },
}

/// The first level's samples are evenly spaced. Each later level draws its own from the weights of the one before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hierarchy {
    pub spacing: Spacing,
    pub footprint: Footprint,
    pub resampling: Resampling,
    pub levels: Vec<Level>,
}

impl Hierarchy {
    /// These limits keep every shader's loops under the 65,535 turns after which Mesa 22 silently ends them.
    pub const MAX_SAMPLES: u32 = 4096;
    pub const MAX_LEVELS: u32 = 8;
}

/// The quantity in which the first level is evenly spaced.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Spacing {
    Linear,
    Disparity,
    /// Linear up to `t` = 1, and disparity beyond. Later levels are drawn in this quantity too.
    Piecewise,
}

/// The part of the ray that one sample stands for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Footprint {
    /// Each `t` is a sample, whose density holds until the next. The last one's holds for ever.
    Point,
    /// Each two neighbouring `t` bound an interval, which is sampled at its middle.
    Midpoint,
    /// Each two neighbouring `t` bound a frustum, which mip-NeRF's Gaussian approximates.
    Frustum { shape: RayShape, integrate: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Resampling {
    /// Whether the weights first go through mip-NeRF's maximum filter and blur.
    pub blur: bool,
    /// This is added to each weight.
    pub padding: f32,
    /// Whether the new samples are sorted in with the earlier ones. Otherwise they replace them.
    pub keeps_earlier: bool,
    /// Whether the CDF is inverted at the centres of equal bins. Otherwise the first and last draws are at its ends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub centres: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Level {
    /// The index of the network that is evaluated.
    pub network: usize,
    /// The number of samples that are drawn, without any that are kept from earlier levels.
    pub n_samples: u32,
}

/// The counts that a back end needs for one pass along the rays.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LevelPlan {
    pub network: usize,
    /// This is `u32::MAX` in cascades, where a ray goes on until it leaves them.
    pub n_samples: u32,
    /// A ray holds this many values of `t`, of which `n_drawn` are new at this level.
    pub n_edges: u32,
    pub n_drawn: u32,
    /// Only the last level evaluates colour.
    pub is_last: bool,
    /// Whether another network placed these samples.
    pub follows_other: bool,
}

impl Sampler {
    pub fn hierarchy(&self) -> Option<&Hierarchy> {
        if let Self::Hierarchical(hierarchy) = self { Some(hierarchy) } else { None }
    }

    pub fn cascades(&self) -> Option<(&Cascades, &[u32])> {
        if let Self::Cascades { cascades, occupancy } = self { Some((cascades, occupancy)) } else { None }
    }

    /// The bits of the cells in which a ray's steps are sampled. A hierarchy has none.
    pub fn occupancy(&self) -> Option<&[u32]> {
        match self {
            Self::Hierarchical(_) => None,
            Self::Cascades { occupancy, .. } | Self::Steps { occupancy, .. } => Some(occupancy),
        }
    }

    pub fn steps(&self) -> Option<&Steps> {
        if let Self::Steps { steps, .. } = self { Some(steps) } else { None }
    }

    pub fn schedule(&self) -> Vec<LevelPlan> {
        let Some(Hierarchy { footprint, resampling, levels, .. }) = self.hierarchy() else {
            return vec![LevelPlan { n_samples: u32::MAX, is_last: true, ..LevelPlan::default() }];
        };
        let (closing_edge, mut n_edges) = (u32::from(*footprint != Footprint::Point), 0);
        let plan = |(index, &Level { network, n_samples }): (usize, &Level)| {
            let n_drawn = n_samples + closing_edge;
            n_edges = n_drawn + if resampling.keeps_earlier { n_edges } else { 0 };
            let (is_last, follows_other) = (index + 1 == levels.len(), network != levels[0].network);
            LevelPlan { network, n_samples: n_edges - closing_edge, n_edges, n_drawn, is_last, follows_other }
        };
        levels.iter().enumerate().map(plan).collect()
    }
}
