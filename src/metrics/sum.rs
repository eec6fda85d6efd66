//! A sum of floats that does not depend on their order, and so not on the tile size.

/// Keeps the integer significands of each exponent apart, so that nothing is rounded until the end.
pub(super) struct ExactSum([i64; 256]);

impl ExactSum {
    pub fn new() -> Self {
        Self([0; 256])
    }

    pub fn add(&mut self, values: &[f32]) {
        for value in values {
            let bits = value.to_bits();
            let exponent = (bits >> 23) & 0xff;
            let significand = i64::from((bits & 0x7f_ffff) | (u32::from(exponent > 0) << 23));
            // Infinities all count as positive, so that they cannot cancel.
            let is_negative = bits >> 31 == 1 && exponent < 255;
            self.0[exponent as usize] += if is_negative { -significand } else { significand };
        }
    }

    /// `None` if a value was not finite.
    pub fn total(&self) -> Option<f64> {
        let terms = self.0.iter().zip(0..255).map(|(&sum, exponent)| sum as f64 * 2f64.powi(exponent.max(1) - 150));
        (self.0[255] == 0).then(|| terms.sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loses_nothing_to_cancellation_and_notices_infinity() {
        let mut sum = ExactSum::new();
        sum.add(&[1e30, 0.25, -1e30, -1.0, 3.0]);
        assert_eq!(sum.total(), Some(2.25));
        sum.add(&[f32::INFINITY, f32::NEG_INFINITY]);
        assert_eq!(sum.total(), None);
    }
}
