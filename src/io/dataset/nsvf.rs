//! NSVF's layout, which its copies of Tanks and Temples and BlendedMVS share: `rgb`, `pose` and `intrinsics.txt`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::intrinsics::{Intrinsics, size_from};
use super::listing::{Listing, check_view_count, make_held_out};
use super::locate::{self, Images, Locator};
use super::{Split, View, pose, text_file};
use crate::error::{Error, Result};

const INTRINSICS: &str = "intrinsics.txt";

pub(super) fn find_intrinsics(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(INTRINSICS)).filter(|path| path.is_file() && folder.join("pose").is_dir())
}

pub(super) fn is_intrinsics(path: &Path) -> bool {
    locate::file_name(path).eq_ignore_ascii_case(INTRINSICS)
}

pub(super) fn read(path: &Path) -> Result<Listing> {
    let (folder, intrinsics) = (locate::folder_of(path), intrinsics(&text_file::rows(path)?)?);
    let (poses, mut notes) = (text_files(&folder.join("pose"))?, Vec::new());
    if poses.is_empty() {
        return Err(Error::input("no pose/*.txt lies beside it", "copy the whole of the NSVF scene"));
    }
    let mut views = views(folder, &poses, |_| Ok(intrinsics), &mut notes)?;
    let has_splits = assign_splits(&mut views, &poses);
    Ok(Listing { format: "nsvf", views, has_splits, notes, ..Listing::default() })
}

/// Lists a folder that has a text file for each view.
pub(super) fn text_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = locate::entries(folder);
    files.retain(|path| locate::has_extension(path, "txt") && path.is_file());
    check_view_count(files.len() as u64).map(|()| files)
}

/// Makes a view of each pose file, with its image from the folder's `rgb`. `intrinsics` takes the view's index.
pub(super) fn views(
    folder: &Path,
    poses: &[PathBuf],
    intrinsics: impl Fn(usize) -> Result<Intrinsics>,
    notes: &mut Vec<String>,
) -> Result<Vec<View>> {
    let (mut locator, mut views) = (Locator::with_images(folder, folder.join("rgb")), Vec::new());
    for (index, path) in poses.iter().enumerate() {
        let pose = pose::from_rows(&text_file::rows(path)?.concat()).map_err(|error| error.in_file(path))?;
        let images = locator.find(&format!("rgb/{}", path.file_stem().unwrap_or_default().to_string_lossy()))?;
        views.push(View::new(images, intrinsics(index)?, pose::from_opencv(pose)));
    }
    // The programs themselves pair the two folders in order of name, so their names need not agree.
    let files = locate::image_files(&folder.join("rgb"));
    let n_found = views.iter().filter(|view| view.image_found()).count();
    if n_found == 0 && files.len() == views.len() {
        views.iter_mut().zip(files).for_each(|(view, file)| view.images = Images::listed(BTreeMap::from([(1, file)])));
    } else if files.len() > n_found {
        notes.push(format!("{} images in rgb have no pose of their name, and are not used", files.len() - n_found));
    }
    // They read with imageio, which applied EXIF orientation.
    views.iter_mut().for_each(|view| view.prefers_upright = true);
    Ok(views)
}

/// Names start with `0_` for train, `1_` for val and `2_` for test. The real scenes have no `2_`, and test on `1_`.
fn assign_splits(views: &mut [View], poses: &[PathBuf]) -> bool {
    let starts = |path: &PathBuf, prefix| locate::file_name(path).starts_with(prefix);
    let [has_train, has_val, has_test] = ["0_", "1_", "2_"].map(|prefix| poses.iter().any(|path| starts(path, prefix)));
    for (view, path) in views.iter_mut().zip(poses) {
        if starts(path, "2_") {
            view.split = Split::Test;
        } else if starts(path, "1_") && has_test {
            view.split = Split::Val;
        } else if starts(path, "1_") {
            make_held_out(view);
        }
    }
    has_train || has_val || has_test
}

pub(super) fn intrinsics(rows: &[Vec<f64>]) -> Result<Intrinsics> {
    match (rows.concat().as_slice(), rows.first().map(Vec::as_slice)) {
        (&[fx, skew, cx, 0.0, fy, cy, 0.0, 0.0, 1.0], _)
        | (&[fx, skew, cx, 0.0, 0.0, fy, cy, 0.0, 0.0, 0.0, 1.0, 0.0, ..], _) => {
            Intrinsics::pinhole([fx, fy], [cx, cy], skew)
        }
        // A damaged matrix also starts with three or four numbers, but its second is 0.
        (_, Some(&[focal, cx, cy] | &[focal, cx, cy, _])) if cx > 0.0 && cy > 0.0 => {
            // NSVF ignores the last line's height and width, so they are believed only if the centre agrees.
            let is_middle = |centre: f64, side: f64| (centre / side - 0.5).abs() < 0.05;
            let size = match rows.last().map(Vec::as_slice) {
                Some(&[height, width]) if is_middle(cx, width) && is_middle(cy, height) => {
                    size_from(width, height).ok()
                }
                _ => None,
            };
            Ok(Intrinsics { size, ..Intrinsics::pinhole([focal; 2], [cx, cy], 0.0)? })
        }
        _ => Err(Error::input("it holds no camera", "write f cx cy on its first line, or a 3 x 3 or 4 x 4 matrix")),
    }
}
