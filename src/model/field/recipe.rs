//! Settings with every gap filled by the method's published value.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::model::{Activation, Method, RayShape, Settings};

/// Keeps every shader's loops under the 65,535 turns after which Mesa 22 ends them silently.
const MAX_SAMPLES: u32 = 4096;
const MAX_LEVELS: u32 = 8;
const MAX_FAR: f32 = 1e9;

/// How a field is sampled and composited. [`Settings`] describes the fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ResolvedSettings {
    pub method: Method,
    pub samples: u32,
    pub fine_samples: u32,
    pub levels: u32,
    pub near: f32,
    pub far: f32,
    pub ndc: bool,
    pub lindisp: bool,
    pub ray_shape: RayShape,
    pub integrate: bool,
    pub resample_padding: f32,
    pub density_activation: Activation,
    pub density_bias: f32,
    pub rgb_padding: f32,
    pub background: [f32; 3],
}

impl ResolvedSettings {
    /// An exponential density stops growing here, where any step is opaque.
    pub const MAX_EXPONENT: f32 = 15.0;

    pub fn resolve(method: Method, stated: &Settings) -> Result<Self> {
        if method == Method::HashGrid {
            return Self::of_hash_grid(stated);
        }
        let is_mip = method == Method::MipNerf;
        let ndc = stated.ndc.unwrap_or(false);
        let fine_samples = if is_mip { 0 } else { stated.fine_samples.unwrap_or(128) };
        let settings = Self {
            method,
            samples: stated.samples.unwrap_or(if is_mip { 128 } else { 64 }),
            fine_samples,
            levels: if is_mip { stated.levels.unwrap_or(2) } else { 1 + u32::from(fine_samples > 0) },
            near: stated.near.unwrap_or(if ndc { 0.0 } else { 2.0 }),
            far: stated.far.unwrap_or(if ndc { 1.0 } else { 6.0 }),
            ndc,
            lindisp: stated.lindisp.unwrap_or(false),
            ray_shape: stated.ray_shape.unwrap_or(if ndc { RayShape::Cylinder } else { RayShape::Cone }),
            integrate: is_mip && stated.integrate.unwrap_or(true),
            resample_padding: stated.resample_padding.unwrap_or(0.01),
            density_activation: stated.density_activation.unwrap_or(if is_mip {
                Activation::Softplus
            } else {
                Activation::Relu
            }),
            density_bias: stated.density_bias.unwrap_or(if is_mip { -1.0 } else { 0.0 }),
            rgb_padding: stated.rgb_padding.unwrap_or(if is_mip { 0.001 } else { 0.0 }),
            // The reference programs add no background to a forward-facing capture.
            background: stated.background.unwrap_or([if ndc { 0.0 } else { 1.0 }; 3]),
        };
        settings.check()?;
        Ok(settings)
    }

    /// Its cascades place its samples.
    fn of_hash_grid(stated: &Settings) -> Result<Self> {
        let Settings { near, far, density_activation, density_bias, rgb_padding, background, .. } = *stated;
        if *stated
            != (Settings {
                near,
                far,
                density_activation,
                density_bias,
                rgb_padding,
                background,
                ..Settings::default()
            })
        {
            let remedy =
                "state no more than its background, near, far, density activation, density bias and RGB padding";
            return Err(Error::usage("NeRF's sampling settings do not apply to a hash grid", remedy));
        }
        let defaults = Settings {
            near: Some(0.0),
            far: Some(MAX_FAR),
            density_activation: Some(Activation::Exp),
            ..Settings::default()
        };
        let settings = Self::resolve(Method::Nerf, &stated.or(&defaults))?;
        Ok(Self { method: Method::HashGrid, samples: 0, fine_samples: 0, levels: 1, ..settings })
    }

    fn check(&self) -> Result<()> {
        let within = |name: &str, value: f64, least: f64, most: f64| {
            if (least..=most).contains(&value) {
                return Ok(());
            }
            Err(Error::usage(format!("{name} is {value}"), format!("set --{name} between {least} and {most}")))
        };
        within("samples", self.samples.into(), 3.0, MAX_SAMPLES.into())?;
        within("fine-samples", self.fine_samples.into(), 0.0, MAX_SAMPLES.into())?;
        within("levels", self.levels.into(), 1.0, MAX_LEVELS.into())?;
        within("resample-padding", self.resample_padding.into(), 0.0, 1e3)?;
        within("density-bias", self.density_bias.into(), -1e3, 1e3)?;
        within("rgb-padding", self.rgb_padding.into(), 0.0, 1.0)?;
        self.background.iter().try_for_each(|&channel| within("background", channel.into(), 0.0, 1.0))?;
        self.check_bounds([self.near, self.far])
    }

    pub fn check_bounds(&self, [near, far]: [f32; 2]) -> Result<()> {
        let cause = format!("rays would run from {near} to {far}");
        if !(0.0 <= near && near < far && far <= MAX_FAR) {
            Err(Error::usage(cause, "set --near and --far so that 0 <= near < far <= 1e9"))
        } else if self.ndc && far > 1.0 {
            Err(Error::usage(format!("{cause} in NDC, which ends at 1"), "pass --near 0 --far 1, or --ndc false"))
        } else if self.lindisp && near == 0.0 {
            Err(Error::usage(format!("{cause}, evenly in disparity"), "set --near above 0, or --lindisp false"))
        } else {
            Ok(())
        }
    }

    /// Density from the network's raw output. Twin of `density` in `shaders/weigh.wgsl`.
    #[inline]
    pub fn density(&self, raw: f32) -> f32 {
        let x = raw + self.density_bias;
        match self.density_activation {
            Activation::Relu => x.max(0.0),
            Activation::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
            Activation::Exp => x.min(Self::MAX_EXPONENT).exp(),
        }
    }
}
