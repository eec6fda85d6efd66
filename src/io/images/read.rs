//! Recognises an image file by its first bytes, and hands it to that format's decoder.

use std::fs::File;
use std::io::BufRead;
use std::path::Path;

use super::{DecodedImage, ImageSource, MAX_DECODED_BYTES, Orientation, exr, jpeg, npy, png, tiff, turned_size};
use crate::error::{Error, Result};
use crate::io::file;
use crate::memory::require_on_host;

/// A path without an extension is tried with each of these, in this order.
pub(crate) const IMAGE_EXTENSIONS: [&str; 7] = ["png", "jpg", "jpeg", "exr", "tiff", "tif", "npy"];

pub(crate) fn is_image_path(path: &Path) -> bool {
    IMAGE_EXTENSIONS.iter().any(|extension| file::has_extension(path, extension))
}

/// What is known of an image file without decoding its pixels.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    /// The width and height of the stored pixels.
    pub size: [u32; 2],
    pub orientation: Orientation,
    pub channels: usize,
    /// The most memory that decoding the file takes.
    pub decoding_bytes: u64,
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        open(path).and_then(|(decoder, source)| (decoder.header)(source)).map_err(|error| error.in_file(path))
    }

    pub fn upright_size(self) -> [u32; 2] {
        turned_size(self.size, self.orientation)
    }

    pub(super) fn new(size: [u32; 2], channels: usize, bytes_per_pixel: u64) -> Self {
        let decoding_bytes = u64::from(size[0]) * u64::from(size[1]) * bytes_per_pixel;
        Self { size, orientation: Orientation::NoTransforms, channels, decoding_bytes }
    }
}

/// Reads the stored width and height from the header, without decoding the pixels.
pub(crate) fn image_size(path: &Path) -> Result<[u32; 2]> {
    Ok(Header::read(path)?.size)
}

impl DecodedImage {
    /// Decodes a PNG, JPEG, EXR, TIFF or `.npy` file, whatever its name. The pixels stay as they are stored.
    pub fn open(path: &Path) -> Result<Self> {
        let n_bytes = Header::read(path)?.decoding_bytes.min(MAX_DECODED_BYTES);
        let fits = require_on_host("decoding it", n_bytes, "save it smaller");
        fits.and_then(|()| open(path))
            .and_then(|(decoder, source)| (decoder.decode)(source))
            .map_err(|error| error.in_file(path))
    }
}

struct Decoder {
    header: fn(ImageSource) -> Result<Header>,
    decode: fn(ImageSource) -> Result<DecodedImage>,
}

fn open(path: &Path) -> Result<(Decoder, ImageSource)> {
    let mut source = file::open(file::regular(path)?)?;
    let start = source.fill_buf().map_err(|error| Error::read(path, &error))?;
    let decoder = match start {
        [0x89, b'P', b'N', b'G', ..] => Decoder { header: png::header, decode: png::decode },
        [0xff, 0xd8, ..] => Decoder { header: jpeg::header, decode: jpeg::decode },
        [0x76, 0x2f, 0x31, 0x01, ..] => Decoder { header: exr::header, decode: exr::decode },
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => {
            Decoder { header: tiff::header, decode: tiff::decode }
        }
        _ if start.starts_with(npy::MAGIC) => Decoder { header: npy::header, decode: npy::decode },
        [] => return Err(Error::input("it is empty", "copy or export the file again")),
        _ => return Err(Error::input("it is not a PNG, JPEG, EXR, TIFF or .npy image", "convert it to one of those")),
    };
    Ok((decoder, source))
}

pub(crate) fn file_hash(path: &Path) -> Result<String> {
    let hash = File::open(path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
    hash.map(|hash| hash.to_hex().to_string()).map_err(|error| Error::read(path, &error))
}
