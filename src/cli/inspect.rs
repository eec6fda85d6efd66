//! `inspect`: what a checkpoint or dataset is, and how it was read.

use std::path::Path;

use serde::Serialize;

use super::DONE;
use super::table::{name_of, table};
use super::terminal::print;
use crate::error::Result;
use crate::io::dataset::{Dataset, View, ViewInfo};
use crate::model::field::ResolvedSettings;
use crate::model::{Cascades, Encoding, HashGrid, Method, Model, Network, Settings};
use crate::run::scene::LoadedModel;

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Inspection {
    Dataset { format: &'static str, notes: Vec<String>, views: Vec<ViewInfo> },
    Model(Box<ModelInfo>),
}

#[derive(Serialize)]
struct ModelInfo {
    format: &'static str,
    method: Method,
    files: Vec<String>,
    step: Option<u64>,
    n_parameters: usize,
    digest: String,
    has_grid: bool,
    networks: Vec<NetworkInfo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hash_grid: Option<HashInfo>,
    /// What its files state.
    stated: Settings,
    /// With the defaults that apply unless a dataset or flag says otherwise.
    settings: ResolvedSettings,
}

#[derive(Serialize)]
struct HashInfo {
    #[serde(flatten)]
    grid: HashGrid,
    cascades: Cascades,
    trained_on: Vec<String>,
}

#[derive(Serialize)]
struct NetworkInfo {
    name: &'static str,
    depth: usize,
    width: usize,
    /// Layers that take the position again, from 0; `depth` stands for the heads.
    skips: Vec<usize>,
    position_octaves: [u32; 2],
    direction_octaves: Option<[u32; 2]>,
}

pub(super) fn run(path: &Path, json: bool) -> Result<u8> {
    let inspection = if Dataset::seems_at(path) {
        let Dataset { format, notes, views, .. } = Dataset::open(path)?;
        Inspection::Dataset { format, notes, views: views.iter().map(View::describe).collect() }
    } else {
        Inspection::Model(Box::new(ModelInfo::of(&LoadedModel::open(path, &Settings::default(), None)?)))
    };
    let describe = |inspection: &Inspection| match inspection {
        Inspection::Dataset { format, notes, views } => describe_dataset(format, notes, views),
        Inspection::Model(model) => model.describe(),
    };
    print(&inspection, json, describe).map(|()| DONE)
}

impl NetworkInfo {
    fn of(name: &'static str, network: &Network) -> Self {
        let octaves = |encoding: Encoding| [encoding.min_octave, encoding.min_octave + encoding.n_octaves];
        let layers = network.trunk.iter().chain([&network.density]).enumerate().skip(1);
        Self {
            name,
            depth: network.trunk.len(),
            width: network.trunk[0].n_outputs(),
            skips: layers.filter(|(_, layer)| layer.n_position > 0).map(|(index, _)| index).collect(),
            position_octaves: octaves(network.position),
            direction_octaves: network.direction.map(octaves),
        }
    }
}

impl ModelInfo {
    fn of(trained: &LoadedModel) -> Self {
        let (checkpoint, model) = (&trained.checkpoint, &trained.checkpoint.model);
        let (n_parameters, networks) = match model {
            Model::Mlp(model) => {
                let coarse = NetworkInfo::of(if model.fine.is_some() { "coarse" } else { "network" }, &model.coarse);
                let fine = model.fine.iter().map(|fine| NetworkInfo::of("fine", fine));
                (model.n_parameters(), [coarse].into_iter().chain(fine).collect())
            }
            Model::HashGrid(model) => (model.n_parameters(), Vec::new()),
        };
        let hash_grid = trained.field.hash_model().map(|model| HashInfo {
            grid: model.grid.clone(),
            cascades: model.cascades,
            trained_on: model.provenance.views.iter().map(|view| view.name.clone()).collect(),
        });
        Self {
            format: checkpoint.format,
            method: trained.field.settings.method,
            files: checkpoint.files.iter().map(|file| file.display().to_string()).collect(),
            step: checkpoint.step,
            n_parameters,
            digest: trained.field.digest.to_string(),
            has_grid: trained.stored_grid().is_some() || hash_grid.is_some(),
            hash_grid,
            networks,
            stated: model.settings().clone(),
            settings: trained.field.settings.clone(),
        }
    }

    fn describe(&self) -> String {
        let mut facts = vec![[
            "model".to_owned(),
            format!("{}, in the {} format, {} parameters", name_of(self.method), self.format, self.n_parameters),
        ]];
        facts.extend(self.files.iter().map(|file| ["read from".into(), file.clone()]));
        facts.extend(self.step.map(|step| ["step".into(), step.to_string()]));
        facts.extend(self.networks.iter().map(|network| {
            let NetworkInfo { name, depth, width, skips, position_octaves: [low, high], .. } = network;
            let direction = network
                .direction_octaves
                .map_or("no view directions".into(), |[low, high]| format!("{low}..{high} of direction"));
            [
                name.to_string(),
                format!("{depth} x {width}, skips into {skips:?}, octaves {low}..{high} of position, {direction}"),
            ]
        }));
        if let Some(HashInfo { grid, cascades, trained_on }) = &self.hash_grid {
            let HashGrid { scales, features, log2_table_size, .. } = grid;
            let Cascades { centre, half_side, count, cells, .. } = cascades;
            facts.extend([
                [
                    "levels".into(),
                    format!("{scales:?} cells a side, up to 2^{log2_table_size} entries of {features} features"),
                ],
                [
                    "cascades".into(),
                    format!("{count} of {cells}^3 cells, the first within {half_side:.3} of {centre:.3?}"),
                ],
                ["trained on".into(), format!("{} views", trained_on.len())],
            ]);
        }
        facts.extend(self.has_grid.then(|| ["grid".into(), "stored".into()]));

        // Through text, so that an f32 is not widened into a long decimal.
        let as_json =
            |text: serde_json::Result<String>| text.and_then(|text| serde_json::from_str(&text)).unwrap_or_default();
        let [stated, settings]: [serde_json::Map<_, _>; 2] =
            [serde_json::to_string(&self.stated), serde_json::to_string(&self.settings)].map(as_json);
        let of_mip = ["levels", "ray_shape", "integrate", "resample_padding"];
        let unused = match self.method {
            Method::Nerf => of_mip.to_vec(),
            Method::MipNerf => vec!["fine_samples"],
            Method::HashGrid => [of_mip, ["samples", "fine_samples", "ndc", "lindisp"]].concat(),
        };
        let rows = stated.iter().filter(|(key, _)| !unused.contains(&key.as_str())).map(|(key, value)| {
            [
                key.clone(),
                settings[key].to_string().replace('"', ""),
                if value.is_null() { "default" } else { "stated" }.into(),
            ]
        });
        format!("{}\n{}", table(2, facts), table(3, rows))
    }
}

fn describe_dataset(format: &str, notes: &[String], views: &[ViewInfo]) -> String {
    let number = |value: Option<f64>| value.map_or("?".into(), |value| format!("{value:.2}"));
    let rows = views.iter().map(|view| {
        let size = view.width.zip(view.height).map_or("?".into(), |(width, height)| format!("{width} x {height}"));
        let image = if view.image_found { "found" } else { "missing" }.into();
        [
            view.name.clone(),
            view.split.to_string(),
            image,
            size,
            number(view.fx),
            number(view.fy),
            number(view.cx),
            number(view.cy),
        ]
    });
    let header = ["view", "split", "image", "size", "fx", "fy", "cx", "cy"].map(String::from);
    format!(
        "{}\ndataset in the {format} format, {} views\n{}",
        table(3, [header].into_iter().chain(rows)),
        views.len(),
        notes.join("\n")
    )
}
