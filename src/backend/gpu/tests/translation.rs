//! Validates every variant of every shader, and writes them for `tests/adapters` to translate for Metal and DX12.

use std::collections::{BTreeSet, HashSet};

use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::*;
use crate::backend::training::TrainedShape;
use crate::model::{Cascades, Encoding, GridSpec, Table};
use crate::testing::{adapter, model_of_many_parts, test_file};

/// Builds everything on an adapter, but with empty shaders, so that the adapter need not have any kernel's features.
fn all_shaders() -> Vec<(Shader, Overrides)> {
    let gpu = Gpu::open(&adapter(), wgpu::Features::empty(), adapter().limits()).unwrap();
    let ledger = Ledger::new(u64::MAX);
    COLLECTED.set(Some(Vec::new()));
    let stored = ["tiny/models/mip-flax", "tiny/ngp/base.ingp", "fixtures/run-version-1/model.safetensors"];
    let proposals = ["tiny/multinerf/models/m360-glo-orbax", "tiny/multinerf/models/zipnerf-blender-aglo"];
    let stored =
        stored.into_iter().chain(proposals).map(|name| crate::io::import::load(&test_file(name)).unwrap().model);
    let mut halved = model_of_many_parts();
    let Encoding::Grid(grid) = &mut halved.networks[0].position else { panic!() };
    let grid = Arc::make_mut(grid);
    grid.table = Table::F16(vec![half::f16::ONE; grid.table.bytes().len() / 4]);
    for model in stored.chain([halved, nerf(NetworkShape::ODD[1])]) {
        let field = Arc::new(Field::new(&model, &model.stated).unwrap());
        use Kernel::{Coop8, Coop16, Direct, Fused, FusedF16, Shuffle, Tiled};
        for kernel in [Coop16, Coop8, FusedF16, Fused, Tiled, Shuffle, Direct] {
            let mut tracer = GpuTracer::new(&gpu, &field, kernel, Sampling::Exact.into(), 1, &ledger).unwrap();
            let network = field.mlps.len() - 1;
            tracer.query(&Query { network, samples: &[], directions: Some(&[]), with_gradient: true }).unwrap();
            let view = crate::backend::ViewParams { with_normals: 1, ..bytemuck::Zeroable::zeroed() };
            tracer.start(&view, crate::backend::Narrowing::Nothing, &[], &Default::default()).unwrap();
        }
    }
    let mut empty = nerf(NetworkShape::ODD[3]);
    empty.networks.iter_mut().for_each(|network| network.density.bias[0] = -100.0);
    let field = Arc::new(Field::new(&empty, &empty.stated).unwrap());
    GpuTracer::new(&gpu, &field, Kernel::Coop16, Sampling::Bounded.into(), 1, &ledger).unwrap();
    // The stamp's shader is empty too, so the read-back fails.
    speed::measure(&gpu).unwrap_err();
    let gpu = Gpu::open(&adapter(), wgpu::Features::empty(), adapter().limits()).unwrap();
    let filters = GpuFilter::new(&gpu, 121, &ledger).unwrap();
    for filter in [Filter::Ssim, Filter::Normals, Filter::DepthColours, Filter::DepthNormals] {
        filters.compile(filter).unwrap();
    }
    let grid = GridSpec { scales: vec![15.0; 8], features: 4, log2_table_size: 8, primes: GridSpec::PAPER_PRIMES };
    let cascades = Cascades { centre: [0.0; 3], half_side: 1.0, count: 2, cells: 8, step: 0.1 };
    GpuTrainer::new(&gpu, &TrainedShape { grid, cascades }, 1, &ledger).unwrap();

    let (mut seen, mut all) = (HashSet::new(), COLLECTED.take().unwrap());
    all.retain(|(shader, constants)| seen.insert(format!("{} {constants:?} {}", shader.entry, shader.source)));
    all
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn on_adapter_every_variant_of_every_shader_is_valid() {
    let shaders = all_shaders();
    for (number, (Shader { source, entry, .. }, constants)) in shaders.iter().enumerate() {
        let module = naga::front::wgsl::parse_str(source).unwrap_or_else(|it| panic!("{}", it.emit_to_string(source)));
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
        info.unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
        if let Some(folder) = std::env::var_os("RAYBATCH_TEST_SHADERS").map(std::path::PathBuf::from) {
            // The first line holds the entry point and the overrides.
            let overrides = String::from_iter(constants.iter().map(|(name, value)| format!(" {name}={value}")));
            let text = format!("// {entry}{overrides}\n{source}");
            std::fs::write(folder.join(format!("{number}.wgsl")), text).unwrap();
        }
    }

    // Every file of the rendering, filtering and training stages must be part of some variant.
    let root = test_file("../shaders");
    let list = |folder: &str| root.join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = ["", "common", "encodings", "field", "filters", "mlp", "samplers", "stages", "train"]
        .into_iter()
        .flat_map(list);
    let is_used = |text: String| shaders.iter().any(|(it, _)| it.source.contains(text.lines().next().unwrap()));
    let unused = BTreeSet::from_iter(files.filter(|path| std::fs::read_to_string(path).is_ok_and(|it| !is_used(it))));
    assert!(unused.is_empty(), "{unused:?}");
}
