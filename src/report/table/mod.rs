//! `table`: the scores of methods by scenes.

mod formats;
pub(crate) mod index;
mod notes;
mod paired;
mod quotes;

use std::collections::HashMap;

use serde::{Serialize, Serializer};

pub(crate) use self::formats::TableFormat;
use self::paired::Paired;
pub(crate) use self::quotes::Quotes;
use super::Metric;
use super::stored::{StoredRun, distinct};
use crate::error::{Error, Result};
use crate::io::text::suggest;
use crate::metrics::Decibels;

#[derive(Default)]
pub(crate) struct TableOptions {
    /// The methods in the order of the rows.
    pub labels: Vec<String>,
    pub quotes: Quotes,
    /// The method from which the others' differences are given.
    pub against: Option<String>,
    /// Whether runs that were not scored alike get a footnote. Otherwise they are refused.
    pub allows_mixed: bool,
    /// Whether only the means are given, with a column for each metric.
    pub is_summary: bool,
}

#[derive(Serialize)]
pub(crate) struct Table {
    /// The scenes, and then `mean`. A summary has only that.
    columns: Vec<String>,
    blocks: Vec<Block>,
    caption: String,
    pub notes: Vec<String>,
    #[serde(skip)]
    is_summary: bool,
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
    is_quoted: bool,
    cells: Vec<Option<Cell>>,
}

#[derive(Clone, Copy, Serialize)]
struct Cell {
    value: Decibels,
    /// Half the width of the 95% interval of a difference or of an estimate.
    margin: Option<f64>,
    is_best: bool,
    is_second: bool,
}

impl Cell {
    fn new(value: f64, margin: Option<f64>) -> Self {
        Self { value: Decibels(value), margin, is_best: false, is_second: false }
    }
}

/// The runs by their labels and scenes.
struct Grid<'a> {
    runs: &'a [StoredRun],
    by_names: HashMap<(&'a str, &'a str), &'a StoredRun>,
    quotes: &'a Quotes,
    labels: &'a [String],
    scenes: Vec<String>,
}

impl Table {
    pub fn new(runs: &[StoredRun], options: &TableOptions) -> Result<Self> {
        let TableOptions { labels, quotes, against, allows_mixed, is_summary } = options;
        let differences = notes::differences(runs);
        if !differences.is_empty() && !allows_mixed {
            let cause = format!("these scores cannot be set side by side: {}", differences.join("; "));
            return Err(Error::usage(cause, "score them in the same way, or pass --mixed to allow it with a footnote"));
        }
        let scored = distinct(runs.iter().map(|run| &run.label));
        if let Some(against) = against.as_ref().filter(|against| !scored.contains(against)) {
            let remedy = suggest(against, &scored, &format!("give --against one of {}", scored.join(", ")));
            return Err(Error::usage(format!("no run has the label `{against}`"), remedy));
        }
        if let Some(label) = quotes.labels().iter().find(|label| scored.contains(label)) {
            let cause = format!("`{label}` is the label of a run, and of quoted scores too");
            return Err(Error::usage(cause, "call the quoted method something else, or pass --rename"));
        }

        let by_names = runs.iter().map(|run| ((&*run.label, &*run.scene), run)).collect();
        let grid = Grid { runs, by_names, quotes, labels, scenes: distinct(runs.iter().map(|run| &run.scene)) };
        let has_scores = |block: &Block| block.rows.iter().any(|row| row.cells.iter().any(Option::is_some));
        let mut blocks = Vec::from_iter(Metric::ALL.into_iter().map(|metric| grid.scores(metric)).filter(has_scores));
        let mut notes = Vec::from_iter(differences.iter().map(|it| format!("Not comparable: {it}.")));
        notes.extend(grid.notes());
        if let Some(against) = against.as_ref().filter(|_| scored.len() > 1) {
            let metrics =
                blocks.iter().map(|block| block.metric).filter(|it| runs.iter().any(|run| it.of(&run.mean).is_some()));
            blocks.extend(Vec::from_iter(metrics.map(|metric| grid.differences(metric, against))));
            notes.push("Differences are paired by view, and are given with their 95% intervals over the views.".into());
        }
        let (mut caption, mut columns) = (grid.caption(), grid.scenes.clone());
        if *is_summary {
            caption = format!("Means over {}. {caption}", std::mem::take(&mut columns).join(", "));
            blocks.iter_mut().flat_map(|it| &mut it.rows).for_each(|row| _ = row.cells.drain(..grid.scenes.len()));
            let lacking = labels
                .iter()
                .filter(|label| scored.contains(label) && grid.scenes.iter().any(|it| grid.run(label, it).is_none()));
            notes.extend(lacking.map(|label| format!("{label} has no mean, because it lacks a scene.")));
        }
        columns.push("mean".into());
        Ok(Self { columns, blocks, caption, notes, is_summary: *is_summary })
    }
}

impl Grid<'_> {
    fn run(&self, label: &str, scene: &str) -> Option<&StoredRun> {
        self.by_names.get(&(label, scene)).copied()
    }

    fn scores(&self, metric: Metric) -> Block {
        let quoted = self.quotes.labels();
        let row = |label: &String| {
            let quote = |scene: &str| self.quotes.score(label, scene, metric);
            let score =
                |scene: &String| self.run(label, scene).map_or_else(|| quote(scene), |run| metric.of(&run.mean));
            let mut values = Vec::from_iter(self.scenes.iter().map(score));
            // A mean over fewer scenes than the others' would favour whoever skipped the hard ones.
            let mean = values.iter().copied().sum::<Option<f64>>().map(|sum| sum / values.len() as f64);
            values.push(mean.or_else(|| quote("mean")));
            let mut margins =
                Vec::from_iter(self.scenes.iter().map(|it| Some(self.run(label, it)?.estimate?.margin_db)));
            margins.push(margins.iter().flatten().copied().reduce(f64::hypot).map(|sum| sum / margins.len() as f64));
            let cells = values.into_iter().zip(margins).map(|(value, margin)| Some(Cell::new(value?, margin)));
            Row { label: label.clone(), is_quoted: quoted.contains(label), cells: cells.collect() }
        };
        let mut rows = Vec::from_iter(self.labels.iter().map(row));
        for column in 0..=self.scenes.len() {
            mark_best(metric, rows.iter_mut().filter_map(|row| row.cells[column].as_mut()).collect());
        }
        Block { metric, against: None, rows }
    }

    fn differences(&self, metric: Metric, against: &str) -> Block {
        let row = |label: &String| {
            let of_scene = |scene: &String| Paired::of_runs(metric, self.run(label, scene)?, self.run(against, scene)?);
            let mut cells = Vec::from_iter(self.scenes.iter().map(of_scene));
            cells.push(cells.iter().copied().collect::<Option<Vec<_>>>().map(|scenes| Paired::mean(&scenes)));
            let cells = cells.into_iter().map(|paired| paired.map(|it| Cell::new(it.mean, it.margin())));
            Row { label: label.clone(), is_quoted: false, cells: cells.collect() }
        };
        let quoted = self.quotes.labels();
        let rows = self.labels.iter().filter(|label| *label != against && !quoted.contains(label)).map(row).collect();
        Block { metric, against: Some(against.into()), rows }
    }
}

/// Scores that are printed alike are marked alike. There is no second if two share the first place, or if it is the last.
fn mark_best(metric: Metric, mut cells: Vec<&mut Cell>) {
    cells.sort_by(|a, b| {
        if metric.is_higher_better { b.value.0.total_cmp(&a.value.0) } else { a.value.0.total_cmp(&b.value.0) }
    });
    let texts = Vec::from_iter(cells.iter().map(|cell| metric.text(Some(cell.value.0))));
    for (cell, text) in cells.into_iter().zip(&texts) {
        cell.is_best = texts.len() > 1 && *text == texts[0];
        cell.is_second = texts.len() > 2 && *text == texts[1] && !cell.is_best;
    }
}
