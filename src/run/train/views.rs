//! Which of a dataset's views are used for training, and which for validation.

use std::collections::HashSet;

use rayon::prelude::*;

use super::TrainOptions;
use crate::camera::Camera;
use crate::caveat;
use crate::error::{Error, Result};
use crate::io::dataset::{Dataset, Photo, ScaledView, Split, View};
use crate::model::TrainedView;
use crate::run::scene::{Selection, ViewChoice, ViewList};
use crate::train::{Store, TrainingImage, TrainingSet};

/// Photographs are decoded together only while they take less than this, however many threads there are.
const DECODING_BYTES: usize = 512 << 20;

pub(super) struct TrainingViews<'a> {
    pub images: TrainingSet,
    /// Training views without a photograph.
    pub skipped: Vec<String>,
    pub validation: Vec<&'a View>,
    /// The validation views, as a report describes them.
    pub selection: Selection,
    /// Their greatest width and height.
    pub frame: [u32; 2],
}

/// Loads the training photographs. A missing one is an error if the options are `strict`.
pub(super) fn divide<'a>(dataset: &'a Dataset, options: &TrainOptions, is_gated: bool) -> Result<TrainingViews<'a>> {
    let pose = |view: &&View| TrainedView::pose_of(&view.world_from_camera);
    let of_split = |split| dataset.split(split).unwrap_or_default();
    let held_out: HashSet<String> =
        [Split::Val, Split::Test].into_iter().flat_map(of_split).map(|view| pose(&view)).collect();
    let (shared, mut training): (Vec<_>, Vec<_>) =
        of_split(Split::Train).into_iter().partition(|view| held_out.contains(&pose(view)));
    if training.is_empty() && shared.is_empty() {
        let remedy = "give a dataset with a train split, or with at least two images";
        return Err(Error::input("it has no views to train on", remedy).in_file(&dataset.path));
    } else if training.is_empty() {
        let cause = "every train view is listed as a val or test view too, so those are not held out";
        caveat::raise(&Error::input(cause, ""));
        training = shared;
    } else if !shared.is_empty() {
        log::warn!("{} train views are val or test views too, and are not trained on", shared.len());
    }

    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for view in &training {
        let ScaledView { name, camera, photo, .. } = view.scaled(options.downscale)?;
        match photo {
            Some(photo) => {
                let mask = view.has_mask().then(|| view.mask_path(options.downscale)).transpose()?;
                found.push((name, camera, photo.with_mask(mask)));
            }
            None => missing.push(view),
        }
    }
    if let Some(view) = missing.first().filter(|_| options.strict || found.is_empty()) {
        return Err(view.why_no_photo());
    }
    let images = load(&found, options)?;
    if images.n_pixels() == 0 {
        let remedy = "make the masks white where pixels count";
        return Err(Error::input("its masks leave no pixel to train on", remedy).in_file(&dataset.path));
    } else if found.iter().any(|(.., photo)| photo.mask.is_some()) {
        let n_all: usize = found.iter().map(|(.., photo)| photo.whole().n_pixels()).sum();
        log::info!("the masks leave {:.1}% of the pixels to train on", 100.0 * images.n_pixels() as f64 / n_all as f64);
    }

    let trained: HashSet<String> = training.iter().map(pose).collect();
    let candidates = [Split::Val, Split::Test].map(|split| {
        let mut views = of_split(split);
        views.retain(|view| view.image_found() && !trained.contains(&pose(view)));
        (split, views)
    });
    let (validation_split, views) =
        candidates.into_iter().find(|(_, views)| !views.is_empty()).unwrap_or((Split::Val, Vec::new()));
    if views.is_empty() {
        caveat::raise(&Error::input("no val or test view has an image, so nothing is validated", ""));
    }
    let count = options.n_validation_views.min(views.len());
    let absent = of_split(validation_split).into_iter().find(|view| !view.image_found());
    if let Some(view) = absent.filter(|_| count > 0 && count < options.n_validation_views) {
        let cause = format!(
            "{} validation views are asked for, and only {count} have a photograph; {} has none",
            options.n_validation_views, view.name
        );
        let remedy = format!("restore the photographs, or pass --validation-views {count}");
        let reason = Error::input(cause, remedy).in_file(&dataset.path);
        // A mean over the other views says nothing of the missing ones, which may be the worst.
        if is_gated || options.strict {
            return Err(reason);
        }
        caveat::raise(&reason);
    }
    let validation = Vec::from_iter((0..count).map(|index| views[index * views.len() / count]));
    let is_subset = of_split(validation_split).iter().filter(|view| view.image_found()).count() > count;
    let names = ViewList(validation.iter().map(|view| ViewChoice::Name(view.name.clone())).collect());
    let whole = Selection::whole(validation_split, options.downscale);
    let selection = Selection { views: is_subset.then_some(names), masked: options.masked, ..whole };
    let cameras = validation.iter().map(|view| view.scaled(options.downscale)).collect::<Result<Vec<_>>>()?;
    let frame = cameras.iter().fold([1, 1], |[w, h], it| [w.max(it.camera.width), h.max(it.camera.height)]);
    let skipped = missing.iter().map(|view| view.name.clone()).collect();
    Ok(TrainingViews { images, skipped, validation, selection, frame })
}

fn load(views: &[(String, Camera, Photo)], options: &TrainOptions) -> Result<TrainingSet> {
    let sizes = views.iter().map(|(_, camera, _)| TrainingSet::n_bytes(camera));
    let store = Store::for_bytes(sizes.clone().sum(), &options.destination.folder)?;
    // A photograph is held at full size by its decoder, then turned, then converted.
    let each = sizes.max().unwrap_or(1).saturating_mul(4).saturating_mul((options.downscale as usize).pow(2));
    let decode = |(name, camera, photo): &(String, Camera, Photo)| {
        options.render.interrupt.check()?;
        let (pixels, mask) = (photo.load_rgba8()?, photo.load_mask(photo.whole())?);
        Ok(TrainingImage { name: name.clone(), camera: *camera, pixels, mask })
    };
    let groups = views.chunks((DECODING_BYTES / each).max(1));
    TrainingSet::load(groups.flat_map(|group| group.par_iter().map(decode).collect::<Vec<_>>()), store)
}
