//! Cuts an image into strips, and gives each layer of a strip its columns, its rows and its place in the features.

use std::ops::Range;

use super::{Block, Networks};
use crate::memory::{Allocation, Demand, Use};
use crate::model::field::ALIGNMENT;
use crate::model::lpips::{IMAGE_CHANNELS, LpipsNetwork};

/// The height of a band is a multiple of this.
pub(crate) const BAND_ROWS: usize = 4;
/// This is the last tap's stride in both networks. Strips start at multiples of it, so that no position is cut.
pub(crate) const STRIP_STEP: usize = 16;

/// The floats that a back end has room for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Capacity {
    /// The plan's number of items. An item is one column of a strip, with bands of [`BAND_ROWS`].
    pub n_columns: usize,
    pub features: usize,
    /// These two are for one batch.
    pub pixels: usize,
    pub distances: usize,
}

impl Capacity {
    /// What the widest strip needs in any of the networks, with neighbours on both sides.
    pub fn new(networks: &Networks, n_columns: usize) -> Self {
        let n_steps = n_columns.div_ceil(STRIP_STEP);
        let of_network = |network: &LpipsNetwork| {
            let size = [STRIP_STEP * (n_steps + 64), 1];
            let needs = |n_steps: usize| Strip::new(network, size, 32..32 + n_steps, BAND_ROWS).needs;
            // The last strip also gives the distances that lie to the right of the last tap's positions.
            Self { distances: needs(n_steps + 2).distances, ..needs(n_steps) }
        };
        let needs = networks.iter().map(|network| of_network(network));
        needs.fold(Self { n_columns: n_steps * STRIP_STEP, ..Self::default() }, |most, needs| Self {
            features: most.features.max(needs.features),
            pixels: most.pixels.max(needs.pixels),
            distances: most.distances.max(needs.distances),
            ..most
        })
    }

    /// Describes a buffer with room for `part` of the capacity, for any number of columns.
    pub fn allocation(networks: &Networks, name: &'static str, part: fn(Self) -> usize) -> Allocation {
        // Each network's need is a straight line in the columns, and this one lies above them all.
        let (mut first, mut slope) = (0, 0);
        for network in networks.chunks(1) {
            let [one, two] = [1, 2].map(|n_steps| 4 * part(Self::new(network, n_steps * STRIP_STEP)));
            (first, slope) = (one.max(first), (two - one).max(slope));
        }
        let each = Allocation::per_item(name, Use::Scratch, 0).in_steps_of(STRIP_STEP);
        Allocation { bytes_per_step: slope as u64, ..each }.plus(first.saturating_sub(slope))
    }

    pub(super) fn holds(self, needs: Self) -> bool {
        needs.features <= self.features && needs.pixels <= self.pixels && needs.distances <= self.distances
    }
}

/// Completes a back end's list of buffers.
pub(crate) fn demand(networks: &Networks, allocations: Vec<Allocation>) -> Demand {
    let per_column = |network: &LpipsNetwork| {
        let widths = network.sizes([64 * STRIP_STEP; 2]).map(|[width, _]| width as u64);
        let per_row: u64 = network.layers.iter().zip(widths).map(|(layer, width)| layer.flops() * width).sum();
        per_row * BAND_ROWS as u64 / (64 * STRIP_STEP as u64)
    };
    let flops_per_item = networks.iter().map(|network| per_column(network)).max().unwrap_or(0);
    Demand { allocations, items_per_workgroup: 1, flops_per_item }
}

/// The image or one layer's output, within a strip. Ranges of columns count from the whole image's left edge.
#[derive(Clone, Default)]
pub(super) struct Plane {
    pub size: [usize; 2],
    pub channels: usize,
    /// The columns whose distances this strip gives.
    pub own: Range<isize>,
    /// Those, and the ones that the next layer reads.
    pub computed: Range<isize>,
    /// Those, and the next layer's padding.
    pub stored: Range<isize>,
    pub band_rows: isize,
    /// Bands end at this row plus multiples of their height. That is just where the next layer's bands need them to.
    pub band_end: isize,
    start: usize,
}

impl Plane {
    pub fn pitch(&self) -> usize {
        self.stored.len() * self.channels
    }

    /// `row` counts from the first that is held.
    pub fn block(&self, column: isize, row: isize) -> Block {
        let start =
            self.start + 2 * row as usize * self.pitch() + (column - self.stored.start) as usize * self.channels;
        Block { start, pitch: self.pitch() }
    }
}

pub(super) struct Strip {
    /// The image comes first, so layer `n` reads plane `n` and writes plane `n + 1`.
    pub planes: Vec<Plane>,
    pub needs: Capacity,
}

impl Strip {
    /// Uses the fewest strips that fit. If one is enough, it gets the tallest bands that fit.
    pub fn all(network: &LpipsNetwork, size: [usize; 2], capacity: Capacity) -> impl Iterator<Item = Self> {
        let n_steps = network.sizes(size).last().map_or(0, |[width, _]| width);
        let most = capacity.n_columns / STRIP_STEP;
        let fits = |rows: &usize| capacity.holds(Self::new(network, size, 0..n_steps, *rows).needs);
        let taller = (2..=(most / n_steps).min(size[1] / BAND_ROWS)).map(|times| times * BAND_ROWS);
        let (band_rows, n_strips) = (taller.take_while(fits).last().unwrap_or(BAND_ROWS), n_steps.div_ceil(most));
        let edge = move |strip: usize| strip * n_steps / n_strips;
        (0..n_strips).map(move |strip| Self::new(network, size, edge(strip)..edge(strip + 1), band_rows))
    }

    /// `steps` are the strip's columns of the last tap. The last strip also takes what lies to the right of those.
    fn new(network: &LpipsNetwork, size: [usize; 2], steps: Range<usize>, band_rows: usize) -> Self {
        let channels = [IMAGE_CHANNELS].into_iter().chain(network.layers.iter().map(|layer| layer.n_outputs));
        let plane = |(size, channels)| Plane { size, channels, ..Plane::default() };
        let mut planes = Vec::from_iter([size].into_iter().chain(network.sizes(size)).zip(channels).map(plane));
        let is_last = steps.end == planes[network.layers.len()].size[0];
        let (mut per_step, mut needs) = (1, Capacity::default());
        // Each plane's floats, and whether the next layer uses them up at once.
        let mut extents = vec![(0, false); planes.len()];

        for index in (0..planes.len()).rev() {
            let (layer, next) = (index.checked_sub(1).map(|it| &network.layers[it]), network.layers.get(index));
            let (after, plane) = (planes.get(index + 1).cloned(), &mut planes[index]);
            let width = plane.size[0] as isize;
            per_step *= next.map_or(1, |next| next.stencil.stride);
            plane.own =
                (steps.start * per_step) as isize..if is_last { width } else { (steps.end * per_step) as isize };
            plane.stored = plane.own.clone();
            plane.band_rows = match layer {
                None => band_rows * network.layers[0].stencil.stride,
                Some(layer) if layer.dense.is_none() => band_rows / layer.stencil.stride,
                Some(_) => band_rows,
            } as isize;
            let mut n_rows = plane.band_rows as usize;
            if let Some((stencil, after)) = next.map(|next| next.stencil).zip(after) {
                let read = stencil.first_input(after.computed.start)..stencil.end_of_inputs(after.computed.end);
                plane.stored = read.start.min(plane.own.start)..read.end.max(plane.own.end);
                plane.band_end = stencil.end_of_inputs(after.band_end);
                n_rows = (after.band_rows as usize - 1) * stencil.stride + stencil.side;
            }
            plane.computed = plane.stored.start.max(0)..plane.stored.end.min(width);
            let is_passing = next.is_none_or(|next| next.stencil.side == next.stencil.stride);
            extents[index] = ((2 * n_rows * plane.pitch()).next_multiple_of(ALIGNMENT), is_passing);
            if layer.is_some_and(|layer| layer.linear.is_some()) {
                needs.distances += band_rows * plane.own.len();
            }
        }

        // The planes that keep no rows share one place, at the start.
        needs.features = extents.iter().filter(|(_, is_passing)| *is_passing).map(|it| it.0).max().unwrap_or(0);
        for (plane, (extent, _)) in planes.iter_mut().zip(extents).filter(|(_, (_, is_passing))| !is_passing) {
            (plane.start, needs.features) = (needs.features, needs.features + extent);
        }
        needs.pixels = 2 * planes[0].band_rows as usize * planes[0].pitch();
        Self { planes, needs }
    }
}
