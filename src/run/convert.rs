//! `convert` rewrites any checkpoint as one self-describing file.

use std::path::Path;

use super::earlier_model;
use crate::backend::device::{Device, SizeCaps};
use crate::error::{Error, Result};
use crate::io::dataset::Dataset;
use crate::io::model_file::{self, Extras};
use crate::io::{atomic_file, import};
use crate::model::Model;
use crate::model::occupancy::{self, Key};
use crate::render::{RenderOptions, Sampling, ViewRenderer};
use crate::report::way_to;
use crate::run::scene::{LoadedModel, cameras_to_store};

/// Building the grid is planned like rendering a frame of this size.
const PROBE_FRAME: [u32; 2] = [128, 128];

/// Stores the cameras too if given their dataset, and the occupancy grid if given a device to build it on.
pub(crate) fn convert(
    (trained, dataset): (&LoadedModel, Option<&Dataset>),
    out: &Path,
    device: Option<&Device>,
    caps: SizeCaps,
) -> Result<()> {
    let is_source = |file: &Path| out.canonicalize().is_ok_and(|out| file.canonicalize().is_ok_and(|file| file == out));
    if trained.checkpoint.files.iter().any(|file| is_source(file)) {
        return Err(Error::would_overwrite(out, "this is the checkpoint being converted"));
    }
    let (earlier, mut extras) = (earlier_model::at(out)?, Extras::new());
    if let Some(device) = device.filter(|_| trained.field.sampler.needs_occupancy_grid()) {
        let options = RenderOptions { caps, use_cache: true, ..RenderOptions::new(Sampling::Fast) };
        let renderer = ViewRenderer::new(device, &trained.field, trained.stored_grid(), &options, PROBE_FRAME)?;
        let bytes = renderer.grid.map(|grid| grid.to_bytes(Key::of(&trained.field)));
        extras.extend(bytes.map(|bytes| (occupancy::EXTRA_NAME.to_owned(), bytes)));
    }
    let caveats = Some(&trained.checkpoint.caveats).filter(|caveats| !caveats.is_empty());
    extras.extend(caveats.map(|caveats| (import::CAVEATS.to_owned(), serde_json::json!(caveats).to_string().into())));
    let (stated, loader) = (trained.settings.clone(), trained.field.loader.clone());
    let mut model = Model { stated, loader, ..trained.checkpoint.model.clone() };
    if let Some(dataset) = dataset.filter(|_| model.cameras.is_empty()) {
        model.cameras = cameras_to_store(trained, dataset);
    }
    // The new model is whole before the earlier one is moved.
    let (target, failed) = (atomic_file::follow_links(out), |error| Error::write(out, &error));
    let (_, new) = atomic_file::beside(&target).map_err(failed)?.into_parts();
    if let Some(rules) = &mut model.dataset {
        // An absolute path would tell of its author's machine, and would not survive a move.
        let folder = std::path::absolute(&new).map_err(failed)?.with_file_name("");
        rules.path = rules.existing_path().and_then(|path| Some(way_to(path, &folder)?.to_str()?.into()));
    }
    model_file::save(&new, &model, &extras).map_err(|error| error.map_file(|_| out.into()))?;
    if earlier.is_some_and(|earlier| earlier.digest() != trained.field.digest) {
        earlier_model::keep_numbered(out)?;
    }
    new.persist(target).map_err(|error| failed(error.error))
}
