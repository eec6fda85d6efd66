//! The stages that a batch of rays goes through, as lists of compiled dispatches.

use super::buffers::Buffers;
use super::handle::BufferBinding;
use super::mlp::{Chain, MlpLaunches, Specialised};
use super::parts;
use super::program::Program;
use super::ray_buffers::RayHandles;
use super::shader::{Overrides, Shader, Size, overrides, stage, wgsl};
use crate::backend::{Skipping, Stage};
use crate::error::Result;
use crate::model::field::Field;
use crate::model::{Encoding, Sampler};

pub(super) type Step = (Stage, Program);

pub(super) struct LevelSteps {
    /// This step places the level's samples.
    pub prepare: Step,
    pub round: Vec<Step>,
    /// This many rounds are enough for a ray that skips nothing.
    pub n_rounds: usize,
}

pub(super) struct Wavefront {
    pub levels: Vec<LevelSteps>,
    /// For each network, the steps that put the queued samples' raw densities in the buffer of sample ranges.
    pub probes: Vec<Vec<Step>>,
    /// Each network's density chain and then the colour chain, with the vector in which each leaves its result.
    pub chains: Vec<(Vec<Step>, usize)>,
    pub row_vectors: usize,
}

pub(super) struct StepBuilder<'a> {
    pub field: &'a Field,
    pub specialised: &'a Specialised,
    pub launches: &'a MlpLaunches,
    pub handles: &'a RayHandles,
    pub buffers: &'a Buffers,
}

impl StepBuilder<'_> {
    pub fn build(&self) -> Result<Wavefront> {
        let MlpLaunches { density, colour, row_vectors, .. } = self.launches;
        let chains = density.iter().map(|chain| (chain, Stage::DensityMlp)).chain([(colour, Stage::ColourMlp)]);
        Ok(Wavefront {
            chains: chains.map(|(it, stage)| Ok((self.chain(it, stage)?, it.result_at))).collect::<Result<_>>()?,
            levels: (0..self.field.levels.len()).map(|index| self.level(index)).collect::<Result<_>>()?,
            probes: (0..density.len()).map(|network| self.probe(network)).collect::<Result<_>>()?,
            row_vectors: *row_vectors,
        })
    }

    fn level(&self, index: usize) -> Result<LevelSteps> {
        let (h, level) = (self.handles, self.field.levels[index]);
        let (density_at, colour_at) = (self.launches.density[level.network].result_at, self.launches.colour.result_at);
        let results = overrides! { DENSITY_AT = density_at as u32, COLOUR_AT = colour_at as u32 };
        let constants = [parts::level(self.field, index), results, self.view_term()].concat();
        let step = |stage, shader| self.step(stage, shader, &constants);
        let (view, rays, sums, counts) = (h.view.uniform(), h.rays.write(), h.sums.write(), h.counts.write());
        let (t, earlier_t) = (h.t[index % 2], h.t[1 - index % 2]);

        let prepare = if index == 0 {
            let shader =
                stage!("rays", "common/camera", "common/spacing", "encodings/frequency", "encodings/harmonics");
            let shader = shader.bind(&[h.view.read(), h.pixels.read(), rays, sums, t.write()]);
            step(Stage::Rays, shader.bind(&[h.weights.read(), h.view_terms.write()]))?
        } else {
            let bindings = [view, rays, earlier_t.read(), h.sample_weights.write(), t.write()];
            step(Stage::Resample, stage!("resample", "common/spacing").bind(&bindings))?
        };
        let queue = [h.occupancy.read(), counts, h.samples.write()];
        let march = match self.field.sampler {
            Sampler::Cascades { .. } => stage!("march_cascades", "common/cascades").bind(&[view, rays]).bind(&queue),
            Sampler::Steps { steps, .. } => {
                let shader = stage!("march_steps", "common/warp", "common/steps").with(&parts::crop(&steps.crop));
                shader.bind(&[view, rays]).bind(&queue)
            }
            Sampler::Hierarchical(_) => {
                let shader = stage!("march_level", "common/warp", "common/occupancy", "common/merging");
                shader.bind(&[view, rays, t.read()]).bind(&queue).bind(&[h.sample_ranges.write()])
            }
        };
        let weigh = stage!("weigh", "common/float", "common/activations", "common/merging")
            .bind(&[view, rays, sums, h.samples.read(), h.activations.read(), h.sample_ranges.read()])
            .bind(&[counts, h.colour_samples.write(), h.sample_weights.write()]);
        let mut round = vec![step(Stage::March, march)?];
        round.extend(self.densities(level.network)?);
        round.push(step(Stage::Weigh, weigh)?);
        let mut n_rounds = (level.n_samples as usize).div_ceil(Skipping::STRIDE);
        if level.is_last {
            let composite = stage!("composite", "common/float", "common/activations");
            let composite = composite.bind(&[view, h.rays.read(), sums, h.colour_samples.read(), h.activations.read()]);
            round.extend(self.chain(&self.launches.colour, Stage::ColourMlp)?);
            round.push(step(Stage::Composite, composite)?);
            n_rounds += Skipping::MAX_STEPS_BACK as usize;
        }
        Ok(LevelSteps { prepare, round, n_rounds })
    }

    fn view_term(&self) -> Overrides {
        let (term, offsets) = (self.field.last_mlp().view_term.as_ref(), self.launches.view_term.unwrap_or_default());
        let encoding = term.map_or(&Encoding::Harmonics, |term| &term.encoding);
        let layer = overrides! {
            VIEW_IS_HARMONICS = *encoding == Encoding::Harmonics,
            VIEW_INPUTS = encoding.n_features().div_ceil(4) as u32, VIEW_OUTPUTS = offsets.n_outputs as u32 / 4,
            VIEW_WEIGHTS_AT = offsets.weights, VIEW_BIAS_AT = offsets.bias,
        };
        [layer, parts::encoding(encoding)].concat()
    }

    fn probe(&self, network: usize) -> Result<Vec<Step>> {
        let (h, result_at) = (self.handles, self.launches.density[network].result_at as u32);
        let shader = stage!("probe").bind(&[h.counts.write(), h.activations.read(), h.sample_ranges.write()]);
        let gather = self.step(Stage::Weigh, shader.over(self.queue(0)), &overrides! { DENSITY_AT = result_at })?;
        Ok([self.densities(network)?, vec![gather]].concat())
    }

    /// Closes the queue, encodes its samples, and runs a network's density chain.
    fn densities(&self, network: usize) -> Result<Vec<Step>> {
        let (h, mlp) = (self.handles, &self.field.mlps[network]);
        let queue = [h.counts.write(), h.samples.read(), h.activations.write()];
        let constants = [parts::encoding(&mlp.position), overrides! { N_ENCODED = mlp.n_encoded() as u32 }].concat();
        let encode = |shader: Shader, more: Overrides| {
            self.step(Stage::Encode, shader.over(self.queue(0)), &[&constants[..], &more].concat())
        };
        let encodes = match mlp.position.grid() {
            None => vec![encode(stage!("encode_frequency", "encodings/frequency").bind(&queue), Vec::new())?],
            Some(grid) => {
                let levels = BufferBinding { range: self.specialised.grid_levels[network], ..h.weights.uniform() };
                let table =
                    if grid.table.is_f16() { wgsl!("encodings/table_f16") } else { wgsl!("encodings/table_f32") };
                let shader = stage!("encode_grid", "encodings/grid").with(table).with(&parts::piece(grid)).bind(&queue);
                let parts = h.tables[network].iter().zip(&self.specialised.table_parts[network]);
                let bound =
                    parts.map(|(table, part)| (shader.clone().bind(&[levels, table.read()]), parts::table(part)));
                bound.map(|(shader, constants)| encode(shader, constants)).collect::<Result<_>>()?
            }
        };
        let mut steps = self.chain(&self.launches.density[network], Stage::DensityMlp)?;
        steps[0].0 = Stage::Encode;
        steps.splice(1..1, encodes);
        Ok(steps)
    }

    /// Closes the queue, and then runs the layers over it.
    fn chain(&self, chain: &Chain, stage: Stage) -> Result<Vec<Step>> {
        let (h, shapes) = (self.handles, &self.specialised.shapes);
        let schedule = stage!("schedule").bind(&[h.counts.write(), h.dispatches.write()]).over(Size::Fixed(1, 1));
        let mut steps = vec![self.step(stage, schedule, &overrides! { N_DISPATCHES = shapes.len() as u32 })?];
        for launch in &chain.launches {
            let places = BufferBinding { range: launch.places, ..h.weights.uniform() };
            let shader = Shader::from_template(launch.shader, launch.context.clone())?
                .bind(&[h.counts.write(), h.colour_samples.read(), h.view_terms.read(), h.activations.write()])
                .bind(&[h.weights.read(), h.weights.read(), places]);
            let size = self.queue(shapes.iter().take_while(|&&shape| shape != launch.shape).count());
            steps.push(self.step(stage, shader.over(size), &[])?);
        }
        Ok(steps)
    }

    fn queue(&self, entry: usize) -> Size {
        Size::Queue(self.handles.dispatches, entry)
    }

    fn step(&self, stage: Stage, shader: Shader, constants: &[(&'static str, f64)]) -> Result<Step> {
        let constants = [constants, &overrides! { ROW_VECTORS = self.launches.row_vectors as u32 }].concat();
        Ok((stage, Program::new(self.buffers, shader, &constants)?))
    }
}
