//! The files of results that nerfstudio's `ns-eval` and nerfbaselines write.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::{PROTOCOL, StoredRun, StoredView};
use crate::error::{Error, Result};
use crate::metrics::{Decibels, Scoring};
use crate::report::Metric;

/// Each metric's key in these files. Both programs' plain `lpips` uses AlexNet.
const KEYS: [(Metric, &str); 4] =
    [(Metric::PSNR, "psnr"), (Metric::SSIM, "ssim"), (Metric::LPIPS_ALEX, "lpips"), (Metric::LPIPS_VGG, "lpips_vgg")];

/// Returns `None` if the file is from neither program.
pub(super) fn read(json: &Value) -> Result<Option<StoredRun>> {
    if json["results"].is_object() && json["method_name"].is_string() {
        Ok(Some(nerfstudio(json)))
    } else if json["metrics"].is_object() && json["evaluation_protocol"].is_string() {
        nerfbaselines(json).map(Some)
    } else {
        Ok(None)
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
