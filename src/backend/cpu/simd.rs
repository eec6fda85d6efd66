//! Chooses an instruction set at run time.

use pulp::{Simd, WithSimd};

use super::field::integer;
use crate::backend::Kernel;

/// Lists the kernels that this processor can run, fastest first.
pub(crate) fn kernels() -> Vec<Kernel> {
    let in_integers =
        [Kernel::Avx512I8, Kernel::Avx2I8, Kernel::NeonI8, Kernel::Avx512I16, Kernel::Avx2I16].into_iter();
    in_integers.filter(|&kernel| integer::method(kernel, kernel.precision()).is_some()).chain(float_kernels()).collect()
}

/// The fastest kernel in f32.
pub(crate) fn widest_vectors() -> Kernel {
    float_kernels().next().unwrap_or(Kernel::Scalar)
}

/// Lists the kernels in f32, fastest first.
pub(crate) fn float_kernels() -> impl Iterator<Item = Kernel> {
    let offered = [
        #[cfg(target_arch = "x86_64")]
        (Kernel::Avx512, pulp::x86::V4::is_available()),
        #[cfg(target_arch = "x86_64")]
        (Kernel::Avx2, pulp::x86::V3::is_available()),
        #[cfg(target_arch = "aarch64")]
        (Kernel::Neon, pulp::aarch64::Neon::is_available()),
        (Kernel::Scalar, true),
    ];
    offered.into_iter().filter_map(|(kernel, is_available)| is_available.then_some(kernel))
}

/// Runs `job` compiled for `kernel`'s instructions. Only what is inlined into it benefits.
pub(super) fn dispatch<J: WithSimd>(kernel: Kernel, job: J) -> J::Output {
    match kernel.in_f32() {
        #[cfg(target_arch = "x86_64")]
        Kernel::Avx512 if let Some(simd) = pulp::x86::V4::try_new() => Simd::vectorize(simd, job),
        #[cfg(target_arch = "x86_64")]
        Kernel::Avx2 if let Some(simd) = pulp::x86::V3::try_new() => Simd::vectorize(simd, job),
        #[cfg(target_arch = "aarch64")]
        Kernel::Neon if let Some(simd) = pulp::aarch64::Neon::try_new() => Simd::vectorize(simd, job),
        _ => Simd::vectorize(pulp::Scalar::new(), job),
    }
}

/// Prefetches the cache line of `values[index]`. The index may be out of bounds.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(super) fn prefetch<T>(values: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: every x86-64 processor has the instruction, and it is a hint that cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(values.as_ptr().wrapping_add(index).cast());
    }
}

/// Adding this rounds a float below 2^22 to an integer, and leaves that integer in the low bits.
pub(super) const ROUNDER: f32 = 12_582_912.0;

/// Rounds to the nearest integer, for `|x|` below 2^22. Unlike `as`, this vectorises.
#[inline(always)]
pub(super) fn round(x: f32) -> u32 {
    (x + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits())
}

/// The innermost step of every matrix product: rendering's, training's and LPIPS's. It adds one input of each of `R`
/// rows, times the first `USED` vectors of that input's weights, to sums that stay in registers.
#[inline(always)]
pub(super) fn add_products<S: Simd, const R: usize, const V: usize, const USED: usize>(
    simd: S,
    sums: &mut [[S::f32s; V]; R],
    input_of_row: impl Fn(usize) -> f32,
    weights: [S::f32s; V],
) {
    for (row, sums) in sums.iter_mut().enumerate() {
        let input = simd.splat_f32s(input_of_row(row));
        for vector in 0..USED {
            sums[vector] = simd.mul_add_e_f32s(input, weights[vector], sums[vector]);
        }
    }
}

/// With a `floor` of zero this is ReLU. It is a select, because `max` would turn NaN into a number.
#[inline(always)]
pub(super) fn at_least<S: Simd>(simd: S, value: S::f32s, floor: S::f32s) -> S::f32s {
    simd.select_f32s(simd.less_than_f32s(value, floor), floor, value)
}
