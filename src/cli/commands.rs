//! The commands that run a job.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::args::{
    BenchArgs, CompareArgs, ConvertArgs, DemoArgs, EvalArgs, GateArgs, OutputArgs, RenderArgs, SceneArgs,
};
use super::progress::Progress;
use super::terminal::print;
use super::train_args::TrainArgs;
use super::values::Outputs;
use super::{DONE, THRESHOLD_MISSED, inspect, summary};
use crate::dataset::{Dataset, Split};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::job::{self, Benchmark, Comparison, Scene, Selection, Task, Trained};
use crate::model::Settings;
use crate::render::{RenderOptions, Sampling};
use crate::report::{Destination, Output, Report};

pub(super) fn demo(args: &DemoArgs, json: bool) -> Result<u8> {
    let destination = destination(&args.output, "demo", Outputs::All, |_| true)?;
    let folder = destination.folder.join("scene");
    let model = job::unpack_demo(&folder)?;
    let scene = Scene::open(&model, &folder, &Settings::default(), Selection::whole(Split::Test, args.downscale))?;
    let options = RenderOptions { sizing: args.device.sizing(), ..RenderOptions::new(Sampling::Fast) };
    let report = job::evaluate(
        &scene,
        &Device::open(&args.device.device)?,
        &options,
        Task { destination: &destination, with_scores: true, resume: false },
        &Progress::new(),
    )?;
    print(&report, json, summary::scores)?;
    log::info!("the pictures and the report are in {}", destination.folder.display());
    Ok(DONE)
}

pub(super) fn train(args: &TrainArgs, json: bool) -> Result<u8> {
    let pictures = Outputs::Listed(vec![Output::Rgb, Output::Depth, Output::Normals]);
    let options = args.options(required(&args.data, "data")?, destination(&args.output, "train", pictures, |_| true)?);
    let report = job::train(&options, &Device::open(&args.device.device)?, &Progress::new())?;
    print(&report, json, summary::scores)?;
    Ok(gate(&report, &args.gates))
}

pub(super) fn eval(args: &EvalArgs, json: bool) -> Result<u8> {
    let destination = destination(&args.output, "eval", Outputs::rgb(), |_| true)?;
    let mut scene = open_scene(&args.scene, None)?;
    scene.keep_scorable(args.gates.strict)?;
    let device = Device::open(&args.scene.device.device)?;
    let task = Task { destination: &destination, with_scores: true, resume: args.resume.resume };
    let report = job::evaluate(&scene, &device, &args.scene.options(), task, &Progress::new())?;
    print(&report, json, summary::scores)?;
    Ok(gate(&report, &args.gates))
}

pub(super) fn render(args: &RenderArgs, json: bool) -> Result<u8> {
    let destination = destination(&args.output, "render", Outputs::rgb(), |output| output != Output::SsimMap)?;
    let scene = open_scene(&args.scene, args.size.size)?;
    let device = Device::open(&args.scene.device.device)?;
    let task = Task { destination: &destination, with_scores: false, resume: args.resume.resume };
    let report = job::evaluate(&scene, &device, &args.scene.options(), task, &Progress::new())?;
    print(&report, json, summary::scores).map(|()| DONE)
}

pub(super) fn compare(args: &CompareArgs, json: bool) -> Result<u8> {
    let destination = destination(&args.output, "compare", Outputs::rgb(), |output| output == Output::SsimMap)?;
    let destination = Some(&destination).filter(|_| args.output.out.is_some() || args.output.outputs.is_some());
    let comparison = Comparison::open(&args.predicted, &args.truth, args.gates.strict)?;
    let device = Device::open(&args.device.device)?;
    let report =
        job::compare(&comparison, &device, args.device.sizing(), args.background, destination, &Progress::new())?;
    print(&report, json, summary::scores)?;
    Ok(gate(&report, &args.gates))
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

pub(super) fn open_scene(args: &SceneArgs, size: Option<[u32; 2]>) -> Result<Scene> {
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

fn destination(
    args: &OutputArgs,
    command: &str,
    default: Outputs,
    can_make: impl Fn(Output) -> bool,
) -> Result<Destination> {
    if let Some(Outputs::Listed(listed)) = &args.outputs
        && let Some(output) = listed.iter().find(|&&output| !can_make(output))
    {
        let cause = format!("`{command}` cannot make {}", output.name());
        return Err(Error::usage(cause, "use `eval`, or leave it out of --outputs"));
    }
    let mut outputs = match args.outputs.clone().unwrap_or(default) {
        Outputs::Listed(listed) => listed,
        Outputs::All => Output::value_variants().to_vec(),
    };
    outputs.retain(|&output| can_make(output));
    Ok(Destination { folder: args.out.clone().unwrap_or("out".into()), outputs, raw: args.raw.clone() })
}

/// A score that does not exist misses its threshold.
fn gate(report: &Report, gates: &GateArgs) -> u8 {
    let means = [
        ("PSNR", report.mean.map(|mean| mean.psnr.0), gates.min_psnr),
        ("SSIM", report.mean.and_then(|mean| mean.ssim), gates.min_ssim),
    ];
    let mut code = DONE;
    for (name, mean, least) in means {
        if let Some(least) = least.filter(|&least| mean.is_none_or(|mean| mean < least)) {
            log::error!(
                "the mean {name} is {}, and {least} is required",
                mean.map_or("undefined".into(), |mean| format!("{mean:.4}"))
            );
            code = THRESHOLD_MISSED;
        }
    }
    code
}
