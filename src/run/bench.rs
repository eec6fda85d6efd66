//! Times one view or LPIPS for `bench`, and checks kernels for `devices`.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use crate::backend::device::{Device, DeviceInfo, DeviceKind, Recoverable, Recovery};
use crate::backend::{Kernel, QueueCounts, Stage, StageSeconds, check_known_answers};
use crate::error::Result;
use crate::io::images::computed;
use crate::memory::Ledger;
use crate::metrics::{ScoredPair, Scoring};
use crate::model::Model;
use crate::model::field::synthetic::{self, NetworkShape};
use crate::model::field::{Field, Layer};
use crate::model::lpips::{Backbone, Backbones, LpipsNetwork};
use crate::random::Random;
use crate::render::{RenderOptions, Sampling, Startup, Target, ViewRenderer};
use crate::run::pool::TileSpec;

#[derive(Debug, Serialize)]
pub(crate) struct Benchmark {
    pub device: DeviceInfo,
    pub kernel: Kernel,
    pub sampling: Sampling,
    pub n_rays: usize,
    pub n_rays_per_batch: u32,
    pub startup: Startup,
    /// This rate includes the audit, if sampling is fast.
    pub rays_per_second: f64,
    /// These counts are for the view and its audit.
    #[serde(flatten)]
    pub queue: QueueCounts,
    /// This and the fields after it leave out the audit.
    pub samples_per_second: f64,
    pub evaluations_per_ray: f64,
    pub colour_evaluations_per_ray: f64,
    /// The folded layers' operations, counted as dense products, over the time in the MLP's stages.
    pub gflops: f64,
    /// This is `None` if the adapter has no timestamp queries, and `gflops` is then over the whole time.
    pub stage_seconds: Option<StageSeconds>,
}

impl Benchmark {
    /// The paper's network with random weights, for when there is no checkpoint.
    pub fn random_field() -> Result<Arc<Field>> {
        let model = Model::nerf([1, 2].map(|seed| synthetic::network(NetworkShape::PAPER, seed)).into());
        Ok(Arc::new(Field::new(&model, &model.stated)?))
    }

    /// Returns a view of the field's middle, at a size that takes the device a few seconds.
    pub fn default_target(device: &Device, field: &Field) -> Target {
        Target::overview(field, side_for(device, [16, 64, 256]), 0.7)
    }
}

fn side_for(device: &Device, [software, cpu, gpu]: [u32; 3]) -> u32 {
    match device.info().kind {
        DeviceKind::Software => software,
        DeviceKind::Cpu => cpu,
        DeviceKind::Gpu => gpu,
    }
}

/// Renders `target` twice: for the rates, and then with the stages timed.
pub(crate) fn bench(
    recovery: &mut Recovery,
    field: &Arc<Field>,
    stored_grid: Option<&[u8]>,
    options: &RenderOptions,
    target: &Target,
) -> Result<Benchmark> {
    let (window, n_rays) = (target.window, target.window.n_pixels());
    let mut renderer = ViewRenderer::build(recovery, field, stored_grid, options, [window.width, window.height])?;
    let device = &recovery.device;
    let (counts_before, started) = (device.queue_counts()?, Instant::now());
    let (sampling, _) = renderer.audit(target)?;
    let audit_seconds = started.elapsed().as_secs_f64();
    let frame = renderer.render_with(target, sampling)?;
    let seconds = started.elapsed().as_secs_f64();
    let queue = device.queue_counts()?.since(counts_before);

    let mut stage_seconds = None;
    if renderer.tracer.start_profile() {
        renderer.render_with(target, sampling)?;
        stage_seconds = Some(renderer.tracer.profile());
    }
    let in_mlp = |stages: &StageSeconds| {
        [Stage::DensityMlp, Stage::ColourMlp].iter().filter_map(|stage| stages.get(stage)).sum()
    };
    let mlp_seconds = stage_seconds.as_ref().map_or(seconds - audit_seconds, in_mlp);
    // If the two networks differ, the smaller stands for both.
    let density_flops = field.mlps.iter().map(|mlp| Layer::flops(&mlp.density)).min().unwrap_or(0);
    let (n_density, n_colour) = (frame.n_density_evaluations as f64, frame.n_colour_evaluations as f64);
    let flops = n_density * density_flops as f64 + n_colour * Layer::flops(&field.last_mlp().colour) as f64;
    Ok(Benchmark {
        device: device.info(),
        kernel: renderer.kernel,
        sampling: frame.sampling,
        n_rays,
        n_rays_per_batch: renderer.n_rays_per_batch(),
        startup: renderer.startup,
        rays_per_second: n_rays as f64 / seconds,
        queue,
        samples_per_second: n_density / (seconds - audit_seconds),
        evaluations_per_ray: n_density / n_rays as f64,
        colour_evaluations_per_ray: n_colour / n_rays as f64,
        gflops: flops / mlp_seconds.max(1e-9) / 1e9,
        stage_seconds,
    })
}

/// Returns a kernel's relative error against the reference implementation, on a network of the paper's shape.
pub(crate) fn check_kernel(device: &Device, kernel: Kernel) -> Result<f64> {
    let model = Model::mip_nerf(vec![synthetic::network(NetworkShape::PAPER, 1)]);
    let field = Arc::new(Field::new(&model, &model.stated)?);
    let mut tracer = device.tracer(&field, kernel, Sampling::Exact, 1, &Ledger::new(u64::MAX))?;
    check_known_answers(&mut *tracer, kernel, &field)
}

#[derive(Debug, Serialize)]
pub(crate) struct LpipsBenchmark {
    pub device: DeviceInfo,
    pub size: [u32; 2],
    pub networks: Vec<LpipsTiming>,
}

#[derive(Debug, Serialize)]
pub(crate) struct LpipsTiming {
    pub network: Backbone,
    pub kernel: Kernel,
    pub seconds: f64,
    /// The convolutions' operations are counted as dense products.
    pub gflops: f64,
}

/// Random weights stand in for the published ones, so no file is needed. The default size takes a few seconds at most.
pub(crate) fn bench_lpips(
    device: &Device,
    backbones: &Backbones,
    options: RenderOptions,
    size: Option<[u32; 2]>,
) -> Result<LpipsBenchmark> {
    let size = size.unwrap_or([side_for(device, [96, 400, 800]); 2]);
    let lpips = Vec::from_iter(backbones.0.iter().map(|&backbone| Arc::new(LpipsNetwork::random(backbone, 1))));
    let spec = TileSpec { options: RenderOptions { lpips: lpips.clone(), ..options }, frame: size };
    let images = [0, 1].map(|image| {
        computed(size, 3, move |x, y, out| {
            let mut random = Random::keyed([image, x.into(), y.into()]);
            out.fill_with(|| random.unit());
            Ok(())
        })
    });
    let pair =
        ScoredPair { images: [&*images[0], &*images[1]], mask: None, scoring: Scoring::Mipnerf, map_storage: None };
    let (mut tiles, mut networks) = (Recoverable::start(device, spec, &mut Vec::new())?, Vec::new());
    for (index, network) in lpips.iter().enumerate() {
        let (started, sizes) = (Instant::now(), network.sizes(size.map(|side| side as usize)));
        let kernel = tiles
            .attempt(|tiler| tiler.lpips.as_mut().map(|it| it.distance(index, pair).map(|_| it.kernel)).transpose())?;
        let seconds = started.elapsed().as_secs_f64();
        let flops: u64 = network.layers.iter().zip(sizes).map(|(layer, [w, h])| layer.flops() * (w * h) as u64).sum();
        let gflops = flops as f64 / seconds / 1e9;
        networks.extend(kernel.map(|kernel| LpipsTiming { network: network.backbone, kernel, seconds, gflops }));
    }
    Ok(LpipsBenchmark { device: tiles.recovery.device.info(), size, networks })
}
