//! Places a figure's rows and columns. The last column holds the photograph, and under it the legends.

use image::{Rgb, RgbImage};

use super::canvas::{Canvas, Frame, Text};
use super::comparison::{Colours, MethodPictures, ViewComparison};
use super::{Figure, depth, scaled};
use crate::camera::Window;
use crate::metrics::{depth_at, turbo};
use crate::report::page::error_colour;

const GAP: u32 = 12;
/// Text of this size is 8 points high when four columns of 800 pixels are printed 7 inches wide.
const TEXT_SIZE: f32 = 52.0;
const SMALL_TEXT_SIZE: f32 = 44.0;
/// The height of a line of text, and the distance from its top to its baseline.
const LINE: u32 = 68;
const BASELINE: u32 = 50;
const FRAME_THICKNESS: u32 = 6;
/// Readers with any common colour blindness can tell these apart (Okabe and Ito).
const INSET_COLOURS: [[u8; 3]; 4] = [[213, 94, 0], [0, 114, 178], [0, 158, 115], [204, 121, 167]];
const OUTLINE: [u8; 3] = [200; 3];
const BAR_HEIGHT: u32 = 40;

/// The insets share a column's width, and none is taller than the column is wide.
pub(super) fn inset_size(window: Window, n_insets: usize, cell_width: u32) -> [u32; 2] {
    let room = f64::from(((cell_width + GAP) / n_insets as u32).saturating_sub(GAP));
    let scale = (room / f64::from(window.width)).min(f64::from(cell_width) / f64::from(window.height));
    [window.width, window.height].map(|side| (scale * f64::from(side)).round().max(1.0) as u32)
}

struct Sheet<'a> {
    canvas: Canvas,
    figure: &'a Figure,
    cell_width: u32,
    /// The top of the row that is being placed.
    top: u32,
}

pub(super) fn draw(figure: &Figure, cell_width: u32, notes: &[String]) -> Canvas {
    let mut sheet = Sheet { canvas: Canvas::default(), figure, cell_width, top: GAP };
    for (column, label) in figure.labels.iter().map(String::as_str).chain(["photograph"]).enumerate() {
        sheet.caption(label, column, sheet.top, TEXT_SIZE);
    }
    sheet.top += LINE;
    for view in &figure.views {
        sheet.colour_rows(view);
        sheet.geometry_rows(view);
    }
    let width = sheet.left(figure.labels.len() + 1);
    for note in notes {
        let at = [width / 2, sheet.top + BASELINE];
        sheet.canvas.texts.push(Text::new(&format!("Not comparable: {note}."), at, SMALL_TEXT_SIZE, width - 2 * GAP));
        sheet.top += LINE;
    }
    Canvas { size: [width, sheet.top], ..sheet.canvas }
}

impl Sheet<'_> {
    fn left(&self, column: usize) -> u32 {
        GAP + LINE + column as u32 * (self.cell_width + GAP)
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
        let text = Text::new(name, [GAP + BASELINE, self.top + height / 2], TEXT_SIZE, height);
        self.canvas.texts.push(Text { is_turned: true, ..text });
        self.top += height + GAP;
    }

    fn colour_rows(&mut self, view: &ViewComparison) {
        let methods = view.methods.iter().map(|method| (self.column_of(method), &method.colours));
        let columns: Vec<(usize, &Colours)> = methods.chain([(self.figure.labels.len(), &view.photograph)]).collect();
        let to_cell = |length: u32| scaled(length, self.cell_width, view.width);
        let marked = Vec::from_iter(view.insets.iter().map(|it| [it.x, it.y, it.width, it.height].map(to_cell)));
        for &(column, colours) in &columns {
            let left = self.left(column);
            self.framed([left, self.top], colours.whole.clone(), 1, OUTLINE);
            for (&[x, y, width, height], colour) in marked.iter().zip(INSET_COLOURS.into_iter().cycle()) {
                let [width, height] = [width, height].map(|side| side.max(FRAME_THICKNESS));
                let window = Window { x: left + x, y: self.top + y, width, height };
                self.canvas.frames.push(Frame { window, thickness: FRAME_THICKNESS / 2 + 1, colour });
            }
        }
        self.end_row(&format!("{}, {}", view.scene, view.name), view.photograph.whole.height());

        if let Some(height) = view.photograph.insets.iter().map(RgbImage::height).max() {
            let pitch = (self.cell_width + GAP) / view.insets.len() as u32;
            for &(column, colours) in &columns {
                for ((inset, colour), index) in colours.insets.iter().zip(INSET_COLOURS.into_iter().cycle()).zip(0..) {
                    self.framed([self.left(column) + index * pitch, self.top], inset.clone(), FRAME_THICKNESS, colour);
                }
            }
            self.end_row("detail", height);
        }

        // The first line has PSNR and SSIM, and each LPIPS has a line of its own.
        let lines = |method: &MethodPictures| {
            let (first, others) = method.scores.split_at(method.scores.len().min(2));
            [&[first.join(", ")], others, method.is_fast.then(|| "fast sampling".into()).as_slice()].concat()
        };
        for method in &view.methods {
            for (line, index) in lines(method).iter().zip(0..) {
                self.caption(line, self.column_of(method), self.top - GAP + index * LINE, SMALL_TEXT_SIZE);
            }
        }
        self.top += LINE * view.methods.iter().map(|method| lines(method).len() as u32).max().unwrap_or(0);
    }

    fn geometry_rows(&mut self, view: &ViewComparison) {
        let (scale, height) = (self.figure.error_scale, view.photograph.whole.height());
        self.colour_bar("absolute error", height, error_colour, |share| format!("{}", share * scale));
        self.row(view, "error", |MethodPictures { error, .. }| {
            Some(RgbImage::from_fn(error.width(), height, |x, y| Rgb(error_colour(error[(x, y)][0] / scale))))
        });
        if let Some(range) = view.depth_range {
            let decimals = (2.0 - range[1].log10().floor()).clamp(0.0, 6.0) as usize;
            let label = |share: f32| format!("{:.decimals$}", depth_at(1.0 - share, range));
            self.colour_bar("depth", height, |share| turbo(1.0 - share), label);
            self.row(view, "depth", |method| Some(depth::picture(method.depth.as_ref()?, range)));
        }
        self.normals_row(view, "normals", |method| method.normals.as_ref());
        self.normals_row(view, "density normals", |method| method.density_normals.as_ref());
    }

    fn normals_row(&mut self, view: &ViewComparison, name: &str, picture: fn(&MethodPictures) -> Option<&RgbImage>) {
        if view.methods.iter().any(|method| picture(method).is_some()) {
            let height = view.photograph.whole.height();
            let (column, top) = (self.figure.labels.len(), (self.top + height / 2).saturating_sub(LINE));
            self.caption("red, green and blue", column, top, SMALL_TEXT_SIZE);
            self.caption("are the world's x, y and z", column, top + LINE, SMALL_TEXT_SIZE);
            self.row(view, name, |method| picture(method).cloned());
        }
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
