//! An open device: the one place that submits work and catches wgpu's errors.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use wgpu::Features;

use super::Adapter;
use crate::backend::QueueCounts;
use crate::error::{Error, Result, Setting};
use crate::sync::lock;

/// The least that wgpu's allocator takes from the driver at a time; its default is 128 MiB.
const BLOCK_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub(crate) struct Gpu {
    pub adapter: Adapter,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    /// The first error that nothing else caught. The device is not trusted after it.
    fault: Arc<Mutex<Option<String>>>,
    /// Compiled pipelines, by their entry point, constants and source.
    pub(super) pipelines: Arc<Mutex<HashMap<String, wgpu::ComputePipeline>>>,
    pub(super) counts: Arc<Mutex<QueueCounts>>,
}

impl Gpu {
    pub(super) fn open(adapter: &Adapter, features: Features, limits: wgpu::Limits) -> Result<Self> {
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
        let request = || pollster::block_on(adapter.raw.request_device(&descriptor)).map_err(|it| it.to_string());
        let (device, queue) = caught(request).flatten().map_err(|cause| {
            Error::device(format!("cannot open {}: {cause}", adapter.info.name), "choose another `device`")
                .about([Setting::Device])
        })?;
        let fault = Arc::new(Mutex::new(None));
        let (on_error, on_loss) = (fault.clone(), fault.clone());
        device.on_uncaptured_error(Arc::new(move |error| _ = lock(&on_error).get_or_insert(error.to_string())));
        device.set_device_lost_callback(move |_, why| _ = lock(&on_loss).get_or_insert(format!("it was lost: {why}")));
        Ok(Self { adapter: adapter.clone(), device, queue, fault, pipelines: Arc::default(), counts: Arc::default() })
    }

    /// Gives up this device and all that is on it.
    pub(super) fn close(self) {
        _ = caught(|| self.device.destroy());
        #[cfg(test)]
        crate::testing::faults::at_closing(Arc::strong_count(&self.pipelines) - 1);
    }

    pub(super) fn fault(&self) -> Option<String> {
        lock(&self.fault).clone()
    }

    pub fn queue_counts(&self) -> QueueCounts {
        *lock(&self.counts)
    }

    pub(super) fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    pub(super) fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<wgpu::SubmissionIndex> {
        let commands = self.guarded(|| encoder.finish())?;
        let was_idle = self.poll(wgpu::PollType::Poll)?.is_queue_empty();
        #[cfg(test)]
        let commands = crate::testing::faults::at_submission(&self.device, commands);
        let index = self.guarded(|| self.queue.submit([commands]))?;
        let mut counts = lock(&self.counts);
        counts.submissions += 1;
        counts.idle_waits += u64::from(was_idle);
        index.ok_or_else(|| self.failure("it refused a submission"))
    }

    pub(super) fn poll(&self, how: wgpu::PollType) -> Result<wgpu::PollStatus> {
        self.guarded(|| self.device.poll(how))?.map_err(|error| self.failure(&error.to_string()))
    }

    /// Turns a panic in `call`, or an error that wgpu has reported since the device was opened, into a failure.
    pub(super) fn guarded<T>(&self, call: impl FnOnce() -> T) -> Result<T> {
        let result = caught(call);
        self.fault().map_or(result, Err).map_err(|cause| self.failure(&cause))
    }

    /// Marks the device as failed.
    pub(super) fn failure(&self, cause: &str) -> Error {
        lock(&self.fault).get_or_insert_with(|| cause.to_owned());
        let cause = format!("{} failed: {cause}", self.adapter.info.name);
        Error::device(cause, "try a smaller `memory`, or another `device`").about([Setting::Memory, Setting::Device])
    }
}

/// wgpu panics when the device is lost inside some calls, and when a driver contradicts itself.
pub(super) fn caught<T>(call: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        text.unwrap_or("wgpu panicked").to_owned()
    })
}
