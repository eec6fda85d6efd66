//! Cameras and photographs, as other programs lay them out.
//!
//! Each format's reader turns its files into a [`Dataset`]. This module then names the views, and holds some out if need be.

mod camera_path;
mod colmap;
mod detect;
mod dtu;
mod intrinsics;
mod json;
mod keys;
mod llff;
mod loader;
mod locate;
mod multinerf;
mod multiscale;
mod names;
mod normalisation;
mod orientation;
mod photo;
mod placement;
mod pose;
mod pose_files;
mod principal_axes;
mod pruned;
mod rules;
mod scannetpp;
mod splits;
#[cfg(test)]
mod tests;
mod transforms;
mod view;
mod volume;

use std::path::{Path, PathBuf};

use glam::DMat4;

pub(crate) use self::camera_path::{CameraPath, read_pose_record};
pub(crate) use self::detect::{bare_photographs, seems_dataset};
use self::intrinsics::{Focal, Intrinsics, size_from, unsupported_lens};
pub(crate) use self::json::read as read_json;
use self::locate::{Images, Locator};
pub(crate) use self::names::is_safe_name;
pub(crate) use self::photo::Photo;
pub(crate) use self::placement::Placed;
pub(crate) use self::pose::from_rows as pose_from_rows;
pub(crate) use self::principal_axes::Doubt;
pub(crate) use self::rules::Followed;
pub(crate) use self::splits::Split;
pub(crate) use self::view::{ScaledView, View, ViewInfo, check_corners};
pub(crate) use self::volume::Volume;
use crate::camera::ForwardFacing;
use crate::caveat::Caveat;
use crate::error::{Error, Result, Setting};
use crate::io::{file, text};
use crate::model::{DatasetRules, Orientation};

const MAX_VIEWS: u64 = 100_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Dataset {
    pub path: PathBuf,
    pub format: &'static str,
    /// Every view of every split in the dataset's order, whether or not its image was found.
    pub views: Vec<View>,
    /// Only LLFF datasets have this.
    pub forward_facing: Option<ForwardFacing>,
    pub volume: Volume,
    /// The transform that nerfstudio applied to COLMAP's coordinates to get those in the file.
    pub applied_transform: Option<DMat4>,
    applied_scale: Option<f64>,
    /// The file's `orientation_override`, which takes the place of a nerfstudio run's own method.
    orientation: Option<Orientation>,
    /// Whether the dataset's own files say which views are held out.
    has_splits: bool,
    /// Each view's splits, from a source that nerfstudio does not read. The rule of a nerfstudio run replaces them.
    suggested_splits: Vec<Vec<Split>>,
    /// This is set once a model's rules have been followed.
    pub followed: Option<Followed>,
    /// What the user should be told about how the dataset was read.
    pub notes: Vec<String>,
}

impl Dataset {
    /// Reads a dataset's folder or camera file. Images are looked for, but not decoded.
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(path, None)
    }

    /// A model's `rules` say where the images are, and which of two values in a camera file counts.
    fn read(path: &Path, rules: Option<&DatasetRules>) -> Result<Self> {
        let mut dataset = detect::read(path, rules).map_err(|error| error.in_file(path))?;
        let Self { views, notes, suggested_splits, has_splits, format, .. } = &mut dataset;
        if views.is_empty() {
            return Err(Error::input("it lists no views", "export the cameras again").in_file(path));
        }
        locate::drop_ambiguous(views.iter_mut().map(|view| &mut view.images).collect());
        locate::drop_ambiguous(views.iter_mut().map(|view| &mut view.masks).collect());
        let folder = if path.is_dir() { path } else { file::folder(path) };
        if let Some(name) = ["masks", "mask"].into_iter().find(|name| folder.join(name).is_dir())
            && !views.iter().any(View::has_mask)
        {
            notes.push(format!("the {name} folder is not used: scores cover whole images"));
        }
        // Names are assigned before views are held out, so that a name does not depend on which images are present.
        names::assign(views);
        if !suggested_splits.is_empty() {
            splits::assign(views, suggested_splits);
        } else if !*has_splits {
            splits::hold_out_by_name(views);
        }
        notes.extend(image_notes(views));
        // multinerf also ignores the photographs' EXIF orientation.
        match rules.and_then(DatasetRules::multinerf_capture) {
            Some(_) if *format == "colmap" => multinerf::take_photographs(views),
            _ => notes.extend(orientation::settle(views)),
        }
        notes.extend(view::settle_sizes(views));
        Ok(Self { path: path.to_owned(), ..dataset })
    }

    /// Logs the notes, and returns those that bear on a score. Missing images do so only if they are among its views.
    pub fn caveats(&self) -> Vec<Caveat> {
        let of_images = image_notes(&self.views);
        let caveat = |note: &String| {
            Some(Caveat::of(&Error::input(note, "").in_file(&self.path))).filter(|_| !of_images.contains(note))
        };
        self.notes.iter().filter_map(caveat).collect()
    }

    /// The least near and the greatest far that any view states.
    pub fn bounds(&self) -> Option<[f64; 2]> {
        self.views.iter().filter_map(|view| view.bounds).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
    }

    /// The views of one split, in the dataset's order.
    pub fn split(&self, split: Split) -> Result<Vec<&View>> {
        let members = |split| self.views.iter().filter(move |view| view.is_in(split));
        let views: Vec<_> = members(split).collect();
        if !views.is_empty() {
            return Ok(views);
        }
        let others: Vec<_> = (Split::ALL.into_iter().map(|other| (other, members(other).count())))
            .filter(|&(_, count)| count > 0)
            .map(|(other, count)| format!("`split={other}` ({count} views)"))
            .collect();
        let error = Error::usage(format!("it has no {split} views"), format!("use {}", others.join(" or ")));
        Err(error.about([Setting::Split]).in_file(&self.path))
    }
}

fn check_view_count(count: u64) -> Result<()> {
    if count > MAX_VIEWS {
        return Err(Error::input(format!("it lists more than {MAX_VIEWS} views"), "divide it into smaller datasets"));
    }
    Ok(())
}

/// Reads a list of names, or a few numbers.
fn read_small_text(path: &Path) -> Result<String> {
    Ok(text::decode(&file::read(path, 8 << 20, "check that it belongs to the dataset")?).into_owned())
}

fn image_notes(views: &[View]) -> Vec<String> {
    let total = views.len();
    let mut notes = Vec::new();
    let missing: Vec<_> = views.iter().filter(|view| !view.image_found()).filter_map(View::image_path).collect();
    if let Some(first) = missing.first() {
        notes.push(format!("{} of {total} images are missing, the first being {}", missing.len(), first.display()));
    }
    let missing: Vec<_> = views.iter().filter(|view| !view.has_mask()).flat_map(|view| &view.masks.named).collect();
    if let Some(first) = missing.first() {
        notes.push(format!("{} of {total} masks are missing, the first being {}", missing.len(), first.display()));
    }
    let n_unnamed = views.iter().filter(|view| view.image_path().is_none()).count();
    if n_unnamed > 0 {
        notes.push(format!("{n_unnamed} of {total} views have no image: they can be rendered, but not scored"));
    }
    let reduced: Vec<_> = views.iter().filter_map(|view| view.images.least_factor()).filter(|&n| n > 1).collect();
    if let Some(n) = reduced.iter().max() {
        let count = reduced.len();
        notes.push(format!("{count} of {total} images exist only reduced; downscale by {n} or a multiple to score"));
    }
    notes
}
