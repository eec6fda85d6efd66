//! The loops of an integer product, for any instruction set.

// Loops over constant ranges are unrolled, which keeps their arrays in registers.
#![allow(clippy::needless_range_loop)]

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
    /// A *panel* is the columns whose weights fill one cache line for each input. Registers hold the sums of `SAMPLES`
    /// samples for `WIDTH` vectors of such a line. `dot` takes sums, inputs and weights, and adds `DEPTH` products to
    /// each lane of the sums.
    #[inline(always)]
    pub fn run<V: Vectors, const DEPTH: usize, const WIDTH: usize, const SAMPLES: usize>(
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
                    for first in (0..GROUP).step_by(SAMPLES) {
                        // A constant `first` lets the innermost loop find its integers without any arithmetic.
                        const { assert!(SAMPLES == GROUP || 2 * SAMPLES == GROUP) };
                        let (weights, inputs) = ((rows, first_part), (&*inputs, list));
                        let sums = match first {
                            0 => accumulate::<V, DEPTH, WIDTH, SAMPLES>(v, &dot, weights, inputs, 0),
                            _ => accumulate::<V, DEPTH, WIDTH, SAMPLES>(v, &dot, weights, inputs, GROUP - SAMPLES),
                        };
                        let (tiles, first_line) = (output.tiles_mut(group), pass * lines_per_pass);
                        epilogue.write(v, &sums, (list, first), &mut (tiles, first_line));
                    }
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
    /// Writes the sums of a list's samples to their group's tiles. Each is given with the index at which to start.
    #[inline(always)]
    fn write<V: Vectors, const DEPTH: usize, const WIDTH: usize, const SAMPLES: usize>(
        &self,
        v: V,
        sums: &[[[V::Vector; DEPTH]; WIDTH]; SAMPLES],
        list: (&List, usize),
        tiles: &mut (&mut [[Line; GROUP]], usize),
    ) {
        // The compiler would not unroll a loop over the lines, and would then keep the sums in memory.
        self.write_line::<V, DEPTH, WIDTH, SAMPLES, 0>(v, sums, list, tiles);
        self.write_line::<V, DEPTH, WIDTH, SAMPLES, 1>(v, sums, list, tiles);
        self.write_line::<V, DEPTH, WIDTH, SAMPLES, 2>(v, sums, list, tiles);
        self.write_line::<V, DEPTH, WIDTH, SAMPLES, 3>(v, sums, list, tiles);
    }

    #[inline(always)]
    fn write_line<V: Vectors, const DEPTH: usize, const WIDTH: usize, const SAMPLES: usize, const LINE: usize>(
        &self,
        v: V,
        sums: &[[[V::Vector; DEPTH]; WIDTH]; SAMPLES],
        (list, first): (&List, usize),
        (tiles, first_line): &mut (&mut [[Line; GROUP]], usize),
    ) {
        let (per_line, line) = (LANES / V::N_LANES, *first_line + LINE);
        // The last pass may reach past the layer's outputs.
        let Some(tile) = tiles.get_mut(line).filter(|_| LINE < WIDTH * DEPTH / per_line) else { return };
        let (scales, bias) = (self.layer.scales[line], &self.layer.bias[line]);
        for sample in 0..SAMPLES {
            let (out, step) = (&mut tile[first + sample], list.steps[first + sample]);
            let start = *if self.adds_to_output { &*out } else { bias };
            for part in 0..per_line {
                let sums = sums[sample].as_flattened()[LINE * per_line + part];
                let (scales, start) = (vector_of::<V>(&scales, part), vector_of::<V>(&start, part));
                store(&mut out.0[part * V::N_LANES..], v.rescale(sums, scales, step, start, self.floor));
            }
        }
    }
}

/// Gives the sums of a list's samples from `first` on, for the vectors of `rows` from `first_part` on.
#[inline(always)]
fn accumulate<V: Vectors, const DEPTH: usize, const WIDTH: usize, const SAMPLES: usize>(
    v: V,
    dot: &impl Fn(V::Vector, V::Vector, V::Vector) -> V::Vector,
    (rows, first_part): ([&[Line]; WIDTH], usize),
    (inputs, list): (&Inputs, &List),
    first: usize,
) -> [[[V::Vector; DEPTH]; WIDTH]; SAMPLES] {
    let mut sums = [[[v.splat(0); DEPTH]; WIDTH]; SAMPLES];
    // Only NEON's weights have an offset.
    if V::N_LANES == 4 {
        for sample in 0..SAMPLES {
            sums[sample] = [[v.splat(list.starts[first + sample] as u32); DEPTH]; WIDTH];
        }
    }
    for (indices, bundles) in inputs.of::<DEPTH>(list) {
        let weights = interleave(v, rows, first_part, indices);
        for sample in 0..SAMPLES {
            let integers = v.splat(bundles[(first + sample) / DEPTH][(first + sample) % DEPTH]);
            for (sum, &weights) in sums[sample].as_flattened_mut().iter_mut().zip(weights.as_flattened()) {
                *sum = dot(*sum, integers, weights);
            }
        }
    }
    sums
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
