//! `compare`: scores renders against photographs, which are in a folder or a dataset.

mod content;
mod folder;
mod names;
mod open;
mod pairing;

use std::time::Instant;

use self::open::Pair;
pub(crate) use self::open::{Comparison, Renders};
use super::Observer;
use super::host::HostDemand;
use super::pool::TileSpec;
use super::score::{ScoredPhoto, Scorer};
use crate::backend::device::{Device, Recoverable};
use crate::camera::Window;
use crate::caveat::Caveat;
use crate::error::{Error, Result};
use crate::metrics;
use crate::render::RenderOptions;
use crate::report::{
    Compared, ComparisonProtocol, Destination, Journal, MemoryReport, Output, OutputImage, OutputLock, Reporting,
    Results, RunReport, VERSION, ViewReport,
};

const MISMATCH_CAUSE: &str = "the images are probably paired wrongly, or show different scenes";

/// Transparent images are composited over the protocol's background.
pub(crate) fn compare(
    comparison: &Comparison,
    device: &Device,
    options: RenderOptions,
    protocol: ComparisonProtocol,
    destination: Option<&Destination>,
    reporting: &Reporting,
    observer: &dyn Observer,
) -> Result<RunReport> {
    let (pairs, blend) = (&comparison.pairs, protocol.name.blend(protocol.background));
    let mut tiles = Recoverable::start(device, TileSpec { options, frame: comparison.frame() }, &mut Vec::new())?;
    let host = host_demand(pairs, destination)?.checked_plan(tiles.workspace.budget.bytes, 0)?;
    let photos = pairs.iter().map(|Pair { name, photo, .. }| ScoredPhoto { name, photo, window: photo.whole(), blend });
    reporting.gates.baseline.as_ref().map(|baseline| baseline.check(&protocol, photos.clone())).transpose()?;
    let lock = destination.map(|destination| lock(destination, pairs)).transpose()?;
    let output = lock.as_ref().zip(destination);

    let wanted = &destination.map(Destination::wanted).unwrap_or_default();
    let (scorer, mut views) =
        (Scorer { scoring: protocol.name, rules: Default::default(), wanted, storage: host.storage() }, Vec::new());
    observer.begin(pairs.len(), photos.clone().map(|photo| photo.window.n_pixels() as u64).sum(), "pixels");
    for (index, (pair, photo)) in pairs.iter().zip(photos).enumerate() {
        let (started, mut view) = (Instant::now(), ViewReport::new(&pair.name, index, photo.window));
        let (render, truth) = rayon::join(|| pair.render.composited(pair.window, blend), || photo.load());
        let (render, truth, progress) = (render?, truth?, |n_pixels| observer.advance(n_pixels));
        let images = tiles.attempt(|tiler| scorer.score(tiler, &mut view, &*render.rgb, &truth, &progress));
        let mut images = images.map_err(|error| error.in_file(&pair.render.path))?;
        if index == 0 {
            let mismatch = metrics::mismatch([&render, &truth.image], protocol.background, MISMATCH_CAUSE)?;
            view.mismatch = mismatch.map(|mismatch| Caveat::of(&mismatch.at(format_args!("view {}", pair.name))));
        }
        view.seconds = started.elapsed().as_secs_f64();
        if let Some((lock, destination)) = output {
            images.push(OutputImage { output: Output::Rgb, values: render.rgb, picture: None });
            images.iter().try_for_each(|image| destination.write(lock, &view, image))?;
        }
        observer.view_done(&view);
        views.push(view);
    }

    let files = destination.map(Destination::files).unwrap_or_default();
    let results = Results {
        version: VERSION.into(),
        about: comparison.about.clone(),
        views,
        skipped: comparison.unpaired.clone(),
        caveats: comparison.warnings.clone(),
        memory: MemoryReport::of(&tiles.workspace, host.bytes),
        device: tiles.recovery.device.info(),
        rendering: None,
        comparison: Some(Compared { protocol, is_subset: comparison.is_subset, files }),
        training: None,
    };
    let report = reporting.build(results, lock.as_ref());
    reporting.write(&report, output, &[]).map(|()| report)
}

fn lock(destination: &Destination, pairs: &[Pair]) -> Result<OutputLock> {
    let lock = OutputLock::take(&destination.folder)?;
    let files = destination.planned(pairs.iter().map(|pair| &*pair.name).zip(0..), 0);
    lock.plan(destination, files, pairs.iter().flat_map(|pair| pair.render.files().chain(pair.photo.files())))?;
    if Journal::holds_rendering(&destination.folder) {
        let cause = "it holds a rendering's report, which this would replace";
        return Err(Error::would_overwrite(&destination.folder, cause));
    }
    Ok(lock)
}

fn host_demand<'a>(pairs: &[Pair], destination: Option<&'a Destination>) -> Result<HostDemand<'a>> {
    let (mut largest, mut image_bytes) = (Window::whole(1, 1), 0);
    for Pair { render, window, photo, .. } in pairs {
        largest = std::cmp::max_by_key(largest, photo.whole(), Window::n_pixels);
        image_bytes = image_bytes.max(render.loading_bytes(*window)? + photo.loading_bytes(photo.whole())?);
    }
    let frame = [largest.width, largest.height];
    Ok(HostDemand { destination, frame, renders: false, image_bytes, has_gif: false, n_devices: 1 })
}
