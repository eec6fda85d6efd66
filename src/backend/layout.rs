//! Plain data that is handed to a back end.

use glam::{DMat3, DVec3, Mat3, Vec3, Vec4};

use crate::camera::{Camera, Lens};
use crate::shader_struct::shader_structs;

shader_structs! {
    #[derive(Default)]
    pub(crate) struct CameraParams {
        /// The columns of the rotation from camera space, each padded to four floats.
        pub rotation: [[f32; 4]; 3],
        pub origin: [f32; 3],
        /// This is 0 for a pinhole, 1 for OpenCV's model, 2 for a fisheye.
        pub lens: u32,
        pub radial: [f32; 4],
        pub tangential: [f32; 2],
        pub focal: [f32; 2],
        /// The principal point less the rays' offset within a pixel.
        pub centre: [f32; 2],
        pub size: [u32; 2],
    }

    /// Which samples a batch may leave out.
    pub(crate) struct Skipping {
        /// Whether samples in the grid's empty cells are skipped, and a ray that ends early gives its last sample the rest.
        pub is_fast: u32,
        /// A ray's last level ends once its transmittance is below this.
        pub min_transmittance: f32,
        /// This is the same for the levels before it, which place samples.
        pub min_placing_transmittance: f32,
        /// Weight is carried along the ray, and colour evaluated only once it exceeds this.
        pub min_weight: f32,
        /// At the last level, neighbouring samples that span less `t` than this become one.
        pub merge_width: f32,
        pub padding: [u32; 3],
    }

    /// All that differs from one view to the next.
    pub(crate) struct ViewParams {
        /// The camera is in the field's space, before NDC.
        pub camera: CameraParams,
        pub skipping: Skipping,
        /// These are `2 f / W` and `2 f / H` of the dataset's camera.
        pub ndc_scale: [f32; 2],
        pub near: f32,
        pub far: f32,
        /// The back end sets this to the samples that a ray may queue in a round, at a level that merges none.
        pub stride: u32,
        /// The step of the field's cascades, if it has any. It is not a constant, because it changes as a model trains.
        pub step: f32,
        /// The back end sets this.
        pub n_rays: u32,
        /// Whether directions have unit length, which can depend on the lens.
        pub is_unit: u32,
        /// The values at near and far of the quantity in which a proposal spaces its samples.
        pub spaced_bounds: [f32; 2],
        /// Whether [`RaySum::normal`] is wanted.
        pub with_normals: u32,
        /// A proposal's power, and each network's margin of screening, which the back end sets. They change as a model
        /// trains, so they are not constants either.
        pub anneal: f32,
        pub screen_margins: [f32; 4],
    }

    /// Consecutive samples of a level that are evaluated as one. In cascades, the shaders keep the marcher's cursor
    /// here, before a step and after it.
    pub(crate) struct SampleRange {
        pub first: u32,
        pub end: u32,
    }

    /// What compositing a ray gives.
    #[derive(Default)]
    pub(crate) struct RaySum {
        /// The background has not been added.
        pub rgb: [f32; 3],
        pub opacity: f32,
        /// The sum of weight times `t`.
        pub weighted_t: f32,
        pub n_density_evaluations: u32,
        pub n_colour_evaluations: u32,
        /// This is nonzero if a sample, its raw density or its raw colour was not finite. An activation could hide that.
        pub overflowed: u32,
        /// The `t` of the sample at which opacity reached a half, or else of the last sample.
        pub median_t: f32,
        /// The same `t`, but interpolated within that sample. It is 0 if opacity never reached a half.
        pub surface_t: f32,
        /// This is nonzero in some ray of a batch if screening [nearly lost](crate::model::field::Screen::nearly_loses) a sample.
        pub doubts_screen: u32,
        pub padding: u32,
        /// The sum of weight times the unit vector against the density's gradient, in the field's space before NDC.
        pub normal: [f32; 3],
        pub padding_at_end: u32,
    }

    /// What a network gives at a sample, before its activations. Whatever was not asked for is zero.
    #[derive(Default)]
    pub(crate) struct RawOutput {
        pub rgb: [f32; 3],
        pub density: f32,
        /// The gradient of the raw density with respect to the sample's mean.
        pub gradient: [f32; 3],
        pub padding: u32,
    }

    pub(crate) struct FilterParams {
        /// The camera is in the dataset's world.
        pub camera: CameraParams,
        /// The tile's first pixel in the whole view.
        pub origin: [u32; 2],
        /// The tile's size without its halo.
        pub size: [u32; 2],
        /// The value of `-ln(depth)` at the farthest pixel and at the nearest.
        pub curve_range: [f32; 2],
        /// This factor makes depth vary as much as pixel coordinates do.
        pub depth_scale: f32,
        /// The constant that SSIM adds to variances and covariance.
        pub ssim_c2: f32,
        /// SSIM's 11 weights and one of padding.
        pub window: [f32; 12],
        /// The colour map, as packed 8-bit RGB.
        pub turbo: [u32; 256],
    }
}

impl CameraParams {
    /// `pixel_offset` is where a ray crosses its pixel: 0 for the corner, 0.5 for the centre.
    pub fn new(camera: &Camera, rotation: DMat3, origin: DVec3, pixel_offset: f64) -> Self {
        let (lens, radial, tangential) = match camera.lens {
            Lens::Pinhole => (0, [0.0; 4], [0.0; 2]),
            Lens::OpenCv { k, p } => (1, k, p),
            Lens::Fisheye { k, p } => (2, k, p),
        };
        Self {
            rotation: [0, 1, 2].map(|column| rotation.col(column).as_vec3().extend(0.0).into()),
            origin: origin.as_vec3().into(),
            lens,
            radial: radial.map(|k| k as f32),
            tangential: tangential.map(|p| p as f32),
            focal: camera.focal.as_vec2().into(),
            centre: (camera.centre - pixel_offset).as_vec2().into(),
            size: [camera.width, camera.height],
        }
    }

    pub fn rotation(&self) -> Mat3 {
        let [x, y, z] = self.rotation.map(|column| Vec4::from(column).truncate());
        Mat3::from_cols(x, y, z)
    }

    /// The camera-space direction of a pixel's ray, with z = -1.
    pub fn direction(&self, pixel: [i32; 2]) -> Vec3 {
        let (k, p) = (self.radial.map(f64::from), self.tangential.map(f64::from));
        let lens = match self.lens {
            0 => Lens::Pinhole,
            1 => Lens::OpenCv { k, p },
            _ => Lens::Fisheye { k, p },
        };
        let distorted = [0, 1].map(|axis| f64::from((pixel[axis] as f32 - self.centre[axis]) / self.focal[axis]));
        let point = lens.undistort(distorted.into()).as_vec2();
        Vec3::new(point.x, -point.y, -1.0)
    }
}

impl Skipping {
    /// A ray queues this many samples in one round. More would mean fewer rounds, but more samples evaluated in vain.
    pub const STRIDE: usize = 4;
    /// At the last level a ray starts with long steps: it merges this many widths, and samples only their end. When it
    /// finds weight it steps back, and takes single widths until a whole round finds none. As the ray's transmittance
    /// falls, the single widths grow, up to the size of a long step.
    pub const LONG_STEP_WIDTHS: f32 = 4.0;
    /// After stepping back this many times a ray takes no more long steps, which bounds the number of rounds.
    pub const MAX_STEPS_BACK: u32 = 4;
    /// Fine samples that are closer than this many widths were drawn to a surface by the coarse network. They are
    /// evaluated even in an empty cell, because a fine network often has floaters that are too small for the grid.
    pub const DENSE_WIDTHS: f32 = 2.0;

    /// A ray with less opacity than this keeps what a level found, if the last level would only [repeat it](crate::model::field::Field::repeats_level).
    pub fn max_repeated_opacity(&self) -> f32 {
        self.min_weight.min(self.min_placing_transmittance)
    }

    pub const NONE: Self = Self {
        is_fast: 0,
        min_transmittance: -1.0,
        min_placing_transmittance: -1.0,
        min_weight: -1.0,
        merge_width: -1.0,
        padding: [0; 3],
    };
}
