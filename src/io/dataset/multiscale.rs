//! mip-NeRF's `metadata.json`: for each split, parallel lists with one entry per view.

use std::path::Path;

use serde_json::Value;

use super::intrinsics::{Focal, Intrinsics, size_from};
use super::listing::{Listing, check_view_count};
use super::locate::{self, Locator};
use super::{Split, View, json, pose};
use crate::camera::Lens;
use crate::error::{Error, Result};

pub(super) fn recognises(top: &Value) -> bool {
    Split::ALL.iter().any(|split| top[split.to_string()].get("cam2world").is_some())
}

pub(super) fn read(path: &Path, top: &Value) -> Result<Listing> {
    let mut locator = Locator::new(locate::folder_of(path));
    let mut views = Vec::new();
    for split in Split::ALL {
        json::optional(top, &split.to_string(), |lists| {
            let count = json::required(lists, "file_path", json::list)?.len();
            check_view_count((views.len() + count) as u64)?;
            for index in 0..count {
                let entry = MultiscaleView { lists, index, count };
                let mut view = entry.view(&mut locator).map_err(|error| error.at(format_args!("frame {index}")))?;
                view.split = split;
                views.push(view);
            }
            Ok(())
        })?;
    }
    let width = |view: &View| view.intrinsics.size.map_or(1.0, |[width, _]| f64::from(width));
    let widest = views.iter().map(width).fold(1.0, f64::max);
    views.iter_mut().for_each(|view| view.reduction = widest / width(view));
    locate::drop_ambiguous(views.iter_mut().map(|view| &mut view.images).collect());
    Ok(Listing { format: "multiscale", views, has_splits: true, ..Listing::default() })
}

/// One view, which is entry `index` of each of its split's lists.
struct MultiscaleView<'a> {
    lists: &'a Value,
    index: usize,
    count: usize,
}

impl MultiscaleView<'_> {
    fn get<T>(&self, key: &str, read: impl FnOnce(&Value) -> Result<T>) -> Result<T> {
        json::required(self.lists, key, |list| match json::list(list)? {
            list if list.len() == self.count => read(&list[self.index]),
            list => Err(Error::input(
                format!("it has {} entries for {} images", list.len(), self.count),
                "give each list one entry per image",
            )),
        })
    }

    fn view(&self, locator: &mut Locator) -> Result<View> {
        let size = size_from(self.get("width", json::number)?, self.get("height", json::number)?)?;
        let intrinsics = self.get("pix2cam", |value| intrinsics(size, &json::numbers(value)?))?;
        let world_from_camera = self.get("cam2world", json::pose_matrix)?;
        let images = self.get("file_path", |path| locator.find(json::text(path)?))?;
        let mut view = View::new(images, intrinsics, world_from_camera);
        view.bounds = Some(pose::bounds(self.get("near", json::number)?, self.get("far", json::number)?)?);
        Ok(view)
    }
}

fn intrinsics(size: [u32; 2], pix2cam: &[f64]) -> Result<Intrinsics> {
    match *pix2cam {
        [x, 0.0, left, 0.0, y, top, 0.0, 0.0, -1.0] if x > 0.0 && y < 0.0 => Ok(Intrinsics {
            size: Some(size),
            focal: [Some(Focal::Pixels(pose::finite(1.0 / x)?)), Some(Focal::Pixels(pose::finite(-1.0 / y)?))],
            centre: [Some(pose::finite(-left / x)?), Some(pose::finite(-top / y)?)],
            lens: Lens::Pinhole,
        }),
        _ => Err(Error::input(
            "it is not the matrix of a pinhole camera without skew",
            "write [[1/fx, 0, -cx/fx], [0, -1/fy, cy/fy], [0, 0, -1]]",
        )),
    }
}
