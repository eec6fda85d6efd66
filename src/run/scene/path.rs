//! A scene whose views are the frames of a camera path.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::{CameraSource, KnownCameras, LoadedModel, Scene, SceneView, Selection, scene_views};
use crate::camera::path::{self, Keyframe, Spline};
use crate::camera::{Orbit, OrbitOptions};
use crate::error::{Error, Result, Setting};
use crate::io::dataset::{CameraPath, Split, Volume};
use crate::io::text;
use crate::model::Settings;
use crate::render::Target;

const DEFAULT_FRAMES: u32 = 60;
const DEFAULT_FPS: f64 = 24.0;
/// An orbit swings its subject from side to side, for which an upright picture is narrow. So it sees this many times as wide.
const UPRIGHT_WIDENING: f64 = 1.2;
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
    pub orbit: OrbitOptions,
    /// The vertical field of view in radians, which takes the place of the path's own.
    pub field_of_view: Option<f64>,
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
        let known = KnownCameras::of(&trained, dataset.as_ref(), selection.factor())?;
        let selected: Vec<Target> = match (&dataset, &request.route) {
            (Some(dataset), _) => {
                let views = scene_views(dataset, &uncut.views(dataset)?, field, flags, &uncut)?;
                views.into_iter().map(|view| view.target).collect()
            }
            (None, PathKind::Interpolate) if known.source == CameraSource::Density => {
                return Err(Error::usage("this path needs a dataset", "give `data`").about([Setting::Data]));
            }
            (None, _) => {
                let all = Selection { split: Split::Train, ..uncut };
                all.choose(known.targets.iter().collect(), |_| None)?.into_iter().cloned().collect()
            }
        };

        let (mut size, mut fps) = ([selected[0].camera.width, selected[0].camera.height], request.fps);
        let (n_frames, poses, even) =
            (request.n_frames.unwrap_or(DEFAULT_FRAMES), known.poses(), Spline::Even(known.orbit.radius));
        let frames = match &request.route {
            PathKind::Orbit => {
                let half_height = 0.5 * f64::from(size[1]) / selected[0].camera.focal.x;
                let field_of_view = (size[1] > size[0]).then(|| 2.0 * (UPRIGHT_WIDENING * half_height).atan());
                let frames = Orbit::of(&poses, known.depth, &request.orbit).frames(n_frames);
                frames.into_iter().map(|frame| Keyframe { field_of_view, ..frame }).collect()
            }
            PathKind::Spiral => {
                let space = dataset.as_ref().and_then(|dataset| dataset.forward_facing);
                path::spiral(&poses, space.map(|space| space.spiral_depth()).or(known.depth), &request.orbit, n_frames)
            }
            PathKind::Interpolate => {
                let keys = Vec::from_iter(selected.iter().map(|it| Keyframe::from(it.camera.world_from_camera)));
                even.frames(&keys, false, n_frames)
            }
            PathKind::File(file) => {
                let read = CameraPath::read(file, dataset.as_ref(), path_space, Volume::of_model(field.placement))?;
                let (CameraPath::Frames { size: own_size, .. } | CameraPath::Keyframes { size: own_size, .. }) = read;
                size = own_size.map_or(size, |size| size.map(|side| (side / path_downscale).max(1)));
                match read {
                    CameraPath::Frames { frames, fps: own_fps, .. } => {
                        fps = fps.or(own_fps);
                        request.n_frames.map(|count| Spline::CatmullRom.frames(&frames, false, count)).unwrap_or(frames)
                    }
                    CameraPath::Keyframes { keys, passes_through, is_loop, seconds, .. } => {
                        let by_time =
                            seconds.map(|seconds| ((seconds * fps.unwrap_or(DEFAULT_FPS)) as u32).clamp(1, MAX_FRAMES));
                        let of_file = if passes_through && keys.len() == 1 { Some(1) } else { by_time };
                        let spline = if passes_through { even } else { Spline::Basis };
                        spline.frames(&keys, is_loop, request.n_frames.or(of_file).unwrap_or(n_frames))
                    }
                }
            }
        };

        let view = |(index, frame): (usize, Keyframe)| {
            let frame = Keyframe { field_of_view: request.field_of_view.or(frame.field_of_view), ..frame };
            let target = selection.frame(known.frame(&trained, &selected[0], &frame, size))?;
            let photo = Err(Error::usage("a frame of a path has no photograph", "render it without scoring it"));
            Ok(SceneView { name: format!("{index:04}"), index, target, photo, trained_on: false })
        };
        let views = frames.into_iter().enumerate().map(view).collect::<Result<_>>()?;
        let (fps, step) = (Some(fps.unwrap_or(DEFAULT_FPS).clamp(0.01, 1000.0)), trained.checkpoint.step);
        let (caveats, load_seconds) = (trained.caveats(), started.elapsed().as_secs_f64());
        let source = Self::from_files(Some(&trained.checkpoint), dataset.as_ref());
        Ok((trained, Self { selection, views, step, fps, caveats, load_seconds, ..source }))
    }
}
