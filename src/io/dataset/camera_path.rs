//! nerfstudio's `camera_path.json` and instant-ngp's `base_cam.json`.

use std::path::Path;

use glam::{DMat3, DMat4, DQuat, DVec3, DVec4};
use serde_json::Value;

use super::normalisation::Similarity;
use super::{Dataset, Volume, check_view_count, json, pose, size_from};
use crate::camera::path::Keyframe;
use crate::error::{Error, Result};
use crate::io::file;
use crate::model::Placement;

/// nerfstudio writes this file into a run's folder. It records how the run moved and scaled the dataset's poses.
const DATAPARSER_FILE: &str = "dataparser_transforms.json";
#[rustfmt::skip]
const KEYS: [&str; 13] = [
    "camera_path", "camera_type", "camera_to_world", "fov", "render_width", "render_height", "fps", "seconds",
    "path", "R", "T", "loop", "duration_seconds",
];

/// A path of at least one camera, in the dataset's world coordinates.
pub(crate) enum CameraPath {
    Frames { frames: Vec<Keyframe>, size: Option<[u32; 2]>, fps: Option<f64> },
    Keyframes { keys: Vec<Keyframe>, is_loop: bool, seconds: Option<f64> },
}

impl CameraPath {
    /// `placement` is given if nerfstudio's paths are known to be in the space of a model that is so placed. `volume` is
    /// the unit cube of instant-ngp's paths, if the model says where that is.
    pub fn read(
        path: &Path,
        dataset: Option<&Dataset>,
        placement: Option<Placement>,
        volume: Option<Volume>,
    ) -> Result<Self> {
        let volume = volume.or(dataset.map(|dataset| dataset.volume)).unwrap_or_default();
        let applied = dataset.and_then(|dataset| dataset.applied_transform).unwrap_or_default();
        let top = json::read_keys(path, |key| KEYS.contains(&key))?;
        let read = match (top.get("camera_path"), top.get("path")) {
            (Some(_), _) => nerfstudio(&top, &file::folder(path).join(DATAPARSER_FILE), applied, placement),
            (_, Some(_)) => instant_ngp(&top, volume),
            _ => Err(Error::input(
                "it has neither `camera_path` nor `path`",
                "give nerfstudio's camera_path.json or instant-ngp's base_cam.json",
            )),
        };
        read.map_err(|error| error.in_file(path))
    }
}

/// Reads a `dataparser_transforms.json`, which places the capture's original coordinates.
pub(crate) fn read_pose_record(path: &Path) -> Result<Placement> {
    let top = json::read_keys(path, |key| matches!(key, "transform" | "scale"))?;
    let in_file = |error: Error| error.in_file(path);
    let rows = json::required(&top, "transform", json::pose_matrix).map_err(in_file)?.transpose();
    let scale = positive(&top, "scale").map_err(in_file)?.unwrap_or(1.0);
    let rigid = [0, 1, 2].map(|row| rows.col(row)).map(|it| [it.x, it.y, it.z, scale * it.w]);
    Ok(Placement::Fixed { scale, rigid })
}

fn cameras(top: &Value, key: &str, read: impl Fn(&Value) -> Result<DMat4>) -> Result<Vec<Keyframe>> {
    let entries = json::required(top, key, json::list)?;
    check_view_count(entries.len() as u64)?;
    if entries.is_empty() {
        return Err(Error::input(format!("its `{key}` is empty"), "add keyframes in the viewer, and export it again"));
    }
    let camera = |entry: &Value| {
        let degrees = json::required(entry, "fov", json::number)?;
        if !(0.01..179.0).contains(&degrees) {
            return Err(Error::input(format!("fov is {degrees}"), "make it between 0 and 179 degrees"));
        }
        Ok(Keyframe { world_from_camera: read(entry)?, field_of_view: Some(degrees.to_radians()) })
    };
    let numbered = entries.iter().enumerate();
    numbered.map(|(index, entry)| camera(entry).map_err(|error| error.at(format_args!("camera {index}")))).collect()
}

fn positive(top: &Value, key: &str) -> Result<Option<f64>> {
    Ok(json::optional(top, key, json::number)?.filter(|&value| value > 0.0))
}

/// The dataparser's transform includes the dataset's `applied` transform, so undoing it needs `applied` put back.
fn nerfstudio(top: &Value, dataparser: &Path, applied: DMat4, placement: Option<Placement>) -> Result<CameraPath> {
    let kind = json::optional(top, "camera_type", json::text)?.unwrap_or("perspective");
    if !kind.eq_ignore_ascii_case("perspective") {
        return Err(Error::input(format!("its camera_type is {kind:.40}"), "export a perspective path"));
    }
    let mut frames = cameras(top, "camera_path", |entry| json::required(entry, "camera_to_world", json::pose_matrix))?;
    let (placement, applied) = match placement {
        None if dataparser.is_file() => (Some(read_pose_record(dataparser)?), applied),
        known => (known, DMat4::IDENTITY),
    };
    if let Some(Similarity { scale, rigid }) = placement.and_then(Similarity::of) {
        for Keyframe { world_from_camera: pose, .. } in &mut frames {
            *pose = rigid.inverse() * *pose;
            pose.w_axis = (pose.w_axis.truncate() / scale).extend(1.0);
            *pose = applied * *pose;
        }
    } else {
        let remedy = format!("if nerfstudio moved the poses, put the run's {DATAPARSER_FILE} beside the path");
        log::info!("the camera path is taken to be in the dataset's coordinates; {remedy}");
    }
    let size = positive(top, "render_width")?.zip(positive(top, "render_height")?);
    let size = size.map(|(width, height)| size_from(width, height)).transpose()?;
    let fps = positive(top, "fps")?.or(positive(top, "seconds")?.map(|seconds| frames.len() as f64 / seconds));
    Ok(CameraPath::Frames { frames, size, fps })
}

fn instant_ngp(top: &Value, volume: Volume) -> Result<CameraPath> {
    // instant-ngp's x, y and z are the dataset's y, z and x. Its cameras have y down, and look along +z.
    let dataset_from_ngp = DMat3::from_cols(DVec3::Y, DVec3::Z, DVec3::X);
    let (centre, half_side) = volume.unit_cube_or_default();
    let keys = cameras(top, "path", |entry| {
        let numbers = |key, count: usize| match json::required(entry, key, json::numbers)? {
            numbers if numbers.len() == count => Ok(numbers),
            _ => Err(Error::input(format!("{key} does not have {count} numbers"), "export the path again")),
        };
        let (rotation, position) = (DVec4::from_slice(&numbers("R", 4)?), DVec3::from_slice(&numbers("T", 3)?));
        let rotation = rotation.try_normalize().ok_or_else(|| Error::input("R is zero", "export the path again"))?;
        let axes = dataset_from_ngp
            * DMat3::from_quat(DQuat::from_vec4(rotation))
            * DMat3::from_diagonal(DVec3::new(1.0, -1.0, -1.0));
        let position = centre + 2.0 * half_side * (dataset_from_ngp * position - 0.5);
        pose::checked(DMat4::from_translation(position) * DMat4::from_mat3(axes))
    })?;
    let is_loop = json::optional(top, "loop", json::flag)?.unwrap_or(false);
    Ok(CameraPath::Keyframes { keys, is_loop, seconds: positive(top, "duration_seconds")? })
}
