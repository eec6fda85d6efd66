//! What a model was trained on.

use glam::DMat4;
use serde::{Deserialize, Serialize};

use crate::camera::Camera;

/// How raybatch trained a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Provenance {
    pub steps: u32,
    pub seed: u64,
    pub views: Vec<TrainedView>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrainedView {
    pub name: String,
    /// Names repeat between splits and sizes vary, so a view is known by a hash of its pose.
    pub pose: String,
}

impl TrainedView {
    pub fn pose_of(world_from_camera: &DMat4) -> String {
        blake3::hash(bytemuck::cast_slice(&world_from_camera.as_mat4().to_cols_array())).to_hex()[..16].to_owned()
    }
}

/// A training camera that a checkpoint holds. Its pose is as a dataset gives it, in the world that the model's own
/// [`Placement`](super::Placement) starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TrainingCamera {
    pub size: [u32; 2],
    pub focal: f64,
    /// These are the three rows of the camera-to-world matrix.
    pub pose: [[f64; 4]; 3],
}

impl TrainingCamera {
    /// More cameras than this would say no more about where to look from, and would swell the file's header.
    const MAX_STORED: usize = 1000;

    /// Takes the cameras as pinholes.
    pub fn of_all(cameras: Vec<Camera>) -> Vec<Self> {
        let of = |camera: &Camera| {
            let [x, y, z, _] = camera.world_from_camera.transpose().to_cols_array_2d();
            Self { size: [camera.width, camera.height], focal: camera.focal.x, pose: [x, y, z] }
        };
        cameras.iter().step_by(cameras.len().div_ceil(Self::MAX_STORED).max(1)).map(of).filter(Self::is_valid).collect()
    }

    pub fn world_from_camera(&self) -> DMat4 {
        let [x, y, z] = self.pose;
        DMat4::from_cols_array_2d(&[x, y, z, [0.0, 0.0, 0.0, 1.0]]).transpose()
    }

    pub fn camera(&self) -> Camera {
        Camera::pinhole(self.size, self.focal, self.world_from_camera())
    }

    pub fn is_valid(&self) -> bool {
        let pose = self.world_from_camera();
        let is_sized = !self.size.contains(&0) && (1e-3..1e9).contains(&self.focal);
        is_sized && pose.as_mat4().is_finite() && pose.determinant().abs() > 1e-12
    }

    /// Whether a dataset's view has this pose, to within the rounding of the checkpoint's f32.
    pub fn is_at(&self, world_from_camera: &DMat4) -> bool {
        self.world_from_camera().abs_diff_eq(*world_from_camera, 1e-5 * world_from_camera.w_axis.length())
    }
}
