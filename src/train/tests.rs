//! The trainer is tested on a small synthetic scene: its gradients, its failures, and where it places the scene.

use bytemuck::{cast_slice, pod_collect_to_vec};
use glam::{DMat4, DVec2, DVec3};

use super::*;
use crate::backend::device::Device;
use crate::backend::training::*;
use crate::camera::Camera;
use crate::io::dataset::Volume;
use crate::memory::Ledger;
use crate::model::Cascades;
use crate::random::Random;
use crate::testing::{bits, gpu, on_both_back_ends};

on_both_back_ends!(
    gradients_agree_with_finite_differences,
    a_nan_stops_its_own_step_and_changes_no_parameter,
    sums_that_wrap_are_summed_again_more_coarsely,
    features_with_a_gradient_are_drawn_to_zero_by_their_level
);

const SIDE: u32 = 24;

fn in_memory(images: Vec<TrainingImage>) -> TrainingSet {
    TrainingSet::load(images.into_iter().map(Ok), Store::Memory(Vec::new())).unwrap()
}

fn ball(centre: DVec3, scale: f64, backdrop: [u8; 4]) -> TrainingSet {
    in_memory(photographs(centre, scale, backdrop))
}

/// The ball at the origin, with each pose changed after its photograph was taken.
fn with_poses(change: impl Fn(usize, DMat4) -> DMat4) -> TrainingSet {
    let mut images = photographs(DVec3::ZERO, 1.0, [0; 4]);
    for (index, TrainingImage { camera, .. }) in images.iter_mut().enumerate() {
        camera.world_from_camera = change(index, camera.world_from_camera);
    }
    in_memory(images)
}

/// Photographs a ball from twelve sides. Its colour at each point is its normal.
fn photographs(centre: DVec3, scale: f64, backdrop: [u8; 4]) -> Vec<TrainingImage> {
    let image = |view: u32| {
        let turn = DMat4::from_rotation_z(2.4 * f64::from(view)) * DMat4::from_rotation_x(0.3 + 0.2 * f64::from(view));
        let pose = DMat4::from_translation(centre) * turn * DMat4::from_translation(4.0 * scale * DVec3::Z);
        let camera = Camera::pinhole([SIDE; 2], 1.4 * f64::from(SIDE), pose);
        let pixel = |index: u32| {
            let way = camera.direction(DVec2::new((index % SIDE).into(), (index / SIDE).into()) + 0.5).normalize();
            let chord = 1.0 - 16.0 * (1.0 - way.z * way.z);
            let normal = turn.transform_vector3(4.0 * DVec3::Z + (-4.0 * way.z - chord.sqrt()) * way);
            if chord > 0.0 { (128.0 + 127.0 * normal).extend(255.0).to_array().map(|x| x as u8) } else { backdrop }
        };
        TrainingImage { name: view.to_string(), camera, pixels: (0..SIDE * SIDE).map(pixel).collect(), mask: None }
    };
    (0..12).map(image).collect()
}

#[test]
fn rays_go_through_every_pixel_inside_the_masks_and_no_other() {
    let is_inside = |view: usize, index: u32| view == 1 && (index % 7 < 2 || index > 500);
    let mut images = photographs(DVec3::ZERO, 1.0, [0; 4]);
    for (view, image) in images.iter_mut().enumerate() {
        image.pixels = (0..SIDE * SIDE).map(|index| [index % SIDE, index / SIDE, 0, 255].map(|it| it as u8)).collect();
        let is_inside = (0..SIDE * SIDE).map(|index| is_inside(view, index)).collect();
        image.mask = Some(crate::io::images::Mask { width: SIDE as usize, is_inside });
    }
    let (camera, state) = (images[1].camera, session(&Device::Cpu).state);
    let mut seen = std::collections::BTreeSet::new();
    for ray in in_memory(images).draw(&state, 0.01, 0..4096) {
        let [x, y, _] = ray.truth.map(|value| f64::from(255.0 * value).round());
        let through = camera.world_from_camera.transform_vector3(camera.direction(DVec2::new(x, y) + 0.5));
        assert!(through.angle_between(glam::Vec3::from(ray.span.direction).as_dvec3()) < 1e-3, "{x}, {y}");
        seen.insert(y as u32 * SIDE + x as u32);
    }
    assert_eq!(Vec::from_iter(seen), Vec::from_iter((0..SIDE * SIDE).filter(|&index| is_inside(1, index))));
}

/// Starts training a model that has two cascades, and both hashed and dense levels.
fn session(device: &Device) -> Session {
    let images = ball(DVec3::ZERO, 1.0, [0; 4]);
    let stage =
        SceneExtent::survey(&images, Volume { aabb_scale: Some(2.0), ..Volume::default() }, None, Some(13)).unwrap();
    let hyperparameters = Hyperparameters { seed: 1, samples_per_step: 2048, learning_rate: 0.01 };
    let state = State::new(&stage, hyperparameters, [1.0; 3], Goal { steps: Some(40), seconds: None });
    let trainer = device.trainer(&state.shape, 4, &Ledger::new(u64::MAX)).unwrap();
    Session::new(trainer, 4, images, state, None).unwrap()
}

fn read<T: bytemuck::Pod>(session: &Session, part: TrainerArray) -> Vec<T> {
    pod_collect_to_vec(&session.trainer.read(part).unwrap())
}

#[test]
fn a_cell_near_a_camera_is_used_only_if_three_cameras_see_it() {
    let Session { mut state, images, .. } = session(&Device::Cpu);
    state.shape.cascades.count = 4;
    let (cascades, mut counts) = (state.shape.cascades, [[0; 2]; 2]);
    for (is_used, bit) in coverage::cells_in_use(&state, &images).into_iter().zip(0..) {
        let (cascade, point) = cascades.locate(bit, glam::Vec3::splat(0.5));
        let in_world = (glam::Vec3::from(cascades.centre) + cascades.half_side * point).as_dvec3();
        let in_cameras = || images.cameras().map(|it| it.world_from_camera.inverse().transform_point3(in_world));
        let n_seeing = in_cameras().filter(|it| it.x.abs().max(it.y.abs()) < -it.z * 0.5 / 1.4).count();
        let distance = in_cameras().map(DVec3::length).fold(f64::MAX, f64::min);
        let is_covered = cascade > 0 && point.abs().max_element() < (1 << (cascade - 1)) as f32;
        // The cameras are 4 from the scene, so near them means within 1.6.
        if !is_covered && (1..3).contains(&n_seeing) && (distance - 1.6).abs() > 0.01 {
            counts[usize::from(distance < 1.6)][usize::from(is_used)] += 1;
        }
    }
    assert!(counts.map(|of_kind| of_kind.map(|count| count > 0)) == [[false, true], [true, false]], "{counts:?}");
}

fn features_with_a_gradient_are_drawn_to_zero_by_their_level(device: &Device) {
    let mut session = session(device);
    let (n_words, levels) =
        (session.state.shape.n_words(TrainerArray::Parameters), session.state.shape.grid.lay_out().hash_levels());
    let places = [0, 1, 7].map(|level| N_WEIGHTS + N_FEATURES * (levels[level].first_entry as usize + 8));
    let mut gradients = vec![0i32; n_words];
    places.iter().for_each(|&at| gradients[at] = -100);
    session.trainer.write(TrainerArray::Parameters, cast_slice(&vec![1.0f32; n_words])).unwrap();
    session.trainer.write(TrainerArray::Gradients, cast_slice(&gradients)).unwrap();
    let feature_penalty = 1000.0 / TABLE_SCALE;
    let params = StepParams { table_rate: 0.1, per_ray: 1.0, feature_penalty, ..StepParams::default() };
    session.trainer.optimise(&params).unwrap();
    // Adam's first step is the learning rate. The penalty outweighs the gradient only at the finest level.
    let (after, wanted) = (read::<f32>(&session, TrainerArray::Parameters), [1.1, 1.1 - 0.03 / 343.0, 0.9 - 0.03]);
    assert!(crate::testing::max_difference(&places.map(|at| after[at]), &wanted) < 1e-5);
    assert_eq!(after.iter().filter(|&&value| value != 1.0).count(), 3);
}

fn gradients_agree_with_finite_differences(device: &Device) {
    let mut session = session(device);
    // These settings scale no gradient and skip no sample, and they make the distortion loss large enough to matter.
    let params = StepParams { step: 0.15, focus: 0.2, distortion: 2.0, gradient_scale: 1.0, ..StepParams::default() };
    let rays = session.images.draw(&session.state, params.step, 0..PACKET_RAYS as u32);
    let mut start: Vec<f32> = read(&session, TrainerArray::Parameters);
    start[N_WEIGHTS..].iter_mut().for_each(|feature| *feature *= 100.0);
    let differentiate = |session: &mut Session, parameters: &[f32]| -> (f64, Vec<i32>) {
        session.trainer.write(TrainerArray::Parameters, cast_slice(parameters)).unwrap();
        session.trainer.write(TrainerArray::Gradients, &vec![0; parameters.len()]).unwrap();
        let losses = session.trainer.accumulate(&params, &rays).unwrap();
        (losses.iter().map(|ray| f64::from(ray.loss)).sum(), read(session, TrainerArray::Gradients))
    };
    let (_, fixed) = differentiate(&mut session, &start);

    let layers = (0..LAYERS.len()).map(|layer| (first_weight(layer)..first_weight(layer + 1), WEIGHT_SCALE));
    let levels = session.state.shape.grid.lay_out().hash_levels().into_iter().map(|level| {
        let [first, end] =
            [0, level.n_entries].map(|entry| N_WEIGHTS + N_FEATURES * (level.first_entry + entry) as usize);
        (first..end, TABLE_SCALE)
    });
    for (group, scale) in layers.chain(levels).collect::<Vec<_>>() {
        let gradient: Vec<f64> =
            fixed[group.clone()].iter().map(|&units| f64::from(units) / f64::from(scale)).collect();
        let norm = gradient.iter().map(|g| g * g).sum::<f64>().sqrt();
        let along: Vec<f32> = gradient.iter().map(|g| (g / norm) as f32).collect();
        // A step along the gradient finds a wrong term. A step in a random direction finds a missing term.
        let spread = if group.start < N_WEIGHTS { 1e-3 } else { 5e-3 };
        for (direction, h) in [(along, 1e-2), (Random::new(2).signed(group.len()), spread)] {
            let mut at = |share: f32| {
                let mut moved = start.clone();
                moved[group.clone()].iter_mut().zip(&direction).for_each(|(value, d)| *value += share * h * d);
                differentiate(&mut session, &moved)
            };
            let measured = (at(1.0).0 - at(-1.0).0) / f64::from(2.0 * h);
            // The prediction is the mean slope over the interval, because ReLUs switch within it.
            let slope = |share: f32| -> f64 {
                at(share).1[group.clone()].iter().zip(&direction).map(|(&g, &d)| f64::from(g) * f64::from(d)).sum()
            };
            let predicted = [-0.75, -0.25, 0.25, 0.75].map(slope).iter().sum::<f64>() / f64::from(4.0 * scale);
            assert!((measured - predicted).abs() < 0.01 * norm, "{group:?}: {measured} != {predicted}, of {norm}");
        }
    }
}

fn a_nan_stops_its_own_step_and_changes_no_parameter(device: &Device) {
    for weight in [0, first_weight(3)] {
        let mut session = session(device);
        (0..2).for_each(|_| _ = session.step().unwrap());
        let mut parameters: Vec<u32> = read(&session, TrainerArray::Parameters);
        parameters[weight] = f32::NAN.to_bits();
        session.trainer.write(TrainerArray::Parameters, &parameters).unwrap();
        let message = session.step().unwrap_err().to_string();
        assert!(message.starts_with("step 3: training diverged"), "{message}");
        assert!(read::<u32>(&session, TrainerArray::Parameters) == parameters && session.model().is_ok());
    }
}

fn sums_that_wrap_are_summed_again_more_coarsely(device: &Device) {
    let start = || {
        let mut session = session(device);
        // Every ray takes nearly the same path, so a few entries of the table get all the gradients.
        let camera = Camera::pinhole([SIDE; 2], 1e6, DMat4::from_translation(4.0 * DVec3::Z));
        let pixels = vec![[255; 4]; (SIDE * SIDE) as usize];
        session.images = in_memory(vec![TrainingImage { name: String::new(), camera, pixels, mask: None }]);
        session.state.n_rays = 4096;
        // This leaves the field as it is, but makes the features' gradients as large as they may be.
        let mut parameters: Vec<f32> = read(&session, TrainerArray::Parameters);
        parameters[..first_weight(1)].iter_mut().for_each(|weight| *weight *= 1e4);
        parameters[N_WEIGHTS..].iter_mut().for_each(|feature| *feature *= 1e-4);
        session.trainer.write(TrainerArray::Parameters, cast_slice(&parameters)).unwrap();
        session
    };
    let mut session = start();
    let (params, n_words) = (
        schedule::step_params(&session.state, session.images.n_pixels()),
        session.state.shape.n_words(TrainerArray::Gradients),
    );
    let mut exact = vec![0i64; n_words];
    for rays in session.images.draw(&session.state, params.step, 0..4096).chunks(4 * PACKET_RAYS) {
        session.trainer.accumulate(&params, rays).unwrap();
        assert!(!session.trainer.has_wrapped().unwrap());
        let sums: Vec<i32> = read(&session, TrainerArray::Gradients);
        exact.iter_mut().zip(sums).for_each(|(total, sum)| *total += i64::from(sum));
        session.trainer.write(TrainerArray::Gradients, &vec![0; n_words]).unwrap();
    }
    assert!(exact.iter().any(|&sum| sum > i32::MAX.into()) && exact.iter().any(|&sum| sum < i32::MIN.into()));

    let [moments, in_smaller_batches] = [4, 3].map(|n_packets| {
        let mut session = Session { rays_per_batch: n_packets * PACKET_RAYS as u32, ..start() };
        session.step().unwrap();
        read::<f32>(&session, TrainerArray::FirstMoment)
    });
    assert!(bits(&moments) == bits(&in_smaller_batches));
    for (moment, sum) in moments.into_iter().zip(exact) {
        let got = f64::from(moment) * 4096.0 / f64::from(1.0 - ADAM_BETAS[0]);
        // Each of some thousands of terms is rounded to 16 units.
        assert!((got - sum as f64).abs() < 1e5, "{got} is not {sum}");
    }
}

/// Rounding differences grow from step to step, so the adapter trains twice. The `led` run is given the native state
/// before each step, and must agree closely. The `free` run keeps its own state, and only its loss is compared.
#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_training_agrees_with_the_native_one_step_for_step() {
    let device = gpu();
    let [mut native, mut led, mut free] = [&Device::Cpu, &device, &device].map(session);
    for step in 1..=40 {
        for part in TrainerArray::all() {
            led.trainer.write(part, &native.trainer.read(part).unwrap()).unwrap();
        }
        led.state = native.state.clone();
        let before: Vec<f32> = read(&native, TrainerArray::Parameters);
        let [want, got, unled] = [&mut native, &mut led, &mut free].map(|session| session.step().unwrap().loss());
        assert!(
            (got / want - 1.0).abs() < 2e-5 && (unled / want - 1.0).abs() < 0.1,
            "step {step}: {want} {got} {unled}"
        );

        let distance = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| f64::from((a - b).abs())).sum::<f64>();
        for part in [TrainerArray::Parameters, TrainerArray::Average, TrainerArray::Cells] {
            let [want, got]: [Vec<f32>; 2] = [&native, &led].map(|session| read(session, part));
            let size = if part == TrainerArray::Cells {
                want.iter().map(|&cell| f64::from(cell.max(0.0))).sum()
            } else {
                distance(&read::<f32>(&native, TrainerArray::Parameters), &before)
            };
            assert!(
                distance(&want, &got) <= 0.005 * size,
                "step {step}, {part:?}: {} of {size}",
                distance(&want, &got)
            );
        }
        let [want, got]: [Vec<u32>; 2] = [&native, &led].map(|session| read(session, TrainerArray::Occupancy));
        let n_flipped: u32 = want.iter().zip(&got).map(|(a, b)| (a ^ b).count_ones()).sum();
        assert!(n_flipped as usize * 2000 < 32 * want.len(), "step {step}: {n_flipped} cells");
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_a_faulty_stage_or_a_dropped_submission_stops_training() {
    use crate::testing::faults::{DROPS, IDLE_SHADERS, N_SUBMISSIONS};
    let device = gpu();
    let mut session = session(&device);
    for stage in ["train/march", "train/forward", "train/backward", "train/weights", "train/adam", "train/occupancy"] {
        IDLE_SHADERS.set(Some(stage));
        let error = device.trainer(&session.state.shape, 1, &Ledger::new(u64::MAX)).err().expect(stage);
        assert!(error.to_string().contains("a test step's"), "{stage}: {error}");
    }
    // The last submission of a step is the optimiser's, and nothing is read back from it.
    let before = N_SUBMISSIONS.get();
    session.trainer.optimise(&schedule::step_params(&session.state, session.images.n_pixels())).unwrap();
    assert_eq!(N_SUBMISSIONS.get(), before + 1);
    DROPS.set(vec![before + 1]);
    session.trainer.optimise(&schedule::step_params(&session.state, session.images.n_pixels())).unwrap();
    assert!(session.step().unwrap_err().to_string().contains("dropped some of its work"));
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_a_batch_that_fits_takes_one_submission_and_gives_the_same_gradients() {
    let (device, native) = (gpu(), session(&Device::Cpu));
    let params = schedule::step_params(&native.state, native.images.n_pixels());
    let rays = native.images.draw(&native.state, params.step, 0..PACKET_RAYS as u32);
    let [repeated, kept] = [1, 100].map(|n_packets| {
        let mut trainer = device.trainer(&native.state.shape, n_packets, &Ledger::new(u64::MAX)).unwrap();
        for array in [TrainerArray::Parameters, TrainerArray::Occupancy] {
            trainer.write(array, &native.trainer.read(array).unwrap()).unwrap();
        }
        // The first batch teaches the trainer how many rounds to submit.
        trainer.accumulate(&params, &rays).unwrap();
        let before = device.queue_counts().unwrap();
        trainer.accumulate(&params, &rays).and_then(|_| trainer.has_wrapped()).unwrap();
        let n_submissions = device.queue_counts().unwrap().since(before).submissions;
        (n_submissions, trainer.read(TrainerArray::Gradients).unwrap().into_owned())
    });
    assert_eq!((repeated.0, kept.0), (2, 1));
    assert!(repeated.1 == kept.1 && kept.1.iter().any(|&gradient| gradient != 0));
}

#[test]
fn a_scene_that_no_camera_sees_is_an_error_and_not_an_empty_model() {
    let mut session = session(&Device::Cpu);
    session.state.shape.cascades.centre = [50.0, 0.0, 0.0];
    let error = (0..8).find_map(|_| session.step().err()).unwrap().to_string();
    assert!(error.starts_with("step 5: none of 1024 rays met anything"), "{error}");
}

#[test]
fn cameras_too_far_from_the_origin_for_f32_are_refused() {
    let images = ball(DVec3::new(5e6, 0.0, 0.0), 1.0, [0; 4]);
    assert!(
        SceneExtent::survey(&images, Volume::default(), None, None)
            .unwrap_err()
            .to_string()
            .contains("from the origin")
    );
}

#[test]
fn the_stage_follows_the_cameras_wherever_they_are() {
    let survey = |images: &TrainingSet, stated| SceneExtent::survey(images, stated, None, None).unwrap().shape;
    let (centre, at_origin) = (DVec3::new(300.0, -40.0, 7.0), ball(DVec3::ZERO, 1.0, [0; 4]));
    let [plain, moved] = [&at_origin, &ball(centre, 25.0, [0; 4])].map(|images| survey(images, Volume::default()));
    assert!(centre.as_vec3().distance(moved.cascades.centre.into()) < 0.5);
    assert!((moved.cascades.half_side / plain.cascades.half_side - 25.0).abs() < 1e-3);
    assert_eq!((&moved.grid, moved.cascades.count), (&plain.grid, 1));
    assert_eq!(survey(&ball(centre, 25.0, [9, 9, 9, 255]), Volume::default()).cascades.count, 5);

    // instant-ngp's default cube is used only if the cameras look at it, or if the file gives its scale or offset.
    let stated = Volume { aabb_scale: Some(4.0), ..Volume::default() };
    let Cascades { half_side, count, .. } = survey(&at_origin, stated).cascades;
    assert_eq!((half_side, count), ((0.5 / 0.33_f64) as f32, 3));
    assert_eq!(survey(&ball(centre, 25.0, [0; 4]), stated).cascades.centre, moved.cascades.centre);
    assert_eq!(survey(&at_origin, Volume { scale: Some(0.05), ..stated }).cascades.half_side, 10.0);
}

fn cube(images: &TrainingSet) -> (DVec3, f32) {
    let Cascades { centre, half_side, .. } =
        SceneExtent::survey(images, Volume::default(), None, None).unwrap().shape.cascades;
    (centre.map(f64::from).into(), half_side)
}

#[test]
fn stray_cameras_do_not_move_the_scene() {
    let (_, half_side) = cube(&with_poses(|_, pose| pose));
    for (n_strays, offset) in [(1, 400.0), (1, 12.0), (1, 1e7), (3, 40.0), (4, 400.0)] {
        let images = with_poses(|index, pose| {
            pose * DMat4::from_translation(if index < n_strays { offset * DVec3::X } else { DVec3::ZERO })
        });
        let poses: Vec<_> = images.cameras().map(|camera| camera.world_from_camera).collect();
        assert_eq!(strays::find(&poses), Vec::from_iter((0..12).map(|index| index < n_strays)), "{offset}");
        let moved = cube(&images);
        assert!(
            moved.0.length() < 0.05 && (moved.1 / half_side - 1.0).abs() < 0.02,
            "{n_strays} by {offset}: {moved:?}"
        );
    }
}

#[test]
fn cameras_in_a_plane_or_looking_outwards_are_not_stray() {
    let wall = |index: u32| DMat4::from_translation(DVec3::new((index % 5).into(), (index / 5).into(), 0.0));
    let room = |index: u32| DMat4::from_rotation_y(index.into()) * DMat4::from_translation(-DVec3::Z);
    for mut poses in [Vec::from_iter((0..20).map(wall)), Vec::from_iter((0..20).map(room))] {
        assert_eq!(strays::find(&poses), [false; 20]);
        poses[0] *= DMat4::from_translation(500.0 * DVec3::Z);
        assert_eq!(strays::find(&poses), Vec::from_iter((0..20).map(|index| index == 0)));
    }
}

#[test]
fn cameras_at_one_place_get_the_cube_of_one_camera() {
    let first = DMat4::from_rotation_z(0.3) * DMat4::from_rotation_x(1.2) * DMat4::from_translation(4.0 * DVec3::Z);
    let (centre, half_side) = cube(&with_poses(|_, _| first));
    assert!(centre.length() < 1e-6 && half_side == 4.0 * 0.38, "{centre} {half_side}");
    let shaken = cube(&with_poses(|index, _| first * DMat4::from_translation(1e-5 * index as f64 * DVec3::X)));
    assert!(shaken.0.length() < 1e-3 && shaken.1 == half_side, "{shaken:?}");
    let panorama =
        cube(&with_poses(|index, _| first * DMat4::from_rotation_y(index as f64 * std::f64::consts::TAU / 12.0)));
    assert!(panorama.0.distance(first.w_axis.truncate()) < 1e-3 && panorama.1 == half_side, "{panorama:?}");
}

#[test]
fn photographs_in_a_file_give_the_same_rays() {
    let (session, folder) = (session(&Device::Cpu), tempfile::tempdir().unwrap());
    let images = photographs(DVec3::ZERO, 1.0, [0; 4]).into_iter().map(Ok);
    let mapped = TrainingSet::load(images, Store::in_folder(folder.path()).unwrap()).unwrap();
    let rays = |images: &TrainingSet| pod_collect_to_vec::<_, u32>(&images.draw(&session.state, 0.1, 0..4096));
    assert!(rays(&mapped) == rays(&session.images) && mapped.digest() == session.images.digest());
    assert!(matches!(Store::for_bytes(1 << 50, &folder.path().join("not/made")), Ok(Store::File(..))));
    assert!(matches!(Store::for_bytes(1 << 20, folder.path()), Ok(Store::Memory(_))));
}
