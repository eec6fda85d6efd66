//! `compare`: scores renders against photographs, which are in a folder or a dataset.

mod content;
mod folder;
mod names;
mod open;
mod pairing;

use std::time::Instant;

use self::open::Pair;
pub(crate) use self::open::{Comparison, Renders};
use crate::backend::device::Device;
use crate::camera::Window;
use crate::caveat::Caveat;
use crate::error::{Error, Result};
use crate::io::images::Storage;
use crate::metrics;
use crate::metrics::ScoredPair;
use crate::render::RenderOptions;
use crate::report::{
    Claim, Compared, ComparisonProtocol, Destination, Journal, MemoryReport, Output, OutputImage, Reporting, RunReport,
    ViewReport,
};
use crate::run::pool::{HostDemand, Observer, TileDevice};
use crate::run::scene::ScoredPhoto;

const MISFIT_CAUSE: &str = "the images are probably paired wrongly, or show different scenes";

/// How a comparison is scored and reported.
#[derive(Clone, Copy)]
pub(crate) struct CompareTask<'a> {
    /// Transparent images are composited over its background.
    pub protocol: &'a ComparisonProtocol,
    pub destination: Option<&'a Destination>,
    pub reporting: &'a Reporting,
    pub observer: &'a dyn Observer,
}

pub(crate) fn compare(
    comparison: &Comparison,
    device: &Device,
    options: &RenderOptions,
    task: CompareTask<'_>,
) -> Result<RunReport> {
    let (Comparison { pairs, unpaired, warnings, about, is_subset, .. }, CompareTask { protocol, destination, .. }) =
        (comparison, task);
    let mut tiles = TileDevice::new(device, options, comparison.frame())?;
    let demand = host_demand(pairs, destination)?;
    let host = demand.plan(destination, tiles.workspace().budget.bytes);
    host.check(&demand, 0)?;
    let blend = protocol.name.blend(protocol.background);
    let truths = pairs.iter().map(|Pair { name, photo, .. }| ScoredPhoto { name, photo, window: photo.whole(), blend });
    task.reporting.gates.baseline.as_ref().map(|baseline| baseline.check(protocol, truths)).transpose()?;
    let claim = destination.map(|destination| claim(destination, pairs)).transpose()?;
    let output = claim.as_ref().zip(destination);

    task.observer.begin(pairs.len(), pairs.iter().map(|pair| pair.photo.whole().n_pixels() as u64).sum(), "pixels");
    let views =
        pairs.iter().enumerate().map(|(index, pair)| score_pair(pair, index, &mut tiles, host.storage(), task, output));
    let views = views.collect::<Result<Vec<_>>>()?;
    let report = RunReport {
        about: about.clone(),
        skipped: unpaired.clone(),
        warnings: warnings.clone(),
        comparison: Some(Compared {
            protocol: protocol.clone(),
            is_subset: *is_subset,
            files: destination.map(Destination::files).unwrap_or_default(),
        }),
        ..RunReport::new(
            views,
            MemoryReport { host_bytes: host.bytes, ..MemoryReport::of(tiles.workspace()) },
            device.info(),
        )
    };
    task.reporting.finish(report, output, &[])
}

fn claim(destination: &Destination, pairs: &[Pair]) -> Result<Claim> {
    let claim = Claim::lock(&destination.folder)?;
    let files = destination.planned(pairs.iter().map(|pair| &*pair.name).zip(0..), 0);
    claim.plan(destination, files, pairs.iter().flat_map(|pair| pair.render.files().chain(pair.photo.files())))?;
    if Journal::holds_rendering(&destination.folder) {
        let cause = "it holds a rendering's report, which this would replace";
        return Err(Error::would_overwrite(&destination.folder, cause));
    }
    Ok(claim)
}

fn host_demand(pairs: &[Pair], destination: Option<&Destination>) -> Result<HostDemand> {
    let (mut largest, mut image_bytes) = (Window::whole(1, 1), 0);
    for Pair { render, window, photo, .. } in pairs {
        largest = std::cmp::max_by_key(largest, photo.whole(), Window::n_pixels);
        image_bytes = image_bytes.max(render.loading_bytes(*window)? + photo.loading_bytes(photo.whole())?);
    }
    let frame_channels = destination.map_or(0, HostDemand::map_channels);
    let frame = [largest.width, largest.height];
    Ok(HostDemand { frame, frame_channels, output_channels: Vec::new(), image_bytes, has_gif: false, n_devices: 1 })
}

fn score_pair(
    pair: &Pair,
    index: usize,
    tiles: &mut TileDevice,
    storage: Storage<'_>,
    task: CompareTask<'_>,
    output: Option<(&Claim, &Destination)>,
) -> Result<ViewReport> {
    let (Pair { name, render, window, photo }, CompareTask { protocol, destination, observer, .. }) = (pair, task);
    let (started, size, blend) = (Instant::now(), photo.size(), protocol.name.blend(protocol.background));
    let load_truth = || photo.composited(photo.whole(), blend).and_then(|truth| Ok((truth.hash()?, truth)));
    let (predicted, truth) = rayon::join(|| render.composited(*window, blend), load_truth);
    let (predicted, (pixel_hash, truth)) = (predicted?, truth?);
    let with_map = destination.is_some_and(|destination| destination.wanted().contains(&Output::SsimMap));
    let (images, progress) = ([&*predicted.rgb, &*truth.rgb], |n_pixels| observer.advance(n_pixels));
    let map_storage = destination.filter(|it| it.outputs.contains(&Output::LpipsMap)).map(|_| storage);
    let for_lpips = ScoredPair { images, mask: truth.mask.as_ref(), scoring: protocol.name, map_storage };
    let scored = tiles.run(|tiler| {
        metrics::score(tiler, images, truth.mask.as_ref(), protocol.name, with_map.then_some(storage), &progress)
    });
    let (mut scores, map) = scored.map_err(|error| error.in_file(&render.path))?;
    let lpips_map = tiles.run(|tiler| tiler.add_lpips(&mut scores, name, for_lpips));
    let lpips_map = lpips_map.map_err(|error| error.in_file(&render.path))?;
    scores.warn_if_too_small(name, protocol.name);
    let misfit = (index == 0).then(|| metrics::mismatch([&predicted, &truth], protocol.background, MISFIT_CAUSE));
    let view = ViewReport {
        scores: Some(scores),
        photo_hash: Some(photo.file_hash()?),
        pixel_hash: Some(pixel_hash),
        misfit: misfit.transpose()?.flatten().map(|misfit| Caveat::of(&misfit.at(format_args!("view {name}")))),
        ..ViewReport::new(name, index, size, started)
    };
    if let Some((claim, destination)) = output {
        let map = map.map(|map| (Output::SsimMap, std::sync::Arc::new(map) as _));
        let maps = map.into_iter().chain(lpips_map.map(|map| (Output::LpipsMap, map)));
        for (output, values) in [(Output::Rgb, predicted.rgb), (Output::Truth, truth.rgb)].into_iter().chain(maps) {
            destination.write(claim, &view, &OutputImage { output, values, picture: None })?;
        }
    }
    observer.view_done(&view);
    Ok(view)
}
