//! Videos and point clouds hold what they should.

use std::process::Command;

use crate::support::*;

#[test]
fn an_mp4_of_odd_size_has_no_black_edge_and_names_its_colours() {
    if Command::new("ffmpeg").arg("-version").output().is_err() {
        assert!(std::env::var_os("CI").is_none(), "ffmpeg is not installed");
        return eprintln!("skipped, because ffmpeg is not installed");
    }
    let sandbox = Sandbox::new();
    sandbox.json("render @project/scenes/spheres.toml --device cpu --path orbit --frames 2 --size 33x31 --video mp4 --background 0.2,0.8,0.4");
    let mut ffmpeg = Command::new("ffmpeg");
    let output = ffmpeg
        .args(["-i", "out/rgb.mp4", "-frames:v", "1", "frame.png"])
        .current_dir(sandbox.path(""))
        .output()
        .unwrap();
    assert!(stderr(&output).contains("tv, bt709/bt709/iec61966-2-1"), "{}", stderr(&output));
    let frame = image::open(sandbox.path("frame.png")).unwrap().into_rgb8();
    for corner in [(33, 0), (0, 31), (33, 31)] {
        let is_near = frame[corner].0.iter().zip([51, 204, 102]).all(|(got, want)| got.abs_diff(want) < 12);
        assert!(is_near, "{corner:?}: {:?}", frame[corner]);
    }
}

#[test]
#[cfg(unix)]
fn an_mp4_is_made_with_the_encoder_that_there_is_or_refused_before_the_work() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    // This ffmpeg has one encoder, and its video is the arguments that it was given.
    let script = r#"#!/bin/sh
        case "$*" in
            -version) ;;
            *"-c:v $ENCODER "*) while read -r _; do :; done; echo "$*" > video.mp4 ;;
            *) echo "Unknown encoder" >&2; exit 1 ;;
        esac"#;
    sandbox.write("bin/ffmpeg", script);
    std::fs::set_permissions(sandbox.path("bin/ffmpeg"), PermissionsExt::from_mode(0o755)).unwrap();
    let render = |encoder: &str| {
        let line = "render @project/scenes/spheres.toml --device cpu --path orbit --frames 2 --size 8x8 --video mp4";
        sandbox.command(line).env("PATH", sandbox.path("bin")).env("ENCODER", encoder).output().unwrap()
    };
    let refused = stderr(&render("none"));
    assert!(refused.contains("Unknown encoder") && refused.contains("--video gif"), "{refused}");
    assert!(!sandbox.path("out").exists());
    assert!(render("mpeg4").status.success() && !sandbox.text("out/rgb.mp4").contains("-crf"));
}

#[test]
fn no_point_flies_between_two_surfaces() {
    let sandbox = Sandbox::new();
    let flags = "--views 0 --downscale 2 --device cpu --outputs points,depth,median_depth,opacity --raw npy";
    sandbox.json(&format!("render --model @project/assets/demo --data @project/assets/demo {flags}"));
    let [depth, median, opacity] =
        ["depth", "median_depth", "opacity"].map(|it| read_npy(sandbox.path(&format!("out/{it}/r_0.npy"))).1);
    let solid = Vec::from_iter((0..depth.len()).filter(|&pixel| opacity[pixel] > 0.5));
    // These pixels blend a near surface with one that is many pixel widths behind it.
    let is_on_edge = |pixel: usize| [pixel - 1, pixel + 1].iter().any(|&it| (depth[it] - depth[pixel]).abs() > 0.2);
    let flying = solid.iter().filter(|&&pixel| is_on_edge(pixel) && (depth[pixel] - median[pixel]).abs() > 0.1);
    let flying = Vec::from_iter(flying.map(|&pixel| depth[pixel]));
    assert!(flying.len() > 10, "{flying:?}");

    let file = std::fs::read(sandbox.path("out/points.ply")).unwrap();
    let body = &file[file.windows(11).position(|it| it == b"end_header\n").unwrap() + 11..];
    let pose = &read_json(project().join("assets/demo/transforms_test.json"))["frames"][0]["transform_matrix"];
    let depth_of = |point: &[u8]| -> f64 {
        let along = |axis: usize| f64::from(f32::from_le_bytes(point[4 * axis..][..4].try_into().unwrap()));
        (0..3).map(|axis| (number(&pose[axis][3]) - along(axis)) * number(&pose[axis][2])).sum()
    };
    // Points come in the order of their pixels, so each pixel either is the next point or was left out.
    let mut points = body.chunks(27).map(depth_of).peekable();
    let kept =
        solid.iter().filter(|&&pixel| points.next_if(|it| (it - f64::from(depth[pixel])).abs() < 3e-6).is_some());
    let kept = Vec::from_iter(kept.map(|&pixel| depth[pixel]));
    assert!(kept.len() == body.len() / 27 && kept.len() > solid.len() * 9 / 10, "{} of {}", kept.len(), solid.len());
    assert!(!flying.iter().any(|depth| kept.contains(depth)));
}
