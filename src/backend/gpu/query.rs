//! The dispatches that evaluate samples which belong to no ray. Density and colour go through the same dispatches as a ray's.

use super::shader::{Shader, Size, overrides, stage, wgsl};
use super::wavefront::{Dispatch, DispatchBuilder};
use crate::backend::{N_TANGENT_ROWS, Query, Stage};
use crate::error::Result;
use crate::model::field::Mlp;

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
            dispatches.extend(self.gradient(network)?);
        }
        Ok(dispatches)
    }

    /// Here a row of activations holds the encoding, and two places that the layers alternate between. So it is at most
    /// twice as long as any kernel's row.
    fn gradient(&self, network: usize) -> Result<Vec<Dispatch>> {
        let (h, mlp) = (self.handles, &self.field.mlps[network]);
        let place = |turn: usize| (mlp.n_encoded() + turn % 2 * self.field.max_of(Mlp::max_width)) / 4;
        let builder = Self { row_vectors: 2 * place(1) - place(0), ..*self };
        let rows = overrides! { ROWS_PER_SAMPLE = N_TANGENT_ROWS as u32 };
        let mut dispatches = builder.encode(network, Size::PerItem(N_TANGENT_ROWS), &rows)?;
        for (index, (layer, offsets)) in mlp.density.iter().zip(&self.launches.density[network].offsets).enumerate() {
            let constants = overrides! {
                N_HIDDEN = layer.n_hidden as u32 / 4, N_INPUTS = layer.n_inputs() as u32 / 4,
                WIDTH = layer.n_outputs() as u32 / 4, WEIGHTS_AT = offsets.weights, BIAS_AT = offsets.bias,
                INPUT_AT = place(index) as u32, OUTPUT_AT = place(index + 1) as u32,
                HAS_RELU = index + 1 < mlp.density.len(),
            };
            let shader = stage!("field/tangent_layer").bind(&[h.queue.read(), h.activations.write()]);
            let shader = self.with_parameters(shader).over(Size::PerItem(layer.n_outputs() / 16));
            dispatches.push(builder.dispatch(Stage::DensityMlp, shader, &constants)?);
        }
        dispatches.push(builder.transfer("read_gradient", place(mlp.density.len()))?);
        Ok(dispatches)
    }

    /// An entry point of `query.wgsl`. Queries are not profiled, so its stage means nothing.
    fn transfer(&self, entry: &'static str, result_at: usize) -> Result<Dispatch> {
        let (h, shader) = (self.handles, Shader { entry, ..stage!("field/query", "common/queue") });
        let shader = shader.bind(&[h.queue.write(), h.samples.read(), h.activations.read(), h.sums.write()]);
        let constants = [self.view_term_constants(), overrides! { RESULT_AT = result_at as u32 }].concat();
        self.dispatch(Stage::Weigh, self.with_view_term(shader.bind(&[h.colour_samples.write()])), &constants)
    }
}
