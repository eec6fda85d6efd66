//! Conventions that weights alone do not tell.

use serde::{Deserialize, Serialize};

/// Whose sampler, pixel convention and compositing a model was trained with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Method {
    /// Points along rays through pixel corners (Mildenhall et al. 2020).
    Nerf,
    /// Frustums around rays through pixel centres (Barron et al. 2021).
    MipNerf,
    /// Even steps through occupancy cascades, along rays through pixel centres (Müller et al. 2022).
    HashGrid,
}

/// What mip-NeRF casts through a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RayShape {
    /// The default.
    Cone,
    /// The default in NDC.
    Cylinder,
}

/// From the network's raw output to density.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Activation {
    /// NeRF's.
    Relu,
    /// mip-NeRF's.
    Softplus,
    /// A hash grid's.
    Exp,
}

/// What weights do not tell, as one source states it. What no source states takes the method's published value.
///
/// ```
/// let mut settings = raybatch::Settings::default();
/// settings.background = Some([0.0; 3]);
/// let model = raybatch::Model::open("assets/demo")?.with_settings(settings);
/// # Ok::<(), raybatch::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// NeRF's coarse points; mip-NeRF's intervals at each level.
    pub samples: Option<u32>,
    /// NeRF's importance samples; 0 renders the coarse network alone.
    pub fine_samples: Option<u32>,
    /// mip-NeRF's levels.
    pub levels: Option<u32>,
    /// Where rays start.
    pub near: Option<f32>,
    /// Where rays end.
    pub far: Option<f32>,
    /// Whether the field lives in normalised device coordinates.
    pub ndc: Option<bool>,
    /// Whether the first level is evenly spaced in disparity instead of depth.
    pub lindisp: Option<bool>,
    /// Of mip-NeRF's rays.
    pub ray_shape: Option<RayShape>,
    /// Whether mip-NeRF integrates its encoding over each frustum.
    pub integrate: Option<bool>,
    /// Added to mip-NeRF's weights before resampling.
    pub resample_padding: Option<f32>,
    /// Applied after `density_bias`.
    pub density_activation: Option<Activation>,
    /// Added to raw density.
    pub density_bias: Option<f32>,
    /// Widens the colour's sigmoid at both ends.
    pub rgb_padding: Option<f32>,
    /// Behind render and photograph alike, from 0 to 1.
    pub background: Option<[f32; 3]>,
}

impl Settings {
    /// These settings, with `fallback`'s wherever these state nothing.
    pub(crate) fn or(&self, fallback: &Self) -> Self {
        Self {
            samples: self.samples.or(fallback.samples),
            fine_samples: self.fine_samples.or(fallback.fine_samples),
            levels: self.levels.or(fallback.levels),
            near: self.near.or(fallback.near),
            far: self.far.or(fallback.far),
            ndc: self.ndc.or(fallback.ndc),
            lindisp: self.lindisp.or(fallback.lindisp),
            ray_shape: self.ray_shape.or(fallback.ray_shape),
            integrate: self.integrate.or(fallback.integrate),
            resample_padding: self.resample_padding.or(fallback.resample_padding),
            density_activation: self.density_activation.or(fallback.density_activation),
            density_bias: self.density_bias.or(fallback.density_bias),
            rgb_padding: self.rgb_padding.or(fallback.rgb_padding),
            background: self.background.or(fallback.background),
        }
    }
}
