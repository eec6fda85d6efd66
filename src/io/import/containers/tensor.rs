//! A strided view of stored numbers, decoded only when it is used.

use std::ops::Range;
use std::rc::Rc;

use half::{bf16, f16};

use crate::error::Result;
use crate::io::import::errors::{damaged, past_limit, unsupported};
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
    I32,
    I64,
    /// An element of this many bytes. It may sit beside the weights but cannot be decoded.
    Other(usize),
}

impl Element {
    pub fn size(self) -> usize {
        match self {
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
            Self::I32 => (bits as i32).into(),
            Self::I64 => bits as i64 as f64,
            Self::Other(_) => return None,
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Tensor {
    pub storage: Rc<[u8]>,
    pub element: Element,
    pub big_endian: bool,
    pub shape: Vec<usize>,
    /// The strides and the offset count elements.
    pub strides: Vec<usize>,
    pub offset: usize,
}

impl Tensor {
    /// Makes a little-endian tensor in C order.
    pub fn contiguous(storage: Rc<[u8]>, element: Element, shape: Vec<usize>) -> Self {
        let mut strides = vec![1_usize; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
        }
        Self { storage, element, big_endian: false, shape, strides, offset: 0 }
    }

    /// The same values with the axes in reverse order.
    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    /// Decodes the values in C order.
    pub fn values(&self) -> Result<Vec<f64>> {
        let count = self.n_values();
        if count > MAX_ELEMENTS {
            return Err(past_limit("values in a tensor", MAX_ELEMENTS));
        }
        (0..count)
            .map(|index| {
                let bits = self.bits(index).ok_or_else(|| damaged("its values lie outside its storage"))?;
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
        let [start, end] =
            [range.start, range.end].map(|at| at.saturating_add(self.offset).saturating_mul(self.element.size()));
        let bytes = self.storage.get(start..end).ok_or_else(|| damaged("its values lie outside its storage"))?;
        match self.element {
            Element::F16 => Ok(Table::F16(bytemuck::pod_collect_to_vec(bytes))),
            Element::F32 => Ok(Table::F32(bytemuck::pod_collect_to_vec(bytes))),
            _ => Err(unsupported("its table is not f16 or f32")),
        }
    }

    fn bits(&self, mut index: usize) -> Option<u64> {
        let mut position = self.offset;
        for (axis, &length) in self.shape.iter().enumerate().rev() {
            position = position.checked_add((index % length).checked_mul(*self.strides.get(axis)?)?)?;
            index /= length;
        }
        let size = self.element.size();
        let bytes = self.storage.get(position.checked_mul(size)?..)?.get(..size)?.iter();
        let shift_in = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        Some(if self.big_endian { bytes.fold(0, shift_in) } else { bytes.rfold(0, shift_in) })
    }
}
