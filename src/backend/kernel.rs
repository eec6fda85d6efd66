//! The kernels that can evaluate an MLP, and the check that one must pass before it is used.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumMessage, VariantArray};

use super::Tracer;
use crate::error::{Error, Result, Setting};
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
    /// Barrier-free, sharing weights and skipping zeros within a subgroup
    Shuffle,
    /// Barrier-free: the baseline for software adapters
    Direct,
    /// The CPU back end with 512-bit x86 vectors
    Avx512,
    /// The CPU back end with 256-bit x86 vectors
    Avx2,
    /// The CPU back end with 128-bit Arm vectors
    Neon,
    /// The CPU back end on any processor
    Scalar,
}

/// The type in which a kernel holds weights and activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Precision {
    F32,
    F16,
}

impl Kernel {
    pub fn precision(self) -> Precision {
        if matches!(self, Self::Coop16 | Self::Coop8 | Self::FusedF16) { Precision::F16 } else { Precision::F32 }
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
        let got = tracer.evaluate(index, &rows, &view_term)?;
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
    let tolerance = if kernel.precision() == Precision::F16 { 1e-2 } else { 1e-4 };
    if worst > tolerance {
        let cause = format!("its known-answer check is off by {worst:.1e}, where {tolerance:.0e} is allowed");
        return Err(Error::device(cause, "update the driver, or choose another `kernel`").about([Setting::Kernel]));
    }
    Ok(worst)
}
