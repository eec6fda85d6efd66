//! `figure`: the methods' pictures of the same views, side by side.

mod canvas;
mod choice;
mod comparison;
mod depth;
mod layout;
mod pdf;
mod source;
mod windows;

use std::path::Path;

use serde::Serialize;
use strum::{Display, EnumMessage, VariantArray};

use self::canvas::FigureFormat;
pub(crate) use self::choice::Scoped;
use self::comparison::ViewComparison;
use self::layout::Columns;
use super::recognise;
use super::stored::StoredRun;
use crate::error::{Error, Result};

/// A figure of more pixels than this could not be printed, and would take gigabytes to make.
const MAX_PIXELS: u64 = 1 << 28;

/// A row that can follow a view's colours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumMessage, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum FigureRow {
    Error,
    Depth,
    Normals,
    DensityNormals,
}

/// Whatever is not given is chosen from the pictures.
pub(crate) struct FigureOptions {
    /// The methods in the order of the columns.
    pub labels: Vec<String>,
    pub views: Vec<String>,
    pub crops: Vec<Scoped>,
    pub insets: Vec<Scoped>,
    pub rows: Vec<FigureRow>,
}

/// What a figure shows.
#[derive(Serialize)]
pub(crate) struct Figure {
    pub size: [u32; 2],
    labels: Vec<String>,
    pub views: Vec<ViewComparison>,
    /// The error that has the brightest colour, if errors are shown.
    error_scale: Option<f32>,
}

impl Figure {
    /// The scene's name alone then stands for that view.
    pub fn has_one_view_of(&self, scene: &str) -> bool {
        self.views.iter().filter(|view| view.scene == scene).count() == 1
    }

    /// `runs` are in the order of their scenes.
    pub fn write(path: &Path, runs: &[StoredRun], options: &FigureOptions) -> Result<Self> {
        let format = FigureFormat::of(path)?;
        recognise::check_replaceable(path, canvas::is_figure)?;
        let (chosen, columns) = (choice::views(runs, &options.views)?, Columns::new(options.labels.len() + 1));
        [&options.crops, &options.insets].into_iter().try_for_each(|windows| choice::check_scopes(&chosen, windows))?;
        let scenes = runs.chunk_by(|a, b| a.scene == b.scene);
        let notes = scenes.flat_map(|runs| runs.iter().flat_map(|run| runs[0].differences(run, |_| true)));
        let notes = Vec::from_iter(notes.inspect(|note| log::warn!("the scores are not comparable: {note}")));

        let n_cells = chosen.len() * (1 + options.rows.len()) * (options.labels.len() + 1);
        if n_cells as u64 * u64::from(columns.width * columns.picture_side) > MAX_PIXELS {
            let remedy = "give fewer views or rows, or choose with --methods and --scenes";
            return Err(Error::usage("the figure would be too large", remedy).in_file(path));
        }
        let mut views =
            chosen.iter().map(|it| ViewComparison::open(it, options, columns)).collect::<Result<Vec<_>>>()?;
        // Scenes have different units, so a range of depth is shared only by the views of one.
        for views in views.chunk_by_mut(|a, b| a.scene == b.scene) {
            let range = depth::shared_range(views.iter().flat_map(|view| &view.methods).flat_map(|it| &it.depth));
            views.iter_mut().for_each(|view| view.depth_range = range);
        }
        for &row in &options.rows {
            if views.iter().flat_map(|view| &view.methods).any(|method| !method.has(row)) {
                log::warn!("some runs saved no {row}; to fill that row, score them with --outputs rgb,{row}");
            }
        }
        let error_scale = options.rows.contains(&FigureRow::Error).then(|| comparison::error_scale(&views));
        let figure = Self { size: [0; 2], labels: options.labels.clone(), error_scale, views };
        let canvas = layout::draw(&figure, columns, &options.rows, &notes);
        canvas.write(path, format).map(|()| Self { size: canvas.size, ..figure })
    }
}

/// Multiplies `length` by `numerator / denominator`, without overflow.
fn scaled(length: u32, numerator: u32, denominator: u32) -> u32 {
    (u64::from(length) * u64::from(numerator) / u64::from(denominator.max(1))).try_into().unwrap_or(u32::MAX)
}
