//! `figure`: the methods' pictures of the same views, side by side.

mod canvas;
mod comparison;
mod depth;
mod insets;
mod layout;
mod source;

use std::path::Path;

use serde::Serialize;

use self::comparison::ViewComparison;
use super::recognise;
use super::stored::{StoredRun, StoredView, distinct};
use crate::camera::Window;
use crate::error::{Error, Result};
use crate::io::text::suggest;

/// The longer side of a picture in the figure, in pixels.
const CELL_SIDE: u32 = 800;
/// A column is no narrower than this, so that its label and scores stay legible.
const MIN_CELL_WIDTH: u32 = 480;
/// A figure of more pixels than this could not be printed, and would take gigabytes to make.
const MAX_PIXELS: u64 = 1 << 28;

/// What a figure shows.
#[derive(Serialize)]
pub(crate) struct Figure {
    pub size: [u32; 2],
    labels: Vec<String>,
    pub views: Vec<ViewComparison>,
    /// The error that has the brightest colour.
    error_scale: f32,
}

impl Figure {
    /// Without `names`, each scene is shown by its first view. Without `insets`, they go where the methods differ most.
    pub fn write(path: &Path, runs: &[StoredRun], names: &[String], insets: &[Window]) -> Result<Self> {
        let is_svg = canvas::is_svg(path)?;
        recognise::check_replaceable(path, canvas::is_figure)?;
        let labels = distinct(runs.iter().map(|run| &run.label));
        let runs_of = |scene: String| Vec::from_iter(runs.iter().filter(|run| run.scene == scene));
        let scenes = Vec::from_iter(distinct(runs.iter().map(|run| &run.scene)).into_iter().map(runs_of));
        let chosen = choose_views(&scenes, names)?;
        let notes = scenes.iter().flat_map(|runs| runs.iter().flat_map(|run| runs[0].differences(run, |_| true)));
        let notes = Vec::from_iter(notes.inspect(|note| log::warn!("the scores are not comparable: {note}")));

        let widths = chosen.iter().map(|(_, view)| scaled(CELL_SIDE, view.width, view.width.max(view.height)));
        let cell_width = widths.fold(MIN_CELL_WIDTH, u32::max);
        // A view has four rows of pictures, and one of insets that is at most square.
        let heights = chosen.iter().map(|(_, view)| 4 * u64::from(scaled(cell_width, view.height, view.width)));
        let height: u64 = heights.map(|height| height + u64::from(cell_width)).sum();
        if height.saturating_mul((labels.len() as u64 + 1) * u64::from(cell_width)) > MAX_PIXELS {
            return Err(Error::usage("the figure would be too large", "give fewer runs or fewer views").in_file(path));
        }
        let open = |&(runs, view): &(&[&StoredRun], _)| ViewComparison::open(runs, view, insets, cell_width);
        let mut views = chosen.iter().map(open).collect::<Result<Vec<_>>>()?;
        // Scenes have different units, so a range of depth is shared only by the views of one.
        for views in views.chunk_by_mut(|a, b| a.scene == b.scene) {
            let range = depth::shared_range(views.iter().flat_map(|view| &view.methods).flat_map(|it| &it.depth));
            views.iter_mut().for_each(|view| view.depth_range = range);
        }
        let figure = Self { size: [0; 2], labels, error_scale: comparison::error_scale(&views), views };
        let canvas = layout::draw(&figure, cell_width, &notes);
        canvas.write(path, is_svg).map(|()| Self { size: canvas.size, ..figure })
    }
}

/// Multiplies `length` by `numerator / denominator`, without overflow.
fn scaled(length: u32, numerator: u32, denominator: u32) -> u32 {
    (u64::from(length) * u64::from(numerator) / u64::from(denominator.max(1))).try_into().unwrap_or(u32::MAX)
}

/// Gives each view to be shown, with the runs of its scene.
fn choose_views<'a>(
    scenes: &'a [Vec<&'a StoredRun>],
    names: &[String],
) -> Result<Vec<(&'a [&'a StoredRun], &'a StoredView)>> {
    let views_of = |runs: &'a [&'a StoredRun]| runs.iter().flat_map(|run| &run.views);
    if let Some(run) = scenes.iter().flatten().find(|run| run.files.is_empty() || run.views.is_empty()) {
        return Err(Error::input("it lists no pictures", "give the folder of `eval` or `compare`").in_file(&run.path));
    }
    let known = || scenes.iter().flat_map(|runs| views_of(runs)).map(|view| &view.name);
    if let Some(name) = names.iter().find(|name| !known().any(|known| known == *name)) {
        let remedy = suggest(name, known(), "give --view a name from a run's scores.csv");
        return Err(Error::usage(format!("no run has a view `{name}`"), remedy));
    }
    let of_scene = |runs: &'a Vec<&StoredRun>| {
        let is_shared = |view: &&StoredView| runs.iter().all(|run| run.partner_of(view).is_some());
        let first = views_of(runs).find(is_shared).or(views_of(runs).next()).filter(|_| names.is_empty());
        let named = names.iter().filter_map(|name| views_of(runs).find(|view| view.name == *name));
        Vec::from_iter(first.into_iter().chain(named).map(|view| (&runs[..], view)))
    };
    Ok(scenes.iter().flat_map(of_scene).collect())
}
