//! A camera that the caller can create or move.

use std::fmt;
use std::sync::Arc;

use glam::DVec2;

use crate::camera::{self, Lens};
use crate::error::{Error, Result};
use crate::io::dataset::{self, Dataset, ScaledView};
use crate::io::images;
use crate::render::Target;
use crate::run::scene::{LoadedModel, target_of};

/// A camera in NeRF's convention: x right, y up, looking along -z.
///
/// One from [`Dataset::cameras`](crate::Dataset::cameras) keeps that dataset's distortion, near and far, and NDC
/// transform, even if it is moved. Any other's pose is in the coordinates of the dataset that the renderer last used.
#[derive(Clone, Debug)]
pub struct Camera {
    /// The name by which messages refer to this view.
    pub name: String,
    /// Width and height, in pixels.
    pub size: [u32; 2],
    /// `fx` and `fy`, in pixels.
    pub focal: [f64; 2],
    /// `cx` and `cy`, in pixels from the top left corner.
    pub centre: [f64; 2],
    /// The camera-to-world matrix, row-major.
    pub world_from_camera: [[f64; 4]; 4],
    pub(super) origin: Option<SourceView>,
}

/// The dataset view that a camera came from. It determines how that dataset's coordinates map to the model's.
#[derive(Clone)]
pub(super) struct SourceView {
    pub view: ScaledView,
    pub dataset: Arc<Dataset>,
}

impl Camera {
    /// Makes a camera whose principal point is the middle of the image.
    pub fn pinhole(size: [u32; 2], focal: f64, world_from_camera: [[f64; 4]; 4]) -> Self {
        let centre = size.map(|side| 0.5 * f64::from(side));
        Self { name: "camera".into(), size, focal: [focal; 2], centre, world_from_camera, origin: None }
    }

    pub(super) fn of(view: ScaledView, dataset: Arc<Dataset>) -> Self {
        let camera::Camera { width, height, focal, centre, world_from_camera, .. } = view.camera;
        Self {
            name: view.name.clone(),
            size: [width, height],
            focal: focal.into(),
            centre: centre.into(),
            world_from_camera: world_from_camera.transpose().to_cols_array_2d(),
            origin: Some(SourceView { view, dataset }),
        }
    }

    pub(super) fn target(&self, trained: &LoadedModel, source: Option<&SourceView>) -> Result<Target> {
        let LoadedModel { field, flags, .. } = trained;
        let ([width, height], focal, centre) = (self.size, DVec2::from(self.focal), DVec2::from(self.centre));
        images::check_size(width.into(), height.into())?;
        if !(focal.as_vec2().is_finite() && centre.as_vec2().is_finite() && focal.as_vec2().min_element() > 0.0) {
            let cause = format!("its focal lengths are {focal} and its centre is {centre}");
            return Err(Error::usage(cause, "give finite numbers of pixels, and focal lengths above 0"));
        }
        let world_from_camera = dataset::pose_from_rows(self.world_from_camera.as_flattened())?;
        let lens = self.origin.as_ref().map_or(Lens::Pinhole, |origin| origin.view.camera.lens);
        let camera = camera::Camera { width, height, focal, centre, lens, world_from_camera };
        dataset::check_corners(&camera)?;
        if let Some(SourceView { view, dataset }) = source {
            let view = ScaledView { bounds: view.bounds.filter(|_| self.origin.is_some()), ..view.clone() };
            return Ok(target_of(&view, dataset, field, flags)?.through(camera));
        }
        if field.rays.ndc {
            log::warn!("the model is in NDC and has seen no dataset, so the camera's pose is used as it is");
        }
        Ok(Target::new(camera, field, None))
    }
}

impl fmt::Debug for SourceView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dataset.path.fmt(f)
    }
}
