//! Estimates a run's PSNR. Each round draws pixels on the host, and the devices render them.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rayon::prelude::*;

use super::{DevicePool, FitCheck, PoolMember, Task, in_parallel};
use crate::caveat::Caveat;
use crate::error::{Error, Result};
use crate::io::images::{Blend, Composited, Raster, Rows};
use crate::metrics::{self, Decibels, Estimate, EstimateGoal, GOOD_DB, Round, Scores, ViewSample};
use crate::render::RenderedPixels;
use crate::report::{Sampled, Shard, ViewReport};
use crate::run::scene::SceneView;
use crate::sync::lock;

/// A whole view's audit would cost more than its sample, so it gets one ray for this many of the first round's.
const DRAWS_PER_AUDIT_RAY: u64 = 16;
/// The first view is checked against its photograph on a grid of at most this many pixels a side.
const MISFIT_SIDE: u32 = 24;
/// A shift shows only at edges, so it takes more pixels to find.
const SHIFT_SIDE: u32 = 48;

struct SampledView<'a> {
    view: &'a SceneView,
    sample: ViewSample,
    photo_hash: Option<String>,
    /// This is `None` until the view is first rendered.
    sampled: Option<Sampled>,
    n_evaluations: u64,
    seconds: f64,
    device: Option<String>,
}

impl DevicePool {
    /// Returns the reports of the task's own views, and the number of rays that were rendered. It decodes `n_at_once`
    /// photographs at a time.
    ///
    /// When to stop depends on every view, so a shard samples the other shards' views too.
    pub(super) fn estimate(
        &mut self,
        views: &[SceneView],
        task: &Task<'_>,
        goal: EstimateGoal,
        n_at_once: usize,
    ) -> Result<(Vec<ViewReport>, u64)> {
        if task.own_views(views).next().is_none() {
            return Ok((Vec::new(), 0));
        } else if task.shard.is_some_and(|shard| shard.count > 1) {
            log::info!("every shard samples all views, so that all stop at the same round");
        }
        let scoring = task.scoring.unwrap_or_default();
        let blend = scoring.blend_for(&self.primary().renderer().field);
        let mut states = Vec::from_iter(views.iter().map(|view| SampledView {
            view,
            sample: ViewSample::new(goal.seed, view.index, scoring),
            photo_hash: None,
            sampled: None,
            n_evaluations: 0,
            seconds: 0.0,
            device: None,
        }));
        let (mut round, mut n_rays) = (goal.first_round(views.len()), 0);
        let results = loop {
            let most = views.iter().map(|view| round.n_per_view().min(view.target.window.n_pixels() as u64));
            task.observer.begin_round(round.index, most.sum::<u64>().saturating_sub(n_rays));
            for group in states.chunks_mut(n_at_once.max(self.members.len())) {
                group.iter_mut().for_each(|state| state.sample.begin(round));
                while group.iter().any(|state| state.sample.is_behind()) {
                    for states in group.chunks_mut(n_at_once) {
                        let drawn: Vec<_> = states.par_iter_mut().map(|state| state.draw(blend, views.len())).collect();
                        drawn.into_iter().collect::<Result<()>>()?;
                    }
                    self.share(group, |member, state| state.render(member, round, task).map_err(|it| state.place(it)))?;
                }
            }
            let results = Vec::from_iter(states.iter().map(|state| state.sample.result(round)));
            n_rays = results.iter().map(|(_, estimate)| estimate.n_rays).sum();
            let Some(next) = goal.next_round(round, &results) else { break results };
            if let Some((psnr, estimate)) = Estimate::of_mean(results.into_iter()) {
                task.observer.round_done(&estimate.describe(Decibels(psnr)));
            }
            round = next;
        };

        let own = task.shard.unwrap_or(Shard::WHOLE).positions(views.len());
        let mut reports = Vec::new();
        for (state, result) in own.map(|position| (&states[position], results[position])) {
            let is_suspect = |check: &FitCheck<'_>| result.0 <= GOOD_DB || check.registered_at.is_some();
            let check = task.fit_check.filter(|check| reports.is_empty() && is_suspect(check));
            let misfit = check.map(|check| self.misfit(state, blend, check)).transpose()?.flatten();
            let misfit = misfit.map(|misfit| Caveat::of(&state.place(misfit)));
            reports.push(ViewReport { misfit, ..state.report(result) });
        }
        Ok((reports, n_rays))
    }

    /// Divides `items` among the devices. An item that a device fails on goes to another.
    fn share<T: Send>(
        &mut self,
        items: &mut [T],
        work: impl Fn(&mut PoolMember, &mut T) -> Result<()> + Sync,
    ) -> Result<()> {
        let waiting = Mutex::new(VecDeque::from_iter(items));
        let next = || lock(&waiting).pop_front();
        let work_through = |member: &mut PoolMember| {
            while let Some(item) = next() {
                if let Err(error) = work(member, item) {
                    lock(&waiting).push_front(item);
                    return Err(error);
                }
            }
            Ok(())
        };
        while !lock(&waiting).is_empty() {
            let members = self.members.iter_mut().enumerate().filter(|(_, member)| member.failure.is_none());
            for (index, result) in in_parallel(members, |(index, member)| (index, work_through(member))) {
                result.or_else(|error| self.mark_failed(index, error))?;
            }
        }
        Ok(())
    }

    fn misfit(&mut self, state: &SampledView<'_>, blend: Blend, check: FitCheck<'_>) -> Result<Option<Error>> {
        let (target, photo) = (&state.view.target, state.photo(blend)?);
        let pixels = metrics::grid_of_pixels(&photo, check.registered_at.map_or(MISFIT_SIDE, |_| SHIFT_SIDE));
        if pixels.is_empty() {
            return Ok(None);
        }
        let sampling = state.sampled.as_ref().map_or(self.primary().renderer().sampling, |it| it.sampling);
        let render =
            self.on_any(|it| it.attempt(|renderer| renderer.render_pixels(target, sampling, &pixels, &|_| ())))?;
        let shift =
            check.registered_at.map_or(Ok(None), |factor| metrics::shift(&photo, &pixels, &render.rgb, factor))?;
        let as_row = |[rgb, opacity]: [Vec<f32>; 2]| {
            let row = |channels, values| Arc::new(Raster { width: pixels.len() as u32, height: 1, channels, values });
            Composited { rgb: row(3, rgb), opacity: row(1, opacity), mask: None }
        };
        let picked = |image: &dyn Rows| pixels.iter().map(|&[x, y]| image.span(x, y, 1)).collect::<Result<Vec<_>>>();
        let photo = as_row([picked(&*photo.rgb)?.concat(), picked(&*photo.opacity)?.concat()]);
        let render = as_row([render.rgb.into_flattened(), render.opacity]);
        let background = self.primary().renderer().field.settings.background;
        Ok(metrics::mismatch([&render, &photo], background, check.likely_cause)?.or(shift))
    }
}

impl SampledView<'_> {
    fn place(&self, error: Error) -> Error {
        error.at(format_args!("view {}", self.view.name))
    }

    fn photo(&self, blend: Blend) -> Result<Composited> {
        self.view.photo.clone()?.composited(self.view.target.window, blend)
    }

    fn draw(&mut self, blend: Blend, n_views: usize) -> Result<()> {
        if !self.sample.needs_photo() {
            return Ok(());
        }
        let (started, file) = (Instant::now(), self.view.photo.clone()?);
        if self.photo_hash.is_none() {
            self.photo_hash = Some(file.file_hash()?);
        }
        let drawn = self.photo(blend).and_then(|photo| self.sample.draw(&photo, n_views));
        self.seconds += started.elapsed().as_secs_f64();
        drawn.map_err(|error| self.place(error.in_file(&file.path)))
    }

    fn render(&mut self, member: &mut PoolMember, round: Round, task: &Task<'_>) -> Result<()> {
        let (started, SceneView { name, target, trained_on, .. }) = (Instant::now(), self.view);
        let sampling = match &self.sampled {
            Some(sampled) => sampled.sampling,
            None => {
                let max_rays = (round.n_per_view() / DRAWS_PER_AUDIT_RAY) as usize;
                let (sampling, audit) = member.evaluator.attempt(|it| it.audit_briefly(target, max_rays))?;
                if let Some(failure) = audit.and_then(|audit| audit.failure()) {
                    log::warn!("{name}: {failure}, so it is sampled exactly");
                }
                self.sampled = Some(Sampled { sampling, audit, evaluations_per_ray: 0.0, trained_on: *trained_on });
                sampling
            }
        };
        let (pixels, progress) = (Vec::from_iter(self.sample.pixels()), |n_rays| task.observer.advance(n_rays));
        let RenderedPixels { rgb, n_density_evaluations, .. } =
            member.evaluator.attempt(|renderer| renderer.render_pixels(target, sampling, &pixels, &progress))?;
        self.sample.record(&rgb)?;
        self.n_evaluations += n_density_evaluations;
        self.seconds += started.elapsed().as_secs_f64();
        self.device = Some(member.label.clone());
        Ok(())
    }

    fn report(&self, (psnr, estimate): (f64, Estimate)) -> ViewReport {
        let SceneView { name, index, target, .. } = self.view;
        let evaluations_per_ray = self.n_evaluations as f64 / estimate.n_rays as f64;
        ViewReport {
            scores: Some(Scores::new(Decibels(psnr), None)),
            estimate: Some(estimate),
            seconds: self.seconds,
            photo_hash: self.photo_hash.clone(),
            sampled: self.sampled.clone().map(|sampled| Sampled { evaluations_per_ray, ..sampled }),
            device: self.device.clone(),
            ..ViewReport::new(name, *index, [target.window.width, target.window.height], Instant::now())
        }
    }
}
