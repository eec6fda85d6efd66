//! Feeds a frame of any size through a filter, a tile at a time. A tile's halo is the border that the filter reads.

use std::sync::Arc;

use bytemuck::Zeroable;
use rayon::prelude::*;

use super::{Lpips, ScoredPair, Scores};
use crate::backend::device::{Device, Workspace};
use crate::backend::{Filter, FilterParams, TileFilter};
use crate::camera::Window;
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::io::images::{Raster, Rows};
use crate::memory::tiles;

pub(super) const ROWS_PER_TASK: usize = 64;

pub(crate) struct Tiler {
    /// LPIPS has strips of its own in place of tiles. This is `None` unless it is asked for.
    pub lpips: Option<Lpips>,
    backend: Box<dyn TileFilter>,
    side: u32,
    /// The most pixels that a tile may have with its halo.
    max_pixels: u64,
    interrupt: Interrupt,
    input: Vec<f32>,
    output: Vec<f32>,
}

impl Tiler {
    pub fn new(device: &Device, workspace: &Workspace, interrupt: &Interrupt) -> Result<Self> {
        let backend = device.filter(workspace.plan.tile_pixels, &workspace.ledger)?;
        let (side, interrupt) = (workspace.plan.tile.size, interrupt.clone());
        let n_values = Filter::MAX_CHANNELS * workspace.plan.tile_pixels as usize;
        let [input, output] = [n_values; 2].map(Vec::with_capacity);
        Ok(Self { lpips: None, backend, side, max_pixels: workspace.plan.tile_pixels, interrupt, input, output })
    }

    /// Calls [`Lpips::add_to`], if LPIPS is asked for.
    pub fn add_lpips(
        &mut self,
        scores: &mut Scores,
        name: &str,
        pair: ScoredPair<'_>,
    ) -> Result<Option<Arc<dyn Rows>>> {
        self.lpips.as_mut().map_or(Ok(None), |lpips| lpips.add_to(scores, name, pair))
    }

    /// Compiles a filter now, so that compilation is not counted in a view's time.
    pub fn warm_up(&mut self, filter: Filter) -> Result<()> {
        let pixel = Raster::zeros(1, 1, n_channels(filter));
        self.run(filter, FilterParams::zeroed(), [&pixel; 2], &mut |_, _| Ok(()))
    }

    /// Passes each tile's output planes to `sink`. The inputs have the same shape, and are padded with zeros.
    pub(super) fn run(
        &mut self,
        filter: Filter,
        params: FilterParams,
        inputs: [&dyn Rows; 2],
        sink: &mut dyn FnMut(Window, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let ([width, height], halo) = (inputs[0].size(), filter.halo());
        // A planned tile is no larger than the frame, but an image that was given a border is.
        let n_pixels = |side: u32| [width, height].map(|it| u64::from(it.min(side) + 2 * halo)).iter().product::<u64>();
        let side = (1..=self.side).rev().find(|&side| n_pixels(side) <= self.max_pixels).unwrap_or(1);
        for tile in tiles(Window::whole(width, height), side) {
            self.interrupt.check()?;
            let (left, right) = (tile.x.saturating_sub(halo), (tile.x + tile.width + halo).min(width));
            let floats = |n_pixels: u32| n_pixels as usize * n_channels(filter);
            let (row_length, n_rows) = (floats(tile.width + 2 * halo), tile.height + 2 * halo);
            let input = at_least(&mut self.input, 2 * row_length * n_rows as usize);
            input.par_chunks_mut(row_length).enumerate().with_min_len(ROWS_PER_TASK).try_for_each(|(index, row)| {
                let (plane, padded_y) = (inputs[index / n_rows as usize], tile.y + index as u32 % n_rows);
                let Some(y) = padded_y.checked_sub(halo).filter(|&y| y < height) else {
                    row.fill(0.0);
                    return Ok(());
                };
                let (before, rest) = row.split_at_mut(floats(left + halo - tile.x));
                let (inside, after) = rest.split_at_mut(floats(right - left));
                before.iter_mut().chain(after).for_each(|value| *value = 0.0);
                plane.read(left, y, inside)
            })?;
            let output = at_least(&mut self.output, 3 * filter.n_outputs() * tile.n_pixels());
            let origin = [params.origin[0] + tile.x, params.origin[1] + tile.y];
            let params = FilterParams { origin, size: [tile.width, tile.height], ..params };
            self.backend.apply(filter, &params, input, output)?;
            sink(tile, output)?;
        }
        Ok(())
    }
}

/// SSIM reads two RGB images. The other filters read a depth and an opacity.
fn n_channels(filter: Filter) -> usize {
    if filter == Filter::Ssim { 3 } else { 1 }
}

/// Returns the first `length` values of a buffer that only grows, so that it is not cleared for each tile.
fn at_least(buffer: &mut Vec<f32>, length: usize) -> &mut [f32] {
    buffer.resize(length.max(buffer.len()), 0.0);
    &mut buffer[..length]
}
