//! One view's pictures from every method, at the size that they have in the figure.

use image::imageops::{self, FilterType};
use image::{ImageBuffer, Luma, Pixel, RgbImage};
use serde::Serialize;

use super::choice::Chosen;
use super::depth::{self, DepthLayer};
use super::layout::Columns;
use super::source::ViewFiles;
use super::{FigureOptions, FigureRow, windows};
use crate::camera::Window;
use crate::error::{Error, Result};
use crate::report::{Metric, Output};

/// The error scale is the first of these that is above this share of all errors.
const ERROR_SCALES: [f32; 7] = [0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0];
const ERRORS_WITHIN_SCALE: f64 = 0.995;

pub(super) type Picture<P> = ImageBuffer<P, Vec<<P as Pixel>::Subpixel>>;

#[derive(Serialize)]
pub(crate) struct ViewComparison {
    pub scene: String,
    pub name: String,
    /// These are in the view's own pixels.
    pub crop: Window,
    pub insets: Vec<Window>,
    /// The nearest and the farthest depth of the colours.
    pub depth_range: Option<[f32; 2]>,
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
    pub error: Option<Picture<Luma<f32>>>,
    pub depth: Option<DepthLayer>,
    pub normals: Option<RgbImage>,
    pub density_normals: Option<RgbImage>,
}

impl MethodPictures {
    pub fn has(&self, row: FigureRow) -> bool {
        match row {
            FigureRow::Error => self.error.is_some(),
            FigureRow::Depth => self.depth.is_some(),
            FigureRow::Normals => self.normals.is_some(),
            FigureRow::DensityNormals => self.density_normals.is_some(),
        }
    }
}

impl ViewComparison {
    pub(super) fn open(
        chosen @ &Chosen { runs, view }: &Chosen<'_>,
        options: &FigureOptions,
        columns: Columns,
    ) -> Result<Self> {
        let (name, width, height) = (view.name.clone(), view.width, view.height);
        let files = runs.iter().map(|run| ViewFiles::new(run, view)).collect::<Result<Vec<_>>>()?;
        let renders = files.iter().map(|files| files.whole_picture(Output::Rgb)?.ok_or_else(|| files.lacks("render")));
        let renders = renders.collect::<Result<Vec<_>>>()?;
        // Runs may differ in their backgrounds, so each is compared with its own copy of the photograph if it has one.
        let truths = files.iter().map(|files| files.whole_picture(Output::Truth)).collect::<Result<Vec<_>>>()?;
        let photograph = truths.iter().flatten().next().ok_or_else(|| files[0].lacks("photograph"))?;

        let is_outside = |it: &&Window| !is_inside(it, Window::whole(width, height));
        let (insets, crop) = (chosen.windows(&options.insets), chosen.windows(&options.crops).pop());
        if let Some(window) = insets.iter().chain(&crop).find(is_outside) {
            let cause = format!(
                "the window {window} is not inside view {name} of {}, which is {width} x {height}",
                chosen.scene()
            );
            return Err(Error::usage(cause, "give --inset and --crop as SCENE:X,Y,W,H, in the view's pixels"));
        }
        let crop = crop.unwrap_or_else(|| windows::around_subject(photograph, &insets));
        if let Some(inset) = insets.iter().find(|inset| !is_inside(inset, crop)) {
            return Err(Error::usage(
                format!("the inset {inset} is not inside the crop {crop}"),
                "give a larger --crop",
            ));
        }
        let insets = if insets.is_empty() { windows::where_methods_differ(&renders, photograph, crop) } else { insets };

        let cell = columns.picture_size(crop);
        let colours = |picture: &RgbImage| {
            let inset = |&window: &Window| cut(picture, window, columns.inset_size(window, insets.len(), cell));
            Colours { whole: cut(picture, crop, cell), insets: insets.iter().map(inset).collect() }
        };
        let is_wanted = |row: FigureRow| options.rows.contains(&row);
        let normals = |files: &ViewFiles<'_>, row: FigureRow, output: Output| {
            let picture = is_wanted(row).then(|| files.whole_picture(output)).transpose()?.flatten();
            Ok::<_, Error>(picture.map(|picture| cut(&picture, crop, cell)))
        };
        let method = |((files, render), truth): ((&ViewFiles<'_>, &RgbImage), &Option<RgbImage>)| {
            Ok(MethodPictures {
                label: files.run.label.clone(),
                scores: Metric::phrases(&files.view.scores),
                is_fast: files.view.is_fast(),
                colours: colours(render),
                error: is_wanted(FigureRow::Error)
                    .then(|| cut(&error(render, truth.as_ref().unwrap_or(photograph)), crop, cell)),
                depth: is_wanted(FigureRow::Depth).then(|| depth::open(files, crop, cell)).transpose()?.flatten(),
                normals: normals(files, FigureRow::Normals, Output::Normals)?,
                density_normals: normals(files, FigureRow::DensityNormals, Output::DensityNormals)?,
            })
        };
        let methods = files.iter().zip(&renders).zip(&truths).map(method).collect::<Result<_>>()?;
        let photograph = colours(photograph);
        Ok(Self { scene: runs[0].scene.clone(), name, crop, insets, depth_range: None, methods, photograph })
    }
}

fn is_inside(inner: &Window, outer: Window) -> bool {
    inner.x >= outer.x
        && inner.y >= outer.y
        && inner.x.saturating_add(inner.width) <= outer.x + outer.width
        && inner.y.saturating_add(inner.height) <= outer.y + outer.height
}

/// An enlarged picture keeps the edges of its pixels, because smoothing would hide what the figure is to show.
fn cut<P: Pixel + 'static>(image: &Picture<P>, window: Window, [width, height]: [u32; 2]) -> Picture<P> {
    let filter = if width >= window.width { FilterType::Nearest } else { FilterType::Triangle };
    imageops::resize(
        &*imageops::crop_imm(image, window.x, window.y, window.width, window.height),
        width,
        height,
        filter,
    )
}

/// The absolute difference from the photograph, averaged over the channels.
fn error(render: &RgbImage, photograph: &RgbImage) -> Picture<Luma<f32>> {
    Picture::from_fn(render.width(), render.height(), |x, y| {
        let channels = render[(x, y)].0.into_iter().zip(photograph[(x, y)].0);
        Luma([channels.map(|(a, b)| f32::from(a.abs_diff(b))).sum::<f32>() / (3.0 * 255.0)])
    })
}

pub(super) fn error_scale(views: &[ViewComparison]) -> f32 {
    let errors =
        || views.iter().flat_map(|view| &view.methods).flat_map(|method| &method.error).flat_map(|it| it.iter());
    let needed = ERRORS_WITHIN_SCALE * errors().count() as f64;
    let is_enough = |scale: &f32| errors().filter(|error| *error <= scale).count() as f64 >= needed;
    ERROR_SCALES.into_iter().find(is_enough).unwrap_or(1.0)
}
