//! Finds the whole extent of the density that the survey met.
//!
//! The grid is divided into blocks of 4^3 cells. Where the survey found density, the centre of every cell of the block
//! is tested, and so is every block that this density comes near. The cells around thin structures are tested again, at
//! nine points each, which follows wires and plates that pass between the centres. The number of tests is limited, and
//! a block that they do not reach counts as occupied.

use std::collections::BTreeSet;

use glam::{IVec3, UVec3, Vec3};

use super::cells::{Cell, Cells};
use super::probe::{PROBES_PER_CALL, Prober};
use super::survey::Found;
use super::{CELLS, Effort, around, cube, distance_from_centre, index};
use crate::error::Result;
use crate::random::Random;

pub(super) const BLOCK_SIDE: u32 = 4;
pub(super) const BLOCKS: u32 = CELLS / BLOCK_SIDE;
/// A thin structure is followed across a gap of this many cells that seem empty.
const REACH: i32 = 2;
/// A block counts as full without further tests if the survey found much density in this many of the 27 around it.
const SURROUNDED: usize = 24;
const POINTS_PER_RETEST: usize = 9;
const BLOCKS_PER_GROUP: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Unseen,
    Queued,
    Refined,
    Full,
}

struct Search<'a, 'b> {
    prober: &'a mut Prober<'b>,
    cells: &'a mut Cells,
    blocks: Vec<Block>,
    /// The queued blocks, nearest to the centre first.
    queued: BTreeSet<(i32, [u32; 3])>,
    n_retests_left: usize,
    random: Random,
}

/// Marks all the cells that may have density.
pub(super) fn run(prober: &mut Prober<'_>, cells: &mut Cells, found: &[Found], effort: Effort) -> Result<()> {
    let (blocks, n_retests_left) = (vec![Block::Unseen; found.len()], effort.n_retests);
    let mut search = Search { prober, cells, blocks, queued: BTreeSet::new(), n_retests_left, random: Random::new(0) };
    search.start(found);
    search.grow(effort.n_blocks)?;
    for (_, block) in std::mem::take(&mut search.queued) {
        around(block.into(), 1, BLOCKS).for_each(|other| search.fill(other));
    }
    Ok(())
}

impl Search<'_, '_> {
    fn start(&mut self, found: &[Found]) {
        let with_density = || cube(BLOCKS).filter(|&block| found[index(block, BLOCKS)] != Found::Nothing);
        let has_much = |block: &UVec3| found[index(*block, BLOCKS)] == Found::Much;
        for block in with_density().filter(|&block| around(block, 1, BLOCKS).filter(has_much).count() >= SURROUNDED) {
            self.fill(block);
        }
        for block in with_density() {
            // A full block is not tested, so its neighbours must be queued now.
            let radius = i32::from(self.blocks[index(block, BLOCKS)] == Block::Full);
            around(block, radius, BLOCKS).for_each(|other| self.queue(other));
        }
    }

    fn grow(&mut self, mut n_left: usize) -> Result<()> {
        // These cells have density. Whether they are thin is known once the blocks around them have been tested.
        let mut unjudged: Vec<UVec3> = Vec::new();
        loop {
            let group = std::iter::from_fn(|| self.queued.pop_first()).take(BLOCKS_PER_GROUP.min(n_left));
            let group: Vec<UVec3> = group.map(|(_, block)| block.into()).collect();
            n_left -= group.len();
            let mut found = self.refine(&group)?;

            let is_settled = |cell: UVec3| {
                around(cell, 1, CELLS).all(|other| self.blocks[index(other / BLOCK_SIDE, BLOCKS)] != Block::Queued)
            };
            let settled = unjudged.extract_if(.., |&mut cell| is_settled(cell));
            let mut thin: Vec<UVec3> = settled.filter(|&cell| self.cells.is_thin(cell)).collect();
            thin.sort_by_key(|&cell| distance_from_centre(cell, CELLS));
            found.extend(self.retest(&thin)?);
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

    /// Tests each of the blocks' cells, and returns those that have density at their centre or elsewhere.
    fn refine(&mut self, blocks: &[UVec3]) -> Result<Vec<UVec3>> {
        blocks.iter().for_each(|&block| self.blocks[index(block, BLOCKS)] = Block::Refined);
        let cells_of = |block: UVec3| cube(BLOCK_SIDE).map(move |cell| block * BLOCK_SIDE + cell);
        let cells = || blocks.iter().flat_map(|&block| cells_of(block));
        let excess = self.prober.excess(&Vec::from_iter(cells().map(|cell| cell.as_vec3() + 0.5)), 1.0)?;
        cells().zip(excess).filter(|&(_, excess)| excess > 0.0).for_each(|(cell, _)| self.cells.set(cell, Cell::Solid));

        // A block that seems empty lies next to density, and a wire from there may pass between all its centres.
        let seems_empty = |block: &&UVec3| cells_of(**block).all(|cell| self.cells.get(cell) < Cell::Partial);
        let others = Vec::from_iter(blocks.iter().filter(seems_empty).flat_map(|&block| cells_of(block)));
        let anywhere = |cell: &UVec3| cell.as_vec3() + Vec3::from_array([0; 3].map(|_| self.random.unit()));
        let excess = self.prober.excess(&Vec::from_iter(others.iter().map(anywhere)), 1.0)?;
        let with_density = others.into_iter().zip(excess).filter(|&(_, excess)| excess > 0.0);
        with_density.for_each(|(cell, _)| self.cells.set(cell, Cell::Partial));
        Ok(cells().filter(|&cell| self.cells.get(cell) >= Cell::Partial).collect())
    }

    /// Tests the empty cells around `thin` again, and returns those with density. The octants' centres leave no gap
    /// for a wire, and a random point can find a plate that lies between their planes.
    fn retest(&mut self, thin: &[UVec3]) -> Result<Vec<UVec3>> {
        let mut nearby = Vec::new();
        for cell in thin.iter().flat_map(|&cell| around(cell, REACH, CELLS)) {
            if self.n_retests_left > 0 && self.cells.get(cell) == Cell::Empty {
                self.cells.set(cell, Cell::Retested);
                self.n_retests_left -= 1;
                nearby.push(cell);
            }
        }
        let mut found = Vec::new();
        for cells in nearby.chunks(PROBES_PER_CALL / POINTS_PER_RETEST) {
            let mut points = Vec::with_capacity(cells.len() * POINTS_PER_RETEST);
            for cell in cells.iter().map(|cell| cell.as_vec3()) {
                points.extend(cube(2).map(|octant| cell + 0.25 + 0.5 * octant.as_vec3()));
                points.extend(
                    (8..POINTS_PER_RETEST).map(|_| cell + Vec3::from_array([0; 3].map(|_| self.random.unit()))),
                );
            }
            let excess = self.prober.excess(&points, 0.5)?;
            let with_density =
                cells.iter().zip(excess.chunks(POINTS_PER_RETEST)).filter(|(_, it)| it.iter().any(|&it| it > 0.0));
            found.extend(with_density.map(|(&cell, _)| cell));
        }
        found.iter().for_each(|&cell| self.cells.set(cell, Cell::Partial));
        Ok(found)
    }

    fn queue(&mut self, block: UVec3) {
        let state = &mut self.blocks[index(block, BLOCKS)];
        if *state == Block::Unseen {
            *state = Block::Queued;
            self.queued.insert((distance_from_centre(block, BLOCKS), block.into()));
        }
    }

    /// Counts a block as occupied, unless it has been tested.
    fn fill(&mut self, block: UVec3) {
        let state = &mut self.blocks[index(block, BLOCKS)];
        if matches!(state, Block::Unseen | Block::Queued) {
            *state = Block::Full;
            self.cells.fill(block * BLOCK_SIDE, BLOCK_SIDE);
        }
    }
}
