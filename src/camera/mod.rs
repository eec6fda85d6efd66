//! Poses, lenses and the space that a field lives in.

mod lens;

use glam::{DMat4, DVec2, DVec3};

pub(crate) use lens::Lens;

/// A camera in the NeRF convention: x right, y up, looking along -z. Pixel coordinates put the
/// first pixel's centre at (0.5, 0.5).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Camera {
    pub width: u32,
    pub height: u32,
    pub focal: DVec2,
    pub centre: DVec2,
    pub lens: Lens,
    /// In the units of the dataset's file.
    pub world_from_camera: DMat4,
}

impl Camera {
    /// The camera-space direction through a pixel position, with z = -1.
    pub fn direction(&self, pixel: DVec2) -> DVec3 {
        let point = self.lens.undistort((pixel - self.centre) / self.focal);
        DVec3::new(point.x, -point.y, -1.0)
    }
}

/// How LLFF moves a capture before mapping it to normalised device coordinates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ForwardFacing {
    /// Rigid; applied after `scale`.
    pub scene_from_scaled: DMat4,
    /// Multiplies the file's camera positions.
    pub scale: f64,
    /// The least near and the greatest far bound of all views, scaled.
    pub bounds: [f64; 2],
}

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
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
