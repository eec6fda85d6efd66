//! The commands that need little more than a call into `run`.

use clap::CommandFactory;

use super::args::{BenchArgs, Cli, ConvertArgs, DemoArgs, MergeArgs, RenderArgs};
use super::flags::{SceneArgs, TrainArgs, required};
use super::invocation::Invocation;
use super::progress::Progress;
use super::terminal::print;
use super::{DONE, inspect, signals, summary};
use crate::caveat;
use crate::error::{Error, Result};
use crate::io::dataset::Split;
use crate::model::Settings;
use crate::render::Sampling;
use crate::report::{Destination, EventFile, Output, OutputLock, Video};
use crate::run::scene::{LoadedModel, Scene, Selection};
use crate::run::{self, Benchmark, Shards, Task};

const MESH_EXTENSIONS: [&str; 7] = ["ply", "obj", "glb", "gltf", "stl", "fbx", "usdz"];

pub(super) fn demo(args: &DemoArgs, invocation: &Invocation) -> Result<u8> {
    let destination = args.output.destination("demo", Output::ALL, |output| output != Output::LpipsMap)?;
    let folder = destination.folder.join("scene");
    let model = run::unpack_demo(&folder)?;
    let selection = Selection::whole(Split::Test, args.downscale);
    let (trained, scene) = Scene::open(&model, Some(&folder), &Settings::default(), selection, None)?;
    let (devices, options) = (args.device.device.open_all()?, args.device.options(None, signals::RERUN));
    let mut reporting = args.output.names.reporting(invocation);
    reporting.label.get_or_insert("demo".into());
    reporting.scene.get_or_insert("bricks".into());
    let lock = OutputLock::take(&destination.folder)?;
    let task = Task::new(&destination, Some(&lock), &reporting);
    let mut pool = run::prepare(&trained, &scene, &devices, options, &task)?;
    let report = run::evaluate(&mut pool, &scene, &task, &Progress::new())?;
    invocation.conclude(&report, Some(&destination))
}

pub(super) fn train(args: &TrainArgs, invocation: &Invocation) -> Result<u8> {
    let mut destination = args.output.destination("train", &[Output::Rgb, Output::Depth, Output::Normals], |_| true)?;
    let estimate = args.estimate(&mut destination)?;
    let mut reporting = args.gates.open(args.output.names.reporting(invocation), Some(&destination), true)?;
    args.lpips.check_with_estimate(estimate.is_some())?;
    let mut options = args.options(required(&args.data, "data")?, destination, estimate);
    options.render.lpips = args.lpips.load(&mut reporting, None, None, None, &options.destination)?;
    let report = run::train(&options, &args.device.device.open_first()?, &reporting, &Progress::new())?;
    invocation.conclude(&report, Some(&options.destination))
}

pub(super) fn render(args: &RenderArgs, invocation: &Invocation) -> Result<u8> {
    let destination = args.output.destination("render", &[Output::Rgb], |output| !output.needs_photo())?;
    let (shard, folder) = args.sharding.shard(&destination.folder)?;
    if args.output.out.is_none() && OutputLock::holds_scores(&folder) {
        let error =
            Error::usage("it holds an earlier run's scores, which a render would replace", "pass another --out");
        return Err(error.with_first_remedy("name this folder with --out to replace them").in_file(&folder));
    }
    let (destination, (trained, scene)) = (Destination { folder, ..destination }, open_frames(args)?);
    // A shard has only some of the frames, so the video is left to `merge`.
    let videos = scene.fps.filter(|_| shard.is_none()).map(|_| Video::choose(&args.path.video.formats)).transpose()?;
    let devices = args.scene.device.device.open_all()?;
    let (videos, reporting) = (videos.unwrap_or_default(), &args.output.names.reporting(invocation));
    let (lock, options, resume) = (OutputLock::take(&destination.folder)?, args.scene.options(), args.sharding.resume);
    let task =
        Task { scoring: None, resume, shard, videos: &videos, ..Task::new(&destination, Some(&lock), reporting) };
    let mut pool = run::prepare(&trained, &scene, &devices, options.clone(), &task)?;
    let report = run::evaluate(&mut pool, &scene, &task, &Progress::new())?;
    // The host's plan has no room for the devices while a video is encoded.
    drop(pool);
    videos.iter().try_for_each(|video| video.write(&lock, &report, &destination, &options.interrupt))?;
    invocation.conclude(&report, Some(&destination))
}

pub(super) fn merge(args: &MergeArgs, invocation: &Invocation) -> Result<u8> {
    let shards = Shards::open(&args.shards)?;
    let destination = shards.destination(&args.out)?;
    let videos = Video::choose(&args.video.formats)?;
    let reporting = args.gates.open(args.names.reporting(invocation), Some(&destination), shards.is_subset())?;
    let report = shards.merge(&destination, &reporting, &videos, &signals::interrupt(signals::RERUN))?;
    if let Some(folder) = args.tensorboard.folder(&destination) {
        let step = report.rendering.as_ref().and_then(|rendering| rendering.step).unwrap_or(0);
        EventFile::create(&folder)?.report(step, &report, &destination)?;
    }
    let code = invocation.conclude(&report, Some(&destination))?;
    if args.gates.strict && !report.skipped.is_empty() {
        let cause = format!("these views have no image, and were not scored: {}", report.skipped.join(", "));
        return Err(Error::input(cause, "restore them and run the shards again, or leave out --strict"));
    }
    Ok(code)
}

/// Opens the dataset's views, or the frames of a camera path.
pub(super) fn open_frames(RenderArgs { scene, size, path, .. }: &RenderArgs) -> Result<(LoadedModel, Scene)> {
    match path.request()? {
        Some(request) => {
            let (model, flags) = (required(&scene.model, "model")?, scene.settings.settings());
            Scene::along(&request, model, scene.data.as_deref(), &flags, scene.selection(size.size))
        }
        None => open_scene(scene, size.size),
    }
}

pub(super) fn completions(shell: clap_complete::Shell) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "raybatch", &mut script);
    print(&String::from_utf8_lossy(&script), false, ToString::to_string).map(|()| DONE)
}

pub(super) fn convert(args: &ConvertArgs, json: bool) -> Result<u8> {
    if args.out.extension().is_some_and(|it| MESH_EXTENSIONS.iter().any(|mesh| it.eq_ignore_ascii_case(mesh))) {
        let remedy = "use `raybatch mesh MODEL --out FILE`, which writes a .ply, an .obj or a .glb";
        return Err(Error::usage("`convert` writes a model, and this is the name of a mesh", remedy).in_file(&args.out));
    }
    let (trained, dataset) = LoadedModel::open(&args.checkpoint, &args.settings.settings(), args.data.as_deref())?;
    let device = (!args.no_grid).then(|| args.device.device.open_first()).transpose()?;
    run::convert(
        (&trained, dataset.as_ref()),
        &args.out,
        device.as_ref(),
        args.device.options(None, signals::RERUN).caps,
    )?;
    caveat::without_repeating(trained.caveats(), || inspect::run(&args.out, json))
}

pub(super) fn bench(args: &BenchArgs, json: bool) -> Result<u8> {
    let BenchArgs { scene: args, size, time_lpips } = args;
    let (device, mut options) = (args.device.device.open_first()?, args.options());
    if let Some(backbones) = time_lpips {
        let benchmark = run::bench_lpips(&device, backbones, options, size.size)?;
        return print(&benchmark, json, summary::lpips_timings).map(|()| DONE);
    }
    let (trained, target) = match (&args.model, &args.data) {
        (_, Some(_)) => {
            let (trained, mut scene) = open_scene(args, size.size)?;
            (Some(trained), Some(scene.views.remove(0).target))
        }
        (Some(model), None) => (Some(LoadedModel::open(model, &args.settings.settings(), None)?.0), None),
        (None, None) => {
            // Random weights leave no empty space to skip.
            options.sampling = Sampling::Exact;
            (None, None)
        }
    };
    let field = trained.as_ref().map_or_else(Benchmark::random_field, |trained| Ok(trained.field.clone()))?;
    let target =
        target.map_or_else(|| args.selection(size.size).frame(Benchmark::default_target(&device, &field)), Ok)?;
    let stored_grid = trained.as_ref().and_then(LoadedModel::stored_grid);
    let benchmark = device.with_recovery(|recovery| run::bench(recovery, &field, stored_grid, &options, &target))?;
    print(&benchmark, json, summary::timings).map(|()| DONE)
}

fn open_scene(args: &SceneArgs, size: Option<[u32; 2]>) -> Result<(LoadedModel, Scene)> {
    let model = required(&args.model, "model")?;
    Scene::open(model, args.data.as_deref(), &args.settings.settings(), args.selection(size), None)
}
