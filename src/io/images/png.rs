//! PNG. Colour profiles are ignored, as the training programs ignore them. A large image is written a row at a time.

use std::cell::OnceCell;
use std::io::{self, Write};
use std::path::Path;

use image::{ImageDecoder, ImageFormat, ImageReader};
use png::{BitDepth, ColorType, Compression, Encoder, Filter};

use super::{ChannelValues, DecodedImage, Header, ImageSource, Opened, Rows, check_decoded_bytes, check_size, damaged};
use crate::error::Result;
use crate::io::atomic_file;

/// An image of up to this many bytes is compressed whole, which lets the encoder store noise as it is.
const MAX_WHOLE_BYTES: u64 = 32 << 20;
const CHUNK_BYTES: usize = 1 << 20;

pub(super) fn open(source: ImageSource) -> Result<Opened> {
    let mut decoder = ImageReader::with_format(source, ImageFormat::Png).into_decoder().map_err(damaged)?;
    let ((width, height), colour) = (decoder.dimensions(), decoder.color_type());
    let (size, channels) = (check_size(width.into(), height.into())?, colour.channel_count().into());
    let orientation = decoder.orientation().map_err(damaged)?;
    let decode = move || {
        check_decoded_bytes(decoder.total_bytes())?;
        let samples = match colour.bytes_per_pixel() / colour.channel_count() {
            1 => ChannelValues::U8(read_samples(decoder)?),
            _ => ChannelValues::U16(read_samples(decoder)?),
        };
        DecodedImage::new(size, channels, samples)
    };
    Ok((Header { orientation, ..Header::new(size, channels, colour.bytes_per_pixel().into()) }, Box::new(decode)))
}

fn read_samples<T: bytemuck::Pod>(decoder: impl ImageDecoder) -> Result<Vec<T>> {
    let mut samples = bytemuck::zeroed_vec(decoder.total_bytes() as usize / size_of::<T>());
    decoder.read_image(bytemuck::cast_slice_mut(&mut samples)).map_err(damaged)?;
    Ok(samples)
}

/// The most memory that writing an image of up to `n_bytes` takes, which is the image and its compressed copy.
pub(crate) fn png_writing_bytes(n_bytes: u64) -> u64 {
    2 * n_bytes.min(MAX_WHOLE_BYTES)
}

/// Writes one, three or four channels, clipped to [0, 1] and truncated to 8 bits, as mip-NeRF's writer does.
pub(crate) fn write_png(path: &Path, image: &dyn Rows) -> Result<()> {
    atomic_file::write(path, |sink| encode_png(sink, image))
}

/// Gives `sink` what [`write_png`] puts in a file.
pub(crate) fn encode_png(sink: impl Write, image: &dyn Rows) -> io::Result<()> {
    encode(sink, image, |value| [(value * 255.0) as u8])
}

/// Writes one channel times `scale`, rounded and clipped to 16 bits.
pub(crate) fn write_png16(path: &Path, image: &dyn Rows, scale: f32) -> Result<()> {
    atomic_file::write(path, |sink| encode(sink, image, |value| ((value * scale).round() as u16).to_be_bytes()))
}

fn encode<const N: usize>(sink: impl Write, image: &dyn Rows, to_bytes: impl Fn(f32) -> [u8; N]) -> io::Result<()> {
    let [width, height] = image.size();
    let n_bytes = width as usize * height as usize * image.channels() * N;
    let row = |y: u32| Ok::<_, io::Error>(Vec::from_iter(image.row(y)?.into_iter().map(&to_bytes)).into_flattened());
    let failure = OnceCell::new();
    let mut encoder = Encoder::new(KeepsFirstError { sink, failure: &failure }, width, height);
    encoder.set_color(match image.channels() {
        1 => ColorType::Grayscale,
        3 => ColorType::Rgb,
        _ => ColorType::Rgba,
    });
    encoder.set_depth(if N == 1 { BitDepth::Eight } else { BitDepth::Sixteen });
    encoder.set_compression(Compression::Fast);
    encoder.set_filter(Filter::Adaptive);
    let mut writer = encoder.write_header()?;
    if n_bytes as u64 <= MAX_WHOLE_BYTES {
        let mut bytes = Vec::with_capacity(n_bytes);
        (0..height).try_for_each(|y| row(y).map(|row| bytes.extend(row)))?;
        writer.write_image_data(&bytes)?;
    } else {
        let mut stream = writer.stream_writer_with_size(CHUNK_BYTES)?;
        (0..height).try_for_each(|y| stream.write_all(&row(y)?))?;
        stream.finish()?;
    }
    writer.finish()?;
    failure.into_inner().map_or(Ok(()), Err)
}

/// The encoder writes its last bytes as it is dropped, where an error such as a full disk would be lost.
struct KeepsFirstError<'a, W> {
    sink: W,
    failure: &'a OnceCell<io::Error>,
}

impl<W: Write> Write for KeepsFirstError<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        _ = self.sink.write_all(bytes).map_err(|error| self.failure.set(error));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
