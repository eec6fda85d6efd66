//! LPIPS through every command: its weights, gates, baselines and files.

use std::fs;

use crate::support::*;

const VGG: &str =
    "--lpips vgg --lpips-weights @tiny/lpips/narrow-vgg.pth --lpips-weights @tiny/lpips/narrow-vgg-linear.pth";
/// This checkpoint holds a narrow AlexNet and its linear layers.
const ALEX_FILE: &str = "@tiny/nerfstudio/run/nerfstudio_models/step-000000249.ckpt";
const PAIR: &str = "compare @tiny/lpips/uneven_a.png @tiny/lpips/uneven_b.png --device cpu";
const ROOM: &str = "--model @tiny/nerfstudio/run --data @tiny/nerfstudio/tiny-room --device cpu --no-html";
const BLOBS: &str = "--model @tiny/ngp/base.ingp --data @tiny/ngp/blobs --device cpu --no-html";

fn assert_near(value: &serde_json::Value, want: f64, tolerance: f64) {
    assert!((number(value) - want).abs() <= tolerance, "{value}, not {want}");
}

fn narrow_vgg() -> Vec<u8> {
    fs::read(project().join("tests/tiny/lpips/narrow-vgg.pth")).unwrap()
}

#[test]
fn both_networks_reach_the_report_the_csv_and_the_map() {
    let sandbox = Sandbox::new();
    let flags = format!("{VGG} --lpips-weights {ALEX_FILE} --lpips alex,vgg --outputs lpips_map --raw npy --out out");
    let report = sandbox.json(&format!("{PAIR} {flags}"));
    assert_near(&report["mean"]["lpips_alex"], 0.1121568, 1e-5);
    assert_near(&report["views"][0]["lpips_vgg"], 0.8873188, 1e-5);
    assert!(report["warnings"].to_string().contains("VGG are not the published ones"));
    let hashes = &report["protocol"]["lpips"];
    assert!(hashes["alex"].as_str().unwrap().len() == 64 && hashes["alex"] != hashes["vgg"]);
    let csv = fs::read_to_string(sandbox.path("out/scores.csv")).unwrap();
    assert!(
        csv.contains(",seconds,lpips_alex,lpips_vgg\n")
            && csv.ends_with(&format!(",{}\n", report["mean"]["lpips_vgg"]))
    );
    let (shape, map) = read_npy(sandbox.path("out/lpips_map/uneven_a.npy"));
    assert_eq!(shape[..2], ["height", "width"].map(|key| report["views"][0][key].as_u64().unwrap()));
    assert_near(
        &report["mean"]["lpips_vgg"],
        map.iter().map(|&it| f64::from(it)).sum::<f64>() / map.len() as f64,
        1e-6,
    );
    assert!(sandbox.json(PAIR)["mean"].get("lpips_vgg").is_none());
}

#[test]
fn a_backbone_is_found_in_either_cache_or_the_download_is_named() {
    let sandbox = Sandbox::new();
    let line = format!("{PAIR} --lpips vgg --lpips-weights @tiny/lpips/narrow-vgg-linear.pth");
    let in_torch = &*["torch", "hub", "checkpoints", "vgg16-397923af.pth"].join(std::path::MAIN_SEPARATOR_STR);
    sandbox.fails(&line, 1, &["curl", "https://download.pytorch.org/models/vgg16-397923af.pth", in_torch]);
    sandbox.write("hub/models--timm--vgg16.tv_in1k/snapshots/0a1b/pytorch_model.bin", narrow_vgg());
    assert_near(&sandbox.json(&line)["mean"]["lpips_vgg"], 0.8873188, 1e-5);
    sandbox.write(in_torch, &narrow_vgg()[..100_000]);
    sandbox.fails(&line, 1, &[in_torch, "damaged", "curl"]);
    sandbox.write(in_torch, narrow_vgg());
    sandbox.fails(&line, 0, &["not the published ones"]);
    assert!(!sandbox.fails(&format!("{PAIR} {VGG}"), 0, &[]).contains("more than once"));

    let report = sandbox.json(&format!("{} --protocol 3dgs", line.replace("--lpips vgg", "")));
    assert_near(&report["mean"]["lpips_vgg"], 0.6599378, 1e-5);
    // The protocol alone does not insist on its LPIPS.
    sandbox.fails(&format!("{PAIR} --protocol nerfstudio"), 0, &["LPIPS is left out", "alexnet-owt-7be5be79.pth"]);
}

#[test]
fn wrong_files_and_small_images_are_explained() {
    let sandbox = Sandbox::new();
    sandbox.write("page.pth", "<!DOCTYPE html><html>");
    let fails = |flags: &str, code, phrases: &[&str]| sandbox.fails(&format!("{PAIR} {flags}"), code, phrases);
    fails("--lpips vgg --lpips-weights page.pth", 1, &["page.pth", "HTML", "torchvision"]);
    fails("--lpips vgg --lpips-weights @tiny/models/mip-pytorch/model.pt", 1, &["model.pt", "neither a backbone"]);
    fails("--lpips vgg --lpips-weights @tiny/lpips/narrow-vgg.pth", 1, &["[4, 8, 16, 32, 32]", "linear layers"]);
    fails(&format!("--lpips vgg --lpips-weights {ALEX_FILE}"), 2, &["holds AlexNet", "--lpips alex"]);
    let other_linear =
        format!("--lpips alex --lpips-weights {ALEX_FILE} --lpips-weights @tiny/lpips/narrow-vgg-linear.pth");
    fails(&other_linear, 1, &["narrow-vgg-linear.pth", "[8, 24, 48, 32, 32]"]);
    fails("--lpips squeeze", 2, &["alex, vgg"]);
    for flags in ["--lpips-weights page.pth", "--max-lpips 0.1", "--outputs lpips_map"] {
        fails(flags, 2, &["--lpips vgg"]);
    }
    fails(&format!("{VGG} --memory 1MiB"), 1, &["with LPIPS", "--memory"]);

    for (side, name) in [("a", "small"), ("b", "small"), ("a", "large"), ("b", "large")] {
        let pair = if name == "small" { "least_vgg" } else { "least_alex" };
        let image = fs::read(project().join(format!("tests/tiny/lpips/{pair}_{side}.png"))).unwrap();
        sandbox.write(&format!("{side}/{name}.png"), image);
    }
    let alex = format!("--device cpu --lpips alex --lpips-weights {ALEX_FILE}");
    sandbox.fails(&format!("compare a/small.png b/small.png {alex}"), 1, &["too small", "AlexNet", "31 pixels"]);
    sandbox.fails(&format!("compare a b {alex} --outputs lpips_map"), 0, &["small has no", "31 pixels"]);
    assert_near(&read_json(sandbox.path("out/report.json"))["mean"]["lpips_alex"], 0.1169206, 1e-5);
}

#[test]
fn gates_and_baselines_hold_lpips() {
    let sandbox = Sandbox::new();
    sandbox.fails(&format!("{PAIR} {VGG} --max-lpips 0.88"), 3, &["LPIPS (VGG) is 0.8873"]);
    sandbox.json(&format!("{PAIR} {VGG} --max-lpips 0.89 --out base"));
    sandbox.json(&format!("{PAIR} {VGG} --baseline base"));
    sandbox.edit_json("base/report.json", |report| report["views"][0]["lpips_vgg"] = 0.88.into());
    sandbox.fails(&format!("{PAIR} {VGG} --baseline base"), 3, &["rose from 0.8800 to 0.8873"]);
    sandbox.json(&format!("{PAIR} {VGG} --baseline base --max-lpips-rise 0.01"));
    sandbox.fails(&format!("{PAIR} --baseline base"), 2, &["LPIPS with VGG", "--lpips none"]);
    sandbox.json(&format!("{PAIR} --baseline base --lpips none"));
    sandbox.json(&format!("{PAIR} --out plain"));
    sandbox.fails(&format!("{PAIR} {VGG} --baseline plain --max-lpips-rise 0.01"), 3, &["baseline has no LPIPS"]);
    sandbox.edit_json("base/report.json", |report| report["protocol"]["lpips"]["vgg"] = "0".into());
    sandbox.fails(&format!("{PAIR} {VGG} --baseline base"), 2, &["other weights"]);
}

#[test]
fn a_nerfstudio_run_is_scored_by_its_own_alexnet_as_ns_eval_does() {
    let sandbox = Sandbox::new();
    let mean = &sandbox.json(&format!("eval {ROOM} --protocol nerfstudio --exact --views 0"))["mean"];
    for (key, want, tolerance) in [("psnr", 16.940193, 0.005), ("ssim", 0.568399, 1e-4), ("lpips_alex", 0.225721, 1e-4)]
    {
        assert_near(&mean[key], want, tolerance);
    }
    let without = sandbox.json(&format!("eval {ROOM} --protocol nerfstudio --lpips none"));
    assert!(without["mean"].get("lpips_alex").is_none());
    sandbox.fails(&format!("eval {ROOM} --lpips alex --estimate 0.5"), 2, &["LPIPS needs whole views"]);
}

#[test]
fn shards_resumed_runs_scene_files_and_plans_keep_lpips() {
    let sandbox = Sandbox::new();
    let eval = format!("eval {BLOBS} {VGG} --outputs lpips_map");
    let whole = sandbox.json(&format!("{eval} --memory 8MiB --out whole"));
    let plan = sandbox.json(&format!("plan {BLOBS} {VGG} --memory 8MiB"));
    assert_eq!(plan["memory"]["peak_bytes"], whole["memory"]["peak_bytes"]);
    let shards = [0, 1].map(|index| sandbox.json(&format!("{eval} --shard {index}/2 --out part{index}")));
    let merged = sandbox.json("merge part0 part1 --out merged");
    assert!(merged["mean"] == whole["mean"] && shards[0]["mean"]["lpips_vgg"] != whole["mean"]["lpips_vgg"]);
    assert_eq!(sandbox.outputs("merged"), sandbox.outputs("whole"));

    sandbox.json(&format!("eval {BLOBS} --out plain"));
    sandbox.fails(&format!("eval {BLOBS} {VGG} --out plain --resume"), 1, &["its lpips is {}"]);
    sandbox.copy("lpips", "scene/weights");
    sandbox.write(
        "scene/it.toml",
        "lpips = ['vgg']\nlpips_weights = ['weights/narrow-vgg.pth', 'weights/narrow-vgg-linear.pth']",
    );
    assert_eq!(sandbox.json(&format!("eval scene/it.toml {BLOBS}"))["mean"], whole["mean"]);
}

#[test]
fn training_validates_with_lpips() {
    let sandbox = Sandbox::new();
    let flags =
        "--data @tiny/nerfstudio/tiny-room --steps 2 --samples-per-step 256 --table-size 10 --validation-views 1";
    let report = sandbox.json(&format!("train {flags} --device cpu --no-html {VGG}"));
    let log = fs::read_to_string(sandbox.path("out/log.jsonl")).unwrap();
    assert!(
        number(&report["mean"]["lpips_vgg"]) > 0.0
            && log.contains(&format!("\"lpips_vgg\":{}", report["mean"]["lpips_vgg"]))
    );
}

#[test]
fn bench_times_lpips_without_weights() {
    let report = Sandbox::new().json("bench --device cpu --time-lpips alex --size 40x40");
    assert!(report["networks"][0]["network"] == "alex" && number(&report["networks"][0]["gflops"]) > 0.0);
}

mod real_scenes {
    use super::*;

    #[test]
    #[ignore = "needs RAYBATCH_TEST_DATA"]
    fn protocols_give_what_their_programs_printed() {
        let (sandbox, mut n_cases) = (Sandbox::new(), 0);
        for (family, protocol, key) in [("nerfstudio", "nerfstudio", "ns_eval"), ("ngp", "instant-ngp", "run_py")] {
            for case in real().join("golden").join(family).join("cases").read_dir().unwrap() {
                let spec = read_json(case.unwrap().path().join("case.json"));
                let Some(want) = spec.get(key) else { continue };
                let [model, data, args] = ["model", "data", "args"].map(|key| spec[key].as_str().unwrap());
                // The protocol sets the background.
                let args = args.split("--background").next().unwrap();
                let flags = format!("{args} --protocol {protocol} --exact --device cpu --no-html");
                let mean = &sandbox.json(&format!("eval --model @real/{model} --data @real/{data} {flags}"))["mean"];
                assert_near(&mean["psnr"], number(&want["psnr"]), 0.005);
                assert_near(&mean["ssim"], number(&want["ssim"]), 1e-4);
                if let Some(lpips) = want.get("lpips_with_the_narrow_net_in_the_file") {
                    assert_near(&mean["lpips_alex"], number(lpips), 1e-4);
                }
                n_cases += 1;
            }
        }
        assert!(n_cases >= 9, "{n_cases}");
    }
}
