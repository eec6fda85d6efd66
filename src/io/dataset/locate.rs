//! Finds the images that a camera file names, even if its paths are those of another machine.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::View;
use crate::error::{Error, Result};
use crate::io::file;
use crate::io::images::{IMAGE_EXTENSIONS, is_image_path};

const MAX_PATH_BYTES: usize = 4096;
/// A path that does not exist is tried without its leading folders, keeping at most this many.
const MAX_KEPT_FOLDERS: usize = 16;

/// The path that a camera file gives for a view's image, and the files that were found for it.
#[derive(Clone, Debug, Default)]
pub(super) struct Images {
    /// The folders and file name that the camera file gives; empty if it gives none.
    pub parts: Vec<String>,
    pub named: Option<PathBuf>,
    /// The files by their downscale factor: 1 for the image itself, N for its copy in `images_N`.
    pub found: BTreeMap<u32, PathBuf>,
    /// How many leading parts had to be dropped to find the image itself; all of them if it was not found.
    n_dropped: usize,
}

impl Images {
    /// Takes the files, by downscale factor, of a format that names no images and is paired with folder listings.
    pub fn listed(found: impl IntoIterator<Item = (u32, PathBuf)>) -> Self {
        let found = BTreeMap::from_iter(found);
        let parts = Vec::from_iter(found.values().next().map(|path| file::name(path).into_owned()));
        Self { parts, found, ..Self::default() }
    }

    pub fn least_factor(&self) -> Option<u32> {
        self.found.keys().next().copied()
    }

    /// Forgets a file that was found only by dropping folders, if it is one of `others`.
    pub fn apart_from(mut self, others: &Self) -> Self {
        self.found.retain(|_, path| self.n_dropped == 0 || others.found.values().all(|other| other != path));
        self
    }

    /// Picks the file to downscale from: the copy at that factor, or else the largest one whose factor divides it.
    pub fn source(&self, downscale: u32) -> Option<(u32, &Path)> {
        let divides = || self.found.iter().find(|&(&factor, _)| downscale.is_multiple_of(factor));
        self.found.get_key_value(&downscale).or_else(divides).map(|(&factor, path)| (factor, path.as_path()))
    }
}

pub(super) struct Locator {
    /// Relative paths start at the first folder. The second is the fallback.
    roots: [PathBuf; 2],
    /// `images` or `masks`: the name of the folder that has reduced copies, such as `images_2`.
    kind: String,
    reduced: BTreeMap<u32, PathBuf>,
    /// Each visited folder's entries, by lower-case name.
    listings: HashMap<PathBuf, HashMap<String, PathBuf>>,
}

impl Locator {
    /// Looks in `folder`, and then in `fallback`. That is its subfolder `kind`, unless the layout names another.
    pub fn new(folder: &Path, kind: &str, fallback: Option<PathBuf>) -> Self {
        let mut reduced = folders_by_factor(folder, kind);
        let fallback = fallback.or(reduced.remove(&1)).unwrap_or_else(|| folder.join(kind));
        Self { roots: [folder.to_owned(), fallback], kind: kind.to_owned(), reduced, listings: HashMap::new() }
    }

    /// Like `new`, but paths start at the folder's `images` and not at the folder itself.
    pub fn within_images(folder: &Path) -> Self {
        let mut locator = Self::new(folder, "images", None);
        locator.roots.reverse();
        locator
    }

    /// Looks only in this folder and in its reduced copies, which are named after it.
    pub fn only_in(folder: &Path) -> Self {
        let locator = Self::new(file::folder(folder), &file::name(folder).to_lowercase(), None);
        Self { roots: [folder.to_owned(), folder.to_owned()], ..locator }
    }

    pub fn find(&mut self, text: &str) -> Result<Images> {
        if text.len() > MAX_PATH_BYTES {
            return Err(Error::input(format!("an image's path is over {MAX_PATH_BYTES} bytes"), "shorten it"));
        }
        let parts = parts(text);
        let Some((file, folders)) = parts.split_last() else { return Ok(Images::default()) };
        let start = if text.starts_with(['/', '\\']) { Path::new("/") } else { &self.roots[0] };
        let mut named = start.join(parts.join("/"));
        let mut found = BTreeMap::new();
        let mut n_dropped = 0;
        if let Some(path) = named.parent().and_then(|folder| self.file_in(folder, file)) {
            found.insert(1, path);
        } else if let Some((dropped, path)) = self.longest_suffix(folders, file) {
            found.insert(1, path);
            n_dropped = dropped;
        } else {
            n_dropped = parts.len();
            if named.extension().is_none() {
                named.set_extension("png");
            }
        }
        let below_images = folders.rsplit(|folder| folder.eq_ignore_ascii_case(&self.kind)).next().unwrap_or_default();
        for (factor, root) in self.reduced.clone() {
            // Reduced copies are often PNGs of JPEGs.
            let folder = self.descend(root, below_images);
            let copy = folder.and_then(|at| self.file_in(&at, file).or_else(|| self.file_in(&at, stem(file))));
            found.extend(copy.map(|path| (factor, path)));
        }
        Ok(Images { parts, named: Some(named), found, n_dropped })
    }

    fn longest_suffix(&mut self, folders: &[String], file: &str) -> Option<(usize, PathBuf)> {
        (folders.len().saturating_sub(MAX_KEPT_FOLDERS)..=folders.len()).find_map(|dropped| {
            self.roots.clone().into_iter().find_map(|root| {
                let folder = self.descend(root, &folders[dropped..])?;
                Some((dropped, self.file_in(&folder, file)?))
            })
        })
    }

    fn descend(&mut self, root: PathBuf, folders: &[String]) -> Option<PathBuf> {
        folders.iter().try_fold(root, |folder, name| self.entry(&folder, name, Path::is_dir))
    }

    fn file_in(&mut self, folder: &Path, name: &str) -> Option<PathBuf> {
        let completed = IMAGE_EXTENSIONS.iter().map(|extension| format!("{name}.{extension}"));
        [name.to_owned()].into_iter().chain(completed).find_map(|name| self.entry(folder, &name, Path::is_file))
    }

    /// Finds the entry with exactly this name, or else with this name in another letter case.
    fn entry(&mut self, folder: &Path, name: &str, is_wanted: fn(&Path) -> bool) -> Option<PathBuf> {
        let exact = folder.join(name);
        if is_wanted(&exact) {
            return Some(exact);
        }
        let listing = self.listings.entry(folder.to_owned()).or_insert_with(|| {
            file::entries(folder).into_iter().map(|path| (file::name(&path).to_lowercase(), path)).collect()
        });
        listing.get(&name.to_lowercase()).filter(|path| is_wanted(path)).cloned()
    }
}

/// Drops matches that resolved different paths to one file: `left/0.png` and `right/0.png` cannot both be `0.png`.
pub(super) fn drop_ambiguous(images: Vec<&mut Images>) {
    // A file belongs to the path that dropped the fewest folders to reach it, or to none if different paths tie.
    let mut owners: HashMap<PathBuf, (usize, Option<Vec<String>>)> = HashMap::new();
    for Images { parts, found, n_dropped, .. } in images.iter().map(|images| &**images) {
        for path in found.values() {
            let (least, owner) = owners.entry(path.clone()).or_insert((usize::MAX, None));
            if n_dropped < least {
                (*least, *owner) = (*n_dropped, Some(parts.clone()));
            } else if n_dropped == least {
                owner.take_if(|other| other != parts);
            }
        }
    }
    for Images { parts, found, n_dropped, .. } in images {
        found.retain(|&factor, path| (factor, *n_dropped) == (1, 0) || owners[path].1.as_ref() == Some(parts));
    }
}

/// Finds `images` and each `images_N` in `folder`, keyed by downscale factor.
pub(super) fn image_folders(folder: &Path) -> BTreeMap<u32, PathBuf> {
    folders_by_factor(folder, "images")
}

pub(super) fn folders_by_factor(folder: &Path, kind: &str) -> BTreeMap<u32, PathBuf> {
    let factor = |path: &Path| match file::name(path).to_lowercase().strip_prefix(kind)? {
        "" => Some(1),
        suffix => suffix.strip_prefix('_')?.parse().ok().filter(|&n| n > 1),
    };
    file::entries(folder)
        .into_iter()
        .filter_map(|path| Some((factor(&path).filter(|_| path.is_dir())?, path)))
        .collect()
}

/// Lists a folder's images by name.
pub(super) fn image_files(folder: &Path) -> Vec<PathBuf> {
    file::entries(folder).into_iter().filter(|path| is_image_path(path) && path.is_file()).collect()
}

/// Gives each view a mask in order of name, if there are as many of each. Otherwise it returns a note.
pub(super) fn pair_masks(views: &mut [View], masks: Vec<PathBuf>) -> Option<String> {
    let (n_views, n_masks) = (views.len(), masks.len());
    let folder = file::folder(masks.first()?).display();
    if n_masks != n_views {
        return Some(format!("there are {n_views} cameras for {n_masks} masks, so {folder} is not used"));
    }
    views.iter_mut().zip(masks).for_each(|(view, file)| view.masks = Images::listed([(1, file)]));
    None
}

/// Splits a path into its folders and file name, at either kind of slash.
pub(super) fn parts(text: &str) -> Vec<String> {
    text.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).map(str::to_owned).collect()
}

/// Removes the extension only if it is an image's, so that a name like `0.25_left` stays whole.
pub(super) fn stem(name: &str) -> &str {
    name.rsplit_once('.').filter(|_| is_image_path(Path::new(name))).map_or(name, |(stem, _)| stem)
}
