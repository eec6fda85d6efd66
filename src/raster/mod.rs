//! Images on the host, and the files that hold them.

mod exr;
mod format;
mod image;
pub(crate) mod npy;
mod png_jpeg;
#[cfg(test)]
mod tests;
mod tiff;
mod write;

pub(crate) use self::format::{IMAGE_EXTENSIONS, check_size, image_size, is_image_path};
pub(crate) use self::image::{Image, composite};
pub(crate) use self::write::{RawFormat, write_png, write_raw};
use crate::camera::Window;

/// Float pixels in C order: `(height, width, channels)`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Raster {
    pub width: u32,
    pub height: u32,
    pub channels: usize,
    pub values: Vec<f32>,
}

impl Raster {
    pub fn zeros(width: u32, height: u32, channels: usize) -> Self {
        Self { width, height, channels, values: vec![0.0; width as usize * height as usize * channels] }
    }

    /// Overwrites the pixels from (`x`, `y`) rightwards.
    pub fn set_row(&mut self, x: u32, y: u32, values: &[f32]) {
        let start = self.index(x, y);
        self.values[start..][..values.len()].copy_from_slice(values);
    }

    /// The pixels from (`x`, `y`) to the end of the image.
    pub fn values_from(&self, x: u32, y: u32) -> &[f32] {
        &self.values[self.index(x, y)..]
    }

    pub fn crop(&self, window: Window) -> Self {
        let rows = (0..window.height)
            .map(|row| &self.values_from(window.x, window.y + row)[..window.width as usize * self.channels]);
        Self {
            width: window.width,
            height: window.height,
            channels: self.channels,
            values: rows.collect::<Vec<_>>().concat(),
        }
    }

    fn index(&self, x: u32, y: u32) -> usize {
        (y as usize * self.width as usize + x as usize) * self.channels
    }
}
