//! `inspect`: what a checkpoint or dataset is, and how it was read.

use std::path::Path;

use serde::Serialize;
use strum::VariantArray;

use super::DONE;
use super::columns::table;
use super::terminal::print;
use crate::error::Result;
use crate::io::dataset::{Dataset, Split, View, ViewInfo, bare_photographs, seems_dataset};
use crate::io::import;
use crate::model::field::ResolvedSettings;
use crate::model::{Cascades, Encoding, GridSpec, Network, Settings, Steps};
use crate::report::as_stored;
use crate::run::scene::LoadedModel;

#[derive(Serialize)]
#[serde(tag = "kind", rename = "dataset")]
struct DatasetInfo {
    format: &'static str,
    notes: Vec<String>,
    views: Vec<ViewInfo>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename = "model")]
struct ModelInfo {
    format: &'static str,
    method: String,
    files: Vec<String>,
    step: Option<u64>,
    n_parameters: usize,
    digest: String,
    has_grid: bool,
    networks: Vec<NetworkInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hash_grid: Option<HashInfo>,
    /// The hash grid of each network that has one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    grids: Vec<GridSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Steps>,
    /// The number of training cameras that the checkpoint holds.
    n_cameras: usize,
    /// The settings that its files state.
    stated: Settings,
    /// The settings that apply unless a dataset or a flag says otherwise.
    settings: ResolvedSettings,
    /// Only the settings that mean something for this model have a value here.
    #[serde(skip)]
    applicable: Settings,
}

#[derive(Serialize)]
struct HashInfo {
    #[serde(flatten)]
    grid: GridSpec,
    cascades: Cascades,
    trained_on: Vec<String>,
}

#[derive(Serialize)]
struct NetworkInfo {
    name: &'static str,
    depth: usize,
    width: usize,
    /// The layers that take the position again, from 0; `depth` stands for the heads.
    skips: Vec<usize>,
    position_octaves: [u32; 2],
    direction_octaves: Option<[u32; 2]>,
}

pub(super) fn run(path: &Path, json: bool) -> Result<u8> {
    if seems_dataset(path) || (import::checkpoints_in(path).is_empty() && bare_photographs(path).is_some()) {
        let Dataset { format, notes, views, .. } = Dataset::open(path)?;
        print(&DatasetInfo { format, notes, views: views.iter().map(View::describe).collect() }, json, describe_dataset)
    } else {
        print(&ModelInfo::of(&LoadedModel::open(path, &Settings::default(), None)?.0), json, ModelInfo::describe)
    }
    .map(|()| DONE)
}

impl NetworkInfo {
    fn of(name: &'static str, network: &Network) -> Self {
        let octaves = |encoding: &Encoding| [encoding.octaves().start, encoding.octaves().end];
        let layers = network.trunk.iter().chain([&network.density]).enumerate().skip(1);
        Self {
            name,
            depth: network.trunk.len(),
            width: network.density.n_hidden,
            skips: layers.filter(|(_, layer)| layer.n_position > 0).map(|(index, _)| index).collect(),
            position_octaves: octaves(&network.position),
            direction_octaves: network.direction.as_ref().map(octaves),
        }
    }
}

impl ModelInfo {
    fn of(trained: &LoadedModel) -> Self {
        let (checkpoint, model) = (&trained.checkpoint, &trained.checkpoint.model);
        let n_networks = model.networks.len();
        let name =
            |index: usize| if n_networks == 1 { "network" } else { ["coarse", "fine"][(index + 1) / n_networks] };
        let networks = (0..).map(name).zip(&model.networks).filter(|(_, network)| network.position.grid().is_none());
        let hash_grid = model.named_grids().last().zip(model.sampler.cascades()).map(|((_, grid), (&cascades, _))| {
            let views = model.provenance.iter().flat_map(|provenance| &provenance.views);
            HashInfo { grid: grid.spec(), cascades, trained_on: views.map(|view| view.name.clone()).collect() }
        });
        Self {
            format: checkpoint.format,
            method: model.family.clone(),
            files: checkpoint.files.iter().map(|file| file.display().to_string()).collect(),
            step: checkpoint.step,
            n_parameters: model.n_parameters(),
            digest: trained.field.digest.to_string(),
            has_grid: trained.stored_grid().is_some() || model.sampler.occupancy().is_some(),
            hash_grid,
            grids: model.named_grids().map(|(_, grid)| grid.spec()).collect(),
            steps: model.sampler.steps().copied(),
            n_cameras: model.cameras.len(),
            networks: networks.map(|(name, network)| NetworkInfo::of(name, network)).collect(),
            applicable: model.defaults(false),
            stated: model.stated.clone(),
            settings: trained.field.settings.clone(),
        }
    }

    fn describe(&self) -> String {
        let Self { method, format, n_parameters, .. } = self;
        let mut facts = vec![("model", format!("{method}, in the {format} format, {n_parameters} parameters"))];
        facts.extend(self.files.iter().map(|file| ("read from", file.clone())));
        facts.extend(self.step.map(|step| ("step", step.to_string())));
        for NetworkInfo { name, depth, width, skips, position_octaves: [low, high], direction_octaves } in
            &self.networks
        {
            let shape = format!("{depth} x {width}, skips into {skips:?}, octaves {low}..{high} of position");
            let direction = direction_octaves.map(|[low, high]| format!("{low}..{high} of direction"));
            facts.push((name, format!("{shape}, {}", direction.as_deref().unwrap_or("no view directions"))));
        }
        for GridSpec { scales, features, log2_table_size: size, .. } in &self.grids {
            facts.push(("levels", format!("{scales:.1?} cells a side, up to 2^{size} entries of {features} features")));
        }
        if let Some(Steps { n_cascades, crop, .. }) = &self.steps {
            facts.push(("cascades", format!("{n_cascades}, cropped from {:.3?} to {:.3?}", crop.min, crop.max)));
        }
        facts.extend((self.n_cameras > 0).then(|| ("cameras", self.n_cameras.to_string())));
        if let Some(HashInfo { cascades, trained_on, .. }) = &self.hash_grid {
            let Cascades { centre, half_side, count, cells, .. } = cascades;
            let first = format!("the first within {half_side:.3} of {centre:.3?}");
            facts.push(("cascades", format!("{count} of {cells}^3 cells, {first}")));
            facts.push(("trained on", format!("{} views", trained_on.len())));
        }
        facts.extend(self.has_grid.then(|| ("grid", "stored".into())));

        let (stated, settings) = (as_stored(&self.stated), as_stored(&self.settings));
        let applicable = as_stored(&self.applicable);
        let rows =
            applicable.as_object().into_iter().flatten().filter(|(_, default)| !default.is_null()).map(|(key, _)| {
                let source = if stated[key].is_null() { "default" } else { "stated" };
                [key.clone(), settings[key].to_string().replace('"', ""), source.into()]
            });
        format!("{}\n{}", table(2, facts.into_iter().map(|(name, value)| [name.into(), value])), table(3, rows))
    }
}

fn describe_dataset(DatasetInfo { format, notes, views }: &DatasetInfo) -> String {
    let number = |value: Option<f64>| value.map_or("?".into(), |value| format!("{value:.2}"));
    let rows = views.iter().map(|view| {
        let size = view.width.zip(view.height).map_or("?".into(), |(width, height)| format!("{width} x {height}"));
        let image = if view.image_found { "found" } else { "missing" }.into();
        let [fx, fy, cx, cy] = [view.fx, view.fy, view.cx, view.cy].map(number);
        [view.name.clone(), view.split.to_string(), image, size, fx, fy, cx, cy]
    });
    let header = ["view", "split", "image", "size", "fx", "fy", "cx", "cy"].map(String::from);
    let table = table(3, [header].into_iter().chain(rows));
    let count = |split: Split| {
        Some(views.iter().filter(|it| it.split == split).count()).filter(|&n| n > 0).map(|n| format!("{n} {split}"))
    };
    let splits = Vec::from_iter(Split::VARIANTS.iter().copied().filter_map(count)).join(", ");
    let notes = String::from_iter(notes.iter().map(|note| format!("{note}\n")));
    format!("dataset in the {format} format, {} views: {splits}\n{notes}\n{table}", views.len())
}
