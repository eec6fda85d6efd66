//! One thread's work: it takes a patch of rays through the stages and the field, a block of samples at a time.

use std::time::Instant;

use super::field::{BLOCK_ROWS, Block, PackedMlp, grouping};
use super::samplers::empty_space::Crossing;
use super::samplers::footprints;
use super::simd::dispatch;
use super::stages::{LevelContext, Patch, composite, depth, march, normals, rays, resample, screen, weigh};
use crate::backend::{Kernel, N_TANGENT_ROWS, Narrowing, RaySum, Sample, Stage, StageSeconds, ViewParams};
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::model::field::{Field, Screen};
use crate::model::occupancy::OccupancyGrid;
use crate::model::{Clearance, LevelPlan, Marcher};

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
    pub clearance: &'a Clearance,
}

pub(super) struct Worker {
    patch: Patch,
    /// It has a slot for each ray's view term.
    pub block: Block,
    /// Each queued sample with the index of its entry, while rows are given to them.
    sorted: Vec<(Sample, u32)>,
    /// The seconds so far and the end of the last stage, when profiling.
    pub profile: Option<(StageSeconds, Instant)>,
}

impl Worker {
    pub fn bytes_per_ray(field: &Field) -> usize {
        Patch::bytes_per_ray(field) + 4 * field.last_mlp().n_view_terms()
    }

    pub fn block_bytes(field: &Field) -> usize {
        Block::bytes(field) + Patch::fixed_bytes(field) + BLOCK_ROWS * size_of::<(Sample, u32)>()
    }

    pub fn new(field: &Field, n_rays: usize) -> Self {
        let (patch, block) = (Patch::new(field, n_rays), Block::new(field, n_rays));
        Self { patch, block, sorted: Vec::with_capacity(BLOCK_ROWS), profile: None }
    }

    pub fn trace(
        &mut self,
        packed: &PackedField<'_>,
        view: &ViewParams,
        (pixels, sums): (&[[u32; 2]], &mut [RaySum]),
        interrupt: &Interrupt,
    ) -> Result<()> {
        interrupt.check()?;
        if let Some((_, lap)) = &mut self.profile {
            *lap = Instant::now();
        }
        let PackedField { field, clearance, .. } = *packed;
        rays::run(&mut self.patch, field, view, pixels);
        self.lap(Stage::Rays);

        let (marcher, (centre, extent)) = (field.sampler.marcher(), OccupancyGrid::region(field));
        let grid = packed.grid.filter(|_| view.skipping.is_fast != 0).map(|grid| (grid, centre, extent.recip()));
        for (index, &level) in field.levels.iter().enumerate() {
            let context = LevelContext { field, level, view, marcher, clearance, grid };
            while self.patch.begin_round(&context) {
                interrupt.check()?;
                self.round(&context, packed);
            }
            if let Some(hierarchy) = field.sampler.hierarchy().filter(|_| !level.is_last) {
                resample::run(&mut self.patch, &context, hierarchy, index + 1);
                self.lap(Stage::Resample);
            } else if let Some(proposal) = field.sampler.proposal() {
                depth::run(&mut self.patch, &context, proposal);
                self.lap(Stage::Composite);
            }
        }
        sums.iter_mut().zip(&self.patch.rays).for_each(|(sum, ray)| *sum = ray.sum);
        Ok(())
    }

    /// Advances the live rays by one stride, or only some of them if the level is screened.
    fn round(&mut self, context: &LevelContext<'_>, packed: &PackedField<'_>) {
        let LevelPlan { network, is_last, .. } = context.level;
        let screen = packed.screens[network].filter(|_| packed.narrowing == Narrowing::Screening);
        let screens = screen.is_some() && screen::choose_rays(&mut self.patch);
        let mlp =
            &if screens || packed.narrowing.is_narrow_at(is_last) { packed.narrow } else { packed.in_f32 }[network];
        if let Some((Marcher::Doubling(cascades), occupancy)) = &context.marcher {
            let (clearance, rays) = (context.clearance, &mut self.patch.rays);
            dispatch(packed.kernel, Crossing { cascades, occupancy, clearance, rays });
        }
        let (stride, mut next) = (march::stride(context, self.patch.marching.len()), 0);
        while next < self.patch.marching.len() {
            next = march::run(&mut self.patch, context, next, stride);
            if mlp.groups_samples {
                self.sort_samples();
            }
            footprints::fill(&mut self.patch, context);
            self.lap(Stage::March);
            self.run_density(mlp);
            let (patch, raw_density) = (&mut self.patch, |row| self.block.raw_density(row));
            match screen {
                Some(screen) if screens => screen::run(patch, context, screen, raw_density),
                Some(screen) => screen::check(patch, context, screen, raw_density),
                None => {}
            }
            weigh::run(patch, context, if screens { 0 } else { patch.samples.len() }, raw_density);
            self.lap(Stage::Weigh);
            if is_last && !self.patch.entries.is_empty() {
                let Patch { entries, samples, .. } = &self.patch;
                let wanted = entries.iter().filter(|_| context.view.with_normals != 0);
                // The colour layers move the samples to other rows.
                let with_rows = Vec::from_iter(wanted.map(|it| (samples[it.row as usize], it.row as usize)));
                self.run_colour(mlp);
                composite::run(&mut self.patch, &context.field.activations, |row| self.block.raw_colour(row));
                self.run_normals(context, packed, &with_rows);
                self.lap(Stage::Composite);
            }
        }
    }

    /// `with_rows` has each queued entry's sample, and the row of its footprint.
    fn run_normals(&mut self, context: &LevelContext<'_>, packed: &PackedField<'_>, with_rows: &[(Sample, usize)]) {
        let (field, network, size) = (context.field, context.level.network, BLOCK_ROWS / N_TANGENT_ROWS);
        let (Patch { rays, entries, footprints, .. }, n_vectors) = (&mut self.patch, field.n_footprint_vectors());
        for (with_rows, entries) in with_rows.chunks(size).zip(entries.chunks(size)) {
            let samples = Vec::from_iter(with_rows.iter().map(|&(sample, _)| sample));
            let of_sample = |&(_, row): &(Sample, usize)| &footprints[row * n_vectors..][..n_vectors];
            let footprints = Vec::from_iter(with_rows.iter().flat_map(of_sample).copied());
            let gradients = self.block.gradients(&field.mlps[network], &packed.in_f32[network], &samples, &footprints);
            for ((entry, sample), gradient) in entries.iter().zip(&samples).zip(gradients) {
                normals::add(&mut rays[entry.ray as usize], context, entry, sample, gradient.into());
            }
        }
    }

    /// Gives the block's rows to the samples in the order of [`grouping`].
    fn sort_samples(&mut self) {
        let Patch { samples, entries, .. } = &mut self.patch;
        self.sorted.clear();
        self.sorted.extend(samples.drain(..).zip(0..));
        grouping::sort(&mut self.sorted, |(sample, _)| sample.mean.into());
        for &(sample, entry) in &self.sorted {
            entries[entry as usize].row = samples.len() as u32;
            samples.push(sample);
        }
    }

    fn run_density(&mut self, mlp: &PackedMlp) {
        if !self.patch.samples.is_empty() {
            self.block.encode(mlp, &self.patch.samples, &self.patch.footprints);
            self.lap(Stage::Encode);
            self.block.run_density(mlp, self.patch.samples.len());
            self.lap(Stage::DensityMlp);
        }
    }

    /// Moves the rows that are still queued to the front of the block, in their order, and runs the colour layers.
    fn run_colour(&mut self, mlp: &PackedMlp) {
        let Patch { rays, samples: directions, entries, .. } = &mut self.patch;
        let (mut entry_of_row, [mut ray_of_row, mut new_rays]) = ([None; BLOCK_ROWS], [[0; BLOCK_ROWS]; 2]);
        (0u16..).zip(&*entries).for_each(|(index, entry)| entry_of_row[entry.row as usize] = Some(index));
        directions.clear();
        for (row, index) in entry_of_row.into_iter().flatten().enumerate() {
            let entry = &mut entries[usize::from(index)];
            self.block.move_row(mlp, std::mem::replace(&mut entry.row, row as u32) as usize, row);
            ray_of_row[row] = entry.ray;
            // A ray's view term is computed when it first needs a colour, which an empty ray never does.
            let ray = &mut rays[entry.ray as usize];
            if !std::mem::replace(&mut ray.has_view_term, true) {
                new_rays[directions.len()] = entry.ray;
                directions.push(Sample { mean: ray.view_direction.into(), ..Sample::default() });
            }
        }
        self.block.set_view_terms(mlp, directions, &new_rays[..directions.len()]);
        self.block.run_colour(mlp, &ray_of_row[..entries.len()]);
        self.lap(Stage::ColourMlp);
    }

    fn lap(&mut self, stage: Stage) {
        if let Some((seconds, lap)) = &mut self.profile {
            let before = std::mem::replace(lap, Instant::now());
            *seconds.entry(stage).or_default() += (*lap - before).as_secs_f64();
        }
    }
}
