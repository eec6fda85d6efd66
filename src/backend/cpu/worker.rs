//! One thread's work: it advances a patch of rays together, a block of samples at a time.

use std::time::Instant;

use bytemuck::Zeroable;

use super::empty_space::Crossing;
use super::encode::Encoder;
use super::grouping;
use super::integer::Inputs;
use super::layer::PackedLayer;
use super::mlp::{Activations, FloatLayer, LANES, Line, Product, RowBias, lines};
use super::network::PackedMlp;
use super::ray::{Found, LevelContext, Ray};
use super::resample::{resample, stratify};
use super::simd::dispatch;
use crate::backend::{Kernel, Narrowing, RaySum, Sample, SampleRange, Skipping, Stage, StageSeconds, ViewParams};
use crate::model::field::{Field, Mlp, Screen};
use crate::model::occupancy::OccupancyGrid;
use crate::model::{Clearance, Lattice, LevelPlan, Sampler};

/// This many samples go through all layers together. Their activations stay in the L2 cache.
pub(super) const BLOCK_ROWS: usize = 264;
/// A worker takes this many rays at once. A block has room for a sample of each.
pub(super) const PATCH_RAYS: usize = 256;

/// What all workers read.
pub(super) struct PackedField<'a> {
    pub field: &'a Field,
    pub kernel: Kernel,
    pub narrowing: Narrowing,
    /// These are the networks in f32, and in the kernel's narrow precision. Either is empty if the batch does not use it.
    pub in_f32: &'a [PackedMlp],
    pub narrow: &'a [PackedMlp],
    pub screens: &'a [Option<Screen>],
    pub grid: Option<&'a OccupancyGrid>,
    pub clearance: Option<&'a Clearance>,
}

/// The ray and the row of the block that a queued sample belongs to.
#[derive(Clone, Copy)]
struct QueuedSample {
    ray: u32,
    range: SampleRange,
    row: u32,
    weight: f32,
}

pub(super) struct Worker {
    rays: Vec<Ray>,
    live: Vec<u32>,
    /// These hold this level's `t`, the next level's `t` and this level's weights, with `n_edges` values for each ray.
    t: Vec<f32>,
    next_t: Vec<f32>,
    weights: Vec<f32>,
    n_edges: usize,
    view_terms: Vec<Line>,
    n_view_lines: usize,

    samples: Vec<Sample>,
    /// These are in the order of the rays, which the rows need not be.
    entries: Vec<QueuedSample>,
    /// Each sample with the index of its entry, while rows are given to them.
    sorted: Vec<(Sample, u32)>,
    bias_offsets: Vec<u32>,
    encoded: Activations,
    directions: Activations,
    /// These hold the last layer's input and its output.
    hidden: Activations,
    output: Activations,
    inputs: Inputs,

    /// The seconds so far and the end of the last stage, when profiling.
    pub profile: Option<(StageSeconds, Instant)>,
}

impl Worker {
    pub fn bytes_per_ray(field: &Field) -> usize {
        size_of::<Ray>() + 4 * (1 + 3 * field.max_edges() + field.last_mlp().n_view_terms())
    }

    pub fn block_bytes(field: &Field) -> usize {
        let activations: usize = Self::widths(field).iter().map(|&width| Activations::bytes(BLOCK_ROWS, width)).sum();
        activations
            + Inputs::bytes(Self::max_inputs(field))
            + BLOCK_ROWS * (size_of::<Sample>() + size_of::<QueuedSample>() + size_of::<(Sample, u32)>() + 4)
    }

    fn max_inputs(field: &Field) -> usize {
        field.max_of(Mlp::n_encoded).max(field.max_of(Mlp::max_width))
    }

    fn widths(field: &Field) -> [usize; 4] {
        let n_directions = field.last_mlp().view_term.as_ref().map_or(0, |term| term.layer.n_encoded);
        [field.max_of(Mlp::n_encoded), n_directions, field.max_of(Mlp::max_width), field.max_of(Mlp::max_width)]
    }

    pub fn new(field: &Field, n_rays: usize) -> Self {
        let (n_edges, n_view_lines) = (field.max_edges(), field.last_mlp().n_view_terms() / LANES);
        let [t, next_t, weights] = [(); 3].map(|()| vec![0.0; n_rays * n_edges]);
        let [encoded, directions, hidden, output] =
            Self::widths(field).map(|width| Activations::new(BLOCK_ROWS, width));
        Self {
            rays: Vec::with_capacity(n_rays),
            live: Vec::with_capacity(n_rays),
            t,
            next_t,
            weights,
            n_edges,
            view_terms: vec![Line::zeroed(); n_rays * n_view_lines],
            n_view_lines,
            samples: Vec::with_capacity(BLOCK_ROWS),
            entries: Vec::with_capacity(BLOCK_ROWS),
            sorted: Vec::with_capacity(BLOCK_ROWS),
            bias_offsets: Vec::with_capacity(BLOCK_ROWS),
            encoded,
            directions,
            hidden,
            output,
            inputs: Inputs::new(Self::max_inputs(field)),
            profile: None,
        }
    }

    pub fn trace(&mut self, packed: &PackedField<'_>, view: &ViewParams, pixels: &[[u32; 2]], sums: &mut [RaySum]) {
        if let Some((_, lap)) = &mut self.profile {
            *lap = Instant::now();
        }
        self.rays.clear();
        self.rays.extend(pixels.iter().map(|&pixel| Ray::new(view, packed.field, pixel)));
        let (field, hierarchy) = (packed.field, packed.field.sampler.hierarchy());
        if let Some(hierarchy) = hierarchy {
            stratify(hierarchy.spacing, view.near, view.far, &mut self.t[..field.levels[0].n_edges as usize]);
            (1..pixels.len()).for_each(|ray| self.t.copy_within(..self.n_edges, ray * self.n_edges));
        }
        self.lap(Stage::Rays);

        let (centre, extent) = OccupancyGrid::region(field);
        let grid = packed.grid.filter(|_| view.skipping.is_fast != 0).map(|grid| (grid, centre, extent.recip()));
        let none = Clearance::default();
        let clearance = packed.clearance.unwrap_or(&none);
        let lattice = field.sampler.steps().map(Lattice::of).unwrap_or_default();
        for (index, &level) in field.levels.iter().enumerate() {
            let screen = packed.screens[level.network].filter(|_| packed.narrowing == Narrowing::Screening);
            let context = LevelContext { field, level, skipping: view.skipping, screen, lattice, clearance, grid };
            self.weights.fill(0.0);
            self.rays.iter_mut().for_each(Ray::begin_level);
            self.live.extend(0..pixels.len() as u32);
            while self.round(&context, packed) {}
            if let Some((hierarchy, next)) = hierarchy.zip(field.levels.get(index + 1)) {
                for start in (0..pixels.len()).map(|ray| ray * self.n_edges) {
                    let t = &self.t[start..][..level.n_edges as usize];
                    let weights = &mut self.weights[start..][..level.n_samples as usize];
                    resample(hierarchy, t, weights, &mut self.next_t[start..][..next.n_edges as usize]);
                }
                std::mem::swap(&mut self.t, &mut self.next_t);
                self.lap(Stage::Resample);
            }
        }
        sums.iter_mut().zip(&self.rays).for_each(|(sum, ray)| *sum = ray.sum);
    }

    /// Takes at most [`BLOCK_ROWS`] samples.
    pub fn probe(&mut self, mlp: &PackedMlp, samples: &[Sample], raw: &mut [f32]) {
        self.samples.clear();
        self.samples.extend(samples);
        self.run_density(mlp, samples.len());
        raw.iter_mut().enumerate().for_each(|(row, raw)| *raw = self.output.line(row, 0).0[0]);
    }

    pub fn evaluate(&mut self, mlp: &PackedMlp, encoded: &[Vec<f32>], view_term: &[f32]) -> Vec<[f32; 4]> {
        self.encoded.set_width(encoded[0].len());
        for (row, features) in encoded.iter().enumerate() {
            lines(features).enumerate().for_each(|(index, line)| *self.encoded.line_mut(row, index) = line);
        }
        self.view_terms.iter_mut().zip(lines(view_term)).for_each(|(to, from)| *to = from);
        self.bias_offsets.clear();
        self.bias_offsets.resize(encoded.len(), 0);

        self.run_chain(&mlp.density, encoded.len(), None);
        let mut results: Vec<_> =
            (0..encoded.len()).map(|row| [self.output.line(row, 0).0[0], 0.0, 0.0, 0.0]).collect();
        if !mlp.colour.is_empty() {
            self.run_chain(&mlp.colour, encoded.len(), mlp.view_term_enters);
            (0..encoded.len()).for_each(|row| results[row][1..].copy_from_slice(&self.output.line(row, 0).0[..3]));
        }
        results
    }

    /// Returns false once no ray is live.
    fn round(&mut self, context: &LevelContext<'_>, packed: &PackedField<'_>) -> bool {
        let LevelPlan { network, is_last, .. } = context.level;
        let mlp = &if packed.narrowing.is_narrow_at(is_last) { packed.narrow } else { packed.in_f32 }[network];
        self.live.retain(|&ray| self.rays[ray as usize].begin_round(context));
        if let Sampler::Cascades { cascades, occupancy } = &context.field.sampler {
            let (clearance, rays, live) = (context.clearance, &mut self.rays[..], &self.live[..]);
            dispatch(packed.kernel, Crossing { cascades, occupancy, clearance, rays, live });
        }
        // Merging is decided round by round, so there the stride must not depend on the other rays.
        let stride = match BLOCK_ROWS / self.live.len().max(1) {
            _ if context.merges() => Skipping::STRIDE,
            // Where a ray may end early, a long stride would evaluate samples in vain.
            room if context.min_transmittance() > 0.0 => room.min(Skipping::STRIDE),
            room => room,
        };
        let mut next = 0;
        while next < self.live.len() {
            // With one loop for both, a sample would be returned through memory, which stalls the processor.
            next = match context.field.sampler.hierarchy() {
                Some(hierarchy) => self.march(next, stride, |ray, t| ray.march_level(context, hierarchy.footprint, t)),
                None => self.march(next, stride, |ray, _| ray.march_cells(context)),
            };
            if mlp.groups_samples || context.screen.is_some() {
                self.sort_samples(mlp.groups_samples);
            }
            self.lap(Stage::March);
            let screened = context.screen.map(|screen| self.screen(context, screen, &packed.narrow[network]));
            let n_rows = screened.unwrap_or(self.samples.len());
            self.run_density(mlp, n_rows);
            self.weigh(context, n_rows);
            if is_last && !self.entries.is_empty() {
                self.shade(context, mlp);
            }
        }
        !self.live.is_empty()
    }

    /// Fills a block from the live rays, starting at `next`. Returns where it stopped.
    fn march(&mut self, mut next: usize, stride: usize, find: impl Fn(&mut Ray, &[f32]) -> Found) -> usize {
        self.samples.clear();
        self.entries.clear();
        while next < self.live.len() && self.samples.len() + stride <= BLOCK_ROWS {
            let index = self.live[next];
            let (ray, t) = (&mut self.rays[index as usize], &self.t[index as usize * self.n_edges..]);
            for (range, sample) in std::iter::from_fn(|| find(ray, t)).take(stride) {
                self.entries.push(QueuedSample { ray: index, range, row: self.samples.len() as u32, weight: 0.0 });
                self.samples.push(sample);
            }
            next += 1;
        }
        next
    }

    fn sort_samples(&mut self, by_position: bool) {
        self.sorted.clear();
        self.sorted.extend(self.samples.iter().copied().zip(0..));
        if by_position {
            grouping::sort(&mut self.sorted, |(sample, _)| sample.mean.into());
        }
        self.assign_rows(0..self.sorted.len());
    }

    /// Gives the block's rows to the samples at these places in `sorted`.
    fn assign_rows(&mut self, places: impl Iterator<Item = usize>) {
        self.samples.clear();
        for (sample, entry) in places.map(|place| self.sorted[place]) {
            self.entries[entry as usize].row = self.samples.len() as u32;
            self.samples.push(sample);
        }
    }

    /// Evaluates the samples of the rays that are in empty space in the narrow precision, and moves those that are
    /// certainly empty to the end of the block. Returns the number of the others.
    fn screen(&mut self, context: &LevelContext<'_>, screen: Screen, narrow: &PackedMlp) -> usize {
        let (places, mut is_empty) = (0..self.sorted.len(), [false; BLOCK_ROWS]);
        for (is_empty, &(_, entry)) in is_empty.iter_mut().zip(&self.sorted) {
            *is_empty = self.rays[self.entries[entry as usize].ray as usize].is_in_empty_space;
        }
        self.assign_rows(places.clone().filter(|&place| is_empty[place]));
        self.run_density(narrow, self.samples.len());
        for ((row, sample), is_empty) in self.samples.iter().enumerate().zip(is_empty.iter_mut().filter(|it| **it)) {
            *is_empty = screen.is_empty(&context.field.activations, sample, self.output.line(row, 0).0[0]);
        }
        let [others, empty] = [false, true].map(|kind| places.clone().filter(move |&place| is_empty[place] == kind));
        self.assign_rows(others.clone().chain(empty));
        others.count()
    }

    /// Evaluates the first `n_rows` samples.
    fn run_density(&mut self, mlp: &PackedMlp, n_rows: usize) {
        if n_rows > 0 {
            mlp.position.encode(&self.samples[..n_rows], &mut self.encoded);
            self.lap(Stage::Encode);
            self.run_chain(&mlp.density, n_rows, None);
            self.lap(Stage::DensityMlp);
        }
    }

    /// Keeps only the entries that need a colour. The samples after the first `n_rows` are empty.
    fn weigh(&mut self, context: &LevelContext<'_>, n_rows: usize) {
        // In a loop without the rays' branches, the processor overlaps the exponentials of several samples.
        let mut densities = [(0.0, 1.0); BLOCK_ROWS];
        for (row, (sample, density)) in self.samples[..n_rows].iter().zip(&mut densities).enumerate() {
            let raw = self.output.line(row, 0).0[0];
            *density = (raw, context.survival(sample, raw));
        }
        if let Some(screen) = context.screen {
            for (ray, row) in self.entries.iter().map(|entry| (entry.ray as usize, entry.row as usize)) {
                self.rays[ray].is_in_empty_space =
                    row >= n_rows || screen.is_empty(&context.field.activations, &self.samples[row], densities[row].0);
            }
        }
        self.entries.retain_mut(|entry| {
            let (ray, row) = (entry.ray as usize, entry.row as usize);
            let weight = self.rays[ray].weigh(context, entry.range, &self.samples[row], densities[row]);
            entry.weight = weight.unwrap_or(0.0);
            self.weights[ray * self.n_edges + entry.range.first as usize] = entry.weight;
            weight.is_some()
        });
        self.lap(Stage::Weigh);
    }

    fn shade(&mut self, context: &LevelContext<'_>, mlp: &PackedMlp) {
        self.compact(mlp.colour_reads_encoding);
        if let Some((encoder, layer)) = &mlp.view_term {
            self.add_view_terms(encoder, layer);
        }
        self.run_chain(&mlp.colour, self.entries.len(), mlp.view_term_enters);
        self.lap(Stage::ColourMlp);
        for entry in &self.entries {
            let raw = &self.output.line(entry.row as usize, 0).0;
            self.rays[entry.ray as usize].composite(&context.field.activations, entry.weight, raw);
        }
        self.lap(Stage::Composite);
    }

    /// Moves the entries' rows to the front of the block, and keeps their order.
    fn compact(&mut self, with_encoding: bool) {
        let mut entry_of_row = [None; BLOCK_ROWS];
        (0u16..).zip(&self.entries).for_each(|(index, entry)| entry_of_row[entry.row as usize] = Some(index));
        for (to, index) in entry_of_row.into_iter().flatten().enumerate() {
            let from = std::mem::replace(&mut self.entries[usize::from(index)].row, to as u32) as usize;
            self.hidden.move_row(from, to);
            if with_encoding {
                self.encoded.move_row(from, to);
            }
        }
    }

    /// Computes the term of each ray that is shaded for the first time, and points every row at its own.
    fn add_view_terms(&mut self, encoder: &Encoder, layer: &FloatLayer) {
        let offset = |entry: &QueuedSample| entry.ray * self.n_view_lines as u32;
        self.samples.clear();
        self.bias_offsets.clear();
        for entry in &self.entries {
            let ray = &mut self.rays[entry.ray as usize];
            if !std::mem::replace(&mut ray.has_view_term, true) {
                self.samples.push(Sample { mean: ray.view_direction.into(), ..Sample::default() });
                self.bias_offsets.push(offset(entry));
            }
        }
        encoder.encode(&self.samples, &mut self.directions);
        let Self { hidden, directions: encoded, output, .. } = self;
        layer.apply(Product { n_rows: self.samples.len(), hidden, encoded, row_bias: None, relu: false, output });
        for (row, &offset) in self.bias_offsets.iter().enumerate() {
            (0..self.n_view_lines)
                .for_each(|line| self.view_terms[offset as usize + line] = *self.output.line(row, line));
        }
        self.bias_offsets.resize(self.entries.len(), 0);
        self.entries.iter().for_each(|entry| self.bias_offsets[entry.row as usize] = offset(entry));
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

    fn lap(&mut self, stage: Stage) {
        if let Some((seconds, lap)) = &mut self.profile {
            let before = std::mem::replace(lap, Instant::now());
            *seconds.entry(stage).or_default() += (*lap - before).as_secs_f64();
        }
    }
}
