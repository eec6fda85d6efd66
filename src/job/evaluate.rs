//! `eval` and `render`. While a view renders, its photograph is decoded and the last view's files are written.

use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use super::scene::SceneView;
use super::{Observer, Scene, Selection, warn_if_too_small};
use crate::backend::Filter;
use crate::device::{Device, DeviceInfo};
use crate::error::Result;
use crate::field::Field;
use crate::metrics::{self, Tiler};
use crate::raster::Raster;
use crate::render::{AUDIT_FLOOR_DB, Frame, RenderOptions, Renderer, Sampling, Target};
use crate::report::{Artefact, Destination, Output, Protocol, Rendering, Report, Sampled, ViewReport};

pub(crate) fn evaluate(
    scene: &Scene,
    device: &Device,
    options: &RenderOptions,
    destination: &Destination,
    with_scores: bool,
    observer: &dyn Observer,
) -> Result<Report> {
    // A budget that is too small, then a folder that cannot be written, are refused before any work.
    options.plan(device, &scene.trained.field, scene.frame())?;
    destination.prepare()?;
    let renderer = Renderer::new(device, &scene.trained.field, scene.trained.stored_grid(), options, scene.frame())?;
    let mut evaluator = Evaluator::new(device, renderer, destination, with_scores)?;
    evaluator.renderer.startup.load_seconds = scene.load_seconds;
    let report = evaluator.run(&scene.views, &scene.selection, destination, observer)?;
    let report = Report { skipped: scene.skipped.clone(), ..report };
    report.write(&destination.folder).map(|()| report)
}

/// Holds all the device memory that rendering and scoring will ever need.
pub(super) struct Evaluator {
    pub renderer: Renderer,
    tiler: Tiler,
    device: DeviceInfo,
    with_scores: bool,
}

impl Evaluator {
    pub fn new(device: &Device, renderer: Renderer, destination: &Destination, with_scores: bool) -> Result<Self> {
        let tiler = Tiler::new(device, &renderer.workspace)?;
        let mut evaluator = Self { renderer, tiler, device: device.info(), with_scores };
        evaluator.warm_up(destination).map(|()| evaluator)
    }

    pub fn run(
        &mut self,
        views: &[SceneView],
        selection: &Selection,
        destination: &Destination,
        observer: &dyn Observer,
    ) -> Result<Report> {
        let n_pixels: usize = views.iter().map(|view| view.target.window.n_pixels()).sum();
        observer.begin(views.len(), n_pixels as u64, "rays");
        let started = Instant::now();
        let reports = self.all(views, destination, observer)?;
        let rays_per_second = n_pixels as f64 / started.elapsed().as_secs_f64();

        let Renderer { kernel, sampling, ref workspace, ref startup, ref field, .. } = self.renderer;
        let protocol = Protocol {
            sampling,
            audit_floor_db: (sampling == Sampling::Fast).then_some(AUDIT_FLOOR_DB),
            precision: if kernel.is_f16() { "f16" } else { "f32" },
            kernel,
            split: selection.split,
            downscale: selection.downscale,
            crop: selection.crop,
            recipe: field.recipe.clone(),
        };
        let fingerprint = fingerprint(field, views, &protocol);
        let rendering = Some(Rendering { rays_per_second, startup: startup.clone(), fingerprint, protocol });
        Ok(Report { rendering, ..Report::new(reports, Vec::new(), workspace, self.device.clone()) })
    }

    fn warm_up(&mut self, destination: &Destination) -> Result<()> {
        let started = Instant::now();
        let filters = destination.outputs.iter().filter_map(|output| match output {
            Output::Depth | Output::Distance | Output::DepthMod => Some(Filter::DepthColours),
            Output::Normals => Some(Filter::Normals),
            Output::DepthNormals => Some(Filter::DepthNormals),
            Output::Rgb | Output::Opacity | Output::SsimMap => None,
        });
        filters.chain(self.with_scores.then_some(Filter::Ssim)).try_for_each(|filter| self.tiler.warm_up(filter))?;
        self.renderer.startup.compile_seconds += started.elapsed().as_secs_f64();
        Ok(())
    }

    fn all(
        &mut self,
        views: &[SceneView],
        destination: &Destination,
        observer: &dyn Observer,
    ) -> Result<Vec<ViewReport>> {
        // No queue, so that the host holds two views at most.
        let (sender, finished) = mpsc::sync_channel::<(ViewReport, Vec<Artefact>)>(0);
        thread::scope(|scope| {
            let write = move |(report, artefacts): (ViewReport, Vec<Artefact>)| {
                artefacts.iter().try_for_each(|artefact| destination.write(&report.name, artefact))?;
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
        let background = self.renderer.field.recipe.background;
        let photo = self.with_scores.then(|| view.photo.clone()).transpose()?;
        let progress = |n_pixels: usize| {
            observer.advance(n_pixels);
            super::check_interrupt(observer)
        };
        let (frame, truth) = thread::scope(|scope| {
            let truth = photo.map(|photo| scope.spawn(move || photo.load(background).map(|whole| whole.crop(window))));
            (self.renderer.render(&view.target, &progress), truth.map(joined).transpose())
        });
        let (frame, truth) = (frame?, truth?);
        if let Some(audit) = frame.audit.filter(|audit| !audit.passes()) {
            log::warn!(
                "{}: fast sampling agreed with exact to {:.1} dB, below the floor of {AUDIT_FLOOR_DB} dB, so it was rendered exactly",
                view.name,
                audit.agreement_db
            );
        }

        let with_map = destination.wants(Output::SsimMap);
        let scored =
            truth.map(|truth| metrics::score(&mut self.tiler, [&frame.rgb, &truth], with_map, &|_| ())).transpose()?;
        let (scores, ssim_map) = scored.unzip();
        scores.inspect(|scores| warn_if_too_small(&view.name, scores));
        let evaluations_per_ray = frame.n_density_evaluations as f64 / window.n_pixels() as f64;
        let sampled = Some(Sampled {
            sampling: frame.sampling,
            audit: frame.audit,
            evaluations_per_ray,
            trained_on: view.trained_on,
        });
        let artefacts = self.artefacts(&destination.outputs, &frame, &view.target, ssim_map.flatten())?;
        let (name, seconds) = (view.name.clone(), started.elapsed().as_secs_f64());
        Ok((ViewReport { name, scores, seconds, width: window.width, height: window.height, sampled }, artefacts))
    }

    fn artefacts(
        &mut self,
        outputs: &[Output],
        frame: &Frame,
        target: &Target,
        mut ssim_map: Option<Raster>,
    ) -> Result<Vec<Artefact>> {
        let Frame { rgb, depth, opacity, .. } = frame;
        let mut artefacts = Vec::new();
        for &output in outputs {
            let tiler = &mut self.tiler;
            let (values, picture) = match output {
                Output::Rgb => (rgb.clone(), None),
                Output::Opacity => (opacity.clone(), None),
                Output::Depth | Output::Distance => {
                    let values = if output == Output::Depth { depth.clone() } else { frame.distance(target) };
                    let [picture, _] = metrics::depth_colours(tiler, &values, opacity)?;
                    (values, Some(picture))
                }
                Output::DepthMod => {
                    metrics::depth_colours(tiler, depth, opacity).map(|[_, picture]| (picture, None))?
                }
                Output::DepthNormals => (metrics::depth_normals(tiler, depth, opacity)?, None),
                Output::Normals => {
                    metrics::normals(tiler, depth, opacity, target).map(|[values, picture]| (values, Some(picture)))?
                }
                Output::SsimMap => match ssim_map.take() {
                    Some(map) => (map, None),
                    None => continue,
                },
            };
            artefacts.push(Artefact { output, values, picture });
        }
        Ok(artefacts)
    }
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Leaves out the device and its kernel, which move a result by rounding only.
fn fingerprint(field: &Field, views: &[SceneView], protocol: &Protocol) -> String {
    let Protocol { sampling, precision, split, downscale, recipe, .. } = protocol;
    let mut hasher = blake3::Hasher::new();
    hasher.update(field.digest.as_bytes());
    hasher.update(serde_json::json!([sampling, precision, split, downscale, recipe]).to_string().as_bytes());
    for SceneView { name, target, .. } in views {
        hasher.update(serde_json::json!([name, target.window, target.bounds]).to_string().as_bytes());
        hasher.update(bytemuck::bytes_of(&target.world_camera()));
    }
    hasher.finalize().to_hex().to_string()
}
