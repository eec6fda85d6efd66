//! The images that the API takes and returns. Their pixels are borrowed where possible.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;

use crate::error::{Error, Result};
use crate::io::images::{self, Raster};

/// Float pixels in C order, `(height, width, channels)`, owned or borrowed. White is 1.
///
/// ```
/// let values = [0.0, 0.25, 0.5, 0.75, 1.0, 1.0];
/// let grey = raybatch::Image::new([3, 2], 1, &values)?;
/// assert_eq!((grey.size(), grey.values()[3]), ([3, 2], 0.75));
/// # Ok::<(), raybatch::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Image<'a> {
    size: [u32; 2],
    channels: usize,
    values: Cow<'a, [f32]>,
}

impl<'a> Image<'a> {
    /// `size` is the width and the height.
    pub fn new(size: [u32; 2], channels: usize, values: impl Into<Cow<'a, [f32]>>) -> Result<Self> {
        let (values, [width, height]) = (values.into(), size);
        if values.is_empty() || (width as usize * height as usize).checked_mul(channels) != Some(values.len()) {
            let cause = format!("{} values are not {width} x {height} pixels of {channels} channels", values.len());
            return Err(Error::usage(cause, "give the image's own size, with at least one channel"));
        }
        Ok(Self { size, channels, values })
    }

    /// Reads a PNG, JPEG, EXR, TIFF or `.npy` file as RGB, with transparent pixels composited over white.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let image = images::DecodedImage::open(path.as_ref())?;
        images::Composited::new(image, images::Blend::Over([1.0; 3])).rgb.to_raster().map(Self::of)
    }

    /// Writes an 8-bit PNG. Values are clipped to [0, 1] and rounded down, as the command line does.
    pub fn save_png(&self, path: impl AsRef<Path>) -> Result<()> {
        if !matches!(self.channels, 1 | 3 | 4) {
            let error = Error::usage(format!("the image has {} channels", self.channels), "give 1, 3 or 4");
            return Err(error.in_file(path.as_ref()));
        }
        self.check_finite("the image")?;
        images::write_png(path.as_ref(), &self.to_raster())
    }

    /// The width and the height.
    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    /// The number of values in a pixel.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// All the values, row after row.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// Returns the values, which are copied only if they are borrowed.
    pub fn into_values(self) -> Vec<f32> {
        self.values.into_owned()
    }

    pub(super) fn of(Raster { width, height, channels, values }: Raster) -> Self {
        Self { size: [width, height], channels, values: values.into() }
    }

    pub(super) fn to_raster(&self) -> Raster {
        Raster { width: self.size[0], height: self.size[1], channels: self.channels, values: self.values.to_vec() }
    }

    pub(super) fn check_finite(&self, name: &str) -> Result<()> {
        images::check_finite(self.values.iter().copied(), self.size[0], self.channels).map_err(|error| error.at(name))
    }
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image").field("size", &self.size).field("channels", &self.channels).finish_non_exhaustive()
    }
}
