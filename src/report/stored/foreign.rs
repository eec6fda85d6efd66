//! The files of results that nerfstudio's `ns-eval`, nerfbaselines and Gaussian Splatting's `metrics.py` write.

use std::cmp::Reverse;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::{PROTOCOL, StoredRun, StoredView};
use crate::error::{Error, Result};
use crate::io::dataset::read_json;
use crate::metrics::{Decibels, Scoring};
use crate::report::{Metric, folder_name};

/// Each metric's key in these files. Both programs' plain `lpips` uses AlexNet.
const KEYS: [(Metric, &str); 4] =
    [(Metric::PSNR, "psnr"), (Metric::SSIM, "ssim"), (Metric::LPIPS_ALEX, "lpips"), (Metric::LPIPS_VGG, "lpips_vgg")];
const SPLATTING_KEYS: [(Metric, &str); 3] =
    [(Metric::PSNR, "PSNR"), (Metric::SSIM, "SSIM"), (Metric::LPIPS_VGG, "LPIPS")];
pub(super) const GAUSSIAN_SPLATTING: &str = "Gaussian Splatting";
pub(super) const RESULTS: &str = "results.json";
const PER_VIEW: &str = "per_view.json";

/// Returns no run if the file at `path` is from none of these programs.
pub(super) fn read(json: &Value, path: &Path) -> Result<Vec<StoredRun>> {
    if json["results"].is_object() && json["method_name"].is_string() {
        Ok(vec![nerfstudio(json)])
    } else if json["metrics"].is_object() && json["evaluation_protocol"].is_string() {
        Ok(vec![nerfbaselines(json)?])
    } else {
        gaussian_splatting(json, path)
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn means(score: impl Fn(&str) -> Option<Value>) -> Value {
    Map::from_iter(KEYS.iter().filter_map(|(metric, key)| Some((metric.key.into(), score(key)?)))).into()
}

fn nerfstudio(json: &Value) -> StoredRun {
    let results = &json["results"];
    // Its splatting methods take SSIM from pytorch-msssim, which has a range of 1 and leaves the border out.
    let protocol = if text(&json["method_name"]).contains("splat") { Scoring::Mipnerf } else { Scoring::Nerfstudio };
    StoredRun {
        label: text(&json["method_name"]),
        scene: text(&json["experiment_name"]),
        // Its NeRF and mip-NeRF score the coarse and the fine network apart.
        mean: means(|key| results.get(key).or(results.get(format!("fine_{key}"))).cloned()),
        program: "nerfstudio",
        conditions: vec![(PROTOCOL, protocol.to_string())],
        ..StoredRun::default()
    }
}

fn nerfbaselines(json: &Value) -> Result<StoredRun> {
    let mut views = Vec::<StoredView>::new();
    for (metric, key) in KEYS {
        let Some(encoded) = json["metrics_raw"][key].as_str() else { continue };
        let damaged = |error| Error::input(format!("its metrics_raw.{key} is damaged: {error}"), "copy the file again");
        for (index, bytes) in BASE64_STANDARD.decode(encoded).map_err(damaged)?.as_chunks().0.iter().enumerate() {
            if index == views.len() {
                // The file has one hash for all its photographs, so a view is known by that and by its place.
                let photo_hash = json["ground_truth_sha256"].as_str().map(|hash| format!("{hash} {index}"));
                views.push(StoredView { name: index.to_string(), index, photo_hash, ..StoredView::default() });
            }
            let score = Decibels(f32::from_le_bytes(*bytes).into());
            views[index].others.insert(metric.key.into(), serde_json::json!(score));
        }
    }
    let datasets = [&json["render_dataset_metadata"], &json["nb_info"]["dataset_metadata"]];
    // Datasets may register protocols of their own, which raybatch's `nerfbaselines` does not follow.
    let protocol = match text(&json["evaluation_protocol"]).as_str() {
        "default" | "nerf" => Scoring::Nerfbaselines.to_string(),
        other => format!("{} {other}", Scoring::Nerfbaselines),
    };
    Ok(StoredRun {
        label: text(&json["nb_info"]["method"]),
        scene: datasets.iter().find_map(|dataset| dataset["scene"].as_str()).unwrap_or_default().into(),
        mean: means(|key| json["metrics"].get(key).cloned()),
        views,
        truth_hash: json["ground_truth_sha256"].as_str().map(String::from),
        program: "nerfbaselines",
        conditions: vec![(PROTOCOL, protocol)],
        ..StoredRun::default()
    })
}

/// The file has an entry such as `ours_30000` for each step that was rendered. Each becomes a run, the latest first.
fn gaussian_splatting(json: &Value, path: &Path) -> Result<Vec<StoredRun>> {
    let mut entries = Vec::from_iter(json.as_object().into_iter().flatten().filter(|it| it.1.get("PSNR").is_some()));
    entries.sort_by_key(|(name, _)| Reverse(name.rsplit('_').next().and_then(|step| step.parse::<u64>().ok())));
    let beside = Some(path.with_file_name(PER_VIEW)).filter(|it| path.ends_with(RESULTS) && it.is_file());
    let beside = beside.filter(|_| !entries.is_empty()).map(|path| read_json(&path)).transpose()?;
    // Nearly every method calls itself `ours`, so the folder that holds the scenes tells the methods apart.
    let method = folder_name(&path.with_file_name(".."));
    let run = |(name, scores): (&String, &Value)| {
        let per_view = &beside.as_ref().unwrap_or(json)[name];
        let view = |(file, index): (&String, usize)| {
            let score = |(metric, key): &(Metric, &str)| Some((metric.key.into(), per_view[key].get(file)?.clone()));
            // The file has no hashes, but it numbers a scene's views in the same way for every method.
            let (photo_hash, others) = (Some(file.clone()), SPLATTING_KEYS.iter().filter_map(score).collect());
            StoredView { name: file.clone(), index, photo_hash, others, ..StoredView::default() }
        };
        let mean = |(metric, key): &(Metric, &str)| {
            let all = scores[key].as_object().map_or(vec![&scores[key]], |views| views.values().collect());
            let sum: f64 = all.iter().copied().map(Metric::number).sum::<Option<_>>().filter(|_| !all.is_empty())?;
            Some((metric.key.into(), serde_json::json!(Decibels(sum / all.len() as f64))))
        };
        StoredRun {
            label: format!("{method}/{name}"),
            scene: folder_name(path),
            mean: Map::from_iter(SPLATTING_KEYS.iter().filter_map(mean)).into(),
            views: per_view["PSNR"].as_object().into_iter().flat_map(Map::keys).zip(0..).map(view).collect(),
            program: GAUSSIAN_SPLATTING,
            conditions: vec![(PROTOCOL, Scoring::GaussianSplatting.to_string())],
            ..StoredRun::default()
        }
    };
    Ok(entries.into_iter().map(run).collect())
}
