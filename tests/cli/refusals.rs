//! Bad input gets a message that names the file, the cause and the remedy.

use crate::support::*;

const EVAL: &str = "eval @project/scenes/spheres.toml --device cpu --exact --out out";

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    for (flags, phrase) in [
        ("--views 7", "within 0..2"),
        ("--crop 0,0,999,1", "reaches outside"),
        ("--split train", "--split test"),
        ("--memory lots", "64MiB"),
        ("--outputs colour", "not an output"),
        ("--near 7", "near < far"),
        ("--samples 1", "between 3 and"),
    ] {
        sandbox.fails(&format!("{EVAL} {flags}"), 2, &[phrase]);
    }
    sandbox.fails("eval --data @tiny/spheres", 2, &["--model PATH"]);
    sandbox.write("scene.toml", "downscael = 2");
    sandbox.fails("eval scene.toml", 2, &["scene.toml", "did you mean `downscale`"]);
    assert!(!sandbox.path("out").exists());
}

#[test]
fn a_nan_in_weights_poses_or_pixels_is_located() {
    let sandbox = Sandbox::new();
    sandbox.fails(
        &format!("{EVAL} --model @project/tests/fixtures/checkpoints/torch-nan.tar"),
        1,
        &["torch-nan.tar", "NaN at index"],
    );
    sandbox.write(
        "transforms.json",
        r#"{"camera_angle_x": 1, "frames": [{"transform_matrix": [[1,0,0,0],[0,1,0,NaN],[0,0,1,4]]}]}"#,
    );
    sandbox.fails(&format!("{EVAL} --data transforms.json"), 1, &["transforms.json", "frame 0", "transform_matrix"]);

    let mut pixels = std::fs::read(project().join("tests/tiny/cases/mip-flax/rgb.npy")).unwrap();
    pixels[128 + 12..][..4].copy_from_slice(&f32::NAN.to_le_bytes());
    sandbox.write("nan.npy", pixels);
    sandbox.fails("compare nan.npy @tiny/cases/mip-flax/rgb.npy --device cpu", 1, &["nan.npy", "pixel (1, 0) is NaN"]);
}

#[test]
fn files_that_cannot_be_used_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    sandbox.fails(&format!("{EVAL} --model absent"), 1, &["absent", "check the path"]);
    sandbox.fails(&format!("{EVAL} --out file/out"), 1, &["file/out", "cannot write"]);
    sandbox.fails(
        "compare @tiny/metrics/odd_a.png @tiny/metrics/strip_a.png",
        1,
        &["odd_a.png", "strip_a.png", "one size"],
    );
    sandbox.fails(&format!("{EVAL} --kernel tiled"), 1, &["no kernel that suits", "scalar"]);
}
