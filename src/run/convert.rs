//! `convert`: any checkpoint as one self-describing file.

use std::path::Path;

use crate::backend::device::Device;
use crate::error::{Error, Result};
use crate::io::model_file::{self, Extras};
use crate::model::occupancy::{self, Key};
use crate::model::{HashModel, Method, MlpModel, Model, Settings};
use crate::render::{RenderOptions, ViewRenderer};
use crate::run::scene::LoadedModel;

/// Probes are planned as the rays of a frame this large.
const PROBE_FRAME: [u32; 2] = [128, 128];

/// Stores the occupancy grid too if given a device to build it on.
pub(crate) fn convert(
    trained: &LoadedModel,
    out: &Path,
    grid_builder: Option<(&Device, &RenderOptions)>,
) -> Result<()> {
    let is_source = |file: &Path| out.canonicalize().is_ok_and(|out| file.canonicalize().is_ok_and(|file| file == out));
    if trained.checkpoint.files.iter().any(|file| is_source(file)) {
        return Err(Error::usage("this is the checkpoint being converted", "give another --out").in_file(out));
    }
    let mut extras = Extras::new();
    let model = match &trained.checkpoint.model {
        Model::Mlp(model) => model,
        Model::HashGrid(model) => {
            let model = HashModel { settings: trained.settings.clone(), ..HashModel::clone(model) };
            return model_file::save(out, &Model::HashGrid(model.into()), &extras);
        }
    };
    if let Some((device, options)) = grid_builder {
        let renderer = ViewRenderer::new(device, &trained.field, trained.stored_grid(), options, PROBE_FRAME)?;
        extras.extend(
            renderer.grid.map(|grid| (occupancy::EXTRA_NAME.to_owned(), grid.to_bytes(Key::of(&trained.field)))),
        );
    }

    // What depends on the kind of dataset stays open unless something stated it, as in the original.
    let resolved = &trained.field.settings;
    let is_mip = resolved.method == Method::MipNerf;
    let knows_space = trained.settings.ndc.is_some_and(|ndc| ndc || trained.settings.near.is_some());
    let published = Settings {
        samples: Some(resolved.samples),
        fine_samples: (!is_mip).then_some(resolved.fine_samples),
        levels: is_mip.then_some(resolved.levels),
        lindisp: Some(resolved.lindisp),
        integrate: is_mip.then_some(resolved.integrate),
        resample_padding: is_mip.then_some(resolved.resample_padding),
        density_activation: Some(resolved.density_activation),
        density_bias: Some(resolved.density_bias),
        rgb_padding: Some(resolved.rgb_padding),
        near: knows_space.then_some(resolved.near),
        far: knows_space.then_some(resolved.far),
        ..Settings::default()
    };
    model_file::save(
        out,
        &MlpModel { settings: trained.settings.or(&published), ..MlpModel::clone(model) }.into(),
        &extras,
    )
}
