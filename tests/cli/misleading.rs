//! A run's own settings are honoured, and a score that would mislead comes with a warning or is refused.

use serde_json::{Value, json};

use crate::support::*;

const QUICK: &str = "--exact --device cpu --no-html --samples 32";

fn psnr(report: &Value) -> f64 {
    number(&report["mean"]["psnr"])
}

/// Returns the report's one warning, which must have been on stderr too.
fn warning(sandbox: &Sandbox, line: &str) -> String {
    let message = sandbox.fails(&format!("{line} --out out"), 0, &[]);
    let warnings: Vec<String> =
        serde_json::from_value(read_json(sandbox.path("out/report.json"))["warnings"].take()).unwrap();
    assert!(warnings.len() == 1 && message.contains(&warnings[0]), "{warnings:?}: {message}");
    warnings[0].clone()
}

fn nerf_with(args: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy("models/nerf-pytorch", "run");
    sandbox.copy("spheres", "data");
    sandbox.write("run/args.txt", args);
    sandbox
}

#[test]
fn without_white_bkgd_the_photographs_alpha_is_dropped() {
    let sandbox = nerf_with("dataset_type = blender\rwhite_bkgd = False\r");
    image::RgbaImage::from_pixel(24, 24, [200, 100, 50, 0].into()).save(sandbox.path("data/test/r_0.png")).unwrap();
    let truth = |model: &str| {
        sandbox.json(&format!("eval --model {model} --data data --views 0 {QUICK} --outputs truth"));
        image::open(sandbox.path("out/truth/r_0.png")).unwrap().into_rgb8()[(3, 3)].0
    };
    assert_eq!(truth("run"), [200, 100, 50]);
    assert_eq!(truth("run --background black"), [0; 3]);
    sandbox.json("convert run --no-grid --out model.safetensors");
    assert_eq!(truth("model.safetensors"), [200, 100, 50]);
}

#[test]
fn the_blender_loader_reads_only_the_field_of_view() {
    let sandbox = nerf_with("dataset_type = blender\nwhite_bkgd = True");
    let line = format!("eval --model run --data data {QUICK}");
    let plain = sandbox.json(&line);
    assert_eq!(plain["warnings"], json!([]));
    sandbox.edit_json("data/transforms_test.json", |file| {
        for (key, value) in [("fl_x", 40.0), ("cx", 10.0), ("cy", 15.0), ("k1", 0.1), ("near", 3.9), ("far", 4.0)] {
            file[key] = value.into();
        }
    });
    sandbox.fails(&line, 0, &["Blender loader"]);
    assert_eq!(psnr(&sandbox.json(&line)), psnr(&plain));
}

#[test]
fn each_key_of_args_txt_is_honoured_or_warned_of() {
    let sandbox = nerf_with("dataset_type = blender\nhalf_res = True\nnear = 1.5\nfar = 7\nlindsip = True\nlrate = 1");
    let line = format!("eval --model run --data data {QUICK}");
    assert!(
        sandbox.json(&line)["warnings"][1]
            .to_string()
            .contains("half_res, and is scored at full size; use --downscale 2")
    );
    assert!(!sandbox.fails(&line, 0, &["lindsip", "did you mean `lindisp`?"]).contains("lrate"));
    let report = sandbox.json(&format!("{line} --downscale 2"));
    assert!(report["warnings"].as_array().unwrap().len() == 1 && report["warnings"].to_string().contains("lindsip"));
    assert_eq!(json!([report["protocol"]["near"], report["protocol"]["far"]]), json!([1.5, 7.0]));
}

#[test]
fn an_empty_settings_file_is_pointed_out() {
    nerf_with("").fails(&format!("eval --model run --data data {QUICK}"), 0, &["args.txt: it is empty"]);
}

#[test]
fn llffhold_decides_which_views_are_scored() {
    let sandbox = nerf_with("dataset_type = llff\nllffhold = 2");
    let report = sandbox.json(&format!("eval --model run --data @tiny/spheres-llff {QUICK}"));
    assert_eq!(Vec::from_iter(report["views"].as_array().unwrap().iter().map(|view| &view["name"])), ["000", "002"]);
}

#[test]
fn a_model_that_does_not_fit_its_data_is_told_so() {
    let sandbox = nerf_with("");
    let line = format!("eval --model @tiny/models/mip-flax --data data {QUICK}");
    assert_eq!(sandbox.json(&line)["warnings"], json!([]));

    // These photographs were composited over black before they were saved.
    let mut photo = image::open(sandbox.path("data/test/r_0.png")).unwrap().into_rgba8();
    photo
        .pixels_mut()
        .for_each(|pixel| pixel.0 = if pixel[3] > 127 { [pixel[0], pixel[1], pixel[2], 255] } else { [0, 0, 0, 255] });
    photo.save(sandbox.path("data/test/r_0.png")).unwrap();
    assert!(warning(&sandbox, &line).contains("--background black"));

    let stripes = image::RgbImage::from_fn(24, 24, |x, _| [40 + (x % 2) as u8 * 30, 90, 20].into());
    stripes.save(sandbox.path("data/test/r_0.png")).unwrap();
    let message = warning(&sandbox, &line);
    assert!(message.contains("no better than the photograph's mean colour") && message.contains("another scene"));

    sandbox.copy("spheres", "data");
    sandbox.edit_json("data/transforms_test.json", |file| {
        for frame in file["frames"].as_array_mut().unwrap() {
            (0..3).for_each(|row| {
                frame["transform_matrix"][row][3] = (10.0 * number(&frame["transform_matrix"][row][3])).into()
            });
        }
    });
    assert!(warning(&sandbox, &line).contains("the poses probably have another scale"));
}

#[test]
fn a_flag_that_is_given_twice_is_pointed_out() {
    let sandbox = Sandbox::new();
    let line = format!("eval --model @tiny/models/nerf-tf --model @tiny/models/mip-flax --data @tiny/spheres {QUICK}");
    assert!(warning(&sandbox, &line).starts_with("--model is given more than once"));
    // Overriding a scene file is what flags are for.
    let report = sandbox.json(&format!("eval @project/scenes/spheres.toml --model @tiny/models/mip-flax {QUICK}"));
    assert_eq!(report["warnings"], json!([]));
}

#[test]
fn a_baseline_of_other_photographs_is_refused_before_any_rendering() {
    let sandbox = nerf_with("");
    let line = format!("eval --model run --data data {QUICK}");
    sandbox.json(&format!("{line} --out first"));
    let line = format!("{line} --baseline first/report.json --out second");
    sandbox.fails(&format!("{line} --downscale 2"), 2, &["downscale"]);

    let path = sandbox.path("data/test/r_1.png");
    let (photo, bytes) = (image::open(&path).unwrap(), std::fs::read(&path).unwrap());
    photo.fliph().save(&path).unwrap();
    sandbox.fails(&line, 2, &["r_1", "another photograph"]);
    photo.thumbnail(12, 12).save(&path).unwrap();
    sandbox.fails(&line, 2, &["r_1", "12 x 9"]);
    assert!(!sandbox.path("second").exists());

    // The same pixels in another file are the same photograph.
    photo.save(&path).unwrap();
    assert_ne!(std::fs::read(&path).unwrap(), bytes);
    sandbox.json(&line);
}

#[test]
fn near_misses_on_the_command_line_are_taken_or_corrected() {
    let sandbox = nerf_with("");
    sandbox.fails("render run --path orbt", 1, &["did you mean `orbit`?"]);
    let by_index = sandbox.json(&format!("eval --model run --data data --views 1 {QUICK}"));
    for words in
        ["run --data data --views r_1", "run/001500.tar --data data --views r_1.png", "data --model run --views 1"]
    {
        assert_eq!(sandbox.json(&format!("eval {words} {QUICK}"))["mean"], by_index["mean"], "{words}");
    }
    sandbox.fails("eval run --data data --views r1", 2, &["no view r1", "did you mean `r_1`?"]);
    for (path, place) in [(r"C:\Users\ann", "line 2"), (r"C:\temp\new", "key `model`")] {
        sandbox.write("scene.toml", format!("format = 1\nmodel = \"{path}\""));
        sandbox.fails("eval scene.toml", 2, &[place, "backslash", "single quotes"]);
    }
}
