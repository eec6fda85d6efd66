//! LPIPS at each pixel.

use crate::error::Result;
use crate::io::images::{Mask, Rows, StoredImage};

/// Each tap's distances are stretched over the image, and a pixel takes their mean over its own area. The five are
/// added. Unlike interpolation, that keeps the mean at any size, so the mean of the map is the score.
pub(super) struct LpipsMap {
    pub size: [u32; 2],
    pub taps: Vec<StoredImage>,
}

impl Rows for LpipsMap {
    fn size(&self) -> [u32; 2] {
        self.size
    }

    fn channels(&self) -> usize {
        1
    }

    fn read(&self, left: u32, y: u32, out: &mut [f32]) -> Result<()> {
        out.fill(0.0);
        for tap in &self.taps {
            let [width, height] = tap.size();
            for (row, row_share) in covering(y, self.size[1], height) {
                let distances = tap.row(row)?;
                for (value, x) in out.iter_mut().zip(left..) {
                    let of_row =
                        covering(x, self.size[0], width).map(|(column, share)| share * distances[column as usize]);
                    *value += row_share * of_row.sum::<f32>();
                }
            }
        }
        Ok(())
    }
}

/// The one or two of a tap's positions that cover a pixel along one axis, each with its share of the pixel.
fn covering(pixel: u32, n_pixels: u32, n_positions: u32) -> impl Iterator<Item = (u32, f32)> {
    // In these units a pixel is `n_positions` long, and a position `n_pixels`.
    let (start, length) = (u64::from(pixel) * u64::from(n_positions), u64::from(n_pixels));
    let (first, inside) = ((start / length) as u32, (length - start % length).min(n_positions.into()));
    let share = inside as f32 / n_positions as f32;
    [(first, share), (first + 1, 1.0 - share)].into_iter().take(1 + usize::from(inside < n_positions.into()))
}

/// The share of a position's area that is inside the mask. Weighing by it gives the mean of the map over the mask.
pub(super) fn share_inside(mask: &Mask, size: [u32; 2], tap_size: [u32; 2], position: [usize; 2]) -> f32 {
    // These are the pixels that the position covers along one axis, each with the length that they share.
    let covered = |axis: usize| {
        let (n_pixels, n_positions) = (u64::from(size[axis]), u64::from(tap_size[axis]));
        let (start, end) = (position[axis] as u64 * n_pixels, (position[axis] as u64 + 1) * n_pixels);
        let shared = move |pixel: u64| end.min((pixel + 1) * n_positions) - start.max(pixel * n_positions);
        (start / n_positions..end.div_ceil(n_positions)).map(move |pixel| (pixel, shared(pixel)))
    };
    let of_row = |row: &[bool]| covered(0).filter(|(x, _)| row[*x as usize]).map(|(_, width)| width).sum::<u64>();
    let area: u64 = covered(1).map(|(y, height)| height * of_row(mask.row(y as u32))).sum();
    (area as f64 / (f64::from(size[0]) * f64::from(size[1]))) as f32
}
