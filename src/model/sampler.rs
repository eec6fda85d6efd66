//! Where a ray's samples go, and the schedule of levels that both back ends follow.

use std::sync::Arc;

use glam::Vec3;
use serde::{Deserialize, Serialize};

use super::{Cascades, Crop, Marcher, Proposal, RayShape, Spacing, Steps, is_default};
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
    /// With this, the levels are drawn as in mip-NeRF 360, and only the padding of `resampling` counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proposal: Option<Proposal>,
}

impl Hierarchy {
    /// These limits keep every shader's loops under the 65,535 turns after which Mesa 22 silently ends them.
    pub const MAX_SAMPLES: u32 = 4096;
    pub const MAX_LEVELS: u32 = 8;

    pub fn max_samples(&self) -> u32 {
        if self.proposal.is_some() { Proposal::MAX_SAMPLES } else { Self::MAX_SAMPLES }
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
    /// Each two neighbouring `t` bound a cone's frustum, which Zip-NeRF's six points stand for. Each is a round Gaussian,
    /// whose deviation is `sigma_scale` times its distance from the cone's axis.
    Hexagon { sigma_scale: f32 },
}

impl Footprint {
    /// Whether a sample's extent depends on the radius of its ray.
    pub fn has_radius(self) -> bool {
        matches!(self, Self::Frustum { .. } | Self::Hexagon { .. })
    }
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
    /// Whether the samples' weights are kept, for the next level or for a [`Proposal`]'s depth.
    pub keeps_weights: bool,
    /// A proposal widens the intervals of the level before by this much, and then draws from `n_bins` bins.
    pub dilation: f32,
    pub n_bins: u32,
}

impl Sampler {
    /// The rules by which levels are drawn, unless the rays march through cascades.
    pub fn hierarchy(&self) -> Option<&Hierarchy> {
        if let Self::Hierarchical(hierarchy) = self { Some(hierarchy) } else { None }
    }

    pub fn proposal(&self) -> Option<&Proposal> {
        self.hierarchy()?.proposal.as_ref()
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

    /// Whether fast sampling must build an occupancy grid, because the model has none of its own. A proposal does
    /// without: most of its time goes to the last level, which its small networks have already kept out of empty space.
    pub fn needs_occupancy_grid(&self) -> bool {
        self.occupancy().is_none() && self.proposal().is_none()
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

    /// This share of the stretch of ray that a sample stands for lies before its `t`.
    pub fn share_before_sample(&self) -> f32 {
        if self.hierarchy().is_some_and(|hierarchy| hierarchy.footprint == Footprint::Point) { 0.0 } else { 0.5 }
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
        let Some(Hierarchy { footprint, resampling, levels, proposal, .. }) = self.hierarchy() else {
            return vec![LevelPlan { n_samples: u32::MAX, is_last: true, ..LevelPlan::default() }];
        };
        let (closing_edge, mut n_edges) = (u32::from(*footprint != Footprint::Point), 0);
        let plan = |(index, &Level { network, n_samples }): (usize, &Level)| {
            let n_drawn = n_samples + closing_edge;
            n_edges = n_drawn + if resampling.keeps_earlier { n_edges } else { 0 };
            let (is_last, follows_other) = (index + 1 == levels.len(), network != levels[0].network);
            let product: f64 = levels[..index].iter().map(|level| f64::from(level.n_samples)).product();
            let dilation = proposal.map_or(0.0, |it| it.dilation_bias + it.dilation_multiplier / product as f32);
            let n_earlier = levels[..index].last().filter(|_| proposal.is_some()).map(|level| level.n_samples);
            LevelPlan {
                network,
                n_samples: n_edges - closing_edge,
                n_edges,
                n_drawn,
                is_last,
                follows_other,
                keeps_weights: !is_last || proposal.is_some(),
                dilation,
                n_bins: n_earlier.map_or(0, |n| if dilation > 0.0 { 3 * n - 2 } else { n }),
            }
        };
        levels.iter().enumerate().map(plan).collect()
    }
}
