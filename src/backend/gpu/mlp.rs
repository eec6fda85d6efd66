//! Specialises an MLP kernel to a field: block sizes, where activations live, and the dispatches.

use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use super::Gpu;
use super::layout::LayerPlace;
use super::program::WORKGROUP;
use super::tables::{self, TablePart};
use super::texture;
use super::weights::{Offsets, Weights};
use crate::backend::{Kernel, Precision};
use crate::error::{Error, Result};
use crate::model::field::{Field, Layer, Mlp};

/// Beyond this, a fused kernel's sums no longer fit in registers.
const MAX_FUSED_WIDTH: usize = 512;
/// A workgroup of a cooperative kernel has this many subgroups.
const N_SUBGROUPS: usize = 4;

/// How many queued samples a workgroup takes, and how many workgroups share them.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct DispatchShape {
    pub rows: usize,
    pub columns: usize,
}

/// One dispatch of one or more layers.
#[derive(Clone)]
pub(super) struct Launch {
    pub shader: &'static str,
    pub context: Value,
    pub shape: DispatchShape,
    /// The offset and the size of its [`LayerPlace`]s in the weights' buffer.
    pub places: (u64, u64),
}

pub(super) struct Chain {
    pub launches: Vec<Launch>,
    pub form: Form,
    /// Whether its one launch also computes the samples' encoding.
    pub encodes: bool,
    /// The vector of a sample's row that holds the result.
    pub result_at: usize,
    /// Where each layer's parameters are.
    pub offsets: Vec<Offsets>,
}

impl Chain {
    /// The same layers, for only the samples that are listed in the queue of colours.
    pub fn for_listed(&self) -> Self {
        let listed =
            |it: &Launch| Launch { context: context! { is_listed => true, ..it.context.clone() }, ..it.clone() };
        Self { launches: self.launches.iter().map(listed).collect(), offsets: self.offsets.clone(), ..*self }
    }
}

pub(super) struct MlpLaunches {
    pub precision: Precision,
    /// The number of vectors of four floats in a sample's row of activations.
    pub row_vectors: usize,
    /// Each of the field's networks has a density chain.
    pub density: Vec<Chain>,
    pub colour: Chain,
    pub view_term: Option<Offsets>,
}

/// What a template knows of a layer.
#[derive(Serialize)]
struct LayerShape {
    n_hidden: usize,
    n_encoded: usize,
    n_outputs: usize,
    relu: bool,
    from_view_term: bool,
    /// Whether a fused kernel must write its output to the sample's row.
    is_kept: bool,
}

/// A field's networks, laid out for a kernel.
pub(super) struct Specialised {
    /// The chosen kernel comes first. If it is f16, `fused` follows for the work in f32. The two have the same rows, so
    /// one can go on from the other.
    pub kernels: Vec<MlpLaunches>,
    pub weights: Weights,
    /// For each network, the offset and the size of its [encoding's table](Weights::add_encoding) in `weights`.
    pub encodings: Vec<(u64, u64)>,
    /// For each network, the parts of its grid's table.
    pub table_parts: Vec<Vec<TablePart>>,
    /// Each distinct shape of dispatch. The first is for the stages in which a thread owns a sample.
    pub shapes: Vec<DispatchShape>,
}

impl Specialised {
    pub fn new(gpu: &Gpu, field: &Field, kernel: Kernel) -> Result<Self> {
        let (mut weights, mut shapes) = (Weights::default(), vec![DispatchShape { rows: WORKGROUP, columns: 1 }]);
        let limits = gpu.device.limits();
        let max_bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        let max_bytes = if kernel == Kernel::Shuffle { max_bytes.min(texture::max_bytes(&limits)) } else { max_bytes };
        let parts = |mlp: &Mlp| mlp.position.grid().map_or(Vec::new(), |grid| tables::split(grid, max_bytes));
        let table_parts: Vec<_> = field.mlps.iter().map(parts).collect();
        let in_f32 = (kernel.precision() == Precision::F16).then_some(Kernel::Fused);
        let kernels = [kernel].into_iter().chain(in_f32);
        let kernels = kernels.map(|kernel| MlpLaunches::new(gpu, field, kernel, &table_parts, &mut weights));
        let kernels: Vec<_> = kernels.collect::<Result<_>>()?;
        for launch in kernels.iter().flat_map(|it| it.density.iter().chain([&it.colour])).flat_map(|it| &it.launches) {
            shapes.extend((!shapes.contains(&launch.shape)).then_some(launch.shape));
        }
        let encodings = field.mlps.iter().map(|mlp| weights.add_encoding(&mlp.position)).collect();
        Ok(Self { kernels, encodings, table_parts, weights, shapes })
    }
}

impl MlpLaunches {
    /// Adds the parameters to `weights`.
    fn new(gpu: &Gpu, field: &Field, kernel: Kernel, tables: &[Vec<TablePart>], weights: &mut Weights) -> Result<Self> {
        let (n_encoded, max_width) = (field.max_of(Mlp::n_encoded), field.max_of(Mlp::max_width));
        let kernels = Vec::from_iter(field.mlps.iter().map(|mlp| kernel_for(gpu, kernel, mlp)));
        if !kernels.contains(&kernel) {
            let cause = format!("layers of {max_width} units do not fit in a workgroup");
            return Err(Error::device(cause, "choose another `kernel`").of_kernel());
        }
        // After the encoding come two places that layers alternate between. In a fused kernel, one holds the trunk's
        // output and the other a chain's result.
        let regions = [n_encoded / 4, (n_encoded + max_width) / 4];
        let last_region = |&kernel: &Kernel| match Form::of(kernel) {
            Form::LayerByLayer => max_width / 4,
            Form::Fused => 1,
            // It moves two vectors at a time.
            Form::Shuffle => 2,
        };
        let row_vectors = regions[1] + kernels.iter().map(last_region).max().unwrap_or(0);
        let shared = context! {
            row_vectors,
            is_shuffle => kernel == Kernel::Shuffle,
            n_view_terms => field.last_mlp().n_view_terms(),
        };
        let mut builder = LaunchBuilder { gpu, kernel, regions, shared, weights };

        // A kernel binds one part of a table, so it cannot look up a grid that has several. Nor has it a binding
        // to spare for footprints.
        let of_network = |((mlp, parts), own): ((&Mlp, &Vec<_>), Kernel)| {
            builder.kernel = own;
            builder.chain(
                mlp,
                false,
                Form::of(own) == Form::Fused && parts.len() <= 1 && !mlp.position.reads_footprints(),
            )
        };
        let density = field.mlps.iter().zip(tables).zip(kernels).map(of_network).collect();
        let colour = builder.chain(field.last_mlp(), true, false);
        let in_f32 = if kernel == Kernel::Shuffle { kernel } else { Kernel::Direct };
        let view_term = field.last_mlp().view_term.as_ref().map(|term| builder.weights.add_layer(&term.layer, in_f32));
        Ok(Self { precision: kernel.precision(), row_vectors, density, colour, view_term })
    }
}

/// A network that is too wide for a fused kernel goes through `tiled`, whose traffic matters little at such a width.
/// The field's other networks stay fused. A kernel in f16 and its twin in f32 must choose alike, to have the same rows.
fn kernel_for(gpu: &Gpu, kernel: Kernel, mlp: &Mlp) -> Kernel {
    let fits = |kernel| FusedBlock::new(gpu, kernel, mlp.n_encoded(), mlp.max_width()).is_some();
    if Form::of(kernel) != Form::Fused || (fits(kernel) && fits(Kernel::Fused)) { kernel } else { Kernel::Tiled }
}

struct LaunchBuilder<'a> {
    gpu: &'a Gpu,
    /// The kernel of the network that is being laid out.
    kernel: Kernel,
    regions: [usize; 2],
    shared: Value,
    weights: &'a mut Weights,
}

impl LaunchBuilder<'_> {
    fn chain(&mut self, mlp: &Mlp, is_colour: bool, encodes: bool) -> Chain {
        // The colour layers carry on from the trunk, in the place of the density layer.
        let (layers, depth): (&[Layer], usize) =
            if is_colour { (&mlp.colour, mlp.density.len() - 1) } else { (&mlp.density, 0) };
        let (mut shapes, mut places, form) = (Vec::new(), Vec::new(), Form::of(self.kernel));
        let offsets = Vec::from_iter(layers.iter().map(|layer| self.weights.add_layer(layer, self.kernel)));
        for (index, layer) in layers.iter().enumerate() {
            let relu = index + 1 < layers.len();
            let turns =
                if form == Form::LayerByLayer { [depth + index + 1, depth + index] } else { [0, usize::from(!relu)] };
            let [input, output] = turns.map(|turn| self.regions[turn % 2] as u32);
            let Offsets { weights, bias, n_outputs } = offsets[index];
            places.push(LayerPlace { weights, bias, input, output });
            shapes.push(LayerShape {
                n_hidden: layer.n_hidden,
                n_encoded: layer.n_encoded,
                n_outputs,
                relu,
                from_view_term: is_colour && mlp.takes_view_term(index),
                is_kept: !relu || (!is_colour && !mlp.colour.is_empty() && index + 2 == layers.len()),
            });
        }
        let launches = match form {
            Form::Shuffle => vec![self.shuffle(&shapes, &places, is_colour)],
            Form::Fused => vec![self.fused(mlp, shapes, &places, is_colour, encodes)],
            Form::LayerByLayer => {
                let layers = shapes.chunks(1).zip(places.chunks(1));
                layers.map(|(layer, place)| self.one_layer(layer, place, is_colour)).collect()
            }
        };
        Chain { launches, form, encodes, result_at: places[places.len() - 1].output as usize, offsets }
    }

    fn fused(
        &mut self,
        mlp: &Mlp,
        mut layers: Vec<LayerShape>,
        places: &[LayerPlace],
        is_colour: bool,
        encodes: bool,
    ) -> Launch {
        let n_encoded = layers.iter().map(|layer| layer.n_encoded).max().unwrap_or(0);
        let max_width = layers.iter().map(|layer| layer.n_hidden).max().unwrap_or(0);
        // A long encoding is read from the samples' rows, so that workgroup memory has room for more samples.
        let is_cooperative = matrix_side(self.kernel).is_some();
        let holds_encoding =
            is_cooperative || encodes || max_width == 0 || n_encoded <= max_width.max(MAX_FUSED_WIDTH / 2);
        let starts_from_encoding = !is_cooperative && holds_encoding && layers[0].n_hidden == 0;
        // The network's widest layers are known to fit.
        let block = FusedBlock::new(self.gpu, self.kernel, if holds_encoding { n_encoded } else { 0 }, max_width);
        let FusedBlock { rows, lanes, pitch } = block.unwrap_or_default();
        if starts_from_encoding {
            (layers[0].n_hidden, layers[0].n_encoded) = (layers[0].n_encoded, 0);
        }
        let is_read_again =
            mlp.colour_reads_encoding() || (!is_cooperative && layers.iter().any(|layer| layer.n_encoded > 0));
        let block = context! {
            rows, lanes, pitch, max_width, starts_from_encoding,
            n_subgroups => N_SUBGROUPS,
            subgroup_sizes => self.gpu.adapter.subgroup_sizes().to_vec(),
            encoding => encodes.then_some(if mlp.position.grid().is_some() { "grid" } else { "frequency" }),
            keeps_features => encodes && is_read_again,
        };
        let shader = if is_cooperative { "mlp/cooperative.wgsl" } else { "mlp/fused.wgsl" };
        self.launch((shader, DispatchShape { rows, columns: 1 }, block), &layers, places, is_colour)
    }

    fn shuffle(&mut self, layers: &[LayerShape], places: &[LayerPlace], is_colour: bool) -> Launch {
        let rows = self.gpu.adapter.subgroup_sizes()[1];
        let width = layers.iter().map(|it| it.n_hidden.max(if it.relu { it.n_outputs } else { 0 })).max().unwrap_or(0);
        let columns = if width > 32 { 64 } else { 32 };
        let block = context! {
            columns,
            threads => rows,
            n_encoded => layers.iter().map(|layer| layer.n_encoded).max(),
            max_width => width.next_multiple_of(columns),
        };
        self.launch(("mlp/shuffle.wgsl", DispatchShape { rows, columns: 1 }, block), layers, places, is_colour)
    }

    fn one_layer(&mut self, layers: &[LayerShape], places: &[LayerPlace], is_colour: bool) -> Launch {
        // All but the first four outputs of a chain's last layer are padding.
        let width = if layers[0].relu { layers[0].n_outputs / 4 } else { 1 };
        self.launch(one_layer(self.kernel, width), layers, places, is_colour)
    }

    fn launch(
        &mut self,
        (shader, shape, block): (&'static str, DispatchShape, Value),
        layers: &[LayerShape],
        places: &[LayerPlace],
        is_colour: bool,
    ) -> Launch {
        let context = context! { layers => Serde(layers), runs => runs(layers), is_listed => is_colour, ..block };
        let own = context! { precision => Serde(self.kernel.precision()), matrix_side => matrix_side(self.kernel), ..context };
        let context = context! { ..own, ..self.shared.clone() };
        Launch { shader, context, shape, places: self.weights.add_table(places) }
    }
}

/// The template, the dispatch and the block sizes of a kernel that is not fused, for `width` vectors of outputs.
pub(super) fn one_layer(kernel: Kernel, width: usize) -> (&'static str, DispatchShape, Value) {
    let software_columns = [8, 4].into_iter().find(|columns| width.is_multiple_of(*columns)).unwrap_or(1);
    match kernel {
        Kernel::Tiled => {
            let columns = if width > 16 { 2 } else { 1 };
            let shape = DispatchShape { rows: 64, columns: width.div_ceil(16 * columns) };
            ("mlp/tiled.wgsl", shape, context! { columns })
        }
        _ => {
            let block = context! { threads => 8, rows => 8, columns => software_columns };
            ("mlp/direct.wgsl", DispatchShape { rows: 64, columns: width / software_columns }, block)
        }
    }
}

/// Groups the consecutive layers that one loop can serve. Some drivers' compile time is quadratic in a kernel's length.
fn runs(layers: &[LayerShape]) -> Vec<Value> {
    let form = |layer: &LayerShape| (layer.n_outputs, layer.relu, layer.from_view_term);
    let mut end = 0;
    let describe = |run: &[LayerShape]| {
        end += run.len();
        context! {
            first => end - run.len(), end,
            layer => Serde(&run[0]),
            has_encoded => run.iter().any(|layer| layer.n_encoded > 0),
            has_kept => run.iter().any(|layer| layer.is_kept),
        }
    };
    layers.chunk_by(|a, b| form(a) == form(b)).map(describe).collect()
}

pub(super) fn matrix_side(kernel: Kernel) -> Option<usize> {
    match kernel {
        Kernel::Coop16 => Some(16),
        Kernel::Coop8 => Some(8),
        _ => None,
    }
}

/// How a kernel divides a chain of layers among dispatches.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// Each layer is a dispatch, and the activations pass through the samples' rows.
    LayerByLayer,
    /// One dispatch encodes the samples and runs every layer, with the activations in workgroup memory.
    Fused,
    /// One dispatch runs every layer, with a sample's activations in one thread and the weights in a texture.
    Shuffle,
}

impl Form {
    fn of(kernel: Kernel) -> Self {
        match kernel {
            Kernel::Coop16 | Kernel::Coop8 | Kernel::FusedF16 | Kernel::Fused => Self::Fused,
            Kernel::Shuffle => Self::Shuffle,
            _ => Self::LayerByLayer,
        }
    }
}

/// What a workgroup of a fused kernel holds.
#[derive(Default)]
struct FusedBlock {
    /// The number of samples.
    rows: usize,
    /// Without cooperative matrices, this many threads share a sample's outputs.
    lanes: usize,
    /// The number of a sample's values in workgroup memory.
    pitch: usize,
}

impl FusedBlock {
    /// Returns `None` if layers of this width do not fit.
    fn new(gpu: &Gpu, kernel: Kernel, n_encoded: usize, width: usize) -> Option<Self> {
        let lanes = (width / 4).next_power_of_two().clamp(8, 32);
        let pitch = if matrix_side(kernel).is_some() { width + n_encoded } else { width.max(n_encoded) };
        // Each kernel's granularity, the most that its registers allow, and the bytes of one sample.
        let (step, most, bytes) = match matrix_side(kernel) {
            Some(side) => (side, (256 * N_SUBGROUPS / width.max(1)).min(4) * side, 2 * pitch),
            None if kernel == Kernel::FusedF16 => (8, 2048 / lanes.max(16), 2 * pitch),
            None => (8, 1024 / lanes, 4 * pitch),
        };
        let staged = matrix_side(kernel).map_or(0, |side| 4 * side * side * N_SUBGROUPS);
        let rows = ((gpu.device.limits().max_compute_workgroup_storage_size as usize - staged) / bytes).min(most)
            / step
            * step;
        (rows > 0 && width <= MAX_FUSED_WIDTH).then_some(Self { rows, lanes, pitch })
    }
}
