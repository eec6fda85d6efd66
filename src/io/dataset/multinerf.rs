//! Reads a capture as the `llff` loader of multinerf and Zip-NeRF did.

use std::collections::HashMap;
use std::path::PathBuf;

use super::{Dataset, View, llff, locate};
use crate::error::Result;
use crate::io::file;

/// The loader takes these for every view's near and far if the capture has no `poses_bounds.npy`.
const DEFAULT_BOUNDS: [f64; 2] = [0.01, 1.0];

/// The loader pairs the reduced photographs with the originals by their places in the sorted folders, and divides the
/// intrinsics by the folder's factor, whatever the size of the files.
pub(super) fn take_photographs(views: &mut [View]) {
    let originals = views.iter().find_map(|view| Some(file::folder(view.images.found.get(&1)?).to_owned()));
    for (factor, copies) in originals.iter().flat_map(|folder| paired_copies(folder)) {
        for images in views.iter_mut().map(|view| &mut view.images) {
            let copy = images.found.get(&1).and_then(|original| copies.get(original));
            images.found.extend(copy.map(|copy| (factor, copy.clone())));
        }
    }
    views.iter_mut().filter(|view| view.image_found()).for_each(|view| view.intrinsics.size = None);
}

/// Each reduced folder's file for each original. If their numbers differ, the files are left paired by their names.
fn paired_copies(folder: &std::path::Path) -> Vec<(u32, HashMap<PathBuf, PathBuf>)> {
    let originals = locate::image_files(folder);
    let reduced = locate::folders_by_factor(file::folder(folder), &file::name(folder).to_lowercase());
    let copies = reduced.into_iter().map(|(factor, folder)| (factor, locate::image_files(&folder)));
    let copies = copies.filter(|(factor, copies)| *factor > 1 && copies.len() == originals.len());
    copies.map(|(factor, copies)| (factor, originals.iter().cloned().zip(copies).collect())).collect()
}

impl Dataset {
    /// Scales and recentres COLMAP's poses as LLFF does its own. Only the bounds come from `poses_bounds.npy`.
    pub(super) fn face_forward(&mut self) -> Result<()> {
        if self.forward_facing.is_some() {
            return Ok(());
        }
        let file = self.path.ancestors().take(4).map(|folder| folder.join("poses_bounds.npy")).find(|it| it.is_file());
        let bounds = file.map(|file| llff::read_rows(&file).map_err(|error| error.in_file(&file))).transpose()?;
        let bounds = bounds.map_or(vec![DEFAULT_BOUNDS], |(_, bounds)| bounds);
        self.forward_facing =
            Some(llff::forward_facing(&self.views, &bounds).map_err(|error| error.in_file(&self.path))?);
        Ok(())
    }
}
