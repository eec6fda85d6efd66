//! Checks and times LPIPS for `bench`. Random weights stand in for the published ones, so it needs no file.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use crate::backend::Kernel;
use crate::backend::device::{Device, DeviceInfo, DeviceKind};
use crate::error::Result;
use crate::io::images::computed;
use crate::metrics::{ScoredPair, Scoring};
use crate::model::lpips::{Backbone, Backbones, LpipsNetwork};
use crate::random::Random;
use crate::render::RenderOptions;
use crate::run::pool::TileDevice;

#[derive(Debug, Serialize)]
pub(crate) struct LpipsBenchmark {
    device: DeviceInfo,
    size: [u32; 2],
    networks: Vec<Timing>,
}

#[derive(Debug, Serialize)]
struct Timing {
    network: Backbone,
    kernel: Kernel,
    seconds: f64,
    /// The convolutions' operations are counted as dense products.
    gflops: f64,
}

/// The default size takes the device a few seconds at most.
pub(crate) fn bench_lpips(
    device: &Device,
    backbones: &Backbones,
    options: &RenderOptions,
    size: Option<[u32; 2]>,
) -> Result<LpipsBenchmark> {
    let size = size.unwrap_or(match device.info().kind {
        DeviceKind::Software => [96; 2],
        DeviceKind::Cpu => [400; 2],
        DeviceKind::Gpu => [800; 2],
    });
    let lpips = backbones.0.iter().map(|&backbone| Arc::new(LpipsNetwork::random(backbone, 1))).collect();
    let options = RenderOptions { lpips, ..options.clone() };
    let images = [0, 1].map(|image| {
        computed(size, 3, move |x, y, out| {
            let mut random = Random::keyed([image, x.into(), y.into()]);
            out.fill_with(|| random.unit());
            Ok(())
        })
    });
    let pair =
        ScoredPair { images: [&*images[0], &*images[1]], mask: None, scoring: Scoring::Mipnerf, map_storage: None };
    let (mut tiles, mut networks) = (TileDevice::new(device, &options, size)?, Vec::new());
    for (index, network) in options.lpips.iter().enumerate() {
        let (started, sizes) = (Instant::now(), network.sizes(size.map(|side| side as usize)));
        let kernel = tiles
            .run(|tiler| tiler.lpips.as_mut().map(|it| it.distance(index, pair).map(|_| it.kernel)).transpose())?;
        let seconds = started.elapsed().as_secs_f64();
        let flops: u64 = network.layers.iter().zip(sizes).map(|(layer, [w, h])| layer.flops() * (w * h) as u64).sum();
        let gflops = flops as f64 / seconds / 1e9;
        networks.extend(kernel.map(|kernel| Timing { network: network.backbone, kernel, seconds, gflops }));
    }
    Ok(LpipsBenchmark { device: device.info(), size, networks })
}

impl fmt::Display for LpipsBenchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, a pair of {} x {} images", self.device, self.size[0], self.size[1])?;
        self.networks.iter().try_for_each(|Timing { network, kernel, seconds, gflops }| {
            write!(f, "\nLPIPS {network}, kernel {kernel}: {seconds:.3} s, {gflops:.1} GFLOP/s")
        })
    }
}
