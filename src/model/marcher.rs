//! Marches a ray through occupancy cascades, for our models, instant-ngp's, JNeRF's and training.
//! `shaders/samplers/marcher.wgsl` does the same.
//!
//! Each cascade is a cube twice as large as the one before, with a bit for each cell. Two words hold a block of 4^3
//! cells, so one test skips an empty block. The programs differ only in how long their steps are, and in the order of
//! their bits.

use glam::{UVec3, Vec3, Vec3A};

use super::{Cascades, Clearance, Crop, Lattice, Stepping, Steps, Warp};
use crate::shader_struct::shader_structs;

pub(crate) const BLOCK_SIDE: u32 = 4;

/// The variants are the rules for the length of a step. A ray's place under each is one `u32`, its *cursor*.
#[derive(Clone, Copy)]
pub(crate) enum Marcher {
    /// Steps double with each cascade. The cursor counts the innermost cascade's steps.
    Doubling(Cascades),
    /// The cursor is the step's number, and instant-ngp's [formula](Lattice) gives its `t`.
    Lattice(Steps, Lattice),
    /// The cursor holds the bits of the next `t`, or 0 before the first step.
    Summed(Steps),
}

shader_structs! {
    /// The part of a ray that lies in the cascades, in their own space.
    #[derive(Default)]
    pub(crate) struct Span {
        pub origin: [f32; 3],
        /// The distance to the first sample. On a lattice it is that sample's number.
        pub start: f32,
        /// The direction has unit length.
        pub direction: [f32; 3],
        pub end: f32,
    }
}

/// A sample in an occupied cell, in the cascades' space.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Point {
    pub position: Vec3,
    pub distance: f32,
    /// The length of its step.
    pub delta: f32,
}

/// Where a point lies among the cells.
struct Place {
    cascade: u32,
    /// The point, in cells from the cascade's low corner.
    at: Vec3,
    cell: UVec3,
    bit: usize,
}

impl Marcher {
    pub fn of_steps(steps: Steps) -> Self {
        match steps.stepping {
            Stepping::Lattice => Self::Lattice(steps, Lattice::of(&steps)),
            Stepping::Summed => Self::Summed(steps),
        }
    }

    /// The number of cascades, and of cells along a side of each.
    #[inline(always)]
    pub fn shape(&self) -> (u32, u32) {
        match self {
            Self::Doubling(cascades) => (cascades.count, cascades.cells),
            Self::Lattice(steps, _) | Self::Summed(steps) => (steps.n_cascades, Steps::CELLS),
        }
    }

    /// A ray ends after this many samples.
    pub fn max_samples(&self) -> u32 {
        match self {
            Self::Doubling(_) => u32::MAX,
            Self::Lattice(steps, _) | Self::Summed(steps) => steps.max_samples.unwrap_or(u32::MAX),
        }
    }

    /// Our own models have no crop box.
    pub fn crop(&self) -> Option<Crop> {
        match self {
            Self::Doubling(_) => None,
            Self::Lattice(steps, _) | Self::Summed(steps) => Some(steps.crop),
        }
    }

    /// Clips the ray `origin + t * direction` of the model's world.
    pub fn span(&self, origin: Vec3, direction: Vec3, bounds: [f32; 2]) -> Span {
        match self {
            Self::Doubling(cascades) => cascades.span(origin, direction, bounds, 0.5 * cascades.step),
            Self::Lattice(steps, _) | Self::Summed(steps) => steps.span(origin, direction, bounds),
        }
    }

    /// Finds the next sample in an occupied cell, and moves `cursor` past it.
    #[inline(always)]
    pub fn march(&self, occupancy: &[u32], clearance: &Clearance, span: &Span, cursor: &mut u32) -> Option<Point> {
        let (origin, direction) = (Vec3::from(span.origin), Vec3::from(span.direction));
        loop {
            let distance = self.distance_at(span, *cursor);
            let position = (distance < span.end).then(|| origin + distance * direction)?;
            let Place { cascade, at, cell, bit } = self.locate(position, self.least_cascade(distance));
            let block = u64::from(occupancy[bit / 64 * 2]) | u64::from(occupancy[bit / 64 * 2 + 1]) << 32;
            if (block >> (bit % 64)) & 1 == 1 {
                return Some(Point { position, distance, delta: self.step(span, distance, cascade, cursor) });
            }
            // A whole block is skipped only if the steps within it cannot grow into another cascade.
            let stays = self.least_cascade(distance + 7.0 * Steps::cell_side(cascade)) <= cascade;
            let side = if block == 0 && stays { BLOCK_SIDE } else { 1 };
            let inside = at - (cell & !(side - 1)).as_ivec3().as_vec3();
            let to_walls = Vec3::select(direction.cmpgt(Vec3::ZERO), side as f32 - inside, inside);
            *cursor = self.skip(span, *cursor, (distance, cascade), to_walls, clearance.cells(bit / 64));
        }
    }

    /// Gives a point's place in the encoding's domain, if it has one, and its `t` on a ray whose direction has `length`.
    #[inline(always)]
    pub fn place_in_field(&self, point: &Point, warp: &Warp, length: f32) -> (Option<Vec3>, f32) {
        match self {
            Self::Doubling(it) => (Some(it.to_unit_cube(point.position)), point.distance * it.half_side / length),
            Self::Lattice(..) | Self::Summed(_) => (warp.apply(point.position), point.distance),
        }
    }

    /// Whether the smallest cell around this point of the model's world is occupied, and within the crop box.
    pub fn is_occupied(&self, occupancy: &[u32], point: Vec3) -> bool {
        let position =
            if let Self::Doubling(it) = self { (point - Vec3::from(it.centre)) / it.half_side } else { point };
        let bit = self.locate(position, 0).bit;
        self.crop().is_none_or(|crop| crop.contains(point)) && (occupancy[bit / 32] >> (bit % 32)) & 1 == 1
    }

    /// The index of a cell's bit within its cascade. Ours are block by block, and the others' are in Morton order.
    #[inline(always)]
    pub fn bit_of(&self, cell: UVec3) -> u32 {
        let ravel = |at: UVec3, side: u32| (at.z * side + at.y) * side + at.x;
        match self {
            Self::Doubling(it) => 64 * ravel(cell / BLOCK_SIDE, it.cells / BLOCK_SIDE) + ravel(cell % BLOCK_SIDE, 4),
            Self::Lattice(..) | Self::Summed(_) => morton(cell),
        }
    }

    #[inline(always)]
    fn locate(&self, position: Vec3, least_cascade: u32) -> Place {
        let (n_cascades, cells) = self.shape();
        // The innermost cascade then runs from -1 to 1.
        let centred = if matches!(self, Self::Doubling(_)) { position } else { 2.0 * (position - 0.5) };
        let cascade = cascade_of(centred.abs().max_element()).max(least_cascade).min(n_cascades - 1);
        let at = (centred * f32::from_bits((127 - cascade) << 23) + 1.0) * (cells / 2) as f32;
        // A whole number plus 2^23 has that number in its low bits. A cast is slower, because it saturates.
        let whole = Vec3A::from(at).max(Vec3A::ZERO).min(Vec3A::splat((cells - 1) as f32)).floor() + 8_388_608.0;
        let cell = UVec3::from(whole.to_array().map(f32::to_bits)) & (cells - 1);
        Place { cascade, at, cell, bit: (cascade * cells.pow(3) + self.bit_of(cell)) as usize }
    }

    /// JNeRF looks a long step up in a coarser cascade than its point's.
    #[inline(always)]
    fn least_cascade(&self, distance: f32) -> u32 {
        if let Self::Summed(steps) = self { cascade_of(256.0 * steps.step_at(distance)) } else { 0 }
    }

    #[inline(always)]
    fn distance_at(&self, span: &Span, cursor: u32) -> f32 {
        match self {
            Self::Doubling(cascades) => span.start + cursor as f32 * cascades.step,
            Self::Lattice(_, lattice) => lattice.t_at(span.start + cursor as f32),
            Self::Summed(_) => f32::from_bits(cursor).max(span.start),
        }
    }

    /// Takes one step, and returns its length.
    #[inline(always)]
    fn step(&self, span: &Span, distance: f32, cascade: u32, cursor: &mut u32) -> f32 {
        let before = *cursor;
        match self {
            Self::Doubling(cascades) => {
                *cursor = next_multiple(before, cascade);
                (*cursor - before) as f32 * cascades.step
            }
            Self::Lattice(_, lattice) => {
                *cursor += 1;
                lattice.t_at(span.start + before as f32 + 1.0) - distance
            }
            Self::Summed(steps) => {
                *cursor = (distance + steps.step_at(distance)).to_bits();
                steps.step_at(distance)
            }
        }
    }

    /// Gives the cursor of the first step that is past an empty cell or block. Its walls are `to_walls` cells ahead
    /// along each axis, and `clear` more cells are empty beyond them.
    #[inline(always)]
    fn skip(&self, span: &Span, cursor: u32, (distance, cascade): (f32, u32), to_walls: Vec3, clear: f32) -> u32 {
        let slope = Vec3::from(span.direction).abs().max(Vec3::splat(1e-9));
        let exit = |clear: f32| {
            (distance + ((to_walls + clear) * slope.recip()).min_element() * Steps::cell_side(cascade)).min(span.end)
        };
        match self {
            Self::Doubling(it) => {
                let steps_per_cell = (slope * ((it.cells / 2) as f32 * it.step)).recip();
                let n_steps = ((to_walls + clear) * steps_per_cell).min_element() * (1 << cascade) as f32;
                next_multiple(cursor + n_steps as u32, cascade)
            }
            Self::Lattice(_, lattice) => ((lattice.number_at(exit(clear)) - span.start).ceil() as u32).max(cursor + 1),
            Self::Summed(steps) => {
                let exit = if self.least_cascade(exit(clear)) <= cascade { exit(clear) } else { exit(0.0) };
                let mut next = distance + steps.step_at(distance);
                while next < exit {
                    next += steps.step_at(next);
                }
                next.to_bits()
            }
        }
    }
}

/// Doubling steps keep to multiples of their cascade's step.
#[inline(always)]
fn next_multiple(cursor: u32, cascade: u32) -> u32 {
    (cursor | ((1 << cascade) - 1)) + 1
}

/// This is 0 for a size below 1, 1 for a size below 2, 2 for a size below 4, and so on.
#[inline(always)]
fn cascade_of(size: f32) -> u32 {
    (size.to_bits() >> 23).saturating_sub(126)
}

#[inline(always)]
fn morton(cell: UVec3) -> u32 {
    let spread: UVec3 = (cell | cell << 8_u32) & 0x0000_f00f_u32;
    let spread = (spread | spread << 4_u32) & 0x000c_30c3_u32;
    let spread = (spread | spread << 2_u32) & 0x0024_9249_u32;
    spread.x | spread.y << 1 | spread.z << 2
}
