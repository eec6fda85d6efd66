//! The three kinds of sampling, the size that a NeRF was trained at, and the runs of releases with other defaults.

use serde_json::json;

use crate::support::*;

const SPHERES: &str = "--model @tiny/models/nerf-tf --data @tiny/spheres --device cpu --no-html";

#[test]
fn the_default_builds_no_grid_and_the_photograph_changes_no_pixel() {
    let sandbox = Sandbox::new();
    for (flag, sampling) in [("", "bounded"), ("--fast", "fast")] {
        let [scored, rendered] = ["eval", "render"].map(|command| {
            let out = format!("{command}-{sampling}");
            let report = sandbox.json(&format!("{command} {SPHERES} {flag} --outputs rgb,depth --raw npy --out {out}"));
            assert_eq!([&report["protocol"]["sampling"], &report["views"][0]["sampling"]], [sampling; 2]);
            assert_eq!(report["startup"]["grid"].is_null(), flag.is_empty());
            sandbox.outputs(&out)
        });
        assert!(scored == rendered);
    }
}

#[test]
fn fast_sampling_is_named_beside_its_scores() {
    let sandbox = Sandbox::new();
    let line = format!("eval {SPHERES} --outputs rgb,truth --min-psnr 1");
    assert!(sandbox.prints(&format!("{line} --fast --junit junit.xml --label a --out a"), 0).contains("fast sampling"));
    assert!(["a/scores.md", "a/scores.csv", "junit.xml"].iter().all(|file| sandbox.text(file).contains("fast")));
    assert!(!sandbox.prints(&format!("{line} --label b --out b"), 0).contains("fast"));
    for format in ["md", "latex", "csv"] {
        assert!(sandbox.prints(&format!("table a b --format {format}"), 0).contains("lose floaters: a on spheres."));
    }
    assert!(!sandbox.prints("table b", 0).contains("fast"));
    sandbox.prints("figure a b --out figure.svg", 0);
    assert_eq!(sandbox.text("figure.svg").matches("fast sampling").count(), 1);
}

#[test]
fn a_fast_run_is_resumed_merged_and_gated_on_with_a_message_that_names_the_flag() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("eval {SPHERES} --fast --shard 0/2 --out old"));
    sandbox.fails(&format!("eval {SPHERES} --shard 0/2 --resume --out old"), 1, &["run it with --fast"]);
    sandbox.json(&format!("eval {SPHERES} --fast --shard 0/2 --resume --out old"));
    sandbox.json(&format!("eval {SPHERES} --shard 1/2 --out new"));
    for shards in ["old new", "new old"] {
        sandbox.fails(&format!("merge {shards} --out all"), 1, &["run it with --fast"]);
    }
    let line = format!("eval {SPHERES} --views 0 --baseline old --out gated");
    assert!(sandbox.json(&line)["warnings"].to_string().contains("make a new baseline, or use --fast"));
    assert_eq!(sandbox.json(&format!("{line} --fast"))["warnings"], json!([]));
}

/// A ray through a full-size pixel's corner is where the model was trained. A third of the size has every third of them.
#[test]
fn a_nerf_keeps_the_rays_of_its_training_at_another_size() {
    let sandbox = Sandbox::new();
    sandbox.copy("models/nerf-tf", "run");
    let depth = |flags: &str| {
        let line = "render --model run --data @tiny/spheres --views 0 --device cpu --outputs depth --raw npy";
        let report = sandbox.json(&format!("{line} {flags}"));
        (read_npy(sandbox.path("out/depth/r_0.npy")), report["protocol"]["trained_downscale"].clone())
    };
    let ((shape, full), _) = depth("");
    let is_in_register = |flags: &str| {
        let ((small_shape, small), trained) = depth(&format!("--downscale 3 {flags}"));
        let [width, small_width] = [shape[1], small_shape[1]].map(|width| width as usize);
        let same = |at: usize| full[(3 * (at / small_width) + 1) * width + 3 * (at % small_width) + 1];
        let n_off = small.iter().enumerate().filter(|&(at, depth)| (depth - same(at)).abs() > 1e-3).count();
        (n_off <= 1, trained)
    };
    assert_eq!(is_in_register(""), (false, json!(null)));
    assert_eq!(is_in_register("--trained-downscale 1"), (true, json!(1)));
    assert_eq!(depth("--downscale 3 --trained-downscale 3").0, depth("--downscale 3").0);
    let stated = std::fs::read_to_string(sandbox.path("run/args.txt")).unwrap_or_default();
    sandbox.write("run/args.txt", stated + "\ndataset_type = blender\nhalf_res = False\nwhite_bkgd = True\n");
    assert_eq!(is_in_register(""), (true, json!(1)));
    sandbox.json("convert run --no-grid --out ours.safetensors");
    assert_eq!(is_in_register("--model ours.safetensors"), (true, json!(1)));
    sandbox.fails(&format!("render {SPHERES} --trained-downscale 0"), 2, &["--trained-downscale is 0"]);
}

#[test]
fn a_baseline_or_a_run_with_rays_out_of_register_names_the_flag_that_gives_those_rays() {
    let sandbox = Sandbox::new();
    let line = format!("eval {SPHERES} --downscale 2");
    sandbox.json(&format!("{line} --out old"));
    sandbox.edit_json("old/report.json", |it| _ = it["protocol"].as_object_mut().unwrap().remove("trained_downscale"));
    for (flags, code) in [("--baseline old --out new", 2), ("--resume --out old", 1)] {
        sandbox.fails(&format!("{line} --trained-downscale 1 {flags}"), code, &["--trained-downscale 2"]);
        sandbox.json(&format!("{line} --trained-downscale 2 {flags}"));
    }
}

#[test]
#[ignore = "needs RAYBATCH_TEST_DATA"]
fn real_scenes_a_misaligned_nerf_is_told_so() {
    let sandbox = Sandbox::new();
    let line =
        "eval --model @real/inputs/checkpoint-krrish94-lego/lego-lowres --data @real/data/lego --views 0 --device cpu";
    let line = format!("{line} --downscale 4 --no-html");
    let report = sandbox.json(&line);
    assert!((number(&report["mean"]["psnr"]) - 28.78).abs() < 0.4 && report["warnings"] == json!([]), "{report}");
    for flags in ["", "--estimate 0.5"] {
        let phrases = ["the render is not aligned with the photograph", "larger images", "set --trained-downscale"];
        sandbox.fails(&format!("{line} --trained-downscale 4 {flags}"), 0, &phrases);
    }
}
