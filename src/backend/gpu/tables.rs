//! Splits a hash grid's table between its levels, so that each part fits one binding.

use std::ops::Range;

use crate::model::Grid;

pub(super) struct TablePart {
    pub levels: Range<u32>,
    pub first_entry: u32,
    /// The part's place in the whole table.
    pub bytes: Range<usize>,
}

/// A single level that exceeds `max_bytes` is a part of its own, which the planner then refuses.
pub(super) fn split(grid: &Grid, max_bytes: u64) -> Vec<TablePart> {
    let (entry_bytes, mut parts) = (grid.features as usize * grid.table.bytes_per_value(), Vec::<TablePart>::new());
    for (index, level) in (0..).zip(grid.hash_levels()) {
        let [start, end] = [0, level.n_entries].map(|n| (level.first_entry + n) as usize * entry_bytes);
        match parts.last_mut() {
            Some(part) if (end - part.bytes.start) as u64 <= max_bytes => {
                (part.levels.end, part.bytes.end) = (index + 1, end);
            }
            _ => parts.push(TablePart { levels: index..index + 1, first_entry: level.first_entry, bytes: start..end }),
        }
    }
    parts
}
