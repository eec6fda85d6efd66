//! Cameras: poses, lenses, paths, and LLFF's recentring of forward-facing captures.

mod bounds;
mod lens;
mod orbit;
pub(crate) mod path;
pub(crate) mod rig;
mod viewpoint;

use glam::{DMat4, DVec2, DVec3};

pub(crate) use bounds::Bounds;
pub(crate) use lens::Lens;
pub(crate) use orbit::{Orbit, OrbitOptions};
pub(crate) use viewpoint::{FIELDS_OF_VIEW, Viewpoint, field_of_view};

/// A camera in the NeRF convention: x right, y up, looking along -z. Pixel coordinates put the
/// first pixel's centre at (0.5, 0.5).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Camera {
    pub width: u32,
    pub height: u32,
    pub focal: DVec2,
    pub centre: DVec2,
    pub lens: Lens,
    /// The camera-to-world pose, in the units of the dataset's file.
    pub world_from_camera: DMat4,
}

impl Camera {
    pub fn pinhole([width, height]: [u32; 2], focal: f64, world_from_camera: DMat4) -> Self {
        let centre = 0.5 * DVec2::new(width.into(), height.into());
        Self { width, height, focal: DVec2::splat(focal), centre, lens: Lens::Pinhole, world_from_camera }
    }

    /// The camera-space direction through a pixel position, with z = -1.
    pub fn direction(&self, pixel: DVec2) -> DVec3 {
        let point = self.lens.undistort((pixel - self.centre) / self.focal);
        DVec3::new(point.x, -point.y, -1.0)
    }

    /// Changes the image size, keeping the horizontal field of view and the ray through the middle.
    pub fn resized(&self, [width, height]: [u32; 2]) -> Self {
        let (old, new) = (DVec2::new(self.width.into(), self.height.into()), DVec2::new(width.into(), height.into()));
        let scale = new.x / old.x;
        let centre = 0.5 * new + scale * (self.centre - 0.5 * old);
        Self { width, height, focal: scale * self.focal, centre, ..*self }
    }
}

/// How LLFF scales and recentres a capture before mapping it to normalised device coordinates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ForwardFacing {
    /// The rigid transform that is applied after `scale`.
    pub scene_from_scaled: DMat4,
    /// The factor that multiplies the file's camera positions.
    pub scale: f64,
    /// The smallest near bound and the largest far bound of all views, times `scale`.
    pub bounds: [f64; 2],
}

impl ForwardFacing {
    /// The depth that is halfway between the bounds in disparity, in the units of the dataset's file.
    pub fn middle_depth(&self) -> f64 {
        2.0 / (self.bounds[0].recip() + self.bounds[1].recip()) / self.scale
    }

    /// The depth that LLFF's spiral path looks at, in the units of the dataset's file.
    pub fn spiral_depth(&self) -> f64 {
        (0.25 / (0.9 * self.bounds[0]) + 0.75 / (5.0 * self.bounds[1])).recip() / self.scale
    }
}

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Window {
    pub x: u32,
    pub y: u32,
    pub width: u32,
    pub height: u32,
}

impl Window {
    pub fn whole(width: u32, height: u32) -> Self {
        Self { x: 0, y: 0, width, height }
    }

    pub fn n_pixels(&self) -> usize {
        self.width as usize * self.height as usize
    }
}

/// This is how `--crop` and `--inset` take it.
impl std::fmt::Display for Window {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{},{},{},{}", self.x, self.y, self.width, self.height)
    }
}
