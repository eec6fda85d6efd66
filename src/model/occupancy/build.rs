//! Builds the grid. It uses a network's [bounds](super::bounds) if they are tight enough. Otherwise it
//! [surveys](super::survey) the network, and [grows](super::grow) the grid from the density that the survey found.

use super::cells::{Cell, Cells};
use super::probe::Prober;
use super::{OccupancyGrid, bounds, grow, survey};
use crate::error::Result;
use crate::model::field::{Field, Layer, Mlp, Sample};

/// Costs are in a large layer's operations. These are for placing and encoding a sample, and for one level of a grid.
const COST_OF_SAMPLE: u64 = 8000;
const COST_OF_GRID_LEVEL: u64 = 3000;
/// The survey gets this many probes, and as many more as `COST_OF_EXTRA_PROBES` pays for.
const MIN_PROBES: usize = 700_000;
const MAX_PROBES: usize = 4_000_000;
const COST_OF_EXTRA_PROBES: u64 = 100_000_000_000;
const COST_OF_BOUNDS: u64 = 40_000_000_000;

/// How much work a network is given. It depends on the model alone, and so the grid does too.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Effort {
    /// The most boxes over which the network is bounded.
    pub n_boxes: usize,
    /// The probes of the survey and its climbs.
    pub n_probes: usize,
    /// The most blocks whose every cell is tested. This limit and the next bound the time on a noisy field.
    pub n_blocks: usize,
    /// The most cells that are tested again at more points.
    pub n_retests: usize,
}

impl Effort {
    pub fn of(field: &Field) -> Self {
        let n_levels = |mlp: &Mlp| mlp.position.grid().map_or(0, |grid| grid.levels.len());
        let in_layers = field.max_of(|mlp| Layer::flops(&mlp.density)) as u64;
        Self::at_cost(COST_OF_SAMPLE + COST_OF_GRID_LEVEL * field.max_of(n_levels) as u64 + in_layers)
    }

    /// `cost` is that of one density.
    pub fn at_cost(cost: u64) -> Self {
        let n_probes = (MIN_PROBES + (COST_OF_EXTRA_PROBES / cost) as usize).min(MAX_PROBES);
        Self { n_boxes: (COST_OF_BOUNDS / cost) as usize, n_probes, n_blocks: n_probes / 80, n_retests: n_probes / 28 }
    }

    /// A coarse network is blurred by its training, and only places samples.
    fn for_coarse(self) -> Self {
        Self { n_probes: self.n_probes / 4, n_blocks: self.n_blocks / 2, n_retests: self.n_retests / 4, ..self }
    }
}

/// Builds the grid from `probe`, which gives one network's raw density at each sample.
pub(crate) fn build(
    field: &Field,
    effort: Effort,
    mut probe: impl FnMut(usize, &[Sample]) -> Result<Vec<f32>>,
) -> Result<OccupancyGrid> {
    let mut search = |index: usize, effort: Effort| -> Result<Cells> {
        if let Some(cells) = bounds::decide(field, &field.mlps[index], effort.n_boxes) {
            return Ok(cells);
        }
        let (prober, mut cells) = (&mut Prober { field, probe: &mut |it| probe(index, it) }, Cells::new());
        let blocks = survey::run(prober, &mut cells, effort.n_probes)?;
        grow::run(prober, &mut cells, &blocks, effort)?;
        Ok(cells)
    };
    let last = field.mlps.len() - 1;
    let cells = search(last, effort)?;
    let (small, last_words) = (cells.of_floaters(), OccupancyGrid::pack(&cells.dilated()));
    let mut words = Vec::new();
    for index in 0..last {
        let mut cells = search(index, effort.for_coarse())?;
        // The fewer probes may have missed these, and then no fine samples would be placed in them.
        small.iter().for_each(|&cell| cells.set(cell, Cell::Partial));
        words.extend(OccupancyGrid::pack(&cells.dilated()));
    }
    words.extend(last_words);
    Ok(OccupancyGrid { words })
}
