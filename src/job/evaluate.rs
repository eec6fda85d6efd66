//! `eval` and `render`. While a view renders, its photograph is decoded and the last view's files are written.

use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use super::scene::SceneView;
use super::{Observer, Scene, warn_if_too_small};
use crate::backend::Filter;
use crate::device::Device;
use crate::error::Result;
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
    let tiler = Tiler::new(device, &renderer.workspace)?;
    let mut run = Run { renderer, tiler, destination, with_scores, observer };
    run.warm_up()?;

    let n_pixels: usize = scene.views.iter().map(|view| view.target.window.n_pixels()).sum();
    observer.begin(scene.views.len(), n_pixels as u64, "rays");
    let started = Instant::now();
    let views = run.all(&scene.views)?;
    let rays_per_second = n_pixels as f64 / started.elapsed().as_secs_f64();

    let Renderer { kernel, sampling, workspace, mut startup, field, .. } = run.renderer;
    startup.load_seconds = scene.load_seconds;
    let protocol = Protocol {
        sampling,
        audit_floor_db: (sampling == Sampling::Fast).then_some(AUDIT_FLOOR_DB),
        precision: if kernel.is_f16() { "f16" } else { "f32" },
        kernel,
        split: scene.selection.split,
        downscale: scene.selection.downscale,
        crop: scene.selection.crop,
        recipe: field.recipe.clone(),
    };
    let mut report = Report::new(views, scene.skipped.clone(), &workspace, device.info());
    report.rendering =
        Some(Rendering { rays_per_second, startup, fingerprint: fingerprint(scene, &protocol), protocol });
    report.write(&destination.folder)?;
    Ok(report)
}

struct Run<'a> {
    renderer: Renderer,
    tiler: Tiler,
    destination: &'a Destination,
    with_scores: bool,
    observer: &'a dyn Observer,
}

impl Run<'_> {
    fn warm_up(&mut self) -> Result<()> {
        let started = Instant::now();
        let filters = self.destination.outputs.iter().filter_map(|output| match output {
            Output::Depth | Output::Distance | Output::DepthMod => Some(Filter::DepthColours),
            Output::Normals => Some(Filter::Normals),
            Output::DepthNormals => Some(Filter::DepthNormals),
            Output::Rgb | Output::Opacity | Output::SsimMap => None,
        });
        filters.chain(self.with_scores.then_some(Filter::Ssim)).try_for_each(|filter| self.tiler.warm_up(filter))?;
        self.renderer.startup.compile_seconds += started.elapsed().as_secs_f64();
        Ok(())
    }

    fn all(&mut self, views: &[SceneView]) -> Result<Vec<ViewReport>> {
        let (destination, observer) = (self.destination, self.observer);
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
                let done = self.one(view).map_err(|error| error.at(format_args!("view {}", view.name)))?;
                if sender.send(done).is_err() {
                    break;
                }
            }
            drop(sender);
            joined(writer)
        })
    }

    fn one(&mut self, view: &SceneView) -> Result<(ViewReport, Vec<Artefact>)> {
        let (started, window) = (Instant::now(), view.target.window);
        let background = self.renderer.field.recipe.background;
        let photo = self.with_scores.then(|| view.photo.clone()).transpose()?;
        let (frame, truth) = thread::scope(|scope| {
            let truth = photo.map(|photo| scope.spawn(move || photo.load(background).map(|whole| whole.crop(window))));
            (
                self.renderer.render(&view.target, &|n_pixels| self.observer.advance(n_pixels)),
                truth.map(joined).transpose(),
            )
        });
        let (frame, truth) = (frame?, truth?);
        if let Some(audit) = frame.audit.filter(|audit| !audit.passes()) {
            log::warn!(
                "{}: fast sampling agreed with exact to {:.1} dB, below the floor of {AUDIT_FLOOR_DB} dB, so it was rendered exactly",
                view.name,
                audit.agreement_db
            );
        }

        let with_map = self.destination.wants(Output::SsimMap);
        let scored =
            truth.map(|truth| metrics::score(&mut self.tiler, [&frame.rgb, &truth], with_map, &|_| ())).transpose()?;
        let (scores, ssim_map) = scored.unzip();
        scores.inspect(|scores| warn_if_too_small(&view.name, scores));
        let evaluations_per_ray = frame.n_density_evaluations as f64 / window.n_pixels() as f64;
        let sampled = Some(Sampled { sampling: frame.sampling, audit: frame.audit, evaluations_per_ray });
        let artefacts = self.artefacts(&frame, &view.target, ssim_map.flatten())?;
        let (name, seconds) = (view.name.clone(), started.elapsed().as_secs_f64());
        Ok((ViewReport { name, scores, seconds, width: window.width, height: window.height, sampled }, artefacts))
    }

    fn artefacts(&mut self, frame: &Frame, target: &Target, mut ssim_map: Option<Raster>) -> Result<Vec<Artefact>> {
        let Frame { rgb, depth, opacity, .. } = frame;
        let mut artefacts = Vec::new();
        for &output in &self.destination.outputs {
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
fn fingerprint(scene: &Scene, protocol: &Protocol) -> String {
    let Protocol { sampling, precision, split, downscale, recipe, .. } = protocol;
    let mut hasher = blake3::Hasher::new();
    hasher.update(scene.trained.field.digest.as_bytes());
    hasher.update(serde_json::json!([sampling, precision, split, downscale, recipe]).to_string().as_bytes());
    for SceneView { name, target, .. } in &scene.views {
        hasher.update(serde_json::json!([name, target.window, target.bounds]).to_string().as_bytes());
        hasher.update(bytemuck::bytes_of(&target.world_camera()));
    }
    hasher.finalize().to_hex().to_string()
}
