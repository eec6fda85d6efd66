//! All of a field's parameters in one buffer, with a table of offsets.

use half::f16;

use crate::backend::Precision;
use crate::model::field::Layer;
use crate::model::{Grid, HashLevel};

/// Uniform bindings must start on a multiple of this.
const TABLE_ALIGNMENT: usize = 256;

#[derive(Default)]
pub(super) struct Weights {
    pub bytes: Vec<u8>,
}

/// A layer's place in the buffer, in vectors of four of the type that each part is stored as.
#[derive(Clone, Copy, Default)]
pub(super) struct Offsets {
    pub weights: u32,
    pub bias: u32,
    pub n_outputs: usize,
}

impl Weights {
    pub fn add_layer(&mut self, layer: &Layer, precision: Precision) -> Offsets {
        let bias = self.add(bytemuck::cast_slice(&layer.bias), 16) / 16;
        let weights = if precision == Precision::F16 {
            let halves: Vec<f16> = layer.weights.iter().map(|&weight| f16::from_f32(weight)).collect();
            // Cooperative loads want their start aligned to a tile's row.
            self.add(bytemuck::cast_slice(&halves), 32) / 8
        } else {
            self.add(bytemuck::cast_slice(&layer.weights), 16) / 16
        };
        Offsets { weights: weights as u32, bias: bias as u32, n_outputs: layer.n_outputs() }
    }

    /// Returns the offset and the size to bind, in bytes.
    pub fn add_table(&mut self, entries: &[impl bytemuck::Pod]) -> (u64, u64) {
        (self.add(bytemuck::cast_slice(entries), TABLE_ALIGNMENT) as u64, size_of_val(entries) as u64)
    }

    fn add(&mut self, bytes: &[u8], alignment: usize) -> usize {
        let start = self.bytes.len().next_multiple_of(alignment);
        self.bytes.resize(start, 0);
        self.bytes.extend(bytes);
        start
    }
}

/// A uniform array has a fixed length, so the levels are padded to the most that a grid may have.
pub(super) fn padded_levels(grid: &Grid) -> Vec<HashLevel> {
    grid.hash_levels().into_iter().cycle().take(Grid::MAX_LEVELS).collect()
}
