//! The features that a network is given for a position or a direction.

use std::f32::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use glam::Vec3;
use serde::{Deserialize, Serialize};

use super::{Grid, is_default};

pub(crate) const N_HARMONICS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Encoding {
    Frequency(Frequencies),
    Projected(Projected),
    Grid(Arc<Grid>),
    /// The real spherical harmonics of degrees 0 to 3.
    Harmonics,
}

/// NeRF's positional encoding, which is integrated over a sample's variance if it has one. The features are the raw
/// vector if `identity`, then for each octave `k` three of `sin(2^k v)` and three of `cos(2^k v)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Frequencies {
    pub identity: bool,
    pub min_octave: u32,
    pub n_octaves: u32,
    /// If this is set, the waves are `sin(2 pi f v)` and `cos(2 pi f v)`. The `n_octaves` frequencies `f` then run from 1 to
    /// 2 to this power in equal ratios, and variance damps each as if it had no `2 pi`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub top_octave: Option<f32>,
}

impl Frequencies {
    /// The logarithm to base 2 of the ratio of neighbouring frequencies, if they count turns and not radians.
    pub fn octaves_per_wave(&self) -> Option<f32> {
        self.top_octave.map(|top| top / (self.n_octaves.max(2) - 1) as f32)
    }

    pub fn n_features(&self) -> usize {
        3 * usize::from(self.identity) + 6 * self.n_octaves as usize
    }

    /// The naive formula, for a Gaussian with this variance on every axis. The back ends have faster ones.
    pub fn encode(&self, mean: Vec3, variance: f32) -> Vec<f32> {
        let (per_wave, radians) = self.octaves_per_wave().map_or((1.0, 1.0), |per_wave| (per_wave, TAU));
        let waves = (0..self.n_octaves).flat_map(|wave| {
            let frequency = ((self.min_octave + wave) as f32 * per_wave).exp2();
            let (phase, damping) = (radians * frequency * mean, (-0.5 * variance * frequency * frequency).exp());
            [f32::sin, f32::cos].map(|wave| damping * phase.map(wave))
        });
        self.identity.then_some(mean).into_iter().chain(waves).flat_map(<[f32; 3]>::from).collect()
    }
}

/// mip-NeRF 360's encoding integrates a Gaussian along each vector of a basis. The features are, for each vector and then
/// each octave `k`, `sin(2^k y)` and `cos(2^k y)`, where `y` is the position along that vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Projected {
    pub basis: Vec<[f32; 3]>,
    pub min_octave: u32,
    pub n_octaves: u32,
}

impl Projected {
    pub const MAX_VECTORS: usize = 128;
    pub const MAX_FEATURES: usize = 2048;

    pub fn n_features(&self) -> usize {
        2 * self.basis.len() * self.n_octaves as usize
    }
}

impl Encoding {
    pub fn n_features(&self) -> usize {
        match self {
            Self::Frequency(frequencies) => frequencies.n_features(),
            Self::Projected(projected) => projected.n_features(),
            Self::Grid(grid) => grid.n_features(),
            Self::Harmonics => N_HARMONICS,
        }
    }

    /// The range is empty for an encoding that has no frequencies.
    pub fn octaves(&self) -> Range<u32> {
        match *self {
            Self::Frequency(Frequencies { min_octave, n_octaves, .. })
            | Self::Projected(Projected { min_octave, n_octaves, .. }) => {
                min_octave..min_octave.saturating_add(n_octaves)
            }
            Self::Grid(_) | Self::Harmonics => 0..0,
        }
    }

    /// Whether it reads a sample's [footprint vectors](super::field::Field::n_footprint_vectors).
    pub fn reads_footprints(&self) -> bool {
        matches!(self, Self::Projected(_)) || self.grid().is_some_and(|grid| grid.is_multisampled)
    }

    pub fn grid(&self) -> Option<&Grid> {
        if let Self::Grid(grid) = self { Some(grid) } else { None }
    }
}
