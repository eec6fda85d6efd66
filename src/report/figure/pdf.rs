//! A figure as one page of a PDF. Its pictures are not compressed with loss, and its text stays text.

use std::collections::BTreeMap;
use std::io::{self, Read};

use ab_glyph::{Font, GlyphId};
use flate2::Compression;
use flate2::read::ZlibEncoder;
use pdf_writer::types::{CidFontType, FontFlags, SystemInfo, UnicodeCmap};
use pdf_writer::{Content, Filter, Finish, Name, Pdf, Rect, Ref, Str, TextStr};
use subsetter::GlyphRemapper;

use super::canvas::{Canvas, FONT, Frame, SOFTWARE};
use super::layout::PIXELS_PER_INCH;

const POINTS_PER_PIXEL: f32 = 72.0 / PIXELS_PER_INCH as f32;
const FONT_KEY: Name<'_> = Name(b"font");
/// Six capitals before a font's name say that it has only the glyphs that are used.
const FONT_NAME: Name<'_> = Name(b"RAYBAT+DejaVuSans");
const GLYPH_ORDER: SystemInfo<'_> = SystemInfo { registry: Str(b"Adobe"), ordering: Str(b"Identity"), supplement: 0 };

pub(super) fn of(canvas: &Canvas) -> io::Result<Vec<u8>> {
    let (mut pdf, mut next, mut content) = (Pdf::new(), Ref::new(1), Content::new());
    let [info, catalog, pages, page, contents, font] = [(); 6].map(|()| next.bump());
    // pdflatex warns of a later version. The mark comes first, where it is looked for.
    pdf.set_version(1, 4);
    pdf.document_info(info).producer(TextStr(SOFTWARE));
    pdf.catalog(catalog).pages(pages);
    pdf.pages(pages).kids([page]).count(1);

    // From here on, lengths are in pixels, and y points down as it does on the canvas.
    let [width, height] = canvas.size.map(|side| side as f32 * POINTS_PER_PIXEL);
    content.transform([POINTS_PER_PIXEL, 0.0, 0.0, -POINTS_PER_PIXEL, 0.0, height]);
    let names = Vec::from_iter((0..canvas.pictures.len()).map(|index| (format!("picture{index}"), next.bump())));
    for (([x, y], picture), (name, id)) in canvas.pictures.iter().zip(&names) {
        let (bytes, (across, down)) = (deflated(picture)?, picture.dimensions());
        let mut image = pdf.image_xobject(*id, &bytes);
        image.width(across as i32).height(down as i32).bits_per_component(8).filter(Filter::FlateDecode);
        image.color_space().device_rgb();
        let placement = [across as f32, 0.0, 0.0, -(down as f32), *x as f32, (y + down) as f32];
        content.save_state().transform(placement).x_object(Name(name.as_bytes())).restore_state();
    }
    for &Frame { window, thickness, colour } in &canvas.frames {
        let ([red, green, blue], line) = (colour.map(|it| f32::from(it) / 255.0), thickness as f32);
        let [x, y, across, down] = [window.x, window.y, window.width, window.height].map(|it| it as f32);
        content.set_stroke_rgb(red, green, blue).set_line_width(line);
        content.rect(x + line / 2.0, y + line / 2.0, across - line, down - line).stroke();
    }
    let (mut remapper, mut characters) = (GlyphRemapper::new(), BTreeMap::new());
    for text in &canvas.texts {
        let ((glyphs, length), [x, y]) = (text.glyphs(), text.at.map(|it| it as f32));
        content.begin_text().set_font(FONT_KEY, text.size);
        for (glyph, character) in glyphs.iter().zip(text.words.chars()) {
            let (code, along) = (remapper.remap(glyph.id.0), glyph.position.x - length / 2.0);
            characters.insert(code, character);
            content.set_text_matrix(if text.is_turned {
                [0.0, -1.0, -1.0, 0.0, x, y - along]
            } else {
                [1.0, 0.0, 0.0, -1.0, x + along, y]
            });
            content.show(Str(&code.to_be_bytes()));
        }
        content.end_text();
    }
    pdf.stream(contents, &deflated(&content.finish())?).filter(Filter::FlateDecode);

    let mut page = pdf.page(page);
    page.parent(pages).media_box(Rect::new(0.0, 0.0, width, height)).contents(contents);
    let mut resources = page.resources();
    resources.fonts().pair(FONT_KEY, font);
    resources.x_objects().pairs(names.iter().map(|(name, id)| (Name(name.as_bytes()), *id)));
    resources.finish();
    page.finish();
    embed_font(&mut pdf, font, next, &remapper, &characters)?;
    Ok(pdf.finish())
}

/// `characters` says what each of the remapped glyphs stands for, so that the text can be searched and copied.
fn embed_font(
    pdf: &mut Pdf,
    id: Ref,
    mut next: Ref,
    remapper: &GlyphRemapper,
    characters: &BTreeMap<u16, char>,
) -> io::Result<()> {
    let [glyphs, descriptor, file, map] = [(); 4].map(|()| next.bump());
    let per_unit = 1000.0 / FONT.units_per_em().unwrap_or(1.0);
    pdf.type0_font(id)
        .base_font(FONT_NAME)
        .encoding_predefined(Name(b"Identity-H"))
        .descendant_font(glyphs)
        .to_unicode(map);
    let mut font = pdf.cid_font(glyphs);
    font.subtype(CidFontType::Type2).base_font(FONT_NAME).system_info(GLYPH_ORDER).font_descriptor(descriptor);
    font.cid_to_gid_map_predefined(Name(b"Identity"));
    font.widths().consecutive(0, remapper.remapped_gids().map(|it| per_unit * FONT.h_advance_unscaled(GlyphId(it))));
    font.finish();
    let [ascent, descent] = [FONT.ascent_unscaled(), FONT.descent_unscaled()].map(|it| per_unit * it);
    let mut about = pdf.font_descriptor(descriptor);
    about.name(FONT_NAME).flags(FontFlags::SYMBOLIC).bbox(Rect::new(-1000.0, descent, 2000.0, ascent)).font_file2(file);
    about.italic_angle(0.0).ascent(ascent).descent(descent).cap_height(ascent).stem_v(80.0);
    about.finish();

    let subset =
        subsetter::subset(dejavu::sans::regular(), 0, remapper).map_err(|it| io::Error::other(it.to_string()))?;
    pdf.stream(file, &deflated(&subset)?).filter(Filter::FlateDecode).pair(Name(b"Length1"), subset.len() as i32);
    let mut unicode = UnicodeCmap::new(Name(b"Custom"), GLYPH_ORDER);
    characters.iter().for_each(|(&code, &character)| unicode.pair(code, character));
    pdf.cmap(map, &unicode.finish());
    Ok(())
}

fn deflated(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut deflated = Vec::new();
    ZlibEncoder::new(bytes, Compression::default()).read_to_end(&mut deflated).map(|_| deflated)
}
