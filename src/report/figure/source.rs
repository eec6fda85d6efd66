//! Reads the pictures that a run left of one view.

use std::path::PathBuf;
use std::sync::Arc;

use image::RgbImage;
use image::imageops::{self, FilterType};

use crate::error::{Error, Result};
use crate::io::images::{Blend, Composited, DecodedImage, Rows};
use crate::report::recognise::leads_elsewhere;
use crate::report::stored::{StoredRun, StoredView};
use crate::report::{Destination, Output};

pub(super) struct ViewFiles<'a> {
    pub run: &'a StoredRun,
    pub view: &'a StoredView,
    destination: Destination,
}

impl<'a> ViewFiles<'a> {
    /// Paths are made from our own patterns and from plain names, so that a report cannot choose them.
    pub fn new(run: &'a StoredRun, view: &'a StoredView) -> Result<Self> {
        let destination = Destination::of_files(run.folder(), &run.files, false);
        let destination = destination.filter(|_| !view.name.contains(leads_elsewhere)).ok_or_else(|| {
            Error::input("it lists files that this version does not write", "run `eval` again").in_file(&run.path)
        })?;
        Ok(Self { run, view, destination })
    }

    /// Returns `None` if the run did not save this output.
    pub fn picture(&self, output: Output) -> Result<Option<RgbImage>> {
        let pattern = self.destination.pictures().remove(&output.to_string());
        let Some(rows) = self.open(pattern)? else { return Ok(None) };
        let ([width, height], mut bytes) = (rows.size(), Vec::new());
        for y in 0..height {
            bytes.extend(rows.row(y)?.into_iter().map(|value| (255.0 * value).round() as u8));
        }
        Ok(RgbImage::from_raw(width, height, bytes))
    }

    /// Returns the output's float values, three times over, if the run saved them.
    pub fn values(&self, output: Output) -> Result<Option<Arc<dyn Rows>>> {
        self.open(self.destination.raw_values(output))
    }

    fn open(&self, pattern: Option<String>) -> Result<Option<Arc<dyn Rows>>> {
        let open = |path: PathBuf| Ok(Composited::new(DecodedImage::open(&path)?, Blend::DropAlpha).rgb);
        pattern.map(|pattern| open(self.destination.path_of(&pattern, &self.view.name, self.view.index))).transpose()
    }
}

/// An enlarged picture keeps the edges of its pixels, because smoothing would hide what the figure is to show.
pub(super) fn resized<P: image::Pixel + 'static>(
    image: &image::ImageBuffer<P, Vec<P::Subpixel>>,
    [width, height]: [u32; 2],
) -> image::ImageBuffer<P, Vec<P::Subpixel>> {
    let filter = if width >= image.width() { FilterType::Nearest } else { FilterType::Triangle };
    imageops::resize(image, width, height, filter)
}
