//! The levels of nerfacto's hash grids, which differ between its torch code and tiny-cuda-nn.

use super::section::Section;
use crate::error::Result;
use crate::io::import::families::tiny_cuda_nn;
use crate::model::{Grid, GridLevel, GridSpec, Table};

#[derive(Clone, Copy)]
pub(super) struct GridSizes {
    pub n_levels: usize,
    pub base_resolution: usize,
    pub max_resolution: usize,
    pub log2_table_size: usize,
    pub features: usize,
}

impl GridSizes {
    pub const FIELD: Self =
        Self { n_levels: 16, base_resolution: 16, max_resolution: 2048, log2_table_size: 19, features: 2 };
    pub const PROPOSAL: Self = Self { n_levels: 8, max_resolution: 1024, log2_table_size: 18, ..Self::FIELD };

    pub fn read(settings: &Section<'_>, defaults: Self) -> Result<Self> {
        Ok(Self {
            n_levels: settings.count("num_levels", Some(defaults.n_levels), 1..=Grid::MAX_LEVELS)?,
            base_resolution: settings.count("base_res", Some(defaults.base_resolution), 1..=1 << 19)?,
            max_resolution: settings.count("max_res", Some(defaults.max_resolution), 1..=1 << 19)?,
            log2_table_size: settings.count("log2_hashmap_size", Some(defaults.log2_table_size), 3..=24)?,
            features: settings.count("features_per_level", Some(defaults.features), 1..=32)?,
        })
    }

    /// Every level is hashed, and its scale is a whole number.
    pub fn torch(self) -> Result<Grid> {
        let level = |index: usize| {
            let scale = (self.base_resolution as f32 * f64::from(self.growth()).powi(index as i32) as f32).floor();
            GridLevel { scale, side: None, n_entries: 1 << self.log2_table_size }
        };
        let GridSpec { features, log2_table_size, primes, .. } = self.spec();
        let levels = (0..self.n_levels).map(level).collect();
        let grid = Grid {
            features,
            log2_table_size,
            primes,
            shift: 0.0,
            levels,
            is_multisampled: false,
            table: Table::default(),
        };
        grid.validate().map(|()| grid)
    }

    pub fn tiny_cuda_nn(self) -> Result<Grid> {
        tiny_cuda_nn::grid(self.spec())
    }

    fn spec(self) -> GridSpec {
        GridSpec {
            scales: tiny_cuda_nn::scales(self.n_levels, self.base_resolution as f32, self.growth()),
            features: self.features as u32,
            log2_table_size: self.log2_table_size as u32,
            primes: GridSpec::PAPER_PRIMES,
        }
    }

    fn growth(self) -> f32 {
        let range = (self.max_resolution as f64).ln() - (self.base_resolution as f64).ln();
        if self.n_levels > 1 { (range / (self.n_levels - 1) as f64).exp() as f32 } else { 1.0 }
    }
}
