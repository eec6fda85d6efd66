//! A float image on the host.

use crate::error::Result;
use crate::memory::try_zeros;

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

    pub fn try_zeros(width: u32, height: u32, channels: usize) -> Result<Self> {
        Ok(Self { width, height, channels, values: try_zeros(width as usize * height as usize * channels)? })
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

    #[cfg(test)]
    pub fn crop(&self, window: crate::camera::Window) -> Self {
        let rows = (0..window.height)
            .map(|row| &self.values_from(window.x, window.y + row)[..window.width as usize * self.channels]);
        let values = rows.collect::<Vec<_>>().concat();
        Self { width: window.width, height: window.height, channels: self.channels, values }
    }

    fn index(&self, x: u32, y: u32) -> usize {
        (y as usize * self.width as usize + x as usize) * self.channels
    }
}
