//! Draws panels of curves side by side, as one SVG.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::Panel;

const PANEL: (u32, u32) = (440, 290);
const FONT: (&str, u32) = ("sans-serif", 17);
const TRAINING_COLOUR: RGBColor = RGBColor(0x2b, 0x6c, 0xb0);
const VALIDATION_COLOUR: RGBColor = RGBColor(0xc0, 0x56, 0x21);
/// A curve with no more points than this has a dot on each.
const MAX_DOTS: usize = 40;

pub(crate) fn svg(panels: &[Panel]) -> String {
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
    let (training, validation) = (finite(&panel.training), finite(&panel.validation));
    let mut curves = vec![("training", TRAINING_COLOUR, training), ("validation", VALIDATION_COLOUR, validation)];
    curves.retain(|(_, _, points)| !points.is_empty());
    let points = || curves.iter().flat_map(|(_, _, points)| points);
    let last_step = points().map(|point| point.0).fold(1.0, f64::max);
    let [low, high] = [f64::min, f64::max].map(|end| points().map(|point| point.1).reduce(end).unwrap_or(0.0));
    let margin = (0.08 * (high - low)).max(0.005);

    let mut chart = ChartBuilder::on(area)
        .caption(panel.title, (FONT.0, 18))
        .margin(12)
        .x_label_area_size(46)
        .y_label_area_size(58)
        .build_cartesian_2d(0.0..1.04 * last_step, low - margin..high + margin)?;
    chart
        .configure_mesh()
        .x_desc("step")
        .x_labels(6.min(last_step as usize + 1))
        .y_labels(6)
        .x_label_formatter(&|step| format!("{step:.0}"))
        .label_style(FONT)
        .max_light_lines(0)
        .draw()?;
    for &(name, colour, ref points) in &curves {
        let dot = if points.len() <= MAX_DOTS { 3 } else { 0 };
        let line = LineSeries::new(points.iter().copied(), colour.filled().stroke_width(2)).point_size(dot);
        let sample = move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2));
        chart.draw_series(line)?.label(name).legend(sample);
    }
    if curves.len() > 1 {
        chart.configure_series_labels().position(SeriesLabelPosition::LowerRight).label_font(FONT).draw()?;
    }
    Ok(())
}
