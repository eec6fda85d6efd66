//! Which views belong to which split: by lists of image names, or by holding out every 8th.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, EnumMessage, VariantArray};

use super::{View, json, keys, locate, read_small_text};
use crate::error::{Error, Result};
use crate::io::{file, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumMessage, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub(crate) enum Split {
    Train,
    Val,
    Test,
}

impl Split {
    pub(super) const ALL: [Self; 3] = [Self::Train, Self::Val, Self::Test];
}

/// A view that is held out by a rule serves as both test and val.
pub(super) const HELD_OUT: &[Split] = &[Split::Test, Split::Val];
pub(super) const HOLD_OUT_EVERY: usize = 8;
/// Test comes first, as a view in several lists is shown under the first.
pub(super) const SPLIT_WORDS: [(&str, Split); 4] =
    [("test", Split::Test), ("eval", Split::Test), ("val", Split::Val), ("train", Split::Train)];
/// nerfstudio's `colmap` parser reads the `*_list.txt` files, and Gaussian splatting reads `test.txt`.
const TEXT_FILES: [(&str, Split); 5] = [
    ("test_list.txt", Split::Test),
    ("test.txt", Split::Test),
    ("val_list.txt", Split::Val),
    ("validation_list.txt", Split::Val),
    ("train_list.txt", Split::Train),
];
/// ScanNet++ has this file, which holds a list under each split's name.
const JSON_FILE: &str = "train_test_lists.json";

/// The split that a folder of this name holds.
pub(super) fn of_folder(name: &str) -> Option<Split> {
    let name = name.to_lowercase().replace("validation", "val");
    SPLIT_WORDS.into_iter().find(|(word, _)| *word == name).map(|(_, split)| split)
}

/// Gives each view its splits.
pub(super) fn assign(views: &mut [View], splits: &[Vec<Split>]) {
    views.iter_mut().zip(splits).for_each(|(view, splits)| view.set_splits(splits));
}

/// Holds out the views at the indices that `is_held_out` accepts, and trains on the others.
pub(super) fn hold_out(views: &mut [View], is_held_out: impl Fn(usize) -> bool) {
    for (index, view) in views.iter_mut().enumerate() {
        view.set_splits(if is_held_out(index) { HELD_OUT } else { &[Split::Train] });
    }
}

/// Holds out every 8th image in order of name.
pub(super) fn hold_out_by_name(views: &mut [View]) {
    let any_found = views.iter().any(View::image_found);
    // A dataset without any images cannot be trained on, so all its cameras become test views.
    let step = if views.iter().all(|view| view.image_path().is_none()) { 1 } else { HOLD_OUT_EVERY };
    let mut candidates: Vec<_> = views.iter_mut().filter(|view| view.image_found() || !any_found).collect();
    candidates.sort_by_cached_key(|view| view.images.parts.join("/"));
    candidates.into_iter().step_by(step).for_each(|view| view.set_splits(HELD_OUT));
}

/// Each split that has a list, with the [`key`]s of the images in it.
#[derive(Default)]
pub(super) struct SplitLists(Vec<(Split, HashSet<String>)>);

impl SplitLists {
    /// Reads `test_filenames` and its like, and a `test_frames` that lists names or indices into `views`.
    pub fn in_camera_file(top: &Value, views: &[View]) -> Result<Self> {
        let name = |entry: &Value| match entry.as_u64().and_then(|index| views.get(index as usize)) {
            Some(view) => Ok(key(&view.images.parts)),
            None => Ok(key(&locate::parts(json::text(entry)?))),
        };
        let mut lists = Self::default();
        for (word, split) in SPLIT_WORDS {
            let names =
                json::optional(top, &format!("{word}_filenames"), |it| json::list(it)?.iter().map(name).collect());
            lists.add(split, names?.unwrap_or_default());
            let frames = format!("{word}_frames");
            let entries = top[&frames].as_array().into_iter().flatten().filter(|entry| !entry.is_object());
            lists.add(split, entries.map(name).collect::<Result<_>>().map_err(|error| error.at(&frames))?);
        }
        Ok(lists)
    }

    /// Reads the lists in the first of `folders` that has any.
    pub fn in_folders(folders: &[&Path], notes: &mut Vec<String>) -> Result<Self> {
        let (mut lists, mut used) = (Self::default(), Vec::new());
        for folder in folders {
            let found = |name| Some(folder.join(name)).filter(|path| path.is_file());
            for (path, split) in TEXT_FILES.into_iter().filter_map(|(name, split)| Some((found(name)?, split))) {
                let text = read_small_text(&path)?;
                let names = text::lines(&text).filter(|line| !line.is_empty());
                lists.add(split, names.map(|name| key(&locate::parts(name))).collect());
                used.push(file::name(&path).into_owned());
            }
            if let Some(path) = found(JSON_FILE).filter(|_| used.is_empty()) {
                lists.add_json(&json::read_keys(&path, keys::is_read)?).map_err(|error| error.in_file(&path))?;
                used.push(file::name(&path).into_owned());
            }
            if !lists.0.is_empty() {
                notes.push(format!("the splits are those of {}", used.join(" and ")));
                break;
            }
        }
        Ok(lists)
    }

    pub fn has(&self, split: Split) -> bool {
        self.0.iter().any(|&(own, _)| own == split)
    }

    /// Returns the splits of each view, or nothing if there are no lists. A view in no list belongs to `rest`.
    pub fn splits_of(&self, views: &[View], rest: Split, notes: &mut Vec<String>) -> Vec<Vec<Split>> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let mut unmatched: BTreeSet<_> = self.0.iter().flat_map(|(_, keys)| keys).collect();
        let mut n_unlisted = 0;
        let splits = views.iter().map(|view| {
            let key = key(&view.images.parts);
            unmatched.remove(&key);
            let mut splits = Vec::from_iter(self.0.iter().filter(|(_, keys)| keys.contains(&key)).map(|it| it.0));
            splits.dedup();
            n_unlisted += usize::from(splits.is_empty());
            if splits.is_empty() { vec![rest] } else { splits }
        });
        let splits = splits.collect();
        if n_unlisted > 0 && self.has(Split::Train) {
            notes.push(format!("{n_unlisted} frames are in no split's list of file names, and count as {rest}"));
        }
        if let Some(first) = unmatched.first() {
            let count = unmatched.len();
            notes.push(format!("{count} file names in the splits' lists match no frame, such as {first:.200}"));
        }
        splits
    }

    fn add_json(&mut self, top: &Value) -> Result<()> {
        let name = |entry| Ok::<_, Error>(key(&locate::parts(json::text(entry)?)));
        for split in Split::ALL.into_iter().rev() {
            let names = json::optional(top, &split.to_string(), |list| json::list(list)?.iter().map(name).collect());
            self.add(split, names?.unwrap_or_default());
        }
        Ok(())
    }

    fn add(&mut self, split: Split, keys: HashSet<String>) {
        if !keys.is_empty() {
            self.0.push((split, keys));
        }
    }
}

/// The form in which the paths in a list and in a camera file are compared.
fn key(parts: &[String]) -> String {
    locate::stem(&parts.join("/")).to_lowercase()
}
