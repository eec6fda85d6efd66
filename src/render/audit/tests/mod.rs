mod study;

use std::sync::Arc;

use glam::{DMat4, DVec2, DVec3, Quat, Vec3};

use self::study::{Solid, field_of};
use super::*;
use crate::backend::device::{Device, SizeCaps};
use crate::camera::{Camera, Lens};
use crate::model::{Dense, Model, Network, Settings, Warp};
use crate::render::RenderOptions;
use crate::testing::{grid_of, half_space, on_both_back_ends};

on_both_back_ends!(a_lost_white_plate_fails_in_opacity_or_depth, the_photograph_leads_the_audit_to_a_lost_speck);

fn upright(centre: [f32; 3], radii: [f32; 3]) -> Solid {
    Solid::new(centre.into(), radii.into(), Quat::IDENTITY)
}

fn from_above(side: u32) -> Camera {
    Camera::pinhole([side; 2], 1.4 * f64::from(side), DMat4::from_translation(4.0 * DVec3::Z))
}

/// A renderer whose grid knows only the first solid, and has doubts about `doubted`.
fn losing(
    device: &Device,
    solids: &[Solid],
    raw_colour: f32,
    max_rays: Option<u32>,
    doubted: Option<Vec3>,
) -> ViewRenderer {
    let field = field_of(solids, raw_colour);
    let peak = |point: Vec3| doubted.map_or(-1.0, |centre| -(4.0 * point.distance(centre) + 0.5).min(1.0));
    let grid = grid_of(&field, |point| if solids[0].depth(point) > 0.0 { 1.0 } else { peak(point) });
    let stored = grid.to_bytes(crate::model::occupancy::Key::of(&field));
    let options =
        RenderOptions { caps: SizeCaps { max_rays, ..SizeCaps::default() }, ..RenderOptions::new(Sampling::Fast) };
    ViewRenderer::new(device, &field, Some(&stored), &options, [200; 2]).unwrap()
}

fn a_lost_white_plate_fails_in_opacity_or_depth(device: &Device) {
    let plate = upright([0.0, 0.0, 1.0], [0.6, 0.6, 0.1]);
    for (behind, lost) in [(0.2, "opacity"), (3.0, "depth")] {
        let mut renderer = losing(device, &[upright([0.0, 0.0, -1.0], [behind, behind, 0.5]), plate], 20.0, None, None);
        let audit = renderer.audit(&Target::new(from_above(48), &renderer.field, None)).unwrap().unwrap();
        assert!(audit.agreement_db.0 > 60.0 && audit.failure().unwrap().contains(lost), "{audit:?}");
    }
}

const SPECK: [f32; 3] = [0.9, 0.6, 0.2];

fn body_and_speck() -> [Solid; 2] {
    [upright([0.0; 3], [0.4; 3]), upright(SPECK, [0.05, 0.05, 0.2])]
}

fn the_photograph_leads_the_audit_to_a_lost_speck(device: &Device) {
    let audits = [None, Some(7)].map(|max_rays| {
        let mut renderer = losing(device, &body_and_speck(), -20.0, max_rays, None);
        let mut target = Target::new(from_above(200), &renderer.field, None);
        target.window = Window { x: 154, y: 44, width: 24, height: 24 };
        let before = renderer.audit(&target).unwrap().unwrap();
        let [fast, exact] = [Some(before), None].map(|audit| renderer.render_audited(&target, audit).unwrap().rgb);
        assert!(before.passes() && renderer.audit_against(&target, before, [&fast, &fast]).unwrap().passes());

        let after = renderer.audit_against(&target, before, [&fast, &exact]).unwrap();
        let error: f32 = fast.values.iter().zip(&exact.values).map(|(a, b)| (a - b).powi(2)).sum();
        let truth = Decibels::of_error(f64::from(error) / (3.0 * 200.0 * 200.0));
        assert!(!after.passes() && (after.agreement_db.0 - truth.0).abs() < 1.0, "{after:?} against {truth}");
        after.agreements()
    });
    assert_eq!(audits[0], audits[1], "the size of a batch must not matter");
}

#[test]
fn a_peak_that_fell_short_of_density_leads_the_audit_to_a_lost_speck() {
    let verdicts = [None, Some(SPECK.into())].map(|doubted| {
        let mut renderer =
            losing(&Device::Cpu, &[upright([0.0, 0.0, -9.0], [0.1; 3]), body_and_speck()[1]], -20.0, None, doubted);
        renderer.audit(&Target::new(from_above(200), &renderer.field, None)).unwrap().unwrap().passes()
    });
    assert_eq!(verdicts, [true, false]);
}

#[test]
fn aimed_rays_estimate_a_sum_without_bias() {
    let windows = [Window { x: 2, y: 3, width: 4, height: 5 }, Window { x: 4, y: 0, width: 9, height: 9 }];
    let drawn = aim::at_windows(&windows, 20_000).into_iter();
    let n_covered: f64 = drawn.map(|pixel| aim::rate_at_windows(&windows, 20_000, pixel).recip()).sum();
    assert!((n_covered - 91.0).abs() < 1.0, "{n_covered}");
    assert!(aim::at_windows(&[], 10).is_empty());
}

#[test]
fn a_box_is_found_at_the_pixel_whose_ray_meets_it() {
    let lenses = [
        Lens::Pinhole,
        Lens::OpenCv { k: [0.1, -0.05, 0.0], p: [0.01, 0.02] },
        Lens::Fisheye { k: [0.05, 0.0, 0.0, 0.0] },
    ];
    let warps = [Warp::None, Warp::Contract, Warp::Box { centre: [0.5; 3], half_sides: [6.0; 3] }];
    let cases = lenses.into_iter().zip(warps).map(|(lens, warp)| (lens, warp, false));
    for (lens, warp, ndc) in cases.chain([(Lens::Pinhole, Warp::None, true)]) {
        let mut model = Model { warp, ..Model::nerf(vec![half_space([1.0; 3], 0.0)]) };
        model.rays.follows_lens = true;
        let field = Field::new(&model, &Settings { ndc: Some(ndc), ..Settings::default() }).unwrap();
        let pose = DMat4::from_translation(DVec3::new(0.1, 0.2, 0.0)) * DMat4::from_rotation_y(0.1);
        let target = Target::new(Camera { lens, ..Camera::pinhole([80, 60], 70.0, pose) }, &field, None);
        let mut point = target.world_point([66, 9], 3.0);
        if ndc {
            point = (DVec2::new(140.0 / 80.0, 140.0 / 60.0) * point.truncate() / -point.z).extend(1.0 + 2.0 / point.z);
        }
        let centre = warp.apply(point.as_vec3()).unwrap();
        let corners = std::array::from_fn(|index| centre + if index < 4 { 2e-4 } else { -2e-4 });
        let window = target.window_around(warp, corners);
        assert_eq!(window, Some(Window { x: 66, y: 9, width: 1, height: 1 }), "{lens:?}, {warp:?}, {ndc}");
    }
}

/// A NeRF of the half-space below z = 0, whose colour varies with x. Beyond y = 1, where the start-up check has no inputs,
/// two units rise at the slope `large`. They cancel in colour, but they make the integers' steps coarse.
fn with_outliers(large: f32) -> Arc<Field> {
    let layer = |inputs: [usize; 3], rows: &[[f32; 4]], bias: [f32; 4]| Dense::new(inputs, rows.concat(), bias.into());
    let [first, second, none] = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0; 4]];
    let network = Network {
        trunk: vec![
            layer([0, 3, 0], &[[0.0, 0.1, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], first.map(|x| -x)], [0.0, 0.3, -1.0, 0.0]),
            layer([4, 0, 0], &[first, second, [0.0, 0.0, large, large], none], none),
            layer([4, 0, 0], &[first, second, second, second.map(|x| -x)], none),
        ],
        density: Dense::new([4, 0, 0], vec![10.0, 0.0, 0.0, 0.0], vec![0.0]),
        colour: vec![Dense::new([4, 0, 0], [[0.0; 3], [2.0; 3], [0.0; 3], [0.0; 3]].concat(), vec![0.0; 3])],
        ..half_space([0.0; 3], 0.0)
    };
    Arc::new(Field::new(&Model::nerf(vec![network]), &Default::default()).unwrap())
}

#[test]
fn a_precision_that_fails_gives_way_to_a_wider_one_and_not_to_exact_sampling() {
    use Precision::*;
    // The last view is too small for its audit to vouch for bytes.
    for (large, side, least) in [(0.0, 320, I8), (200.0, 320, I16), (1e5, 320, F32), (0.0, 8, I16)] {
        let field = with_outliers(large);
        let stored = grid_of(&field, |_| 1.0).to_bytes(crate::model::occupancy::Key::of(&field));
        let mut target = Target::new(from_above(side), &field, None);
        target.window = Window::whole(8, 8);
        for kernel in Device::Cpu.kernels().into_iter().filter(|kernel| kernel.precision().is_integer()) {
            let [frame, wide] = [kernel, kernel.in_f32()].map(|kernel| {
                let options = RenderOptions { kernel: Some(kernel), ..RenderOptions::new(Sampling::Fast) };
                ViewRenderer::new(&Device::Cpu, &field, Some(&stored), &options, [8; 2])
                    .unwrap()
                    .render(&target)
                    .unwrap()
            });
            let want = kernel.precisions().iter().copied().find(|&it| it >= least);
            assert_eq!((frame.sampling, frame.audit.unwrap().precision), (Sampling::Fast, want), "{kernel}, {large}");
            assert_eq!(frame.rgb.values == wide.rgb.values, want == Some(F32), "{kernel}, {large}");
        }
    }
}
