//! The cameras that the page can ask for: a known one by its index, or a free one.

use serde::{Deserialize, Serialize};

use crate::camera::Viewpoint;
use crate::error::{Error, Result};
use crate::io::dataset::{Dataset, Photo, Split, View};
use crate::render::Target;
use crate::run::scene::{CameraSource, KnownCameras, LoadedModel, Selection, target_of};

/// No picture is wider or higher than this. The host holds 36 bytes for each of its pixels.
pub(super) const MAX_SIDE: u32 = 2048;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Shot {
    View(usize),
    Free { viewpoint: Viewpoint, size: [u32; 2] },
}

/// A camera that the page lists.
pub(super) struct ListedView {
    pub name: String,
    pub target: Target,
    pub photo: Option<Photo>,
    is_held_out: bool,
}

/// A camera as the page is told of it.
#[derive(Serialize)]
pub(super) struct Framing<'a> {
    name: &'a str,
    viewpoint: Viewpoint,
    size: [u32; 2],
    has_photograph: bool,
    is_held_out: bool,
}

impl ListedView {
    /// A camera that has no dataset. It is reduced if it is too large.
    pub fn bare(name: String, target: &Target) -> Self {
        let (mut target, size) = (target.clone(), [target.camera.width, target.camera.height]);
        target.resize(size.map(|side| (side / size[0].max(size[1]).div_ceil(MAX_SIDE)).max(1)));
        Self { name, target, photo: None, is_held_out: false }
    }

    pub fn framing(&self) -> Framing<'_> {
        let (camera, has_photograph) = (&self.target.camera, self.photo.is_some());
        let (viewpoint, size) = (Viewpoint::of(camera), [camera.width, camera.height]);
        Framing { name: &self.name, viewpoint, size, has_photograph, is_held_out: self.is_held_out }
    }
}

pub(super) struct Shots {
    pub known: KnownCameras,
    pub views: Vec<ListedView>,
    /// A free camera takes near, far and NDC from this one, as a path's frames do.
    like: Target,
}

impl Shots {
    pub fn new(trained: &LoadedModel, dataset: Option<&Dataset>, downscale: Option<u32>) -> Result<Self> {
        let factor = Selection { downscale, ..Selection::default() }.on(dataset).factor();
        let known = KnownCameras::of(trained, dataset, factor)?;
        let views = match dataset {
            Some(dataset) => {
                dataset.views.iter().filter_map(|view| listed(trained, dataset, view, factor).ok()).collect()
            }
            None => {
                let stored = known.targets.iter().enumerate().filter(|_| known.source == CameraSource::Model);
                stored.map(|(index, target)| ListedView::bare(index.to_string(), target)).collect()
            }
        };
        let first_test = dataset.and_then(|dataset| {
            let view = dataset.split(Split::Test).ok()?[0].scaled(factor).ok()?;
            target_of(&view, dataset, &trained.field, &trained.flags).ok()
        });
        Ok(Self { like: first_test.unwrap_or_else(|| known.targets[0].clone()), known, views })
    }

    pub fn view(&self, index: usize) -> Result<&ListedView> {
        self.views.get(index).ok_or_else(|| Error::usage(format!("there is no view {index}"), "load the page again"))
    }

    pub fn target(&self, trained: &LoadedModel, shot: &Shot) -> Result<Target> {
        match *shot {
            Shot::View(index) => Ok(self.view(index)?.target.clone()),
            Shot::Free { viewpoint, size } if size.iter().all(|side| (1..=MAX_SIDE).contains(side)) => {
                Ok(self.known.frame(trained, &self.like, &viewpoint.keyframe()?, size))
            }
            Shot::Free { size: [width, height], .. } => Err(Error::usage(
                format!("the viewer shows 1 to {MAX_SIDE} pixels a side, and not {width} x {height}"),
                "choose another size; `render` makes larger pictures",
            )),
        }
    }
}

/// A view that is too large is reduced by a multiple of `downscale`, because its images may exist only so.
fn listed(trained: &LoadedModel, dataset: &Dataset, view: &View, downscale: u32) -> Result<ListedView> {
    let mut shot = view.scaled(downscale)?;
    if let times @ 2.. = shot.camera.width.max(shot.camera.height).div_ceil(MAX_SIDE) {
        shot = view.scaled(downscale * times.next_power_of_two())?;
    }
    let (name, target) =
        (format!("{}/{}", view.split, shot.name), target_of(&shot, dataset, &trained.field, &trained.flags)?);
    Ok(ListedView { name, target, photo: shot.photo, is_held_out: view.split != Split::Train })
}
