//! Pixels that are read a row at a time, so that no step needs a whole image in memory.

use std::sync::Arc;

use super::Raster;
use crate::error::Result;

pub(crate) trait Rows: Send + Sync {
    fn size(&self) -> [u32; 2];

    fn channels(&self) -> usize;

    /// Fills `out` with the interleaved pixels from (`x`, `y`) rightwards.
    fn read(&self, x: u32, y: u32, out: &mut [f32]) -> Result<()>;

    /// Returns `width` pixels from (`x`, `y`) rightwards.
    fn span(&self, x: u32, y: u32, width: usize) -> Result<Vec<f32>> {
        let mut values = vec![0.0; width * self.channels()];
        self.read(x, y, &mut values).map(|()| values)
    }

    fn row(&self, y: u32) -> Result<Vec<f32>> {
        self.span(0, y, self.size()[0] as usize)
    }

    /// Box-averages the image so that no side is longer than `max_side`.
    fn reduced(&self, max_side: u32) -> Result<Raster> {
        let (size, channels) = (self.size(), self.channels());
        let step = size[0].max(size[1]).div_ceil(max_side);
        let [across, down] = size.map(|side| step.min(side));
        let mut reduced = Raster::zeros(size[0] / across, size[1] / down, channels);
        let (weight, row_length) = (1.0 / (across * down) as f32, reduced.width as usize * channels);
        for y in 0..reduced.height * down {
            let (row, sums) = (self.row(y)?, &mut reduced.values[(y / down) as usize * row_length..]);
            for (sums, pixels) in sums.chunks_mut(channels).zip(row.chunks_exact(channels * across as usize)) {
                for pixel in pixels.chunks(channels) {
                    sums.iter_mut().zip(pixel).for_each(|(sum, value)| *sum += weight * value);
                }
            }
        }
        Ok(reduced)
    }

    fn to_raster(&self) -> Result<Raster> {
        let ([width, height], channels) = (self.size(), self.channels());
        let mut raster = Raster::try_zeros(width, height, channels)?;
        let mut rows = raster.values.chunks_mut(width as usize * channels).zip(0..);
        rows.try_for_each(|(row, y)| self.read(0, y, row)).map(|()| raster)
    }

    /// The BLAKE3 hash of the values, which does not depend on the format that they were read from.
    fn hash(&self) -> Result<String> {
        let mut hasher = blake3::Hasher::new();
        for y in 0..self.size()[1] {
            hasher.update(bytemuck::cast_slice(&self.row(y)?));
        }
        Ok(hasher.finalize().to_hex().to_string())
    }
}

impl Rows for Raster {
    fn size(&self) -> [u32; 2] {
        [self.width, self.height]
    }

    fn channels(&self) -> usize {
        self.channels
    }

    fn read(&self, x: u32, y: u32, out: &mut [f32]) -> Result<()> {
        out.copy_from_slice(&self.values_from(x, y)[..out.len()]);
        Ok(())
    }
}

/// An image whose pixels are computed each time that they are read. `read` does what [`Rows::read`] does.
pub(crate) fn computed<'a>(
    size: [u32; 2],
    channels: usize,
    read: impl Fn(u32, u32, &mut [f32]) -> Result<()> + Send + Sync + 'a,
) -> Arc<dyn Rows + 'a> {
    Arc::new(Computed { size, channels, read })
}

struct Computed<F> {
    size: [u32; 2],
    channels: usize,
    read: F,
}

impl<F: Fn(u32, u32, &mut [f32]) -> Result<()> + Send + Sync> Rows for Computed<F> {
    fn size(&self) -> [u32; 2] {
        self.size
    }

    fn channels(&self) -> usize {
        self.channels
    }

    fn read(&self, x: u32, y: u32, out: &mut [f32]) -> Result<()> {
        (self.read)(x, y, out)
    }
}
