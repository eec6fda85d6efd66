//! One model on its device, and what each of the page's requests does with it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ViewOptions;
use super::refinement::{Refinement, Speeds, Stage};
use super::shot::{ListedView, MAX_SIDE, Shot, Shots};
use crate::backend::Filter;
use crate::backend::device::{Device, Recoverable};
use crate::error::{Error, Result};
use crate::interrupt::Interrupt;
use crate::io::dataset::Dataset;
use crate::io::images::{Rows, Storage, encode_png};
use crate::memory::Bytes;
use crate::metrics::{DepthRange, Scores, Scoring, Tiler};
use crate::render::{RenderOptions, Sampling, Target, ViewRenderer};
use crate::report::{Output, ViewReport};
use crate::run::evaluate::OutputSources;
use crate::run::pool::{Pool, RenderSpec};
use crate::run::scene::{LoadedModel, Scene};
use crate::run::score::{ScoredPhoto, Scorer, Truth};

/// The pictures of this many tabs are kept, each for this long after its last request.
const MAX_TABS: usize = 8;
const TAB_LIFE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Layer {
    Rgb,
    Depth,
    Normals,
    DensityNormals,
    Opacity,
}

#[derive(Deserialize)]
pub(super) struct PictureRequest {
    tab: u32,
    shot: Shot,
    layer: Layer,
    /// The id of the picture that the tab shows, if it is of this shot and this layer.
    shown: Option<String>,
}

#[derive(Default, Serialize)]
pub(super) struct PictureFacts {
    id: String,
    is_final: bool,
    progress: Option<f64>,
    depth_range: Option<[f32; 2]>,
    /// Only the final picture of a view with a photograph has these.
    scores: Option<Scores>,
}

struct Tab {
    id: u32,
    last_request: Instant,
    refinement: Refinement,
}

pub(super) struct Session {
    trained: LoadedModel,
    shots: Shots,
    device: Recoverable<RenderSpec>,
    revision: u64,
    /// What the page is told about the model and its cameras.
    pub description: Value,
    /// The tab that asked last is last.
    tabs: Vec<Tab>,
    speeds: Speeds,
}

impl Session {
    /// The plan has room for the previews' occupancy grid, unless the budget is too small for it.
    pub fn spec(trained: &LoadedModel, options: &ViewOptions, device: &Device) -> Result<RenderSpec> {
        let spec = |with_previews: bool| {
            let spec = trained.spec(RenderOptions { with_previews, ..options.render.clone() }, [MAX_SIDE; 2]);
            spec.fits_any(std::slice::from_ref(device)).map(|_| RenderSpec { filters: vec![Filter::Normals], ..spec })
        };
        spec(true).or_else(|_| spec(false))
    }

    /// `tell` is given the name of each step.
    pub fn start(
        (trained, dataset): (LoadedModel, Option<&Dataset>),
        options: &ViewOptions,
        device: &Device,
        revision: u64,
        tell: &dyn Fn(&str),
    ) -> Result<Self> {
        tell("choosing the first view");
        let shots = Shots::new(&trained, dataset, options.downscale)?;
        tell("starting the device");
        let spec = Self::spec(&trained, options, device)?;
        let device = Pool::start(std::slice::from_ref(device), &spec)?.workers.remove(0).device;
        let (description, tabs, speeds) = (Value::Null, Vec::new(), Speeds::default());
        let mut session = Self { trained, shots, device, revision, description, tabs, speeds };
        tell("finding the empty space, for previews");
        with_device(&mut session.device, &Interrupt::default(), |_, _| Ok(()))?;
        session.description = session.describe(dataset, options);
        Ok(session)
    }

    fn describe(&self, dataset: Option<&Dataset>, options: &ViewOptions) -> Value {
        let (checkpoint, known) = (&self.trained.checkpoint, &self.shots.known);
        let about = Scene::from_files(Some(checkpoint), dataset).about;
        let step = checkpoint.step.map(|step| format!(", step {step}")).unwrap_or_default();
        let workspace = &self.device.workspace;
        let mut facts = vec![
            ["model".into(), format!("{}{step}", checkpoint.model.family)],
            ["cameras".into(), known.source.to_string()],
            ["sampling".into(), options.render.sampling.to_string()],
            ["device".into(), self.device.recovery.device.info().name],
            ["memory".into(), format!("{} of {}", Bytes(workspace.plan.total_bytes()), Bytes(workspace.budget.bytes))],
        ];
        facts.extend(self.trained.caveats().iter().map(|caveat| ["warning".into(), caveat.to_string()]));
        json!({
            "revision": self.revision,
            "title": about.title(),
            "facts": facts,
            "commands": options.commands,
            "centre": known.orbit.centre.to_array(),
            "up": known.orbit.up.to_array(),
            "distance": known.orbit.radius.max(1e-6),
            "first": ListedView::bare(String::new(), known.first()).framing(),
            "views": Vec::from_iter(self.shots.views.iter().map(ListedView::framing)),
        })
    }

    /// Works on the tab's picture, unless it has yet to see the latest. The PNG is empty if there is no new one.
    pub fn picture(&mut self, request: &PictureRequest, cancel: &Interrupt) -> Result<(PictureFacts, Vec<u8>)> {
        let index = self.tab_for(request)?;
        let truth = |session: &Self| match request.shot {
            Shot::View(index) => session.truth(index),
            Shot::Free { .. } => Ok(None),
        };
        let id_of = |stage: &Stage| format!("{}.{}", self.revision, stage.number);
        let (refinement, speeds) = (&mut self.tabs[index].refinement, &mut self.speeds);
        if refinement.latest.as_ref().is_none_or(|stage| Some(id_of(stage)) == request.shown) {
            with_device(&mut self.device, cancel, |renderer, _| refinement.advance(renderer, speeds))?;
        }
        let refinement = &self.tabs[index].refinement;
        let mut facts = PictureFacts { progress: refinement.progress(), ..PictureFacts::default() };
        let Some(stage) = refinement.latest.as_ref().filter(|stage| Some(id_of(stage)) != request.shown) else {
            return Ok((facts, Vec::new()));
        };
        (facts.id, facts.is_final) = (id_of(stage), stage.is_final);
        // The page reports a photograph that cannot be read when it asks for it.
        let truth = stage.is_final.then(|| truth(self).ok().flatten()).flatten();
        let png = with_device(&mut self.device, cancel, |renderer, tiler| {
            facts.scores = truth.as_ref().map(|truth| scores(renderer, tiler, stage, truth)).transpose()?.flatten();
            let (png, depth_range) = draw(renderer, tiler, stage, request.layer)?;
            facts.depth_range = depth_range;
            Ok(png)
        })?;
        Ok((facts, png))
    }

    /// Gives the index of the tab, whose refinement is begun again if it is of another picture.
    fn tab_for(&mut self, request: &PictureRequest) -> Result<usize> {
        let mut target = self.shots.target(&self.trained, &request.shot)?;
        target.with_density_normals = request.layer == Layer::DensityNormals;
        let earlier = self.tabs.extract_if(.., |tab| tab.id == request.tab).next().map(|tab| tab.refinement);
        let serves =
            |it: &Refinement| it.shot == request.shot && it.target.with_density_normals >= target.with_density_normals;
        let refinement = earlier.filter(serves).unwrap_or_else(|| Refinement::new(request.shot, target));
        self.tabs.retain(|tab| tab.last_request.elapsed() < TAB_LIFE);
        self.tabs.drain(..self.tabs.len().saturating_sub(MAX_TABS - 1));
        self.tabs.push(Tab { id: request.tab, last_request: Instant::now(), refinement });
        Ok(self.tabs.len() - 1)
    }

    fn truth(&self, index: usize) -> Result<Option<Truth>> {
        let (ListedView { name, target, photo, .. }, field) = (self.shots.view(index)?, &self.trained.field);
        let scored =
            |photo| ScoredPhoto { name, photo, window: target.window, blend: Scoring::default().blend_for(field) };
        photo.as_ref().map(|photo| scored(photo).load()).transpose()
    }

    /// The photograph as it is scored, as a PNG.
    pub fn photograph(&self, index: usize) -> Result<Vec<u8>> {
        let truth = self.truth(index)?.ok_or_else(|| Error::usage("this view has no photograph", "choose another"))?;
        png(&*truth.image.rgb)
    }

    pub fn measure<T>(
        &mut self,
        shot: &Shot,
        cancel: &Interrupt,
        measure: impl Fn(&mut ViewRenderer, Target) -> Result<T>,
    ) -> Result<T> {
        let target = self.shots.target(&self.trained, shot)?;
        with_device(&mut self.device, cancel, |renderer, _| measure(renderer, target.clone()))
    }
}

/// Runs `work`, which `cancel` can end. A device that has been opened again after a fault first gets its occupancy grid.
fn with_device<T>(
    device: &mut Recoverable<RenderSpec>,
    cancel: &Interrupt,
    mut work: impl FnMut(&mut ViewRenderer, &mut Tiler) -> Result<T>,
) -> Result<T> {
    let RenderSpec { stored_grid, options: RenderOptions { with_previews, use_cache, sampling, .. }, .. } =
        device.spec.clone();
    device.attempt(|(renderer, tiler)| {
        if with_previews && sampling != Sampling::Fast && renderer.grid.is_none() {
            renderer.interrupt = Interrupt::default();
            renderer.load_grid(stored_grid.as_deref(), use_cache)?;
        }
        renderer.interrupt = cancel.clone();
        work(renderer, tiler)
    })
}

/// Gives a layer's PNG, and for depth the range of its colours.
fn draw(
    renderer: &ViewRenderer,
    tiler: &mut Tiler,
    stage: &Stage,
    layer: Layer,
) -> Result<(Vec<u8>, Option<[f32; 2]>)> {
    let (frame, target, background) = (stage.frame.clone(), &stage.target, renderer.field.background());
    let sources =
        OutputSources { frame, target, background, depth_range: DepthRange::WithoutHaze, storage: Storage::Memory };
    let output = match layer {
        Layer::Rgb => Output::Rgb,
        Layer::Depth => Output::Depth,
        Layer::Normals => Output::Normals,
        Layer::DensityNormals => Output::DensityNormals,
        Layer::Opacity => Output::Opacity,
    };
    let picture = sources.image(tiler, output)?.map(|image| png(&*image.picture.unwrap_or(image.values)));
    let depth_range = (layer == Layer::Depth).then(|| sources.depth_ends()).transpose()?.flatten();
    Ok((picture.transpose()?.unwrap_or_default(), depth_range))
}

fn scores(renderer: &ViewRenderer, tiler: &mut Tiler, stage: &Stage, truth: &Truth) -> Result<Option<Scores>> {
    let (rules, wanted) = (renderer.field.loader.eval, &BTreeSet::new());
    let mut report = ViewReport::new("the view", 0, stage.target.window);
    let scorer = Scorer { scoring: Scoring::default(), rules, wanted, storage: Storage::Memory };
    scorer.score(tiler, &mut report, &*stage.frame.rgb, truth, &|_| ()).map(|_| report.scores)
}

fn png(image: &dyn Rows) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encode_png(&mut bytes, image).map_err(|error| Error::write("the picture".as_ref(), &error)).map(|()| bytes)
}
