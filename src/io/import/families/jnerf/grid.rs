//! JNeRF's hash grid. The checkpoint has no sizes, so they are found from the length of its table.

use crate::error::{Error, Result};
use crate::io::import::families::{expect_count, rounded};
use crate::model::{Grid, GridLevel, Steps, Table};

const N_LEVELS: usize = 16;
const FEATURES: u32 = 2;
const BASE_RESOLUTION: f64 = 16.0;
const STOCK_LOG2_TABLE_SIZE: u32 = 19;

/// Lays out the grid that has `n_values`, with an empty table.
pub(super) fn fitting(name: &str, n_values: usize, aabb_scale: f64, primes: [u32; 3]) -> Result<Grid> {
    let grid = find(n_values, aabb_scale).unwrap_or_else(|| lay_out(aabb_scale, STOCK_LOG2_TABLE_SIZE, 0.0));
    let counted = expect_count(name, n_values, grid.n_entries() * FEATURES as usize);
    counted.map_err(|error| error.at(format_args!("aabb_scale {aabb_scale}")))?;
    grid.validate().map(|()| Grid { primes, ..grid })
}

/// Finds the whole `aabb_scale` that the camera file gave in training, and says whether no other would fit.
pub(super) fn infer_aabb_scale(name: &str, n_values: usize, occupancy: &[u32]) -> Result<(f64, bool)> {
    let most = 1_u32 << (occupancy.len() / Steps::WORDS_PER_CASCADE - 1);
    let fits: Vec<_> = (1..=most).filter(|&side| find(n_values, side.into()).is_some()).collect();
    if let [only] = fits[..] {
        return Ok((only.into(), true));
    }
    // Only the cascades that the box reaches can have cells outside their middle, which the finer ones fill.
    let is_outer = |word: usize| !(1..=8).any(|octant| word / 1024 == 7 * octant);
    let has_own_cells = |words: &[u32]| words.iter().enumerate().any(|(at, &word)| word != 0 && is_outer(at));
    let reached = 1 << occupancy.chunks(Steps::WORDS_PER_CASCADE).rposition(has_own_cells).unwrap_or(0);
    if fits.contains(&reached) {
        return Ok((reached.into(), false));
    }
    let stock = lay_out(reached.into(), STOCK_LOG2_TABLE_SIZE, 0.0).n_entries() * FEATURES as usize;
    Err(Error::input(
        format!("`{name}` has {n_values} values, which tell no `aabb_scale`: {reached} would give {stock}"),
        "state `aabb_scale` under `dataset.train`, in a copy of its config beside it",
    ))
}

fn find(n_values: usize, aabb_scale: f64) -> Option<Grid> {
    // A scale that is a whole number in theory may have been rounded either way when the program sized its table.
    let sizes = [STOCK_LOG2_TABLE_SIZE].into_iter().chain(4..=24);
    let mut grids = sizes.flat_map(|size| [-1e-9, 1e-9].map(|error| lay_out(aabb_scale, size, error)));
    grids.find(|grid| grid.n_entries() * FEATURES as usize == n_values)
}

/// The program sizes its levels in f64, and its kernel computes their scales again in f32.
fn lay_out(aabb_scale: f64, log2_table_size: u32, rounding_error: f64) -> Grid {
    let octaves_per_level = (2048.0 * aabb_scale / BASE_RESOLUTION).log2() / (N_LEVELS - 1) as f64;
    let level = |level: usize| {
        let exact = (level as f64 * octaves_per_level).exp2() * BASE_RESOLUTION - 1.0;
        let sized_for = (exact + if level == 0 { 0.0 } else { rounding_error }).ceil() as u64 + 1;
        let n_entries = sized_for.pow(3).next_multiple_of(8).min(1 << log2_table_size) as u32;
        let scale = rounded(f64::exp2, level as f32 * octaves_per_level as f32) * BASE_RESOLUTION as f32 - 1.0;
        let side = Some(scale.ceil() as u32 + 1).filter(|side| side.saturating_pow(3) <= n_entries);
        GridLevel { scale, side, n_entries }
    };
    let levels = (0..N_LEVELS).map(level).collect();
    Grid {
        features: FEATURES,
        log2_table_size,
        primes: [1; 3],
        shift: 0.5,
        levels,
        is_multisampled: false,
        table: Table::default(),
    }
}
