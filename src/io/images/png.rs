//! PNG. Colour profiles are ignored, as the training programs ignore them.

use std::io;
use std::path::Path;

use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ExtendedColorType, ImageDecoder, ImageEncoder, ImageReader};

use super::image::{ChannelValues, DecodedImage};
use super::limits::{ImageSource, check_decoded_bytes, check_size, damaged};
use super::raster::Raster;
use super::read::Header;
use crate::error::Result;
use crate::io::atomic_file;

pub(super) fn header(source: ImageSource) -> Result<Header> {
    let (mut decoder, size) = open_decoder(source)?;
    Ok(Header { size, orientation: decoder.orientation().map_err(damaged)? })
}

pub(super) fn decode(source: ImageSource) -> Result<DecodedImage> {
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
