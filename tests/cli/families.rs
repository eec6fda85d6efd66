//! Every command on one model of each family that another program trains on a GPU.

use crate::support::*;

on_both_back_ends!(a_snapshot_gives_the_same_pixels_in_any_budget_and_after_conversion);

fn assert_same_pixels(model: &str, data: &str, device: &str, small_budget: &str) {
    let sandbox = Sandbox::new();
    let eval = |model: &str, flags: &str, out: &str| {
        let outputs = "--outputs rgb,opacity,depth,median_depth --raw npy --no-html";
        let report = sandbox
            .json(&format!("eval --model {model} --data {data} --device {device} {flags} {outputs} --out {out}"));
        (sandbox.outputs(out), report)
    };
    let (pixels, report) = eval(model, "", "whole");
    assert_eq!(report["views"][0]["sampling"], "bounded", "{model}");
    let (in_batches, small) = eval(model, &format!("--memory {small_budget} --rays-per-batch 190"), "small");
    assert!(
        in_batches == pixels && small["memory"]["n_rays_per_batch"] != report["memory"]["n_rays_per_batch"],
        "{model}"
    );
    sandbox.json(&format!("convert {model} --out ours.safetensors --device {device}"));
    let (converted, again) = eval("ours.safetensors", "", "converted");
    assert!(converted == pixels && again["model_hash"] == report["model_hash"], "{model}");
}

fn a_snapshot_gives_the_same_pixels_in_any_budget_and_after_conversion(device: &str) {
    assert_same_pixels("@tiny/ngp/base.ingp", "@tiny/ngp/blobs", device, "3MiB");
}

#[test]
fn a_snapshot_renders_a_path_from_its_own_cameras() {
    let sandbox = Sandbox::new();
    let render =
        |flags: &str| sandbox.json(&format!("render --model @tiny/ngp/base.ingp --device cpu --raw npy {flags}"));
    render("--data @tiny/ngp/blobs --views 1 --out view");
    render("--path interpolate --views 1,0 --frames 2 --video none --out path");
    let [(shape, view), (path_shape, frame)] =
        ["view/rgb/r_1.npy", "path/rgb/0000.npy"].map(|it| read_npy(sandbox.path(it)));
    let n_different = view.iter().zip(&frame).filter(|(a, b)| (*a - *b).abs() > 1e-3).count();
    assert!(shape == path_shape && n_different < 10 && view.iter().any(|&value| value > 0.5), "{n_different}");

    let facts = sandbox.json("inspect @tiny/ngp/base.ingp");
    assert_eq!((&facts["n_cameras"], &facts["grids"][0]["features"]), (&2.into(), &4.into()));
    let scored = sandbox.json("eval --model @tiny/ngp/base.ingp --data @tiny/ngp/blobs --device cpu --out scored");
    assert_eq!(scored["views"][0]["trained_on"], true);
}

#[test]
fn instant_ngps_path_is_in_the_models_own_cube() {
    let sandbox = Sandbox::new();
    // A dataset that states another scale and offset must not move the path.
    let mut cameras = read_json(project().join("tests/tiny/ngp/blobs/transforms_test.json"));
    (cameras["scale"], cameras["offset"]) = (0.1.into(), [0.2, 0.3, 0.4].into());
    (cameras["w"], cameras["h"]) = (40.into(), 30.into());
    sandbox.write("moved/transforms_test.json", cameras.to_string());
    sandbox.write("base_cam.json", r#"{"path": [{"R": [0, 0, 0, 1], "T": [0.5, 0.5, -0.8], "fov": 40}]}"#);
    let [alone, with_data] = ["", "--data moved"].map(|data| {
        let flags = "--path base_cam.json --frames 1 --video none --device cpu --outputs opacity --raw npy";
        sandbox.json(&format!("render --model @tiny/ngp/base.ingp {data} {flags}"));
        read_npy(sandbox.path("out/opacity/0000.npy")).1
    });
    assert!(alone == with_data && alone.iter().any(|&opacity| opacity > 0.9));
}

mod real_scenes {
    use super::*;

    #[test]
    #[ignore = "needs RAYBATCH_TEST_DATA"]
    fn every_family_gives_the_same_pixels_in_any_budget_and_after_conversion() {
        for case in ["ngp/cases/jnerf-fused", "nerfstudio/cases/nerfacto-tcnn", "nerfstudio/cases/nerfacto-torch"] {
            let spec = read_json(real().join("golden").join(case).join("case.json"));
            let [model, data] = ["model", "data"].map(|key| format!("@real/{}", spec[key].as_str().unwrap()));
            assert_same_pixels(&model, &data, "cpu", "5MiB");
        }
    }
}

#[test]
fn a_watcher_scores_an_orbax_folder_once_all_of_it_has_arrived() {
    let (sandbox, run) = (Sandbox::new(), project().join("tests/fixtures/checkpoints/orbax/flax"));
    let files =
        walkdir::WalkDir::new(&run).into_iter().map(|entry| entry.unwrap().into_path()).filter(|it| it.is_file());
    let (index, others): (Vec<_>, Vec<_>) = files.partition(|file| file.parent().unwrap().ends_with("checkpoint_7/d"));
    let copy = |file: &std::path::PathBuf| {
        sandbox.write(&format!("run/{}", file.strip_prefix(&run).unwrap().display()), std::fs::read(file).unwrap());
    };
    others.iter().for_each(copy);
    // The index then arrives without changing the checkpoint's own folder.
    std::fs::create_dir(sandbox.path("run/checkpoint_7/d")).unwrap();
    let line = "eval --model run --data @tiny/spheres --views 0 --samples 8 --device cpu --watch-until 7 --watch-timeout 60 --out out";
    let mut watcher =
        sandbox.command(line).stdout(std::process::Stdio::null()).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(watcher.stderr.take().unwrap()));
    assert!(lines.any(|line| line.unwrap().contains("not scored unless it changes")));
    index.iter().for_each(copy);
    assert!(watcher.wait().unwrap().success());
    assert_eq!(read_json(sandbox.path("out/step_7/report.json"))["label"], "run");
}
