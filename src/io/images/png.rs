//! PNG. Colour profiles are ignored, as the training programs ignore them.

use image::{ImageDecoder, ImageReader};

use super::image::{ChannelValues, DecodedImage};
use super::limits::{ImageSource, check_decoded_bytes, check_size, damaged};
use super::read::Header;
use crate::error::Result;

pub(super) fn header(source: ImageSource) -> Result<Header> {
    let (mut decoder, size) = open_decoder(source)?;
    let (orientation, colour) = (decoder.orientation().map_err(damaged)?, decoder.color_type());
    Ok(Header { orientation, ..Header::new(size, colour.channel_count().into(), colour.bytes_per_pixel().into()) })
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
