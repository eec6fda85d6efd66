//! The training cameras that a snapshot holds.

use glam::{DMat4, DVec3};
use serde::Deserialize;
use serde_json::Value;

use crate::model::TrainingCamera;

/// The cameras are not needed for rendering a dataset, so one that cannot be read is left out.
#[derive(Deserialize)]
pub(super) struct Cameras {
    #[serde(default)]
    xforms: Vec<Value>,
    #[serde(default)]
    metadata: Vec<Value>,
}

#[derive(Deserialize)]
struct Metadata {
    resolution: [u32; 2],
    focal_length: [f64; 2],
}

impl Cameras {
    /// Undoes the program's scale, offset and cycle of axes. Its cameras have y down, and look along +z.
    pub fn in_dataset(&self, (scale, offset): (f64, [f64; 3])) -> Vec<TrainingCamera> {
        let camera = |(xform, metadata): (&Value, &Value)| {
            let [y, z, x] = <[[f64; 4]; 3]>::deserialize(xform.get("start").unwrap_or(xform)).ok()?;
            let Metadata { resolution: size, focal_length: [focal, _] } = Metadata::deserialize(metadata).ok()?;
            let mut pose = DMat4::from_cols_array_2d(&[x, y, z, [0.0, 0.0, 0.0, 1.0]]).transpose();
            pose.w_axis = ((pose.w_axis.truncate() - DVec3::from(offset)) / scale).extend(1.0);
            let [x, y, z, _] = (pose * DMat4::from_scale(DVec3::new(1.0, -1.0, -1.0))).transpose().to_cols_array_2d();
            Some(TrainingCamera { size, focal, pose: [x, y, z] }).filter(TrainingCamera::is_valid)
        };
        self.xforms.iter().zip(&self.metadata).filter_map(camera).collect()
    }
}
