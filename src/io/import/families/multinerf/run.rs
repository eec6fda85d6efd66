//! What both programs' `Config` and `Model` say about the dataset, the rays and the sampling.

use std::path::Path;

use serde_json::Value;

use super::refusals;
use crate::caveat;
use crate::error::{Error, Result};
use crate::io::dataset::seems_dataset;
use crate::io::import::config::bindings::Bindings;
use crate::io::import::config::gin;
use crate::io::import::errors::unsupported;
use crate::io::import::families::Source;
use crate::model::*;

pub(super) struct Run {
    pub gin: Bindings,
    pub model: Bindings,
    config: Bindings,
}

/// The parts in which the two programs differ. The rest of a model follows from its [`Run`].
pub(super) struct Parts {
    pub family: &'static str,
    pub networks: Vec<Network>,
    pub levels: Vec<Level>,
    pub warp: Warp,
    pub activations: Activations,
    pub footprint: Footprint,
    /// Its `anneal` is yet to be set.
    pub proposal: Proposal,
    pub has_one_camera: bool,
}

impl Run {
    pub fn read(source: &mut Source, program: &str) -> Result<Self> {
        let read = |folder| gin::read(folder, Some("eval"));
        let (gin, files) = source.folder().map(read).transpose()?.unwrap_or_default();
        if files.is_empty() {
            let cause =
                format!("it is a {program}, whose weights do not say how it is sampled, and it has no config.gin");
            let remedy = match source.files.is_empty() {
                true => "give the run's folder as the config of these parameters",
                false => "put the run's config.gin beside it",
            };
            return Err(Error::input(cause, remedy));
        }
        source.files.extend(files);
        let [model, config] = ["Model", "Config"].map(|name| gin.part(name));
        refusals::check_config(&config)?;
        refusals::check(&model, refusals::MODEL)?;
        if source.contents.names().any(|name| name.contains("camera_params/")) {
            return Err(unsupported("it has `camera_params`, so it is CamP, whose cameras are not the dataset's"));
        }
        model.require("use_viewdirs", "True")?;
        config.require("load_alphabetical", "True")?;
        Ok(Self { gin, model, config })
    }

    pub fn model(&self, source: &Source, parts: Parts) -> Result<Model> {
        let Parts { family, networks, levels, warp, activations, footprint, proposal, has_one_camera } = parts;
        let (Self { model, config, .. }, layout) = (self, self.layout()?);
        let base = Model::mip_nerf(networks);
        let rays = Rays {
            near: config.number("near")?.unwrap_or(2.0),
            far: config.number("far")?.unwrap_or(6.0),
            ndc_view_direction: ViewDirection::Unit,
            radius: Radius::MeanSpacing,
            is_unit_if_fisheye: true,
            scales_ndc_by_centre: true,
            ..base.rays
        };
        let padding = model.number("resample_padding")?.unwrap_or(0.0);
        let hierarchy = Hierarchy {
            spacing: spacing(model)?,
            footprint,
            resampling: Resampling { blur: false, padding, keeps_earlier: false, centres: true },
            levels,
            proposal: Some(Proposal { anneal: self.anneal(source)?, ..proposal }),
        };
        let background = background(model, layout)?;
        let is_blender = layout == Layout::Blender;
        let eval = EvalRules {
            crop_borders: config.count("eval_crop_borders")?.unwrap_or(0),
            is_unrounded: config.flag("eval_quantize_metrics")? == Some(false),
        };
        // NDC changes the defaults of these settings, so in NDC they are stated.
        let stated = match layout {
            Layout::ForwardFacing => Settings {
                ndc: Some(true),
                near: Some(rays.near),
                far: Some(rays.far),
                background: Some(background.colour),
                ray_shape: if let Footprint::Frustum { shape, .. } = footprint { Some(shape) } else { None },
                ..Settings::default()
            },
            Layout::Blender | Layout::PrincipalAxes => Settings { ndc: Some(false), ..Settings::default() },
        };
        Ok(Model {
            family: family.into(),
            placement: if layout == Layout::PrincipalAxes { Placement::IDENTITY } else { Placement::ByDataset },
            rays,
            warp,
            activations,
            sampler: Sampler::Hierarchical(hierarchy),
            background,
            stated,
            dataset: Some(self.rules(source, MultinerfRules { layout, has_one_camera })?),
            loader: Loader { is_blender, drops_alpha: !is_blender, eval, ..Loader::default() },
            ..base
        })
    }

    fn layout(&self) -> Result<Layout> {
        let is_blender = self.config.choice("dataset_loader", &[("llff", false), ("blender", true)])? == Some(true);
        Ok(match self.config.flag("forward_facing")? {
            _ if is_blender => Layout::Blender,
            Some(true) => Layout::ForwardFacing,
            _ => Layout::PrincipalAxes,
        })
    }

    /// Schlick's bias of the share of training that is done.
    fn anneal(&self, source: &Source) -> Result<f32> {
        let slope = self.model.number("anneal_slope")?.unwrap_or(10.0);
        let max_steps = self.config.count("max_steps")?.unwrap_or(250_000).max(1);
        if slope <= 0.0 {
            return Ok(1.0);
        }
        let Some(step) = source.step() else {
            let cause = "its step is unknown, so it is sampled as at the end of training";
            caveat::raise(&Error::input(cause, "give the whole train state, and not only its parameters"));
            return Ok(1.0);
        };
        let done = step as f32 / max_steps as f32;
        Ok(slope * done / ((slope - 1.0) * done + 1.0))
    }

    fn rules(&self, source: &Source, own: MultinerfRules) -> Result<DatasetRules> {
        let config = &self.config;
        let path = config.text("data_dir")?.zip(source.folder()).and_then(|(data, run)| find_dataset(&data, run));
        let downscale = Downscale::By(config.count("factor")?.unwrap_or(0).max(1));
        let rules = DatasetRules { path, downscale, multinerf: Some(own), ..DatasetRules::default() };
        if own.layout == Layout::Blender {
            return Ok(rules);
        }
        if config.flag("llff_use_all_images_for_training")? == Some(true) {
            let cause = "the model was trained on its test views too, so their scores are too high";
            config.warn("llff_use_all_images_for_training", cause, "");
        }
        let every = config.get("llffhold", "a whole number from 1", |text| text.parse().ok().filter(|&n| n > 0))?;
        Ok(DatasetRules {
            cameras: Some(config.text("colmap_subdir")?.unwrap_or("sparse/0".into())),
            images: config.text("image_subdir")?,
            order: ViewOrder::Name,
            hold_out: Some(HoldOut::Every(every.unwrap_or(8))),
            ..rules
        })
    }
}

/// A relative path started where training ran, which was most likely a folder above the run.
fn find_dataset(data: &str, run: &Path) -> Option<String> {
    let run = run.canonicalize().ok()?;
    let mut found = run.ancestors().chain([Path::new(".")]).filter_map(|start| start.join(data).canonicalize().ok());
    found.find(|path| seems_dataset(path))?.into_os_string().into_string().ok()
}

fn spacing(model: &Bindings) -> Result<Spacing> {
    let parse = |value: Value| match (value.as_str(), value.as_array().map(Vec::as_slice)) {
        _ if value.is_null() => Some(Spacing::Linear),
        (Some("reciprocal"), _) => Some(Spacing::Disparity),
        (Some("piecewise"), _) => Some(Spacing::Piecewise),
        (_, Some([curve, inverse, Value::Object(given)]))
            if curve == "power_ladder" && inverse == "inv_power_ladder" =>
        {
            // A factor on the curve's result cancels out.
            given.keys().all(|key| ["p", "premult", "postmult"].contains(&key.as_str())).then_some(())?;
            let premultiplier =
                given.get("premult").filter(|it| !it.is_null()).map_or(Some(1.0), Value::as_f64)? as f32;
            let power = given.get("p")?.as_f64()? as f32;
            let ladder = if power == 1.0 { Spacing::Linear } else { Spacing::PowerLadder { power, premultiplier } };
            ladder.is_valid().then_some(ladder)
        }
        _ => None,
    };
    let expected = "None, @jnp.reciprocal, 'piecewise', or a power ladder whose p is not 0";
    Ok(model.literal("raydist_fn", expected, parse)?.unwrap_or(Spacing::Linear))
}

/// A render is put over the middle of the range of greys. The Blender loader puts photographs over white regardless.
fn background(model: &Bindings, layout: Layout) -> Result<Background> {
    let range = model.literal("bg_intensity_range", "two numbers", |it| serde_json::from_value::<[f32; 2]>(it).ok())?;
    let [least, most] = range.unwrap_or([1.0; 2]);
    let (grey, suits_any) = (0.5 * (least + most), least != most);
    Ok(match layout {
        Layout::Blender if grey != 1.0 => Background { colour: [1.0; 3], suits_any, fill: Fill::Grey(grey) },
        _ => Background { colour: [grey; 3], suits_any, fill: Fill::Colour },
    })
}
