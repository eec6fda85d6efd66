//! Finds the adapters, and the kernels that each can run.

use wgpu::{CooperativeScalarType, DeviceType, Features};

use crate::backend::Kernel;
use crate::memory::Limits;

/// This is an eighth of the two seconds after which Windows resets a GPU.
const SECONDS_PER_SUBMISSION: f64 = 0.25;

#[derive(Clone, Debug)]
pub(crate) struct Adapter {
    pub(super) raw: wgpu::Adapter,
    pub info: wgpu::AdapterInfo,
}

impl Adapter {
    /// Every adapter that can compute, best first.
    pub fn all() -> Vec<Self> {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        // Our indirect dispatches are within limits by plan, and validating them takes memory outside the ledger.
        descriptor.flags = wgpu::InstanceFlags::empty().with_env();
        let backends = descriptor.backends;
        let adapters = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
        let computes = |raw: &wgpu::Adapter| {
            let needed = wgpu::DownlevelFlags::COMPUTE_SHADERS | wgpu::DownlevelFlags::INDIRECT_EXECUTION;
            raw.get_downlevel_capabilities().flags.contains(needed)
        };
        let mut adapters: Vec<Self> =
            adapters.into_iter().filter(computes).map(|raw| Self { info: raw.get_info(), raw }).collect();
        adapters.sort_by(|a, b| b.assumed_flops().total_cmp(&a.assumed_flops()));
        adapters
    }

    pub fn is_software(&self) -> bool {
        self.info.device_type == DeviceType::Cpu
    }

    pub fn free_bytes(&self) -> Option<u64> {
        let host = crate::memory::host_free_bytes;
        match self.info.device_type {
            DeviceType::Cpu => host(),
            DeviceType::IntegratedGpu => {
                super::free_memory::query(&self.raw).map(|free| free.min(host().unwrap_or(free)))
            }
            _ => super::free_memory::query(&self.raw),
        }
    }

    /// The operations a second that a modest device of this class sustains on the MLP.
    fn assumed_flops(&self) -> f64 {
        match self.info.device_type {
            DeviceType::DiscreteGpu => 1e12,
            DeviceType::IntegratedGpu | DeviceType::VirtualGpu | DeviceType::Other => 1e11,
            // A software adapter is never reset, so the limit only keeps the progress bar moving.
            DeviceType::Cpu => 4e10,
        }
    }

    pub(super) fn planner_limits(&self, limits: &wgpu::Limits) -> Limits {
        Limits {
            // Shaders compute byte offsets in 32 bits.
            max_binding_bytes: limits.max_storage_buffer_binding_size.min(i32::MAX as u64),
            max_buffer_bytes: limits.max_buffer_size,
            max_workgroups: limits.max_compute_workgroups_per_dimension.into(),
            max_flops_per_submission: (SECONDS_PER_SUBMISSION * self.assumed_flops()) as u64,
        }
    }

    /// The kernels that it offers with `features`, fastest first. Those after its baseline run only on request.
    pub(super) fn kernels(&self, features: Features) -> Vec<Kernel> {
        let has_f16 = features.contains(Features::SHADER_F16);
        let has_subgroups = features.contains(Features::SUBGROUP) && self.info.subgroup_min_size >= 8;
        let has_matrices = |side: u32| {
            has_f16
                && has_subgroups
                && features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX)
                && self.raw.cooperative_matrix_properties().iter().any(|matrix| {
                    [matrix.m_size, matrix.n_size, matrix.k_size] == [side; 3]
                        && (matrix.ab_type, matrix.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32)
                })
        };
        let for_gpus = [
            (Kernel::Coop16, has_matrices(16)),
            (Kernel::Coop8, has_matrices(8)),
            (Kernel::FusedF16, has_f16),
            (Kernel::Fused, true),
            (Kernel::Tiled, true),
        ];
        let for_software = [(Kernel::Shuffle, has_subgroups), (Kernel::Direct, true)];
        let order = if self.is_software() { [&for_software[..], &for_gpus] } else { [&for_gpus[..], &for_software] };
        order.concat().into_iter().filter_map(|(kernel, is_offered)| is_offered.then_some(kernel)).collect()
    }

    /// The kernel that needs nothing optional.
    pub fn baseline(&self) -> Kernel {
        if self.is_software() { Kernel::Direct } else { Kernel::Tiled }
    }
}
