//! What a table says about how its scores were made: its caption, its footnotes, and why runs cannot be set side by side.

use std::collections::HashMap;

use super::Grid;
use crate::metrics::Estimate;
use crate::report::facts::joined;
use crate::report::stored::{ORIGIN, PROTOCOL, StoredRun, StoredView, distinct, in_words};

/// A caption lists this many sizes, and gives the range of more.
const MAX_SIZES: usize = 3;

/// Compares each run with the earlier ones, and keeps its differences from the first that differs. Of earlier runs that
/// were scored alike only one is looked at, so that the time grows with the runs and not with their square.
pub(super) fn differences(runs: &[StoredRun]) -> Vec<String> {
    let (mut of_scenes, mut of_protocols) = (HashMap::<&String, Vec<&StoredRun>>::new(), Vec::<&StoredRun>::new());
    let mut found = Vec::new();
    for run in runs {
        let of_scene = of_scenes.entry(&run.scene).or_default();
        let in_scene = |earlier: &&StoredRun| {
            [earlier.differences(run, |_| true), Vec::from_iter(earlier.other_photographs(run))].concat()
        };
        let in_protocol = |earlier: &&StoredRun| earlier.differences(run, |condition| condition == PROTOCOL);
        let mut all = of_scene.iter().map(in_scene).chain(of_protocols.iter().map(in_protocol));
        found.extend(all.find(|it| !it.is_empty()).into_iter().flatten());
        let is_alike = |it: &&StoredRun| {
            (it.program, &it.conditions, it.views.len()) == (run.program, &run.conditions, run.views.len())
                && it.other_photographs(run).is_none()
        };
        if !of_scene.iter().any(is_alike) {
            of_scene.push(run);
        }
        if of_protocols.iter().all(|earlier| !in_protocol(earlier).is_empty()) {
            of_protocols.push(run);
        }
    }
    found
}

impl Grid<'_> {
    /// States the protocol, the size, the background and the sampling.
    pub fn caption(&self) -> String {
        let listed = |values: Vec<String>| match &values[..] {
            [] => "not stated".into(),
            [only] => only.clone(),
            [others @ .., last] => format!("{} and {last}", others.join(", ")),
        };
        let condition = |name: &str| {
            let values = self.runs.iter().flat_map(|run| &run.conditions).filter(|(own, _)| *own == name);
            distinct(values.map(|(_, value)| match value.as_str() {
                "[1.0,1.0,1.0]" => "white",
                "[0.0,0.0,0.0]" => "black",
                other => other,
            }))
        };
        let views = || self.runs.iter().flat_map(|run| &run.views);
        let mut sizes = Vec::from_iter(views().filter(|view| view.width > 0).map(|view| [view.width, view.height]));
        sizes.sort_by_key(|&[width, height]| (u64::from(width) * u64::from(height), width));
        sizes.dedup();
        let sizes = match Vec::from_iter(sizes.iter().map(|[width, height]| format!("{width} x {height}"))) {
            sizes if sizes.len() > MAX_SIZES => format!("from {} to {}", sizes[0], sizes[sizes.len() - 1]),
            sizes => listed(sizes),
        };
        let sampling = listed(distinct(views().map(|view| &view.sampling).filter(|it| !it.is_empty())));
        let (protocol, background) = (listed(condition(PROTOCOL)), listed(condition("background")));
        format!("Protocol: {protocol}. Size: {sizes}. Background: {background}. Sampling: {sampling}.")
    }

    /// Notes on what the files leave unknown, and on scores that do not cover a whole split or every sample.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.subsets().into_iter().chain(self.unknown_conditions()));
        for run in self.runs.iter().filter(|run| run.mean.is_some_and(|mean| mean.psnr.0.is_infinite())) {
            notes.push(format!("{} has infinite PSNR, because a view equals its photograph.", run.name()));
        }
        notes.extend(ORIGIN.into_iter().filter_map(|key| self.origins(key)));
        for warning in distinct(self.runs.iter().flat_map(|run| &run.warnings)) {
            let names = self.names(|run| run.warnings.iter().any(|it| it.to_string() == warning));
            notes.extend(names.map(|names| format!("{names}: {warning}.")));
        }
        let estimated = self.names(|run| run.estimate.is_some());
        notes.extend(estimated.map(|it| format!("Estimated from a sample of the pixels: {it}. {}", Estimate::CAVEAT)));
        let fast = self.names(|run| run.views.iter().any(StoredView::is_fast));
        notes.extend(
            fast.map(|it| format!("Scored with fast sampling, which is for previews and can lose floaters: {it}.")),
        );
        notes.extend(self.quoted());
        notes
    }

    fn runs_on(&self, scene: &str) -> Vec<&StoredRun> {
        self.labels.iter().filter_map(|label| self.run(label, scene)).collect()
    }

    fn subsets(&self) -> Option<String> {
        let count = |scene: &String| self.runs_on(scene).iter().find(|run| run.is_subset).map(|run| run.views.len());
        let counts = Vec::from_iter(self.scenes.iter().map(count));
        let listed = match counts[..] {
            [Some(first), _, ..] if counts.iter().all(|&it| it == Some(first)) => format!("{first} of each scene"),
            _ => joined(self.scenes.iter().zip(counts).map(|(scene, count)| Some(format!("{} of {scene}", count?))))?,
        };
        Some(format!("Only a subset of the views is scored: {listed}."))
    }

    fn unknown_conditions(&self) -> Option<String> {
        let is_in_doubt = |scene: &&String| {
            let runs = self.runs_on(scene);
            runs.len() > 1 && runs.iter().any(|run| run.program != runs[0].program || !run.identifies_photographs())
        };
        let scenes = joined(self.scenes.iter().filter(is_in_doubt).cloned().map(Some))?;
        Some(format!(
            "The files for {scenes} do not all say which photographs, size and background they were scored on."
        ))
    }

    fn quoted(&self) -> Option<String> {
        let of_method = |method: &String| {
            let quotes = || self.quotes.0.iter().filter(|quote| quote.method == *method);
            let sources = distinct(quotes().map(|quote| &quote.source).filter(|it| !it.is_empty())).join(" and ");
            let lacks_scene = self.scenes.iter().any(|scene| !quotes().any(|quote| quote.is_of(scene)));
            let mean = (lacks_scene && quotes().any(|quote| quote.is_of("mean")))
                .then_some(", whose mean may cover other scenes");
            quotes().next().map(|_| {
                format!(
                    "{method}{}{sources}{}",
                    if sources.is_empty() { "" } else { " from " },
                    mean.unwrap_or_default()
                )
            })
        };
        let methods = Some(Vec::from_iter(self.labels.iter().filter_map(of_method))).filter(|it| !it.is_empty())?;
        Some(format!("† Quoted, and not scored here, so the protocol may differ: {}.", methods.join("; ")))
    }

    /// Lists the runs by their split or their downscale, if those differ or if any was scored on the train split.
    fn origins(&self, key: &str) -> Option<String> {
        let origin = |run: &StoredRun| run.protocol.get(key).filter(|value| !value.is_null()).map(in_words);
        let values = distinct(self.runs.iter().filter_map(origin));
        let line =
            |value: &String| Some(format!("{value} for {}", self.names(|run| origin(run).as_ref() == Some(value))?));
        let lines = Vec::from_iter(values.iter().filter_map(line));
        (values.len() > 1 || values == ["train"]).then(|| format!("The {key} is {}.", lines.join("; ")))
    }

    /// A method that is listed on every scene is named once.
    fn names(&self, is_listed: impl Fn(&StoredRun) -> bool) -> Option<String> {
        joined(self.labels.iter().flat_map(|label| {
            let runs =
                Vec::from_iter(self.scenes.iter().filter_map(|it| self.run(label, it)).filter(|run| is_listed(run)));
            match runs.len() > 2 && runs.len() == self.scenes.len() {
                true => vec![Some(format!("{label} on every scene"))],
                false => runs.iter().map(|run| Some(run.name())).collect(),
            }
        }))
    }
}
