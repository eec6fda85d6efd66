//! The MLP over one cache-sized block of samples, skipping zero activations.
//!
//! About three quarters of a trained NeRF's activations are zero, mostly the same ones in neighbouring samples. So
//! samples go in groups of six, each with a list of the inputs that are nonzero in any of them, and only those rows of
//! the weights are read. Adding zero changes no sum, so a sample's result does not depend on its group.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use glam::Vec4;
use pulp::{Simd, WithSimd};

use crate::backend::Kernel;
use crate::backend::cpu::simd::{add_products, at_least, dispatch};
use crate::model::field::{ALIGNMENT, Layer};

/// This many samples share each load of weights. With 4 vectors of outputs, their sums fill 24 of the 32 registers.
pub(crate) const GROUP: usize = 6;
pub(crate) const LANES: usize = ALIGNMENT;

/// For each mask of eight lanes, this lists the lanes that it holds.
pub(crate) static LANES_OF_MASK: [[u8; 8]; 256] = lanes_of_masks();

/// This is the same with 16 bits to a lane, four to a word. The compiler would widen the bytes one by one.
static WIDE_LANES_OF_MASK: [[u64; 2]; 256] = {
    let (mut table, mut entry) = ([[0; 2]; 256], 0);
    while entry < 8 * 256 {
        table[entry / 8][entry / 4 % 2] |= (LANES_OF_MASK[entry / 8][entry % 8] as u64) << (entry % 4 * 16);
        entry += 1;
    }
    table
};

/// For each mask of `N` lanes, lists the lanes that it holds. There are `2^N` masks.
pub(crate) const fn lanes_of_masks<const N: usize, const N_MASKS: usize>() -> [[u8; N]; N_MASKS] {
    let (mut table, mut entry) = ([[0; N]; N_MASKS], 0);
    while entry < N * N_MASKS {
        let (mask, lane) = (entry / N, entry % N);
        if mask >> lane & 1 == 1 {
            table[mask][(mask & ((1 << lane) - 1)).count_ones() as usize] = lane as u8;
        }
        entry += 1;
    }
    table
}

/// Sixteen features on one cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Line(pub [f32; LANES]);

pub(crate) fn lines(values: &[f32]) -> impl Iterator<Item = Line> {
    values.as_chunks().0.iter().map(|&line| Line(line))
}

/// Features of a block of samples, as `[group][line][sample]`.
pub(crate) struct ActivationRows {
    tiles: Vec<[Line; GROUP]>,
    n_lines: usize,
    /// For each group, the features that are nonzero in it.
    active: Vec<u16>,
    n_active: Vec<u16>,
}

impl ActivationRows {
    pub fn bytes(n_rows: usize, width: usize) -> usize {
        n_rows.div_ceil(GROUP) * (width * (4 * GROUP + 2) + 2)
    }

    pub fn new(n_rows: usize, width: usize) -> Self {
        let (n_groups, n_lines) = (n_rows.div_ceil(GROUP), width / LANES);
        let tiles = vec![Zeroable::zeroed(); n_groups * n_lines];
        Self { tiles, n_lines, active: vec![0; n_groups * width], n_active: vec![0; n_groups] }
    }

    /// Changes the layout, and so discards the contents.
    pub fn set_width(&mut self, width: usize) {
        self.n_lines = width / LANES;
    }

    #[inline(always)]
    pub fn line(&self, row: usize, line: usize) -> &Line {
        &self.tiles[row / GROUP * self.n_lines + line][row % GROUP]
    }

    #[inline(always)]
    pub fn line_mut(&mut self, row: usize, line: usize) -> &mut Line {
        &mut self.tiles[row / GROUP * self.n_lines + line][row % GROUP]
    }

    pub fn move_row(&mut self, from: usize, to: usize) {
        if from != to {
            (0..self.n_lines).for_each(|line| *self.line_mut(to, line) = *self.line(from, line));
        }
    }

    #[inline(always)]
    pub fn tiles(&self, group: usize) -> &[[Line; GROUP]] {
        &self.tiles[group * self.n_lines..][..self.n_lines]
    }

    #[inline(always)]
    pub fn tiles_mut(&mut self, group: usize) -> &mut [[Line; GROUP]] {
        &mut self.tiles[group * self.n_lines..][..self.n_lines]
    }

    /// Fills the rest of the last group with zeros.
    #[inline(always)]
    pub fn clear_after(&mut self, n_rows: usize) {
        if !n_rows.is_multiple_of(GROUP) {
            self.tiles_mut(n_rows / GROUP).iter_mut().for_each(|tile| tile[n_rows % GROUP..].fill(Line::zeroed()));
        }
    }

    #[inline(always)]
    fn list_active<S: Simd>(&mut self, simd: S, n_rows: usize) {
        self.clear_after(n_rows);
        let width = self.n_lines * LANES;
        for group in 0..n_rows.div_ceil(GROUP) {
            let list = &mut self.active[group * width..][..width];
            let mut count = 0;
            for (line, tile) in self.tiles[group * self.n_lines..][..self.n_lines].iter().enumerate() {
                let mut any = [tile[0]];
                for row in &tile[1..] {
                    for (any, &row) in cast_slice_mut(&mut any).iter_mut().zip(cast_slice(std::slice::from_ref(row))) {
                        *any = simd.or_f32s(*any, row);
                    }
                }
                for (half, [low, high]) in bytemuck::cast::<_, [[[f32; 4]; 2]; 2]>(any).into_iter().enumerate() {
                    let nonzero = |four| Vec4::from_array(four).cmpne(Vec4::ZERO).bitmask();
                    let (mask, first) = ((nonzero(low) | nonzero(high) << 4) as u8, (line * LANES + 8 * half) as u64);
                    let lanes = WIDE_LANES_OF_MASK[usize::from(mask)].map(|four| four | (first * 0x1_0001_0001_0001));
                    list[count..count + 8].copy_from_slice(&bytemuck::cast::<_, [u16; 8]>(lanes));
                    count += mask.count_ones() as usize;
                }
            }
            self.n_active[group] = count as u16;
        }
    }

    #[inline(always)]
    fn group(&self, group: usize) -> (&[[Line; GROUP]], &[u16]) {
        let active = &self.active[group * self.n_lines * LANES..][..self.n_active[group].into()];
        (self.tiles(group), active)
    }
}

/// A layer whose weights are cut into panels of columns, each contiguous, to stay in the L1 cache.
pub(crate) struct FloatLayer {
    kernel: Kernel,
    n_hidden: usize,
    n_inputs: usize,
    panel_lines: usize,
    /// Whether only the first four outputs have weights, as in the last layer of a chain.
    is_narrow: bool,
    weights: Vec<Line>,
    bias: Vec<Line>,
}

/// A bias for each sample, which replaces the layer's own.
#[derive(Clone, Copy)]
pub(crate) struct RowBias<'a> {
    pub lines: &'a [Line],
    /// The index in `lines` at which each row's bias starts.
    pub offsets: &'a [u32],
}

impl FloatLayer {
    pub fn bytes(layer: &Layer) -> usize {
        4 * (layer.weights.len() + layer.bias.len())
    }

    pub fn new(layer: &Layer, kernel: Kernel) -> Self {
        let panel_lines = if kernel == Kernel::Avx512 && layer.n_outputs().is_multiple_of(4 * LANES) { 4 } else { 1 };
        let mut weights = Vec::with_capacity(layer.weights.len() / LANES);
        for start in (0..layer.n_outputs()).step_by(panel_lines * LANES) {
            weights.extend(layer.rows().flat_map(|row| lines(&row[start..][..panel_lines * LANES])));
        }
        let bias = lines(&layer.bias).collect();
        let is_narrow = layer.n_outputs() == LANES && layer.rows().all(|row| row[4..] == [0.0; LANES - 4]);
        Self { kernel, n_hidden: layer.n_hidden, n_inputs: layer.n_inputs(), panel_lines, is_narrow, weights, bias }
    }

    pub fn apply(&self, product: Product<'_>) {
        dispatch(self.kernel, LayerJob(self, product));
    }
}

/// The operands of one layer.
pub(crate) struct Product<'a> {
    pub n_rows: usize,
    pub hidden: &'a mut ActivationRows,
    pub encoded: &'a mut ActivationRows,
    pub row_bias: Option<RowBias<'a>>,
    pub relu: bool,
    pub output: &'a mut ActivationRows,
}

struct LayerJob<'a>(&'a FloatLayer, Product<'a>);

impl WithSimd for LayerJob<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self(layer, product) = self;
        if layer.n_hidden > 0 {
            product.hidden.list_active(simd, product.n_rows);
        }
        if layer.n_inputs > layer.n_hidden {
            product.encoded.list_active(simd, product.n_rows);
        }
        product.output.set_width(layer.bias.len() * LANES);
        match layer.panel_lines * LANES / S::F32_LANES {
            1 => multiply::<S, 1, 1>(simd, layer, product),
            2 if layer.is_narrow => multiply::<S, 2, 1>(simd, layer, product),
            2 => multiply::<S, 2, 2>(simd, layer, product),
            4 if layer.is_narrow => multiply::<S, 4, 1>(simd, layer, product),
            4 => multiply::<S, 4, 4>(simd, layer, product),
            _ => multiply::<S, LANES, LANES>(simd, layer, product),
        }
    }
}

/// `V` is the number of vectors across a panel, and the first `USED` of them have weights.
#[inline(always)]
fn multiply<S: Simd, const V: usize, const USED: usize>(simd: S, layer: &FloatLayer, product: Product<'_>) {
    let Product { n_rows, hidden, encoded, row_bias, relu, output } = product;
    let per_line = LANES / S::F32_LANES;
    let floor = simd.splat_f32s(if relu { 0.0 } else { f32::NEG_INFINITY });
    for (index, panel) in layer.weights.chunks_exact(layer.n_inputs * layer.panel_lines).enumerate() {
        let first_line = index * layer.panel_lines;
        let (hidden_rows, encoded_rows) = cast_slice::<Line, [S::f32s; V]>(panel).split_at(layer.n_hidden);
        for group in 0..n_rows.div_ceil(GROUP) {
            let mut sums = [[floor; V]; GROUP];
            for (sample, sums) in sums.iter_mut().enumerate() {
                let bias = match row_bias {
                    Some(bias) => &bias.lines[bias.offsets[(group * GROUP + sample).min(n_rows - 1)] as usize..],
                    None => &layer.bias,
                };
                *sums = cast_slice(&bias[first_line..][..layer.panel_lines])[0];
            }
            if !hidden_rows.is_empty() {
                accumulate::<S, V, USED>(simd, &mut sums, hidden.group(group), hidden_rows);
            }
            if !encoded_rows.is_empty() {
                accumulate::<S, V, USED>(simd, &mut sums, encoded.group(group), encoded_rows);
            }
            let tiles = &mut output.tiles[group * output.n_lines + first_line..][..V.div_ceil(per_line)];
            for (sample, sums) in sums.iter().enumerate() {
                for (vector, &sum) in sums.iter().enumerate() {
                    let line: &mut [S::f32s] =
                        cast_slice_mut(std::slice::from_mut(&mut tiles[vector / per_line][sample]));
                    line[vector % per_line] = at_least(simd, sum, floor);
                }
            }
        }
    }
}

#[inline(always)]
fn accumulate<S: Simd, const V: usize, const USED: usize>(
    simd: S,
    sums: &mut [[S::f32s; V]; GROUP],
    (tiles, active): (&[[Line; GROUP]], &[u16]),
    rows: &[[S::f32s; V]],
) {
    // An encoding is seldom zero anywhere, and its loop needs no list.
    if active.len() == rows.len() {
        for (tile, rows) in tiles.iter().zip(rows.as_chunks::<LANES>().0) {
            for (lane, weights) in rows.iter().enumerate() {
                add_products::<S, GROUP, V, USED>(simd, sums, |sample| tile[sample].0[lane], *weights);
            }
        }
        return;
    }
    for &input in active {
        let (input, tile) = (usize::from(input), &tiles[usize::from(input) / LANES]);
        add_products::<S, GROUP, V, USED>(simd, sums, |sample| tile[sample].0[input % LANES], rows[input]);
    }
}
