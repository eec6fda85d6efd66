//! Fuses depth maps into a truncated signed distance (Curless and Levoy 1996). It is computed at the points that are
//! asked for, so no volume is stored.

use glam::{DVec4, FloatExt, U8Vec3, UVec3, Vec2, Vec3};
use rayon::prelude::*;

use super::depth_maps::{DepthMap, Sighting, some_hits};
use super::lattice::Lattice;
use super::{Vertex, Volume};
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
    fn vote(&self, Sighting { depth, around: [a, b, c, d], within, spacing, .. }: Sighting) -> (f32, f32) {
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

    /// Blends the colours of the rays that end near a vertex. The fused surface may lie where the field is empty, and has
    /// never learnt a colour.
    pub fn colour(&self, vertex: &Vertex) -> [u8; 3] {
        let (point, mut sum) = (Vec3::from(vertex.position), DVec4::ZERO);
        for map in self.maps {
            let Some(Sighting { depth, around, colours, within: Vec2 { x, y }, spacing }) = map.sight(point) else {
                continue;
            };
            let facing = (map.target.position() - point).normalize_or_zero().dot(vertex.normal.into()).max(0.05);
            let shares = [(1.0 - x) * (1.0 - y), x * (1.0 - y), (1.0 - x) * y, x * y];
            for ray in (0..4).filter(|&ray| around[ray] < f32::MAX) {
                let gap = f64::from((depth - around[ray]) / (TRUNCATION * self.cell_size.max(spacing)));
                let weight = f64::from(shares[ray] * facing * facing) / (1.0 + gap.powi(6));
                sum += weight * U8Vec3::from(colours[ray]).as_dvec3().extend(1.0);
            }
        }
        (sum.truncate() / sum.w).round().as_u8vec3().into()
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
