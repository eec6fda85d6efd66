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
}
