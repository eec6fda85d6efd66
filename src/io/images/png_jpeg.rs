//! PNG and JPEG. Colour profiles and EXIF orientation are ignored, as the training programs ignore them.

use std::io::{self, BufRead, Read, Seek};
use std::path::Path;

use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageDecoder, ImageEncoder, ImageReader};

use super::image::{ChannelValues, DecodedImage};
use super::limits::{ImageSource, check_decoded_bytes, check_size, damaged};
use super::raster::Raster;
use crate::error::Result;
use crate::io::atomic_file;

const START_OF_SCAN: u8 = 0xda;
const END_OF_IMAGE: u8 = 0xd9;

pub(super) fn size(source: ImageSource) -> Result<[u32; 2]> {
    Ok(open_decoder(source)?.1)
}

pub(super) fn decode(mut source: ImageSource) -> Result<DecodedImage> {
    if source.fill_buf().map_err(damaged)?.starts_with(&[0xff]) {
        // The decoder pads a truncated JPEG with grey, which would become a wrong score.
        skip_jpeg(&mut source).map_err(|_| damaged("the JPEG is cut short"))?;
        source.rewind().map_err(damaged)?;
    }
    let (decoder, size) = open_decoder(source)?;
    check_decoded_bytes(decoder.total_bytes())?;
    let channels = usize::from(decoder.color_type().channel_count());
    let n_samples = size[0] as usize * size[1] as usize * channels;
    let samples = if decoder.total_bytes() == n_samples as u64 {
        ChannelValues::U8(read_samples(decoder)?)
    } else {
        ChannelValues::U16(read_samples(decoder)?)
    };
    DecodedImage::new(size, channels, samples)
}

/// Writes one, three or four channels, clipped to [0, 1] and truncated to 8 bits, as mip-NeRF's writer does.
pub(crate) fn write_png(path: &Path, raster: &Raster) -> Result<()> {
    let bytes: Vec<u8> = raster.values.iter().map(|value| (value * 255.0) as u8).collect();
    let colour = match raster.channels {
        1 => ExtendedColorType::L8,
        3 => ExtendedColorType::Rgb8,
        _ => ExtendedColorType::Rgba8,
    };
    encode(path, raster, &bytes, colour)
}

/// Writes one channel times `scale`, rounded and clipped to 16 bits.
pub(crate) fn write_png16(path: &Path, raster: &Raster, scale: f32) -> Result<()> {
    let counts: Vec<u16> = raster.values.iter().map(|value| (value * scale).round() as u16).collect();
    encode(path, raster, bytemuck::cast_slice(&counts), ExtendedColorType::L16)
}

fn encode(path: &Path, raster: &Raster, bytes: &[u8], colour: ExtendedColorType) -> Result<()> {
    atomic_file::write(path, |sink| {
        let encoder = PngEncoder::new_with_quality(sink, CompressionType::Fast, FilterType::Adaptive);
        encoder.write_image(bytes, raster.width, raster.height, colour).map_err(io::Error::other)
    })
}

fn open_decoder(source: ImageSource) -> Result<(impl ImageDecoder, [u32; 2])> {
    let decoder = ImageReader::new(source).with_guessed_format().map_err(damaged)?.into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    Ok((decoder, check_size(width.into(), height.into())?))
}

fn read_samples<T: bytemuck::Pod>(decoder: impl ImageDecoder) -> Result<Vec<T>> {
    let mut samples = bytemuck::zeroed_vec(decoder.total_bytes() as usize / size_of::<T>());
    decoder.read_image(bytemuck::cast_slice_mut(&mut samples)).map_err(damaged)?;
    Ok(samples)
}

/// Reads up to the end-of-image marker. Segments are skipped, because a thumbnail in one has its own such marker.
fn skip_jpeg(source: &mut ImageSource) -> io::Result<()> {
    let mut scanned = false;
    loop {
        source.skip_until(0xff)?;
        let mut marker = [0xff];
        while marker == [0xff] {
            source.read_exact(&mut marker)?;
        }
        match marker[0] {
            END_OF_IMAGE if scanned => return Ok(()),
            // These are an escaped 0xff in the data, and the markers that have no payload.
            0 | 1 | 0xd0..=END_OF_IMAGE => {}
            marker => {
                scanned |= marker == START_OF_SCAN;
                let mut length = [0; 2];
                source.read_exact(&mut length)?;
                source.seek_relative(u16::from_be_bytes(length).saturating_sub(2).into())?;
            }
        }
    }
}
