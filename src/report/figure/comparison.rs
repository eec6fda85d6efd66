//! One view's pictures from every method, at the size that they have in the figure.

use image::{ImageBuffer, Luma, RgbImage, imageops};

use super::depth::DepthLayer;
use super::insets;
use super::layout::inset_size;
use super::source::{ViewFiles, resized};
use crate::camera::Window;
use crate::error::{Error, Result};
use crate::report::stored::{StoredRun, StoredView};
use crate::report::{Metric, Output};

/// The error scale is the first of these that is above this share of all errors.
const ERROR_SCALES: [f32; 7] = [0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0];
const ERRORS_WITHIN_SCALE: f64 = 0.995;

/// The absolute difference from the photograph, averaged over the channels.
pub(super) type ErrorImage = ImageBuffer<Luma<f32>, Vec<f32>>;

pub(super) struct ViewComparison {
    pub scene: String,
    pub name: String,
    /// The view's own size, in whose pixels the insets are given.
    pub size: [u32; 2],
    pub insets: Vec<Window>,
    pub methods: Vec<MethodPictures>,
    pub photograph: Colours,
}

pub(super) struct Colours {
    pub whole: RgbImage,
    pub insets: Vec<RgbImage>,
}

pub(super) struct MethodPictures {
    pub label: String,
    pub scores: Vec<String>,
    pub is_fast: bool,
    pub colours: Colours,
    pub error: ErrorImage,
    pub depth: Option<DepthLayer>,
    pub normals: Option<RgbImage>,
}

impl ViewComparison {
    pub fn open(runs: &[&StoredRun], view: &StoredView, insets: &[Window], cell_width: u32) -> Result<Self> {
        let size @ [width, height] = [view.width, view.height];
        let files = runs.iter().map(|run| files_for(run, view)).collect::<Result<Vec<_>>>()?;
        let renders =
            files.iter().map(|files| whole_picture(files, Output::Rgb)?.ok_or_else(|| lacks(files, "render")));
        let renders = renders.collect::<Result<Vec<_>>>()?;
        // Runs may differ in their backgrounds, so each is set against its own copy of the photograph if it has one.
        let truths = files.iter().map(|files| whole_picture(files, Output::Truth)).collect::<Result<Vec<_>>>()?;
        let photograph = truths.iter().flatten().next().ok_or_else(|| lacks(&files[0], "photograph"))?;

        let is_inside = |it: &&Window| {
            u64::from(it.x) + u64::from(it.width) <= width.into()
                && u64::from(it.y) + u64::from(it.height) <= height.into()
        };
        if let Some(Window { x, y, width: w, height: h }) = insets.iter().find(|inset| !is_inside(inset)) {
            let cause =
                format!("the inset {x},{y},{w},{h} is not inside view {}, which is {width} x {height}", view.name);
            return Err(Error::usage(cause, "give --inset X,Y,W,H in the view's pixels"));
        }
        let insets =
            if insets.is_empty() { insets::where_methods_differ(&renders, photograph) } else { insets.to_vec() };

        let cell = [cell_width, (u64::from(cell_width) * u64::from(height) / u64::from(width)).max(1) as u32];
        let colours = |picture: &RgbImage| {
            let inset = |&window: &Window| {
                let cut = imageops::crop_imm(picture, window.x, window.y, window.width, window.height).to_image();
                resized(&cut, inset_size(window, insets.len(), cell_width))
            };
            Colours { whole: resized(picture, cell), insets: insets.iter().map(inset).collect() }
        };
        let method = |((files, render), truth): ((&ViewFiles<'_>, &RgbImage), &Option<RgbImage>)| {
            Ok(MethodPictures {
                label: files.run.label.clone(),
                scores: Metric::phrases(&files.view.others),
                is_fast: files.view.is_fast(),
                colours: colours(render),
                error: resized(&error(render, truth.as_ref().unwrap_or(photograph)), cell),
                depth: DepthLayer::open(files, cell)?,
                normals: files.picture(Output::Normals)?.map(|normals| resized(&normals, cell)),
            })
        };
        let methods = files.iter().zip(&renders).zip(&truths).map(method).collect::<Result<_>>()?;
        let photograph = colours(photograph);
        Ok(Self { scene: runs[0].scene.clone(), name: view.name.clone(), size, insets, methods, photograph })
    }
}

/// Finds the run's view of the same photograph, at the same size.
fn files_for<'a>(run: &'a StoredRun, view: &StoredView) -> Result<ViewFiles<'a>> {
    let refuse = |cause: String| Error::usage(cause, "score the same views in the same way").in_file(&run.path);
    let own = run
        .partner_of(view)
        .ok_or_else(|| refuse(format!("it was not scored on the photograph of view {}", view.name)))?;
    let ([w, h], [width, height]) = ([own.width, own.height], [view.width, view.height]);
    if [w, h] != [width, height] {
        return Err(refuse(format!(
            "its size for view {} is {w} x {h}, and another run's is {width} x {height}",
            view.name
        )));
    }
    ViewFiles::new(run, own)
}

/// Some releases reduced the pictures that only the page needed, and those cannot be set against a render.
fn whole_picture(files: &ViewFiles<'_>, output: Output) -> Result<Option<RgbImage>> {
    Ok(files.picture(output)?.filter(|picture| picture.dimensions() == (files.view.width, files.view.height)))
}

fn lacks(files: &ViewFiles<'_>, what: &str) -> Error {
    let cause = format!("it has no {what} of view {} at the size that was scored", files.view.name);
    Error::input(cause, "run it again without --no-html, or with --outputs rgb,truth").in_file(&files.run.path)
}

fn error(render: &RgbImage, photograph: &RgbImage) -> ErrorImage {
    ErrorImage::from_fn(render.width(), render.height(), |x, y| {
        let channels = render[(x, y)].0.into_iter().zip(photograph[(x, y)].0);
        Luma([channels.map(|(a, b)| f32::from(a.abs_diff(b))).sum::<f32>() / (3.0 * 255.0)])
    })
}

pub(super) fn error_scale(views: &[ViewComparison]) -> f32 {
    let errors = || views.iter().flat_map(|view| &view.methods).flat_map(|method| method.error.iter());
    let needed = ERRORS_WITHIN_SCALE * errors().count() as f64;
    ERROR_SCALES
        .into_iter()
        .find(|scale| errors().filter(|error| *error <= scale).count() as f64 >= needed)
        .unwrap_or(1.0)
}
