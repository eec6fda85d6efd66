//! What the unit tests share.

use std::path::{Path, PathBuf};

use crate::backend::device::Device;
use crate::backend::gpu::Adapter;
use crate::model::*;
use crate::random::Random;
use crate::render::{RenderedView, Sampling, Target, ViewRenderer};

pub(crate) fn test_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// The best wgpu adapter.
pub(crate) fn adapter() -> Adapter {
    Adapter::all().into_iter().next().expect("no wgpu adapter; tests/run installs one")
}

pub(crate) fn gpu() -> Device {
    Device::on(&adapter())
}

impl field::synthetic::NetworkShape {
    /// These shapes are small enough to compile quickly. All but the first are awkward for a kernel in some way.
    pub const ODD: [Self; 4] = [
        Self { depth: 4, width: 128, n_octaves: 4, skip: 2, view_layers: Some(1) },
        Self { depth: 3, width: 37, n_octaves: 4, skip: 3, view_layers: Some(2) },
        Self { depth: 2, width: 150, n_octaves: 4, skip: 2, view_layers: None },
        Self { depth: 1, width: 8, n_octaves: 4, skip: 9, view_layers: Some(0) },
    ];
}

/// A grey solid that fills the half-space behind the plane `normal . x = offset`. Light goes about 1e-4 into it.
pub(crate) fn half_space(normal: [f32; 3], offset: f32) -> Network {
    Network {
        position: Encoding::Frequency(Frequencies { identity: true, min_octave: 0, n_octaves: 0, top_octave: None }),
        direction: None,
        trunk: vec![Dense::new([0, 3, 0], normal.map(|x| -x).into(), vec![offset])],
        density: Dense::new([1, 0, 0], vec![1e8], vec![-30.0]),
        bottleneck: None,
        colour: vec![Dense::new([1, 0, 0], vec![0.0; 3], vec![0.0; 3])],
    }
}

/// A model that no preset gives: it is placed, has unit rays and a contraction, and two grids with odd sizes. The
/// networks have biases, and the direction enters the second colour layer.
pub(crate) fn model_of_many_parts() -> Model {
    let mut random = Random::new(7);
    let mut grid = |features: u32, shift: f32| {
        let levels = [(2.0, Some(3), 32), (3.7, Some(5), 128), (9.5, None, 64)];
        let levels = levels.map(|(scale, side, n_entries)| GridLevel { scale, side, n_entries }).into();
        let table = random.signed(224 * features as usize);
        Encoding::Grid(
            Grid {
                is_multisampled: false,
                features,
                log2_table_size: 7,
                primes: [1, 19_349_663, 83_492_791],
                shift,
                levels,
                table: Table::F32(table),
            }
            .into(),
        )
    };
    let (first, second) = (grid(3, 0.0), grid(8, 0.5));
    let mut dense = |inputs: [usize; 3], n_outputs: usize| {
        let weights = random.signed(inputs.iter().sum::<usize>() * n_outputs);
        Dense::new(inputs, weights, random.signed(n_outputs))
    };
    let proposal = Network {
        position: first,
        direction: None,
        trunk: vec![],
        density: dense([0, 9, 0], 1),
        bottleneck: None,
        colour: vec![],
    };
    let field = Network {
        position: second,
        direction: Some(Encoding::Harmonics),
        trunk: vec![dense([0, 24, 0], 10)],
        density: dense([10, 0, 0], 5),
        bottleneck: None,
        colour: vec![dense([5, 0, 0], 7), dense([7, 0, 16], 6), dense([6, 0, 0], 3)],
    };
    let nerf = Model::nerf(vec![proposal, field]);
    Model {
        family: "test".into(),
        placement: Placement::Fixed {
            scale: 0.5,
            rigid: [[0.0, 1.0, 0.0, 0.1], [0.0, 0.0, 1.0, -0.2], [1.0, 0.0, 0.0, 0.3]],
        },
        rays: Rays { is_unit: true, pixel_offset: 0.5, near: 0.5, far: 5.0, ..nerf.rays },
        warp: Warp::Contract,
        activations: Activations {
            density: Activation::Softplus,
            density_bias: -1.0,
            rgb_padding: 0.0,
            max_exponent: None,
        },
        ..nerf
    }
}

/// The occupancy grid of a raw density, found by probes alone, and by as few as an 8 x 256 network gets.
pub(crate) fn grid_of(field: &field::Field, raw_density: impl Fn(glam::Vec3) -> f32) -> occupancy::OccupancyGrid {
    let effort = occupancy::Effort { n_boxes: 0, ..occupancy::Effort::at_cost(1_000_000) };
    occupancy::build(field, effort, |_, samples| Ok(samples.iter().map(|it| raw_density(it.mean.into())).collect()))
        .unwrap()
}

pub(crate) fn raw_densities(field: &std::sync::Arc<field::Field>, samples: &[field::Sample]) -> Vec<f32> {
    let tracer =
        Device::Cpu.tracer(field, Device::Cpu.baseline(), Sampling::Exact, 64, &crate::memory::Ledger::new(u64::MAX));
    tracer.unwrap().probe(0, samples).unwrap()
}

impl ViewRenderer {
    pub fn render(&mut self, target: &Target) -> crate::Result<RenderedView> {
        let (sampling, audit) = self.audit(target)?;
        Ok(RenderedView { audit, ..self.render_with(target, sampling)? })
    }
}

pub(crate) fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

pub(crate) fn max_difference(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap()
}

/// Makes each named `fn(&Device)` a test of both back ends.
macro_rules! on_both_back_ends {
    ($($name:ident),* $(,)?) => {
        mod on_cpu {
            $(#[test] fn $name() { super::$name(&$crate::backend::device::Device::Cpu) })*
        }
        mod on_adapter {
            $(#[test] #[ignore = "needs a wgpu adapter"] fn $name() { super::$name(&$crate::testing::gpu()) })*
        }
    };
}
pub(crate) use on_both_back_ends;

/// Faults that a test asks for, on its own thread.
pub(crate) mod faults {
    use std::cell::{Cell, RefCell};

    use crate::backend::{Kernel, Narrowing, RaySum};
    use crate::error::{Error, ErrorKind, Result};

    thread_local! {
        /// What another job has left of the device's memory.
        pub static FREE_BYTES: Cell<u64> = const { Cell::new(u64::MAX) };
        /// What the host has free, in place of what the system says.
        pub static HOST_FREE_BYTES: Cell<Option<u64>> = const { Cell::new(None) };
        /// A kernel whose answers come out wrong.
        pub static MISCOMPILED: Cell<Option<Kernel>> = const { Cell::new(None) };
        /// The rays that are traced in this way come out a little different the second time, as in a race.
        pub static RACES_IN: Cell<Option<Narrowing>> = const { Cell::new(None) };
        pub static N_SUBMISSIONS: Cell<usize> = const { Cell::new(0) };
        /// The submissions, counted from 0, at which the device is lost.
        pub static LOSSES: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
        /// The submissions that are dropped without a word.
        pub static DROPS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
        pub static N_PASSES: Cell<usize> = const { Cell::new(0) };
        /// A compute pass that is left out of its submission.
        pub static DROPPED_PASS: Cell<Option<usize>> = const { Cell::new(None) };
        /// The shaders whose names contain this do nothing.
        pub static IDLE_SHADERS: Cell<Option<&'static str>> = const { Cell::new(None) };
        /// The device is lost when it compiles a shader whose name ends with this.
        pub static REFUSED_SHADER: Cell<Option<&'static str>> = const { Cell::new(None) };
        /// For each device that was closed, the handles to it that were still alive.
        pub static HANDLES_LEFT: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
        /// What adapters claim to be.
        pub static DEVICE_TYPE: Cell<Option<wgpu::DeviceType>> = const { Cell::new(None) };
    }

    pub fn at_reservation(held_after: u64) -> Result<()> {
        if held_after > FREE_BYTES.get() {
            return Err(Error::new(ErrorKind::OutOfMemory, "another job has the memory", "wait for it"));
        }
        Ok(())
    }

    pub fn at_known_answers(kernel: Kernel, mut answers: Vec<[f32; 4]>) -> Vec<[f32; 4]> {
        if MISCOMPILED.get() == Some(kernel) {
            answers.reverse();
        }
        answers
    }

    pub fn at_second_trace(narrowing: Narrowing, mut sums: Vec<RaySum>) -> Vec<RaySum> {
        if RACES_IN.get() == Some(narrowing) {
            sums[0].rgb[0] = sums[0].rgb[0].next_up();
        }
        sums
    }

    pub fn at_lpips_answers<const N: usize>(kernel: Kernel, mut taps: [Vec<f64>; N]) -> [Vec<f64>; N] {
        if MISCOMPILED.get() == Some(kernel) {
            taps[N - 1].reverse();
        }
        taps
    }

    pub fn at_submission(device: &wgpu::Device, commands: wgpu::CommandBuffer) -> wgpu::CommandBuffer {
        let number = N_SUBMISSIONS.replace(N_SUBMISSIONS.get() + 1);
        if LOSSES.with_borrow(|losses| losses.contains(&number)) {
            device.destroy();
        }
        let is_dropped = DROPS.with_borrow(|drops| drops.contains(&number));
        if is_dropped { device.create_command_encoder(&Default::default()).finish() } else { commands }
    }

    pub fn drops_pass() -> bool {
        DROPPED_PASS.get() == Some(N_PASSES.replace(N_PASSES.get() + 1))
    }

    pub fn at_closing(n_handles: usize) {
        HANDLES_LEFT.with_borrow_mut(|all| all.push(n_handles));
    }

    pub fn at_listing(info: wgpu::AdapterInfo) -> wgpu::AdapterInfo {
        wgpu::AdapterInfo { device_type: DEVICE_TYPE.get().unwrap_or(info.device_type), ..info }
    }
}
