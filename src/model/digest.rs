//! A model's size and identity.

use super::{Method, MlpModel};

impl MlpModel {
    /// Weights and biases of all networks.
    pub fn n_parameters(&self) -> usize {
        self.named_layers().map(|(_, layer)| layer.weights.len() + layer.bias.len()).sum()
    }

    /// Covers the method, encodings, shapes and weights but not the settings, so it is the same
    /// whichever format and machine the model was read from.
    pub fn digest(&self) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        hasher.update(if self.method == Method::Nerf { b"nerf" } else { b"mip-nerf" });
        for (_, network) in self.named_networks() {
            for encoding in [network.position].iter().chain(&network.direction) {
                let fields = [encoding.identity.into(), encoding.min_octave, encoding.n_octaves];
                hasher.update(fields.map(u32::to_le_bytes).as_flattened());
            }
        }
        for (name, layer) in self.named_layers() {
            let shape = [layer.n_hidden, layer.n_position, layer.n_direction, layer.n_outputs()];
            hasher.update(name.as_bytes());
            hasher.update(shape.map(|n| (n as u64).to_le_bytes()).as_flattened());
            hasher.update(bytemuck::cast_slice(&layer.weights));
            hasher.update(bytemuck::cast_slice(&layer.bias));
        }
        hasher.finalize()
    }
}
