mod schedule;
mod stages;
mod translation;

use std::cell::RefCell;
use std::sync::Arc;

use super::layout::{DeviceRay, Progress, QueueLengths};
use super::shader::{Overrides, Shader, stage, wgsl};
use super::*;
use crate::backend::device::Device;
use crate::backend::*;
use crate::memory::Ledger;
use crate::model::Model;
use crate::model::field::Field;
use crate::model::field::synthetic::{self, NetworkShape};
use crate::testing::faults;

#[test]
fn shader_structs_are_laid_out_like_their_rust_counterparts() {
    // Each member states the bytes that it takes in Rust, and WGSL must put no gap of its own between them.
    let text = super::layout::declarations();
    let module = naga::front::wgsl::parse_str(&text).unwrap();
    let mut sizes = text.split("@size(").skip(1).map(|rest| rest.split_once(')').unwrap().0.parse::<u32>().unwrap());
    for (_, ty) in module.types.iter() {
        let naga::TypeInner::Struct { members, span } = &ty.inner else { continue };
        let mut offset = 0;
        for member in members {
            assert_eq!(member.offset, offset, "{:?}.{:?}", ty.name, member.name);
            offset += sizes.next().unwrap();
        }
        assert_eq!(*span, offset, "{:?}", ty.name);
    }
    assert_eq!(sizes.next(), None);
    assert!(wgsl!("common/layout").contains(&format!("const STRIDE = {}u;", Skipping::STRIDE)));
    assert!(wgsl!("common/texels").contains(&format!("const ROW_TEXELS = {}u;", texture::ROW_TEXELS)));

    let module = naga::front::wgsl::parse_str(&stage!("schedule", "common/queue").source).unwrap();
    let members =
        |name: &str| match module.types.iter().find(|(_, ty)| ty.name.as_deref() == Some(name)).unwrap().1.inner {
            naga::TypeInner::Struct { ref members, span } => {
                (Vec::from_iter(members.iter().map(|it| u64::from(it.offset))), span)
            }
            _ => panic!(),
        };
    let (queue, (_, group)) = (members("Queue").0, members("RayGroup"));
    assert_eq!([queue[queue.len() - 1], group.into()], ray_buffers::QUEUE_BYTES);
    assert_eq!(queue[4], size_of::<QueueLengths>() as u64);
}

thread_local! {
    /// While this is a list, shaders are added to it, and not compiled.
    static COLLECTED: RefCell<Option<Vec<(Shader, Overrides)>>> = const { RefCell::new(None) };
}

/// Plays the faults that a test has asked for.
pub(super) fn at_compilation(gpu: &Gpu, shader: Shader, overrides: &[(&'static str, f64)]) -> Shader {
    if faults::REFUSED_SHADER.get().is_some_and(|name| shader.name.ends_with(name)) {
        gpu.device.destroy();
        return Shader { source: "refused".into(), ..shader };
    }
    let collect = |all: &mut Vec<_>| all.push((shader.clone(), shader.declared(overrides)));
    let is_collected = COLLECTED.with_borrow_mut(|all| all.as_mut().map(collect).is_some());
    if is_collected || faults::IDLE_SHADERS.get().is_some_and(|part| shader.name.contains(part)) {
        // The hash keeps apart the pipelines of shaders that bind different buffers.
        let hash = blake3::hash(shader.source.as_bytes());
        return Shader {
            source: format!("@compute @workgroup_size(1) fn {}() {{}} // {hash}", shader.entry),
            ..shader
        };
    }
    shader
}

fn with_limits(limits: wgpu::Limits) -> Device {
    Device::Gpu(Arc::new(GpuSlot::new(&crate::testing::adapter(), wgpu::Features::empty(), limits)), Vec::new())
}

fn nerf(shape: NetworkShape) -> Model {
    Model::nerf([1, 2].map(|seed| synthetic::network(shape, seed)).into())
}

fn field(shape: NetworkShape) -> Arc<Field> {
    let model = nerf(shape);
    Arc::new(Field::new(&model, &model.stated).unwrap())
}

fn assert_known_answers(device: &Device, kernel: Kernel) {
    let many_parts = Arc::new(Field::new(&crate::testing::model_of_many_parts(), &Default::default()).unwrap());
    for (index, field) in NetworkShape::ODD.map(field).into_iter().chain([many_parts]).enumerate() {
        let mut tracer = device.tracer(&field, kernel, Sampling::Exact, 1, &Ledger::new(u64::MAX)).unwrap();
        let result = check_known_answers(&mut *tracer, kernel, &field);
        assert!(result.is_ok(), "{kernel} on field {index}: {result:?}");
    }
}

/// A fused kernel computes the encoding itself, which only the check of whole rays covers.
fn assert_whole_rays(device: &Device, kernel: Kernel) {
    use crate::render::{RenderOptions, ViewRenderer};
    let options = RenderOptions { kernel: Some(kernel), ..RenderOptions::new(Sampling::Exact) };
    let settings = crate::model::Settings { samples: Some(8), fine_samples: Some(8), ..Default::default() };
    for model in [crate::testing::model_of_many_parts(), nerf(NetworkShape::ODD[1])] {
        let field = Arc::new(Field::new(&model, &settings).unwrap());
        assert_eq!(ViewRenderer::new(device, &field, None, &options, [8, 8]).err().map(|it| it.to_string()), None);
    }
}

#[test]
fn every_native_kernel_gives_the_known_answers() {
    Device::Cpu.kernels().into_iter().for_each(|kernel| assert_known_answers(&Device::Cpu, kernel));
}

#[test]
fn a_kernel_that_computes_another_function_fails_its_check() {
    let mut model = nerf(NetworkShape::ODD[0]);
    model.networks[0].trunk[1].bias[0] += 0.5;
    let other = Field::new(&model, &model.stated).unwrap();
    let mut tracer = Device::Cpu
        .tracer(&field(NetworkShape::ODD[0]), Kernel::Scalar, Sampling::Exact, 1, &Ledger::new(1 << 30))
        .unwrap();
    let message = check_known_answers(&mut *tracer, Kernel::Scalar, &other).unwrap_err().to_string();
    assert!(message.contains("known-answer check is off"), "{message}");
}

#[test]
#[ignore = "needs an adapter with cooperative matrices"]
fn cooperative_matrices_give_the_known_answers() {
    let mut n_checked = 0;
    for adapter in Adapter::all() {
        let device = Device::on(&adapter);
        for kernel in device.kernels().into_iter().filter(|kernel| matches!(kernel, Kernel::Coop8 | Kernel::Coop16)) {
            assert_known_answers(&device, kernel);
            assert_whole_rays(&device, kernel);
            n_checked += 1;
        }
    }
    assert!(n_checked > 0, "no adapter offers cooperative matrices");
}

#[test]
#[ignore = "needs an adapter with cooperative matrices"]
fn cooperative_matrices_are_chosen_on_metal_and_not_on_vulkan() {
    let has_coop8 = |adapter: &Adapter| adapter.kernels(adapter.features()).contains(&Kernel::Coop8);
    let Some(mut adapter) = Adapter::all().into_iter().find(has_coop8) else {
        return assert!(!Adapter::all().iter().any(Adapter::is_software), "Mesa's adapter offers no `coop8`");
    };
    adapter.info.device_type = wgpu::DeviceType::DiscreteGpu;
    let on_vulkan = Device::on(&adapter);
    for precision in [crate::render::PrecisionChoice::Auto, crate::render::PrecisionChoice::F16] {
        let options = crate::render::RenderOptions { precision, ..crate::render::RenderOptions::new(Sampling::Fast) };
        assert_eq!(options.plan(&on_vulkan, &field(NetworkShape::ODD[3]), [8, 8]).unwrap().0, Kernel::FusedF16);
    }
    let info = &mut adapter.info;
    (info.backend, info.device_type, info.name) =
        (wgpu::Backend::Metal, wgpu::DeviceType::IntegratedGpu, "Apple M2".into());
    (info.subgroup_min_size, info.subgroup_max_size) = (4, 64);
    let device = Device::on(&adapter);
    assert_eq!((device.kernels()[0], adapter.subgroup_sizes()), (Kernel::Coop8, [32; 2]));
    let field = field(NetworkShape::ODD[3]);
    let mut tracer = device.tracer(&field, Kernel::Coop8, Sampling::Exact, 1, &Ledger::new(u64::MAX)).unwrap();
    assert!(check_known_answers(&mut *tracer, Kernel::Coop8, &field).is_ok_and(|error| error < 1e-2));
}

mod on_adapter {
    use super::*;
    use crate::backend::device::SizeCaps;
    use crate::memory::Memory;
    use crate::metrics::Tiler;
    use crate::render::{RenderOptions, ViewRenderer};
    use crate::testing::{adapter, gpu, max_difference};

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn the_baselines_need_only_default_limits_and_no_feature() {
        let device = with_limits(wgpu::Limits::defaults());
        [Kernel::Tiled, Kernel::Direct].into_iter().for_each(|kernel| assert_known_answers(&device, kernel));
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn the_optional_kernels_give_the_known_answers() {
        let device = gpu();
        let optional = |kernel: &Kernel| matches!(kernel, Kernel::Fused | Kernel::FusedF16 | Kernel::Shuffle);
        let kernels: Vec<Kernel> = device.kernels().into_iter().filter(optional).collect();
        assert!(kernels.contains(&Kernel::Fused), "every adapter offers `fused`, but this has {kernels:?}");
        kernels.into_iter().for_each(|kernel| assert_known_answers(&device, kernel));
        assert_whole_rays(&device, Kernel::Fused);
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn a_network_that_is_too_wide_to_fuse_leaves_the_others_fused() {
        use crate::render::{RenderOptions, ViewRenderer};
        let mut model =
            crate::io::import::load(&crate::testing::test_file("tiny/multinerf/models/m360-glo-orbax")).unwrap().model;
        let wide = NetworkShape { depth: 1, width: 1024, n_octaves: 2, skip: 9, view_layers: None };
        let mut network = synthetic::network(wide, 1);
        // A basis of one vector has as many features as the synthetic network, less its three raw ones.
        network.position = crate::model::Encoding::Projected(crate::model::Projected {
            basis: vec![[0.6, 0.0, 0.8]],
            min_octave: 0,
            n_octaves: 6,
        });
        network.trunk[0].weights.truncate(12 * 1024);
        network.trunk[0].n_position = 12;
        model.networks[1] = network;
        model.validate().unwrap();
        let (device, few) = (gpu(), crate::model::Settings { samples: Some(4), ..Default::default() });
        let field = Arc::new(Field::new(&model, &few).unwrap());
        for kernel in device.kernels().into_iter().filter(|kernel| matches!(kernel, Kernel::Fused | Kernel::FusedF16)) {
            let options = RenderOptions { kernel: Some(kernel), ..RenderOptions::new(Sampling::Exact) };
            assert_eq!(ViewRenderer::new(&device, &field, None, &options, [8, 8]).unwrap().kernel, kernel);
        }
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn a_kernel_whose_rays_change_with_their_order_is_refused() {
        let (device, field) = (gpu(), field(NetworkShape::ODD[3]));
        let mut cases = vec![(Kernel::Direct, Narrowing::Nothing)];
        if device.kernels().contains(&Kernel::FusedF16) {
            cases.extend([Narrowing::Screening, Narrowing::Everything].map(|it| (Kernel::FusedF16, it)));
        }
        for (kernel, narrowing) in cases {
            faults::RACES_IN.set(Some(narrowing));
            let options = RenderOptions { kernel: Some(kernel), ..RenderOptions::default() };
            let error = ViewRenderer::new(&device, &field, None, &options, [8, 8]).err().unwrap();
            assert!(error.to_string().contains("test rays change when they are traced in another order"), "{error}");
        }
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn an_integrated_gpu_is_sized_by_its_measured_speed() {
        let mut adapter = adapter();
        adapter.info.device_type = wgpu::DeviceType::IntegratedGpu;
        let slot = GpuSlot::new(&adapter, wgpu::Features::empty(), adapter.limits());
        assert!(slot.open().unwrap().adapter.peak_flops.is_some_and(|flops| (1e6..1e16).contains(&flops)));
        let sizes = [5e11, 2.6e12, 3e13].map(|flops| {
            adapter.peak_flops = Some(flops);
            (adapter.planner_limits(&adapter.limits()).max_flops_per_submission, adapter.busy_rows())
        });
        assert_eq!(sizes, [1, 2, 16].map(|class: u32| (u64::from(class) * 250_000_000_000, class << 13)));
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn a_kernel_is_timed_in_the_memory_of_one_ray() {
        let (device, field) = (gpu(), field(NetworkShape::ODD[3]));
        let ledger = Ledger::new(device.ray_demand(&field, Kernel::Direct, Sampling::Exact).unwrap().bytes(1));
        assert!(device.seconds_per_sample(&field, Kernel::Direct, &ledger).unwrap().is_some_and(f64::is_normal));
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn a_table_that_exceeds_a_binding_gives_the_same_densities() {
        let mut model = crate::testing::model_of_many_parts();
        let crate::model::Encoding::Grid(grid) = &mut model.networks[1].position else { panic!() };
        let grid = Arc::make_mut(grid);
        grid.levels.iter_mut().for_each(|level| (level.side, level.n_entries) = (None, 1 << 12));
        (grid.log2_table_size, grid.table) =
            (12, crate::model::Table::F32(crate::random::Random::new(1).signed(24 << 12)));
        let field = Arc::new(Field::new(&model, &model.stated).unwrap());
        let samples = Vec::from_iter((1..9).map(|n| Sample { mean: [0.1 * n as f32, 0.3, 0.7], ..Sample::default() }));
        // The table has 384 KiB.
        for kernel in gpu().kernels().into_iter().filter(|kernel| matches!(kernel, Kernel::Direct | Kernel::Shuffle)) {
            let [whole, split] = [1 << 20, 300 << 10].map(|max_storage_buffer_binding_size| {
                let limits = wgpu::Limits { max_storage_buffer_binding_size, ..wgpu::Limits::defaults() };
                let device = Device::Gpu(Arc::new(GpuSlot::new(&adapter(), adapter().features(), limits)), Vec::new());
                device
                    .tracer(&field, kernel, Sampling::Exact, 8, &Ledger::new(u64::MAX))
                    .unwrap()
                    .probe(1, &samples)
                    .unwrap()
            });
            assert!(whole == split && whole[0] != whole[1], "{kernel}: {whole:?} {split:?}");
        }
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn probes_for_the_grid_agree_with_the_native_ones() {
        let field = field(NetworkShape::ODD[0]);
        let points = crate::random::Random::new(3).signed(3 * 500);
        let samples: Vec<_> = points.as_chunks().0.iter().map(|&mean| Sample { mean, ..Sample::default() }).collect();
        let [native, device] = [Device::Cpu, gpu()].map(|device| {
            let mut tracer =
                device.tracer(&field, device.baseline(), Sampling::Exact, 50, &Ledger::new(u64::MAX)).unwrap();
            [0, 1].map(|mlp| tracer.probe(mlp, &samples).unwrap()).concat()
        });
        assert!(max_difference(&native, &device) < 1e-4);
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn the_ledger_agrees_with_wgpus_counters() {
        let device = gpu();
        let Device::Gpu(slot, _) = &device else { panic!() };
        let gpu = slot.open().unwrap();
        // wgpu frees a staging buffer of its own after the first submission.
        gpu.submit(gpu.encoder()).and_then(|_| gpu.poll(wgpu::PollType::wait_indefinitely())).unwrap();
        let held = || {
            let counters = gpu.device.get_internal_counters().hal;
            (counters.buffer_memory.read() + counters.texture_memory.read()) as u64
        };
        let before = held();
        let caps = SizeCaps { memory: Some(Memory::Bytes(3 << 20)), ..SizeCaps::default() };
        let options = RenderOptions { caps, ..RenderOptions::new(Sampling::Exact) };
        let mut renderer =
            ViewRenderer::new(&device, &field(NetworkShape::ODD[0]), None, &options, [200, 200]).unwrap();
        let mut tiler = Tiler::new(&device, &renderer.workspace, &Default::default()).unwrap();
        let camera = crate::camera::Camera::pinhole([4, 4], 4.0, glam::DMat4::IDENTITY);
        renderer.render(&crate::render::Target::new(camera, &renderer.field, None)).unwrap();
        tiler.warm_up(Filter::Ssim).unwrap();

        let peak = renderer.workspace.ledger.peak_bytes();
        assert_eq!((held() - before, renderer.workspace.plan.total_bytes()), (peak, peak));
        assert!((5 << 19..=3 << 20).contains(&peak), "{peak}");
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn the_driver_tells_its_free_memory() {
        assert!(native::free_bytes(&adapter().raw).is_some_and(|bytes| bytes > 1 << 20));
    }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_new_parameters_of_the_same_shape_compile_nothing() {
    use crate::model::field::Widths;
    let device = Device::on(&crate::testing::adapter());
    let Device::Gpu(slot, _) = &device else { unreachable!() };
    for name in ["tiny/models/nerf-tf", "tiny/multinerf/models/m360-blender"] {
        let mut model = crate::io::import::load(&crate::testing::test_file(name)).unwrap().model;
        let counts = [0, 1].map(|_| {
            let field = Arc::new(Field::with_widths(&model, &model.stated, Widths::Whole).unwrap());
            device.tracer(&field, Kernel::Direct, Sampling::Bounded, 16, &Ledger::new(u64::MAX)).unwrap();
            // Training may leave most of a layer's units dead, and it anneals a proposal.
            model.networks[0].trunk[1].bias[1..].fill(-1e6);
            if let crate::model::Sampler::Hierarchical(hierarchy) = &mut model.sampler {
                hierarchy.proposal.iter_mut().for_each(|proposal| proposal.anneal *= 0.5);
            }
            crate::sync::lock(&slot.open().unwrap().pipelines).len()
        });
        assert!(counts[0] > 0 && counts[0] == counts[1], "{name}: {counts:?}");
    }
}
