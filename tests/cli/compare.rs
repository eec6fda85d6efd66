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

#[test]
fn images_are_paired_by_their_subfolders_too() {
    let sandbox = Sandbox::new();
    for (name, grey, difference) in [("a", 0, 1), ("left/0", 30, 2), ("right/0", 60, 3)] {
        save(&sandbox, format!("photos/{name}.png"), grey);
        save(&sandbox, format!("renders/{name}.png"), grey + difference);
    }
    save(&sandbox, "photos/thumbnails/a.png", 0);
    #[cfg(unix)]
    std::os::unix::fs::symlink("..", sandbox.path("renders/left/loop")).unwrap();
    let report = sandbox.json("compare renders photos --strict --device cpu --out out");
    assert_eq!(differences(&report), [1.0, 2.0, 3.0]);
    assert_eq!(report["views"][2]["name"], "right_0");

    sandbox.copy("spheres/test", "splits/train");
    let line = "compare splits --data @tiny/spheres --strict --device cpu";
    sandbox.fails(line, 1, &["other splits than test", "--split"]);
    sandbox.copy("spheres/test", "splits/test/rgb");
    assert_eq!(sandbox.json(line)["mean"]["psnr"], "inf");
}

#[test]
fn a_word_that_is_added_to_a_name_makes_a_view_only_if_a_photograph_has_it() {
    let sandbox = Sandbox::new();
    for (name, grey) in [("a", 1), ("a_d", 90), ("a_flash", 52), ("a_heat", 90)] {
        save(&sandbox, format!("renders/{name}.png"), grey);
    }
    for (name, grey) in [("a", 0), ("a_d", 0), ("a_flash", 50)] {
        save(&sandbox, format!("photos/{name}.png"), grey);
    }
    assert_eq!(differences(&sandbox.json("compare renders photos --strict --device cpu")), [1.0, 2.0]);
}

#[test]
fn flags_settle_which_series_and_which_panel_are_the_renders() {
    let sandbox = Sandbox::new();
    save(&sandbox, "photos/a.png", 10);
    for (name, greys) in [("step5_0", &[19, 10][..]), ("step9_0", &[10, 14]), ("step7_0", &[15, 90])] {
        let path = format!("renders/{name}.png");
        sandbox.write(&path, "");
        let grey = |x: u32, _| [greys[x as usize / 12] + 10 * (x % 12) as u8; 3].into();
        image::RgbImage::from_fn(12 * greys.len() as u32, 12, grey).save(sandbox.path(&path)).unwrap();
    }
    let line = "compare renders photos --device cpu";
    sandbox.fails(line, 1, &["renders", "--only"]);
    sandbox.fails(&format!("{line} --only step8*"), 1, &["matches step8*"]);
    sandbox.fails(&format!("{line} --only step7*"), 1, &["step7_0.png", "--panel 1"]);
    sandbox.fails(&format!("{line} --only step7* --panel 3"), 1, &["no panel 3"]);
    for (flags, difference) in [("step5*", 9.0), ("*p9_*.png", 4.0), ("step7_0 --panel 1", 5.0)] {
        assert_eq!(differences(&sandbox.json(&format!("{line} --only {flags}"))), [difference]);
    }
}

#[test]
fn counters_are_checked_against_the_pixels_and_a_gate_needs_every_photograph() {
    let sandbox = Sandbox::new();
    for index in 0..4 {
        save(&sandbox, format!("photos/r_{index}.png"), 40 * index);
        save(&sandbox, format!("reversed/color_{index}.png"), 121 - 40 * index);
    }
    for index in 0..2 {
        save(&sandbox, format!("first/r_{index}.png"), 40 * index + 1);
        save(&sandbox, format!("every_other/r_{index}.png"), 80 * index + 1);
    }
    sandbox.fails("compare every_other photos", 1, &["r_1.png", "but it shows photos/r_2.png", "--every"]);
    sandbox.fails("compare reversed photos", 1, &["but it shows"]);
    assert_eq!(differences(&sandbox.json("compare first photos --device cpu")), [1.0, 1.0]);
    sandbox.fails("compare first photos --min-psnr 20", 1, &["all 4 photographs", "r_2.png", "--views"]);

    sandbox.write("one/r_1.png", std::fs::read(project().join("tests/tiny/spheres/test/r_1.png")).unwrap());
    let line = "compare one --data @tiny/spheres --min-psnr 20 --device cpu";
    sandbox.fails(line, 1, &["all 2 photographs", "r_0"]);
    sandbox.json(&format!("{line} --views r_1"));
}
