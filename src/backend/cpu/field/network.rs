//! A network laid out for one kernel and one precision.

use super::encode::Encoder;
use super::layer::PackedLayer;
use super::mlp::FloatLayer;
use crate::backend::{Kernel, Precision};
use crate::model::field::{Layer, Mlp, ViewTerm};

/// A density network with fewer weights than this gains less from sorting its samples than that costs.
const MIN_WEIGHTS_TO_GROUP: usize = 100_000;

pub(crate) struct PackedMlp {
    pub position: Encoder,
    pub density: Vec<PackedLayer>,
    pub colour: Vec<PackedLayer>,
    pub view_term: Option<(Encoder, FloatLayer)>,
    /// The index of the colour layer that starts from the view term.
    pub view_term_enters: Option<usize>,
    pub colour_reads_encoding: bool,
    /// Whether its blocks are put in the order of [`grouping`](super::grouping).
    pub groups_samples: bool,
}

impl PackedMlp {
    pub fn bytes(mlp: &Mlp, kernel: Kernel, precision: Precision) -> usize {
        let layers =
            with_precisions(&mlp.density, precision).chain(with_precisions(&mlp.colour, for_colour(precision)));
        let view_term = mlp.view_term.iter().map(|term| FloatLayer::bytes(&term.layer));
        layers.map(|(layer, precision)| PackedLayer::bytes(layer, kernel, precision)).chain(view_term).sum()
    }

    pub fn new(mlp: &Mlp, kernel: Kernel, precision: Precision) -> Self {
        let kernel = kernel.in_f32();
        let pack = |chain, precision| {
            with_precisions(chain, precision).map(|(it, own)| PackedLayer::new(it, kernel, own)).collect()
        };
        let pack_term = |term: &ViewTerm| (Encoder::new(&term.encoding, kernel), FloatLayer::new(&term.layer, kernel));
        Self {
            position: Encoder::new(&mlp.position, kernel),
            density: pack(&mlp.density, precision),
            colour: pack(&mlp.colour, for_colour(precision)),
            view_term: mlp.view_term.as_ref().map(pack_term),
            view_term_enters: mlp.view_term.as_ref().map(|term| term.enters),
            colour_reads_encoding: mlp.colour_reads_encoding(),
            groups_samples: mlp.density.iter().map(|layer| layer.weights.len()).sum::<usize>() >= MIN_WEIGHTS_TO_GROUP,
        }
    }
}

/// The last layer of a chain stays in f32. It is cheap, and no later layer averages its errors.
fn with_precisions(chain: &[Layer], precision: Precision) -> impl Iterator<Item = (&Layer, Precision)> {
    (1..).zip(chain).map(move |(count, layer)| (layer, if count < chain.len() { precision } else { Precision::F32 }))
}

/// The colour layers take a twentieth of the time, but would cause a third of the error in int8.
fn for_colour(precision: Precision) -> Precision {
    precision.max(Precision::I16)
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use glam::{DMat4, DVec3};

    use super::*;
    use crate::backend::cpu::simd::kernels;
    use crate::backend::cpu::worker::{PackedField, Worker};
    use crate::backend::{Narrowing, RaySum, Skipping};
    use crate::camera::Camera;
    use crate::model::Model;
    use crate::model::field::Field;
    use crate::model::field::synthetic::{self, NetworkShape};
    use crate::render::Target;

    #[test]
    fn sorting_a_blocks_samples_changes_no_bit() {
        // Without a bottleneck the colour layers read the encoding too, so its rows must also follow the samples.
        for (view_layers, kernel) in [(Some(1), kernels()[0]), (None, kernels()[0]), (Some(1), Kernel::Scalar)] {
            let shape = NetworkShape { depth: 2, width: 32, n_octaves: 2, skip: 2, view_layers };
            let model = Model::nerf(vec![synthetic::network(shape, 1)]);
            let field = Field::new(&model, &model.stated).unwrap();
            let camera = Camera::pinhole([9, 9], 9.0, DMat4::from_translation(4.0 * DVec3::Z));
            let skipping =
                Skipping { is_fast: 1, min_transmittance: 1e-3, min_weight: 0.02, merge_width: 0.01, ..Skipping::NONE };
            let view = Target::new(camera, &field, None).view_params(&field, skipping);
            let pixels = Vec::from_iter((0..81).map(|index| [index % 9, index / 9]));
            let [in_turn, sorted] = [false, true].map(|groups_samples| {
                let mlps =
                    [PackedMlp { groups_samples, ..PackedMlp::new(field.last_mlp(), kernel, kernel.precision()) }];
                let packed = PackedField {
                    field: &field,
                    kernel,
                    narrowing: Narrowing::Everything,
                    in_f32: &[],
                    narrow: &mlps,
                    screens: &[None],
                    grid: None,
                    clearance: &Default::default(),
                };
                let mut sums = [RaySum::zeroed(); 81];
                Worker::new(&field, 81).trace(&packed, &view, (&pixels, &mut sums), &Default::default()).unwrap();
                sums
            });
            let some_are_shaded = |sum: &RaySum| (2..sum.n_density_evaluations).contains(&sum.n_colour_evaluations);
            assert!(in_turn.iter().filter(|sum| some_are_shaded(sum)).count() > 20);
            assert_eq!(bytemuck::cast_slice::<_, u32>(&in_turn), bytemuck::cast_slice::<_, u32>(&sorted));
        }
    }
}
