//! A camera's intrinsics as its camera file states them, which may be incomplete.

use super::pose;
use crate::camera::Lens;
use crate::error::{Error, Result};
use crate::io::images::check_size;

/// As a share of the focal length. It moves a point 500 pixels from the centre by half a pixel.
const MAX_SKEW: f64 = 1e-3;

#[derive(Clone, Copy, Debug)]
pub(super) enum Focal {
    Pixels(f64),
    /// The field of view, in radians.
    Angle(f64),
}

impl Focal {
    pub fn checked(self) -> Result<Self> {
        match self {
            Self::Pixels(length) if length < 1e-6 => {
                Err(Error::input(format!("the focal length is {length}"), "give a positive length in pixels"))
            }
            Self::Angle(angle) if !(1e-9..std::f64::consts::PI).contains(&angle) => {
                Err(Error::input(format!("the field of view is {angle} radians"), "give one between 0 and pi"))
            }
            _ => Ok(self),
        }
    }
}

/// Each pair is x then y, in pixels of the stated size.
#[derive(Clone, Copy, Debug)]
pub(super) struct Intrinsics {
    pub size: Option<[u32; 2]>,
    /// At least one is given. A missing one equals the other, in pixels.
    pub focal: [Option<Focal>; 2],
    /// The principal point. It defaults to the middle of the image, at every size.
    pub centre: [Option<f64>; 2],
    pub lens: Lens,
}

impl Intrinsics {
    /// Takes the entries of a camera matrix. Calibration and rounding leave a slight skew, which is dropped.
    pub fn pinhole(focal: [f64; 2], centre: [f64; 2], skew: f64) -> Result<Self> {
        let [fx, fy] = focal.map(|length| Focal::Pixels(pose::finite(length)?).checked());
        let [cx, cy] = centre.map(pose::finite);
        let (fx, fy) = (fx?, fy?);
        if skew.abs() > MAX_SKEW * focal[1] {
            return Err(unsupported_lens(format_args!("a camera with a skew of {skew:.3}")));
        }
        Ok(Self { size: None, focal: [Some(fx), Some(fy)], centre: [Some(cx?), Some(cy?)], lens: Lens::Pinhole })
    }

    /// Scales the intrinsics to an image file of `size`, which is nominally `factor` times smaller than the full image.
    pub fn fitted(self, size: [u32; 2], factor: u32) -> Result<Self> {
        let factor = f64::from(factor);
        let stored = size.map(f64::from);
        let divisors = match self.size.map(|stated| stated.map(f64::from)) {
            Some(stated) if (0..2).any(|i| (stated[i] / factor - stored[i]).abs() >= 1.0) => {
                // Rounding can have moved each side by a pixel; a larger change means a crop or a rotation.
                if (stated[0] * stored[1] - stated[1] * stored[0]).abs() >= stated[0] + stated[1] {
                    return Err(Error::input(
                        format!("it is {} x {}, but its camera is {} x {}", size[0], size[1], stated[0], stated[1]),
                        "use the image that was calibrated, or a copy with the same proportions",
                    ));
                }
                [0, 1].map(|i| stated[i] / stored[i])
            }
            _ => [factor; 2],
        };
        let focal = [0, 1].map(|i| match self.focal[i] {
            Some(Focal::Pixels(length)) => Some(Focal::Pixels(length / divisors[i])),
            other => other,
        });
        let centre = [0, 1].map(|i| self.centre[i].map(|centre| centre / divisors[i]));
        Ok(Self { size: Some(size), focal, centre, lens: self.lens })
    }

    /// Returns `None` if the file gives a field of view and the image size is unknown.
    pub fn focal_pixels(&self) -> Option<[f64; 2]> {
        let [x, y] = [0, 1].map(|i| match self.focal[i]? {
            Focal::Pixels(length) => Some(length),
            Focal::Angle(angle) => Some(0.5 * f64::from(self.size?[i]) / (0.5 * angle).tan()),
        });
        match self.focal {
            [Some(_), Some(_)] => Some([x?, y?]),
            _ => x.or(y).map(|length| [length; 2]),
        }
    }

    pub fn centre_pixels(&self) -> [Option<f64>; 2] {
        [0, 1].map(|i| self.centre[i].or(self.size.map(|size| 0.5 * f64::from(size[i]))))
    }
}

/// Rounds and checks a size, which camera files often write as floats.
pub(super) fn size_from(width: f64, height: f64) -> Result<[u32; 2]> {
    check_size(width.round() as u64, height.round() as u64)
}

/// Builds a lens from `k1..k6` and `p1, p2`. `model` is COLMAP's name for it. Only in its FULL_OPENCV is `k4` a term
/// of a denominator; nerfstudio's converters write it as the coefficient of r^8.
pub(super) fn lens(model: &str, [k1, k2, k3, k4, k5, k6]: [f64; 6], p: [f64; 2]) -> Result<Lens> {
    let k = [k1, k2, k3, k4];
    match model {
        _ if [k5, k6] != [0.0; 2] || (model == "FULL_OPENCV" && k4 != 0.0) => {
            Err(unsupported_lens("a lens with the rational terms k4, k5 or k6"))
        }
        "OPENCV_FISHEYE" | "RADIAL_FISHEYE" | "SIMPLE_RADIAL_FISHEYE" | "FISHEYE" => Ok(Lens::Fisheye { k, p }),
        "OPENCV" | "FULL_OPENCV" | "PINHOLE" | "SIMPLE_PINHOLE" | "RADIAL" | "SIMPLE_RADIAL" | "PERSPECTIVE" => {
            Ok(if (k, p) == ([0.0; 4], [0.0; 2]) { Lens::Pinhole } else { Lens::OpenCv { k, p } })
        }
        _ => Err(unsupported_lens(format_args!("the lens model {model:.40}"))),
    }
}

pub(super) fn unsupported_lens(what: impl std::fmt::Display) -> Error {
    let remedy = "undistort the images, or calibrate with the OPENCV or OPENCV_FISHEYE model";
    Error::input(format!("{what} is not supported"), remedy)
}
