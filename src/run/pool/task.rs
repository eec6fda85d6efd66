//! The task that a device pool is given, and the observer that it reports progress to.

use std::path::PathBuf;

use crate::error::Result;
use crate::io::dataset::Photo;
use crate::metrics::{EstimateGoal, Scoring};
use crate::report::{Claim, Destination, Journal, OutputImage, Reporting, Shard, Video, ViewReport};
use crate::run::scene::{Scene, SceneView};
use crate::train::LossSums;

/// What to do with each view, besides rendering it.
#[derive(Clone, Copy)]
pub(crate) struct Task<'a> {
    pub destination: &'a Destination,
    /// The claim on the folder that holds the destination. Without one, nothing is written.
    pub claim: Option<&'a Claim>,
    /// With `None`, the views are rendered but not scored.
    pub scoring: Option<Scoring>,
    /// With a goal, only the PSNR is scored, from a sample of the pixels.
    pub estimate: Option<EstimateGoal>,
    /// Whether to keep the views that an earlier run finished.
    pub resume: bool,
    pub shard: Option<Shard>,
    /// The range that all depth pictures span. With `None`, each view uses its own.
    pub depth_range: Option<[f32; 2]>,
    /// The views that the journal already has are skipped, and each finished view is added to it.
    pub journal: Option<&'a Journal<'a>>,
    pub reporting: &'a Reporting,
    pub videos: &'a [Video],
    /// With `None`, the first view is not checked against its photograph.
    pub fit_check: Option<FitCheck<'a>>,
    pub observer: &'a dyn Observer,
}

/// What the check of a view against its photograph needs to know of the scene.
#[derive(Clone, Copy)]
pub(crate) struct FitCheck<'a> {
    /// What to suggest if the two are unlike.
    pub likely_cause: &'a str,
    /// The downscale for which the rays are in register. It is `None` for rays through pixel centres, which always are.
    pub registered_at: Option<u32>,
}

impl<'a> Task<'a> {
    pub fn new(destination: &'a Destination, scoring: Option<Scoring>) -> Self {
        Self {
            destination,
            claim: None,
            scoring,
            estimate: None,
            resume: false,
            shard: None,
            depth_range: None,
            journal: None,
            reporting: Reporting::PLAIN,
            videos: &[],
            fit_check: None,
            observer: &(),
        }
    }

    pub fn observed_by(self, observer: &'a dyn Observer) -> Self {
        Self { observer, ..self }
    }

    pub fn own_views<'v>(&self, views: &'v [SceneView]) -> impl Iterator<Item = &'v SceneView> + use<'v> {
        self.shard.unwrap_or(Shard::WHOLE).positions(views.len()).map(|position| &views[position])
    }

    /// Refuses, before any work, whatever is in the way of the files of the scene's views.
    pub fn plan(&self, claim: &Claim, scene: &Scene) -> Result<()> {
        let views = self.own_views(&scene.views).map(|view| (&*view.name, view.index));
        let files = self.destination.planned(views, scene.trained.checkpoint.step.unwrap_or(0));
        let videos = self.videos.iter().flat_map(|video| video.paths(self.destination));
        let photos = scene.views.iter().flat_map(|view| &view.photo).flat_map(Photo::files);
        claim.plan(
            self.destination,
            files.into_iter().chain(videos),
            photos.chain(scene.inputs.iter().map(PathBuf::as_path)),
        )
    }

    pub fn write(&self, view: &ViewReport, image: &OutputImage) -> Result<()> {
        self.claim.map_or(Ok(()), |claim| self.destination.write(claim, view, image))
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
    /// This is called with the score so far, if it is not yet good enough.
    fn round_done(&self, _score: &str) {}
    /// `progress` runs from 0 to 1, and a resumed run starts part of the way.
    fn begin_training(&self, _progress: f64) {}
    fn step_done(&self, _step: u32, _progress: f64, _recent: &LossSums) {}
}

impl Observer for () {}
