//! The circle on which a camera goes around a scene.

use std::f64::consts::TAU;

use glam::{DMat4, DQuat, DVec3};

use super::path::{Keyframe, look_at};
use super::rig::{self, median, position, quantile};

/// The sine of the steepest angle at which a camera still counts as seeing the scene from one side.
const MAX_SIDE_HEIGHT: f64 = 0.95;
/// Fewer cameras than this are taken for a sample of a capture, and do not limit an orbit.
const MIN_ARC_CAMERAS: usize = 4;
/// The radius is this quantile of the cameras' distances, because a capture's close-ups show only parts of its subject.
const RADIUS_QUANTILE: f64 = 0.75;
/// What is photographed from one side stands out from the point at which the cameras' axes meet, towards the cameras.
/// So the orbit of an arc looks at a point that is nearer by this share of its radius.
const ARC_LEAD: f64 = 0.15;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Orbit {
    pub centre: DVec3,
    /// The point that the camera looks at, from the centre.
    pub lead: DVec3,
    pub up: DVec3,
    pub radius: f64,
    /// The camera's angle above the level, in radians.
    pub elevation: f64,
    /// The level direction from the centre at which the azimuth is 0.
    pub front: DVec3,
    /// The first and the last azimuth, unless the orbit is a whole circle.
    pub arc: Option<[f64; 2]>,
}

/// What the user has said about an orbit. The rest comes from the cameras.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct OrbitOptions {
    pub centre: Option<DVec3>,
    pub up: Option<DVec3>,
    pub radius: Option<f64>,
    pub elevation: Option<f64>,
}

impl Orbit {
    /// The circle around the point that `poses` look at, at their median height, which starts near the first.
    /// `depth` is how far ahead that point is if the cameras are nearly parallel.
    pub fn of(poses: &[DMat4], depth: Option<f64>, options: &OrbitOptions) -> Self {
        let centre = options.centre.unwrap_or_else(|| rig::look_at_point(poses, depth));
        let up = options.up.map_or_else(|| rig::up(poses), DVec3::normalize);
        let offsets = || poses.iter().map(|pose| position(pose) - centre);
        let height = |offset: DVec3| offset.normalize_or_zero().dot(up).clamp(-1.0, 1.0);
        let front = (position(&poses[0]) - centre).reject_from(up).normalize_or(up.any_orthonormal_vector());
        // A camera that is nearly overhead says nothing about which sides were photographed.
        let from_aside = offsets().filter(|&offset| height(offset).abs() < MAX_SIDE_HEIGHT);
        let arc = photographed_arc(from_aside.map(|it| it.dot(up.cross(front)).atan2(it.dot(front))).collect());
        let usual_radius = quantile(offsets().map(DVec3::length), RADIUS_QUANTILE);
        // The cosine fades the lead out as the arc closes.
        let towards = |[first, last]: [f64; 2]| {
            DQuat::from_axis_angle(up, first.midpoint(last)) * front * (0.25 * (last - first)).cos()
        };
        let lead = arc.filter(|_| options.centre.is_none() && depth.is_none()).map_or(DVec3::ZERO, towards);
        let radius = options.radius.unwrap_or(usual_radius);
        let elevation = options.elevation.unwrap_or_else(|| median(offsets().map(height)).asin());
        Self { centre, lead: ARC_LEAD * radius.min(usual_radius) * lead, up, radius, elevation, front, arc }
    }

    pub fn at(&self, azimuth: f64) -> Keyframe {
        let ((sin, cos), out) = (self.elevation.sin_cos(), DQuat::from_axis_angle(self.up, azimuth) * self.front);
        // The camera's own up stays defined when it looks straight down.
        look_at(
            self.centre + self.radius * (sin * self.up + cos * out),
            self.centre + self.lead,
            cos * self.up - sin * out,
        )
    }

    /// Goes once around the circle, or swings from the middle of the arc to both its ends and back.
    pub fn frames(&self, n_frames: u32) -> Vec<Keyframe> {
        let phases = (0..n_frames).map(|frame| TAU * f64::from(frame) / f64::from(n_frames));
        let swing = |phase: f64, [first, last]: [f64; 2]| 0.5 * (first + last + (last - first) * phase.sin());
        phases.map(|phase| self.at(self.arc.map_or(phase, |arc| swing(phase, arc)))).collect()
    }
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

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    fn orbit(poses: &[DMat4], depth: Option<f64>, n_frames: u32) -> Vec<Keyframe> {
        Orbit::of(poses, depth, &OrbitOptions::default()).frames(n_frames)
    }

    pub fn ring(centre: DVec3, up: DVec3) -> Vec<DMat4> {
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
}
