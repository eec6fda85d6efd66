//! What is to be rendered: a window of a camera's view, and how that camera sits in the field's space.

use glam::{DMat3, DMat4, DVec2, DVec3};

use crate::backend::{CameraParams, Skipping, ViewParams};
use crate::camera::{Camera, ForwardFacing, Window};
use crate::model::Method;
use crate::model::field::{Field, ResolvedSettings};
use crate::model::occupancy::OccupancyGrid;

/// NDC's far plane is infinitely far. Depth stops at this many times the near plane's.
const MAX_NDC_DEPTH: f64 = 1e4;

#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub camera: Camera,
    pub window: Window,
    /// Near and far, in the field's space.
    pub bounds: [f32; 2],
    field_from_camera: DMat4,
    field_from_scaled: DMat4,
    /// Lengths in the field's space over those in the dataset's file.
    scale: f64,
    ndc_scale: DVec2,
    /// Where a ray crosses its pixel.
    pixel_offset: f64,
}

/// The pose with its position times `scale`.
fn scaled(pose: DMat4, scale: f64) -> DMat4 {
    DMat4::from_cols(pose.x_axis, pose.y_axis, pose.z_axis, (scale * pose.w_axis.truncate()).extend(1.0))
}

impl Target {
    /// The whole view. NDC stays tied to this camera's size if the view is resized later.
    pub fn new(camera: Camera, settings: &ResolvedSettings, space: Option<&ForwardFacing>) -> Self {
        let (field_from_scaled, scale) =
            space.map_or((DMat4::IDENTITY, 1.0), |space| (space.scene_from_scaled, space.scale));
        Self {
            camera,
            window: Window::whole(camera.width, camera.height),
            bounds: [settings.near, settings.far],
            field_from_camera: field_from_scaled * scaled(camera.world_from_camera, scale),
            field_from_scaled,
            scale,
            ndc_scale: 2.0 * camera.focal / DVec2::new(camera.width.into(), camera.height.into()),
            pixel_offset: if settings.method == Method::Nerf { 0.0 } else { 0.5 },
        }
    }

    /// A square view of the field's middle from above and aside, with z up, for when there is no dataset.
    pub fn overview(field: &Field, side: u32, azimuth: f64) -> Self {
        let settings = &field.settings;
        let (centre, distance) = match field.hash_model() {
            Some(model) => (model.cascades.centre.map(f64::from).into(), 2.7 * model.cascades.half_side),
            None => (DVec3::ZERO, 0.5 * (settings.near + settings.far)),
        };
        let tilt = DMat4::from_rotation_z(azimuth) * DMat4::from_rotation_x(1.0);
        let back = DMat4::from_translation(DVec3::Z * f64::from(distance));
        let pose = if settings.ndc { DMat4::IDENTITY } else { DMat4::from_translation(centre) * tilt * back };
        Self::new(Camera::pinhole([side; 2], 1.4 * f64::from(side), pose), settings, None)
    }

    /// The whole view of another camera in the same space.
    pub fn through(&self, camera: Camera) -> Self {
        let field_from_camera = self.field_from_scaled * scaled(camera.world_from_camera, self.scale);
        Self { camera, window: Window::whole(camera.width, camera.height), field_from_camera, ..*self }
    }

    /// The point at that depth on a pixel's ray, in the dataset's world.
    pub fn world_point(&self, [x, y]: [u32; 2], depth: f64) -> DVec3 {
        let (pose, pixel) = (self.camera.world_from_camera, DVec2::new(x.into(), y.into()) + self.pixel_offset);
        pose.transform_point3(self.camera.direction(pixel) * depth / pose.z_axis.length())
    }

    pub fn resize(&mut self, size: [u32; 2]) {
        (self.camera, self.window) = (self.camera.resized(size), Window::whole(size[0], size[1]));
    }

    pub(super) fn view_params(&self, settings: &ResolvedSettings, skipping: Skipping) -> ViewParams {
        ViewParams {
            camera: self.camera_params(self.field_from_camera),
            skipping,
            ndc_scale: self.ndc_scale.as_vec2().into(),
            near: self.bounds[0],
            far: self.bounds[1],
            grid_extent: OccupancyGrid::extent(settings).into(),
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
    pub(super) fn depth(&self, settings: &ResolvedSettings, pixel: [u32; 2], t: f64) -> f64 {
        let mut t = t.clamp(self.bounds[0].into(), self.bounds[1].into());
        if settings.ndc {
            let z = -1.0 / (1.0 - t).max(1.0 / MAX_NDC_DEPTH);
            t = ((z - self.field_from_camera.w_axis.z) / self.direction(pixel).z).max(0.0);
        }
        t * self.field_from_camera.z_axis.length() / self.scale
    }

    pub(super) fn distance_per_depth(&self, pixel: [u32; 2]) -> f64 {
        self.direction(pixel).length() / self.field_from_camera.z_axis.length()
    }
}
