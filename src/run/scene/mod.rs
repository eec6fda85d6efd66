//! The views that a model is to render, and what a report says about where they come from.

mod axis_sign;
mod cameras;
mod loaded_model;
mod path;
mod search;
mod selection;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

pub(crate) use self::cameras::{CameraSource, KnownCameras, cameras_to_store};
pub(crate) use self::loaded_model::LoadedModel;
pub(crate) use self::path::{MAX_FRAMES, PathKind, PathRequest};
pub(crate) use self::selection::{Selection, ViewChoice, ViewList};
use crate::camera::rig;
use crate::caveat::Caveat;
use crate::error::{Error, Result, Setting};
use crate::io::dataset::{Dataset, Photo, ScaledView, View};
use crate::io::images::Blend;
use crate::io::import::Checkpoint;
use crate::logging;
use crate::metrics::Scoring;
use crate::model::field::Field;
use crate::model::{Placement, Settings, TrainedView};
use crate::render::Target;
use crate::report::{About, training_views};
use crate::run::score::ScoredPhoto;

pub(crate) struct SceneView {
    pub name: String,
    /// The view's index within its split or path.
    pub index: usize,
    pub target: Target,
    /// The photograph, or the reason why there is none.
    pub photo: Result<Photo>,
    pub trained_on: bool,
}

impl SceneView {
    pub(super) fn scored_photo(&self, blend: Blend) -> Result<ScoredPhoto<'_>> {
        let photo = self.photo.as_ref().map_err(Error::clone)?;
        Ok(ScoredPhoto { name: &self.name, photo, window: self.target.window, blend })
    }

    /// Names this view in an error.
    pub fn place(&self, error: Error) -> Error {
        error.at(format_args!("view {}", self.name))
    }
}

/// Places a dataset's camera in the field's space.
pub(crate) fn target_of(shot: &ScaledView, dataset: &Dataset, field: &Field, flags: &Settings) -> Result<Target> {
    let mut target = Target::new(shot.camera, field, dataset.llff_space(&field.loader).as_ref());
    target.trained_focal = field.trained_downscale.map(|factor| shot.full_size_focal / f64::from(factor));
    let takes_bounds = field.placement == Placement::ByDataset && !field.rays.ndc && !field.loader.is_blender;
    if let Some([near, far]) = shot.bounds.filter(|_| takes_bounds) {
        target.bounds = [flags.near.unwrap_or(near as f32), flags.far.unwrap_or(far as f32)];
    }
    field.settings.check_bounds(target.bounds).map(|()| target)
}

pub(crate) fn scene_views(
    dataset: &Dataset,
    views: &[&View],
    field: &Field,
    flags: &Settings,
    selection: &Selection,
) -> Result<Vec<SceneView>> {
    let all = dataset.split(selection.split).unwrap_or_default();
    let indices: HashMap<&String, usize> = all.iter().enumerate().map(|(index, view)| (&view.name, index)).collect();
    let prepare = |view: &View| {
        let shot = view.scaled(selection.factor())?;
        let target = target_of(&shot, dataset, field, flags).and_then(|target| selection.frame(target));
        let target = target.map_err(|error| error.at(format_args!("view {}", shot.name)))?;
        let photo = shot.photo.map(|photo| selection.with_mask(photo, view)).transpose()?;
        let photo = match photo {
            Some(photo) if photo.is_masked_out(target.window)? => {
                Err(empty_mask(&photo).at(format_args!("view {}", shot.name)))
            }
            photo => photo.ok_or_else(|| view.why_no_photo()),
        };
        let (index, trained_on) = (indices[&view.name], dataset.was_trained_on(view));
        Ok(SceneView { name: shot.name, index, target, photo, trained_on })
    };
    views.iter().copied().map(prepare).collect::<Result<_>>().map_err(|error| error.in_file(&dataset.path))
}

/// The reason why a photograph whose mask leaves no pixel has no score.
pub(crate) fn empty_mask(photo: &Photo) -> Error {
    let error = Error::input("its mask leaves no pixel to score", "make the mask white where pixels count");
    error.in_file(photo.mask.as_ref().unwrap_or(&photo.path))
}

#[derive(Default)]
pub(crate) struct Scene {
    pub selection: Selection,
    pub views: Vec<SceneView>,
    pub about: About,
    /// The model's training step.
    pub step: Option<u64>,
    /// There is a frame rate if the views are the frames of a path.
    pub fps: Option<f64>,
    /// The views that were left out because they have no photograph.
    pub skipped: Vec<String>,
    pub caveats: Vec<Caveat>,
    /// The dataset's photographs and the model's files, which no output may replace or lie beside.
    pub inputs: Vec<PathBuf>,
    /// What is most likely wrong if the renders are unlike their photographs. With `None`, that is not checked.
    pub mismatch_cause: Option<String>,
    pub load_seconds: f64,
}

/// Says that a scene's views are to be scored.
#[derive(Clone, Copy)]
pub(crate) struct Scored {
    pub scoring: Scoring,
    /// Whether a view without a photograph is an error, and not just left out.
    pub is_strict: bool,
}

impl Scene {
    /// Without `data`, the model must name a dataset that exists.
    pub fn open(
        model: &Path,
        data: Option<&Path>,
        flags: &Settings,
        selection: Selection,
        scored: Option<Scored>,
    ) -> Result<(LoadedModel, Self)> {
        let started = Instant::now();
        let (mut trained, dataset) = LoadedModel::with_dataset(model, data, flags)?;
        let cause = "no data is named, and the model names no dataset that exists";
        let dataset = dataset.ok_or_else(|| Error::usage(cause, "give `data`").about([Setting::Data]))?;
        let scene = Self::new(&mut trained, &dataset, selection, scored)?;
        Ok((trained, Self { load_seconds: started.elapsed().as_secs_f64(), ..scene }))
    }

    /// If the views are `scored`, the model loses a crop box that was set in a viewer.
    pub fn new(
        trained: &mut LoadedModel,
        dataset: &Dataset,
        selection: Selection,
        scored: Option<Scored>,
    ) -> Result<Self> {
        let selection = selection.on(Some(dataset));
        let chosen = selection.views(dataset)?;
        let mut views = scene_views(dataset, &chosen, &trained.field, &trained.flags, &selection)?;
        let trained_views = trained.checkpoint.model.provenance.iter().flat_map(|provenance| &provenance.views);
        let poses: HashSet<&String> = trained_views.map(|view| &view.pose).collect();
        for view in &mut views {
            let pose = &view.target.camera.world_from_camera;
            let is_stored = trained.checkpoint.model.cameras.iter().any(|camera| camera.is_at(pose));
            view.trained_on |= is_stored || poses.contains(&TrainedView::pose_of(pose));
        }
        let mismatch_cause = Some(mismatch_cause(dataset, &trained.field, &views));
        let caveats = [trained.caveats(), dataset.caveats()].concat();
        let source = Self::from_files(Some(&trained.checkpoint), Some(dataset));
        let mut scene = Self { selection, views, step: trained.checkpoint.step, caveats, mismatch_cause, ..source };
        if let Some(Scored { scoring, is_strict }) = scored {
            dataset.followed.as_ref().and_then(|followed| followed.unknown_split.clone()).map_or(Ok(()), Err)?;
            let render_box = chosen.first().and_then(|view| view.render_box);
            let crop = trained.checkpoint.model.sampler.crop_for_scoring(render_box);
            trained.crop_to(crop.map_err(|error| error.in_file(&dataset.path))?)?;
            scene.keep_scorable(is_strict)?;
            scene.check_protocol(trained, scoring, &chosen);
        }
        Ok(scene)
    }

    /// Makes a scene without views, which is about this model and this dataset.
    pub(super) fn from_files(checkpoint: Option<&Checkpoint>, dataset: Option<&Dataset>) -> Self {
        let (model, family) = checkpoint.map_or((&[][..], ""), |it| (&it.files, &it.model.family));
        let photos = dataset.into_iter().flat_map(|dataset| &dataset.views).filter_map(View::image_path);
        let inputs = photos.map(Path::to_owned).chain(model.iter().cloned()).collect();
        let about = About::of(model.first().map(AsRef::as_ref), dataset.map(|dataset| &*dataset.path), family);
        Self { about, inputs, ..Self::default() }
    }

    /// Takes out the views without a photograph. That is an error if `strict`, or if none is left.
    fn keep_scorable(&mut self, strict: bool) -> Result<()> {
        let missing: Vec<_> = self.views.extract_if(.., |view| view.photo.is_err()).collect();
        for view in missing {
            match view.photo {
                Err(error) if strict || self.views.is_empty() => return Err(error),
                _ => self.skipped.push(view.name),
            }
        }
        if !self.skipped.is_empty() {
            let or_masks = if self.selection.masked { " or their masks are empty" } else { "" };
            log::warn!("not scored, because their images are missing{or_masks}: {}", self.skipped.join(", "));
        }
        Ok(())
    }

    /// Adds a caveat for each way in which the scoring differs from the model's training or from the protocol.
    fn check_protocol(&mut self, trained: &LoadedModel, scoring: Scoring, chosen: &[&View]) {
        let settings = &trained.field.settings;
        if scoring.background().is_some_and(|own| own != settings.background) {
            let text = format!("the background is not that of the {scoring} protocol");
            self.caveats.push(Caveat::implied(text).logged());
        }
        let (model, flags) = (&trained.checkpoint.model, &trained.flags);
        let (stated, scored_on) = (model.stated.background, settings.background);
        let trained_on = stated.or(model.defaults(settings.ndc).background).unwrap_or(scored_on);
        if !model.background.suits_any && trained_on != scored_on && stated.or(flags.background).is_some() {
            let how = if stated.is_some() { "was" } else { "was most likely" };
            let text =
                format!("the model {how} trained on the background {trained_on:?}, and is scored on {scored_on:?}");
            self.caveats.push(Caveat::implied(text).logged());
        }
        self.caveats.extend(self.selection.unused_masks(chosen).as_ref().map(Caveat::of));
        if let (Some((setting, factor @ 2..)), None) = (&model.loader.reduced_by, self.selection.downscale) {
            let cause = format!("the model was trained with {setting}, and is scored at full size");
            let remedy = format!("use `downscale={factor}` to score it at the size that it was trained at");
            self.caveats.push(Caveat::of(&Error::usage(cause, remedy).about([Setting::Downscale])));
        }
        if let Some(remedy) = Scoring::advice_for(trained.checkpoint.format).filter(|_| scoring == Scoring::default()) {
            let advice = Error::usage(format!("the scores follow the {scoring} protocol"), remedy);
            log::info!("{}", logging::worded(&advice.about([Setting::Protocol])));
        }
        training_views(self.views.iter().filter(|view| view.trained_on).map(|view| &view.name)).map(Caveat::logged);
    }

    /// The greatest width and height to be rendered.
    pub fn frame(&self) -> [u32; 2] {
        let windows = self.views.iter().map(|view| view.target.window);
        windows.fold([1, 1], |[w, h], window| [w.max(window.width), h.max(window.height)])
    }
}

/// Names the poses' scale if the cameras look at a point that is outside the range in which the model is sampled.
fn mismatch_cause(dataset: &Dataset, field: &Field, views: &[SceneView]) -> String {
    let poses = Vec::from_iter(dataset.views.iter().map(|view| view.world_from_camera));
    let centre = rig::look_at_point(&poses, None);
    let distance = rig::median(poses.iter().map(|pose| rig::position(pose).distance(centre)));
    let is_in_own_units = field.placement == Placement::ByDataset
        && field.sampler.inner_cube().is_none()
        && dataset.forward_facing.is_none();
    match views.first().map(|view| view.target.bounds).filter(|_| is_in_own_units && !field.rays.ndc) {
        Some([near, far]) if !(near..far).contains(&(distance as f32)) => format!(
            "the cameras are about {distance:.2} from what they look at, and the model is sampled from {near} to {far}, so \
             the poses probably have another scale: give `data` the poses that it was trained on, or set `near` and `far`"
        ),
        _ => String::from(
            "the model was probably trained on another scene or on poses with another scale or other axes: check that \
             `model` and `data` belong together",
        ),
    }
}
