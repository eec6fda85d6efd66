use std::array::from_fn;

use bytemuck::cast;

use super::inputs::N_LISTS;
use super::vectors::Vectors;
use super::*;
use crate::backend::cpu::field::mlp::{ActivationRows, GROUP, RowBias};
use crate::backend::{Kernel, Precision};
use crate::random::Random;

/// MinGW's `f32::mul_add` rounds its product, which is exact in f64.
fn fma(a: f32, b: f32, c: f32) -> f32 {
    (f64::from(a) * f64::from(b) + f64::from(c)) as f32
}

/// A plain model of vectors of `N` lanes.
#[derive(Clone, Copy)]
struct Plain<const N: usize>;

impl<const N: usize> Plain<N> {
    fn zip(size: usize, sources: [[u32; N]; 2]) -> [[u32; N]; 2] {
        let mut halves = [[0; N]; 2];
        for (half, vector) in halves.iter_mut().enumerate() {
            for (at, byte) in cast_slice_mut::<u32, u8>(vector).iter_mut().enumerate() {
                let (source, element) = (bytemuck::cast_slice(&sources[at / size % 2]), at % 16 / size / 2);
                *byte = source[at / 16 * 16 + 8 * half + element * size + at % size];
            }
        }
        halves
    }

    /// Models `vpdpbusd` or `udot`, according to how `weight` reads a byte.
    fn dot(weight: fn(u8) -> i32) -> impl Fn([u32; N], [u32; N], [u32; N]) -> [u32; N] {
        move |sums, inputs, weights| {
            from_fn(|lane| {
                let pairs = inputs[lane].to_le_bytes().into_iter().zip(weights[lane].to_le_bytes());
                sums[lane].wrapping_add_signed(pairs.map(|(a, b)| i32::from(a) * weight(b)).sum())
            })
        }
    }

    /// Models `vpdpwssd`, which is also `vpmaddwd` and an addition.
    fn dot_words(sums: [u32; N], inputs: [u32; N], weights: [u32; N]) -> [u32; N] {
        from_fn(|lane| {
            let [a, b] = [inputs, weights].map(|it| cast::<u32, [i16; 2]>(it[lane]).map(i32::from));
            sums[lane].wrapping_add_signed(a[0] * b[0] + a[1] * b[1])
        })
    }
}

impl<const N: usize> Vectors for Plain<N> {
    type Vector = [u32; N];

    fn splat(self, bits: u32) -> [u32; N] {
        [bits; N]
    }

    fn add(self, a: [u32; N], b: [u32; N]) -> [u32; N] {
        from_fn(|lane| a[lane].wrapping_add(b[lane]))
    }

    fn and(self, a: [u32; N], b: [u32; N]) -> [u32; N] {
        from_fn(|lane| a[lane] & b[lane])
    }

    fn or(self, a: [u32; N], b: [u32; N]) -> [u32; N] {
        from_fn(|lane| a[lane] | b[lane])
    }

    fn shift_left(self, vector: [u32; N], n_bits: u32) -> [u32; N] {
        vector.map(|lane| lane << n_bits)
    }

    fn multiply_floats(self, a: [u32; N], b: [u32; N]) -> [u32; N] {
        from_fn(|lane| (f32::from_bits(a[lane]) * f32::from_bits(b[lane])).to_bits())
    }

    fn max(self, a: [u32; N], b: [u32; N]) -> [u32; N] {
        from_fn(|lane| a[lane].max(b[lane]))
    }

    fn max_of_lanes(self, vector: [u32; N]) -> u32 {
        vector.into_iter().max().unwrap()
    }

    fn round(self, floats: [u32; N]) -> [u32; N] {
        floats.map(|bits| f32::from_bits(bits).round_ties_even() as i32 as u32)
    }

    fn nonzero(self, vector: [u32; N]) -> u32 {
        (0..N).map(|lane| u32::from(vector[lane] != 0) << lane).sum()
    }

    fn compress(self, mask: u32, vector: [u32; N]) -> [u32; N] {
        let mut kept = (0..N).filter(|lane| mask >> lane & 1 == 1);
        from_fn(|_| kept.next().map_or(u32::MAX, |lane| vector[lane]))
    }

    fn lanes_of(self, mask: u32) -> [u32; N] {
        self.compress(mask, from_fn(|lane| lane as u32))
    }

    fn shuffle_bytes(self, vector: [u32; N], from: [u8; 16]) -> [u32; N] {
        let bytes: &[u8] = bytemuck::cast_slice(&vector);
        from_fn(|lane| u32::from_le_bytes(from_fn(|at| bytes[lane / 4 * 16 + usize::from(from[lane % 4 * 4 + at])])))
    }

    fn zip_bytes(self, a: [u32; N], b: [u32; N]) -> [[u32; N]; 2] {
        Self::zip(1, [a, b])
    }

    fn zip_words(self, a: [u32; N], b: [u32; N]) -> [[u32; N]; 2] {
        Self::zip(2, [a, b])
    }

    fn rescale(self, sums: [u32; N], scales: [u32; N], step: f32, start: [u32; N], floor: f32) -> [u32; N] {
        from_fn(|lane| {
            let value = fma(sums[lane] as i32 as f32, f32::from_bits(scales[lane]) * step, f32::from_bits(start[lane]));
            if value < floor { floor } else { value }.to_bits()
        })
    }
}

/// Every method that this processor has, and a model of every one that any processor has.
fn methods() -> Vec<Method> {
    let model = |depth, n_lanes, weight_offset, run| Method { depth, n_lanes, weight_offset, run };
    let models = [
        model(4, 16, 0, |job| job.run::<_, 4, 1, 4>(Plain::<16>, Plain::dot(|byte| (byte as i8).into()))),
        model(4, 8, 0, |job| job.run::<_, 4, 1, 2>(Plain::<8>, Plain::dot(|byte| (byte as i8).into()))),
        model(4, 4, 128, |job| job.run::<_, 4, 1, 4>(Plain::<4>, Plain::dot(i32::from))),
        model(2, 16, 0, |job| job.run::<_, 2, 2, 4>(Plain::<16>, Plain::dot_words)),
        model(2, 8, 0, |job| job.run::<_, 2, 1, 2>(Plain::<8>, Plain::dot_words)),
    ];
    let own =
        [Kernel::Avx512, Kernel::Avx2, Kernel::Neon].map(|it| [Precision::I8, Precision::I16].map(|p| method(it, p)));
    own.into_iter().flatten().flatten().chain(models).collect()
}

fn apply(layer: &Layer, method: Method, rows: &[Vec<f32>], row_bias: Option<RowBias<'_>>) -> Vec<Vec<f32>> {
    let [mut hidden, mut encoded, mut output] =
        [layer.n_hidden, 0, layer.n_outputs()].map(|width| ActivationRows::new(rows.len(), width));
    for (row, inputs) in rows.iter().enumerate() {
        lines(inputs).enumerate().for_each(|(index, line)| *hidden.line_mut(row, index) = line);
    }
    let (hidden, encoded, n_rows) = (&mut hidden, &mut encoded, rows.len());
    let product = Product { n_rows, hidden, encoded, row_bias, relu: true, output: &mut output };
    IntegerLayer::new(layer, method, false).apply(product, &mut Inputs::new(layer.n_hidden));
    (0..n_rows).map(|row| (0..layer.n_outputs() / LANES).flat_map(|line| output.line(row, line).0).collect()).collect()
}

/// The same rounding for one sample alone, with sums that cannot overflow.
fn naive(layer: &Layer, depth: usize, inputs: &[f32]) -> Vec<f32> {
    let gains = gains(layer);
    let inputs = Vec::from_iter(inputs.iter().zip(&gains).map(|(input, gain)| input * gain));
    let step = inputs.iter().fold(1e-20, |most, it| it.abs().max(most)) / if depth == 4 { 255.0 } else { 8191.0 };
    let output = |(column, scale): (usize, &f32)| {
        let product = |((input, row), gain): ((&f32, &[f32]), &f32)| {
            (input * step.recip()).round_ties_even() as i64 * (row[column] / gain / scale).round() as i64
        };
        let sum: i64 = inputs.iter().zip(layer.rows()).zip(&gains).map(product).sum();
        fma(sum as f32, scale * step, layer.bias[column]).max(0.0)
    };
    scales(layer, &gains, depth).iter().enumerate().map(output).collect()
}

fn random_layer(random: &mut Random, n_hidden: usize, n_outputs: usize) -> Layer {
    Layer { n_hidden, n_encoded: 0, weights: random.signed(n_hidden * n_outputs), bias: random.signed(n_outputs) }
}

#[test]
fn every_instruction_set_gives_the_bits_of_the_naive_integer_product() {
    let mut random = Random::new(1);
    for (method, [n_hidden, n_outputs]) in
        methods().into_iter().flat_map(|it| [[16, 16], [80, 144]].map(|size| (it, size)))
    {
        let layer = random_layer(&mut random, n_hidden, n_outputs);
        // Dense groups fill the lists to their capacity. Two sparse ones follow, and one of two rows of zeros.
        let sign = |x: f32| if method.depth == 4 { x.abs() } else { x };
        let mut row = |least: f32| {
            Vec::from_iter(random.signed(n_hidden).iter().map(|&x| if x.abs() < least { 0.0 } else { sign(x) }))
        };
        let least = |index: usize| [0.0, 0.9, 0.8, 2.0][(index / GROUP).saturating_sub(N_LISTS - 1)];
        let rows = Vec::from_iter((0..(N_LISTS + 2) * GROUP + 2).map(|index| row(least(index))));
        for (inputs, got) in rows.iter().zip(apply(&layer, method, &rows, None)) {
            assert_eq!(got, naive(&layer, method.depth, inputs), "{} x {}", method.n_lanes, method.depth);
        }
    }
}

#[test]
fn a_row_starts_from_its_own_bias() {
    let mut random = Random::new(2);
    let (layer, biases) = (random_layer(&mut random, 16, 32), [(); 3].map(|()| random.signed(32)));
    let rows = Vec::from_iter((0..8).map(|_| Vec::from_iter(random.signed(16).into_iter().map(f32::abs))));
    let (lines, chosen) = (Vec::from_iter(lines(&biases.concat())), [2, 0, 1, 1, 0, 2, 2, 1]);
    for method in methods() {
        let outputs = apply(&layer, method, &rows, Some(RowBias { lines: &lines, offsets: &chosen.map(|it| 2 * it) }));
        for ((inputs, got), chosen) in rows.iter().zip(outputs).zip(chosen) {
            let own = Layer { bias: biases[chosen as usize].clone(), ..layer.clone() };
            assert_eq!(got, naive(&own, method.depth, inputs), "{} x {}", method.n_lanes, method.depth);
        }
    }
}

#[test]
fn the_largest_sum_does_not_overflow_and_an_input_that_is_not_finite_shows() {
    let layer = Layer { n_hidden: 1024, n_encoded: 0, weights: vec![3.0; 1024 * 16], bias: vec![0.0; 16] };
    for method in methods() {
        let rows = [2.0, f32::INFINITY, f32::NAN].map(|last| [vec![2.0; 1023], vec![last]].concat());
        let outputs = apply(&layer, method, &rows, None);
        assert!(outputs[0].iter().all(|sum| (sum / 6144.0 - 1.0).abs() < 4e-3), "{:?}", outputs[0]);
        assert!(outputs[1..].concat().iter().all(|sum| !sum.is_finite()), "{outputs:?}");
    }
}
