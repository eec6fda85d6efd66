//! `--estimate` gives the mean PSNR from a sample of the pixels.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

on_both_back_ends!(an_estimate_does_not_depend_on_how_the_work_is_divided);

const EVAL: &str = "eval --model @project/assets/demo --data @project/assets/demo";

fn scores(report: &Value) -> Value {
    let views = report["views"].as_array().unwrap().iter().map(|view| json!([view["psnr"], view["estimate"]]));
    json!([report["mean"], report["estimate"], Vec::from_iter(views)])
}

fn interval(report: &Value) -> [f64; 2] {
    ["psnr_low", "psnr_high"].map(|key| number(&report["estimate"][key]))
}

fn an_estimate_does_not_depend_on_how_the_work_is_divided(device: &str) {
    let sandbox = Sandbox::new();
    let line = format!("{EVAL} --downscale 4 --views 0..3 --estimate 0.5 --seed 3");
    let one = scores(&sandbox.json(&format!("{line} --device {device}")));
    let devices = if device == "cpu" { "cpu".into() } else { format!("{device},{device}") };
    assert_eq!(scores(&sandbox.json(&format!("{line} --device {devices} --rays-per-batch 700"))), one);
    if device == "cpu" {
        assert_eq!(scores(&sandbox.json(&format!("{line} --device cpu --memory 8MiB --resume"))), one);
        (0..4).for_each(|shard| _ = sandbox.json(&format!("{line} --device cpu --shard {shard}/4 --out s{shard}")));
        assert_eq!(scores(&sandbox.json("merge s0 s1 s2 s3 --out merged")), one);
        assert!(sandbox.path("merged/report.html").exists());
        let near = number(&one[0]["psnr"]) - 1e-3;
        sandbox.fails(&format!("merge s0 s1 s2 s3 --out merged --min-psnr {near}"), 3, &["each shard"]);

        let other = sandbox.json(&format!("{} --device cpu --shard 0/4 --out s0", line.replace("seed 3", "seed 4")));
        assert_ne!(other["views"][0]["psnr"], one[2][0][0]);
        sandbox.fails("merge s0 s1 s2 s3 --out merged", 1, &["estimate"]);
    }
}

#[test]
fn an_estimate_is_near_the_whole_score_and_is_marked_wherever_it_is_shown() {
    let sandbox = Sandbox::new();
    let line = format!("{EVAL} --downscale 2 --views 0,1 --device cpu --protocol 3dgs --crop 10,20,180,170");
    let whole = number(&sandbox.json(&line)["mean"]["psnr"]);
    let output = sandbox.command(&format!("{line} --estimate 0.2 --outputs all")).output().unwrap();
    let (report, printed) = (read_json(sandbox.path("out/report.json")), String::from_utf8(output.stdout).unwrap());
    let [low, high] = interval(&report);
    assert!(high - low <= 0.4 && (number(&report["mean"]["psnr"]) - whole).abs() < high - low, "{low} {whole} {high}");
    assert!(number(&report["estimate"]["n_rays"]) < 180.0 * 170.0 && report["mean"]["ssim"].is_null());
    assert!(report["files"] == json!([]) && !sandbox.path("out/rgb/r_0.png").exists());
    let [markdown, csv, page] = ["scores.md", "scores.csv", "report.html"]
        .map(|name| fs::read_to_string(sandbox.path("out").join(name)).unwrap());
    let table = String::from_utf8(sandbox.command("table out").output().unwrap().stdout).unwrap();
    assert!(table.contains(" ± 0.") && table.contains("Estimated from a sample"), "{table}");
    for text in [printed, markdown.replace('\\', ""), page] {
        assert!([" ± ", "(estimated from ", "a few pixels"].iter().all(|phrase| text.contains(phrase)), "{text}");
    }
    assert!(csv.contains("psnr_low,psnr_high"), "{csv}");

    sandbox.fails(&format!("{line} --baseline out --out other"), 1, &["estimate"]);
    for flag in ["--baseline out", "--min-ssim 0.5", "--layout mipnerf"] {
        sandbox.fails(&format!("{line} --estimate 1 --out other {flag}"), 2, &["needs every pixel"]);
    }
}

#[test]
fn an_estimate_goes_on_until_it_is_clear_of_its_gate() {
    let sandbox = Sandbox::new();
    let line = format!("{EVAL} --downscale 2 --views 0 --device cpu");
    let whole = number(&sandbox.json(&line)["mean"]["psnr"]);
    let n_rays = |gate: f64, code: i32| {
        sandbox.fails(&format!("{line} --estimate 1 --min-psnr {gate}"), code, &[]);
        let report = read_json(sandbox.path("out/report.json"));
        assert!(interval(&report).iter().all(|&end| (end >= gate) == (code == 0)), "{}", report["estimate"]);
        number(&report["estimate"]["n_rays"])
    };
    // A pass must also allow for specks that the sample has not met, and eleven black pixels would take 2 dB here.
    assert!(n_rays(whole - 6.0, 0) < 20_000.0 && n_rays(whole + 2.0, 3) < 20_000.0);
    assert_eq!([n_rays(whole - 1e-6, 0), n_rays(whole + 1e-6, 3)], [40_000.0; 2]);
}

#[test]
fn an_estimate_on_the_wrong_background_gets_a_hint() {
    let sandbox = Sandbox::new();
    sandbox.copy("spheres", "data");
    let model = "--model @tiny/models/mip-flax --data data --exact --device cpu";
    sandbox.json(&format!("render {model} --background black --out black"));
    fs::copy(sandbox.path("black/rgb/r_0.png"), sandbox.path("data/test/r_0.png")).unwrap();
    let report = sandbox.json(&format!("eval {model} --estimate 1"));
    assert!(report["warnings"].to_string().contains("--background black"), "{}", report["warnings"]);
}

#[test]
fn training_validates_by_estimates_and_learns_the_same_model() {
    let sandbox = Sandbox::new();
    crate::tracer::write_dataset(&sandbox.path("toy"), 32, 24).unwrap();
    let line = "train --data toy --steps 4 --validate-every 2 --samples-per-step 1024 --device cpu";
    let (whole, estimated) =
        (sandbox.json(&format!("{line} --out whole")), sandbox.json(&format!("{line} --estimate 0.1")));
    assert_eq!(estimated["model_hash"], whole["model_hash"]);
    assert!((number(&estimated["mean"]["psnr"]) - number(&whole["mean"]["psnr"])).abs() < 0.2);
    assert!(estimated["estimate"].is_object() && !sandbox.path("out/rgb").exists());
    let [log, curves] =
        ["log.jsonl", "curves.svg"].map(|name| fs::read_to_string(sandbox.path("out").join(name)).unwrap());
    assert!(log.matches("psnr_low").count() == 2 && curves.contains("estimate"), "{log}");
}
