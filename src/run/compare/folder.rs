//! Finds the colour image of each view in a folder that may also hold depth, normals, raw values and photographs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::names::{Words, view_name};
use crate::error::{Error, Result};
use crate::io::dataset::Photo;
use crate::io::images::{self, Blend, Header};

/// The formats, from the least exact to the most. Any other extension is JPEG's, which comes before them all.
const BY_EXACTNESS: [&str; 5] = ["png", "tif", "tiff", "exr", "npy"];
/// Two files are taken for one image if their reduced copies differ by no more than this on average.
const MAX_DIFFERENCE: f32 = 0.03;
const REDUCED_SIDE: u32 = 64;

/// The files of each image, under its name.
pub(super) struct Folder(pub BTreeMap<String, Vec<PathBuf>>);

impl Folder {
    fn of_images(path: &Path, name_of: impl Fn(&Path) -> String) -> Result<Self> {
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let paths: Vec<PathBuf> = entries.map_err(|error| Error::read(path, &error))?;
        let mut images = BTreeMap::<_, Vec<_>>::new();
        for path in paths.into_iter().filter(|path| images::is_image_path(path) && path.is_file()) {
            images.entry(name_of(&path)).or_default().push(path);
        }
        images.retain(|name, _| !name.starts_with('.'));
        images.values_mut().for_each(|files: &mut Vec<_>| files.sort());
        Ok(Self(images))
    }

    /// COLMAP names the mask of `a.jpg` as `a.jpg.png`. If some names have the word `mask`, the others are left out.
    pub fn of_masks(path: &Path) -> Result<Self> {
        let mut masks = Self::of_images(path, |path| {
            let inner = path.with_extension("");
            view_name(if images::is_image_path(&inner) { &inner } else { path })
        })?;
        let is_marked = |name: &String| name.to_lowercase().contains("mask");
        let has_marks = masks.0.keys().any(is_marked);
        masks.0.retain(|name, _| !has_marks || is_marked(name));
        Ok(masks)
    }

    pub fn list(path: &Path) -> Result<Self> {
        let Self(mut images) = Self::of_images(path, view_name)?;
        let colour: Vec<Words> =
            images.keys().map(|it| Words::of(it)).filter(|it| !it.marks_other_than_colour()).collect();
        let numbers: BTreeSet<u64> = colour.iter().flat_map(Words::numbers).collect();
        let views: BTreeSet<Words> = colour.iter().map(Words::view).collect();
        let goes_with_colour = |words: Words| {
            words.marks_other_than_colour()
                && (views.contains(&words.view()) || words.numbers().any(|number| numbers.contains(&number)))
        };
        let others: Vec<_> = images.extract_if(.., |name, _| goes_with_colour(Words::of(name))).collect();
        if let Some((first, _)) = others.first() {
            log::info!(
                "{}: {} pictures such as {first} do not show colour, and are left out",
                path.display(),
                others.len()
            );
        }
        Ok(Self(images))
    }

    /// Some programs write each render beside its photograph. If this is such a folder, keeps only one of the two
    /// kinds.
    pub fn keep_side(&mut self, keeps_photos: bool) {
        let numbers = |of_photos: bool| {
            let side = self.0.keys().map(|name| Words::of(name)).filter(|words| words.marks_photo() == of_photos);
            side.map(|words| words.numbers().last()).collect::<BTreeSet<_>>()
        };
        let has_both = !numbers(true).is_disjoint(&numbers(false));
        self.0.retain(|name, _| !has_both || Words::of(name).marks_photo() == keeps_photos);
    }
}

/// Chooses the most exact of the files that hold the same image as the colour picture among them.
pub(super) fn choose_file(files: &[PathBuf]) -> Result<PathBuf> {
    let exactness = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        BY_EXACTNESS.iter().position(|known| extension == *known)
    };
    let mut files = files.to_vec();
    files.sort_by_cached_key(|path| (exactness(path), path.clone()));
    let [_, _, ..] = files[..] else { return Ok(files.remove(0)) };

    // A JPEG beside a PNG is more likely a preview of something than the colour itself.
    let rank = |path: &PathBuf| (Header::read(path).map_or(true, |it| it.channels < 3), exactness(path).is_none());
    let picture = files.iter().min_by_key(|path| rank(path)).unwrap_or(&files[0]);
    let colours = reduced(picture)?;
    for file in files.iter().rev().take_while(|file| *file != picture) {
        if images::image_size(file)? == images::image_size(picture)? {
            let difference: f32 = reduced(file)?.iter().zip(&colours).map(|(a, b)| (a - b).abs()).sum();
            if difference <= MAX_DIFFERENCE * colours.len() as f32 {
                return Ok(file.clone());
            }
        }
        log::info!("{} is not the image in {}, which is scored instead", file.display(), picture.display());
    }
    Ok(picture.clone())
}

fn reduced(path: &Path) -> Result<Vec<f32>> {
    let photo = Photo::of_file(path, 1)?;
    Ok(photo.composited(photo.whole(), Blend::Over([1.0; 3]))?.rgb.reduced(REDUCED_SIDE)?.values)
}
