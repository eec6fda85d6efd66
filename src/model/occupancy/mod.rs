//! The occupancy grid of fast sampling: it says where a field may have density, and depends on the model alone.
//!
//! It has 256 cells a side, but stores only the blocks of 8^3 cells that are neither empty nor full. So the scene's
//! bounds need not be known, and its size is fixed before it is built. Each network has a grid of its own, because a
//! coarse network has density where the fine one has none.

mod bounds;
mod build;
mod cells;
mod grow;
mod probe;
mod store;
mod survey;
#[cfg(test)]
mod tests;

use glam::{IVec3, UVec3, Vec3};

pub(crate) use build::{Effort, build};
pub(crate) use store::{EXTRA_NAME, Key};

use super::Warp;
use super::field::Field;

pub(crate) const CELLS: u32 = 256;
pub(crate) const BLOCK_SIDE: u32 = 8;
const BLOCKS: u32 = CELLS / BLOCK_SIDE;
const BLOCK_WORDS: usize = BLOCK_SIDE.pow(3) as usize / 32;
/// A 16-bit slot number for each block comes first.
pub(crate) const TABLE_WORDS: usize = BLOCKS.pow(3) as usize / 2;
const N_SLOTS: usize = 4096;
const EMPTY_SLOT: u32 = 0;
const FULL_SLOT: u32 = 1;
/// The size of one network's grid.
pub(crate) const N_WORDS: usize = TABLE_WORDS + N_SLOTS * BLOCK_WORDS;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OccupancyGrid {
    words: Vec<u32>,
}

impl OccupancyGrid {
    pub fn bytes(field: &Field) -> usize {
        4 * N_WORDS * field.mlps.len()
    }

    /// The centre and half-sides of the box that the grid covers, in the encoding's domain. Whatever is outside counts
    /// as occupied. Without a warp, cameras that look at the origin from halfway between near and far never leave it.
    pub fn region(Field { warp, rays, .. }: &Field) -> (Vec3, Vec3) {
        match warp {
            Warp::None if rays.ndc => (Vec3::ZERO, Vec3::new(2.0, 2.0, 1.0 + 1.0 / 64.0)),
            Warp::None => (Vec3::ZERO, Vec3::splat(rays.far - rays.near)),
            Warp::Spherical { half_side: None } => (Vec3::ZERO, Vec3::splat(2.0)),
            Warp::Box { .. } | Warp::Contract | Warp::Spherical { .. } => (Vec3::splat(0.5), Vec3::splat(0.5)),
        }
    }

    /// The region's lowest corner, and the size of a cell.
    fn corner_and_cell(field: &Field) -> (Vec3, Vec3) {
        let (centre, extent) = Self::region(field);
        (centre - extent, 2.0 * extent / CELLS as f32)
    }

    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// `point` runs from -1 to 1 across the region. `shaders/samplers/occupancy.wgsl` does the same.
    #[inline(always)]
    pub fn occupied(&self, mlp: usize, point: Vec3) -> bool {
        if !point.abs().cmplt(Vec3::ONE).all() {
            return true;
        }
        let cell = ((point + 1.0) * (CELLS / 2) as f32).as_uvec3().min(UVec3::splat(CELLS - 1));
        let block = index(cell / BLOCK_SIDE, BLOCKS);
        let slot = (self.words[mlp * N_WORDS + block / 2] >> (block % 2 * 16)) & 0xffff;
        let bit = index(cell % BLOCK_SIDE, BLOCK_SIDE);
        (self.words[mlp * N_WORDS + TABLE_WORDS + slot as usize * BLOCK_WORDS + bit / 32] >> (bit % 32)) & 1 == 1
    }

    /// Packs one flag per cell. When slots run out, the blocks farthest from the centre count as full.
    fn pack(cells: &[bool]) -> Vec<u32> {
        let mut words = vec![0; N_WORDS];
        words[TABLE_WORDS + BLOCK_WORDS..][..BLOCK_WORDS].fill(u32::MAX);
        let mut blocks: Vec<UVec3> = cube(BLOCKS).collect();
        blocks.sort_by_key(|&block| distance_from_centre(block, BLOCKS));
        let mut free_slots = FULL_SLOT + 1..N_SLOTS as u32;
        for block in blocks {
            let mut bits = [0u32; BLOCK_WORDS];
            for (bit, cell) in cube(BLOCK_SIDE).enumerate() {
                bits[bit / 32] |= u32::from(cells[index(block * BLOCK_SIDE + cell, CELLS)]) << (bit % 32);
            }
            let slot = if bits == [0; BLOCK_WORDS] {
                EMPTY_SLOT
            } else if bits != [u32::MAX; BLOCK_WORDS]
                && let Some(slot) = free_slots.next()
            {
                words[TABLE_WORDS + slot as usize * BLOCK_WORDS..][..BLOCK_WORDS].copy_from_slice(&bits);
                slot
            } else {
                FULL_SLOT
            };
            let block = index(block, BLOCKS);
            words[block / 2] |= slot << (block % 2 * 16);
        }
        words
    }

    /// Returns `None` unless `words` can be looked up safely.
    fn from_words(words: Vec<u32>) -> Option<Self> {
        let in_range = |pair: &u32| (pair & 0xffff).max(pair >> 16) < N_SLOTS as u32;
        words.chunks(N_WORDS).all(|part| part[..TABLE_WORDS].iter().all(in_range)).then_some(Self { words })
    }
}

#[inline(always)]
fn index(at: UVec3, side: u32) -> usize {
    ((at.z * side + at.y) * side + at.x) as usize
}

/// Every position in a cube, in the order of [`index`].
fn cube(side: u32) -> impl Iterator<Item = UVec3> {
    (0..side.pow(3)).map(move |i| UVec3::new(i % side, i / side % side, i / (side * side)))
}

/// The positions within `radius` of `at` on every axis, inside a cube.
fn around(at: UVec3, radius: i32, side: u32) -> impl Iterator<Item = UVec3> {
    let others = cube(2 * radius as u32 + 1).map(move |offset| at.as_ivec3() + offset.as_ivec3() - radius);
    others.filter(move |other| other.min_element() >= 0 && other.max_element() < side as i32).map(IVec3::as_uvec3)
}

/// The result is in squared half-cells, which is enough for sorting.
fn distance_from_centre(at: UVec3, side: u32) -> i32 {
    (2 * at.as_ivec3() + 1 - side as i32).length_squared()
}
