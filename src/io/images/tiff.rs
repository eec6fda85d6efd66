//! TIFF, integer or float. No colour conversion is applied.

use std::io::{self, Seek, Write};

use tiff::ColorType::{Gray, GrayA, Multiband, RGB, RGBA};
use tiff::TiffResult;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::encoder::{TiffEncoder, colortype};
use tiff::tags::Tag;

use super::{
    ChannelValues, DecodedImage, Header, ImageSource, MAX_DECODED_BYTES, Opened, Orientation, Rows,
    check_decoded_bytes, check_size, damaged,
};
use crate::error::{Error, Result};

/// The value of the `ExtraSamples` tag for premultiplied alpha.
const ASSOCIATED_ALPHA: u16 = 1;

pub(super) fn open(source: ImageSource) -> Result<Opened> {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = MAX_DECODED_BYTES as usize;
    limits.intermediate_buffer_size = MAX_DECODED_BYTES as usize;
    let mut decoder = Decoder::new(source).map_err(damaged)?.with_limits(limits);
    let (width, height) = decoder.dimensions().map_err(damaged)?;
    let size = check_size(width.into(), height.into())?;
    let tag = decoder.find_tag_unsigned(Tag::Orientation).ok().flatten();
    let orientation = tag.and_then(Orientation::from_exif).unwrap_or(Orientation::NoTransforms);
    let (channels, bits) = decoder.colortype().map_or((3, 8), |colour| (colour.num_samples(), colour.bit_depth()));
    // Planes are interleaved into a second copy.
    let header = Header::new(size, channels.into(), u64::from(channels) * u64::from(bits) / 4);
    Ok((Header { orientation, ..header }, Box::new(move || decode(decoder, size))))
}

fn decode(mut decoder: Decoder<ImageSource>, size: [u32; 2]) -> Result<DecodedImage> {
    let colour = decoder.colortype().map_err(damaged)?;
    let remedy = "save it as grey, RGB or RGBA, in unsigned 8 or 16 bits or in float";
    let unsupported = || Error::input(format!("its pixel type ({colour:?}) is not supported"), remedy);
    let extra = decoder.find_tag_unsigned_vec::<u16>(Tag::ExtraSamples).map_err(damaged)?.unwrap_or_default();
    let channels = usize::from(colour.num_samples());
    let is_known = matches!(colour, Gray(_) | GrayA(_) | RGB(_) | RGBA(_) | Multiband { num_samples: 1..=4, .. });
    if !is_known || ![8, 16, 32, 64].contains(&colour.bit_depth()) {
        return Err(unsupported());
    }
    check_decoded_bytes(decoder.image_buffer_layout().map_err(damaged)?.complete_len as u64)?;
    let mut decoded = DecodingResult::U8(Vec::new());
    let planes = decoder.read_image_to_buffer(&mut decoded).map_err(damaged)?.planes;
    let samples = match decoded {
        DecodingResult::U8(values) => ChannelValues::U8(interleave(values, planes)),
        DecodingResult::U16(values) => ChannelValues::U16(interleave(values, planes)),
        DecodingResult::F16(values) => ChannelValues::F16(interleave(values, planes)),
        DecodingResult::F32(values) => ChannelValues::F32(interleave(values, planes)),
        DecodingResult::F64(wide) => ChannelValues::F32(interleave(wide.iter().map(|&v| v as f32).collect(), planes)),
        _ => return Err(unsupported()),
    };
    let image = DecodedImage::new(size, channels, samples)?;
    if extra.first() == Some(&ASSOCIATED_ALPHA) { image.unpremultiply(|value| value) } else { Ok(image) }
}

pub(super) fn write(sink: impl Write + Seek, image: &dyn Rows) -> io::Result<()> {
    let written = match image.channels() {
        1 => write_strips::<colortype::Gray32Float>(sink, image),
        _ => write_strips::<colortype::RGB32Float>(sink, image),
    };
    written.map_err(io::Error::other)
}

fn write_strips<C: colortype::ColorType<Inner = f32>>(sink: impl Write + Seek, image: &dyn Rows) -> TiffResult<()> {
    let ([width, height], mut encoder) = (image.size(), TiffEncoder::new(sink)?);
    let (mut file, mut strip) = (encoder.new_image::<C>(width, height)?, Vec::new());
    for y in 0..height {
        strip.extend(image.row(y).map_err(io::Error::from)?);
        if strip.len() as u64 == file.next_strip_sample_count() {
            file.write_strip(&std::mem::take(&mut strip))?;
        }
    }
    file.finish()
}

fn interleave<T: Copy>(values: Vec<T>, planes: usize) -> Vec<T> {
    if planes <= 1 {
        return values;
    }
    let plane_len = values.len() / planes;
    (0..plane_len * planes).map(|i| values[i % planes * plane_len + i / planes]).collect()
}
