//! The training photographs, kept on the host as 8-bit RGBA, and the rays drawn from them.

use std::ops::Range;

use glam::{DVec2, Vec3};
use rayon::prelude::*;

use super::State;
use super::shape::NEAR;
use crate::backend::training::TrainRay;
use crate::camera::Camera;
use crate::io::images::composite;
use crate::model::TrainedView;
use crate::random::Random;

pub(crate) struct TrainingImage {
    pub name: String,
    pub camera: Camera,
    /// RGBA pixels, row by row. Colour is not premultiplied by alpha.
    pub pixels: Vec<[u8; 4]>,
}

pub(crate) struct TrainingSet {
    images: Vec<TrainingImage>,
    /// The running total of the images' pixel counts.
    ends: Vec<usize>,
}

impl TrainingSet {
    /// `images` must not be empty.
    pub fn new(images: Vec<TrainingImage>) -> Self {
        let mut end = 0;
        let ends = images.iter().map(|image| {
            end += image.pixels.len();
            end
        });
        Self { ends: ends.collect(), images }
    }

    pub fn cameras(&self) -> impl Iterator<Item = &Camera> + Clone {
        self.images.iter().map(|image| &image.camera)
    }

    pub fn n_pixels(&self) -> usize {
        self.ends[self.ends.len() - 1]
    }

    /// Whether the images show an object on a transparent background.
    pub fn is_cut_out(&self) -> bool {
        let n_clear = |image: &TrainingImage| image.pixels.iter().filter(|pixel| pixel[3] == 0).count();
        self.images.par_iter().map(n_clear).sum::<usize>() > self.n_pixels() / 20
    }

    pub fn views(&self) -> Vec<TrainedView> {
        let view = |image: &TrainingImage| TrainedView {
            name: image.name.clone(),
            pose: TrainedView::pose_of(&image.camera.world_from_camera),
        };
        self.images.iter().map(view).collect()
    }

    /// The BLAKE3 hash of every camera and pixel.
    pub fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for TrainingImage { camera, pixels, .. } in &self.images {
            let corner = camera.direction(DVec2::ZERO).as_vec3().to_array();
            hasher.update(TrainedView::pose_of(&camera.world_from_camera).as_bytes());
            hasher.update(bytemuck::cast_slice(&corner));
            hasher.update(pixels.as_flattened());
        }
        hasher.finalize().to_hex().to_string()
    }

    /// Draws rays `indices` of the next training step. Each depends only on the seed, the step's number and its index.
    pub(super) fn draw(&self, state: &State, step_size: f32, indices: Range<u32>) -> Vec<TrainRay> {
        let cascades = &state.shape.cascades;
        let bounds = [NEAR * state.focus * cascades.half_side, f32::MAX];
        let draw = |index: u32| {
            let mut random = Random::keyed([state.hyperparameters.seed, state.step.into(), index.into()]);
            let pixel = random.below(self.n_pixels());
            let number = self.ends.partition_point(|&end| end <= pixel);
            let TrainingImage { camera, pixels, .. } = &self.images[number];
            let (pixel, width) = (pixel + pixels.len() - self.ends[number], camera.width as usize);

            let through = camera.direction(DVec2::new((pixel % width) as f64, (pixel / width) as f64) + 0.5);
            let direction = camera.world_from_camera.transform_vector3(through).as_vec3();
            let origin: Vec3 = camera.world_from_camera.w_axis.truncate().as_vec3();
            let span = cascades.span(origin, direction, bounds, random.unit() * step_size * cascades.reach());
            // Over a random background, only the right opacity gives the right colour.
            let background = [(); 3].map(|()| random.unit());
            let truth = composite(pixels[pixel].map(|value| f32::from(value) / 255.0), background);
            TrainRay { span, truth, background, ..TrainRay::default() }
        };
        indices.into_par_iter().with_min_len(512).map(draw).collect()
    }
}
