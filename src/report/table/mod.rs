//! `table`: the scores of methods by scenes.

mod formats;
mod paired;

use serde::{Serialize, Serializer};

pub(crate) use self::formats::TableFormat;
use self::paired::Paired;
use super::Metric;
use super::facts::joined;
use super::stored::{ORIGIN, PROTOCOL, StoredRun, StoredView, distinct, in_words};
use crate::error::{Error, Result};
use crate::io::text::suggest;
use crate::metrics::{Decibels, Estimate};

#[derive(Serialize)]
pub(crate) struct Table {
    /// The scenes, and then `mean`.
    columns: Vec<String>,
    blocks: Vec<Block>,
    notes: Vec<String>,
}

/// One metric's scores, or their differences from one method's.
#[derive(Serialize)]
struct Block {
    #[serde(serialize_with = "by_key")]
    metric: Metric,
    against: Option<String>,
    rows: Vec<Row>,
}

fn by_key<S: Serializer>(metric: &Metric, serializer: S) -> Result<S::Ok, S::Error> {
    metric.key.serialize(serializer)
}

#[derive(Serialize)]
struct Row {
    label: String,
    cells: Vec<Option<Cell>>,
}

#[derive(Clone, Copy, Serialize)]
struct Cell {
    value: Decibels,
    /// Half the width of the 95% interval of a difference or of an estimate.
    margin: Option<f64>,
    is_best: bool,
}

/// The runs by their labels and scenes.
struct Grid<'a> {
    runs: &'a [StoredRun],
    labels: Vec<String>,
    scenes: Vec<String>,
}

impl Table {
    /// Unless `allows_mixed`, runs that were not scored alike are refused.
    pub fn new(runs: &[StoredRun], against: Option<&str>, allows_mixed: bool) -> Result<Self> {
        let (labels, scenes) = (distinct(runs.iter().map(|it| &it.label)), distinct(runs.iter().map(|it| &it.scene)));
        let differences = differences(runs);
        if !differences.is_empty() && !allows_mixed {
            let cause = format!("these scores cannot be set side by side: {}", differences.join("; "));
            return Err(Error::usage(cause, "score them in the same way, or pass --mixed to allow it with a footnote"));
        }
        if let Some(against) = against.filter(|against| !labels.iter().any(|label| label == against)) {
            let remedy = suggest(against, &labels, &format!("give --against one of {}", labels.join(", ")));
            return Err(Error::usage(format!("no run has the label `{against}`"), remedy));
        }

        let grid = Grid { runs, labels, scenes };
        let is_scored = |metric: &Metric| runs.iter().any(|run| metric.of(&run.mean).is_some());
        let metrics = Vec::from_iter(Metric::ALL.into_iter().filter(is_scored));
        let mut blocks = Vec::from_iter(metrics.iter().map(|&metric| grid.scores(metric)));
        let mut notes = Vec::from_iter(differences.iter().map(|it| format!("Not comparable: {it}.")));
        notes.extend(grid.caveats());
        let estimated = grid.names(|run| run.estimate.is_some());
        notes.extend(estimated.map(|it| format!("Estimated from a sample of the pixels: {it}. {}", Estimate::CAVEAT)));
        let fast = grid.names(|run| run.views.iter().any(StoredView::is_fast));
        notes.extend(
            fast.map(|it| format!("Scored with fast sampling, which is for previews and can lose floaters: {it}.")),
        );
        if let Some(against) = against.filter(|_| grid.labels.len() > 1) {
            blocks.extend(metrics.iter().map(|&metric| grid.differences(metric, against)));
            notes.push("Differences are paired by view, and are given with their 95% intervals over the views.".into());
        }
        Ok(Self { columns: grid.scenes.into_iter().chain(["mean".into()]).collect(), blocks, notes })
    }
}

/// Compares each run with every earlier one, and keeps its differences from the first that differs.
fn differences(runs: &[StoredRun]) -> Vec<String> {
    let between = |earlier: &StoredRun, run: &StoredRun| {
        let is_same_scene = earlier.scene == run.scene;
        let mut found = earlier.differences(run, |condition| is_same_scene || condition == PROTOCOL);
        found.extend(is_same_scene.then(|| earlier.other_photographs(run)).flatten());
        found
    };
    let of_run = |(position, run)| {
        let mut earlier = Vec::from_iter(&runs[..position]);
        // A run of the same scene comes first, because it is compared in more ways.
        earlier.sort_by_key(|other| other.scene != runs[position].scene);
        earlier.into_iter().map(|other| between(other, run)).find(|found| !found.is_empty())
    };
    runs.iter().enumerate().filter_map(of_run).flatten().collect()
}

impl Grid<'_> {
    fn run(&self, label: &str, scene: &str) -> Option<&StoredRun> {
        self.runs.iter().find(|run| run.label == label && run.scene == scene)
    }

    fn scores(&self, metric: Metric) -> Block {
        let row = |label: &String| {
            let mut values = Vec::from_iter(self.scenes.iter().map(|scene| metric.of(&self.run(label, scene)?.mean)));
            // A mean over fewer scenes than the others' would favour whoever skipped the hard ones.
            values.push(values.iter().copied().sum::<Option<f64>>().map(|sum| sum / values.len() as f64));
            let mut margins =
                Vec::from_iter(self.scenes.iter().map(|it| Some(self.run(label, it)?.estimate?.margin_db)));
            margins.push(margins.iter().flatten().copied().reduce(f64::hypot).map(|sum| sum / margins.len() as f64));
            let cell =
                |(value, margin): (Option<f64>, _)| Some(Cell { value: Decibels(value?), margin, is_best: false });
            Row { label: label.clone(), cells: values.into_iter().zip(margins).map(cell).collect() }
        };
        let mut rows = Vec::from_iter(self.labels.iter().map(row));
        for column in 0..=self.scenes.len() {
            let cells = Vec::from_iter(rows.iter_mut().filter_map(|row| row.cells[column].as_mut()));
            let best = cells.iter().map(|it| it.value.0).reduce(|a, b| if metric.is_better(b, a) { b } else { a });
            // Scores that are printed alike are marked alike.
            let best = (cells.len() > 1).then(|| metric.text(best));
            cells.into_iter().for_each(|cell| cell.is_best = Some(metric.text(Some(cell.value.0))) == best);
        }
        Block { metric, against: None, rows }
    }

    fn differences(&self, metric: Metric, against: &str) -> Block {
        let row = |label: &String| {
            let of_scene = |scene: &String| Paired::of_runs(metric, self.run(label, scene)?, self.run(against, scene)?);
            let mut cells = Vec::from_iter(self.scenes.iter().map(of_scene));
            cells.push(cells.iter().copied().collect::<Option<Vec<_>>>().map(|scenes| Paired::mean(&scenes)));
            let cell = |paired: Paired| Cell { value: Decibels(paired.mean), margin: paired.margin(), is_best: false };
            Row { label: label.clone(), cells: cells.into_iter().map(|paired| paired.map(cell)).collect() }
        };
        let rows = self.labels.iter().filter(|label| *label != against).map(row).collect();
        Block { metric, against: Some(against.into()), rows }
    }

    /// Notes on what the files leave unknown, and on scores that do not cover a whole split.
    fn caveats(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for scene in &self.scenes {
            let runs = Vec::from_iter(self.runs.iter().filter(|run| run.scene == *scene));
            let subset = runs.iter().find(|run| run.is_subset).map(|run| run.views.len());
            notes.extend(subset.map(|count| format!("{scene} is scored on a subset of its views ({count}).")));
            if runs.len() > 1 && runs.iter().any(|run| run.program != runs[0].program || !run.identifies_photographs())
            {
                let unknown = "which photographs, size and background they were scored on";
                notes.push(format!("The files for {scene} do not all say {unknown}."));
            }
        }
        for run in self.runs.iter().filter(|run| run.mean.is_some_and(|mean| mean.psnr.0.is_infinite())) {
            notes.push(format!("{} has infinite PSNR, because a view equals its photograph.", run.name()));
        }
        notes.extend(ORIGIN.into_iter().filter_map(|key| self.origins(key)));
        notes.extend(self.runs.iter().flat_map(|run| run.warnings.iter().map(|it| format!("{}: {it}.", run.name()))));
        notes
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

    fn names(&self, is_listed: impl Fn(&StoredRun) -> bool) -> Option<String> {
        joined(self.runs.iter().map(|run| is_listed(run).then(|| run.name())))
    }
}
