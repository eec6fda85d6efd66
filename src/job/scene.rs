//! A model and a dataset brought together: whose settings win, and which views are meant.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Instant;

use crate::camera::Window;
use crate::dataset::{Dataset, Photo, Split, View};
use crate::error::{Error, Result};
use crate::field::{Field, Recipe};
use crate::import::{self, Checkpoint};
use crate::model::{Method, Model, Settings, TrainedView};
use crate::render::Target;
use crate::{grid, raster};

/// Indices and half-open ranges, as in `0,3,8..12`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ViewList(Vec<Range<usize>>);

impl FromStr for ViewList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let number = |text: &str| text.trim().parse::<usize>().ok();
            let range = match part.split_once("..") {
                Some((start, end)) => number(start)?..number(end)?,
                None => number(part)?..number(part)?.checked_add(1)?,
            };
            Some(range).filter(|range| !range.is_empty())
        };
        let wrong = |part: &str| format!("`{part}` selects no view; write indices and ranges like 0,3,8..12");
        text.split(',').map(|part| range(part).ok_or_else(|| wrong(part))).collect::<Result<_, _>>().map(Self)
    }
}

/// Which views, and how much of each.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub split: Split,
    pub views: Option<ViewList>,
    pub every: Option<u32>,
    pub downscale: u32,
    pub size: Option<[u32; 2]>,
    pub crop: Option<Window>,
}

impl Selection {
    pub fn whole(split: Split, downscale: u32) -> Self {
        Self { split, views: None, every: None, downscale, size: None, crop: None }
    }

    pub(super) fn views<'a>(&self, dataset: &'a Dataset) -> Result<Vec<&'a View>> {
        let all = dataset.split(self.split)?;
        let Some(ViewList(ranges)) = &self.views else {
            return Ok(all.into_iter().step_by(self.every.unwrap_or(1) as usize).collect());
        };
        if let Some(range) = ranges.iter().find(|range| range.end > all.len()) {
            let cause = format!("there is no view {} in its {} split", range.end - 1, self.split);
            return Err(Error::usage(cause, format!("give --views within 0..{}", all.len())).in_file(&dataset.path));
        }
        let mut is_taken = vec![false; all.len()];
        let indices = ranges.iter().cloned().flatten().filter(|&index| !std::mem::replace(&mut is_taken[index], true));
        Ok(indices.map(|index| all[index]).collect())
    }

    /// Applies `size` and `crop`.
    pub fn frame(&self, mut target: Target) -> Result<Target> {
        if let Some(size) = self.size {
            target.resize(size);
        }
        let (width, height) = (target.camera.width, target.camera.height);
        raster::check_size(width.into(), height.into())?;
        target.window = self.crop.unwrap_or(target.window);
        let Window { x, y, width: w, height: h } = target.window;
        if x.saturating_add(w) > width || y.saturating_add(h) > height {
            let cause = format!("--crop {x},{y},{w},{h} reaches outside its {width} x {height} pixels");
            return Err(Error::usage(cause, "give the window in pixels of the downscaled view"));
        }
        Ok(target)
    }
}

/// A checkpoint, ready to render.
pub(crate) struct Trained {
    pub checkpoint: Checkpoint,
    /// What flags, dataset and checkpoint state between them.
    pub settings: Settings,
    pub field: Arc<Field>,
    is_background_chosen: bool,
}

impl Trained {
    /// Flags win. Then come the dataset's near and far, the checkpoint's settings, and what the kind of dataset implies.
    pub fn open(path: &Path, flags: &Settings, dataset: Option<&Dataset>) -> Result<Self> {
        let checkpoint = import::load(path)?;
        let own = checkpoint.model.settings();
        // A hash grid lives in the dataset's own world, and knows its bounds.
        let dataset = dataset.filter(|_| matches!(checkpoint.model, Model::Mlp(_)));
        let forward_facing = dataset.and_then(|dataset| dataset.forward_facing);
        let ndc = flags.ndc.or(own.ndc).or(dataset.map(|_| forward_facing.is_some()));
        if ndc == Some(true) && dataset.is_some() && forward_facing.is_none() {
            log::warn!("the model is in NDC but the dataset is not LLFF, so its poses are used as they are");
        }
        let bounds = |bounds: Option<[f64; 2]>| {
            let [near, far] = [0, 1].map(|end| bounds.filter(|_| ndc != Some(true)).map(|bounds| bounds[end] as f32));
            Settings { near, far, ndc, ..Settings::default() }
        };
        let implied = Settings {
            background: forward_facing.map(|_| [0.0; 3]),
            // Without NDC, NeRF starts a little before the nearest point.
            ..bounds(forward_facing.map(|capture| [0.9 * capture.bounds[0], capture.bounds[1]]))
        };
        let settings = flags.or(&bounds(dataset.and_then(Dataset::bounds))).or(own).or(&implied);
        let field = Arc::new(Field::new(&checkpoint.model, &settings).map_err(|error| error.in_file(path))?);
        Ok(Self { checkpoint, settings, field, is_background_chosen: flags.background.is_some() })
    }

    pub fn stored_grid(&self) -> Option<&[u8]> {
        self.checkpoint.extras.get(grid::EXTRA_NAME).map(Vec::as_slice)
    }
}

pub(crate) struct SceneView {
    pub name: String,
    /// Within its split or path.
    pub index: usize,
    pub target: Target,
    /// Else why there is none.
    pub photo: Result<Photo>,
    pub trained_on: bool,
}

pub(super) fn scene_views(
    dataset: &Dataset,
    views: Vec<&View>,
    recipe: &Recipe,
    flags: &Settings,
    selection: &Selection,
) -> Result<Vec<SceneView>> {
    let is_mlp = recipe.method != Method::HashGrid;
    let all = dataset.split(selection.split).unwrap_or_default();
    let indices: HashMap<&String, usize> = all.iter().enumerate().map(|(index, view)| (&view.name, index)).collect();
    let prepare = |view: &View| {
        let shot = view.shot(selection.downscale)?;
        let mut target = Target::new(shot.camera, recipe, dataset.forward_facing.as_ref().filter(|_| is_mlp));
        if let Some([near, far]) = shot.bounds.filter(|_| is_mlp && !recipe.ndc) {
            target.bounds = [flags.near.unwrap_or(near as f32), flags.far.unwrap_or(far as f32)];
        }
        let target = recipe.check_bounds(target.bounds).and_then(|()| selection.frame(target));
        let target = target.map_err(|error| error.at(format_args!("view {}", shot.name)))?;
        let photo = shot.photo.ok_or_else(|| view.why_no_photo());
        Ok(SceneView { name: shot.name, index: indices[&view.name], target, photo, trained_on: false })
    };
    views.into_iter().map(prepare).collect::<Result<_>>().map_err(|error| error.in_file(&dataset.path))
}

pub(crate) struct Scene {
    pub trained: Trained,
    pub selection: Selection,
    pub views: Vec<SceneView>,
    /// Views that `keep_scorable` took out.
    pub skipped: Vec<String>,
    pub warnings: Vec<String>,
    /// If the views are the frames of a path.
    pub fps: Option<f64>,
    pub load_seconds: f64,
}

impl Scene {
    pub fn open(model: &Path, data: &Path, flags: &Settings, selection: Selection) -> Result<Self> {
        let started = Instant::now();
        let dataset = Dataset::open(data)?;
        dataset.notes.iter().for_each(|note| log::warn!("{}: {note}", data.display()));
        let trained = Trained::open(model, flags, Some(&dataset))?;
        let mut views = scene_views(&dataset, selection.views(&dataset)?, &trained.field.recipe, flags, &selection)?;
        let trained_views = trained.field.hash_model().into_iter().flat_map(|model| &model.provenance.views);
        let poses: HashSet<&String> = trained_views.map(|view| &view.pose).collect();
        for view in &mut views {
            view.trained_on = poses.contains(&TrainedView::pose_of(&view.target.camera.world_from_camera));
        }
        Ok(Self {
            trained,
            selection,
            views,
            skipped: Vec::new(),
            warnings: Vec::new(),
            fps: None,
            load_seconds: started.elapsed().as_secs_f64(),
        })
    }

    /// Takes out the views without a photograph. That is an error if `strict`, or if none is left.
    pub fn keep_scorable(&mut self, strict: bool) -> Result<()> {
        let missing: Vec<_> = self.views.extract_if(.., |view| view.photo.is_err()).collect();
        for view in missing {
            match view.photo {
                Err(error) if strict || self.views.is_empty() => return Err(error),
                _ => self.skipped.push(view.name),
            }
        }
        if !self.skipped.is_empty() {
            log::warn!("not scored, for want of an image: {}", self.skipped.join(", "));
        }
        // A hash grid is trained over random backgrounds, and so suits any.
        if let Model::Mlp(model) = &self.trained.checkpoint.model {
            let recipe = &self.trained.field.recipe;
            let usual = [if recipe.ndc { 0.0 } else { 1.0 }; 3];
            let stated = model.settings.background;
            if stated.unwrap_or(usual) != recipe.background && (stated.is_some() || self.trained.is_background_chosen) {
                let how = if stated.is_some() { "was" } else { "was most likely" };
                self.warnings.push(format!(
                    "the model {how} trained on the background {:?}, and is scored on {:?}",
                    stated.unwrap_or(usual),
                    recipe.background
                ));
            }
        }
        self.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        let seen: Vec<&str> = self.views.iter().filter(|view| view.trained_on).map(|view| view.name.as_str()).collect();
        if !seen.is_empty() {
            log::warn!("the model was trained on these views, so their scores flatter it: {}", seen.join(", "));
        }
        Ok(())
    }

    /// The greatest width and height to be rendered.
    pub fn frame(&self) -> [u32; 2] {
        self.views
            .iter()
            .map(|view| view.target.window)
            .fold([1, 1], |[w, h], window| [w.max(window.width), h.max(window.height)])
    }
}
