//! Writes the raw values of an image that has one channel or three.

use std::path::Path;

use super::{Rows, exr, npy, tiff};
use crate::error::Result;
use crate::io::atomic_file;

/// A file format that keeps float32 values exactly. Its name is its files' extension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumMessage, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum RawFormat {
    Npy,
    Exr,
    Tiff,
}

pub(crate) fn write_raw(path: &Path, image: &dyn Rows, format: RawFormat) -> Result<()> {
    atomic_file::write(path, |sink| match format {
        RawFormat::Npy => npy::write(sink, image),
        RawFormat::Exr => exr::write(sink, image),
        RawFormat::Tiff => tiff::write(sink, image),
    })
}
