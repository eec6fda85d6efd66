//! What is to be rendered: a window of a camera's view, and how that camera sits in the field's space.

use std::f64::consts::FRAC_PI_2;

use glam::{Affine3A, DMat3, DMat4, DVec2, DVec3, DVec4, Vec3};

use crate::backend::{CameraParams, Skipping, ViewParams};
use crate::camera::rig::{self, without_scale};
use crate::camera::{Camera, ForwardFacing, Lens, Orbit, Window};
use crate::model::field::Field;
use crate::model::{Placement, Rays, Warp};

/// NDC's far plane is infinitely far. Depth stops at this many times the near plane's.
const MAX_NDC_DEPTH: f64 = 1e4;
/// Near is not shifted below this share of far.
const MIN_NEAR_SHARE: f32 = 0.01;

#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub camera: Camera,
    pub window: Window,
    /// Near and far, in the field's space.
    pub bounds: [f32; 2],
    /// The horizontal focal length of this view at the size that the model was trained at, if that is known.
    pub trained_focal: Option<f64>,
    /// Whether the rays also sum the normals of the density, which at least doubles their cost.
    pub with_density_normals: bool,
    rays: Rays,
    field_from_camera: DMat4,
    field_from_scaled: DMat4,
    /// A length in the dataset's world is this many times as long in the field's space.
    scale: f64,
    pub(super) ndc_scale: DVec2,
    ignores_pose_scale: bool,
}

/// The pose with its position times `scale`.
fn scaled(pose: DMat4, scale: f64) -> DMat4 {
    DMat4::from_cols(pose.x_axis, pose.y_axis, pose.z_axis, (scale * pose.w_axis.truncate()).extend(1.0))
}

impl Target {
    /// Targets the whole view. `space` is the dataset's, and counts only if the field is placed by its dataset. NDC
    /// stays tied to this camera's size if the view is resized later.
    pub fn new(camera: Camera, field: &Field, space: Option<&ForwardFacing>) -> Self {
        Self::placed(camera, field, field.placement, space)
    }

    /// The same, with another placement than the field's.
    pub fn placed(camera: Camera, field: &Field, placement: Placement, space: Option<&ForwardFacing>) -> Self {
        let (field_from_scaled, scale) = match placement {
            Placement::ByDataset => space.map_or((DMat4::IDENTITY, 1.0), |it| (it.scene_from_scaled, it.scale)),
            Placement::Fixed { scale, rigid: [x, y, z] } => {
                (DMat4::from_cols(x.into(), y.into(), z.into(), DVec4::W).transpose(), scale)
            }
        };
        let (rays, window) = (field.rays, Window::whole(camera.width, camera.height));
        let middle = 0.5 * DVec2::new(camera.width.into(), camera.height.into());
        let ndc_scale = camera.focal / if rays.scales_ndc_by_centre { camera.centre } else { middle };
        let (bounds, field_from_camera) = ([rays.near, rays.far], DMat4::IDENTITY);
        let ignores_pose_scale = field.sampler.ignores_pose_scale();
        Self {
            camera,
            window,
            bounds,
            trained_focal: None,
            with_density_normals: false,
            rays,
            field_from_camera,
            field_from_scaled,
            scale,
            ndc_scale,
            ignores_pose_scale,
        }
        .through(camera)
    }

    /// A square view of the field's middle from above and aside, which needs neither cameras nor a look at the density.
    pub fn overview(field: &Field, side: u32, azimuth: f64) -> Self {
        let pose =
            if field.rays.ndc { DMat4::IDENTITY } else { Self::usual_orbit(field).at(azimuth).world_from_camera };
        Self::new(Camera::pinhole([side; 2], 1.4 * f64::from(side), pose * field.rays.flips()), field, None)
    }

    /// Where the cameras of this kind of model usually are.
    pub fn usual_orbit(field: &Field) -> Orbit {
        let inner_cube = field.sampler.inner_cube();
        let (centre, distance) = match (inner_cube, field.warp) {
            (Some((centre, half_side)), _) => (centre.as_dvec3(), 2.7 * half_side),
            (_, Warp::Contract) => (DVec3::ZERO, 1.0),
            // A capture's cameras have been fitted into the unit cube.
            (_, Warp::Spherical { .. }) if field.placement != Placement::ByDataset => (DVec3::ZERO, 1.0),
            (_, Warp::Box { centre, half_sides }) => (centre.map(f64::from).into(), 2.7 * half_sides[0]),
            (_, Warp::None | Warp::Spherical { .. }) => (DVec3::ZERO, 0.5 * (field.rays.near + field.rays.far)),
        };
        let placed = Self::new(Camera::pinhole([1; 2], 1.0, DMat4::IDENTITY), field, None);
        let centre = placed.field_from_scaled.inverse().transform_point3(centre) / placed.scale;
        // A program that has no cascades has turned the world so that z is up in the field's space.
        let upright = inner_cube.is_none().then(|| DMat3::from_mat4(placed.field_from_scaled).inverse());
        let [up, front] = [DVec3::Z, -DVec3::Y].map(|axis| (upright.unwrap_or_default() * axis).normalize());
        Orbit {
            centre,
            lead: DVec3::ZERO,
            up,
            radius: f64::from(distance) / placed.scale,
            elevation: FRAC_PI_2 - 1.0,
            front,
            arc: None,
        }
    }

    /// The camera that `other`'s placement puts where this one is in the field's space. Its pose is as a dataset gives it.
    pub fn camera_for(&self, other: &Self) -> Camera {
        let is_same = (self.field_from_scaled, self.scale) == (other.field_from_scaled, other.scale);
        let moved = scaled(other.field_from_scaled.inverse() * self.field_from_camera, other.scale.recip());
        let pose = if is_same { self.camera.world_from_camera } else { moved };
        Camera { world_from_camera: pose * self.rays.flips(), ..self.camera }
    }

    /// Targets the whole view of another camera in the same space.
    pub fn through(&self, camera: Camera) -> Self {
        let lens = match camera.lens {
            _ if !self.rays.follows_lens => Lens::Pinhole,
            Lens::OpenCv { k, p: [p1, p2] } if self.rays.negates_p1 => Lens::OpenCv { k, p: [-p1, p2] },
            Lens::Fisheye { k, p: [p1, p2] } if self.rays.negates_p1 => Lens::Fisheye { k, p: [-p1, p2] },
            lens => lens,
        };
        let camera = Camera { lens, world_from_camera: camera.world_from_camera * self.rays.flips(), ..camera };
        let pose = scaled(camera.world_from_camera, self.scale);
        let field_from_camera =
            self.field_from_scaled * if self.ignores_pose_scale { without_scale(pose) } else { pose };
        Self { camera, window: Window::whole(camera.width, camera.height), field_from_camera, ..*self }
    }

    /// The same view without the distortion of its lens.
    pub fn as_pinhole(&self) -> Self {
        Self { camera: Camera { lens: Lens::Pinhole, ..self.camera }, ..self.clone() }
    }

    pub fn position(&self) -> Vec3 {
        rig::position(&self.camera.world_from_camera).as_vec3()
    }

    /// For a pinhole, this undoes [`world_point`](Self::world_point). It gives a point's column and row, each times its
    /// depth, and that depth.
    pub fn projection(&self) -> Affine3A {
        let (Camera { focal, centre, world_from_camera: pose, .. }, offset) = (self.camera, self.pixel_offset());
        let intrinsics = DMat3::from_cols(focal.x * DVec3::X, -focal.y * DVec3::Y, (offset - centre).extend(-1.0));
        Affine3A::from_mat4((DMat4::from_mat3(intrinsics * pose.z_axis.length()) * pose.inverse()).as_mat4())
    }

    /// Moves near and far along the rays by a length of the dataset's world. Near stays in front of the camera.
    pub fn shift_bounds(&mut self, length: f64) {
        let ([near, far], shift) = (self.bounds, (length * self.scale) as f32);
        let near = (near + shift).max(near.min(MIN_NEAR_SHARE * far));
        self.bounds = [near, (far + shift).max(near + MIN_NEAR_SHARE * far)];
    }

    pub(super) fn field_from_world(&self) -> DMat4 {
        self.field_from_scaled * DMat4::from_scale(DVec3::splat(self.scale))
    }

    /// The point at that depth on a pixel's ray, in the dataset's world.
    pub fn world_point(&self, [x, y]: [u32; 2], depth: f64) -> DVec3 {
        let (pose, pixel) = (self.camera.world_from_camera, DVec2::new(x.into(), y.into()) + self.pixel_offset());
        pose.transform_point3(self.camera.direction(pixel) * depth / pose.z_axis.length())
    }

    /// Turns a ray's sum of normals into a unit vector in the dataset's world. If they cancel, it faces the camera.
    pub(super) fn world_normal(&self, pixel: [u32; 2], sum: Vec3) -> Vec3 {
        let in_field = sum.as_dvec3().try_normalize().unwrap_or_else(|| -self.direction(pixel));
        (DMat3::from_mat4(self.field_from_scaled).transpose() * in_field).normalize_or_zero().as_vec3()
    }

    pub fn resize(&mut self, size: [u32; 2]) {
        (self.camera, self.window) = (self.camera.resized(size), Window::whole(size[0], size[1]));
    }

    pub fn view_params(&self, field: &Field, skipping: Skipping) -> ViewParams {
        ViewParams {
            camera: self.camera_params(self.field_from_camera),
            skipping,
            ndc_scale: self.ndc_scale.as_vec2().into(),
            near: self.bounds[0],
            far: self.bounds[1],
            is_unit: self.is_unit().into(),
            spaced_bounds: field.sampler.hierarchy().map_or([0.0; 2], |it| self.bounds.map(|t| it.spacing.of(t))),
            with_normals: self.with_density_normals.into(),
            anneal: field.sampler.proposal().map_or(1.0, |proposal| proposal.anneal),
            screen_margins: [0.0; 4],
            stride: 0,
            step: field.sampler.doubling_step(),
            n_rays: 0,
        }
    }

    pub fn world_camera(&self) -> CameraParams {
        self.camera_params(self.camera.world_from_camera)
    }

    fn is_unit(&self) -> bool {
        self.rays.is_unit || (self.rays.is_unit_if_fisheye && matches!(self.camera.lens, Lens::Fisheye { .. }))
    }

    /// Where a ray crosses its pixel. The model's own offset from the centre is in the pixels that it was trained on.
    fn pixel_offset(&self) -> f64 {
        let pixels_per_trained_pixel = self.trained_focal.map_or(1.0, |trained| self.camera.focal.x / trained);
        0.5 + (self.rays.pixel_offset - 0.5) * pixels_per_trained_pixel
    }

    fn camera_params(&self, pose: DMat4) -> CameraParams {
        CameraParams::new(&self.camera, DMat3::from_mat4(pose), pose.w_axis.truncate(), self.pixel_offset())
    }

    /// A pixel's ray in the field's space before NDC. It is one unit long along the camera's axis.
    fn direction(&self, [x, y]: [u32; 2]) -> DVec3 {
        self.field_from_camera
            .transform_vector3(self.camera.direction(DVec2::new(x.into(), y.into()) + self.pixel_offset()))
    }

    /// The depth in the dataset's units of the point at `t` on a pixel's ray.
    pub(super) fn depth(&self, pixel: [u32; 2], t: f64) -> f64 {
        let mut t = t.clamp(self.bounds[0].into(), self.bounds[1].into());
        if self.rays.ndc {
            let z = -1.0 / (1.0 - t).max(1.0 / MAX_NDC_DEPTH);
            t = ((z - self.field_from_camera.w_axis.z) / self.direction(pixel).z).max(0.0);
        } else if self.is_unit() {
            t /= self.direction(pixel).length();
        }
        t * self.field_from_camera.z_axis.length() / self.scale
    }

    pub(super) fn distance_per_depth(&self, pixel: [u32; 2]) -> f64 {
        self.direction(pixel).length() / self.field_from_camera.z_axis.length()
    }
}
