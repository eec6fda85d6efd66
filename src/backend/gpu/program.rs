//! Compiles shaders, binds their buffers, and records their dispatches.

use wgpu::BindingResource::{Buffer, TextureView};
use wgpu::{ComputePass, ErrorFilter};

use super::buffers::Buffers;
use super::context::caught;
use super::handle::BufferBinding;
use super::shader::{Shader, Size};
use super::texture;
use crate::error::Result;
use crate::sync::lock;

/// The threads in a workgroup of every stage but the MLP.
pub(super) const WORKGROUP: usize = 64;

#[derive(Clone)]
pub(super) struct Program {
    name: &'static str,
    pipeline: wgpu::ComputePipeline,
    bindings: wgpu::BindGroup,
    size: Size,
}

impl Program {
    pub fn new(buffers: &Buffers, shader: Shader, overrides: &[(&'static str, f64)]) -> Result<Self> {
        let Buffers { gpu, all, textures, .. } = buffers;
        #[cfg(test)]
        let shader = super::tests::at_compilation(gpu, shader, overrides);
        let Shader { name, entry, ref source, .. } = shader;
        let constants = shader.declared(overrides);
        let scopes = [ErrorFilter::Validation, ErrorFilter::Internal].map(|it| gpu.device.push_error_scope(it));
        let (key, compile) = (format!("{entry} {constants:?} {source}"), || compile(buffers, &shader, &constants));
        // A driver that refuses a pipeline may lose the device too, so it is never used again after a refusal.
        let refused = |cause: String| {
            let error = gpu.failure(&format!("it cannot compile {name}: {cause}"));
            error.with_remedy("update the driver, or choose another `kernel`").of_kernel()
        };
        gpu.guarded(|| ())?;
        let pipeline = caught(|| lock(&gpu.pipelines).entry(key).or_insert_with(compile).clone()).map_err(refused)?;
        let view = |it: &BufferBinding| textures.get(&it.index).map(|texture| texture.create_view(&Default::default()));
        let views = Vec::from_iter(shader.bindings.iter().map(view));
        let entries = shader.bindings.iter().zip(&views).zip(0..).map(|((it, view), binding)| {
            let (offset, size) = (it.range.0, wgpu::BufferSize::new(it.range.1));
            let buffer = || Buffer(wgpu::BufferBinding { buffer: &all[&it.index], offset, size });
            wgpu::BindGroupEntry { binding, resource: view.as_ref().map_or_else(buffer, TextureView) }
        });
        let (layout, entries) = (&pipeline.get_bind_group_layout(0), &entries.collect::<Vec<_>>());
        let bindings = gpu.device.create_bind_group(&wgpu::BindGroupDescriptor { label: Some(name), layout, entries });
        let errors: Vec<_> = scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        match errors.last().map(ToString::to_string).or_else(|| gpu.fault()) {
            Some(cause) => Err(refused(cause)),
            None => Ok(Self { name, pipeline, bindings, size: shader.size }),
        }
    }

    /// The same program, for a dispatch of another size.
    pub fn over(&self, size: Size) -> Self {
        Self { size, ..self.clone() }
    }
}

impl Buffers {
    /// Records `programs` in order, over a batch of `n_items` rays or pixels, and then the stamp.
    pub fn run<'a>(&self, pass: &mut ComputePass, programs: impl IntoIterator<Item = &'a Program>, n_items: usize) {
        let mut counts = lock(&self.gpu.counts);
        self.stamp.add_pass();
        #[cfg(test)]
        if crate::testing::faults::drops_pass() {
            return;
        }
        let programs: Vec<&Program> = programs.into_iter().collect();
        for Program { name, pipeline, bindings, size } in programs.into_iter().chain(&self.stamper) {
            counts.dispatches += 1;
            pass.insert_debug_marker(name);
            pass.set_pipeline(pipeline);
            pass.set_bind_group(0, bindings, &[]);
            match *size {
                Size::Fixed(x, y) => pass.dispatch_workgroups(x as u32, y as u32, 1),
                Size::PerItem(y) => pass.dispatch_workgroups(n_items.div_ceil(WORKGROUP) as u32, y as u32, 1),
                Size::Queue(sizes, entry) => pass.dispatch_workgroups_indirect(&self[sizes], 16 * entry as u64),
            }
        }
    }
}

pub(super) fn pass(encoder: &mut wgpu::CommandEncoder) -> ComputePass<'_> {
    encoder.begin_compute_pass(&Default::default())
}

fn compile(buffers: &Buffers, shader: &Shader, constants: &[(&str, f64)]) -> wgpu::ComputePipeline {
    log::debug!("compiling {}", shader.name);
    let device = &buffers.gpu.device;
    let entries = shader.bindings.iter().zip(0..).map(|(it, binding)| {
        let buffer = wgpu::BindingType::Buffer { ty: it.kind, has_dynamic_offset: false, min_binding_size: None };
        let ty = if buffers.textures.contains_key(&it.index) { texture::BINDING_TYPE } else { buffer };
        wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
    });
    let (label, entries) = (Some(shader.name), &entries.collect::<Vec<_>>());
    let group = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries });
    let layout = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&group)], immediate_size: 0 };
    let module = wgpu::ShaderModuleDescriptor { label, source: wgpu::ShaderSource::Wgsl((&shader.source).into()) };
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&device.create_pipeline_layout(&layout)),
        module: &device.create_shader_module(module),
        entry_point: Some(shader.entry),
        // Every kernel writes its workgroup memory before reading it.
        compilation_options: wgpu::PipelineCompilationOptions { zero_initialize_workgroup_memory: false, constants },
        cache: None,
    })
}
