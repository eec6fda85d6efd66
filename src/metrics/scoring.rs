//! Protocols: the ways in which other programs compute their scores.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumMessage, VariantArray};

use super::border::Border;
use crate::io::images::Blend;
use crate::model::Settings;
use crate::model::field::Field;
use crate::model::lpips::Backbone;

const SIGMA: f64 = 1.5;
const C2: f64 = 0.03 * 0.03;
/// instant-ngp's weights, from the middle of its window to the edge.
const INSTANT_NGP_WINDOW: [f64; 3] = [0.292082, 0.233881, 0.120078];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Display, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Scoring {
    /// Unclipped float images; SSIM with an 11 x 11 Gaussian window
    #[default]
    Mipnerf,
    /// Like mipnerf, but on white, and with both images truncated to 8 bits
    Nerfbaselines,
    /// The eval.py of mip-NeRF 360 and Zip-NeRF: like mipnerf, but with the render rounded to 8 bits and the run's
    /// eval_crop_borders; it adds both scores after colour correction
    Multinerf,
    /// Unclipped float images on black; no SSIM
    Jnerf,
    /// scikit-image's default SSIM: a uniform 7 x 7 window and sample covariance
    Skimage,
    /// ns-eval, except for splatfacto: clipped images; SSIM over every pixel, with mirrored borders and the images' own range; LPIPS with AlexNet
    Nerfstudio,
    /// instant-ngp's run.py: on black, blended in linear light; SSIM of luminance with a 5 x 5 window
    InstantNgp,
    /// instant-ngp's run.py with --nerf_compatibility, as in its paper: the same, but blended in sRGB
    InstantNgpSrgb,
    /// 3D Gaussian Splatting's metrics.py: on black, rounded to 8 bits; SSIM over every pixel, padded with zeros;
    /// LPIPS with VGG, of values left in [0, 1]
    #[strum(serialize = "3dgs")]
    #[serde(rename = "3dgs")]
    GaussianSplatting,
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
            Self::Jnerf | Self::InstantNgp | Self::InstantNgpSrgb | Self::GaussianSplatting => Some([0.0; 3]),
            Self::Mipnerf | Self::Multinerf | Self::Skimage | Self::Nerfstudio => None,
        }
    }

    /// Advice on the protocols that give the numbers of the program whose checkpoints have this format.
    pub fn advice_for(program: &str) -> Option<String> {
        let name = if program == "zipnerf" { "multinerf" } else { program };
        let own = Self::VARIANTS.iter().find(|own| own.to_string() == name)?;
        let advice = format!("use `protocol={own}` for the numbers that {program} prints");
        Some(match own {
            Self::InstantNgp => format!("{advice}, or `protocol={}` for those of its paper", Self::InstantNgpSrgb),
            _ => advice,
        })
    }

    /// The network of the LPIPS that the protocol's program always prints.
    pub fn backbone(self) -> Option<Backbone> {
        match self {
            Self::Nerfstudio => Some(Backbone::Alex),
            Self::GaussianSplatting => Some(Backbone::Vgg),
            _ => None,
        }
    }

    /// How a transparent image is blended with this background.
    pub fn blend(self, background: [f32; 3]) -> Blend {
        if self == Self::InstantNgp { Blend::InLinearLight(background) } else { Blend::Over(background) }
    }

    /// How the photographs are prepared for scoring this field's renders.
    pub fn blend_for(self, field: &Field) -> Blend {
        if field.loader.drops_alpha { Blend::DropAlpha } else { self.blend(field.settings.background) }
    }

    /// Clips or quantises values as the protocol does before it scores them. multinerf treats its two images
    /// differently, which [`Prepared`](super::Prepared) does.
    pub(super) fn prepare(self, values: &mut [f32]) {
        let mut to_8_bits =
            |offset: f32| values.iter_mut().for_each(|it| *it = f32::from((*it * 255.0 + offset) as u8) / 255.0);
        match self {
            Self::Mipnerf | Self::Multinerf | Self::Jnerf | Self::Skimage => {}
            Self::Nerfbaselines => to_8_bits(0.0),
            Self::GaussianSplatting => to_8_bits(0.5),
            Self::Nerfstudio | Self::InstantNgp | Self::InstantNgpSrgb => {
                values.iter_mut().for_each(|value| *value = value.clamp(0.0, 1.0))
            }
        }
    }

    /// What SSIM's window sees beyond the image. With `None`, SSIM covers only the pixels whose window is inside it.
    pub(super) fn border(self) -> Option<Border> {
        match self {
            Self::Nerfstudio => Some(Border::Mirrored),
            Self::InstantNgp | Self::InstantNgpSrgb => Some(Border::MirroredWithEdge),
            Self::GaussianSplatting => Some(Border::Zeros),
            Self::Mipnerf | Self::Multinerf | Self::Nerfbaselines | Self::Jnerf | Self::Skimage => None,
        }
    }

    /// The radius of SSIM's window, or `None` if the protocol has no SSIM.
    pub fn radius(self) -> Option<u32> {
        match self {
            Self::Mipnerf | Self::Multinerf | Self::Nerfbaselines | Self::Nerfstudio | Self::GaussianSplatting => {
                Some(5)
            }
            Self::InstantNgp | Self::InstantNgpSrgb => Some(2),
            Self::Skimage => Some(3),
            Self::Jnerf => None,
        }
    }

    /// The filter's 11 taps, padded to 12 for the shader's alignment.
    pub(super) fn window(self) -> [f32; 12] {
        let weight = |tap: usize| match tap.abs_diff(5) {
            distance if distance > self.radius().unwrap_or(0) as usize => 0.0,
            _ if self == Self::Skimage => 1.0,
            distance if matches!(self, Self::InstantNgp | Self::InstantNgpSrgb) => INSTANT_NGP_WINDOW[distance],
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
