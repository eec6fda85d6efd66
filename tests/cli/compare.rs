//! `compare` finds each view's render and photograph, however other programs name them.

use serde_json::{Value, json};

use crate::support::*;

fn save(sandbox: &Sandbox, name: impl AsRef<std::path::Path>, grey: u8) {
    let path = sandbox.path("").join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    image::RgbImage::from_fn(12, 12, |x, _| [grey + 10 * x as u8; 3].into()).save(path).unwrap();
}

/// The PSNR of each view, as the difference in grey levels that gives it.
fn differences(report: &Value) -> Vec<f64> {
    let difference = |view: &Value| (255.0 / 10f64.powf(number(&view["psnr"]) / 20.0)).round();
    report["views"].as_array().unwrap().iter().map(difference).collect()
}

#[test]
fn a_dataset_is_prepared_as_eval_prepares_it() {
    let sandbox = Sandbox::new();
    let views = "--data @tiny/spheres --downscale 2 --device cpu";
    let scored =
        sandbox.json(&format!("eval --model @tiny/models/mip-flax {views} --outputs rgb --raw npy --layout mipnerf"));
    let compared = sandbox.json(&format!("compare out/rgb {views} --strict --baseline out/report.json"));
    assert_eq!(json!([compared["mean"], compared["truth_hash"]]), json!([scored["mean"], scored["truth_hash"]]));
    let numbered = sandbox.json(&format!("compare out/test_preds {views} --views r_1 --strict"));
    assert!((number(&numbered["mean"]["psnr"]) - number(&scored["views"][1]["psnr"])).abs() < 0.2);
    sandbox.fails("compare out/rgb --data @tiny/spheres", 1, &["--downscale 2"]);
}

#[test]
fn one_folder_of_renders_and_photographs_is_divided() {
    let sandbox = Sandbox::new();
    for (name, grey) in [("lego_r_0", 3), ("lego_gt_0", 0), ("lego_r_1", 27), ("lego_gt_1", 20)] {
        save(&sandbox, format!("both/{name}.png"), grey);
    }
    assert_eq!(differences(&sandbox.json("compare both both --strict --device cpu")), [3.0, 7.0]);
    sandbox.fails("compare @tiny/spheres/test @tiny/spheres/test --min-psnr 30", 2, &["compared with itself"]);
}

#[test]
fn depth_is_not_scored_in_place_of_colour() {
    let sandbox = Sandbox::new();
    sandbox.json("render @project/scenes/spheres.toml --outputs rgb,depth --raw npy --device cpu");
    std::fs::rename(sandbox.path("out/depth/r_0.npy"), sandbox.path("out/rgb/r_0.npy")).unwrap();
    std::fs::rename(sandbox.path("out/depth/r_1.png"), sandbox.path("out/rgb/r_1_depth.png")).unwrap();
    sandbox.json("compare out/rgb @tiny/spheres/test --strict --min-psnr 14 --device cpu");
}

#[test]
fn renders_on_black_get_a_hint() {
    let sandbox = Sandbox::new();
    sandbox.json("render @project/scenes/spheres.toml --background black --device cpu");
    let line = "compare out/rgb @tiny/spheres/test --device cpu";
    assert!(sandbox.json(line)["warnings"][0].as_str().unwrap().contains("--background black"));
    assert_eq!(sandbox.json(&format!("{line} --background black"))["warnings"], json!([]));
}

#[test]
#[cfg(target_os = "linux")]
fn odd_names_stay_apart_and_stay_text() {
    use std::os::unix::ffi::OsStrExt;
    let sandbox = Sandbox::new();
    let long = "n".repeat(250);
    let names: [&[u8]; 5] = [b"a\xfe", b"a\xff", b"b\n::error::x ##[error]y", b"::warning::z", long.as_bytes()];
    for (name, grey) in names.into_iter().zip(1..) {
        let name = std::path::Path::new(std::ffi::OsStr::from_bytes(name)).with_added_extension("png");
        save(&sandbox, std::path::Path::new("renders").join(&name), grey);
        save(&sandbox, std::path::Path::new("photos").join(&name), 0);
    }
    let output = sandbox.command("compare renders photos --strict --out out --device cpu").output().unwrap();
    let text = stderr(&output) + &String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("error::x"), "{text}");
    assert!(!text.contains("##[") && !text.lines().any(|line| line.trim_start().starts_with("::")), "{text}");
    let mut found = differences(&read_json(sandbox.path("out/report.json")));
    found.sort_by(f64::total_cmp);
    assert_eq!((found, sandbox.outputs("out").len()), (vec![1.0, 2.0, 3.0, 4.0, 5.0], 3 * 5));
}
