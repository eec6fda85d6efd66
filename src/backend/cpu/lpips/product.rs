//! The matrix product that every convolution spends its time in.

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use crate::backend::cpu::field::mlp::{GROUP, LANES, Line};
use crate::backend::cpu::simd::add_products;

pub(super) const PANEL_LINES: usize = 4;

/// The outputs that one job computes, for one position or one row of weights.
pub(super) type Panel = [Line; PANEL_LINES];

/// Adds to the first `n_lines` of each of `sums`, whose length is a multiple of [`GROUP`]. Each of `starts` stands for
/// sixteen rows of `weights`, and says where in `inputs` the first position's line for those rows is.
#[inline(always)]
pub(super) fn multiply<S: Simd>(simd: S, sums: &mut [Panel], n_lines: usize, operands: Operands<'_>) {
    // The sums take three quarters of the registers.
    match S::F32_LANES {
        16 | 4 => in_registers::<S, 4>(simd, sums, n_lines, operands),
        8 => in_registers::<S, 2>(simd, sums, n_lines, operands),
        _ => in_registers::<S, 8>(simd, sums, n_lines, operands),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub inputs: &'a [Line],
    pub starts: &'a [usize],
    pub weights: &'a [Panel],
}

/// Keeps `V` vectors of sums for each position of a group in registers.
#[inline(always)]
fn in_registers<S: Simd, const V: usize>(simd: S, sums: &mut [Panel], n_lines: usize, operands: Operands<'_>) {
    let Operands { inputs, starts, weights } = operands;
    let n_parts = PANEL_LINES * LANES / (V * S::F32_LANES);
    let sums: &mut [[S::f32s; V]] = cast_slice_mut(sums);
    let weights: &[[S::f32s; V]] = cast_slice(weights);
    for part in 0..(n_lines * LANES).div_ceil(V * S::F32_LANES).min(n_parts) {
        for (group, sums) in sums.chunks_exact_mut(GROUP * n_parts).enumerate() {
            let mut held = [sums[part]; GROUP];
            for position in 1..GROUP {
                held[position] = sums[position * n_parts + part];
            }
            for (&start, weights) in starts.iter().zip(weights.chunks_exact(LANES * n_parts)) {
                let lines = &inputs[start + group * GROUP..][..GROUP];
                for lane in 0..LANES {
                    let row = weights[lane * n_parts + part];
                    add_products::<S, GROUP, V, V>(simd, &mut held, |position| lines[position].0[lane], row);
                }
            }
            for position in 0..GROUP {
                sums[position * n_parts + part] = held[position];
            }
        }
    }
}
