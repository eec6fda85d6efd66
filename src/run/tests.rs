//! A run must recover when memory runs out, a kernel is wrong or a device is lost. `testing::faults` causes each.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::backend::Kernel;
use crate::backend::device::{Device, SizeCaps};
use crate::error::Result;
use crate::io::dataset::Split;
use crate::metrics::Scores;
use crate::model::Settings;
use crate::render::{RenderOptions, Sampling};
use crate::report::{Destination, Output, OutputLock, Reporting, RunReport};
use crate::run::pool::{Pool, RenderSpec};
use crate::run::scene::{LoadedModel, Scene, Selection};
use crate::testing::faults::*;
use crate::testing::{gpu, on_both_back_ends, test_file};
use crate::train::{Goal, Hyperparameters, TrainingCheckpoint};

on_both_back_ends!(
    a_plan_shrinks_to_the_memory_that_is_left_with_the_same_pixels,
    a_kernel_that_fails_its_check_is_dropped,
    a_validation_that_fails_loses_no_training_step
);

struct Counter(AtomicUsize);

impl Observer for Counter {
    fn advance(&self, n_units: usize) {
        self.0.fetch_add(n_units, Ordering::Relaxed);
    }
}

/// The bytes of a run's output files, and its mean scores.
type Results = (Vec<Vec<u8>>, Option<Scores>);

fn spheres(settings: &Settings) -> (LoadedModel, Scene) {
    let (model, data) = (test_file("tiny/models/mip-flax"), test_file("tiny/spheres"));
    Scene::open(&model, Some(&data), settings, Selection::whole(Split::Test, 2), None).unwrap()
}

fn run(device: &Device, max_rays: Option<u32>) -> Result<(RunReport, Results)> {
    run_on(std::slice::from_ref(device), max_rays)
}

/// Evaluates two small views, and checks that the progress counts each pixel once.
fn run_on(devices: &[Device], max_rays: Option<u32>) -> Result<(RunReport, Results)> {
    let (trained, scene) = spheres(&Settings { samples: Some(8), ..Settings::default() });
    let folder = tempfile::tempdir().unwrap();
    let outputs = vec![Output::Rgb, Output::Normals];
    let destination =
        Destination { raw: vec![crate::io::images::RawFormat::Npy], ..Destination::new(folder.path(), outputs) };
    let options =
        RenderOptions { caps: SizeCaps { max_rays, ..SizeCaps::default() }, ..RenderOptions::new(Sampling::Exact) };
    let (lock, reporting, counter) = (OutputLock::take(folder.path())?, Reporting::default(), Counter(0.into()));
    let task = Task::new(&destination, Some(&lock), &reporting);
    let report = evaluate(&mut prepare(&trained, &scene, devices, options, &task)?, &scene, &task, &counter)?;
    assert_eq!(
        counter.0.into_inner(),
        report.views.iter().map(|view| (view.width * view.height) as usize).sum::<usize>()
    );
    let files = ["rgb/r_0.npy", "rgb/r_1.npy", "normals/r_0.npy", "normals/r_1.npy"];
    let results = (files.map(|name| fs::read(folder.path().join(name)).unwrap()).to_vec(), report.mean);
    Ok((report, results))
}

fn a_plan_shrinks_to_the_memory_that_is_left_with_the_same_pixels(device: &Device) {
    let (whole, want) = run(device, None).unwrap();
    FREE_BYTES.set(whole.memory.peak_bytes * 7 / 10);
    let (shrunk, got) = run(device, None).unwrap();
    assert!(got == want);
    assert!(shrunk.memory.n_rays_per_batch < whole.memory.n_rays_per_batch);

    FREE_BYTES.set(1000);
    assert!(run(device, None).unwrap_err().to_string().contains("even the least plan does not fit"));
}

fn a_kernel_that_fails_its_check_is_dropped(device: &Device) {
    let (trusting, _) = run(device, None).unwrap();
    let first = trusting.devices()[0].kernel.unwrap();
    MISCOMPILED.set(Some(first));
    if first == device.baseline() {
        return assert!(run(device, None).unwrap_err().to_string().contains("known-answer check"));
    }
    let (report, _) = run(device, None).unwrap();
    assert_ne!(report.devices()[0].kernel, Some(first));
    assert!((report.mean.unwrap().psnr.0 - trusting.mean.unwrap().psnr.0).abs() < 1e-4);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_a_lost_device_is_made_again_a_bounded_number_of_times() {
    let lose_at = |losses: Vec<usize>| {
        N_SUBMISSIONS.set(0);
        LOSSES.set(losses);
        run(&gpu(), Some(50))
    };
    let (whole, want) = lose_at(vec![]).unwrap();
    let total = N_SUBMISSIONS.get();
    // The device is lost at start-up, in a view's batches, in its filters, and again while it is being reopened.
    for losses in [vec![0], vec![total - 4], vec![total - 1], vec![total - 5, total - 3]] {
        let (report, got) = lose_at(losses.clone()).unwrap();
        assert!(got == want && report.memory.peak_bytes < whole.memory.peak_bytes, "{losses:?}");
    }
    assert!(lose_at((total - 4..10 * total).collect()).unwrap_err().to_string().contains("after 3 fresh starts"));
}

/// Injected faults affect only this thread, and the first device runs on it.
#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_a_device_that_fails_hands_its_views_to_the_others() {
    let (_, want) = run(&gpu(), None).unwrap();
    let (trained, scene) = spheres(&Settings::default());
    let (options, folder) = (RenderOptions::new(Sampling::Exact), tempfile::tempdir().unwrap());
    let destination = Destination::new(folder.path(), vec![Output::Normals]);
    let reporting = Reporting::default();
    let task = Task::new(&destination, None, &reporting);
    let mut pool = prepare(&trained, &scene, &[gpu(), gpu()], options, &task).unwrap();
    let whole = evaluate(&mut pool, &scene, &task, &()).unwrap();

    N_SUBMISSIONS.set(0);
    LOSSES.set((0..4).collect());
    let report = evaluate(&mut pool, &scene, &task, &()).unwrap();
    let [lost, left] = report.devices() else { panic!() };
    assert!(lost.failure.as_ref().unwrap().contains("after 3 fresh starts") && left.failure.is_none());
    assert_eq!((lost.n_views, left.n_views, report.mean), (0, 2, whole.mean));
    assert!(report.views.iter().all(|view| view.device.as_ref() == Some(&left.label)) && left.label.ends_with("#2"));

    // A device that cannot even start takes no view, and the report says why.
    LOSSES.take();
    FREE_BYTES.set(1000);
    let (report, got) = run_on(&[gpu(), gpu(), gpu()], None).unwrap();
    let [works, first, second] = report.devices() else { panic!() };
    assert!(got == want && works.label.ends_with("#3") && works.n_views == 2);
    assert!(
        [first, second].iter().all(|it| it.kernel.is_none() && it.failure.as_ref().unwrap().contains("does not fit"))
    );
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_work_that_is_silently_dropped_is_never_scored() {
    let (_, want) = run(&gpu(), Some(100)).unwrap();
    let (n_submissions, n_passes) = (N_SUBMISSIONS.take(), N_PASSES.take());
    // The first submission has the weights, and the last ones have the second view's rays and tiles.
    for number in [0].into_iter().chain(n_submissions - 4..n_submissions) {
        N_SUBMISSIONS.set(0);
        DROPS.set(vec![number]);
        assert!(run(&gpu(), Some(100)).unwrap().1 == want, "submission {number}");
        // It was handled as a lost device, to which no handle was left.
        assert_eq!(HANDLES_LEFT.take(), [0], "submission {number}");
    }
    DROPS.take();
    N_PASSES.set(0);
    DROPPED_PASS.set(Some(n_passes - 3));
    assert!(run(&gpu(), Some(100)).unwrap().1 == want);
    assert_eq!(HANDLES_LEFT.take(), [0]);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_a_stage_that_does_nothing_is_found_at_start_up() {
    let direct = |stage| {
        IDLE_SHADERS.set(Some(stage));
        let (trained, scene) = spheres(&Settings { samples: Some(8), ..Settings::default() });
        let options = RenderOptions { kernel: Some(Kernel::Direct), ..RenderOptions::new(Sampling::Exact) };
        let destination =
            Destination::new(Path::new("unused"), vec![Output::Normals, Output::Depth, Output::DepthNormals]);
        let filters = Task::new(&destination, None, &Reporting::default()).filters();
        Pool::start(&[gpu()], &RenderSpec { filters, ..trained.spec(options, scene.frame()) }).err()
    };
    assert!(direct("no such stage").is_none());
    let filters = ["filters/ssim", "filters/normals", "filters/depth_colours", "filters/depth_normals"];
    for stage in ["rays", "march", "encode", "weigh", "resample", "composite"].into_iter().chain(filters) {
        let message = direct(stage).expect(stage).to_string();
        assert!(message.contains("of the cpu back end"), "{stage}: {message}");
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_the_next_kernel_starts_on_a_new_device_after_a_refusal() {
    let (trusting, _) = run(&gpu(), None).unwrap();
    DEVICE_TYPE.set(Some(wgpu::DeviceType::DiscreteGpu));
    REFUSED_SHADER.set(Some("mlp/fused.wgsl"));
    let (report, _) = run(&gpu(), None).unwrap();
    assert_eq!((report.devices()[0].kernel, HANDLES_LEFT.take()), (Some(Kernel::Tiled), vec![0]));
    assert!((report.mean.unwrap().psnr.0 - trusting.mean.unwrap().psnr.0).abs() < 1e-4);

    REFUSED_SHADER.set(Some("rays"));
    assert!(run(&gpu(), None).unwrap_err().to_string().contains("it cannot compile stages/rays"));
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_a_gpu_that_cannot_start_gives_way_to_the_next_device() {
    let (Device::Gpu(slot, _), (_, want)) = (gpu(), run(&Device::Cpu, None).unwrap()) else { panic!() };
    REFUSED_SHADER.set(Some("stamp"));
    let (report, got) = run(&Device::Gpu(slot, vec![gpu(), Device::Cpu]), None).unwrap();
    let [native, first, second] = report.devices() else { panic!() };
    assert!(got == want && native.n_views == 2 && report.device.api == "native");
    assert!(first.failure.is_some() && second.failure.is_some() && second.label.ends_with("#2"));
}

fn a_validation_that_fails_loses_no_training_step(device: &Device) {
    let device = &match device {
        Device::Gpu(slot, _) => Device::Gpu(slot.clone(), vec![Device::Cpu]),
        Device::Cpu => Device::Cpu,
    };
    struct Spoiler(std::path::PathBuf);
    impl Observer for Spoiler {
        fn begin_training(&self, _: f64) {
            fs::write(&self.0, "no longer a picture").unwrap();
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    for (from, to) in
        [("transforms_test.json", "transforms.json"), ("test/r_0.png", "r_0.png"), ("test/r_1.png", "r_1.png")]
    {
        fs::copy(test_file("tiny/spheres").join(from), path(to)).unwrap();
    }
    let options = TrainOptions {
        data: folder.path().into(),
        downscale: 2,
        background: [1.0; 3],
        goal: Some(Goal { steps: Some(3), seconds: None }),
        hyperparameters: Hyperparameters { seed: 0, samples_per_step: 256, learning_rate: 0.01 },
        log2_table_size: None,
        aabb_scale: Some(1),
        validate_every: 0,
        n_validation_views: 1,
        resume: false,
        masked: false,
        estimate: None,
        overwrite: false,
        strict: false,
        render: RenderOptions::new(Sampling::Exact),
        destination: Destination::new(&path("out"), vec![Output::Rgb]),
        tensorboard: None,
    };
    let message = train(&options, device, &Reporting::default(), &Spoiler(path("r_0.png"))).err().unwrap().to_string();
    assert!(message.contains("validation at step 3") && message.contains("r_0.png"), "{message}");
    assert_eq!(TrainingCheckpoint::read(&path("out/training.state")).unwrap().state.step, 3);

    // If this error were passed on, the next device would start at step 0 and overwrite the checkpoint.
    struct Hog;
    impl Observer for Hog {
        fn begin_training(&self, _: f64) {
            HOST_FREE_BYTES.set(Some(0));
        }
    }
    fs::copy(test_file("tiny/spheres/test/r_0.png"), path("r_0.png")).unwrap();
    let options = TrainOptions { overwrite: true, validate_every: 2, ..options };
    let error = train(&options, device, &Reporting::default(), &Hog).err().unwrap();
    assert!(
        error.to_string().contains("of host memory") && error.to_string().contains("validation at step 2"),
        "{error}"
    );
    assert_eq!(TrainingCheckpoint::read(&path("out/training.state")).unwrap().state.step, 2);
}
