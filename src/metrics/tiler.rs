//! Feeds a frame of any size through a filter, one tile with its halo at a time.

use bytemuck::Zeroable;

use crate::backend::{Filter, FilterParams, TileFilter};
use crate::camera::Window;
use crate::device::Device;
use crate::error::Result;
use crate::plan::tiles;
use crate::raster::{Image, Raster};
use crate::render::Workspace;

/// Pixels that can be read a row at a time.
pub(crate) trait Rows {
    fn size(&self) -> [u32; 2];
    fn channels(&self) -> usize;
    /// Fills `out` with the pixels from (`x`, `y`) rightwards.
    fn read(&self, x: u32, y: u32, out: &mut [f32]);
}

impl Rows for Raster {
    fn size(&self) -> [u32; 2] {
        [self.width, self.height]
    }

    fn channels(&self) -> usize {
        self.channels
    }

    fn read(&self, x: u32, y: u32, out: &mut [f32]) {
        out.copy_from_slice(&self.values_from(x, y)[..out.len()]);
    }
}

/// An image over a background.
impl Rows for (Image, [f32; 3]) {
    fn size(&self) -> [u32; 2] {
        [self.0.width(), self.0.height()]
    }

    fn channels(&self) -> usize {
        3
    }

    fn read(&self, x: u32, y: u32, out: &mut [f32]) {
        self.0.rgb_row(x, y, self.1, out);
    }
}

pub(crate) struct Tiler {
    backend: Box<dyn TileFilter>,
    side: u32,
    input: Vec<f32>,
    output: Vec<f32>,
}

impl Tiler {
    pub fn new(device: &Device, workspace: &Workspace) -> Result<Self> {
        let backend = device.filter(workspace.plan.tile_pixels, &workspace.ledger)?;
        Ok(Self { backend, side: workspace.plan.tile.size, input: Vec::new(), output: Vec::new() })
    }

    /// Compiles a filter now, so that no view's time includes that.
    pub fn warm_up(&mut self, filter: Filter) -> Result<()> {
        let pixel = Raster::zeros(1, 1, if filter == Filter::Ssim { 3 } else { 1 });
        self.run(filter, FilterParams::zeroed(), [&pixel; 2], &mut |_, _| ())
    }

    /// Gives `sink` each tile's output planes. Beyond the frame's edges the inputs are zero.
    pub(super) fn run(
        &mut self,
        filter: Filter,
        params: FilterParams,
        inputs: [&dyn Rows; 2],
        sink: &mut dyn FnMut(Window, &[f32]),
    ) -> Result<()> {
        let ([width, height], halo) = (inputs[0].size(), filter.halo());
        for tile in tiles(Window::whole(width, height), self.side) {
            let (left, right) = (tile.x.saturating_sub(halo), (tile.x + tile.width + halo).min(width));
            self.input.clear();
            for plane in inputs {
                let floats = |n_pixels: u32| n_pixels as usize * plane.channels();
                for padded_y in tile.y..tile.y + tile.height + 2 * halo {
                    let start = self.input.len();
                    self.input.resize(start + floats(tile.width + 2 * halo), 0.0);
                    if let Some(y) = padded_y.checked_sub(halo).filter(|&y| y < height) {
                        plane.read(
                            left,
                            y,
                            &mut self.input[start + floats(left + halo - tile.x)..][..floats(right - left)],
                        );
                    }
                }
            }
            self.output.resize(3 * filter.n_outputs() * tile.n_pixels(), 0.0);
            let origin = [params.origin[0] + tile.x, params.origin[1] + tile.y];
            self.backend.apply(
                filter,
                &FilterParams { origin, size: [tile.width, tile.height], ..params },
                &self.input,
                &mut self.output,
            )?;
            sink(tile, &self.output);
        }
        Ok(())
    }
}
