//! The commands that run a job.

use std::path::{Path, PathBuf};

use clap::CommandFactory;

use super::args::{BenchArgs, Cli, CompareArgs, ConvertArgs, DemoArgs, RenderArgs, SceneArgs};
use super::progress::Progress;
use super::terminal::print;
use super::train_args::TrainArgs;
use super::{DONE, inspect, summary};
use crate::dataset::{Dataset, Split};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::job::{self, Benchmark, Comparison, Observer, Scene, Selection, Task, Trained};
use crate::metrics::Scoring;
use crate::model::Settings;
use crate::render::{RenderOptions, Sampling};
use crate::report::{ComparisonProtocol, Output, Video};

pub(super) fn demo(args: &DemoArgs, json: bool) -> Result<u8> {
    let destination = args.output.destination("demo", &Output::ALL, |_| true)?;
    let folder = destination.folder.join("scene");
    let model = job::unpack_demo(&folder)?;
    let scene = Scene::open(&model, &folder, &Settings::default(), Selection::whole(Split::Test, args.downscale))?;
    let options = RenderOptions { sizing: args.device.sizing(), ..RenderOptions::new(Sampling::Fast) };
    let task = Task { destination: &destination, scoring: Some(Scoring::default()), resume: false };
    let report = job::evaluate(&scene, &Device::open(&args.device.device)?, &options, task, &Progress::new())?;
    print(&report, json, summary::scores)?;
    if !destination.shown.is_empty() {
        log::info!("open {} in a browser", destination.folder.join("report.html").display());
    }
    Ok(DONE)
}

pub(super) fn train(args: &TrainArgs, json: bool) -> Result<u8> {
    let destination = args.output.destination("train", &[Output::Rgb, Output::Depth, Output::Normals], |_| true)?;
    let (gates, options) =
        (args.gates.open(Some(&destination), true)?, args.options(required(&args.data, "data")?, destination));
    let report = job::train(&options, &Device::open(&args.device.device)?, &Progress::new())?;
    print(&report, json, summary::scores)?;
    gates.judge(&report)
}

pub(super) fn render(args: &RenderArgs, json: bool) -> Result<u8> {
    let destination = args.output.destination("render", &[Output::Rgb], |output| !output.needs_photo())?;
    let scene = open_frames(args)?;
    let videos = scene.fps.map(|_| Video::choose(&args.path.video)).transpose()?;
    let device = Device::open(&args.scene.device.device)?;
    let task = Task { destination: &destination, scoring: None, resume: args.resume.resume };
    let report = job::evaluate(&scene, &device, &args.scene.options(), task, &Progress::new())?;
    let progress = Progress::new();
    for (videos, fps) in videos.iter().zip(scene.fps) {
        videos.iter().try_for_each(|video| video.write(&report, &destination, fps, &|| progress.is_interrupted()))?;
    }
    print(&report, json, summary::scores).map(|()| DONE)
}

/// The dataset's views, or a path's frames.
pub(super) fn open_frames(RenderArgs { scene, size, path, .. }: &RenderArgs) -> Result<Scene> {
    match path.journey() {
        Some(journey) => {
            let (model, flags) = (required(&scene.model, "model")?, scene.settings.settings());
            Scene::along(&journey, model, scene.data.as_deref(), &flags, scene.selection(size.size))
        }
        None if path.has_details() => {
            Err(Error::usage("--frames, --fps and --video describe a path", "pass --path orbit, or another"))
        }
        None => open_scene(scene, size.size),
    }
}

pub(super) fn compare(args: &CompareArgs, json: bool) -> Result<u8> {
    let destination =
        args.output.destination("compare", &[], |output| output == Output::Rgb || output.needs_photo())?;
    let destination = Some(&destination).filter(|_| args.output.out.is_some() || args.output.outputs.is_some());
    let (comparison, gates) =
        (Comparison::open(&args.predicted, &args.truth, args.gates.strict)?, args.gates.open(destination, false)?);
    let background = args.background.or(args.protocol.background()).unwrap_or([1.0; 3]);
    let (device, protocol) =
        (Device::open(&args.device.device)?, ComparisonProtocol { name: args.protocol, background });
    let report = job::compare(&comparison, &device, args.device.sizing(), protocol, destination, &Progress::new())?;
    print(&report, json, summary::scores)?;
    gates.judge(&report)
}

pub(super) fn completions(shell: clap_complete::Shell) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "raybatch", &mut script);
    print(&String::from_utf8_lossy(&script), false, ToString::to_string).map(|()| DONE)
}

pub(super) fn convert(args: &ConvertArgs, json: bool) -> Result<u8> {
    let dataset = args.data.as_deref().map(Dataset::open).transpose()?;
    let trained = Trained::open(&args.checkpoint, &args.settings.settings(), dataset.as_ref())?;
    let device = (!args.no_grid).then(|| Device::open(&args.device.device)).transpose()?;
    let options = RenderOptions { sizing: args.device.sizing(), use_cache: true, ..RenderOptions::new(Sampling::Fast) };
    job::convert(&trained, &args.out, device.as_ref().map(|device| (device, &options)))?;
    inspect::run(&args.out, json)
}

pub(super) fn bench(args: &BenchArgs, json: bool) -> Result<u8> {
    let BenchArgs { scene: args, size } = args;
    let (device, mut options) = (Device::open(&args.device.device)?, args.options());
    let (trained, target) = match (&args.model, &args.data) {
        (_, Some(_)) => {
            open_scene(args, size.size).map(|mut scene| (Some(scene.trained), Some(scene.views.remove(0).target)))?
        }
        (Some(model), None) => (Some(Trained::open(model, &args.settings.settings(), None)?), None),
        (None, None) => {
            // Random weights leave no empty space to skip.
            options.sampling = Sampling::Exact;
            (None, None)
        }
    };
    let field = trained.as_ref().map_or_else(Benchmark::random_field, |trained| Ok(trained.field.clone()))?;
    let target =
        target.map_or_else(|| args.selection(size.size).frame(Benchmark::default_target(&device, &field)), Ok)?;
    let benchmark = job::bench(&device, &field, trained.as_ref().and_then(Trained::stored_grid), &options, &target)?;
    print(&benchmark, json, summary::timings).map(|()| DONE)
}

fn open_scene(args: &SceneArgs, size: Option<[u32; 2]>) -> Result<Scene> {
    Scene::open(
        required(&args.model, "model")?,
        required(&args.data, "data")?,
        &args.settings.settings(),
        args.selection(size),
    )
}

pub(super) fn required<'a>(path: &'a Option<PathBuf>, name: &str) -> Result<&'a Path> {
    path.as_deref().ok_or_else(|| {
        Error::usage(format!("no {name} is named"), format!("pass --{name} PATH, or set `{name}` in a scene file"))
    })
}
