//! The stages that a ray goes through. Each does what the shader of its name in `shaders/stages` does.
//!
//! What runs once for each sample of a hash grid is always inlined, because a call would cost as much as its work.

pub(crate) mod composite;
pub(crate) mod depth;
pub(crate) mod histogram;
pub(crate) mod march;
pub(crate) mod normals;
pub(crate) mod rays;
pub(crate) mod resample;
pub(crate) mod screen;
pub(crate) mod weigh;

use glam::Vec3;

use self::histogram::Histogram;
use super::field::BLOCK_ROWS;
use crate::backend::{RaySum, Sample, SampleRange, Skipping, ViewParams};
use crate::model::field::Field;
use crate::model::occupancy::OccupancyGrid;
use crate::model::{Clearance, Fill, LevelPlan, Marcher, Span};

/// The rays that one thread advances together, and the samples that they have queued.
pub(crate) struct Patch {
    pub rays: Vec<Ray>,
    /// The indices of the live rays that take part in this round.
    pub marching: Vec<u32>,
    /// These hold this level's `t`, the next level's `t` and this level's weights, with `n_edges` values for each ray.
    pub t: Vec<f32>,
    next_t: Vec<f32>,
    pub weights: Vec<f32>,
    pub n_edges: usize,
    /// The queued samples, in the order of their rows in the block.
    pub samples: Vec<Sample>,
    /// Their [footprint vectors](Field::n_footprint_vectors), in the same order.
    pub footprints: Vec<[f32; 4]>,
    /// The same samples in the order of their rays.
    pub entries: Vec<QueuedSample>,
    /// The rays use this in turn.
    pub histogram: Histogram,
}

#[derive(Clone, Copy)]
pub(crate) struct QueuedSample {
    pub ray: u32,
    pub range: SampleRange,
    pub row: u32,
    pub weight: f32,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Ray {
    pub origin: Vec3,
    pub direction: Vec3,
    /// The length of the direction.
    pub length: f32,
    pub radius: f32,
    /// The part of the ray that lies in the cascades, if the field has any.
    pub span: Span,
    pub view_direction: Vec3,
    pub has_view_term: bool,
    /// The index of this level's next sample, or the [`Marcher`]'s cursor.
    pub cursor: u32,
    pub n_marched: u32,
    pub transmittance: f32,
    /// The weight that no colour has been evaluated for yet.
    carried: f32,
    n_steps_back: u32,
    /// The three flags describe the current round. [`Skipping::LONG_STEP_WIDTHS`] explains them.
    pub takes_long_steps: bool,
    found_weight: bool,
    has_stepped_back: bool,
    /// Whether its next samples go to the screen. They do once the screen would have found one empty.
    pub is_in_empty_space: bool,
    /// The narrow raw density of the next sample, if the screen has stopped there.
    pub screened_density: Option<f32>,
    /// Whether it has samples left at this level.
    pub is_live: bool,
    pub sum: RaySum,
}

/// What every ray of a level shares.
pub(crate) struct LevelContext<'a> {
    pub field: &'a Field,
    pub level: LevelPlan,
    pub view: &'a ViewParams,
    pub marcher: Option<(Marcher, &'a [u32])>,
    pub clearance: &'a Clearance,
    /// The occupancy grid of fast sampling, with the centre of its region and the reciprocal of the half-sides.
    pub grid: Option<(&'a OccupancyGrid, Vec3, Vec3)>,
}

impl Patch {
    /// The bytes that do not depend on the number of rays.
    pub fn fixed_bytes(field: &Field) -> usize {
        let per_sample = size_of::<Sample>() + size_of::<QueuedSample>() + 16 * field.n_footprint_vectors();
        BLOCK_ROWS * per_sample + Histogram::bytes(field.max_bins())
    }

    pub fn bytes_per_ray(field: &Field) -> usize {
        size_of::<Ray>() + 4 * (1 + 3 * field.max_edges())
    }

    pub fn new(field: &Field, n_rays: usize) -> Self {
        let n_edges = field.max_edges();
        let [t, next_t, weights] = [(); 3].map(|()| vec![0.0; n_rays * n_edges]);
        let (rays, marching) = (Vec::with_capacity(n_rays), Vec::with_capacity(n_rays));
        let (samples, entries) = (Vec::with_capacity(BLOCK_ROWS), Vec::with_capacity(BLOCK_ROWS));
        let footprints = vec![[0.0; 4]; BLOCK_ROWS * field.n_footprint_vectors()];
        let histogram = Histogram::new(field.max_bins());
        Self { rays, marching, t, next_t, weights, n_edges, samples, footprints, entries, histogram }
    }

    /// Drops the rays that have ended, and decides how this round treats the others. Returns whether any is left.
    pub fn begin_round(&mut self, context: &LevelContext<'_>) -> bool {
        self.marching.clear();
        for (index, ray) in (0..).zip(&mut self.rays).filter(|(_, ray)| ray.is_live) {
            ray.takes_long_steps = context.merges() && !ray.found_weight && ray.n_steps_back < Skipping::MAX_STEPS_BACK;
            (ray.found_weight, ray.has_stepped_back) = (false, false);
            ray.is_live = ray.cursor < context.level.n_samples && !context.is_opaque(ray);
            self.marching.extend(ray.is_live.then_some(index));
        }
        !self.marching.is_empty()
    }
}

impl Ray {
    fn begin_level(&mut self) {
        (self.cursor, self.transmittance, self.is_in_empty_space, self.is_live) = (0, 1.0, true, true);
    }
}

impl LevelContext<'_> {
    /// The `t` of one of a ray's edges. A proposal holds them as `s`, and any other hierarchy as `t`.
    #[inline(always)]
    pub fn edge(&self, edges: &[f32], index: usize) -> f32 {
        let Some(hierarchy) = self.field.sampler.hierarchy().filter(|it| it.proposal.is_some()) else {
            return edges[index];
        };
        let (&ViewParams { near, far, spaced_bounds: [start, end], .. }, s) = (self.view, edges[index]);
        hierarchy.spacing.t_of(s * end + (1.0 - s) * start).max(near).min(far)
    }

    pub fn merges(&self) -> bool {
        self.level.is_last && self.view.skipping.merge_width > 0.0
    }

    #[inline(always)]
    pub fn min_transmittance(&self) -> f32 {
        if self.level.is_last {
            self.view.skipping.min_transmittance
        } else {
            self.view.skipping.min_placing_transmittance
        }
    }

    #[inline(always)]
    fn is_opaque(&self, ray: &Ray) -> bool {
        ray.transmittance < self.min_transmittance()
    }

    /// Whether the sample that ends at this index also gives the background its colour.
    #[inline(always)]
    pub fn is_background(&self, end: u32) -> bool {
        end == self.level.n_samples && self.level.is_last && self.field.fill == Fill::LastSample
    }
}
