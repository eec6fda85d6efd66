//! Estimates a run's PSNR. Each round draws pixels on the host, and the devices render them.

use std::sync::Arc;
use std::time::Instant;

use rayon::prelude::*;

use super::Run;
use crate::caveat::Caveat;
use crate::error::Setting;
use crate::error::{Error, Result};
use crate::io::images::{Blend, Composited, Raster, Rows};
use crate::metrics::Scoring;
use crate::metrics::{self, Decibels, Estimate, EstimateGoal, GOOD_DB, Round, Scores, ViewSample};
use crate::model::EvalRules;
use crate::report::{Sampled, Shard, ViewReport};
use crate::run::Observer;
use crate::run::pool::{DeviceWorker, Pool};
use crate::run::scene::SceneView;

/// A whole view's audit would cost more than its sample, so it gets one ray for this many of the first round's.
const DRAWS_PER_AUDIT_RAY: u64 = 16;
/// The first view is checked against its photograph on a grid of at most this many pixels a side.
const MISMATCH_SIDE: u32 = 24;
/// A shift shows only at edges, so it takes more pixels to find.
const SHIFT_SIDE: u32 = 48;

struct SampledView<'a> {
    view: &'a SceneView,
    blend: Blend,
    sample: ViewSample,
    /// The report lacks its scores until the last round.
    report: ViewReport,
    n_evaluations: u64,
}

impl Run<'_> {
    /// Returns the reports of the task's own views, and the number of rays that were rendered.
    ///
    /// When to stop depends on every view, so a shard samples the other shards' views too.
    pub fn estimate(&self, pool: &mut Pool, goal: EstimateGoal) -> Result<(Vec<ViewReport>, u64)> {
        let (views, shard) = (&self.scene.views, self.task.shard.unwrap_or(Shard::WHOLE));
        if shard.positions(views.len()).len() == 0 {
            return Ok((Vec::new(), 0));
        } else if shard.count > 1 {
            log::info!("every shard samples all views, so that all stop at the same round");
        }
        let scoring = self.task.scoring.unwrap_or_default();
        if scoring == Scoring::Multinerf && self.spec.field.loader.eval != EvalRules::default() {
            let cause = "an estimate cannot follow this run's eval_crop_borders or eval_quantize_metrics";
            let error = Error::usage(cause, "score every pixel, or choose another `protocol`");
            return Err(error.about([Setting::Protocol]));
        }
        let mut states = Vec::from_iter(views.iter().map(|view| SampledView {
            view,
            blend: scoring.blend_for(&self.spec.field),
            sample: ViewSample::new(goal.seed, view.index, scoring),
            report: ViewReport::new(&view.name, view.index, view.target.window),
            n_evaluations: 0,
        }));
        let (mut round, mut n_rays) = (goal.first_round(views.len()), 0);
        let results = loop {
            let most = views.iter().map(|view| round.n_per_view().min(view.target.window.n_pixels() as u64));
            self.observer.begin_round(round.index, most.sum::<u64>().saturating_sub(n_rays));
            self.sample(pool, &mut states, round)?;
            let results = Vec::from_iter(states.iter().map(|state| state.sample.result(round)));
            n_rays = results.iter().map(|(_, estimate)| estimate.n_rays).sum();
            let Some(next) = goal.next_round(round, &results) else { break results };
            if let Some((psnr, estimate)) = Estimate::of_mean(results.into_iter()) {
                log::info!("so far {}", estimate.describe(Decibels(psnr)));
            }
            round = next;
        };

        let mut reports = Vec::new();
        for (state, (psnr, estimate)) in shard.positions(views.len()).map(|at| (&states[at], results[at])) {
            let cause = self.mismatch_cause(state.view).filter(|_| psnr <= GOOD_DB || self.registered_at().is_some());
            let mismatch = cause.map(|cause| self.find_mismatch_on_grid(pool, state, cause)).transpose()?.flatten();
            let evaluations_per_ray = state.n_evaluations as f64 / estimate.n_rays as f64;
            reports.push(ViewReport {
                scores: Some(Scores::new(Decibels(psnr), None)),
                estimate: Some(estimate),
                mismatch: mismatch.map(|mismatch| Caveat::of(&state.view.place(mismatch))),
                sampled: state.report.sampled.clone().map(|sampled| Sampled { evaluations_per_ray, ..sampled }),
                ..state.report.clone()
            });
        }
        Ok((reports, n_rays))
    }

    /// Draws and renders one round. It decodes only as many photographs at a time as the host's plan has room for.
    fn sample(&self, pool: &mut Pool, states: &mut [SampledView<'_>], round: Round) -> Result<()> {
        let (n_views, n_at_once) = (states.len(), self.host.n_images_at_once);
        for group in states.chunks_mut(n_at_once.max(pool.workers.len())) {
            group.iter_mut().for_each(|state| state.sample.begin(round));
            while group.iter().any(|state| state.sample.is_behind()) {
                for states in group.chunks_mut(n_at_once) {
                    let drawn: Vec<_> = states.par_iter_mut().map(|state| state.draw(n_views)).collect();
                    drawn.into_iter().collect::<Result<()>>()?;
                }
                let render = |worker: &mut DeviceWorker, state: &mut &mut SampledView<'_>| {
                    state.render(worker, round, self.observer).map_err(|error| state.view.place(error))
                };
                pool.share(&mut *group, render, Ok)?;
            }
        }
        Ok(())
    }

    fn find_mismatch_on_grid(&self, pool: &mut Pool, state: &SampledView<'_>, cause: &str) -> Result<Option<Error>> {
        let (target, photo, registered_at) = (&state.view.target, state.photo()?, self.registered_at());
        let pixels = metrics::grid_of_pixels(&photo, registered_at.map_or(MISMATCH_SIDE, |_| SHIFT_SIDE));
        if pixels.is_empty() {
            return Ok(None);
        }
        let sampling = state.report.sampled.as_ref().map_or(self.spec.options.sampling, |it| it.sampling);
        let render = pool.with_renderer(|renderer| renderer.render_pixels(target, sampling, &pixels, &|_| ()))?;
        let shift = registered_at.map_or(Ok(None), |factor| metrics::shift(&photo, &pixels, &render.rgb, factor))?;
        let as_row = |[rgb, opacity]: [Vec<f32>; 2]| {
            let row = |channels, values| Arc::new(Raster { width: pixels.len() as u32, height: 1, channels, values });
            Composited { rgb: row(3, rgb), opacity: row(1, opacity), mask: None }
        };
        let picked = |image: &dyn Rows| pixels.iter().map(|&[x, y]| image.span(x, y, 1)).collect::<Result<Vec<_>>>();
        let photo = as_row([picked(&*photo.rgb)?.concat(), picked(&*photo.opacity)?.concat()]);
        let render = as_row([render.rgb.into_flattened(), render.opacity]);
        Ok(metrics::mismatch([&render, &photo], self.spec.field.settings.background, cause)?.or(shift))
    }
}

impl SampledView<'_> {
    fn photo(&self) -> Result<Composited> {
        self.view.photo.clone()?.composited(self.view.target.window, self.blend)
    }

    fn draw(&mut self, n_views: usize) -> Result<()> {
        if !self.sample.needs_photo() {
            return Ok(());
        }
        let (started, file) = (Instant::now(), self.view.photo.clone()?);
        if self.report.photo_hash.is_none() {
            self.report.photo_hash = Some(file.file_hash()?);
        }
        let drawn = self.photo().and_then(|photo| self.sample.draw(&photo, n_views));
        self.report.seconds += started.elapsed().as_secs_f64();
        drawn.map_err(|error| self.view.place(error.in_file(&file.path)))
    }

    fn render(&mut self, worker: &mut DeviceWorker, round: Round, observer: &dyn Observer) -> Result<()> {
        let (started, SceneView { name, target, trained_on, .. }) = (Instant::now(), self.view);
        let sampling = match &self.report.sampled {
            Some(sampled) => sampled.sampling,
            None => {
                let (sampling, audit) =
                    worker.audit(name, target, (round.n_per_view() / DRAWS_PER_AUDIT_RAY) as usize)?;
                self.report.sampled =
                    Some(Sampled { sampling, audit, evaluations_per_ray: 0.0, trained_on: *trained_on });
                sampling
            }
        };
        let (pixels, progress) = (Vec::from_iter(self.sample.pixels()), |n_rays| observer.advance(n_rays));
        let rendered =
            worker.device.attempt(|(renderer, _)| renderer.render_pixels(target, sampling, &pixels, &progress))?;
        self.sample.record(&rendered.rgb)?;
        self.n_evaluations += rendered.n_density_evaluations;
        self.report.seconds += started.elapsed().as_secs_f64();
        self.report.device = Some(worker.label.clone());
        Ok(())
    }
}
