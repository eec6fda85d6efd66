//! The native back end: the shaders' stages in SIMD, on all cores.

mod field;
mod filters;
mod lpips;
mod samplers;
mod share;
mod simd;
mod ssim;
pub(crate) mod stages;
mod tracer;
mod train;
mod worker;

pub(crate) use filters::CpuFilter;
pub(crate) use lpips::CpuConvolver;
pub(crate) use simd::{float_kernels, kernels, widest_vectors};
pub(crate) use tracer::CpuTracer;
pub(crate) use train::CpuTrainer;

use crate::memory::Limits;

/// The processor has no time limit as a GPU has. This keeps a batch to a second or two, so that progress can be shown.
const FLOPS_PER_THREAD: u64 = 16_000_000_000;

pub(crate) fn limits() -> Limits {
    Limits {
        max_binding_bytes: isize::MAX as u64,
        max_buffer_bytes: isize::MAX as u64,
        max_workgroups: u32::MAX.into(),
        max_flops_per_submission: FLOPS_PER_THREAD * rayon::current_num_threads() as u64,
    }
}

pub(crate) fn name() -> String {
    let system = sysinfo::System::new_with_specifics(
        sysinfo::RefreshKind::nothing().with_cpu(sysinfo::CpuRefreshKind::nothing()),
    );
    let brand = system.cpus().first().map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty());
    brand.unwrap_or(std::env::consts::ARCH).to_owned()
}
