//! Feeds each stage's shader and its Rust counterpart the same input, and compares what they give.
//!
//! A batch runs on the adapter one stage at a time. Each Rust stage starts from the values that the shader started from.

use std::collections::BTreeMap;

use glam::Vec3;

use super::super::handle::Handle;
use super::super::program::pass;
use super::super::wavefront::Dispatch;
use super::*;
use crate::backend::cpu::stages::{LevelContext, Patch, composite, depth, march, rays, resample, weigh};
use crate::model::{Clearance, LevelPlan, Settings};
use crate::render::Target;
use crate::testing::{adapter, model_of_many_parts, test_file};

const MIP_NERF_360: &str = "tiny/multinerf/models/m360-glo-orbax";
const SIDE: u32 = 4;
const N_RAYS: usize = (SIDE * SIDE) as usize;

struct SideBySide {
    device: GpuTracer,
    patch: Patch,
    n_compared: BTreeMap<Stage, usize>,
}

impl SideBySide {
    fn read<T: bytemuck::Pod>(&self, from: Handle<T>, count: usize) -> Vec<T> {
        let (buffers, via) = (&self.device.buffers, self.device.handles.staging[0]);
        let piece = |start: usize| {
            let range = start..count.min(start + 512 / size_of::<T>());
            buffers.receive(buffers.request(via, buffers.gpu.encoder(), from, range).unwrap()).unwrap()
        };
        (0..count).step_by(512 / size_of::<T>()).flat_map(piece).collect()
    }

    /// The device's arrays are `[index][ray]`, and the patch's are `[ray][index]`.
    fn read_by_ray(&self, from: Handle<f32>, length: u32, mut into: Vec<f32>) -> Vec<f32> {
        for (at, value) in self.read(from, N_RAYS * length as usize).into_iter().enumerate() {
            into[at % N_RAYS * self.patch.n_edges + at / N_RAYS] = value;
        }
        into
    }

    fn run(&self, dispatches: &[Dispatch], stages: &[Stage]) {
        let (buffers, dispatches) =
            (&self.device.buffers, dispatches.iter().filter(|dispatch| stages.contains(&dispatch.0)));
        let mut work = buffers.gpu.encoder();
        buffers.run(&mut pass(&mut work), dispatches.map(|dispatch| &dispatch.1), N_RAYS);
        buffers.submit(work).unwrap();
    }

    fn compare(&mut self, stage: Stage, native: &[f32], shader: &[f32]) {
        // Draws in a nearly empty bin move far with the rounding of the CDF.
        let tolerance = if stage == Stage::Resample { 1e-3 } else { 2e-5 };
        let is_near = |(a, b): (&f32, &f32)| (a - b).abs() <= tolerance * a.abs().max(1.0);
        assert!(
            native.len() == shader.len() && native.iter().zip(shader).all(is_near),
            "{stage:?}: {native:?} {shader:?}"
        );
        *self.n_compared.entry(stage).or_default() += native.iter().filter(|&&value| value != 0.0).count();
    }

    fn compare_t(&mut self, stage: Stage, index: usize, level: &LevelPlan) {
        let (native, t) = (self.patch.t.clone(), self.device.handles.t[index % 2]);
        self.patch.t = self.read_by_ray(t, level.n_edges, native.clone());
        self.compare(stage, &native, &self.patch.t.clone());
    }

    fn compare_sums(&mut self, stage: Stage) {
        let values = |sum: &RaySum| [&sum.rgb[..], &[sum.opacity, sum.weighted_t, sum.median_t]].concat();
        for (ray, sum) in self.read(self.device.handles.sums, N_RAYS).iter().enumerate() {
            let native = std::mem::replace(&mut self.patch.rays[ray].sum, *sum);
            self.compare(stage, &values(&native), &values(sum));
        }
    }

    /// Returns the slot that the device has given to each of the patch's rows.
    fn march(&mut self, context: &LevelContext<'_>, dispatches: &[Dispatch]) -> Vec<usize> {
        self.run(dispatches, &[Stage::March]);
        let h = &self.device.handles;
        let (rays, samples) = (self.read(h.rays, N_RAYS), self.read(h.samples, Skipping::STRIDE * N_RAYS));
        let (live, mut rows, mut slots) = (self.patch.marching.clone(), (Vec::new(), Vec::new()), Vec::new());
        // The device lengthens a stride in cascades as rays end, so each ray is marched with the stride that it had there.
        for index in live {
            let DeviceRay { first_entry, n_entries, .. } = rays[index as usize];
            let all = std::mem::replace(&mut self.patch.marching, vec![index]);
            march::run(&mut self.patch, context, 0, (n_entries as usize).next_multiple_of(4).max(4));
            let (own, native) = (first_entry as usize..(first_entry + n_entries) as usize, self.patch.samples.clone());
            self.compare(Stage::March, bytemuck::cast_slice(&native), bytemuck::cast_slice(&samples[own.clone()]));
            rows.0.extend(&samples[own.clone()]);
            rows.1.append(&mut self.patch.entries);
            slots.extend(own);
            self.patch.marching = all;
        }
        (self.patch.samples, self.patch.entries) = rows;
        self.patch.entries.iter_mut().zip(0..).for_each(|(entry, row)| entry.row = row);
        slots
    }

    fn round(&mut self, context: &LevelContext<'_>, dispatches: &[Dispatch]) {
        let slots = self.march(context, dispatches);
        let results = |both: &Self, chain: usize| {
            let (wavefront, activations) =
                (&both.device.wavefronts[0], both.device.handles.activations.cast::<[f32; 4]>());
            let all = both.read(activations, Skipping::STRIDE * N_RAYS * wavefront.row_vectors);
            Vec::from_iter(slots.iter().map(|slot| all[slot * wavefront.row_vectors + wavefront.chains[chain].1]))
        };
        self.run(dispatches, &[Stage::Encode, Stage::DensityMlp, Stage::Weigh]);
        let densities = results(self, context.level.network);
        weigh::run(&mut self.patch, context, slots.len(), |row| densities[row][0]);
        self.compare_sums(Stage::Weigh);
        if context.level.is_last {
            self.run(dispatches, &[Stage::ColourMlp, Stage::Composite]);
            let colours = results(self, context.field.mlps.len());
            composite::run(&mut self.patch, &context.field.activations, |row| colours[row].as_chunks().0[0]);
            self.compare_sums(Stage::Composite);
        }
    }
}

/// Returns the number of nonzero values that were compared after each stage.
fn run_side_by_side(model: &Model, sampling: Sampling) -> BTreeMap<Stage, usize> {
    let few = Settings { samples: Some(12), fine_samples: Some(12), ..Settings::default() };
    let settings = if model.sampler.hierarchy().is_some() { few.or(&model.stated) } else { model.stated.clone() };
    let field = &Arc::new(Field::new(model, &settings).unwrap());
    let gpu = Gpu::open(&adapter(), wgpu::Features::empty(), adapter().limits()).unwrap();
    let device =
        GpuTracer::new(&gpu, field, Kernel::Direct, sampling.into(), N_RAYS as u32, &Ledger::new(u64::MAX)).unwrap();
    let mut both = SideBySide { device, patch: Patch::new(field, N_RAYS), n_compared: BTreeMap::new() };

    let target = Target::overview(field, SIDE, 0.7);
    let skipping = sampling.skipping(field, target.bounds);
    let view = ViewParams { n_rays: N_RAYS as u32, stride: 4, ..target.view_params(field, skipping) };
    let pixels = Vec::from_iter((0..SIDE * SIDE).map(|index| [index % SIDE, index / SIDE]));
    let (h, buffers) = (&both.device.handles, &both.device.buffers);
    buffers.submit(buffers.send(h.staging[0], &[h.view.put(&[view]), h.pixels.put(&pixels)]).unwrap()).unwrap();

    let (marcher, clearance) = (field.sampler.marcher(), &Clearance::default());
    for (index, &level) in field.levels.iter().enumerate() {
        let dispatches = &both.device.wavefronts[0].levels[index];
        let (prepare, round) = (dispatches.prepare.clone(), dispatches.round.clone());
        let context = LevelContext { field, level, view: &view, marcher, clearance, grid: None };
        if index == 0 {
            both.run(&prepare, &[Stage::Rays]);
            rays::run(&mut both.patch, field, &view, &pixels);
            for (native, shader) in both.patch.rays.clone().iter().zip(both.read(both.device.handles.rays, N_RAYS)) {
                let values = |origin: Vec3, direction: Vec3, radius: f32| {
                    [origin, direction, Vec3::splat(radius)].map(<[f32; 3]>::from)
                };
                let shader = values(shader.origin.into(), shader.direction.into(), shader.radius);
                both.compare(
                    Stage::Rays,
                    values(native.origin, native.direction, native.radius).as_flattened(),
                    shader.as_flattened(),
                );
            }
            both.compare_t(Stage::Rays, index, &level);
        } else {
            let (before, native) = (&field.levels[index - 1], both.patch.weights.clone());
            both.patch.weights = both.read_by_ray(both.device.handles.sample_weights, before.n_samples, native.clone());
            both.compare(Stage::Weigh, &native, &both.patch.weights.clone());
            both.run(&prepare, &[Stage::Resample]);
            resample::run(&mut both.patch, &context, field.sampler.hierarchy().unwrap(), index);
            both.compare_t(Stage::Resample, index, &level);
        }
        while both.patch.begin_round(&context) {
            both.round(&context, &round);
        }
        // The device ends a ray only in a round in which that ray finds nothing.
        both.run(&round, &[Stage::March]);
        if let Some(proposal) = field.sampler.proposal().filter(|_| level.is_last) {
            both.run(&both.device.wavefronts[0].levels[index].finish, &[Stage::Composite]);
            depth::run(&mut both.patch, &context, proposal);
            both.compare_sums(Stage::Composite);
        }
    }
    both.n_compared
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_each_stage_gives_what_its_rust_counterpart_does() {
    let stored = |name: &str| crate::io::import::load(&test_file(name)).unwrap().model;
    let in_ndc =
        Model { stated: Settings { ndc: Some(true), ..Settings::default() }, ..stored("tiny/models/mip-flax") };
    let mut summed = stored("tiny/ngp/base.ingp");
    let crate::model::Sampler::Steps { steps, .. } = &mut summed.sampler else { panic!() };
    (steps.stepping, steps.max_samples) = (crate::model::Stepping::Summed, Some(24));
    let models = [
        (model_of_many_parts(), Sampling::Exact),
        (stored("tiny/models/mip-flax"), Sampling::Bounded),
        (in_ndc, Sampling::Exact),
        (stored("fixtures/run-version-1/model.safetensors"), Sampling::Fast),
        (stored("tiny/ngp/base.ingp"), Sampling::Bounded),
        (summed, Sampling::Exact),
        // Near a far plane of a million, the last place of `s` would decide the comparison.
        (Model { stated: Settings { far: Some(9.0), ..Settings::default() }, ..stored(MIP_NERF_360) }, Sampling::Exact),
        (stored("tiny/multinerf/models/zipnerf-blender-aglo"), Sampling::Bounded),
    ];
    for (model, sampling) in models {
        let mut stages = vec![Stage::Rays, Stage::March, Stage::Weigh, Stage::Composite];
        stages.extend(model.sampler.hierarchy().map(|_| Stage::Resample));
        let counts = run_side_by_side(&model, sampling);
        assert!(stages.iter().all(|stage| counts.get(stage) > Some(&20)), "{}: {counts:?}", model.family);
    }
}
