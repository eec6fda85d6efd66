//! One ray's progress through a level. The `rays`, `march`, `weigh` and `composite` shaders do the same.
//!
//! What runs once for each sample of a hash grid is always inlined, because a call would cost as much as its work.

use glam::{Vec2, Vec3, Vec3Swizzles};

use crate::backend::{RaySum, Sample, SampleRange, Skipping, ViewParams};
use crate::model::field::{Field, Screen};
use crate::model::occupancy::OccupancyGrid;
use crate::model::{
    Activations, Clearance, Fill, Footprint, Lattice, LevelPlan, Progress, Radius, RayShape, Sampler, Span,
    ViewDirection,
};

/// A disc of this radius has the same variance as a square pixel of side 1.
const RADIUS_PER_PIXEL: f32 = 0.577_350_26;
/// The last of a level's points stands for everything behind it.
const LAST_GAP: f32 = 1e10;

#[derive(Clone, Copy, Default)]
pub(super) struct Ray {
    origin: Vec3,
    direction: Vec3,
    /// The length of the direction.
    length: f32,
    radius: f32,
    /// The part of the ray that lies in the cascades, if the field has any.
    pub span: Span,
    pub view_direction: Vec3,
    pub has_view_term: bool,
    /// The index of this level's next sample.
    pub cursor: u32,
    /// Only a ray that takes [steps](Sampler::Steps) uses this.
    progress: Progress,
    transmittance: f32,
    /// The weight that no colour has been evaluated for yet.
    carried: f32,
    n_steps_back: u32,
    /// The three flags describe the current round. [`Skipping::LONG_STEP_SPANS`] explains them.
    takes_long_steps: bool,
    found_weight: bool,
    has_stepped_back: bool,
    /// Whether the screen would have found the last sample empty. If not, screening the next would probably be in vain.
    pub is_in_empty_space: bool,
    pub sum: RaySum,
}

/// A range of samples that is worth evaluating, and the one sample that stands for it.
pub(super) type Found = Option<(SampleRange, Sample)>;

/// What every ray of a level shares.
pub(super) struct LevelContext<'a> {
    pub field: &'a Field,
    pub level: LevelPlan,
    pub skipping: Skipping,
    pub screen: Option<Screen>,
    pub lattice: Lattice,
    pub clearance: &'a Clearance,
    /// The occupancy grid, with the centre of its region and the reciprocal of the half-sides.
    pub grid: Option<(&'a OccupancyGrid, Vec3, Vec3)>,
}

impl LevelContext<'_> {
    pub fn merges(&self) -> bool {
        self.level.is_last && self.skipping.merge_span > 0.0
    }

    #[inline(always)]
    pub fn min_transmittance(&self) -> f32 {
        if self.level.is_last { self.skipping.min_transmittance } else { self.skipping.min_placing_transmittance }
    }

    /// The share of the light that passes a sample of this raw density.
    #[inline(always)]
    pub fn survival(&self, sample: &Sample, raw: f32) -> f32 {
        (-(self.field.activations.density(raw) * sample.delta).min(80.0)).exp()
    }

    /// Whether the sample that ends at this index also gives the background its colour.
    #[inline(always)]
    fn is_background(&self, end: u32) -> bool {
        end == self.level.n_samples && self.level.is_last && self.field.fill == Fill::LastSample
    }

    #[inline(always)]
    fn may_have_density(&self, point: Vec3) -> bool {
        let Some((grid, centre, scale)) = self.grid else { return true };
        self.field.warp.apply(point).is_some_and(|point| grid.occupied(self.level.network, (point - centre) * scale))
    }
}

impl Ray {
    pub fn new(view: &ViewParams, Field { rays, sampler, .. }: &Field, pixel: [u32; 2]) -> Self {
        let (camera, rotation) = (&view.camera, view.camera.rotation());
        let through = |x: i32, y: i32| rotation * camera.direction([x, y]);
        let [x, y] = pixel.map(|at| at as i32);
        let unscaled = through(x, y);
        let scale = if rays.is_unit { unscaled.length_recip() } else { 1.0 };
        let (origin, direction) =
            if rays.ndc { to_ndc(view, unscaled) } else { (camera.origin.into(), scale * unscaled) };
        let view_direction = match rays.view_direction() {
            ViewDirection::Unit => unscaled.normalize(),
            ViewDirection::BeforeNdc => scale * unscaled,
            ViewDirection::InNdc => direction,
        };
        let mut ray = Self { origin, direction, length: direction.length(), view_direction, ..Self::default() };
        match sampler {
            Sampler::Cascades { cascades, .. } => {
                ray.span = cascades.span(origin, direction, [view.near, view.far], 0.5 * cascades.step);
            }
            Sampler::Steps { steps, .. } => ray.span = steps.span(origin, direction, [view.near, view.far]),
            Sampler::Hierarchical(hierarchy) if !matches!(hierarchy.footprint, Footprint::Frustum { .. }) => {}
            Sampler::Hierarchical(_) if rays.radius == Radius::SameArea => {
                let [across, down] =
                    [through(x + 1, y), through(x, y + 1)].map(|it| it.normalize().distance(unscaled.normalize()));
                ray.radius = (across * down / std::f32::consts::PI).sqrt();
            }
            Sampler::Hierarchical(_) => {
                // The last row and column take the spacing from two before them, as mip-NeRF does.
                let [left, top] = [0, 1].map(|i| pixel[i] as i32 - if pixel[i] + 1 == camera.size[i] { 2 } else { 0 });
                let spacing = if rays.ndc {
                    let at = |x: i32, y: i32| to_ndc(view, through(x, y)).0;
                    0.5 * (at(x, top).distance(at(x, top + 1)) + at(left, y).distance(at(left + 1, y)))
                } else {
                    scale * (rotation * (camera.direction([x, top]) - camera.direction([x, top + 1]))).length()
                };
                ray.radius = spacing * RADIUS_PER_PIXEL;
            }
        }
        ray
    }

    pub fn begin_level(&mut self) {
        (self.cursor, self.transmittance, self.is_in_empty_space) = (0, 1.0, true);
    }

    /// Returns whether the ray has more samples at this level, and decides how the next round treats them.
    pub fn begin_round(&mut self, context: &LevelContext<'_>) -> bool {
        self.takes_long_steps = context.merges() && !self.found_weight && self.n_steps_back < Skipping::MAX_STEPS_BACK;
        (self.found_weight, self.has_stepped_back) = (false, false);
        self.cursor < context.level.n_samples && !self.is_opaque(context)
    }

    #[inline(always)]
    fn is_opaque(&self, context: &LevelContext<'_>) -> bool {
        self.transmittance < context.min_transmittance()
    }

    /// Finds the next sample in the model's own occupied cells. A hierarchical model has none.
    #[inline(always)]
    pub fn march_cells(&mut self, context: &LevelContext<'_>) -> Found {
        let found = match &context.field.sampler {
            Sampler::Hierarchical(_) => None,
            Sampler::Cascades { cascades, occupancy } => cascades
                .march(occupancy, context.clearance, &self.span, cascades.step, &mut self.cursor)
                .map(|point| (point.position, point.distance * cascades.half_side / self.length, point.delta)),
            Sampler::Steps { steps, occupancy } => steps
                .march(&context.lattice, occupancy, context.clearance, &self.span, &mut self.progress)
                .map(|point| {
                    let warped = context.field.warp.apply(point.position.into());
                    (warped.unwrap_or_default().into(), point.distance, warped.map_or(0.0, |_| point.delta))
                }),
        };
        let Some((mean, t, delta)) = found else {
            self.cursor = u32::MAX;
            return None;
        };
        Some((SampleRange { first: 0, end: 1 }, Sample { mean, t, variance: [0.0; 3], delta }))
    }

    /// Finds the next range of a hierarchical model's level, whose samples lie at `t`.
    pub fn march_level(&mut self, context: &LevelContext<'_>, footprint: Footprint, t: &[f32]) -> Found {
        let (n_samples, n_intervals) = (context.level.n_samples as usize, context.level.n_edges as usize - 1);
        let is_dense = |i: usize| {
            (1..n_intervals).contains(&i)
                && (t[i + 1] - t[i]).min(t[i] - t[i - 1]) < Skipping::DENSE_SPANS * context.skipping.merge_span
        };
        let found = (self.cursor as usize..n_samples).find(|&i| {
            let at = if footprint == Footprint::Point { t[i] } else { 0.5 * (t[i] + t[i + 1]) };
            context.may_have_density(self.origin + at * self.direction)
                || (context.level.follows_other && is_dense(i))
                || context.is_background(i as u32 + 1)
        });
        let Some(first) = found else {
            self.cursor = n_samples as u32;
            return None;
        };

        let n_spans = if self.takes_long_steps {
            Skipping::LONG_STEP_SPANS
        } else {
            self.transmittance.sqrt().recip().min(Skipping::LONG_STEP_SPANS)
        };
        let mut end = first + 1;
        while context.merges() && end < n_intervals && t[end + 1] - t[first] < n_spans * context.skipping.merge_span {
            end += 1;
        }
        self.cursor = end as u32;

        // The range's sample has the range's mean width. It is in the middle, or at the end of a long step.
        let span = if end > n_intervals { LAST_GAP } else { t[end] - t[first] };
        let slack = span - span / (end - first) as f32;
        let before = if self.takes_long_steps { slack } else { 0.5 * slack };
        let (t0, t1) = (t[first] + before, || t[end] - (slack - before));
        let (t_mean, t, variance) = match footprint {
            Footprint::Point => (t0, t0, Vec3::ZERO),
            Footprint::Midpoint => (0.5 * (t0 + t1()), 0.5 * (t0 + t1()), Vec3::ZERO),
            Footprint::Frustum { shape, integrate } => {
                let (t_mean, variance) = self.gaussian(shape, t0, t1());
                (t_mean, 0.5 * (t0 + t1()), if integrate { variance } else { Vec3::ZERO })
            }
        };
        let mean = context.field.warp.apply(self.origin + t_mean * self.direction);
        let delta = mean.map_or(0.0, |_| span * self.length);
        let sample = Sample { mean: mean.unwrap_or_default().into(), t, variance: variance.into(), delta };
        Some((SampleRange { first: first as u32, end: end as u32 }, sample))
    }

    /// The mean `t` and the variance of mip-NeRF's Gaussian for the frustum from `t0` to `t1`.
    fn gaussian(&self, shape: RayShape, t0: f32, t1: f32) -> (f32, Vec3) {
        let (middle, half_width) = (0.5 * (t0 + t1), 0.5 * (t1 - t0));
        let (m, h, r) = (middle * middle, half_width * half_width, self.radius * self.radius);
        let (t_mean, along, across) = match shape {
            RayShape::Cylinder => (middle, h / 3.0, r / 4.0),
            RayShape::Cone => {
                let ratio = h / (3.0 * m + h).max(1e-30);
                let along = h / 3.0 - 4.0 / 15.0 * ratio * ratio * (12.0 * m - h);
                (middle + 2.0 * middle * ratio, along, r * (m / 4.0 + 5.0 / 12.0 * h - 4.0 / 15.0 * h * ratio))
            }
        };
        let squares = self.direction * self.direction;
        (t_mean, along * squares + across * (1.0 - squares / squares.element_sum().max(1e-10)))
    }

    /// Takes the next sample's raw density and its [survival](LevelContext::survival). Returns its weight, or at the
    /// last level the weight that its colour is to get; `None` if it needs neither.
    #[inline(always)]
    pub fn weigh(
        &mut self,
        context: &LevelContext<'_>,
        range: SampleRange,
        sample: &Sample,
        (raw, survival): (f32, f32),
    ) -> Option<f32> {
        self.sum.n_density_evaluations += 1;
        if self.has_stepped_back || self.is_opaque(context) {
            return None;
        }
        self.sum.overflowed |= u32::from(!(raw + Vec3::from(sample.mean).element_sum()).is_finite());
        let before = self.transmittance;
        if context.merges() && before * (1.0 - survival) > context.skipping.min_weight {
            self.found_weight = true;
            if self.takes_long_steps && range.end - range.first > 1 {
                (self.cursor, self.n_steps_back, self.has_stepped_back) = (range.first, self.n_steps_back + 1, true);
                return None;
            }
        }
        self.transmittance *= survival;
        // The remaining light of a ray that ends here would most likely be absorbed just behind.
        let takes_rest = context.skipping.is_fast != 0 && self.is_opaque(context);
        let weight = if takes_rest { before } else { before * (1.0 - survival) };
        if !context.level.is_last {
            return Some(weight);
        }
        if self.sum.opacity < 0.5 {
            self.sum.median_t = sample.t;
        }
        self.sum.opacity += weight;
        self.sum.weighted_t += weight * sample.t;
        self.carried += weight;
        if context.is_background(range.end) && !takes_rest {
            self.carried += self.transmittance;
        }
        (self.carried > context.skipping.min_weight).then(|| std::mem::take(&mut self.carried))
    }

    pub fn composite(&mut self, activations: &Activations, weight: f32, raw: &[f32]) {
        self.sum.n_colour_evaluations += 1;
        for (sum, &raw) in self.sum.rgb.iter_mut().zip(raw) {
            self.sum.overflowed |= u32::from(!raw.is_finite());
            *sum += weight * activations.colour(raw);
        }
    }
}

/// The origin and direction in NDC of the camera's ray along `direction`.
fn to_ndc(view: &ViewParams, direction: Vec3) -> (Vec3, Vec3) {
    let (origin, scale) = (Vec3::from(view.camera.origin), Vec2::from(view.ndc_scale));
    let origin = origin - (1.0 + origin.z) / direction.z * direction;
    (
        (-scale * origin.xy() / origin.z).extend(1.0 + 2.0 / origin.z),
        (-scale * (direction.xy() / direction.z - origin.xy() / origin.z)).extend(-2.0 / origin.z),
    )
}
