//! `inspect`: what a checkpoint or dataset is, and how it was read.

use std::path::Path;

use serde::Serialize;

use super::DONE;
use super::table::{name_of, table};
use super::terminal::print;
use crate::dataset::{Dataset, View, ViewInfo};
use crate::error::Result;
use crate::field::Recipe;
use crate::job::Trained;
use crate::model::{Encoding, Method, Network, Settings};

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
    /// What its files state.
    stated: Settings,
    /// With the defaults that apply unless a dataset or flag says otherwise.
    settings: Recipe,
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
        Inspection::Model(Box::new(ModelInfo::of(&Trained::open(path, &Settings::default(), None)?)))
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
    fn of(trained: &Trained) -> Self {
        let (checkpoint, model) = (&trained.checkpoint, &trained.checkpoint.model);
        let networks = match &model.fine {
            Some(fine) => vec![NetworkInfo::of("coarse", &model.coarse), NetworkInfo::of("fine", fine)],
            None => vec![NetworkInfo::of("network", &model.coarse)],
        };
        Self {
            format: checkpoint.format,
            method: model.method,
            files: checkpoint.files.iter().map(|file| file.display().to_string()).collect(),
            step: checkpoint.step,
            n_parameters: model.n_parameters(),
            digest: trained.field.digest.to_string(),
            has_grid: trained.stored_grid().is_some(),
            networks,
            stated: model.settings.clone(),
            settings: trained.field.recipe.clone(),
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
        facts.extend(self.has_grid.then(|| ["grid".into(), "stored".into()]));

        // Through text, so that an f32 is not widened into a long decimal.
        let as_json =
            |text: serde_json::Result<String>| text.and_then(|text| serde_json::from_str(&text)).unwrap_or_default();
        let [stated, settings]: [serde_json::Map<_, _>; 2] =
            [serde_json::to_string(&self.stated), serde_json::to_string(&self.settings)].map(as_json);
        let unused: &[&str] = if self.method == Method::Nerf {
            &["levels", "ray_shape", "integrate", "resample_padding"]
        } else {
            &["fine_samples"]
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
