//! Works out how nerfstudio turns, centres and scales a set of poses.

use glam::{DMat3, DMat4, DQuat, DVec3, DVec4};

use crate::camera::rig::{outer, position};
use crate::model::{Centre, Normalisation, Orientation, Placement};

/// nerfstudio takes its angles from an f32 cosine, which can be off by a third of this.
const TOLERANCE: f64 = 1e-3;
/// If the cameras' x axes spread less than this root mean square sine, they do not show where vertical is.
const MIN_SPREAD: f64 = 0.17;

/// Positions are multiplied by `scale`, and then moved by `rigid`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Similarity {
    pub scale: f64,
    pub rigid: DMat4,
}

impl From<Similarity> for Placement {
    fn from(Similarity { scale, rigid }: Similarity) -> Self {
        Self::Fixed { scale, rigid: [0, 1, 2].map(|row| rigid.row(row).into()) }
    }
}

impl Similarity {
    pub const IDENTITY: Self = Self { scale: 1.0, rigid: DMat4::IDENTITY };

    pub fn of(placement: Placement) -> Option<Self> {
        let Placement::Fixed { scale, rigid: [x, y, z] } = placement else { return None };
        Some(Self { scale, rigid: DMat4::from_cols_array_2d(&[x, y, z, DVec4::W.into()]).transpose() })
    }

    /// Returns `None` if the poses leave the result undefined, as when all cameras stand at one point.
    pub fn normalising(poses: &[DMat4], by: Normalisation) -> Option<Self> {
        let axes = DMat4::from_mat3(DMat3::from_cols_array_2d(&by.axes).transpose());
        let poses = Vec::from_iter(poses.iter().map(|&pose| axes * pose));
        let middle = poses.iter().map(position).sum::<DVec3>() / poses.len() as f64;
        let centre = match by.centre {
            Centre::Poses => middle,
            Centre::Focus => focus(&poses, middle),
            Centre::None => DVec3::ZERO,
        };
        let up = poses.iter().map(|pose| pose.y_axis.truncate()).sum::<DVec3>().normalize();
        let up = match by.orientation {
            Orientation::Up => up,
            Orientation::Vertical => vertical(&poses, up),
            Orientation::None => DVec3::Z,
        };
        let hinge = Some(up.cross(DVec3::Z)).filter(|it| it.length() > 1e-6).map_or(DVec3::Y, DVec3::normalize);
        let turn = DQuat::from_axis_angle(hinge, up.z.clamp(-1.0, 1.0).acos());
        let rigid = DMat4::from_quat(turn) * DMat4::from_translation(-centre);
        let scale = by.scale / if by.fits_unit_cube { extent(poses.iter().map(|&pose| rigid * pose)) } else { 1.0 };
        let whole = Self { scale, ..Self::IDENTITY }.after(Self { scale: 1.0, rigid: rigid * axes });
        Some(whole).filter(|&it| it.rigid.is_finite() && Placement::from(it).is_valid())
    }

    pub fn apply(self, mut pose: DMat4) -> DMat4 {
        pose.w_axis = (self.scale * position(&pose)).extend(1.0);
        self.rigid * pose
    }

    pub fn after(self, first: Self) -> Self {
        Self { scale: self.scale * first.scale, rigid: self.apply(first.rigid) }
    }

    /// Whether both put these poses in the same places, but for rounding in f32.
    pub fn is_near(self, other: Self, poses: &[DMat4]) -> bool {
        let slack = TOLERANCE * extent(poses.iter().map(|&pose| self.apply(pose)));
        DMat3::from_mat4(self.rigid).abs_diff_eq(DMat3::from_mat4(other.rigid), TOLERANCE)
            && poses.iter().all(|&pose| self.apply(pose).w_axis.abs_diff_eq(other.apply(pose).w_axis, slack))
    }
}

/// The largest coordinate of any camera's position.
pub(super) fn extent(poses: impl Iterator<Item = DMat4>) -> f64 {
    poses.map(|pose| position(&pose).abs().max_element()).fold(0.0, f64::max)
}

/// A camera that has the point behind it is dropped for good, and the point is then found again from the others.
fn focus(poses: &[DMat4], mut point: DVec3) -> DVec3 {
    let (mut facing, mut n_used) = (poses.to_vec(), usize::MAX);
    loop {
        facing.retain(|pose| pose.z_axis.truncate().dot(point - position(pose)) < 0.0);
        if facing.len() < 2 || facing.len() == n_used {
            return point;
        }
        let (mut matrix, mut sum) = (DMat3::ZERO, DVec3::ZERO);
        for pose in &facing {
            let across = DMat3::IDENTITY - outer(pose.z_axis.truncate());
            (matrix, sum) = (matrix + across * across, sum + across * across * position(pose));
        }
        (point, n_used) = (matrix.inverse() * sum, facing.len());
    }
}

fn vertical(poses: &[DMat4], up: DVec3) -> DVec3 {
    let moments = poses.iter().map(|pose| outer(pose.x_axis.truncate())).sum::<DMat3>() / poses.len() as f64;
    let (most, least) = (main_axis(moments), main_axis(DMat3::IDENTITY * trace(moments) - moments));
    let second = trace(moments) - most.dot(moments * most) - least.dot(moments * least);
    if second > MIN_SPREAD * MIN_SPREAD { least * least.dot(up).signum() } else { up.reject_from(most).normalize() }
}

/// The eigenvector of the greatest eigenvalue. Each squaring leaves less of the others in the matrix.
fn main_axis(symmetric: DMat3) -> DVec3 {
    let power = (0..50).fold(symmetric, |power, _| power * power / trace(power * power));
    let columns = [power.x_axis, power.y_axis, power.z_axis];
    columns.into_iter().fold(DVec3::ZERO, |best, it| if it.length() > best.length() { it } else { best }).normalize()
}

fn trace(matrix: DMat3) -> f64 {
    matrix.x_axis.x + matrix.y_axis.y + matrix.z_axis.z
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGET: DVec3 = DVec3::new(1.0, 2.0, 3.0);

    /// Level cameras at these azimuths look down at `TARGET`, in a world whose up is +y.
    fn normalised(azimuths: &[f64], orientation: Orientation, centre: Centre) -> Similarity {
        let aim = |&azimuth: &f64| {
            DMat4::from_translation(TARGET)
                * DMat4::from_rotation_y(azimuth)
                * DMat4::from_rotation_x(-0.5)
                * DMat4::from_translation(4.0 * DVec3::Z)
        };
        let away = DMat4::from_translation(TARGET + DVec3::new(3.0, 0.0, -9.0));
        let poses = Vec::from_iter(azimuths.iter().map(aim).chain((centre == Centre::Focus).then_some(away)));
        let axes = DMat3::IDENTITY.to_cols_array_2d();
        let by = Normalisation { axes, orientation, centre, fits_unit_cube: false, scale: 2.0, is_recorded: false };
        Similarity::normalising(&poses, by).unwrap()
    }

    #[test]
    fn the_focus_is_what_the_cameras_that_face_it_look_at() {
        let placed = normalised(&[0.0, 0.7, 2.0], Orientation::Up, Centre::Focus);
        assert!(position(&placed.apply(DMat4::from_translation(TARGET))).length() < 1e-9);
    }

    #[test]
    fn vertical_is_level_unless_the_cameras_are_nearly_parallel() {
        let tilt = |azimuths, orientation| {
            normalised(azimuths, orientation, Centre::Poses).rigid.y_axis.truncate().angle_between(DVec3::Z)
        };
        assert!(tilt(&[0.0, 0.7, 2.0], Orientation::Vertical) < 1e-6 && tilt(&[0.0, 0.7, 2.0], Orientation::Up) > 0.3);
        assert!((tilt(&[-0.1, 0.0, 0.1], Orientation::Vertical) - 0.5).abs() < 0.01);
    }
}
