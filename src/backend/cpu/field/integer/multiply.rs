//! The loops of an integer product, for any instruction set.

// Loops over constant ranges are unrolled, which keeps their arrays in registers.
#![allow(clippy::needless_range_loop)]

use std::ops::Range;

use super::IntegerLayer;
use super::inputs::{Inputs, List, N_LISTS};
use super::vectors::{Vectors, store, vector_of};
use crate::backend::cpu::field::mlp::{GROUP, LANES, Line, Product};

pub(super) struct Job<'a> {
    pub layer: &'a IntegerLayer,
    pub product: Product<'a>,
    pub inputs: &'a mut Inputs,
}

impl Job<'_> {
    /// A *panel* is the columns whose weights fill one cache line for each input. A pass takes `WIDTH` vectors of such a
    /// line, and registers hold `HELD` vectors of its sums for each sample. `dot` takes sums, inputs and weights, and adds
    /// `DEPTH` products to each lane of the sums.
    #[inline(always)]
    pub fn run<V: Vectors, const DEPTH: usize, const WIDTH: usize, const HELD: usize>(
        self,
        v: V,
        dot: impl Fn(V::Vector, V::Vector, V::Vector) -> V::Vector,
    ) {
        let Self { layer, product: Product { n_rows, hidden, encoded, row_bias, relu, output }, inputs } = self;
        let (input, floor) =
            (if layer.reads_hidden { hidden } else { encoded }, if relu { 0.0 } else { f32::NEG_INFINITY });
        let (per_line, n_inputs) = (LANES / V::N_LANES, layer.gains.len() * LANES);
        let (n_groups, lines_per_pass) = (n_rows.div_ceil(GROUP), WIDTH * DEPTH / per_line);
        input.clear_after(n_rows);
        if let Some(bias) = row_bias.filter(|_| !layer.adds_to_output) {
            for (row, &offset) in bias.offsets[..n_rows].iter().enumerate() {
                (0..layer.bias.len()).for_each(|line| *output.line_mut(row, line) = bias.lines[offset as usize + line]);
            }
        }
        let epilogue = Epilogue { layer, adds_to_output: layer.adds_to_output || row_bias.is_some(), floor };
        for first_group in (0..n_groups).step_by(N_LISTS) {
            inputs.list::<V, DEPTH>(v, input, first_group..n_groups.min(first_group + N_LISTS), &layer.gains);
            if layer.method.weight_offset != 0 {
                inputs.cancel_weight_offset(layer.method.weight_offset);
            }
            for pass in 0..layer.bias.len().div_ceil(lines_per_pass) {
                let (panel, first_part) = (pass * WIDTH / per_line, pass * WIDTH % per_line);
                let mut rows = [&[][..]; WIDTH];
                for part in 0..WIDTH {
                    rows[part] = &layer.weights[(panel + part / per_line) * n_inputs..][..n_inputs];
                }
                for (group, list) in (first_group..).zip(&inputs.lists) {
                    let (weights, inputs) = ((rows, first_part), (&*inputs, list));
                    let mut sums = [[[v.splat(0); DEPTH]; WIDTH]; GROUP];
                    // Only NEON's weights have an offset.
                    for sample in (0..GROUP).filter(|_| V::N_LANES == 4) {
                        sums[sample] = [[v.splat(list.starts[sample] as u32); DEPTH]; WIDTH];
                    }
                    accumulate(v, &dot, weights, inputs, &mut sums, 0..HELD);
                    if HELD < WIDTH * DEPTH {
                        accumulate(v, &dot, weights, inputs, &mut sums, HELD..WIDTH * DEPTH);
                    }
                    // The compiler would not unroll a loop over the lines, and would then keep the sums in memory.
                    let (tiles, first_line) = (output.tiles_mut(group), pass * lines_per_pass);
                    epilogue.write_line(v, &sums, list, tiles, first_line, 0);
                    epilogue.write_line(v, &sums, list, tiles, first_line, 1);
                    epilogue.write_line(v, &sums, list, tiles, first_line, 2);
                    epilogue.write_line(v, &sums, list, tiles, first_line, 3);
                }
            }
        }
    }
}

/// Turns sums into a layer's outputs.
struct Epilogue<'a> {
    layer: &'a IntegerLayer,
    /// Whether a sum is added to the output that is there, in place of the layer's bias.
    adds_to_output: bool,
    floor: f32,
}

impl Epilogue<'_> {
    /// Writes one line of a pass's sums to their group's `tiles`, if the pass has that line.
    #[inline(always)]
    fn write_line<V: Vectors, const DEPTH: usize, const WIDTH: usize>(
        &self,
        v: V,
        sums: &[[[V::Vector; DEPTH]; WIDTH]; GROUP],
        list: &List,
        tiles: &mut [[Line; GROUP]],
        first_line: usize,
        own_line: usize,
    ) {
        let (per_line, line) = (LANES / V::N_LANES, first_line + own_line);
        // The last pass may reach past the layer's outputs.
        let Some(tile) = tiles.get_mut(line).filter(|_| own_line < WIDTH * DEPTH / per_line) else { return };
        let (scales, bias) = (self.layer.scales[line], &self.layer.bias[line]);
        for sample in 0..GROUP {
            let (out, step) = (&mut tile[sample], list.steps[sample]);
            let start = *if self.adds_to_output { &*out } else { bias };
            for part in 0..per_line {
                let sums = sums[sample].as_flattened()[own_line * per_line + part];
                let (scales, start) = (vector_of::<V>(&scales, part), vector_of::<V>(&start, part));
                store(&mut out.0[part * V::N_LANES..], v.rescale(sums, scales, step, start, self.floor));
            }
        }
    }
}

/// Adds a list's products to the `held` vectors of each sample's sums, for the vectors of `rows` from `first_part` on.
#[inline(always)]
fn accumulate<V: Vectors, const DEPTH: usize, const WIDTH: usize>(
    v: V,
    dot: &impl Fn(V::Vector, V::Vector, V::Vector) -> V::Vector,
    (rows, first_part): ([&[Line]; WIDTH], usize),
    (inputs, list): (&Inputs, &List),
    sums: &mut [[[V::Vector; DEPTH]; WIDTH]; GROUP],
    held: Range<usize>,
) {
    for (indices, bundles) in inputs.of::<DEPTH>(list) {
        let weights = interleave(v, rows, first_part, indices);
        for sample in 0..GROUP {
            let (integers, sums) = (v.splat(bundles[sample / DEPTH][sample % DEPTH]), sums[sample].as_flattened_mut());
            for vector in held.clone() {
                sums[vector] = dot(sums[vector], integers, weights.as_flattened()[vector]);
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
