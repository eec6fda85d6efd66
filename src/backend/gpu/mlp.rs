//! Specialises an MLP kernel to a field: block sizes, where activations live, and the dispatches.

use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use super::Gpu;
use super::layout::LayerPlace;
use super::weights::{Offsets, Weights};
use crate::backend::Kernel;
use crate::error::{Error, Result};
use crate::model::field::{Field, Layer, Mlp};

/// Beyond this, a fused kernel's sums no longer fit in registers.
const MAX_FUSED_WIDTH: usize = 512;

/// How many queued samples a workgroup takes, and how many workgroups share them.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) struct DispatchShape {
    pub rows: usize,
    pub columns: usize,
}

/// One dispatch of one or more layers.
pub(super) struct Launch {
    pub shader: &'static str,
    pub context: Value,
    pub shape: DispatchShape,
    /// Offset and size of its [`LayerPlace`]s in the weights' buffer.
    pub places: (u64, u64),
}

pub(super) struct Chain {
    pub launches: Vec<Launch>,
    /// The vector of a sample's row that holds the result.
    pub result_at: usize,
}

pub(super) struct Networks {
    /// Vectors of four floats in a sample's row of activations.
    pub row_vectors: usize,
    /// One for each of the field's networks.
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

impl Networks {
    /// Adds the parameters to `weights`.
    pub fn new(gpu: &Gpu, field: &Field, kernel: Kernel, weights: &mut Weights) -> Result<Self> {
        let (n_encoded, max_width) = (field.max_of(Mlp::n_encoded), field.max_of(Mlp::max_width));
        let fused_rows = fused_rows(gpu, kernel, n_encoded, max_width)?;
        // After the encoding come two places that layers alternate between. Fused, one holds the trunk's
        // output and the other a chain's result.
        let regions = [n_encoded / 4, (n_encoded + max_width) / 4];
        let row_vectors = regions[1] + if fused_rows.is_some() { 1 } else { max_width / 4 };
        let shared = context! {
            row_vectors, n_encoded, max_width,
            n_view_terms => field.last_mlp().n_view_terms(),
            half => kernel.is_f16(),
            matrix_side => matrix_side(kernel),
        };
        let mut builder = Builder { gpu, kernel, fused_rows, regions, shared, weights };

        let density = field.mlps.iter().map(|mlp| builder.chain(mlp, false)).collect();
        let colour = builder.chain(field.last_mlp(), true);
        let view_term = field.last_mlp().view_term.as_ref().map(|(_, layer)| builder.weights.add_layer(layer, false));
        Ok(Self { row_vectors, density, colour, view_term })
    }

    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        self.density.iter().chain([&self.colour]).flat_map(|chain| &chain.launches)
    }
}

struct Builder<'a> {
    gpu: &'a Gpu,
    kernel: Kernel,
    fused_rows: Option<usize>,
    regions: [usize; 2],
    shared: Value,
    weights: &'a mut Weights,
}

impl Builder<'_> {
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
            let Offsets { weights, bias, n_outputs } = self.weights.add_layer(layer, self.kernel.is_f16());
            places.push(LayerPlace { weights, bias, input, output });
            shapes.push(LayerShape {
                n_hidden: layer.n_hidden,
                n_encoded: layer.n_encoded,
                n_outputs,
                relu,
                from_view_term: is_colour && index == 0 && mlp.view_term.is_some(),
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
                (
                    "mlp/tiled.wgsl",
                    DispatchShape { rows: 64, columns: width.div_ceil(16 * columns) },
                    context! { columns },
                )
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
        let table: &[u8] = bytemuck::cast_slice(places);
        Launch {
            shader,
            context: context! { layers => Serde(layers), runs => runs(layers), is_colour, ..context! { ..block, ..self.shared.clone() } },
            shape,
            places: (self.weights.add_table(table), table.len() as u64),
        }
    }
}

/// Consecutive layers that one loop can serve. Some drivers' compile time is quadratic in a kernel's length.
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

/// The samples whose activations fit in a workgroup's memory; `None` for a kernel that is not fused.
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
        return Err(Error::device(
            format!("layers of {max_width} units do not fit in a workgroup"),
            "choose --kernel tiled",
        ));
    }
    Ok(Some(rows))
}
