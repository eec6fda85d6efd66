//! The wavefront's buffers and its stages in order, as lists of dispatches.

use minijinja::value::Serde;
use minijinja::{Value, context};

use super::buffers::Buffers;
use super::context::BufferBinding::{self, Read, Uniform, UniformAt, Write};
use super::context::Program;
use super::layout::{ColourSample, Counts, DeviceRay};
use super::mlp::{Chain, DispatchShape, Networks};
use super::{Gpu, shader};
use crate::backend::{RaySum, Sample, SampleRange, Skipping, Stage, ViewParams, lookups};
use crate::error::Result;
use crate::memory::{Allocation, Demand, Use};
use crate::model::field::{ALIGNMENT, Features, Field, Level, ResolvedSettings};
use crate::model::occupancy;
use crate::model::{Encoding, Method, N_HARMONICS};

pub(super) const STRIDE: usize = Skipping::STRIDE;
/// The queue has room for a multiple of this many samples, and so always for the known-answer check.
const QUEUE_STEP: usize = 32;
/// Of every stage but the MLP.
const WORKGROUP: usize = 64;
/// Weights and the grid go up in pieces of at least this size.
const UPLOAD_PIECE: usize = 32 << 10;
pub(super) const MAX_TIMESTAMPS: u32 = 32;
const T: [&str; 2] = ["t", "next t"];

pub(super) fn demand(field: &Field, networks: &[Networks], weight_bytes: usize, with_grid: bool) -> Demand {
    let per_ray = |name, bytes| Allocation::per_item(name, Use::Scratch, bytes);
    let per_sample = |name, bytes: usize| per_ray(name, STRIDE * bytes).in_steps_of(QUEUE_STEP / STRIDE);
    let staging = |allocation| Allocation { purpose: Use::Staging, ..allocation };
    let shapes: Vec<DispatchShape> = networks.iter().flat_map(dispatch_shapes).collect();
    let row_vectors = networks.iter().map(|networks| networks.row_vectors).max().unwrap_or(0);
    let [table, grid] = lookups(field, with_grid);
    let allocations = vec![
        Allocation::fixed("weights", Use::Weights, weight_bytes),
        table,
        grid,
        Allocation::fixed("view", Use::Scratch, size_of::<ViewParams>()),
        Allocation::fixed("counts", Use::Scratch, size_of::<Counts>()),
        Allocation::fixed("dispatches", Use::Scratch, 16 * shapes.len()),
        Allocation::fixed("timestamps", Use::Scratch, 8 * MAX_TIMESTAMPS as usize),
        per_ray("pixels", size_of::<[u32; 2]>()),
        per_ray("rays", size_of::<DeviceRay>()),
        per_ray("sums", size_of::<RaySum>()),
        per_ray("view terms", 4 * field.last_mlp().n_view_terms()),
        per_ray(T[0], 4 * field.max_edges()),
        per_ray(T[1], 4 * field.max_edges()),
        per_ray("sample weights", 4 * field.settings.samples as usize),
        per_sample("samples", size_of::<Sample>()),
        per_sample("sample runs", size_of::<SampleRange>()),
        per_sample("shades", size_of::<ColourSample>()),
        per_sample("activations", 16 * row_vectors),
        // The first pair also carries the weights, the grid's probes and the known answers.
        staging(per_sample("first upload", size_of::<Sample>()).plus(UPLOAD_PIECE)),
        staging(per_ray("first download", size_of::<RaySum>()).plus(16 * QUEUE_STEP)),
        staging(per_ray("second upload", size_of::<[u32; 2]>()).plus(size_of::<ViewParams>())),
        staging(per_ray("second download", size_of::<RaySum>())),
    ];
    let fewest_rows = shapes.iter().fold(WORKGROUP, |fewest, shape| fewest.min(shape.rows));
    Demand {
        allocations,
        items_per_workgroup: (fewest_rows / STRIDE) as u64,
        flops_per_item: (STRIDE * field.flops_per_sample()) as u64,
    }
}

/// The first is for the stages in which a thread owns a sample.
fn dispatch_shapes(networks: &Networks) -> Vec<DispatchShape> {
    let mut shapes = vec![DispatchShape { rows: WORKGROUP, columns: 1 }];
    for launch in networks.launches() {
        if !shapes.contains(&launch.shape) {
            shapes.push(launch.shape);
        }
    }
    shapes
}

#[derive(Clone, Copy)]
enum Size {
    One,
    Rays,
    /// Read from this entry of the buffer that `schedule.wgsl` fills.
    Queue(usize),
}

#[derive(Clone)]
pub(super) struct Step {
    pub stage: Stage,
    program: Program,
    size: Size,
}

impl Step {
    pub fn record(&self, pass: &mut wgpu::ComputePass<'_>, buffers: &Buffers, n_rays: usize) {
        self.program.bind(pass);
        match self.size {
            Size::One => pass.dispatch_workgroups(1, 1, 1),
            Size::Rays => pass.dispatch_workgroups(n_rays.div_ceil(WORKGROUP) as u32, 1, 1),
            Size::Queue(entry) => pass.dispatch_workgroups_indirect(&buffers["dispatches"], 16 * entry as u64),
        }
    }
}

pub(super) struct LevelSteps {
    /// Places the level's samples.
    pub prepare: Step,
    pub round: Vec<Step>,
    /// Enough for a ray that skips nothing.
    pub n_rounds: usize,
}

pub(super) struct Wavefront {
    pub levels: Vec<LevelSteps>,
    /// For each network, from queued samples to their raw densities in the buffer "sample runs".
    pub probes: Vec<Vec<Step>>,
    /// Each network's density chain and then the colour chain, with where each leaves its result.
    pub chains: Vec<(Vec<Step>, usize)>,
    pub row_vectors: usize,
}

impl Wavefront {
    pub fn new(gpu: &Gpu, field: &Field, networks: &Networks, buffers: &Buffers) -> Result<Self> {
        let shapes = dispatch_shapes(networks);
        let last = field.last_mlp();
        let shared = context! {
            settings => Serde(&field.settings),
            is_nerf => field.settings.method == Method::Nerf,
            row_vectors => networks.row_vectors,
            colour_at => networks.colour.result_at,
            view_term => Serde(networks.view_term),
            direction_encoding => last.view_term.as_ref().map(|(encoding, _)| describe(encoding)),
            position_encoding => describe(&last.position),
            hash => field.hash_model().map(|model| shader::describe_hash(&model.grid, &model.cascades)),
            max_exponent => ResolvedSettings::MAX_EXPONENT,
            dispatches => Serde(&shapes),
            grid => context! { cells => occupancy::CELLS, block_side => occupancy::BLOCK_SIDE, table_words => occupancy::TABLE_WORDS, n_words => occupancy::N_WORDS },
            skipping => context! {
                stride => STRIDE,
                scout_spans => Skipping::SCOUT_SPANS,
                crowded_spans => Skipping::CROWDED_SPANS,
                max_retreats => Skipping::MAX_RETREATS,
            },
        };
        let builder = Builder { gpu, networks, buffers, shapes, shared, is_hash_grid: field.hash_model().is_some() };

        let mut chains = Vec::new();
        for chain in &networks.density {
            chains.push((builder.chain(chain, Stage::DensityMlp)?, chain.result_at));
        }
        chains.push((builder.chain(&networks.colour, Stage::ColourMlp)?, networks.colour.result_at));
        let levels =
            field.levels().enumerate().map(|(index, level)| builder.level(index, level)).collect::<Result<_>>()?;
        let probes = networks.density.iter().map(|chain| builder.probe(chain)).collect::<Result<_>>()?;
        Ok(Self { levels, probes, chains, row_vectors: networks.row_vectors })
    }
}

fn describe(features: &Features) -> Value {
    let sized = |n_features: usize| context! { n_features, n_vectors => n_features.next_multiple_of(ALIGNMENT) / 4 };
    match features {
        Features::Octaves(encoding @ Encoding { identity, min_octave, n_octaves }) => {
            context! { identity, min_octave, n_octaves, ..sized(encoding.n_features()) }
        }
        Features::HashGrid(model) => sized(model.grid.n_features()),
        Features::Harmonics => sized(N_HARMONICS),
    }
}

struct Builder<'a> {
    gpu: &'a Gpu,
    networks: &'a Networks,
    buffers: &'a Buffers,
    shapes: Vec<DispatchShape>,
    shared: Value,
    is_hash_grid: bool,
}

impl Builder<'_> {
    fn level(&self, index: usize, level: Level) -> Result<LevelSteps> {
        let b = self.buffers;
        let (view, rays, sums, counts) = (Uniform(&b["view"]), &b["rays"], Write(&b["sums"]), Write(&b["counts"]));
        let (t, activations) = (&b[T[index % 2]], Read(&b["activations"]));
        let density = &self.networks.density[level.mlp];
        let about = context! { density_at => density.result_at, level => Serde(level) };
        let per_ray = |stage, shader, bindings: &[BufferBinding<'_>]| {
            self.step(stage, shader, Size::Rays, about.clone(), bindings)
        };

        let prepare = if index == 0 {
            let bindings =
                [view, Read(&b["pixels"]), Write(rays), sums, Write(t), Read(&b["weights"]), Write(&b["view terms"])];
            per_ray(Stage::Rays, "rays.wgsl", &bindings)?
        } else {
            let bindings = [view, Write(rays), Read(&b[T[1 - index % 2]]), Write(&b["sample weights"]), Write(t)];
            per_ray(Stage::Resample, "resample.wgsl", &bindings)?
        };

        let (grid, samples) = (Read(&b["grid"]), Write(&b["samples"]));
        let mut round = vec![if self.is_hash_grid {
            per_ray(Stage::March, "hash/march.wgsl", &[view, Write(rays), grid, counts, samples])?
        } else {
            let bindings = [view, Write(rays), Read(t), grid, counts, samples, Write(&b["sample runs"])];
            per_ray(Stage::March, "march.wgsl", &bindings)?
        }];
        round.extend(self.densities(density)?);
        let results = Write(&b[if level.is_last { "shades" } else { "sample weights" }]);
        let bindings =
            [view, Write(rays), sums, Read(&b["samples"]), activations, Read(&b["sample runs"]), counts, results];
        round.push(per_ray(Stage::Weigh, "weigh.wgsl", &bindings)?);
        if level.is_last {
            round.extend(self.chain(&self.networks.colour, Stage::ColourMlp)?);
            round.push(per_ray(
                Stage::Composite,
                "composite.wgsl",
                &[view, Read(rays), sums, Read(&b["shades"]), activations],
            )?);
        }
        let n_retreats = if level.is_last { Skipping::MAX_RETREATS as usize } else { 0 };
        Ok(LevelSteps { prepare, round, n_rounds: (level.n_samples as usize).div_ceil(STRIDE) + n_retreats })
    }

    fn probe(&self, density: &Chain) -> Result<Vec<Step>> {
        let b = self.buffers;
        let bindings = [Write(&b["counts"]), Read(&b["activations"]), Write(&b["sample runs"])];
        let mut steps = self.densities(density)?;
        steps.push(self.step(
            Stage::Weigh,
            "probe.wgsl",
            Size::Queue(0),
            context! { density_at => density.result_at },
            &bindings,
        )?);
        Ok(steps)
    }

    /// The density chain, with the samples' encoding after its scheduling.
    fn densities(&self, chain: &Chain) -> Result<Vec<Step>> {
        let b = self.buffers;
        let mut steps = self.chain(chain, Stage::DensityMlp)?;
        let bindings = [Write(&b["counts"]), Read(&b["samples"]), Write(&b["activations"]), Read(&b["table"])];
        let shader = if self.is_hash_grid { "hash/encode.wgsl" } else { "encode.wgsl" };
        steps[0].stage = Stage::Encode;
        steps.insert(1, self.step(Stage::Encode, shader, Size::Queue(0), context! {}, &bindings)?);
        Ok(steps)
    }

    /// Closes the queue, then runs the layers over it.
    fn chain(&self, chain: &Chain, stage: Stage) -> Result<Vec<Step>> {
        let b = self.buffers;
        let (counts, weights) = (Write(&b["counts"]), &b["weights"]);
        let mut steps =
            vec![self.step(stage, "schedule.wgsl", Size::One, context! {}, &[counts, Write(&b["dispatches"])])?];
        for launch in &chain.launches {
            let places = UniformAt(weights, launch.places.0, launch.places.1);
            let bindings = [
                counts,
                Read(&b["shades"]),
                Read(&b["view terms"]),
                Write(&b["activations"]),
                Read(weights),
                Read(weights),
                places,
            ];
            let size = Size::Queue(self.shapes.iter().take_while(|&&shape| shape != launch.shape).count());
            steps.push(self.step(stage, launch.shader, size, launch.context.clone(), &bindings)?);
        }
        Ok(steps)
    }

    fn step(
        &self,
        stage: Stage,
        shader: &'static str,
        size: Size,
        about: Value,
        bindings: &[BufferBinding<'_>],
    ) -> Result<Step> {
        let program = self.gpu.program(shader, "main", context! { ..about, ..self.shared.clone() }, bindings)?;
        Ok(Step { stage, program, size })
    }
}
