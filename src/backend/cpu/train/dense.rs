//! Small matrix products with rows of fixed width, computed in blocks that fit the registers.

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use crate::backend::cpu::simd::{add_products, at_least};

/// Every count of rows, here and in the weights, is a multiple of this.
pub(super) const ROWS: usize = 8;

/// How a product's sums are written to its output.
#[derive(Clone, Copy)]
pub(super) enum Finish {
    Store,
    Relu,
    /// A ReLU's backward pass, in place: it stores the sum where the output was positive, and zero elsewhere.
    Mask,
    Add,
}

trait LeftFactor: Copy {
    /// Iterates over the columns of the `R` rows that start at `first`.
    fn rows<const R: usize>(self, first: usize) -> impl Iterator<Item = [f32; R]>;
}

#[derive(Clone, Copy)]
struct Plain<'a, const K: usize>(&'a [[f32; K]]);

#[derive(Clone, Copy)]
struct Transposed<'a, const M: usize>(&'a [[f32; M]]);

impl<const K: usize> LeftFactor for Plain<'_, K> {
    #[inline(always)]
    fn rows<const R: usize>(self, first: usize) -> impl Iterator<Item = [f32; R]> {
        let rows = &self.0[first..][..R];
        (0..K).map(
            #[inline(always)]
            move |k| std::array::from_fn(|row| rows[row][k]),
        )
    }
}

impl<const M: usize> LeftFactor for Transposed<'_, M> {
    #[inline(always)]
    fn rows<const R: usize>(self, first: usize) -> impl Iterator<Item = [f32; R]> {
        let block = (first / R).min(M / R - 1);
        self.0.iter().map(
            #[inline(always)]
            move |column| column.as_chunks().0[block],
        )
    }
}

/// Multiplies `inputs` by `weights` into the first `N` columns of `outputs`. Inputs that have no weights are not read.
#[inline(always)]
pub(super) fn product<S: Simd, const K: usize, const N: usize, const OUT: usize>(
    simd: S,
    inputs: &[[f32; K]],
    weights: &[[f32; N]],
    finish: Finish,
    outputs: &mut [[f32; OUT]],
) {
    blocked::<S, N, N, OUT>(simd, Plain(inputs), weights, finish, outputs);
}

/// Adds the gradient of a layer's weights: the transpose of `inputs` times the first `N` columns of `deltas`.
#[inline(always)]
pub(super) fn add_outer<S: Simd, const K: usize, const N: usize, const WIDE: usize>(
    simd: S,
    inputs: &[[f32; K]],
    deltas: &[[f32; WIDE]],
    gradients: &mut [[f32; N]],
) {
    blocked::<S, N, WIDE, N>(simd, Transposed(inputs), deltas, Finish::Add, &mut gradients[..K]);
}

/// Each sum runs in one order whatever the block, so all instruction sets with a fused multiply-add agree.
#[inline(always)]
fn blocked<S: Simd, const N: usize, const WIDE: usize, const OUT: usize>(
    simd: S,
    left: impl LeftFactor,
    right: &[[f32; WIDE]],
    finish: Finish,
    outputs: &mut [[f32; OUT]],
) {
    match (S::F32_LANES, N) {
        (16, 16) => run::<S, 8, 1, N, WIDE, OUT>(simd, left, right, finish, outputs),
        (16, 32) => run::<S, 8, 2, N, WIDE, OUT>(simd, left, right, finish, outputs),
        (16 | 4, _) => run::<S, 4, 4, N, WIDE, OUT>(simd, left, right, finish, outputs),
        (8, _) => run::<S, 4, 2, N, WIDE, OUT>(simd, left, right, finish, outputs),
        _ => run::<S, 2, 16, N, WIDE, OUT>(simd, left, right, finish, outputs),
    }
}

/// A block is `R` rows by `V` vectors.
#[inline(always)]
fn run<S: Simd, const R: usize, const V: usize, const N: usize, const WIDE: usize, const OUT: usize>(
    simd: S,
    left: impl LeftFactor,
    right: &[[f32; WIDE]],
    finish: Finish,
    outputs: &mut [[f32; OUT]],
) {
    let (zero, width) = (simd.splat_f32s(0.0), V * S::F32_LANES);
    for (block, outputs) in outputs.as_chunks_mut::<R>().0.iter_mut().enumerate() {
        for column in (0..N / width).map(|panel| panel * width) {
            let mut sums = [[zero; V]; R];
            for (factors, row) in left.rows::<R>(block * R).zip(right) {
                add_products::<S, R, V, V>(simd, &mut sums, |row| factors[row], cast_slice(&row[column..][..width])[0]);
            }
            for (output, sums) in outputs.iter_mut().zip(sums) {
                for (output, sum) in cast_slice_mut::<f32, S::f32s>(&mut output[column..][..width]).iter_mut().zip(sums)
                {
                    *output = match finish {
                        Finish::Store => sum,
                        Finish::Relu => at_least(simd, sum, zero),
                        Finish::Mask => simd.select_f32s(simd.less_than_f32s(zero, *output), sum, zero),
                        Finish::Add => simd.add_f32s(*output, sum),
                    };
                }
            }
        }
    }
}
