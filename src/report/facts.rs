//! A report in words, which the terminal, `scores.md`, the page and the JUnit file share.

use std::collections::BTreeMap;

use super::{DeviceReport, Metric, Rendering, RunReport, Sampled, TrainingReport, ViewReport};
use crate::caveat::Caveat;
use crate::memory::Bytes;
use crate::metrics::{Estimate, Scores};
use crate::render::Sampling;

/// A note names at most this many views.
const MAX_NAMED: usize = 12;

/// Each fact has a name and a text.
pub(crate) type Facts = Vec<(&'static str, String)>;

impl RunReport {
    /// What was scored, and how.
    pub fn facts(&self) -> Facts {
        let step = self.rendering.as_ref().and_then(|rendering| rendering.step).map(|step| format!("step {step}"));
        let (scoring, [red, green, blue]) = self.scored_by();
        let masked = if self.is_masked() { ", inside the masks" } else { "" };
        let protocol = self.mean.map(|_| format!("{scoring}, background {red},{green},{blue}{masked}"));
        // A fast run is named so even if some views failed their audits. The notes list those.
        let sampling = if self.is_fast() { Sampling::Fast.to_string() } else { self.sampling() };
        let sampling = Some(sampling).filter(|it| !it.is_empty()).map(|it| format!("{it} sampling"));
        let training = self.training.as_ref().map(|TrainingReport { steps, seconds, views, .. }| {
            format!("{steps} steps on {} views in {seconds:.0} s", views.len())
        });
        known([
            ("PSNR", self.estimated_psnr().map(|score| format!("{score}. {}", Estimate::CAVEAT))),
            ("model", joined([self.about.model.clone(), step])),
            ("data", self.about.data.clone()),
            ("training", training),
            ("views", Some(self.which_views())),
            ("protocol", joined([protocol, sampling])),
            ("memory", Some(format!("peak {} of {}", Bytes(self.memory.peak_bytes), Bytes(self.memory.budget_bytes)))),
            ("command", self.about.command.clone()),
        ])
    }

    /// The mean PSNR with its margin and its share of the pixels, if it is an estimate.
    pub fn estimated_psnr(&self) -> Option<String> {
        Some(self.estimate?.describe(self.finite_mean()?.psnr))
    }

    /// The heading of a metric's column.
    pub fn title_of(&self, metric: Metric) -> String {
        format!("{}{}", metric.title, if self.estimate.is_some() { ", estimated" } else { "" })
    }

    fn which_views(&self) -> String {
        let count = self.views.len();
        let (split, downscale, is_subset) = match (&self.rendering, &self.comparison) {
            (Some(Rendering { fps: Some(fps), .. }), _) => {
                return format!("{count} frames of a path, at {fps} a second");
            }
            (Some(Rendering { run, .. }), _) => (Some(run.protocol.split), Some(run.protocol.downscale), run.is_subset),
            (None, Some(compared)) => (compared.protocol.split, compared.protocol.downscale, compared.is_subset),
            (None, None) => (None, None, false),
        };
        let run = self.rendering.as_ref().map(|rendering| &rendering.run);
        let which = match (split, run.and_then(|run| Some((run.shard?, run.n_views)))) {
            (Some(split), Some((shard, n_views))) => format!("shard {shard}: {count} of {n_views} {split} views"),
            (Some(split), None) => format!("{count} of the {split} split"),
            (None, _) => format!("{count} paired"),
        };
        let subset = if is_subset { " (a subset)" } else { "" };
        let crop = run.and_then(|run| run.protocol.crop).map(|crop| format!("crop {crop}"));
        joined([Some(which + subset), downscale.map(|factor| format!("downscale {factor}")), crop]).unwrap_or_default()
    }

    /// The devices, kernels, batches and hashes, which few readers need.
    pub fn details(&self) -> Facts {
        let rendering = self.rendering.as_ref();
        // A cluster has many identical devices, so they are listed by kind.
        let mut kinds = BTreeMap::<String, (usize, usize)>::new();
        for DeviceReport { info, kernel, n_views, failure, .. } in self.devices() {
            let end = if failure.is_some() { ", then failed" } else { "" };
            let work = kernel.map_or("could not start".into(), |kernel| format!("kernel {kernel}{end}"));
            let kind = kinds.entry(format!("{info}, {work}")).or_default();
            *kind = (kind.0 + 1, kind.1 + n_views);
        }
        let describe = |(kind, (count, n_views))| match self.devices().len() {
            1 => ("device", kind),
            _ => ("device", format!("{count} x {kind}; views: {n_views}")),
        };
        let alone = kinds.is_empty().then(|| ("device", self.device.to_string()));

        let memory = &self.memory;
        let batch = match memory.n_rays_per_batch {
            0 => format!("tiles of {} pixels a side", memory.tile_size),
            n_rays => format!("{n_rays} rays per batch"),
        };
        let uses = memory.bytes_by_use.iter().map(|(purpose, &bytes)| format!("{} {}", name_of(purpose), Bytes(bytes)));
        let training = self.training.as_ref().map(|TrainingReport { samples_per_second, n_parameters, .. }| {
            format!("{samples_per_second:.0} samples/s, {n_parameters} parameters")
        });
        let short = |hash: &String| format!("{hash:.12}");
        let others = known([
            ("precision", rendering.map(|rendering| rendering.run.protocol.precision.clone())),
            ("speed", rendering.map(|rendering| format!("{:.0} rays/s", rendering.rays_per_second))),
            ("trainer", training),
            ("batch", Some(format!("{batch}, limited by {}", name_of(memory.limited_by)))),
            ("memory by use", joined(uses.map(Some))),
            ("host memory", Some(Bytes(memory.host_bytes).to_string())),
            ("model hash", rendering.map(|rendering| short(&rendering.run.model_hash))),
            ("truth hash", self.truth_hash.as_ref().map(short)),
            ("raybatch", Some(self.version.clone())),
        ]);
        kinds.into_iter().map(describe).chain(alone).chain(others).collect()
    }

    /// The warnings, and whatever else a reader of the scores should know.
    pub fn notes(&self) -> Vec<String> {
        let failed_audit = |it: &Sampled| it.audit.is_some() && it.sampling == Sampling::Exact;
        let exact = listed(self.names_of(|view| view.sampled.as_ref().is_some_and(failed_audit)));
        let untrained = Some(self.skipped.len()).filter(|&count| count > 0 && self.training.is_some());
        let notes = [
            untrained.map(|count| format!("{count} of the training photographs are missing, and were not trained on")),
            exact.map(|names| format!("fast sampling failed its audit, so these were rendered exactly: {names}")),
            self.note_of_equal_views(),
        ];
        self.warnings.iter().map(Caveat::to_string).chain(notes.into_iter().flatten()).collect()
    }

    fn names_of(&self, test: impl Fn(&ViewReport) -> bool) -> impl Iterator<Item = &String> {
        self.views.iter().filter(move |view| test(view)).map(|view| &view.name)
    }

    /// The caveats that follow from the views and the skipped ones. Each was logged when it was found.
    pub fn implied_caveats(&self) -> Vec<Caveat> {
        let skipped = listed(&self.skipped).filter(|_| self.training.is_none());
        let lacking = Metric::ALL.into_iter().filter_map(|metric| {
            let has = |view: &ViewReport| metric.of(&view.scores).is_some();
            let names = listed(self.names_of(|view| !has(view))).filter(|_| self.views.iter().any(has))?;
            Some(format!("these views are too small for {}: {names}", metric.title))
        });
        let texts = skipped.map(|names| format!("not scored: {names}")).into_iter().chain(lacking);
        let trained_on = self.names_of(|view| view.sampled.as_ref().is_some_and(|it| it.trained_on));
        let trained_on = training_views(trained_on).filter(|_| self.mean.is_some());
        let mismatches = self.views.iter().filter_map(|view| view.mismatch.clone());
        texts.map(Caveat::implied).chain(trained_on).chain(mismatches).collect()
    }

    /// Adds those of these caveats, and of the implied ones, that the report does not have yet.
    pub fn add_caveats(&mut self, caveats: impl IntoIterator<Item = Caveat>) {
        for caveat in caveats.into_iter().chain(self.implied_caveats()) {
            if !self.warnings.contains(&caveat) {
                self.warnings.push(caveat);
            }
        }
    }

    pub fn note_of_equal_views(&self) -> Option<String> {
        let equal = self.views.iter().filter(|view| view.scores.is_some_and(|scores| scores.psnr.0.is_infinite()));
        let names = listed(equal.map(|view| &view.name)).filter(|_| self.mean_finite_psnr().is_some())?;
        Some(format!("the mean PSNR leaves out the views that equal their photographs: {names}"))
    }

    /// The metrics that the run has.
    pub fn metrics(&self) -> Vec<Metric> {
        Metric::ALL.into_iter().filter(|metric| metric.of(&self.mean).is_some()).collect()
    }

    /// The means, each with its name: those of a multiscale dataset's sizes, and then that of all views.
    pub fn means(&self) -> Vec<(String, Scores)> {
        let scales = self.mean_per_scale.iter().map(|scale| (scale.name(), scale.scores));
        scales.chain(self.finite_mean().map(|mean| ("mean".into(), mean))).collect()
    }

    pub fn has_changes(&self) -> bool {
        self.views.iter().any(|view| view.psnr_change.is_some())
    }

    /// The views in their own order, or from the worst change to the best if there is a baseline.
    pub fn views_to_list(&self) -> Vec<&ViewReport> {
        let change = |view: &ViewReport| view.psnr_change.map_or(f64::INFINITY, |change| change.0);
        let mut views = Vec::from_iter(&self.views);
        views.sort_by(|a, b| change(a).total_cmp(&change(b)));
        views
    }
}

impl ViewReport {
    pub fn change_text(&self) -> String {
        self.psnr_change.map_or("-".into(), |change| format!("{:+.2}", change.0))
    }
}

pub(crate) fn training_views<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<Caveat> {
    let text = |names| format!("the model was trained on these views, so their scores are too high: {names}");
    listed(names).map(text).map(Caveat::implied)
}

/// The name that a unit variant has in JSON.
pub(crate) fn name_of(value: impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default()
}

fn known(facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Facts {
    facts.into_iter().filter_map(|(name, text)| Some((name, text?))).collect()
}

pub(super) fn joined(parts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    parts.into_iter().flatten().reduce(|text, part| format!("{text}, {part}"))
}

pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let mut names = names.into_iter();
    let first = joined(names.by_ref().take(MAX_NAMED).cloned().map(Some))?;
    Some(match names.count() {
        0 => first,
        n_more => format!("{first} and {n_more} more"),
    })
}
