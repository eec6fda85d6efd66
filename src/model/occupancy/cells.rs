//! What is known about each cell while a grid is built.

use glam::UVec3;

use super::grow::{BLOCK_SIDE, BLOCKS};
use super::{CELLS, around, cube, index};

/// A structure is thin where at most this many of the 27 cells around it are solid.
const THIN: usize = 5;
/// A structure is small where at most this many cells have density in the 27 blocks around it, which is an eighth of them.
const SMALL: usize = 216;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Cell {
    Empty,
    /// It is still empty after a test at several points.
    Retested,
    /// It has, or may have, density somewhere.
    Partial,
    /// It has density at its centre.
    Solid,
}

pub(super) struct Cells(Vec<Cell>);

impl Cells {
    pub fn new() -> Self {
        Self(vec![Cell::Empty; CELLS.pow(3) as usize])
    }

    pub fn get(&self, cell: UVec3) -> Cell {
        self.0[index(cell, CELLS)]
    }

    pub fn set(&mut self, cell: UVec3, state: Cell) {
        self.0[index(cell, CELLS)] = state;
    }

    /// Makes a cube of cells solid.
    pub fn fill(&mut self, corner: UVec3, side: u32) {
        for row in (0..side * side).map(|row| UVec3::new(0, row % side, row / side)) {
            self.0[index(corner + row, CELLS)..][..side as usize].fill(Cell::Solid);
        }
    }

    pub fn is_thin(&self, cell: UVec3) -> bool {
        around(cell, 1, CELLS).filter(|&other| self.get(other) == Cell::Solid).count() <= THIN
    }

    /// The cells of small floaters, and of wires and plates.
    pub fn of_floaters(&self) -> Vec<UVec3> {
        let with_density = |block: UVec3| {
            cube(BLOCK_SIDE).map(move |cell| block * BLOCK_SIDE + cell).filter(|&cell| self.get(cell) >= Cell::Partial)
        };
        let counts: Vec<u8> = cube(BLOCKS).map(|block| with_density(block).count() as u8).collect();
        let count = |block: UVec3| usize::from(counts[index(block, BLOCKS)]);
        let is_small = |&block: &UVec3| count(block) > 0 && around(block, 1, BLOCKS).map(count).sum::<usize>() <= SMALL;
        cube(BLOCKS).filter(is_small).flat_map(with_density).collect()
    }

    /// Marks the cells with density, and one more cell around them for what lies between tests.
    pub fn dilated(self) -> Vec<bool> {
        let mut cells: Vec<bool> = self.0.into_iter().map(|cell| cell >= Cell::Partial).collect();
        // Each axis is dilated in turn. Running over the end of a row only marks more cells.
        for stride in [1, CELLS, CELLS * CELLS].map(|stride| stride as usize) {
            let before = cells.clone();
            cells[stride..].iter_mut().zip(&before).for_each(|(cell, other)| *cell |= other);
            cells.iter_mut().zip(&before[stride..]).for_each(|(cell, other)| *cell |= other);
        }
        cells
    }
}
