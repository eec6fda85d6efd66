//! NumPy's `.npy` files.

use std::io::{self, Read, Seek, SeekFrom, Write};

use half::f16;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr, WriterBuilder};

use super::{ChannelValues, DecodedImage, Header, ImageSource, Opened, Rows, check_decoded_bytes, check_size, damaged};
use crate::error::{Error, Result};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u32 = 4096;

/// An array whose header has been read, and whose values have not.
pub(crate) struct Array<R> {
    header: NpyHeader,
    element: TypeStr,
    source: R,
    n_file_bytes: u64,
}

impl<R: Read + Seek> Array<R> {
    pub fn new(mut source: R) -> Result<Self> {
        if !has_plain_header(&mut source).unwrap_or(false) {
            return Err(damaged("its header is not that of a plain .npy array of numbers"));
        }
        let n_file_bytes = source.seek(SeekFrom::End(0)).map_err(damaged)?;
        source.rewind().map_err(damaged)?;
        let header = NpyHeader::from_reader(&mut source).map_err(damaged)?;
        let DType::Plain(element) = header.dtype() else { return Err(damaged("it holds records, not numbers")) };
        Ok(Self { header, element, source, n_file_bytes })
    }

    pub fn shape(&self) -> &[u64] {
        self.header.shape()
    }

    /// The values of a float32 or float64 array, in C order.
    pub fn into_f64(self) -> Result<Vec<f64>> {
        match (self.element.type_char(), self.element.size_field()) {
            (TypeChar::Float, 4) => self.read(|bytes| f32::from_le_bytes(bytes).into()),
            (TypeChar::Float, 8) => self.read(f64::from_le_bytes),
            _ => Err(self.wrong_type("float32 or float64")),
        }
    }

    /// Converts each element from its little-endian bytes, and puts them in C order.
    fn read<const N: usize, T: Copy>(mut self, convert: impl Fn([u8; N]) -> T) -> Result<Vec<T>> {
        let n_bytes = self.header.len().saturating_mul(N as u64);
        check_decoded_bytes(n_bytes)?;
        if self.n_file_bytes < n_bytes {
            return Err(damaged("it is cut short"));
        }
        let big_endian = self.element.endianness() == Endianness::Big;
        let mut values = Vec::with_capacity(self.header.len() as usize);
        for _ in 0..self.header.len() {
            let mut bytes = [0; N];
            self.source.read_exact(&mut bytes).map_err(|_| damaged("it is cut short"))?;
            if big_endian {
                bytes.reverse();
            }
            values.push(convert(bytes));
        }
        if self.header.order() == Order::C {
            return Ok(values);
        }
        let axes = || self.header.shape().iter().zip(self.header.strides()).rev();
        let stored_at = |i| axes().fold((i, 0), |(rest, at), (len, stride)| (rest / len, at + rest % len * stride)).1;
        Ok((0..self.header.len()).map(|i| values[stored_at(i) as usize]).collect())
    }

    fn wrong_type(&self, expected: &str) -> Error {
        Error::input(format!("its dtype is {}", self.element), format!("save it as {expected}"))
    }
}

/// Guards `npyz`, which trusts a header's length, recurses into its brackets and multiplies its numbers unchecked.
fn has_plain_header(source: &mut impl Read) -> io::Result<bool> {
    let (mut start, mut length) = ([0; 8], [0; 4]);
    source.read_exact(&mut start)?;
    source.read_exact(&mut length[..if start[6] == 1 { 2 } else { 4 }])?;
    let length = u32::from_le_bytes(length);
    if !start.starts_with(MAGIC) || length > MAX_HEADER_BYTES {
        return Ok(false);
    }
    let mut text = vec![0; length as usize];
    source.read_exact(&mut text)?;
    let count = |set: &[u8]| text.iter().filter(|byte| set.contains(byte)).count();
    Ok(count(b"{[(") <= 2 && count(b"0123456789") <= 19 && count(b"xX") == 0)
}

pub(super) fn open(source: ImageSource) -> Result<Opened> {
    let array = Array::new(source)?;
    let (size, channels) = match *array.shape() {
        [height, width] => (check_size(width, height)?, 1),
        [height, width, channels @ (1 | 3 | 4)] => (check_size(width, height)?, channels),
        ref shape => {
            let remedy = "save it as (H, W), or (H, W, C) with 1, 3 or 4 channels";
            return Err(Error::input(format!("its shape {shape:?} is not an image's"), remedy));
        }
    };
    let n_copies = 1 + u64::from(array.header.order() != Order::C);
    let header = Header::new(size, channels as usize, n_copies * channels * array.element.size_field().min(4));
    Ok((header, Box::new(move || DecodedImage::new(size, header.channels, samples(array)?))))
}

fn samples(array: Array<ImageSource>) -> Result<ChannelValues> {
    Ok(match (array.element.type_char(), array.element.size_field()) {
        (TypeChar::Uint, 1) => ChannelValues::U8(array.read(u8::from_le_bytes)?),
        (TypeChar::Uint, 2) => ChannelValues::U16(array.read(u16::from_le_bytes)?),
        (TypeChar::Float, 2) => ChannelValues::F16(array.read(f16::from_le_bytes)?),
        (TypeChar::Float, 4) => ChannelValues::F32(array.read(f32::from_le_bytes)?),
        (TypeChar::Float, 8) => ChannelValues::F32(array.read(|bytes| f64::from_le_bytes(bytes) as f32)?),
        _ => return Err(array.wrong_type("uint8, uint16, float16, float32 or float64")),
    })
}

pub(super) fn write(sink: impl Write, image: &dyn Rows) -> io::Result<()> {
    let [width, height] = image.size();
    let shape = [height.into(), width.into(), image.channels() as u64];
    let shape = if image.channels() == 1 { &shape[..2] } else { &shape[..] };
    let dtype = DType::Plain("<f4".parse().map_err(io::Error::other)?);
    let mut writer = npyz::WriteOptions::<f32>::new().dtype(dtype).shape(shape).writer(sink).begin_nd()?;
    (0..height).try_for_each(|y| writer.extend(image.row(y)?))?;
    writer.finish()
}
