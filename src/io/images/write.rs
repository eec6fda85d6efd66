//! Pictures and raw values, written atomically. Rasters have one channel or three, or four in a PNG.

use std::path::Path;

use super::raster::Raster;
use super::{exr, npy, png_jpeg, tiff};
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

/// Clips to [0, 1] and truncates to 8 bits.
pub(crate) fn write_png(path: &Path, raster: &Raster) -> Result<()> {
    atomic_file::write(path, |sink| png_jpeg::write_png(sink, raster))
}

/// One channel times `scale`, rounded and clipped to 16 bits.
pub(crate) fn write_png16(path: &Path, raster: &Raster, scale: f32) -> Result<()> {
    atomic_file::write(path, |sink| png_jpeg::write_png16(sink, raster, scale))
}

pub(crate) fn write_raw(path: &Path, raster: &Raster, format: RawFormat) -> Result<()> {
    atomic_file::write(path, |sink| match format {
        RawFormat::Npy => npy::write(sink, raster),
        RawFormat::Exr => exr::write(sink, raster),
        RawFormat::Tiff => tiff::write(sink, raster),
    })
}
