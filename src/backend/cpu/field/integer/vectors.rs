//! The vector operations that an integer product is written in.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use crate::backend::cpu::field::mlp::Line;

/// What the loops need of an instruction set, besides its product. A vector has lanes of 32 bits, which are
/// unsigned unless a method says that they are floats.
pub(super) trait Vectors: Copy {
    type Vector: Pod;
    const N_LANES: usize = size_of::<Self::Vector>() / 4;

    fn splat(self, bits: u32) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn shift_left(self, vector: Self::Vector, n_bits: u32) -> Self::Vector;
    fn multiply_floats(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn max_of_lanes(self, vector: Self::Vector) -> u32;
    /// Rounds floats to integers, with ties to even.
    fn round(self, floats: Self::Vector) -> Self::Vector;
    /// Gives a bit for each lane.
    fn nonzero(self, vector: Self::Vector) -> u32;
    /// Moves the lanes of `mask` to the front. The other lanes may get any value.
    fn compress(self, mask: u32, vector: Self::Vector) -> Self::Vector;
    /// Does the same to the lanes' own numbers.
    fn lanes_of(self, mask: u32) -> Self::Vector;
    /// Within each 128 bits, `from` says which byte goes to each place.
    fn shuffle_bytes(self, vector: Self::Vector, from: [u8; 16]) -> Self::Vector;
    /// Interleaves within each 128 bits, and gives the low halves and the high halves.
    fn zip_bytes(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];
    fn zip_words(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];
    /// Gives the floats `sums * (scales * step) + start`, fused, or `floor` if that is greater. It keeps a NaN.
    fn rescale(
        self,
        sums: Self::Vector,
        scales: Self::Vector,
        step: f32,
        start: Self::Vector,
        floor: f32,
    ) -> Self::Vector;
}

#[inline(always)]
pub(super) fn vector_of<V: Vectors>(line: &Line, part: usize) -> V::Vector {
    cast_slice(std::slice::from_ref(line))[part]
}

#[inline(always)]
pub(super) fn store<T: Pod, V: Pod>(to: &mut [T], vector: V) {
    cast_slice_mut(&mut to[..size_of::<V>() / size_of::<T>()]).copy_from_slice(bytemuck::bytes_of(&vector));
}
