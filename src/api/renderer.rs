//! The renderer, which holds one model on one or more devices.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::camera::SourceView;
use super::{Camera, Dataset, Image, Model, Options, Report};
use crate::backend::device::{Device, DeviceChoice};
use crate::caveat::{self, Caveat};
use crate::error::{Error, Result};
use crate::io::dataset;
use crate::io::images::{Storage, StoredImage};
use crate::memory::require_on_host;
use crate::metrics::{DepthMap, Scoring};
use crate::model::field::Widths;
use crate::render::{RenderOptions, Sampling};
use crate::report::{Destination, Output, OutputLock, Reporting};
use crate::run::pool::{DeviceWorker, Pool, RenderSpec};
use crate::run::scene::{LoadedModel, Scene, Scored};
use crate::run::{self, Task};

/// The views' sizes are not known in advance, so memory is planned for this one. The plan works for any size.
const FRAME: [u32; 2] = [1024, 1024];
/// A [`Frame`] has up to 13 floats for each pixel, and the normals' picture has three more while they are computed.
const FRAME_BYTES_PER_PIXEL: u64 = 16 * 4;

/// Renders and scores one model. It allocates device memory at the first view, and frees it when dropped.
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
    lpips_caveats: Vec<Caveat>,
    /// These are opened at the first view. They keep their compiled kernels when the pool is built again.
    devices: Vec<Device>,
    pool: Option<Pool>,
    /// A view of the dataset that was used last, whose coordinates apply to cameras that come from no dataset.
    last_view: Option<SourceView>,
}

/// One rendered view.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Frame {
    /// The colour, composited over the background and not clipped.
    pub rgb: Image<'static>,
    /// The sum of each ray's weights.
    pub opacity: Image<'static>,
    /// The depth along the camera's axis, in the dataset's units. It is 0 where the opacity is 0.
    pub depth: Image<'static>,
    /// The distance from the camera's centre to the point at that depth.
    pub distance: Image<'static>,
    /// The depth at which the ray's weights reach one half, or else that of its last sample.
    pub median_depth: Image<'static>,
    /// Unit normals in world coordinates, facing the camera. They are 0 where there is no depth.
    pub normals: Image<'static>,
    /// The negated, normalised gradient of the density, summed by each ray's weights: unit vectors in world coordinates,
    /// which are 0 where the opacity is 0. Only [`Renderer::render_with_density_normals`] gives them.
    pub density_normals: Option<Image<'static>>,
    /// Whether every sample was evaluated: on request, or because fast sampling was found inaccurate on this view.
    pub is_exact: bool,
}

/// What the field has at each of some points.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FieldValues {
    /// The volume density, per unit of length in the dataset's world. For a model in NDC it is per unit of NDC.
    pub density: Vec<f32>,
    /// The gradient of the density with respect to the point. It points into a surface.
    pub gradient: Vec<[f32; 3]>,
    /// The colour that is seen along each direction, if directions were given. It is black outside the model's box, and
    /// means nothing where the density is 0.
    pub rgb: Option<Vec<[f32; 3]>>,
}

impl Renderer {
    /// Fails now if there is no such device, or if the budget is too small for one ray.
    pub fn new(model: Model, options: &Options) -> Result<Self> {
        let (choice, scoring) = (options.devices()?, options.scoring()?);
        let request = options.lpips_request()?;
        let load = || request.load(scoring.backbone(), Some(&model.checkpoint), None);
        let (lpips, lpips_caveats) = caveat::try_collect(load)?;
        let (devices, is_from_memory) = (choice.open_all()?, model.checkpoint.is_from_memory);
        // Parameters from memory change at every step, and would only fill the cache.
        let options = RenderOptions { use_cache: !is_from_memory, lpips, ..options.for_rendering()? };
        let trained = loaded(model, scoring, if is_from_memory { steady_widths(&devices) } else { Widths::Pruned })?;
        trained.spec(options.clone(), FRAME).fits_any(&devices)?;
        Ok(Self { trained, choice, options, scoring, lpips_caveats, devices: Vec::new(), pool: None, last_view: None })
    }

    /// Takes the place of the model, as a training loop does at each validation. The devices stay open, so parameters of
    /// the same shape and settings compile no kernel again. After an error, the renderer still has its earlier model.
    ///
    /// ```
    /// use raybatch::{Dataset, Model, Renderer};
    /// let mut renderer = Renderer::new(Model::open("tests/tiny/models/mip-flax")?, &Default::default())?;
    /// renderer.load(Model::open("assets/demo")?)?;
    /// assert!(renderer.evaluate(&Dataset::open("assets/demo")?.downscale(4))?.psnr() > 25.0);
    /// # Ok::<(), raybatch::Error>(())
    /// ```
    pub fn load(&mut self, model: Model) -> Result<()> {
        self.options.use_cache &= !model.checkpoint.is_from_memory;
        let devices = self.open_devices()?;
        let earlier = self.trained.clone();
        self.trained = loaded(model, self.scoring, steady_widths(&devices))?;
        self.pool = None;
        let placed = self.last_view.clone().map_or(Ok(()), |view| self.use_dataset_of(view));
        placed.and_then(|()| self.spec().fits_any(&devices).map(drop)).inspect_err(|_| self.trained = earlier)
    }

    /// Renders one view, on the first device that works.
    pub fn render(&mut self, camera: &Camera) -> Result<Frame> {
        self.frame(camera, false)
    }

    /// Like [`render`](Self::render), but also gives [`Frame::density_normals`]. That takes two to three times as long.
    pub fn render_with_density_normals(&mut self, camera: &Camera) -> Result<Frame> {
        self.frame(camera, true)
    }

    fn frame(&mut self, camera: &Camera, with_density_normals: bool) -> Result<Frame> {
        camera.origin.clone().map(|origin| self.use_dataset_of(origin)).transpose()?;
        self.trained.crop_to(None)?;
        let mut target =
            camera.target(&self.trained, self.last_view.as_ref()).map_err(|error| error.at(&camera.name))?;
        target.with_density_normals = with_density_normals;
        let n_bytes = FRAME_BYTES_PER_PIXEL * target.window.n_pixels() as u64;
        require_on_host("a frame of this size", n_bytes, "give the camera a smaller size")
            .map_err(|it| it.at(&camera.name))?;
        let render = |worker: &mut DeviceWorker| {
            let frame =
                worker.render(&camera.name, &target, Storage::Memory, &())?.map_planes(StoredImage::into_raster)?;
            let map = DepthMap { depth: &frame.depth, opacity: &frame.opacity, storage: Storage::Memory };
            let [normals, _] =
                worker.device.attempt(|(_, tiler)| map.normals(tiler, target.world_camera(), target.window))?;
            Ok((frame, normals.into_raster()?))
        };
        let (frame, normals) = self.with_pool(|pool| pool.on_any(render))?;
        let (distance, is_exact) = (frame.distance(&target)?, frame.sampling == Sampling::Exact);
        let [rgb, opacity, depth, distance, median_depth, normals] =
            [frame.rgb, frame.opacity, frame.depth, distance, frame.median_depth, normals].map(Image::of);
        let density_normals = with_density_normals.then(|| Image::of(frame.density_normals));
        Ok(Frame { rgb, opacity, depth, distance, median_depth, normals, density_normals, is_exact })
    }

    /// Evaluates the field at `points`, which are in the coordinates of the dataset that was used last. `directions` has
    /// the direction in which each point is looked at, of any length.
    ///
    /// The density is 0 wherever the model has no samples: outside its box, and in its empty occupancy cells. The values
    /// are computed in f32, and are the same in any budget.
    ///
    /// ```
    /// let mut renderer = raybatch::Renderer::new(raybatch::Model::open("assets/demo")?, &Default::default())?;
    /// let column = Vec::from_iter((-50..50).map(|step| [0.0, 0.0, 0.02 * step as f32]));
    /// assert!(renderer.query(&column, None)?.density.iter().any(|&density| density > 10.0));
    /// # Ok::<(), raybatch::Error>(())
    /// ```
    pub fn query(&mut self, points: &[[f32; 3]], directions: Option<&[[f32; 3]]>) -> Result<FieldValues> {
        check_query(points, directions)?;
        if self.trained.field.rays.ndc && self.last_view.is_none() {
            let cause = "the model is in NDC, which its dataset's cameras define, and it has seen no dataset";
            return Err(Error::usage(cause, "first render one of the dataset's cameras, or evaluate the dataset"));
        }
        self.trained.crop_to(None)?;
        // Only the dataset's placement is needed, and any camera has that.
        let camera = Camera::pinhole([1, 1], 1.0, glam::DMat4::IDENTITY.to_cols_array_2d());
        let target = camera.target(&self.trained, self.last_view.as_ref())?;
        let values = self.with_pool(|pool| pool.with_renderer(|it| it.query(&target, points, directions, true)))?;
        Ok(FieldValues {
            density: values.iter().map(|value| value.density).collect(),
            gradient: values.iter().map(|value| value.gradient).collect(),
            rgb: directions.map(|_| values.iter().map(|value| value.rgb).collect()),
        })
    }

    /// Renders the dataset's views and scores them, as `raybatch eval` does. It writes nothing.
    pub fn evaluate(&mut self, dataset: &Dataset) -> Result<Report> {
        let scene = self.scene(dataset)?;
        self.score(&scene, &Destination::default(), None)
    }

    /// Like [`evaluate`](Self::evaluate), but also writes pictures, reports and `report.html` into `folder`.
    pub fn evaluate_into(&mut self, dataset: &Dataset, folder: impl AsRef<Path>) -> Result<Report> {
        let scene = self.scene(dataset)?;
        let destination =
            Destination { shown: Output::SHOWN.into(), ..Destination::new(folder.as_ref(), vec![Output::Rgb]) };
        self.score(&scene, &destination, Some(&OutputLock::take(&destination.folder)?))
    }

    fn score(&mut self, scene: &Scene, destination: &Destination, lock: Option<&OutputLock>) -> Result<Report> {
        let reporting = Reporting::default();
        let task = Task { scoring: Some(self.scoring), ..Task::new(destination, lock, &reporting) };
        task.plan_files(scene)?;
        self.with_pool(|pool| run::evaluate(pool, scene, &task, &())).map(Report)
    }

    fn scene(&mut self, Dataset { files, selection, logged }: &Dataset) -> Result<Scene> {
        let files = &Arc::new(files.as_read_for(&self.trained.checkpoint.model)?);
        let selection = selection.clone().on(Some(files));
        let view = selection.views(files)?[0].scaled(selection.factor()).map_err(|error| error.in_file(&files.path))?;
        self.use_dataset_of(SourceView { view, dataset: files.clone() })?;
        let scored = Some(Scored { scoring: self.scoring, is_strict: false });
        let open = || Scene::new(&mut self.trained, files, selection, scored);
        let mut scene = caveat::without_repeating(logged.clone(), open)?;
        scene.caveats.extend_from_slice(&self.lpips_caveats);
        Ok(scene)
    }

    fn use_dataset_of(&mut self, mut view: SourceView) -> Result<()> {
        // A camera's dataset was read without the model, whose loader may make a forward-facing capture of COLMAP's poses.
        if self.trained.field.rays.ndc && view.dataset.forward_facing.is_none() {
            view.dataset = Arc::new(view.dataset.as_read_for(&self.trained.checkpoint.model)?);
        }
        self.trained.move_to(&view.dataset).map(|()| self.last_view = Some(view))
    }

    fn open_devices(&mut self) -> Result<Vec<Device>> {
        if self.devices.is_empty() {
            self.devices = self.choice.open_all()?;
        }
        Ok(self.devices.clone())
    }

    fn spec(&self) -> RenderSpec {
        self.trained.spec(self.options.clone(), FRAME)
    }

    /// The pool is rebuilt if its devices failed, or if a dataset changed the settings or the crop box, which are compiled in.
    fn with_pool<T>(&mut self, work: impl FnOnce(&mut Pool) -> Result<T>) -> Result<T> {
        let is_current = |pool: &Pool| {
            let (held, wanted) = (&pool.spec().field, &self.trained.field);
            held.settings == wanted.settings && held.other_crop == wanted.other_crop
        };
        let held = self.pool.take().filter(is_current);
        let mut pool = held.map_or_else(|| Pool::start(&self.open_devices()?, &self.spec()), Ok)?;
        let result = work(&mut pool);
        self.pool = Some(pool).filter(|_| !result.as_ref().is_err_and(|error| error.is_device_fault()));
        result
    }
}

/// Until another dataset is used, a camera's pose is in the coordinates of the one that the model names.
fn loaded(Model { checkpoint, settings }: Model, scoring: Scoring, widths: Widths) -> Result<LoadedModel> {
    let named = checkpoint.model.dataset.as_ref().and_then(|rules| rules.existing_path());
    let named = named.and_then(|path| dataset::Dataset::open(path).ok()?.as_read_for(&checkpoint.model).ok());
    LoadedModel::new(checkpoint, &scoring.complete(&settings), named.as_ref(), widths)
}

/// The widths for parameters that will change. `cpu` compiles nothing, so it can prune each set anew.
fn steady_widths(devices: &[Device]) -> Widths {
    if devices.iter().all(|device| matches!(device, Device::Cpu)) { Widths::Pruned } else { Widths::Whole }
}

fn check_query(points: &[[f32; 3]], directions: Option<&[[f32; 3]]>) -> Result<()> {
    let is_finite = |vector: &[f32; 3]| vector.iter().all(|value| value.is_finite());
    if let Some(index) = points.iter().position(|point| !is_finite(point)) {
        return Err(Error::usage(format!("point {index} is {:?}", points[index]), "give finite coordinates"));
    }
    let Some(directions) = directions else { return Ok(()) };
    if directions.len() != points.len() {
        let cause = format!("there are {} points and {} directions", points.len(), directions.len());
        return Err(Error::usage(cause, "give one direction for each point"));
    }
    match directions.iter().position(|direction| !is_finite(direction) || *direction == [0.0; 3]) {
        Some(index) => Err(Error::usage(
            format!("direction {index} is {:?}", directions[index]),
            "give finite directions that are not zero",
        )),
        None => Ok(()),
    }
}

impl fmt::Debug for Renderer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renderer").field("device", &self.choice).finish_non_exhaustive()
    }
}
