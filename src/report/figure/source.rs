//! Reads the pictures that a run left of one view.

use image::RgbImage;

use crate::error::{Error, Result};
use crate::io::images::{Blend, Composited, DecodedImage, Raster};
use crate::report::recognise::leads_elsewhere;
use crate::report::stored::{StoredRun, StoredView};
use crate::report::{Destination, Output};

pub(super) struct ViewFiles<'a> {
    pub run: &'a StoredRun,
    pub view: &'a StoredView,
    destination: Destination,
}

impl<'a> ViewFiles<'a> {
    /// Finds the run's view of the same photograph as `other`, at the same size.
    pub fn new(run: &'a StoredRun, other @ StoredView { name, width, height, .. }: &StoredView) -> Result<Self> {
        let refuse = |cause: String| Error::usage(cause, "score the same views in the same way").in_file(&run.path);
        let unscored = || refuse(format!("it was not scored on the photograph of view {name}"));
        let view @ StoredView { width: w, height: h, .. } = run.partner_of(other).ok_or_else(unscored)?;
        if [w, h] != [width, height] {
            return Err(refuse(format!("it has view {name} at {w} x {h}, and another run at {width} x {height}")));
        }
        // Paths are made from our own patterns and from plain names, so that a report cannot choose them.
        let destination = Destination::of_files(run.folder(), &run.files, false);
        let destination = destination.filter(|_| !view.name.contains(leads_elsewhere)).ok_or_else(|| {
            Error::input("it lists files that this version does not write", "run `eval` again").in_file(&run.path)
        })?;
        Ok(Self { run, view, destination })
    }

    /// A stored run may hold reduced pictures for its page, and those cannot be compared with a render.
    pub fn whole_picture(&self, output: Output) -> Result<Option<RgbImage>> {
        Ok(self.picture(output)?.filter(|picture| picture.dimensions() == (self.view.width, self.view.height)))
    }

    pub fn lacks(&self, what: &str) -> Error {
        let cause = format!("it has no {what} of view {} at the size that was scored", self.view.name);
        Error::input(cause, "run it again without --no-html, or with --outputs rgb,truth").in_file(&self.run.path)
    }

    /// Returns `None` if the run did not save this output.
    pub fn picture(&self, output: Output) -> Result<Option<RgbImage>> {
        let pattern = self.destination.pictures().remove(&output.to_string());
        let Some(Raster { width, height, values, .. }) = self.open(pattern)? else { return Ok(None) };
        Ok(RgbImage::from_raw(width, height, values.iter().map(|value| (255.0 * value).round() as u8).collect()))
    }

    /// Returns the output's float values, in each of three channels, if the run saved them.
    pub fn values(&self, output: Output) -> Result<Option<Raster>> {
        self.open(self.destination.raw_values(output))
    }

    fn open(&self, pattern: Option<String>) -> Result<Option<Raster>> {
        let path = pattern.map(|pattern| self.destination.path_of(&pattern, &self.view.name, self.view.index));
        path.map(|path| Composited::new(DecodedImage::open(&path)?, Blend::DropAlpha).rgb.to_raster()).transpose()
    }
}
