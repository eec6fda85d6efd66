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
    pub views: Vec<ShownView>,
    /// The error that has the brightest colour.
    error_scale: f32,
}

#[derive(Serialize)]
pub(crate) struct ShownView {
    pub scene: String,
    pub name: String,
    pub insets: Vec<Window>,
    /// The nearest and the farthest depth of the colours.
    depth_range: Option<[f32; 2]>,
}

impl Figure {
    /// Without `names`, each scene is shown by its first view. Without `insets`, they go where the methods differ most.
    pub fn write(path: &Path, runs: &[StoredRun], names: &[String], insets: &[Window]) -> Result<Self> {
        let format = canvas::Format::of_file(path)?;
        recognise::check_replaceable(path, canvas::is_figure)?;
        let labels = distinct(runs.iter().map(|run| &run.label));
        let scenes = Vec::from_iter(
            distinct(runs.iter().map(|run| &run.scene))
                .into_iter()
                .map(|it| Vec::from_iter(runs.iter().filter(|run| run.scene == it))),
        );
        let chosen = choose_views(&scenes, names)?;
        let notes = Vec::from_iter(
            scenes.iter().flat_map(|runs| runs.iter().flat_map(|run| runs[0].differences(run, |_| true))),
        );
        notes.iter().for_each(|note| log::warn!("the scores are not comparable: {note}"));

        let width_of = |view: &StoredView| {
            u64::from(CELL_SIDE) * u64::from(view.width) / u64::from(view.width.max(view.height).max(1))
        };
        let cell_width = chosen.iter().map(|(_, view)| width_of(view) as u32).fold(MIN_CELL_WIDTH, u32::max);
        let n_pixels = |view: &StoredView| {
            let height = u64::from(cell_width) * u64::from(view.height) / u64::from(view.width.max(1));
            (labels.len() as u64 + 1) * u64::from(cell_width) * (4 * height + u64::from(cell_width))
        };
        if chosen.iter().map(|(_, view)| n_pixels(view)).fold(0, u64::saturating_add) > MAX_PIXELS {
            return Err(Error::usage("the figure would be too large", "give fewer runs or fewer views").in_file(path));
        }
        let open = |&(runs, view): &(&[&StoredRun], _)| ViewComparison::open(runs, view, insets, cell_width);
        let views = chosen.iter().map(open).collect::<Result<Vec<_>>>()?;

        let error_scale = comparison::error_scale(&views);
        let shown = Vec::from_iter(views.iter().map(|view| {
            // Scenes have different units, so a range is shared only by the views of one.
            let of_scene = views.iter().filter(|other| other.scene == view.scene).flat_map(|other| &other.methods);
            let depth_range = depth::shared_range(of_scene.filter_map(|method| method.depth.as_ref()));
            ShownView { scene: view.scene.clone(), name: view.name.clone(), insets: view.insets.clone(), depth_range }
        }));
        let mut figure = Self { size: [0; 2], labels, views: shown, error_scale };
        let canvas = layout::draw(&figure, views, cell_width, &notes);
        figure.size = canvas.size;
        canvas.write(path, format).map(|()| figure)
    }
}

/// Gives each view to be shown, with the runs of its scene.
fn choose_views<'a>(
    scenes: &'a [Vec<&'a StoredRun>],
    names: &[String],
) -> Result<Vec<(&'a [&'a StoredRun], &'a StoredView)>> {
    let views_of = |runs: &'a [&'a StoredRun]| runs.iter().flat_map(|run| &run.views);
    if let Some(run) = scenes.iter().flatten().find(|run| run.files.is_empty() || run.views.is_empty()) {
        return Err(
            Error::input("it lists no pictures", "give the folder that `eval` or `compare` wrote").in_file(&run.path)
        );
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
