use std::sync::Arc;

use std::cell::Cell;

use super::*;
use crate::model::field::Sample;
use crate::model::{Activation, Activations, Dense, Encoding, Frequencies, Model, Network};
use crate::random::Random;
use crate::testing::half_space;

fn field_of(networks: Vec<Network>) -> Field {
    Field::new(&Model::nerf(networks), &Default::default()).unwrap()
}

/// The grid of an analytic raw density, as a test of points, and how many probes it took.
fn probed(density: impl Fn(Vec3) -> f32) -> (impl Fn(Vec3) -> bool, usize) {
    let (field, n_probes) = (field_of(vec![half_space([1.0; 3], 0.0)]), Cell::new(0));
    let grid = crate::testing::grid_of(&field, |point| {
        n_probes.update(|count| count + 1);
        density(point)
    });
    (move |point: Vec3| grid.occupied(0, point / OccupancyGrid::region(&field).1), n_probes.get())
}

fn random_points(seed: u64, count: usize) -> Vec<Vec3> {
    Random::new(seed).signed(3 * count).chunks(3).map(Vec3::from_slice).collect()
}

#[test]
fn wires_half_a_cell_thick_are_followed_to_their_tips() {
    let tips: Vec<Vec3> = random_points(5, 12).iter().map(|tip| 1.8 * tip.normalize()).collect();
    let on_wire = |p: Vec3, tip: Vec3| p.distance(tip * (p.dot(tip) / tip.length_squared()).clamp(0.0, 1.0)) < 0.009;
    let (occupied, n_probes) =
        probed(|p| f32::from(p.length() < 0.4 || tips.iter().any(|&tip| on_wire(p, tip))) * 100.0);
    let points: Vec<Vec3> = tips.iter().flat_map(|&tip| (0..200).map(move |i| tip * i as f32 / 200.0)).collect();
    let n_lost = points.iter().filter(|&&point| !occupied(point)).count();
    assert!(n_lost * 100 <= points.len(), "{n_lost} of {} lost", points.len());
    assert!(n_probes < CELLS.pow(3) as usize / 16, "{n_probes}");
}

#[test]
fn faint_fog_and_far_objects_are_kept_and_empty_space_is_not() {
    let (ball, mote) = (Vec3::new(3.0, -2.5, 1.0), Vec3::new(-1.5, 0.3, 1.1));
    let (occupied, _) = probed(|p| {
        0.01 * f32::from(p.length() < 1.0) + 50.0 * f32::from(p.distance(ball) < 0.2 || p.distance(mote) < 0.06)
    });
    assert!(occupied(Vec3::ZERO) && occupied(Vec3::X * 0.999) && occupied(ball + 0.11) && occupied(mote));
    assert!(!occupied(Vec3::X * 1.1) && !occupied(-ball));
    assert!(occupied(Vec3::X * 4.5), "nothing is known outside the box");
}

#[test]
fn a_field_of_noise_stays_within_the_limits_and_loses_nothing() {
    let density = |p: Vec3| (p.x * 9.0).sin() * (p.y * 11.0).sin() * (p.z * 7.0).sin() - 0.1;
    let (occupied, n_probes) = probed(density);
    assert!(random_points(1, 20_000).iter().map(|&p| 4.0 * p).filter(|&p| density(p) > 0.1).all(occupied));
    assert!(n_probes < 2_000_000, "{n_probes}");
}

#[test]
fn specks_between_the_probes_are_found_by_the_slope_around_them() {
    let specks = random_points(2, 20);
    let density = |p: Vec3| specks.iter().map(|&speck| 1.0 - p.distance(speck) / 0.006).fold(-20.0, f32::max);
    let (with_slope, without) = (probed(density).0, probed(|p| density(p).max(0.0)).0);
    assert!(specks.iter().all(|&speck| with_slope(speck)));
    assert!(specks.iter().filter(|&&speck| without(speck)).count() < 5, "the probes alone must not be enough");
}

#[test]
fn small_matter_of_the_fine_network_is_kept_for_the_coarse_one_too() {
    let (field, speck) = (field_of(vec![half_space([1.0; 3], 0.0); 2]), Vec3::new(1.0, 0.7, -0.9));
    let fine = |p: Vec3| f32::from(p.distance(speck) < 0.06 || p.length() < 0.8);
    let probe = |mlp, samples: &[Sample]| Ok(samples.iter().map(|it| mlp as f32 * fine(it.mean.into())).collect());
    let grid = build(&field, Effort { n_boxes: 0, ..Effort::at_cost(1_000_000) }, probe).unwrap();
    assert!(grid.occupied(0, speck / 4.0) && grid.occupied(1, speck / 4.0));
    assert!(!grid.occupied(0, Vec3::ZERO) && grid.occupied(1, Vec3::ZERO));
}

#[test]
fn bounds_hold_the_raw_density_behind_an_encoding_and_are_tight_in_a_small_box() {
    for (seed, top_octave) in [(0, None), (1, None), (2, Some(-2.0))] {
        let (mut random, frequencies) =
            (Random::new(seed), Frequencies { identity: true, min_octave: 0, n_octaves: 2, top_octave });
        let mut dense = |inputs: [usize; 3], n_outputs: usize| {
            Dense::new(inputs, random.signed(inputs.iter().sum::<usize>() * n_outputs), random.signed(n_outputs))
        };
        let field = field_of(vec![Network {
            position: Encoding::Frequency(frequencies),
            trunk: vec![dense([0, 15, 0], 4), dense([4, 15, 0], 4)],
            density: Dense::new([4, 0, 0], vec![1.0, -1.0, 1.0, -1.0], vec![0.0]),
            colour: vec![dense([4, 0, 0], 3)],
            ..half_space([1.0; 3], 0.0)
        }]);
        let (field, points) = (Arc::new(field), random_points(seed, 400));
        let samples = points.iter().map(|&p| Sample { mean: (4.0 * p).into(), ..Default::default() });
        let raw = crate::testing::raw_densities(&field, &Vec::from_iter(samples));
        for ((point, raw), offset) in points.iter().zip(raw).zip(random_points(9, 400)) {
            for side in [1e-3, 0.1, 3.0] {
                let corner = 4.0 * point - side * offset.abs();
                let encoded = bounds::encode(frequencies, [corner, corner + side], Vec3::ZERO);
                let [low, high] = bounds::raw_density(&field.mlps[0].density, &encoded).unwrap();
                assert!(low - 1e-4 <= raw && raw <= high + 1e-4, "seed {seed}: {raw} is not in {low}..{high}");
                assert!(side > 1e-3 || high - low < 0.2, "seed {seed}: {low}..{high}");
            }
        }
    }
}

#[test]
fn the_threshold_inverts_each_activation() {
    for density in [Activation::Relu, Activation::Softplus, Activation::Exp] {
        let activations = Activations { density, density_bias: -1.0, rgb_padding: 0.0, max_exponent: None };
        assert!((activations.density(activations.raw_density(0.0025)) - 0.0025).abs() < 1e-6, "{density:?}");
    }
}
