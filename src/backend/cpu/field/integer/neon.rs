//! Products in int8 with NEON's dot product. Its products in int16 are no faster than f32, so they are not used.

use std::arch::aarch64::*;

use bytemuck::cast;
use pulp::aarch64::Neon;

use super::Method;
use super::multiply::Job;
use super::vectors::Vectors;
use crate::backend::cpu::field::mlp::lanes_of_masks;
use crate::backend::{Kernel, Precision};

/// Returns `None` unless this processor can multiply in that precision with the instructions of `kernel`.
pub(crate) fn method(kernel: Kernel, precision: Precision) -> Option<Method> {
    let is_available = Neon::is_available() && std::arch::is_aarch64_feature_detected!("dotprod");
    #[allow(unsafe_code)]
    // SAFETY: the function is given out only if the processor has the features that it enables.
    let run: fn(Job<'_>) = |job| unsafe { bytes(Neon::new_unchecked(), job) };
    let method = Method { depth: 4, n_lanes: 4, weight_offset: 128, run };
    (is_available && kernel.in_f32() == Kernel::Neon && precision == Precision::I8).then_some(method)
}

#[target_feature(enable = "neon,dotprod")]
fn bytes(v: Neon, job: Job<'_>) {
    job.run::<_, 4, 1, 4>(v, |mut sums, inputs, weights| {
        #[allow(unsafe_code)]
        // SAFETY: the instruction uses only these registers, and `dotprod` is enabled. Its intrinsic is not stable.
        unsafe {
            std::arch::asm!(
                "udot {0:v}.4s, {1:v}.16b, {2:v}.16b", inout(vreg) sums, in(vreg) inputs, in(vreg) weights,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sums
    });
}

impl Vectors for Neon {
    type Vector = uint32x4_t;

    #[inline(always)]
    fn splat(self, bits: u32) -> uint32x4_t {
        cast([bits; 4])
    }

    #[inline(always)]
    fn add(self, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        self.neon.vaddq_u32(a, b)
    }

    #[inline(always)]
    fn and(self, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        self.neon.vandq_u32(a, b)
    }

    #[inline(always)]
    fn or(self, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        self.neon.vorrq_u32(a, b)
    }

    #[inline(always)]
    fn shift_left(self, vector: uint32x4_t, n_bits: u32) -> uint32x4_t {
        self.neon.vshlq_u32(vector, cast([n_bits; 4]))
    }

    #[inline(always)]
    fn multiply_floats(self, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        cast(self.neon.vmulq_f32(cast(a), cast(b)))
    }

    #[inline(always)]
    fn max(self, a: uint32x4_t, b: uint32x4_t) -> uint32x4_t {
        self.neon.vmaxq_u32(a, b)
    }

    #[inline(always)]
    fn max_of_lanes(self, vector: uint32x4_t) -> u32 {
        self.neon.vmaxvq_u32(vector)
    }

    #[inline(always)]
    fn round(self, floats: uint32x4_t) -> uint32x4_t {
        cast(self.neon.vcvtnq_s32_f32(cast(floats)))
    }

    #[inline(always)]
    fn nonzero(self, vector: uint32x4_t) -> u32 {
        self.neon.vaddvq_u32(self.neon.vandq_u32(self.neon.vtstq_u32(vector, vector), cast([1u32, 2, 4, 8])))
    }

    #[inline(always)]
    fn compress(self, mask: u32, vector: uint32x4_t) -> uint32x4_t {
        let bytes = self.neon.vmlaq_u32(self.splat(0x0302_0100), self.lanes_of(mask), self.splat(0x0404_0404));
        cast(self.neon.vqtbl1q_u8(cast(vector), cast(bytes)))
    }

    #[inline(always)]
    fn lanes_of(self, mask: u32) -> uint32x4_t {
        static LANES: [[u8; 4]; 16] = lanes_of_masks();
        cast(LANES[mask as usize % 16].map(u32::from))
    }

    #[inline(always)]
    fn shuffle_bytes(self, vector: uint32x4_t, from: [u8; 16]) -> uint32x4_t {
        cast(self.neon.vqtbl1q_u8(cast(vector), cast(from)))
    }

    #[inline(always)]
    fn zip_bytes(self, a: uint32x4_t, b: uint32x4_t) -> [uint32x4_t; 2] {
        cast([self.neon.vzip1q_u8(cast(a), cast(b)), self.neon.vzip2q_u8(cast(a), cast(b))])
    }

    #[inline(always)]
    fn zip_words(self, a: uint32x4_t, b: uint32x4_t) -> [uint32x4_t; 2] {
        cast([self.neon.vzip1q_u16(cast(a), cast(b)), self.neon.vzip2q_u16(cast(a), cast(b))])
    }

    #[inline(always)]
    fn rescale(self, sums: uint32x4_t, scales: uint32x4_t, step: f32, start: uint32x4_t, floor: f32) -> uint32x4_t {
        let x = self.neon;
        let value = x.vfmaq_f32(cast(start), x.vcvtq_f32_s32(cast(sums)), x.vmulq_f32(cast(scales), cast([step; 4])));
        cast(x.vmaxq_f32(value, cast([floor; 4])))
    }
}
