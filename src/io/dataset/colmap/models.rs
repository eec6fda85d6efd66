//! COLMAP's camera models.

use super::damaged;
use crate::error::Result;
use crate::io::dataset::intrinsics::{Focal, Intrinsics, fisheye_lens, perspective_lens, unsupported_lens};
use crate::io::dataset::pose;
use crate::io::images::check_size;

/// Names and parameters, in order of id. Without parameters: one that `Lens` cannot express.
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
            return Err(damaged(format!(
                "{} takes {} parameters, not {}",
                self.name,
                self.parameters.len(),
                values.len()
            )));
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
            lens: if self.name.ends_with("FISHEYE") { fisheye_lens(k, p)? } else { perspective_lens(k, p)? },
        })
    }
}
