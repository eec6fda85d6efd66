//! All of a field's parameters as one buffer with a table of offsets.

use half::f16;
use serde::Serialize;

use crate::model::field::Layer;

/// Uniform bindings must start on a multiple of this.
const TABLE_ALIGNMENT: usize = 256;

#[derive(Default)]
pub(super) struct Weights {
    pub bytes: Vec<u8>,
}

/// A layer's place in the buffer, in vectors of four of the type that each part is stored as.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Offsets {
    pub weights: u32,
    pub bias: u32,
    pub n_outputs: usize,
}

impl Weights {
    pub fn add_layer(&mut self, layer: &Layer, is_f16: bool) -> Offsets {
        let bias = self.add(bytemuck::cast_slice(&layer.bias), 16) / 16;
        let weights = if is_f16 {
            let halves: Vec<f16> = layer.weights.iter().map(|&weight| f16::from_f32(weight)).collect();
            // Cooperative loads want their start aligned to a tile's row.
            self.add(bytemuck::cast_slice(&halves), 32) / 8
        } else {
            self.add(bytemuck::cast_slice(&layer.weights), 16) / 16
        };
        Offsets { weights: weights as u32, bias: bias as u32, n_outputs: layer.n_outputs() }
    }

    /// Returns the byte offset to bind.
    pub fn add_table(&mut self, bytes: &[u8]) -> u64 {
        self.add(bytes, TABLE_ALIGNMENT) as u64
    }

    fn add(&mut self, bytes: &[u8], alignment: usize) -> usize {
        let start = self.bytes.len().next_multiple_of(alignment);
        self.bytes.resize(start, 0);
        self.bytes.extend(bytes);
        start
    }
}
