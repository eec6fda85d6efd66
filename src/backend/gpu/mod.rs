//! The wgpu back end.

mod adapter;
mod buffers;
mod context;
mod filters;
mod free_memory;
mod handle;
mod layout;
mod mlp;
mod parts;
mod program;
mod ray_buffers;
mod shader;
mod tables;
#[cfg(test)]
mod tests;
mod tracer;
mod trainer;
mod wavefront;
mod weights;

pub(crate) use adapter::Adapter;
pub(crate) use context::Gpu;
pub(crate) use filters::GpuFilter;
pub(crate) use tracer::GpuTracer;
pub(crate) use trainer::GpuTrainer;
