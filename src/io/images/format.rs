//! Telling image files apart, and the limits that every decoder keeps.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::{DecodedImage, exr, npy, png_jpeg, tiff};
use crate::error::{Error, Result};

/// In the order in which they are tried on a path that has none.
pub(crate) const IMAGE_EXTENSIONS: [&str; 7] = ["png", "jpg", "jpeg", "exr", "tiff", "tif", "npy"];

const MAX_SIDE: u64 = 65_535;
const MAX_PIXELS: u64 = 1 << 28;
pub(super) const MAX_DECODED_BYTES: u64 = 1 << 31;

pub(super) type ImageSource = BufReader<File>;

/// Whether the extension is that of a format that we read.
pub(crate) fn is_image_path(path: &Path) -> bool {
    path.extension().is_some_and(|own| IMAGE_EXTENSIONS.iter().any(|known| own.eq_ignore_ascii_case(known)))
}

/// Width and height, from the header alone.
pub(crate) fn image_size(path: &Path) -> Result<[u32; 2]> {
    let (format, source) = open(path)?;
    match format {
        Format::PngOrJpeg => png_jpeg::size(source),
        Format::Exr => exr::size(source),
        Format::Tiff => tiff::size(source),
        Format::Npy => npy::size(source),
    }
    .map_err(|error| error.in_file(path))
}

pub(super) fn decode(path: &Path) -> Result<DecodedImage> {
    let (format, source) = open(path)?;
    match format {
        Format::PngOrJpeg => png_jpeg::decode(source),
        Format::Exr => exr::decode(source),
        Format::Tiff => tiff::decode(source),
        Format::Npy => npy::decode(source),
    }
    .map_err(|error| error.in_file(path))
}

/// Refuses an empty or oversized image, before anything is allocated for it.
pub(crate) fn check_size(width: u64, height: u64) -> Result<[u32; 2]> {
    if [width, height].iter().all(|side| (1..=MAX_SIDE).contains(side)) && width * height <= MAX_PIXELS {
        return Ok([width as u32, height as u32]);
    }
    Err(Error::input(
        format!("a size of {width} x {height} is out of range"),
        format!("use images of 1 to {MAX_SIDE} pixels a side and at most {MAX_PIXELS} in all"),
    ))
}

pub(super) fn check_decoded_bytes(n_bytes: u64) -> Result<()> {
    if n_bytes <= MAX_DECODED_BYTES {
        return Ok(());
    }
    Err(Error::input(
        format!("it decodes to {n_bytes} bytes, over the limit of {} GiB", MAX_DECODED_BYTES >> 30),
        "save it smaller, or with fewer channels or bits",
    ))
}

pub(super) fn damaged(cause: impl Display) -> Error {
    Error::input(format!("cannot decode it: {cause}"), "copy or export the file again")
}

enum Format {
    PngOrJpeg,
    Exr,
    Tiff,
    Npy,
}

fn open(path: &Path) -> Result<(Format, ImageSource)> {
    let unreadable = |error| Error::read(path, &error);
    let refuse = |cause, remedy| Err(Error::input(cause, remedy).in_file(path));
    // Opening a named pipe would block.
    if !path.metadata().map_err(unreadable)?.is_file() {
        return refuse("it is not a regular file", "name an image file");
    }
    let mut source = BufReader::new(File::open(path).map_err(unreadable)?);
    let format = match source.fill_buf().map_err(unreadable)? {
        [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, ..] => Format::PngOrJpeg,
        [0x76, 0x2f, 0x31, 0x01, ..] => Format::Exr,
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Format::Tiff,
        head if head.starts_with(npy::MAGIC) => Format::Npy,
        head if head.starts_with(b"version https://git-lfs") => {
            return refuse("it is a Git LFS pointer, not an image", "run `git lfs pull`");
        }
        [] => return refuse("it is empty", "copy or export the file again"),
        _ => return refuse("it is not a PNG, JPEG, EXR, TIFF or .npy image", "convert it to one of those"),
    };
    Ok((format, source))
}

pub(crate) fn file_hash(path: &Path) -> Result<String> {
    let hash = std::fs::File::open(path).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
    hash.map(|hash| hash.to_hex().to_string()).map_err(|error| Error::read(path, &error))
}
