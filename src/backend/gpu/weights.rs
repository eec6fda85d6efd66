//! All of a field's parameters in one buffer, with a table of offsets. The `shuffle` kernel's layers are in a texture.

use std::collections::HashMap;

use half::f16;

use super::mlp::matrix_side;
use crate::backend::{Kernel, Precision};
use crate::model::field::Layer;
use crate::model::{Encoding, Grid, HashLevel, Projected};

/// Uniform bindings must start on a multiple of this.
const TABLE_ALIGNMENT: usize = 256;

#[derive(Default)]
pub(super) struct Weights {
    pub bytes: Vec<u8>,
    pub texels: Vec<f32>,
    /// The layers that have been added in f32, by their addresses. Two kernels may share one.
    in_f32: HashMap<usize, Offsets>,
}

/// A layer's place in the buffer, in vectors of four of the type that each part is stored as, or else in tiles.
#[derive(Clone, Copy, Default)]
pub(super) struct Offsets {
    pub weights: u32,
    pub bias: u32,
    pub n_outputs: usize,
}

impl Weights {
    pub fn add_layer(&mut self, layer: &Layer, kernel: Kernel) -> Offsets {
        let address = (kernel.precision() == Precision::F32).then(|| std::ptr::from_ref(layer).addr());
        let known = address.and_then(|address| self.in_f32.get(&address).copied());
        let offsets = known.unwrap_or_else(|| self.append_layer(layer, kernel));
        self.in_f32.extend(address.map(|address| (address, offsets)));
        offsets
    }

    fn append_layer(&mut self, layer: &Layer, kernel: Kernel) -> Offsets {
        if kernel == Kernel::Shuffle {
            let [bias, weights] = [&layer.bias, &layer.weights].map(|values| {
                self.texels.extend(values);
                ((self.texels.len() - values.len()) / 4) as u32
            });
            return Offsets { weights, bias, n_outputs: layer.n_outputs() };
        }
        let bias = self.add(bytemuck::cast_slice(&layer.bias), 16) / 16;
        let weights = if let Some(side) = matrix_side(kernel) {
            self.add_halves(&tile_by_tile(layer, side), side * side)
        } else if kernel.precision() == Precision::F16 {
            self.add_halves(&layer.weights, 4)
        } else {
            self.add(bytemuck::cast_slice(&layer.weights), 16) / 16
        };
        Offsets { weights: weights as u32, bias: bias as u32, n_outputs: layer.n_outputs() }
    }

    /// Returns the offset and the size to bind, in bytes.
    pub fn add_table(&mut self, entries: &[impl bytemuck::Pod]) -> (u64, u64) {
        (self.add(bytemuck::cast_slice(entries), TABLE_ALIGNMENT) as u64, size_of_val(entries) as u64)
    }

    /// Adds a grid's levels or the vectors of a basis, padded to the length of their uniform array.
    pub fn add_encoding(&mut self, encoding: &Encoding) -> (u64, u64) {
        match encoding {
            Encoding::Grid(grid) => self.add_table(&padded_levels(grid)),
            Encoding::Projected(Projected { basis, .. }) => {
                let vectors = basis.iter().map(|&[x, y, z]| [x, y, z, 0.0]);
                self.add_table(&Vec::from_iter(vectors.cycle().take(Projected::MAX_VECTORS)))
            }
            Encoding::Frequency(_) | Encoding::Harmonics => (0, 0),
        }
    }

    /// Returns the offset in elements of this many values.
    fn add_halves(&mut self, values: &[f32], per_element: usize) -> usize {
        let halves: Vec<f16> = values.iter().map(|&value| f16::from_f32(value)).collect();
        self.add(bytemuck::cast_slice(&halves), 2 * per_element) / (2 * per_element)
    }

    fn add(&mut self, bytes: &[u8], alignment: usize) -> usize {
        let start = self.bytes.len().next_multiple_of(alignment);
        self.bytes.resize(start, 0);
        self.bytes.extend(bytes);
        start
    }
}

/// The tiles are in row-major order. Within a tile, the weights of one output are consecutive.
fn tile_by_tile(layer: &Layer, side: usize) -> Vec<f32> {
    let width = layer.n_outputs();
    let weight = |index: usize| {
        let (tile, output, input) = (index / (side * side), index / side % side, index % side);
        layer.weights[(tile / (width / side) * side + input) * width + tile % (width / side) * side + output]
    };
    (0..layer.weights.len()).map(weight).collect()
}

/// A uniform array has a fixed length, so the levels are padded to the most that a grid may have.
pub(super) fn padded_levels(grid: &Grid) -> Vec<HashLevel> {
    grid.hash_levels().into_iter().cycle().take(Grid::MAX_LEVELS).collect()
}
