//! `transforms*.json`, as Blender, colmap2nerf, instant-ngp and nerfstudio write it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::intrinsics::{Focal, Intrinsics, fisheye_lens, perspective_lens, size_from, unsupported_lens};
use super::listing::{Listing, check_view_count};
use super::locate::{self, Locator};
use super::{Split, View, Volume, json, pose};
use crate::camera::Lens;
use crate::error::{Error, Result};

/// Reads `transforms_train.json` and its siblings as one dataset.
pub(super) fn read_all(paths: &[PathBuf]) -> Result<Listing> {
    let mut all = Listing { has_splits: true, ..Listing::default() };
    for path in paths {
        let Listing { format, views, volume, applied_transform, notes, .. } =
            read(path, &json::read(path)?).map_err(|error| error.in_file(path))?;
        all.format = format;
        all.applied_transform = all.applied_transform.or(applied_transform);
        if all.volume == Volume::default() {
            all.volume = volume;
        }
        all.views.extend(views);
        all.notes.extend(notes.iter().map(|note| format!("{}: {note}", locate::file_name(path))));
    }
    check_view_count(all.views.len() as u64)?;
    locate::drop_ambiguous(all.views.iter_mut().map(|view| &mut view.images).collect());
    Ok(all)
}

pub(super) fn read(path: &Path, top: &Value) -> Result<Listing> {
    let frames = json::required(top, "frames", json::list)?;
    check_view_count(frames.len() as u64)?;
    let frames: Vec<_> = frames.iter().map(|own| TransformsFrame { own, top }).collect();
    let mut locator = Locator::new(locate::folder_of(path));
    let views = frames.iter().enumerate().map(|(index, frame)| {
        frame.view(&mut locator).map_err(|error| match frame.own["file_path"].as_str() {
            Some(file) => error.at(format_args!("frame {index} ({file:.200})")),
            None => error.at(format_args!("frame {index}")),
        })
    });
    let mut views = views.collect::<Result<Vec<_>>>()?;
    locate::drop_ambiguous(views.iter_mut().map(|view| &mut view.images).collect());

    let mut notes = Vec::new();
    let n_masked = frames.iter().filter(|frame| frame.has("mask_path") || frame.has("mask_file_path")).count();
    if n_masked > 0 {
        notes.push(format!("{n_masked} frames name a mask, which is not used: scores cover whole images"));
    }
    if frames.iter().any(|frame| frame.has("near") != frame.has("far")) {
        notes.push("near or far is given without the other, and is not used".into());
    }
    let named_split = split_in_name(path);
    let has_lists = apply_split_lists(top, &mut views, &mut notes)?;
    if let Some(split) = named_split.filter(|_| !has_lists) {
        views.iter_mut().for_each(|view| view.split = split);
    }
    let is_blender = named_split.is_some() && frames.iter().all(|frame| !frame.has("fl_x") && !frame.has("fx"));
    let format = if is_blender { "blender" } else { "transforms" };
    let volume = Volume::read(top, &mut notes);
    let applied_transform = json::pose_matrix(&top["applied_transform"]).ok();
    let applied_scale = json::number(&top["applied_scale"]).ok();
    let has_splits = has_lists || named_split.is_some();
    Ok(Listing { format, views, has_splits, forward_facing: None, volume, applied_transform, applied_scale, notes })
}

/// The split that a name such as `transforms_test_video.json` mentions.
fn split_in_name(path: &Path) -> Option<Split> {
    let name = locate::file_name(path).to_lowercase();
    name.split(['_', '-', '.']).find_map(|word| Split::ALL.into_iter().find(|split| split.to_string() == word))
}

/// Follows nerfstudio's `train_filenames`, `val_filenames` and `test_filenames`. Returns false if there are none.
fn apply_split_lists(top: &Value, views: &mut [View], notes: &mut Vec<String>) -> Result<bool> {
    let key = |parts: &[String]| locate::stem(&parts.join("/")).to_lowercase();
    let read_keys = |list| -> Result<HashSet<_>> {
        json::list(list)?.iter().map(|name| Ok(key(&locate::parts(json::text(name)?)))).collect()
    };
    let mut lists = Vec::new();
    // Test comes first, as a view in several lists is shown under the first.
    for split in Split::ALL.into_iter().rev() {
        let keys = json::optional(top, &format!("{split}_filenames"), read_keys)?;
        lists.extend(keys.filter(|keys| !keys.is_empty()).map(|keys| (split, keys)));
    }
    if lists.is_empty() {
        return Ok(false);
    }
    let mut unmatched: HashSet<_> = lists.iter().flat_map(|(_, keys)| keys).collect();
    let mut n_unlisted = 0;
    for view in views {
        let key = key(&view.images.parts);
        unmatched.remove(&key);
        let mut splits = lists.iter().filter(|(_, keys)| keys.contains(&key)).map(|&(split, _)| split);
        match splits.next() {
            Some(split) => (view.split, view.also_in) = (split, splits.collect()),
            None => n_unlisted += 1,
        }
    }
    if n_unlisted > 0 {
        notes.push(format!("{n_unlisted} frames are in no split's list of file names, and count as train"));
    }
    if let Some(first) = unmatched.iter().min() {
        notes.push(format!("{} file names in the splits' lists match no frame, such as {first}", unmatched.len()));
    }
    Ok(true)
}

/// One entry of `frames`. Its own keys override those at the top of the file.
struct TransformsFrame<'a> {
    own: &'a Value,
    top: &'a Value,
}

impl<'a> TransformsFrame<'a> {
    fn has(&self, key: &str) -> bool {
        !(self.own[key].is_null() && self.top[key].is_null())
    }

    /// Reads the first of `keys` that the frame has, else the first that the file has.
    fn get<T>(&self, keys: &[&str], read: impl Fn(&str, &'a Value) -> Result<T>) -> Result<Option<T>> {
        let mut places = [self.own, self.top].into_iter().flat_map(|object| keys.iter().map(move |key| (object, key)));
        places.find_map(|(object, key)| json::optional(object, key, |value| read(key, value)).transpose()).transpose()
    }

    fn number(&self, keys: &[&str]) -> Result<Option<f64>> {
        self.get(keys, |_, value| json::number(value))
    }

    fn is_set(&self, key: &str) -> Result<bool> {
        Ok(self.get(&[key], |_, value| json::flag(value))? == Some(true))
    }

    fn view(&self, locator: &mut Locator) -> Result<View> {
        let start = "transform_matrix_start";
        let key = if self.own["transform_matrix"].is_null() && self.has(start) { start } else { "transform_matrix" };
        let world_from_camera = json::required(self.own, key, json::pose_matrix)?;
        let images = json::optional(self.own, "file_path", |path| locator.find(json::text(path)?))?;
        let mut view = View::new(images.unwrap_or_default(), self.intrinsics()?, world_from_camera);
        if let (Some(near), Some(far)) = (self.number(&["near"])?, self.number(&["far"])?) {
            view.bounds = Some(pose::bounds(near, far)?);
        }
        Ok(view)
    }

    fn intrinsics(&self) -> Result<Intrinsics> {
        let lens = self.lens()?;
        let read_focal = |key: &str, value| {
            let number = json::number(value)?;
            match key {
                "camera_angle_x" | "camera_angle_y" => Focal::Angle(number),
                "x_fov" | "y_fov" => Focal::Angle(number.to_radians()),
                _ => Focal::Pixels(number),
            }
            .checked()
        };
        let focal = [
            self.get(&["fl_x", "fx", "camera_angle_x", "x_fov"], read_focal)?,
            self.get(&["fl_y", "fy", "camera_angle_y", "y_fov"], read_focal)?,
        ];
        if focal.iter().all(Option::is_none) {
            return Err(Error::input("it has no focal length", "add fl_x or camera_angle_x to it or to the file"));
        }
        let size = match (self.number(&["w", "width"])?, self.number(&["h", "height"])?) {
            (Some(width), Some(height)) => Some(size_from(width, height).map_err(|error| error.at("w, h"))?),
            (None, None) => None,
            _ => return Err(Error::input("it has only one of w and h", "give both, or neither")),
        };
        Ok(Intrinsics { size, focal, centre: [self.number(&["cx"])?, self.number(&["cy"])?], lens })
    }

    fn lens(&self) -> Result<Lens> {
        // instant-ngp selects other projections with these keys.
        for key in ["latlong", "equirectangular", "orthographic"] {
            if self.is_set(key)? {
                return Err(unsupported_lens(format_args!("the {key} projection")));
            }
        }
        if self.has("ftheta_p0") {
            return Err(unsupported_lens("the f-theta lens (ftheta_p0)"));
        }
        let packed = self.get(&["distortion_params"], |_, value| {
            <[f64; 6]>::try_from(json::numbers(value)?)
                .map_err(|_| Error::input("it does not have six numbers", "write k1, k2, k3, k4, p1, p2"))
        })?;
        let [k1, k2, k3, k4, p1, p2] = packed.unwrap_or_default();
        let (mut k, mut p) = ([k1, k2, k3, k4, 0.0, 0.0], [p1, p2]);
        for (value, key) in k.iter_mut().chain(&mut p).zip(["k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2"]) {
            *value = self.number(&[key])?.unwrap_or(*value);
        }
        let is_fisheye = self.get(&["camera_model"], |_, value| {
            let model = json::text(value)?;
            match model.to_uppercase().as_str() {
                "OPENCV" | "FULL_OPENCV" | "PINHOLE" | "SIMPLE_PINHOLE" | "RADIAL" | "SIMPLE_RADIAL"
                | "PERSPECTIVE" => Ok(false),
                "OPENCV_FISHEYE" | "RADIAL_FISHEYE" | "SIMPLE_RADIAL_FISHEYE" | "FISHEYE" => Ok(true),
                _ => Err(unsupported_lens(format_args!("the lens model {model:.40}"))),
            }
        })?;
        if is_fisheye == Some(true) || self.is_set("is_fisheye")? { fisheye_lens(k, p) } else { perspective_lens(k, p) }
    }
}
