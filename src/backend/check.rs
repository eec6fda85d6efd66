//! Compares a little of an adapter's work with the `cpu` back end's, before any of its results is used.

use std::sync::Arc;

use bytemuck::{Zeroable, bytes_of, cast_slice};
use glam::{DMat3, DMat4, DVec3, Vec3};

use super::cpu::{self, CpuFilter, CpuTracer, CpuTrainer};
use super::training::{
    N_WEIGHTS, PACKET_RAYS, StepParams, TrainRay, TrainedShape, Trainer, TrainerArray, WEIGHT_SCALE,
};
use super::{CameraParams, Filter, FilterParams, Narrowing, RaySum, Sampling, TileFilter, Tracer, ViewParams};
use crate::camera::Camera;
use crate::error::{Error, Result, Setting};
use crate::interrupt::Interrupt;
use crate::memory::Ledger;
use crate::model::field::Field;
use crate::model::{Cascades, GridSpec, Span};
use crate::random::Random;

fn disagreement(cause: String) -> Error {
    Error::device(cause, "update the driver, or choose another `device`").about([Setting::Device])
}

/// The sum of the differences over the sum of the sizes of `want`. It is infinite if a value is not finite.
fn relative_error(want: &[f32], got: &[f32]) -> f64 {
    let error: f64 = want.iter().zip(got).map(|(want, got)| f64::from((want - got).abs())).sum();
    let size: f64 = want.iter().map(|want| f64::from(want.abs())).sum();
    if error.is_finite() { error / size.max(1e-30) } else { f64::INFINITY }
}

/// Traces every pixel of `view`, `n_rays` at a time, in each of `narrowings`. It does so twice and in different orders,
/// because a race between a kernel's threads may give small errors, but not the same ones again.
pub(crate) fn rays(
    tracer: &mut dyn Tracer,
    n_rays: usize,
    narrowings: &[Narrowing],
    field: &Arc<Field>,
    view: &ViewParams,
    interrupt: &Interrupt,
) -> Result<()> {
    let [width, height] = view.camera.size;
    let pixels = Vec::from_iter((0..width * height).map(|index| [index % width, index / width]));
    let trace = |tracer: &mut dyn Tracer, narrowing, pixels: &[[u32; 2]], n_rays| -> Result<Vec<RaySum>> {
        let batch = |pixels| tracer.start(view, narrowing, pixels, interrupt).and_then(|()| tracer.finish(interrupt));
        Ok(pixels.chunks(n_rays).map(batch).collect::<Result<Vec<_>>>()?.concat())
    };
    let (n_pixels, unlimited) = (pixels.len(), Ledger::new(u64::MAX));
    let mut native = CpuTracer::new(field, cpu::widest_vectors(), Sampling::Exact.into(), n_pixels as u32, &unlimited)?;
    let want = trace(&mut native, Narrowing::Nothing, &pixels, n_pixels)?;
    let (mut order, mut random) = (Vec::from_iter(0..n_pixels), Random::new(0));
    order.sort_by_cached_key(|_| random.below(usize::MAX));
    let shuffled = Vec::from_iter(order.iter().map(|&index| pixels[index]));

    let refusal = |cause: String| Err(disagreement(cause).of_kernel());
    for &narrowing in narrowings {
        let got = trace(tracer, narrowing, &pixels, n_rays)?;
        if let Some(n_off) = too_many_differ(&want, &got, narrowing.is_narrow_at(true)) {
            return refusal(format!("{n_off} of {n_pixels} test rays differ from those of the cpu back end"));
        }
        let again = trace(tracer, narrowing, &shuffled, n_rays)?;
        #[cfg(test)]
        let again = crate::testing::faults::at_second_trace(narrowing, again);
        let has_changed = |&(&index, again): &(&usize, &RaySum)| {
            got[index].overflowed == 0 && bytes_of(&got[index]) != bytes_of(again)
        };
        if let n_changed @ 1.. = order.iter().zip(&again).filter(has_changed).count() {
            return refusal(format!(
                "{n_changed} of {n_pixels} test rays change when they are traced in another order"
            ));
        }
    }
    Ok(())
}

/// Counts the rays that differ, if they are more than rounding explains. It can move a rare ray's sample across the edge
/// of a surface, and a narrow precision does so more often.
fn too_many_differ(want: &[RaySum], got: &[RaySum], is_narrow: bool) -> Option<usize> {
    let (tolerance, rays_per_outlier) = if is_narrow { (0.1, 10) } else { (0.01, 50) };
    let (mut n_seen, mut n_off) = (0, 0);
    // A ray that overflows is the model's fault, and is reported if a view has one.
    for (want, got) in want.iter().zip(got).filter(|(want, _)| want.overflowed == 0) {
        let scale = want.weighted_t.abs().max(1.0);
        let values = |sum: &RaySum| [sum.rgb[0], sum.rgb[1], sum.rgb[2], sum.opacity, sum.weighted_t / scale];
        let agrees = values(want).iter().zip(values(got)).all(|(want, got)| (want - got).abs() <= tolerance);
        n_seen += usize::from(want.opacity > tolerance || !agrees);
        n_off += usize::from(!agrees);
    }
    (n_off > (n_seen / rays_per_outlier).max(1)).then_some(n_off)
}

/// Filters one small tile, which with its halo has at most `n_pixels`.
pub(super) fn filter(device: &mut dyn TileFilter, filter: Filter, n_pixels: u64) -> Result<()> {
    let side = (n_pixels.isqrt() as u32).saturating_sub(2 * filter.halo()).clamp(1, 8);
    let n_padded = (side + 2 * filter.halo()).pow(2) as usize;
    let n_inputs = n_padded * if filter == Filter::Ssim { 6 } else { 2 };
    let input = Vec::from_iter(Random::new(0).signed(n_inputs).iter().map(|value| 0.7 + 0.2 * value));
    let camera = Camera::pinhole([16, 16], 4.0, DMat4::IDENTITY);
    let params = FilterParams {
        camera: CameraParams::new(&camera, DMat3::from_rotation_x(0.5), DVec3::ZERO, 0.5),
        size: [side; 2],
        curve_range: [0.0, 1.0],
        depth_scale: 3.0,
        ssim_c2: 0.01,
        window: std::array::from_fn(|tap| (6.0 - (tap as f32 - 5.0).abs()) / 36.0),
        turbo: std::array::from_fn(|entry| 0x01_0101 * entry as u32),
        ..Zeroable::zeroed()
    };
    let plane = 3 * (side * side) as usize;
    let [mut want, mut got] = [(); 2].map(|()| vec![0.0; filter.n_outputs() * plane]);
    CpuFilter::new(n_padded as u64, &Ledger::new(u64::MAX))?.apply(filter, &params, &input, &mut want)?;
    device.apply(filter, &params, &input, &mut got)?;
    if want.chunks(plane).zip(got.chunks(plane)).any(|(want, got)| relative_error(want, got) > 0.01) {
        return Err(disagreement(format!(
            "a test tile of the filter {filter:?} differs from that of the cpu back end"
        )));
    }
    Ok(())
}

/// Takes one step on a small model of the same kind as `shape`. `start` makes the adapter's trainer of one packet.
pub(super) fn training<T: Trainer>(shape: &TrainedShape, start: impl FnOnce(&TrainedShape) -> Result<T>) -> Result<()> {
    let grid = GridSpec { log2_table_size: shape.grid.log2_table_size.min(8), ..shape.grid.clone() };
    let shape = TrainedShape { grid, cascades: Cascades { cells: 8, ..shape.cascades } };
    let want = one_step(&mut CpuTrainer::new(&shape, cpu::widest_vectors(), 1, &Ledger::new(u64::MAX))?, &shape)?;
    let got = one_step(&mut start(&shape)?, &shape)?;
    match want.iter().zip(&got).find(|(want, got)| relative_error(&want.1, &got.1) > 0.05) {
        Some(((name, _), _)) => Err(disagreement(format!("a test step's {name} differ from the cpu back end's"))),
        None => Ok(()),
    }
}

/// Returns what each stage of a step leaves, with its name.
fn one_step(trainer: &mut dyn Trainer, shape: &TrainedShape) -> Result<[(&'static str, Vec<f32>); 7]> {
    let mut random = Random::new(0);
    let parameters = random.signed(shape.n_words(TrainerArray::Parameters));
    let parameters = Vec::from_iter(parameters.iter().map(|value| 0.25 * value));
    trainer.write(TrainerArray::Parameters, cast_slice(&parameters))?;
    trainer.write(TrainerArray::Occupancy, &vec![0x7777_7777; shape.n_words(TrainerArray::Occupancy)])?;
    let ray = |values: &[f32]| {
        let direction = Vec3::from_slice(values).normalize();
        let span = Span { origin: (-0.9 * direction).into(), start: 0.01, direction: direction.into(), end: 1.8 };
        TrainRay { span, truth: [0.9, 0.1, 0.2], background: [0.5; 3], ..TrainRay::default() }
    };
    let rays = Vec::from_iter(random.signed(3 * PACKET_RAYS).chunks(3).map(ray));
    let params = StepParams {
        step: 0.1,
        focus: 1.0,
        distortion: 0.01,
        weight_rate: 0.01,
        table_rate: 0.01,
        gradient_scale: 1.0,
        per_ray: 1.0 / WEIGHT_SCALE,
        average_rate: 0.5,
        ..StepParams::default()
    };
    let floats = |trainer: &dyn Trainer, array| trainer.read(array).map(|words| cast_slice::<_, f32>(&words).to_vec());

    let losses = trainer.accumulate(&params, &rays)?.iter().map(|ray| ray.loss).collect();
    let mut of_weights = Vec::from_iter(trainer.read(TrainerArray::Gradients)?.iter().map(|&it| it as i32 as f32));
    let of_table = of_weights.split_off(N_WEIGHTS);
    trainer.update_grid(&params)?;
    trainer.optimise(&params)?;
    let changes =
        floats(trainer, TrainerArray::Parameters)?.iter().zip(parameters).map(|(new, old)| new - old).collect();
    let n_occupied = trainer.read(TrainerArray::Occupancy)?.iter().map(|word| word.count_ones() as f32).sum();
    Ok([
        ("losses", losses),
        ("gradients of the weights", of_weights),
        ("gradients of the table", of_table),
        ("new parameters", changes),
        ("averages", floats(trainer, TrainerArray::Average)?),
        ("cells' densities", floats(trainer, TrainerArray::Cells)?),
        ("occupied cells", vec![n_occupied]),
    ])
}
