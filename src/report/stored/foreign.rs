//! The files of results that nerfstudio's `ns-eval`, nerfbaselines and Gaussian Splatting's `metrics.py` write.

use std::cmp::Reverse;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::{GAUSSIAN_SPLATTING, PROTOCOL, StoredRun, StoredView};
use crate::error::{Error, Result};
use crate::io::dataset::read_json;
use crate::metrics::{Decibels, Scores, Scoring};
use crate::report::{Metric, folder_name};

/// The keys of PSNR, SSIM, and LPIPS with AlexNet and with VGG. An empty key stands for a score that the files lack.
const KEYS: [&str; 4] = ["psnr", "ssim", "lpips", "lpips_vgg"];
const SPLATTING_KEYS: [&str; 4] = ["PSNR", "SSIM", "", "LPIPS"];
pub(super) const RESULTS: &str = "results.json";
pub(super) const PER_VIEW: &str = "per_view.json";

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

fn scores([psnr, ssim, lpips_alex, lpips_vgg]: [Option<f64>; 4]) -> Option<Scores> {
    Some(Scores { lpips_alex, lpips_vgg, ..Scores::new(Decibels(psnr?), ssim) })
}

fn nerfstudio(json: &Value) -> StoredRun {
    let results = &json["results"];
    // Its splatting methods take SSIM from pytorch-msssim, which has a range of 1 and leaves the border out.
    let protocol = if text(&json["method_name"]).contains("splat") { Scoring::Mipnerf } else { Scoring::Nerfstudio };
    StoredRun {
        label: text(&json["method_name"]),
        scene: text(&json["experiment_name"]),
        // Its NeRF and mip-NeRF score the coarse and the fine network separately.
        mean: scores(KEYS.map(|key| Metric::number(results.get(key).or(results.get(format!("fine_{key}")))?))),
        program: "nerfstudio",
        conditions: vec![(PROTOCOL, protocol.to_string())],
        ..StoredRun::default()
    }
}

fn nerfbaselines(json: &Value) -> Result<StoredRun> {
    let decode = |key: &str| {
        let damaged = |error| Error::input(format!("its metrics_raw.{key} is damaged: {error}"), "copy the file again");
        BASE64_STANDARD.decode(text(&json["metrics_raw"][key])).map_err(damaged)
    };
    let lists = KEYS.into_iter().map(decode).collect::<Result<Vec<_>>>()?;
    let truth_hash = json["ground_truth_sha256"].as_str().map(String::from);
    let view = |index: usize| {
        let score = |list: usize| Some(f32::from_le_bytes(*lists[list].as_chunks().0.get(index)?).into());
        // The file has one hash for all its photographs, so a view is known by that and by its place.
        let photo_hash = truth_hash.as_ref().map(|hash| format!("{hash} {index}"));
        StoredView {
            name: index.to_string(),
            photo_hash,
            scores: scores([0, 1, 2, 3].map(score)),
            ..Default::default()
        }
    };
    let datasets = [&json["render_dataset_metadata"], &json["nb_info"]["dataset_metadata"]];
    // Datasets may register protocols of their own, which raybatch's `nerfbaselines` does not follow.
    let protocol = match text(&json["evaluation_protocol"]).as_str() {
        "default" | "nerf" => Scoring::Nerfbaselines.to_string(),
        other => format!("{} {other}", Scoring::Nerfbaselines),
    };
    Ok(StoredRun {
        label: text(&json["nb_info"]["method"]),
        scene: datasets.iter().find_map(|dataset| dataset["scene"].as_str()).unwrap_or_default().into(),
        mean: scores(KEYS.map(|key| Metric::number(&json["metrics"][key]))),
        views: (0..lists[0].len() / 4).map(view).collect(),
        truth_hash,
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
    let run = |(name, entry): (&String, &Value)| {
        let per_view = &beside.as_ref().unwrap_or(json)[name];
        let view = |file: &String| {
            let scores = scores(SPLATTING_KEYS.map(|key| Metric::number(&per_view[key][file])));
            // The file has no hashes, but it numbers a scene's views in the same way for every method.
            StoredView { name: file.clone(), photo_hash: Some(file.clone()), scores, ..StoredView::default() }
        };
        let mean = |key: &str| {
            let all = entry[key].as_object().map_or(vec![&entry[key]], |views| views.values().collect());
            let sum: f64 = all.iter().copied().map(Metric::number).sum::<Option<_>>().filter(|_| !all.is_empty())?;
            Some(sum / all.len() as f64)
        };
        StoredRun {
            label: format!("{method}/{name}"),
            scene: folder_name(path),
            mean: scores(SPLATTING_KEYS.map(mean)),
            views: per_view["PSNR"].as_object().into_iter().flat_map(Map::keys).map(view).collect(),
            program: GAUSSIAN_SPLATTING,
            conditions: vec![(PROTOCOL, Scoring::GaussianSplatting.to_string())],
            ..StoredRun::default()
        }
    };
    Ok(entries.into_iter().map(run).collect())
}
