//! A hash grid with two small networks and occupancy cascades.

use bytemuck::cast_slice;
use glam::DMat4;
use serde::{Deserialize, Serialize};

use super::{Cascades, Dense, HashGrid, MAX_DEPTH, MAX_WIDTH, Settings, check_finite};
use crate::error::{Error, Result};

/// The direction is encoded as the spherical harmonics of degrees 0 to 3.
pub(crate) const N_HARMONICS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HashModel {
    pub grid: HashGrid,
    /// `[entries, features]`. Every value is exact in f16, as which it is stored.
    pub table: Vec<f32>,
    /// From the grid's features. ReLU follows each but the last, whose first output is raw density.
    pub density: Vec<Dense>,
    /// From all outputs of `density` and the harmonics, to raw RGB.
    pub colour: Vec<Dense>,
    pub cascades: Cascades,
    /// A bit for each cell of the cascades.
    pub occupancy: Vec<u32>,
    pub settings: Settings,
    pub provenance: Provenance,
}

/// How a model was trained.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Provenance {
    pub steps: u32,
    pub seed: u64,
    pub views: Vec<TrainedView>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrainedView {
    pub name: String,
    /// Names repeat between splits and sizes vary, so a view is known by its pose.
    pub pose: String,
}

impl TrainedView {
    pub fn pose_of(world_from_camera: &DMat4) -> String {
        blake3::hash(cast_slice(&world_from_camera.as_mat4().to_cols_array())).to_hex()[..16].to_owned()
    }
}

impl HashModel {
    /// Bias-free layers from their `[inputs, outputs]` shapes and weights: the first `n_density`, and the rest.
    pub fn networks(matrices: impl IntoIterator<Item = ([usize; 2], Vec<f32>)>, n_density: usize) -> [Vec<Dense>; 2] {
        let dense = |(index, ([n_inputs, n_outputs], weights)): (usize, ([usize; 2], Vec<f32>))| {
            let n_position = if index == 0 { n_inputs } else { 0 };
            let n_direction = if index == n_density { N_HARMONICS.min(n_inputs - n_position) } else { 0 };
            let n_hidden = n_inputs - n_position - n_direction;
            Dense { n_hidden, n_position, n_direction, weights, bias: vec![0.0; n_outputs] }
        };
        let mut density: Vec<Dense> = matrices.into_iter().enumerate().map(dense).collect();
        let colour = density.split_off(n_density.min(density.len()));
        [density, colour]
    }

    /// Every layer, under its name in our own format.
    pub(crate) fn named_layers(&self) -> impl Iterator<Item = (String, &Dense)> {
        [("density", &self.density), ("colour", &self.colour)].into_iter().flat_map(|(network, layers)| {
            layers.iter().enumerate().map(move |(index, layer)| (format!("{network}.{index}.weight"), layer))
        })
    }

    pub fn n_parameters(&self) -> usize {
        self.table.len() + self.named_layers().map(|(_, layer)| layer.weights.len()).sum::<usize>()
    }

    pub fn digest(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        hasher.update(serde_json::json!(["hash-grid", self.grid, self.cascades]).to_string().as_bytes());
        for (name, layer) in self.named_layers() {
            hasher.update(name.as_bytes()).update(cast_slice(&layer.weights));
        }
        hasher.update(cast_slice(&self.table)).update(cast_slice(&self.occupancy)).finalize()
    }

    pub fn validate(&self) -> Result<()> {
        self.grid.validate()?;
        self.cascades.validate()?;
        let table_shape = [self.grid.n_entries(), self.grid.features as usize];
        let mut width = self.grid.n_features();
        let chains = self.named_layers().all(|(_, layer)| {
            let takes = std::mem::replace(&mut width, layer.n_outputs()) == layer.n_hidden + layer.n_position;
            takes && (1..=MAX_WIDTH).contains(&width) && layer.weights.len() == layer.n_inputs() * width
        });
        let is_whole = self.table.len() == table_shape[0] * table_shape[1]
            && self.occupancy.len() == self.cascades.n_cells() / 32
            && (2..=MAX_DEPTH).contains(&self.density.len())
            && (1..=MAX_DEPTH).contains(&self.colour.len());
        if !(chains && is_whole && width == 3) {
            return Err(Error::input("its table, layers and cascades do not fit together", "copy the file again"));
        }
        check_finite("table", &table_shape, &self.table)?;
        self.named_layers()
            .try_for_each(|(name, layer)| check_finite(&name, &[layer.n_inputs(), layer.n_outputs()], &layer.weights))
    }
}
