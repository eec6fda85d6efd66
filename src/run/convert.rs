//! `convert` rewrites any checkpoint as one self-describing file.

use std::path::Path;

use super::earlier_model;
use crate::backend::device::{Device, SizeCaps};
use crate::error::{Error, Result};
use crate::io::import;
use crate::io::model_file::{self, Extras};
use crate::model::Model;
use crate::model::occupancy::{self, Key};
use crate::render::{RenderOptions, Sampling, ViewRenderer};
use crate::run::scene::LoadedModel;

/// Building the grid is planned like rendering a frame of this size.
const PROBE_FRAME: [u32; 2] = [128, 128];

/// Stores the occupancy grid too if given a device to build it on.
pub(crate) fn convert(trained: &LoadedModel, out: &Path, device: Option<&Device>, caps: SizeCaps) -> Result<()> {
    let is_source = |file: &Path| out.canonicalize().is_ok_and(|out| file.canonicalize().is_ok_and(|file| file == out));
    if trained.checkpoint.files.iter().any(|file| is_source(file)) {
        return Err(Error::would_overwrite(out, "this is the checkpoint being converted"));
    }
    let mut extras = Extras::new();
    if let Some(device) = device.filter(|_| trained.field.sampler.hierarchy().is_some()) {
        let options = RenderOptions { caps, use_cache: true, ..RenderOptions::new(Sampling::Fast) };
        let start = |it: &_| ViewRenderer::new(it, &trained.field, trained.stored_grid(), &options, PROBE_FRAME);
        let renderer = device.first_that_works(Error::is_device_fault, start)?;
        let bytes = renderer.grid.map(|grid| grid.to_bytes(Key::of(&trained.field)));
        extras.extend(bytes.map(|bytes| (occupancy::EXTRA_NAME.to_owned(), bytes)));
    }
    if out.is_file() && !import::load(out).is_ok_and(|earlier| earlier.model.digest() == trained.field.digest) {
        earlier_model::keep_numbered(out)?;
    }
    let (stated, loader) = (trained.settings.clone(), trained.field.loader.clone());
    model_file::save(out, &Model { stated, loader, ..trained.checkpoint.model.clone() }, &extras)
}
