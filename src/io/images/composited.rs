//! An image over a background, as it is scored.

use std::sync::Arc;

use super::image::composite;
use super::{DecodedImage, Mask, Rows, computed};
use crate::error::Result;

/// How an image's alpha is applied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Blend {
    DropAlpha,
    /// The stored values are blended with this colour.
    Over([f32; 3]),
    /// Both colours are taken from sRGB to linear light, blended there, and taken back.
    InLinearLight([f32; 3]),
}

impl Blend {
    pub(super) fn apply(self, rgba @ [red, green, blue, alpha]: [f32; 4]) -> [f32; 3] {
        match self {
            Self::Over(background) => composite(rgba, background),
            Self::InLinearLight(background) if alpha < 1.0 => {
                let [red, green, blue] = [red, green, blue].map(linear_from_srgb);
                composite([red, green, blue, alpha], background.map(linear_from_srgb)).map(srgb_from_linear)
            }
            _ => [red, green, blue],
        }
    }
}

pub(super) fn srgb_from_linear(value: f32) -> f32 {
    if value <= 0.003_130_8 { 12.92 * value } else { (1.055 * f64::from(value).powf(1.0 / 2.4) - 0.055) as f32 }
}

fn linear_from_srgb(value: f32) -> f32 {
    if value <= 0.04045 { value / 12.92 } else { ((f64::from(value) + 0.055) / 1.055).powf(2.4) as f32 }
}

#[derive(Clone)]
pub(crate) struct Composited {
    pub rgb: Arc<dyn Rows>,
    /// The alpha with which each pixel was blended.
    pub opacity: Arc<dyn Rows>,
    /// If there is a mask, only the pixels inside it are scored, and `rgb` is black outside it.
    pub mask: Option<Arc<Mask>>,
}

impl Composited {
    /// The image stays in its own bits, and is converted as it is read.
    pub fn new(image: DecodedImage, blend: Blend) -> Self {
        let (size, image) = (image.size, Arc::new(image));
        let for_rgb = image.clone();
        let rgb = computed(size, 3, move |x, y, out| {
            for_rgb.rgb_row(x, y, blend, out);
            Ok(())
        });
        let opacity = computed(size, 1, move |x, y, out| {
            image.read_row(x, y, out, |[.., alpha]| if blend == Blend::DropAlpha { 1.0 } else { alpha });
            Ok(())
        });
        Self { rgb, opacity, mask: None }
    }

    pub fn within(self, mask: Mask) -> Self {
        let mask = Arc::new(mask);
        Self { rgb: mask.apply(self.rgb), opacity: self.opacity, mask: Some(mask) }
    }

    /// The BLAKE3 hash of the colours, and of the mask if there is one.
    pub fn hash(&self) -> Result<String> {
        let of_colours = self.rgb.hash()?;
        let Some(mask) = &self.mask else { return Ok(of_colours) };
        let mut hasher = blake3::Hasher::new();
        Ok(hasher.update(of_colours.as_bytes()).update(bytemuck::cast_slice(&mask.is_inside)).finalize().to_string())
    }
}
