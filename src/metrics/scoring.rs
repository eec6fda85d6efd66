//! Protocols: the ways in which other programs compute PSNR and SSIM.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumMessage, VariantArray};

use crate::model::Settings;

const SIGMA: f64 = 1.5;
const C2: f64 = 0.03 * 0.03;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumMessage, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scoring {
    /// Unclipped float images; SSIM with an 11 x 11 Gaussian window
    #[default]
    Mipnerf,
    /// Like mipnerf, but on white, and with both images truncated to 8 bits
    Nerfbaselines,
    /// Unclipped float images on black; no SSIM
    Jnerf,
    /// scikit-image's default SSIM: a uniform 7 x 7 window and sample covariance
    Skimage,
}

impl Scoring {
    /// Adds this protocol's background to `flags`, unless they set one.
    pub fn complete(self, flags: &Settings) -> Settings {
        flags.or(&Settings { background: self.background(), ..Settings::default() })
    }

    /// `None` means that the model's own background is used.
    pub fn background(self) -> Option<[f32; 3]> {
        match self {
            Self::Nerfbaselines => Some([1.0; 3]),
            Self::Jnerf => Some([0.0; 3]),
            Self::Mipnerf | Self::Skimage => None,
        }
    }

    /// The radius of SSIM's window, or `None` if the protocol has no SSIM.
    pub fn radius(self) -> Option<u32> {
        match self {
            Self::Mipnerf | Self::Nerfbaselines => Some(5),
            Self::Skimage => Some(3),
            Self::Jnerf => None,
        }
    }

    /// The filter's 11 taps, padded to 12 for the shader's alignment.
    pub(super) fn window(self) -> [f32; 12] {
        let weight = |tap: usize| match tap.abs_diff(5) {
            distance if distance > self.radius().unwrap_or(0) as usize => 0.0,
            _ if self == Self::Skimage => 1.0,
            distance => (-0.5 * (distance as f64 / SIGMA).powi(2)).exp(),
        };
        let total: f64 = (0..11).map(weight).sum();
        std::array::from_fn(|tap| (weight(tap) / total) as f32)
    }

    /// scikit-image's sample covariances are 49/48 of the filter's. Scaling C2 by 48/49 has the same effect.
    pub(super) fn c2(self) -> f32 {
        (if self == Self::Skimage { C2 * 48.0 / 49.0 } else { C2 }) as f32
    }
}
