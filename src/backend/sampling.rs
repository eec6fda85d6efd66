//! The three kinds of sampling: what each may leave out, and where each uses a kernel's narrow precision.

use serde::{Deserialize, Serialize};

use super::{Kernel, Precision, Skipping};
use crate::model::field::{Field, Screen};
use crate::model::{LevelPlan, Spacing};

/// Bounded sampling ends a ray at this transmittance, and evaluates a colour whenever this much weight has accumulated.
const BOUND: f32 = 1e-5;
/// It ends a level that places samples only when the remaining light is this share of the padding, which is the least
/// weight that a bin can have. So no sample of the next level moves by more than about this share of a bin.
const BOUND_PER_PADDING: f32 = 1e-3;
/// The remaining light could have come from the far plane. It may change the depth by this much.
const BOUND_OF_DEPTH: f32 = 1e-3;

const FAST_MIN_TRANSMITTANCE: f32 = 1e-3;
/// This is a tenth of an 8-bit step.
const FAST_MIN_WEIGHT: f32 = 4e-4;
/// Fine samples closer than this share of a ray are merged.
const FAST_MERGED_SHARE: f32 = 1.0 / 2048.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Sampling {
    /// It looks at every sample until the ray is opaque, and leaves out only work whose effect on the pixel is bounded.
    #[default]
    Bounded,
    /// It also skips the empty cells of a probed grid, and merges samples. It can lose floaters.
    Fast,
    Exact,
}

/// The batches that a tracer must be ready for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Purpose {
    pub sampling: Sampling,
    /// Whether some batches are fast, whatever the sampling of the others.
    pub with_previews: bool,
}

impl From<Sampling> for Purpose {
    fn from(sampling: Sampling) -> Self {
        Self { sampling, with_previews: false }
    }
}

/// Which of a batch's work is done in the kernel's narrow precision. The rest is done in f32.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Narrowing {
    Nothing,
    /// The narrow precision only finds the samples that are [empty by more than its rounding](Screen).
    Screening,
    /// The levels that place samples are in f32, because their rounding would move the next level's samples.
    LastLevel,
    Everything,
}

impl Sampling {
    /// The sampling that the flags `exact` and `fast` ask for.
    pub fn of_flags(exact: bool, fast: bool) -> Self {
        match (exact, fast) {
            (true, _) => Self::Exact,
            (false, true) => Self::Fast,
            (false, false) => Self::Bounded,
        }
    }

    pub fn skipping(self, field: &Field, [near, far]: [f32; 2]) -> Skipping {
        let (hierarchy, own) = (field.sampler.hierarchy(), field.sampler.min_transmittance());
        match self {
            Self::Exact => Skipping { min_transmittance: own, ..Skipping::NONE },
            Self::Bounded => {
                // A model that marches through its own cells stops at their box, wherever its far plane is. A proposal's
                // depth is a geometric mean, which the far plane hardly moves.
                let for_depth =
                    hierarchy.filter(|it| it.proposal.is_none()).map_or(1.0, |_| BOUND_OF_DEPTH * near.max(1.0) / far);
                let padding = hierarchy.map_or(0.0, |hierarchy| hierarchy.resampling.padding);
                Skipping {
                    min_transmittance: BOUND.min(for_depth).max(own),
                    min_placing_transmittance: BOUND.min(BOUND_PER_PADDING * padding),
                    min_weight: BOUND,
                    ..Skipping::NONE
                }
            }
            Self::Fast => {
                // A share of the ray means nothing where samples are spaced out to infinity.
                let is_proposal = field.sampler.proposal().is_some();
                let merges = !is_proposal && hierarchy.is_some_and(|hierarchy| hierarchy.spacing != Spacing::Piecewise);
                Skipping {
                    is_fast: 1,
                    min_transmittance: FAST_MIN_TRANSMITTANCE.max(own),
                    // Annealing gives even the faintest of a proposal's weights a share of the next level.
                    min_placing_transmittance: if is_proposal { 0.0 } else { FAST_MIN_TRANSMITTANCE },
                    min_weight: FAST_MIN_WEIGHT,
                    merge_width: if merges { FAST_MERGED_SHARE * (far - near) } else { Skipping::NONE.merge_width },
                    ..Skipping::NONE
                }
            }
        }
    }

    /// Exact sampling has a narrow kernel only if the user has asked for one.
    pub fn narrowing(self, kernel: Kernel) -> Narrowing {
        match self {
            _ if kernel.precision() == Precision::F32 => Narrowing::Nothing,
            Self::Bounded => Narrowing::Screening,
            Self::Fast => Narrowing::LastLevel,
            Self::Exact => Narrowing::Everything,
        }
    }
}

impl Narrowing {
    /// Whether a level's densities and colours are the narrow precision's.
    pub fn is_narrow_at(self, is_last_level: bool) -> bool {
        self == Self::Everything || (self == Self::LastLevel && is_last_level)
    }
}

impl Precision {
    /// For each of the field's networks, how this precision screens its samples, if that pays.
    pub fn screens(self, field: &Field) -> Vec<Option<Screen>> {
        let screen = |network| Screen::new(field, network, self.rounding_error()?);
        (0..field.mlps.len()).map(screen).collect()
    }

    /// The time that its screening is expected to save on a ray, in evaluations in f32.
    pub fn saving_by_screening(self, field: &Field) -> f32 {
        let (screens, saved_share) = (self.screens(field), if self == Self::I8 { 0.55 } else { 0.35 });
        let n_empty = |level: &LevelPlan| Some(screens[level.network]?.empty_share * level.n_samples as f32);
        saved_share * field.levels.iter().filter_map(n_empty).sum::<f32>()
    }
}
