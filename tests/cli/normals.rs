//! Depth and normals of a curved surface that is known exactly, from a checkpoint to the output files.
//!
//! The surface is the rounded box `WEIGHTS . cos(x - CENTRE) = LEVEL`. The left side is linear in the first octave of
//! the positional encoding, so a network with one hidden unit can fill the box with opaque matter.

use glam::{DMat3, DMat4, DVec3};
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::json;

use crate::support::*;

on_both_back_ends!(nerf_gives_the_normals_of_a_curved_surface, mip_nerf_gives_the_normals_of_a_curved_surface);

const WEIGHTS: DVec3 = DVec3::new(1.0, 1.4, 0.8);
const CENTRE: DVec3 = DVec3::new(0.1, -0.2, 0.15);
const LEVEL: f64 = 2.7;

/// The pixels are not square, and the principal point is far from the middle of the 96 x 72 view.
const FOCAL: [f64; 2] = [84.0, 76.0];
const PRINCIPAL_POINT: [f64; 2] = [35.0, 44.0];
/// The crop's left, top, width and height. It cuts through the shape, and holds some background too.
const CROP: [usize; 4] = [40, 14, 40, 32];
const NEAR: f64 = 2.5;
const FAR: f64 = 4.5;

/// The camera is turned about all three axes, and its axis misses the shape.
fn world_from_camera() -> DMat4 {
    let rotation = DMat3::from_rotation_z(1.0) * DMat3::from_rotation_x(0.9) * DMat3::from_rotation_y(-0.4);
    DMat4::from_mat3_translation(rotation, CENTRE + rotation * DVec3::new(-0.9, -0.6, 4.0))
}

/// Finds where the ray through an image point meets the surface. Gives the depth, the normal and the ray's direction.
fn hit([x, y]: [f64; 2]) -> Option<(f64, DVec3, DVec3)> {
    let in_camera = DVec3::new((x - PRINCIPAL_POINT[0]) / FOCAL[0], (PRINCIPAL_POINT[1] - y) / FOCAL[1], -1.0);
    let offset = |depth: f64| world_from_camera().transform_point3(depth * in_camera) - CENTRE;
    let is_inside = |depth: f64| WEIGHTS.dot(offset(depth).map(f64::cos)) > LEVEL;
    let mut inside = (0..=400).map(|step| NEAR + (FAR - NEAR) * f64::from(step) / 400.0).find(|&it| is_inside(it))?;
    let mut outside = NEAR;
    for _ in 0..40 {
        let middle = 0.5 * (inside + outside);
        *(if is_inside(middle) { &mut inside } else { &mut outside }) = middle;
    }
    let normal = (WEIGHTS * offset(inside).map(f64::sin)).normalize();
    Some((inside, normal, world_from_camera().transform_vector3(in_camera).normalize()))
}

/// The hidden unit's weights for the three sines and then the three cosines.
fn wave_weights() -> Vec<f64> {
    [CENTRE.map(f64::sin), CENTRE.map(f64::cos)].iter().flat_map(|phase| (WEIGHTS * phase).to_array()).collect()
}

/// Renders the crop from a PyTorch state dictionary. Rays pass through pixels at `ray_offset` from their corners.
fn assert_normals(tensors: &[(&str, &[usize], Vec<f64>)], flags: &str, ray_offset: f64) {
    let sandbox = Sandbox::new();
    let values = Vec::from_iter(tensors.iter().map(|(.., values)| Vec::from_iter(values.iter().map(|&it| it as f32))));
    let views = tensors.iter().zip(&values).map(|((name, shape, _), values)| {
        (name, TensorView::new(Dtype::F32, shape.to_vec(), bytemuck::cast_slice(values)).unwrap())
    });
    sandbox.write("model.safetensors", safetensors::serialize(views, None).unwrap());
    let cameras = json!({
        "w": 96, "h": 72, "fl_x": FOCAL[0], "fl_y": FOCAL[1], "cx": PRINCIPAL_POINT[0], "cy": PRINCIPAL_POINT[1],
        "frames": [{"transform_matrix": world_from_camera().transpose().to_cols_array_2d()}],
    });
    sandbox.write("transforms.json", cameras.to_string());
    let [left, top, width, height] = CROP;
    sandbox.json(&format!(
        "render --model model.safetensors --data transforms.json --near {NEAR} --far {FAR} --exact {flags} \
         --crop {left},{top},{width},{height} --tile 13 --outputs depth,normals --raw npy"
    ));
    let [depths, normals] = ["depth", "normals"].map(|name| read_npy(sandbox.path(&format!("out/{name}/0000.npy"))).1);

    let (mut angles, mut depth_errors, mut n_empty) = (Vec::new(), Vec::new(), 0);
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        let (depth, normal) = (depths[y * width + x], glam::Vec3::from_slice(&normals[3 * (y * width + x)..]));
        match hit([left + x, top + y].map(|it| it as f64 + ray_offset)) {
            None if depth == 0.0 => {
                assert_eq!(normal, glam::Vec3::ZERO);
                n_empty += 1;
            }
            // Differences between pixels are first-order at the crop's border, and too coarse near the silhouette.
            Some((true_depth, true_normal, ray))
                if (1..width - 1).contains(&x) && (1..height - 1).contains(&y) && true_normal.dot(-ray) > 0.55 =>
            {
                assert!((normal.length() - 1.0).abs() < 1e-5, "({x}, {y}): {normal}");
                angles.push(true_normal.angle_between(normal.as_dvec3()).to_degrees());
                depth_errors.push((f64::from(depth) - true_depth).abs());
            }
            _ => {}
        }
    }
    assert!(angles.len() > 900 && n_empty > 80, "{} pixels on the shape, {n_empty} beside it", angles.len());
    let [(median, worst), (_, worst_depth)] = [angles, depth_errors].map(|mut errors| {
        errors.sort_by(f64::total_cmp);
        (errors[errors.len() / 2], errors[errors.len() - 1])
    });
    assert!(median < 0.3 && worst < 1.0, "the median error is {median} degrees, and the worst is {worst}");
    // NeRF's samples are 0.001 apart.
    assert!(worst_depth < 1.2e-3, "{worst_depth}");
}

fn nerf_gives_the_normals_of_a_curved_surface(device: &str) {
    let tensors = [
        // NeRF's encoding starts with the position itself.
        ("pts_linears.0.weight", &[1, 9][..], [vec![0.0; 3], wave_weights()].concat()),
        ("pts_linears.0.bias", &[1], vec![-LEVEL]),
        ("output_linear.weight", &[4, 1], vec![0.0, 0.0, 0.0, 1e8]),
        ("output_linear.bias", &[4], vec![0.0; 4]),
    ];
    assert_normals(&tensors, &format!("--samples 2048 --fine-samples 0 --device {device}"), 0.0);
}

fn mip_nerf_gives_the_normals_of_a_curved_surface(device: &str) {
    let tensors = [
        ("positional_encoding.scales", &[1][..], vec![1.0]),
        ("density_net0.0.weight", &[1, 6], wave_weights()),
        ("density_net0.0.bias", &[1], vec![-LEVEL]),
        ("final_density.0.weight", &[1, 1], vec![1e8]),
        ("final_density.0.bias", &[1], vec![0.0]),
        ("final_rgb.0.weight", &[3, 1], vec![0.0; 3]),
        ("final_rgb.0.bias", &[3], vec![0.0; 3]),
    ];
    assert_normals(&tensors, &format!("--samples 256 --density-activation relu --device {device}"), 0.5);
}
