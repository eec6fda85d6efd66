//! The occupancy cascades and the step lengths of instant-ngp and JNeRF. A [`Marcher`](super::Marcher) steps through them.
//!
//! Lengths are in the model's units. Cascade `c` is a cube of side `2^c` about (0.5, 0.5, 0.5), with 128 cells along a
//! side. Its bits are in Morton order with x lowest.

use glam::{Mat3, Vec3};
use serde::{Deserialize, Serialize};

use super::Span;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Steps {
    pub n_cascades: u32,
    pub crop: Crop,
    pub stepping: Stepping,
    /// A step is about `growth` times `t` long, within these bounds. Equal bounds give a constant step.
    pub min_step: f32,
    pub max_step: f32,
    pub growth: f32,
    /// A ray ends after this many samples.
    pub max_samples: Option<u32>,
    /// A ray ends once less light than this gets through, and its colour is then divided by its opacity.
    pub min_transmittance: f32,
}

/// Rays are sampled where `rows` times the point lies between `min` and `max`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Crop {
    pub rows: [[f32; 3]; 3],
    pub min: [f32; 3],
    pub max: [f32; 3],
}

impl Crop {
    /// The cube of this side about (0.5, 0.5, 0.5).
    pub fn cube(side: f32) -> Self {
        Self { rows: Mat3::IDENTITY.to_cols_array_2d(), min: [0.5 - 0.5 * side; 3], max: [0.5 + 0.5 * side; 3] }
    }

    pub(super) fn contains(&self, point: Vec3) -> bool {
        let turned = Mat3::from_cols_array_2d(&self.rows).transpose() * point;
        turned.cmpge(self.min.into()).all() && turned.cmple(self.max.into()).all()
    }
}

/// In both, the first sample lies half a step past the ray's start, and a sample sits at the start of its step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Stepping {
    /// `t` is a smooth function of the step's number. Between the bounds it grows by the factor `1 + growth` a step.
    Lattice,
    /// Each step is added to `t` in f32, and the rounding shows. A long step looks up a coarser cascade than its point's.
    Summed,
}

impl Steps {
    pub const CELLS: u32 = 128;
    /// This is a 1,024th of the unit cube's diagonal.
    pub const PAPER_STEP: f32 = 1.732_050_8 / 1024.0;
    pub const WORDS_PER_CASCADE: usize = Self::CELLS.pow(3) as usize / 32;
    /// This keeps a shader's loops under the 65,535 turns after which Mesa 22 silently ends them.
    const MAX_SUMMED_STEPS: f32 = 40_000.0;

    /// Clips the ray `origin + t * direction`, whose direction has unit length.
    pub fn span(&self, origin: Vec3, direction: Vec3, [near, far]: [f32; 2]) -> Span {
        let to_crop = Mat3::from_cols_array_2d(&self.crop.rows).transpose();
        let (from, along) = (to_crop * origin, to_crop * direction);
        let along = along.abs().max(Vec3::splat(1e-9)).copysign(along);
        let [low, high] = [self.crop.min, self.crop.max].map(|corner| (Vec3::from(corner) - from) / along);
        let (entry, end) = (low.min(high).max_element().max(near), low.max(high).min_element().min(far));
        let start = match self.stepping {
            Stepping::Lattice => Lattice::of(self).number_at(entry + 1e-6) + 0.5,
            Stepping::Summed => entry + 0.5 * self.step_at(entry),
        };
        // Far from the box, steps would vanish in rounding and the march would never end.
        let end = if end < 4e6 * self.step_at(entry) { end } else { 0.0 };
        Span { origin: origin.into(), start, direction: direction.into(), end }
    }

    #[inline(always)]
    pub(super) fn step_at(&self, t: f32) -> f32 {
        (t * self.growth).max(self.min_step).min(self.max_step)
    }

    #[inline(always)]
    pub(super) fn cell_side(cascade: u32) -> f32 {
        (1 << cascade) as f32 / Self::CELLS as f32
    }

    /// The box in which instant-ngp scores, if that is not the model's own. It is the whole cube, cut to the test set's
    /// `render_aabb`. JNeRF, whose steps are summed, reads no such key.
    pub fn crop_for_scoring(&self, render_box: Option<[[f32; 3]; 2]>) -> Result<Option<Crop>> {
        if self.stepping == Stepping::Summed {
            return Ok(None);
        }
        let whole = Crop::cube((1 << (self.n_cascades - 1)) as f32);
        let [low, high] = render_box.unwrap_or([whole.min, whole.max]).map(Vec3::from);
        let (min, max) = (low.max(whole.min.into()), high.min(whole.max.into()));
        if min.cmpge(max).any() {
            let cause = format!("the dataset's render_aabb, from {low} to {high}, holds no part of the model");
            return Err(Error::input(cause, "correct or remove that key of the camera file"));
        }
        Ok(Some(Crop { min: min.into(), max: max.into(), ..whole }).filter(|crop| *crop != self.crop))
    }

    /// This must pass before any other method is called.
    pub fn validate(&self) -> Result<()> {
        let [min, max] = [self.crop.min, self.crop.max].map(Vec3::from);
        let rows = Mat3::from_cols_array_2d(&self.crop.rows);
        let is_box = min.cmple(max).all() && (max - min).length() < 1e3 && min.length() < 1e3;
        let is_sized = (1..=8).contains(&self.n_cascades)
            && (1e-4..=self.max_step).contains(&self.min_step)
            && self.max_step <= 1e3
            && (self.growth == 0.0 || (1e-4..=1.0).contains(&self.growth))
            && (0.0..1.0).contains(&self.min_transmittance);
        if !(is_box && is_sized && (rows * rows.transpose()).abs_diff_eq(Mat3::IDENTITY, 1e-2)) {
            let cause = format!("its crop box or its steps are out of range: {self:?}");
            return Err(Error::input(cause, "use a checkpoint that an unmodified program wrote"));
        }
        let n_steps = Lattice::of(self).number_at((max - min).length());
        if self.stepping == Stepping::Summed && n_steps > Self::MAX_SUMMED_STEPS {
            let cause = format!("a ray would take {n_steps:.0} steps, and the limit is {}", Self::MAX_SUMMED_STEPS);
            return Err(Error::input(cause, "train with a smaller box, or with steps that grow"));
        }
        Ok(())
    }
}

/// The function from a step's number to its `t`: a line, an exponential, and a line again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lattice {
    pub min_step: f32,
    pub max_step: f32,
    /// The logarithm of the factor by which `t` grows in a step.
    pub rate: f32,
    /// The numbers of the steps at which growth begins and ends.
    pub first: f32,
    pub last: f32,
}

impl Lattice {
    pub fn of(&Steps { min_step, max_step, growth, .. }: &Steps) -> Self {
        // Without growth, the first line goes on further than any ray.
        let rate = growth.ln_1p().max(1e-12);
        Self { min_step, max_step, rate, first: 1.0 / rate, last: (1.0 + (max_step / min_step).ln()) / rate }
    }

    #[inline(always)]
    pub(super) fn t_at(&self, number: f32) -> f32 {
        match number {
            n if n <= self.first => n * self.min_step,
            n if n <= self.last => self.first * self.min_step * ((n - self.first) * self.rate).exp(),
            n => (self.first + n - self.last) * self.max_step,
        }
    }

    #[inline(always)]
    pub(super) fn number_at(&self, t: f32) -> f32 {
        match t / self.min_step {
            n if n <= self.first => n,
            n if t <= self.first * self.max_step => self.first * (1.0 + (n * self.rate).ln()),
            _ => t / self.max_step - self.first + self.last,
        }
    }
}

#[cfg(test)]
mod tests {
    use glam::UVec3;

    use super::*;
    use crate::model::{Clearance, Marcher};
    use crate::random::Random;

    /// Takes every step in f64, and tests each. Gives the `t` of the samples.
    fn naive(steps: &Steps, occupancy: &[u32], origin: Vec3, direction: Vec3) -> Vec<f64> {
        let [min_step, max_step, growth] = [steps.min_step, steps.max_step, steps.growth].map(f64::from);
        let to_crop = Mat3::from_cols_array_2d(&steps.crop.rows).transpose().as_dmat3();
        let (mut t, mut found) = (0.5 * min_step + 1e-6, Vec::new());
        loop {
            let point = origin.as_dvec3() + t * direction.as_dvec3();
            let local = (to_crop * point).as_vec3();
            if local.cmplt(steps.crop.min.into()).any() || local.cmpgt(steps.crop.max.into()).any() {
                return found;
            }
            let holds = |cascade: &u32| (point - 0.5).abs().max_element() < 0.5 * f64::from(1 << cascade);
            let cascade = (0..steps.n_cascades).find(holds).unwrap_or(steps.n_cascades - 1);
            let cell = (((point - 0.5) / f64::from(1 << cascade) + 0.5) * 128.0).as_uvec3().min(UVec3::splat(127));
            let bit = (0..21).fold(cascade << 21, |bit, at| bit | (cell[at as usize % 3] >> (at / 3) & 1) << at);
            found.extend((occupancy[bit as usize / 32] >> (bit % 32) & 1 == 1).then_some(t));
            // The lattice solves dt/dn = clamp(t ln(1 + growth)), which small parts of a step approach.
            (0..64).for_each(|_| {
                let slope = |t: f64| (t * growth.ln_1p()).clamp(min_step, max_step);
                t += slope(t + slope(t) / 128.0) / 64.0;
            });
        }
    }

    #[test]
    fn jumps_over_empty_cells_miss_no_step_of_the_lattice_in_a_turned_box() {
        let mut random = Random::new(5);
        let block = |_| if random.below(3) == 0 { [0; 2].map(|_| random.below(1 << 31) as u32) } else { [0; 2] };
        let occupancy = Vec::from_iter((0..4 * Steps::WORDS_PER_CASCADE).flat_map(block));
        let rows = Mat3::from_rotation_y(0.3).to_cols_array_2d();
        let steps = Steps {
            n_cascades: 8,
            crop: Crop { rows, min: [-40.0, -30.0, -35.0], max: [35.0, 45.0, 30.0] },
            stepping: Stepping::Lattice,
            min_step: Steps::PAPER_STEP,
            max_step: 32.0 * Steps::PAPER_STEP,
            growth: 1.0 / 256.0,
            max_samples: None,
            min_transmittance: 0.0,
        };
        steps.validate().unwrap();
        let (mut n_samples, mut n_unmatched) = (0, 0);
        for _ in 0..40 {
            let [origin, direction] = [0; 2].map(|_| Vec3::from_slice(&random.signed(3)));
            let (span, mut cursor) = (steps.span(origin, direction.normalize(), [0.0, 1e9]), 0);
            let march = || Marcher::of_steps(steps).march(&occupancy, &Clearance::default(), &span, &mut cursor);
            let got = Vec::from_iter(std::iter::from_fn(march).map(|point| f64::from(point.distance)));
            let want = naive(&steps, &occupancy, origin, direction.normalize());
            let n_matched = want.iter().filter(|&t| got.iter().any(|other| (other / t - 1.0).abs() < 1e-4)).count();
            (n_samples, n_unmatched) = (n_samples + want.len(), n_unmatched + got.len() + want.len() - 2 * n_matched);
        }
        // Rounding may put a sample on the other side of a cell's wall.
        assert!(n_samples > 5000 && n_unmatched <= n_samples / 1000, "{n_unmatched} of {n_samples}");
    }
}
