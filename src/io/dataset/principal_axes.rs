//! multinerf's placement, which turns the cameras' principal axes onto x, y and z and fits them into the unit cube.
//!
//! A run does not save it. The sign of its x axis is whichever LAPACK's `dgeev` gave, so the eigenvectors are found here
//! by the same steps: Householder reflections, and QR iterations with a double shift.

use glam::{DMat3, DMat4, DVec2, DVec3};

use super::normalisation::{Similarity, extent};
use crate::camera::rig::{outer, position};
use crate::model::Placement;
use crate::random::Random;

/// The sign is found again this many times, from moments that differ by about the rounding of a long sum.
const N_TRIALS: usize = 64;
const ROUNDING: f64 = 1e-14;
/// LAPACK needs three or four.
const MAX_ITERATIONS: usize = 100;

/// How far the poses decide the placement.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Doubt {
    None,
    /// Rounding decides whether x and y are negated.
    Sign,
    /// The cameras spread equally along two axes, so rounding decides the axes themselves.
    Axes,
}

/// Returns `None` if all cameras stand at one point.
pub(super) fn place(poses: &[DMat4]) -> Option<(Similarity, Doubt)> {
    let middle = poses.iter().map(position).sum::<DVec3>() / poses.len() as f64;
    let moments: DMat3 = poses.iter().map(|pose| outer(position(pose) - middle)).sum();
    let [x, least] = main_and_least_axes(moments);
    let z =
        if poses.iter().map(|pose| pose.y_axis.truncate()).sum::<DVec3>().dot(least) < 0.0 { -least } else { least };
    let rigid = DMat4::from_mat3(DMat3::from_cols(x, z.cross(x), z).transpose()) * DMat4::from_translation(-middle);
    let scale = extent(poses.iter().map(|&pose| rigid * pose)).recip();
    let placed = Similarity { scale, ..Similarity::IDENTITY }.after(Similarity { scale: 1.0, rigid });

    let (mut random, size) = (Random::new(0), moments.x_axis.x + moments.y_axis.y + moments.z_axis.z);
    let trial = |_| {
        let noise = DMat3::from_cols_slice(&Vec::from_iter(random.signed(9).into_iter().map(f64::from)));
        let [other_x, other_least] = main_and_least_axes(moments + (noise + noise.transpose()) * (ROUNDING * size));
        match other_x.cross(x).length().max(other_least.cross(least).length()) {
            sine if sine > 1e-4 => Doubt::Axes,
            _ if other_x.dot(x) < 0.0 => Doubt::Sign,
            _ => Doubt::None,
        }
    };
    let doubt = (0..N_TRIALS).map(trial).fold(Doubt::None, |most, it| if it > most { it } else { most });
    (placed.rigid.is_finite() && Placement::from(placed).is_valid()).then_some((placed, doubt))
}

/// A symmetric matrix on its way to being diagonal, and the axes in which it has that form.
struct Decomposition {
    matrix: DMat3,
    axes: DMat3,
}

/// The eigenvectors of the greatest eigenvalue and of the least.
fn main_and_least_axes(symmetric: DMat3) -> [DVec3; 2] {
    let mut it = Decomposition { matrix: symmetric, axes: DMat3::IDENTITY };
    it.make_tridiagonal();
    for _ in 0..MAX_ITERATIONS {
        if it.is_split_after(0) || it.is_split_after(1) {
            break;
        }
        let (half_gap, across) = it.block_at(1);
        let shift = it.matrix.z_axis.z - across * across / (half_gap + half_gap.hypot(across).copysign(half_gap));
        let shifted = it.matrix - DMat3::IDENTITY * shift;
        it.reflect(shifted * shifted.x_axis, 0);
        it.make_tridiagonal();
    }
    let first = usize::from(!it.is_split_after(1));
    if !it.is_split_after(first) {
        it.rotate_block_at(first);
    }
    let mut order = [0, 1, 2];
    order.sort_by(|&a, &b| it.matrix.col(a)[a].total_cmp(&it.matrix.col(b)[b]));
    [it.axes.col(order[2]), it.axes.col(order[0])]
}

impl Decomposition {
    fn transform(&mut self, by: DMat3) {
        (self.matrix, self.axes) = (by.transpose() * self.matrix * by, self.axes * by);
    }

    /// Reflects `vector` onto an axis. LAPACK leaves out a reflection that has nothing to remove.
    fn reflect(&mut self, vector: DVec3, axis: usize) {
        if vector.reject_from(DVec3::AXES[axis]) != DVec3::ZERO {
            let normal = vector + vector.length().copysign(vector[axis]) * DVec3::AXES[axis];
            self.transform(DMat3::IDENTITY - outer(normal) * (2.0 / normal.length_squared()));
        }
    }

    fn make_tridiagonal(&mut self) {
        self.reflect(self.matrix.x_axis.with_x(0.0), 1);
    }

    /// Half the difference of the diagonal of the 2 x 2 block that starts at `first`, and the entry below that diagonal.
    fn block_at(&self, first: usize) -> (f64, f64) {
        let (left, right) = (self.matrix.col(first), self.matrix.col(first + 1));
        (0.5 * (left[first] - right[first + 1]), left[first + 1])
    }

    fn is_split_after(&self, axis: usize) -> bool {
        let diagonal = self.matrix.col(axis)[axis].abs() + self.matrix.col(axis + 1)[axis + 1].abs();
        self.block_at(axis).1.abs() <= f64::EPSILON * diagonal
    }

    fn rotate_block_at(&mut self, first: usize) {
        let (half_gap, across) = self.block_at(first);
        let turn = DVec2::new(half_gap + half_gap.hypot(across).copysign(half_gap), across).to_angle();
        self.transform(if first == 0 { DMat3::from_rotation_z(turn) } else { DMat3::from_rotation_x(turn) });
    }
}

#[cfg(test)]
mod tests {
    use glam::DVec4;

    use super::*;
    use crate::io::dataset::read_json;
    use crate::testing::test_file;

    fn poses(positions: impl IntoIterator<Item = DVec3>, up: DVec3) -> Vec<DMat4> {
        positions.into_iter().map(|at| DMat4::from_cols(DVec4::X, up.extend(0.0), DVec4::Z, at.extend(1.0))).collect()
    }

    #[test]
    fn each_placement_is_multinerfs() {
        let tables = read_json(&test_file("tiny/multinerf/tables.json")).unwrap();
        assert_eq!(tables["placements"].as_array().unwrap().len(), 10);
        for case in tables["placements"].as_array().unwrap() {
            let parsed = serde_json::json!([case["positions"], case["mean_up"], case["transform"]]);
            let (positions, up, rows): (Vec<[f64; 3]>, [f64; 3], [[f64; 4]; 3]) =
                serde_json::from_value(parsed).unwrap();
            let poses = poses(positions.into_iter().map(DVec3::from), up.into());
            let placed = place(&poses).unwrap().0;
            for pose in poses {
                let want = DVec3::from(rows.map(|row| DVec4::from(row).dot(pose.w_axis)));
                assert!(position(&placed.apply(pose)).distance(want) < 1e-6, "{case}");
            }
        }
    }

    #[test]
    fn symmetric_cameras_leave_the_placement_in_doubt() {
        let ring = |width: f64, turn: DMat3| {
            let at =
                |step: u32| DVec2::from_angle(f64::from(step) * std::f64::consts::TAU / 12.0) * DVec2::new(width, 1.0);
            place(&poses((0..12).map(|step| turn * at(step).extend(0.0)), DVec3::Z)).unwrap().1
        };
        let askew = DMat3::from_rotation_x(0.3) * DMat3::from_rotation_y(0.5) * DMat3::from_rotation_z(0.2);
        let diagonal = DMat3::from_rotation_z(0.25 * std::f64::consts::PI);
        assert_eq!([ring(2.0, askew), ring(2.0, diagonal), ring(1.0, askew)], [Doubt::None, Doubt::Sign, Doubt::Axes]);
        assert!(place(&poses([DVec3::ONE; 3], DVec3::Z)).is_none());
    }
}
