//! A model on its devices.

use std::fmt;
use std::path::Path;

use super::camera::SourceView;
use super::{Camera, Dataset, Image, Model, Options, Report};
use crate::backend::device::DeviceChoice;
use crate::error::Result;
use crate::metrics::Scoring;
use crate::render::{RenderOptions, Sampling};
use crate::report::{Destination, Output};
use crate::run;
use crate::run::pool::{DevicePool, EvaluatorSpec, Task};
use crate::run::scene::{LoadedModel, Scene};

/// Views are not known ahead, so the plan is made for one this large. It serves any size.
const FRAME: [u32; 2] = [1024, 1024];

/// Renders and scores one model. It takes its device memory at the first view, and gives it back when dropped.
///
/// ```
/// use raybatch::{Dataset, Model, Options, Renderer};
/// let mut renderer = Renderer::new(Model::open("assets/demo")?, &Options::default().memory("32MiB"))?;
/// let dataset = Dataset::open("assets/demo")?.downscale(4);
/// assert!(renderer.evaluate(&dataset)?.psnr() > 25.0);
///
/// let mut camera = dataset.cameras()?.remove(0);
/// camera.world_from_camera[2][3] += 0.2;
/// assert_eq!(renderer.render(&camera)?.rgb.size(), [100, 100]);
/// # Ok::<(), raybatch::Error>(())
/// ```
pub struct Renderer {
    trained: LoadedModel,
    choice: DeviceChoice,
    options: RenderOptions,
    scoring: Scoring,
    pool: Option<DevicePool>,
    /// The dataset that it saw last.
    home: Option<SourceView>,
}

/// One rendered view.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// Over the background, unclipped.
    pub rgb: Image<'static>,
    /// The sum of each ray's weights.
    pub opacity: Image<'static>,
    /// Along the camera's axis, in the dataset's units; 0 where opacity is 0.
    pub depth: Image<'static>,
    /// From the camera's centre to that point.
    pub distance: Image<'static>,
    /// Unit vectors in the world that face the camera; 0 where there is no depth.
    pub normals: Image<'static>,
    /// Whether every sample was taken: on request, or because fast sampling failed its audit.
    pub is_exact: bool,
}

impl Renderer {
    /// Fails now if there is no such device, or if the budget is too small for one ray.
    pub fn new(model: Model, options: &Options) -> Result<Self> {
        let (choice, scoring) = (options.devices()?, options.scoring()?);
        // Parameters from memory change at every step, and would only fill the cache.
        let options = RenderOptions { use_cache: !model.checkpoint.files.is_empty(), ..options.for_rendering()? };
        let trained = LoadedModel::new(model.checkpoint, &scoring.complete(&model.settings), None)?;
        let renderer = Self { trained, choice, options, scoring, pool: None, home: None };
        renderer.spec().fits_any(&renderer.choice.open_all()?).map(|()| renderer)
    }

    /// On one device: the first that works.
    pub fn render(&mut self, camera: &Camera) -> Result<Frame> {
        camera.origin.clone().map(|origin| self.move_to(origin)).transpose()?;
        let target = camera.target(&self.trained, self.home.as_ref()).map_err(|error| error.at(&camera.name))?;
        let (frame, normals) = self.with_pool(|pool| {
            pool.on_any(|evaluator| {
                let frame = evaluator.render(&camera.name, &target, &())?;
                evaluator.normals(&frame, &target).map(|normals| (frame, normals))
            })
        })?;
        let (distance, is_exact) = (frame.distance(&target), frame.sampling == Sampling::Exact);
        let [rgb, opacity, depth, distance, normals] =
            [frame.rgb, frame.opacity, frame.depth, distance, normals].map(Image::of);
        Ok(Frame { rgb, opacity, depth, distance, normals, is_exact })
    }

    /// Renders the dataset's views and scores them, as `raybatch eval` does. It writes nothing.
    pub fn evaluate(&mut self, dataset: &Dataset) -> Result<Report> {
        let (scene, nowhere) = (self.scene(dataset)?, Destination::new(Path::new(""), Vec::new()));
        let task = Task::new(&nowhere, Some(self.scoring));
        self.with_pool(|pool| pool.run_scene(&scene, &task, None, &())).map(Report)
    }

    /// The same, and writes into `folder` the files that `raybatch eval` does: pictures, reports and the page.
    pub fn evaluate_into(&mut self, dataset: &Dataset, folder: impl AsRef<Path>) -> Result<Report> {
        let scene = self.scene(dataset)?;
        let destination =
            Destination { shown: Output::SHOWN.into(), ..Destination::new(folder.as_ref(), vec![Output::Rgb]) };
        let task = Task::new(&destination, Some(self.scoring));
        task.prepare(&scene)?;
        self.with_pool(|pool| run::evaluate_with(pool, &scene, &task, &())).map(Report)
    }

    fn scene(&mut self, Dataset { files, selection }: &Dataset) -> Result<Scene> {
        let shot = selection.views(files)?[0].shot(selection.downscale).map_err(|error| error.in_file(&files.path))?;
        self.move_to(SourceView { shot, dataset: files.clone() })?;
        let mut scene = Scene::new(self.trained.clone(), files, selection.clone())?;
        scene.keep_scorable(self.scoring, false).map(|()| scene)
    }

    fn move_to(&mut self, home: SourceView) -> Result<()> {
        self.trained.move_to(&home.dataset).map(|()| self.home = Some(home))
    }

    fn spec(&self) -> EvaluatorSpec {
        EvaluatorSpec::new(&self.trained.field, self.trained.stored_grid(), self.options.clone(), FRAME)
    }

    /// The crew is made anew if a dataset has changed the recipe, which is compiled in, or if its devices failed.
    fn with_pool<T>(&mut self, work: impl FnOnce(&mut DevicePool) -> Result<T>) -> Result<T> {
        let held = self.pool.take().filter(|pool| pool.lead().renderer().field.settings == self.trained.field.settings);
        let mut pool = held.map_or_else(|| DevicePool::new(&self.choice.open_all()?, &self.spec()), Ok)?;
        let result = work(&mut pool);
        self.pool = Some(pool).filter(|_| !result.as_ref().is_err_and(|error| error.is_of_device()));
        result
    }
}

impl fmt::Debug for Renderer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renderer").field("device", &self.choice).finish_non_exhaustive()
    }
}
