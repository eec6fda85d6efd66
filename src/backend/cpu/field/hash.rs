//! The hash encoding and the harmonics. `shaders/encodings/` does the same.
//!
//! The loops over a group's lanes are branch-free, so that the compiler vectorises them.

use std::array::from_fn;

use glam::Vec4;

use crate::backend::N_TANGENT_ROWS;
use crate::backend::cpu::simd::{prefetch, round};
use crate::model::{HashLevel, N_HARMONICS};

/// The corners of this many points are found together.
pub(crate) const GROUP: usize = 8;

/// Points in the unit cube, as `[axis][lane]`.
pub(crate) type Positions = [[f32; GROUP]; 3];

#[inline(always)]
pub(crate) fn transpose(points: impl Iterator<Item = [f32; 3]>) -> Positions {
    let mut positions = [[0.0; GROUP]; 3];
    for (lane, point) in points.take(GROUP).enumerate() {
        (0..3).for_each(|axis| positions[axis][lane] = point[axis]);
    }
    positions
}

#[inline(always)]
pub(crate) fn entries<'a, T>(level: &HashLevel, table: &'a [T]) -> &'a [T] {
    &table[level.first_entry as usize..][..level.n_entries as usize]
}

/// The entries around each of a group's points at one level, and their trilinear weights: `[corner][lane]`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Corners {
    pub indices: [[u32; GROUP]; 8],
    pub weights: [[f32; GROUP]; 8],
}

impl Corners {
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    pub fn new(level: &HashLevel, positions: &Positions) -> Self {
        let (mut products, mut shares) = ([[[0u32; GROUP]; 2]; 3], [[[0.0; GROUP]; 2]; 3]);
        for axis in 0..3 {
            for lane in 0..GROUP {
                let at = positions[axis][lane] * level.scale + level.shift;
                let cell = at.floor();
                products[axis][0][lane] = round(cell).wrapping_mul(level.multipliers[axis]);
                products[axis][1][lane] = products[axis][0][lane].wrapping_add(level.multipliers[axis]);
                (shares[axis][0][lane], shares[axis][1][lane]) = (1.0 - (at - cell), at - cell);
            }
        }
        let n_entries = level.n_entries;
        let indices = if level.is_hashed == 1 {
            at_corners(products, |x, y, z| (x ^ (y ^ z)) & (n_entries - 1))
        } else {
            // A corner on the far face may wrap around once. Only a position that is not finite goes further.
            let wrap = |index: u32| index.min(index.wrapping_sub(n_entries)).min(n_entries - 1);
            at_corners(products, |x, y, z| wrap(x.wrapping_add(y.wrapping_add(z))))
        };
        Self { indices, weights: at_corners(shares, |u, v, w| u * (v * w)) }
    }

    /// Like [`new`](Self::new), for a multisampled grid. A position may lie outside the unit cube, where a dense level is
    /// zero and a hashed one goes on. Each lane's weights are multiplied by its gain.
    #[inline(always)]
    pub fn anywhere(level: &HashLevel, positions: &Positions, gains: [f32; GROUP], has_tangents: bool) -> Self {
        let mut corners = Self::new(level, positions);
        if has_tangents {
            corners.differentiate(level);
        }
        let cells = positions.map(|axis| axis.map(|position| round((position * level.scale + level.shift).floor())));
        let needs_remainder = level.is_hashed == 1 && !level.n_entries.is_power_of_two();
        for (corner, (indices, weights)) in corners.indices.iter_mut().zip(&mut corners.weights).enumerate() {
            let vertex = |axis: usize, lane: usize| cells[axis][lane].wrapping_add((corner >> axis & 1) as u32);
            let side = if level.is_hashed == 1 { u32::MAX } else { level.multipliers[1] - 1 };
            for lane in 0..GROUP {
                let is_inside = vertex(0, lane).max(vertex(1, lane)).max(vertex(2, lane)) <= side;
                weights[lane] = if is_inside { weights[lane] * gains[lane] } else { 0.0 };
            }
            if needs_remainder {
                let product = |axis, lane| vertex(axis, lane).wrapping_mul(level.multipliers[axis]);
                *indices = from_fn(|lane| (product(0, lane) ^ product(1, lane) ^ product(2, lane)) % level.n_entries);
            }
        }
        corners
    }

    /// Of every four lanes, replaces the weights of the last three by their derivatives along x, y and z.
    #[cold]
    pub fn differentiate(&mut self, level: &HashLevel) {
        let weights = self.weights;
        for lane in (0..GROUP).filter(|lane| lane % N_TANGENT_ROWS > 0) {
            let bit = 1 << (lane % N_TANGENT_ROWS - 1);
            for (corner, own) in self.weights.iter_mut().enumerate() {
                // The shares of an edge's two ends add up to 1, so this sum leaves the shares of the other two axes.
                let across = weights[corner][lane] + weights[corner ^ bit][lane];
                own[lane] = across * if corner & bit == 0 { -level.scale } else { level.scale };
            }
        }
    }

    /// Neighbours in x mostly share a cache line, so only one of each pair is prefetched.
    #[inline(always)]
    pub fn prefetch<T>(&self, entries: &[T], n_lanes: usize) {
        for lane in 0..n_lanes.min(GROUP) {
            (0..4).for_each(|pair| prefetch(entries, self.indices[2 * pair][lane] as usize));
        }
    }

    #[inline(always)]
    pub fn blend<const F: usize>(&self, entry: impl Fn(usize) -> [f32; F], lane: usize) -> [f32; F] {
        let mut sum = [0.0; F];
        for corner in 0..8 {
            let (entry, weight) = (entry(self.indices[corner][lane] as usize), self.weights[corner][lane]);
            (0..F).for_each(|feature| sum[feature] += weight * entry[feature]);
        }
        sum
    }

    /// The transpose of [`blend`](Self::blend), in fixed point. `add` takes an entry's index and its share.
    #[inline(always)]
    pub fn scatter(&self, lane: usize, gradient: Vec4, mut add: impl FnMut(usize, [i32; 4])) {
        for corner in 0..8 {
            let terms = (self.weights[corner][lane] * gradient).to_array().map(|term| round(term) as i32);
            add(self.indices[corner][lane] as usize, terms);
        }
    }
}

/// Combines the values at a cell's two ends of each axis, `[axis][end][lane]`, into one for each corner. The corners are
/// written out, because with AVX-512 the compiler would vectorise a loop across them, and scatter the results.
#[inline(always)]
fn at_corners<T: Copy>([x, y, z]: [[[T; GROUP]; 2]; 3], combine: impl Fn(T, T, T) -> T + Copy) -> [[T; GROUP]; 8] {
    #[inline(always)]
    fn edge<T: Copy>(x: [[T; GROUP]; 2], [y, z]: [[T; GROUP]; 2], combine: impl Fn(T, T, T) -> T) -> [[T; GROUP]; 2] {
        let mut ends = x;
        (0..GROUP).for_each(|lane| ends[0][lane] = combine(x[0][lane], y[lane], z[lane]));
        (0..GROUP).for_each(|lane| ends[1][lane] = combine(x[1][lane], y[lane], z[lane]));
        ends
    }
    let ([a, b], [c, d]) = (edge(x, [y[0], z[0]], combine), edge(x, [y[1], z[0]], combine));
    let ([e, f], [g, h]) = (edge(x, [y[0], z[1]], combine), edge(x, [y[1], z[1]], combine));
    [a, b, c, d, e, f, g, h]
}

/// The real spherical harmonics of a unit vector, by degree and then order.
#[inline(always)]
pub(crate) fn harmonics([x, y, z]: [f32; 3]) -> [f32; N_HARMONICS] {
    let (xx, yy, zz) = (x * x, y * y, z * z);
    [
        0.282_094_8,
        -0.488_602_5 * y,
        0.488_602_5 * z,
        -0.488_602_5 * x,
        1.092_548_4 * x * y,
        -1.092_548_4 * y * z,
        0.315_391_57 * (3.0 * zz - 1.0),
        -1.092_548_4 * x * z,
        0.546_274_2 * (xx - yy),
        0.590_043_6 * y * (yy - 3.0 * xx),
        2.890_611_4 * x * y * z,
        0.457_045_8 * y * (1.0 - 5.0 * zz),
        0.373_176_33 * z * (5.0 * zz - 3.0),
        0.457_045_8 * x * (1.0 - 5.0 * zz),
        1.445_305_7 * z * (xx - yy),
        0.590_043_6 * x * (3.0 * yy - xx),
    ]
}
