//! An open device: the one place that submits work and catches wgpu's errors.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use wgpu::Features;

use super::Adapter;
use crate::backend::Kernel;
use crate::error::{Error, Result, Setting};
use crate::memory::Limits;
use crate::sync::lock;

/// The least that wgpu's allocator takes from the driver at a time; its default is 128 MiB.
const BLOCK_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub(crate) struct Gpu {
    pub adapter: Adapter,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    /// The first error that nothing else caught.
    fault: Arc<Mutex<Option<String>>>,
    /// Compiled pipelines, by their entry point, constants and source.
    pub(super) pipelines: Arc<Mutex<HashMap<String, wgpu::ComputePipeline>>>,
}

impl Gpu {
    /// Opens the adapter with every feature and limit that some kernel can use.
    pub fn open(adapter: &Adapter) -> Result<Self> {
        let wanted = Features::SHADER_F16
            | Features::SUBGROUP
            | Features::EXPERIMENTAL_COOPERATIVE_MATRIX
            | Features::TIMESTAMP_QUERY;
        Self::open_with(adapter, wanted & adapter.raw.features(), adapter.raw.limits())
    }

    pub(super) fn open_with(adapter: &Adapter, features: Features, limits: wgpu::Limits) -> Result<Self> {
        #[allow(unsafe_code)]
        // SAFETY: this only admits cooperative matrices, whose kernel stays inside its buffers and
        // must pass a known-answer check before it is used.
        let experimental_features = unsafe { wgpu::ExperimentalFeatures::enabled() };
        let descriptor = wgpu::DeviceDescriptor {
            required_features: features,
            required_limits: limits,
            experimental_features,
            memory_hints: wgpu::MemoryHints::Manual { suballocated_device_memory_block_size: BLOCK_BYTES..BLOCK_BYTES },
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.raw.request_device(&descriptor)).map_err(|error| {
            Error::device(format!("cannot open {}: {error}", adapter.info.name), "choose another `device`")
                .about([Setting::Device])
        })?;
        let fault = Arc::new(Mutex::new(None));
        let (on_error, on_loss) = (fault.clone(), fault.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = lock(&on_error).get_or_insert(error.to_string())));
        device.set_device_lost_callback(move |_, why| _ = lock(&on_loss).get_or_insert(format!("it was lost: {why}")));
        Ok(Self { adapter: adapter.clone(), device, queue, fault, pipelines: Arc::default() })
    }

    /// Gives up this device and all that is on it, and opens its adapter again.
    pub fn reopen(&self) -> Result<Self> {
        self.device.destroy();
        Self::open_with(&self.adapter, self.device.features(), self.device.limits())
    }

    pub fn limits(&self) -> Limits {
        self.adapter.planner_limits(&self.device.limits())
    }

    /// The fastest comes first. Those after the adapter's baseline run only on request.
    pub fn kernels(&self) -> Vec<Kernel> {
        self.adapter.kernels(self.device.features())
    }

    pub(super) fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    pub(super) fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<wgpu::SubmissionIndex> {
        #[cfg(test)]
        if crate::testing::faults::loses_device_at_submission() {
            self.device.destroy();
        }
        self.guarded(|| self.queue.submit([encoder.finish()]))?.ok_or_else(|| self.failure("it refused a submission"))
    }

    pub(super) fn poll(&self, how: wgpu::PollType) -> Result<()> {
        self.guarded(|| self.device.poll(how))?.map(drop).map_err(|error| self.failure(&error.to_string()))
    }

    /// wgpu panics when the device is lost inside some calls.
    fn guarded<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        let result = catch_unwind(AssertUnwindSafe(call));
        match lock(&self.fault).take() {
            Some(fault) => Err(self.failure(&fault)),
            None => result.map_err(|_| self.failure("it was lost")),
        }
    }

    pub(super) fn failure(&self, cause: &str) -> Error {
        let cause = format!("{} failed: {cause}", self.adapter.info.name);
        Error::device(cause, "try a smaller `memory`, or another `device`").about([Setting::Memory, Setting::Device])
    }
}
