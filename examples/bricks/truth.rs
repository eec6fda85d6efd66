//! Writes the toy's true geometry, which `scripts/bench-geometry.py` measures normals and meshes against.
//!
//! Each file holds little-endian floats, three to a normal or a point.

use std::f32::consts::FRAC_PI_2;
use std::path::Path;
use std::{fs, io};

use glam::Vec3;
use rayon::prelude::*;

use crate::tracer::shapes::Solid;
use crate::tracer::{Camera, GOLDEN_ANGLE, TEST_VIEWS, toy};

/// The surface's points are what this many cameras of this size see, on each half of a sphere.
const N_CAMERAS: u32 = 64;
const SIZE: u32 = 400;

/// The point and the normal that each pixel's centre shows.
fn hits(scene: &Solid, camera: Camera, size: u32) -> Vec<Option<[Vec3; 2]>> {
    let hit = |pixel: u32| {
        let (origin, direction) = camera.ray((pixel % size) as f32 + 0.5, (pixel / size) as f32 + 0.5);
        scene.hit(origin, direction, f32::MAX).map(|hit| [origin + hit.t * direction, hit.normal])
    };
    (0..size * size).into_par_iter().map(hit).collect()
}

/// `size` is that of the test views.
pub fn write(folder: &Path, size: u32) -> io::Result<()> {
    let scene = toy::build();
    let save = |name: &str, vectors: Vec<Vec3>| {
        fs::write(folder.join(name), Vec::from_iter(vectors.iter().flat_map(Vec3::to_array).flat_map(f32::to_le_bytes)))
    };
    let of_tests = (0..TEST_VIEWS.len()).flat_map(|view| hits(&scene, Camera::test(view, size), size));
    save("normals.f32", of_tests.map(|hit| hit.map_or(Vec3::ZERO, |[_, normal]| normal)).collect())?;
    for (name, sign) in [("from-above.f32", 1.0), ("from-below.f32", -1.0)] {
        let elevation = |view: f32| sign * FRAC_PI_2 * (view + 0.5) / N_CAMERAS as f32;
        let camera = |view: u32| Camera::looking_in([GOLDEN_ANGLE * view as f32, elevation(view as f32)], SIZE);
        let all = (0..N_CAMERAS).flat_map(|view| hits(&scene, camera(view), SIZE)).flatten();
        save(name, all.map(|[point, _]| point).collect())?;
    }
    Ok(())
}
