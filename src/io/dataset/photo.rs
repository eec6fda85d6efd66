//! A view's photograph, downscaled to its camera's size.

use std::path::PathBuf;

use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::io::images::{DecodedImage, Orientation, Raster, composite};

#[derive(Clone, Debug)]
pub(crate) struct Photo {
    pub path: PathBuf,
    /// The turn that makes the stored pixels those that the camera describes.
    pub(super) orientation: Orientation,
    /// The size after that turn.
    pub(super) full_size: [u32; 2],
    /// Each square of this many stored pixels a side is averaged into one pixel.
    pub(super) step: u32,
}

impl Photo {
    /// Box-averages straight RGBA and only then composites, as NeRF's and mip-NeRF's own loaders do.
    pub fn load(&self, background: [f32; 3]) -> Result<Raster> {
        let [width, height] = self.full_size.map(|side| side / self.step);
        let values = self.read(|rgba| composite(rgba, background))?.into_flattened();
        Ok(Raster { width, height, channels: 3, values })
    }

    /// Loads the pixels without compositing. Colour is not premultiplied by alpha.
    pub fn load_rgba8(&self) -> Result<Vec<[u8; 4]>> {
        self.read(|rgba| rgba.map(|value| (255.0 * value + 0.5) as u8))
    }

    fn read<T: Default + Clone + Send>(&self, convert: impl Fn([f32; 4]) -> T + Sync) -> Result<Vec<T>> {
        let image = DecodedImage::open(&self.path)?.turned(self.orientation);
        if image.size != self.full_size {
            return Err(Error::input("its size changed during the run", "run again").in_file(&self.path));
        }
        let [width, height] = self.full_size.map(|side| (side / self.step) as usize);
        let mut pixels = vec![T::default(); width * height];
        pixels.par_chunks_mut(width).enumerate().for_each(|(y, row)| {
            let averages = average_row(&image, y as u32, self.step, width);
            row.iter_mut().zip(averages).for_each(|(out, rgba)| *out = convert(rgba));
        });
        Ok(pixels)
    }
}

fn average_row(image: &DecodedImage, y: u32, step: u32, width: usize) -> Vec<[f32; 4]> {
    let mut line = vec![[0.0; 4]; width * step as usize];
    if step == 1 {
        image.rgba_row(y, &mut line);
        return line;
    }
    let mut sums = vec![[0.0f64; 4]; width];
    for stored_y in y * step..(y + 1) * step {
        image.rgba_row(stored_y, &mut line);
        for (sum, pixels) in sums.iter_mut().zip(line.chunks_exact(step as usize)) {
            for pixel in pixels {
                *sum = std::array::from_fn(|c| sum[c] + f64::from(pixel[c]));
            }
        }
    }
    let area = f64::from(step).powi(2);
    sums.into_iter().map(|sum| sum.map(|total| (total / area) as f32)).collect()
}
