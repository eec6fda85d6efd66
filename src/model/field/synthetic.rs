//! Made-up models, for checking and timing kernels when no checkpoint is at hand.

use crate::model::{Dense, Encoding, Frequencies, Network};
use crate::random::Random;

#[derive(Clone, Copy, Debug)]
pub(crate) struct NetworkShape {
    pub depth: usize,
    pub width: usize,
    pub n_octaves: u32,
    /// The layer that takes the position again; the heads do if it is `depth`.
    pub skip: usize,
    /// This is `None` if colour does not depend on the direction.
    pub view_layers: Option<usize>,
}

impl NetworkShape {
    /// The shape of the NeRF paper's network.
    pub const PAPER: Self = Self { depth: 8, width: 256, n_octaves: 10, skip: 5, view_layers: Some(1) };
}

pub(crate) fn network(shape: NetworkShape, seed: u64) -> Network {
    let NetworkShape { depth, width, n_octaves, view_layers, .. } = shape;
    let frequencies =
        |n_octaves| Encoding::Frequency(Frequencies { identity: true, min_octave: 0, n_octaves, top_octave: None });
    let (position, direction) = (frequencies(n_octaves), view_layers.map(|_| frequencies(2)));
    let mut random = Random::new(seed);
    let mut dense = |inputs: [usize; 3], n_outputs: usize| {
        let n_inputs: usize = inputs.iter().sum();
        let gain = (6.0 / n_inputs as f32).sqrt();
        let weights = random.signed(n_inputs * n_outputs).iter().map(|x| x * gain).collect();
        Dense::new(inputs, weights, random.signed(n_outputs))
    };
    let skip = |layer: usize| if layer == 0 || layer == shape.skip { position.n_features() } else { 0 };
    let trunk = (0..depth).map(|layer| dense([if layer == 0 { 0 } else { width }, skip(layer), 0], width)).collect();
    let density = dense([width, skip(depth), 0], 1);
    let bottleneck = view_layers.map(|_| dense([width, skip(depth), 0], width));
    let first_inputs = direction.as_ref().map_or([width, skip(depth), 0], |it| [width, 0, it.n_features()]);
    let last = view_layers.unwrap_or(0);
    let layer = |i| dense(if i == 0 { first_inputs } else { [width / 2, 0, 0] }, if i == last { 3 } else { width / 2 });
    let colour = (0..=last).map(layer).collect();
    Network { position, direction, trunk, density, bottleneck, colour }
}
