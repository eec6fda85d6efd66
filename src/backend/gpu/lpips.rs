//! Runs LPIPS's steps on an adapter. Its convolutions are the MLP's one-layer kernels, with other bindings.

use bytemuck::Zeroable;
use minijinja::context;

use super::Gpu;
use super::buffers::Buffers;
use super::handle::{BufferBinding, BufferList, Handle, Staging, Upload};
use super::layout::LayerBand;
use super::mlp::{DispatchShape, one_layer};
use super::program::{Program, WORKGROUP, pass};
use super::shader::{Shader, Size, overrides, wgsl};
use crate::backend::Kernel;
use crate::backend::lpips::{self, Batch, Capacity, Convolver, Networks, Step};
use crate::error::Result;
use crate::memory::{Allocation, Demand, Ledger, Use};
use crate::model::lpips::{LpipsLayer, LpipsNetwork};

/// Each layer's [`LayerBand`] has a slot of this size, because a uniform binding must start on a multiple of it.
const SLOT_BYTES: usize = 256;
/// The weights are uploaded in pieces of at least this size.
const UPLOAD_BYTES: usize = 512 << 10;
/// Every adapter allows this many workgroups.
const MAX_WORKGROUPS: usize = 65_535;

type Slot = [LayerBand; SLOT_BYTES / size_of::<LayerBand>()];

pub(crate) struct GpuConvolver {
    /// The layers of each network.
    networks: Vec<Vec<CompiledLayer>>,
    handles: Handles,
    buffers: Buffers,
}

struct CompiledLayer {
    /// Only the places of the parameters are filled in.
    band: LayerBand,
    n_vectors: usize,
    apply: Program,
    /// A pool has no shape.
    shape: Option<DispatchShape>,
    compare: Option<Program>,
    keep: Program,
}

struct Handles {
    weights: Vec<Handle<f32>>,
    slots: Handle<Slot>,
    features: Handle<f32>,
    distances: Handle<f32>,
    staging: Staging,
}

impl Handles {
    fn declare(networks: &Networks) -> (Self, BufferList) {
        let (mut list, sized) = (BufferList::default(), |name, part| Capacity::allocation(networks, name, part));
        let n_slots = networks.iter().map(|network| network.layers.len()).max().unwrap_or(0);
        let weights = networks.iter().map(|it| Allocation::fixed("LPIPS weights", Use::Weights, 4 * it.n_parameters()));
        let upload = sized("LPIPS upload", |it| it.pixels).plus(UPLOAD_BYTES.max(n_slots * SLOT_BYTES));
        let handles = Self {
            weights: weights.map(|allocation| list.add(allocation)).collect(),
            slots: list.fixed("LPIPS bands", n_slots),
            features: list.add(sized("LPIPS features", |it| it.features)),
            distances: list.add(sized("LPIPS distances", |it| it.distances)),
            staging: list.staging(upload, sized("LPIPS download", |it| it.distances)),
        };
        (handles, list)
    }
}

impl GpuConvolver {
    /// The kernels that can run a convolution. The others depend on how the MLP lays out a sample's row.
    pub const KERNELS: [Kernel; 2] = [Kernel::Tiled, Kernel::Direct];

    pub fn demand(networks: &Networks) -> Demand {
        lpips::demand(networks, Handles::declare(networks).1.allocations)
    }

    pub fn new(gpu: &Gpu, networks: &Networks, kernel: Kernel, capacity: Capacity, ledger: &Ledger) -> Result<Self> {
        let (handles, list) = Handles::declare(networks);
        let buffers = Buffers::new(gpu, &list, capacity.n_columns as u64, ledger)?;
        let mut convolver = Self { networks: Vec::new(), handles, buffers };
        for (network, &weights) in networks.iter().zip(&convolver.handles.weights) {
            convolver.networks.push(convolver.load(network, weights, kernel)?);
        }
        Ok(convolver)
    }

    fn load(&self, network: &LpipsNetwork, buffer: Handle<f32>, kernel: Kernel) -> Result<Vec<CompiledLayer>> {
        let (mut layers, mut offset) = (Vec::new(), 0);
        for (index, layer) in network.layers.iter().enumerate() {
            let mut places = [0; 3];
            for (place, values) in places.iter_mut().zip(layer.parameters()) {
                self.buffers.fill(self.handles.staging, Upload { offset, ..buffer.put(values) })?;
                (*place, offset) = ((offset / 16) as u32, offset + size_of_val(values) as u64);
            }
            let [weights, bias, linear] = places;
            let band = LayerBand { weights, bias, linear, ..Zeroable::zeroed() };
            layers.push(self.compile((index, layer), band, buffer, kernel)?);
        }
        Ok(layers)
    }

    fn compile(
        &self,
        (index, layer): (usize, &LpipsLayer),
        band: LayerBand,
        weights: Handle<f32>,
        kernel: Kernel,
    ) -> Result<CompiledLayer> {
        let (h, n_vectors) = (&self.handles, layer.n_outputs / 4);
        let range = ((index * SLOT_BYTES) as u64, size_of::<LayerBand>() as u64);
        let slot = BufferBinding { range, ..h.slots.uniform() };
        // A constant that an entry point does not use is given as 0, so that layers share its pipeline.
        let step = |entry, [n_vectors, side, stride]: [usize; 3]| {
            let source = concat!(wgsl!("lpips/layout"), wgsl!("common/float"), wgsl!("lpips/steps"));
            let shader = Shader { entry, ..Shader::new("lpips/steps", source.into()) };
            let shader = shader.bind(&[slot, h.features.write(), weights.read(), h.distances.write()]);
            let constants = overrides! { N_VECTORS = n_vectors as u32, SIDE = side as u32, STRIDE = stride as u32 };
            Program::new(&self.buffers, shader, &constants)
        };
        let (side, stride) = (layer.stencil.side, layer.stencil.stride);
        let (apply, shape) = match &layer.dense {
            None => (step("pool", [n_vectors, side, stride])?, None),
            Some(dense) => {
                let (name, shape, block) = one_layer(kernel, n_vectors);
                let dense =
                    context! { n_hidden => dense.n_hidden, n_encoded => 0, n_outputs => layer.n_outputs, relu => true };
                let stencil = context! { side, stride, n_vectors => layer.n_inputs / 4 };
                let shader = Shader::from_template(name, context! { layers => vec![dense], stencil, ..block })?;
                let shader = shader.bind(&[slot, h.features.write(), weights.read()]);
                (Program::new(&self.buffers, shader, &[])?, Some(shape))
            }
        };
        let compare = layer.linear.as_ref().map(|_| step("compare", [n_vectors, 0, 0])).transpose()?;
        Ok(CompiledLayer { band, n_vectors, apply, shape, compare, keep: step("keep", [0; 3])? })
    }
}

impl Convolver for GpuConvolver {
    fn run(&mut self, network: usize, batch: &Batch) -> Result<Vec<f32>> {
        let (layers, h) = (&self.networks[network], &self.handles);
        let mut slots: Vec<Slot> = layers.iter().map(|layer| [layer.band; _]).collect();
        let programs: Vec<_> = batch.steps.iter().map(|step| describe(*step, layers, &mut slots)).collect();
        let pixels = Upload { offset: 4 * batch.pixels_at as u64, ..h.features.put(&batch.pixels) };
        let mut work = self.buffers.send(h.staging, &[h.slots.put(&slots), pixels])?;
        let steps: Vec<_> = batch.steps.iter().zip(&programs).collect();
        // Clearing is not a dispatch, so it ends a pass.
        for run in steps.chunk_by(|a, b| a.1.is_some() && b.1.is_some()) {
            match *run[0].0 {
                Step::Clear { start, count } => {
                    work.clear_buffer(&self.buffers[h.features], 4 * start as u64, Some(4 * count as u64));
                }
                _ => self.buffers.run(&mut pass(&mut work), run.iter().flat_map(|(_, program)| *program), 0),
            }
        }
        // A download cannot be empty.
        let mut distances = self.buffers.fetch(h.staging, work, h.distances, batch.n_distances.max(1))?;
        distances.truncate(batch.n_distances);
        Ok(distances)
    }
}

/// Enters a step in its layer's slot, and returns the program that runs it.
fn describe(step: Step, layers: &[CompiledLayer], slots: &mut [Slot]) -> Option<Program> {
    let vectors = |floats: usize| (floats / 4) as u32;
    let threads = |count: usize| Size::Fixed(count.div_ceil(WORKGROUP).min(MAX_WORKGROUPS), 1);
    match step {
        Step::Clear { .. } => None,
        Step::Apply { band, from, to, .. } => {
            let (layer, slot, n_rows) = (&layers[band.layer], &mut slots[band.layer][0], 2 * band.width * band.height);
            (slot.width, slot.n_rows) = (band.width as u32, n_rows as u32);
            [slot.input, slot.input_pitch] = [from.start, from.pitch].map(vectors);
            [slot.output, slot.output_pitch] = [to.start, to.pitch].map(vectors);
            let of_kernel = |shape: DispatchShape| Size::Fixed(n_rows.div_ceil(shape.rows), shape.columns);
            Some(layer.apply.over(layer.shape.map_or(threads(n_rows * layer.n_vectors), of_kernel)))
        }
        Step::Compare { band, from, to } => {
            let (slot, n_distances) = (&mut slots[band.layer][0], band.width * band.height);
            (slot.tap, slot.tap_width) = (vectors(from.start), band.width as u32);
            (slot.n_distances, slot.first_distance) = (n_distances as u32, to as u32);
            Some(layers[band.layer].compare.as_ref()?.over(threads(n_distances)))
        }
        Step::Move { layer, from, to, count } => {
            let slot = &mut slots[layer][0];
            [slot.move_from, slot.move_to, slot.n_moved] = [from, to, count].map(vectors);
            Some(layers[layer].keep.over(threads(count.min(from - to) / 4)))
        }
    }
}
