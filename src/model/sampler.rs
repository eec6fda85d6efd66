//! Where a ray's samples go, and the schedule of levels that both back ends follow.

use std::sync::Arc;

use glam::Vec3;
use serde::{Deserialize, Serialize};

use super::{Cascades, Crop, Marcher, RayShape, Steps, is_default};
use crate::error::Result;

/// Code outside `model` asks a sampler what to do, through the methods below, and does not match on it.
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

impl Spacing {
    /// The `t` that lies `fraction` of the way from `start` to `end` in this quantity. `shaders/samplers/spacing.wgsl`
    /// does the same.
    pub fn between(self, start: f32, end: f32, fraction: f32) -> f32 {
        match self {
            Self::Linear => start * (1.0 - fraction) + end * fraction,
            Self::Disparity => 1.0 / ((1.0 - fraction) / start + fraction / end),
            Self::Piecewise => {
                let [start, end] = [start, end].map(|t| if t < 1.0 { t - 2.0 } else { -1.0 / t });
                let at = Self::Linear.between(start, end, fraction);
                if at < -1.0 { at + 2.0 } else { -1.0 / at }
            }
        }
    }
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
    /// The rules by which levels are drawn, unless the rays march through cascades.
    pub fn hierarchy(&self) -> Option<&Hierarchy> {
        if let Self::Hierarchical(hierarchy) = self { Some(hierarchy) } else { None }
    }

    /// What marches the rays through the model's cascades, and the bits of their cells.
    pub fn marcher(&self) -> Option<(Marcher, &[u32])> {
        match self {
            Self::Hierarchical(_) => None,
            Self::Cascades { cascades, occupancy } => Some((Marcher::Doubling(*cascades), occupancy)),
            Self::Steps { steps, occupancy } => Some((Marcher::of_steps(*steps), occupancy)),
        }
    }

    pub fn occupancy(&self) -> Option<&[u32]> {
        self.marcher().map(|(_, occupancy)| occupancy)
    }

    /// Whether fast sampling must build an occupancy grid, because the model has none of its own.
    pub fn needs_occupancy_grid(&self) -> bool {
        self.occupancy().is_none()
    }

    /// Whether this point of the model's world is in an occupied cell. Elsewhere the network's density is not trained.
    pub fn is_occupied(&self) -> impl Fn(Vec3) -> bool + Sync {
        let marcher = self.marcher();
        move |point| marcher.is_none_or(|(marcher, occupancy)| marcher.is_occupied(occupancy, point))
    }

    /// The network's density is per this length of the model's world.
    pub fn unit_length(&self) -> f32 {
        self.cascades().map_or(1.0, |(cascades, _)| cascades.half_side)
    }

    /// The first of the steps that double with each cascade. It is 0 for any other sampler.
    pub fn doubling_step(&self) -> f32 {
        self.cascades().map_or(0.0, |(cascades, _)| cascades.step)
    }

    /// The transmittance at which the model itself ends a ray. It is 0 if the model never does.
    pub fn min_transmittance(&self) -> f32 {
        self.steps().map_or(0.0, |steps| steps.min_transmittance)
    }

    /// The centre and half-side of the innermost cascade, in the model's world.
    pub fn inner_cube(&self) -> Option<(Vec3, f32)> {
        match self {
            Self::Hierarchical(_) => None,
            Self::Cascades { cascades, .. } => Some((cascades.centre.into(), cascades.half_side)),
            Self::Steps { .. } => Some((Vec3::splat(0.5), 0.5)),
        }
    }

    /// Whether near is a length, as in our own models. Other programs count it in the pose's z axis, however long that is.
    pub fn ignores_pose_scale(&self) -> bool {
        self.cascades().is_some()
    }

    /// The box in which the model's program scores a dataset that states `render_box`, if it is not the model's own.
    pub fn crop_for_scoring(&self, render_box: Option<[[f32; 3]; 2]>) -> Result<Option<Crop>> {
        self.steps().map_or(Ok(None), |steps| steps.crop_for_scoring(render_box))
    }

    /// This and [`steps`](Self::steps) are for the code that stores or prints a sampler.
    pub fn cascades(&self) -> Option<(&Cascades, &[u32])> {
        if let Self::Cascades { cascades, occupancy } = self { Some((cascades, occupancy)) } else { None }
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
