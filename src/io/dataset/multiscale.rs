//! mip-NeRF's `metadata.json`: for each split, parallel lists with one entry per view.

use std::path::Path;

use serde_json::Value;

use super::{Dataset, Intrinsics, Locator, Split, View, check_view_count, json, pose, size_from};
use crate::error::{Error, Result};
use crate::io::file;

pub(super) fn recognises(top: &Value) -> bool {
    Split::ALL.iter().any(|split| top[split.to_string()].get("cam2world").is_some())
}

pub(super) fn read(path: &Path, top: &Value) -> Result<Dataset> {
    let (mut locator, mut views) = (Locator::new(file::folder(path), "images", None), Vec::new());
    for split in Split::ALL {
        json::optional(top, &split.to_string(), |lists| {
            let count = json::required(lists, "file_path", json::list)?.len();
            check_view_count((views.len() + count) as u64)?;
            for index in 0..count {
                let view = view(lists, index, count, &mut locator);
                views.push(View { split, ..view.map_err(|error| error.at(format_args!("frame {index}")))? });
            }
            Ok(())
        })?;
    }
    let width = |view: &View| view.intrinsics.size.map_or(1.0, |[width, _]| f64::from(width));
    let widest = views.iter().map(width).fold(1.0, f64::max);
    views.iter_mut().for_each(|view| view.reduction = widest / width(view));
    Ok(Dataset { format: "multiscale", views, has_splits: true, ..Dataset::default() })
}

/// Reads the view that is entry `index` of each list. Each must have `count` entries.
fn view(lists: &Value, index: usize, count: usize, locator: &mut Locator) -> Result<View> {
    let entry = |list| match json::list(list)? {
        list if list.len() == count => Ok(&list[index]),
        list => Err(Error::input(format!("it has {} entries for {count} images", list.len()), "give it one per image")),
    };
    let number = |key| json::required(lists, key, |list| json::number(entry(list)?));
    let size = Some(size_from(number("width")?, number("height")?)?);
    let intrinsics = json::required(lists, "pix2cam", |list| intrinsics(&json::numbers(entry(list)?)?))?;
    let world_from_camera = json::required(lists, "cam2world", |list| json::pose_matrix(entry(list)?))?;
    let images = json::required(lists, "file_path", |list| locator.find(json::text(entry(list)?)?))?;
    let bounds = Some(pose::bounds(number("near")?, number("far")?)?);
    Ok(View { bounds, ..View::new(images, Intrinsics { size, ..intrinsics }, world_from_camera) })
}

fn intrinsics(pix2cam: &[f64]) -> Result<Intrinsics> {
    match *pix2cam {
        [x, 0.0, left, 0.0, y, top, 0.0, 0.0, -1.0] if x > 0.0 && y < 0.0 => {
            Intrinsics::pinhole([1.0 / x, -1.0 / y], [-left / x, -top / y], 0.0)
        }
        _ => Err(Error::input(
            "it is not the matrix of a pinhole camera without skew",
            "write [[1/fx, 0, -cx/fx], [0, -1/fy, cy/fy], [0, 0, -1]]",
        )),
    }
}
