//! The occupancy cascades of the models that `train` makes. A [`Marcher`](super::Marcher) steps through them.
//!
//! Lengths are in half-sides of the innermost cube, about its centre.

use glam::{UVec3, Vec3};
use serde::{Deserialize, Serialize};

use super::marcher::BLOCK_SIDE;
use super::{Span, Warp};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cascades {
    /// The centre and the half-side place the innermost cube in the model's world.
    pub centre: [f32; 3],
    pub half_side: f32,
    pub count: u32,
    /// The number of cells along a side of each cascade.
    pub cells: u32,
    /// The distance between samples in the innermost cascade.
    pub step: f32,
}

impl Cascades {
    pub const MAX_COUNT: u32 = 8;
    pub const CELLS_PER_BLOCK: usize = BLOCK_SIDE.pow(3) as usize;

    pub fn n_cells(&self) -> usize {
        (self.count * self.cells.pow(3)) as usize
    }

    /// The half-side of the outermost cube.
    pub fn reach(&self) -> f32 {
        (1 << (self.count - 1)) as f32
    }

    /// The warp that makes the outermost cube the unit cube.
    pub fn outer_box(&self) -> Warp {
        Warp::Box {
            centre: self.centre,
            half_sides: [self.half_side * 2f32.powi(self.count.min(Self::MAX_COUNT) as i32 - 1); 3],
        }
    }

    /// The cascade of the cell with this bit, and the point at `within` of that cell's side from its low corner.
    #[inline(always)]
    pub fn locate(&self, bit: u32, within: Vec3) -> (u32, Vec3) {
        let unravel = |index: u32, side: u32| UVec3::new(index, index / side, index / (side * side)) % side;
        let cell = unravel(bit / BLOCK_SIDE.pow(3), self.cells / BLOCK_SIDE) * BLOCK_SIDE + unravel(bit, BLOCK_SIDE);
        let cascade = bit / self.cells.pow(3);
        (cascade, ((cell.as_vec3() + within) * (2.0 / self.cells as f32) - 1.0) * (1 << cascade) as f32)
    }

    #[inline(always)]
    pub fn to_unit_cube(self, point: Vec3) -> Vec3 {
        (point * (0.5 / self.reach()) + 0.5).clamp(Vec3::ZERO, Vec3::ONE)
    }

    /// Clips the world's ray `origin + t * direction`. The first sample is `offset` past where it enters.
    #[inline]
    pub fn span(&self, origin: Vec3, direction: Vec3, [near, far]: [f32; 2], offset: f32) -> Span {
        let per_t = direction.length() / self.half_side;
        let (origin, direction) = ((origin - Vec3::from(self.centre)) / self.half_side, direction.normalize());
        let (to_centre, per_unit) = (-origin * direction.signum(), direction.abs().max(Vec3::splat(1e-9)).recip());
        let start = ((to_centre - self.reach()) * per_unit).max_element().max(near * per_t);
        let end = ((to_centre + self.reach()) * per_unit).min_element().min(far * per_t);
        // Far from the cube, steps would vanish in rounding and the march would never end.
        let end = if start < 1e5 { end } else { 0.0 };
        Span { origin: origin.into(), start: start + offset, direction: direction.into(), end }
    }

    /// This must pass before any other method is called.
    pub fn validate(&self) -> Result<()> {
        let is_placed = Vec3::from(self.centre).is_finite() && (1e-9..=1e9).contains(&self.half_side);
        let is_sized = (1..=Self::MAX_COUNT).contains(&self.count) && [16, 32, 64, 128].contains(&self.cells);
        if is_placed && is_sized && (1.0 / 1024.0..=1.0).contains(&self.step) {
            return Ok(());
        }
        Err(Error::input(format!("its cascades are out of range: {self:?}"), "check the cameras, and train again"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Clearance, Marcher};
    use crate::random::Random;

    #[test]
    fn marching_finds_the_samples_that_testing_every_step_finds() {
        let cascades = Cascades { centre: [1.0, 0.0, -2.0], half_side: 0.5, count: 3, cells: 16, step: 0.03 };
        let is_solid = |point: Vec3| (point.x * 3.0).sin() + (point.y * 2.0).cos() + (point.z * 2.5).sin() > 1.2;
        let mut sparse = vec![0u32; cascades.n_cells() / 32];
        for bit in 0..cascades.n_cells() as u32 {
            sparse[bit as usize / 32] |= u32::from(is_solid(cascades.locate(bit, Vec3::splat(0.5)).1)) << (bit % 32);
        }
        let (full, mut random, mut n_found) = (vec![u32::MAX; sparse.len()], Random::new(1), 0);
        for _ in 0..200 {
            let [origin, direction] = [(); 2].map(|()| Vec3::from_slice(&random.signed(3)));
            let span = cascades.span(origin + Vec3::from(cascades.centre), direction, [0.1, 1e9], 0.01);
            let [mut every, found] = [&full, &sparse].map(|occupancy| {
                let mut cursor = 0;
                std::iter::from_fn(|| {
                    Marcher::Doubling(cascades).march(occupancy, &Clearance::default(), &span, &mut cursor)
                })
                .collect::<Vec<_>>()
            });
            let length: f32 = every.iter().map(|point| point.delta).sum();
            assert!((length - (span.end - span.start).max(0.0)).abs() <= 4.0 * cascades.step);
            every.retain(|sample| {
                let point = sample.position;
                let cell = [1.0, 2.0, 4.0].into_iter().find(|&size| point.abs().max_element() < size).unwrap() / 8.0;
                is_solid(((point / cell).floor() + 0.5) * cell)
            });
            assert!(every.iter().map(|point| point.distance).eq(found.iter().map(|point| point.distance)));
            n_found += found.len();
        }
        assert!(n_found > 1000);
    }
}
