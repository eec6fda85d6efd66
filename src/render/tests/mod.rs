mod geometry;
mod parts;
mod query;
mod sampling;

use glam::{DMat4, DVec3, Vec3};

use super::*;
use crate::backend::device::SizeCaps;
use crate::camera::{Camera, Lens, Window};
use crate::io::dataset::{Dataset, Split};
use crate::metrics::{self, Tiler};
use crate::model::{Model, Network, Settings};
use crate::testing::{bits, gpu, max_difference, on_both_back_ends, test_file};

on_both_back_ends!(
    a_facing_plane_has_constant_depth,
    a_tilted_plane_has_its_own_normal,
    the_foxs_lens_bends_rays_as_opencv_does,
    a_lens_has_a_fourth_radial_term_and_a_fisheye_has_tangential_ones,
    neither_batch_nor_crop_changes_a_bit,
    a_view_that_fails_its_audit_is_rendered_exactly,
    a_lost_white_plane_fails_the_audit_in_opacity_or_depth,
    an_overflow_is_an_error_and_not_a_picture,
    a_colour_that_is_not_finite_is_an_error,
);

fn renderer(device: &Device, model: &Model, options: &RenderOptions) -> ViewRenderer {
    ViewRenderer::new(device, &Arc::new(Field::new(model, &model.stated).unwrap()), None, options, [64, 64]).unwrap()
}

fn render(renderer: &mut ViewRenderer, camera: Camera) -> (RenderedView, Target) {
    let target = Target::new(camera, &renderer.field, None);
    (renderer.render(&target).unwrap(), target)
}

fn exact() -> RenderOptions {
    RenderOptions::new(Sampling::Exact)
}

fn above_origin() -> DMat4 {
    DMat4::from_translation(4.0 * DVec3::Z)
}

/// Sampled so finely that depth is good to a thousandth.
fn plane(preset: fn(Vec<Network>) -> Model, normal: Vec3) -> Model {
    let stated = Settings { samples: Some(512), fine_samples: Some(128), ..Settings::default() };
    Model { stated, ..preset(vec![crate::testing::half_space(normal.into(), 0.25)]) }
}

fn tiny(model: &str) -> (Model, Camera) {
    let dataset = Dataset::open(&test_file("tiny/spheres")).unwrap();
    let camera = dataset.split(Split::Test).unwrap()[1].scaled(1).unwrap().camera;
    (crate::io::import::load(&test_file("tiny/models").join(model)).unwrap().model, camera)
}

fn a_facing_plane_has_constant_depth(device: &Device) {
    for (preset, corner) in
        [(Model::nerf as fn(_) -> _, Vec3::new(0.6, 0.4, 1.0)), (Model::mip_nerf, Vec3::new(0.55, 0.35, 1.0))]
    {
        let camera = Camera::pinhole([12, 8], 10.0, above_origin());
        let (frame, target) = render(&mut renderer(device, &plane(preset, Vec3::Z), &exact()), camera);
        assert!(max_difference(&frame.depth.values, &[3.75; 96]) < 2e-3, "{:?}", frame.depth);
        assert!(max_difference(&frame.opacity.values, &[1.0; 96]) < 1e-5);
        assert!(max_difference(&frame.rgb.values, &[0.5; 288]) < 1e-5);
        assert!((frame.distance(&target).unwrap().values[0] - 3.75 * corner.length()).abs() < 3e-3);
    }
}

fn a_tilted_plane_has_its_own_normal(device: &Device) {
    let normal = Vec3::new(0.3, -0.2, 1.0).normalize();
    let mut renderer = renderer(device, &plane(Model::mip_nerf, normal), &exact());
    let pose = DMat4::from_rotation_z(1.0) * DMat4::from_rotation_x(0.2) * above_origin();
    let (frame, target) = render(&mut renderer, Camera::pinhole([9, 7], 16.0, pose));
    let mut tiler = Tiler::new(device, &renderer.workspace, &Default::default()).unwrap();
    let depths = metrics::DepthMap { depth: &frame.depth, opacity: &frame.opacity, storage: Storage::Memory };
    let [normals, _] = depths.normals(&mut tiler, target.world_camera(), target.window).unwrap();
    let normals = normals.into_raster().unwrap();
    assert!(max_difference(&normals.values, &normal.to_array().repeat(63)) < 5e-3, "{normals:?}");
}

fn the_foxs_lens_bends_rays_as_opencv_does(device: &Device) {
    let camera = Camera {
        focal: [1375.52, 1374.49].into(),
        centre: [554.558, 965.268].into(),
        lens: Lens::OpenCv { k: [0.0578421, -0.0805099, 0.0, 0.0], p: [-0.000980296, 0.00015575] },
        ..Camera::pinhole([1080, 1920], 1.0, above_origin())
    };
    let normal = Vec3::new(0.4, 0.2, 1.0);
    let mut renderer = renderer(device, &plane(Model::mip_nerf, normal), &exact());
    let rays: Vec<serde_json::Value> =
        serde_json::from_slice(&std::fs::read(test_file("fox-lens.json")).unwrap()).unwrap();
    assert!(!rays.is_empty());
    for ray in rays {
        let pixel: [f64; 2] = serde_json::from_value(ray["pixel"].clone()).unwrap();
        let want: [f32; 3] = serde_json::from_value(ray["camera_direction"].clone()).unwrap();
        assert!(max_difference(&camera.direction(pixel.into()).as_vec3().to_array(), &want) < 1e-6);
        // The device's ray shows in where it meets the plane.
        let mut target = Target::new(camera, &renderer.field, None);
        target.window = Window { x: pixel[0] as u32, y: pixel[1] as u32, width: 1, height: 1 };
        let depth = renderer.render(&target).unwrap().depth.values[0];
        assert!((depth + 3.75 / normal.dot(want.into())).abs() < 1e-3, "{pixel:?}: {depth}");
    }
}

fn a_lens_has_a_fourth_radial_term_and_a_fisheye_has_tangential_ones(device: &Device) {
    let (k, p, normal) = ([0.0, 0.0, 0.0, 2.0], [0.05, 0.0], Vec3::new(0.1, 0.3, 1.0));
    let mut renderer = renderer(device, &plane(Model::mip_nerf, normal), &exact());
    // Both lenses show (0, 0.5) at y (1 + k4 y^8) + 3 p1 y^2.
    let shown = 0.5 * (1.0 + 2.0 / 256.0) + 3.0 * 0.05 * 0.25;
    for (lens, y) in [(Lens::OpenCv { k, p }, 0.5), (Lens::Fisheye { k, p }, 0.5f32.tan())] {
        let camera =
            Camera { centre: [0.5, 0.5 - 1e3 * shown].into(), lens, ..Camera::pinhole([1, 1], 1e3, above_origin()) };
        let depth = render(&mut renderer, camera).0.depth.values[0];
        assert!((depth + 3.75 / normal.dot(Vec3::new(0.0, -y, -1.0))).abs() < 1e-3, "{lens:?}: {depth}");
    }
}

fn neither_batch_nor_crop_changes_a_bit(device: &Device) {
    for (name, sampling) in [
        ("nerf-tf", Sampling::Fast),
        ("nerf-tf", Sampling::Bounded),
        ("mip-flax", Sampling::Fast),
        ("mip-flax", Sampling::Bounded),
        ("mip-flax", Sampling::Exact),
    ] {
        let (model, camera) = tiny(name);
        let field = Arc::new(Field::new(&model, &model.stated).unwrap());
        let mut target = Target::new(camera, &field, None);
        let mut first = ViewRenderer::new(device, &field, None, &RenderOptions::new(sampling), [64, 64]).unwrap();
        let whole = first.render_with(&target, sampling).unwrap();
        let stored = first.grid.map(|grid| grid.to_bytes(crate::model::occupancy::Key::of(&field)));
        target.window = Window { x: 9, y: 8, width: 5, height: 3 };
        for n_rays in [1, 7, 4096] {
            let caps = SizeCaps { max_rays: Some(n_rays), ..SizeCaps::default() };
            let options = RenderOptions { caps, ..RenderOptions::new(sampling) };
            let mut renderer = ViewRenderer::new(device, &field, stored.as_deref(), &options, [64, 64]).unwrap();
            let crop = renderer.render_with(&target, sampling).unwrap();
            assert!(crop.opacity.values.iter().any(|&opacity| opacity > 0.5));
            for (crop, whole) in [(&crop.rgb, &whole.rgb), (&crop.depth, &whole.depth), (&crop.opacity, &whole.opacity)]
            {
                assert_eq!(bits(&crop.values), bits(&whole.crop(target.window).values), "{name}, {sampling}, {n_rays}");
            }
        }
    }
}

fn a_view_that_fails_its_audit_is_rendered_exactly(device: &Device) {
    let (model, camera) = (
        Model::nerf(vec![crate::testing::half_space([0.0, 0.0, 1.0], 0.25)]),
        Camera::pinhole([8, 8], 9.0, above_origin()),
    );
    let mut fast = renderer(device, &model, &RenderOptions::new(Sampling::Fast));
    assert_eq!(render(&mut fast, camera).0.sampling, Sampling::Fast);

    let empty = crate::testing::grid_of(&fast.field, |_| 0.0);
    fast.tracer.set_grid(&empty).unwrap();
    let (frame, _) = render(&mut fast, camera);
    assert!(frame.sampling == Sampling::Exact && frame.audit.unwrap().agreement_db.0 < 10.0);
    assert!(max_difference(&frame.rgb.values, &[0.5; 192]) < 1e-5);
}

fn a_lost_white_plane_fails_the_audit_in_opacity_or_depth(device: &Device) {
    let mut model = Model::nerf(vec![crate::testing::half_space([0.0, 0.0, 1.0], 0.25)]);
    model.networks[0].colour[0].bias.fill(20.0);
    let mut fast = renderer(device, &model, &RenderOptions::new(Sampling::Fast));
    for (known_below, lost) in [(-9.0, "opacity"), (-1.0, "depth")] {
        let grid = crate::testing::grid_of(&fast.field, |point| f32::from(point.z < known_below));
        fast.tracer.set_grid(&grid).unwrap();
        let audit = render(&mut fast, Camera::pinhole([8, 8], 9.0, above_origin())).0.audit.unwrap();
        assert!(audit.agreement_db.0 > 60.0 && audit.failure().unwrap().contains(lost), "{audit:?}");
    }
}

fn an_overflow_is_an_error_and_not_a_picture(device: &Device) {
    let mut model = Model::nerf(vec![crate::testing::half_space([0.0, 0.0, 1.0], 0.25)]);
    model.networks[0].density.weights[0] = 1e36;
    let mut renderer = renderer(device, &model, &exact());
    let [near, far] = [4.0, -1e4].map(|z| Camera::pinhole([3, 2], 4.0, DMat4::from_translation(z * DVec3::Z)));
    let error = renderer.render(&Target::new(far, &renderer.field, None)).unwrap_err();
    assert!(error.to_string().contains("pixel (0, 0) met a NaN or an infinity"), "{error}");
    assert!(render(&mut renderer, near).0.opacity.values[0] > 0.99);
}

fn a_colour_that_is_not_finite_is_an_error(device: &Device) {
    for sign in [1.0, -1.0] {
        let mut model = Model::nerf(vec![crate::testing::half_space([0.0, 0.0, 1.0], 0.25)]);
        model.networks[0].colour[0].weights[1] = sign * 1e36;
        let mut renderer = renderer(device, &model, &exact());
        let camera = Camera::pinhole([3, 2], 4.0, DMat4::from_translation(-1e4 * DVec3::Z));
        let error = renderer.render(&Target::new(camera, &renderer.field, None)).unwrap_err();
        assert!(error.to_string().contains("met a NaN or an infinity"), "{error}");
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_fast_sampling_skips_what_the_native_back_end_skips() {
    for name in ["nerf-tf", "mip-flax"] {
        let (model, camera) = tiny(name);
        let options = RenderOptions { precision: PrecisionChoice::F32, ..RenderOptions::new(Sampling::Fast) };
        let [native, device] =
            [Device::Cpu, gpu()].map(|device| render(&mut renderer(&device, &model, &options), camera).0);
        assert_eq!((native.sampling, device.sampling), (Sampling::Fast, Sampling::Fast));
        assert!(max_difference(&native.rgb.values, &device.rgb.values) < 2e-3);
        assert!(
            native.n_density_evaluations.abs_diff(device.n_density_evaluations) * 200 < native.n_density_evaluations
        );
    }
}
