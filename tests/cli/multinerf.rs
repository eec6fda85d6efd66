//! mip-NeRF 360 and Zip-NeRF on the command line. `conformance` compares their renders with their programs'.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

on_both_back_ends!(no_budget_changes_a_pixel_or_a_score);

/// Copies the run and its capture to where its config says that they are.
fn with_run() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy("multinerf/models/m360-glo-orbax", "runs/yard");
    sandbox.copy("multinerf/tiny-yard", "data/yard");
    sandbox
}

fn assert_is_the_programs_score(report: &Value) {
    let want = read_json(project().join("tests/tiny/multinerf/cases/m360-glo-orbax/case.json"));
    let view = report["views"].as_array().unwrap().iter().find(|view| view["name"] == want["view"]).unwrap();
    assert!((number(&view["psnr"]) - number(&want["psnr"])).abs() < 0.005, "{view}");
}

#[test]
fn the_run_alone_gives_the_dataset_the_split_and_the_size() {
    let sandbox = with_run();
    let report = sandbox.json("eval --model runs/yard --device cpu");
    let names = Vec::from_iter(report["views"].as_array().unwrap().iter().map(|view| view["name"].as_str().unwrap()));
    assert_eq!((names, &report["warnings"]), (vec!["view_001", "view_009", "view_017"], &json!([])));
    assert_is_the_programs_score(&report);

    sandbox.json("convert runs/yard --out yard.safetensors --device cpu");
    let converted = sandbox.json("eval --model yard.safetensors --device cpu --out converted");
    assert_eq!((&converted["mean"], &converted["model_hash"]), (&report["mean"], &report["model_hash"]));
}

#[test]
fn reduced_photographs_pair_by_their_order_and_not_by_their_names() {
    let sandbox = with_run();
    for index in 1..=24 {
        let [from, to] = [format!("view_{index:03}"), format!("image{:03}", index - 1)];
        let [from, to] = [from, to].map(|name| sandbox.path(&format!("data/yard/images_4/{name}.png")));
        fs::rename(from, to).unwrap();
    }
    assert_is_the_programs_score(&sandbox.json("eval --model runs/yard --device cpu"));
}

#[test]
fn a_photograph_settles_the_sign_of_the_first_axis() {
    // The same capture in other axes has the same placement, but LAPACK finds it with either sign.
    let mut n_overruled = 0;
    for turn in [[1.0, -1.0, -1.0], [-1.0, 1.0, -1.0], [-1.0, -1.0, 1.0]] {
        let sandbox = with_run();
        let mut images = fs::read(sandbox.path("data/yard/sparse/0/images.bin")).unwrap();
        // A record has an id, a quaternion, and 49 more bytes. A half turn of the world multiplies the quaternion.
        for record in images[8..].chunks_mut(85) {
            let [w, x, y, z]: [f64; 4] = bytemuck::pod_read_unaligned(&record[4..36]);
            let half_turn = glam::DVec3::from(turn).max(glam::DVec3::ZERO).extend(0.0);
            let turned = glam::DQuat::from_xyzw(x, y, z, w) * glam::DQuat::from_vec4(half_turn);
            record[4..36].copy_from_slice(bytemuck::cast_slice(&[turned.w, turned.x, turned.y, turned.z]));
        }
        sandbox.write("data/yard/sparse/0/images.bin", images);
        let report = sandbox.json("eval --model runs/yard --device cpu");
        assert_is_the_programs_score(&report);
        n_overruled += usize::from(report["warnings"].to_string().contains("a photograph has settled it"));
    }
    assert!(n_overruled > 0);
}

#[test]
fn paths_shards_and_fast_sampling_work() {
    let sandbox = with_run();
    let whole = sandbox.json("eval --model runs/yard --device cpu --protocol multinerf --out whole");
    for shard in 0..2 {
        sandbox.json(&format!(
            "eval --model runs/yard --device cpu --protocol multinerf --shard {shard}/2 --out shard{shard}"
        ));
    }
    assert_eq!(sandbox.json("merge shard0 shard1 --out merged")["mean"], whole["mean"]);
    assert!(
        sandbox.text("whole/scores.csv").starts_with("view,psnr,ssim,sampling,width,height,seconds,psnr_cc,ssim_cc\n")
    );

    let fast = sandbox.json("eval --model runs/yard --device cpu --protocol multinerf --fast --out fast");
    assert_eq!(fast["views"][0]["sampling"], "fast");
    assert!((number(&fast["mean"]["psnr"]) - number(&whole["mean"]["psnr"])).abs() < 0.05);
    let path = sandbox.json("render --model runs/yard --device cpu --path orbit --frames 2 --out path");
    assert_eq!(path["views"].as_array().unwrap().len(), 2);
}

fn no_budget_changes_a_pixel_or_a_score(device: &str) {
    let sandbox = with_run();
    for model in ["runs/yard", "@tiny/multinerf/models/zipnerf-blender-aglo --data @tiny/spheres"] {
        let line = format!("eval --model {model} --views 0 --device {device} --protocol multinerf --raw npy");
        let [small, large] = [("2MiB", 37), ("64MiB", 4096)].map(|(memory, n_rays)| {
            let report = sandbox.json(&format!(
                "{line} --outputs rgb,depth,median_depth --memory {memory} --chunk {n_rays} --out {memory}"
            ));
            (report["memory"]["n_rays_per_batch"].clone(), report["mean"].clone(), sandbox.outputs(memory))
        });
        assert!(small.0 != large.0 && (small.1, small.2) == (large.1, large.2), "{model}: {} rays", small.0);
    }
}
