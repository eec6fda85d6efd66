//! `mesh` on the demo's toy, whose true surface is known, and on a model of each family. Python's tests read the formats.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use glam::Vec3;
use serde_json::json;

use crate::support::*;
use crate::tracer::toy;

on_both_back_ends!(the_file_is_the_same_in_any_budget);

const DEMO: &str = "mesh @project/assets/demo --data @project/assets/demo";

/// Gives the position, the normal and the colour of each vertex of a PLY.
fn vertices(sandbox: &Sandbox, name: &str) -> Vec<[Vec3; 3]> {
    let file = fs::read(sandbox.path(name)).unwrap();
    let (header, body) = file.split_at(file.windows(11).position(|it| it == b"end_header\n").unwrap() + 11);
    let count = str::from_utf8(header).unwrap().lines().find_map(|line| line.strip_prefix("element vertex "));
    let vertex = |bytes: &[u8]| {
        let floats = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes));
        let colour = [24, 25, 26].map(|at| f32::from(bytes[at]) / 255.0);
        [Vec3::from_slice(&floats), Vec3::from_slice(&floats[3..]), colour.into()]
    };
    body.chunks(27).take(count.unwrap().parse().unwrap()).map(vertex).collect()
}

fn the_file_is_the_same_in_any_budget(device: &str) {
    let sandbox = Sandbox::new();
    for method in ["density", "depth"] {
        let [large, small] = ["64MiB", "6MiB"].map(|memory| {
            let flags = format!("--method {method} --resolution 40 --device {device} --memory {memory}");
            let report = sandbox.json(&format!("{DEMO} {flags} --out toy.ply"));
            assert!(number(&report["memory"]["peak_bytes"]) <= number(&report["memory"]["budget_bytes"]));
            assert!(number(&report["n_faces"]) > 2000.0 && report["level"].is_null() == (method == "depth"));
            (fs::read(sandbox.path("toy.ply")).unwrap(), report["memory"]["n_rays_per_batch"].clone())
        });
        assert!(large.0 == small.0 && large.1 != small.1, "{method}");
    }
}

#[test]
fn both_methods_find_the_toys_surface_and_its_colours() {
    let (sandbox, toy) = (Sandbox::new(), toy::build());
    for (flags, method) in [("", "density"), ("--method depth", "depth")] {
        let report =
            sandbox.json(&format!("mesh @project/assets/demo --resolution 128 --device cpu --out toy.ply {flags}"));
        assert_eq!((&report["method"], &report["is_object"]), (&json!(method), &json!(true)));
        let mut vertices = vertices(&sandbox, "toy.ply");
        assert_eq!(report["n_vertices"], vertices.len());
        // The model was trained only from above, so it knows nothing of the undersides.
        vertices.retain(|[_, normal, _]| normal.z > -0.3);
        // A cell is 0.016 wide. Each ray starts a cell outside the vertex, and ends a cell inside it.
        let hits = vertices
            .iter()
            .filter_map(|&[at, normal, colour]| Some((toy.hit(at + 0.016 * normal, -normal, 0.032)?, colour)));
        let hits = Vec::from_iter(hits);
        assert!(hits.len() * 10 > vertices.len() * 7, "{method}: {} of {}", hits.len(), vertices.len());
        let red = Vec::from_iter(hits.iter().filter(|(hit, _)| hit.colour.x > 0.6 && hit.colour.y < 0.1));
        assert!(red.iter().filter(|(_, colour)| colour.x > 1.5 * colour.y).count() * 10 > red.len() * 8, "{method}");
        assert!(image::open(sandbox.path("toy.png")).unwrap().into_rgb8().pixels().any(|it| it[0] > 150 && it[1] < 60));
    }
}

#[test]
fn every_family_gives_a_mesh_within_its_box() {
    let sandbox = Sandbox::new();
    for (model, data, method) in [
        ("models/nerf-tf", "spheres", "density"),
        ("models/mip-flax", "spheres", "density"),
        ("models/mip-flax-llff", "spheres-llff", "depth"),
        ("ngp/base.ingp", "ngp/blobs", "density"),
        ("nerfstudio/run", "nerfstudio/tiny-room", "depth"),
        ("multinerf/models/m360-glo-orbax", "multinerf/tiny-yard", "depth"),
        ("multinerf/models/zipnerf-blender-aglo", "spheres", "density"),
    ] {
        let report =
            sandbox.json(&format!("mesh @tiny/{model} --data @tiny/{data} --resolution 24 --device cpu --out a.ply"));
        let ends = Vec::from_iter(report["box"].as_array().unwrap().iter().map(|end| number(end) as f32));
        let is_inside =
            |at: Vec3| at.clamp(Vec3::from_slice(&ends), Vec3::from_slice(&ends[3..])).abs_diff_eq(at, 1e-5);
        let vertices = vertices(&sandbox, "a.ply");
        assert!(vertices.len() > 100 && report["method"] == method, "{model}: {report}");
        assert!(vertices.iter().all(|&[at, normal, _]| is_inside(at) && normal.is_normalized()), "{model}");
    }
}

#[test]
fn what_was_chosen_can_be_typed_again_and_changed() {
    let sandbox = Sandbox::new();
    let line = format!("{DEMO} --resolution 48 --device cpu");
    let said = sandbox.prints(&format!("{line} --out a.ply"), 0);
    let chosen = said.lines().find_map(|line| line.strip_prefix("chosen")?.split(" (").next()).unwrap();
    sandbox.json(&format!("{line} {chosen} --out b.ply"));
    assert!(fs::read(sandbox.path("a.ply")).unwrap() == fs::read(sandbox.path("b.ply")).unwrap());
    let report = sandbox.json(&format!("{line} --box -0.5,-0.5,0,0,0.5,0.25 --level 20 --faces 300 --out b.ply"));
    assert_eq!((&report["cells"], &report["level"]), (&json!([24, 48, 12]), &json!(20.0)));
    assert!((250.0..=300.0).contains(&number(&report["n_faces"])));
}

#[test]
fn an_empty_result_or_a_file_in_the_way_is_an_error_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    let line = format!("{DEMO} --resolution 16 --device cpu");
    sandbox.fails(&format!("{line} --level 1e25 --out a.ply"), 1, &["the level 1e25", "run from 0", "--level"]);
    sandbox.fails(
        &format!("{line} --box 1,1,1,1.1,1.1,1.1 --method depth --out a.ply"),
        1,
        &["no camera sees", "--box"],
    );
    sandbox.fails(&format!("{line} --box 1,1,1,0,2,2 --out a.ply"), 2, &["low corner first"]);
    sandbox.fails(&format!("{line} --method depth --level 3 --out a.ply"), 2, &["has no level"]);
    sandbox.fails(&format!("{line} --out a.stl"), 2, &["a.stl", ".ply, .obj or .glb"]);
    assert!(!sandbox.path("a.ply").exists() && !sandbox.path("a.png").exists());
    for name in ["mine.obj", "mine.png"] {
        sandbox.write(name, "not raybatch's");
        sandbox.fails(&format!("{line} --out mine.obj"), 2, &[name, "did not write it"]);
        assert_eq!(sandbox.text(name), "not raybatch's");
        fs::remove_file(sandbox.path(name)).unwrap();
    }
}

#[test]
#[cfg(unix)]
#[ignore = "slow"]
fn a_long_run_tells_its_progress_and_stops_when_interrupted() {
    let sandbox = Sandbox::new();
    let line = format!("{DEMO} --resolution 8192 --device cpu --out meshes/a.ply");
    let mut child = sandbox.command(&line).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().contains("% done")).unwrap().unwrap();
    Command::new("sh").args(["-c", &format!("kill -s INT {}", child.id())]).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(sandbox.path("meshes").read_dir().unwrap().count(), 0);
}

#[test]
fn a_point_cloud_of_the_training_views_takes_a_box_and_is_thinned_in_shards_too() {
    let sandbox = Sandbox::new();
    crate::tracer::write_dataset(&sandbox.path("toy"), 64, 3).unwrap();
    let line = "render --model @project/assets/demo --data toy --split train --device cpu --outputs points";
    let flags = "--box -0.5,-1,0,1,1,1 --point-spacing 0.125";
    sandbox.json(&format!("{line} --out all"));
    sandbox.json(&format!("{line} {flags} --out some"));
    let cubes = |name| Vec::from_iter(vertices(&sandbox, name).iter().map(|[at, ..]| (8.0 * at).floor().as_ivec3()));
    let mut wanted = Vec::new();
    for cube in cubes("all/points.ply").into_iter().filter(|cube| cube.x >= -4 && cube.z >= 0) {
        wanted.extend((!wanted.contains(&cube)).then_some(cube));
    }
    assert!(wanted.len() > 50 && cubes("some/points.ply") == wanted);
    (0..2).for_each(|shard| _ = sandbox.json(&format!("{line} {flags} --shard {shard}/2 --out {shard}")));
    sandbox.json("merge 0 1 --out merged");
    assert_eq!(cubes("merged/points.ply"), wanted);
    sandbox.fails(&format!("{line} {flags} --outputs rgb --out other"), 2, &["only to points"]);
}
