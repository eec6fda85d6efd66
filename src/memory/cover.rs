//! Cutting a window into tiles and batches that hold every pixel once.

use crate::camera::Window;

/// Rays are taken in squares of this side: neighbours wake the same units and finish together.
const PATCH_SIDE: u32 = 16;

pub(crate) fn tiles(window: Window, side: u32) -> impl Iterator<Item = Window> {
    let spans = move |start: u32, extent: u32| {
        (0..extent).step_by(side as usize).map(move |offset| (start + offset, side.min(extent - offset)))
    };
    spans(window.y, window.height).flat_map(move |(y, height)| {
        spans(window.x, window.width).map(move |(x, width)| Window { x, y, width, height })
    })
}

/// Pixel coordinates, `n_rays` at a time, without the first `n_done`. Their order does not depend on `n_rays`.
pub(crate) fn batches(window: Window, n_done: usize, n_rays: u32) -> impl Iterator<Item = Vec<[u32; 2]>> {
    let mut pixels = tiles(window, PATCH_SIDE)
        .flat_map(|patch| {
            // Back and forth, so that consecutive pixels always touch.
            (0..patch.height).flat_map(move |row| {
                (0..patch.width)
                    .map(move |i| [patch.x + if row % 2 == 0 { i } else { patch.width - 1 - i }, patch.y + row])
            })
        })
        .skip(n_done);
    std::iter::from_fn(move || {
        Some(pixels.by_ref().take(n_rays as usize).collect::<Vec<_>>()).filter(|b| !b.is_empty())
    })
}
