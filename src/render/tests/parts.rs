//! Choices of parts that no preset makes, against a naive renderer in f64.

use glam::{DMat4, DVec2, DVec3, DVec4};

use crate::camera::{Camera, Lens};
use crate::model::*;
use crate::render::*;
use crate::testing::{max_difference, model_of_many_parts, on_both_back_ends};

on_both_back_ends!(
    every_warp_renders_as_the_naive_formulas_do,
    fast_sampling_follows_a_warp,
    a_table_in_f16_gives_the_pixels_of_its_values_in_f32
);

fn camera() -> Camera {
    let pose = DMat4::from_rotation_y(0.4) * DMat4::from_translation(DVec3::new(0.3, -0.2, 4.0));
    Camera { lens: Lens::OpenCv { k: [0.1, 0.0, 0.0, 0.0], p: [0.0; 2] }, ..Camera::pinhole([6, 5], 5.0, pose) }
}

fn render(device: &Device, model: &Model, sampling: Sampling) -> RenderedView {
    model.validate().unwrap();
    let field = Arc::new(Field::new(model, &model.stated).unwrap());
    let options = RenderOptions { precision: PrecisionChoice::F32, ..RenderOptions::new(sampling) };
    let mut renderer = ViewRenderer::new(device, &field, None, &options, [8, 8]).unwrap();
    renderer.render(&Target::new(camera(), &field, None)).unwrap()
}

pub(super) fn grid_features(grid: &Grid, point: DVec3) -> Vec<f64> {
    let (table, mut features, mut first) = (grid.table.to_f32(), Vec::new(), 0);
    for level in &grid.levels {
        let at = point * f64::from(level.scale) + f64::from(grid.shift);
        let mut sums = vec![0.0; grid.features as usize];
        for corner in 0..8 {
            let vertex = at.floor() + DVec3::from_array([0, 1, 2].map(|axis| f64::from((corner >> axis) & 1)));
            let [x, y, z] = vertex.as_ivec3().as_uvec3().to_array();
            if grid.is_multisampled && level.side.is_some_and(|side| x.max(y).max(z) >= side) {
                continue;
            }
            let hashed =
                x.wrapping_mul(grid.primes[0]) ^ y.wrapping_mul(grid.primes[1]) ^ z.wrapping_mul(grid.primes[2]);
            let entry = first + level.side.map_or(hashed, |side| x + side * (y + side * z)) % level.n_entries;
            for (sum, &value) in sums.iter_mut().zip(&table[(entry * grid.features) as usize..]) {
                *sum += (1.0 - (at - vertex).abs()).element_product() * f64::from(value);
            }
        }
        features.extend(sums);
        first += level.n_entries;
    }
    features
}

/// Returns density and colour. The test's network has zeros for all but the harmonics of degrees 0 and 1.
fn query(model: &Model, network: &Network, point: DVec3, direction: DVec3) -> (f64, DVec3) {
    let radius = point.abs().max_element();
    let warped = match model.warp {
        Warp::Box { centre, half_sides } => {
            let [centre, half] = [centre, half_sides].map(|it| DVec3::from_array(it.map(f64::from)));
            (point - (centre - half)) / (2.0 * half)
        }
        _ => (if radius < 1.0 { point } else { (2.0 - 1.0 / radius) * point / radius } + 2.0) / 4.0,
    };
    if warped.min_element() <= 0.0 || warped.max_element() >= 1.0 {
        return (0.0, DVec3::ZERO);
    }
    let position = grid_features(network.position.grid().unwrap(), warped);
    let mut harmonics =
        vec![0.28209479, -0.48860251 * direction.y, 0.48860251 * direction.z, -0.48860251 * direction.x];
    harmonics.resize(N_HARMONICS, 0.0);
    let linear = |hidden: &[f64], layer: &Dense| -> Vec<f64> {
        let inputs = [hidden, &position[..layer.n_position], &harmonics[..layer.n_direction]].concat();
        let dot = |j: usize| -> f64 {
            inputs.iter().enumerate().map(|(i, x)| x * f64::from(layer.weights[i * layer.n_outputs() + j])).sum()
        };
        (0..layer.n_outputs()).map(|j| f64::from(layer.bias[j]) + dot(j)).collect()
    };
    let relu = |hidden: Vec<f64>, layer: &Dense| linear(&hidden, layer).iter().map(|x| x.max(0.0)).collect();
    let outputs = linear(&network.trunk.iter().fold(Vec::new(), relu), &network.density);
    let density = (outputs[0] - 1.0).exp().ln_1p();
    let Some((rgb, hidden)) = network.colour.split_last() else { return (density, DVec3::ZERO) };
    (density, 1.0 / (1.0 + (-DVec3::from_slice(&linear(&hidden.iter().fold(outputs, relu), rgb))).exp()))
}

/// NeRF's two levels. Returns the colour over white, and depth along the camera's axis in the dataset's units.
fn naive(model: &Model, pixel: DVec2) -> (DVec3, f64) {
    let Placement::Fixed { scale, rigid } = model.placement else { panic!() };
    let place = |vector: DVec4| DVec3::from_array(rigid.map(|row| DVec4::from(row).dot(vector)));
    let camera = Camera { lens: if model.rays.follows_lens { camera().lens } else { Lens::Pinhole }, ..camera() };
    let along = camera.world_from_camera.transform_vector3(camera.direction(pixel + 0.5));
    let origin = place((scale * camera.world_from_camera.w_axis.truncate()).extend(1.0));
    let direction = place(along.extend(0.0)).normalize();
    let weigh = |network: &Network, t: &[f64]| -> Vec<(f64, DVec3)> {
        let mut transmittance = 1.0;
        let weigh_one = |(index, at): (usize, &f64)| {
            let (density, colour) = query(model, network, origin + at * direction, direction);
            let weight = transmittance * (1.0 - (-density * t.get(index + 1).map_or(1e10, |next| next - at)).exp());
            transmittance -= weight;
            (weight, colour)
        };
        t.iter().enumerate().map(weigh_one).collect()
    };
    let mut t: Vec<f64> = (0..64).map(|index| 0.5 + 4.5 * f64::from(index) / 63.0).collect();
    let bins: Vec<f64> = weigh(&model.networks[0], &t)[1..63].iter().map(|(weight, _)| weight + 1e-5).collect();
    let cdf: Vec<f64> = (0..=62).map(|end| bins[..end].iter().sum::<f64>() / bins.iter().sum::<f64>()).collect();
    for u in (0..128).map(|index| f64::from(index) / 127.0) {
        let bin = (cdf.partition_point(|&low| low <= u) - 1).min(61);
        t.push(0.5 + 4.5 * (bin as f64 + 0.5 + (u - cdf[bin]) / (cdf[bin + 1] - cdf[bin])) / 63.0);
    }
    t.sort_by(f64::total_cmp);
    let samples = weigh(&model.networks[1], &t);
    let opacity: f64 = samples.iter().map(|(weight, _)| weight).sum();
    let distance = samples.iter().zip(&t).map(|((weight, _), t)| weight * t).sum::<f64>() / opacity.max(1e-30);
    (
        samples.iter().map(|&(weight, colour)| weight * colour).sum::<DVec3>() + 1.0 - opacity,
        distance / scale / along.length(),
    )
}

fn every_warp_renders_as_the_naive_formulas_do(device: &Device) {
    for (warp, follows_lens) in
        [(Warp::Contract, true), (Warp::Box { centre: [0.2, 0.0, 0.3], half_sides: [1.5, 1.7, 1.6] }, false)]
    {
        let mut model = Model { warp, ..model_of_many_parts() };
        model.rays.follows_lens = follows_lens;
        model.networks[1].colour[1].weights[(7 + 4) * 6..].fill(0.0);
        let pixels = (0..30).map(|index| naive(&model, DVec2::new((index % 6).into(), (index / 6).into())));
        let (rgb, depth): (Vec<_>, Vec<_>) =
            pixels.map(|(rgb, depth)| (rgb.as_vec3().to_array(), depth as f32)).unzip();
        let view = render(device, &model, Sampling::Exact);
        let errors = [max_difference(&view.rgb.values, rgb.as_flattened()), max_difference(&view.depth.values, &depth)];
        assert!(errors[0] < 1e-4 && errors[1] < 1e-3, "{warp:?}: {errors:?}");
        assert!(max_difference(&view.rgb.values, &rgb[0].repeat(30)) > 0.05, "the picture must not be flat");
    }
}

fn fast_sampling_follows_a_warp(device: &Device) {
    let model = Model { warp: Warp::Box { centre: [0.2, 0.0, 0.3], half_sides: [0.8; 3] }, ..model_of_many_parts() };
    let [fast, exact] = [Sampling::Fast, Sampling::Exact].map(|sampling| render(device, &model, sampling));
    assert_eq!(fast.sampling, Sampling::Fast, "{:?}", fast.audit);
    assert!(fast.n_density_evaluations < exact.n_density_evaluations * 3 / 4, "{}", fast.n_density_evaluations);
    assert!(max_difference(&fast.rgb.values, &exact.rgb.values) < 5e-3);
}

fn a_table_in_f16_gives_the_pixels_of_its_values_in_f32(device: &Device) {
    let with_tables = |convert: fn(Vec<half::f16>) -> Table| {
        let mut model = model_of_many_parts();
        for network in &mut model.networks {
            let Encoding::Grid(grid) = &mut network.position else { panic!() };
            Arc::make_mut(grid).table = convert(grid.table.to_f32().into_iter().map(half::f16::from_f32).collect());
        }
        render(device, &model, Sampling::Exact).rgb.values
    };
    let widened = with_tables(|halves| Table::F32(halves.into_iter().map(f32::from).collect()));
    assert_eq!(with_tables(Table::F16), widened);
}
