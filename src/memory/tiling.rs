//! Cutting a window into tiles and batches that hold every pixel once.

use crate::camera::Window;

/// Rays are ordered in squares of this side, because neighbours activate the same hidden units and terminate together.
pub(crate) const PATCH_SIDE: u32 = 16;

pub(crate) fn tiles(window: Window, side: u32) -> impl Iterator<Item = Window> {
    let spans = move |start: u32, extent: u32| {
        (0..extent).step_by(side as usize).map(move |offset| (start + offset, side.min(extent - offset)))
    };
    spans(window.y, window.height).flat_map(move |(y, height)| {
        spans(window.x, window.width).map(move |(x, width)| Window { x, y, width, height })
    })
}

/// Yields pixel coordinates `n_rays` at a time, skipping the first `n_done`. Their order does not depend on `n_rays`.
pub(crate) fn batches(window: Window, n_done: usize, n_rays: u32) -> impl Iterator<Item = Vec<[u32; 2]>> {
    // Rows alternate in direction, so that consecutive pixels are always adjacent.
    let row = |patch: Window, row: u32| {
        (0..patch.width)
            .map(move |i| [patch.x + if row.is_multiple_of(2) { i } else { patch.width - 1 - i }, patch.y + row])
    };
    let pixels = tiles(window, PATCH_SIDE).flat_map(move |patch| (0..patch.height).flat_map(move |y| row(patch, y)));
    let mut pixels = pixels.skip(n_done);
    let next_batch = move || {
        // `collect` would grow by doubling, past the size that the plan declares.
        let mut batch = Vec::with_capacity(n_rays as usize);
        // `extend` would climb through the nested iterators again for every pixel.
        pixels.by_ref().take(n_rays as usize).for_each(|pixel| batch.push(pixel));
        batch
    };
    std::iter::repeat_with(next_batch).take_while(|it| !it.is_empty())
}
