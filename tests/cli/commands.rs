//! These tests use each command in its ordinary way.

use serde_json::{Value, json};

use crate::support::*;

const SPHERES: &str = "@project/scenes/spheres.toml --device cpu --out out";

#[test]
fn eval_prints_a_table_and_logs_plain_lines() {
    let sandbox = Sandbox::new();
    let output = sandbox.command(&format!("eval {SPHERES} --exact --verbose")).output().unwrap();
    let (table, log) = (String::from_utf8_lossy(&output.stdout), stderr(&output));
    assert!(
        table.lines().any(|line| line.starts_with("r_1") && line.contains("exact") && line.contains("15.97")),
        "{table}"
    );
    assert!(log.contains("[2/2] r_1: 15.97 dB") && !log.contains('\x1b'), "{log}");
    let report = read_json(sandbox.path("out/report.json"));
    let psnr = |view: usize| number(&report["views"][view]["psnr"]);
    assert_eq!((&report["format"], number(&report["mean"]["psnr"])), (&json!(1), (psnr(0) + psnr(1)) / 2.0));
}

#[test]
fn a_missed_threshold_exits_with_3_and_keeps_the_report() {
    let sandbox = Sandbox::new();
    sandbox.fails(&format!("eval {SPHERES} --exact --min-psnr 40"), 3, &["mean PSNR", "40 is required"]);
    assert!(sandbox.path("out/report.json").exists());
    sandbox.json(&format!("eval {SPHERES} --exact --min-psnr 10 --min-ssim 0.5"));
}

#[test]
fn a_converted_model_renders_the_same_bytes_from_its_stored_grid() {
    let sandbox = Sandbox::new();
    let converted = sandbox.json("convert @tiny/models/mip-flax-relu --out m.safetensors --device cpu");
    assert_eq!((&converted["has_grid"], &converted["stated"]["density_activation"]), (&json!(true), &json!("relu")));
    let [original, converted] = [("@tiny/models/mip-flax-relu", "a"), ("m.safetensors", "b")]
        .map(|(model, out)| sandbox.json(&format!("eval {SPHERES} --model {model} --fast --raw npy --out {out}")));
    assert_eq!((&converted["startup"]["grid"], &converted["fingerprint"]), (&json!("model"), &original["fingerprint"]));
    assert!(sandbox.outputs("a") == sandbox.outputs("b"));
}

#[test]
fn flags_win_over_a_scene_file_whose_paths_are_its_own() {
    let sandbox = Sandbox::new();
    let tiny = project().join("tests/tiny");
    let paths = format!("model = {:?}\ndata = {:?}\n", tiny.join("models/nerf-tf"), tiny.join("spheres"));
    sandbox.write(
        "s/scene.toml",
        paths + "out = 'results'\nexact = true\ndownscale = 2\nbackground = [0, 0.5, 1]\nviews = '0'",
    );
    let report = sandbox.json("eval s/scene.toml --downscale 3 --device cpu");
    let protocol = &report["protocol"];
    assert_eq!(
        json!([protocol["downscale"], protocol["sampling"], protocol["background"]]),
        json!([3, "exact", [0.0, 0.5, 1.0]])
    );
    assert!(sandbox.path("s/results/rgb/r_0.png").exists());
}

#[test]
fn the_shipped_scene_files_parse() {
    // Each file has its own `downscale`, which divides the tiny dataset's 28 x 20 pixels.
    for (scene, frame) in [("lego", [14, 10]), ("fern", [3, 2]), ("fox", [7, 5])] {
        let line = format!(
            "plan @project/scenes/{scene}.toml --model @tiny/models/mip-flax --data @tiny/spheres --device cpu"
        );
        assert_eq!(Sandbox::new().json(&line)["frame"], json!(frame), "{scene}");
    }
}

#[test]
fn compare_pairs_folders_by_name_and_repeats_evals_scores() {
    let sandbox = Sandbox::new();
    let evaluated = sandbox.json(&format!("eval {SPHERES} --exact --views 1 --raw npy"));
    let compared = sandbox.json("compare out/rgb @tiny/spheres/test --device cpu");
    assert_eq!(compared["mean"], evaluated["mean"]);
    assert!(compared["skipped"][0].as_str().unwrap().ends_with("r_0.png"));
    sandbox.fails("compare out/rgb @tiny/spheres/test --device cpu --strict", 1, &["unpaired", "r_0.png"]);
    assert_eq!(sandbox.json("compare out/rgb out/rgb --device cpu")["mean"]["psnr"], "inf");
}

#[test]
fn render_takes_another_size() {
    let sandbox = Sandbox::new();
    let report = sandbox.json(&format!("render {SPHERES} --exact --views 0 --size 9x5 --outputs depth --raw npy"));
    assert_eq!((&report["mean"], read_npy(sandbox.path("out/depth/r_0.npy")).0), (&json!(null), vec![5, 9]));
}

#[test]
fn plan_says_what_a_run_then_does() {
    let sandbox = Sandbox::new();
    for (flags, limit) in [("--memory 500K", "budget"), ("--rays-per-batch 5", "request"), ("", "frame")] {
        let [planned, run] =
            ["plan", "eval"].map(|command| sandbox.json(&format!("{command} {SPHERES} --exact --memory 1G {flags}")));
        assert_eq!((&planned["memory"], &run["memory"]["limited_by"]), (&run["memory"], &json!(limit)));
    }
}

on_both_back_ends!(bench_counts_evaluations_and_times_every_stage);

fn bench_counts_evaluations_and_times_every_stage(device: &str) {
    let line = format!("bench --model @tiny/models/nerf-tf --size 6x6 --exact --device {device}");
    let benchmark = Sandbox::new().json(&line);
    assert_eq!(
        (number(&benchmark["evaluations_per_ray"]), benchmark["stage_seconds"].as_object().unwrap().len()),
        (256.0, 8)
    );
    // On an adapter the view is one submission, with a round for each level.
    let counts = ["submissions", "dispatches", "idle_waits"].map(|key| number(&benchmark[key]));
    match benchmark["kernel"].as_str() {
        _ if device == "cpu" => assert_eq!(counts, [0.0; 3]),
        Some("shuffle") => assert_eq!(counts, [1.0, 24.0, 0.0]),
        _ => assert!(matches!(counts, [1.0, 15.0..=40.0, 0.0]), "{counts:?}"),
    }
}

#[test]
#[cfg(target_os = "linux")]
fn without_a_driver_auto_runs_natively_and_the_others_say_what_to_install() {
    let sandbox = Sandbox::new();
    let run = |line: &str| {
        let mut command = sandbox.command(line);
        command.env("VK_ICD_FILENAMES", "none").env("VK_DRIVER_FILES", "none").output().unwrap()
    };
    for (device, code, phrase) in
        [("auto", 0, "native cpu back end"), ("software", 1, "mesa-vulkan-drivers"), ("gpu", 1, "Vulkan driver")]
    {
        let output = run(&format!("eval {SPHERES} --exact --device {device}"));
        assert!(output.status.code() == Some(code) && stderr(&output).contains(phrase), "{output:?}");
    }
    let listing: serde_json::Value = serde_json::from_slice(&run("devices --check --json").stdout).unwrap();
    assert_eq!(
        json!([listing["devices"][0]["kind"], listing["devices"][0]["checks"][0]["passed"]]),
        json!(["cpu", true])
    );
}

#[test]
#[ignore = "needs RAYBATCH_TEST_DATA"]
fn real_scenes_camera_files_give_their_expected_views() {
    let cases = read_json(real().join("data/cameras/expected.json"));
    assert!(cases.as_array().unwrap().len() >= 9);
    for case in cases.as_array().unwrap() {
        let inspected = Sandbox::new().json(&format!("inspect @real/data/cameras/{}", case["path"].as_str().unwrap()));
        let views = inspected["views"].as_array().unwrap();
        let is_near = |got: &Value, want: &Value| got.as_f64().is_some_and(|got| (got - number(want)).abs() < 1e-6);
        let is_expected = |view: &Value| {
            case["one_view"].as_object().unwrap().iter().all(|(key, want)| match key.as_str() {
                "position" => (0..3).all(|row| is_near(&view["world_from_camera"][row][3], &want[row])),
                _ => is_near(&view[key], want),
            })
        };
        assert!(!case["one_view"].as_object().unwrap().is_empty(), "{case}");
        assert!(case["n_views"] == views.len() && views.iter().any(is_expected), "{case}");
    }
}

#[test]
fn every_command_has_an_example_and_a_completion() {
    let stdout = |line: &str| String::from_utf8(Sandbox::new().command(line).output().unwrap().stdout).unwrap();
    let completions = stdout("completions bash");
    for command in "demo eval render compare merge train inspect convert plan devices bench completions".split(' ') {
        assert!(stdout(&format!("{command} --help")).contains(&format!("Example:\n  raybatch {command}")), "{command}");
        assert!(completions.contains(&format!("raybatch,{command})")), "{command}");
    }
}

#[test]
#[ignore = "needs RAYBATCH_TEST_DATA"]
fn real_scenes_camera_paths_are_rendered_or_refused_as_empty() {
    let sandbox = Sandbox::new();
    let line = |file: &str| {
        format!(
            "render --model @project/assets/demo --device cpu --downscale 40 --video none --path @real/data/cameras/{file}"
        )
    };
    for (file, n_frames, width) in
        [("nerfstudio_camera_path_viser/camera_path.json", 150, 16), ("ngp_base_cam/base_cam.json", 60, 20)]
    {
        let views = sandbox.json(&line(file))["views"].clone();
        assert_eq!((views.as_array().unwrap().len(), &views[0]["width"]), (n_frames, &json!(width)));
    }
    sandbox.fails(&line("nerfstudio_camera_path_empty/camera_path.json"), 1, &["camera_path.json", "is empty"]);
}
