//! The hash that reports give as `model_hash`.

use blake3::Hasher;
use bytemuck::cast_slice;
use serde_json::json;

use super::{Encoding, Frequencies, Model, Network};

impl Model {
    /// Covers the parts and the weights, but not the stated settings, so it is the same whichever format the model was
    /// read from. A model that format version 1 can hold has that version's hash, because stored reports name it so.
    pub fn digest(&self) -> blake3::Hash {
        let (stated, loader) = Default::default();
        let bare = Self { stated, loader, provenance: None, cameras: Vec::new(), dataset: None, ..self.clone() };
        let hasher = bare.frequency_digest_v1().or_else(|| bare.grid_digest_v1());
        hasher.unwrap_or_else(|| bare.digest_of_parts()).finalize()
    }

    fn digest_of_parts(&self) -> Hasher {
        let mut hasher = Hasher::new();
        hasher.update(json!(self).to_string().as_bytes());
        let arrays = self.named_layers().flat_map(|(_, layer)| [&layer.weights, &layer.bias]);
        arrays.for_each(|it| _ = hasher.update(cast_slice(it)));
        self.named_grids().flat_map(|(_, grid)| grid.table.pieces()).for_each(|it| _ = hasher.update(cast_slice(&it)));
        hasher.update(cast_slice(self.sampler.occupancy().unwrap_or_default()));
        hasher
    }

    fn frequency_digest_v1(&self) -> Option<Hasher> {
        let is_preset = [Self::nerf, Self::mip_nerf].iter().any(|preset| *self == preset(self.networks.clone()));
        let mut hasher = (is_preset && self.networks.len() <= 2).then(Hasher::new)?;
        hasher.update(self.family.as_bytes());
        for encoding in self.networks.iter().flat_map(|it| [&it.position].into_iter().chain(&it.direction)) {
            let Encoding::Frequency(it @ Frequencies { top_octave: None, .. }) = encoding else { return None };
            hasher.update(cast_slice(&[it.identity.into(), it.min_octave, it.n_octaves]));
        }
        for (level, network) in ["coarse", "fine"].iter().zip(&self.networks) {
            let rgb = format!("colour.{}", network.colour.len().checked_sub(1)?);
            for (name, layer) in network.named_layers() {
                let name = if name == rgb { "rgb".into() } else { name.replace("colour", "view") };
                let shape = [layer.n_hidden, layer.n_position, layer.n_direction, layer.n_outputs()].map(|n| n as u64);
                hasher.update(format!("{level}.{name}").as_bytes()).update(cast_slice(&shape));
                hasher.update(cast_slice(&layer.weights)).update(cast_slice(&layer.bias));
            }
        }
        Some(hasher)
    }

    fn grid_digest_v1(&self) -> Option<Hasher> {
        let (Network { position, trunk, density, colour, .. }, (cascades, occupancy)) =
            (&self.networks[0], self.sampler.cascades()?);
        let (grid, density) = (position.grid()?, Vec::from_iter(trunk.iter().chain([density])));
        let is_preset = *self == Self::hash_grid(self.networks[0].clone(), *cascades, occupancy.into())
            && (grid.shift, &grid.levels, &self.networks[0].bottleneck) == (0.5, &grid.spec().lay_out().levels, &None)
            && self.named_layers().all(|(_, layer)| layer.bias.iter().all(|&bias| bias == 0.0));
        let mut hasher = is_preset.then(Hasher::new)?;
        hasher.update(json!([self.family, grid.spec(), cascades]).to_string().as_bytes());
        for (name, layers) in [("density", density), ("colour", colour.iter().collect())] {
            for (index, layer) in layers.iter().enumerate() {
                hasher.update(format!("{name}.{index}.weight").as_bytes()).update(cast_slice(&layer.weights));
            }
        }
        grid.table.pieces().for_each(|piece| _ = hasher.update(cast_slice(&piece)));
        hasher.update(cast_slice(occupancy));
        Some(hasher)
    }
}
