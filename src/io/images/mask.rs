//! The pixels of an image that are scored or trained on.

use std::ops::Range;
use std::sync::Arc;

use super::{DecodedImage, Rows, computed};
use crate::camera::Window;
use crate::error::Result;
use crate::memory::try_zeros;

/// The values of a mask that is no brighter than this are taken to be the numbers of labels.
const MAX_LABEL_NUMBER: f32 = 64.0 / 255.0;

pub(crate) struct Mask {
    pub width: usize,
    /// Whether each pixel is inside the mask, row by row.
    pub is_inside: Vec<bool>,
}

impl Mask {
    /// Stretches the mask over a photograph of `size`, reduces that by `step`, and takes `window` of the result. A pixel
    /// is inside if at least half of the mask's pixels that it covers are.
    pub fn fitted(&self, size: [u32; 2], step: u32, window: Window) -> Result<Self> {
        let own_size = [self.width, self.is_inside.len() / self.width];
        let covered = |axis: usize, position: u32| -> Range<usize> {
            let [start, end] = [position, position + 1]
                .map(|edge| (u64::from(edge * step) * own_size[axis] as u64 / u64::from(size[axis])) as usize);
            start..end.max(start + 1)
        };
        let columns = Vec::from_iter((window.x..window.x + window.width).map(|x| covered(0, x)));
        let mut is_inside = try_zeros(window.n_pixels())?;
        for (row, y) in is_inside.chunks_mut(columns.len()).zip(window.y..) {
            let rows = covered(1, y);
            for (is_inside, columns) in row.iter_mut().zip(&columns) {
                let pixels = rows.clone().flat_map(|y| &self.row(y as u32)[columns.clone()]);
                *is_inside = 2 * pixels.filter(|&&is_inside| is_inside).count() >= rows.len() * columns.len();
            }
        }
        Ok(Self { width: columns.len(), is_inside })
    }

    /// An image is read by its alpha if that leaves a pixel out, and otherwise by its brightest channel. The threshold is
    /// half of the greatest value, which suits soft edges and JPEG's noise. But every label other than 0 is inside.
    pub fn thresholded(image: &DecodedImage) -> Result<Self> {
        let mut row = vec![[0.0; 2]; image.size[0] as usize];
        let (mut least_alpha, mut greatest_alpha, mut brightest) = (f32::INFINITY, 0.0f32, 0.0f32);
        for y in 0..image.size[1] {
            image.read_row(0, y, &mut row, |rgba| [rgba[3], brightness(rgba)]);
            for &[alpha, brightness] in &row {
                (least_alpha, greatest_alpha) = (least_alpha.min(alpha), greatest_alpha.max(alpha));
                brightest = brightest.max(brightness);
            }
        }
        if least_alpha <= 0.5 * greatest_alpha {
            return Self::of_pixels(image, |[.., alpha]| alpha > 0.5 * greatest_alpha);
        }
        let threshold = if holds_labels(image, brightest) { 0.0 } else { 0.5 * brightest };
        Self::of_pixels(image, |rgba| brightness(rgba) > threshold)
    }

    /// Takes the pixels whose RGBA passes the `test`.
    pub fn of_pixels(image: &DecodedImage, test: impl Fn([f32; 4]) -> bool) -> Result<Self> {
        let [width, height] = image.size.map(|side| side as usize);
        let mut is_inside = try_zeros(width * height)?;
        is_inside.chunks_mut(width).zip(0..).for_each(|(row, y)| image.read_row(0, y, row, &test));
        Ok(Self { width, is_inside })
    }

    pub fn row(&self, y: u32) -> &[bool] {
        &self.is_inside[y as usize * self.width..][..self.width]
    }

    pub fn n_inside(&self) -> usize {
        self.is_inside.iter().filter(|&&is_inside| is_inside).count()
    }

    /// Makes an RGB image black outside the mask.
    pub fn apply<'a>(self: &Arc<Self>, image: Arc<dyn Rows + 'a>) -> Arc<dyn Rows + 'a> {
        self.clone().fill_outside(image, [0.0; 3])
    }

    pub fn fill_outside<'a>(self: Arc<Self>, image: Arc<dyn Rows + 'a>, colour: [f32; 3]) -> Arc<dyn Rows + 'a> {
        computed(image.size(), 3, move |x, y, out| {
            image.read(x, y, out)?;
            let pixels = out.chunks_mut(3).zip(&self.row(y)[x as usize..]);
            pixels.filter(|(_, is_inside)| !**is_inside).for_each(|(pixel, _)| pixel.copy_from_slice(&colour));
            Ok(())
        })
    }
}

fn brightness([red, green, blue, _]: [f32; 4]) -> f32 {
    red.max(green).max(blue)
}

/// Labels are whole numbers that are either small, or include 0 and fill regions. The values of a soft edge do not.
fn holds_labels(image: &DecodedImage, greatest: f32) -> bool {
    let (mut row, mut above) = (vec![0.0; image.size[0] as usize], Vec::new());
    // For each 16-bit level that occurs, this holds whether it fills a square of four pixels somewhere.
    let mut fills_square = vec![None; 1 << 16];
    for y in 0..image.size[1] {
        image.read_row(0, y, &mut row, |rgba| brightness(rgba) * f32::from(u16::MAX));
        let level = |level: &f32| ((level - level.round()).abs() < 0.02).then_some(usize::from(level.round() as u16));
        let Some(levels) = row.iter().map(level).collect::<Option<Vec<_>>>() else { return false };
        for (x, &level) in levels.iter().enumerate() {
            let is_square = x > 0 && y > 0 && [levels[x - 1], above[x - 1], above[x]] == [level; 3];
            *fills_square[level].get_or_insert(false) |= is_square;
        }
        above = levels;
    }
    let count = |fills: bool| fills_square.iter().filter(|it| **it == Some(fills)).count();
    greatest <= MAX_LABEL_NUMBER || (fills_square[0].is_some() && count(true) >= 3 * count(false))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inside(pixels: &[[f32; 4]], size: [u32; 2], step: u32, window: Window) -> Vec<bool> {
        let image = DecodedImage::of_rgba([4, pixels.len() as u32 / 4], pixels.to_vec()).unwrap();
        Mask::thresholded(&image).unwrap().fitted(size, step, window).unwrap().is_inside
    }

    #[test]
    fn a_mask_is_read_by_its_alpha_or_by_its_own_greatest_value() {
        let read = |pixels: [[f32; 4]; 4]| inside(&pixels, [4, 1], 1, Window::whole(4, 1));
        assert_eq!(read([0.0, 0.004, 0.001, 0.003].map(|it| [0.0, it, 0.0, 1.0])), [false, true, false, true]);
        assert_eq!(read([0.0, 1.0, 0.4, 0.6].map(|it| [1.0 - it, 0.0, 0.0, it])), [false, true, false, true]);
        assert_eq!(read([[0.0, 0.0, 0.0, 1.0]; 4]), [false; 4]);
    }

    #[test]
    fn every_label_is_inside_but_a_soft_edge_is_cut_at_its_middle() {
        let read = |rows: &[[u8; 4]]| {
            let grey = |&level: &u8| [level, level, level, 255].map(|it| f32::from(it) / 255.0);
            let pixels = Vec::from_iter(rows.as_flattened().iter().map(grey));
            let height = rows.len() as u32;
            inside(&pixels, [4, height], 1, Window::whole(4, height))
        };
        assert_eq!(read(&[[0, 1, 2, 7]]), [false, true, true, true]);
        let regions = [[0, 0, 85, 85], [0, 0, 85, 85], [1, 1, 255, 255], [1, 1, 255, 255]];
        assert_eq!(read(&regions), Vec::from_iter(regions.as_flattened().iter().map(|&level| level > 0)));
        assert_eq!(read(&[[0, 85, 170, 255]; 2]), [false, false, true, true].repeat(2));
        assert_eq!(read(&[[10, 10, 245, 245]; 2]), [false, false, true, true].repeat(2));
    }

    #[test]
    fn a_mask_follows_its_photograph_through_any_size_and_crop() {
        let pixels = [1.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0].map(|it| [it, it, it, 1.0]);
        assert_eq!(inside(&pixels, [4, 2], 2, Window::whole(2, 1)), [true, false]);
        assert_eq!(inside(&pixels, [2, 1], 1, Window::whole(2, 1)), [true, false]);
        assert_eq!(inside(&pixels, [8, 4], 1, Window { x: 5, y: 1, width: 2, height: 2 }), [false, false, false, true]);
    }
}
