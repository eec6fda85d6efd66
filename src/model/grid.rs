//! The multiresolution hash encoding (Müller et al. 2022).

use serde::{Deserialize, Serialize};

use super::{Table, is_default};
use crate::error::{Error, Result};
use crate::shader_struct::shader_structs;

/// The number of points at which a sample reads a multisampled grid.
pub(crate) const N_MULTISAMPLES: usize = 6;

/// Programs round their levels' sizes in different ways, so every level is listed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grid {
    /// The number of features in an entry.
    pub features: u32,
    /// No level has more entries than 2 to this power.
    pub log2_table_size: u32,
    /// A hashed vertex's entry is the XOR of its coordinates times these.
    pub primes: [u32; 3],
    /// A point `x` of the unit cube lies at `scale * x + shift` in a level.
    pub shift: f32,
    pub levels: Vec<GridLevel>,
    /// Whether this is Zip-NeRF's kind of grid. A level gives the mean over a sample's points of their features, each times
    /// its *downweight*: the share of the point's Gaussian that lies within one cell. After all levels' features comes one
    /// more for each level, which is twice its mean downweight less 1. A dense level is zero outside its vertices.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_multisampled: bool,
    #[serde(skip)]
    pub table: Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GridLevel {
    pub scale: f32,
    /// A dense level has this many vertices along a side, and a hashed one has `None`.
    pub side: Option<u32>,
    /// A vertex's index is taken modulo this.
    pub n_entries: u32,
}

shader_structs! {
    /// A level in the form that kernels read.
    pub(crate) struct HashLevel {
        pub multipliers: [u32; 3],
        /// A vertex's coordinates times `multipliers` are joined by XOR if this is 1, and added if it is 0.
        pub is_hashed: u32,
        pub scale: f32,
        pub shift: f32,
        pub first_entry: u32,
        pub n_entries: u32,
    }
}

impl Grid {
    pub const MAX_LEVELS: usize = 32;

    pub fn hash_levels(&self) -> Vec<HashLevel> {
        let (shift, mut end) = (self.shift, 0);
        let describe = |&GridLevel { scale, side, n_entries }| {
            end += n_entries;
            let multipliers = side.map_or(self.primes, |side| [1, side, side * side]);
            let (is_hashed, first_entry) = (side.is_none().into(), end - n_entries);
            HashLevel { multipliers, is_hashed, scale, shift, first_entry, n_entries }
        };
        self.levels.iter().map(describe).collect()
    }

    pub fn n_features(&self) -> usize {
        self.levels.len() * (self.features as usize + usize::from(self.is_multisampled))
    }

    pub fn n_entries(&self) -> usize {
        self.levels.iter().map(|level| level.n_entries as usize).sum()
    }

    pub fn spec(&self) -> GridSpec {
        let Self { features, log2_table_size, primes, .. } = *self;
        GridSpec { scales: self.levels.iter().map(|level| level.scale).collect(), features, log2_table_size, primes }
    }

    /// Checks everything but the table. It must pass before any other method is called.
    pub fn validate(&self) -> Result<()> {
        // Kernels take the modulus by a mask on a hashed level, and by one subtraction on a dense level. Those
        // of a multisampled grid do neither.
        let can_index = |&GridLevel { scale, side, n_entries }: &GridLevel| match side {
            _ if self.is_multisampled => {
                n_entries > 0 && side.is_none_or(|side| side.checked_pow(3) == Some(n_entries))
            }
            None => n_entries.is_power_of_two(),
            Some(side) => side >= 2 && scale < side as f32 && side.checked_pow(3).is_some_and(|n| n <= n_entries),
        };
        // An even number of f16 fills whole words, which are what a device copies. A multisampled grid is in f32.
        let fits = |&GridLevel { scale, n_entries, .. }| {
            (1.0..=1e6).contains(&scale)
                && n_entries <= 1 << self.log2_table_size
                && (self.is_multisampled || n_entries % 2 == 0)
        };
        let least_shift = if self.is_multisampled { -1.0 } else { 0.0 };
        let cause = if !(1..=Self::MAX_LEVELS).contains(&self.levels.len()) || !(1..=32).contains(&self.features) {
            "it must have 1 to 32 levels of 1 to 32 features"
        } else if self.log2_table_size > 24 {
            "a level may have at most 2^24 entries"
        } else if !((least_shift..1.0).contains(&self.shift)
            && self.levels.iter().all(|level| fits(level) && can_index(level)))
        {
            "the scale and the size of a level do not fit together"
        } else {
            return Ok(());
        };
        Err(Error::input(format!("its hash grid cannot be used: {cause}"), "train the model again with another grid"))
    }
}

/// The sizes from which `train` lays out a grid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GridSpec {
    pub scales: Vec<f32>,
    pub features: u32,
    pub log2_table_size: u32,
    pub primes: [u32; 3],
}

impl GridSpec {
    pub const PAPER_PRIMES: [u32; 3] = [1, 2_654_435_761, 805_459_861];

    /// Returns a grid with an empty table. A level is dense if all its vertices fit in the table.
    pub fn lay_out(&self) -> Grid {
        let Self { features, log2_table_size, primes, .. } = *self;
        let level = |&scale: &f32| {
            let (side, table_size) = (((scale + 0.5) as u32).saturating_add(2), 1 << log2_table_size.min(30));
            let n_entries = side.saturating_pow(3).min(table_size).next_multiple_of(4);
            GridLevel { scale, side: (side.saturating_pow(3) <= table_size).then_some(side), n_entries }
        };
        let levels = self.scales.iter().map(level).collect();
        Grid { features, log2_table_size, primes, shift: 0.5, levels, is_multisampled: false, table: Table::default() }
    }
}
