//! What COLMAP's text and binary files both describe: cameras and registered images.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::io::dataset::intrinsics::lens;
use crate::io::dataset::{Focal, Intrinsics, pose, unsupported_lens};
use crate::io::images::check_size;

pub(super) type Cameras = HashMap<u32, Intrinsics>;

pub(super) const POSE_FIELDS: [&str; 7] = ["QW", "QX", "QY", "QZ", "TX", "TY", "TZ"];

/// An entry of `images.bin` or `images.txt`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct RegisteredImage {
    pub id: u32,
    /// The world-to-camera transform, as a quaternion (w first) and then a translation.
    pub pose: [f64; 7],
    pub camera: u32,
    pub name: String,
}

/// COLMAP's camera models and their parameters, in order of id. A model that `Lens` cannot express lists none.
const MODELS: [(&str, &[&str]); 11] = [
    ("SIMPLE_PINHOLE", &["f", "cx", "cy"]),
    ("PINHOLE", &["fx", "fy", "cx", "cy"]),
    ("SIMPLE_RADIAL", &["f", "cx", "cy", "k1"]),
    ("RADIAL", &["f", "cx", "cy", "k1", "k2"]),
    ("OPENCV", &["fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"]),
    ("OPENCV_FISHEYE", &["fx", "fy", "cx", "cy", "k1", "k2", "k3", "k4"]),
    ("FULL_OPENCV", &["fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"]),
    ("FOV", &[]),
    ("SIMPLE_RADIAL_FISHEYE", &["f", "cx", "cy", "k1"]),
    ("RADIAL_FISHEYE", &["f", "cx", "cy", "k1", "k2"]),
    ("THIN_PRISM_FISHEYE", &[]),
];

pub(super) struct CameraModel {
    name: &'static str,
    pub parameters: &'static [&'static str],
}

impl CameraModel {
    pub fn named(wanted: &str) -> Result<Self> {
        let model = MODELS.into_iter().find(|&(name, parameters)| name == wanted && !parameters.is_empty());
        let (name, parameters) = model.ok_or_else(|| unsupported_lens(format_args!("the lens model {wanted:.40}")))?;
        Ok(Self { name, parameters })
    }

    pub fn with_id(id: u32) -> Result<Self> {
        let model = MODELS.get(id as usize).ok_or_else(|| unsupported_lens(format_args!("lens model number {id}")))?;
        Self::named(model.0)
    }

    pub fn intrinsics(&self, width: u64, height: u64, values: &[f64]) -> Result<Intrinsics> {
        if values.len() != self.parameters.len() {
            let cause = format!("{} takes {} parameters, not {}", self.name, self.parameters.len(), values.len());
            return Err(damaged(cause));
        }
        let named = || self.parameters.iter().copied().zip(values.iter().copied());
        named().try_for_each(|(name, value)| pose::finite(value).map(drop).map_err(|error| error.at(name)))?;
        let get = |wanted| named().find(|&(name, _)| name == wanted).map(|(_, value)| value);
        let focal = |name| get(name).or(get("f")).map(|length| Focal::Pixels(length).checked()).transpose();
        let k = ["k1", "k2", "k3", "k4", "k5", "k6"].map(|name| get(name).unwrap_or(0.0));
        let p = ["p1", "p2"].map(|name| get(name).unwrap_or(0.0));
        Ok(Intrinsics {
            size: Some(check_size(width, height)?),
            focal: [focal("fx")?, focal("fy")?],
            centre: [get("cx"), get("cy")],
            lens: lens(self.name, k, p)?,
        })
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::input(cause, "copy or export the COLMAP model again")
}
