//! Chooses the windows in which the methods differ most.

use image::RgbImage;

use crate::camera::Window;

const N_INSETS: usize = 2;
/// An inset is a square of this many blocks a side, and the view's shorter side is about `BLOCKS_IN_VIEW` blocks.
const BLOCKS_IN_INSET: u32 = 4;
const BLOCKS_IN_VIEW: u32 = 32;
const MIN_BLOCK_SIDE: u32 = 2;

/// A single method is compared with the photograph. The windows do not overlap.
pub(super) fn where_methods_differ(renders: &[RgbImage], photograph: &RgbImage) -> Vec<Window> {
    let pictures = Vec::from_iter(renders.iter().chain((renders.len() == 1).then_some(photograph)));
    let (width, height) = photograph.dimensions();
    let block = (width.min(height) / BLOCKS_IN_VIEW).max(MIN_BLOCK_SIDE);
    let (columns, rows) = (width / block, height / block);
    let mut sums = vec![0u64; columns as usize * rows as usize];
    let index = |column: u32, row: u32| row as usize * columns as usize + column as usize;
    for (x, y) in positions(columns * block, rows * block) {
        for channel in 0..3 {
            let values = pictures.iter().map(|picture| picture[(x, y)][channel]);
            let spread = values.clone().max().unwrap_or(0) - values.min().unwrap_or(0);
            sums[index(x / block, y / block)] += u64::from(spread).pow(2);
        }
    }

    let corners = positions((columns + 1).saturating_sub(BLOCKS_IN_INSET), (rows + 1).saturating_sub(BLOCKS_IN_INSET));
    let mut corners = Vec::from_iter(corners);
    let sum = |(left, top)| {
        positions(BLOCKS_IN_INSET, BLOCKS_IN_INSET).map(|(x, y)| sums[index(left + x, top + y)]).sum::<u64>()
    };
    corners.sort_by_cached_key(|&corner| std::cmp::Reverse(sum(corner)));
    let (side, mut insets) = (BLOCKS_IN_INSET * block, Vec::<Window>::new());
    for (x, y) in corners.into_iter().map(|(column, row)| (column * block, row * block)) {
        if insets.len() < N_INSETS && insets.iter().all(|other| other.x.abs_diff(x).max(other.y.abs_diff(y)) >= side) {
            insets.push(Window { x, y, width: side, height: side });
        }
    }
    insets
}

fn positions(width: u32, height: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..height).flat_map(move |y| (0..width).map(move |x| (x, y)))
}
