//! A strided view of stored numbers, decoded only when it is used.

use std::ops::Range;

use half::{bf16, f16};

use super::Storage;
use crate::error::Result;
use crate::io::import::errors::{check_limit, damaged, unsupported};
use crate::model::Table;

pub(crate) const MAX_AXES: usize = 32;
/// This is more than the largest valid layer has. A stride of zero lets a tiny file claim any number.
const MAX_ELEMENTS: usize = 1 << 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    F16,
    Bf16,
    F32,
    F64,
    U8,
    I32,
    I64,
    /// An element of this many bytes. It may sit beside the weights but cannot be decoded.
    Other(usize),
}

impl Element {
    /// Takes the type's name in NumPy, in Flax, in PyTorch or in `safetensors`.
    pub fn named(name: &str) -> Self {
        match name {
            "f2" | "float16" | "HalfStorage" | "F16" => Self::F16,
            "bfloat16" | "BFloat16Storage" | "BF16" => Self::Bf16,
            "f4" | "float32" | "FloatStorage" | "F32" => Self::F32,
            "f8" | "float64" | "DoubleStorage" | "F64" => Self::F64,
            "u1" | "b1" | "ByteStorage" | "U8" => Self::U8,
            "i4" | "int32" | "IntStorage" | "I32" => Self::I32,
            "i8" | "int64" | "LongStorage" | "I64" => Self::I64,
            "ShortStorage" => Self::Other(2),
            "ComplexFloatStorage" => Self::Other(8),
            "ComplexDoubleStorage" => Self::Other(16),
            _ => Self::Other(1),
        }
    }

    pub fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
            Self::Other(size) => size,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    fn decode(self, bits: u64) -> Option<f64> {
        Some(match self {
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::Bf16 => bf16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
            Self::U8 => bits as f64,
            Self::I32 => (bits as i32).into(),
            Self::I64 => bits as i64 as f64,
            Self::Other(_) => return None,
        })
    }
}

#[derive(Clone)]
pub(crate) struct Tensor {
    pub storage: Storage,
    pub element: Element,
    pub big_endian: bool,
    pub shape: Vec<usize>,
    /// Each axis has a stride. The strides and the offset count elements.
    pub strides: Vec<usize>,
    pub offset: usize,
}

impl Tensor {
    /// Makes a little-endian tensor in C order.
    pub fn contiguous(storage: Storage, element: Element, shape: Vec<usize>) -> Self {
        let mut strides = vec![1_usize; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
        }
        Self { storage, element, big_endian: false, shape, strides, offset: 0 }
    }

    /// Decodes the values in C order.
    pub fn values(&self) -> Result<Vec<f64>> {
        check_limit(self.n_values(), MAX_ELEMENTS, "values in a tensor").and_then(|()| self.decode())
    }

    /// Like `values`, for a caller that has checked the shape.
    pub fn decode(&self) -> Result<Vec<f64>> {
        let count = self.n_values();
        if count == 0 {
            return Ok(Vec::new());
        }
        let bytes = self.span(0..self.place(count - 1).saturating_add(1))?.to_vec::<u8>()?;
        let (size, shift_in) = (self.element.size(), |bits: u64, &byte: &u8| bits << 8 | u64::from(byte));
        (0..count)
            .map(|index| {
                let bytes = bytes[self.place(index) * size..][..size].iter();
                let bits = if self.big_endian { bytes.fold(0, shift_in) } else { bytes.rfold(0, shift_in) };
                self.element.decode(bits).ok_or_else(|| unsupported("its element type is unknown"))
            })
            .collect()
    }

    pub fn n_values(&self) -> usize {
        self.shape.iter().fold(1, |count, &length| count.saturating_mul(length))
    }

    /// Copies a range of a tensor of any size, which must lie in C order. Values in f16 stay in f16.
    pub fn flat(&self, range: Range<usize>) -> Result<Table> {
        let in_c_order = Self::contiguous(self.storage.clone(), self.element, self.shape.clone()).strides;
        if self.big_endian || self.strides != in_c_order {
            return Err(unsupported("its table is not contiguous and little-endian"));
        }
        match self.element {
            Element::F16 => self.span(range)?.to_vec().map(Table::F16),
            Element::F32 => self.span(range)?.to_vec().map(Table::F32),
            _ => Err(unsupported("its table is not f16 or f32")),
        }
    }

    /// The bytes of a range of elements, counted from the tensor's first.
    fn span(&self, range: Range<usize>) -> Result<Storage> {
        let in_bytes = |at: usize| (at.checked_add(self.offset)? as u64).checked_mul(self.element.size() as u64);
        let span =
            || self.storage.slice(in_bytes(range.start)?, in_bytes(range.end)?.checked_sub(in_bytes(range.start)?)?);
        span().ok_or_else(|| damaged("its values lie outside its storage"))
    }

    /// The offset of a value from the tensor's first, in elements. The last value has the greatest.
    fn place(&self, mut index: usize) -> usize {
        let mut place = 0_usize;
        for (&length, &stride) in self.shape.iter().zip(&self.strides).rev() {
            place = place.saturating_add((index % length).saturating_mul(stride));
            index /= length;
        }
        place
    }
}
