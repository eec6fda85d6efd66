//! The budget limits the plan and changes no result. `tests/heap.rs` measures what a run really holds.

use serde_json::json;

use crate::support::*;

on_both_back_ends!(no_cap_and_no_cache_changes_a_byte, the_least_budget_is_named_and_is_enough);

const SPHERES: &str = "@project/scenes/spheres.toml";

fn no_cap_and_no_cache_changes_a_byte(device: &str) {
    let sandbox = Sandbox::new();
    let scene = format!("{SPHERES} --fast --crop 4,4,14,12 --device {device} --out out");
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
#[ignore = "slow"]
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

/// Writes a dataset of one photograph of this side, and returns a command that scores it quickly.
#[cfg(target_os = "linux")]
fn eval_of_side(sandbox: &Sandbox, side: u32) -> String {
    sandbox.copy("spheres", "data");
    let photo = image::RgbaImage::from_fn(side, side, |x, y| [x as u8, y as u8, 9, (x ^ y) as u8].into());
    photo.save(sandbox.path("data/test/r_0.png")).unwrap();
    "eval --model @tiny/models/mip-flax --data data --views 0 --samples 3 --levels 1 --exact --device cpu".into()
}

#[test]
#[cfg(target_os = "linux")]
fn a_frame_that_is_larger_than_the_budget_goes_through_the_disk_unchanged() {
    let sandbox = Sandbox::new();
    let line = eval_of_side(&sandbox, 700) + " --outputs all,rgba,points,depth16,truth --raw npy,tiff";
    let (base_kib, _) = host_kib(&sandbox, &format!("{line} --memory 4MiB --views 1"));
    let [spilled, held] = ["4MiB", "1GiB"]
        .map(|memory| (host_kib(&sandbox, &format!("{line} --memory {memory}")), sandbox.outputs("out")));
    assert!(spilled.1 == held.1 && spilled.0.1["mean"] == held.0.1["mean"]);
    let ((kib, report), _) = spilled;
    let planned = report["memory"]["host_bytes"].as_u64().unwrap();
    assert_eq!(
        sandbox.json(&format!("{} --memory 4MiB", line.replace("eval", "plan")))["memory"]["host_bytes"],
        planned
    );
    // The frame and its outputs take 60 MiB.
    assert!(
        planned < 12 << 20 && kib < base_kib + 4096 + planned / 1024,
        "{base_kib} KiB, {kib} KiB, {planned} planned"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn what_the_host_cannot_hold_is_refused_before_the_work() {
    let sandbox = Sandbox::new();
    let command =
        sandbox.command("render @project/scenes/spheres.toml --device cpu --path orbit --size 16000x16000 --video gif");
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", "ulimit -d 1000000 && exec \"$@\"", "sh"]).arg(command.get_program()).args(command.get_args());
    let output = limited.current_dir(sandbox.path("")).output().unwrap();
    let message = stderr(&output);
    assert!(
        output.status.code() == Some(1) && message.contains("of host memory") && message.contains("--video mp4"),
        "{message}"
    );
    assert!(!sandbox.path("out").exists());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_hundreds_of_batches_take_the_memory_of_a_few() {
    let sandbox = Sandbox::new();
    let flags =
        "--model @tiny/models/mip-flax --data @tiny/spheres --views 0 --samples 3 --levels 1 --exact --device 0";
    // The first run fills the driver's cache of shaders, because compiling them takes more memory than rendering.
    let [_, few, many] = [2, 2, 400]
        .map(|n| host_kib(&sandbox, &format!("render {flags} --outputs all --chunk 4 --tile 2 --size 4x{n}")).0);
    // A driver that compiled a shader again for each batch kept 0.27 MiB each time.
    assert!(many < few + (16 << 10), "{few} KiB, then {many} KiB");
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
