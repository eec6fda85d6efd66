//! The shape of a multiresolution hash encoding (Müller et al. 2022).

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HashGrid {
    /// For each level, its cells across the unit cube. A point `x` lies at `scale * x + 0.5`.
    pub scales: Vec<f32>,
    /// Of each entry.
    pub features: u32,
    /// A level has at most 2 to this power of entries.
    pub log2_table_size: u32,
    pub primes: [u32; 3],
}

/// A level's part of the table.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct HashLevel {
    pub scale: f32,
    /// Whether a vertex's three products are joined by XOR. Else they are added, and no two vertices collide.
    pub is_hashed: bool,
    pub multipliers: [u32; 3],
    pub first_entry: u32,
    pub n_entries: u32,
}

impl HashGrid {
    pub const PAPER_PRIMES: [u32; 3] = [1, 2_654_435_761, 805_459_861];
    pub const MAX_LEVELS: usize = 32;
    pub const MAX_LOG2_TABLE_SIZE: u32 = 22;

    pub fn levels(&self) -> impl Iterator<Item = HashLevel> {
        let mut end = 0;
        self.scales.iter().map(move |&scale| {
            let side = (scale + 0.5) as u32 + 2;
            let (n_vertices, table_size) = (u64::from(side).pow(3), 1 << self.log2_table_size);
            let (is_hashed, n_entries) =
                (n_vertices > table_size, n_vertices.min(table_size).next_multiple_of(4) as u32);
            let multipliers = if is_hashed { self.primes } else { [1, side, side * side] };
            end += n_entries;
            HashLevel { scale, is_hashed, multipliers, first_entry: end - n_entries, n_entries }
        })
    }

    pub fn n_entries(&self) -> usize {
        self.levels().map(|level| level.n_entries as usize).sum()
    }

    /// Of the encoding.
    pub fn n_features(&self) -> usize {
        self.scales.len() * self.features as usize
    }

    /// Must pass before any other method is called.
    pub fn validate(&self) -> Result<()> {
        let cause = if ![2, 4].contains(&self.features) || !self.n_features().is_multiple_of(16) {
            "entries must have 2 or 4 features, and the levels together a multiple of 16".to_owned()
        } else if !(1..=Self::MAX_LEVELS).contains(&self.scales.len()) {
            format!("there must be 1 to {} levels", Self::MAX_LEVELS)
        } else if !(2..=Self::MAX_LOG2_TABLE_SIZE).contains(&self.log2_table_size) {
            format!("a level must have 2^2 to 2^{} entries", Self::MAX_LOG2_TABLE_SIZE)
        } else if !self.scales.iter().all(|scale| (1.0..=1e6).contains(scale)) {
            "a level's scale must be from 1 to a million".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::input(format!("its hash grid cannot be used: {cause}"), "train the model again"))
    }
}
