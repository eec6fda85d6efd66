//! An open device: the one place that makes pipelines, submits work and catches wgpu's errors.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use minijinja::Value;
use wgpu::Features;

use super::{Adapter, shader};
use crate::backend::Kernel;
use crate::error::{Error, Result};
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
    pipelines: Arc<Mutex<HashMap<(String, &'static str), wgpu::ComputePipeline>>>,
}

/// A buffer as a shader sees it. A binding's number is its place in the list.
#[derive(Clone, Copy)]
pub(super) enum BufferBinding<'a> {
    Uniform(&'a wgpu::Buffer),
    /// From a byte offset, for a number of bytes.
    UniformAt(&'a wgpu::Buffer, u64, u64),
    Read(&'a wgpu::Buffer),
    Write(&'a wgpu::Buffer),
}

/// A pipeline with its buffers.
#[derive(Clone)]
pub(super) struct Program {
    name: &'static str,
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
}

impl Program {
    pub fn bind(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.insert_debug_marker(self.name);
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bindings, &[]);
    }
}

impl Gpu {
    /// With every feature and limit that some kernel can use.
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
            Error::device(format!("cannot open {}: {error}", adapter.info.name), "choose another --device")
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

    /// Fastest first. Those after the adapter's baseline run only on request.
    pub fn kernels(&self) -> Vec<Kernel> {
        self.adapter.kernels(self.device.features())
    }

    pub(super) fn program(
        &self,
        name: &'static str,
        entry: &'static str,
        context: Value,
        bindings: &[BufferBinding<'_>],
    ) -> Result<Program> {
        let key = (shader::render(name, context)?, entry);
        let scopes = [wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::Internal]
            .map(|filter| self.device.push_error_scope(filter));
        let pipeline =
            lock(&self.pipelines).entry(key).or_insert_with_key(|key| self.pipeline(name, key, bindings)).clone();
        let entries = bindings.iter().zip(0..).map(|(&binding, number)| {
            let (buffer, offset, size) = match binding {
                BufferBinding::UniformAt(buffer, offset, size) => (buffer, offset, wgpu::BufferSize::new(size)),
                BufferBinding::Uniform(buffer) | BufferBinding::Read(buffer) | BufferBinding::Write(buffer) => {
                    (buffer, 0, None)
                }
            };
            wgpu::BindGroupEntry {
                binding: number,
                resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size }),
            }
        });
        let bindings = self.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some(name),
            layout: &pipeline.get_bind_group_layout(0),
            entries: &entries.collect::<Vec<_>>(),
        });
        let errors: Vec<wgpu::Error> =
            scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        match errors.first() {
            Some(error) => Err(self.failure(&format!("it cannot compile {name}: {error}"))),
            None => Ok(Program { name, pipeline, bindings }),
        }
    }

    fn pipeline(
        &self,
        name: &str,
        (source, entry): &(String, &str),
        bindings: &[BufferBinding<'_>],
    ) -> wgpu::ComputePipeline {
        let label = Some(name);
        let entries = bindings.iter().zip(0..).map(|(binding, number)| {
            let ty = match binding {
                BufferBinding::Uniform(_) | BufferBinding::UniformAt(..) => wgpu::BufferBindingType::Uniform,
                BufferBinding::Read(_) => wgpu::BufferBindingType::Storage { read_only: true },
                BufferBinding::Write(_) => wgpu::BufferBindingType::Storage { read_only: false },
            };
            let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
            wgpu::BindGroupLayoutEntry { binding: number, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
        });
        let group = self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &entries.collect::<Vec<_>>(),
        });
        let layout = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&group)], immediate_size: 0 };
        let module = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl(source.into()) };
        self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&self.device.create_pipeline_layout(&layout)),
            module: &self.device.create_shader_module(module),
            entry_point: Some(entry),
            // Every kernel writes its workgroup memory before reading it.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                constants: &[],
            },
            cache: None,
        })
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
        Error::device(
            format!("{} failed: {cause}", self.adapter.info.name),
            "try a smaller --memory, or another --device",
        )
    }
}
