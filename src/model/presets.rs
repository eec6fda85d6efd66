//! The choices of parts that the papers published. A recogniser starts from one, and changes what its program changed.

use std::sync::Arc;

use super::*;

impl Model {
    /// Mildenhall et al. 2020. A NeRF without a fine network was trained without importance samples.
    pub fn nerf(networks: Vec<Network>) -> Self {
        let levels = [Level { network: 0, n_samples: 64 }, Level { network: 1, n_samples: 128 }];
        Self {
            family: "nerf".into(),
            placement: Placement::ByDataset,
            rays: Rays { pixel_offset: 0.0, ..RAYS },
            warp: Warp::None,
            activations: Activations {
                density: Activation::Relu,
                density_bias: 0.0,
                rgb_padding: 0.0,
                max_exponent: None,
            },
            sampler: Sampler::Hierarchical(Hierarchy {
                spacing: Spacing::Linear,
                footprint: Footprint::Point,
                resampling: Resampling { blur: false, padding: 1e-5, keeps_earlier: true, centres: false },
                levels: levels.into_iter().take(networks.len()).collect(),
                proposal: None,
            }),
            networks,
            background: Background { colour: [1.0; 3], suits_any: false, fill: Fill::Colour },
            stated: Settings::default(),
            provenance: None,
            cameras: Vec::new(),
            dataset: None,
            loader: Loader::default(),
        }
    }

    /// Barron et al. 2021.
    pub fn mip_nerf(networks: Vec<Network>) -> Self {
        Self {
            family: "mip-nerf".into(),
            rays: Rays { ndc_view_direction: ViewDirection::BeforeNdc, ..RAYS },
            activations: Activations {
                density: Activation::Softplus,
                density_bias: -1.0,
                rgb_padding: 0.001,
                max_exponent: None,
            },
            sampler: Sampler::Hierarchical(Hierarchy {
                spacing: Spacing::Linear,
                footprint: Footprint::Frustum { shape: RayShape::Cone, integrate: true },
                resampling: Resampling { blur: true, padding: 0.01, keeps_earlier: false, centres: false },
                levels: [0, networks.len().saturating_sub(1)].map(|network| Level { network, n_samples: 128 }).into(),
                proposal: None,
            }),
            ..Self::nerf(networks)
        }
    }

    /// Müller et al. 2022, as `train` makes it.
    pub fn hash_grid(network: Network, cascades: Cascades, occupancy: Arc<[u32]>) -> Self {
        Self {
            family: "hash-grid".into(),
            placement: Placement::IDENTITY,
            rays: Rays { near: 0.0, far: Rays::MAX_FAR, ..RAYS },
            warp: cascades.outer_box(),
            activations: Activations {
                density: Activation::Exp,
                density_bias: 0.0,
                rgb_padding: 0.0,
                max_exponent: None,
            },
            sampler: Sampler::Cascades { cascades, occupancy },
            background: Background { colour: [1.0; 3], suits_any: true, fill: Fill::Colour },
            ..Self::nerf(vec![network])
        }
    }

    /// Müller et al. 2022, as their own code has it. A point `p` of the world is scaled and offset, and then its axes are
    /// cycled. The grid spans a cube of side `aabb_scale` about (0.5, 0.5, 0.5).
    pub fn instant_ngp(network: Network, (scale, offset): (f64, [f64; 3]), aabb_scale: f32, sampler: Sampler) -> Self {
        let rigid = [[0.0, 1.0, 0.0, offset[1]], [0.0, 0.0, 1.0, offset[2]], [1.0, 0.0, 0.0, offset[0]]];
        Self {
            family: "instant-ngp".into(),
            placement: Placement::Fixed { scale, rigid },
            rays: Rays { is_unit: true, near: 0.0, far: Rays::MAX_FAR, ..RAYS },
            warp: Warp::Box { centre: [0.5; 3], half_sides: [0.5 * aabb_scale; 3] },
            activations: Activations {
                density: Activation::Exp,
                density_bias: 0.0,
                rgb_padding: 0.0,
                max_exponent: None,
            },
            sampler,
            background: Background { colour: [0.0; 3], suits_any: true, fill: Fill::Colour },
            ..Self::nerf(vec![network])
        }
    }
}

const RAYS: Rays = Rays {
    pixel_offset: 0.5,
    is_unit: false,
    follows_lens: true,
    ndc: false,
    ndc_view_direction: ViewDirection::Unit,
    near: 2.0,
    far: 6.0,
    flips_axes: [false; 3],
    negates_p1: false,
    radius: Radius::SameVariance,
    is_unit_if_fisheye: false,
    scales_ndc_by_centre: false,
};

/// A layer's `[inputs, outputs]`, and its weights in row-major order.
pub(crate) type Matrix = ([usize; 2], Vec<f32>);

impl Network {
    /// Müller et al.'s two networks, without biases. `colour` takes all of `density`'s outputs, and then the harmonics.
    pub fn on_grid(grid: Grid, density: Vec<Matrix>, colour: Vec<Matrix>) -> Self {
        let chain = |matrices: Vec<Matrix>, first_inputs: fn(usize) -> [usize; 3]| -> Vec<Dense> {
            let layer = |(index, ([n_inputs, n_outputs], weights)): (usize, Matrix)| {
                let inputs = if index == 0 { first_inputs(n_inputs) } else { [n_inputs, 0, 0] };
                Dense::new(inputs, weights, vec![0.0; n_outputs])
            };
            matrices.into_iter().enumerate().map(layer).collect()
        };
        let mut trunk = chain(density, |n_inputs| [0, n_inputs, 0]);
        let colour = chain(colour, |n_inputs| [n_inputs.saturating_sub(N_HARMONICS), 0, N_HARMONICS]);
        let (position, density) = (Encoding::Grid(grid.into()), trunk.remove(trunk.len() - 1));
        Self { position, direction: Some(Encoding::Harmonics), trunk, density, bottleneck: None, colour }
    }
}
