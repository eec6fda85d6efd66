//! A hash grid's entries, in the precision in which the checkpoint has them.

use std::borrow::Cow;

use half::f16;
use half::slice::HalfFloatSliceExt;

/// The entries of all levels in order, as `[entries, features]`.
#[derive(Clone, Debug)]
pub(crate) enum Table {
    F32(Vec<f32>),
    F16(Vec<f16>),
}

impl Table {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::F32(values) => bytemuck::cast_slice(values),
            Self::F16(values) => bytemuck::cast_slice(values),
        }
    }

    pub fn is_f16(&self) -> bool {
        matches!(self, Self::F16(_))
    }

    pub fn bytes_per_value(&self) -> usize {
        if self.is_f16() { 2 } else { 4 }
    }

    pub fn n_values(&self) -> usize {
        self.bytes().len() / self.bytes_per_value()
    }

    pub fn to_f32(&self) -> Vec<f32> {
        Vec::from_iter(self.pieces()).concat()
    }

    /// Gives the values as f32, a piece at a time, so that a large table is never copied whole.
    pub fn pieces(&self) -> impl Iterator<Item = Cow<'_, [f32]>> {
        const PIECE: usize = 1 << 16;
        (0..self.n_values()).step_by(PIECE).map(|start| {
            let range = start..self.n_values().min(start + PIECE);
            match self {
                Self::F32(values) => Cow::from(&values[range]),
                Self::F16(values) => values[range].to_f32_vec().into(),
            }
        })
    }
}

impl Default for Table {
    fn default() -> Self {
        Self::F32(Vec::new())
    }
}

/// Two tables are equal if their values are, whatever their precision.
impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.pieces().eq(other.pieces())
    }
}
