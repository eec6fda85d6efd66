//! What bounded sampling must not lose, and what a narrow precision must not change.

use super::*;
use crate::backend::Precision;
use crate::model::Dense;
use crate::model::field::synthetic::{self, NetworkShape};
use crate::random::Random;
use crate::testing::half_space;

on_both_back_ends!(
    planted_floaters_are_kept,
    screening_changes_no_bit,
    a_margin_that_is_too_small_is_noticed_and_changes_no_bit,
    an_empty_ray_is_not_sampled_twice_by_one_network,
    fast_sampling_places_its_samples_in_f32
);

const WIDTH: usize = 128;

/// A wide NeRF of five dark octahedra with these half-widths, whose raw density gives no hint of them from outside.
fn planted(half_widths: Vec3) -> Model {
    let (mut random, mut distances, mut insides) = (Random::new(1), vec![0.0; 4 * WIDTH], vec![0.0; WIDTH * 5]);
    for floater in 0..5 {
        let [centre, axis] = [(); 2].map(|()| Vec3::from_slice(&random.signed(3)));
        let rotation = glam::Mat3::from_quat(glam::Quat::from_scaled_axis(2.0 * axis));
        for face in 0..6 {
            let (unit, normal) = (6 * floater + face, [1.0, -1.0][face / 3] * rotation.col(face % 3));
            let plane = normal.extend(-0.6 * normal.dot(centre));
            (0..4).for_each(|row| distances[row * WIDTH + unit] = plane[row]);
            insides[unit * 5 + floater] = -half_widths[face % 3].recip();
        }
    }
    // The other units only keep the first layer wide.
    distances[30..WIDTH].fill(0.01);
    (30..WIDTH).for_each(|unit| insides[unit * 5] = -1e-3);
    let offsets = distances.split_off(3 * WIDTH);
    let network = Network {
        trunk: vec![Dense::new([0, 3, 0], distances, offsets), Dense::new([WIDTH, 0, 0], insides, vec![1.0; 5])],
        density: Dense::new([5, 0, 0], vec![2e4; 5], vec![-10.0]),
        colour: vec![Dense::new([5, 0, 0], vec![0.0; 15], vec![-5.0; 3])],
        ..half_space([0.0; 3], 0.0)
    };
    Model::nerf(vec![network; 2])
}

/// A wide network of random weights, in which about a tenth of space has density.
fn clouds(preset: fn(Vec<Network>) -> Model, gain: f32) -> Model {
    let shape = NetworkShape { depth: 2, width: WIDTH, n_octaves: 2, skip: 9, view_layers: Some(1) };
    let mut model = preset(vec![synthetic::network(shape, 1)]);
    let field = Arc::new(Field::new(&model, &model.stated).unwrap());
    let points = Random::new(2).signed(3 * 400);
    let sample = |&mean: &[f32; 3]| crate::backend::Sample { mean: mean.map(|x| 2.0 * x), ..Default::default() };
    let mut raw = crate::testing::raw_densities(&field, &Vec::from_iter(points.as_chunks().0.iter().map(sample)));
    raw.sort_by(f32::total_cmp);
    let density = &mut model.networks[0].density;
    density.weights.iter_mut().for_each(|weight| *weight *= gain);
    density.bias[0] = gain * (density.bias[0] - raw[360]);
    Model { stated: Settings { samples: Some(16), fine_samples: Some(16), ..Settings::default() }, ..model }
}

fn narrow_kernels(device: &Device) -> Vec<Kernel> {
    let is_tested = |it: &Kernel| it.precision().is_integer() || *it == Kernel::FusedF16;
    device.kernels().into_iter().filter(is_tested).collect()
}

fn in_f32(kernel: Kernel) -> Kernel {
    if kernel == Kernel::FusedF16 { Kernel::Fused } else { kernel.in_f32() }
}

fn all_bits(view: &RenderedView) -> Vec<Vec<u32>> {
    [&view.rgb, &view.opacity, &view.depth, &view.median_depth].map(|plane| bits(&plane.values)).into()
}

fn planted_floaters_are_kept(device: &Device) {
    let side = if matches!(device, Device::Cpu) { 96 } else { 32 };
    let camera = Camera::pinhole([side; 2], 2.5 * f64::from(side), above_origin());
    for half_widths in [Vec3::splat(0.05), Vec3::new(0.02, 0.02, 0.6), Vec3::new(0.003, 0.3, 0.3)] {
        let model = planted(half_widths);
        let [bounded, exact] = [RenderOptions::default(), exact()]
            .map(|options| render(&mut renderer(device, &model, &options), camera).0);
        assert_eq!((bounded.sampling, bounded.audit.is_none()), (Sampling::Bounded, true));
        assert!(exact.opacity.values.iter().any(|&opacity| opacity > 0.99), "{half_widths}");
        assert!(bounded.n_colour_evaluations < exact.n_colour_evaluations / 100);
        for (bounded, exact) in [(&bounded.rgb, &exact.rgb), (&bounded.opacity, &exact.opacity)] {
            assert!(max_difference(&bounded.values, &exact.values) < 1e-4, "{half_widths}");
        }
    }
}

#[test]
fn a_network_with_a_steep_floater_is_not_screened_although_no_point_meets_the_floater() {
    let is_screened = |model: Model| {
        let field = Field::new(&model, &model.stated).unwrap();
        [Precision::I8, Precision::I16, Precision::F16].map(|precision| precision.screens(&field)[0].is_some())
    };
    assert_eq!(is_screened(planted(Vec3::splat(0.003))), [false; 3]);
    let mut gentle = planted(Vec3::splat(0.3));
    gentle.networks[0].density.weights.fill(30.0);
    assert_eq!(is_screened(gentle)[1..], [true; 2]);
}

fn screening_changes_no_bit(device: &Device) {
    let camera = Camera::pinhole([12, 12], 14.0, above_origin());
    for (model, kernel) in [clouds(Model::nerf, 30.0), clouds(Model::mip_nerf, 100.0)]
        .iter()
        .flat_map(|model| narrow_kernels(device).into_iter().map(move |kernel| (model, kernel)))
    {
        let view = |sampling, kernel, max_rays| {
            let caps = SizeCaps { max_rays, ..SizeCaps::default() };
            let mut renderer =
                renderer(device, model, &RenderOptions { kernel: Some(kernel), caps, ..RenderOptions::new(sampling) });
            assert_eq!(kernel.precision().screens(&renderer.field)[0].is_some(), kernel.precision() != Precision::F32);
            all_bits(&render(&mut renderer, camera).0)
        };
        let want = view(Sampling::Bounded, in_f32(kernel), None);
        for max_rays in [None, Some(70), Some(7)] {
            assert!(view(Sampling::Bounded, kernel, max_rays) == want, "{}, {kernel}, {max_rays:?}", model.family);
        }
        assert!(view(Sampling::Exact, kernel, None)[1] != view(Sampling::Exact, in_f32(kernel), None)[1]);
    }
}

fn a_margin_that_is_too_small_is_noticed_and_changes_no_bit(device: &Device) {
    let (model, side) = (clouds(Model::nerf, 30.0), if matches!(device, Device::Cpu) { 64 } else { 48 });
    let camera = Camera::pinhole([side; 2], 1.2 * f64::from(side), above_origin());
    // int16 rounds so little that no sample of so small a view is lost even without a margin.
    for kernel in narrow_kernels(device).into_iter().filter(|it| it.precision() != Precision::I16) {
        let [own, shrunk] = [1.0, 0.001].map(|factor| {
            let mut field = Field::new(&model, &model.stated).unwrap();
            field.scale_margins(factor);
            let options = RenderOptions { kernel: Some(kernel), ..RenderOptions::default() };
            let mut renderer = ViewRenderer::new(device, &Arc::new(field), None, &options, [side; 2]).unwrap();
            (all_bits(&render(&mut renderer, camera).0), renderer.doubts_screen)
        });
        assert_eq!((own.1, shrunk.1), (false, true), "{kernel}");
        assert!(own.0 == shrunk.0, "{kernel}");
    }
}

fn an_empty_ray_is_not_sampled_twice_by_one_network(device: &Device) {
    let camera = Camera::pinhole([6, 6], 7.0, above_origin());
    // These densities give an opacity of 0, of about 5e-6, and of about 1e-4.
    for (raw, n_levels) in [(-40.0, 1), (-12.7, 1), (-9.6, 2)] {
        let mut fog = half_space([0.0; 3], 1.0);
        fog.density = Dense::new([1, 0, 0], vec![0.0], vec![raw]);
        let stated = Settings { samples: Some(8), ..Settings::default() };
        let model = Model { stated, ..Model::mip_nerf(vec![fog]) };
        let [bounded, exact] = [RenderOptions::default(), exact()]
            .map(|options| render(&mut renderer(device, &model, &options), camera).0);
        assert_eq!(2 * bounded.n_density_evaluations, n_levels * exact.n_density_evaluations, "{raw}");
        assert!(max_difference(&bounded.rgb.values, &exact.rgb.values) < 2e-5, "{raw}");
        assert!(max_difference(&bounded.opacity.values, &exact.opacity.values) < 1e-6, "{raw}");
        assert!(max_difference(&bounded.median_depth.values, &exact.median_depth.values) < 1e-4, "{raw}");
        assert!(max_difference(&bounded.depth.values, &exact.depth.values) < 0.05, "{raw}");
    }
}

#[test]
fn a_level_repeats_another_only_with_the_same_network_and_the_same_samples() {
    let repeats = |preset: fn(Vec<Network>) -> Model, n_networks: usize, settings: Settings| {
        let model = preset(vec![half_space([0.0; 3], 1.0); n_networks]);
        let field = Field::new(&model, &settings).unwrap();
        Vec::from_iter((0..field.levels.len()).map(|index| field.repeats_level(index)))
    };
    let usual = Settings::default;
    assert_eq!(repeats(Model::mip_nerf, 1, usual()), [false, true]);
    assert_eq!(repeats(Model::mip_nerf, 1, Settings { levels: Some(3), ..usual() }), [false, false, true]);
    assert_eq!(repeats(Model::mip_nerf, 1, Settings { resample_padding: Some(0.0), ..usual() }), [false; 2]);
    assert_eq!(repeats(Model::nerf, 1, Settings { fine_samples: Some(64), ..usual() }), [false; 2]);
    assert_eq!(repeats(Model::nerf, 2, usual()), [false; 2]);
}

#[test]
fn screening_needs_no_more_memory_than_f32_in_the_least_plan() {
    let model = clouds(Model::nerf, 30.0);
    let field = Field::new(&model, &model.stated).unwrap();
    for kernel in narrow_kernels(&Device::Cpu) {
        let [own, wide] =
            [kernel, kernel.in_f32()].map(|it| Device::Cpu.ray_demand(&field, it, Sampling::Bounded).unwrap());
        assert!(own.bytes(1) == wide.bytes(1) && own.bytes(256) > wide.bytes(256));
    }
}

/// The last level's one weight is exact in any precision, so only the places of its samples could differ.
fn fast_sampling_places_its_samples_in_f32(device: &Device) {
    let mut model = clouds(Model::nerf, 30.0);
    let mut fog = half_space([0.0; 3], 1.0);
    fog.density = Dense::new([1, 0, 0], vec![0.0], vec![2.0]);
    model = Model { stated: model.stated, ..Model::nerf(vec![model.networks.remove(0), fog]) };
    let field = Arc::new(Field::new(&model, &model.stated).unwrap());
    let stored = crate::testing::grid_of(&field, |_| 1.0).to_bytes(crate::model::occupancy::Key::of(&field));
    let target = Target::new(Camera::pinhole([12, 12], 14.0, above_origin()), &field, None);
    for kernel in narrow_kernels(device) {
        let [fast, exact] = [Sampling::Fast, Sampling::Exact].map(|sampling| {
            [kernel, in_f32(kernel)].map(|kernel| {
                let options = RenderOptions { kernel: Some(kernel), ..RenderOptions::new(sampling) };
                let mut renderer = ViewRenderer::new(device, &field, Some(&stored), &options, [12; 2]).unwrap();
                bits(&renderer.render_with(&target, sampling).unwrap().depth.values)
            })
        });
        assert!(fast[0] == fast[1] && exact[0] != exact[1], "{kernel}");
    }
}
