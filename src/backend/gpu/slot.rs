//! An adapter's device, which is opened when it is first needed, and again after it has failed.

use std::sync::{Mutex, OnceLock};

use wgpu::{AdapterInfo, DeviceType, Features};

use super::{Adapter, Gpu, speed};
use crate::backend::Kernel;
use crate::error::{Error, Result, Setting};
use crate::memory::Limits;
use crate::sync::lock;

/// The fields are plain data, because DX12 hands back a lost device for as long as any handle to it or its adapter lives.
pub(crate) struct GpuSlot {
    pub info: AdapterInfo,
    pub kernels: Vec<Kernel>,
    pub baseline: Kernel,
    /// These limits hold unless the device has been timed.
    limits: Limits,
    /// The peak rate of an integrated GPU, and the limits that follow from it.
    timed: OnceLock<(f64, Limits)>,
    n_alike_before: usize,
    request: (Features, wgpu::Limits),
    state: Mutex<SlotState>,
}

enum SlotState {
    Listed(Adapter),
    Open(Gpu),
    Closed,
}

impl GpuSlot {
    pub fn new(adapter: &Adapter, features: Features, limits: wgpu::Limits) -> Self {
        Self {
            info: adapter.info.clone(),
            limits: adapter.planner_limits(&limits),
            timed: OnceLock::new(),
            kernels: adapter.kernels(features),
            baseline: adapter.baseline(),
            n_alike_before: adapter.n_alike_before,
            request: (features, limits),
            state: Mutex::new(SlotState::Listed(adapter.clone())),
        }
    }

    /// Returns a device that has not failed. Whatever was made on one that has must be dropped before this call.
    pub fn open(&self) -> Result<Gpu> {
        let mut state = lock(&self.state);
        let adapter = match std::mem::replace(&mut *state, SlotState::Closed) {
            SlotState::Open(gpu) if gpu.fault().is_none() => {
                *state = SlotState::Open(gpu.clone());
                return Ok(gpu);
            }
            SlotState::Open(gpu) => {
                gpu.close();
                self.find_again()?
            }
            SlotState::Closed => self.find_again()?,
            SlotState::Listed(adapter) => adapter,
        };
        let mut gpu = Gpu::open(&adapter, self.request.0, self.request.1.clone())?;
        if self.info.device_type == DeviceType::IntegratedGpu {
            let flops = self.timed.get().map_or_else(|| speed::measure(&gpu), |&(flops, _)| Ok(flops))?;
            gpu.adapter.peak_flops = Some(flops);
            self.timed.get_or_init(|| (flops, gpu.adapter.planner_limits(&self.request.1)));
            log::debug!("{} reaches {:.1} TFLOP/s", self.info.name, flops / 1e12);
        }
        *state = SlotState::Open(gpu.clone());
        Ok(gpu)
    }

    /// Call this once the device has been opened.
    pub fn limits(&self) -> Limits {
        self.timed.get().map_or(self.limits, |&(_, limits)| limits)
    }

    fn find_again(&self) -> Result<Adapter> {
        let found = Adapter::all().into_iter().filter(|other| other.info == self.info).nth(self.n_alike_before);
        found.ok_or_else(|| {
            let cause = format!("the driver no longer lists {}", self.info.name);
            Error::device(cause, "choose another `device`").about([Setting::Device])
        })
    }
}
