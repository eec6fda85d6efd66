//! Winograd's F(4, 3), by Lavin and Gray (2016): six transformed rows give four rows of a 3 x 3 convolution, with half
//! the multiplications. It interpolates at 0, 1, -1, 2, -2 and infinity.
//!
//! Nothing is transformed along the rows, so that a strip can start at any column. Weights are transformed each time
//! that they are read, because storing them so would double their size.

use pulp::Simd;

use crate::backend::lpips::BAND_ROWS;

pub(super) const N_TRANSFORMED: usize = BAND_ROWS + 2;

/// Returns `factor * a + b`.
#[inline(always)]
fn scaled<S: Simd>(simd: S, factor: f32, a: S::f32s, b: S::f32s) -> S::f32s {
    simd.mul_add_e_f32s(simd.splat_f32s(factor), a, b)
}

#[inline(always)]
pub(super) fn transform_weights<S: Simd>(simd: S, [a, b, c]: [S::f32s; 3]) -> [S::f32s; N_TRANSFORMED] {
    let first = simd.mul_f32s(simd.splat_f32s(0.25), a);
    let near = simd.mul_f32s(simd.splat_f32s(-1.0 / 6.0), simd.add_f32s(a, c));
    let far = simd.mul_f32s(simd.splat_f32s(1.0 / 6.0), simd.add_f32s(first, c));
    [
        first,
        scaled(simd, -1.0 / 6.0, b, near),
        scaled(simd, 1.0 / 6.0, b, near),
        scaled(simd, 1.0 / 12.0, b, far),
        scaled(simd, -1.0 / 12.0, b, far),
        c,
    ]
}

#[inline(always)]
pub(super) fn transform_inputs<S: Simd>(simd: S, rows: [S::f32s; N_TRANSFORMED]) -> [S::f32s; N_TRANSFORMED] {
    let [a, b, c, d, e, f] = rows;
    let (near_even, near_odd) = (scaled(simd, -4.0, c, e), scaled(simd, -4.0, b, d));
    let (far_even, far_odd) = (simd.sub_f32s(e, c), simd.sub_f32s(d, b));
    [
        scaled(simd, 4.0, simd.sub_f32s(a, c), far_even),
        simd.add_f32s(near_even, near_odd),
        simd.sub_f32s(near_even, near_odd),
        scaled(simd, 2.0, far_odd, far_even),
        scaled(simd, -2.0, far_odd, far_even),
        scaled(simd, -4.0, far_odd, simd.sub_f32s(f, d)),
    ]
}

#[inline(always)]
pub(super) fn transform_sums<S: Simd>(simd: S, [a, b, c, d, e, f]: [S::f32s; N_TRANSFORMED]) -> [S::f32s; BAND_ROWS] {
    let (near_even, near_odd) = (simd.add_f32s(b, c), simd.sub_f32s(b, c));
    let (far_even, far_odd) = (simd.add_f32s(d, e), simd.sub_f32s(d, e));
    [
        simd.add_f32s(a, simd.add_f32s(near_even, far_even)),
        scaled(simd, 2.0, far_odd, near_odd),
        scaled(simd, 4.0, far_even, near_even),
        simd.add_f32s(scaled(simd, 8.0, far_odd, near_odd), f),
    ]
}
