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
use crate::io::images::{Mask, composite};
use crate::model::TrainedView;
use crate::random::Random;

const RAYS_PER_JOB: usize = 256;

pub(crate) struct TrainingImage {
    pub name: String,
    pub camera: Camera,
    /// RGBA pixels, row by row. Colour is not premultiplied by alpha.
    pub pixels: Vec<[u8; 4]>,
    /// The pixels outside the mask are neither stored nor trained on.
    pub mask: Option<Mask>,
}

struct StoredView {
    name: String,
    camera: Camera,
    /// The view's pixels, as indices into those of all views.
    pixels: Range<usize>,
    /// Where each run of consecutive pixels starts: among the view's stored pixels, and in its image.
    runs: Vec<[u32; 2]>,
}

pub(crate) struct TrainingSet {
    views: Vec<StoredView>,
    bytes: StoredBytes,
    is_cut_out: bool,
    digest: String,
}

impl TrainingSet {
    /// The bytes that a view takes in a [`Store`].
    pub fn n_bytes(camera: &Camera) -> usize {
        4 * camera.width as usize * camera.height as usize
    }

    /// `images` must not be empty. Each is counted and hashed as it arrives, so that a file is never read through.
    pub fn load(images: impl Iterator<Item = Result<TrainingImage>>, mut store: Store) -> Result<Self> {
        let (mut views, mut n_stored, mut n_pixels, mut n_transparent) = (Vec::new(), 0, 0, 0);
        let (mut hasher, mut mask_hasher) = (blake3::Hasher::new(), None::<blake3::Hasher>);
        for image in images {
            let TrainingImage { name, camera, mut pixels, mask } = image?;
            let corner = camera.direction(DVec2::ZERO).as_vec3().to_array();
            hasher.update(TrainedView::pose_of(&camera.world_from_camera).as_bytes());
            hasher.update(bytemuck::cast_slice(&corner));
            hasher.update(pixels.as_flattened());
            n_pixels += pixels.len();
            n_transparent += pixels.iter().filter(|pixel| pixel[3] == 0).count();
            let runs = mask.map_or(vec![[0; 2]], |mask| {
                let hasher = mask_hasher.get_or_insert_default();
                hasher.update(&(views.len() as u64).to_le_bytes()).update(bytemuck::cast_slice(&mask.is_inside));
                keep_inside(&mut pixels, &mask)
            });
            store.append(pixels.as_flattened())?;
            views.push(StoredView { name, camera, pixels: n_stored..n_stored + pixels.len(), runs });
            n_stored += pixels.len();
        }
        let of_masks = mask_hasher.map(|hasher| format!("+{}", hasher.finalize())).unwrap_or_default();
        let (is_cut_out, digest) = (n_transparent > n_pixels / 20, format!("{}{of_masks}", hasher.finalize()));
        Ok(Self { views, bytes: store.finish()?, is_cut_out, digest })
    }

    pub fn cameras(&self) -> impl Iterator<Item = &Camera> + Clone {
        self.views.iter().map(|view| &view.camera)
    }

    /// The number of pixels that are trained on.
    pub fn n_pixels(&self) -> usize {
        self.views[self.views.len() - 1].pixels.end
    }

    /// Whether the images show an object on a transparent background.
    pub fn is_cut_out(&self) -> bool {
        self.is_cut_out
    }

    pub fn views(&self) -> Vec<TrainedView> {
        let trained = |view: &StoredView| TrainedView {
            name: view.name.clone(),
            pose: TrainedView::pose_of(&view.camera.world_from_camera),
        };
        self.views.iter().map(trained).collect()
    }

    /// The BLAKE3 hash of every camera and pixel, followed by that of the masks if there are any.
    pub fn digest(&self) -> String {
        self.digest.clone()
    }

    /// Whether a run that saved the digest `saved` may go on with `digest`. A stored state may lack the masks' hash, so
    /// a run that had none may gain them.
    pub fn continues(digest: &str, saved: &str) -> bool {
        digest == saved || digest.split_once('+').is_some_and(|(of_images, _)| of_images == saved)
    }

    /// Draws rays `indices` of the next training step. Each depends only on the seed, the step's number and its index.
    pub(super) fn draw(&self, state: &State, step_size: f32, indices: Range<u32>) -> Vec<TrainRay> {
        let cascades = &state.shape.cascades;
        let bounds = [NEAR * state.focus * cascades.half_side, f32::MAX];
        let pick = |index: u32| {
            let mut random = Random::keyed([state.hyperparameters.seed, state.step.into(), index.into()]);
            let pixel = random.below(self.n_pixels());
            (random, pixel, self.bytes.as_chunks().0[pixel])
        };
        let draw = |(mut random, pixel, rgba): (Random, usize, [u8; 4])| {
            let StoredView { camera, pixels, runs, .. } =
                &self.views[self.views.partition_point(|it| it.pixels.end <= pixel)];
            let stored = (pixel - pixels.start) as u32;
            let [run_start, first_pixel] = runs[runs.partition_point(|run| run[0] <= stored) - 1];
            let (pixel, width) = (first_pixel + (stored - run_start), camera.width);

            let through = camera.direction(DVec2::new((pixel % width).into(), (pixel / width).into()) + 0.5);
            let direction = without_scale(camera.world_from_camera).transform_vector3(through).as_vec3();
            let origin: Vec3 = camera.world_from_camera.w_axis.truncate().as_vec3();
            let span = cascades.span(origin, direction, bounds, random.unit() * step_size * cascades.reach());
            // Over a random background, only the right opacity gives the right colour.
            let background = [(); 3].map(|()| random.unit());
            let truth = composite(rgba.map(|value| f32::from(value) / 255.0), background);
            TrainRay { span, truth, background, ..TrainRay::default() }
        };
        let mut rays = vec![TrainRay::default(); indices.len()];
        rays.par_chunks_mut(RAYS_PER_JOB).enumerate().for_each(|(job, rays)| {
            // The pixels are read in a loop of their own, so that their cache misses overlap.
            let picked = Vec::from_iter(indices.clone().skip(job * RAYS_PER_JOB).take(rays.len()).map(pick));
            rays.iter_mut().zip(picked).for_each(|(ray, picked)| *ray = draw(picked));
        });
        rays
    }
}

/// Removes the pixels outside the mask, and returns the runs of those that are left.
fn keep_inside(pixels: &mut Vec<[u8; 4]>, mask: &Mask) -> Vec<[u32; 2]> {
    let (mut runs, mut n_kept, mut start) = (Vec::new(), 0, 0);
    for run in mask.is_inside.chunk_by(|a, b| a == b) {
        if run[0] {
            runs.push([n_kept as u32, start as u32]);
            pixels.copy_within(start..start + run.len(), n_kept);
            n_kept += run.len();
        }
        start += run.len();
    }
    pixels.truncate(n_kept);
    runs
}
