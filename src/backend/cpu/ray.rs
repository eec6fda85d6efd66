//! One ray's way through a level. Twin of the `rays`, `march`, `weigh` and `composite` shaders.

use glam::{Vec2, Vec3, Vec3Swizzles};

use crate::backend::{RaySum, Sample, SampleRange, Skipping, ViewParams};
use crate::model::field::{Field, Level, ResolvedSettings};
use crate::model::occupancy::OccupancyGrid;
use crate::model::{HashModel, Method, RayShape, Span};

/// Makes a disc of this radius as wide, by variance, as a square pixel of side 1.
const RADIUS_PER_PIXEL: f32 = 0.577_350_26;
/// NeRF's last sample stands for everything behind it.
const LAST_GAP: f32 = 1e10;

#[derive(Clone, Copy, Default)]
pub(super) struct Ray {
    origin: Vec3,
    direction: Vec3,
    radius: f32,
    /// Through a hash grid's cascades.
    span: Span,
    pub view_direction: Vec3,
    pub has_view_term: bool,
    /// The next sample of this level.
    cursor: u32,
    transmittance: f32,
    /// Weight that no colour has been evaluated for yet.
    carried: f32,
    n_retreats: u32,
    /// These three are of the current round.
    is_scouting: bool,
    found_weight: bool,
    has_retreated: bool,
    pub sum: RaySum,
}

/// What every ray of a level shares.
pub(super) struct LevelContext<'a> {
    pub settings: &'a ResolvedSettings,
    pub level: Level,
    pub skipping: Skipping,
    pub grid: Option<&'a OccupancyGrid>,
    pub grid_scale: Vec3,
    pub hash_model: Option<&'a HashModel>,
}

impl LevelContext<'_> {
    pub fn merges(&self) -> bool {
        self.level.is_last && self.skipping.merge_span > 0.0
    }
}

impl Ray {
    pub fn new(view: &ViewParams, field: &Field, pixel: [u32; 2]) -> Self {
        let (camera, settings) = (&view.camera, &field.settings);
        let rotation = camera.rotation();
        let through = |x: i32, y: i32| rotation * camera.direction([x, y]);
        let [x, y] = pixel.map(|at| at as i32);
        let (origin, direction) = (Vec3::from(camera.origin), through(x, y));
        let mut ray = Self { origin, direction, view_direction: direction.normalize(), ..Self::default() };
        if settings.ndc {
            (ray.origin, ray.direction) = to_ndc(view, direction);
        }
        if let Some(HashModel { cascades, .. }) = field.hash_model() {
            ray.span = cascades.span(origin, direction, [view.near, view.far], 0.5 * cascades.step);
        }
        if settings.method == Method::MipNerf {
            // The last row and column take the spacing from two before them, as the reference does.
            let [left, top] = [0, 1].map(|i| pixel[i] as i32 - if pixel[i] + 1 == camera.size[i] { 2 } else { 0 });
            let spacing = if settings.ndc {
                ray.view_direction = direction;
                let at = |x: i32, y: i32| to_ndc(view, through(x, y)).0;
                0.5 * (at(x, top).distance(at(x, top + 1)) + at(left, y).distance(at(left + 1, y)))
            } else {
                (rotation * (camera.direction([x, top]) - camera.direction([x, top + 1]))).length()
            };
            ray.radius = spacing * RADIUS_PER_PIXEL;
        }
        ray
    }

    pub fn begin_level(&mut self) {
        (self.cursor, self.transmittance) = (0, 1.0);
    }

    /// Whether it has more samples at this level; if so, decides how the next round treats them.
    pub fn begin_round(&mut self, context: &LevelContext<'_>) -> bool {
        self.is_scouting = context.merges() && !self.found_weight && self.n_retreats < Skipping::MAX_RETREATS;
        (self.found_weight, self.has_retreated) = (false, false);
        self.cursor < context.level.n_samples && !self.is_opaque(&context.skipping)
    }

    fn is_opaque(&self, skipping: &Skipping) -> bool {
        self.transmittance < skipping.min_transmittance
    }

    /// The next run of samples worth evaluating, and the one sample that stands for it.
    pub fn march(&mut self, context: &LevelContext<'_>, t: &[f32]) -> Option<(SampleRange, Sample)> {
        match context.hash_model {
            Some(model) => self.march_cascades(model),
            None => self.march_edges(context, t),
        }
    }

    fn march_cascades(&mut self, HashModel { cascades, occupancy, .. }: &HashModel) -> Option<(SampleRange, Sample)> {
        let Some(point) = cascades.march(occupancy, &self.span, cascades.step, &mut self.cursor) else {
            self.cursor = u32::MAX;
            return None;
        };
        let t = point.distance * cascades.half_side / self.direction.length();
        Some((
            SampleRange { first: 0, end: 1 },
            Sample { mean: point.position, t, variance: [0.0; 3], delta: point.delta },
        ))
    }

    fn march_edges(&mut self, context: &LevelContext<'_>, t: &[f32]) -> Option<(SampleRange, Sample)> {
        let is_nerf = context.settings.method == Method::Nerf;
        let n_samples = context.level.n_samples as usize;
        let n_intervals = n_samples - usize::from(is_nerf);
        let is_crowded = |i: usize| {
            (1..n_intervals).contains(&i)
                && (t[i + 1] - t[i]).min(t[i] - t[i - 1]) < Skipping::CROWDED_SPANS * context.skipping.merge_span
        };
        let found = (self.cursor as usize..n_samples).find(|&i| {
            let at = if is_nerf { t[i] } else { 0.5 * (t[i] + t[i + 1]) };
            let point = (self.origin + at * self.direction) * context.grid_scale;
            context.grid.is_none_or(|grid| grid.occupied(context.level.mlp, point))
                || (context.level.follows_other && is_crowded(i))
        });
        let Some(first) = found else {
            self.cursor = n_samples as u32;
            return None;
        };

        let n_spans = if self.is_scouting {
            Skipping::SCOUT_SPANS
        } else {
            self.transmittance.sqrt().recip().min(Skipping::SCOUT_SPANS)
        };
        let mut end = first + 1;
        while context.merges() && end < n_intervals && t[end + 1] - t[first] < n_spans * context.skipping.merge_span {
            end += 1;
        }
        self.cursor = end as u32;

        // A run's sample is of average width: in its middle, or at its end when scouting.
        let span = if end > n_intervals { LAST_GAP } else { t[end] - t[first] };
        let slack = span - span / (end - first) as f32;
        let before = if self.is_scouting { slack } else { 0.5 * slack };
        let (t0, delta) = (t[first] + before, span * self.direction.length());
        let sample = if is_nerf {
            Sample { mean: (self.origin + t0 * self.direction).into(), t: t0, variance: [0.0; 3], delta }
        } else {
            Sample { delta, ..self.gaussian(context.settings, t0, t[end] - (slack - before)) }
        };
        Some((SampleRange { first: first as u32, end: end as u32 }, sample))
    }

    /// mip-NeRF's approximation of the frustum from `t0` to `t1`.
    fn gaussian(&self, settings: &ResolvedSettings, t0: f32, t1: f32) -> Sample {
        let (middle, half_width) = (0.5 * (t0 + t1), 0.5 * (t1 - t0));
        let (m, h, r) = (middle * middle, half_width * half_width, self.radius * self.radius);
        let (t_mean, along, across) = match settings.ray_shape {
            RayShape::Cylinder => (middle, h / 3.0, r / 4.0),
            RayShape::Cone => {
                let ratio = h / (3.0 * m + h).max(1e-30);
                let along = h / 3.0 - 4.0 / 15.0 * ratio * ratio * (12.0 * m - h);
                (middle + 2.0 * middle * ratio, along, r * (m / 4.0 + 5.0 / 12.0 * h - 4.0 / 15.0 * h * ratio))
            }
        };
        let squares = self.direction * self.direction;
        let variance = along * squares + across * (1.0 - squares / squares.element_sum().max(1e-10));
        let variance = if settings.integrate { variance.into() } else { [0.0; 3] };
        Sample { mean: (self.origin + t_mean * self.direction).into(), t: middle, variance, delta: 0.0 }
    }

    /// Takes the next sample's density. Returns its weight, or at the last level the weight that its
    /// colour is to get; `None` if it needs neither.
    pub fn weigh(&mut self, context: &LevelContext<'_>, run: SampleRange, sample: &Sample, raw: f32) -> Option<f32> {
        self.sum.n_density_evaluations += 1;
        if self.has_retreated || self.is_opaque(&context.skipping) {
            return None;
        }
        self.sum.overflowed |= u32::from(!(raw + Vec3::from(sample.mean).element_sum()).is_finite());
        let before = self.transmittance;
        let survival = (-(context.settings.density(raw) * sample.delta).min(80.0)).exp();
        if context.merges() && before * (1.0 - survival) > context.skipping.min_weight {
            self.found_weight = true;
            if self.is_scouting && run.end - run.first > 1 {
                (self.cursor, self.n_retreats, self.has_retreated) = (run.first, self.n_retreats + 1, true);
                return None;
            }
        }
        self.transmittance *= survival;
        // What is left of a ray that ends here would most likely be absorbed just behind.
        let ends = self.is_opaque(&context.skipping);
        let weight = if ends { before } else { before * (1.0 - survival) };
        if !context.level.is_last {
            return Some(weight);
        }
        self.sum.opacity += weight;
        self.sum.weighted_t += weight * sample.t;
        self.carried += weight;
        (self.carried > context.skipping.min_weight).then(|| std::mem::take(&mut self.carried))
    }

    pub fn composite(&mut self, settings: &ResolvedSettings, weight: f32, raw: &[f32]) {
        self.sum.n_colour_evaluations += 1;
        for (sum, raw) in self.sum.rgb.iter_mut().zip(raw) {
            *sum += weight * ((1.0 + 2.0 * settings.rgb_padding) / (1.0 + (-raw).exp()) - settings.rgb_padding);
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
