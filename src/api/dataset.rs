//! A dataset, and a selection of its views.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::Camera;
use super::options::parse_name;
use crate::caveat::Caveat;
use crate::error::{Error, Result, Setting};
use crate::io::dataset;
use crate::run::scene::{Selection, ViewChoice, ViewList};

/// Cameras and photographs. The whole test split is selected at full size, until a method changes that.
///
/// When a nerfstudio run is evaluated, the splits and the default size are those that it was trained with.
///
/// ```
/// let dataset = raybatch::Dataset::open("assets/demo")?.split("test")?.downscale(4).views([3, 0]);
/// let cameras = dataset.cameras()?;
/// assert_eq!((cameras[0].name.as_str(), cameras[0].size), ("r_3", [100, 100]));
/// # Ok::<(), raybatch::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Dataset {
    pub(super) files: Arc<dataset::Dataset>,
    pub(super) selection: Selection,
    /// The caveats that were logged when the dataset was opened.
    pub(super) logged: Vec<Caveat>,
}

impl Dataset {
    /// Reads a dataset's folder or its camera file. Photographs are decoded only when they are scored.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let files = dataset::Dataset::open(path.as_ref())?;
        Ok(Self { logged: files.caveats(), files: files.into(), selection: Selection::default() })
    }

    /// Selects the split: `train`, `val` or `test`.
    pub fn split(mut self, name: &str) -> Result<Self> {
        self.selection.split = parse_name(Setting::Split, name)?;
        Ok(self)
    }

    /// Divides width, height and intrinsics.
    pub fn downscale(mut self, factor: u32) -> Self {
        self.selection.downscale = Some(factor);
        self
    }

    /// Whether to score only the pixels inside the dataset's masks. By default, whole images are scored.
    pub fn masked(mut self, masked: bool) -> Self {
        self.selection.masked = masked;
        self
    }

    /// Selects only the views at these indices within the split.
    pub fn views(mut self, indices: impl IntoIterator<Item = u32>) -> Self {
        let views = indices.into_iter().map(|it| ViewChoice::Indices(it as usize..it as usize + 1));
        self.selection.views = Some(ViewList(views.collect()));
        self
    }

    /// The cameras of the selected views, whether or not they have photographs. No model is known here, so the
    /// splits and the size are the dataset's own.
    pub fn cameras(&self) -> Result<Vec<Camera>> {
        let camera = |view: &dataset::View| Ok(Camera::of(view.scaled(self.selection.factor())?, self.files.clone()));
        let cameras = self.selection.views(&self.files)?.into_iter().map(camera).collect::<Result<_>>();
        cameras.map_err(|error: Error| error.in_file(&self.files.path))
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset").field("path", &self.files.path).field("selection", &self.selection).finish()
    }
}
