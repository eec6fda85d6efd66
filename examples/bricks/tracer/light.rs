//! Shades glossy plastic under a wide sun and a sky. Every pixel samples the lights in the same directions, so there is
//! no noise and the views agree with each other.

use glam::Vec3;

use super::GOLDEN_ANGLE;
use super::shapes::Solid;

const SUN: Vec3 = Vec3::new(0.48, -0.42, 0.77);
const SUN_RADIUS: f32 = 0.08;
const SUN_COLOUR: Vec3 = Vec3::new(1.0, 0.94, 0.84);
const SKY_COLOUR: Vec3 = Vec3::new(0.5, 0.56, 0.68);
/// The indirect light from a direction in which another surface hides the sky.
const BOUNCE: f32 = 0.13;
const SHININESS: i32 = 60;

/// The linear colour of one of a pixel's samples.
pub fn shade(scene: &Solid, origin: Vec3, direction: Vec3, sample: u32, n_samples: u32) -> Option<Vec3> {
    let hit = scene.hit(origin, direction, f32::MAX)?;
    let (point, normal) = (origin + hit.t * direction + 1e-4 * hit.normal, hit.shading_normal);
    let is_open = |way: Vec3| way.dot(hit.normal) > 0.0 && scene.hit(point, way, f32::MAX).is_none();
    let radius = ((sample as f32 + 0.5) / n_samples as f32).sqrt();
    let on_disc = |axis: Vec3| {
        let ((u, v), (sin, cos)) = (axis.any_orthonormal_pair(), (GOLDEN_ANGLE * sample as f32).sin_cos());
        radius * (cos * u + sin * v)
    };

    let sun = (SUN.normalize() + SUN_RADIUS * on_disc(SUN.normalize())).normalize();
    let sunlight = if is_open(sun) { SUN_COLOUR } else { Vec3::ZERO };
    let sky = on_disc(hit.normal) + (1.0 - radius * radius).sqrt() * hit.normal;
    let skylight = if is_open(sky) { SKY_COLOUR * (0.8 + 0.2 * normal.z) } else { Vec3::splat(BOUNCE) };
    let diffuse = hit.colour * (sunlight * normal.dot(sun).max(0.0) + skylight);
    let highlight = 0.5 * sunlight * normal.dot((sun - direction).normalize()).max(0.0).powi(SHININESS);

    let mirrored = direction.reflect(normal);
    let seen = scene.hit(point, mirrored, f32::MAX).map_or(SKY_COLOUR * (1.0 + mirrored.z), |other| 0.6 * other.colour);
    let fresnel = 0.04 + 0.4 * (1.0 + direction.dot(normal)).clamp(0.0, 1.0).powi(5);
    Some(diffuse.lerp(seen, fresnel) + highlight)
}

/// Rolls off the highlights, and applies a display's gamma.
pub fn to_display(linear: Vec3) -> Vec3 {
    linear.map(|value| (1.1 * value).tanh().powf(1.0 / 2.2))
}
