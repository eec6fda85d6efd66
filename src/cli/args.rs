//! Commands and flags. A scene file's keys are these same flags.

use std::path::{Path, PathBuf};

use clap::{ArgAction, Args, Parser, Subcommand, value_parser};

use super::eval::EvalArgs;
use super::output_args::{GateArgs, OutputArgs};
use super::train_args::TrainArgs;
use super::values;
use crate::backend::Kernel;
use crate::camera::Window;
use crate::dataset::Split;
use crate::device::DeviceChoice;
use crate::job::{Journey, MAX_FRAMES, Route, Selection, ViewList};
use crate::metrics::Scoring;
use crate::model::{Activation, RayShape, Settings};
use crate::plan::Memory;
use crate::render::{Precision, RenderOptions, Sampling, Sizing};
use crate::report::Video;

/// Renders, scores and trains NeRF, mip-NeRF and hash-grid scenes on any adapter, inside a memory budget
#[derive(Parser)]
#[command(name = "raybatch", version, args_override_self = true, max_term_width = 110)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as one JSON document
    #[arg(long, global = true, display_order = 900)]
    pub json: bool,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Render and score the built-in scene; needs no files
    #[command(after_help = "Example:\n  raybatch demo --memory 16MiB --out out")]
    Demo(DemoArgs),
    /// Render views and score them against their photographs
    #[command(after_help = "Example:\n  raybatch eval --model logs/lego --data data/lego --downscale 2 --memory 64MiB")]
    Eval(Box<EvalArgs>),
    /// Render views or a camera path; needs no photographs
    #[command(
        after_help = "Example:\n  raybatch render scenes/lego.toml --views 0..4 --size 1280x720 --outputs all\n  raybatch render scenes/lego.toml --path orbit --frames 90"
    )]
    Render(RenderArgs),
    /// Score two images, or two folders paired by name
    #[command(after_help = "Example:\n  raybatch compare out/rgb data/lego/test --min-psnr 30")]
    Compare(CompareArgs),
    /// Fit a hash grid to a dataset, and validate as it goes
    #[command(after_help = "Example:\n  raybatch train --data data/lego --seconds 600 --memory 512MiB --out runs/lego")]
    Train(TrainArgs),
    /// Say what a checkpoint or dataset is and how it was read
    #[command(after_help = "Example:\n  raybatch inspect logs/lego/checkpoint_200000")]
    Inspect {
        /// A checkpoint, a camera file, or the folder that holds one
        path: PathBuf,
    },
    /// Rewrite a checkpoint as one self-describing .safetensors
    #[command(after_help = "Example:\n  raybatch convert logs/lego --samples 64 --out lego.safetensors")]
    Convert(ConvertArgs),
    /// Print the memory plan and its reasons, without rendering
    #[command(after_help = "Example:\n  raybatch plan scenes/lego.toml --memory 16MiB")]
    Plan(RenderArgs),
    /// List adapters with their limits, memory and kernels
    #[command(after_help = "Example:\n  raybatch devices --check")]
    Devices {
        /// Run known answers through every kernel
        #[arg(long)]
        check: bool,
    },
    /// Time one view, stage by stage; without --model, the NeRF paper's network with random weights
    #[command(after_help = "Example:\n  raybatch bench scenes/lego.toml --device gpu --json")]
    Bench(BenchArgs),
    /// Print a shell's completion script
    #[command(
        after_help = "Example:\n  raybatch completions bash > ~/.local/share/bash-completion/completions/raybatch"
    )]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// The command's name and its scene file, if it was given one.
    pub fn scene_file(&self) -> Option<(&'static str, &Path)> {
        let (name, scene) = match self {
            Self::Train(args) => return Some(("train", args.file.as_deref()?)),
            Self::Eval(args) => ("eval", &args.scene),
            Self::Render(args) => ("render", &args.scene),
            Self::Plan(args) => ("plan", &args.scene),
            Self::Bench(args) => ("bench", &args.scene),
            _ => return None,
        };
        Some((name, scene.file.as_deref()?))
    }
}

#[derive(Args)]
pub(super) struct DemoArgs {
    /// Divide the views' width and height by N
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub downscale: u32,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
}

#[derive(Args)]
pub(super) struct RenderArgs {
    #[command(flatten)]
    pub scene: SceneArgs,
    #[command(flatten)]
    pub size: SizeArg,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub resume: ResumeArg,
    #[command(flatten)]
    pub path: PathArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Camera path")]
pub(super) struct PathArgs {
    /// orbit, spiral, interpolate (through the selected views), or a camera_path.json or base_cam.json
    #[arg(long, value_name = "PATH", alias = "camera-path")]
    path: Option<Route>,
    /// How many [default: the file's, else 60]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_FRAMES)))]
    frames: Option<u32>,
    /// Frames a second [default: the file's, else 24]
    #[arg(long, value_name = "X", value_parser = values::positive)]
    fps: Option<f64>,
    /// Besides the frames [default: gif, and mp4 if ffmpeg is installed]
    #[arg(long, value_name = "LIST", value_delimiter = ',', action = ArgAction::Set)]
    pub video: Vec<Video>,
}

impl PathArgs {
    pub fn journey(&self) -> Option<Journey> {
        self.path.clone().map(|route| Journey { route, n_frames: self.frames, fps: self.fps })
    }

    pub fn has_details(&self) -> bool {
        self.frames.is_some() || self.fps.is_some() || !self.video.is_empty()
    }
}

#[derive(Args)]
pub(super) struct BenchArgs {
    #[command(flatten)]
    pub scene: SceneArgs,
    #[command(flatten)]
    pub size: SizeArg,
}

#[derive(Args)]
pub(super) struct CompareArgs {
    /// The rendered image or folder
    #[arg(value_name = "PRED")]
    pub predicted: PathBuf,
    /// The true image or folder
    pub truth: PathBuf,
    /// Behind transparent pixels: white, black or R,G,B from 0 to 1 [default: the protocol's, else white]
    #[arg(long, value_name = "COLOUR", value_parser = values::background)]
    pub background: Option<[f32; 3]>,
    /// Whose scores to give
    #[arg(long, default_value = "mipnerf")]
    pub protocol: Scoring,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub gates: GateArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
}

#[derive(Args)]
pub(super) struct ConvertArgs {
    /// A checkpoint, or the folder that holds it
    pub checkpoint: PathBuf,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    pub out: PathBuf,
    /// The dataset that it was trained on, which settles NDC, near and far
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// Do not build and store the occupancy grid
    #[arg(long)]
    pub no_grid: bool,
    #[command(flatten)]
    pub device: DeviceArgs,
    #[command(flatten)]
    pub settings: SettingsArgs,
}

#[derive(Args)]
pub(super) struct ResumeArg {
    /// Keep the views that an earlier run in --out finished
    #[arg(long, help_heading = "Output")]
    pub resume: bool,
}

#[derive(Args)]
pub(super) struct SizeArg {
    /// Another size, with the same horizontal field of view
    #[arg(long, value_name = "WxH", value_parser = values::size, help_heading = "Views")]
    pub size: Option<[u32; 2]>,
}

#[derive(Args)]
pub(super) struct SceneArgs {
    /// Holds flags as `key = value`; its paths are relative to it, and flags win
    #[arg(value_name = "SCENE.toml")]
    pub file: Option<PathBuf>,
    /// A checkpoint, or the folder that holds it (the latest step is taken)
    #[arg(long, value_name = "PATH")]
    pub model: Option<PathBuf>,
    /// A dataset's folder or its camera file
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    #[command(flatten)]
    views: ViewArgs,
    #[command(flatten)]
    speed: SpeedArgs,
    #[command(flatten)]
    pub device: DeviceArgs,
    /// Upper bound on n_rays_per_batch
    #[arg(long, value_name = "N", visible_aliases = ["n_rays_per_batch", "chunk"], help_heading = "Device")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    rays_per_batch: Option<u32>,
    #[command(flatten)]
    pub settings: SettingsArgs,
}

impl SceneArgs {
    pub fn selection(&self, size: Option<[u32; 2]>) -> Selection {
        let ViewArgs { split, views, every, downscale, crop } = self.views.clone();
        Selection { split, views, every, downscale, size, crop }
    }

    pub fn options(&self) -> RenderOptions {
        RenderOptions {
            sampling: if self.speed.exact { Sampling::Exact } else { Sampling::Fast },
            precision: self.speed.precision,
            kernel: self.speed.kernel,
            disabled: self.speed.disable.clone(),
            sizing: Sizing { max_rays: self.rays_per_batch, ..self.device.sizing() },
            use_cache: !self.speed.no_cache,
            training: None,
        }
    }
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Views")]
struct ViewArgs {
    /// The dataset's split
    #[arg(long, default_value = "test")]
    split: Split,
    /// Indices within the split, such as 0,3,8..12; the end of a range is excluded
    #[arg(long, value_name = "LIST", overrides_with = "every")]
    views: Option<ViewList>,
    /// Every N-th view of the split
    #[arg(long, value_name = "N", overrides_with = "views", value_parser = value_parser!(u32).range(1..))]
    every: Option<u32>,
    /// Divide width, height and intrinsics by N
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    downscale: u32,
    /// Only this window of the downscaled view
    #[arg(long, value_name = "X,Y,W,H", value_parser = values::crop)]
    crop: Option<Window>,
}

#[derive(Args)]
#[command(next_help_heading = "Speed")]
struct SpeedArgs {
    /// Evaluate every sample that the model's own code would
    #[arg(long, overrides_with = "fast")]
    exact: bool,
    /// Skip samples that add nothing: the default, unless a scene file sets `exact`
    #[arg(long, overrides_with = "exact")]
    fast: bool,
    /// Of the network; auto is f32 with --exact, else the fastest that passes its check
    #[arg(long, default_value = "auto")]
    precision: Precision,
    /// Use this MLP kernel; `raybatch devices` lists them
    #[arg(long, value_name = "NAME", hide_possible_values = true)]
    kernel: Option<Kernel>,
    /// Never use these kernels
    #[arg(long, value_name = "LIST", value_delimiter = ',', action = ArgAction::Set, hide_possible_values = true)]
    disable: Vec<Kernel>,
    /// Neither read nor write the cache of occupancy grids
    #[arg(long)]
    no_cache: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub(super) struct DeviceArgs {
    /// auto (gpu, else cpu), gpu, software, cpu, or an adapter's index or part of its name
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
    /// Cap on everything held on the device: 64MiB, 2G, 500MB, or a share of what is free [default: 50%]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,
    /// Upper bound on a tile's side, for normals and SSIM [default: 512]
    #[arg(long, value_name = "N", alias = "tile-size", value_parser = value_parser!(u32).range(1..))]
    tile: Option<u32>,
}

impl DeviceArgs {
    pub fn sizing(&self) -> Sizing {
        Sizing { memory: self.memory, max_rays: None, max_tile: self.tile }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Model settings (default: the checkpoint's, else the paper's)")]
pub(super) struct SettingsArgs {
    /// Behind render and photograph alike: white, black or R,G,B from 0 to 1
    #[arg(long, value_name = "COLOUR", value_parser = values::background)]
    background: Option<[f32; 3]>,
    /// NeRF's coarse points, or mip-NeRF's intervals at each level
    #[arg(long, value_name = "N")]
    samples: Option<u32>,
    /// NeRF's importance samples
    #[arg(long, value_name = "N")]
    fine_samples: Option<u32>,
    /// mip-NeRF's levels
    #[arg(long, value_name = "N")]
    levels: Option<u32>,
    /// Where rays start
    #[arg(long, value_name = "T")]
    near: Option<f32>,
    /// Where rays end
    #[arg(long, value_name = "T")]
    far: Option<f32>,
    /// Whether the field is in normalised device coordinates
    #[arg(long, value_name = "BOOL")]
    ndc: Option<bool>,
    /// Whether the first samples are evenly spaced in disparity
    #[arg(long, value_name = "BOOL")]
    lindisp: Option<bool>,
    /// Of mip-NeRF's rays
    #[arg(long, value_name = "SHAPE")]
    ray_shape: Option<RayShape>,
    /// Whether mip-NeRF integrates its encoding
    #[arg(long, value_name = "BOOL")]
    integrate: Option<bool>,
    /// Added to mip-NeRF's weights before resampling
    #[arg(long, value_name = "X")]
    resample_padding: Option<f32>,
    /// From raw output to density
    #[arg(long, value_name = "NAME", alias = "activation")]
    density_activation: Option<Activation>,
    /// Added to raw density
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    density_bias: Option<f32>,
    /// Widens the colour's sigmoid at both ends
    #[arg(long, value_name = "X")]
    rgb_padding: Option<f32>,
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
        }
    }
}
