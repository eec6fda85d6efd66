//! Specialises an MLP kernel to a field: block sizes, where activations live, and the dispatches.

use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use super::Gpu;
use super::layout::LayerPlace;
use super::program::WORKGROUP;
use super::tables::{self, TablePart};
use super::weights::{Offsets, Weights, padded_levels};
use crate::backend::{Kernel, Precision};
use crate::error::{Error, Result, Setting};
use crate::model::field::{Field, Layer, Mlp};

/// Beyond this, a fused kernel's sums no longer fit in registers.
const MAX_FUSED_WIDTH: usize = 512;

/// How many queued samples a workgroup takes, and how many workgroups share them.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct DispatchShape {
    pub rows: usize,
    pub columns: usize,
}

/// One dispatch of one or more layers.
pub(super) struct Launch {
    pub shader: &'static str,
    pub context: Value,
    pub shape: DispatchShape,
    /// The offset and the size of its [`LayerPlace`]s in the weights' buffer.
    pub places: (u64, u64),
}

pub(super) struct Chain {
    pub launches: Vec<Launch>,
    /// The vector of a sample's row that holds the result.
    pub result_at: usize,
}

pub(super) struct MlpLaunches {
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
    /// The chosen kernel comes first. If it is f16 and samples are skipped, an f32 one follows for the exact rays.
    pub kernels: Vec<MlpLaunches>,
    pub weights: Weights,
    /// For each network, the offset and the size of its grid's levels in `weights`.
    pub grid_levels: Vec<(u64, u64)>,
    /// For each network, the parts of its grid's table.
    pub table_parts: Vec<Vec<TablePart>>,
    /// Each distinct shape of dispatch. The first is for the stages in which a thread owns a sample.
    pub shapes: Vec<DispatchShape>,
}

impl Specialised {
    pub fn new(gpu: &Gpu, field: &Field, kernel: Kernel, with_grid: bool) -> Result<Self> {
        let (mut weights, mut shapes) = (Weights::default(), vec![DispatchShape { rows: WORKGROUP, columns: 1 }]);
        let exact = (kernel.precision() == Precision::F16 && with_grid).then(|| gpu.adapter.baseline());
        let kernels = [kernel].into_iter().chain(exact).map(|it| MlpLaunches::new(gpu, field, it, &mut weights));
        let kernels: Vec<_> = kernels.collect::<Result<_>>()?;
        for launch in kernels.iter().flat_map(|it| it.density.iter().chain([&it.colour])).flat_map(|it| &it.launches) {
            shapes.extend((!shapes.contains(&launch.shape)).then_some(launch.shape));
        }
        let levels = |mlp: &Mlp| mlp.position.grid().map_or((0, 0), |grid| weights.add_table(&padded_levels(grid)));
        let grid_levels = field.mlps.iter().map(levels).collect();
        let limits = gpu.device.limits();
        let max_bytes = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size);
        let parts = |mlp: &Mlp| mlp.position.grid().map_or(Vec::new(), |grid| tables::split(grid, max_bytes));
        Ok(Self { kernels, grid_levels, table_parts: field.mlps.iter().map(parts).collect(), weights, shapes })
    }
}

impl MlpLaunches {
    /// Adds the parameters to `weights`.
    fn new(gpu: &Gpu, field: &Field, kernel: Kernel, weights: &mut Weights) -> Result<Self> {
        let (n_encoded, max_width) = (field.max_of(Mlp::n_encoded), field.max_of(Mlp::max_width));
        let fused_rows = fused_rows(gpu, kernel, n_encoded, max_width)?;
        // After the encoding come two places that layers alternate between. In a fused kernel, one holds the trunk's
        // output and the other a chain's result.
        let regions = [n_encoded / 4, (n_encoded + max_width) / 4];
        let row_vectors = regions[1] + if fused_rows.is_some() { 1 } else { max_width / 4 };
        let shared = context! {
            row_vectors, n_encoded, max_width,
            n_view_terms => field.last_mlp().n_view_terms(),
            precision => Serde(kernel.precision()),
            matrix_side => matrix_side(kernel),
        };
        let mut builder = LaunchBuilder { gpu, kernel, fused_rows, regions, shared, weights };

        let density = field.mlps.iter().map(|mlp| builder.chain(mlp, false)).collect();
        let colour = builder.chain(field.last_mlp(), true);
        let view_term =
            field.last_mlp().view_term.as_ref().map(|term| builder.weights.add_layer(&term.layer, Precision::F32));
        Ok(Self { row_vectors, density, colour, view_term })
    }
}

struct LaunchBuilder<'a> {
    gpu: &'a Gpu,
    kernel: Kernel,
    fused_rows: Option<usize>,
    regions: [usize; 2],
    shared: Value,
    weights: &'a mut Weights,
}

impl LaunchBuilder<'_> {
    fn chain(&mut self, mlp: &Mlp, is_colour: bool) -> Chain {
        // The colour layers carry on from the trunk, in the place of the density layer.
        let (layers, depth): (&[Layer], usize) =
            if is_colour { (&mlp.colour, mlp.density.len() - 1) } else { (&mlp.density, 0) };
        let (mut shapes, mut places) = (Vec::new(), Vec::new());
        for (index, layer) in layers.iter().enumerate() {
            let relu = index + 1 < layers.len();
            let [input, output] = match self.fused_rows {
                Some(_) => [0, usize::from(!relu)],
                None => [depth + index + 1, depth + index].map(|turn| turn % 2),
            }
            .map(|region| self.regions[region] as u32);
            let Offsets { weights, bias, n_outputs } = self.weights.add_layer(layer, self.kernel.precision());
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
        let per_launch = if self.fused_rows.is_some() { layers.len() } else { 1 };
        let launches = shapes.chunks(per_launch).zip(places.chunks(per_launch));
        Chain {
            launches: launches.map(|(layers, places)| self.launch(layers, places, is_colour)).collect(),
            result_at: places[places.len() - 1].output as usize,
        }
    }

    fn launch(&mut self, layers: &[LayerShape], places: &[LayerPlace], is_colour: bool) -> Launch {
        let subgroup = self.gpu.adapter.info.subgroup_max_size as usize;
        // All but the first four outputs of a chain's last layer are padding.
        let width = if layers[0].relu { layers[0].n_outputs / 4 } else { 1 };
        let software_columns = [8, 4].into_iter().find(|columns| width.is_multiple_of(*columns)).unwrap_or(1);
        let (shader, shape, block) = match (self.fused_rows, self.kernel) {
            (Some(rows), kernel) => {
                let shader = if matrix_side(kernel).is_some() { "mlp/cooperative.wgsl" } else { "mlp/fused.wgsl" };
                (shader, DispatchShape { rows, columns: 1 }, context! { rows, threads => 4 * subgroup })
            }
            (None, Kernel::Tiled) => {
                let columns = if width > 16 { 2 } else { 1 };
                let shape = DispatchShape { rows: 64, columns: width.div_ceil(16 * columns) };
                ("mlp/tiled.wgsl", shape, context! { columns })
            }
            (None, Kernel::Shuffle) => {
                // Inputs are loaded once for each block. A narrow layer does not repay the longer compilation.
                let columns = if width >= 32 && width.is_multiple_of(16) { 16 } else { software_columns };
                let block = context! { threads => subgroup, rows => 4, columns };
                ("mlp/shuffle.wgsl", DispatchShape { rows: 4 * subgroup, columns: 1 }, block)
            }
            (None, _) => {
                let block = context! { threads => 8, rows => 8, columns => software_columns };
                ("mlp/direct.wgsl", DispatchShape { rows: 64, columns: width / software_columns }, block)
            }
        };
        let context = context! { layers => Serde(layers), runs => runs(layers), is_colour, ..block };
        let context = context! { ..context, ..self.shared.clone() };
        Launch { shader, context, shape, places: self.weights.add_table(places) }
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

fn matrix_side(kernel: Kernel) -> Option<usize> {
    match kernel {
        Kernel::Coop16 => Some(16),
        Kernel::Coop8 => Some(8),
        _ => None,
    }
}

/// The number of samples whose activations fit in a workgroup's memory, or `None` for a kernel that is not fused.
fn fused_rows(gpu: &Gpu, kernel: Kernel, n_encoded: usize, max_width: usize) -> Result<Option<usize>> {
    // Each kernel's granularity, the most that its registers allow, and the bytes of one sample.
    let (step, most, bytes) = match (kernel, matrix_side(kernel)) {
        (_, Some(side)) => (side, 3 * side * 256 / max_width.max(256), 2 * (max_width + n_encoded) + 16 * side),
        (Kernel::FusedF16, _) => (8, 64, 2 * max_width),
        (Kernel::Fused, _) => (8, 32, 4 * max_width),
        _ => return Ok(None),
    };
    let rows = (gpu.device.limits().max_compute_workgroup_storage_size as usize / bytes).min(most) / step * step;
    if rows == 0 || max_width > MAX_FUSED_WIDTH {
        let cause = format!("layers of {max_width} units do not fit in a workgroup");
        return Err(Error::device(cause, "choose another `kernel`").about([Setting::Kernel]));
    }
    Ok(Some(rows))
}
