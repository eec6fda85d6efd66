//! A decoded image, kept in its stored sample type and turned to float a row at a time.

use half::f16;

use super::orientation::turn;
use super::{Blend, Orientation, damaged, turned_size};
use crate::camera::Window;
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

trait ChannelValue: Copy + Into<f32> {
    const WHITE: f32 = 1.0;

    /// Converts to a float, scaled so that white is 1.
    fn to_float(self) -> f32 {
        self.into() / Self::WHITE
    }
}

impl ChannelValue for u8 {
    const WHITE: f32 = 255.0;
}

impl ChannelValue for u16 {
    const WHITE: f32 = 65_535.0;
}

impl ChannelValue for f16 {}
impl ChannelValue for f32 {}

/// Interleaved grey, grey-alpha, RGB or RGBA samples. All are finite, and colour is not premultiplied by alpha.
#[derive(Clone, Debug)]
pub(crate) struct DecodedImage {
    pub size: [u32; 2],
    channels: usize,
    samples: ChannelValues,
}

impl DecodedImage {
    pub(super) fn new(size: [u32; 2], channels: usize, samples: ChannelValues) -> Result<Self> {
        let [width, height] = size.map(|side| side as usize);
        let n_samples = with_samples!(&samples, values => values.len());
        if !(1..=4).contains(&channels) || n_samples != width * height * channels {
            return Err(damaged("its number of values does not match a grey, RGB or RGBA image of its size"));
        }
        match &samples {
            ChannelValues::U8(_) | ChannelValues::U16(_) => {}
            ChannelValues::F16(values) => check_finite(values.iter().map(|value| value.to_f32()), size[0], channels)?,
            ChannelValues::F32(values) => check_finite(values.iter().copied(), size[0], channels)?,
        }
        Ok(Self { size, channels, samples })
    }

    /// Divides premultiplied colour by its alpha, then passes it through `transfer`.
    pub(super) fn unpremultiply(self, transfer: impl Fn(f32) -> f32) -> Result<Self> {
        let mut values = match self.samples {
            ChannelValues::F32(values) => values,
            other => with_samples!(other, values => values.iter().map(|value| value.to_float()).collect()),
        };
        let n_colours = if self.channels < 3 { 1 } else { 3 };
        for pixel in values.chunks_exact_mut(self.channels) {
            let alpha = pixel.get(n_colours).copied().filter(|&alpha| alpha > 0.0).unwrap_or(1.0);
            pixel[..n_colours].iter_mut().for_each(|value| *value = transfer(*value / alpha));
        }
        Self::new(self.size, self.channels, ChannelValues::F32(values))
    }

    /// Applies an orientation. With that of the file's `Header`, this gives the upright picture.
    pub fn turned(mut self, orientation: Orientation) -> Self {
        if orientation != Orientation::NoTransforms {
            with_samples!(&mut self.samples, values => *values = turn(values, self.size, orientation));
        }
        Self { size: turned_size(self.size, orientation), ..self }
    }

    /// Takes straight RGBA pixels.
    pub fn of_rgba(size: [u32; 2], pixels: Vec<[f32; 4]>) -> Result<Self> {
        Self::new(size, 4, ChannelValues::F32(pixels.into_flattened()))
    }

    /// Keeps only the pixels in the window. It moves them in place, and gives back the memory of the others.
    pub fn cropped(mut self, window: Window) -> Self {
        let (row_length, first) = (window.width as usize * self.channels, self.offset(window.x, window.y));
        let stride = self.offset(0, 1);
        with_samples!(&mut self.samples, values => {
            for row in (0..window.height as usize).filter(|_| first > 0 || stride > row_length) {
                values.copy_within(first + row * stride..first + row * stride + row_length, row * row_length);
            }
            values.truncate(window.height as usize * row_length);
            values.shrink_to_fit();
        });
        Self { size: [window.width, window.height], ..self }
    }

    /// Fills `out` with interleaved RGB, from pixel `(x, y)` rightwards.
    pub fn rgb_row(&self, x: u32, y: u32, blend: Blend, out: &mut [f32]) {
        let blend = if self.channels == 3 { Blend::DropAlpha } else { blend };
        self.read_row(x, y, out.as_chunks_mut().0, |rgba| blend.apply(rgba));
    }

    /// Fills `out` with what `convert` makes of the straight RGBA of each pixel from `(x, y)` rightwards.
    pub fn read_row<T>(&self, x: u32, y: u32, out: &mut [T], convert: impl Fn([f32; 4]) -> T) {
        with_samples!(&self.samples, values => {
            for (out, pixel) in out.iter_mut().zip(values[self.offset(x, y)..].chunks_exact(self.channels)) {
                *out = convert(rgba(pixel));
            }
        });
    }

    fn offset(&self, x: u32, y: u32) -> usize {
        (y as usize * self.size[0] as usize + x as usize) * self.channels
    }
}

/// Composites straight (not premultiplied) RGBA over a background.
pub(crate) fn composite(rgba: [f32; 4], background: [f32; 3]) -> [f32; 3] {
    std::array::from_fn(|c| rgba[c] * rgba[3] + background[c] * (1.0 - rgba[3]))
}

fn rgba<T: ChannelValue>(pixel: &[T]) -> [f32; 4] {
    match *pixel {
        [r, g, b, alpha] => [r.to_float(), g.to_float(), b.to_float(), alpha.to_float()],
        [r, g, b] => [r.to_float(), g.to_float(), b.to_float(), 1.0],
        [grey, alpha] => [grey, grey, grey, alpha].map(T::to_float),
        _ => [pixel[0].to_float(), pixel[0].to_float(), pixel[0].to_float(), 1.0],
    }
}

pub(crate) fn check_finite(values: impl Iterator<Item = f32>, width: u32, channels: usize) -> Result<()> {
    let Some((index, value)) = values.enumerate().find(|(_, value)| !value.is_finite()) else { return Ok(()) };
    let (x, y) = (index / channels % width as usize, index / channels / width as usize);
    let cause = format!("pixel ({x}, {y}) is {value} in channel {}", index % channels);
    Err(Error::input(cause, "make the image again with finite values"))
}
