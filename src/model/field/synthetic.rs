//! Made-up models, for checking and timing kernels when no checkpoint is at hand.

use crate::model::{Dense, Encoding, Method, MlpModel, Network, Settings};
use crate::random::Random;

#[derive(Clone, Copy, Debug)]
pub(crate) struct NetworkShape {
    pub depth: usize,
    pub width: usize,
    pub n_octaves: u32,
    /// The layer that takes the position again; the heads do if it is `depth`.
    pub skip: usize,
    /// `None` for colour that does not depend on direction.
    pub view_layers: Option<usize>,
}

impl NetworkShape {
    /// The NeRF paper's.
    pub const PAPER: Self = Self { depth: 8, width: 256, n_octaves: 10, skip: 5, view_layers: Some(1) };
    /// Small enough to compile quickly. All but the first are awkward for a kernel in some way.
    #[cfg(test)]
    pub const ODD: [Self; 4] = [
        Self { depth: 4, width: 128, n_octaves: 4, skip: 2, view_layers: Some(1) },
        Self { depth: 3, width: 37, n_octaves: 4, skip: 3, view_layers: Some(2) },
        Self { depth: 2, width: 150, n_octaves: 4, skip: 2, view_layers: None },
        Self { depth: 1, width: 8, n_octaves: 4, skip: 9, view_layers: Some(0) },
    ];
}

pub(crate) fn network(shape: NetworkShape, seed: u64) -> Network {
    let position = Encoding { identity: true, min_octave: 0, n_octaves: shape.n_octaves };
    let direction = shape.view_layers.map(|_| Encoding { identity: true, min_octave: 0, n_octaves: 2 });
    let mut random = Random::new(seed);
    let mut dense = |n_hidden: usize, n_position: usize, n_direction: usize, n_outputs: usize| {
        let n_inputs = n_hidden + n_position + n_direction;
        let gain = (6.0 / n_inputs as f32).sqrt();
        let weights = random.signed(n_inputs * n_outputs).iter().map(|x| x * gain).collect();
        Dense { n_hidden, n_position, n_direction, weights, bias: random.signed(n_outputs) }
    };
    let NetworkShape { depth, width, .. } = shape;
    let skip = |layer: usize| if layer == 0 || layer == shape.skip { position.n_features() } else { 0 };
    let trunk = (0..depth).map(|layer| dense(if layer == 0 { 0 } else { width }, skip(layer), 0, width)).collect();
    let density = dense(width, skip(depth), 0, 1);
    let Some(n_view) = shape.view_layers else {
        let rgb = dense(width, skip(depth), 0, 3);
        return Network { position, direction, trunk, density, bottleneck: None, view: vec![], rgb };
    };
    let bottleneck = Some(dense(width, skip(depth), 0, width));
    let mut after = |layer: usize, n_outputs: usize| match layer {
        0 => dense(width, 0, 15, n_outputs),
        _ => dense(width / 2, 0, 0, n_outputs),
    };
    let view = (0..n_view).map(|layer| after(layer, width / 2)).collect();
    Network { position, direction, trunk, density, bottleneck, view, rgb: after(n_view, 3) }
}

pub(crate) fn model(method: Method, shape: NetworkShape) -> MlpModel {
    let settings = Settings::default();
    MlpModel { method, coarse: network(shape, 1), fine: (method == Method::Nerf).then(|| network(shape, 2)), settings }
}

/// A grey solid that fills the half-space behind the plane `normal . x = offset`. Light goes about 1e-4 into it.
#[cfg(test)]
pub(crate) fn half_space(method: Method, normal: [f32; 3], offset: f32) -> MlpModel {
    let dense = |n_hidden, n_position, weights: &[f32], bias: &[f32]| Dense {
        n_hidden,
        n_position,
        n_direction: 0,
        weights: weights.to_vec(),
        bias: bias.to_vec(),
    };
    let coarse = Network {
        position: Encoding { identity: true, min_octave: 0, n_octaves: 0 },
        direction: None,
        trunk: vec![dense(0, 3, &normal.map(|x| -x), &[offset])],
        density: dense(1, 0, &[1e8], &[-30.0]),
        bottleneck: None,
        view: vec![],
        rgb: dense(1, 0, &[0.0; 3], &[0.0; 3]),
    };
    MlpModel { method, coarse, fine: None, settings: Settings::default() }
}
