//! What is to be rendered: a window of a camera's view, and how that camera sits in the field's space.

use glam::{DMat3, DMat4, DVec2, DVec3};

use crate::backend::{CameraParams, Skipping, ViewParams};
use crate::camera::{Camera, ForwardFacing, Window};
use crate::field::Recipe;
use crate::grid::Grid;
use crate::model::Method;

/// NDC's far plane is infinitely far. Depth stops at this many times the near plane's.
const MAX_NDC_DEPTH: f64 = 1e4;

#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub camera: Camera,
    pub window: Window,
    /// Near and far, in the field's space.
    pub bounds: [f32; 2],
    field_from_camera: DMat4,
    /// Lengths in the field's space over those in the dataset's file.
    scale: f64,
    ndc_scale: DVec2,
    /// Where a ray crosses its pixel.
    pixel_offset: f64,
}

impl Target {
    /// The whole view. NDC stays tied to this camera's size if the view is resized later.
    pub fn new(camera: Camera, recipe: &Recipe, space: Option<&ForwardFacing>) -> Self {
        let (field_from_scaled, scale) =
            space.map_or((DMat4::IDENTITY, 1.0), |space| (space.scene_from_scaled, space.scale));
        let mut scaled_from_camera = camera.world_from_camera;
        scaled_from_camera.w_axis = (scale * scaled_from_camera.w_axis.truncate()).extend(1.0);
        Self {
            camera,
            window: Window::whole(camera.width, camera.height),
            bounds: [recipe.near, recipe.far],
            field_from_camera: field_from_scaled * scaled_from_camera,
            scale,
            ndc_scale: 2.0 * camera.focal / DVec2::new(camera.width.into(), camera.height.into()),
            pixel_offset: if recipe.method == Method::Nerf { 0.0 } else { 0.5 },
        }
    }

    pub fn resize(&mut self, size: [u32; 2]) {
        (self.camera, self.window) = (self.camera.resized(size), Window::whole(size[0], size[1]));
    }

    pub(super) fn view_params(&self, recipe: &Recipe, skipping: Skipping) -> ViewParams {
        ViewParams {
            camera: self.camera_params(self.field_from_camera),
            skipping,
            ndc_scale: self.ndc_scale.as_vec2().into(),
            near: self.bounds[0],
            far: self.bounds[1],
            grid_extent: Grid::extent(recipe).into(),
            n_rays: 0,
        }
    }

    pub fn world_camera(&self) -> CameraParams {
        self.camera_params(self.camera.world_from_camera)
    }

    fn camera_params(&self, pose: DMat4) -> CameraParams {
        CameraParams::new(&self.camera, DMat3::from_mat4(pose), pose.w_axis.truncate(), self.pixel_offset)
    }

    /// In the field's space before NDC, and one unit long along the camera's axis.
    fn direction(&self, [x, y]: [u32; 2]) -> DVec3 {
        self.field_from_camera
            .transform_vector3(self.camera.direction(DVec2::new(x.into(), y.into()) + self.pixel_offset))
    }

    /// The depth in the dataset's units of the point at `t` on a pixel's ray.
    pub(super) fn depth(&self, recipe: &Recipe, pixel: [u32; 2], t: f64) -> f64 {
        let mut t = t.clamp(self.bounds[0].into(), self.bounds[1].into());
        if recipe.ndc {
            let z = -1.0 / (1.0 - t).max(1.0 / MAX_NDC_DEPTH);
            t = ((z - self.field_from_camera.w_axis.z) / self.direction(pixel).z).max(0.0);
        }
        t * self.field_from_camera.z_axis.length() / self.scale
    }

    pub(super) fn distance_per_depth(&self, pixel: [u32; 2]) -> f64 {
        self.direction(pixel).length() / self.field_from_camera.z_axis.length()
    }
}
