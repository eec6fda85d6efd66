//! Model settings that cannot be read from the weights.

use clap::Args;

use super::values;
use crate::model::Settings;

#[derive(Args, Clone, serde::Serialize)]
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
    #[arg(long, value_name = "SHAPE", value_parser = ["cone", "cylinder"])]
    ray_shape: Option<String>,
    /// Whether mip-NeRF uses integrated positional encoding
    #[arg(long, value_name = "BOOL")]
    integrate: Option<bool>,
    /// A constant added to mip-NeRF's sample weights before resampling
    #[arg(long, value_name = "X")]
    resample_padding: Option<f32>,
    /// The function from the network's raw output to density
    #[arg(long, value_name = "NAME", value_parser = ["relu", "softplus", "exp"])]
    density_activation: Option<String>,
    /// A constant added to raw density before its activation
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    density_bias: Option<f32>,
    /// Stretch the colour's sigmoid to run from -X to 1 + X
    #[arg(long, value_name = "X")]
    rgb_padding: Option<f32>,
    /// The downscale at which a NeRF was trained. It keeps its rays aligned with the photographs at any other
    #[arg(long, value_name = "N")]
    trained_downscale: Option<u32>,
}

impl SettingsArgs {
    /// The flags reach `Settings` by their names, as Python's keywords do. Unlike JSON, TOML keeps a NaN, to be refused.
    pub fn settings(&self) -> Settings {
        toml::Value::try_from(self).ok().and_then(|it| it.try_into().ok()).expect("each flag is a field of Settings")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_reaches_the_setting_of_its_name() {
        use clap::FromArgMatches;
        let line = "x --background=0.1,0.2,0.3 --samples=1 --fine-samples=2 --levels=3 --near=0.1 --far=inf --ndc=true \
        --lindisp=false --ray-shape=cylinder --integrate=true --resample-padding=0.3 --density-activation=exp \
        --density-bias=-1 --rgb-padding=0.7 --trained-downscale=4";
        let matches = SettingsArgs::augment_args(clap::Command::new("x")).get_matches_from(line.split(' '));
        let flags = SettingsArgs::from_arg_matches(&matches).unwrap();
        let settings = flags.settings();
        assert_eq!(serde_json::json!(settings), serde_json::json!(flags));
        assert!(settings.far == Some(f32::INFINITY) && !format!("{settings:?}").contains("None"), "{settings:?}");
    }
}
