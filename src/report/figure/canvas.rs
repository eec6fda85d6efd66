//! Pictures, frames and text at their places, which are written as a PNG, an SVG or a PDF.

use std::io::{self, Write};
use std::path::Path;
use std::sync::LazyLock;

use ab_glyph::{Font, FontRef, Glyph, PxScale, ScaleFont, point};
use base64::prelude::{BASE64_STANDARD, Engine};
use image::{Rgb, RgbImage, imageops};
use serde::Serialize;
use serde_json::json;

use crate::camera::Window;
use crate::error::{Error, Result};
use crate::io::atomic_file;
use crate::report::{checksum, markup};

pub(super) static FONT: LazyLock<FontRef<'static>> =
    LazyLock::new(|| FontRef::try_from_slice(dejavu::sans::regular()).expect("the built-in font is valid"));

/// A PNG or a PDF has this mark, so that it can be told from a picture that must not be replaced.
pub(super) const SOFTWARE: &str = "raybatch figure";

#[derive(Clone, Copy)]
pub(super) enum FigureFormat {
    Png,
    Svg,
    Pdf,
}

impl FigureFormat {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Ok(Self::Png),
            Some("svg") => Ok(Self::Svg),
            Some("pdf") => Ok(Self::Pdf),
            _ => {
                Err(Error::usage("a figure is a PDF, a PNG or an SVG", "end its name in .pdf, .png or .svg")
                    .in_file(path))
            }
        }
    }
}

#[derive(Default)]
pub(super) struct Canvas {
    pub size: [u32; 2],
    /// Each picture has its top left corner.
    pub pictures: Vec<([u32; 2], RgbImage)>,
    /// These are drawn over the pictures.
    pub frames: Vec<Frame>,
    pub texts: Vec<Text>,
}

/// A line along the inside of a window's edge.
#[derive(Serialize)]
pub(super) struct Frame {
    pub window: Window,
    pub thickness: u32,
    pub colour: [u8; 3],
}

#[derive(Serialize)]
pub(super) struct Text {
    pub words: String,
    /// The middle of the baseline.
    pub at: [u32; 2],
    /// The font's em, in pixels.
    pub size: f32,
    /// Whether the text reads upwards.
    pub is_turned: bool,
}

impl Text {
    /// The text is made smaller than `size` if it would be longer than `room`.
    pub fn new(words: &str, at: [u32; 2], size: f32, room: u32) -> Self {
        let text = Self { words: words.replace(char::is_control, " "), at, size, is_turned: false };
        Self { size: size * (room as f32 / text.glyphs().1).min(1.0), ..text }
    }

    /// Returns the glyphs along a baseline that starts at the origin, and their length.
    pub fn glyphs(&self) -> (Vec<Glyph>, f32) {
        let font =
            FONT.as_scaled(PxScale::from(self.size * FONT.height_unscaled() / FONT.units_per_em().unwrap_or(1.0)));
        let (mut glyphs, mut length) = (Vec::<Glyph>::new(), 0.0);
        for id in self.words.chars().map(|character| font.glyph_id(character)) {
            length += glyphs.last().map_or(0.0, |last| font.kern(last.id, id));
            glyphs.push(id.with_scale_and_position(font.scale(), point(length, 0.0)));
            length += font.h_advance(id);
        }
        (glyphs, length)
    }

    fn draw(&self, image: &mut RgbImage) {
        let (glyphs, length) = self.glyphs();
        for outline in glyphs.into_iter().filter_map(|glyph| FONT.outline_glyph(glyph)) {
            let corner = outline.px_bounds().min;
            outline.draw(|x, y, coverage| {
                let (along, down) = (corner.x + x as f32 - (length / 2.0).round(), corner.y + y as f32);
                let [x, y] = if self.is_turned { [down, -along] } else { [along, down] };
                let [x, y] = [self.at[0] as f32 + x, self.at[1] as f32 + y];
                if let Some(pixel) = image.get_pixel_mut_checked(x as u32, y as u32) {
                    pixel.0 = pixel.0.map(|value| (f32::from(value) * (1.0 - coverage)) as u8);
                }
            });
        }
    }
}

impl Canvas {
    pub fn write(&self, path: &Path, format: FigureFormat) -> Result<()> {
        atomic_file::write(path, |file| {
            file.write_all(&match format {
                FigureFormat::Png => png(&self.flattened())?,
                FigureFormat::Svg => self.svg()?,
                FigureFormat::Pdf => super::pdf::of(self)?,
            })
        })
    }

    fn svg(&self) -> io::Result<Vec<u8>> {
        let picture = |([x, y], image): &([u32; 2], RgbImage)| {
            let data = BASE64_STANDARD.encode(png(image)?);
            Ok(json!({"x": x, "y": y, "width": image.width(), "height": image.height(), "data": data}))
        };
        let pictures = self.pictures.iter().map(picture).collect::<io::Result<Vec<_>>>()?;
        let values = json!({"size": self.size, "pictures": pictures, "frames": self.frames, "texts": self.texts});
        let svg = markup::xml(include_str!("../../../assets/report/figure.svg"), &values)?;
        Ok(checksum::appended(&svg, checksum::XML).into_bytes())
    }

    fn flattened(&self) -> RgbImage {
        let mut image = RgbImage::from_pixel(self.size[0], self.size[1], Rgb([255; 3]));
        for ([x, y], picture) in &self.pictures {
            imageops::replace(&mut image, picture, (*x).into(), (*y).into());
        }
        for &Frame { window: Window { x, y, width, height }, thickness, colour } in &self.frames {
            let (right, bottom) = (x + width.saturating_sub(thickness), y + height.saturating_sub(thickness));
            let [across, down] =
                [(width, thickness), (thickness, height)].map(|(w, h)| RgbImage::from_pixel(w, h, Rgb(colour)));
            for (line, x, y) in [(&across, x, y), (&across, x, bottom), (&down, x, y), (&down, right, y)] {
                imageops::replace(&mut image, line, x.into(), y.into());
            }
        }
        self.texts.iter().for_each(|text| text.draw(&mut image));
        image
    }
}

/// Whether a file that starts like this is a figure. An SVG is known by the start of its template.
pub(super) fn is_figure(start: &str) -> bool {
    let svg = "sans-serif\" text-anchor=\"middle\">\n  <rect width=\"100%\" height=\"100%\" fill=\"white\"/>";
    [&format!("tEXtSoftware\0{SOFTWARE}"), &format!("/Producer ({SOFTWARE})"), svg]
        .iter()
        .any(|mark| start.contains(mark))
}

fn png(image: &RgbImage) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, image.width(), image.height());
    encoder.set_color(png::ColorType::Rgb);
    encoder.add_text_chunk("Software".into(), SOFTWARE.into())?;
    let mut writer = encoder.write_header()?;
    writer.write_image_data(image).and_then(|()| writer.finish())?;
    Ok(bytes)
}
