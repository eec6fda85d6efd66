//! A box in the dataset's world, whose sides follow the axes.

use std::fmt;

use glam::{BVec3, Vec3};
use serde::{Deserialize, Serialize};

/// It is stored and typed as X0, Y0, Z0, X1, Y1, Z1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f32; 6]", into = "[f32; 6]")]
pub(crate) struct Bounds {
    pub min: Vec3,
    pub max: Vec3,
}

impl Bounds {
    pub const EMPTY: Self = Self { min: Vec3::MAX, max: Vec3::MIN };

    pub fn with(self, point: Vec3) -> Self {
        Self { min: self.min.min(point), max: self.max.max(point) }
    }

    pub fn size(&self) -> Vec3 {
        self.max - self.min
    }

    pub fn centre(&self) -> Vec3 {
        self.min.midpoint(self.max)
    }

    /// Moves every side outwards by this share of the longest.
    pub fn grown(&self, share: f32) -> Self {
        let margin = share * self.size().max_element();
        Self { min: self.min - margin, max: self.max + margin }
    }

    /// Keeps three digits of the longest side, because round numbers are easier to read and to type again.
    pub fn rounded_outwards(&self) -> Self {
        let per_unit = 10f64.powi(2 - f64::from(self.size().max_element().max(1e-20)).log10().floor() as i32);
        let ends = [(per_unit * self.min.as_dvec3()).floor(), (per_unit * self.max.as_dvec3()).ceil()];
        let [min, max] = ends.map(|end| (end / per_unit).as_vec3());
        Self { min, max }
    }

    pub fn contains(&self, point: Vec3) -> bool {
        point.cmpge(self.min).all() && point.cmple(self.max).all()
    }

    pub fn corners(&self) -> [Vec3; 8] {
        std::array::from_fn(|i| Vec3::select(BVec3::new(i & 1 > 0, i & 2 > 0, i & 4 > 0), self.max, self.min))
    }
}

impl From<[f32; 6]> for Bounds {
    fn from(ends: [f32; 6]) -> Self {
        Self { min: Vec3::from_slice(&ends), max: Vec3::from_slice(&ends[3..]) }
    }
}

impl From<Bounds> for [f32; 6] {
    fn from(Bounds { min, max }: Bounds) -> Self {
        [min.x, min.y, min.z, max.x, max.y, max.z]
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&<[f32; 6]>::from(*self).map(|end| end.to_string()).join(","))
    }
}
