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
    // The poses go back through the old transform, which gave (x, z, -y), and then through the new one.
    for frame in top["frames"].as_array_mut().unwrap() {
        let rows: Vec<[f64; 4]> = serde_json::from_value(frame["transform_matrix"].take()).unwrap();
        let mut rows = [rows[2].map(|it| -it), rows[0], rows[1].map(|it| -it)];
        rows.iter_mut().for_each(|row| row[3] *= 2.0);
        rows[0][3] += 3.0;
        frame["transform_matrix"] = json!(rows);
    }
    // nerfstudio records the translation in the dataset's units, and the scale times `applied_scale`.
    sandbox.edit_json("run/dataparser_transforms.json", |record| {
        record["transform"].as_array_mut().unwrap().iter_mut().for_each(|row| row[3] = json!(2.0 * number(&row[3])));
    });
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
fn neither_a_lost_transform_nor_a_colmap_folder_moves_the_model() {
    // Only a run from version 1 on, whose model has this key, infers a transform from COLMAP's folder.
    let sandbox =
        copy_of_run(&[("    background_color:", "    camera_optimizer: {mode: SO3xR3}\n    background_color:")]);
    let intact = sandbox.json(EVAL)["mean"].take();
    let mut top = read_json(sandbox.path("tiny-room/transforms.json"));
    top.as_object_mut().unwrap().remove("applied_transform");
    sandbox.write("tiny-room/transforms.json", top.to_string());
    let score = |data: &str| sandbox.json(&format!("{EVAL} --data {data}"))["mean"].take();
    let without_colmap = score("tiny-room");
    sandbox.write("tiny-room/colmap/sparse/0/project.ini", "");
    assert_eq!(score("tiny-room"), without_colmap);
    assert_eq!(score("tiny-room/transforms.json"), without_colmap);
    assert!((number(&without_colmap["psnr"]) - number(&intact["psnr"])).abs() < 1e-3);
}

#[test]
fn a_record_that_is_invalid_or_stale_gives_way_to_the_poses() {
    let sandbox = copy_of_run(&[]);
    let (file, mut stale) =
        ("run/dataparser_transforms.json", read_json(sandbox.path("run/dataparser_transforms.json")));
    stale["scale"] = json!(0.25);
    for record in
        ["{".into(), json!({"transform": [[2, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]]}).to_string(), stale.to_string()]
    {
        sandbox.write(file, record);
        assert!((number(&sandbox.json(EVAL)["mean"]["psnr"]) - 16.940193).abs() < 1e-3);
        sandbox.fails(EVAL, 0, &["dataparser_transforms.json", "placed by"]);
    }
    fs::remove_file(sandbox.path(file)).unwrap();
    sandbox.json("convert run --out ours.safetensors --no-grid");
    assert!(
        (number(&sandbox.json(&format!("{EVAL} --model ours.safetensors"))["mean"]["psnr"]) - 16.940193).abs() < 1e-3
    );
    sandbox.edit_json("tiny-room/transforms.json", |top| top["frames"].as_array_mut().unwrap().truncate(12));
    sandbox.fails("render --model run --device cpu --exact --out frames", 2, &["dataparser_transforms.json", "--data"]);
}

#[test]
fn a_test_view_that_was_added_later_does_not_move_the_model() {
    let sandbox = copy_of_run(&[]);
    sandbox.edit_json("tiny-room/transforms.json", |top| {
        let mut added = top["frames"][0].clone();
        (added["file_path"], added["transform_matrix"][0][3]) = (json!("images/added.png"), json!(9));
        top["frames"].as_array_mut().unwrap().push(added);
        top["test_filenames"] = json!(["images/frame_00017.png", "images/added.png"]);
    });
    assert!((number(&sandbox.json(&format!("{EVAL} --views frame_00017"))["mean"]["psnr"]) - 16.940193).abs() < 1e-3);
}

#[test]
fn the_datasets_orientation_overrides_the_runs() {
    let sandbox = copy_of_run(&[("orientation_method: up", "orientation_method: none")]);
    fs::remove_file(sandbox.path("run/dataparser_transforms.json")).unwrap();
    let set =
        |method| sandbox.edit_json("tiny-room/transforms.json", |top| top["orientation_override"] = json!(method));
    set("up");
    assert!((number(&sandbox.json(EVAL)["mean"]["psnr"]) - 16.940193).abs() < 1e-3);
    set("pca");
    sandbox.fails(EVAL, 1, &["transforms.json", "orientation_override", "pca"]);
}

#[test]
fn mask_color_paints_only_where_the_mask_is_zero_and_needs_the_masks() {
    let sandbox = copy_of_run(&[("scene_scale: 1.0", "mask_color: !!python/tuple [1.0, 0.0, 0.5]")]);
    sandbox.fails(EVAL, 1, &["mask_color", "has no mask"]);
    let mask = image::GrayImage::from_fn(48, 36, |x, _| [[0, 1, 255][x.min(2) as usize]].into());
    mask.save(sandbox.path("tiny-room/mask.png")).unwrap();
    sandbox.edit_json("tiny-room/transforms.json", |top| top["mask_path"] = json!("mask.png"));
    sandbox.json(&format!("{EVAL} --outputs truth --raw npy"));
    let truth = read_npy(sandbox.path("out/truth/frame_00017.npy")).1;
    assert!(truth[..3] == [1.0, 0.0, 0.5] && truth[3..6] != [1.0, 0.0, 0.5]);
}

#[test]
fn the_colmap_parser_takes_images_and_masks_from_the_runs_folders() {
    let path = |key: &str, name: &str| format!("      {key}: !!python/object/apply:pathlib.PosixPath [{name}]\n");
    let paths = [path("colmap_path", "sparse"), path("images_path", "clean"), path("masks_path", "people")].concat();
    let sandbox = copy_of_run(&[
        ("nerfstudio_dataparser.Nerfstudio ", "colmap_dataparser.ColmapDataParser "),
        ("      scene_scale: 1.0\n", &paths),
        ("downscale_factor: null", "downscale_factor: 2"),
    ]);
    let line = |id| format!("{id} 1 0 0 0 {id} 0 0 1 frame_{id:05}.png\n\n");
    sandbox.write("tiny-room/sparse/images.txt", String::from_iter((1..=18).map(line)));
    sandbox.write("tiny-room/sparse/cameras.txt", "1 PINHOLE 48 36 40 40 24 18");
    for (folder, grey) in [("clean_2", [51, 51]), ("people_2", [255, 0])] {
        let file = format!("tiny-room/{folder}/frame_00017.png");
        sandbox.write(&file, "");
        image::GrayImage::from_fn(24, 18, |x, _| [grey[x as usize % 2]].into()).save(sandbox.path(&file)).unwrap();
    }
    sandbox.json(&format!("{EVAL} --masked --outputs truth --raw npy"));
    assert_eq!(read_npy(sandbox.path("out/truth/frame_00017.npy")).1[2..4], [0.2, 0.0]);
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
