//! Integer products with AVX2 and AVX-512, with and without VNNI.

use std::arch::x86_64::*;

use bytemuck::cast;
use pulp::x86::{V3, V4};

use super::Method;
use super::multiply::Job;
use super::vectors::Vectors;
use crate::backend::cpu::field::mlp::LANES_OF_MASK;
use crate::backend::{Kernel, Precision};

/// Returns `None` unless this processor can multiply in that precision with the instructions of `kernel`.
pub(crate) fn method(kernel: Kernel, precision: Precision) -> Option<Method> {
    let (is_wide, depth) = (kernel.in_f32() == Kernel::Avx512, if precision == Precision::I8 { 4 } else { 2 });
    let is_available = if is_wide { V4::is_available() } else { kernel.in_f32() == Kernel::Avx2 && V3::is_available() };
    let has_vnni = if is_wide { is_x86_feature_detected!("avx512vnni") } else { is_x86_feature_detected!("avxvnni") };
    #[allow(unsafe_code)]
    // SAFETY: each function is given out only if the processor has the features that it enables, as checked above.
    let run: fn(Job<'_>) = unsafe {
        match (precision, is_wide, has_vnni) {
            _ if !is_available => return None,
            (Precision::I8, true, true) => |job| avx512_vnni_bytes(V4::new_unchecked(), job),
            (Precision::I16, true, true) => |job| avx512_vnni_words(V4::new_unchecked(), job),
            (Precision::I16, true, false) => |job| avx512_words(V4::new_unchecked(), job),
            (Precision::I8, false, true) => |job| avx_vnni_bytes(V3::new_unchecked(), job),
            (Precision::I16, false, true) => |job| avx_vnni_words(V3::new_unchecked(), job),
            (Precision::I16, false, false) => |job| avx2_words(V3::new_unchecked(), job),
            _ => return None,
        }
    };
    Some(Method { depth, n_lanes: if is_wide { 16 } else { 8 }, weight_offset: 0, run })
}

#[target_feature(enable = "avx512bw,avx512dq,avx512vl,avx512vnni,popcnt")]
fn avx512_vnni_bytes(v: V4, job: Job<'_>) {
    job.run::<_, 4, 1, 4>(v, |sums, inputs, weights| _mm512_dpbusd_epi32(sums, inputs, weights));
}

#[target_feature(enable = "avx512bw,avx512dq,avx512vl,avx512vnni,popcnt")]
fn avx512_vnni_words(v: V4, job: Job<'_>) {
    job.run::<_, 2, 2, 4>(v, |sums, inputs, weights| _mm512_dpwssd_epi32(sums, inputs, weights));
}

#[target_feature(enable = "avx512bw,avx512dq,avx512vl,popcnt")]
fn avx512_words(v: V4, job: Job<'_>) {
    job.run::<_, 2, 2, 4>(v, |sums, inputs, weights| _mm512_add_epi32(sums, _mm512_madd_epi16(inputs, weights)));
}

#[target_feature(enable = "avx2,fma,avxvnni,popcnt")]
fn avx_vnni_bytes(v: V3, job: Job<'_>) {
    job.run::<_, 4, 1, 2>(v, |sums, inputs, weights| _mm256_dpbusd_avx_epi32(sums, inputs, weights));
}

#[target_feature(enable = "avx2,fma,avxvnni,popcnt")]
fn avx_vnni_words(v: V3, job: Job<'_>) {
    job.run::<_, 2, 1, 2>(v, |sums, inputs, weights| _mm256_dpwssd_avx_epi32(sums, inputs, weights));
}

#[target_feature(enable = "avx2,fma,popcnt")]
fn avx2_words(v: V3, job: Job<'_>) {
    job.run::<_, 2, 1, 2>(v, |sums, inputs, weights| _mm256_add_epi32(sums, _mm256_madd_epi16(inputs, weights)));
}

impl Vectors for V4 {
    type Vector = __m512i;

    #[inline(always)]
    fn splat(self, bits: u32) -> __m512i {
        self.avx512f._mm512_set1_epi32(bits as i32)
    }

    #[inline(always)]
    fn add(self, a: __m512i, b: __m512i) -> __m512i {
        self.avx512f._mm512_add_epi32(a, b)
    }

    #[inline(always)]
    fn and(self, a: __m512i, b: __m512i) -> __m512i {
        self.avx512f._mm512_and_si512(a, b)
    }

    #[inline(always)]
    fn or(self, a: __m512i, b: __m512i) -> __m512i {
        self.avx512f._mm512_or_si512(a, b)
    }

    #[inline(always)]
    fn shift_left(self, vector: __m512i, n_bits: u32) -> __m512i {
        self.avx512f._mm512_sllv_epi32(vector, self.splat(n_bits))
    }

    #[inline(always)]
    fn multiply_floats(self, a: __m512i, b: __m512i) -> __m512i {
        cast(self.avx512f._mm512_mul_ps(cast(a), cast(b)))
    }

    #[inline(always)]
    fn max(self, a: __m512i, b: __m512i) -> __m512i {
        self.avx512f._mm512_max_epu32(a, b)
    }

    #[inline(always)]
    fn max_of_lanes(self, vector: __m512i) -> u32 {
        self.avx512f._mm512_reduce_max_epu32(vector)
    }

    #[inline(always)]
    fn round(self, floats: __m512i) -> __m512i {
        self.avx512f._mm512_cvtps_epi32(cast(floats))
    }

    #[inline(always)]
    fn nonzero(self, vector: __m512i) -> u32 {
        self.avx512f._mm512_test_epi32_mask(vector, vector).into()
    }

    /// The form that zeroes the other lanes would wait for its destination's last value on AMD's processors.
    #[inline(always)]
    fn compress(self, mask: u32, vector: __m512i) -> __m512i {
        self.avx512f._mm512_mask_compress_epi32(vector, mask as u16, vector)
    }

    #[inline(always)]
    fn lanes_of(self, mask: u32) -> __m512i {
        self.compress(mask, cast([0u32, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]))
    }

    #[inline(always)]
    fn shuffle_bytes(self, vector: __m512i, from: [u8; 16]) -> __m512i {
        self.avx512bw._mm512_shuffle_epi8(vector, cast([from; 4]))
    }

    #[inline(always)]
    fn zip_bytes(self, a: __m512i, b: __m512i) -> [__m512i; 2] {
        [self.avx512bw._mm512_unpacklo_epi8(a, b), self.avx512bw._mm512_unpackhi_epi8(a, b)]
    }

    #[inline(always)]
    fn zip_words(self, a: __m512i, b: __m512i) -> [__m512i; 2] {
        [self.avx512bw._mm512_unpacklo_epi16(a, b), self.avx512bw._mm512_unpackhi_epi16(a, b)]
    }

    #[inline(always)]
    fn rescale(self, sums: __m512i, scales: __m512i, step: f32, start: __m512i, floor: f32) -> __m512i {
        let x = self.avx512f;
        let scales = x._mm512_mul_ps(cast(scales), x._mm512_set1_ps(step));
        cast(
            x._mm512_max_ps(
                x._mm512_set1_ps(floor),
                x._mm512_fmadd_ps(x._mm512_cvtepi32_ps(sums), scales, cast(start)),
            ),
        )
    }
}

impl Vectors for V3 {
    type Vector = __m256i;

    #[inline(always)]
    fn splat(self, bits: u32) -> __m256i {
        self.avx._mm256_set1_epi32(bits as i32)
    }

    #[inline(always)]
    fn add(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_add_epi32(a, b)
    }

    #[inline(always)]
    fn and(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_and_si256(a, b)
    }

    #[inline(always)]
    fn or(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_or_si256(a, b)
    }

    #[inline(always)]
    fn shift_left(self, vector: __m256i, n_bits: u32) -> __m256i {
        self.avx2._mm256_sllv_epi32(vector, self.splat(n_bits))
    }

    #[inline(always)]
    fn multiply_floats(self, a: __m256i, b: __m256i) -> __m256i {
        cast(self.avx._mm256_mul_ps(cast(a), cast(b)))
    }

    #[inline(always)]
    fn max(self, a: __m256i, b: __m256i) -> __m256i {
        self.avx2._mm256_max_epu32(a, b)
    }

    #[inline(always)]
    fn max_of_lanes(self, vector: __m256i) -> u32 {
        let [low, high] = cast(vector);
        let [a, b, c, d]: [u32; 4] = cast(self.sse4_1._mm_max_epu32(low, high));
        a.max(c).max(b.max(d))
    }

    #[inline(always)]
    fn round(self, floats: __m256i) -> __m256i {
        self.avx._mm256_cvtps_epi32(cast(floats))
    }

    #[inline(always)]
    fn nonzero(self, vector: __m256i) -> u32 {
        self.avx._mm256_movemask_ps(cast(self.avx2._mm256_cmpeq_epi32(vector, self.splat(0)))) as u32 ^ 0xff
    }

    #[inline(always)]
    fn compress(self, mask: u32, vector: __m256i) -> __m256i {
        self.avx2._mm256_permutevar8x32_epi32(vector, self.lanes_of(mask))
    }

    #[inline(always)]
    fn lanes_of(self, mask: u32) -> __m256i {
        self.avx2._mm256_cvtepu8_epi32(cast([LANES_OF_MASK[mask as usize % 256], [0; 8]]))
    }

    #[inline(always)]
    fn shuffle_bytes(self, vector: __m256i, from: [u8; 16]) -> __m256i {
        self.avx2._mm256_shuffle_epi8(vector, cast([from; 2]))
    }

    #[inline(always)]
    fn zip_bytes(self, a: __m256i, b: __m256i) -> [__m256i; 2] {
        [self.avx2._mm256_unpacklo_epi8(a, b), self.avx2._mm256_unpackhi_epi8(a, b)]
    }

    #[inline(always)]
    fn zip_words(self, a: __m256i, b: __m256i) -> [__m256i; 2] {
        [self.avx2._mm256_unpacklo_epi16(a, b), self.avx2._mm256_unpackhi_epi16(a, b)]
    }

    #[inline(always)]
    fn rescale(self, sums: __m256i, scales: __m256i, step: f32, start: __m256i, floor: f32) -> __m256i {
        let x = self.avx;
        let scales = x._mm256_mul_ps(cast(scales), x._mm256_set1_ps(step));
        let value = self.fma._mm256_fmadd_ps(x._mm256_cvtepi32_ps(sums), scales, cast(start));
        cast(x._mm256_max_ps(x._mm256_set1_ps(floor), value))
    }
}
