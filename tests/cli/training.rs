//! These tests run `train` and `demo` on the toy of `examples/bricks`, whose ray tracer gives the true geometry.

use std::fs;

use glam::Vec3;
use serde_json::{Value, json};

use crate::support::*;
use crate::tracer::{self, Camera, toy};

on_both_back_ends!(
    a_short_run_learns_the_toy_and_eval_repeats_its_score,
    neither_budget_nor_threads_nor_validation_change_the_model,
    the_demo_models_pixels_depend_on_no_cap,
    divergence_names_the_step_and_keeps_the_last_good_model,
);

const TRAIN: &str = "train --data toy --samples-per-step 2048";

fn with_toy() -> Sandbox {
    let sandbox = Sandbox::new();
    tracer::write_dataset(&sandbox.path("toy"), 32, 24).unwrap();
    sandbox
}

fn model(sandbox: &Sandbox, folder: &str) -> Vec<u8> {
    fs::read(sandbox.path(folder).join("model.safetensors")).unwrap()
}

fn log(sandbox: &Sandbox, folder: &str, event: &str) -> Vec<Value> {
    let text = fs::read_to_string(sandbox.path(folder).join("log.jsonl")).unwrap_or_default();
    text.lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|entry| entry["event"] == event)
        .collect()
}

fn a_short_run_learns_the_toy_and_eval_repeats_its_score(device: &str) {
    let sandbox = with_toy();
    let report = sandbox.json(&format!("{TRAIN} --steps 150 --validate-every 50 --memory 24MiB --device {device}"));
    let validations = log(&sandbox, "out", "validation");
    let psnr: Vec<f64> = validations.iter().map(|entry| number(&entry["psnr"])).collect();
    assert!(psnr.len() == 3 && psnr.is_sorted() && psnr[2] > 22.0, "{psnr:?}");
    assert!(validations.iter().all(|entry| entry["peak_bytes"] == report["memory"]["peak_bytes"]));
    assert_eq!(report["memory"]["budget_bytes"], 24 << 20);
    assert!(
        ["curves.svg", "normals/r_3.png", "validation/000100/rgb/r_0.png"]
            .iter()
            .all(|name| sandbox.path("out").join(name).exists())
    );

    let scored = sandbox.json(&format!("eval --model out --data toy --out scored --device {device}"));
    assert_eq!((&scored["mean"], &scored["views"][0]["trained_on"]), (&report["mean"], &json!(false)));
    let line = format!("eval --model out --data toy --split train --views 3 --out scored --device {device}");
    sandbox.fails(&line, 0, &["trained on these views", "r_3"]);
}

fn neither_budget_nor_threads_nor_validation_change_the_model(device: &str) {
    let sandbox = with_toy();
    let runs = [("", "2"), ("--memory 7MiB --validate-every 7", "3"), ("--rays-per-batch 1", "1"), ("--seed 1", "2")];
    let [first, small, single, other] = runs.map(|(flags, threads)| {
        let line = format!("{TRAIN} --steps 20 --overwrite --validation-views 1 --device {device} {flags}");
        let output = sandbox.command(&line).env("RAYON_NUM_THREADS", threads).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        (model(&sandbox, "out"), number(&read_json(sandbox.path("out/report.json"))["training"]["n_rays_per_batch"]))
    });
    assert!(first.0 == small.0 && first.0 == single.0 && first.0 != other.0);
    assert!(first.1 > small.1 && first.1 > single.1, "the caps must change the batch");
}

#[cfg(unix)]
fn assert_resumes_to_the_same_bytes(device: &str, steps: u32, signal: &str) {
    let sandbox = with_toy();
    let line = format!("{TRAIN} --steps {steps} --validate-every 20 --validation-views 1 --device {device}");
    sandbox.json(&format!("{line} --out unbroken"));
    let mut child = sandbox.command(&line).stderr(std::process::Stdio::null()).spawn().unwrap();
    while log(&sandbox, "out", "training").is_empty() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    std::process::Command::new("sh").args(["-c", &format!("kill -s {signal} {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), (signal == "INT").then_some(130));
    let saved = number(&sandbox.json("inspect out")["step"]);
    assert!((if signal == "INT" { 25.0 } else { 20.0 }..f64::from(steps)).contains(&saved), "{saved}");

    sandbox.fails(&line, 2, &["training.state", "--resume", "--overwrite"]);
    sandbox.fails(&format!("{line} --resume --seed 4"), 2, &["started with --seed 0"]);
    sandbox.fails(&format!("{line} --resume --downscale 2"), 2, &["other images"]);
    sandbox.json(&format!("{line} --resume --memory 8MiB"));
    assert!(model(&sandbox, "out") == model(&sandbox, "unbroken"));
    let steps =
        |folder| log(&sandbox, folder, "training").iter().map(|entry| entry["step"].clone()).collect::<Vec<_>>();
    assert!(steps("unbroken").len() >= 3);
    assert_eq!(steps("out"), steps("unbroken"));
}

#[test]
#[cfg(unix)]
#[ignore = "slow"]
fn a_run_that_is_interrupted_or_killed_resumes_to_the_same_bytes() {
    ["INT", "KILL"].into_iter().for_each(|signal| assert_resumes_to_the_same_bytes("cpu", 300, signal));
}

#[test]
#[cfg(unix)]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_an_interrupted_run_resumes_to_the_same_bytes() {
    assert_resumes_to_the_same_bytes("0", 60, "INT");
}

fn divergence_names_the_step_and_keeps_the_last_good_model(device: &str) {
    let sandbox = with_toy();
    let line = format!("{TRAIN} --steps 50 --learning-rate 1e30 --device {device}");
    sandbox.fails(&line, 1, &["step 2: training diverged", "--learning-rate", "holds the model of step 0"]);
    sandbox.json(&format!("eval --model out --data toy --views 0 --out scored --device {device}"));
}

#[test]
fn a_small_budget_shrinks_the_table_unless_its_size_is_given() {
    let sandbox = Sandbox::new();
    tracer::write_dataset(&sandbox.path("toy"), 128, 8).unwrap();
    let line = format!("{TRAIN} --steps 1 --device cpu --memory 8MiB");
    sandbox.fails(&format!("{line} --table-size 14"), 1, &["too small for training", "the least that would do"]);
    assert!(!sandbox.path("out").exists());
    sandbox.fails(&line, 0, &["cannot hold a table of 2^14"]);
    let report = read_json(sandbox.path("out/report.json"));
    assert_eq!(report["memory"]["budget_bytes"], 8 << 20);
    assert_eq!(report["training"]["grid"]["log2_table_size"], 13);
}

#[test]
fn a_test_view_that_is_also_listed_for_training_is_held_out() {
    let sandbox = with_toy();
    let mut cameras = read_json(sandbox.path("toy/transforms_train.json"));
    cameras["frames"][5]["transform_matrix"] =
        read_json(sandbox.path("toy/transforms_test.json"))["frames"][1]["transform_matrix"].clone();
    sandbox.write("toy/transforms_train.json", cameras.to_string());
    let report = sandbox.json(&format!("{TRAIN} --seconds 0.1 --device cpu"));
    let trained = report["training"]["views"].as_array().unwrap();
    assert!(trained.len() == 23 && !trained.contains(&json!("r_5")));
}

#[test]
fn poses_whose_axes_are_scaled_train_and_render_as_plain_ones_do() {
    let sandbox = with_toy();
    let line = format!("{TRAIN} --steps 60 --overwrite --device cpu");
    let plain = number(&sandbox.json(&line)["mean"]["psnr"]);
    for name in ["toy/transforms_train.json", "toy/transforms_test.json"] {
        let mut cameras = read_json(sandbox.path(name));
        for frame in cameras["frames"].as_array_mut().unwrap() {
            for index in 0..9 {
                let entry = &mut frame["transform_matrix"][index / 3][index % 3];
                *entry = json!(16.0 * number(entry));
            }
        }
        sandbox.write(name, cameras.to_string());
    }
    let scaled = number(&sandbox.json(&line)["mean"]["psnr"]);
    assert!((scaled - plain).abs() < 0.3, "{scaled} against {plain}");
}

/// The fixture was written once and is never written again: files of version 1 must open for good.
#[test]
fn a_model_and_a_checkpoint_of_version_1_open_and_newer_ones_are_refused() {
    let (sandbox, fixture) = (Sandbox::new(), project().join("tests/fixtures/run-version-1"));
    let data = "--data @project/tests/fixtures/run-version-1/data --device cpu";
    let scored = sandbox.json(&format!("eval --model @project/tests/fixtures/run-version-1 {data} --out scored"));
    let then = number(&read_json(fixture.join("report.json"))["mean"]["psnr"]);
    assert!((number(&scored["mean"]["psnr"]) - then).abs() < 1e-3);

    let resume = format!("train {data} --samples-per-step 1024 --resume");
    sandbox.write("out/training.state", fs::read(fixture.join("training.state")).unwrap());
    sandbox.json(&resume);
    // The model is written again in the present version, which gives the same parts and weights the same hash.
    let rewritten = sandbox.json(&format!("eval --model out {data} --out rescored"));
    assert!(scored["model_hash"].is_string());
    assert_eq!(rewritten["model_hash"], scored["model_hash"]);
    assert_eq!(sandbox.json(&format!("{resume} --steps 110"))["training"]["steps"], 110);

    for (name, line, format) in
        [("training.state", &*resume, "training"), ("model.safetensors", "inspect out", "model")]
    {
        let mut bytes = fs::read(fixture.join(name)).unwrap();
        let at = bytes.windows(11).position(|window| window == br#"version\":1"#).unwrap();
        bytes[at + 10] = b'9';
        sandbox.write(&format!("out/{name}"), bytes);
        sandbox.fails(line, 1, &[name, &format!("`raybatch-{format}` version 9"), "update raybatch"]);
    }
}

#[test]
fn the_demo_scores_30_db_and_has_the_tracers_depth_and_normals() {
    let sandbox = Sandbox::new();
    let report = sandbox.json("demo --raw npy --device cpu");
    assert!(
        number(&report["mean"]["psnr"]) > 30.0
            && report["views"].as_array().unwrap().iter().all(|view| view["trained_on"] == false)
    );
    assert!(fs::metadata(sandbox.path("out/scene/model.safetensors")).unwrap().len() <= 3_000_000);

    let scene = toy::build();
    let (mut depth_errors, mut angles, mut n_disagreeing) = (Vec::new(), Vec::new(), 0);
    for view in 0..4 {
        let [(shape, depth), (_, opacity), (_, normals)] =
            ["depth", "opacity", "normals"].map(|output| read_npy(sandbox.path(&format!("out/{output}/r_{view}.npy"))));
        let (side, camera) = (shape[0] as usize, Camera::test(view, shape[0] as u32));
        for pixel in 0..side * side {
            let (origin, direction) = camera.ray((pixel % side) as f32 + 0.5, (pixel / side) as f32 + 0.5);
            let hit = scene.hit(origin, direction, f32::MAX);
            n_disagreeing += usize::from(hit.is_some() != (opacity[pixel] > 0.5));
            depth_errors.extend(hit.map(|hit| (hit.t - depth[pixel]).abs()));
            angles
                .extend(hit.map(|hit| hit.normal.angle_between(Vec3::from_slice(&normals[3 * pixel..])).to_degrees()));
        }
    }
    assert!(n_disagreeing * 100 < depth_errors.len(), "{n_disagreeing} of {}", depth_errors.len());
    let [depth_error, angle] = [depth_errors, angles].map(|mut values| {
        values.sort_by(f32::total_cmp);
        values[values.len() / 2]
    });
    // The medians measure 0.0076 and 18.5 degrees, because the trained surface is rough. A stud is 0.023 high.
    // `normals.rs` tests the normals themselves, on a surface that is known exactly.
    assert!(depth_error < 0.009 && angle < 20.0, "medians of {depth_error} and {angle} degrees");
}

fn the_demo_models_pixels_depend_on_no_cap(device: &str) {
    let sandbox = Sandbox::new();
    let line = "eval --model @project/assets/demo --data @project/assets/demo --views 0 --downscale 4 --outputs rgb,depth --raw npy";
    let colours = |flags: &str| {
        sandbox.json(&format!("{line} --device {device} {flags}"));
        read_npy(sandbox.path("out/rgb/r_0.npy")).1
    };
    let whole = colours("");
    let window: Vec<f32> = (48..52).flat_map(|row| &whole[3 * (100 * row + 40)..][..3 * 6]).copied().collect();
    for flags in ["--rays-per-batch 1", "--rays-per-batch 7", "--memory 8MiB"] {
        assert_eq!(colours(&format!("--crop 40,48,6,4 {flags}")), window, "{flags}");
    }
    let native = colours("--device cpu --exact");
    let squared_error: f32 = whole.iter().zip(&native).map(|(a, b)| (a - b).powi(2)).sum();
    let agreement_db = -10.0 * (squared_error / whole.len() as f32).log10();
    assert!(agreement_db > 70.0, "{agreement_db}");
}
