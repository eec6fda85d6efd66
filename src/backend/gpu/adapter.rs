//! Finds the adapters, and the kernels that each can run.

use wgpu::{AdapterInfo, Backend, CooperativeScalarType, DeviceType, Features, InstanceFlags};

use super::context::caught;
use super::native;
use super::pace::SECONDS_PER_SUBMISSION;
use crate::backend::Kernel;
use crate::memory::Limits;

#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    pub(super) raw: wgpu::Adapter,
    pub info: AdapterInfo,
    /// This tells apart identical cards for which the API gives no address.
    pub(super) n_alike_before: usize,
    /// An integrated GPU is [timed](super::speed) when it is opened. This is the rate that it reached.
    pub(super) peak_flops: Option<f64>,
}

impl Adapter {
    /// Every adapter that can compute, best first.
    pub fn all() -> Vec<Self> {
        if log::log_enabled!(log::Level::Debug) {
            // The Vulkan loader speaks only to a debugging instance. That one is not kept, because it changes the shaders.
            enumerate(InstanceFlags::DEBUG);
        }
        let computes = |raw: &wgpu::Adapter| {
            let needed = wgpu::DownlevelFlags::COMPUTE_SHADERS | wgpu::DownlevelFlags::INDIRECT_EXECUTION;
            let computes = raw.get_downlevel_capabilities().flags.contains(needed);
            let AdapterInfo { name, backend, driver, driver_info, .. } = raw.get_info();
            let verdict = if computes { "" } else { ", which cannot run compute shaders" };
            log::debug!("found {name} through {backend}, driver {driver} {driver_info}{verdict}");
            computes
        };
        // Our indirect dispatches are within limits by plan, and validating them takes memory outside the ledger.
        let mut adapters: Vec<Self> = Vec::new();
        for raw in enumerate(InstanceFlags::empty()).into_iter().filter(computes) {
            let info = raw.get_info();
            #[cfg(test)]
            let info = crate::testing::faults::at_listing(info);
            let n_alike_before = adapters.iter().filter(|it| it.info == info).count();
            adapters.push(Self { raw, info, n_alike_before, peak_flops: None });
        }
        adapters.sort_by(|a, b| b.flops_range()[0].total_cmp(&a.flops_range()[0]));
        adapters
    }

    pub fn is_software(&self) -> bool {
        self.info.device_type == DeviceType::Cpu
    }

    pub fn free_bytes(&self) -> Option<u64> {
        let host = crate::memory::host_free_bytes;
        match self.info.device_type {
            DeviceType::Cpu => host(),
            DeviceType::IntegratedGpu => native::free_bytes(&self.raw).map(|free| free.min(host().unwrap_or(free))),
            _ => native::free_bytes(&self.raw),
        }
    }

    /// The identifier that CUDA also knows a card by. Only Vulkan tells it.
    pub fn uuid(&self) -> Option<[u8; 16]> {
        native::uuid(&self.raw)
    }

    /// Every feature that the adapter has and some kernel can use.
    pub fn features(&self) -> Features {
        let mut wanted = Features::SHADER_F16 | Features::SUBGROUP | Features::TIMESTAMP_QUERY;
        wanted.set(Features::EXPERIMENTAL_COOPERATIVE_MATRIX, !native::denies_cooperative_matrices(&self.raw));
        wanted.set(Features::SHADER_INT64, self.is_software());
        wanted & self.raw.features()
    }

    pub fn limits(&self) -> wgpu::Limits {
        self.raw.limits()
    }

    /// Two rates for a device of this class, in operations a second. The first is what a modest one sustains, and sizes
    /// submissions until one has been timed. The second sizes the buffers, so that a fast one can be kept busy.
    pub(super) fn flops_range(&self) -> [f64; 2] {
        match self.info.device_type {
            DeviceType::DiscreteGpu => [1e12, 2e13],
            DeviceType::IntegratedGpu | DeviceType::VirtualGpu | DeviceType::Other => {
                [1e11, 1e12].map(|flops| flops * f64::from(self.size_class()))
            }
            DeviceType::Cpu => [4e10, 4e10],
        }
    }

    /// With fewer samples than this in a round of a small network, starting the dispatches takes most of the time.
    pub(super) fn busy_rows(&self) -> u32 {
        match self.info.device_type {
            DeviceType::DiscreteGpu => 1 << 17,
            DeviceType::IntegratedGpu | DeviceType::VirtualGpu | DeviceType::Other => self.size_class() << 13,
            DeviceType::Cpu => 1 << 9,
        }
    }

    /// The measured TFLOP/s, from 1 up to a discrete card's 16. It is a power of two, so that a plan seldom changes
    /// with the noise of the timing.
    fn size_class(&self) -> u32 {
        self.peak_flops.map_or(1, |flops| 1 << ((flops / 1e12) as u32).clamp(1, 16).ilog2())
    }

    pub(super) fn planner_limits(&self, limits: &wgpu::Limits) -> Limits {
        Limits {
            // Shaders compute byte offsets in 32 bits.
            max_binding_bytes: limits.max_storage_buffer_binding_size.min(i32::MAX as u64),
            max_buffer_bytes: limits.max_buffer_size,
            max_workgroups: limits.max_compute_workgroups_per_dimension.into(),
            max_flops_per_submission: (SECONDS_PER_SUBMISSION * self.flops_range()[1]) as u64,
        }
    }

    /// The least and the most threads that a compute shader's subgroup may have.
    pub(super) fn subgroup_sizes(&self) -> [usize; 2] {
        let AdapterInfo { backend, ref name, subgroup_min_size, subgroup_max_size, .. } = self.info;
        // On Metal wgpu states 4 to 64 without asking. Apple's own GPUs compute in groups of 32.
        let is_apple = backend == Backend::Metal && name.starts_with("Apple");
        if is_apple { [32; 2] } else { [subgroup_min_size as usize, subgroup_max_size as usize] }
    }

    /// The kernels that it offers with `features`, in order of preference. Those after its baseline run only on request.
    pub(super) fn kernels(&self, features: Features) -> Vec<Kernel> {
        let (has_f16, has_subgroups) = (features.contains(Features::SHADER_F16), features.contains(Features::SUBGROUP));
        let has_matrices = |side: u32| {
            has_f16
                && has_subgroups
                && features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX)
                && self.raw.cooperative_matrix_properties().iter().any(|matrix| {
                    [matrix.m_size, matrix.n_size, matrix.k_size] == [side; 3]
                        && (matrix.ab_type, matrix.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32)
                })
        };
        let cooperative = [(Kernel::Coop16, has_matrices(16)), (Kernel::Coop8, has_matrices(8))];
        let for_gpus = [(Kernel::FusedF16, has_f16), (Kernel::Fused, true), (Kernel::Tiled, true)];
        let shuffles = has_subgroups && self.subgroup_sizes()[0] >= 8 && features.contains(Features::SHADER_INT64);
        let for_software = [(Kernel::Shuffle, shuffles), (Kernel::Direct, true)];
        let order = match self.info.backend {
            _ if self.is_software() => [&for_software[..], &for_gpus, &cooperative],
            // With cooperative types, wgpu 31 emits barriers that order nothing in Vulkan's memory model
            // (https://github.com/gfx-rs/wgpu/issues/8805). A race may be too rare for the check at start-up to meet.
            Backend::Vulkan => [&for_gpus[..], &for_software, &cooperative],
            _ => [&cooperative[..], &for_gpus, &for_software],
        };
        order.concat().into_iter().filter_map(|(kernel, is_offered)| is_offered.then_some(kernel)).collect()
    }

    /// The kernel that needs nothing optional.
    pub(super) fn baseline(&self) -> Kernel {
        if self.is_software() { Kernel::Direct } else { Kernel::Tiled }
    }
}

fn enumerate(flags: InstanceFlags) -> Vec<wgpu::Adapter> {
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    descriptor.flags = flags.with_env();
    let backends = descriptor.backends;
    let found = caught(|| pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends)));
    found.inspect_err(|cause| log::warn!("the adapters cannot be listed: {cause}")).unwrap_or_default()
}
