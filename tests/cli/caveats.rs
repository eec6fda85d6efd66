//! A caveat travels with its result, and a gate passes only on what was asked for.

use std::fs;

use crate::support::*;

const QUICK: &str = "--exact --samples 8 --device cpu";
const NO_FINE: &str = "so it has no fine network";

fn without_fine_network() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("run/model_001500.npy", fs::read(project().join("tests/tiny/models/nerf-tf/model_001500.npy")).unwrap());
    sandbox.copy("spheres", "data");
    sandbox
}

#[test]
fn a_checkpoints_caveat_reaches_every_form_of_the_result() {
    let sandbox = without_fine_network();
    let run = sandbox.path("run").display().to_string();
    sandbox.json(&format!("eval --model {run} --data data {QUICK} --junit gates.xml"));
    for file in ["out/report.json", "out/report.html", "out/scores.md", "gates.xml"] {
        assert!(sandbox.text(file).contains(NO_FINE) && !sandbox.text(file).contains(&run), "{file}");
    }
    assert_eq!(sandbox.text("gates.xml").matches("<testcase ").count(), 1);
    assert!(sandbox.json("table out")["notes"].to_string().contains(NO_FINE));
    sandbox.json("convert run --no-grid --out ours.safetensors");
    assert!(
        sandbox.json(&format!("eval ours.safetensors --data data {QUICK}"))["warnings"].to_string().contains(NO_FINE)
    );

    let options = raybatch::Options::default().device("cpu");
    let mut renderer = raybatch::Renderer::new(raybatch::Model::open(&run).unwrap(), &options).unwrap();
    let report = renderer.evaluate(&raybatch::Dataset::open(sandbox.path("data")).unwrap().downscale(4)).unwrap();
    assert_eq!(report.warnings().filter(|warning| warning.contains(NO_FINE)).count(), 1);
}

#[test]
fn merging_keeps_each_shards_caveats_once() {
    let sandbox = without_fine_network();
    sandbox.json(&format!("eval --model run --data data {QUICK} --shard 0/2 --out a"));
    sandbox.json(&format!("eval --model run --data data {QUICK} --shard 1/2 --label x --label y --out b"));
    let warnings = sandbox.json("merge a b --out all")["warnings"].to_string();
    assert_eq!(
        [NO_FINE, "--label is given more than once"].map(|it| warnings.matches(it).count()),
        [1, 1],
        "{warnings}"
    );
}

#[test]
fn training_views_and_unlike_splits_and_sizes_are_marked() {
    let sandbox = Sandbox::new();
    let data = "--data @project/tests/fixtures/run-version-1/data";
    sandbox.json(&format!("train {data} --steps 1 --samples-per-step 512 --table-size 10 --device cpu --out run"));
    let report = sandbox.json("eval run --split train --views 0 --device cpu --scene-name one --out a");
    assert!(report["warnings"].to_string().contains("trained on these views"), "{}", report["warnings"]);
    sandbox.json("eval run --downscale 2 --device cpu --scene-name two --out b");
    let notes = sandbox.json("table a b")["notes"].to_string();
    for phrase in ["The split is train for run on one; test for", "The downscale is 1 for", "trained on these views"] {
        assert_eq!(notes.matches(phrase).count(), 1, "{phrase}: {notes}");
    }
}

#[test]
fn a_gate_fails_if_a_view_that_was_asked_for_has_no_photograph() {
    let sandbox = without_fine_network();
    fs::remove_file(sandbox.path("data/test/r_1.png")).unwrap();
    let line = format!("eval --model run --data data {QUICK} --min-psnr 1");
    sandbox.fails(&line, 3, &["could not be scored: r_1", "--views"]);
    sandbox.json(&format!("{line} --views 0"));
}

#[test]
#[ignore = "needs RAYBATCH_TEST_DATA"]
fn real_scenes_the_fox_lacks_photographs_and_can_still_be_gated() {
    let sandbox = Sandbox::new();
    let flags = "--downscale 30 --min-psnr 1 --device cpu --no-html";
    let trained = sandbox.json(&format!("train --data @real/data/fox --steps 2 --table-size 10 {flags} --out run"));
    assert_eq!(trained["skipped"].as_array().unwrap().len(), 17);
    sandbox.json(&format!("eval run {flags}"));
}

#[test]
#[ignore = "slow"]
fn a_watcher_fails_if_the_last_checkpoint_has_diverged() {
    let sandbox = Sandbox::new();
    sandbox.copy("models/nerf-tf", "run");
    let line = format!("eval --model run --data @tiny/spheres {QUICK} --min-psnr 1 --junit gates.xml");
    for (flags, out) in [("--watch-until 2000", "a"), ("--watch-timeout 4", "b")] {
        let mut command = sandbox.command(&format!("{line} {flags} --out {out}"));
        let watcher = command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::piped()).spawn().unwrap();
        while !sandbox.path(&format!("{out}/step_1500/report.json")).exists() {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        for name in ["model_fine", "model"] {
            let mut bytes = fs::read(sandbox.path(&format!("run/{name}_001500.npy"))).unwrap();
            // These bytes are a NaN at any alignment, and lie within the first layer's weights.
            bytes[1000..1008].fill(0xff);
            sandbox.write(&format!("run/{name}_002000.npy"), bytes);
        }
        let output = watcher.wait_with_output().unwrap();
        assert!(output.status.code() == Some(1) && stderr(&output).contains("training diverged"), "{output:?}");
        assert!(!sandbox.path("gates.xml").exists());
        ["model_fine", "model"]
            .iter()
            .for_each(|name| fs::remove_file(sandbox.path(&format!("run/{name}_002000.npy"))).unwrap());
    }
}

#[test]
fn an_lpips_that_cannot_be_scored_or_that_a_baseline_has_is_not_left_out() {
    let sandbox = Sandbox::new();
    let weights = "--lpips-weights @tiny/lpips/narrow-vgg.pth --lpips-weights @tiny/lpips/narrow-vgg-linear.pth";
    let line = format!("eval --model @tiny/models/mip-flax --data @tiny/spheres {QUICK} --no-html");
    sandbox.json(&format!("{line} --lpips vgg {weights} --out first"));
    sandbox.fails(&format!("{line} --baseline first"), 2, &["LPIPS with VGG", "--lpips none"]);
    sandbox.json(&format!("{line} --baseline first --lpips none"));

    let tiny = |name: &str| project().join("tests/tiny").join(name);
    let options = raybatch::Options::default().device("cpu").lpips("vgg").lpips_weights(tiny("lpips/narrow-vgg.pth"));
    let options = options.lpips_weights(tiny("lpips/narrow-vgg-linear.pth"));
    let mut renderer =
        raybatch::Renderer::new(raybatch::Model::open(tiny("models/mip-flax")).unwrap(), &options).unwrap();
    let error = renderer.evaluate(&raybatch::Dataset::open(tiny("spheres")).unwrap().downscale(4)).unwrap_err();
    assert!(error.to_string().contains("LPIPS"), "{error}");
}

#[test]
fn a_model_in_ndc_is_refused_on_poses_that_are_not_llffs() {
    let sandbox = Sandbox::new();
    sandbox.json("convert @tiny/models/mip-flax-llff --data @tiny/spheres-llff --no-grid --out ours.safetensors");
    let line = format!("eval ours.safetensors --data @tiny/spheres {QUICK}");
    sandbox.fails(&line, 2, &["in NDC", "--ndc true"]);
    assert!(sandbox.json(&format!("{line} --ndc true"))["warnings"].to_string().contains("in NDC"));
}

#[test]
fn a_gate_on_training_or_on_two_folders_needs_every_view_too() {
    let sandbox = Sandbox::new();
    sandbox.copy("../fixtures/run-version-1/data", "data");
    sandbox.copy("../fixtures/run-version-1/data/test", "renders");
    let compare = "compare renders data/test --device cpu --min-psnr 1";
    sandbox.json(compare);
    for index in 0..4 {
        let name = format!("masks/r_{index}.png");
        sandbox.write(&name, "");
        let (width, height) = image::image_dimensions(sandbox.path("renders/r_0.png")).unwrap();
        let inside = if index == 1 { 0 } else { 255 };
        image::GrayImage::from_pixel(width, height, [inside].into()).save(sandbox.path(&name)).unwrap();
    }
    sandbox.fails(&format!("{compare} --masks masks"), 1, &["a gate needs all", "r_1"]);

    std::fs::remove_file(sandbox.path("data/test/r_2.png")).unwrap();
    sandbox.fails(compare, 1, &["a gate needs all", "r_2"]);
    let train = "train --data data --samples-per-step 512 --table-size 10 --aabb-scale 1 --steps 1 --device cpu";
    for flag in ["--min-psnr 1", "--strict"] {
        sandbox.fails(&format!("{train} --validation-views 4 {flag}"), 1, &["r_2 has none", "--validation-views 3"]);
    }
    assert!(sandbox.json(&format!("{train} --validation-views 4"))["warnings"].to_string().contains("r_2 has none"));
    sandbox.json(&format!("{train} --validation-views 3 --min-psnr 1 --out fewer"));
}
