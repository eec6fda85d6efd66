//! How raybatch trained a model.

use glam::DMat4;
use serde::{Deserialize, Serialize};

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
