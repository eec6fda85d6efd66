//! The budget limits the plan and changes no result. `tests/heap.rs` measures what a run really holds.

use serde_json::json;

use crate::support::*;

on_both_back_ends!(no_cap_and_no_cache_changes_a_byte, the_least_budget_is_named_and_is_enough);

const SPHERES: &str = "@project/scenes/spheres.toml";

fn no_cap_and_no_cache_changes_a_byte(device: &str) {
    let sandbox = Sandbox::new();
    let scene = format!("{SPHERES} --crop 4,4,14,12 --device {device} --out out");
    let small = sandbox.json(&format!("plan {scene}"))["least_bytes"].as_u64().unwrap() + 60_000;
    let runs = [
        ("--views 0,1", "frame"),
        ("--views 1", "frame"),
        (&format!("--views 1 --memory {small} --no-cache"), "budget"),
        ("--views 1 --chunk 7 --tile 5", "request"),
    ];
    let [first, others @ ..] = runs.map(|(flags, limit)| {
        let report = sandbox.json(&format!("eval {scene} --outputs all --raw npy {flags}"));
        assert_eq!(report["memory"]["limited_by"], limit, "{flags}");
        let mut files = sandbox.outputs("out");
        files.retain(|path, _| path.file_stem().unwrap() == "r_1");
        std::fs::remove_dir_all(sandbox.path("out")).unwrap();
        let view = report["views"].as_array().unwrap().last().unwrap();
        (
            (files, json!([view["psnr"], view["ssim"], view["audit"], view["sampling"]])),
            report["startup"]["grid"].clone(),
        )
    });
    assert_eq!(first.0.0.len(), 16);
    assert_eq!([&first.1, &others[0].1, &others[1].1], ["built", "cache", "built"]);
    assert!(others.iter().all(|other| other.0 == first.0));
}

fn the_least_budget_is_named_and_is_enough(device: &str) {
    let sandbox = Sandbox::new();
    let flags = format!("{SPHERES} --views 0 --crop 8,8,2,2 --exact --device {device} --out out");
    let least = sandbox.json(&format!("plan {flags}"))["least_bytes"].as_u64().unwrap();
    sandbox.fails(
        &format!("eval {flags} --memory {}", least - 1),
        1,
        &[&format!("the least that would do is {least} bytes")],
    );
    assert!(!sandbox.path("out").exists());
    assert_eq!(sandbox.json(&format!("eval {flags} --memory {least}"))["memory"]["peak_bytes"], least);
}

/// Runs a command, and returns its largest resident set in KiB and its report.
#[cfg(target_os = "linux")]
fn host_kib(sandbox: &Sandbox, line: &str) -> (u64, serde_json::Value) {
    let silent = std::process::Stdio::null;
    let mut child = sandbox.command(line).stdout(silent()).stderr(silent()).spawn().unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = line.and_then(|line| line.split_whitespace().next()?.parse().ok()).unwrap_or(peak);
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success() && peak > 0, "{line}");
    (peak, read_json(sandbox.path("out/report.json")))
}

#[test]
#[cfg(target_os = "linux")]
fn two_hundred_views_take_the_memory_of_a_few() {
    let sandbox = Sandbox::new();
    let mut cameras = read_json(project().join("tests/tiny/spheres/transforms_test.json"));
    cameras["frames"] = json!(vec![json!({"transform_matrix": cameras["frames"][0]["transform_matrix"]}); 200]);
    sandbox.write("transforms_test.json", cameras.to_string());
    let flags = "--model @tiny/models/mip-flax --data . --size 96x96 --samples 3 --levels 1 --exact --device cpu";
    let [one, few, many] =
        [1, 10, 200].map(|n| host_kib(&sandbox, &format!("render {flags} --outputs rgb,normals --views 0..{n}")));
    assert_eq!(
        (many.1["views"].as_array().unwrap().len(), &many.1["memory"]["peak_bytes"]),
        (200, &one.1["memory"]["peak_bytes"])
    );
    // Keeping only each view's colour would add 20 MiB.
    assert!(many.0 < few.0 + 4096, "{} KiB, then {} KiB", few.0, many.0);
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_images_far_larger_than_the_budget_are_scored() {
    let sandbox = Sandbox::new();
    for (name, shift) in [("a.png", 0), ("b.png", 5)] {
        image::GrayImage::from_fn(1500, 1000, |x, y| [((x ^ y) % 200) as u8 + shift].into())
            .save(sandbox.path(name))
            .unwrap();
    }
    let report = sandbox.json("compare a.png b.png --memory 1MiB --device 0");
    assert!(report["memory"]["budget_bytes"] == 1 << 20 && number(&report["memory"]["tile_size"]) < 150.0);
    assert_eq!(report["mean"], sandbox.json("compare a.png b.png --memory 64MiB --device 0")["mean"]);
    assert!((number(&report["mean"]["psnr"]) - 20.0 * 51f64.log10()).abs() < 1e-4);
}
