//! A training run's history as `log.jsonl`, and as `curves.svg`.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use plotters::coord::Shift;
use plotters::prelude::*;
use serde::Serialize;

use super::Claim;
use crate::error::{Error, Result};
use crate::io::atomic_file;
use crate::train::{Event, LogEntry};

const FORMAT: u32 = 1;
pub(super) const CURVES: &str = "curves.svg";
pub(super) const LOG: &str = "log.jsonl";
const PANEL: (u32, u32) = (480, 300);
const TRAINING_COLOUR: RGBColor = RGBColor(0x2b, 0x6c, 0xb0);
const VALIDATION_COLOUR: RGBColor = RGBColor(0xc0, 0x56, 0x21);
/// A curve with no more points than this has a dot on each.
const MAX_DOTS: usize = 40;

pub(crate) struct History {
    pub entries: Vec<LogEntry>,
    folder: PathBuf,
}

impl History {
    pub const FILES: [&str; 2] = [LOG, CURVES];

    /// Rewrites the log, because an interrupted run may have logged steps that it did not save.
    pub fn start(folder: &Path, entries: Vec<LogEntry>) -> Result<Self> {
        atomic_file::write(&folder.join(LOG), |file| {
            entries.iter().try_for_each(|entry| file.write_all(&line(entry)))
        })?;
        Ok(Self { entries, folder: folder.to_owned() })
    }

    pub fn add(&mut self, entry: LogEntry) -> Result<()> {
        self.entries.push(entry);
        let path = self.folder.join(LOG);
        let appended =
            OpenOptions::new().create(true).append(true).open(&path).and_then(|mut file| file.write_all(&line(&entry)));
        appended.map_err(|error| Error::write(&path, &error))
    }

    pub fn plot(&self, claim: &Claim) -> Result<()> {
        claim.write(&self.folder.join(CURVES), &of_training(&self.entries))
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

/// One plot of values against the training step.
pub(super) struct Panel {
    pub title: &'static str,
    pub training: Vec<(f64, f64)>,
    pub validation: Vec<(f64, f64)>,
}

pub(super) fn of_training(entries: &[LogEntry]) -> String {
    let (mut training, mut validation, mut losses) = (Vec::new(), Vec::new(), Vec::new());
    for entry in entries {
        let step = f64::from(entry.step);
        match entry.event {
            Event::Training { loss, psnr, .. } => {
                training.push((step, psnr));
                losses.push((step, loss.max(1e-12).log10()));
            }
            Event::Validation { psnr, .. } => validation.push((step, psnr)),
        }
    }
    let loss = Panel { title: "log10 of the loss", training: losses, validation: Vec::new() };
    let is_estimated = entries.iter().any(|entry| matches!(entry.event, Event::Validation { estimate: Some(_), .. }));
    let title = if is_estimated { "PSNR (dB), validation estimated" } else { "PSNR (dB)" };
    svg(&[Panel { title, training, validation }, loss])
}

pub(super) fn svg(panels: &[Panel]) -> String {
    let mut text = String::new();
    let root = SVGBackend::with_string(&mut text, (panels.len() as u32 * PANEL.0, PANEL.1)).into_drawing_area();
    // Drawing into a string cannot fail.
    _ = root.fill(&WHITE);
    root.split_evenly((1, panels.len())).iter().zip(panels).for_each(|(area, panel)| _ = draw(area, panel));
    _ = root.present();
    drop(root);
    text
}

fn draw(area: &DrawingArea<SVGBackend<'_>, Shift>, panel: &Panel) -> Result<(), Box<dyn std::error::Error>> {
    let finite = |points: &[(f64, f64)]| Vec::from_iter(points.iter().copied().filter(|point| point.1.is_finite()));
    let mut curves = vec![
        ("training", TRAINING_COLOUR, finite(&panel.training)),
        ("validation", VALIDATION_COLOUR, finite(&panel.validation)),
    ];
    curves.retain(|(_, _, points)| !points.is_empty());
    let points = || curves.iter().flat_map(|(_, _, points)| points);
    let last_step = points().map(|point| point.0).fold(1.0, f64::max);
    let [low, high] = [f64::min, f64::max].map(|end| points().map(|point| point.1).reduce(end).unwrap_or(0.0));
    let margin = (0.08 * (high - low)).max(0.005);

    let mut chart = ChartBuilder::on(area)
        .caption(panel.title, ("sans-serif", 18))
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(52)
        .build_cartesian_2d(0.0..1.04 * last_step, low - margin..high + margin)?;
    chart
        .configure_mesh()
        .x_desc("step")
        .x_labels(6.min(last_step as usize + 1))
        .y_labels(6)
        .x_label_formatter(&|step| format!("{step:.0}"))
        .label_style(("sans-serif", 15))
        .max_light_lines(0)
        .draw()?;
    for &(name, colour, ref points) in &curves {
        let dot = if points.len() <= MAX_DOTS { 3 } else { 0 };
        let line = LineSeries::new(points.iter().copied(), colour.filled().stroke_width(2)).point_size(dot);
        let sample = move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2));
        chart.draw_series(line)?.label(name).legend(sample);
    }
    if curves.len() > 1 {
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::LowerRight)
            .label_font(("sans-serif", 15))
            .draw()?;
    }
    Ok(())
}
