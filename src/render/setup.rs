//! Choosing a kernel and planning its memory. The budget never influences which kernel runs.

use std::sync::Arc;

use super::Sampling;
use crate::backend::device::{Device, SizeCaps, Workspace};
use crate::backend::{Kernel, Precision, Tracer, check_known_answers};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::interrupt::Interrupt;
use crate::memory::{Demand, Training};
use crate::model::field::Field;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumMessage, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum PrecisionChoice {
    #[default]
    Auto,
    F32,
    F16,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RenderOptions {
    pub sampling: Sampling,
    pub precision: PrecisionChoice,
    pub kernel: Option<Kernel>,
    pub disabled: Vec<Kernel>,
    pub caps: SizeCaps,
    pub use_cache: bool,
    /// A trainer that the budget must hold too.
    pub training: Option<Training>,
    pub interrupt: Interrupt,
}

impl RenderOptions {
    pub fn new(sampling: Sampling) -> Self {
        Self { sampling, ..Self::default() }
    }

    /// Plans for the kernel that is tried first, without allocating anything.
    pub fn plan(&self, device: &Device, field: &Field, frame: [u32; 2]) -> Result<(Kernel, Workspace)> {
        let (kernel, demand) = self.candidates(device, field)?.remove(0);
        Ok((kernel, self.workspace(device, demand, frame)?))
    }

    fn workspace(&self, device: &Device, rays: Demand, frame: [u32; 2]) -> Result<Workspace> {
        Workspace::new(device, self.caps, Some(rays), self.training.clone(), frame)
    }

    /// Lists at least one kernel to try, in order, each with the memory that it needs.
    fn candidates(&self, device: &Device, field: &Field) -> Result<Vec<(Kernel, Demand)>> {
        let offered = device.kernels();
        let n_automatic = offered.iter().position(|&kernel| kernel == device.baseline()).map_or(0, |index| index + 1);
        let suits = |(index, kernel): &(usize, Kernel)| {
            let by_precision = match (self.precision, self.kernel) {
                (PrecisionChoice::F16, _) => kernel.precision() == Precision::F16,
                (PrecisionChoice::F32, Some(_)) => kernel.precision() == Precision::F32,
                (PrecisionChoice::Auto, Some(_)) => true,
                (PrecisionChoice::Auto, None) if self.sampling == Sampling::Fast => *index < n_automatic,
                (_, None) => *index < n_automatic && kernel.precision() == Precision::F32,
            };
            by_precision && self.kernel.is_none_or(|only| only == *kernel) && !self.disabled.contains(kernel)
        };
        let names: Vec<String> = offered.iter().map(Kernel::to_string).collect();
        let (has_disabled, has_precision) = (!self.disabled.is_empty(), self.precision != PrecisionChoice::Auto);
        let given = [(self.kernel.is_some(), "`kernel`"), (has_disabled, "`disable`"), (has_precision, "`precision`")];
        let given: Vec<_> = given.into_iter().filter_map(|(is_given, name)| is_given.then_some(name)).collect();
        let cause = format!("{} has no kernel that suits {}", device.info().name, given.join(" and "));
        let settings = [Setting::Kernel, Setting::Disable, Setting::Precision];
        let mut refusal = Error::device(cause, format!("it offers {}", names.join(", "))).about(settings);
        let mut candidates = Vec::new();
        for (_, kernel) in offered.iter().copied().enumerate().filter(suits) {
            match device.ray_demand(field, kernel, self.sampling == Sampling::Fast) {
                Ok(demand) => candidates.push((kernel, demand)),
                Err(error) => refusal = error.at(format_args!("kernel {kernel}")),
            }
        }
        if candidates.is_empty() { Err(refusal) } else { Ok(candidates) }
    }
}

/// Starts the fastest kernel that compiles and passes its known-answer check.
pub(super) fn first_that_passes(
    device: &Device,
    field: &Arc<Field>,
    options: &RenderOptions,
    frame: [u32; 2],
) -> Result<(Kernel, Workspace, Box<dyn Tracer>)> {
    let attempt = |(kernel, demand): (Kernel, Demand)| {
        let workspace = options.workspace(device, demand, frame)?;
        let with_grid = options.sampling == Sampling::Fast;
        let mut tracer =
            device.tracer(field, kernel, with_grid, workspace.plan.n_rays_per_batch(), &workspace.ledger)?;
        check_known_answers(&mut *tracer, kernel, field)?;
        Ok((kernel, workspace, tracer))
    };
    let mut candidates = options.candidates(device, field)?;
    loop {
        let candidate = candidates.remove(0);
        let kernel = candidate.0;
        match attempt(candidate) {
            Err::<_, Error>(error) if error.kind() == ErrorKind::Device && !candidates.is_empty() => {
                log::warn!("kernel {kernel} is not used: {}", error.without_remedy());
            }
            result => return result,
        }
    }
}
