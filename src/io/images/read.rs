//! Recognises an image file by its first bytes, and hands it to that format's decoder.

use std::fs::File;
use std::io::BufRead;
use std::path::Path;

use super::{DecodedImage, MAX_DECODED_BYTES, Orientation, exr, jpeg, npy, png, tiff, turned_size};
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

/// What a format's reader returns: the header, and a function that decodes the pixels after it.
pub(super) type Opened = (Header, Box<dyn FnOnce() -> Result<DecodedImage>>);

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        open(path).map(|(header, _)| header).map_err(|error| error.in_file(path))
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
        let (header, decode) = open(path).map_err(|error| error.in_file(path))?;
        let fits = require_on_host("decoding it", header.decoding_bytes.min(MAX_DECODED_BYTES), "save it smaller");
        fits.and_then(|()| decode()).map_err(|error| error.in_file(path))
    }
}

fn open(path: &Path) -> Result<Opened> {
    let mut source = file::open(file::regular(path)?)?;
    match source.fill_buf().map_err(|error| Error::read(path, &error))? {
        [0x89, b'P', b'N', b'G', ..] => png::open(source),
        [0xff, 0xd8, ..] => jpeg::open(source),
        [0x76, 0x2f, 0x31, 0x01, ..] => exr::open(source),
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => tiff::open(source),
        start if start.starts_with(npy::MAGIC) => npy::open(source),
        [] => Err(Error::input("it is empty", "copy or export the file again")),
        _ => Err(Error::input("it is not a PNG, JPEG, EXR, TIFF or .npy image", "convert it to one of those")),
    }
}

pub(crate) fn file_hash(path: &Path) -> Result<String> {
    let hash = File::open(path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
    hash.map(|hash| hash.to_hex().to_string()).map_err(|error| Error::read(path, &error))
}
