//! A nerfstudio run decides how its dataset is found, split, downscaled and placed.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

const EVAL: &str = "eval --model run --device cpu --exact --no-html";

/// Copies the run and its dataset, and makes these replacements in `config.yml`.
fn copy_of_run(edits: &[(&str, &str)]) -> Sandbox {
    let (sandbox, source) = (Sandbox::new(), project().join("tests/tiny/nerfstudio"));
    for folder in ["run", "run/nerfstudio_models", "tiny-room", "tiny-room/images"] {
        fs::create_dir(sandbox.path(folder)).unwrap();
        for file in source.join(folder).read_dir().unwrap().flatten().filter(|it| it.path().is_file()) {
            fs::copy(file.path(), sandbox.path(folder).join(file.file_name())).unwrap();
        }
    }
    let config = fs::read_to_string(sandbox.path("run/config.yml")).unwrap();
    sandbox.write("run/config.yml", edits.iter().fold(config, |text, (old, new)| text.replace(old, new)));
    sandbox
}

fn names(report: &Value) -> Vec<&str> {
    report["views"].as_array().unwrap().iter().map(|view| view["name"].as_str().unwrap()).collect()
}

#[test]
fn a_run_finds_its_dataset_and_scores_as_nerfstudio_did_even_after_conversion() {
    let sandbox = copy_of_run(&[]);
    sandbox.json("convert run/config.yml --out ours.safetensors --no-grid");
    for flags in ["", "--model ours.safetensors", "--data tiny-room/transforms.json"] {
        let report = sandbox.json(&format!("{EVAL} {flags}"));
        assert_eq!(names(&report), ["frame_00017"]);
        assert!((number(&report["mean"]["psnr"]) - 16.940193).abs() < 1e-3, "{}", report["mean"]);
    }
    assert_eq!(sandbox.json(&format!("{EVAL} --split train --views 0"))["views"][0]["trained_on"], true);
    fs::rename(sandbox.path("tiny-room"), sandbox.path("moved")).unwrap();
    sandbox.fails(EVAL, 2, &["--data"]);
}

#[test]
fn the_runs_order_interval_and_downscale_are_followed() {
    let interval = [("eval_mode: fraction", "eval_mode: interval"), ("eval_interval: 8", "eval_interval: 20")];
    assert_eq!(names(&copy_of_run(&interval).json(EVAL)), ["frame_00001"]);
    // Versions without `eval_mode` did not sort the frames.
    let sandbox = copy_of_run(&[("eval_mode: fraction", ""), ("downscale_factor: null", "downscale_factor: 2")]);
    let (report, frames) = (sandbox.json(EVAL), read_json(sandbox.path("tiny-room/transforms.json"))["frames"].take());
    assert_eq!(format!("images/{}.png", names(&report)[0]), frames[16]["file_path"]);
    assert_eq!((&report["views"][0]["width"], &report["protocol"]["downscale"]), (&json!(24), &json!(2)));
    assert_eq!(sandbox.json(&format!("{EVAL} --downscale 1"))["views"][0]["width"], 48);
}

#[test]
fn a_dataset_with_other_frames_is_rendered_but_not_scored() {
    let sandbox = copy_of_run(&[]);
    let mut top = read_json(sandbox.path("tiny-room/transforms.json"));
    top["frames"].as_array_mut().unwrap().truncate(12);
    sandbox.write("tiny-room/transforms.json", top.to_string());
    sandbox.fails(EVAL, 2, &["tiny-room", "trained on 17 views", "gives 11"]);
    sandbox.json("render --model run --device cpu --exact --views 0");
}

#[test]
fn a_viewers_path_is_in_the_models_space_and_depth_is_in_the_datasets_units() {
    let sandbox = copy_of_run(&[]);
    let pose = [1.0, 0.0, 0.0, 0.1, 0.0, 0.0, -1.0, -0.4, 0.0, 1.0, 0.0, 0.2, 0.0, 0.0, 0.0, 1.0];
    let path = json!({"render_width": 8, "render_height": 8, "camera_path": [{"camera_to_world": pose, "fov": 50}]});
    sandbox.write("path.json", path.to_string());
    let render = |out: &str| {
        let flags = "--device cpu --exact --path path.json --video none --outputs rgb,depth --raw npy";
        sandbox.json(&format!("render --model run {flags} --out {out}"));
        ["rgb", "depth"].map(|output| read_npy(sandbox.path(&format!("{out}/{output}/0000.npy"))).1)
    };
    let [rgb, depth] = render("before");
    let mut top = read_json(sandbox.path("tiny-room/transforms.json"));
    (top["applied_scale"], top["applied_transform"]) = (json!(2), json!([[0, 1, 0, 3], [1, 0, 0, 0], [0, 0, -1, 0]]));
    sandbox.write("tiny-room/transforms.json", top.to_string());
    let [same_rgb, doubled] = render("after");
    assert!(rgb.iter().zip(same_rgb).all(|(a, b)| (a - b).abs() < 1e-3));
    assert!(depth.iter().zip(doubled).all(|(a, b)| *a > 0.0 && (b / a - 2.0).abs() < 1e-3));
}

#[test]
fn the_library_follows_the_runs_split() {
    let tiny = project().join("tests/tiny/nerfstudio");
    let options = raybatch::Options::default().device("cpu").exact(true);
    let mut renderer = raybatch::Renderer::new(raybatch::Model::open(tiny.join("run")).unwrap(), &options).unwrap();
    let report = renderer.evaluate(&raybatch::Dataset::open(tiny.join("tiny-room")).unwrap()).unwrap();
    assert!((report.psnr() - 16.940193).abs() < 1e-3);
}

#[test]
fn large_images_are_halved_while_a_smaller_copy_exists() {
    let sandbox = copy_of_run(&[]);
    let first = read_json(sandbox.path("tiny-room/transforms.json"))["frames"][0]["file_path"].take();
    let first = first.as_str().unwrap();
    let downscale_after_adding = |folder: &str, width: u32| {
        fs::create_dir_all(sandbox.path("tiny-room").join(folder)).unwrap();
        let path = sandbox.path("tiny-room").join(first.replace("images", folder));
        image::GrayImage::new(width, width * 3 / 4).save(path).unwrap();
        sandbox.json("render --model run --device cpu --exact --crop 0,0,2,2")["protocol"]["downscale"].take()
    };
    assert_eq!(downscale_after_adding("images", 1608), 1);
    assert_eq!(downscale_after_adding("images_2", 804), 2);
    assert_eq!(downscale_after_adding("images_4", 402), 2);
}

#[test]
fn a_camera_file_is_placed_as_its_folder_is() {
    // Only a run from version 1 on, whose model has this key, infers a transform from COLMAP's folder.
    let sandbox =
        copy_of_run(&[("    background_color:", "    camera_optimizer: {mode: SO3xR3}\n    background_color:")]);
    let mut top = read_json(sandbox.path("tiny-room/transforms.json"));
    top.as_object_mut().unwrap().remove("applied_transform");
    sandbox.write("tiny-room/transforms.json", top.to_string());
    let score = |data: &str| sandbox.json(&format!("{EVAL} --data {data}"))["mean"].take();
    let without_colmap = score("tiny-room");
    sandbox.write("tiny-room/colmap/sparse/0/project.ini", "");
    assert_ne!(score("tiny-room"), without_colmap);
    assert_eq!(score("tiny-room/transforms.json"), score("tiny-room"));
}

#[test]
fn another_background_takes_the_place_of_the_last_sample() {
    let sandbox = copy_of_run(&[]);
    let render = |background: &str| {
        let flags = "--device cpu --exact --far 0.2 --outputs rgb,opacity --raw npy";
        sandbox.json(&format!("render --model run {flags} --background {background}"));
        ["rgb", "opacity"].map(|output| read_npy(sandbox.path(&format!("out/{output}/frame_00017.npy"))).1)
    };
    let ([white, opacity], [grey, _]) = (render("white"), render("0.5,0.5,0.5"));
    assert!(opacity[0] < 0.9 && (white[0] - grey[0] - 0.5 * (1.0 - opacity[0])).abs() < 1e-5);
}
