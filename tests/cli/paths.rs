//! Camera paths, and where a model is seen from when it has no dataset.

use serde_json::{Value, json};

use crate::support::*;

const RENDER: &str = "render --device cpu --video none --outputs rgb,opacity,depth --raw npy";

fn plane(sandbox: &Sandbox, output: &str, frame: usize) -> Vec<f32> {
    read_npy(sandbox.path(&format!("out/{output}/{frame:04}.npy"))).1
}

fn path_through(position: [f64; 3], up: [f64; 3], fov: f64) -> Value {
    let viewpoint = json!({"position": position, "direction": position.map(|it| -it), "up": up, "fov": fov});
    json!({"format": 1, "size": [24, 24], "viewpoints": [viewpoint]})
}

#[test]
fn an_object_without_cameras_is_framed_whole_and_large() {
    let sandbox = Sandbox::new();
    for model in ["@project/assets/demo", "@tiny/models/nerf-tf"] {
        sandbox.json(&format!("{RENDER} --model {model} --path orbit --frames 3 --downscale 20"));
        for frame in 0..3 {
            let opacity = plane(&sandbox, "opacity", frame);
            let solid = Vec::from_iter((0..1600).filter(|&it| opacity[it] > 0.5));
            let is_inside = |at: &usize| (1..39).contains(&(at % 40)) && (1..39).contains(&(at / 40));
            assert!(solid.len() > 200 && solid.iter().all(is_inside), "{model}, frame {frame}: {}", solid.len());
        }
    }
}

#[test]
fn a_model_in_ndc_has_a_path_without_its_dataset() {
    let sandbox = Sandbox::new();
    for path in ["orbit", "spiral"] {
        sandbox.json(&format!("{RENDER} --model @tiny/models/mip-flax-llff --path {path} --frames 4 --downscale 42"));
        let (first, second) = (plane(&sandbox, "rgb", 0), plane(&sandbox, "rgb", 1));
        assert!(first != second && first.iter().filter(|&&it| it > 0.2).count() > 50, "{path}");
    }
}

#[test]
fn a_converted_model_is_seen_from_its_training_cameras_without_their_dataset() {
    let sandbox = Sandbox::new();
    sandbox.copy("spheres-llff", "data");
    let path = format!("{RENDER} --path interpolate --frames 2");
    sandbox.json(&format!("{path} --model @tiny/models/mip-flax-llff --data data --split train"));
    let wanted = [0, 1].map(|frame| plane(&sandbox, "rgb", frame));
    assert_eq!(
        sandbox.json("convert @tiny/models/mip-flax-llff --data data --no-grid --out model.safetensors")["n_cameras"],
        2
    );
    std::fs::remove_dir_all(sandbox.path("data")).unwrap();
    sandbox.json(&format!("{path} --model model.safetensors"));
    for (frame, wanted) in wanted.iter().enumerate() {
        assert!(plane(&sandbox, "rgb", frame).iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-3));
    }
    sandbox.json("train --data @project/tests/fixtures/run-version-1/data --steps 1 --samples-per-step 1024 --device cpu --out run");
    let trained = sandbox.json("inspect run");
    assert_eq!(trained["n_cameras"], trained["hash_grid"]["trained_on"].as_array().unwrap().len());
}

#[test]
fn an_orbit_takes_its_shape_from_the_flags() {
    let (sandbox, model) = (Sandbox::new(), "--model @project/assets/demo");
    sandbox.json(&format!("{RENDER} {model} --path orbit --frames 1 --size 24x24 --elevation 90 --up -x --target 0,0,0 --radius 5 --fov 30"));
    let mut of_flags = plane(&sandbox, "depth", 0);
    // The flags do not say which way is up in a picture from straight above, so the depths are compared in any order.
    sandbox.write("path.json", path_through([-5.0, 0.0, 0.0], [0.0, 0.0, 1.0], 30.0).to_string());
    sandbox.json(&format!("{RENDER} {model} --path path.json"));
    let mut of_file = plane(&sandbox, "depth", 0);
    let [a, b] = [&mut of_flags, &mut of_file].map(|depths| {
        depths.retain(|&depth| depth > 0.0);
        depths.sort_by(f32::total_cmp);
        (depths.len() as f32, depths[depths.len() / 2])
    });
    assert!((a.0 / b.0 - 1.0).abs() < 0.15 && (a.1 - b.1).abs() < 0.2, "{a:?} {b:?}");
    sandbox.fails(&format!("{RENDER} {model} --path path.json --radius 2"), 2, &["--path orbit"]);
    sandbox.fails(&format!("{RENDER} {model} --path orbit --up 0,0,0"), 2, &["not zero"]);
}

#[test]
fn near_and_far_follow_a_camera_that_leaves_the_usual_distance() {
    let sandbox = Sandbox::new();
    let solid_at = |distance: f64, flags: &str| {
        let fov = 2.0 * (1.5 / distance).atan().to_degrees();
        sandbox
            .write("path.json", path_through([0.0, -0.8 * distance, 0.6 * distance], [0.0, 0.0, 1.0], fov).to_string());
        sandbox.json(&format!("{RENDER} --model @tiny/models/nerf-tf --path path.json {flags}"));
        plane(&sandbox, "opacity", 0).iter().filter(|&&it| it > 0.5).count() as f64
    };
    let usual = solid_at(4.0, "");
    assert!((solid_at(12.0, "") / usual - 1.0).abs() < 0.25 && usual > 50.0);
    assert_ne!(solid_at(12.0, "--far 6"), solid_at(12.0, ""));
}

#[test]
fn a_damaged_path_of_the_viewer_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    let mut later = path_through([0.0, 4.0, 0.0], [0.0, 0.0, 1.0], 40.0);
    later["format"] = 2.into();
    for (path, phrase) in
        [(later, "update raybatch"), (path_through([0.0, 0.0, 4.0], [0.0, 0.0, 1.0], 40.0), "parallel")]
    {
        sandbox.write("path.json", path.to_string());
        sandbox.fails(&format!("{RENDER} --model @project/assets/demo --path path.json"), 1, &["path.json", phrase]);
    }
}
