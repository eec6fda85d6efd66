//! A small analytic ray tracer, and the cameras that photograph its scene.

mod light;
pub mod shapes;
pub mod toy;

use std::error::Error;
use std::fs;
use std::path::Path;

use glam::{Mat4, Vec3};
use rayon::prelude::*;
use serde_json::json;

use self::shapes::Solid;

const FIELD_OF_VIEW: f32 = 0.62;
const DISTANCE: f32 = 4.0;
/// Each pixel is sampled on a grid of this side.
const SUBPIXELS: u32 = 4;
pub const GOLDEN_ANGLE: f32 = 2.399_963;
/// The azimuth and elevation of each test view, in radians.
pub const TEST_VIEWS: [[f32; 2]; 4] = [[-0.85, 0.42], [0.75, 0.55], [2.3, 0.35], [-2.1, 0.8]];

#[derive(Clone, Copy)]
pub struct Camera {
    world_from_camera: Mat4,
    size: u32,
}

impl Camera {
    pub fn test(view: usize, size: u32) -> Self {
        Self::looking_in(TEST_VIEWS[view], size)
    }

    pub fn looking_in([azimuth, elevation]: [f32; 2], size: u32) -> Self {
        let turn = Mat4::from_rotation_z(azimuth + std::f32::consts::FRAC_PI_2);
        let tilt = Mat4::from_rotation_x(std::f32::consts::FRAC_PI_2 - elevation);
        Self { world_from_camera: turn * tilt * Mat4::from_translation(DISTANCE * Vec3::Z), size }
    }

    /// Returns the origin and direction of the ray through a pixel position. A hit's `t` along that ray is its depth.
    pub fn ray(&self, x: f32, y: f32) -> (Vec3, Vec3) {
        let [x, y] = [x, y].map(|at| (2.0 * at / self.size as f32 - 1.0) * (0.5 * FIELD_OF_VIEW).tan());
        (self.world_from_camera.w_axis.truncate(), self.world_from_camera.transform_vector3(Vec3::new(x, -y, -1.0)))
    }

    /// Renders one RGBA pixel. Colour is not premultiplied by alpha.
    fn pixel(&self, scene: &Solid, x: u32, y: u32) -> [u8; 4] {
        let n_samples = SUBPIXELS * SUBPIXELS;
        let colours = (0..n_samples).filter_map(|sample| {
            let [across, down] = [sample % SUBPIXELS, sample / SUBPIXELS].map(|i| (i as f32 + 0.5) / SUBPIXELS as f32);
            let (origin, direction) = self.ray(x as f32 + across, y as f32 + down);
            // The order is shuffled, so that neighbouring samples of a pixel see different parts of the lights.
            light::shade(scene, origin, direction.normalize(), sample * 7 % n_samples, n_samples)
        });
        let (sum, n_hits) = colours.fold((Vec3::ZERO, 0.0_f32), |(sum, n_hits), colour| (sum + colour, n_hits + 1.0));
        let rgba = light::to_display(sum / n_hits.max(1.0)).extend(n_hits / n_samples as f32);
        rgba.to_array().map(|value| (255.0 * value + 0.5) as u8)
    }
}

/// Writes `n_train` views spread over the upper half of a sphere, and four test views.
pub fn write_dataset(folder: &Path, size: u32, n_train: u32) -> Result<(), Box<dyn Error>> {
    let scene = toy::build();
    let spiral = (0..n_train).map(|view| {
        let height = (view as f32 + 0.5) / n_train as f32;
        Camera::looking_in([GOLDEN_ANGLE * view as f32, height.asin()], size)
    });
    let test = (0..TEST_VIEWS.len()).map(|view| Camera::test(view, size));
    for (split, cameras) in [("train", spiral.collect::<Vec<_>>()), ("test", test.collect())] {
        fs::create_dir_all(folder.join(split))?;
        let mut frames = Vec::new();
        for (view, camera) in cameras.iter().enumerate() {
            let pixels: Vec<_> =
                (0..size * size).into_par_iter().map(|i| camera.pixel(&scene, i % size, i / size)).collect();
            let name = format!("{split}/r_{view}");
            image::save_buffer(
                folder.join(format!("{name}.png")),
                pixels.as_flattened(),
                size,
                size,
                image::ColorType::Rgba8,
            )?;
            frames.push(
                json!({"file_path": name, "transform_matrix": camera.world_from_camera.transpose().to_cols_array_2d()}),
            );
        }
        let cameras = json!({"camera_angle_x": FIELD_OF_VIEW, "frames": frames});
        fs::write(folder.join(format!("transforms_{split}.json")), format!("{cameras}\n"))?;
    }
    Ok(())
}
