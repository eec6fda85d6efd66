//! The layouts of NVlabs/tiny-cuda-nn, which instant-ngp, JNeRF and nerfstudio share.

use super::{past_limit, unsupported};
use crate::caveat;
use crate::error::{Error, Result};
use crate::model::{Grid, GridLevel, GridSpec, MAX_DEPTH, MAX_WIDTH, Matrix, Table};

/// Applies a function and rounds it correctly to f32, so that no platform's last bit changes a level's resolution.
pub(super) fn rounded(function: fn(f64) -> f64, x: f32) -> f32 {
    function(x.into()) as f32
}

/// Each level's scale, in the f32 arithmetic that decides its resolution.
pub(super) fn scales(n_levels: usize, base_resolution: f32, per_level_scale: f32) -> Vec<f32> {
    let scale =
        |level: usize| rounded(f64::exp2, level as f32 * rounded(f64::log2, per_level_scale)) * base_resolution - 1.0;
    (0..n_levels.min(Grid::MAX_LEVELS + 1)).map(scale).collect()
}

/// Returns a valid grid with an empty table.
pub(super) fn grid(GridSpec { scales, features, log2_table_size, primes }: GridSpec) -> Result<Grid> {
    let table_size = 1_u32 << log2_table_size.min(30);
    let side_of = |scale: f32| (scale.ceil() as u32).saturating_add(1);
    let level = |scale: f32| {
        let side = side_of(scale);
        let n_entries = side.saturating_pow(3).min(table_size).next_multiple_of(8).min(table_size);
        GridLevel { scale, side: (side.saturating_pow(3) <= table_size).then_some(side), n_entries }
    };
    // Older versions skip the hash where the square of a level's resolution overflows to a small number.
    let overflows = |&side: &u32| side.checked_mul(side).is_none() && side.max(side.wrapping_mul(side)) <= table_size;
    if let Some(side) = scales.iter().map(|&scale| side_of(scale)).find(overflows) {
        let cause = format!(
            "its grid's level of {side} cells a side is read as hashed. Older versions of tiny-cuda-nn did not hash \
             it, so if one of them trained this model, the finest detail and the score are slightly wrong"
        );
        caveat::raise(&Error::input(cause, ""));
    }
    let levels = scales.into_iter().map(level).collect();
    let grid =
        Grid { features, log2_table_size, primes, shift: 0.5, levels, is_multisampled: false, table: Table::default() };
    grid.validate().map(|()| grid)
}

/// The widths of a network from its input to its output, as they are stored. `n_inputs` must be padded already.
pub(super) fn widths(n_inputs: usize, n_neurons: usize, n_hidden: usize, n_outputs: usize) -> Result<Vec<usize>> {
    if n_neurons.max(n_outputs) > MAX_WIDTH || n_hidden > MAX_DEPTH {
        return Err(past_limit("in a network's size", format_args!("{MAX_DEPTH} layers of {MAX_WIDTH}")));
    } else if n_neurons == 0 {
        return Err(unsupported("its network has no neurons"));
    }
    Ok([vec![n_inputs], vec![n_neurons; n_hidden], vec![n_outputs.next_multiple_of(16)]].concat())
}

pub(super) fn n_weights(widths: &[usize]) -> usize {
    widths.windows(2).map(|pair| pair[0] * pair[1]).sum()
}

/// Cuts [`n_weights`] values into a network's matrices, which are stored as `[outputs, inputs]`. It keeps the first
/// `n_inputs` inputs of the first, and the first `n_outputs` outputs of the last.
pub(super) fn matrices(mut values: &[f32], widths: &[usize], [n_inputs, n_outputs]: [usize; 2]) -> Vec<Matrix> {
    let cut = |(index, pair): (usize, &[usize])| {
        let stored;
        (stored, values) = values.split_at(pair[0] * pair[1]);
        let (rows, columns) =
            (if index == 0 { n_inputs } else { pair[0] }, if index + 2 == widths.len() { n_outputs } else { pair[1] });
        ([rows, columns], (0..rows * columns).map(|at| stored[at % columns * pair[0] + at / columns]).collect())
    };
    widths.windows(2).enumerate().map(cut).collect()
}

/// A tensor of another length than its settings give belongs to a variant that we would render wrongly.
pub(super) fn expect_count(name: &str, found: usize, expected: usize) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    let cause = format!("`{name}` has {found} values, where its settings give {expected}");
    Err(Error::input(cause, "use the settings that it was trained with, and a checkpoint of an unmodified program"))
}
