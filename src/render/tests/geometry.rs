//! The density's normals, and the smooth median depth.

use glam::{DMat4, Vec3};

use crate::backend::device::SizeCaps;
use crate::camera::Camera;
use crate::model::*;
use crate::render::*;
use crate::testing::{bits, gpu, half_space, on_both_back_ends, test_file};

on_both_back_ends!(
    normals_follow_the_gradient_through_every_warp,
    normals_change_no_other_output_and_depend_on_no_batch,
    the_smooth_median_has_no_terraces
);

/// There is one of each encoding and of each sampler.
const STORED: [&str; 7] = [
    "../assets/demo",
    "tiny/models/nerf-tf",
    "tiny/models/mip-flax",
    "tiny/ngp/base.ingp",
    "tiny/nerfstudio/run",
    "tiny/multinerf/models/m360-glo-orbax",
    "tiny/multinerf/models/zipnerf-blender-aglo",
];

fn start(device: &Device, model: &Model, max_rays: Option<u32>) -> ViewRenderer {
    let options = RenderOptions { caps: SizeCaps { max_rays, ..SizeCaps::default() }, ..RenderOptions::default() };
    ViewRenderer::new(device, &Arc::new(Field::new(model, &model.stated).unwrap()), None, &options, [8, 8]).unwrap()
}

fn with_normals(renderer: &mut ViewRenderer, mut target: Target) -> RenderedView {
    target.with_density_normals = true;
    renderer.render(&target).unwrap()
}

fn vectors(view: &RenderedView) -> impl Iterator<Item = Vec3> {
    view.density_normals.values.chunks(3).map(Vec3::from_slice)
}

/// Each solid is flat in the warp's domain, and so curved in the world. The query's gradient has a test of its own.
fn normals_follow_the_gradient_through_every_warp(device: &Device) {
    let turned = Placement::Fixed { scale: 0.9, rigid: [[0., 1., 0., 0.1], [-1., 0., 0., 0.2], [0., 0., 1., 0.]] };
    let warps = [
        (Warp::None, false, 1.0, -3.0),
        (Warp::None, true, -1.0, -0.3),
        (Warp::Box { centre: [0.0, 0.0, -3.0], half_sides: [7.0, 9.0, 4.0] }, false, 1.0, 0.55),
        (Warp::Contract, false, 1.0, 0.135),
        (Warp::Spherical { half_side: None }, false, 1.0, -1.6),
    ];
    for (warp, ndc, z, offset) in warps {
        let mut network = half_space([0.3, -0.2, z], offset);
        network.density = Dense::new([1, 0, 0], vec![1e5], vec![0.0]);
        let stated = Settings { ndc: Some(ndc), samples: Some(256), ..Settings::default() };
        let placement = if ndc { Placement::ByDataset } else { turned };
        let mut renderer = start(device, &Model { warp, stated, placement, ..Model::nerf(vec![network]) }, None);
        let pose = DMat4::from_translation([0.1, 0.2, 0.0].into()) * DMat4::from_rotation_y(0.1);
        let target = Target::new(Camera::pinhole([6, 4], 14.0, pose), &renderer.field, None);
        let view = with_normals(&mut renderer, target.clone());
        let behind = |(&depth, at): (&f32, u32)| target.world_point([at % 6, at / 6], 1.01 * f64::from(depth));
        let points = Vec::from_iter(view.depth.values.iter().zip(0..).map(|it| behind(it).as_vec3().to_array()));
        for (normal, value) in vectors(&view).zip(renderer.query(&target, &points, None, true).unwrap()) {
            let wanted = -Vec3::from(value.gradient).normalize();
            assert!(normal.distance(wanted) < 0.01, "{warp:?}, {ndc}: {normal}, not {wanted}");
        }
    }
}

fn normals_change_no_other_output_and_depend_on_no_batch(device: &Device) {
    for name in STORED {
        let model = crate::io::import::load(&test_file(name)).unwrap().model;
        let [mut whole, mut small] = [None, Some(3)].map(|max_rays| start(device, &model, max_rays));
        let target = Target::overview(&whole.field, 5, 0.7);
        let [plain, view] = [whole.render(&target).unwrap(), with_normals(&mut whole, target.clone())];
        assert_eq!(
            [&plain.rgb, &plain.depth].map(|it| bits(&it.values)),
            [&view.rgb, &view.depth].map(|it| bits(&it.values))
        );
        assert_eq!(
            bits(&with_normals(&mut small, target).density_normals.values),
            bits(&view.density_normals.values),
            "{name}"
        );
        let lengths = vectors(&view).map(Vec3::length).zip(&view.opacity.values);
        assert_eq!(lengths.filter(|(length, opacity)| (length - f32::from(**opacity > 0.0)).abs() < 1e-5).count(), 25);
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_normals_are_those_of_the_native_back_end() {
    for name in STORED {
        let model = crate::io::import::load(&test_file(name)).unwrap().model;
        let [native, device] = [Device::Cpu, gpu()].map(|device| {
            let mut renderer = start(&device, &model, None);
            let target = Target::overview(&renderer.field, 8, 0.7);
            with_normals(&mut renderer, target)
        });
        let solid = vectors(&native).zip(vectors(&device)).zip(&native.opacity.values).filter(|it| *it.1 > 0.1);
        let mut errors = Vec::from_iter(solid.map(|((native, device), _)| native.distance(device)));
        errors.sort_by(f32::total_cmp);
        // A gradient jumps at a ReLU's kink and at a cell's side, so rounding can turn a few samples' normals.
        assert!(errors.len() >= 4 && errors[errors.len() * 3 / 4] < 2e-3, "{name}: {errors:?}");
    }
}

fn the_smooth_median_has_no_terraces(device: &Device) {
    // The density is `exp(-10 - 20 z)` below z = 0, so half of the light is gone at this z.
    let surface = -(10.0 + (20.0 * std::f32::consts::LN_2).ln()) / 20.0;
    let mut network = half_space([0.0, 0.0, 1.0], 0.0);
    network.density = Dense::new([1, 0, 0], vec![20.0], vec![-10.0]);
    let mut model = Model::mip_nerf(vec![network]);
    (model.activations.density, model.activations.density_bias) = (Activation::Exp, 0.0);
    (model.stated.samples, model.stated.levels) = (Some(64), Some(1));
    let (mut renderer, mut worst) = (start(device, &model, None), [0.0f32; 2]);
    for height in (0..8).map(|step| 3.0 + step as f32 / 128.0) {
        let camera = Camera::pinhole([1, 1], 100.0, DMat4::from_translation([0.0, 0.0, height.into()].into()));
        let target = Target::new(camera, &renderer.field, None);
        let smooth = renderer.surfaces(&target, &[[0, 0]], &|_| Ok(())).unwrap()[0].0;
        let depths = [smooth, renderer.render(&target).unwrap().median_depth.values[0]];
        worst = [0, 1].map(|kind| worst[kind].max((height - depths[kind] - surface).abs()));
    }
    assert!(worst[0] < 0.005 && worst[1] > 0.025, "{worst:?}");
}
