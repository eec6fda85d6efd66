//! The field on the processor: the encodings and the layers, over one cache-sized block of samples at a time.

mod encode;
mod frequency;
pub(super) mod grouping;
pub(super) mod hash;
pub(super) mod integer;
mod layer;
mod lookup;
pub(super) mod mlp;
mod multisample;
mod network;
mod projected;
mod query;

use bytemuck::Zeroable;

use self::integer::Inputs;
use self::layer::PackedLayer;
use self::mlp::{ActivationRows, LANES, Line, Product, RowBias};
pub(super) use self::network::PackedMlp;
use crate::backend::Sample;
use crate::model::field::{Field, Mlp};

/// This many samples go through all layers together. Their activations stay in the L2 cache.
pub(super) const BLOCK_ROWS: usize = 264;

/// One thread's activations. Each sample has a row.
pub(super) struct Block {
    encoded: ActivationRows,
    directions: ActivationRows,
    /// These hold the last layer's input and its output.
    hidden: ActivationRows,
    output: ActivationRows,
    inputs: Inputs,
    /// A slot holds one direction's view term, so that a ray's samples can share it.
    view_terms: Vec<Line>,
    n_slots: usize,
    /// For each row, the line of `view_terms` at which its slot starts.
    bias_offsets: Vec<u32>,
}

impl Block {
    /// This leaves out the slots.
    pub fn bytes(field: &Field) -> usize {
        let activations: usize =
            Self::widths(field).iter().map(|&width| ActivationRows::bytes(BLOCK_ROWS, width)).sum();
        activations + Inputs::bytes(Self::max_inputs(field)) + 4 * BLOCK_ROWS
    }

    fn max_inputs(field: &Field) -> usize {
        field.max_of(Mlp::n_encoded).max(field.max_of(Mlp::max_width))
    }

    fn widths(field: &Field) -> [usize; 4] {
        let n_directions = field.last_mlp().view_term.as_ref().map_or(0, |term| term.layer.n_encoded);
        [field.max_of(Mlp::n_encoded), n_directions, field.max_of(Mlp::max_width), field.max_of(Mlp::max_width)]
    }

    pub fn new(field: &Field, n_slots: usize) -> Self {
        let [encoded, directions, hidden, output] =
            Self::widths(field).map(|width| ActivationRows::new(BLOCK_ROWS, width));
        Self {
            encoded,
            directions,
            hidden,
            output,
            inputs: Inputs::new(Self::max_inputs(field)),
            view_terms: vec![Line::zeroed(); n_slots * field.last_mlp().n_view_terms() / LANES],
            n_slots,
            bias_offsets: Vec::with_capacity(BLOCK_ROWS),
        }
    }

    /// `footprints` is empty for samples that belong to no ray.
    pub fn encode(&mut self, mlp: &PackedMlp, samples: &[Sample], footprints: &[[f32; 4]]) {
        mlp.position.encode(samples, footprints, &mut self.encoded);
    }

    /// Runs the density layers on the first `n_rows` that were encoded.
    pub fn run_density(&mut self, mlp: &PackedMlp, n_rows: usize) {
        self.run_chain(&mlp.density, n_rows, None);
    }

    #[inline(always)]
    pub fn raw_density(&self, row: usize) -> f32 {
        self.output.line(row, 0).0[0]
    }

    /// Moves what the colour layers read of a sample to another row.
    #[inline(always)]
    pub fn move_row(&mut self, mlp: &PackedMlp, from: usize, to: usize) {
        self.hidden.move_row(from, to);
        if mlp.colour_reads_encoding {
            self.encoded.move_row(from, to);
        }
    }

    /// Computes the view term of each direction, which is given as a sample's mean, into its slot.
    pub fn set_view_terms(&mut self, mlp: &PackedMlp, directions: &[Sample], slots: &[u32]) {
        let Some((encoder, layer)) = &mlp.view_term else { return };
        let Self { hidden, directions: encoded, output, view_terms, n_slots, .. } = self;
        encoder.encode(directions, &[], encoded);
        layer.apply(Product { n_rows: directions.len(), hidden, encoded, row_bias: None, relu: false, output });
        let n_lines = view_terms.len() / *n_slots;
        for (row, &slot) in slots.iter().enumerate() {
            (0..n_lines).for_each(|line| view_terms[slot as usize * n_lines + line] = *output.line(row, line));
        }
    }

    /// Runs the colour layers after the density layers. `slots` has the slot of each row's view term.
    pub fn run_colour(&mut self, mlp: &PackedMlp, slots: &[u32]) {
        let n_lines = (self.view_terms.len() / self.n_slots) as u32;
        self.bias_offsets.clear();
        self.bias_offsets.extend(slots.iter().map(|slot| slot * n_lines));
        self.run_chain(&mlp.colour, slots.len(), mlp.view_term_enters);
    }

    #[inline(always)]
    pub fn raw_colour(&self, row: usize) -> [f32; 3] {
        self.output.line(row, 0).0.as_chunks().0[0]
    }

    fn run_chain(&mut self, chain: &[PackedLayer], n_rows: usize, view_term_enters: Option<usize>) {
        let Self { hidden, encoded, output, view_terms, bias_offsets, inputs, .. } = self;
        for (index, layer) in chain.iter().enumerate() {
            let row_bias =
                (view_term_enters == Some(index)).then_some(RowBias { lines: view_terms, offsets: bias_offsets });
            let relu = index + 1 < chain.len();
            layer.apply(Product { n_rows, hidden, encoded, row_bias, relu, output }, inputs);
            if relu {
                std::mem::swap(hidden, output);
            }
        }
    }
}
