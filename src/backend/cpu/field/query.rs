//! Evaluates samples that belong to no ray. `shaders/field/query.wgsl` and `tangent_layer.wgsl` do the same.

use super::mlp::{LANES, Line, Product, RowBias, lines};
use super::{BLOCK_ROWS, Block, PackedMlp};
use crate::backend::{N_TANGENT_ROWS, Query, RawOutput, Sample};
use crate::model::MAX_WIDTH;
use crate::model::field::Mlp;

/// A bias has no derivative, so the sums of every row start from zero.
const NO_BIAS: RowBias<'_> = RowBias { lines: &[Line([0.0; LANES]); MAX_WIDTH / LANES], offsets: &[0; BLOCK_ROWS] };

impl Block {
    /// Takes at most [`BLOCK_ROWS`] samples. `packed` is `mlp` in f32.
    pub fn query(&mut self, mlp: &Mlp, packed: &PackedMlp, query: &Query<'_>, outputs: &mut [RawOutput]) {
        let size = if query.directions.is_some() { self.n_slots } else { BLOCK_ROWS };
        for (Query { samples, directions, .. }, outputs) in query.chunks(size).zip(outputs.chunks_mut(size)) {
            self.encode(packed, samples, &[]);
            self.run_density(packed, samples.len());
            outputs.iter_mut().enumerate().for_each(|(row, output)| output.density = self.raw_density(row));
            let Some(directions) = directions else { continue };
            let as_sample = |&mean: &[f32; 3]| Sample { mean, ..Sample::default() };
            let directions = Vec::from_iter(directions.iter().map(as_sample));
            let slots = Vec::from_iter(0..samples.len() as u32);
            self.set_view_terms(packed, &directions, &slots);
            self.run_colour(packed, &slots);
            outputs.iter_mut().enumerate().for_each(|(row, output)| output.rgb = self.raw_colour(row));
        }
        if query.with_gradient {
            let size = BLOCK_ROWS / N_TANGENT_ROWS;
            for (samples, outputs) in query.samples.chunks(size).zip(outputs.chunks_mut(size)) {
                let gradients = self.gradients(mlp, packed, samples, &[]);
                outputs.iter_mut().zip(gradients).for_each(|(output, gradient)| output.gradient = gradient);
            }
        }
    }

    /// The gradients of the raw density. Each sample takes [`N_TANGENT_ROWS`] of the block's rows.
    pub fn gradients(
        &mut self,
        mlp: &Mlp,
        packed: &PackedMlp,
        samples: &[Sample],
        footprints: &[[f32; 4]],
    ) -> impl Iterator<Item = [f32; 3]> {
        packed.position.encode_with_tangents(samples, footprints, &mut self.encoded);
        self.run_tangents(mlp, packed, N_TANGENT_ROWS * samples.len());
        (0..samples.len()).map(|index| [1, 2, 3].map(|row| self.raw_density(N_TANGENT_ROWS * index + row)))
    }

    /// Runs the density layers on each sample's features and on their three derivatives.
    fn run_tangents(&mut self, mlp: &Mlp, packed: &PackedMlp, n_rows: usize) {
        let Self { hidden, encoded, output, inputs, .. } = self;
        for (index, (layer, packed)) in mlp.density.iter().zip(&packed.density).enumerate() {
            packed.apply(Product { n_rows, hidden, encoded, row_bias: Some(NO_BIAS), relu: false, output }, inputs);
            if index + 1 == mlp.density.len() {
                return;
            }
            for first in (0..n_rows).step_by(N_TANGENT_ROWS) {
                for (line, bias) in lines(&layer.bias).enumerate() {
                    let values = &mut output.line_mut(first, line).0;
                    values.iter_mut().zip(bias.0).for_each(|(value, bias)| *value += bias);
                    // Where the ReLU makes a value zero, it makes that value's derivatives zero too.
                    let is_off = values.map(|value| value <= 0.0);
                    for row in first..first + N_TANGENT_ROWS {
                        let values = output.line_mut(row, line).0.iter_mut().zip(is_off);
                        values.for_each(|(value, is_off)| *value = if is_off { 0.0 } else { *value });
                    }
                }
            }
            std::mem::swap(hidden, output);
        }
    }

    /// Gives raw density and colour for rows that are already encoded, which is how a kernel is checked.
    pub fn run_encoded(&mut self, mlp: &PackedMlp, encoded: &[Vec<f32>], view_term: &[f32]) -> Vec<RawOutput> {
        self.encoded.set_width(encoded[0].len());
        for (row, features) in encoded.iter().enumerate() {
            lines(features).enumerate().for_each(|(index, line)| *self.encoded.line_mut(row, index) = line);
        }
        self.view_terms.iter_mut().zip(lines(view_term)).for_each(|(to, from)| *to = from);
        self.run_density(mlp, encoded.len());
        let of_row = |row| RawOutput { density: self.raw_density(row), ..RawOutput::default() };
        let mut outputs = Vec::from_iter((0..encoded.len()).map(of_row));
        if !mlp.colour.is_empty() {
            self.run_colour(mlp, &vec![0; encoded.len()]);
            outputs.iter_mut().enumerate().for_each(|(row, output)| output.rgb = self.raw_colour(row));
        }
        outputs
    }
}
