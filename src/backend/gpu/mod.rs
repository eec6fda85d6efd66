//! The wgpu back end.

mod adapter;
mod buffers;
mod context;
mod filters;
mod handle;
mod layout;
mod lpips;
mod mlp;
mod native;
mod pace;
mod parts;
mod profile;
mod program;
mod query;
mod ray_buffers;
mod rounds;
mod shader;
mod slot;
mod speed;
mod stamp;
mod tables;
#[cfg(test)]
mod tests;
mod texture;
mod tracer;
mod trainer;
mod wavefront;
mod weights;

pub(crate) use adapter::Adapter;
pub(crate) use context::Gpu;
pub(crate) use filters::GpuFilter;
pub(crate) use lpips::GpuConvolver;
pub(crate) use slot::GpuSlot;
pub(crate) use tracer::GpuTracer;
pub(crate) use trainer::GpuTrainer;
