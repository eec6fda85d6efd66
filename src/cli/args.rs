//! The commands, and which groups of flags each takes.

use std::path::PathBuf;

use clap::{Arg, Args, Parser, Subcommand, value_parser};

use super::flags::{
    DeviceArgs, EstimateArg, GateArgs, LpipsArgs, NameArgs, OutputArgs, PathArgs, SceneArgs, SettingsArgs, ShardArgs,
    SizeArg, TensorboardArg, TrainArgs, VideoArg, ViewArgs, values,
};
use super::mesh::MeshArgs;
use super::paper::{FigureArgs, TableArgs};
use super::view::ViewerArgs;
use crate::metrics::Scoring;
use crate::model::lpips::Backbones;
use crate::report::FileLayout;

/// Renders, scores and trains NeRF, mip-NeRF and hash-grid scenes on a GPU or CPU, within a memory budget
#[derive(Parser)]
#[command(name = "raybatch", version, args_override_self = true, max_term_width = 110)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as one JSON document
    #[arg(long, global = true, display_order = 900)]
    pub json: bool,
    /// Also print kernels, audits, and the graphics drivers' own messages
    #[arg(long, global = true, display_order = 901, hide_short_help = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Render and score the built-in scene; needs no files
    #[command(after_help = "Example:\n  raybatch demo --memory 16MiB --out out")]
    #[command(mut_args = usual("downscale device memory out outputs"))]
    Demo(DemoArgs),
    /// Render views and score them against their photographs
    #[command(
        after_help = "Example:\n  raybatch eval --model logs/lego --data data/lego --downscale 2 --memory 64MiB\n  \
        raybatch eval --model 'runs/{label}/{scene}' --data 'data/{scene}' --out results"
    )]
    #[command(mut_args = usual("model data views downscale device memory out min-psnr baseline"))]
    Eval(Box<EvalArgs>),
    /// Render views or a camera path; needs no photographs
    #[command(
        after_help = "Example:\n  raybatch render scenes/lego.toml --views 0..4 --size 1280x720 --outputs all\n  \
        raybatch render scenes/lego.toml --path orbit --frames 90"
    )]
    #[command(mut_args = usual("model data views downscale path device memory out outputs"))]
    Render(RenderArgs),
    /// Look at a model in a browser, on this machine or through `ssh -L`
    #[command(after_help = "Example:\n  raybatch view logs/lego --data data/lego")]
    #[command(mut_args = usual("data downscale watch port no-open device memory"))]
    View(ViewerArgs),
    /// Score renders against photographs: two images, two folders, or a folder and a dataset
    #[command(after_help = "Example:\n  raybatch compare out/rgb data/lego/test --min-psnr 30\n  \
        raybatch compare test_preds --data data/lego --downscale 2")]
    #[command(mut_args = usual("data downscale protocol lpips device memory out min-psnr baseline"))]
    Compare(CompareArgs),
    /// Make a table of methods by scenes from finished runs, as Markdown, LaTeX or CSV
    #[command(after_help = "Example:\n  raybatch table results --summary --out table.tex")]
    #[command(mut_args = usual("out summary quote against mixed rename methods scenes"))]
    Table(TableArgs),
    /// Make a figure that sets finished runs' pictures side by side, as PDF, PNG or SVG
    #[command(after_help = "Example:\n  raybatch figure results --view lego:r_40 --out figure.pdf")]
    #[command(mut_args = usual("out view crop inset rows rename methods scenes"))]
    Figure(FigureArgs),
    /// Train a hash-grid model on a dataset, with periodic validation
    #[command(after_help = "Example:\n  raybatch train --data data/lego --seconds 600 --memory 512MiB --out runs/lego")]
    #[command(mut_args = usual("data downscale steps seconds resume device memory out"))]
    Train(TrainArgs),
    /// Write a model's surface as a coloured mesh: PLY, OBJ or GLB
    #[command(after_help = "Example:\n  raybatch mesh logs/lego --data data/lego --resolution 512 --out lego.ply")]
    #[command(mut_args = usual("out data method resolution box faces device memory"))]
    Mesh(MeshArgs),
    /// Say what a checkpoint or dataset is and how it was read
    #[command(after_help = "Example:\n  raybatch inspect logs/lego/checkpoint_200000")]
    Inspect {
        /// A checkpoint, a camera file, or the folder that holds one
        path: PathBuf,
    },
    /// Rewrite a checkpoint as one .safetensors file that holds its weights and settings
    #[command(after_help = "Example:\n  raybatch convert logs/lego --samples 64 --out lego.safetensors")]
    #[command(mut_args = usual("out data no-grid device memory"))]
    Convert(ConvertArgs),
    /// Print the memory plan and its reasons, without rendering
    #[command(after_help = "Example:\n  raybatch plan scenes/lego.toml --memory 16MiB")]
    #[command(mut_args = usual("model data downscale size outputs device memory"))]
    Plan(PlanArgs),
    /// List the devices, with their limits, free memory and MLP kernels
    #[command(after_help = "Example:\n  raybatch devices --check")]
    Devices {
        /// Check every kernel's output against a reference implementation
        #[arg(long)]
        check: bool,
    },
    /// Time one view, stage by stage; without --model, this uses the NeRF paper's network with random weights
    #[command(after_help = "Example:\n  raybatch bench scenes/lego.toml --device gpu --json")]
    #[command(mut_args = usual("model data downscale size fast exact device memory"))]
    Bench(BenchArgs),
    /// Join the folders that `eval --shard` or `render --shard` wrote
    #[command(after_help = "Example:\n  raybatch merge shards/* --out out --min-psnr 30")]
    #[command(mut_args = usual("out min-psnr baseline junit"))]
    Merge(MergeArgs),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  raybatch completions bash > \
        ~/.local/share/bash-completion/completions/raybatch")]
    Completions { shell: clap_complete::Shell },
}

/// A command's `-h` shows only its usual flags, which are listed with spaces, and `--json`.
fn usual(names: &'static str) -> impl Fn(Arg) -> Arg {
    move |flag| {
        let is_rare = flag.get_long().is_some_and(|name| !names.split(' ').any(|usual| usual == name));
        flag.hide_short_help(is_rare)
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

#[derive(Args, Clone)]
pub(super) struct EvalArgs {
    /// How the scores are computed. It also sets the default background
    #[arg(long, value_enum, default_value_t)]
    pub protocol: Scoring,
    /// Score only the pixels inside the dataset's masks
    #[arg(long)]
    pub masked: bool,
    #[command(flatten)]
    pub estimate: EstimateArg,
    /// The random seed for the pixels of --estimate
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub scene: SceneArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    /// How output files are named
    #[arg(long, default_value = "raybatch", help_heading = "Output")]
    pub layout: FileLayout,
    #[command(flatten)]
    pub tensorboard: TensorboardArg,
    #[command(flatten)]
    pub sharding: ShardArgs,
    #[command(flatten)]
    pub lpips: LpipsArgs,
    #[command(flatten)]
    pub gates: GateArgs,
    /// Score the latest checkpoint in the --model folder and then each new one, writing to DIR/step_N
    #[arg(long, help_heading = "Watching")]
    pub watch: bool,
    /// Stop after a checkpoint of this step or a later one
    #[arg(long, value_name = "STEP", help_heading = "Watching")]
    pub watch_until: Option<u64>,
    /// Stop after this long without a new checkpoint
    #[arg(long, value_name = "SECONDS", value_parser = values::positive, help_heading = "Watching")]
    pub watch_timeout: Option<f64>,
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
    pub sharding: ShardArgs,
    #[command(flatten)]
    pub path: PathArgs,
}

#[derive(Args)]
pub(super) struct PlanArgs {
    #[command(flatten)]
    pub render: RenderArgs,
    #[command(flatten)]
    pub lpips: LpipsArgs,
}

#[derive(Args)]
pub(super) struct BenchArgs {
    /// Check and time LPIPS with these networks, with random weights, in place of a view: alex, vgg or alex,vgg
    #[arg(long, value_name = "NETS")]
    pub time_lpips: Option<Backbones>,
    #[command(flatten)]
    pub scene: SceneArgs,
    #[command(flatten)]
    pub size: SizeArg,
}

#[derive(Args, Clone)]
pub(super) struct CompareArgs {
    /// The rendered image or folder, or a pattern such as 'renders/{label}/{scene}'
    #[arg(value_name = "PRED")]
    pub predicted: PathBuf,
    /// The ground-truth image or folder
    #[arg(required_unless_present = "data", conflicts_with_all = ["data", "split", "views", "every"])]
    pub truth: Option<PathBuf>,
    /// Take the ground truth from this dataset, prepared as `eval` does
    #[arg(long, value_name = "PATH")]
    pub data: Option<PathBuf>,
    /// The colour behind transparent pixels: white, black or R,G,B from 0 to 1 [default: the protocol's, else white]
    #[arg(long, value_name = "COLOUR", value_parser = values::background)]
    pub background: Option<[f32; 3]>,
    /// How the scores are computed
    #[arg(long, value_enum, default_value_t)]
    pub protocol: Scoring,
    /// Score only the pixels inside the dataset's masks
    #[arg(long)]
    pub masked: bool,
    /// Score only the pixels inside the masks in this folder, which are named like the photographs, or inside one mask
    #[arg(long, value_name = "DIR")]
    pub masks: Option<PathBuf>,
    /// Take only the renders whose paths within PRED match this, in which * is any text
    #[arg(long, value_name = "PATTERN")]
    pub only: Option<String>,
    /// The render's place in pictures of several panels, from 1 [default: the one beside a copy of the photograph]
    #[arg(long, value_name = "N")]
    pub panel: Option<u32>,
    #[command(flatten)]
    pub views: ViewArgs,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub lpips: LpipsArgs,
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
    /// The dataset that the model was trained on, which determines NDC, near and far. Its cameras are stored too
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
pub(super) struct MergeArgs {
    /// The folder that each shard wrote
    #[arg(value_name = "DIR", required = true)]
    pub shards: Vec<PathBuf>,
    /// The folder for the merged results
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    #[command(flatten)]
    pub names: NameArgs,
    #[command(flatten)]
    pub video: VideoArg,
    #[command(flatten)]
    pub tensorboard: TensorboardArg,
    #[command(flatten)]
    pub gates: GateArgs,
}
