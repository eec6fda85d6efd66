//! A sum of floats that does not depend on their order, and so not on the tile size.

use rayon::prelude::*;

use super::tiler::ROWS_PER_TASK;
use crate::error::{Error, Result};

/// Keeps the integer significands of each exponent apart, so that nothing is rounded until the end.
pub(crate) struct ExactSum([i64; 256]);

impl std::ops::AddAssign for ExactSum {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, other)| *sum += other);
    }
}

impl ExactSum {
    pub fn new() -> Self {
        Self([0; 256])
    }

    pub fn of_rows(rows: impl IndexedParallelIterator<Item: Iterator<Item = f32>>) -> Self {
        let add = |a: Self, b: Self| Self(std::array::from_fn(|exponent| a.0[exponent] + b.0[exponent]));
        rows.with_min_len(ROWS_PER_TASK).map(Self::of).reduce(Self::new, add)
    }

    pub fn of(values: impl IntoIterator<Item = f32>) -> Self {
        let mut sum = Self::new();
        for value in values {
            let bits = value.to_bits();
            let exponent = (bits >> 23) & 0xff;
            let significand = i64::from((bits & 0x7f_ffff) | (u32::from(exponent > 0) << 23));
            // Infinities all count as positive, so that they cannot cancel.
            let is_negative = bits >> 31 == 1 && exponent < 255;
            sum.0[exponent as usize] += if is_negative { -significand } else { significand };
        }
        sum
    }

    /// Fails if any value was not finite.
    pub fn total(&self) -> Result<f64> {
        let terms = self.0.iter().zip(0..255).map(|(&sum, exponent)| sum as f64 * 2f64.powi(exponent.max(1) - 150));
        (self.0[255] == 0).then(|| terms.sum()).ok_or_else(overflow)
    }
}

pub(super) fn overflow() -> Error {
    Error::input("the pixels are so large that the scores overflow", "scale the images to the range 0 to 1")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loses_nothing_to_cancellation_and_notices_infinity() {
        let mut sum = ExactSum::of([1e30, 0.25, -1e30, -1.0, 3.0]);
        assert_eq!(sum.total().ok(), Some(2.25));
        sum += ExactSum::of([f32::INFINITY, f32::NEG_INFINITY]);
        assert_eq!(sum.total().ok(), None);
    }
}
