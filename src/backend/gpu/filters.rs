//! Runs the filters in `shaders/filters/` over one tile at a time.

use std::collections::HashMap;

use super::Gpu;
use super::buffers::Buffers;
use super::handle::{BufferList, Handle, Staging};
use super::program::{Program, WORKGROUP, pass};
use super::shader::{Shader, overrides, stage, wgsl};
use crate::backend::{Filter, FilterParams, TileFilter, check};
use crate::error::Result;
use crate::memory::{Allocation, Demand, Ledger, Use};

/// The most floats per pixel that any filter keeps between its two passes: SSIM's four RGB moments.
const MAX_INTERMEDIATES: usize = 12;

pub(crate) struct GpuFilter {
    /// A filter is compiled and checked when it is first used.
    passes: HashMap<Filter, Vec<Program>>,
    n_pixels: u64,
    handles: TileHandles,
    buffers: Buffers,
}

#[derive(Clone, Copy)]
struct TileHandles {
    params: Handle<FilterParams>,
    input: Handle<f32>,
    intermediate: Handle<f32>,
    output: Handle<f32>,
    staging: Staging,
}

impl TileHandles {
    fn declare() -> (Self, BufferList) {
        let (mut list, planes) =
            (BufferList::default(), |name| Allocation::per_item(name, Use::Tiles, 4 * Filter::MAX_CHANNELS));
        let handles = Self {
            params: list.add(Allocation::fixed("filter", Use::Tiles, size_of::<FilterParams>())),
            input: list.add(planes("tile in")),
            intermediate: list.add(Allocation::per_item("tile between passes", Use::Tiles, 4 * MAX_INTERMEDIATES)),
            output: list.add(planes("tile out")),
            staging: list.staging(planes("tile upload").plus(size_of::<FilterParams>()), planes("tile download")),
        };
        (handles, list)
    }
}

impl GpuFilter {
    pub fn demand() -> Demand {
        let allocations = TileHandles::declare().1.allocations;
        Demand { allocations, items_per_workgroup: WORKGROUP as u64, flops_per_item: Filter::FLOPS_PER_PIXEL }
    }

    pub fn new(gpu: &Gpu, n_pixels: u64, ledger: &Ledger) -> Result<Self> {
        let (handles, list) = TileHandles::declare();
        Ok(Self { passes: HashMap::new(), n_pixels, handles, buffers: Buffers::new(gpu, &list, n_pixels, ledger)? })
    }

    pub(super) fn compile(&self, filter: Filter) -> Result<Vec<Program>> {
        let shader = match filter {
            Filter::Ssim => stage!("filters/ssim", "filters/bindings"),
            Filter::Normals => stage!("filters/normals", "filters/bindings", "filters/slopes", "common/camera"),
            Filter::DepthColours => stage!("filters/depth_colours", "filters/bindings"),
            Filter::DepthNormals => stage!("filters/depth_normals", "filters/bindings", "filters/slopes"),
        };
        let (h, halo) = (self.handles, overrides! { HALO = filter.halo() });
        let shader = shader.bind(&[h.params.uniform(), h.input.read(), h.intermediate.write(), h.output.write()]);
        let entries = ["first_pass", "last_pass"].into_iter().skip(usize::from(filter.halo() == 0));
        entries.map(|entry| Program::new(&self.buffers, Shader { entry, ..shader.clone() }, &halo)).collect()
    }
}

impl TileFilter for GpuFilter {
    fn apply(&mut self, filter: Filter, params: &FilterParams, input: &[f32], output: &mut [f32]) -> Result<()> {
        if !self.passes.contains_key(&filter) {
            self.passes.insert(filter, self.compile(filter)?);
            let n_pixels = self.n_pixels;
            check::filter(self, filter, n_pixels).inspect_err(|_| _ = self.passes.remove(&filter))?;
        }
        let h = self.handles;
        let mut encoder = self.buffers.send(h.staging, &[h.params.put(&[*params]), h.input.put(input)])?;
        let n_pixels: u32 = params.size.iter().map(|extent| extent + 2 * filter.halo()).product();
        self.buffers.run(&mut pass(&mut encoder), &self.passes[&filter], n_pixels as usize);
        output.copy_from_slice(&self.buffers.fetch(h.staging, encoder, h.output, output.len())?);
        Ok(())
    }
}
