//! Chooses the window that holds the subject, and those in which the methods differ most.

use glam::UVec2;
use image::RgbImage;

use crate::camera::Window;

const N_INSETS: usize = 2;
/// An inset is a square of this many blocks a side, and the crop's shorter side is about `BLOCKS_IN_VIEW` blocks.
const BLOCKS_IN_INSET: u32 = 4;
const BLOCKS_IN_VIEW: u32 = 24;
const MIN_BLOCK_SIDE: u32 = 2;

/// A pixel shows the subject if a channel is more than this many levels from the background's.
const BACKGROUND_LEVELS: u8 = 8;
/// The crop is wider than the subject by this share on each side.
const MARGIN: f64 = 0.03;

/// The window around all that is not the background, which is the colour of the first pixel, and around `insets`. It is
/// square as far as the picture allows. A photograph of a real scene is kept whole.
pub(super) fn around_subject(photograph: &RgbImage, insets: &[Window]) -> Window {
    let (background, (width, height)) = (photograph[(0, 0)].0, photograph.dimensions());
    let is_subject = |&(x, y): &(u32, u32)| {
        photograph[(x, y)].0.iter().zip(background).any(|(a, b)| a.abs_diff(b) > BACKGROUND_LEVELS)
    };
    let mut subject = positions(width, height).filter(is_subject).peekable();
    if subject.peek().is_none() {
        return Window::whole(width, height);
    }
    let corners = insets.iter().flat_map(|it| [(it.x, it.y), (it.x + it.width - 1, it.y + it.height - 1)]);
    let (low, high) = subject
        .chain(corners)
        .map(UVec2::from)
        .fold((UVec2::MAX, UVec2::ZERO), |(low, high), it| (low.min(it), high.max(it + 1)));
    let side = (f64::from((high - low).max_element()) * (1.0 + 2.0 * MARGIN)).ceil() as u32;
    let (whole, size) = (UVec2::new(width, height), UVec2::new(width.min(side), height.min(side)));
    let corner = ((low + high).saturating_sub(size) / 2).min(whole - size);
    Window { x: corner.x, y: corner.y, width: size.x, height: size.y }
}

/// A single method is compared with the photograph. The windows do not overlap.
pub(super) fn where_methods_differ(renders: &[RgbImage], photograph: &RgbImage, crop: Window) -> Vec<Window> {
    let pictures = Vec::from_iter(renders.iter().chain((renders.len() == 1).then_some(photograph)));
    let Window { width, height, .. } = crop;
    let block = (width.min(height) / BLOCKS_IN_VIEW).max(MIN_BLOCK_SIDE);
    let (columns, rows) = (width / block, height / block);
    let mut sums = vec![0u64; columns as usize * rows as usize];
    let index = |column: u32, row: u32| row as usize * columns as usize + column as usize;
    for (x, y) in positions(columns * block, rows * block) {
        for channel in 0..3 {
            let values = pictures.iter().map(|picture| picture[(crop.x + x, crop.y + y)][channel]);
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
    for (x, y) in corners.into_iter().map(|(column, row)| (crop.x + column * block, crop.y + row * block)) {
        if insets.len() < N_INSETS && insets.iter().all(|other| other.x.abs_diff(x).max(other.y.abs_diff(y)) >= side) {
            insets.push(Window { x, y, width: side, height: side });
        }
    }
    insets
}

fn positions(width: u32, height: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..height).flat_map(move |y| (0..width).map(move |x| (x, y)))
}
