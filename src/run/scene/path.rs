//! A scene whose views are the frames of a camera path.

use std::f64::consts::TAU;
use std::path::{Path, PathBuf};
use std::time::Instant;

use glam::DMat4;

use super::{LoadedModel, Scene, SceneView, Selection, scene_views};
use crate::camera::Camera;
use crate::camera::path::{self, Keyframe, Spline};
use crate::error::{Error, Result, Setting};
use crate::io::dataset::{CameraPath, Split, Volume};
use crate::io::text;
use crate::model::{Settings, TrainingCamera};
use crate::render::Target;

const DEFAULT_FRAMES: u32 = 60;
const DEFAULT_FPS: f64 = 24.0;
/// Without a dataset, frames have the size of NeRF's synthetic scenes.
const DEFAULT_SIDE: u32 = 800;
pub(crate) const MAX_FRAMES: u32 = 100_000;

#[derive(Clone, Debug)]
pub(crate) enum PathKind {
    Orbit,
    Spiral,
    /// A spline through the selected views.
    Interpolate,
    File(PathBuf),
}

impl From<std::ffi::OsString> for PathKind {
    fn from(word: std::ffi::OsString) -> Self {
        match word.to_str() {
            Some("orbit") => Self::Orbit,
            Some("spiral") => Self::Spiral,
            Some("interpolate") => Self::Interpolate,
            _ => Self::File(word.into()),
        }
    }
}

impl PathKind {
    fn refuse_misspelling(&self) -> Result<()> {
        let Self::File(path) = self else { return Ok(()) };
        let word = path.file_name().filter(|_| !path.exists() && path.extension().is_none());
        let Some(word) = word.map(|word| word.to_string_lossy()) else { return Ok(()) };
        let remedy =
            text::suggest(&word, ["orbit", "spiral", "interpolate"], "give orbit, spiral, interpolate or a file");
        Err(Error::input("it is neither a kind of camera path nor a file", remedy).in_file(path))
    }
}

pub(crate) struct PathRequest {
    pub route: PathKind,
    pub n_frames: Option<u32>,
    pub fps: Option<f64>,
}

impl Scene {
    /// The frames take their size and field of view from the first selected view, unless the path has its own.
    pub fn along(
        request: &PathRequest,
        model: &Path,
        data: Option<&Path>,
        flags: &Settings,
        selection: Selection,
    ) -> Result<(LoadedModel, Self)> {
        let started = Instant::now();
        request.route.refuse_misspelling()?;
        let (trained, dataset) = LoadedModel::with_dataset(model, data, flags)?;
        // A path's own size does not depend on the size of the images that the model was trained on.
        let path_downscale = selection.factor();
        let selection = selection.on(dataset.as_ref());
        // nerfstudio's viewer exports its paths in the model's space.
        let rules = trained.checkpoint.model.dataset.as_ref();
        let path_space = rules.filter(|rules| rules.multinerf.is_none()).map(|_| trained.field.placement);
        let (field, uncut) = (&*trained.field, Selection { size: None, crop: None, ..selection.clone() });
        let cameras = &trained.checkpoint.model.cameras;
        let (selected, poses): (Vec<Target>, Vec<DMat4>) = match (&dataset, &request.route) {
            (Some(dataset), _) => {
                let views = scene_views(dataset, &uncut.views(dataset)?, field, flags, &uncut)?;
                let poses = dataset.views.iter().map(|view| view.world_from_camera * field.rays.flips()).collect();
                (views.into_iter().map(|view| view.target).collect(), poses)
            }
            (None, _) if !cameras.is_empty() => {
                let selected = Selection { split: Split::Train, ..uncut }.choose(cameras.iter().collect(), |_| None)?;
                let target = |stored: &TrainingCamera| {
                    let size = stored.size.map(|side| (side / selection.factor()).max(1));
                    Target::new(stored.camera().resized(size), field, None)
                };
                let poses = cameras.iter().map(TrainingCamera::world_from_camera).collect();
                (selected.into_iter().map(target).collect(), poses)
            }
            (None, PathKind::Orbit | PathKind::File(_)) if !field.rays.ndc => {
                let side = (DEFAULT_SIDE / selection.factor()).max(1);
                let around = [0.0, 1.0, 2.0].map(|third| Target::overview(field, side, third * TAU / 3.0));
                (around.to_vec(), around.map(|target| target.camera.world_from_camera).to_vec())
            }
            (None, _) => return Err(Error::usage("this path needs a dataset", "give `data`").about([Setting::Data])),
        };

        let (mut size, mut fps) = ([selected[0].camera.width, selected[0].camera.height], request.fps);
        let (n_frames, space) =
            (request.n_frames.unwrap_or(DEFAULT_FRAMES), dataset.as_ref().and_then(|dataset| dataset.forward_facing));
        let frames = match &request.route {
            PathKind::Orbit => path::orbit(&poses, space.map(|space| space.middle_depth()), n_frames),
            PathKind::Spiral => path::spiral(&poses, space.map(|space| space.spiral_depth()), n_frames),
            PathKind::Interpolate => {
                let keys: Vec<Keyframe> =
                    selected.iter().map(|target| target.camera.world_from_camera.into()).collect();
                Spline::CatmullRom.frames(&keys, false, n_frames)
            }
            PathKind::File(file) => {
                match CameraPath::read(file, dataset.as_ref(), path_space, Volume::of_model(field.placement))? {
                    CameraPath::Frames { frames, size: own_size, fps: own_fps } => {
                        size = own_size.map_or(size, |size| size.map(|side| (side / path_downscale).max(1)));
                        fps = fps.or(own_fps);
                        request.n_frames.map(|count| Spline::CatmullRom.frames(&frames, false, count)).unwrap_or(frames)
                    }
                    CameraPath::Keyframes { keys, is_loop, seconds } => {
                        let by_time =
                            seconds.map(|seconds| ((seconds * fps.unwrap_or(DEFAULT_FPS)) as u32).clamp(1, MAX_FRAMES));
                        Spline::Basis.frames(&keys, is_loop, request.n_frames.or(by_time).unwrap_or(n_frames))
                    }
                }
            }
        };

        let view = |(index, Keyframe { world_from_camera, field_of_view }): (usize, Keyframe)| {
            let focal = field_of_view
                .map_or(selected[0].camera.focal.x, |angle| 0.5 * f64::from(size[1]) / (0.5 * angle).tan());
            // Paths are made in NeRF's convention, and a target takes its pose in the model's.
            let camera = Camera::pinhole(size, focal, world_from_camera * field.rays.flips());
            let target = selection.frame(selected[0].through(camera))?;
            let photo = Err(Error::usage("a frame of a path has no photograph", "render it without scoring it"));
            Ok(SceneView { name: format!("{index:04}"), index, target, photo, trained_on: false })
        };
        let views = frames.into_iter().enumerate().map(view).collect::<Result<_>>()?;
        let (fps, step) = (Some(fps.unwrap_or(DEFAULT_FPS).clamp(0.01, 1000.0)), trained.checkpoint.step);
        let (caveats, load_seconds) = (trained.caveats(), started.elapsed().as_secs_f64());
        let source = Self::from_files(&trained.checkpoint.files, dataset.as_ref());
        Ok((trained, Self { selection, views, step, fps, caveats, load_seconds, ..source }))
    }
}
