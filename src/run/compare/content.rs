//! Decides from the pixels what file names leave open: which file holds the colour, which panel holds the render, and
//! whether numbered renders are paired with the right photographs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::open::Pair;
use crate::camera::Window;
use crate::error::{Error, Result, Setting};
use crate::io::dataset::Photo;
use crate::io::images::{self, Blend, Composited, Header};

/// The formats, from the least exact to the most. Any other extension is JPEG's, which comes before them all.
const BY_EXACTNESS: [&str; 5] = ["png", "tif", "tiff", "exr", "npy"];
/// Two files are taken for one image if their reduced copies differ by no more than this on average.
const MAX_DIFFERENCE: f32 = 0.03;
const REDUCED_SIDE: u32 = 64;
/// A copy of a photograph may have been truncated to 8 bits, or decoded by another library. This is its squared error.
const MAX_COPY_ERROR: f64 = (1.5 / 255.0) * (1.5 / 255.0);
/// A render shows another photograph if its squared error from that one is below the first of these, and also below the
/// second's share of its error from its own. A render that is merely poor is far from every photograph.
const MAX_LIKENESS_ERROR: f64 = 0.01;
const MAX_ERROR_SHARE: f64 = 0.25;
/// This many renders are compared with every photograph.
const N_PROBES: usize = 8;

/// Chooses the most exact of the files that hold the same image as the colour picture among them.
pub(super) fn choose_file(files: &[PathBuf]) -> Result<PathBuf> {
    let exactness = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        BY_EXACTNESS.iter().position(|known| extension == *known)
    };
    let mut files = files.to_vec();
    files.sort_by_cached_key(|path| (exactness(path), path.clone()));
    let [_, _, ..] = files[..] else { return Ok(files.remove(0)) };

    let reduced = |path: &Path| {
        let photo = Photo::of_file(path, 1)?;
        load(&photo, photo.whole())?.rgb.reduced(REDUCED_SIDE).map(|it| it.values)
    };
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

/// Cuts a picture into one row or one column of panels of this size. There are none if it does not divide so.
pub(super) fn panels(picture: [u32; 2], [width, height]: [u32; 2]) -> Vec<Window> {
    let [across, down] = [picture[0] / width, picture[1] / height];
    let divides = picture == [across * width, down * height] && across.min(down) == 1;
    let panel = |index: u32| Window { x: index % across * width, y: index / across * height, width, height };
    (0..if divides { across * down } else { 0 }).map(panel).collect()
}

/// Returns the panel that holds the render: the one that is `asked` for, or else the one beside a copy of `photo`.
pub(super) fn choose_panel(picture: &Photo, panels: &[Window], photo: &Photo, asked: Option<u32>) -> Result<Window> {
    let refuse = |cause: String| {
        let remedy = format!("say which holds the render, from `panel=1` to `panel={}`", panels.len());
        Error::input(cause, remedy).about([Setting::Panel]).in_file(&picture.path)
    };
    if let Some(number) = asked {
        let panel = (number as usize).checked_sub(1).and_then(|index| panels.get(index));
        return panel.copied().ok_or_else(|| refuse(format!("it has no panel {number}")));
    }
    let (first, second) = match *panels {
        [whole] => return Ok(whole),
        [first, second] => (first, second),
        _ => return Err(refuse(format!("it holds {} panels of the size of {}", panels.len(), photo.path.display()))),
    };
    let truth = load(photo, photo.whole())?;
    let [of_first, of_second] = [first, second].map(|panel| opaque_error(&load(picture, panel)?, &truth));
    match of_first?.zip(of_second?).filter(|(a, b)| a.min(*b) <= MAX_COPY_ERROR) {
        Some((of_first, of_second)) => Ok(if of_first <= of_second { second } else { first }),
        None => Err(refuse(format!("it holds two panels, and neither is a copy of {}", photo.path.display()))),
    }
}

/// Refuses the pairs if one of a few renders is much more like another photograph than its own.
pub(super) fn check_pairs(pairs: &[Pair], all_photos: impl Iterator<Item = Photo>) -> Result<()> {
    let mut probes = Vec::new();
    // A wrong numbering is furthest off at the last renders, so the probes start there.
    for Pair { render, window, photo, .. } in pairs.iter().rev().step_by(pairs.len().div_ceil(N_PROBES).max(1)) {
        let small = reduced(render, *window)?;
        let own = opaque_error(&small, &reduced(photo, photo.whole())?)?;
        probes.extend(own.map(|own| (render, photo, small, MAX_LIKENESS_ERROR.min(MAX_ERROR_SHARE * own))));
    }
    for other in all_photos {
        // A photograph that is not scored need not be readable.
        let Ok(truth) = reduced(&other, other.whole()) else { continue };
        for (render, photo, small, bound) in probes.iter().filter(|(_, photo, ..)| photo.size() == other.size()) {
            if opaque_error(small, &truth)?.is_some_and(|error| error < *bound) {
                let [photo, other] = [photo, &other].map(|it| it.path.display().to_string());
                let cause = format!("its number pairs it with {photo}, but it shows {other}");
                return Err(super::pairing::unmatched_counters(cause).in_file(&render.path));
            }
        }
    }
    Ok(())
}

fn load(image: &Photo, window: Window) -> Result<Composited> {
    image.clone().with_mask(None).composited(window, Blend::Over([1.0; 3]))
}

fn reduced(image: &Photo, window: Window) -> Result<Composited> {
    let Composited { rgb, opacity, .. } = load(image, window)?;
    let (rgb, opacity) = (rgb.reduced(REDUCED_SIDE)?, opacity.reduced(REDUCED_SIDE)?);
    Ok(Composited { rgb: Arc::new(rgb), opacity: Arc::new(opacity), mask: None })
}

/// The mean squared error where `truth` is opaque, if anywhere. The other program's background is not known.
fn opaque_error(image: &Composited, truth: &Composited) -> Result<Option<f64>> {
    let (mut sum, mut count) = (0.0, 0u64);
    for y in 0..truth.rgb.size()[1] {
        let (ours, theirs, opacity) = (image.rgb.row(y)?, truth.rgb.row(y)?, truth.opacity.row(y)?);
        for ((ours, theirs), _) in ours.chunks(3).zip(theirs.chunks(3)).zip(opacity).filter(|it| it.1 > 0.999) {
            sum += ours.iter().zip(theirs).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>();
            count += 3;
        }
    }
    Ok((count > 0).then(|| sum / count as f64))
}
