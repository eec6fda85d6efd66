//! The cameras from which a model is known to look right. Paths, meshes and the viewer all start from them.

use glam::DMat4;

use super::{LoadedModel, Selection, search, target_of};
use crate::camera::path::Keyframe;
use crate::camera::{Camera, Orbit, OrbitOptions, rig};
use crate::error::Result;
use crate::io::dataset::{Dataset, Split, View};
use crate::model::{Placement, TrainingCamera, Warp};
use crate::render::Target;

/// A camera may be this share of its distance nearer or farther than the known ones before near and far follow it.
const DEPTH_SLACK: f64 = 0.1;
/// How far the scene is in NDC's space, where LLFF puts the nearest point at 1.33.
const NDC_DEPTH: f64 = 2.7;

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub(crate) enum CameraSource {
    #[strum(to_string = "the dataset's")]
    Dataset,
    #[strum(to_string = "stored in the model")]
    Model,
    #[strum(to_string = "found from the density")]
    Density,
}

pub(crate) struct KnownCameras {
    pub source: CameraSource,
    /// There is at least one.
    pub targets: Vec<Target>,
    pub orbit: Orbit,
    /// How far ahead the scene is, if the cameras all face one way.
    pub depth: Option<f64>,
    /// The least and the greatest depth of the orbit's centre, if near and far are to follow a camera beyond them.
    usual_depths: Option<[f64; 2]>,
}

impl KnownCameras {
    /// Takes the dataset's cameras from all its splits, or else those that the model has stored, or else looks for some.
    pub fn of(trained: &LoadedModel, dataset: Option<&Dataset>, downscale: u32) -> Result<Self> {
        let (field, stored) = (&trained.field, &trained.checkpoint.model.cameras);
        let reduced = |camera: Camera| {
            Target::new(camera.resized([camera.width, camera.height].map(|it| (it / downscale).max(1))), field, None)
        };
        let (source, targets) = match dataset {
            Some(dataset) => (CameraSource::Dataset, usable_targets(trained, dataset, &dataset.views, downscale)?),
            None if stored.is_empty() => {
                (CameraSource::Density, search::cameras(field)?.into_iter().map(reduced).collect())
            }
            None => (CameraSource::Model, stored.iter().map(TrainingCamera::camera).map(reduced).collect()),
        };
        let depth = dataset.and_then(|it| it.forward_facing).map(|space| space.middle_depth());
        let depth = depth.or((field.rays.ndc && dataset.is_none()).then_some(NDC_DEPTH));
        let poses = poses_of(&targets);
        let orbit = Orbit::of(&poses, depth, &OrbitOptions::default());
        // A NeRF is sampled only between near and far, which were chosen for the cameras that it was trained with.
        let follows = field.placement == Placement::ByDataset
            && field.warp == Warp::None
            && !field.rays.ndc
            && trained.flags.near.or(trained.flags.far).is_none();
        let depth_at = |share: f64| rig::quantile(poses.iter().map(|pose| depth_of(&orbit, pose)), share);
        let usual_depths = follows.then(|| [depth_at(0.0), depth_at(1.0)]);
        Ok(Self { source, targets, orbit, depth, usual_depths })
    }

    pub fn poses(&self) -> Vec<DMat4> {
        poses_of(&self.targets)
    }

    /// The camera that is most like the first frame of the orbit. It is a real one, so nothing stands in its way.
    pub fn first(&self) -> &Target {
        let start = self.orbit.frames(1)[0].world_from_camera;
        let gap = |target: &Target| {
            let pose = &target.camera.world_from_camera;
            let turn = rig::forward(pose).distance(rig::forward(&start));
            rig::position(pose).distance(rig::position(&start)) + self.orbit.radius * turn
        };
        self.targets.iter().min_by(|a, b| gap(a).total_cmp(&gap(b))).unwrap_or(&self.targets[0])
    }

    /// Targets a frame of a path or of the viewer. It has the focal length of `like`, unless it has a field of view.
    pub fn frame(&self, trained: &LoadedModel, like: &Target, keyframe: &Keyframe, size: [u32; 2]) -> Target {
        let Keyframe { world_from_camera: pose, field_of_view } = keyframe;
        let focal = field_of_view.map_or(like.camera.focal.x, |angle| 0.5 * f64::from(size[1]) / (0.5 * angle).tan());
        // Paths are made in NeRF's convention, and a target takes its pose in the model's.
        let mut target = like.through(Camera::pinhole(size, focal, *pose * trained.field.rays.flips()));
        if let Some([least, most]) = self.usual_depths {
            let (depth, slack) = (depth_of(&self.orbit, pose), DEPTH_SLACK * self.orbit.radius);
            target.shift_bounds(depth - depth.clamp(least - slack, most + slack));
        }
        target
    }
}

fn poses_of(targets: &[Target]) -> Vec<DMat4> {
    targets.iter().map(|target| target.camera.world_from_camera).collect()
}

fn depth_of(orbit: &Orbit, pose: &DMat4) -> f64 {
    (orbit.centre - rig::position(pose)).dot(rig::forward(pose))
}

/// A view whose image is missing may have no size. It is left out, unless all are like that.
fn usable_targets<'a>(
    trained: &LoadedModel,
    dataset: &Dataset,
    views: impl IntoIterator<Item = &'a View>,
    downscale: u32,
) -> Result<Vec<Target>> {
    let target = |view: &View| target_of(&view.scaled(downscale)?, dataset, &trained.field, &trained.flags);
    let (targets, errors): (Vec<_>, Vec<_>) = views.into_iter().map(target).partition(Result::is_ok);
    let targets = if targets.is_empty() { errors } else { targets };
    targets.into_iter().collect::<Result<_>>().map_err(|error| error.in_file(&dataset.path))
}

/// The dataset's training cameras, moved to where they belong when the model is opened without that dataset.
pub(crate) fn cameras_to_store(trained: &LoadedModel, dataset: &Dataset) -> Vec<TrainingCamera> {
    let (views, downscale) = (dataset.split(Split::Train), Selection::default().on(Some(dataset)).factor());
    let targets = views.and_then(|views| usable_targets(trained, dataset, views, downscale)).unwrap_or_default();
    let alone =
        |target: &Target| Target::placed(target.camera, &trained.field, trained.checkpoint.model.placement, None);
    TrainingCamera::of_all(targets.iter().map(|target| target.camera_for(&alone(target))).collect())
}
