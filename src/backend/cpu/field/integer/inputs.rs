//! Rounds a layer's inputs to integers, and lists those that are not zero.
//!
//! An instruction multiplies two or four inputs at once. Neighbouring inputs are seldom zero together, so the inputs
//! that are nonzero in any sample of a group are moved side by side. A *bundle* is the samples whose integers fill one
//! lane, and so move together: two in int16, and four in int8.

// Loops over constant ranges are unrolled, which keeps their arrays in registers.
#![allow(clippy::needless_range_loop)]

use std::array::from_fn;
use std::ops::Range;

use bytemuck::{cast_slice, pod_read_unaligned};

use super::max_input;
use super::vectors::{Vectors, store, vector_of};
use crate::backend::cpu::field::mlp::{ActivationRows, GROUP, LANES, Line};

/// This many groups are listed before any is multiplied, so that a panel of weights serves them all from the L1 cache.
pub(super) const N_LISTS: usize = 11;
/// A group has this many bundles in int16, and fewer in int8.
const MAX_BUNDLES: usize = GROUP / 2;
/// A sample's largest input counts as at least this, so that no step is subnormal.
const MIN_LARGEST: f32 = 1e-20;

/// One group's nonzero inputs.
pub(super) struct List {
    /// Where they are in [`Inputs`], in whole instructions.
    instructions: Range<usize>,
    /// The value of each sample's integer step.
    pub steps: [f32; GROUP],
    /// Each sample's sums start from this, which cancels the [offset](super::Method::weight_offset) of the weights.
    pub starts: [i32; GROUP],
}

/// The lists of up to [`N_LISTS`] groups, one after another.
pub(crate) struct Inputs {
    pub(super) lists: Vec<List>,
    indices: Vec<u32>,
    bundles: [Vec<u32>; MAX_BUNDLES],
}

impl Inputs {
    pub fn bytes(width: usize) -> usize {
        N_LISTS * size_of::<List>() + (1 + MAX_BUNDLES) * 4 * Self::capacity(width)
    }

    /// A list is written a whole vector at a time, and so may reach a little past its end.
    fn capacity(width: usize) -> usize {
        N_LISTS * width + LANES
    }

    pub fn new(width: usize) -> Self {
        let zeros = || vec![0; Self::capacity(width)];
        Self { lists: Vec::with_capacity(N_LISTS), indices: zeros(), bundles: from_fn(|_| zeros()) }
    }

    /// Replaces the lists by those of `groups`. Each input is first multiplied by its gain.
    #[inline(always)]
    pub(super) fn list<V: Vectors, const DEPTH: usize>(
        &mut self,
        v: V,
        input: &ActivationRows,
        groups: Range<usize>,
        gains: &[Line],
    ) {
        self.lists.clear();
        let mut start = 0;
        for group in groups {
            let steps = steps(v, input.tiles(group), gains, max_input(DEPTH));
            let end = self.add::<V, DEPTH>(v, (input.tiles(group), gains), steps, start);
            self.lists.push(List { instructions: start / DEPTH..end / DEPTH, steps, starts: [0; GROUP] });
            start = end;
        }
        self.transpose::<V, DEPTH>(v, start);
    }

    /// Turns each instruction's integers up to `end` from `[input][sample]` into `[sample][input]`, which it takes.
    #[inline(always)]
    fn transpose<V: Vectors, const DEPTH: usize>(&mut self, v: V, end: usize) {
        let size = 4 / DEPTH;
        let from = from_fn(|byte| {
            let (instruction, sample, input) = (byte / 4 / DEPTH, byte / 4 % DEPTH, byte % 4 / size);
            (4 * (instruction * DEPTH + input) + sample * size + byte % size) as u8
        });
        for bundle in &mut self.bundles[..GROUP.div_ceil(DEPTH)] {
            for lanes in bundle[..end.next_multiple_of(V::N_LANES)].chunks_exact_mut(V::N_LANES) {
                store(lanes, v.shuffle_bytes(pod_read_unaligned(cast_slice(lanes)), from));
            }
        }
    }

    /// Sets the [`starts`](List::starts) of lists in int8.
    pub(super) fn cancel_weight_offset(&mut self, offset: i32) {
        for list in &mut self.lists {
            for (sample, start) in list.starts.iter_mut().enumerate() {
                let instructions = &self.bundles[sample / 4].as_chunks::<4>().0[list.instructions.clone()];
                let bytes = instructions.iter().flat_map(|samples| samples[sample % 4].to_le_bytes());
                *start = -offset * bytes.map(i32::from).sum::<i32>();
            }
        }
    }

    /// Writes a group's nonzero inputs from `start` on, and fills their last instruction with zeros. Returns their end.
    #[inline(always)]
    fn add<V: Vectors, const DEPTH: usize>(
        &mut self,
        v: V,
        (tiles, gains): (&[[Line; GROUP]], &[Line]),
        steps: [f32; GROUP],
        start: usize,
    ) -> usize {
        let mut per_step = [v.splat(0); GROUP];
        for sample in 0..GROUP {
            per_step[sample] = v.splat(steps[sample].recip().to_bits());
        }
        let (n_bundles, n_bits) = (GROUP.div_ceil(DEPTH), 32 / DEPTH as u32);
        // With one length for all, the compiler checks the bounds only once.
        let indices = &mut self.indices[..];
        let ([first, second, third], length) = (&mut self.bundles, indices.len());
        let bundles = [&mut first[..length], &mut second[..length], &mut third[..length]];
        let (mut end, mut first_index) = (start as u32, v.splat(0));
        for (tile, gains) in tiles.iter().zip(gains) {
            for part in 0..LANES / V::N_LANES {
                let (mut integers, mut any) = ([v.splat(0); MAX_BUNDLES], v.splat(0));
                for sample in 0..GROUP {
                    let input = v.multiply_floats(vector_of::<V>(&tile[sample], part), vector_of::<V>(gains, part));
                    let narrow = v.and(v.round(v.multiply_floats(input, per_step[sample])), v.splat((1 << n_bits) - 1));
                    let placed = v.shift_left(narrow, (sample % DEPTH) as u32 * n_bits);
                    integers[sample / DEPTH] = v.or(integers[sample / DEPTH], placed);
                }
                for bundle in 0..n_bundles {
                    any = v.or(any, integers[bundle]);
                }
                let (mask, lanes) = (v.nonzero(any), end as usize..end as usize + V::N_LANES);
                store(&mut indices[lanes.clone()], v.add(first_index, v.lanes_of(mask)));
                for bundle in 0..n_bundles {
                    store(&mut bundles[bundle][lanes.clone()], v.compress(mask, integers[bundle]));
                }
                end += mask.count_ones();
                first_index = v.add(first_index, v.splat(V::N_LANES as u32));
            }
        }
        let end = end as usize;
        indices[end..][..DEPTH].fill(0);
        for bundle in 0..n_bundles {
            bundles[bundle][end..][..DEPTH].fill(0);
        }
        end.next_multiple_of(DEPTH)
    }

    /// For each of a list's instructions, yields the indices of its inputs, and 32 bits for each sample of each bundle.
    #[inline(always)]
    pub(super) fn of<const DEPTH: usize>(
        &self,
        list: &List,
    ) -> impl Iterator<Item = (&[u32; DEPTH], [&[u32; DEPTH]; MAX_BUNDLES])> {
        let part = |values| <[u32]>::as_chunks(values).0[list.instructions.clone()].iter();
        let (indices, [first, second, third]) = (part(&self.indices), &self.bundles);
        indices.zip(part(first).zip(part(second)).zip(part(third)).map(|((a, b), c)| [a, b, c]))
    }
}

/// The value of each sample's integer step. It is NaN if an input is not finite, and then so is every output.
#[inline(always)]
fn steps<V: Vectors>(v: V, tiles: &[[Line; GROUP]], gains: &[Line], max_input: i32) -> [f32; GROUP] {
    let (mut largest, mut steps) = ([v.splat(MIN_LARGEST.to_bits()); GROUP], [0.0; GROUP]);
    for (tile, gains) in tiles.iter().zip(gains) {
        for part in 0..LANES / V::N_LANES {
            for sample in 0..GROUP {
                let input = v.multiply_floats(vector_of::<V>(&tile[sample], part), vector_of::<V>(gains, part));
                // Magnitudes are compared by their bits, so that a NaN is the greatest.
                largest[sample] = v.max(largest[sample], v.and(input, v.splat(u32::MAX >> 1)));
            }
        }
    }
    for sample in 0..GROUP {
        let largest = f32::from_bits(v.max_of_lanes(largest[sample]));
        steps[sample] = if largest.is_finite() { largest / max_input as f32 } else { f32::NAN };
    }
    steps
}
