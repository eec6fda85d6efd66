//! Renders and scores views on one device. A view's photograph is decoded while the view renders.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use super::outputs::{OutputSources, SOLID_OPACITY, filter_for};
use super::recovery::{Recoverable, ResourceSpec};
use super::{Observer, Task};
use crate::backend::Filter;
use crate::backend::device::{Device, SizeCaps, Workspace};
use crate::camera::rig::quantile;
use crate::error::Result;
use crate::io::dataset::Photo;
use crate::io::images::{Raster, file_hash};
use crate::metrics::{self, Scoring, Tiler};
use crate::model::field::Field;
use crate::model::occupancy::Key;
use crate::render::{AUDIT_FLOOR_DB, RenderOptions, RenderedView, Target, ViewRenderer};
use crate::report::{Output, OutputImage, Sampled, ViewReport};
use crate::run::scene::SceneView;

/// A camera path's range of depth is estimated from at most this many thumbnails.
const MAX_THUMBNAILS: usize = 16;
const THUMBNAIL_SIDE: u32 = 24;

/// What an [`Evaluator`] is made from.
#[derive(Clone)]
pub(crate) struct EvaluatorSpec {
    field: Arc<Field>,
    stored_grid: Option<Arc<[u8]>>,
    options: RenderOptions,
    frame: [u32; 2],
    filters: Vec<Filter>,
}

impl EvaluatorSpec {
    /// `frame` is the greatest width and height to be rendered. `stored_grid` is the model file's occupancy grid.
    pub fn new(field: &Arc<Field>, stored_grid: Option<&[u8]>, options: RenderOptions, frame: [u32; 2]) -> Self {
        Self { field: field.clone(), stored_grid: stored_grid.map(Arc::from), options, frame, filters: Vec::new() }
    }

    /// Lists the task's filters for compiling at start-up, so that compilation is not counted in a view's time.
    pub fn warm_for(self, task: &Task<'_>) -> Self {
        let of_outputs = task.destination.wanted().into_iter().filter_map(filter_for);
        Self { filters: of_outputs.chain(task.scoring.map(|_| Filter::Ssim)).collect(), ..self }
    }

    /// Checks, without allocating, that the work fits on at least one device.
    pub fn fits_any(&self, devices: &[Device]) -> Result<()> {
        let plans = devices.iter().map(|device| self.plan(device, self.options.caps).map(drop));
        plans.reduce(|first, other| first.or_else(|error| other.map_err(|_| error))).unwrap_or(Ok(()))
    }
}

impl ResourceSpec for EvaluatorSpec {
    type Resources = (ViewRenderer, Tiler);

    fn plan(&self, device: &Device, caps: SizeCaps) -> Result<Workspace> {
        Ok(RenderOptions { caps, ..self.options.clone() }.plan(device, &self.field, self.frame)?.1)
    }

    fn build(&self, device: &Device, caps: SizeCaps, earlier: Option<&Self::Resources>) -> Result<Self::Resources> {
        let earlier = earlier.map(|(renderer, _)| renderer);
        let kernel = earlier.map(|renderer| renderer.kernel).or(self.options.kernel);
        let grid = earlier.and_then(|renderer| Some(renderer.grid.as_ref()?.to_bytes(Key::of(&self.field))));
        let options = RenderOptions { caps, kernel, ..self.options.clone() };
        let grid = grid.as_deref().or(self.stored_grid.as_deref());
        let mut renderer = ViewRenderer::new(device, &self.field, grid, &options, self.frame)?;

        let (started, mut tiler) = (Instant::now(), Tiler::new(device, &renderer.workspace, &options.interrupt)?);
        self.filters.iter().try_for_each(|&filter| tiler.warm_up(filter))?;
        renderer.startup.compile_seconds += started.elapsed().as_secs_f64();
        if let Some(earlier) = earlier {
            renderer.startup = earlier.startup.clone();
        }
        Ok((renderer, tiler))
    }

    fn can_reopen_device(&self) -> bool {
        self.options.training.is_none()
    }
}

/// Holds all the device memory that rendering and scoring will ever need.
pub(crate) struct Evaluator {
    device: Recoverable<EvaluatorSpec>,
}

impl Evaluator {
    pub(super) fn new(device: &Device, spec: EvaluatorSpec) -> Result<Self> {
        Ok(Self { device: Recoverable::new(device, spec.options.caps, spec)? })
    }

    pub fn renderer(&self) -> &ViewRenderer {
        &self.device.resources.0
    }

    /// Loads new weights for a hash grid of the same shape and settings.
    pub fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.device.spec.field = field.clone();
        self.device.resources.0.reload(field)
    }

    /// Estimates one range of depth for the pictures of all `views`, from thumbnails of a few.
    pub fn depth_range(&mut self, views: &[SceneView]) -> Result<Option<[f32; 2]>> {
        let mut depths = Vec::new();
        for SceneView { target, .. } in views.iter().step_by(views.len().div_ceil(MAX_THUMBNAILS)) {
            let (mut small, [width, height]) = (target.clone(), [target.camera.width, target.camera.height]);
            small.resize([width, height].map(|side| (side * THUMBNAIL_SIDE / width.max(height)).max(1)));
            let frame = self.device.attempt(|(renderer, _)| renderer.render_unaudited(&small))?;
            let pixels = frame.depth.values.iter().zip(&frame.opacity.values);
            depths.extend(pixels.filter(|(_, opacity)| **opacity > SOLID_OPACITY).map(|(&depth, _)| f64::from(depth)));
        }
        // Quantiles ignore stray pixels, and the margins allow for extremes that the thumbnails missed.
        let end = |(share, margin): (f64, f64)| (margin * quantile(depths.iter().copied(), share)) as f32;
        Ok((!depths.is_empty()).then(|| [(0.005, 0.97), (0.995, 1.03)].map(end)))
    }

    pub(super) fn view(&mut self, view: &SceneView, task: &Task<'_>) -> Result<(ViewReport, Vec<OutputImage>)> {
        let (started, window) = (Instant::now(), view.target.window);
        let (behind_photo, background) =
            (self.renderer().field.settings.background, self.renderer().field.background());
        let (Task { scoring, depth_range, observer, .. }, wanted) = (*task, task.destination.wanted());
        let photo = scoring.map(|_| view.photo.clone()).transpose()?;
        let load = |photo: Photo| Ok((photo.load(behind_photo)?.crop(window), file_hash(&photo.path)?));
        let (frame, truth) = thread::scope(|scope| {
            let truth = photo.map(|photo| scope.spawn(move || -> Result<_> { load(photo) }));
            (self.render(&view.name, &view.target, observer), truth.map(joined).transpose())
        });
        let (frame, (truth, photo_hash)) = (frame?, truth?.unzip());

        let (scores, images) = self.device.attempt(|(_, tiler)| {
            let with_map = wanted.contains(&Output::SsimMap);
            let score = |(truth, scoring): (&Raster, Scoring)| {
                metrics::score(tiler, [&frame.rgb, truth], scoring, with_map, &|_| ())
            };
            let (scores, map) = truth.as_ref().zip(scoring).map(score).transpose()?.unzip();
            let (truth, ssim_map) = (truth.as_ref(), map.as_ref().and_then(Option::as_ref));
            let sources =
                OutputSources { frame: &frame, target: &view.target, background, truth, ssim_map, depth_range };
            Ok((scores, sources.images(tiler, &wanted)?))
        })?;
        scores.zip(scoring).inspect(|(scores, scoring)| scores.warn_if_too_small(&view.name, *scoring));
        let evaluations_per_ray = frame.n_density_evaluations as f64 / window.n_pixels() as f64;
        let sampled =
            Sampled { sampling: frame.sampling, audit: frame.audit, evaluations_per_ray, trained_on: view.trained_on };
        let report = ViewReport::new(&view.name, view.index, [window.width, window.height], started);
        Ok((ViewReport { scores, photo_hash, sampled: Some(sampled), ..report }, images))
    }

    pub fn normals(&mut self, frame: &RenderedView, target: &Target) -> Result<Raster> {
        let normals = self.device.attempt(|(_, tiler)| {
            metrics::normals(tiler, [&frame.depth, &frame.opacity], target.world_camera(), target.window)
        });
        normals.map(|[normals, _]| normals)
    }

    /// If the device is lost, only the batches that were running are rendered again.
    pub fn render(&mut self, name: &str, target: &Target, observer: &dyn Observer) -> Result<RenderedView> {
        let audit = self.device.attempt(|(renderer, _)| renderer.audit(target))?;
        if let Some(audit) = audit.filter(|audit| !audit.passes()) {
            let agreement = format!("fast sampling agrees with exact to {:.1} dB", audit.agreement_db);
            log::warn!("{name}: {agreement}, below the floor of {AUDIT_FLOOR_DB} dB, so it is rendered exactly");
        }
        let progress = |n_pixels: usize| observer.advance(n_pixels);
        let mut frame = RenderedView::new(target, audit);
        self.device.attempt(|(renderer, _)| renderer.fill(&mut frame, target, &progress)).map(|()| frame)
    }
}

pub(super) fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
