//! The settings that a user or a checkpoint's files can state, because the weights alone do not tell them.

use serde::{Deserialize, Serialize};

/// The shape that mip-NeRF casts through a pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum RayShape {
    /// A cone is the default.
    Cone,
    /// A cylinder is the default in NDC.
    Cylinder,
}

/// The function that turns the network's raw output into density.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Activation {
    /// NeRF uses this.
    Relu,
    /// mip-NeRF uses this.
    Softplus,
    /// Hash grids use this.
    Exp,
}

/// Settings that a model's weights do not tell. Any that is left as `None` takes the model's own value.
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
    /// The number of NeRF's coarse points, or of mip-NeRF's intervals at each level.
    pub samples: Option<u32>,
    /// The number of NeRF's importance samples; 0 renders the coarse network alone.
    pub fine_samples: Option<u32>,
    /// The number of mip-NeRF's levels.
    pub levels: Option<u32>,
    /// The `t` at which rays start.
    pub near: Option<f32>,
    /// The `t` at which rays end.
    pub far: Option<f32>,
    /// Whether the field lives in normalised device coordinates.
    pub ndc: Option<bool>,
    /// Whether the first level is evenly spaced in disparity instead of depth.
    pub lindisp: Option<bool>,
    /// The shape of mip-NeRF's rays.
    pub ray_shape: Option<RayShape>,
    /// Whether mip-NeRF integrates its encoding over each frustum.
    pub integrate: Option<bool>,
    /// The value that is added to mip-NeRF's weights before resampling.
    pub resample_padding: Option<f32>,
    /// The function that gives density, after `density_bias` has been added.
    pub density_activation: Option<Activation>,
    /// The value that is added to raw density.
    pub density_bias: Option<f32>,
    /// The amount by which the colour's sigmoid is widened at both ends.
    pub rgb_padding: Option<f32>,
    /// The colour behind both the render and the photograph, with channels from 0 to 1.
    pub background: Option<[f32; 3]>,
    /// The factor by which the images were reduced for training. It keeps NeRF's rays, which go through pixel corners,
    /// aligned with the photographs at any other size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trained_downscale: Option<u32>,
}

impl Settings {
    /// Returns these settings, with each gap filled from `fallback`.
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
            trained_downscale: self.trained_downscale.or(fallback.trained_downscale),
        }
    }
}
