//! Finds where a field has density with few evaluations, from coarse to fine.
//!
//! The grid is divided into blocks of 4^3 cells, and a coarse pass tests a few cells of each. Where it finds density,
//! every cell of the block is tested, and so is every block that this density comes near. That follows thin parts,
//! which the coarse pass misses, from wherever they are attached. The cells around thin parts are tested at eight
//! points each. The number of tests is limited, and whatever they do not reach counts as occupied.

use std::collections::BTreeSet;

use glam::{IVec3, UVec3, Vec3};

use super::{CELLS, OccupancyGrid, cube, distance_from_centre, index};
use crate::error::Result;
use crate::model::Warp;
use crate::model::field::{Field, Sample};
use crate::random::Random;

const BLOCK_SIDE: u32 = 4;
const BLOCKS: u32 = CELLS / BLOCK_SIDE;
/// Space is empty where its density, held from near to far, would absorb less than this.
const NEGLIGIBLE_OPTICAL_DEPTH: f32 = 0.01;
/// A thin part is followed across a gap of this many cells that seem empty.
const REACH: i32 = 2;
/// A part is thin where at most this many of the 27 cells around it have density.
const THIN: usize = 5;
/// A block counts as full without further tests if the coarse pass found density in this many of the 27 around it.
const SURROUNDED: usize = 24;
/// These limits bound the time on noisy or unbounded fields. The search goes from the centre outwards.
const MAX_REFINED_BLOCKS: usize = 10_000;
const MAX_RETESTED_CELLS: usize = 30_000;
const BLOCKS_PER_GROUP: usize = 1024;
/// This bounds the host memory of one call to the device.
const PROBES_PER_CALL: usize = 1 << 16;

/// Builds the grid from `probe`, which gives one network's raw density at each sample.
pub(crate) fn build(
    field: &Field,
    mut probe: impl FnMut(usize, &[Sample]) -> Result<Vec<f32>>,
) -> Result<OccupancyGrid> {
    let (mut words, n_mlps) = (Vec::new(), field.mlps.len());
    for mlp in 0..n_mlps {
        let mut search = Search {
            field,
            probe: &mut |samples| probe(mlp, samples),
            solid: vec![false; CELLS.pow(3) as usize],
            retested: BTreeSet::new(),
            blocks: vec![Block::Unseen; BLOCKS.pow(3) as usize],
            queued: BTreeSet::new(),
        };
        // A coarse network is blurred by its training, and only places samples.
        let is_coarse = mlp + 1 < n_mlps;
        search.coarse_pass(!is_coarse)?;
        search.grow()?;
        words.extend(OccupancyGrid::pack(&search.occupancy()));
    }
    Ok(OccupancyGrid { words })
}

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Unseen,
    Queued,
    Refined,
    Full,
}

type Probe<'a> = &'a mut dyn FnMut(&[Sample]) -> Result<Vec<f32>>;

struct Search<'a> {
    field: &'a Field,
    probe: Probe<'a>,
    solid: Vec<bool>,
    /// The cells that have been tested at eight points.
    retested: BTreeSet<usize>,
    blocks: Vec<Block>,
    /// The queued blocks, nearest to the centre first.
    queued: BTreeSet<(i32, [u32; 3])>,
}

impl Search<'_> {
    fn coarse_pass(&mut self, seeks_small_parts: bool) -> Result<()> {
        let mut random = Random::new(0);
        // The points are jittered, so that no plane or rod lies between all of them.
        let mut jitter = |side: u32| UVec3::from_array([0; 3].map(|_| random.below(side as usize) as u32));
        let mut cells = Vec::new();
        for block in cube(BLOCKS) {
            // Scenes sit in the middle of the box, so small loose parts are sought harder there.
            let is_central = block.min_element() >= BLOCKS / 4 && block.max_element() < 3 * BLOCKS / 4;
            let parts = if is_central && seeks_small_parts { 2 } else { 1 };
            let side = BLOCK_SIDE / parts;
            cells.extend(cube(parts).map(|part| block * BLOCK_SIDE + part * side + jitter(side)));
        }
        let found = self.find_density(&cells, 1)?;

        let mut has_density = vec![false; self.blocks.len()];
        found.iter().for_each(|&cell| has_density[index(cell / BLOCK_SIDE, BLOCKS)] = true);
        for block in cube(BLOCKS).filter(|&block| has_density[index(block, BLOCKS)]) {
            if around(block, 1, BLOCKS).filter(|&other| has_density[index(other, BLOCKS)]).count() >= SURROUNDED {
                self.blocks[index(block, BLOCKS)] = Block::Full;
            }
        }
        for block in cube(BLOCKS).filter(|&block| has_density[index(block, BLOCKS)]) {
            // A full block is not tested, so its neighbours must be queued now.
            let radius = i32::from(self.blocks[index(block, BLOCKS)] == Block::Full);
            around(block, radius, BLOCKS).for_each(|other| self.queue(other));
        }
        Ok(())
    }

    fn grow(&mut self) -> Result<()> {
        let mut n_left = MAX_REFINED_BLOCKS;
        // These cells have density. Whether they are thin is known once the blocks around them have been tested.
        let mut unjudged: Vec<UVec3> = Vec::new();
        loop {
            let group = std::iter::from_fn(|| self.queued.pop_first()).take(BLOCKS_PER_GROUP.min(n_left));
            let group: Vec<UVec3> = group.map(|(_, block)| block.into()).collect();
            n_left -= group.len();
            group.iter().for_each(|&block| self.blocks[index(block, BLOCKS)] = Block::Refined);
            let cells: Vec<UVec3> =
                group.iter().flat_map(|&block| cube(BLOCK_SIDE).map(move |cell| block * BLOCK_SIDE + cell)).collect();
            let mut found = self.find_density(&cells, 1)?;

            let is_settled = |cell: &UVec3| {
                around(*cell, 1, CELLS).all(|other| self.blocks[index(other / BLOCK_SIDE, BLOCKS)] != Block::Queued)
            };
            let (settled, waiting) = unjudged.into_iter().partition(is_settled);
            unjudged = waiting;
            found.extend(self.retest(settled)?);
            if group.is_empty() && found.is_empty() {
                return Ok(());
            }
            for &cell in &found {
                // The corners of the reach touch every block that it overlaps.
                for corner in cube(2) {
                    let other = cell.as_ivec3() + (2 * corner.as_ivec3() - 1) * REACH;
                    self.queue(other.clamp(IVec3::ZERO, IVec3::splat(CELLS as i32 - 1)).as_uvec3() / BLOCK_SIDE);
                }
            }
            unjudged.extend(found);
        }
    }

    /// Tests the empty cells around the thin ones of `cells` again, at eight points each.
    fn retest(&mut self, mut cells: Vec<UVec3>) -> Result<Vec<UVec3>> {
        let is_solid = |cell: &UVec3| self.solid[index(*cell, CELLS)];
        cells.retain(|&cell| around(cell, 1, CELLS).filter(is_solid).count() <= THIN);
        cells.sort_by_key(|&cell| distance_from_centre(cell, CELLS));
        let n_left = MAX_RETESTED_CELLS - self.retested.len();
        let nearby = cells.iter().flat_map(|&cell| around(cell, REACH, CELLS)).filter(|cell| !is_solid(cell));
        let nearby: Vec<UVec3> = nearby.filter(|&cell| self.retested.insert(index(cell, CELLS))).take(n_left).collect();
        self.find_density(&nearby, 2)
    }

    fn queue(&mut self, block: UVec3) {
        let state = &mut self.blocks[index(block, BLOCKS)];
        if *state == Block::Unseen {
            *state = Block::Queued;
            self.queued.insert((distance_from_centre(block, BLOCKS), block.into()));
        }
    }

    /// Probes each cell at `parts`^3 points, and marks and returns those with density.
    fn find_density(&mut self, cells: &[UVec3], parts: u32) -> Result<Vec<UVec3>> {
        let (field, (centre, extent)) = (self.field, OccupancyGrid::region(self.field));
        let step = 2.0 * extent / (CELLS * parts) as f32;
        // An integrated encoding then sees the whole of the little box.
        let variance = if field.settings.integrate { step * step / 12.0 } else { Vec3::ZERO };
        let threshold =
            |cell: UVec3| NEGLIGIBLE_OPTICAL_DEPTH / ray_length(field, (cell.as_vec3() + 0.5) / CELLS as f32);
        let per_cell = parts.pow(3) as usize;
        let mut found = Vec::new();
        for cells in cells.chunks(PROBES_PER_CALL / per_cell) {
            let points = cells.iter().flat_map(|&cell| cube(parts).map(move |part| cell * parts + part));
            let sample = |point: UVec3| Sample {
                mean: ((point.as_vec3() + 0.5) * step - extent + centre).into(),
                variance: variance.into(),
                ..Sample::default()
            };
            let raw = (self.probe)(&points.map(sample).collect::<Vec<_>>())?;
            for (&cell, raw) in cells.iter().zip(raw.chunks(per_cell)) {
                // A value that is not finite counts as density, so that the ray that meets it reports it.
                if raw.iter().any(|&raw| !raw.is_finite() || field.activations.density(raw) > threshold(cell)) {
                    self.solid[index(cell, CELLS)] = true;
                    found.push(cell);
                }
            }
        }
        Ok(found)
    }

    /// Marks the cells with density and the untested blocks, and one more cell around them for what lies between tests.
    fn occupancy(mut self) -> Vec<bool> {
        for (_, block) in std::mem::take(&mut self.queued) {
            for other in around(block.into(), 1, BLOCKS) {
                let state = &mut self.blocks[index(other, BLOCKS)];
                *state = if *state == Block::Refined { Block::Refined } else { Block::Full };
            }
        }
        for block in cube(BLOCKS).filter(|&block| self.blocks[index(block, BLOCKS)] == Block::Full) {
            cube(BLOCK_SIDE).for_each(|cell| self.solid[index(block * BLOCK_SIDE + cell, CELLS)] = true);
        }
        // Each axis is dilated in turn. Running over the end of a row only marks more cells.
        let mut cells = self.solid;
        for stride in [1, CELLS, CELLS * CELLS].map(|stride| stride as usize) {
            let before = cells.clone();
            cells[stride..].iter_mut().zip(&before).for_each(|(cell, other)| *cell |= other);
            cells.iter_mut().zip(&before[stride..]).for_each(|(cell, other)| *cell |= other);
        }
        cells
    }
}

/// The length of a whole ray, if all of it were stretched as space is at this point of the grid's unit cube.
fn ray_length(Field { rays, warp, .. }: &Field, point: Vec3) -> f32 {
    let whole = if rays.ndc { 2.0 } else { rays.far - rays.near };
    match *warp {
        Warp::None => whole,
        Warp::Box { half_sides, .. } => whole.min(2.0 * Vec3::from(half_sides).length()),
        // The contracted cube has a side of 4, and a length within it stands for `radius^2` times as much.
        Warp::Contract => {
            let radius = (2.0 - 4.0 * (point - 0.5).abs().max_element()).min(1.0).recip();
            4.0 * radius * radius
        }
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
    use crate::model::Model;

    /// The grid of an analytic density, as a test of points, and how many probes it took.
    fn grid_of(density: impl Fn(Vec3) -> f32) -> (impl Fn(Vec3) -> bool, usize) {
        let field =
            Field::new(&Model::nerf(vec![crate::testing::half_space([1.0; 3], 0.0)]), &Default::default()).unwrap();
        let mut n_probes = 0;
        let grid = build(&field, |_, samples| {
            n_probes += samples.len();
            Ok(samples.iter().map(|sample| density(sample.mean.into())).collect())
        });
        let grid = grid.unwrap();
        (move |point: Vec3| grid.occupied(0, point / OccupancyGrid::region(&field).1), n_probes)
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
    fn a_field_of_noise_stays_within_the_limits_and_loses_nothing() {
        let density = |p: Vec3| (p.x * 9.0).sin() * (p.y * 11.0).sin() * (p.z * 7.0).sin() - 0.1;
        let (occupied, n_probes) = grid_of(density);
        let points = Random::new(1).signed(60_000);
        assert!(points.chunks(3).map(|p| 4.0 * Vec3::from_slice(p)).filter(|&p| density(p) > 0.1).all(occupied));
        assert!(n_probes < 1_400_000);
    }
}
