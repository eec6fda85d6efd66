//! The kernels that can evaluate an MLP, and the check that one must pass before it is used.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumMessage, VariantArray};

use super::{RawOutput, Tracer};
use crate::error::{Error, Result};
use crate::model::field::Field;
use crate::random::Random;

/// The check uses enough rows to span several threads of any kernel. Every plan has room for this many.
const N_ROWS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumMessage, VariantArray)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kernel {
    /// Like `fused`, but with 16 x 16 cooperative matrices in f16
    Coop16,
    /// Like `fused`, but with 8 x 8 cooperative matrices in f16
    Coop8,
    /// Like `fused`, but in f16
    FusedF16,
    /// All layers in one dispatch, with activations in workgroup memory
    Fused,
    /// Workgroup-tiled and register-blocked: the baseline for GPUs
    Tiled,
    /// All layers in one dispatch, sharing weights and skipping zeros within a subgroup
    Shuffle,
    /// Barrier-free: the baseline for software adapters
    Direct,
    /// Like `avx512`, but with VNNI's products of 8-bit integers
    Avx512I8,
    /// Like `avx2`, but with VNNI's products of 8-bit integers
    Avx2I8,
    /// Like `neon`, but with dot products of 8-bit integers
    NeonI8,
    /// Like `avx512`, but with products of 16-bit integers
    Avx512I16,
    /// Like `avx2`, but with products of 16-bit integers
    Avx2I16,
    /// The CPU back end with 512-bit x86 vectors
    Avx512,
    /// The CPU back end with 256-bit x86 vectors
    Avx2,
    /// The CPU back end with 128-bit Arm vectors
    Neon,
    /// The CPU back end on any processor
    Scalar,
}

/// The type in which a kernel multiplies weights and activations. The narrowest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Precision {
    I8,
    F16,
    I16,
    F32,
}

impl Precision {
    pub fn is_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16)
    }

    /// The most by which a layer's input is rounded, relative to the largest input. f32 is the standard, and has none.
    pub(super) fn rounding_error(self) -> Option<f32> {
        let n_bits = match self {
            Self::I8 => 9,
            // Its inputs are rounded by 2^-12, and then its sums at every addition.
            Self::F16 => 10,
            Self::I16 => 14,
            Self::F32 => return None,
        };
        Some(0.5f32.powi(n_bits))
    }

    /// The relative error that the known-answer check allows.
    fn tolerance(self) -> f64 {
        match self {
            Self::I8 => 5e-2,
            Self::F16 | Self::I16 => 1e-2,
            Self::F32 => 1e-4,
        }
    }
}

impl Kernel {
    pub fn precision(self) -> Precision {
        match self {
            Self::Coop16 | Self::Coop8 | Self::FusedF16 => Precision::F16,
            Self::Avx512I8 | Self::Avx2I8 | Self::NeonI8 => Precision::I8,
            Self::Avx512I16 | Self::Avx2I16 => Precision::I16,
            _ => Precision::F32,
        }
    }

    /// The kernel that does an integer kernel's work in f32. Any other kernel gives itself.
    pub fn in_f32(self) -> Self {
        match self {
            Self::Avx512I8 | Self::Avx512I16 => Self::Avx512,
            Self::Avx2I8 | Self::Avx2I16 => Self::Avx2,
            Self::NeonI8 => Self::Neon,
            _ => self,
        }
    }
}

/// Runs the field's own networks on fixed inputs and compares with the naive formula. Returns the
/// root-mean-square error relative to the size of the answers.
pub(crate) fn check_known_answers(tracer: &mut dyn Tracer, kernel: Kernel, field: &Field) -> Result<f64> {
    let mut random = Random::new(0);
    let mut worst: f64 = 0.0;
    for (index, mlp) in field.mlps.iter().enumerate() {
        let rows: Vec<Vec<f32>> = (0..N_ROWS).map(|_| random.signed(mlp.n_encoded())).collect();
        let view_term = random.signed(mlp.n_view_terms());
        let want: Vec<[f64; 4]> = rows.iter().map(|row| mlp.reference(row, &view_term)).collect();
        if want.as_flattened().iter().any(|&value| !(value as f32).is_finite()) {
            let cause = "the weights are so large that the network overflows";
            return Err(Error::input(cause, "use an earlier checkpoint"));
        }
        let got = tracer.run_encoded(index, &rows, &view_term)?;
        let got = Vec::from_iter(got.iter().map(|&RawOutput { density, rgb: [r, g, b], .. }| [density, r, g, b]));
        #[cfg(test)]
        let got = crate::testing::faults::at_known_answers(kernel, got);
        // Density is checked separately from colour, because it is often a hundred times larger.
        for outputs in [0..1, 1..4] {
            let (mut error, mut size) = (0.0, N_ROWS as f64);
            for (want, got) in want.iter().zip(&got) {
                error += outputs.clone().map(|i| (want[i] - f64::from(got[i])).powi(2)).sum::<f64>();
                size += outputs.clone().map(|i| want[i].powi(2)).sum::<f64>();
            }
            worst = worst.max(if error.is_finite() { (error / size).sqrt() } else { f64::INFINITY });
        }
    }
    let tolerance = kernel.precision().tolerance();
    if worst > tolerance {
        let cause = format!("its known-answer check is off by {worst:.1e}, where {tolerance:.0e} is allowed");
        return Err(Error::device(cause, "update the driver, or choose another `kernel`").of_kernel());
    }
    Ok(worst)
}
