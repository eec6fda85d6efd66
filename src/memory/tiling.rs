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
    let patches = tiles(window, PATCH_SIDE);
    let mut rows = patches.flat_map(|patch| (0..patch.height).map(move |row| (patch, row)));
    // The row that is being taken, and how many of its pixels are to be passed over.
    let (mut current, mut n_passed) = (rows.next(), n_done);
    let next_batch = move || {
        // A vector that grows would double, past the size that the plan declares.
        let mut batch = Vec::with_capacity(n_rays as usize);
        while let Some((patch, row)) = current
            && batch.len() < n_rays as usize
        {
            let width = patch.width as usize;
            let end = width.min(n_passed + n_rays as usize - batch.len());
            // Rows alternate in direction, so that consecutive pixels are always adjacent.
            let column = |i: usize| if row.is_multiple_of(2) { i } else { width - 1 - i };
            batch.extend((n_passed..end).map(|i| [patch.x + column(i) as u32, patch.y + row]));
            (current, n_passed) =
                if end == width { (rows.next(), n_passed.saturating_sub(width)) } else { (current, end) };
        }
        batch
    };
    std::iter::repeat_with(next_batch).take_while(|it| !it.is_empty())
}
