//! Places a figure's rows and columns. The last column holds the photograph, and under it the legends.

use image::{Rgb, RgbImage};

use super::canvas::{Canvas, Frame, Text};
use super::comparison::{Colours, MethodPictures, ViewComparison};
use super::{Figure, FigureRow, depth, scaled};
use crate::camera::Window;
use crate::metrics::{depth_at, turbo};
use crate::report::page::error_colour;

/// Lengths are in pixels, of which an inch of the page has this many.
pub(super) const PIXELS_PER_INCH: u32 = 600;
/// This is about the width of the text of a paper with two columns.
const PAGE_WIDTH: u32 = 69 * PIXELS_PER_INCH / 10;
/// A narrower column could not hold its scores, and a wider one would make a figure of few methods tall.
const COLUMN_WIDTHS: [u32; 2] = [480, 1320];
const GAP: u32 = 8;
const COLUMN_GAP: u32 = 24;
/// These are 8 and 6.5 points.
const TEXT_SIZE: f32 = 67.0;
const SMALL_TEXT_SIZE: f32 = 54.0;
/// The height of a line of text, and the distance from its top to its baseline.
const LINE: u32 = 76;
const BASELINE: u32 = 56;
const FRAME_THICKNESS: u32 = 6;
/// Readers with any common colour blindness can tell these apart (Okabe and Ito).
const INSET_COLOURS: [[u8; 3]; 4] = [[213, 94, 0], [0, 114, 178], [0, 158, 115], [204, 121, 167]];
const OUTLINE: [u8; 3] = [200; 3];
const BAR_HEIGHT: u32 = 40;

/// A column holds a picture, and its insets one above the other on its right.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub width: u32,
    /// A picture fits a square of this side.
    pub picture_side: u32,
}

impl Columns {
    pub fn new(count: usize) -> Self {
        let pitch = (PAGE_WIDTH + COLUMN_GAP - LINE - GAP) / count as u32;
        let width = pitch.saturating_sub(COLUMN_GAP).clamp(COLUMN_WIDTHS[0], COLUMN_WIDTHS[1]);
        Self { width, picture_side: 2 * width / 3 }
    }

    pub fn picture_size(self, crop: Window) -> [u32; 2] {
        fitted(crop, [self.picture_side; 2])
    }

    pub fn inset_size(self, window: Window, n_insets: usize, [width, height]: [u32; 2]) -> [u32; 2] {
        fitted(window, [self.width - width - GAP, ((height + GAP) / n_insets as u32).saturating_sub(GAP)])
    }
}

/// The largest size that has the window's shape and fits the room.
fn fitted(window: Window, [width, height]: [u32; 2]) -> [u32; 2] {
    let scale = (f64::from(width) / f64::from(window.width)).min(f64::from(height) / f64::from(window.height));
    [window.width, window.height].map(|side| (scale * f64::from(side)).round().max(1.0) as u32)
}

struct Sheet<'a> {
    canvas: Canvas,
    figure: &'a Figure,
    cell_width: u32,
    /// The top of the row that is being placed.
    top: u32,
}

pub(super) fn draw(figure: &Figure, columns: Columns, rows: &[FigureRow], notes: &[String]) -> Canvas {
    let mut sheet = Sheet { canvas: Canvas::default(), figure, cell_width: columns.width, top: 0 };
    for (column, label) in figure.labels.iter().map(String::as_str).chain(["photograph"]).enumerate() {
        sheet.caption(label, column, sheet.top, TEXT_SIZE);
    }
    sheet.top += LINE + GAP;
    for view in &figure.views {
        sheet.colour_row(view);
        rows.iter().for_each(|&row| sheet.other_row(view, row));
    }
    let width = sheet.left(figure.labels.len() + 1) - COLUMN_GAP;
    for note in notes {
        let at = [width / 2, sheet.top + BASELINE];
        sheet.canvas.texts.push(Text::new(&format!("Not comparable: {note}."), at, SMALL_TEXT_SIZE, width - 2 * GAP));
        sheet.top += LINE;
    }
    Canvas { size: [width, sheet.top], ..sheet.canvas }
}

impl Sheet<'_> {
    fn left(&self, column: usize) -> u32 {
        GAP + LINE + column as u32 * (self.cell_width + COLUMN_GAP)
    }

    fn column_of(&self, method: &MethodPictures) -> usize {
        self.figure.labels.iter().position(|label| *label == method.label).unwrap_or(0)
    }

    fn caption(&mut self, words: &str, column: usize, top: u32, size: f32) {
        let at = [self.left(column) + self.cell_width / 2, top + BASELINE];
        self.canvas.texts.push(Text::new(words, at, size, self.cell_width - 2 * GAP));
    }

    fn framed(&mut self, [x, y]: [u32; 2], picture: RgbImage, thickness: u32, colour: [u8; 3]) {
        let window = Window { x, y, width: picture.width(), height: picture.height() };
        self.canvas.frames.push(Frame { window, thickness, colour });
        self.canvas.pictures.push(([x, y], picture));
    }

    /// Writes the row's name in the margin, and moves below it.
    fn end_row(&mut self, name: &str, height: u32) {
        let text = Text::new(name, [BASELINE, self.top + height / 2], TEXT_SIZE, height.max(4 * LINE));
        self.canvas.texts.push(Text { is_turned: true, ..text });
        self.top += height + GAP;
    }

    fn colour_row(&mut self, view: &ViewComparison) {
        let methods = view.methods.iter().map(|method| (self.column_of(method), &method.colours));
        let columns: Vec<(usize, &Colours)> = methods.chain([(self.figure.labels.len(), &view.photograph)]).collect();
        let (crop, (width, height)) = (view.crop, view.photograph.whole.dimensions());
        let in_cell =
            |it: &Window| [it.x - crop.x, it.y - crop.y, it.width, it.height].map(|it| scaled(it, width, crop.width));
        for (column, colours) in columns {
            let (left, top) = (self.left(column), self.top);
            self.framed([left, top], colours.whole.clone(), 1, OUTLINE);
            for (index, (window, inset)) in view.insets.iter().zip(&colours.insets).enumerate() {
                let ([x, y, across, down], colour) = (in_cell(window), INSET_COLOURS[index % INSET_COLOURS.len()]);
                let window = Window {
                    x: left + x,
                    y: top + y,
                    width: across.max(FRAME_THICKNESS),
                    height: down.max(FRAME_THICKNESS),
                };
                self.canvas.frames.push(Frame { window, thickness: FRAME_THICKNESS / 2 + 1, colour });
                let down = scaled(height + GAP, index as u32, view.insets.len() as u32);
                self.framed([left + width + GAP, top + down], inset.clone(), FRAME_THICKNESS, colour);
            }
        }
        let is_only_view = self.figure.has_one_view_of(&view.scene);
        self.end_row(&if is_only_view { view.scene.clone() } else { format!("{}, {}", view.scene, view.name) }, height);

        // The line has PSNR and SSIM. A table is the place for more.
        let lines = |method: &MethodPictures| {
            let scores = method.scores[..method.scores.len().min(2)].join(", ");
            [scores].into_iter().chain(method.is_fast.then(|| "fast sampling".into()))
        };
        for method in &view.methods {
            for (line, index) in lines(method).zip(0..) {
                self.caption(&line, self.column_of(method), self.top - GAP + index * LINE, SMALL_TEXT_SIZE);
            }
        }
        self.top += LINE * view.methods.iter().map(|method| lines(method).count() as u32).max().unwrap_or(0) - GAP;
    }

    fn other_row(&mut self, view: &ViewComparison, row: FigureRow) {
        let height = view.photograph.whole.height();
        match row {
            FigureRow::Error => {
                let scale = self.figure.error_scale.unwrap_or(1.0);
                self.colour_bar("absolute error", height, error_colour, |share| format!("{}", share * scale));
                self.row(view, "error", |method| {
                    let error = method.error.as_ref()?;
                    Some(RgbImage::from_fn(error.width(), height, |x, y| Rgb(error_colour(error[(x, y)][0] / scale))))
                });
            }
            FigureRow::Depth => {
                if let Some(range) = view.depth_range {
                    let decimals = (2.0 - range[1].log10().floor()).clamp(0.0, 6.0) as usize;
                    let label = |share: f32| format!("{:.decimals$}", depth_at(1.0 - share, range));
                    self.colour_bar("depth", height, |share| turbo(1.0 - share), label);
                }
                self.row(view, "depth", |method| Some(depth::picture(method.depth.as_ref()?, view.depth_range?)));
            }
            FigureRow::Normals => self.normals_row(view, "normals", |method| method.normals.as_ref()),
            FigureRow::DensityNormals => self.normals_row(view, "density normals", |it| it.density_normals.as_ref()),
        }
    }

    fn normals_row(&mut self, view: &ViewComparison, name: &str, picture: fn(&MethodPictures) -> Option<&RgbImage>) {
        let height = view.photograph.whole.height();
        let (column, top) = (self.figure.labels.len(), (self.top + height / 2).saturating_sub(LINE));
        self.caption("red, green and blue", column, top, SMALL_TEXT_SIZE);
        self.caption("are the world's x, y and z", column, top + LINE, SMALL_TEXT_SIZE);
        self.row(view, name, |method| picture(method).cloned());
    }

    /// The row's legend must be placed first, because this moves below the row.
    fn row(&mut self, view: &ViewComparison, name: &str, picture: impl Fn(&MethodPictures) -> Option<RgbImage>) {
        let height = view.photograph.whole.height();
        let middle_line = (self.top + height / 2).saturating_sub(LINE / 2);
        for method in &view.methods {
            match picture(method) {
                Some(picture) => self.framed([self.left(self.column_of(method)), self.top], picture, 1, OUTLINE),
                None => self.caption("not saved", self.column_of(method), middle_line, SMALL_TEXT_SIZE),
            }
        }
        // A very wide view is not as tall as its legend.
        self.end_row(name, height.max(2 * LINE + BAR_HEIGHT));
    }

    /// `colour` and `label` take a share of the bar's length.
    fn colour_bar(&mut self, title: &str, height: u32, colour: fn(f32) -> [u8; 3], label: impl Fn(f32) -> String) {
        let (column, margin) = (self.figure.labels.len(), self.cell_width / 8);
        let (left, length) = (self.left(column) + margin, self.cell_width - 2 * margin);
        let top = self.top + height.saturating_sub(2 * LINE + BAR_HEIGHT) / 2;
        self.caption(title, column, top, SMALL_TEXT_SIZE);
        let bar = RgbImage::from_fn(length, BAR_HEIGHT, |x, _| Rgb(colour(x as f32 / (length - 1) as f32)));
        self.framed([left, top + LINE], bar, 1, [0; 3]);
        for half in 0..=2 {
            let at = [left + half * length / 2, top + LINE + BAR_HEIGHT + BASELINE];
            self.canvas.texts.push(Text::new(&label(half as f32 / 2.0), at, SMALL_TEXT_SIZE, 2 * margin));
        }
    }
}
