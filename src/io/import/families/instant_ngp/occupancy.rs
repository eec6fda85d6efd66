//! The occupancy bits that instant-ngp derives from the density grid whenever it loads a snapshot.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::io::import::families::{Tensor, expect_count};
use crate::model::Steps;

const N_CELLS: usize = 32 * Steps::WORDS_PER_CASCADE;
/// A cell is occupied above this value, or above the first cascade's mean if that is less.
const THRESHOLD: f32 = 0.01;

pub(super) fn read(grid: &Tensor, n_cascades: u32) -> Result<Arc<[u32]>> {
    if grid.n_values() == 0 {
        return Err(Error::input("its density grid is empty, so it was never trained", "train it and save it again"));
    }
    expect_count("snapshot/density_grid_binary", grid.n_values(), n_cascades as usize * N_CELLS)?;
    let (mut words, mut threshold) = (Vec::new(), THRESHOLD);
    for cascade in 0..n_cascades as usize {
        let cells = grid.flat(cascade * N_CELLS..(cascade + 1) * N_CELLS)?.to_f32();
        if cascade == 0 {
            // A cell that no camera sees is negative.
            let total: f64 = cells.iter().map(|&value| f64::from(value.max(0.0))).sum();
            threshold = threshold.min((total / N_CELLS as f64) as f32);
        }
        let word = |cells: &[f32]| cells.iter().rfold(0, |word, &value| word << 1 | u32::from(value > threshold));
        words.extend(cells.chunks(32).map(word));
        if cascade > 0 {
            let (finer, coarser) = words[(cascade - 1) * N_CELLS / 32..].split_at_mut(N_CELLS / 32);
            pool(finer, coarser);
        }
    }
    Ok(words.into())
}

/// Marks each cell in the middle of `coarser` of which any eighth is occupied in `finer`.
fn pool(finer: &[u32], coarser: &mut [u32]) {
    let octant = N_CELLS / 64;
    for (block, eighths) in finer.iter().flat_map(|word| word.to_le_bytes()).enumerate() {
        // In Morton order, the finer cascade's octant lies in the same octant of the coarser, at its opposite corner.
        let bit = (block / octant * 8 + 7 - block / octant) * octant + block % octant;
        coarser[bit / 32] |= u32::from(eighths != 0) << (bit % 32);
    }
}
