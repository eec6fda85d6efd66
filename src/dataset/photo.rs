//! A view's photograph, brought to its camera's size.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::raster::{Image, Raster, composite};

#[derive(Clone, Debug)]
pub(crate) struct Photo {
    pub(super) path: PathBuf,
    stored_size: [u32; 2],
    /// The side of the box of stored pixels that becomes one pixel.
    step: u32,
}

impl Photo {
    pub(super) fn new(path: &Path, stored_size: [u32; 2], step: u32) -> Self {
        Self { path: path.to_owned(), stored_size, step }
    }

    /// Box-averages straight RGBA and only then composites, in the order of the reference programs.
    pub fn load(&self, background: [f32; 3]) -> Result<Raster> {
        let image = Image::open(&self.path)?;
        if [image.width(), image.height()] != self.stored_size {
            return Err(Error::input("its size changed during the run", "run again").in_file(&self.path));
        }
        let mut raster = Raster::zeros(image.width() / self.step, image.height() / self.step, 3);
        let rows = raster.values.par_chunks_mut(3 * raster.width as usize);
        rows.enumerate().for_each(|(y, row)| match self.step {
            1 => image.rgb_row(0, y as u32, background, row),
            step => average_row(&image, y as u32, step, background, row.as_chunks_mut().0),
        });
        Ok(raster)
    }
}

fn average_row(image: &Image, y: u32, step: u32, background: [f32; 3], out: &mut [[f32; 3]]) {
    let mut line = vec![[0.0; 4]; out.len() * step as usize];
    let mut sums = vec![[0.0f64; 4]; out.len()];
    for stored_y in y * step..(y + 1) * step {
        image.rgba_row(stored_y, &mut line);
        for (sum, pixels) in sums.iter_mut().zip(line.chunks_exact(step as usize)) {
            for pixel in pixels {
                *sum = std::array::from_fn(|c| sum[c] + f64::from(pixel[c]));
            }
        }
    }
    let area = f64::from(step).powi(2);
    for (out, sum) in out.iter_mut().zip(sums) {
        *out = composite(sum.map(|total| (total / area) as f32), background);
    }
}
