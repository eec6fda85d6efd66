//! `transforms*.json`, as Blender, colmap2nerf, instant-ngp and nerfstudio write it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::intrinsics::lens;
use super::splits::{self, SPLIT_WORDS, SplitLists};
use super::{
    Dataset, Focal, Intrinsics, Locator, Split, View, Volume, check_view_count, json, keys, locate, pose, scannetpp,
    size_from, unsupported_lens,
};
use crate::camera::Lens;
use crate::error::{Error, Result};
use crate::io::file;
use crate::model::{DatasetRules, Orientation};

/// If the top of the file has one of these, nerfstudio takes the whole lens from there.
const SHARED_LENS_KEYS: [&str; 6] = ["k1", "k2", "k3", "p1", "p2", "distortion_params"];

/// Reads `transforms_train.json` and its siblings as one dataset.
pub(super) fn read_all(paths: &[PathBuf], rules: Option<&DatasetRules>) -> Result<Dataset> {
    let mut all = Dataset { has_splits: true, ..Dataset::default() };
    for path in paths {
        let one = read(path, &json::read_keys(path, keys::is_read)?, rules).map_err(|error| error.in_file(path))?;
        all.format = one.format;
        all.applied_transform = all.applied_transform.or(one.applied_transform);
        if all.volume == Volume::default() {
            all.volume = one.volume;
        }
        all.views.extend(one.views);
        all.notes.extend(one.notes.iter().map(|note| format!("{}: {note}", file::name(path))));
    }
    check_view_count(all.views.len() as u64).map(|()| all)
}

pub(super) fn recognises(top: &Value) -> bool {
    top.get("frames").is_some() || SPLIT_WORDS.iter().any(|(word, _)| top[format!("{word}_frames")][0].is_object())
}

pub(super) fn read(path: &Path, top: &Value, rules: Option<&DatasetRules>) -> Result<Dataset> {
    let is_for_nerfstudio = rules.is_some_and(DatasetRules::reads_transforms);
    let frames = frames(top, is_for_nerfstudio).map_err(|error| keys::explain(top, error))?;
    let folder = file::folder(path);
    let images = scannetpp::image_folder(path).filter(|_| locate::image_folders(folder).is_empty());
    let mut locator = Locator::new(folder, "images", images);
    let mut masks = Locator::new(folder, "masks", scannetpp::mask_folder(path));
    let views = frames.iter().map(|frame| frame.view(&mut locator, &mut masks).map_err(|error| frame.place(error)));
    let mut views = views.collect::<Result<Vec<_>>>().map_err(|error| keys::explain(top, error))?;

    let mut notes = keys::misspelt(top);
    if frames.iter().any(|frame| frame.has("near") != frame.has("far")) {
        notes.push("near or far is given without the other, and is not used".into());
    }
    let n_bad = frames.iter().filter(|frame| frame.is_set("is_bad").unwrap_or(false)).count();
    if n_bad > 0 {
        notes.push(format!("{n_bad} frames are marked is_bad, and are used like the others"));
    }
    let named_split = split_in_name(path);
    let splits = SplitLists::in_camera_file(top, &views)?.splits_of(&views, Split::Train, &mut notes);
    let has_splits = !splits.is_empty() || named_split.is_some() || frames.iter().any(|frame| frame.list.is_some());
    views.iter_mut().for_each(|view| view.split = named_split.unwrap_or(Split::Train));
    splits::assign(&mut views, &splits);
    for (view, frame) in views.iter_mut().zip(&frames) {
        view.split = frame.list.map_or(view.split, |(_, split)| split);
    }
    let suggested_splits = if has_splits { Vec::new() } else { marked_splits(&frames, &mut notes) };
    let is_blender = named_split.is_some() && frames.iter().all(|frame| !frame.has("fl_x") && !frame.has("fx"));
    let format = if is_blender { "blender" } else { "transforms" };
    let volume = Volume::read(top, &mut notes);
    let applied_transform = json::pose_matrix(&top["applied_transform"]).ok();
    let applied_scale = json::number(&top["applied_scale"]).ok();
    let orientation = json::optional(top, "orientation_override", orientation);
    let orientation = if is_for_nerfstudio { orientation? } else { orientation.unwrap_or_default() };
    let dataset = Dataset { format, views, has_splits, suggested_splits, notes, ..Dataset::default() };
    Ok(Dataset { volume, applied_transform, applied_scale, orientation, ..dataset })
}

/// Lists `frames`, then the frames that ScanNet++'s `test_frames` and its like hold.
fn frames(top: &Value, is_for_nerfstudio: bool) -> Result<Vec<Frame<'_>>> {
    let entries = |list| move |(index, own)| Frame { own, top, list, index, is_for_nerfstudio };
    let mut apart = Vec::new();
    for list @ (word, _) in SPLIT_WORDS {
        let all = top[format!("{word}_frames")].as_array().into_iter().flatten().enumerate();
        apart.extend(all.map(entries(Some(list))).filter(|frame| frame.own.is_object()));
    }
    let main = match top["frames"] {
        Value::Null if !apart.is_empty() => &[],
        _ => json::required(top, "frames", json::list)?,
    };
    check_view_count(main.len() as u64)?;
    // A held-out frame that `frames` repeats must not be trained on.
    let repeated: HashSet<_> = apart.iter().filter_map(|frame| frame.own["file_path"].as_str()).collect();
    let is_own = |frame: &Frame<'_>| frame.own["file_path"].as_str().is_none_or(|it| !repeated.contains(it));
    let frames: Vec<_> = main.iter().enumerate().map(entries(None)).filter(is_own).chain(apart).collect();
    check_view_count(frames.len() as u64).map(|()| frames)
}

/// Returns each frame's split by its `split` or `is_test`, or nothing if those hold no frame out.
fn marked_splits(frames: &[Frame<'_>], notes: &mut Vec<String>) -> Vec<Vec<Split>> {
    let mut unknown = None;
    let splits = frames.iter().map(|frame| match frame.own["split"].as_str().or(frame.top["split"].as_str()) {
        Some(text) => {
            let known = SPLIT_WORDS.into_iter().find(|(word, _)| text.trim().to_lowercase().starts_with(word));
            unknown = unknown.or(known.is_none().then_some(text));
            vec![known.map_or(Split::Train, |(_, split)| split)]
        }
        None if frame.is_set("is_test").unwrap_or(false) => vec![Split::Test],
        None => vec![Split::Train],
    });
    let splits: Vec<_> = splits.collect();
    notes.extend(unknown.map(|text| format!("the split {text:.40?} is not train, val or test, and is not used")));
    if splits.iter().all(|splits| splits == &[Split::Train]) { Vec::new() } else { splits }
}

/// With `pca`, nerfstudio may record another transform than the one it used, and the one it used depends on the signs
/// that a library gives to eigenvectors.
fn orientation(value: &Value) -> Result<Orientation> {
    serde_json::from_value(value.clone()).map_err(|_| {
        let cause = format!("raybatch cannot reproduce the poses that {:.40} gives", value.to_string());
        Error::input(cause, "train with up, vertical or none")
    })
}

/// A box whose corners are in the wrong order is empty, and instant-ngp then takes the whole cube.
fn corners(value: &Value) -> Result<[[f32; 3]; 2]> {
    let numbers = Vec::from_iter(json::numbers(value)?.into_iter().map(|it| it as f32));
    match numbers.as_chunks() {
        (&[min, max], []) if (0..3).all(|axis| min[axis] <= max[axis]) => Ok([min, max]),
        (&[_, _], []) => Ok([[f32::MIN; 3], [f32::MAX; 3]]),
        _ => Err(Error::input("it does not have six numbers", "write two corners of three numbers each")),
    }
}

/// The split that a name such as `transforms_test_video.json` mentions.
fn split_in_name(path: &Path) -> Option<Split> {
    let name = file::name(path).to_lowercase();
    name.split(['_', '-', '.']).find_map(|word| Split::ALL.into_iter().find(|split| split.to_string() == word))
}

/// One entry of `frames`. Its own keys override those at the top of the file.
#[derive(Clone, Copy)]
struct Frame<'a> {
    own: &'a Value,
    top: &'a Value,
    /// The word and the split of its list, if that is one such as `test_frames`.
    list: Option<(&'static str, Split)>,
    index: usize,
    /// nerfstudio prefers the intrinsics at the top of the file to a frame's own.
    is_for_nerfstudio: bool,
}

impl<'a> Frame<'a> {
    /// Says in an error which frame this is.
    fn place(&self, error: Error) -> Error {
        let list = self.list.map(|(word, _)| format!("{word}_frames: ")).unwrap_or_default();
        let file = self.own["file_path"].as_str().map(|file| format!(" ({file:.200})")).unwrap_or_default();
        error.at(format_args!("{list}frame {}{file}", self.index))
    }

    fn has(&self, key: &str) -> bool {
        !(self.own[key].is_null() && self.top[key].is_null())
    }

    /// Reads the first of `keys` that the frame has, else the first that the file has.
    fn get<T>(&self, keys: &[&str], read: impl Fn(&str, &'a Value) -> Result<T>) -> Result<Option<T>> {
        debug_assert!(keys.iter().all(|key| keys::is_read(key)), "keys.rs must list {keys:?}");
        let mut places = [self.own, self.top].into_iter().flat_map(|object| keys.iter().map(move |key| (object, key)));
        places.find_map(|(object, key)| json::optional(object, key, |value| read(key, value)).transpose()).transpose()
    }

    /// Like `get`, for one of the intrinsics. The first of `keys` is the one that nerfstudio reads.
    fn intrinsic<T>(&self, keys: &[&str], read: impl Fn(&str, &'a Value) -> Result<T>) -> Result<Option<T>> {
        let is_shared = self.is_for_nerfstudio && !self.top[keys[0]].is_null();
        Self { own: if is_shared { self.top } else { self.own }, ..*self }.get(keys, read)
    }

    fn number(&self, keys: &[&str]) -> Result<Option<f64>> {
        self.get(keys, |_, value| json::number(value))
    }

    fn is_set(&self, key: &str) -> Result<bool> {
        Ok(self.get(&[key], |_, value| json::flag(value))? == Some(true))
    }

    fn view(&self, locator: &mut Locator, masks: &mut Locator) -> Result<View> {
        let start = "transform_matrix_start";
        let key = if self.own["transform_matrix"].is_null() && self.has(start) { start } else { "transform_matrix" };
        let world_from_camera = json::required(self.own, key, json::pose_matrix)?;
        let images = json::optional(self.own, "file_path", |path| locator.find(json::text(path)?))?;
        let mut view = View::new(images.unwrap_or_default(), self.intrinsics()?, world_from_camera);
        if self.top["has_mask"] != false {
            let found =
                self.get(&["mask_path", "mask_file_path"], |_, path| json::text(path))?.map(|it| masks.find(it));
            view.masks = found.transpose()?.unwrap_or_default().apart_from(&view.images);
        }
        view.file_angle_x =
            json::number(&self.top["camera_angle_x"]).ok().filter(|&it| Focal::Angle(it).checked().is_ok());
        view.render_box = json::optional(self.top, "render_aabb", corners)?;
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
            self.intrinsic(&["fl_x", "fx", "camera_angle_x", "x_fov"], read_focal)?,
            self.intrinsic(&["fl_y", "fy", "camera_angle_y", "y_fov"], read_focal)?,
        ];
        if focal.iter().all(Option::is_none) {
            return Err(Error::input("it has no focal length", "add fl_x or camera_angle_x to it or to the file"));
        }
        let number = |keys| self.intrinsic(keys, |_, value| json::number(value));
        let size = match (number(&["w", "width"])?, number(&["h", "height"])?) {
            (Some(width), Some(height)) => Some(size_from(width, height).map_err(|error| error.at("w, h"))?),
            (None, None) => None,
            _ => return Err(Error::input("it has only one of w and h", "give both, or neither")),
        };
        Ok(Intrinsics { size, focal, centre: [number(&["cx"])?, number(&["cy"])?], lens })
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
        let is_shared = SHARED_LENS_KEYS.iter().any(|&key| !self.top[key].is_null());
        let only = if is_shared { self.top } else { self.own };
        let (k, p) =
            if self.is_for_nerfstudio { Self { own: only, top: only, ..*self } } else { *self }.coefficients()?;
        let model = self.intrinsic(&["camera_model"], |_, value| json::text(value))?.unwrap_or("OPENCV");
        match lens(&model.to_uppercase(), k, p)? {
            // This is instant-ngp's key, which nerfstudio does not read.
            Lens::Pinhole | Lens::OpenCv { .. } if !self.is_for_nerfstudio && self.is_set("is_fisheye")? => {
                if p == [0.0; 2] { lens("FISHEYE", k, p) } else { Err(unsupported_lens("is_fisheye with p1 or p2")) }
            }
            lens => Ok(lens),
        }
    }

    /// Reads `k1..k6` and `p1, p2`.
    fn coefficients(&self) -> Result<([f64; 6], [f64; 2])> {
        let packed = self.get(&["distortion_params"], |_, value| {
            <[f64; 6]>::try_from(json::numbers(value)?)
                .map_err(|_| Error::input("it does not have six numbers", "write k1, k2, k3, k4, p1, p2"))
        })?;
        let [k1, k2, k3, k4, p1, p2] = packed.unwrap_or_default();
        let (mut k, mut p) = ([k1, k2, k3, k4, 0.0, 0.0], [p1, p2]);
        if packed.is_none() || !self.is_for_nerfstudio {
            for (value, key) in k.iter_mut().chain(&mut p).zip(["k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2"]) {
                *value = self.number(&[key])?.unwrap_or(*value);
            }
        }
        Ok((k, p))
    }
}
