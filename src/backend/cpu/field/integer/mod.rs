//! A layer's product in 8-bit or 16-bit integers, for screening and fast sampling. Its inputs and outputs are f32.
//!
//! Each column of the weights has a scale of its own, and each sample is scaled by its own largest input. So no input
//! saturates, and no result depends on another sample. Sums of integers are exact, so every instruction set gives the
//! same bits.

mod inputs;
mod multiply;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(test)]
mod tests;
mod vectors;
#[cfg(target_arch = "x86_64")]
mod x86;

use bytemuck::{Zeroable, cast_slice_mut};

pub(crate) use self::inputs::Inputs;
use self::multiply::Job;
#[cfg(target_arch = "aarch64")]
pub(crate) use self::neon::method;
#[cfg(target_arch = "x86_64")]
pub(crate) use self::x86::method;
use super::mlp::{LANES, Line, Product, lines};
use crate::model::field::Layer;

/// A gain is this power of its weights' norm. Powers from 0.5 to 0.75 measure alike, and 0 is 4 dB worse.
const GAIN_EXPONENT: f32 = 0.625;

/// How one instruction set multiplies integers of one width.
#[derive(Clone, Copy)]
pub(crate) struct Method {
    /// A lane of 32 bits sums this many products at once: 4 in int8, or 2 in int16.
    depth: usize,
    /// The lanes of a vector.
    n_lanes: usize,
    /// This is added to each weight, for an instruction that takes only unsigned bytes.
    weight_offset: i32,
    run: fn(Job<'_>),
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) fn method(_: crate::backend::Kernel, _: crate::backend::Precision) -> Option<Method> {
    None
}

/// A layer whose inputs are either all hidden or all encoded. int8's inputs are unsigned, so it suits only hidden ones.
pub(crate) struct IntegerLayer {
    method: Method,
    reads_hidden: bool,
    /// Whether the sums are added to the output that is there, in place of a bias.
    adds_to_output: bool,
    /// The weights are `[panel][input][column]`, with the columns permuted so that x86's `unpack` returns them in order.
    weights: Vec<Line>,
    /// Each input is multiplied by its gain, and its weights are divided by it.
    gains: Vec<Line>,
    /// The value of one integer step of each column's weights.
    scales: Vec<Line>,
    bias: Vec<Line>,
}

impl IntegerLayer {
    pub fn bytes(layer: &Layer, method: Method) -> usize {
        Self::weight_bytes(layer, method) + 4 * (layer.n_inputs() + 2 * layer.n_outputs())
    }

    fn weight_bytes(layer: &Layer, method: Method) -> usize {
        layer.n_inputs() * layer.n_outputs().next_multiple_of(4 * LANES) * 4 / method.depth
    }

    pub fn new(layer: &Layer, method: Method, adds_to_output: bool) -> Self {
        let Method { depth, n_lanes, weight_offset, .. } = method;
        let panel_columns = LANES * depth;
        let gains = gains(layer);
        let scales = scales(layer, &gains, depth);
        let mut weights = vec![Line::zeroed(); Self::weight_bytes(layer, method) / size_of::<Line>()];
        for (input, (row, gain)) in layer.rows().zip(&gains).enumerate() {
            for (column, (weight, scale)) in row.iter().zip(&scales).enumerate() {
                let rounded = (weight / gain / scale).round() as i32 + weight_offset;
                // x86 interleaves within each 128 bits, which hold four columns of each of `depth` vectors.
                let (within, vector, lane) = (column % panel_columns, column / n_lanes % depth, column % n_lanes);
                let place = within - within % (depth * n_lanes) + (lane / 4 * depth + vector) * 4 + lane % 4;
                let index = (column / panel_columns * layer.n_inputs() + input) * panel_columns + place;
                match depth {
                    4 => cast_slice_mut(&mut weights)[index] = rounded as u8,
                    _ => cast_slice_mut(&mut weights)[index] = rounded as i16,
                }
            }
        }
        let [gains, scales, bias] = [&gains, &scales, &layer.bias].map(|values| lines(values).collect());
        Self { method, reads_hidden: layer.n_hidden > 0, adds_to_output, weights, gains, scales, bias }
    }

    pub fn apply(&self, product: Product<'_>, inputs: &mut Inputs) {
        product.output.set_width(self.bias.len() * LANES);
        (self.method.run)(Job { layer: self, product, inputs });
    }
}

/// An input in int16 takes only 14 bits with its sign, which leaves about 12 for a weight before a sum could overflow.
const fn max_input(depth: usize) -> i32 {
    if depth == 4 { 255 } else { 8191 }
}

/// An input with large weights gets a large gain, which gives finer steps both to that input and to the other weights.
fn gains(layer: &Layer) -> Vec<f32> {
    let norm = |row: &[f32]| row.iter().map(|&weight| f64::from(weight).powi(2)).sum::<f64>().sqrt();
    let largest = layer.rows().map(norm).fold(f64::MIN_POSITIVE, f64::max);
    layer.rows().map(|row| ((norm(row) / largest) as f32).max(1e-12).powf(GAIN_EXPONENT)).collect()
}

/// The finest scales at which every weight fits its type, and no inputs can make a sum overflow.
fn scales(layer: &Layer, gains: &[f32], depth: usize) -> Vec<f32> {
    let max_weight = if depth == 4 { 127.0 } else { 32767.0 };
    // Rounding adds less than one step to each weight.
    let max_total = (i32::MAX / max_input(depth)) as f32 - layer.n_inputs() as f32;
    let (mut largest, mut totals) = (vec![0.0f32; layer.n_outputs()], vec![0.0; layer.n_outputs()]);
    for (row, gain) in layer.rows().zip(gains) {
        for ((largest, total), weight) in largest.iter_mut().zip(&mut totals).zip(row) {
            (*largest, *total) = (largest.max(weight.abs() / gain), *total + weight.abs() / gain);
        }
    }
    let scale = |(largest, total): (f32, f32)| (largest / max_weight).max(total / max_total).max(f32::MIN_POSITIVE);
    largest.into_iter().zip(totals).map(scale).collect()
}
