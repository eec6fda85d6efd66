//! A float image on the host.

use std::borrow::Cow;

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
        let values = rows.collect::<Vec<_>>().concat();
        Self { width: window.width, height: window.height, channels: self.channels, values }
    }

    /// Reads an image of `size` row by row, and box-averages it so that no side is longer than `max_side`.
    pub fn from_rows(size: [u32; 2], channels: usize, max_side: u32, read: impl Fn(u32, &mut [f32])) -> Self {
        let step = size[0].max(size[1]).div_ceil(max_side);
        let [across, down] = size.map(|side| step.min(side));
        let mut reduced = Self::zeros(size[0] / across, size[1] / down, channels);
        let (mut row, weight) = (vec![0.0; size[0] as usize * channels], 1.0 / (across * down) as f32);
        for y in 0..reduced.height * down {
            read(y, &mut row);
            let start = reduced.index(0, y / down);
            let boxes = row.chunks_exact(channels * across as usize);
            for (sums, pixels) in reduced.values[start..].chunks_mut(channels).zip(boxes) {
                for pixel in pixels.chunks(channels) {
                    sums.iter_mut().zip(pixel).for_each(|(sum, value)| *sum += weight * value);
                }
            }
        }
        reduced
    }

    pub fn reduced(&self, max_side: u32) -> Cow<'_, Self> {
        if self.width.max(self.height) <= max_side {
            return Cow::Borrowed(self);
        }
        let read = |y: u32, row: &mut [f32]| row.copy_from_slice(&self.values_from(0, y)[..row.len()]);
        Cow::Owned(Self::from_rows([self.width, self.height], self.channels, max_side, read))
    }

    fn index(&self, x: u32, y: u32) -> usize {
        (y as usize * self.width as usize + x as usize) * self.channels
    }
}
