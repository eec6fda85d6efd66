//! Whether a camera describes its photograph's stored pixels, or the picture that the EXIF orientation makes of them.

use std::collections::HashSet;

use super::{Intrinsics, View};
use crate::io::file;
use crate::io::images::{Header, Orientation};

/// A principal point shows whether an image is wide or tall only if one of its coordinates is this many times the other.
const CLEAR_RATIO: f64 = 1.1;

impl View {
    /// How the image with this header must be turned to be the one that the camera describes. Programs differ: COLMAP
    /// calibrates the stored pixels, and whatever reads with OpenCV calibrates the upright picture.
    pub(super) fn orientation(&self, header: Header) -> Orientation {
        let camera = &self.intrinsics;
        let by_centre = || {
            let (cx, cy) = camera.centre[0].zip(camera.centre[1]).filter(|_| camera.size.is_none())?;
            (cx.max(cy) > CLEAR_RATIO * cx.min(cy)).then(|| needs_turn(header, cx > cy))?
        };
        let is_upright = by_size(header, camera).or_else(by_centre).unwrap_or(self.prefers_upright);
        if is_upright { header.orientation } else { Orientation::NoTransforms }
    }
}

fn by_size(header: Header, camera: &Intrinsics) -> Option<bool> {
    let [width, height] = camera.size.filter(|[width, height]| width != height)?;
    needs_turn(header, width > height)
}

/// Returns `None` if the stored pixels and the upright picture have the same size.
fn needs_turn(header: Header, is_camera_wide: bool) -> Option<bool> {
    (header.upright_size() != header.size).then_some((header.size[0] > header.size[1]) != is_camera_wide)
}

/// A size cannot show a half turn or a mirror image, so such images follow the others, if those agree. Otherwise this
/// returns a note. Reading every header is slow on a large dataset, so beyond the first only those of JPEG files are
/// read: a phone tags each of those differently.
pub(super) fn settle(views: &mut [View]) -> Option<String> {
    let (mut decisions, mut undecided) = (HashSet::new(), None);
    let found = views.iter().filter_map(|view| Some((view, view.images.found.values().next()?)));
    for (index, (view, path)) in found.enumerate() {
        let is_read = index == 0 || file::has_extension(path, "jpg") || file::has_extension(path, "jpeg");
        let Some(Ok(header)) = is_read.then(|| Header::read(path)) else { continue };
        match by_size(header, &view.intrinsics) {
            Some(is_upright) => _ = decisions.insert(is_upright),
            None if header.orientation == Orientation::NoTransforms => {}
            None => undecided = undecided.or(Some((path, view.orientation(header) == header.orientation))),
        }
    }
    if decisions.len() == 1 {
        views.iter_mut().for_each(|view| view.prefers_upright = decisions.contains(&true));
        return None;
    }
    let (path, is_upright) = undecided?;
    Some(format!(
        "{} has an EXIF orientation, and its camera's size cannot tell whether that was applied before calibration: \
         {}. If that is wrong, save the images as they were calibrated, without the tag",
        path.display(),
        if is_upright { "such images are turned upright" } else { "such images are used as stored" },
    ))
}
