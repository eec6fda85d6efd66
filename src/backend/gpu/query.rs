//! The dispatches that evaluate samples which belong to no ray, and those that find gradients. A query's density and
//! colour go through the same dispatches as a ray's.

use super::parts;
use super::program::WORKGROUP;
use super::shader::{Shader, Size, overrides, stage, wgsl};
use super::wavefront::{Dispatch, DispatchBuilder};
use crate::backend::{N_TANGENT_ROWS, Query, Stage};
use crate::error::Result;
use crate::model::field::Mlp;

/// A sample's gradient takes as many activations as this many queued samples do: it has four rows, and each holds the
/// encoding and two places that the layers alternate between, which is at most twice as long as any kernel's row.
pub(super) const ROWS_PER_NORMAL: usize = 2 * N_TANGENT_ROWS;

impl DispatchBuilder<'_> {
    /// The dispatches leave a `RawOutput` for each queued sample in the buffer of sums.
    pub fn query(&self, &Query { network, directions, with_gradient, .. }: &Query<'_>) -> Result<Vec<Dispatch>> {
        let mut dispatches = self.densities(network)?;
        dispatches.push(self.transfer("read_density", self.launches.density[network].result_at)?);
        if directions.is_some() {
            dispatches.push(self.transfer("queue_colour", 0)?);
            dispatches.extend(self.colours()?);
            dispatches.push(self.transfer("read_colour", self.launches.colour.result_at)?);
        }
        if with_gradient {
            let (builder, layers, result_at) = self.gradient(network, None)?;
            dispatches.extend(layers);
            dispatches.push(builder.transfer("read_gradient", result_at)?);
        }
        Ok(dispatches)
    }

    /// These follow each round of the last level, whose queue holds at most `max_samples`.
    pub fn normals(&self, max_samples: usize) -> Result<Vec<Dispatch>> {
        let (h, level) = (self.handles, self.field.levels.len() - 1);
        let (builder, mut dispatches, result_at) =
            self.gradient(self.field.levels[level].network, Some(max_samples))?;
        let shader = stage!("stages/normals", "common/float", "common/queue", "common/skipping", "field/warp")
            .bind(&[h.view.uniform(), h.rays.read(), h.sums.write(), h.colour_samples.read(), h.activations.read()])
            .bind(&[h.queue.write(), h.samples.read()])
            .over(self.queue(self.specialised.shapes.len()));
        let constants = [parts::level(self.field, level), overrides! { RESULT_AT = result_at as u32 }].concat();
        dispatches.push(builder.dispatch(Stage::Composite, shader, &constants)?);
        Ok(dispatches)
    }

    /// Differentiates every queued sample or, with `max_listed`, those that are listed for a colour. Returns a builder for
    /// the rows that this leaves, the dispatches, and the vector of a row that has the result.
    fn gradient(&self, network: usize, max_listed: Option<usize>) -> Result<(Self, Vec<Dispatch>, usize)> {
        let (h, mlp) = (self.handles, &self.field.mlps[network]);
        let place = |turn: usize| (mlp.n_encoded() + turn % 2 * self.field.max_of(Mlp::max_width)) / 4;
        let builder = Self { row_vectors: 2 * place(1) - place(0), ..*self };
        let size = |y: usize| max_listed.map_or(Size::PerItem(y), |most| Size::Fixed(most.div_ceil(WORKGROUP), y));
        let rows = overrides! { ROWS_PER_SAMPLE = N_TANGENT_ROWS as u32, IS_LISTED = max_listed.is_some() };
        let mut dispatches = builder.encode(network, size(N_TANGENT_ROWS), &rows)?;
        for (index, (layer, offsets)) in mlp.density.iter().zip(&self.launches.density[network].offsets).enumerate() {
            let constants = overrides! {
                N_HIDDEN = layer.n_hidden as u32 / 4, N_INPUTS = layer.n_inputs() as u32 / 4,
                WIDTH = layer.n_outputs() as u32 / 4, WEIGHTS_AT = offsets.weights, BIAS_AT = offsets.bias,
                INPUT_AT = place(index) as u32, OUTPUT_AT = place(index + 1) as u32,
                HAS_RELU = index + 1 < mlp.density.len(), IS_LISTED = max_listed.is_some(),
            };
            let shader = stage!("field/tangent_layer").bind(&[h.queue.read(), h.activations.write()]);
            let shader = self.with_parameters(shader).over(size(layer.n_outputs() / 16));
            dispatches.push(builder.dispatch(Stage::DensityMlp, shader, &constants)?);
        }
        Ok((builder, dispatches, place(mlp.density.len())))
    }

    /// An entry point of `query.wgsl`. Queries are not profiled, so its stage means nothing.
    fn transfer(&self, entry: &'static str, result_at: usize) -> Result<Dispatch> {
        let (h, shader) = (self.handles, Shader { entry, ..stage!("field/query", "common/queue") });
        let shader = shader.bind(&[h.queue.write(), h.samples.read(), h.activations.read(), h.sums.write()]);
        let constants = [self.view_term_constants(), overrides! { RESULT_AT = result_at as u32 }].concat();
        self.dispatch(Stage::Weigh, self.with_view_term(shader.bind(&[h.colour_samples.write()])), &constants)
    }
}
