//! What is to be done with a scene's views, and the observer that is told of the progress.

use std::path::PathBuf;

use super::outputs::filter_for;
use crate::backend::{Filter, Kernel};
use crate::error::Result;
use crate::io::dataset::Photo;
use crate::metrics::{EstimateGoal, Scoring};
use crate::report::{Destination, OutputImage, OutputLock, Reporting, Shard, TrainingReport, Video, ViewReport};
use crate::run::pool::RenderSpec;
use crate::run::scene::{Scene, SceneView};
use crate::train::LossSums;

#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub destination: &'a Destination,
    /// The lock on the folder that holds the destination. Without one, nothing is written.
    pub lock: Option<&'a OutputLock>,
    /// With `None`, the views are rendered but not scored.
    pub scoring: Option<Scoring>,
    pub reporting: &'a Reporting,
    /// With a goal, only the PSNR is scored, from a sample of the pixels.
    pub estimate: Option<EstimateGoal>,
    /// Whether to keep the views that an earlier run finished.
    pub resume: bool,
    pub shard: Option<Shard>,
    /// The videos that the caller will make of the frames.
    pub videos: &'a [Video],
    /// The training so far, if this is its validation.
    pub training: Option<&'a TrainingReport>,
}

impl<'a> Task<'a> {
    /// Makes a task that scores every view by the default protocol.
    pub fn new(destination: &'a Destination, lock: Option<&'a OutputLock>, reporting: &'a Reporting) -> Self {
        let (scoring, videos) = (Some(Scoring::default()), &[]);
        Self {
            destination,
            lock,
            scoring,
            reporting,
            estimate: None,
            resume: false,
            shard: None,
            videos,
            training: None,
        }
    }

    pub fn own_views<'s>(&self, scene: &'s Scene) -> impl Iterator<Item = &'s SceneView> + use<'s> {
        self.shard.unwrap_or(Shard::WHOLE).positions(scene.views.len()).map(|position| &scene.views[position])
    }

    /// The filters that the outputs and the scores need.
    pub fn filters(&self) -> Vec<Filter> {
        let of_scores = self.scoring.filter(|_| self.estimate.is_none()).map(|_| Filter::Ssim);
        self.destination.wanted().into_iter().filter_map(filter_for).chain(of_scores).collect()
    }

    /// Refuses, before any work, a baseline that was scored in another way, and whatever is in the way of the files.
    pub fn check(&self, scene: &Scene, spec: &RenderSpec, kernel: Kernel) -> Result<()> {
        // A shard has no views if there are more shards than views.
        let is_empty_shard = !scene.views.is_empty() && self.own_views(scene).next().is_none();
        if let Some(baseline) = self.reporting.gates.baseline.as_ref().filter(|_| !is_empty_shard) {
            let blend = self.scoring.unwrap_or_default().blend_for(&spec.field);
            let truths = self.own_views(scene).flat_map(|view| view.scored_photo(blend));
            baseline.check(&self.identity(scene, spec, &[kernel], None).protocol, truths)?;
        }
        self.plan_files(scene)
    }

    pub fn plan_files(&self, scene: &Scene) -> Result<()> {
        let Some(lock) = self.lock else { return Ok(()) };
        let views = self.own_views(scene).map(|view| (&*view.name, view.index));
        let mut files = self.destination.planned(views, scene.step.unwrap_or(0));
        files.extend(self.videos.iter().flat_map(|video| video.paths(self.destination)));
        let photos = scene.views.iter().flat_map(|view| &view.photo).flat_map(Photo::files);
        lock.plan(self.destination, files, photos.chain(scene.inputs.iter().map(PathBuf::as_path)))
    }

    pub fn write(&self, view: &ViewReport, image: &OutputImage) -> Result<()> {
        self.lock.map_or(Ok(()), |lock| self.destination.write(lock, view, image))
    }
}

pub(crate) trait Observer: Sync {
    /// This is called once start-up is over. `unit` names what is counted.
    fn begin(&self, _n_views: usize, _n_units: u64, _unit: &'static str) {}
    fn advance(&self, _n_units: usize) {}
    /// This is called once the view's files are on disk.
    fn view_done(&self, _view: &ViewReport) {}
    /// An estimate calls this in place of `begin`, for each round. It renders at most `n_rays` in the round.
    fn begin_round(&self, _index: u32, _n_rays: u64) {}
    /// `progress` runs from 0 to 1, and a resumed run starts part of the way.
    fn begin_training(&self, _progress: f64) {}
    fn step_done(&self, _step: u32, _progress: f64, _recent: &LossSums) {}
    /// Work that goes through named stages calls only this, with how much of the stage is done.
    fn reach(&self, _stage: &'static str, _done: u64, _total: u64) {}
}

impl Observer for () {}
