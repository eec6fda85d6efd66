//! One view's pictures from every method, at the size that they have in the figure.

use image::imageops::{self, FilterType};
use image::{ImageBuffer, Luma, Pixel, RgbImage};
use serde::Serialize;

use super::depth::{self, DepthLayer};
use super::insets::where_methods_differ;
use super::layout::inset_size;
use super::scaled;
use super::source::ViewFiles;
use crate::camera::Window;
use crate::error::{Error, Result};
use crate::report::stored::{StoredRun, StoredView};
use crate::report::{Metric, Output};

/// The error scale is the first of these that is above this share of all errors.
const ERROR_SCALES: [f32; 7] = [0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0];
const ERRORS_WITHIN_SCALE: f64 = 0.995;

pub(super) type Picture<P> = ImageBuffer<P, Vec<<P as Pixel>::Subpixel>>;

#[derive(Serialize)]
pub(crate) struct ViewComparison {
    pub scene: String,
    pub name: String,
    pub insets: Vec<Window>,
    /// The nearest and the farthest depth of the colours.
    pub depth_range: Option<[f32; 2]>,
    /// The view's own width, in whose pixels the insets are given.
    #[serde(skip)]
    pub(super) width: u32,
    #[serde(skip)]
    pub(super) methods: Vec<MethodPictures>,
    #[serde(skip)]
    pub(super) photograph: Colours,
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
    pub error: Picture<Luma<f32>>,
    pub depth: Option<DepthLayer>,
    pub normals: Option<RgbImage>,
    pub density_normals: Option<RgbImage>,
}

impl ViewComparison {
    pub(super) fn open(runs: &[&StoredRun], view: &StoredView, insets: &[Window], cell_width: u32) -> Result<Self> {
        let (name, width, height) = (view.name.clone(), view.width, view.height);
        let files = runs.iter().map(|run| ViewFiles::new(run, view)).collect::<Result<Vec<_>>>()?;
        let renders = files.iter().map(|files| files.whole_picture(Output::Rgb)?.ok_or_else(|| files.lacks("render")));
        let renders = renders.collect::<Result<Vec<_>>>()?;
        // Runs may differ in their backgrounds, so each is compared with its own copy of the photograph if it has one.
        let truths = files.iter().map(|files| files.whole_picture(Output::Truth)).collect::<Result<Vec<_>>>()?;
        let photograph = truths.iter().flatten().next().ok_or_else(|| files[0].lacks("photograph"))?;

        let is_outside =
            |it: &&Window| it.x.saturating_add(it.width) > width || it.y.saturating_add(it.height) > height;
        if let Some(inset) = insets.iter().find(is_outside) {
            let cause = format!("the inset {inset} is not inside view {name}, which is {width} x {height}");
            return Err(Error::usage(cause, "give --inset X,Y,W,H in the view's pixels"));
        }
        let insets = if insets.is_empty() { where_methods_differ(&renders, photograph) } else { insets.to_vec() };

        let cell = [cell_width, scaled(cell_width, height, width).max(1)];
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
                scores: Metric::phrases(&files.view.scores),
                is_fast: files.view.is_fast(),
                colours: colours(render),
                error: resized(&error(render, truth.as_ref().unwrap_or(photograph)), cell),
                depth: depth::open(files, cell)?,
                normals: files.picture(Output::Normals)?.map(|normals| resized(&normals, cell)),
                density_normals: files.picture(Output::DensityNormals)?.map(|normals| resized(&normals, cell)),
            })
        };
        let methods = files.iter().zip(&renders).zip(&truths).map(method).collect::<Result<_>>()?;
        let photograph = colours(photograph);
        Ok(Self { scene: runs[0].scene.clone(), name, insets, depth_range: None, width, methods, photograph })
    }
}

/// An enlarged picture keeps the edges of its pixels, because smoothing would hide what the figure is to show.
fn resized<P: Pixel + 'static>(image: &Picture<P>, [width, height]: [u32; 2]) -> Picture<P> {
    let filter = if width >= image.width() { FilterType::Nearest } else { FilterType::Triangle };
    imageops::resize(image, width, height, filter)
}

/// The absolute difference from the photograph, averaged over the channels.
fn error(render: &RgbImage, photograph: &RgbImage) -> Picture<Luma<f32>> {
    Picture::from_fn(render.width(), render.height(), |x, y| {
        let channels = render[(x, y)].0.into_iter().zip(photograph[(x, y)].0);
        Luma([channels.map(|(a, b)| f32::from(a.abs_diff(b))).sum::<f32>() / (3.0 * 255.0)])
    })
}

pub(super) fn error_scale(views: &[ViewComparison]) -> f32 {
    let errors = || views.iter().flat_map(|view| &view.methods).flat_map(|method| method.error.iter());
    let needed = ERRORS_WITHIN_SCALE * errors().count() as f64;
    let is_enough = |scale: &f32| errors().filter(|error| *error <= scale).count() as f64 >= needed;
    ERROR_SCALES.into_iter().find(is_enough).unwrap_or(1.0)
}
