//! Choosing a kernel and planning its memory. The budget never influences which kernel is chosen.

use std::sync::Arc;

use super::Sampling;
use super::kernel_choice::KernelChoice;
use crate::backend::device::{Device, Recovery, SizeCaps, Workspace};
use crate::backend::{Kernel, Precision, Purpose};
use crate::error::{Error, Result, Setting};
use crate::interrupt::Interrupt;
use crate::memory::{Demand, Workload};
use crate::model::field::{Field, Mlp};
use crate::model::lpips::LpipsNetwork;

/// In a narrower network, rounding the activations to integers costs more time than it saves.
const MIN_WIDTH_FOR_INTEGERS: usize = 128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumMessage, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum PrecisionChoice {
    #[default]
    Auto,
    F32,
    F16,
    I16,
    I8,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RenderOptions {
    pub sampling: Sampling,
    pub precision: PrecisionChoice,
    pub kernel: Option<Kernel>,
    pub disabled: Vec<Kernel>,
    pub caps: SizeCaps,
    pub use_cache: bool,
    /// Whether the plan has room for fast previews, whatever the sampling.
    pub with_previews: bool,
    /// A trainer that the budget must hold too.
    pub training: Option<Workload>,
    /// The networks by which LPIPS is scored, which the budget must hold too.
    pub lpips: Vec<Arc<LpipsNetwork>>,
    pub interrupt: Interrupt,
}

impl RenderOptions {
    pub fn new(sampling: Sampling) -> Self {
        Self { sampling, ..Self::default() }
    }

    pub(super) fn purpose(&self) -> Purpose {
        Purpose { sampling: self.sampling, with_previews: self.with_previews }
    }

    /// Plans for the kernel that is tried first, without allocating anything.
    pub fn plan(&self, device: &Device, field: &Field, frame: [u32; 2]) -> Result<(Kernel, Workspace)> {
        let (kernel, rays) = self.candidates(device, field)?.remove(0);
        Ok((kernel, Workspace::new(device, self.caps, Some(rays), self.training.clone(), &self.lpips, frame)?))
    }

    /// Plans for the fastest kernel that `recovery` has not ruled out. A GPU's kernels are timed at their first use.
    pub(super) fn choose_kernel(
        &self,
        recovery: &mut Recovery,
        field: &Arc<Field>,
        frame: [u32; 2],
    ) -> Result<(Kernel, Workspace)> {
        let device = &recovery.device.clone();
        let plan = |recovery: &mut Recovery, rays: &Demand| {
            let (rays, training) = (Some(rays.clone()), self.training.clone());
            recovery.plan(self.caps, |caps| Workspace::new(device, caps, rays, training, &self.lpips, frame))
        };
        let mut candidates = self.candidates(device, field)?;
        recovery.limit_kernels(candidates.iter().map(|(kernel, _)| *kernel));
        if let Some(choice) = self.choice(device, field, &candidates).filter(|choice| choice.cached().is_none()) {
            let ledger = plan(recovery, &candidates[0].1)?.ledger;
            choice.make(|kernel| match recovery.try_kernel(kernel) {
                true => device.seconds_per_sample(field, kernel, &ledger),
                false => Ok(None),
            })?;
            candidates = self.candidates(device, field)?;
        }
        let (kernel, rays) =
            candidates.iter().find(|(kernel, _)| recovery.try_kernel(*kernel)).unwrap_or(&candidates[0]);
        Ok((*kernel, plan(recovery, rays)?))
    }

    /// Lists at least one kernel to try, in order, each with the memory that it needs.
    fn candidates(&self, device: &Device, field: &Field) -> Result<Vec<(Kernel, Demand)>> {
        device.open()?;
        let offered = device.kernels();
        let n_automatic = offered.iter().position(|&kernel| kernel == device.baseline()).map_or(0, |index| index + 1);
        let is_wanted = |kernel: Kernel| match self.precision {
            PrecisionChoice::Auto => self.kernel.is_some() || self.gains_from(kernel, field),
            PrecisionChoice::F32 => kernel.precision() == Precision::F32,
            PrecisionChoice::F16 => kernel.precision() == Precision::F16,
            PrecisionChoice::I16 => kernel.precision() == Precision::I16,
            PrecisionChoice::I8 => kernel.precision() == Precision::I8,
        };
        // A kernel after the baseline is used if it is named, or if no other has the precision that is asked for.
        let n_allowed = match self.kernel.is_none() && offered[..n_automatic].iter().copied().any(is_wanted) {
            true => n_automatic,
            false => offered.len(),
        };
        let suits = |kernel: &Kernel| {
            let is_disabled = self.disabled.contains(kernel) || self.disabled.contains(&kernel.in_f32());
            self.kernel.is_none_or(|only| only == *kernel) && !is_disabled && is_wanted(*kernel)
        };
        let (mut candidates, mut refusal) = (Vec::new(), self.no_kernel_suits(device));
        for kernel in offered[..n_allowed].iter().copied().filter(suits) {
            match device.ray_demand(field, kernel, self.purpose()) {
                Ok(demand) => candidates.push((kernel, demand)),
                Err(error) => refusal = error.at(format_args!("kernel {kernel}")),
            }
        }
        if let Some(fastest) = self.choice(device, field, &candidates).and_then(|choice| choice.cached()) {
            candidates.sort_by_key(|(kernel, _)| *kernel != fastest);
        }
        if candidates.is_empty() { Err(refusal) } else { Ok(candidates) }
    }

    fn no_kernel_suits(&self, device: &Device) -> Error {
        let names: Vec<String> = device.kernels().iter().map(Kernel::to_string).collect();
        let (has_disabled, has_precision) = (!self.disabled.is_empty(), self.precision != PrecisionChoice::Auto);
        let given = [(self.kernel.is_some(), "`kernel`"), (has_disabled, "`disable`"), (has_precision, "`precision`")];
        let given: Vec<_> = given.into_iter().filter_map(|(is_given, name)| is_given.then_some(name)).collect();
        let cause = format!("{} has no kernel that suits {}", device.info().name, given.join(" and "));
        let settings = [Setting::Kernel, Setting::Disable, Setting::Precision];
        Error::device(cause, format!("it offers {}", names.join(", "))).about(settings).of_kernel()
    }

    /// Whether a kernel's precision is one to choose when the user names none.
    fn gains_from(&self, kernel: Kernel, field: &Field) -> bool {
        let is_wide = field.max_of(Mlp::max_width) >= MIN_WIDTH_FOR_INTEGERS;
        let saving = |precision: Precision| precision.saving_by_screening(field);
        match (kernel.precision(), self.sampling) {
            (Precision::F32, _) => true,
            (_, Sampling::Exact) | (Precision::I8, Sampling::Fast) => false,
            (Precision::I8, Sampling::Bounded) => is_wide && saving(Precision::I8) > saving(Precision::I16),
            (precision, Sampling::Bounded) => is_wide && saving(precision) > 0.0,
            (precision, Sampling::Fast) => is_wide || !precision.is_integer(),
        }
    }

    /// Without the cache, kernels are not timed, because the next run might then give other pixels.
    fn choice(&self, device: &Device, field: &Field, candidates: &[(Kernel, Demand)]) -> Option<KernelChoice> {
        let is_candidate = |kernel: &Kernel| candidates.iter().any(|(other, _)| other == kernel);
        let kernels = Vec::from_iter(device.kernels().into_iter().filter(is_candidate));
        self.use_cache.then(|| KernelChoice::new(device, field, &kernels)).flatten()
    }
}
