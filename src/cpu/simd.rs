//! Choosing an instruction set at run time.

use pulp::{Simd, WithSimd};

use crate::backend::Kernel;

/// What this processor can run, fastest first.
pub(crate) fn kernels() -> Vec<Kernel> {
    let offered = [
        #[cfg(target_arch = "x86_64")]
        (Kernel::Avx512, pulp::x86::V4::is_available()),
        #[cfg(target_arch = "x86_64")]
        (Kernel::Avx2, pulp::x86::V3::is_available()),
        #[cfg(target_arch = "aarch64")]
        (Kernel::Neon, pulp::aarch64::Neon::is_available()),
        (Kernel::Scalar, true),
    ];
    offered.into_iter().filter_map(|(kernel, is_available)| is_available.then_some(kernel)).collect()
}

/// Runs `job` compiled for `kernel`'s instructions. Only what is inlined into it benefits.
pub(super) fn dispatch<J: WithSimd>(kernel: Kernel, job: J) -> J::Output {
    match kernel {
        #[cfg(target_arch = "x86_64")]
        Kernel::Avx512 if let Some(simd) = pulp::x86::V4::try_new() => Simd::vectorize(simd, job),
        #[cfg(target_arch = "x86_64")]
        Kernel::Avx2 if let Some(simd) = pulp::x86::V3::try_new() => Simd::vectorize(simd, job),
        #[cfg(target_arch = "aarch64")]
        Kernel::Neon if let Some(simd) = pulp::aarch64::Neon::try_new() => Simd::vectorize(simd, job),
        _ => Simd::vectorize(pulp::Scalar::new(), job),
    }
}
