//! `compare`: scores two images, or two folders paired by name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::backend::device::Device;
use crate::error::{Error, Result, Setting};
use crate::io::images::{self, DecodedImage, Raster};
use crate::metrics::{self, Rows};
use crate::render::RenderOptions;
use crate::report::{
    ComparisonProtocol, Destination, Journal, MemoryReport, Output, OutputImage, PREVIEW_SIDE, RunReport, ViewReport,
};
use crate::run::pool::{Observer, TileDevice};

struct Pair {
    name: String,
    paths: [PathBuf; 2],
    size: [u32; 2],
}

/// The images to be scored, paired and of matching sizes.
pub(crate) struct Comparison {
    pairs: Vec<Pair>,
    unpaired: Vec<String>,
}

impl Comparison {
    /// If `strict`, an image that has no match in the other folder is an error.
    pub fn open(predicted: &Path, truth: &Path, strict: bool) -> Result<Self> {
        for path in [predicted, truth] {
            path.metadata().map_err(|error| Error::read(path, &error))?;
        }
        match (predicted.is_dir(), truth.is_dir()) {
            (false, false) => {
                let pair = Pair::new(stem(predicted), [predicted.into(), truth.into()])?;
                Ok(Self { pairs: vec![pair], unpaired: vec![] })
            }
            (true, true) => Self::of_folders(predicted, truth, strict),
            _ => Err(Error::usage("one path is a folder and the other a file", "compare two images or two folders")),
        }
    }

    fn of_folders(predicted: &Path, truth: &Path, strict: bool) -> Result<Self> {
        let (mut pairs, mut unpaired, mut truths) = (Vec::new(), Vec::new(), images_in(truth)?);
        for (name, path) in images_in(predicted)? {
            match truths.remove(&name) {
                Some(other) => pairs.push(Pair::new(name, [path, other])?),
                None => unpaired.push(path),
            }
        }
        let unpaired: Vec<String> =
            unpaired.into_iter().chain(truths.into_values()).map(|path| path.display().to_string()).collect();
        if pairs.is_empty() {
            let cause = format!("none of its images has the same name as one in {}", truth.display());
            return Err(Error::input(cause, "give paired images one name; the extension may differ").in_file(predicted));
        }
        if !unpaired.is_empty() {
            let cause = format!("{} unpaired: {}", unpaired.len(), unpaired.join(", "));
            if strict {
                return Err(Error::input(cause, "add their pairs, or leave out `strict`").about([Setting::Strict]));
            }
            log::warn!("not scored, {cause}");
        }
        Ok(Self { pairs, unpaired })
    }
}

impl Pair {
    fn new(name: String, paths: [PathBuf; 2]) -> Result<Self> {
        let (size @ [w, h], other @ [width, height]) = (images::image_size(&paths[0])?, images::image_size(&paths[1])?);
        if size != other {
            let cause = format!("it is {w} x {h}, but {} is {width} x {height}", paths[1].display());
            return Err(Error::input(cause, "compare images of one size").in_file(&paths[0]));
        }
        Ok(Self { name, paths, size })
    }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Lists the images by name, without extension. `r_0.npy` is preferred to `r_0.png`, as its values are not rounded.
fn images_in(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let entries =
        folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>());
    let mut paths = entries.map_err(|error| Error::read(folder, &error))?;
    paths.retain(|path| images::is_image_path(path) && path.is_file() && !stem(path).starts_with('.'));
    let fidelity = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        ["png", "tif", "tiff", "exr", "npy"].iter().position(|known| extension == *known)
    };
    paths.sort_by_cached_key(|path| (fidelity(path), path.clone()));
    let n_files = paths.len();
    let images: BTreeMap<_, _> = paths.into_iter().map(|path| (stem(&path), path)).collect();
    if images.len() < n_files {
        let folder = folder.display();
        log::info!("{folder}: where files share a name, the first of npy, exr, tiff, png and jpeg is scored");
    }
    Ok(images)
}

/// Transparent images are composited over the protocol's background.
pub(crate) fn compare(
    comparison: &Comparison,
    device: &Device,
    options: &RenderOptions,
    protocol: ComparisonProtocol,
    destination: Option<&Destination>,
    observer: &dyn Observer,
) -> Result<RunReport> {
    let (Comparison { pairs, unpaired }, ComparisonProtocol { name: scoring, background }) = (comparison, protocol);
    let frame = [0, 1].map(|axis| pairs.iter().map(|pair| pair.size[axis]).max().unwrap_or(1));
    let mut tiles = TileDevice::new(device, options, frame)?;
    if let Some(destination) = destination {
        destination.refuse_overwriting(pairs.iter().flat_map(|pair| &pair.paths).map(PathBuf::as_path))?;
        if Journal::holds_rendering(&destination.folder) {
            let cause = "it holds a rendering's report, which this would replace";
            return Err(Error::would_overwrite(&destination.folder, cause));
        }
        destination.prepare()?;
    }
    let n_pixels = pairs.iter().map(|pair| u64::from(pair.size[0]) * u64::from(pair.size[1])).sum();
    observer.begin(pairs.len(), n_pixels, "pixels");
    let mut views = Vec::new();
    for Pair { name, paths, size: [width, height] } in pairs {
        let started = Instant::now();
        let (predicted, truth) = rayon::join(|| DecodedImage::open(&paths[0]), || DecodedImage::open(&paths[1]));
        let (predicted, truth) = ((predicted?, background), (truth?, background));
        // The map is as large as the image, so a huge one is not made if only `report.html` would use it.
        let with_map = destination.is_some_and(|destination| {
            destination.outputs.contains(&Output::SsimMap)
                || (!destination.shown.is_empty() && *width.max(height) <= 4 * PREVIEW_SIDE)
        });
        let scored = tiles.run(|tiler| {
            metrics::score(tiler, [&predicted, &truth], scoring, with_map, &|n_pixels| observer.advance(n_pixels))
        });
        let (scores, map) = scored.map_err(|error| error.in_file(&paths[0]))?;
        scores.warn_if_too_small(name, scoring);
        let view = ViewReport::new(name, views.len(), [*width, *height], started);
        let view = ViewReport { scores: Some(scores), photo_hash: Some(images::file_hash(&paths[1])?), ..view };
        if let Some(destination) = destination {
            let images = [(Output::Rgb, &predicted), (Output::Truth, &truth)].into_iter();
            let images = images.filter(|(output, _)| destination.wanted().contains(output)).map(|(output, image)| {
                let max_side = if destination.outputs.contains(&output) { u32::MAX } else { PREVIEW_SIDE };
                (output, Raster::from_rows(image.size(), 3, max_side, |y, row| image.read(0, y, row)))
            });
            for (output, values) in images.chain(map.map(|map| (Output::SsimMap, map))) {
                destination.write(&view, &OutputImage { output, values, picture: None })?;
            }
        }
        observer.view_done(&view);
        views.push(view);
    }
    let report = RunReport::new(views, MemoryReport::of(tiles.workspace()), device.info());
    let report = RunReport { skipped: unpaired.clone(), comparison: Some(protocol), ..report };
    destination.map(|destination| report.write(destination, &[])).transpose()?;
    Ok(report)
}
