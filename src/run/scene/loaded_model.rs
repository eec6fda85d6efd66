//! A checkpoint made ready to render, with the user's, the dataset's and its own settings merged.

use std::path::Path;
use std::sync::Arc;

use super::axis_sign;
use crate::caveat::{self, Caveat};
use crate::error::{Error, Result, Setting};
use crate::io::dataset::{Dataset, Placed};
use crate::io::import::{self, Checkpoint};
use crate::model::field::{Field, Widths};
use crate::model::occupancy;
use crate::model::{Crop, Model, Placement, Settings};
use crate::render::RenderOptions;
use crate::run::pool::RenderSpec;

#[derive(Clone)]
pub(crate) struct LoadedModel {
    pub checkpoint: Checkpoint,
    /// The settings that the user stated.
    pub flags: Settings,
    /// The merged settings. Any that is still `None` takes its value from the model's parts.
    pub settings: Settings,
    pub field: Arc<Field>,
    widths: Widths,
    /// The caveats about this model on the dataset that it was last given.
    on_dataset: Vec<Caveat>,
    /// The placement that the dataset's poses give. The field's differs if a photograph has overruled it.
    by_poses: Placement,
    on_placement: Option<Caveat>,
}

impl LoadedModel {
    /// Opens a model, and its dataset only if `data` is given.
    pub fn open(path: &Path, flags: &Settings, data: Option<&Path>) -> Result<(Self, Option<Dataset>)> {
        let dataset = data.map(Dataset::open).transpose()?;
        Self::on(path, import::load(path)?, flags, dataset)
    }

    /// Opens a model and its dataset, which is read by the model's rules. Without `data`, the dataset is the one that
    /// the model names, if that exists.
    pub fn with_dataset(path: &Path, data: Option<&Path>, flags: &Settings) -> Result<(Self, Option<Dataset>)> {
        let (mut dataset, checkpoint) = (data.map(Dataset::open).transpose()?, import::load(path)?);
        let named = checkpoint.model.dataset.as_ref().and_then(|rules| rules.existing_path());
        if let Some(named) = named.filter(|_| dataset.is_none()) {
            log::info!("using the model's own dataset, {}", named.display());
            dataset = Some(Dataset::open(named)?);
        }
        Self::on(path, checkpoint, flags, dataset)
    }

    fn on(
        path: &Path,
        checkpoint: Checkpoint,
        flags: &Settings,
        dataset: Option<Dataset>,
    ) -> Result<(Self, Option<Dataset>)> {
        let dataset = dataset.map(|dataset| dataset.as_read_for(&checkpoint.model)).transpose()?;
        Ok((
            Self::new(checkpoint, flags, dataset.as_ref(), Widths::Pruned).map_err(|error| error.in_file(path))?,
            dataset,
        ))
    }

    pub fn new(checkpoint: Checkpoint, flags: &Settings, dataset: Option<&Dataset>, widths: Widths) -> Result<Self> {
        let (settings, on_dataset) = caveat::try_collect(|| merge_settings(&checkpoint.model, flags, dataset))?;
        let placed = place(&checkpoint.model, dataset)?;
        let (field, on_placement) =
            settled(field(&checkpoint.model, &settings, flags, placed.placement, widths)?, &placed, dataset)?;
        Ok(Self {
            checkpoint,
            flags: flags.clone(),
            settings,
            field,
            widths,
            on_dataset,
            by_poses: placed.placement,
            on_placement,
        })
    }

    /// Takes the settings that go with another dataset.
    pub fn move_to(&mut self, dataset: &Dataset) -> Result<()> {
        let model = &self.checkpoint.model;
        let (settings, on_dataset) = caveat::try_collect(|| merge_settings(model, &self.flags, Some(dataset)))?;
        self.on_dataset = on_dataset;
        let placed = place(model, Some(dataset))?;
        if settings != self.settings || placed.placement != self.by_poses {
            let field = field(model, &settings, &self.flags, placed.placement, self.widths)?;
            (self.field, self.on_placement) = settled(field, &placed, Some(dataset))?;
            (self.settings, self.by_poses) = (settings, placed.placement);
        }
        Ok(())
    }

    /// Renders within this box from now on, or with `None` within the model's own.
    pub fn crop_to(&mut self, crop: Option<Crop>) -> Result<()> {
        if crop != self.field.other_crop {
            let mut field =
                field(&self.checkpoint.model, &self.settings, &self.flags, self.field.placement, self.widths)?;
            crop.into_iter().for_each(|crop| field.crop_to(crop));
            self.field = field.into();
        }
        Ok(())
    }

    pub fn caveats(&self) -> Vec<Caveat> {
        [&self.checkpoint.caveats[..], &self.on_dataset, self.on_placement.as_slice()].concat()
    }

    pub fn stored_grid(&self) -> Option<&[u8]> {
        self.checkpoint.extras.get(occupancy::EXTRA_NAME).map(Vec::as_slice)
    }

    /// What a device needs in order to render frames of up to this size.
    pub fn spec(&self, options: RenderOptions, frame: [u32; 2]) -> RenderSpec {
        let (field, stored_grid) = (self.field.clone(), self.stored_grid().map(Arc::from));
        RenderSpec { field, stored_grid, options, frame, filters: Vec::new() }
    }
}

fn field(model: &Model, settings: &Settings, flags: &Settings, placement: Placement, widths: Widths) -> Result<Field> {
    let mut field = Field::with_widths(model, settings, widths)?;
    field.placement = placement;
    // A user who names a background wants the photographs on it too.
    field.loader.drops_alpha &= flags.background.is_none();
    Ok(field)
}

fn place(model: &Model, dataset: Option<&Dataset>) -> Result<Placed> {
    let own = Placed { placement: model.placement, note: None, doubt: None };
    dataset.zip(model.dataset.as_ref()).map_or(Ok(own), |(dataset, rules)| dataset.place(model.placement, rules))
}

/// Checks a placement by principal axes against a photograph.
fn settled(field: Field, placed: &Placed, dataset: Option<&Dataset>) -> Result<(Arc<Field>, Option<Caveat>)> {
    let mut field = Arc::new(field);
    let Some((dataset, doubt)) = dataset.zip(placed.doubt) else { return Ok((field, None)) };
    let (placement, caveat) = axis_sign::settle(&field, dataset, doubt)?;
    Arc::get_mut(&mut field).expect("the renderer that shared the field has been dropped").placement = placement;
    Ok((field, caveat))
}

/// The user's settings win, then the dataset's near and far, the checkpoint's, and those that the dataset's kind implies.
fn merge_settings(model: &Model, flags: &Settings, dataset: Option<&Dataset>) -> Result<Settings> {
    let own = &model.stated;
    let dataset = dataset.filter(|_| model.placement == Placement::ByDataset);
    let forward_facing = dataset.and_then(|dataset| dataset.llff_space(&model.loader));
    let ndc = flags.ndc.or(own.ndc).or(dataset.map(|_| forward_facing.is_some()));
    if ndc == Some(true) && dataset.is_some() && forward_facing.is_none() {
        let cause =
            "the model is in NDC, but the dataset is not LLFF, so nothing says how to scale and centre its poses";
        let error = Error::usage(cause, "").about([Setting::Data, Setting::Ndc]);
        if flags.ndc.is_none() {
            return Err(error.with_remedy(
                "give `data` the capture that it was trained on, or use `ndc=true` to take the poses as they are",
            ));
        }
        caveat::raise(&error);
    }
    if let Some(dataset) = dataset.filter(|it| ndc == Some(true) && forward_facing.is_some() && !it.faces_forward()) {
        let cause = "its cameras turn too far for a forward-facing capture, which is what NDC needs";
        let remedy =
            "put the run's settings file beside the checkpoint, or use `ndc=false` if it was trained without spherify";
        let error = Error::usage(cause, remedy).about([Setting::Ndc]).in_file(&dataset.path);
        match flags.ndc.or(own.ndc) {
            Some(_) => caveat::raise(&error.with_remedy("")),
            None => return Err(error),
        }
    }
    let bounds = |bounds: Option<[f64; 2]>| {
        let [near, far] = [0, 1].map(|end| bounds.filter(|_| ndc != Some(true)).map(|bounds| bounds[end] as f32));
        Settings { near, far, ndc, ..Settings::default() }
    };
    let implied = Settings {
        background: forward_facing.map(|_| [0.0; 3]),
        // Without NDC, NeRF starts a little before the nearest point.
        ..bounds(forward_facing.map(|capture| [0.9 * capture.bounds[0], capture.bounds[1]]))
    };
    let of_dataset = dataset.and_then(Dataset::bounds).filter(|_| !model.loader.is_blender);
    Ok(flags.or(&bounds(of_dataset)).or(own).or(&implied))
}
