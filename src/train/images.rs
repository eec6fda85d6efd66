//! The training photographs, kept on the host as 8-bit RGBA, and the rays drawn from them.

use std::ops::Range;

use glam::{DVec2, Vec3};
use rayon::prelude::*;

use super::State;
use super::shape::NEAR;
use super::store::{Store, StoredBytes};
use crate::backend::training::TrainRay;
use crate::camera::Camera;
use crate::camera::rig::without_scale;
use crate::error::Result;
use crate::io::images::composite;
use crate::model::TrainedView;
use crate::random::Random;

pub(crate) struct TrainingImage {
    pub name: String,
    pub camera: Camera,
    /// RGBA pixels, row by row. Colour is not premultiplied by alpha.
    pub pixels: Vec<[u8; 4]>,
}

struct StoredView {
    name: String,
    camera: Camera,
    /// The view's pixels, as indices into those of all views.
    pixels: Range<usize>,
}

pub(crate) struct TrainingSet {
    views: Vec<StoredView>,
    bytes: StoredBytes,
    n_transparent: usize,
    digest: String,
}

impl TrainingSet {
    /// The bytes that a view takes in a [`Store`].
    pub fn n_bytes(camera: &Camera) -> usize {
        4 * camera.width as usize * camera.height as usize
    }

    /// `images` must not be empty. Each is counted and hashed as it arrives, so that a file is never read through.
    pub fn load(images: impl Iterator<Item = Result<TrainingImage>>, mut store: Store) -> Result<Self> {
        let (mut views, mut n_pixels, mut n_transparent, mut hasher) = (Vec::new(), 0, 0, blake3::Hasher::new());
        for image in images {
            let TrainingImage { name, camera, pixels } = image?;
            let corner = camera.direction(DVec2::ZERO).as_vec3().to_array();
            hasher.update(TrainedView::pose_of(&camera.world_from_camera).as_bytes());
            hasher.update(bytemuck::cast_slice(&corner));
            hasher.update(pixels.as_flattened());
            n_transparent += pixels.iter().filter(|pixel| pixel[3] == 0).count();
            store.append(pixels.as_flattened())?;
            views.push(StoredView { name, camera, pixels: n_pixels..n_pixels + pixels.len() });
            n_pixels += pixels.len();
        }
        Ok(Self { views, bytes: store.finish()?, n_transparent, digest: hasher.finalize().to_hex().to_string() })
    }

    pub fn cameras(&self) -> impl Iterator<Item = &Camera> + Clone {
        self.views.iter().map(|view| &view.camera)
    }

    pub fn n_pixels(&self) -> usize {
        self.views[self.views.len() - 1].pixels.end
    }

    /// Whether the images show an object on a transparent background.
    pub fn is_cut_out(&self) -> bool {
        self.n_transparent > self.n_pixels() / 20
    }

    pub fn views(&self) -> Vec<TrainedView> {
        let trained = |view: &StoredView| TrainedView {
            name: view.name.clone(),
            pose: TrainedView::pose_of(&view.camera.world_from_camera),
        };
        self.views.iter().map(trained).collect()
    }

    /// The BLAKE3 hash of every camera and pixel.
    pub fn digest(&self) -> String {
        self.digest.clone()
    }

    /// Draws rays `indices` of the next training step. Each depends only on the seed, the step's number and its index.
    pub(super) fn draw(&self, state: &State, step_size: f32, indices: Range<u32>) -> Vec<TrainRay> {
        let cascades = &state.shape.cascades;
        let bounds = [NEAR * state.focus * cascades.half_side, f32::MAX];
        let draw = |index: u32| {
            let mut random = Random::keyed([state.hyperparameters.seed, state.step.into(), index.into()]);
            let pixel = random.below(self.n_pixels());
            let rgba: [u8; 4] = self.bytes.as_chunks().0[pixel];
            let StoredView { camera, pixels, .. } =
                &self.views[self.views.partition_point(|it| it.pixels.end <= pixel)];
            let (pixel, width) = (pixel - pixels.start, camera.width as usize);

            let through = camera.direction(DVec2::new((pixel % width) as f64, (pixel / width) as f64) + 0.5);
            let direction = without_scale(camera.world_from_camera).transform_vector3(through).as_vec3();
            let origin: Vec3 = camera.world_from_camera.w_axis.truncate().as_vec3();
            let span = cascades.span(origin, direction, bounds, random.unit() * step_size * cascades.reach());
            // Over a random background, only the right opacity gives the right colour.
            let background = [(); 3].map(|()| random.unit());
            let truth = composite(rgba.map(|value| f32::from(value) / 255.0), background);
            TrainRay { span, truth, background, ..TrainRay::default() }
        };
        indices.into_par_iter().with_min_len(512).map(draw).collect()
    }
}
