//! Camera paths: an orbit, LLFF's spiral, and splines through keyframes.

use std::f64::consts::TAU;

use glam::{DMat4, DQuat, DVec3, DVec4};

use super::rig::{self, median, position, quantile};

/// The sine of the steepest angle at which a camera still counts as seeing the scene from one side.
const MAX_SIDE_HEIGHT: f64 = 0.95;
/// Fewer cameras than this are taken for a sample of a capture, and do not limit an orbit.
const MIN_ARC_CAMERAS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Keyframe {
    pub world_from_camera: DMat4,
    /// The vertical field of view in radians, or `None` to keep the dataset's.
    pub field_of_view: Option<f64>,
}

impl From<DMat4> for Keyframe {
    fn from(world_from_camera: DMat4) -> Self {
        Self { world_from_camera, field_of_view: None }
    }
}

fn look_at(from: DVec3, at: DVec3, up: DVec3) -> Keyframe {
    let z = (from - at).normalize_or(DVec3::Z);
    let x = up.cross(z).normalize_or(z.any_orthonormal_vector());
    DMat4::from_cols(x.extend(0.0), z.cross(x).extend(0.0), z.extend(0.0), from.extend(1.0)).into()
}

/// Circles once around the point that `poses` look at, at their median height and distance, starting near the first.
/// If they cover only an arc of that circle, it swings from the arc's middle to both ends and back.
pub(crate) fn orbit(poses: &[DMat4], depth: Option<f64>, n_frames: u32) -> Vec<Keyframe> {
    let (centre, up) = (rig::look_at_point(poses, depth), rig::up(poses));
    let offsets = || poses.iter().map(|pose| position(pose) - centre);
    let distance = median(offsets().map(DVec3::length));
    let height = median(offsets().map(|offset| offset.normalize_or_zero().dot(up)));
    let out = (position(&poses[0]) - centre).reject_from(up).normalize_or(up.any_orthonormal_vector());
    let start = distance * (height * up + (1.0 - height * height).max(0.0).sqrt() * out);
    // A camera that is nearly overhead says nothing about which sides were photographed.
    let from_aside = offsets().filter(|offset| offset.normalize_or_zero().dot(up).abs() < MAX_SIDE_HEIGHT);
    let arc = photographed_arc(from_aside.map(|offset| offset.dot(up.cross(out)).atan2(offset.dot(out))).collect());
    let frame = |frame: u32| {
        let phase = TAU * f64::from(frame) / f64::from(n_frames);
        let azimuth = arc.map_or(phase, |[first, last]| 0.5 * (first + last + (last - first) * phase.sin()));
        look_at(centre + DQuat::from_axis_angle(up, azimuth) * start, centre, up)
    };
    (0..n_frames).map(frame).collect()
}

/// Returns the ends of the longest arc that has no wide gap between cameras, or `None` if that is the whole circle.
fn photographed_arc(mut azimuths: Vec<f64>) -> Option<[f64; 2]> {
    let count = Some(azimuths.len()).filter(|&count| count >= MIN_ARC_CAMERAS)?;
    azimuths.sort_by(f64::total_cmp);
    let at = |index: usize| azimuths[index % count] + TAU * (index / count) as f64;
    let gap_after = |index: usize| at(index + 1) - at(index);
    let wide = (3.0 * median((0..count).map(gap_after))).clamp(TAU / 6.0, TAU / 2.0);
    let mut gaps = Vec::from_iter((0..count).filter(|&index| gap_after(index) >= wide));
    gaps.push(gaps.first()? + count);
    let arcs = gaps.windows(2).map(|pair| [at(pair[0] + 1), at(pair[1])]);
    arcs.max_by(|a, b| (a[1] - a[0]).total_cmp(&(b[1] - b[0])))
}

/// Circles twice around the mean pose, looking `depth` ahead. The radii are the 90th percentile of camera offsets.
pub(crate) fn spiral(poses: &[DMat4], depth: Option<f64>, n_frames: u32) -> Vec<Keyframe> {
    let (middle, up) = (rig::mean(poses, position), rig::mean(poses, |pose| pose.y_axis.truncate()));
    let mean_pose = look_at(middle, middle - rig::mean(poses, |pose| pose.z_axis.truncate()), up).world_from_camera;
    let from_world = mean_pose.inverse();
    let extent =
        |axis: usize| quantile(poses.iter().map(|pose| from_world.transform_point3(position(pose))[axis].abs()), 0.9);
    let radii = DVec3::from_array([0, 1, 2].map(extent));
    let depth = depth.unwrap_or_else(|| rig::look_at_point(poses, None).distance(middle));
    let frame = |frame: u32| {
        let angle = 2.0 * TAU * f64::from(frame) / f64::from(n_frames);
        let offset = radii * DVec3::new(angle.cos(), -angle.sin(), -(0.5 * angle).sin());
        look_at(mean_pose.transform_point3(offset), mean_pose.transform_point3(-depth * DVec3::Z), up)
    };
    (0..n_frames).map(frame).collect()
}

#[derive(Clone, Copy)]
pub(crate) enum Spline {
    /// This spline passes through the keyframes.
    CatmullRom,
    /// instant-ngp's uniform cubic B-spline, which only passes near them.
    Basis,
}

impl Spline {
    fn weights(self, t: f64) -> [f64; 4] {
        let (s, t2, t3) = (1.0 - t, t * t, t * t * t);
        match self {
            Self::CatmullRom => {
                [-t * s * s, 2.0 - 5.0 * t2 + 3.0 * t3, t + 4.0 * t2 - 3.0 * t3, -t2 * s].map(|w| w / 2.0)
            }
            Self::Basis => {
                [s * s * s, 3.0 * t3 - 6.0 * t2 + 4.0, -3.0 * t3 + 3.0 * t2 + 3.0 * t + 1.0, t3].map(|w| w / 6.0)
            }
        }
    }

    /// Samples the spline evenly. `keys` must not be empty.
    pub fn frames(self, keys: &[Keyframe], is_loop: bool, n_frames: u32) -> Vec<Keyframe> {
        let n_keys = keys.len() as i64;
        let key =
            |index: i64| keys[if is_loop { index.rem_euclid(n_keys) } else { index.clamp(0, n_keys - 1) } as usize];
        let rotation = |key: Keyframe| DVec4::from(key.world_from_camera.to_scale_rotation_translation().1);
        let open = i64::from(!is_loop);
        let frame = |frame: u32| {
            let along = f64::from(frame) * (n_keys - open) as f64 / (i64::from(n_frames) - open).max(1) as f64;
            let (mut quaternion, mut translation, mut field_of_view) = (DVec4::ZERO, DVec3::ZERO, Some(0.0));
            let mut previous = DVec4::ZERO;
            for (weight, index) in self.weights(along.fract()).into_iter().zip(along as i64 - 1..) {
                let (key, own) = (key(index), rotation(key(index)));
                // A quaternion and its negative are the same rotation. The nearer one gives the shorter arc.
                previous = if own.dot(previous) < 0.0 { -own } else { own };
                quaternion += weight * previous;
                translation += weight * position(&key.world_from_camera);
                field_of_view = field_of_view.zip(key.field_of_view).map(|(sum, angle)| sum + weight * angle);
            }
            let quaternion = DQuat::from_vec4(quaternion.normalize_or(previous));
            Keyframe { world_from_camera: DMat4::from_rotation_translation(quaternion, translation), field_of_view }
        };
        (0..n_frames).map(frame).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring(centre: DVec3, up: DVec3) -> Vec<DMat4> {
        let (u, v) = up.any_orthonormal_pair();
        let at = |angle: f64| centre + 3.0 * (angle.cos() * u + angle.sin() * v) + 4.0 * up;
        (0..7).map(|view| look_at(at(0.8 * f64::from(view)), centre, up).world_from_camera).collect()
    }

    #[test]
    fn an_orbit_of_a_ring_of_cameras_is_that_ring() {
        let (centre, up) = (DVec3::new(1.0, -2.0, 0.5), DVec3::new(0.6, 0.0, 0.8));
        let frames = orbit(&ring(centre, up), None, 12);
        assert_eq!(frames.len(), 12);
        for frame in frames {
            let seen = frame.world_from_camera.inverse().transform_point3(centre);
            assert!(seen.distance(-5.0 * DVec3::Z) < 0.05, "{seen}");
            assert!(((position(&frame.world_from_camera) - centre).dot(up) - 4.0).abs() < 0.05);
        }
    }

    #[test]
    fn an_orbit_stays_within_the_arc_that_was_photographed() {
        let at = |degrees: f64| 4.0 * DVec3::new(degrees.to_radians().cos(), degrees.to_radians().sin(), 0.3);
        // The arc crosses the angle at which azimuths wrap round, and one stray camera stands behind the wall.
        let degrees = [0.0, 180.0, 130.0, 140.0, 160.0, 170.0, 200.0, 215.0, 230.0];
        let poses = degrees.map(|degrees| look_at(at(degrees), DVec3::ZERO, DVec3::Z).world_from_camera);
        let azimuths = orbit(&poses, None, 12)
            .into_iter()
            .map(|frame| position(&frame.world_from_camera).truncate().to_angle().to_degrees().rem_euclid(360.0));
        let [least, most] = azimuths.fold([360.0_f64, 0.0], |[least, most], it| [least.min(it), most.max(it)]);
        assert!((least - 130.0).abs() < 1.0 && (most - 230.0).abs() < 1.0, "{least} to {most}");
    }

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
    fn a_spiral_stays_among_the_cameras_and_looks_at_its_focus() {
        let poses: Vec<DMat4> =
            (0..9).map(|i| DMat4::from_translation(DVec3::new((i % 3 - 1).into(), (i / 3 - 1).into(), 0.0))).collect();
        let frames = spiral(&poses, Some(6.0), 10);
        assert_eq!(frames.len(), 10);
        for Keyframe { world_from_camera: pose, .. } in frames {
            assert!((position(&pose).length() - 1.0).abs() < 1e-9);
            assert!(pose.inverse().transform_point3(-6.0 * DVec3::Z).truncate().length() < 1e-9);
        }
    }
}
