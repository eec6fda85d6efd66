//! The multilayer perceptron, in one canonical order of inputs.

/// A positional encoding. Its features are the raw vector if `identity`, then for each octave
/// `sin(2^k v)` and `cos(2^k v)`, three components each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Encoding {
    pub identity: bool,
    pub min_octave: u32,
    pub n_octaves: u32,
}

impl Encoding {
    pub fn n_features(&self) -> usize {
        3 * usize::from(self.identity) + 6 * self.n_octaves as usize
    }
}

/// An affine layer. Its input is the concatenation `[hidden, position, direction]`, where the
/// last two are whole encodings or absent.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Dense {
    pub n_hidden: usize,
    pub n_position: usize,
    pub n_direction: usize,
    /// Row-major `[n_inputs, n_outputs]`.
    pub weights: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Dense {
    pub fn n_inputs(&self) -> usize {
        self.n_hidden + self.n_position + self.n_direction
    }

    pub fn n_outputs(&self) -> usize {
        self.bias.len()
    }
}

/// A network from an encoded position and direction to raw density and colour.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Network {
    pub position: Encoding,
    /// Absent when colour does not depend on the view direction.
    pub direction: Option<Encoding>,
    /// ReLU layers. The first takes only the position; skip layers take it again.
    pub trunk: Vec<Dense>,
    /// One linear output from the trunk.
    pub density: Dense,
    /// Linear, from the trunk. Present exactly when `direction` is.
    pub bottleneck: Option<Dense>,
    /// ReLU layers after the bottleneck.
    pub view: Vec<Dense>,
    /// Three linear outputs from the last of trunk, bottleneck and view layers. The direction
    /// enters the one layer that follows the bottleneck, which is this one if `view` is empty.
    pub rgb: Dense,
}
