//! `convert` rewrites any checkpoint as one self-describing file.

use std::path::Path;

use crate::backend::device::Device;
use crate::error::{Error, Result, Setting};
use crate::io::model_file::{self, Extras};
use crate::model::Model;
use crate::model::occupancy::{self, Key};
use crate::render::{RenderOptions, ViewRenderer};
use crate::run::scene::LoadedModel;

/// Building the grid is planned like rendering a frame of this size.
const PROBE_FRAME: [u32; 2] = [128, 128];

/// Stores the occupancy grid too if given a device to build it on.
pub(crate) fn convert(
    trained: &LoadedModel,
    out: &Path,
    grid_builder: Option<(&Device, &RenderOptions)>,
) -> Result<()> {
    let is_source = |file: &Path| out.canonicalize().is_ok_and(|out| file.canonicalize().is_ok_and(|file| file == out));
    if trained.checkpoint.files.iter().any(|file| is_source(file)) {
        return Err(Error::usage("this is the checkpoint being converted", "give another `out`")
            .about([Setting::Out])
            .in_file(out));
    }
    let mut extras = Extras::new();
    if let Some((device, options)) = grid_builder.filter(|_| trained.field.sampler.hierarchy().is_some()) {
        let renderer = ViewRenderer::new(device, &trained.field, trained.stored_grid(), options, PROBE_FRAME)?;
        extras.extend(
            renderer.grid.map(|grid| (occupancy::EXTRA_NAME.to_owned(), grid.to_bytes(Key::of(&trained.field)))),
        );
    }
    model_file::save(out, &Model { stated: trained.settings.clone(), ..trained.checkpoint.model.clone() }, &extras)
}
