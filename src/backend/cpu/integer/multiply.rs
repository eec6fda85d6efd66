//! The loops of an integer product, for any instruction set.
//!
//! An instruction multiplies two or four inputs at once. Neighbouring inputs are seldom zero together, so a group's
//! nonzero inputs are first moved side by side, and their rows of weights are interleaved as they are read.

// Loops over constant ranges are unrolled, which keeps their arrays in registers.
#![allow(clippy::needless_range_loop)]

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_read_unaligned};

use super::{IntegerLayer, max_input};
use crate::backend::cpu::mlp::{GROUP, LANES, Line, Product};

/// A sample's largest input counts as at least this, so that no step is subnormal.
const MIN_LARGEST: f32 = 1e-20;

/// What the loops need of an instruction set, besides its product. A vector has lanes of 32 bits.
pub(super) trait Vectors: Copy {
    type Vector: Pod;
    const N_LANES: usize = size_of::<Self::Vector>() / 4;

    fn splat(self, bits: u32) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn or(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn multiply_floats(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Compares the bits of the floats' magnitudes with `largest`, so that a NaN is the greatest.
    fn max_magnitude(self, largest: Self::Vector, floats: Self::Vector) -> Self::Vector;
    fn max_of_lanes(self, vector: Self::Vector) -> u32;
    /// Rounds floats to integers, with ties to even.
    fn round(self, floats: Self::Vector) -> Self::Vector;
    /// Fills `to` with a byte or a word for each lane.
    fn store_narrow<const DEPTH: usize>(self, to: &mut [u8], integers: Self::Vector);
    /// Gives a bit for each lane.
    fn nonzero(self, vector: Self::Vector) -> u32;
    /// Moves the lanes of `mask` to the front. The other lanes may get any value.
    fn compress(self, mask: u32, vector: Self::Vector) -> Self::Vector;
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

/// The inputs that are nonzero in one group.
pub(in crate::backend::cpu) struct Scratch {
    indices: Vec<u32>,
    /// Each sample has a row of bytes or words. Every 32 bits hold the inputs of one instruction.
    integers: Vec<u32>,
}

impl Scratch {
    pub fn bytes(width: usize) -> usize {
        (width + LANES) * (4 + 2 * GROUP)
    }

    pub fn new(width: usize) -> Self {
        Self { indices: vec![0; width + LANES], integers: vec![0; GROUP * (width + LANES) / 2] }
    }

    /// Rounds a group's inputs to multiples of `steps`. Returns the nonzero ones' indices, and each sample's integers.
    #[inline(always)]
    fn gather<V: Vectors, const DEPTH: usize>(
        &mut self,
        v: V,
        (tiles, gains): (&[[Line; GROUP]], &[Line]),
        steps: [f32; GROUP],
    ) -> (&[[u32; DEPTH]], [&[u32]; GROUP]) {
        const FIRST_INDICES: [u32; LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        let (row_bytes, size, mut count) = (2 * self.indices.len(), 4 / DEPTH, 0);
        let (list, bytes) = (&mut self.indices[..], cast_slice_mut::<u32, u8>(&mut self.integers));
        let mut indices: V::Vector = pod_read_unaligned(cast_slice(&FIRST_INDICES[..V::N_LANES]));
        let mut per_step = [v.splat(0); GROUP];
        for sample in 0..GROUP {
            per_step[sample] = v.splat(steps[sample].recip().to_bits());
        }
        for (tile, gains) in tiles.iter().zip(gains) {
            for part in 0..LANES / V::N_LANES {
                let (mut rounded, mut any) = ([v.splat(0); GROUP], v.splat(0));
                for sample in 0..GROUP {
                    let input = v.multiply_floats(vector_of::<V>(&tile[sample], part), vector_of::<V>(gains, part));
                    rounded[sample] = v.round(v.multiply_floats(input, per_step[sample]));
                    any = v.or(any, rounded[sample]);
                }
                let mask = v.nonzero(any);
                store(&mut list[count..], v.compress(mask, indices));
                for sample in 0..GROUP {
                    let to = &mut bytes[sample * row_bytes + size * count..][..size * V::N_LANES];
                    v.store_narrow::<DEPTH>(to, v.compress(mask, rounded[sample]));
                }
                count += mask.count_ones() as usize;
                indices = v.add(indices, v.splat(V::N_LANES as u32));
            }
        }
        list[count..][..DEPTH].fill(0);
        for sample in 0..GROUP {
            bytes[sample * row_bytes + size * count..][..4].fill(0);
        }
        let (n_instructions, mut rows) = (count.div_ceil(DEPTH), [&[][..]; GROUP]);
        for sample in 0..GROUP {
            rows[sample] = &self.integers[sample * row_bytes / 4..][..n_instructions];
        }
        (&self.indices.as_chunks().0[..n_instructions], rows)
    }
}

/// The value of each sample's integer step. It is NaN if an input is not finite, and then so is every output.
#[inline(always)]
fn steps<V: Vectors>(v: V, (tiles, gains): (&[[Line; GROUP]], &[Line]), max_input: i32) -> [f32; GROUP] {
    let (mut largest, mut steps) = ([v.splat(MIN_LARGEST.to_bits()); GROUP], [0.0; GROUP]);
    for (tile, gains) in tiles.iter().zip(gains) {
        for part in 0..LANES / V::N_LANES {
            for sample in 0..GROUP {
                let input = v.multiply_floats(vector_of::<V>(&tile[sample], part), vector_of::<V>(gains, part));
                largest[sample] = v.max_magnitude(largest[sample], input);
            }
        }
    }
    for sample in 0..GROUP {
        let largest = f32::from_bits(v.max_of_lanes(largest[sample]));
        steps[sample] = if largest.is_finite() { largest / max_input as f32 } else { f32::NAN };
    }
    steps
}

pub(super) struct Job<'a> {
    pub layer: &'a IntegerLayer,
    pub product: Product<'a>,
    pub scratch: &'a mut Scratch,
}

impl Job<'_> {
    /// A *panel* is the columns whose weights fill one cache line for each input. Registers hold the sums of `SAMPLES`
    /// samples for `WIDTH` vectors of such a line. `dot` takes sums, inputs and weights, and adds `DEPTH` products to
    /// each lane of the sums.
    #[inline(always)]
    pub fn run<V: Vectors, const DEPTH: usize, const WIDTH: usize, const SAMPLES: usize>(
        self,
        v: V,
        dot: impl Fn(V::Vector, V::Vector, V::Vector) -> V::Vector,
    ) {
        let Self { layer, product: Product { n_rows, hidden, encoded, row_bias, relu, output }, scratch } = self;
        let (input, floor) =
            (if layer.reads_hidden { hidden } else { encoded }, if relu { 0.0 } else { f32::NEG_INFINITY });
        let (per_line, n_inputs) = (LANES / V::N_LANES, layer.gains.len() * LANES);
        input.clear_after(n_rows);
        for group in 0..n_rows.div_ceil(GROUP) {
            let inputs = (input.tiles(group), &layer.gains[..]);
            let steps = steps(v, inputs, max_input(DEPTH));
            let (indices, integers) = scratch.gather::<V, DEPTH>(v, inputs, steps);
            let mut starts = [0; GROUP];
            if layer.method.weight_offset != 0 {
                let total = |row| cast_slice::<u32, u8>(row).iter().map(|&byte| i32::from(byte)).sum::<i32>();
                starts = integers.map(|row| -layer.method.weight_offset * total(row));
            }
            let tiles = output.tiles_mut(group);
            if !layer.adds_to_output {
                for sample in 0..GROUP {
                    let bias = match row_bias {
                        Some(bias) => &bias.lines[bias.offsets[(group * GROUP + sample).min(n_rows - 1)] as usize..],
                        None => &layer.bias,
                    };
                    for (tile, line) in tiles.iter_mut().zip(bias) {
                        tile[sample] = *line;
                    }
                }
            }
            for pass in 0..(tiles.len() * per_line).div_ceil(WIDTH * DEPTH) {
                let (panel, first_part) = (pass * WIDTH / per_line, pass * WIDTH % per_line);
                let mut rows = [&[][..]; WIDTH];
                for part in 0..WIDTH {
                    rows[part] = &layer.weights[(panel + part / per_line) * n_inputs..][..n_inputs];
                }
                for first in (0..GROUP).step_by(SAMPLES) {
                    let mut sums = [[[v.splat(0); DEPTH]; WIDTH]; SAMPLES];
                    for sample in 0..SAMPLES {
                        sums[sample] = [[v.splat(starts[first + sample] as u32); DEPTH]; WIDTH];
                    }
                    for at in 0..indices.len() {
                        let weights = interleave(v, rows, first_part, &indices[at]);
                        for sample in 0..SAMPLES {
                            let inputs = v.splat(integers[first + sample][at]);
                            for (sum, &weights) in
                                sums[sample].as_flattened_mut().iter_mut().zip(weights.as_flattened())
                            {
                                *sum = dot(*sum, inputs, weights);
                            }
                        }
                    }
                    for vector in 0..WIDTH * DEPTH {
                        let (line, part) = (pass * WIDTH * DEPTH / per_line + vector / per_line, vector % per_line);
                        // The last pass may reach past the layer's outputs.
                        let (Some(tile), Some(scales)) = (tiles.get_mut(line), layer.scales.get(line)) else {
                            continue;
                        };
                        for sample in 0..SAMPLES {
                            let (sums, out) = (sums[sample].as_flattened()[vector], &mut tile[first + sample]);
                            let (scales, start) = (vector_of::<V>(scales, part), vector_of::<V>(out, part));
                            store(
                                &mut out.0[part * V::N_LANES..],
                                v.rescale(sums, scales, steps[first + sample], start, floor),
                            );
                        }
                    }
                }
            }
        }
    }
}

/// Reads the rows of one instruction's inputs, and puts the weights of each column in one lane.
#[inline(always)]
fn interleave<V: Vectors, const DEPTH: usize, const WIDTH: usize>(
    v: V,
    rows: [&[Line]; WIDTH],
    first_part: usize,
    indices: &[u32; DEPTH],
) -> [[V::Vector; DEPTH]; WIDTH] {
    let mut weights = [[v.splat(0); DEPTH]; WIDTH];
    for (part, weights) in weights.iter_mut().enumerate() {
        let row = |input: usize| {
            vector_of::<V>(&rows[part][indices[input] as usize], (first_part + part) % (LANES / V::N_LANES))
        };
        if DEPTH == 4 {
            let (first, second) = (v.zip_bytes(row(0), row(1)), v.zip_bytes(row(2), row(3)));
            weights
                .copy_from_slice([v.zip_words(first[0], second[0]), v.zip_words(first[1], second[1])].as_flattened());
        } else {
            weights.copy_from_slice(&v.zip_words(row(0), row(1)));
        }
    }
    weights
}

#[inline(always)]
fn vector_of<V: Vectors>(line: &Line, part: usize) -> V::Vector {
    cast_slice(std::slice::from_ref(line))[part]
}

#[inline(always)]
fn store<T: Pod, V: Pod>(to: &mut [T], vector: V) {
    cast_slice_mut(&mut to[..size_of::<V>() / size_of::<T>()]).copy_from_slice(bytemuck::bytes_of(&vector));
}
