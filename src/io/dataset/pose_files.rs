//! The layouts that have a text file for each pose, in `pose`, and their images in `rgb`.
//!
//! NSVF, with its copies of Tanks and Temples and BlendedMVS, has one `intrinsics.txt` beside those folders. NeRF++ has a
//! folder for each split, in which `intrinsics` has a file for each view.

use std::path::{Path, PathBuf};

use super::{
    Dataset, Images, Intrinsics, Locator, Split, View, check_view_count, locate, pose, read_small_text, size_from,
    splits,
};
use crate::error::{Error, Result};
use crate::io::{file, text};

const NSVF_INTRINSICS: &str = "intrinsics.txt";
const MAX_NUMBERS: usize = 64;

pub(super) fn find_nsvf_intrinsics(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(NSVF_INTRINSICS)).filter(|path| path.is_file() && folder.join("pose").is_dir())
}

pub(super) fn is_nsvf_intrinsics(path: &Path) -> bool {
    file::name(path).eq_ignore_ascii_case(NSVF_INTRINSICS)
}

pub(super) fn is_nerf_plus_plus(folder: &Path) -> bool {
    !split_folders(folder).is_empty()
}

pub(super) fn read_nsvf(path: &Path) -> Result<Dataset> {
    let (folder, intrinsics) = (file::folder(path), intrinsics(path)?);
    let (poses, mut notes) = (text_files(&folder.join("pose"))?, Vec::new());
    if poses.is_empty() {
        return Err(Error::input("no pose/*.txt lies beside it", "copy the whole of the NSVF scene"));
    }
    let mut views = views(folder, &poses, |_| Ok(intrinsics), &mut notes)?;
    // Names start with `0_` for train, `1_` for val and `2_` for test. The real scenes have no `2_`, and test on `1_`.
    let numbers = Vec::from_iter(
        poses.iter().map(|path| ["0_", "1_", "2_"].iter().position(|it| file::name(path).starts_with(it))),
    );
    let has_test = numbers.contains(&Some(2));
    for (view, number) in views.iter_mut().zip(&numbers) {
        view.split = Split::ALL[number.unwrap_or(0)];
        if view.split == Split::Val && !has_test {
            view.set_splits(splits::HELD_OUT);
        }
    }
    Ok(Dataset { format: "nsvf", views, has_splits: numbers.iter().any(Option::is_some), notes, ..Dataset::default() })
}

/// `scene` may also be the folder of one split. Its folders are paired in order of name, as NeRF++ pairs them.
pub(super) fn read_nerf_plus_plus(scene: &Path) -> Result<Dataset> {
    let mut dataset = Dataset { format: "nerf++", ..Dataset::default() };
    for (folder, split) in split_folders(scene) {
        let (poses, cameras) = (text_files(&folder.join("pose"))?, text_files(&folder.join("intrinsics"))?);
        if poses.len() != cameras.len() {
            let cause = format!("it has {} files in pose and {} in intrinsics", poses.len(), cameras.len());
            return Err(Error::input(cause, "keep exactly one of each for every view").in_file(&folder));
        }
        let mut views = views(&folder, &poses, |index| intrinsics(&cameras[index]), &mut dataset.notes)?;
        dataset.notes.extend(locate::pair_masks(&mut views, locate::image_files(&folder.join("mask"))));
        dataset.views.extend(views.into_iter().map(|view| View { split: split.unwrap_or(Split::Train), ..view }));
        dataset.has_splits = split.is_some();
    }
    check_view_count(dataset.views.len() as u64).map(|()| dataset)
}

fn split_folders(scene: &Path) -> Vec<(PathBuf, Option<Split>)> {
    let has_cameras = |folder: &Path| ["intrinsics", "pose"].iter().all(|name| folder.join(name).is_dir());
    let split = |folder: &Path| splits::of_folder(&file::name(folder));
    if has_cameras(scene) {
        return vec![(scene.to_owned(), split(&std::path::absolute(scene).unwrap_or_default()))];
    }
    let folders = file::entries(scene).into_iter().filter(|folder| split(folder).is_some() && has_cameras(folder));
    folders.map(|folder| (folder.clone(), split(&folder))).collect()
}

/// Lists a folder that has a text file for each view.
fn text_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = file::entries(folder);
    files.retain(|path| file::has_extension(path, "txt") && path.is_file());
    check_view_count(files.len() as u64).map(|()| files)
}

/// Makes a view of each pose file, with its image from the folder's `rgb`. `intrinsics` takes the view's index.
fn views(
    folder: &Path,
    poses: &[PathBuf],
    intrinsics: impl Fn(usize) -> Result<Intrinsics>,
    notes: &mut Vec<String>,
) -> Result<Vec<View>> {
    let (mut locator, mut views) = (Locator::new(folder, "images", Some(folder.join("rgb"))), Vec::new());
    for (index, path) in poses.iter().enumerate() {
        let pose = pose::from_rows(&rows(path)?.concat()).map_err(|error| error.in_file(path))?;
        let images = locator.find(&format!("rgb/{}", path.file_stem().unwrap_or_default().to_string_lossy()))?;
        views.push(View::new(images, intrinsics(index)?, pose::from_opencv(pose)));
    }
    // The programs themselves pair the two folders in order of name, so their names need not agree.
    let files = locate::image_files(&folder.join("rgb"));
    let n_found = views.iter().filter(|view| view.image_found()).count();
    if n_found == 0 && files.len() == views.len() {
        views.iter_mut().zip(files).for_each(|(view, file)| view.images = Images::listed([(1, file)]));
    } else if files.len() > n_found {
        notes.push(format!("{} images in rgb have no pose of their name, and are not used", files.len() - n_found));
    }
    // They read with imageio, which applied EXIF orientation.
    views.iter_mut().for_each(|view| view.prefers_upright = true);
    Ok(views)
}

fn intrinsics(path: &Path) -> Result<Intrinsics> {
    camera(&rows(path)?).map_err(|error| error.in_file(path))
}

fn camera(rows: &[Vec<f64>]) -> Result<Intrinsics> {
    match (rows.concat().as_slice(), rows.first().map(Vec::as_slice)) {
        (&[fx, skew, cx, 0.0, fy, cy, 0.0, 0.0, 1.0], _)
        | (&[fx, skew, cx, 0.0, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0, ..], _) => {
            Intrinsics::pinhole([fx, fy], [cx, cy], skew)
        }
        // A damaged matrix also starts with three or four numbers, but its second is 0.
        (_, Some(&[focal, cx, cy] | &[focal, cx, cy, _])) if cx > 0.0 && cy > 0.0 => {
            // NSVF ignores the last line's height and width, so they are believed only if the centre agrees.
            let is_middle = |centre: f64, side: f64| (centre / side - 0.5).abs() < 0.05;
            let stated = rows.last().and_then(|row| <[f64; 2]>::try_from(&row[..]).ok());
            let stated = stated.filter(|&[height, width]| is_middle(cx, width) && is_middle(cy, height));
            let size = stated.and_then(|[height, width]| size_from(width, height).ok());
            Ok(Intrinsics { size, ..Intrinsics::pinhole([focal; 2], [cx, cy], 0.0)? })
        }
        _ => Err(Error::input("it holds no camera", "write f cx cy on its first line, or a 3 x 3 or 4 x 4 matrix")),
    }
}

/// Reads a few finite numbers, a row to a line. Blank lines and comments are skipped, as `numpy.loadtxt` skips them.
fn rows(path: &Path) -> Result<Vec<Vec<f64>>> {
    let number = |word: &str| {
        let refuse = |_| Error::input(format!("{word:.40} is not a number"), "write numbers with spaces between them");
        pose::finite(word.parse().map_err(refuse)?)
    };
    let (mut rows, mut count) = (Vec::new(), 0);
    for (index, line) in (1..).zip(text::lines(&read_small_text(path)?)) {
        let words = line.split('#').next().unwrap_or_default().split_whitespace().take(MAX_NUMBERS + 1);
        let row: Result<Vec<_>> = words.map(number).collect();
        let row = row.map_err(|error| error.at(format_args!("line {index}")).in_file(path))?;
        count += row.len();
        if count > MAX_NUMBERS {
            return Err(Error::input("it has too many numbers", "write one camera's matrix in it").in_file(path));
        }
        rows.extend(Some(row).filter(|row| !row.is_empty()));
    }
    Ok(rows)
}
