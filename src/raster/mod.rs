//! Images on the host, and the files that hold them.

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
