//! A training run's history as `log.jsonl`, and as `curves.svg`.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::error::{Error, Result};
use crate::io::atomic_file;
use crate::train::{Event, LogEntry};

const FORMAT: u32 = 1;
const PANEL: [f64; 2] = [400.0, 230.0];
/// The space to the left of a panel, and above it.
const MARGIN: [f64; 2] = [64.0, 36.0];
const TRAINING_COLOUR: &str = "#2b6cb0";
const VALIDATION_COLOUR: &str = "#c05621";

pub(crate) struct History {
    pub entries: Vec<LogEntry>,
    folder: PathBuf,
}

impl History {
    /// Rewrites the log, because an interrupted run may have logged steps that it did not save.
    pub fn start(folder: &Path, entries: Vec<LogEntry>) -> Result<Self> {
        atomic_file::write(&folder.join("log.jsonl"), |file| {
            entries.iter().try_for_each(|entry| file.write_all(&line(entry)))
        })?;
        Ok(Self { entries, folder: folder.to_owned() })
    }

    pub fn add(&mut self, entry: LogEntry) -> Result<()> {
        self.entries.push(entry);
        let path = self.folder.join("log.jsonl");
        let appended =
            OpenOptions::new().create(true).append(true).open(&path).and_then(|mut file| file.write_all(&line(&entry)));
        appended.map_err(|error| Error::write(&path, &error))
    }

    pub fn plot(&self) -> Result<()> {
        atomic_file::write(&self.folder.join("curves.svg"), |file| file.write_all(svg(&self.entries).as_bytes()))
    }
}

fn line(entry: &LogEntry) -> Vec<u8> {
    #[derive(Serialize)]
    struct LogLine<'a> {
        format: u32,
        #[serde(flatten)]
        entry: &'a LogEntry,
    }
    format!("{}\n", serde_json::json!(LogLine { format: FORMAT, entry })).into_bytes()
}

pub(super) fn svg(entries: &[LogEntry]) -> String {
    let (mut training, mut validation, mut losses) = (Vec::new(), Vec::new(), Vec::new());
    for entry in entries {
        let step = f64::from(entry.step);
        match entry.event {
            Event::Training { loss, psnr, .. } => {
                training.push([step, psnr]);
                losses.push([step, loss.max(1e-12).log10()]);
            }
            Event::Validation { psnr, .. } => validation.push([step, psnr]),
        }
    }
    let psnr = [("training", TRAINING_COLOUR, training), ("validation", VALIDATION_COLOUR, validation)];
    let panels = panel(0.0, "PSNR (dB)", &psnr, |db| format!("{db}"))
        + &panel(1.0, "loss", &[("training", TRAINING_COLOUR, losses)], |power| format!("1e{power}"));
    let (width, height) = (2.0 * (PANEL[0] + MARGIN[0]) + 28.0, PANEL[1] + MARGIN[1] + 44.0);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' role='img' \
         font-family='sans-serif' font-size='12' fill='#333'>\n<title>Training curves</title>\n\
         <rect width='100%' height='100%' fill='white'/>\n{panels}</svg>\n"
    )
}

/// Returns at least two round whole numbers that enclose `values`.
fn ticks(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let (low, high) =
        values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
    let spacings = (0..12).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
    let spacing = spacings.into_iter().find(|spacing| (high - low) / spacing <= 6.0).unwrap_or(f64::MAX);
    let first = (low / spacing).floor() as i64;
    (first..=((high / spacing).ceil() as i64).max(first + 1)).map(|index| index as f64 * spacing).collect()
}

fn panel(column: f64, title: &str, series: &[(&str, &str, Vec<[f64; 2]>)], label: impl Fn(f64) -> String) -> String {
    let points = || series.iter().flat_map(|(_, _, points)| points);
    let (xs, ys) = (ticks(points().map(|point| point[0]).chain([0.0])), ticks(points().map(|point| point[1])));
    let share = |value: f64, ticks: &[f64]| (value - ticks[0]) / (ticks[ticks.len() - 1] - ticks[0]);
    let [width, height] = PANEL;
    let (x, y) = (|step: f64| width * share(step, &xs), |value: f64| height * (1.0 - share(value, &ys)));

    let mut parts = vec![
        format!("<g transform='translate({} {})'>", MARGIN[0] + column * (width + MARGIN[0]), MARGIN[1]),
        format!("<text y='-14' font-weight='bold'>{title}</text>"),
        format!("<text x='{}' y='{}' text-anchor='middle'>step</text>", width / 2.0, height + 36.0),
    ];
    for &step in &xs {
        parts.push(format!("<text x='{:.1}' y='{}' text-anchor='middle'>{step}</text>", x(step), height + 18.0));
    }
    for &value in &ys {
        parts.push(format!("<path d='M0 {:.1}h{width}' stroke='#ddd'/>", y(value)));
        parts.push(format!("<text x='-8' y='{:.1}' text-anchor='end'>{}</text>", y(value) + 4.0, label(value)));
    }
    for (index, (name, colour, points)) in series.iter().rev().enumerate().rev() {
        let path: Vec<String> = points.iter().map(|&[step, value]| format!("{:.1},{:.1}", x(step), y(value))).collect();
        parts.push(format!("<polyline points='{}' fill='none' stroke='{colour}' stroke-width='1.5'/>", path.join(" ")));
        for &[step, value] in points.iter().filter(|_| points.len() <= 40) {
            parts.push(format!("<circle cx='{:.1}' cy='{:.1}' r='2.5' fill='{colour}'/>", x(step), y(value)));
        }
        let right = width - 76.0 * index as f64;
        parts.push(format!("<text x='{right}' y='-14' text-anchor='end' fill='{colour}'>{name}</text>"));
    }
    parts.join("\n") + "\n</g>\n"
}
