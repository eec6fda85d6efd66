//! Camera paths: LLFF's spiral, and splines through keyframes.

use std::f64::consts::TAU;

use glam::{DMat4, DQuat, DVec3, DVec4};

use super::rig::{self, position, quantile};
use super::{FIELDS_OF_VIEW, OrbitOptions};

/// The length of a path is measured in this many straight pieces between two keyframes.
const N_PIECES: usize = 64;
/// A turn of a radian counts as a move by this share of the scene's distance, so that a camera that only turns takes time too.
const LENGTH_PER_TURN: f64 = 0.25;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Keyframe {
    pub world_from_camera: DMat4,
    /// The vertical field of view in radians, or `None` to keep the dataset's.
    pub field_of_view: Option<f64>,
}

impl Keyframe {
    fn rotation(&self) -> DVec4 {
        self.world_from_camera.to_scale_rotation_translation().1.into()
    }
}

impl From<DMat4> for Keyframe {
    fn from(world_from_camera: DMat4) -> Self {
        Self { world_from_camera, field_of_view: None }
    }
}

pub(super) fn look_at(from: DVec3, at: DVec3, up: DVec3) -> Keyframe {
    let z = (from - at).normalize_or(DVec3::Z);
    let x = up.cross(z).normalize_or(z.any_orthonormal_vector());
    DMat4::from_cols(x.extend(0.0), z.cross(x).extend(0.0), z.extend(0.0), from.extend(1.0)).into()
}

/// Circles twice around the mean pose, looking `depth` ahead. The radii are the 90th percentile of camera offsets.
pub(crate) fn spiral(poses: &[DMat4], depth: Option<f64>, options: &OrbitOptions, n_frames: u32) -> Vec<Keyframe> {
    let middle = rig::mean(poses, position);
    let up = options.up.unwrap_or_else(|| rig::mean(poses, |pose| pose.y_axis.truncate()));
    let mean_pose = look_at(middle, middle - rig::mean(poses, |pose| pose.z_axis.truncate()), up).world_from_camera;
    let from_world = mean_pose.inverse();
    let extent =
        |axis: usize| quantile(poses.iter().map(|pose| from_world.transform_point3(position(pose))[axis].abs()), 0.9);
    let radii = DVec3::from_array([0, 1, 2].map(extent));
    let radii = options.radius.map_or(radii, |radius| radius * radii / radii.max_element().max(1e-30));
    let depth = depth.unwrap_or_else(|| rig::look_at_point(poses, None).distance(middle));
    let focus = options.centre.unwrap_or_else(|| mean_pose.transform_point3(-depth * DVec3::Z));
    let frame = |frame: u32| {
        let angle = 2.0 * TAU * f64::from(frame) / f64::from(n_frames);
        let offset = radii * DVec3::new(angle.cos(), -angle.sin(), -(0.5 * angle).sin());
        look_at(mean_pose.transform_point3(offset), focus, up)
    };
    (0..n_frames).map(frame).collect()
}

#[derive(Clone, Copy)]
pub(crate) enum Spline {
    /// This spline passes through the keyframes, and takes the same time between any two.
    CatmullRom,
    /// This one passes through them at an even speed. It holds the scene's distance, by which turns are weighed against moves.
    Even(f64),
    /// instant-ngp's uniform cubic B-spline, which only passes near them.
    Basis,
}

impl Spline {
    /// Samples the spline. `keys` must not be empty.
    pub fn frames(self, keys: &[Keyframe], is_loop: bool, n_frames: u32) -> Vec<Keyframe> {
        let n_keys = keys.len() as i64;
        let key =
            |index: i64| keys[if is_loop { index.rem_euclid(n_keys) } else { index.clamp(0, n_keys - 1) } as usize];
        let at = |along: f64| self.between([-1, 0, 1, 2].map(|offset| key(along as i64 + offset)), along.fract());
        let (n_legs, n_steps) = (keys.len() - usize::from(!is_loop), (n_frames - u32::from(!is_loop)).max(1));
        // These are the lengths up to the end of each piece.
        let mut lengths = vec![0.0];
        if matches!(self, Self::Even(_)) {
            let ends = |piece: usize| [piece, piece + 1].map(|end| at(end as f64 / N_PIECES as f64));
            (0..n_legs * N_PIECES).for_each(|piece| lengths.push(lengths[piece] + self.length(ends(piece))));
        }
        let total = lengths[lengths.len() - 1];
        let along = |frame: u32| {
            let length = total * (f64::from(frame) / f64::from(n_steps));
            match lengths.partition_point(|&end| end <= length) {
                end if end == lengths.len() => f64::from(frame) * n_legs as f64 / f64::from(n_steps),
                end => (end as f64 - (lengths[end] - length) / (lengths[end] - lengths[end - 1])) / N_PIECES as f64,
            }
        };
        (0..n_frames).map(along).map(at).collect()
    }

    fn length(self, [from, to]: [Keyframe; 2]) -> f64 {
        let Self::Even(distance) = self else { return 1.0 };
        let zoom = from.field_of_view.zip(to.field_of_view).map_or(0.0, |(from, to)| to - from);
        let turn = 2.0 * from.rotation().distance(to.rotation()).min(from.rotation().distance(-to.rotation()));
        let way = position(&from.world_from_camera).distance(position(&to.world_from_camera));
        way.hypot(LENGTH_PER_TURN * distance * turn.hypot(zoom))
    }

    /// The frame that is the share `t` of the way between the middle two of `keys`.
    fn between(self, keys: [Keyframe; 4], t: f64) -> Keyframe {
        let (s, t2, t3) = (1.0 - t, t * t, t * t * t);
        let weights = match self {
            Self::Basis => {
                [s * s * s, 3.0 * t3 - 6.0 * t2 + 4.0, -3.0 * t3 + 3.0 * t2 + 3.0 * t + 1.0, t3].map(|w| w / 6.0)
            }
            _ if t == 0.0 => return keys[1],
            // The tangents shrink with the leg, so that a short leg between two long ones makes no loop.
            Self::CatmullRom | Self::Even(_) => {
                let [before, own, after] = [0, 1, 2].map(|leg| self.length([keys[leg], keys[leg + 1]]).max(1e-30));
                let (start, end) = (t * s * s * own / (before + own), -t2 * s * own / (own + after));
                [-start, 1.0 - 3.0 * t2 + 2.0 * t3 - end, 3.0 * t2 - 2.0 * t3 + start, end]
            }
        };
        let (mut quaternion, mut translation, mut field_of_view) = (DVec4::ZERO, DVec3::ZERO, Some(0.0));
        let mut previous = DVec4::ZERO;
        for (weight, key) in weights.into_iter().zip(keys) {
            // A quaternion and its negative are the same rotation. The nearer one gives the shorter arc.
            previous = if key.rotation().dot(previous) < 0.0 { -key.rotation() } else { key.rotation() };
            quaternion += weight * previous;
            translation += weight * position(&key.world_from_camera);
            field_of_view = field_of_view.zip(key.field_of_view).map(|(sum, angle)| sum + weight * angle);
        }
        let quaternion = DQuat::from_vec4(quaternion.normalize_or(previous));
        let field_of_view =
            field_of_view.map(|angle| angle.clamp(FIELDS_OF_VIEW.start.to_radians(), FIELDS_OF_VIEW.end.to_radians()));
        Keyframe { world_from_camera: DMat4::from_rotation_translation(quaternion, translation), field_of_view }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::camera::orbit::tests::ring;

    #[test]
    fn interpolation_passes_through_every_view() {
        let keys: Vec<Keyframe> = ring(DVec3::ZERO, DVec3::Y).into_iter().map(Keyframe::from).collect();
        let frames = Spline::CatmullRom.frames(&keys, false, 25);
        assert_eq!((keys.len(), frames.len()), (7, 25));
        assert!(
            frames
                .iter()
                .step_by(4)
                .zip(&keys)
                .all(|(a, b)| a.world_from_camera.abs_diff_eq(b.world_from_camera, 1e-9))
        );
        let aim = |frame: &Keyframe| {
            frame.world_from_camera.z_axis.truncate().angle_between(position(&frame.world_from_camera))
        };
        assert!(frames.iter().all(|frame| aim(frame) < 0.05));
    }

    #[test]
    fn an_even_spline_keeps_its_speed_and_its_direction_between_uneven_keyframes() {
        let at = |degrees: f64| 4.0 * DVec3::new(degrees.to_radians().cos(), degrees.to_radians().sin(), 0.3);
        let keys = [0.0, 40.0, 41.0, 41.0, 90.0, 100.0].map(|degrees| look_at(at(degrees), DVec3::ZERO, DVec3::Z));
        let frames = Spline::Even(4.0).frames(&keys, false, 101);
        let places = Vec::from_iter(frames.iter().map(|it| position(&it.world_from_camera)));
        let steps = Vec::from_iter(places.windows(2).map(|pair| pair[0].distance(pair[1])));
        assert!(steps.iter().all(|step| (step / steps[50] - 1.0).abs() < 0.02), "{steps:?}");
        assert!(places.windows(2).all(|pair| pair[0].cross(pair[1]).z > 0.0));
        assert_eq!([0, 100].map(|it| frames[it].world_from_camera), [0, 5].map(|it| keys[it].world_from_camera));
    }

    #[test]
    fn an_even_spline_turns_evenly_on_a_tripod_and_stays_at_a_single_keyframe() {
        let towards = |degrees: f64| DVec3::new(degrees.to_radians().cos(), degrees.to_radians().sin(), 0.0);
        let keys = [0.0, 5.0, 60.0].map(|degrees| look_at(DVec3::ZERO, towards(degrees), DVec3::Z));
        for (frame, degrees) in Spline::Even(4.0).frames(&keys, false, 7).iter().zip((0..).step_by(10)) {
            assert!(rig::forward(&frame.world_from_camera).distance(towards(degrees.into())) < 1e-3);
        }
        for is_loop in [false, true] {
            let frames = Spline::Even(4.0).frames(&keys[1..2], is_loop, 3);
            assert!(frames.iter().all(|it| it.world_from_camera.abs_diff_eq(keys[1].world_from_camera, 1e-12)));
        }
    }

    #[test]
    fn a_spiral_stays_among_the_cameras_and_looks_at_its_focus() {
        let poses: Vec<DMat4> =
            (0..9).map(|i| DMat4::from_translation(DVec3::new((i % 3 - 1).into(), (i / 3 - 1).into(), 0.0))).collect();
        let frames = spiral(&poses, Some(6.0), &OrbitOptions::default(), 10);
        assert_eq!(frames.len(), 10);
        for Keyframe { world_from_camera: pose, .. } in frames {
            assert!((position(&pose).length() - 1.0).abs() < 1e-9);
            assert!(pose.inverse().transform_point3(-6.0 * DVec3::Z).truncate().length() < 1e-9);
        }
    }
}
