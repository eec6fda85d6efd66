//! The model, the dataset, and the views or the camera path.

use std::path::{Path, PathBuf};

use clap::{ArgAction, Args, value_parser};
use glam::DVec3;

use super::options::{BatchArg, SpeedArgs};
use super::{DeviceArgs, SettingsArgs, values};
use crate::camera::{OrbitOptions, Window};
use crate::cli::signals;
use crate::error::{Error, Result};
use crate::io::dataset::Split;
use crate::render::RenderOptions;
use crate::report::Video;
use crate::run::scene::{MAX_FRAMES, PathKind, PathRequest, Selection, ViewList};

#[derive(Args)]
pub(in crate::cli) struct SizeArg {
    /// Render at this size, keeping the horizontal field of view
    #[arg(long, value_name = "WxH", value_parser = values::size, help_heading = "Views")]
    pub size: Option<[u32; 2]>,
}

#[derive(Args, Clone)]
pub(in crate::cli) struct SceneArgs {
    /// A file of flags as `key = value`. Its paths are relative to it, and the command line overrides it. A run's
    /// folder, a checkpoint or a dataset may stand here too
    #[arg(value_name = "SCENE.toml")]
    file: Option<PathBuf>,
    /// A checkpoint, or the folder that holds it (the latest step is taken). `eval` scores every match of a pattern such
    /// as 'runs/{label}/{scene}'
    #[arg(long, value_name = "PATH")]
    pub model: Option<PathBuf>,
    /// A dataset's folder or its camera file [default: the one that the run names]
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    views: ViewArgs,
    /// Render only this window of the downscaled view
    #[arg(long, value_name = "X,Y,W,H", value_parser = values::crop, help_heading = "Views")]
    crop: Option<Window>,
    #[command(flatten)]
    speed: SpeedArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
    #[command(flatten)]
    batch: BatchArg,
    #[command(flatten)]
    pub settings: SettingsArgs,
}

impl SceneArgs {
    pub fn selection(&self, size: Option<[u32; 2]>) -> Selection {
        Selection { size, crop: self.crop, ..self.views.selection() }
    }

    pub fn options(&self) -> RenderOptions {
        self.speed.apply(self.device.options(self.batch.rays_per_batch, signals::RESUME))
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Views")]
pub(in crate::cli) struct ViewArgs {
    /// The dataset's split
    #[arg(long, default_value = "test")]
    split: Split,
    /// Indices within the split or names, such as 0,3,8..12,r_40; the end of a range is excluded
    #[arg(long, value_name = "LIST", overrides_with = "every")]
    views: Option<ViewList>,
    /// Take every N-th view of the split
    #[arg(long, value_name = "N", overrides_with = "views", value_parser = value_parser!(u32).range(1..))]
    every: Option<u32>,
    /// Divide width, height and intrinsics by N [default: 1, or what a nerfstudio, multinerf or Zip-NeRF run was trained at]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    downscale: Option<u32>,
}

impl ViewArgs {
    pub fn selection(&self) -> Selection {
        let Self { split, views, every, downscale } = self.clone();
        Selection { split, views, every, downscale, size: None, crop: None, masked: false }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Camera path")]
pub(in crate::cli) struct PathArgs {
    /// orbit, spiral, interpolate (through the selected views), or a file from `raybatch view`, nerfstudio or instant-ngp
    #[arg(long, value_name = "PATH")]
    path: Option<PathKind>,
    /// The number of frames [default: the file's, else 60]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_FRAMES)))]
    frames: Option<u32>,
    /// Frames per second [default: the file's, else 24]
    #[arg(long, value_name = "X", value_parser = values::positive)]
    fps: Option<f64>,
    /// The orbit's angle above the level [default: the cameras' median]
    #[arg(long, value_name = "DEGREES", value_parser = values::elevation, allow_hyphen_values = true)]
    elevation: Option<f64>,
    /// The orbit's distance from its target, or the spiral's greatest radius, in the dataset's units [default: the cameras']
    #[arg(long, value_name = "X", value_parser = values::positive)]
    radius: Option<f64>,
    /// The point that the orbit or the spiral looks at [default: the one that the cameras look at]
    #[arg(long, value_name = "X,Y,Z", value_parser = values::point, allow_hyphen_values = true)]
    target: Option<DVec3>,
    /// The direction that is up in the orbit or the spiral: x, y, z, -x, -y, -z or X,Y,Z [default: the cameras']
    #[arg(long, value_name = "AXIS", value_parser = values::axis, allow_hyphen_values = true)]
    up: Option<DVec3>,
    /// The frames' vertical field of view [default: the file's, else the cameras']
    #[arg(long, value_name = "DEGREES", value_parser = values::field_of_view)]
    fov: Option<f64>,
    #[command(flatten)]
    pub video: VideoArg,
}

#[derive(Args)]
pub(in crate::cli) struct VideoArg {
    /// The videos to make from a path's frames [default: gif, and mp4 if ffmpeg is installed]
    #[arg(long = "video", value_name = "LIST", value_delimiter = ',', action = ArgAction::Set)]
    pub formats: Vec<Video>,
}

impl PathArgs {
    pub fn request(&self) -> Result<Option<PathRequest>> {
        let Self { frames, fps, elevation, radius, target, up, fov, .. } = *self;
        let orbit = OrbitOptions { centre: target, up, radius, elevation };
        match &self.path {
            None if frames.is_some() || fps.is_some() || !self.video.formats.is_empty() => {
                Err(Error::usage("--frames, --fps and --video need a path", "pass --path too"))
            }
            None if fov.is_some() => Err(Error::usage("--fov needs a path", "pass --path too")),
            Some(PathKind::Spiral) if elevation.is_some() => {
                Err(Error::usage("a spiral has no elevation", "leave out --elevation, or pass --path orbit"))
            }
            None | Some(PathKind::Interpolate | PathKind::File(_)) if orbit != OrbitOptions::default() => {
                Err(Error::usage(
                    "--elevation, --radius, --target and --up shape an orbit or a spiral",
                    "pass --path orbit",
                ))
            }
            path => {
                Ok(path.clone().map(|route| PathRequest { route, n_frames: frames, fps, orbit, field_of_view: fov }))
            }
        }
    }
}

pub(in crate::cli) fn required<'a>(path: &'a Option<PathBuf>, name: &str) -> Result<&'a Path> {
    let remedy = format!("pass --{name} PATH, or set `{name}` in a scene file");
    path.as_deref().ok_or_else(|| Error::usage(format!("no {name} is named"), remedy))
}
