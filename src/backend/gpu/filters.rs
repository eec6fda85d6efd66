//! Runs the filters in `shaders/filters/` over one tile at a time.

use std::collections::HashMap;

use bytemuck::{bytes_of, cast_slice};
use minijinja::context;

use super::Gpu;
use super::buffers::{Buffers, Staging};
use super::context::{BufferBinding, Program};
use crate::backend::{Filter, FilterParams, TileFilter};
use crate::error::Result;
use crate::memory::{Allocation, Demand, Ledger, Use};

const WORKGROUP: u32 = 64;
/// The most floats per pixel that any filter keeps between its two passes: SSIM's four RGB moments.
const MAX_INTERMEDIATES: usize = 12;

pub(crate) struct GpuFilter {
    gpu: Gpu,
    staging: Staging,
    /// Compiled on first use.
    passes: HashMap<Filter, Vec<Program>>,
    buffers: Buffers,
}

impl GpuFilter {
    pub fn demand() -> Demand {
        let plane = |name, purpose| Allocation::per_item(name, purpose, 4 * Filter::MAX_CHANNELS);
        let allocations = vec![
            Allocation::fixed("filter", Use::Tiles, size_of::<FilterParams>()),
            plane("tile in", Use::Tiles),
            Allocation::per_item("tile between passes", Use::Tiles, 4 * MAX_INTERMEDIATES),
            plane("tile out", Use::Tiles),
            plane("tile upload", Use::Staging).plus(size_of::<FilterParams>()),
            plane("tile download", Use::Staging),
        ];
        Demand { allocations, items_per_workgroup: WORKGROUP.into(), flops_per_item: Filter::FLOPS_PER_PIXEL }
    }

    pub fn new(gpu: &Gpu, n_pixels: u64, ledger: &Ledger) -> Result<Self> {
        let buffers = Buffers::new(gpu, &Self::demand(), n_pixels, ledger)?;
        let staging = Staging::new(gpu, &buffers["tile upload"], &buffers["tile download"]);
        Ok(Self { gpu: gpu.clone(), staging, passes: HashMap::new(), buffers })
    }

    fn compile(&self, filter: Filter) -> Result<Vec<Program>> {
        let shader = match filter {
            Filter::Ssim => "filters/ssim.wgsl",
            Filter::Normals => "filters/normals.wgsl",
            Filter::DepthColours => "filters/depth_colours.wgsl",
            Filter::DepthNormals => "filters/depth_normals.wgsl",
        };
        let b = &self.buffers;
        let bindings = [
            BufferBinding::Uniform(&b["filter"]),
            BufferBinding::Read(&b["tile in"]),
            BufferBinding::Write(&b["tile between passes"]),
            BufferBinding::Write(&b["tile out"]),
        ];
        let entries = ["first_pass", "last_pass"].into_iter().skip(usize::from(filter.halo() == 0));
        entries.map(|entry| self.gpu.program(shader, entry, context! { halo => filter.halo() }, &bindings)).collect()
    }
}

impl TileFilter for GpuFilter {
    fn apply(&mut self, filter: Filter, params: &FilterParams, input: &[f32], output: &mut [f32]) -> Result<()> {
        if !self.passes.contains_key(&filter) {
            self.passes.insert(filter, self.compile(filter)?);
        }
        let b = &self.buffers;
        let mut encoder =
            self.staging.send(&[(bytes_of(params), &b["filter"], 0), (cast_slice(input), &b["tile in"], 0)])?;
        let n_pixels: u32 = params.size.iter().map(|extent| extent + 2 * filter.halo()).product();
        let mut pass =
            encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: Some("filter"), timestamp_writes: None });
        for program in &self.passes[&filter] {
            program.bind(&mut pass);
            pass.dispatch_workgroups(n_pixels.div_ceil(WORKGROUP), 1, 1);
        }
        drop(pass);
        output.copy_from_slice(&self.staging.fetch(encoder, &b["tile out"], 0, output.len())?);
        Ok(())
    }
}
