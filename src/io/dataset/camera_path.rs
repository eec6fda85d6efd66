//! Camera paths: our viewer's, nerfstudio's `camera_path.json` and instant-ngp's `base_cam.json`.

use std::path::Path;

use glam::{DMat3, DMat4, DQuat, DVec3, DVec4};
use serde_json::Value;

use super::normalisation::Similarity;
use super::{Dataset, Volume, check_view_count, json, pose, size_from};
use crate::camera::path::Keyframe;
use crate::camera::{Viewpoint, field_of_view};
use crate::error::{Error, Result};
use crate::io::file;
use crate::model::Placement;

/// nerfstudio writes this file into a run's folder. It records how the run moved and scaled the dataset's poses.
const DATAPARSER_FILE: &str = "dataparser_transforms.json";
#[rustfmt::skip]
const KEYS: [&str; 19] = [
    "camera_path", "camera_type", "camera_to_world", "fov", "render_width", "render_height", "fps", "seconds",
    "path", "R", "T", "loop", "duration_seconds", "format", "size", "viewpoints", "position", "direction", "up",
];
/// The version of our viewer's paths.
const FORMAT: f64 = 1.0;

/// A path of at least one camera, in the dataset's world coordinates.
pub(crate) enum CameraPath {
    Frames {
        frames: Vec<Keyframe>,
        size: Option<[u32; 2]>,
        fps: Option<f64>,
    },
    /// A path that does not pass through its keyframes is instant-ngp's B-spline.
    Keyframes {
        keys: Vec<Keyframe>,
        passes_through: bool,
        size: Option<[u32; 2]>,
        is_loop: bool,
        seconds: Option<f64>,
    },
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
            _ if top.get("viewpoints").is_some() => of_viewer(&top),
            _ => Err(Error::input(
                "it has neither `viewpoints`, `camera_path` nor `path`",
                "give a path that `raybatch view` saved, nerfstudio's camera_path.json or instant-ngp's base_cam.json",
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
    let camera = |entry: &Value| -> Result<Keyframe> {
        let angle = field_of_view(json::required(entry, "fov", json::number)?)?;
        Ok(Keyframe { world_from_camera: read(entry)?, field_of_view: Some(angle) })
    };
    let numbered = entries.iter().enumerate();
    numbered.map(|(index, entry)| camera(entry).map_err(|error| error.at(format_args!("camera {index}")))).collect()
}

fn positive(top: &Value, key: &str) -> Result<Option<f64>> {
    Ok(json::optional(top, key, json::number)?.filter(|&value| value > 0.0))
}

fn numbers<const N: usize>(object: &Value, key: &str) -> Result<[f64; N]> {
    let wrong = |_: Vec<f64>| Error::input(format!("{key} does not have {N} numbers"), "export the path again");
    <[f64; N]>::try_from(json::required(object, key, json::numbers)?).map_err(wrong)
}

fn is_loop(top: &Value) -> Result<bool> {
    Ok(json::optional(top, "loop", json::flag)?.unwrap_or(false))
}

fn of_viewer(top: &Value) -> Result<CameraPath> {
    let format = json::required(top, "format", json::number)?;
    if format != FORMAT {
        return Err(Error::input(
            format!("its format is {format}, and this version reads {FORMAT}"),
            "update raybatch",
        ));
    }
    let keys = cameras(top, "viewpoints", |entry| {
        let [position, direction, up] = ["position", "direction", "up"].map(|key| numbers(entry, key));
        let fov = json::required(entry, "fov", json::number)?;
        Ok(Viewpoint { position: position?, direction: direction?, up: up?, fov }.keyframe()?.world_from_camera)
    })?;
    let size = top.get("size").map(|_| numbers(top, "size").and_then(|[width, height]| size_from(width, height)));
    let (size, is_loop, seconds) = (size.transpose()?, is_loop(top)?, json::optional(top, "seconds", json::number)?);
    if let Some(seconds) = seconds.filter(|&seconds| seconds <= 0.0) {
        return Err(Error::input(format!("it lasts {seconds} seconds"), "give `seconds` a positive number"));
    }
    Ok(CameraPath::Keyframes { keys, passes_through: true, size, is_loop, seconds })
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
        let (rotation, position) = (DVec4::from(numbers::<4>(entry, "R")?), DVec3::from(numbers::<3>(entry, "T")?));
        let rotation = rotation.try_normalize().ok_or_else(|| Error::input("R is zero", "export the path again"))?;
        let axes = dataset_from_ngp
            * DMat3::from_quat(DQuat::from_vec4(rotation))
            * DMat3::from_diagonal(DVec3::new(1.0, -1.0, -1.0));
        let position = centre + 2.0 * half_side * (dataset_from_ngp * position - 0.5);
        pose::checked(DMat4::from_translation(position) * DMat4::from_mat3(axes))
    })?;
    let (is_loop, seconds) = (is_loop(top)?, positive(top, "duration_seconds")?);
    Ok(CameraPath::Keyframes { keys, passes_through: false, size: None, is_loop, seconds })
}
