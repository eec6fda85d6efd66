//! Finding a field's matter with few evaluations, coarse to fine.
//!
//! A survey looks at a few cells of every 4^3 brick. Bricks with matter are then probed cell by
//! cell, and so is every brick that their matter comes near, which follows thin parts that the
//! survey missed from wherever they are attached. Around thin matter, cells are probed at eight
//! points each. Whatever the allowance of probes does not reach counts as occupied.

use std::collections::BTreeSet;

use glam::{IVec3, UVec3, Vec3};

use super::{CELLS, OccupancyGrid, cube, index, remoteness};
use crate::error::Result;
use crate::model::field::{ResolvedSettings, Sample};
use crate::random::Random;

const BRICK_SIDE: u32 = 4;
const BRICKS: u32 = CELLS / BRICK_SIDE;
/// Space is empty where its density, held from near to far, would absorb less than this.
const NEGLIGIBLE_OPTICAL_DEPTH: f32 = 0.01;
/// How many cells of apparent gap a thin part may have and still be followed.
const REACH: i32 = 2;
/// Matter is thin where no more of the 27 cells around it than this are solid.
const THIN: usize = 5;
/// A brick is taken as full, unprobed, if the survey found matter in this many of the 27 around it.
const BURIED: usize = 24;
/// Allowances, spent from the centre outwards. They bound the time on noisy or unbounded fields.
const MAX_REFINED_BRICKS: usize = 10_000;
const MAX_MAGNIFIED_CELLS: usize = 30_000;
const BRICKS_PER_WAVE: usize = 1024;
/// Bounds the host memory of one call to the device.
const PROBES_PER_CALL: usize = 1 << 16;

/// Builds the grid from `probe`, which gives one network's raw density at each sample.
pub(crate) fn build(
    settings: &ResolvedSettings,
    n_mlps: usize,
    mut probe: impl FnMut(usize, &[Sample]) -> Result<Vec<f32>>,
) -> Result<OccupancyGrid> {
    let mut words = Vec::new();
    for mlp in 0..n_mlps {
        let mut search = Search {
            settings,
            probe: &mut |samples| probe(mlp, samples),
            solid: vec![false; CELLS.pow(3) as usize],
            magnified: BTreeSet::new(),
            bricks: vec![Brick::Unseen; BRICKS.pow(3) as usize],
            frontier: BTreeSet::new(),
        };
        // A coarse network is blurred by its training, and only places samples.
        let is_coarse = mlp + 1 < n_mlps;
        search.survey(!is_coarse)?;
        search.grow()?;
        words.extend(OccupancyGrid::pack(&search.occupancy()));
    }
    Ok(OccupancyGrid { words })
}

#[derive(Clone, Copy, PartialEq)]
enum Brick {
    Unseen,
    Queued,
    Refined,
    Full,
}

type Probe<'a> = &'a mut dyn FnMut(&[Sample]) -> Result<Vec<f32>>;

struct Search<'a> {
    settings: &'a ResolvedSettings,
    probe: Probe<'a>,
    solid: Vec<bool>,
    /// Cells that have been probed at eight points.
    magnified: BTreeSet<usize>,
    bricks: Vec<Brick>,
    /// Queued bricks, nearest to the centre first.
    frontier: BTreeSet<(i32, [u32; 3])>,
}

impl Search<'_> {
    fn survey(&mut self, seeks_small_parts: bool) -> Result<()> {
        let mut random = Random::new(0);
        // Jittered, so that no plane or rod lies between all the probes.
        let mut jitter = |side: u32| UVec3::from_array([0; 3].map(|_| random.below(side as usize) as u32));
        let mut cells = Vec::new();
        for brick in cube(BRICKS) {
            // Scenes sit in the middle of the box, so small loose parts are sought harder there.
            let is_central = brick.min_element() >= BRICKS / 4 && brick.max_element() < 3 * BRICKS / 4;
            let parts = if is_central && seeks_small_parts { 2 } else { 1 };
            let side = BRICK_SIDE / parts;
            cells.extend(cube(parts).map(|part| brick * BRICK_SIDE + part * side + jitter(side)));
        }
        let found = self.find_matter(&cells, 1)?;

        let mut has_matter = vec![false; self.bricks.len()];
        found.iter().for_each(|&cell| has_matter[index(cell / BRICK_SIDE, BRICKS)] = true);
        for brick in cube(BRICKS).filter(|&brick| has_matter[index(brick, BRICKS)]) {
            if around(brick, 1, BRICKS).filter(|&other| has_matter[index(other, BRICKS)]).count() >= BURIED {
                self.bricks[index(brick, BRICKS)] = Brick::Full;
            }
        }
        for brick in cube(BRICKS).filter(|&brick| has_matter[index(brick, BRICKS)]) {
            // Nobody will look inside a full brick to see where its matter leads.
            let radius = i32::from(self.bricks[index(brick, BRICKS)] == Brick::Full);
            around(brick, radius, BRICKS).for_each(|other| self.queue(other));
        }
        Ok(())
    }

    fn grow(&mut self) -> Result<()> {
        let mut allowance = MAX_REFINED_BRICKS;
        // Solid cells whose thinness can be judged once the bricks around them are refined.
        let mut unjudged: Vec<UVec3> = Vec::new();
        loop {
            let wave = std::iter::from_fn(|| self.frontier.pop_first()).take(BRICKS_PER_WAVE.min(allowance));
            let wave: Vec<UVec3> = wave.map(|(_, brick)| brick.into()).collect();
            allowance -= wave.len();
            wave.iter().for_each(|&brick| self.bricks[index(brick, BRICKS)] = Brick::Refined);
            let cells: Vec<UVec3> =
                wave.iter().flat_map(|&brick| cube(BRICK_SIDE).map(move |cell| brick * BRICK_SIDE + cell)).collect();
            let mut found = self.find_matter(&cells, 1)?;

            let is_settled = |cell: &UVec3| {
                around(*cell, 1, CELLS).all(|other| self.bricks[index(other / BRICK_SIDE, BRICKS)] != Brick::Queued)
            };
            let (settled, waiting) = unjudged.into_iter().partition(is_settled);
            unjudged = waiting;
            found.extend(self.magnify(settled)?);
            if wave.is_empty() && found.is_empty() {
                return Ok(());
            }
            for &cell in &found {
                // The corners of the reach touch every brick that it overlaps.
                for corner in cube(2) {
                    let other = cell.as_ivec3() + (2 * corner.as_ivec3() - 1) * REACH;
                    self.queue(other.clamp(IVec3::ZERO, IVec3::splat(CELLS as i32 - 1)).as_uvec3() / BRICK_SIDE);
                }
            }
            unjudged.extend(found);
        }
    }

    /// Looks harder at the empty cells around those of `cells` that are thin.
    fn magnify(&mut self, mut cells: Vec<UVec3>) -> Result<Vec<UVec3>> {
        let is_solid = |cell: &UVec3| self.solid[index(*cell, CELLS)];
        cells.retain(|&cell| around(cell, 1, CELLS).filter(is_solid).count() <= THIN);
        cells.sort_by_key(|&cell| remoteness(cell, CELLS));
        let allowance = MAX_MAGNIFIED_CELLS - self.magnified.len();
        let suspects = cells.iter().flat_map(|&cell| around(cell, REACH, CELLS)).filter(|cell| !is_solid(cell));
        let suspects: Vec<UVec3> =
            suspects.filter(|&cell| self.magnified.insert(index(cell, CELLS))).take(allowance).collect();
        self.find_matter(&suspects, 2)
    }

    fn queue(&mut self, brick: UVec3) {
        let state = &mut self.bricks[index(brick, BRICKS)];
        if *state == Brick::Unseen {
            *state = Brick::Queued;
            self.frontier.insert((remoteness(brick, BRICKS), brick.into()));
        }
    }

    /// Probes each cell at `parts`^3 points, and marks and returns those with matter.
    fn find_matter(&mut self, cells: &[UVec3], parts: u32) -> Result<Vec<UVec3>> {
        let extent = OccupancyGrid::extent(self.settings);
        let step = 2.0 * extent / (CELLS * parts) as f32;
        // An integrated encoding then sees the whole of the little box.
        let variance = if self.settings.integrate { step * step / 12.0 } else { Vec3::ZERO };
        let threshold =
            NEGLIGIBLE_OPTICAL_DEPTH / if self.settings.ndc { 2.0 } else { self.settings.far - self.settings.near };
        let per_cell = parts.pow(3) as usize;
        let mut found = Vec::new();
        for cells in cells.chunks(PROBES_PER_CALL / per_cell) {
            let points = cells.iter().flat_map(|&cell| cube(parts).map(move |part| cell * parts + part));
            let sample = |point: UVec3| Sample {
                mean: ((point.as_vec3() + 0.5) * step - extent).into(),
                variance: variance.into(),
                ..Sample::default()
            };
            let raw = (self.probe)(&points.map(sample).collect::<Vec<_>>())?;
            for (&cell, raw) in cells.iter().zip(raw.chunks(per_cell)) {
                // A value that is not finite counts as matter, so that the ray that meets it reports it.
                if raw.iter().any(|&raw| !raw.is_finite() || self.settings.density(raw) > threshold) {
                    self.solid[index(cell, CELLS)] = true;
                    found.push(cell);
                }
            }
        }
        Ok(found)
    }

    /// Solid cells and unexamined bricks, grown by a cell for what lies between the probes.
    fn occupancy(mut self) -> Vec<bool> {
        for (_, brick) in std::mem::take(&mut self.frontier) {
            for other in around(brick.into(), 1, BRICKS) {
                let state = &mut self.bricks[index(other, BRICKS)];
                *state = if *state == Brick::Refined { Brick::Refined } else { Brick::Full };
            }
        }
        for brick in cube(BRICKS).filter(|&brick| self.bricks[index(brick, BRICKS)] == Brick::Full) {
            cube(BRICK_SIDE).for_each(|cell| self.solid[index(brick * BRICK_SIDE + cell, CELLS)] = true);
        }
        // Along each axis in turn. Spilling over the end of a row only marks more.
        let mut cells = self.solid;
        for stride in [1, CELLS, CELLS * CELLS].map(|stride| stride as usize) {
            let before = cells.clone();
            cells[stride..].iter_mut().zip(&before).for_each(|(cell, other)| *cell |= other);
            cells.iter_mut().zip(&before[stride..]).for_each(|(cell, other)| *cell |= other);
        }
        cells
    }
}

/// The positions within `radius` of `at` on every axis, inside a cube.
fn around(at: UVec3, radius: i32, side: u32) -> impl Iterator<Item = UVec3> {
    let others = cube(2 * radius as u32 + 1).map(move |offset| at.as_ivec3() + offset.as_ivec3() - radius);
    others.filter(move |other| other.min_element() >= 0 && other.max_element() < side as i32).map(IVec3::as_uvec3)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Method, Settings};

    /// The grid of an analytic density, as a test of points, and how many probes it took.
    fn grid_of(density: impl Fn(Vec3) -> f32) -> (impl Fn(Vec3) -> bool, usize) {
        let settings = ResolvedSettings::resolve(Method::Nerf, &Settings::default()).unwrap();
        let mut n_probes = 0;
        let grid = build(&settings, 1, |_, samples| {
            n_probes += samples.len();
            Ok(samples.iter().map(|sample| density(sample.mean.into())).collect())
        });
        let grid = grid.unwrap();
        (move |point: Vec3| grid.occupied(0, point / OccupancyGrid::extent(&settings)), n_probes)
    }

    #[test]
    fn wires_half_a_cell_thick_are_followed_to_their_tips() {
        let mut random = Random::new(5);
        let tips: Vec<Vec3> = (0..12).map(|_| 1.8 * Vec3::from_slice(&random.signed(3)).normalize()).collect();
        let on_wire =
            |p: Vec3, tip: Vec3| p.distance(tip * (p.dot(tip) / tip.length_squared()).clamp(0.0, 1.0)) < 0.009;
        let (occupied, n_probes) =
            grid_of(|p| f32::from(p.length() < 0.4 || tips.iter().any(|&tip| on_wire(p, tip))) * 100.0);
        let points: Vec<Vec3> = tips.iter().flat_map(|&tip| (0..200).map(move |i| tip * i as f32 / 200.0)).collect();
        let n_lost = points.iter().filter(|&&point| !occupied(point)).count();
        assert!(n_lost * 100 <= points.len(), "{n_lost} of {} lost", points.len());
        assert!(n_probes < CELLS.pow(3) as usize / 16);
    }

    #[test]
    fn faint_fog_and_far_objects_are_kept_and_empty_space_is_not() {
        let (ball, mote) = (Vec3::new(3.0, -2.5, 1.0), Vec3::new(-1.5, 0.3, 1.1));
        let (occupied, _) = grid_of(|p| {
            0.01 * f32::from(p.length() < 1.0) + 50.0 * f32::from(p.distance(ball) < 0.2 || p.distance(mote) < 0.06)
        });
        assert!(occupied(Vec3::ZERO) && occupied(Vec3::X * 0.999) && occupied(ball + 0.11) && occupied(mote));
        assert!(!occupied(Vec3::X * 1.1) && !occupied(-ball));
        assert!(occupied(Vec3::X * 4.5), "nothing is known outside the box");
    }

    #[test]
    fn a_field_of_noise_stays_within_the_allowance_and_loses_nothing() {
        let density = |p: Vec3| (p.x * 9.0).sin() * (p.y * 11.0).sin() * (p.z * 7.0).sin() - 0.1;
        let (occupied, n_probes) = grid_of(density);
        let points = Random::new(1).signed(60_000);
        assert!(points.chunks(3).map(|p| 4.0 * Vec3::from_slice(p)).filter(|&p| density(p) > 0.1).all(occupied));
        assert!(n_probes < 1_400_000);
    }
}
