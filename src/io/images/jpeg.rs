//! JPEG. Decoders make up the pixels of a damaged file, which would become a wrong score, so this one is strict.

use std::io::{Read, Seek};

use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::{ZByteReaderTrait, ZCursor};
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{
    ChannelValues, DecodedImage, Header, ImageSource, MAX_DECODED_BYTES, Opened, Orientation, check_size, damaged,
    jpeg_scans,
};
use crate::error::{Error, Result};

pub(super) fn open(mut source: ImageSource) -> Result<Opened> {
    let (decoder, size) = open_decoder(&mut source)?;
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    let (channels, is_progressive) = decoder.info().map_or((3, false), |it| (it.components, it.sof.is_progressive()));
    // The file is held beside its pixels, and so are all the 16-bit coefficients of a progressive one.
    let header = Header::new(size, channels.into(), 1 + u64::from(channels) * if is_progressive { 3 } else { 1 });
    Ok((
        Header { orientation: orientation.unwrap_or(Orientation::NoTransforms), ..header },
        Box::new(|| decode(source)),
    ))
}

fn decode(mut source: ImageSource) -> Result<DecodedImage> {
    let mut bytes = Vec::new();
    source.rewind().and_then(|()| source.take(MAX_DECODED_BYTES).read_to_end(&mut bytes)).map_err(damaged)?;
    let padded = jpeg_scans::check(&bytes).map_err(damaged)?;
    let (size, channels, samples) = decode_bytes(&bytes, true)?;
    // Even a strict decoder does not notice that a progressive scan ends early.
    if padded.is_some_and(|padded| !decode_bytes(&padded, false).is_ok_and(|(.., others)| others == samples)) {
        return Err(damaged(jpeg_scans::LOST_PART));
    }
    DecodedImage::new(size, channels, ChannelValues::U8(samples))
}

/// Returns the size, the number of channels and the samples.
fn decode_bytes(bytes: &[u8], is_strict: bool) -> Result<([u32; 2], usize, Vec<u8>)> {
    let (mut decoder, size) = open_decoder(ZCursor::new(bytes))?;
    let is_grey = decoder.input_colorspace() == Some(ColorSpace::Luma);
    let colours = if is_grey { ColorSpace::Luma } else { ColorSpace::RGB };
    // Strictness starts after the headers, as cameras leave harmless bytes between those.
    decoder.set_options(decoder.options().set_strict_mode(is_strict).jpeg_set_out_colorspace(colours));
    Ok((size, colours.num_components(), decoder.decode().map_err(refusal)?))
}

fn refusal(error: DecodeErrors) -> Error {
    damaged(format!("the JPEG is damaged ({})", error.to_string().trim()))
}

fn open_decoder<T: ZByteReaderTrait>(source: T) -> Result<(JpegDecoder<T>, [u32; 2])> {
    let options = DecoderOptions::default().set_strict_mode(false).set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(source, options);
    decoder.decode_headers().map_err(refusal)?;
    let (width, height) = decoder.info().map_or((0, 0), |info| (info.width, info.height));
    Ok((decoder, check_size(width.into(), height.into())?))
}
