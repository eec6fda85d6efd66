//! The features that a network is given for a position or a direction.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Grid;

pub(crate) const N_HARMONICS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Encoding {
    Frequency(Frequencies),
    Grid(Arc<Grid>),
    /// The real spherical harmonics of degrees 0 to 3.
    Harmonics,
}

/// NeRF's positional encoding, which is integrated over a sample's variance if it has one. The features are the raw
/// vector if `identity`, then for each octave `k` three of `sin(2^k v)` and three of `cos(2^k v)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Frequencies {
    pub identity: bool,
    pub min_octave: u32,
    pub n_octaves: u32,
}

impl Frequencies {
    pub fn n_features(&self) -> usize {
        3 * usize::from(self.identity) + 6 * self.n_octaves as usize
    }
}

impl Encoding {
    pub fn n_features(&self) -> usize {
        match self {
            Self::Frequency(frequencies) => frequencies.n_features(),
            Self::Grid(grid) => grid.levels.len() * grid.features as usize,
            Self::Harmonics => N_HARMONICS,
        }
    }

    /// The range is empty for an encoding that has no frequencies.
    pub fn octaves(&self) -> Range<u32> {
        let Self::Frequency(Frequencies { min_octave, n_octaves, .. }) = *self else { return 0..0 };
        min_octave..min_octave.saturating_add(n_octaves)
    }

    pub fn grid(&self) -> Option<&Grid> {
        if let Self::Grid(grid) = self { Some(grid) } else { None }
    }
}
