//! Finds the colour image of each view in a folder that may also hold depth, normals, raw values and photographs.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use strum::VariantArray;

use super::names::{Words, matches, short_names, view_name};
use crate::error::{Error, Result, Setting};
use crate::io::dataset::Split;
use crate::io::images;

/// The files of each image, under its path within the folder. That has `/` between its parts, and no extension.
pub(super) struct Folder {
    path: PathBuf,
    pub images: BTreeMap<String, Vec<PathBuf>>,
}

impl Folder {
    pub fn of_file(name: String, path: &Path) -> Self {
        Self { path: path.to_owned(), images: [(name, vec![path.to_owned()])].into() }
    }

    /// Lists the images whose paths match `pattern`, if there is one. It is an error if there are none.
    pub fn list(path: &Path, pattern: Option<&str>) -> Result<Self> {
        let mut folder = Self::walk(path, view_name)?;
        let Some(pattern) = pattern else { return Ok(folder) };
        folder.images.retain(|name, files| {
            let with_extension = |file: &PathBuf| format!("{name}.{}", file.extension().unwrap_or_default().display());
            files.retain(|file| matches(pattern, name) || matches(pattern, &with_extension(file)));
            !files.is_empty()
        });
        let none = Error::input(format!("none of its images matches {pattern}"), "give `only` a path within it");
        if folder.images.is_empty() { Err(none.about([Setting::Only]).in_file(path)) } else { Ok(folder) }
    }

    /// COLMAP names the mask of `a.jpg` as `a.jpg.png`. If some names have the word `mask`, the others are left out.
    pub fn of_masks(path: &Path) -> Result<Self> {
        let mut masks = Self::walk(path, |path| {
            let inner = path.with_extension("");
            view_name(if images::is_image_path(&inner) { &inner } else { path })
        })?;
        masks.keep_subfolders(&BTreeSet::new());
        let is_marked = |name: &String| name.to_lowercase().contains("mask");
        let has_marks = masks.images.keys().any(is_marked);
        masks.images.retain(|name, _| !has_marks || is_marked(name));
        Ok(masks)
    }

    fn walk(root: &Path, name_of: impl Fn(&Path) -> String) -> Result<Self> {
        let mut images = BTreeMap::<_, Vec<_>>::new();
        // Links may lead in a circle, so each folder is read once.
        let (mut waiting, mut seen) = (VecDeque::from([(root.to_owned(), String::new())]), HashSet::new());
        while let Some((folder, prefix)) = waiting.pop_front() {
            if !seen.insert(folder.canonicalize().map_err(|error| Error::read(&folder, &error))?) {
                continue;
            }
            let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
            let mut paths: Vec<PathBuf> = match entries {
                // A volume's own `lost+found`, say, must not stop the images beside it from being scored.
                Err(error) if images.keys().any(|name: &String| !name.contains('/')) => {
                    log::warn!("{}", Error::read(&folder, &error).without_remedy());
                    continue;
                }
                entries => entries.map_err(|error| Error::read(&folder, &error))?,
            };
            paths.sort();
            for path in paths.into_iter().filter(|path| !view_name(path).starts_with('.')) {
                if path.is_dir() {
                    let prefix = format!("{prefix}{}/", view_name(&path.with_added_extension("folder")));
                    waiting.push_back((path, prefix));
                } else if images::is_image_path(&path) && path.is_file() {
                    images.entry(prefix.clone() + &name_of(&path)).or_default().push(path);
                }
            }
        }
        if images.is_empty() {
            let remedy = format!("give a folder of {} files", images::IMAGE_EXTENSIONS.join(", "));
            return Err(Error::input("it holds no image", remedy).in_file(root));
        }
        Ok(Self { path: root.to_owned(), images })
    }

    pub fn paths(&self) -> Vec<&str> {
        self.images.keys().map(String::as_str).collect()
    }

    /// Each image's name, with as few of its subfolders as tell it from the others.
    pub fn names(&self) -> Vec<String> {
        short_names(&self.paths())
    }

    pub fn subfolders(&self) -> BTreeSet<String> {
        self.images.keys().filter_map(|name| Some(name.rsplit_once('/')?.0.to_owned())).collect()
    }

    /// Subfolders beside a folder's own images usually hold other things, so only those that are `wanted` count.
    pub fn keep_subfolders(&mut self, wanted: &BTreeSet<String>) {
        if self.images.keys().any(|name| !name.contains('/')) {
            self.images.retain(|name, _| name.rsplit_once('/').is_none_or(|(folder, _)| wanted.contains(folder)));
        }
    }

    /// Leaves out the subfolders that are named after the other splits, whose views often have the same names.
    pub fn keep_split(&mut self, split: Split) -> Result<()> {
        let others = Vec::from_iter(Split::VARIANTS.iter().filter(|it| **it != split).map(Split::to_string));
        self.images.retain(|name, _| !name.rsplit('/').skip(1).any(|part| others.iter().any(|other| other == part)));
        let cause = format!("its images lie in the subfolders of other splits than {split}");
        let none = Error::input(cause, "give their `split`, or give the subfolder itself").about([Setting::Split]);
        if self.images.is_empty() { Err(none.in_file(&self.path)) } else { Ok(()) }
    }

    /// Leaves out depth, normals and the like, where the same view has a colour image.
    pub fn keep_colour(&mut self) {
        let colour: Vec<Words> =
            self.images.keys().map(|it| Words::of(it)).filter(|it| !it.marks_other_than_colour()).collect();
        let numbers: BTreeSet<u64> = colour.iter().flat_map(Words::numbers).collect();
        let views: BTreeSet<Words> = colour.iter().map(Words::view).collect();
        self.leave_out("do not show colour", |words| {
            words.marks_other_than_colour()
                && (views.contains(&words.view()) || words.numbers().any(|number| numbers.contains(&number)))
        });
    }

    /// Some programs write each render beside its photograph. If this is such a folder, keeps only one of the two
    /// kinds.
    pub fn keep_side(&mut self, keeps_photos: bool) {
        let numbers = |of_photos: bool| {
            let side = self.images.keys().map(|name| Words::of(name)).filter(|words| words.marks_photo() == of_photos);
            side.map(|words| words.numbers().last()).collect::<BTreeSet<_>>()
        };
        let has_both = !numbers(true).is_disjoint(&numbers(false));
        self.images.retain(|name, _| !has_both || Words::of(name).marks_photo() == keeps_photos);
    }

    /// Leaves out each image whose name is another's with one more word, as `000_d` is to `000`. It stays if
    /// `may_be_view` says so of its name, unless that word is known to mark something that is made from a render.
    pub fn keep_originals(&mut self, may_be_view: impl Fn(&Words) -> bool) {
        let all: HashSet<Words> = self.images.keys().map(|name| Words::of(name)).collect();
        self.leave_out("add a word to the name of another", |words| {
            words.originals().any(|(original, is_known)| all.contains(&original) && (is_known || !may_be_view(words)))
        });
    }

    fn leave_out(&mut self, reason: &str, is_other: impl Fn(&Words) -> bool) {
        let others: Vec<_> = self.images.extract_if(.., |name, _| is_other(&Words::of(name))).collect();
        if let Some((first, _)) = others.first() {
            log::info!("{}: {} pictures such as {first} {reason}, and are left out", self.path.display(), others.len());
        }
    }
}
