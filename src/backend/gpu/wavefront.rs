//! The stages that a batch of rays goes through, as lists of compiled dispatches.

use super::buffers::Buffers;
use super::handle::{BufferBinding, Handle};
use super::mlp::{Chain, Form, MlpLaunches, Specialised};
use super::pace::NARROW_FLOP;
use super::parts;
use super::program::Program;
use super::ray_buffers::RayHandles;
use super::shader::{Overrides, Shader, Size, overrides, stage, wgsl};
use crate::backend::{Precision, Stage};
use crate::error::Result;
use crate::model::Encoding;
use crate::model::field::{Field, Layer, Screen};

pub(super) type Dispatch = (Stage, Program);

pub(super) struct LevelDispatches {
    /// These dispatches place the level's samples.
    pub prepare: Vec<Dispatch>,
    pub round: Vec<Dispatch>,
    /// These follow the last round of the last level.
    pub finish: Vec<Dispatch>,
}

pub(super) struct Wavefront {
    pub levels: Vec<LevelDispatches>,
    /// Each network's density chain and then the colour chain, with the vector in which each leaves its result.
    pub chains: Vec<(Vec<Dispatch>, usize)>,
    pub row_vectors: usize,
}

#[derive(Clone, Copy)]
pub(super) struct DispatchBuilder<'a> {
    pub field: &'a Field,
    pub specialised: &'a Specialised,
    pub launches: &'a MlpLaunches,
    pub handles: &'a RayHandles,
    pub buffers: &'a Buffers,
    /// The length of a row of activations, in vectors of four floats.
    pub row_vectors: usize,
    /// Each queued sample has this many footprint vectors. A query's samples have none.
    pub n_footprint_vectors: usize,
}

impl<'a> DispatchBuilder<'a> {
    /// The last builder is that of the kernel in f32.
    pub fn for_each_kernel(
        field: &'a Field,
        specialised: &'a Specialised,
        handles: &'a RayHandles,
        buffers: &'a Buffers,
    ) -> Vec<Self> {
        let of_kernel = |it: &'a MlpLaunches| Self {
            field,
            specialised,
            launches: it,
            handles,
            buffers,
            row_vectors: it.row_vectors,
            n_footprint_vectors: field.n_footprint_vectors(),
        };
        specialised.kernels.iter().map(of_kernel).collect()
    }

    pub fn build(&self) -> Result<Wavefront> {
        let MlpLaunches { density, colour, row_vectors, .. } = self.launches;
        let networks = density.iter().zip(0..).chain([(colour, density.len() - 1)]);
        let alone = |(index, (chain, network)): (usize, (&Chain, usize))| {
            let stage = if index < density.len() { Stage::DensityMlp } else { Stage::ColourMlp };
            Ok(([vec![self.schedule(stage, network)?], self.chain(chain, network, stage)?].concat(), chain.result_at))
        };
        Ok(Wavefront {
            chains: networks.enumerate().map(alone).collect::<Result<_>>()?,
            levels: self.levels(|network| self.densities(network))?,
            row_vectors: *row_vectors,
        })
    }

    /// The levels of this builder's f32 kernel, which evaluates only the samples that the narrow one does not find empty.
    pub fn screened_levels(&self, narrow: &Self, screens: &[Option<Screen>]) -> Result<Vec<LevelDispatches>> {
        self.levels(|network| {
            let Some(&Some(screen)) = screens.get(network) else { return self.densities(network) };
            let (h, chain) = (self.handles, &self.launches.density[network]);
            let shader =
                stage!("field/screen", "common/float", "field/activations", "common/queue").over(self.queue(0));
            let shader = shader.bind(&[h.queue.write(), h.samples.read(), h.activations.read()]);
            let shader = shader.bind(&[h.colour_samples.write(), h.view.uniform(), h.sums.write()]);
            let constants = [parts::screen(network, screen), parts::activations(&self.field.activations)].concat();
            let after = |builder: &Self, entry| {
                let result = overrides! { DENSITY_AT = builder.launches.density[network].result_at as u32 };
                self.dispatch(
                    Stage::DensityMlp,
                    Shader { entry, ..shader.clone() },
                    &[&constants[..], &result].concat(),
                )
            };
            let mut dispatches = narrow.densities(network)?;
            dispatches.push(after(narrow, "list")?);
            dispatches.extend(self.chain(&chain.for_listed(), network, Stage::DensityMlp)?);
            dispatches.push(after(self, "check")?);
            dispatches.push(self.scheduling(Stage::DensityMlp, "close_screening", network)?);
            Ok(dispatches)
        })
    }

    /// `densities` gives the dispatches that find the queued samples' densities in a network.
    fn levels(&self, densities: impl Fn(usize) -> Result<Vec<Dispatch>>) -> Result<Vec<LevelDispatches>> {
        self.field
            .levels
            .iter()
            .enumerate()
            .map(|(index, level)| self.level(index, densities(level.network)?))
            .collect()
    }

    fn level(&self, index: usize, densities: Vec<Dispatch>) -> Result<LevelDispatches> {
        let (h, level) = (self.handles, self.field.levels[index]);
        let (density_at, colour_at) = (self.launches.density[level.network].result_at, self.launches.colour.result_at);
        let results = overrides! { DENSITY_AT = density_at as u32, COLOUR_AT = colour_at as u32 };
        let busy = overrides! { BUSY_ROWS = self.buffers.gpu.adapter.busy_rows() };
        let constants = [parts::level(self.field, index), results, busy, self.view_term_constants()].concat();
        let dispatch = |stage, shader: Shader| self.dispatch(stage, shader.with(wgsl!("common/queue")), &constants);
        let on_live_rays =
            |stage, shader: Shader| dispatch(stage, shader.over(self.queue(self.specialised.shapes.len())));
        let (view, rays, sums, queue) = (h.view.uniform(), h.rays.write(), h.sums.write(), h.queue.write());
        let (t, earlier_t) = (h.t[index % 2], h.t[1 - index % 2]);

        let resample = |t_before: Handle<f32>, weights: Handle<f32>| {
            let bindings = [view, rays, t_before.read(), weights.write(), t.write(), queue, sums];
            dispatch(Stage::Resample, stage!("stages/resample", "samplers/spacing").bind(&bindings))
        };
        let is_proposal = self.field.sampler.proposal().is_some();
        let mut prepare = if index == 0 {
            let shader = stage!("stages/rays", "common/camera", "samplers/spacing");
            let shader = shader.bind(&[h.view.read(), h.pixels.read(), rays, sums, t.write()]);
            vec![dispatch(Stage::Rays, self.with_view_term(shader).bind(&[queue]))?]
        } else if is_proposal {
            let [edges, weights] = h.histogram;
            let bindings = [view, earlier_t.read(), h.sample_weights.write(), edges.write(), weights.write()];
            let histogram = self.dispatch(Stage::Resample, stage!("stages/histogram").bind(&bindings), &constants)?;
            vec![histogram, resample(edges, weights)?]
        } else {
            vec![resample(earlier_t, h.sample_weights)?]
        };
        prepare.push(self.schedule(prepare[0].0, level.network)?);
        let marcher = self.field.sampler.marcher();
        let march = match &marcher {
            Some((it, _)) => stage!("stages/march", "samplers/cascades", "samplers/marcher").with(&parts::crop(it)),
            None => stage!(
                "stages/march",
                "samplers/levels",
                "samplers/occupancy",
                "samplers/spacing",
                "samplers/footprints"
            ),
        };
        // The queue of colours is empty between rounds, so it is lent to the march.
        let march = (march.with(wgsl!("field/warp")).with(wgsl!("common/skipping")))
            .bind(&[view, rays, t.read(), h.occupancy.read(), queue, h.samples.write()])
            .bind(&[h.sample_ranges, h.colour_samples.cast()].map(Handle::write))
            .bind(marcher.is_none().then(|| h.footprints.write()).as_slice());
        let weigh = stage!("stages/weigh", "common/float", "field/activations", "common/skipping")
            .bind(&[view, rays, sums, h.samples.read(), h.activations.read(), h.sample_ranges.write()])
            .bind(&[queue, h.colour_samples.write(), h.sample_weights.write()]);
        let mut round = vec![on_live_rays(Stage::March, march)?];
        round.extend(densities);
        round.push(on_live_rays(Stage::Weigh, weigh)?);
        if level.is_last {
            let composite = stage!("stages/composite", "common/float", "field/activations");
            let composite = composite.bind(&[view, h.rays.read(), sums, h.colour_samples.read(), h.activations.read()]);
            round.extend(self.colours()?);
            round.push(on_live_rays(Stage::Composite, composite.bind(&[queue]))?);
        }
        let depth = stage!("stages/depth", "samplers/spacing").bind(&[view, t.read(), h.sample_weights.read(), sums]);
        let finish = (is_proposal && level.is_last).then(|| self.dispatch(Stage::Composite, depth, &constants));
        Ok(LevelDispatches { prepare, round, finish: Vec::from_iter(finish.transpose()?) })
    }

    /// Adds `fn parameter`, and binds what it reads.
    pub fn with_parameters(&self, shader: Shader) -> Shader {
        match self.handles.texels {
            Some(texels) => {
                shader.with(wgsl!("common/texels")).with(wgsl!("common/parameters_texture")).bind(&[texels.read()])
            }
            None => shader.with(wgsl!("common/parameters_buffer")).bind(&[self.handles.weights.read()]),
        }
    }

    pub fn view_term_constants(&self) -> Overrides {
        let (term, offsets) = (self.field.last_mlp().view_term.as_ref(), self.launches.view_term.unwrap_or_default());
        let encoding = term.map_or(&Encoding::Harmonics, |term| &term.encoding);
        let layer = overrides! {
            VIEW_IS_HARMONICS = *encoding == Encoding::Harmonics,
            VIEW_OUTPUTS = offsets.n_outputs as u32 / 4,
            VIEW_WEIGHTS_AT = offsets.weights, VIEW_BIAS_AT = offsets.bias,
        };
        [layer, parts::encoding(encoding)].concat()
    }

    /// Adds `fn write_view_term`, and binds the parameters and the view terms.
    pub fn with_view_term(&self, shader: Shader) -> Shader {
        let n_inputs = self.field.last_mlp().view_term.as_ref().map_or(1, |term| term.encoding.n_features().max(1));
        let files = concat!(wgsl!("field/view_term"), wgsl!("encodings/frequency"), wgsl!("encodings/harmonics"));
        let shader = shader.with(files).with(&format!("const VIEW_INPUTS = {}u;", n_inputs.div_ceil(4)));
        self.with_parameters(shader).bind(&[self.handles.view_terms.write()])
    }

    /// Runs the colour chain over the samples that are listed for it.
    pub fn colours(&self) -> Result<Vec<Dispatch>> {
        let (chain, network) = (&self.launches.colour, self.field.mlps.len() - 1);
        // The other forms are dispatched for every queued sample, and their spare workgroups leave at once.
        let sizing =
            (chain.form == Form::LayerByLayer).then(|| self.scheduling(Stage::ColourMlp, "size_colours", network));
        Ok(sizing.transpose()?.into_iter().chain(self.chain(chain, network, Stage::ColourMlp)?).collect())
    }

    /// Closes the queue, encodes its samples, and runs a network's density chain.
    pub fn densities(&self, network: usize) -> Result<Vec<Dispatch>> {
        let (chain, mut dispatches) = (&self.launches.density[network], vec![self.schedule(Stage::March, network)?]);
        if !chain.encodes {
            dispatches.extend(self.encode(network, self.queue(0), &overrides! { ROWS_PER_SAMPLE = 1 })?);
        }
        Ok([dispatches, self.chain(chain, network, Stage::DensityMlp)?].concat())
    }

    /// Encodes the queued samples, with a dispatch for each part of a hash grid's table.
    pub fn encode(&self, network: usize, size: Size, constants: &Overrides) -> Result<Vec<Dispatch>> {
        let (h, encoding) = (self.handles, &self.field.mlps[network].position);
        let shader = match encoding {
            Encoding::Grid(grid) if grid.is_multisampled => stage!("field/encode_multisampled", "common/float"),
            Encoding::Grid(_) => stage!("field/encode_grid"),
            Encoding::Projected(_) => stage!("field/encode_projected"),
            Encoding::Frequency(_) | Encoding::Harmonics => stage!("field/encode_frequency"),
        };
        let footprints = encoding.reads_footprints().then(|| h.footprints.read());
        let constants = [constants, &overrides! { N_FOOTPRINT_VECTORS = self.n_footprint_vectors as u32 }[..]].concat();
        let bindings = [h.queue.read(), h.samples.read(), h.colour_samples.read(), h.activations.write()];
        let shader = shader.with(wgsl!("field/encode")).bind(&bindings).over(size);
        let of_part = |part| {
            let (shader, of_encoding) = self.with_encoding(shader.clone(), network, part);
            self.dispatch(Stage::Encode, shader.bind(footprints.as_slice()), &[&of_encoding[..], &constants].concat())
        };
        (0..h.tables[network].len().max(1)).map(of_part).collect()
    }

    /// Adds a network's encoding to a shader. It binds a basis, or a hash grid's levels and one part of its table.
    fn with_encoding(&self, shader: Shader, network: usize, part: usize) -> (Shader, Overrides) {
        let (h, mlp) = (self.handles, &self.field.mlps[network]);
        let constants = [parts::encoding(&mlp.position), overrides! { N_ENCODED = mlp.n_encoded() as u32 }].concat();
        let own = BufferBinding { range: self.specialised.encodings[network], ..h.weights.uniform() };
        let Some(grid) = mlp.position.grid() else {
            let basis = matches!(mlp.position, Encoding::Projected(_)).then_some(own);
            return (shader.with(wgsl!("encodings/frequency")).bind(basis.as_slice()), constants);
        };
        let table = match grid.table.is_f16() {
            _ if h.texels.is_some() => concat!(wgsl!("common/texels"), wgsl!("encodings/table_texture")),
            true if grid.features.is_multiple_of(4) => wgsl!("encodings/table_f16x4"),
            true => wgsl!("encodings/table_f16"),
            false => wgsl!("encodings/table_f32"),
        };
        let shader = shader.with(wgsl!("encodings/grid")).with(table).with(&parts::piece(grid));
        let of_part = parts::table(&self.specialised.table_parts[network][part]);
        (
            shader.bind(&[own, h.tables[network][part].read()]),
            [constants, of_part, overrides! { TABLE_IS_F16 = grid.table.is_f16() }].concat(),
        )
    }

    /// Closes the queue and the list of live rays.
    pub fn schedule(&self, stage: Stage, network: usize) -> Result<Dispatch> {
        self.scheduling(stage, "close_round", network)
    }

    pub fn scheduling(&self, stage: Stage, entry: &'static str, network: usize) -> Result<Dispatch> {
        let worth = if self.launches.precision == Precision::F32 { 1.0 } else { NARROW_FLOP };
        let (h, flops) = (self.handles, worth * Layer::flops(&self.field.mlps[network].density) as f32);
        let shader = Shader { entry, ..stage!("schedule", "common/queue") };
        let constants = overrides! { N_SHAPES = self.specialised.shapes.len() as u32, FLOPS_PER_SAMPLE = flops };
        self.dispatch(stage, shader.bind(&[h.queue.write(), h.dispatches.write()]).over(Size::Fixed(1, 1)), &constants)
    }

    /// Runs the layers over the queue.
    pub fn chain(&self, chain: &Chain, network: usize, stage: Stage) -> Result<Vec<Dispatch>> {
        let (h, shapes, mut dispatches) = (self.handles, &self.specialised.shapes, Vec::new());
        for launch in &chain.launches {
            let places = BufferBinding { range: launch.places, ..h.weights.uniform() };
            let shader = Shader::from_template(launch.shader, launch.context.clone())?.bind(&[
                h.queue.read(),
                h.colour_samples.read(),
                h.view_terms.read(),
                h.activations.write(),
            ]);
            let shader =
                if h.texels.is_some() { self.with_parameters(shader) } else { shader.bind(&[h.weights.read(); 2]) };
            let shader = shader
                .bind(&[places])
                .over(self.queue(shapes.iter().take_while(|&&shape| shape != launch.shape).count()));
            let (shader, constants) = if chain.encodes {
                self.with_encoding(shader.bind(&[h.samples.read()]), network, 0)
            } else {
                (shader, Vec::new())
            };
            dispatches.push(self.dispatch(stage, shader, &constants)?);
        }
        Ok(dispatches)
    }

    pub fn queue(&self, entry: usize) -> Size {
        Size::Queue(self.handles.dispatches, entry)
    }

    pub fn dispatch(&self, stage: Stage, shader: Shader, constants: &[(&'static str, f64)]) -> Result<Dispatch> {
        let constants = [constants, &overrides! { ROW_VECTORS = self.row_vectors as u32 }].concat();
        Ok((stage, Program::new(self.buffers, shader, &constants)?))
    }
}
