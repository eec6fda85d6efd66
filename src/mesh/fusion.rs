//! Fuses depth maps into a truncated signed distance (Curless and Levoy 1996). It is computed at the points that are
//! asked for, so no volume is stored.

use glam::{FloatExt, UVec3, Vec2, Vec3};
use rayon::prelude::*;

use super::Volume;
use super::depth_maps::{DepthMap, Sighting, some_hits};
use super::lattice::Lattice;
use crate::error::Result;

/// Distances are truncated at this many cells, or at this many spacings of a map's rays if that is more.
const TRUNCATION: f32 = 3.0;
/// Between rays whose depths differ by more spacings than this, there is an edge and no surface.
const MAX_SLOPE: f32 = 8.0;
/// A map that sees a surface squarely has a weight of 1. Its word that a point is well clear of any counts this much.
const WEIGHT_OF_FREE_SPACE: f32 = 0.5;
/// A point with less weight than this, from all maps together, is unknown.
const MIN_WEIGHT: f32 = 0.1;
const N_SEEDS: usize = 200_000;

pub(super) struct Fusion<'a> {
    maps: &'a [DepthMap],
    cell_size: f32,
}

impl<'a> Fusion<'a> {
    pub fn new(maps: &'a [DepthMap], lattice: &Lattice) -> Self {
        Self { maps, cell_size: lattice.cell_size() }
    }

    /// One map's signed distance, from -1 in free space to 1 behind the surface, and its weight.
    fn vote(&self, Sighting { depth, around: [a, b, c, d], within, spacing }: Sighting) -> (f32, f32) {
        let truncation = TRUNCATION * self.cell_size.max(spacing);
        let (nearest, farthest) = (a.min(b).min(c.min(d)), a.max(b).max(c.max(d)));
        if farthest == f32::MAX || farthest - nearest > MAX_SLOPE * spacing {
            return (-1.0, if depth < nearest - truncation { WEIGHT_OF_FREE_SPACE } else { 0.0 });
        }
        // The cosine turns a distance along the ray into one from the surface.
        let cosine = (0.5 / spacing * Vec2::new(b - a + d - c, c - a + d - b)).extend(1.0).length_recip();
        let behind = cosine * (depth - a.lerp(b, within.x).lerp(c.lerp(d, within.x), within.y)) / truncation;
        if behind < -1.0 {
            (-1.0, WEIGHT_OF_FREE_SPACE)
        } else {
            (behind, cosine * (2.0 - 2.0 * behind / cosine.max(0.5)).clamp(0.0, 1.0))
        }
    }
}

impl Volume for Fusion<'_> {
    fn values(&mut self, points: &[Vec3]) -> Result<Vec<f32>> {
        let fuse = |&point: &Vec3| {
            let votes = self.maps.iter().filter_map(|map| map.sight(point)).map(|sighting| self.vote(sighting));
            let (sum, total) = votes.fold((0.0, 0.0), |(sum, total), (it, weight)| (sum + weight * it, total + weight));
            if total < MIN_WEIGHT { f32::NAN } else { sum / total }
        };
        Ok(points.par_iter().map(fuse).collect())
    }

    fn seeds(&mut self, lattice: &Lattice) -> Result<Vec<UVec3>> {
        Ok(some_hits(self.maps, N_SEEDS).filter_map(|point| lattice.cell_of(point)).collect())
    }
}
