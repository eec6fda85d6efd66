//! Images on the host, and the files that hold them.

mod composited;
mod exr;
mod image;
mod jpeg;
mod jpeg_scans;
mod limits;
mod mask;
pub(crate) mod npy;
mod orientation;
mod png;
mod raster;
mod read;
mod rows;
mod stored;
#[cfg(test)]
mod tests;
mod tiff;
mod write;

pub(crate) use self::composited::{Blend, Composited};
use self::image::ChannelValues;
pub(crate) use self::image::{DecodedImage, check_finite, composite};
pub(crate) use self::limits::check_size;
use self::limits::{ImageSource, MAX_DECODED_BYTES, check_decoded_bytes, damaged};
pub(crate) use self::mask::Mask;
pub(crate) use self::orientation::{Orientation, turned_size};
pub(crate) use self::png::{encode_png, png_writing_bytes, write_png, write_png16};
pub(crate) use self::raster::Raster;
use self::read::Opened;
pub(crate) use self::read::{Header, IMAGE_EXTENSIONS, file_hash, image_size, is_image_path};
pub(crate) use self::rows::{Rows, computed};
pub(crate) use self::stored::{Storage, StoredImage};
pub(crate) use self::write::{RawFormat, write_raw};
