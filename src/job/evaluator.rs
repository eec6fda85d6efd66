//! Views to files and scores. While a view renders, its photograph is decoded and the last view's files are written.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

use super::artefacts::{SOLID, Sources, filter_for};
use super::recovery::{Build, Resilient};
use super::scene::SceneView;
use super::{Observer, Selection, warn_if_too_small};
use crate::backend::Filter;
use crate::camera::rig::quantile;
use crate::dataset::Photo;
use crate::device::{Device, DeviceInfo};
use crate::error::Result;
use crate::field::Field;
use crate::grid::Key;
use crate::metrics::{self, Scoring, Tiler};
use crate::raster::Raster;
use crate::render::{AUDIT_FLOOR_DB, Frame, RenderOptions, Renderer, Sampling, Sizing, Workspace};
use crate::report::{Artefact, Destination, Journal, Output, Protocol, Rendering, Report, Run, Sampled, ViewReport};

const MAX_SKETCHES: usize = 16;
const SKETCH_SIDE: u32 = 24;

/// What an [`Evaluator`] is made from.
pub(super) struct Blueprint {
    field: Arc<Field>,
    stored_grid: Option<Vec<u8>>,
    options: RenderOptions,
    frame: [u32; 2],
    filters: Vec<Filter>,
    scoring: Option<Scoring>,
}

impl Blueprint {
    pub fn new(
        field: &Arc<Field>,
        stored_grid: Option<&[u8]>,
        options: RenderOptions,
        frame: [u32; 2],
        destination: &Destination,
        scoring: Option<Scoring>,
    ) -> Self {
        let filters =
            destination.wanted().into_iter().filter_map(filter_for).chain(scoring.map(|_| Filter::Ssim)).collect();
        Self { field: field.clone(), stored_grid: stored_grid.map(<[u8]>::to_vec), options, frame, filters, scoring }
    }
}

impl Build for Blueprint {
    type Held = (Renderer, Tiler);

    fn plan(&self, device: &Device, sizing: Sizing) -> Result<Workspace> {
        Ok(RenderOptions { sizing, ..self.options.clone() }.plan(device, &self.field, self.frame)?.1)
    }

    fn build(&self, device: &Device, sizing: Sizing, earlier: Option<&Self::Held>) -> Result<Self::Held> {
        let earlier = earlier.map(|(renderer, _)| renderer);
        let kernel = earlier.map(|renderer| renderer.kernel).or(self.options.kernel);
        let grid = earlier.and_then(|renderer| Some(renderer.grid.as_ref()?.to_bytes(Key::of(&self.field))));
        let options = RenderOptions { sizing, kernel, ..self.options.clone() };
        let grid = grid.as_deref().or(self.stored_grid.as_deref());
        let mut renderer = Renderer::new(device, &self.field, grid, &options, self.frame)?;

        let (started, mut tiler) = (Instant::now(), Tiler::new(device, &renderer.workspace)?);
        self.filters.iter().try_for_each(|&filter| tiler.warm_up(filter))?;
        renderer.startup.compile_seconds += started.elapsed().as_secs_f64();
        if let Some(earlier) = earlier {
            renderer.startup = earlier.startup.clone();
        }
        Ok((renderer, tiler))
    }

    fn is_alone(&self) -> bool {
        self.options.training.is_none()
    }
}

/// Holds all the device memory that rendering and scoring will ever need.
pub(super) struct Evaluator {
    tools: Resilient<Blueprint>,
    device: DeviceInfo,
    /// The model's, for the report.
    pub step: Option<u64>,
    depth_range: Option<[f32; 2]>,
}

impl Evaluator {
    pub fn new(device: &Device, blueprint: Blueprint, load_seconds: f64) -> Result<Self> {
        let mut tools = Resilient::new(device, blueprint.options.sizing, blueprint)?;
        tools.held.0.startup.load_seconds = load_seconds;
        Ok(Self { tools, device: device.info(), step: None, depth_range: None })
    }

    pub fn renderer(&self) -> &Renderer {
        &self.tools.held.0
    }

    /// Takes another hash grid of the same shape and recipe.
    pub fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.tools.builder.field = field.clone();
        self.tools.held.0.reload(field)
    }

    /// Gives the depth pictures of all `views` one range, from small renders of a few.
    pub fn fix_depth_range(&mut self, views: &[SceneView]) -> Result<()> {
        let mut depths = Vec::new();
        for SceneView { target, .. } in views.iter().step_by(views.len().div_ceil(MAX_SKETCHES)) {
            let (mut small, longest) = (target.clone(), target.camera.width.max(target.camera.height));
            small.resize([target.camera.width, target.camera.height].map(|side| (side * SKETCH_SIDE / longest).max(1)));
            let frame = self.tools.attempt(|(renderer, _)| renderer.sketch(&small))?;
            let solid = frame.depth.values.iter().zip(&frame.opacity.values).filter(|(_, opacity)| **opacity > SOLID);
            depths.extend(solid.map(|(&depth, _)| f64::from(depth)));
        }
        // A sketch may miss the extremes, and a stray pixel should not set them.
        let end = |(share, margin): (f64, f64)| (margin * quantile(depths.iter().copied(), share)) as f32;
        self.depth_range = (!depths.is_empty()).then(|| [(0.005, 0.97), (0.995, 1.03)].map(end));
        Ok(())
    }

    pub fn describe(&self, views: &[SceneView], selection: &Selection, destination: &Destination) -> (Protocol, Run) {
        let Renderer { kernel, sampling, ref field, .. } = *self.renderer();
        let protocol = Protocol {
            name: self.tools.builder.scoring,
            depth_scale: destination.outputs.contains(&Output::Depth16).then_some(destination.depth_scale),
            depth_range: self.depth_range,
            sampling,
            audit_floor_db: (sampling == Sampling::Fast).then_some(AUDIT_FLOOR_DB),
            precision: if kernel.is_f16() { "f16" } else { "f32" },
            kernel,
            split: selection.split,
            downscale: selection.downscale,
            crop: selection.crop,
            recipe: field.recipe.clone(),
        };
        let run = Run { fingerprint: fingerprint(field, views, &protocol), files: destination.files() };
        (protocol, run)
    }

    /// Renders the views that `journal` has not kept, and adds each to it.
    pub fn run(
        &mut self,
        views: &[SceneView],
        selection: &Selection,
        destination: &Destination,
        journal: Option<&Journal>,
        observer: &dyn Observer,
    ) -> Result<Report> {
        let by_name = |view: ViewReport| (view.name.clone(), view);
        let mut done: HashMap<_, _> = journal.iter().flat_map(|journal| &journal.kept).cloned().map(by_name).collect();
        let wanted: Vec<&SceneView> = views.iter().filter(|view| !done.contains_key(&view.name)).collect();
        let n_pixels: usize = wanted.iter().map(|view| view.target.window.n_pixels()).sum();
        observer.begin(wanted.len(), n_pixels as u64, "rays");
        let started = Instant::now();
        done.extend(self.all(&wanted, destination, journal, observer)?.into_iter().map(by_name));
        let rays_per_second = n_pixels as f64 / started.elapsed().as_secs_f64().max(1e-9);

        let (Renderer { workspace, startup, field, .. }, (protocol, run)) =
            (self.renderer(), self.describe(views, selection, destination));
        let reports = views.iter().filter_map(|view| done.remove(&view.name)).collect();
        let rendering = Some(Rendering {
            rays_per_second,
            startup: startup.clone(),
            run,
            protocol,
            model_hash: field.digest.to_string(),
            step: self.step,
        });
        Ok(Report { rendering, ..Report::new(reports, workspace, self.device.clone()) })
    }

    fn all(
        &mut self,
        views: &[&SceneView],
        destination: &Destination,
        journal: Option<&Journal>,
        observer: &dyn Observer,
    ) -> Result<Vec<ViewReport>> {
        // No queue, so that the host holds two views at most.
        let (sender, finished) = mpsc::sync_channel::<(ViewReport, Vec<Artefact>)>(0);
        thread::scope(|scope| {
            let write = move |(report, artefacts): (ViewReport, Vec<Artefact>)| {
                artefacts.iter().try_for_each(|artefact| destination.write(&report, artefact))?;
                journal.map(|journal| journal.add(&report)).transpose()?;
                observer.view_done(&report);
                Ok(report)
            };
            let writer = scope.spawn(move || finished.into_iter().map(write).collect::<Result<Vec<_>>>());
            for view in views {
                let done = self
                    .one(view, destination, observer)
                    .map_err(|error| error.at(format_args!("view {}", view.name)))?;
                if sender.send(done).is_err() {
                    break;
                }
            }
            drop(sender);
            joined(writer)
        })
    }

    fn one(
        &mut self,
        view: &SceneView,
        destination: &Destination,
        observer: &dyn Observer,
    ) -> Result<(ViewReport, Vec<Artefact>)> {
        let (started, window) = (Instant::now(), view.target.window);
        let background = self.renderer().field.recipe.background;
        let (scoring, depth_range, wanted) = (self.tools.builder.scoring, self.depth_range, destination.wanted());
        let photo = scoring.map(|_| view.photo.clone()).transpose()?;
        let load = |photo: Photo| Ok((photo.load(background)?.crop(window), photo.file_hash()?));
        let (frame, truth) = thread::scope(|scope| {
            let truth = photo.map(|photo| scope.spawn(move || -> Result<_> { load(photo) }));
            (self.render(view, observer), truth.map(joined).transpose())
        });
        let (frame, (truth, photo_hash)) = (frame?, truth?.unzip());

        let (scores, artefacts) = self.tools.attempt(|(_, tiler)| {
            let with_map = wanted.contains(&Output::SsimMap);
            let score = |(truth, scoring): (&Raster, Scoring)| {
                metrics::score(tiler, [&frame.rgb, truth], scoring, with_map, &|_| ())
            };
            let (scores, map) = truth.as_ref().zip(scoring).map(score).transpose()?.unzip();
            let (truth, ssim_map) = (truth.as_ref(), map.as_ref().and_then(Option::as_ref));
            let sources = Sources { frame: &frame, target: &view.target, background, truth, ssim_map, depth_range };
            Ok((scores, sources.artefacts(tiler, &wanted)?))
        })?;
        scores.zip(scoring).inspect(|(scores, scoring)| warn_if_too_small(&view.name, scores, *scoring));
        let evaluations_per_ray = frame.n_density_evaluations as f64 / window.n_pixels() as f64;
        let sampled =
            Sampled { sampling: frame.sampling, audit: frame.audit, evaluations_per_ray, trained_on: view.trained_on };
        let report = ViewReport {
            name: view.name.clone(),
            index: view.index,
            scores,
            seconds: started.elapsed().as_secs_f64(),
            width: window.width,
            height: window.height,
            photo_hash,
            sampled: Some(sampled),
        };
        Ok((report, artefacts))
    }

    /// A lost device costs only the batches that were running.
    fn render(&mut self, SceneView { name, target, .. }: &SceneView, observer: &dyn Observer) -> Result<Frame> {
        let audit = self.tools.attempt(|(renderer, _)| renderer.audit(target))?;
        if let Some(audit) = audit.filter(|audit| !audit.passes()) {
            log::warn!(
                "{name}: fast sampling agrees with exact to {:.1} dB, below the floor of {AUDIT_FLOOR_DB} dB, so it is rendered exactly",
                audit.agreement_db
            );
        }
        let progress = |n_pixels: usize| {
            observer.advance(n_pixels);
            super::check_interrupt(observer)
        };
        let mut frame = Frame::new(target, audit);
        self.tools.attempt(|(renderer, _)| renderer.fill(&mut frame, target, &progress)).map(|()| frame)
    }
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Leaves out the device and its kernel, which move a result by rounding only.
fn fingerprint(field: &Field, views: &[SceneView], protocol: &Protocol) -> String {
    let Protocol { name, sampling, precision, split, downscale, depth_scale, recipe, .. } = protocol;
    let mut hasher = blake3::Hasher::new();
    hasher.update(field.digest.as_bytes());
    hasher.update(
        serde_json::json!([name, sampling, precision, split, downscale, depth_scale, recipe]).to_string().as_bytes(),
    );
    for SceneView { name, target, .. } in views {
        hasher.update(serde_json::json!([name, target.window, target.bounds]).to_string().as_bytes());
        hasher.update(bytemuck::bytes_of(&target.world_camera()));
    }
    hasher.finalize().to_hex().to_string()
}
