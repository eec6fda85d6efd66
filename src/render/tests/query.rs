//! Queries of every encoding and warp, against a naive field in f64 and its finite differences.

use glam::{DMat4, DVec3, Vec3};

use super::parts::grid_features;
use crate::backend::device::SizeCaps;
use crate::camera::{Camera, ForwardFacing};
use crate::memory::Memory;
use crate::model::field::synthetic::{self, NetworkShape};
use crate::model::*;
use crate::random::Random;
use crate::render::*;
use crate::testing::{bits, model_of_many_parts, on_both_back_ends, test_file};

on_both_back_ends!(
    the_gradient_is_that_of_finite_differences_in_f64,
    a_query_gives_the_same_bits_in_any_budget,
    summing_queries_along_a_ray_gives_its_pixel
);

/// The dataset that places a model which has no placement of its own.
const SPACE: ForwardFacing = ForwardFacing {
    scale: 0.8,
    bounds: [1.0, 9.0],
    scene_from_scaled: DMat4::from_cols_array(&[0., 1., 0., 0., -1., 0., 0., 0., 0., 0., 1., 0., 0.1, 0.2, -0.3, 1.]),
};
/// The camera's `2 f / W` and `2 f / H`.
const NDC_SCALE: [f64; 2] = [1.25, 2.5];

fn start(device: &Device, model: &Model, options: &RenderOptions) -> (ViewRenderer, Target) {
    model.validate().unwrap();
    let field = Arc::new(Field::new(model, &model.stated).unwrap());
    let target = Target::new(Camera::pinhole([8, 4], 5.0, DMat4::IDENTITY), &field, Some(&SPACE));
    (ViewRenderer::new(device, &field, None, options, [8, 8]).unwrap(), target)
}

fn random_vectors(seed: u64, count: usize, scale: f32) -> Vec<[f32; 3]> {
    Random::new(seed).signed(3 * count).as_chunks().0.iter().map(|&it| (scale * Vec3::from(it)).into()).collect()
}

fn features(encoding: &Encoding, at: DVec3, variance: f64) -> Vec<f64> {
    if let Encoding::Projected(Projected { basis, min_octave, n_octaves }) = encoding {
        let waves =
            basis.iter().flat_map(|&vector| (0..*n_octaves).map(move |k| (vector, f64::from(1 << (min_octave + k)))));
        let pair = |(vector, frequency): ([f32; 3], f64)| {
            let angle = frequency * Vec3::from(vector).as_dvec3().dot(at);
            [angle.sin(), angle.cos()].map(|wave| wave * (-0.5 * variance * frequency.powi(2)).exp())
        };
        return waves.flat_map(pair).collect();
    }
    if let Some(grid) = encoding.grid().filter(|grid| grid.is_multisampled) {
        let downweight = |level: &GridLevel| {
            (1.0 - (-1.0 / (std::f64::consts::TAU * variance * f64::from(level.scale).powi(2))).exp()).sqrt()
        };
        let of_features = grid.levels.iter().flat_map(|level| vec![downweight(level); grid.features as usize]);
        let blended = grid_features(grid, at).into_iter().zip(of_features).map(|(feature, gain)| feature * gain);
        return blended.chain(grid.levels.iter().map(|level| 2.0 * downweight(level) - 1.0)).collect();
    }
    let Encoding::Frequency(Frequencies { identity, min_octave, n_octaves, top_octave }) = *encoding else {
        return grid_features(encoding.grid().unwrap(), at);
    };
    let waves = (0..n_octaves).flat_map(|wave| {
        let (frequency, radians) = match top_octave {
            Some(top) => ((f64::from(top * wave as f32) / f64::from(n_octaves - 1)).exp2(), std::f64::consts::TAU),
            None => (f64::from(1 << (min_octave + wave)), 1.0),
        };
        [f64::sin, f64::cos]
            .map(|wave| (radians * frequency * at).map(wave) * (-0.5 * variance * frequency.powi(2)).exp())
    });
    identity.then_some(at).into_iter().chain(waves).flat_map(<[f64; 3]>::from).collect()
}

fn naive_density(model: &Model, point: DVec3) -> f64 {
    let (scale, placed) = match model.placement {
        Placement::ByDataset => (SPACE.scale, SPACE.scene_from_scaled.transform_point3(SPACE.scale * point)),
        Placement::Fixed { scale, rigid } => {
            (scale, rigid.map(|row| DVec3::from_slice(&row).dot(scale * point) + row[3]).into())
        }
    };
    let (DVec3 { x, y, z }, radius, is_ndc) = (placed, placed.abs().max_element(), model.stated.ndc == Some(true));
    let warped = match model.warp {
        Warp::None if is_ndc => DVec3::new(-NDC_SCALE[0] * x / z, -NDC_SCALE[1] * y / z, 1.0 + 2.0 / z),
        Warp::None => placed,
        Warp::Spherical { half_side } => {
            let contracted =
                placed * if placed.length() < 1.0 { 1.0 } else { (2.0 - 1.0 / placed.length()) / placed.length() };
            half_side.map_or(contracted, |half_side| 0.5 * contracted / f64::from(half_side) + 0.5)
        }
        Warp::Box { centre, half_sides } => {
            0.5 + 0.5 * (placed - Vec3::from(centre).as_dvec3()) / Vec3::from(half_sides).as_dvec3()
        }
        Warp::Contract => (if radius < 1.0 { placed } else { (2.0 - 1.0 / radius) * placed / radius } + 2.0) / 4.0,
    };
    if (is_ndc && z > -1.0) || (model.warp.is_bounded() && (warped - 0.5).abs().max_element() >= 0.5) {
        return 0.0;
    }
    let network = model.networks.last().unwrap();
    let deviations = [("mip-nerf", 1.0 / 256.0), ("mip-nerf-360", 1.0 / 1024.0), ("zip-nerf", 1.0 / 4096.0)];
    let deviation: f64 = deviations.iter().find(|(family, _)| *family == model.family).map_or(0.0, |it| it.1);
    let position = features(&network.position, warped, deviation * deviation);
    let linear = |hidden: &[f64], layer: &Dense| -> Vec<f64> {
        let inputs = [hidden, &position[..layer.n_position]].concat();
        let weight = |input: usize, output: usize| f64::from(layer.weights[input * layer.n_outputs() + output]);
        let dot = |output| inputs.iter().enumerate().map(|(input, x)| x * weight(input, output)).sum::<f64>();
        (0..layer.n_outputs()).map(|output| f64::from(layer.bias[output]) + dot(output)).collect()
    };
    let relu = |hidden: Vec<f64>, layer: &Dense| linear(&hidden, layer).iter().map(|x| x.max(0.0)).collect();
    let raw = linear(&network.trunk.iter().fold(Vec::new(), relu), &network.density)[0];
    let x = raw + f64::from(model.activations.density_bias);
    let density = match model.activations.density {
        Activation::Relu => x.max(0.0),
        Activation::Softplus => x.exp().ln_1p(),
        Activation::Exp => x.exp(),
    };
    density * if is_ndc { 1.0 } else { scale }
}

fn models() -> Vec<(&'static str, Model)> {
    let network = |shape: NetworkShape| {
        let mut network = synthetic::network(shape, 3);
        network.density.bias[0] = 2.0;
        network
    };
    let nerf = Model::nerf(vec![network(NetworkShape::ODD[3]), network(NetworkShape::ODD[1])]);
    let ndc = Model { stated: Settings { ndc: Some(true), ..Settings::default() }, ..nerf.clone() };
    let mut turns = Model { warp: Warp::Contract, ..nerf.clone() };
    turns.networks[1].position =
        Encoding::Frequency(Frequencies { identity: true, min_octave: 0, n_octaves: 4, top_octave: Some(2.5) });
    let mut integrated = Model::mip_nerf(vec![network(NetworkShape::ODD[0])]);
    integrated.networks[0].position =
        Encoding::Frequency(Frequencies { identity: true, min_octave: 6, n_octaves: 4, top_octave: None });
    let mut boxed =
        Model { warp: Warp::Box { centre: [0.2, 0.0, 0.3], half_sides: [1.5, 1.7, 1.2] }, ..model_of_many_parts() };
    boxed.activations.density = Activation::Exp;
    boxed.networks[1].density.weights.iter_mut().for_each(|weight| *weight *= 0.3);
    let Encoding::Grid(grid) = &mut boxed.networks[1].position else { panic!() };
    Arc::make_mut(grid).table = Table::F16(grid.table.to_f32().into_iter().map(half::f16::from_f32).collect());
    let stored =
        |name: &str| crate::io::import::load(&test_file(&format!("tiny/multinerf/models/{name}"))).unwrap().model;
    let [mut projected, mut multisampled] = ["m360-glo-orbax", "zipnerf-blender-aglo"].map(stored);
    // Most of their space is empty, and their highest octaves are too fine for the differences.
    for model in [&mut projected, &mut multisampled] {
        model.networks.last_mut().unwrap().density.bias[0] += 6.0;
    }
    let last = projected.networks.last_mut().unwrap();
    for layer in last.layers_mut().filter(|layer| layer.n_position > 0) {
        let (n_hidden, n_outputs) = (layer.n_hidden, layer.n_outputs());
        let rows = layer.weights.chunks_mut(n_outputs).skip(n_hidden).enumerate();
        rows.filter(|(feature, _)| feature / 2 % 12 > 6).for_each(|(_, row)| row.fill(0.0));
    }
    vec![
        ("a basis, contracted to a ball", projected),
        ("a multisampled grid", multisampled),
        ("frequencies", nerf),
        ("frequencies in NDC", ndc),
        ("turns, contracted", turns),
        ("integrated frequencies", integrated),
        ("a grid, contracted", model_of_many_parts()),
        ("a grid of f16 in a box", boxed),
    ]
}

fn the_gradient_is_that_of_finite_differences_in_f64(device: &Device) {
    const N_POINTS: usize = 300;
    for (name, model) in models() {
        let ((mut renderer, target), points) =
            (start(device, &model, &RenderOptions::default()), random_vectors(1, N_POINTS, 4.0));
        let (mut n_dense, mut n_off) = (0, 0);
        for (&point, got) in points.iter().zip(renderer.query(&target, &points, None, true).unwrap()) {
            let (point, step) = (Vec3::from(point).as_dvec3(), 1e-7);
            let slope = |axis: DVec3| {
                (naive_density(&model, point + step * axis) - naive_density(&model, point - step * axis)) / (2.0 * step)
            };
            let (density, gradient) = (naive_density(&model, point), DVec3::from(DVec3::AXES.map(slope)));
            let slack = 1e-6 * gradient.length();
            assert!(
                (density - f64::from(got.density)).abs() <= 1e-4 * (1.0 + density) + slack,
                "{name}: {got:?}, not {density}"
            );
            n_dense += usize::from(gradient.length() > 1e-3);
            n_off +=
                usize::from(gradient.distance(Vec3::from(got.gradient).as_dvec3()) > 1e-3 * gradient.length() + 1e-6);
        }
        // In f32, a point that is very near the kink of a ReLU may fall on its other side.
        assert!(n_dense > N_POINTS / 5 && n_off <= N_POINTS / 50, "{name}: {n_off} of {n_dense} gradients are off");
    }
}

fn a_query_gives_the_same_bits_in_any_budget(device: &Device) {
    let (points, directions) = (random_vectors(1, 700, 3.0), random_vectors(2, 700, 1.0));
    for model in [models().swap_remove(0).1, model_of_many_parts()] {
        let [least, odd, most] = [Some(1), Some(37), None].map(|max_rays| {
            let caps = SizeCaps { memory: Some(Memory::Bytes(32 << 20)), max_rays, ..SizeCaps::default() };
            let (mut renderer, target) = start(device, &model, &RenderOptions { caps, ..RenderOptions::default() });
            let values = renderer.query(&target, &points, Some(&directions), true).unwrap();
            Vec::from_iter(values.iter().flat_map(|it| bits(&[&[it.density][..], &it.gradient, &it.rgb].concat())))
        });
        assert!(least == most && odd == most, "{}", model.family);
    }
}

/// This ties the units of density, the colours and the occupancy to what is rendered.
fn summing_queries_along_a_ray_gives_its_pixel(device: &Device) {
    const N_STEPS: usize = 3000;
    let stored = ["../assets/demo", "tiny/ngp/base.ingp", "fixtures/run-version-1/model.safetensors"];
    for name in stored {
        let model = crate::io::import::load(&test_file(name)).unwrap().model;
        let (mut renderer, _) = start(device, &model, &RenderOptions::default());
        let target = Target::overview(&renderer.field, 5, 0.7);
        let (view, field) = (renderer.render(&target).unwrap(), renderer.field.clone());
        let opaque = (0..25).max_by(|&a, &b| view.opacity.values[a].total_cmp(&view.opacity.values[b])).unwrap();
        let on_ray = |depth: f64| target.world_point([opaque as u32 % 5, opaque as u32 / 5], depth).as_vec3();
        let near = target.depth([opaque as u32 % 5, opaque as u32 / 5], 0.0);
        let step = 2.0 * f64::from(view.depth.values[opaque]) / N_STEPS as f64;
        let points = Vec::from_iter((0..N_STEPS).map(|index| on_ray(near + step * index as f64).to_array()));
        let along = on_ray(step) - on_ray(0.0);
        let (mut rgb, mut light) = (Vec3::ZERO, 1.0);
        for value in
            renderer.query(&target, &points, Some(&[(on_ray(1.0) - on_ray(0.0)).into(); N_STEPS]), false).unwrap()
        {
            let weight = light * (1.0 - (-value.density * along.length()).exp());
            (rgb, light) = (rgb + weight * Vec3::from(value.rgb), light - weight);
        }
        let (got, want) =
            (rgb + light * Vec3::from(field.background()), Vec3::from_slice(&view.rgb.values[3 * opaque..]));
        let opacity = view.opacity.values[opaque];
        assert!(opacity > 0.3 && (1.0 - light - opacity).abs() < 0.03, "{name}: {} and {opacity}", 1.0 - light);
        assert!(got.abs_diff_eq(want, 0.03), "{name}: {got} and {want}");
    }
}
