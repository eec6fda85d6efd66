//! A decoded image, kept in its stored sample type and turned to float a row at a time.

use std::path::Path;

use half::f16;

use super::format::{self, damaged};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(super) enum ChannelValues {
    U8(Vec<u8>),
    U16(Vec<u16>),
    F16(Vec<f16>),
    F32(Vec<f32>),
}

/// Evaluates `$body` with `$values` bound to the samples, whatever their type.
macro_rules! with_samples {
    ($samples:expr, $values:ident => $body:expr) => {
        match $samples {
            ChannelValues::U8($values) => $body,
            ChannelValues::U16($values) => $body,
            ChannelValues::F16($values) => $body,
            ChannelValues::F32($values) => $body,
        }
    };
}

trait ChannelValue: Copy {
    /// On the scale where white is 1.
    fn unit(self) -> f32;
}

impl ChannelValue for u8 {
    fn unit(self) -> f32 {
        f32::from(self) / 255.0
    }
}

impl ChannelValue for u16 {
    fn unit(self) -> f32 {
        f32::from(self) / 65_535.0
    }
}

impl ChannelValue for f16 {
    fn unit(self) -> f32 {
        self.to_f32()
    }
}

impl ChannelValue for f32 {
    fn unit(self) -> f32 {
        self
    }
}

/// Finite, interleaved grey, grey-alpha, RGB or RGBA samples, with straight alpha.
#[derive(Clone, Debug)]
pub(crate) struct DecodedImage {
    size: [u32; 2],
    channels: usize,
    samples: ChannelValues,
}

impl DecodedImage {
    /// Decodes a PNG, JPEG, EXR, TIFF or `.npy` file, whatever its name.
    pub fn open(path: &Path) -> Result<Self> {
        format::decode(path)
    }

    pub(super) fn new(size: [u32; 2], channels: usize, samples: ChannelValues) -> Result<Self> {
        let [width, height] = size.map(|side| side as usize);
        if !(1..=4).contains(&channels) || with_samples!(&samples, values => values.len()) != width * height * channels
        {
            return Err(damaged("its samples are not those of a grey, RGB or RGBA image of its size"));
        }
        match &samples {
            ChannelValues::U8(_) | ChannelValues::U16(_) => {}
            ChannelValues::F16(values) => check_finite(values.iter().map(|value| value.unit()), size[0], channels)?,
            ChannelValues::F32(values) => check_finite(values.iter().copied(), size[0], channels)?,
        }
        Ok(Self { size, channels, samples })
    }

    /// Divides premultiplied colour by its alpha, then passes it through `transfer`.
    pub(super) fn straighten(self, transfer: impl Fn(f32) -> f32) -> Result<Self> {
        let mut values = match self.samples {
            ChannelValues::F32(values) => values,
            other => with_samples!(other, values => values.iter().map(|value| value.unit()).collect()),
        };
        let n_colours = if self.channels < 3 { 1 } else { 3 };
        for pixel in values.chunks_exact_mut(self.channels) {
            let alpha = pixel.get(n_colours).copied().filter(|&alpha| alpha > 0.0).unwrap_or(1.0);
            pixel[..n_colours].iter_mut().for_each(|value| *value = transfer(*value / alpha));
        }
        Self::new(self.size, self.channels, ChannelValues::F32(values))
    }

    pub fn width(&self) -> u32 {
        self.size[0]
    }

    pub fn height(&self) -> u32 {
        self.size[1]
    }

    /// Fills `out` with interleaved RGB over `background`, from pixel `(x, y)` rightwards.
    pub fn rgb_row(&self, x: u32, y: u32, background: [f32; 3], out: &mut [f32]) {
        let start = self.offset(x, y);
        if self.channels == 3 {
            return with_samples!(&self.samples, values => {
                out.iter_mut().zip(&values[start..]).for_each(|(out, value)| *out = value.unit());
            });
        }
        let (out, _) = out.as_chunks_mut();
        with_samples!(&self.samples, values => {
            for (out, pixel) in out.iter_mut().zip(values[start..].chunks_exact(self.channels)) {
                *out = composite(rgba(pixel), background);
            }
        });
    }

    /// Fills `out` with straight RGBA, from the start of row `y`.
    pub fn rgba_row(&self, y: u32, out: &mut [[f32; 4]]) {
        with_samples!(&self.samples, values => {
            for (out, pixel) in out.iter_mut().zip(values[self.offset(0, y)..].chunks_exact(self.channels)) {
                *out = rgba(pixel);
            }
        });
    }

    fn offset(&self, x: u32, y: u32) -> usize {
        (y as usize * self.width() as usize + x as usize) * self.channels
    }
}

/// Straight RGBA over a background.
pub(crate) fn composite(rgba: [f32; 4], background: [f32; 3]) -> [f32; 3] {
    std::array::from_fn(|c| rgba[c] * rgba[3] + background[c] * (1.0 - rgba[3]))
}

fn rgba<T: ChannelValue>(pixel: &[T]) -> [f32; 4] {
    match *pixel {
        [r, g, b, alpha] => [r.unit(), g.unit(), b.unit(), alpha.unit()],
        [r, g, b] => [r.unit(), g.unit(), b.unit(), 1.0],
        _ => {
            let grey = pixel[0].unit();
            [grey, grey, grey, pixel.get(1).map_or(1.0, |alpha| alpha.unit())]
        }
    }
}

pub(crate) fn check_finite(values: impl Iterator<Item = f32>, width: u32, channels: usize) -> Result<()> {
    let Some((index, value)) = values.enumerate().find(|(_, value)| !value.is_finite()) else { return Ok(()) };
    let (x, y) = (index / channels % width as usize, index / channels / width as usize);
    let cause = format!("pixel ({x}, {y}) is {value} in channel {}", index % channels);
    Err(Error::input(cause, "make the image again with finite values"))
}
