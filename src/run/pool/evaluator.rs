//! Renders and scores views on one device. A view's photograph is decoded while the view renders.

use std::sync::Arc;
use std::thread;
use std::time::Instant;

use super::outputs::{OutputSources, filter_for, shared};
use super::recovery::{Recoverable, ResourceSpec};
use super::{FitCheck, Observer, Task};
use crate::backend::device::{Device, SizeCaps, Workspace};
use crate::backend::{Filter, Lost};
use crate::camera::rig::quantile;
use crate::caveat::Caveat;
use crate::error::{Error, Result, Setting};
use crate::io::dataset::Photo;
use crate::io::images::{Composited, Raster, Rows, Storage, StoredImage};
use crate::metrics::{self, DepthMap, DepthRange, Lpips, SOLID_OPACITY, ScoredPair, Scoring, Tiler};
use crate::model::field::Field;
use crate::model::lpips::LpipsNetwork;
use crate::model::occupancy::Key;
use crate::render::{PartialView, RenderOptions, RenderedView, Target, ViewRenderer};
use crate::report::{FileLayout, Output, OutputImage, Sampled, ViewReport};
use crate::run::scene::SceneView;

/// A camera path's range of depth is estimated from at most this many thumbnails.
const MAX_THUMBNAILS: usize = 16;
const THUMBNAIL_SIDE: u32 = 24;
/// A render is checked for a shift on a grid of at most this many pixels a side.
const SHIFT_SIDE: u32 = 128;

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
        Self {
            filters: of_outputs.chain(task.scoring.filter(|_| task.estimate.is_none()).map(|_| Filter::Ssim)).collect(),
            ..self
        }
    }

    /// Checks, without allocating, that the work fits on at least one device. Returns the first such device's plan.
    pub fn fits_any(&self, devices: &[Device]) -> Result<Workspace> {
        let mut plans =
            devices.iter().flat_map(Device::alternatives).map(|device| self.plan(&device, self.options.caps));
        // The devices after the first that fits are not opened.
        let first = plans.next().map(|first| first.or_else(|error| plans.find_map(Result::ok).ok_or(error)));
        first.unwrap_or_else(|| Err(Error::usage("no device is named", "give `device`").about([Setting::Device])))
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
        tiler.lpips = Lpips::new(device, &renderer.workspace, &options.lpips, self.options.kernel, &options.interrupt)?;
        renderer.startup.compile_seconds += started.elapsed().as_secs_f64();
        if let Some(earlier) = earlier {
            renderer.startup = earlier.startup.clone();
        }
        Ok((renderer, tiler))
    }

    fn release((renderer, tiler): &mut Self::Resources) {
        renderer.tracer = Box::new(Lost);
        tiler.release();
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

    /// `work` runs again if the device is lost.
    pub(super) fn attempt<T>(&mut self, work: impl Fn(&mut ViewRenderer) -> Result<T>) -> Result<T> {
        self.device.attempt(|(renderer, _)| work(renderer))
    }

    pub fn lpips(&self) -> &[Arc<LpipsNetwork>] {
        &self.device.spec.options.lpips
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
            let frame = self.device.attempt(|(renderer, _)| renderer.render_with(&small, renderer.sampling))?;
            let pixels = frame.depth.values.iter().zip(&frame.opacity.values);
            depths.extend(pixels.filter(|(_, opacity)| **opacity > SOLID_OPACITY).map(|(&depth, _)| f64::from(depth)));
        }
        // Quantiles ignore stray pixels, and the margins allow for extremes that the thumbnails missed.
        let end = |(share, margin): (f64, f64)| (margin * quantile(depths.iter().copied(), share)) as f32;
        Ok((!depths.is_empty()).then(|| [(0.005, 0.97), (0.995, 1.03)].map(end)))
    }

    /// Returns the view's report, and the images that are still to be written. With `fit_check`, it also checks that
    /// the render resembles its photograph.
    pub(super) fn view(
        &mut self,
        view: &SceneView,
        task: &Task<'_>,
        storage: Storage<'_>,
        fit_check: Option<FitCheck<'_>>,
    ) -> Result<(ViewReport, Vec<OutputImage>)> {
        let (started, window, field) = (Instant::now(), view.target.window, self.renderer().field.clone());
        let (Task { scoring, destination, observer, .. }, wanted) = (*task, task.destination.wanted());
        let photo = scoring.map(|_| view.photo.clone()).transpose()?;
        let load = |photo: Photo| -> Result<_> {
            let truth = photo.composited(window, scoring.unwrap_or_default().blend_for(&field))?;
            Ok(((photo.file_hash()?, truth.hash()?), truth))
        };
        let (frame, truth) = thread::scope(|scope| {
            let truth = photo.map(|photo| scope.spawn(move || load(photo)));
            (self.render(&view.name, &view.target, storage, observer), truth.map(joined).transpose())
        });
        let (frame, (hashes, truth)) = (frame?, truth?.unzip());
        let frame = frame.map_planes(|plane| Ok(shared(plane)))?;

        let map_storage = wanted.contains(&Output::SsimMap).then_some(storage);
        let score = |(truth, scoring): (&Composited, Scoring)| {
            let images = [&*frame.rgb, &*truth.rgb];
            self.device
                .attempt(|(_, tiler)| metrics::score(tiler, images, truth.mask.as_ref(), scoring, map_storage, &|_| ()))
        };
        let (mut scores, map) = truth.as_ref().zip(scoring).map(score).transpose()?.unzip();
        scores.zip(scoring).inspect(|(scores, scoring)| scores.warn_if_too_small(&view.name, *scoring));
        let mut lpips_map = None;
        if let (Some(scores), Some(truth), Some(scoring)) = (&mut scores, &truth, scoring) {
            let map_storage = wanted.contains(&Output::LpipsMap).then_some(storage);
            let pair =
                ScoredPair { images: [&*frame.rgb, &*truth.rgb], mask: truth.mask.as_ref(), scoring, map_storage };
            lpips_map = self.device.attempt(|(_, tiler)| tiler.add_lpips(scores, &view.name, pair))?;
        }
        let render = Composited { rgb: frame.rgb.clone(), opacity: frame.opacity.clone(), mask: None };
        let check = |(truth, FitCheck { likely_cause, registered_at })| match (
            metrics::mismatch([&render, truth], field.settings.background, likely_cause)?,
            registered_at,
        ) {
            (None, Some(factor)) => shift_of(&*render.rgb, truth, factor),
            (misfit, _) => Ok(misfit),
        };
        let misfit = truth.as_ref().zip(fit_check).map(check).transpose()?.flatten();

        let evaluations_per_ray = frame.n_density_evaluations as f64 / window.n_pixels() as f64;
        let sampled =
            Sampled { sampling: frame.sampling, audit: frame.audit, evaluations_per_ray, trained_on: view.trained_on };
        let (photo_hash, pixel_hash) = hashes.unzip();
        let report = ViewReport {
            scores,
            photo_hash,
            pixel_hash,
            misfit: misfit.map(|misfit| Caveat::of(&misfit.at(format_args!("view {}", view.name)))),
            sampled: Some(sampled),
            ..ViewReport::new(&view.name, view.index, [window.width, window.height], started)
        };

        let own_range =
            if destination.layout == FileLayout::Mipnerf { DepthRange::AllPixels } else { DepthRange::WithoutHaze };
        let sources = OutputSources {
            frame,
            target: &view.target,
            background: field.background(),
            truth: truth.map(|truth| truth.rgb),
            ssim_map: map.flatten().map(shared),
            lpips_map,
            depth_range: task.depth_range.map_or(own_range, DepthRange::Fixed),
            storage,
        };
        let depth_range = wanted.contains(&Output::Depth).then(|| sources.depth_ends()).transpose()?.flatten();
        let mut images = Vec::new();
        for output in wanted {
            images.extend(self.device.attempt(|(_, tiler)| sources.image(tiler, output))?);
            // An image on disk is written at once, so that the disk never holds all of a large view's outputs.
            if let Storage::Folder(_) = storage {
                images.drain(..).try_for_each(|image| task.write(&report, &image))?;
            }
        }
        Ok((ViewReport { depth_range, seconds: started.elapsed().as_secs_f64(), ..report }, images))
    }

    /// Returns a view and its normals.
    pub fn render_in_memory(&mut self, name: &str, target: &Target) -> Result<(RenderedView, Raster)> {
        let frame = self.render(name, target, Storage::Memory, &())?.map_planes(StoredImage::into_raster)?;
        let map = DepthMap { depth: &frame.depth, opacity: &frame.opacity, storage: Storage::Memory };
        let [normals, _] =
            self.device.attempt(|(_, tiler)| map.normals(tiler, target.world_camera(), target.window))?;
        Ok((frame, normals.into_raster()?))
    }

    /// If the device is lost, only the batches that were running are rendered again.
    fn render(
        &mut self,
        name: &str,
        target: &Target,
        storage: Storage<'_>,
        observer: &dyn Observer,
    ) -> Result<RenderedView<StoredImage>> {
        let (sampling, audit) = self.device.attempt(|(renderer, _)| renderer.audit(target))?;
        if let Some(failure) = audit.and_then(|audit| audit.failure()) {
            log::warn!("{name}: {failure}, so it is rendered exactly");
        }
        let progress = |n_pixels: usize| observer.advance(n_pixels);
        let mut frame = PartialView::new(target, (sampling, audit), storage)?;
        self.device.attempt(|(renderer, _)| renderer.fill(&mut frame, target, &progress)).map(|()| frame.view)
    }
}

fn shift_of(render: &dyn Rows, photo: &Composited, registered_at: u32) -> Result<Option<Error>> {
    let (pixels, mut colours) = (metrics::grid_of_pixels(photo, SHIFT_SIDE), Vec::new());
    for row in pixels.chunk_by(|a, b| a[1] == b[1]) {
        let values = render.row(row[0][1])?;
        colours.extend(row.iter().map(|&[x, _]| values.as_chunks().0[x as usize]));
    }
    metrics::shift(photo, &pixels, &colours, registered_at)
}

pub(super) fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
