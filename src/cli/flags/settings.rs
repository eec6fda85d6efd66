//! Model settings that cannot be read from the weights.

use clap::Args;

use super::values;
use crate::model::{Activation, RayShape, Settings};

#[derive(Args)]
#[command(next_help_heading = "Model settings (default: the checkpoint's, else the paper's)")]
pub(in crate::cli) struct SettingsArgs {
    /// The colour behind both the render and the photograph: white, black or R,G,B from 0 to 1
    #[arg(long, value_name = "COLOUR", value_parser = values::background)]
    background: Option<[f32; 3]>,
    /// Samples per ray: NeRF's coarse samples, or mip-NeRF's intervals at each level
    #[arg(long, value_name = "N")]
    samples: Option<u32>,
    /// The number of NeRF's fine (importance) samples per ray
    #[arg(long, value_name = "N")]
    fine_samples: Option<u32>,
    /// The number of mip-NeRF's sampling levels
    #[arg(long, value_name = "N")]
    levels: Option<u32>,
    /// Where rays start
    #[arg(long, value_name = "T")]
    near: Option<f32>,
    /// Where rays end
    #[arg(long, value_name = "T")]
    far: Option<f32>,
    /// Whether the model is in normalised device coordinates
    #[arg(long, value_name = "BOOL")]
    ndc: Option<bool>,
    /// Whether the first samples are evenly spaced in disparity
    #[arg(long, value_name = "BOOL")]
    lindisp: Option<bool>,
    /// The shape of mip-NeRF's rays
    #[arg(long, value_name = "SHAPE", value_parser = values::named::<RayShape>(&["cone", "cylinder"]))]
    ray_shape: Option<RayShape>,
    /// Whether mip-NeRF uses integrated positional encoding
    #[arg(long, value_name = "BOOL")]
    integrate: Option<bool>,
    /// A constant added to mip-NeRF's sample weights before resampling
    #[arg(long, value_name = "X")]
    resample_padding: Option<f32>,
    /// The function from the network's raw output to density
    #[arg(long, value_name = "NAME", alias = "activation")]
    #[arg(value_parser = values::named::<Activation>(&["relu", "softplus", "exp"]))]
    density_activation: Option<Activation>,
    /// A constant added to raw density before its activation
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    density_bias: Option<f32>,
    /// Stretch the colour's sigmoid to run from -X to 1 + X
    #[arg(long, value_name = "X")]
    rgb_padding: Option<f32>,
    /// The downscale at which a NeRF was trained. It keeps its rays in register with the photographs at any other
    #[arg(long, value_name = "N")]
    trained_downscale: Option<u32>,
}

impl SettingsArgs {
    pub fn settings(&self) -> Settings {
        Settings {
            samples: self.samples,
            fine_samples: self.fine_samples,
            levels: self.levels,
            near: self.near,
            far: self.far,
            ndc: self.ndc,
            lindisp: self.lindisp,
            ray_shape: self.ray_shape,
            integrate: self.integrate,
            resample_padding: self.resample_padding,
            density_activation: self.density_activation,
            density_bias: self.density_bias,
            rgb_padding: self.rgb_padding,
            background: self.background,
            trained_downscale: self.trained_downscale,
        }
    }
}
