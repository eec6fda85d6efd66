//! The quantity in which a ray's samples are evenly spaced. `shaders/samplers/spacing.wgsl` does the same.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub(crate) enum Spacing {
    Linear,
    Disparity,
    /// Linear up to `t` = 1, and disparity beyond. Later levels are drawn in this quantity too.
    Piecewise,
    /// Zip-NeRF's curve is linear near the camera, and tends to this power of `t` far from it.
    PowerLadder {
        power: f32,
        premultiplier: f32,
    },
}

impl Spacing {
    /// The `t` that lies `fraction` of the way from `start` to `end` in this quantity.
    pub fn between(self, start: f32, end: f32, fraction: f32) -> f32 {
        match self {
            Self::Linear => start * (1.0 - fraction) + end * fraction,
            Self::Disparity => 1.0 / ((1.0 - fraction) / start + fraction / end),
            Self::Piecewise => {
                let [start, end] = [start, end].map(|t| if t < 1.0 { t - 2.0 } else { -1.0 / t });
                let at = Self::Linear.between(start, end, fraction);
                if at < -1.0 { at + 2.0 } else { -1.0 / at }
            }
            Self::PowerLadder { .. } => self.t_of(Self::Linear.between(self.of(start), self.of(end), fraction)),
        }
    }

    /// The value of this quantity at `t`, as mip-NeRF 360 and Zip-NeRF scale it.
    pub fn of(self, t: f32) -> f32 {
        match self {
            Self::Linear => t,
            Self::Disparity => 1.0 / t,
            Self::Piecewise if t < 1.0 => 0.5 * t,
            Self::Piecewise => 1.0 - 0.5 / t,
            Self::PowerLadder { power, premultiplier } => {
                let knee = (power - 1.0).abs();
                knee / power * ((premultiplier * t / knee + 1.0).powf(power) - 1.0)
            }
        }
    }

    /// The inverse of [`of`](Self::of).
    pub fn t_of(self, value: f32) -> f32 {
        match self {
            Self::Linear => value,
            Self::Disparity => 1.0 / value,
            Self::Piecewise if value < 0.5 => 2.0 * value,
            Self::Piecewise => 0.5 / (1.0 - value),
            Self::PowerLadder { power, premultiplier } => {
                // Zip-NeRF stops one step of f32 short of the curve's limit, where `t` would be infinite.
                let knee = (power - 1.0).abs();
                knee * ((power / knee * value + 1.0).max(0.5 * f32::EPSILON).powf(power.recip()) - 1.0) / premultiplier
            }
        }
    }

    pub(crate) fn is_valid(self) -> bool {
        let Self::PowerLadder { power, premultiplier } = self else { return true };
        [power.abs(), (power - 1.0).abs(), premultiplier].iter().all(|it| (1e-3..=1e6).contains(it))
    }
}
