//! Choosing a kernel and planning its memory. The budget never influences which kernel is chosen.

use std::sync::Arc;

use super::kernel_choice::KernelChoice;
use super::{Sampling, Target};
use crate::backend::device::{Device, DeviceKind, SizeCaps, Workspace};
use crate::backend::{Kernel, Narrowing, Precision, Tracer, check, check_known_answers};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::interrupt::Interrupt;
use crate::memory::{Demand, Training};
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
    /// A trainer that the budget must hold too.
    pub training: Option<Training>,
    /// The networks by which LPIPS is scored, which the budget must hold too.
    pub lpips: Vec<Arc<LpipsNetwork>>,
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
        Workspace::new(device, self.caps, Some(rays), self.training.clone(), &self.lpips, frame)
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
        let names: Vec<String> = offered.iter().map(Kernel::to_string).collect();
        let (has_disabled, has_precision) = (!self.disabled.is_empty(), self.precision != PrecisionChoice::Auto);
        let given = [(self.kernel.is_some(), "`kernel`"), (has_disabled, "`disable`"), (has_precision, "`precision`")];
        let given: Vec<_> = given.into_iter().filter_map(|(is_given, name)| is_given.then_some(name)).collect();
        let cause = format!("{} has no kernel that suits {}", device.info().name, given.join(" and "));
        let settings = [Setting::Kernel, Setting::Disable, Setting::Precision];
        let mut refusal = Error::device(cause, format!("it offers {}", names.join(", "))).about(settings);
        let mut candidates = Vec::new();
        for kernel in offered[..n_allowed].iter().copied().filter(suits) {
            match device.ray_demand(field, kernel, self.sampling) {
                Ok(demand) => candidates.push((kernel, demand)),
                Err(error) => refusal = error.at(format_args!("kernel {kernel}")),
            }
        }
        if let Some(fastest) = self.choice(device, field, &candidates).and_then(|choice| choice.cached()) {
            candidates.sort_by_key(|(kernel, _)| *kernel != fastest);
        }
        if candidates.is_empty() { Err(refusal) } else { Ok(candidates) }
    }

    /// Whether a kernel's precision is one to choose when the user names none.
    fn gains_from(&self, kernel: Kernel, field: &Field) -> bool {
        let is_wide = field.max_of(Mlp::max_width) >= MIN_WIDTH_FOR_INTEGERS;
        match (kernel.precision(), self.sampling) {
            (Precision::F32, _) => true,
            // int8 is too coarse for the colours of fast sampling, and its margin leaves nothing to screen.
            (Precision::I8, _) | (_, Sampling::Exact) => false,
            (_, Sampling::Bounded) => is_wide && kernel.screens(field).iter().any(Option::is_some),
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

/// The check of an adapter's whole rays, through every stage and with the kernel that will run.
#[derive(Clone, Copy)]
pub(super) struct RaysCheck {
    is_software: bool,
    kernel: Kernel,
    sampling: Sampling,
    n_rays_per_batch: usize,
}

impl RaysCheck {
    /// A GPU traces a square view of this side. That is enough rays for its workgroups to compete.
    const GPU_SIDE: u32 = 48;
    /// A software adapter takes a second or more for 64 rays if a sample has more operations than this. It traces 9.
    const HEAVY_FLOPS: usize = 200_000;

    pub fn new(device: &Device, kernel: Kernel, sampling: Sampling, workspace: &Workspace) -> Option<Self> {
        matches!(device, Device::Gpu(..)).then(|| Self {
            is_software: device.info().kind == DeviceKind::Software,
            kernel,
            sampling,
            n_rays_per_batch: workspace.plan.n_rays_per_batch() as usize,
        })
    }

    pub fn run(self, tracer: &mut dyn Tracer, field: &Arc<Field>, interrupt: &Interrupt) -> Result<()> {
        let side = match self.is_software {
            false => Self::GPU_SIDE,
            true if field.flops_per_sample() > Self::HEAVY_FLOPS => 3,
            true => 8,
        };
        let target = Target::overview(field, side, 0.7);
        // Fast sampling has no grid yet. The audit checks what it adds to these rays.
        let sampling = if self.sampling == Sampling::Fast { Sampling::Bounded } else { self.sampling };
        let view = target.view_params(field, sampling.skipping(field, target.bounds));
        let narrowings = match self.sampling.narrowing(self.kernel) {
            // Screening would hide most of a narrow kernel's faults, and so that kernel is also run alone.
            Narrowing::Screening => &[Narrowing::Screening, Narrowing::Everything][..],
            own => &[own],
        };
        check::rays(tracer, self.n_rays_per_batch, narrowings, field, &view, interrupt)
    }
}

/// Starts the fastest kernel that compiles and passes its checks.
pub(super) fn first_that_passes(
    device: &Device,
    field: &Arc<Field>,
    options: &RenderOptions,
    frame: [u32; 2],
) -> Result<(Kernel, Workspace, Box<dyn Tracer>)> {
    let attempt = |(kernel, demand): (Kernel, Demand)| {
        let workspace = options.workspace(device, demand, frame)?;
        let mut tracer =
            device.tracer(field, kernel, options.sampling, workspace.plan.n_rays_per_batch(), &workspace.ledger)?;
        check_known_answers(&mut *tracer, kernel, field)?;
        let rays = RaysCheck::new(device, kernel, options.sampling, &workspace);
        rays.map_or(Ok(()), |check| check.run(&mut *tracer, field, &options.interrupt))?;
        Ok((kernel, workspace, tracer))
    };
    // A device that fails for no stated reason is given a second start with the same kernel, and so the same pixels.
    let is_kernels_fault = |kernel: Kernel, error: &Error| {
        error.kind() == ErrorKind::Device && (error.is_about(Setting::Kernel) || device.suspect(kernel))
    };
    let mut candidates = options.candidates(device, field)?;
    if let Some(choice) = options.choice(device, field, &candidates).filter(|choice| choice.cached().is_none()) {
        let ledger = options.workspace(device, candidates[0].1.clone(), frame)?.ledger;
        choice.make(|kernel| match device.seconds_per_sample(field, kernel, &ledger) {
            Err(error) if is_kernels_fault(kernel, &error) => Ok(None),
            result => result,
        })?;
        candidates = options.candidates(device, field)?;
    }
    loop {
        let candidate = candidates.remove(0);
        let kernel = candidate.0;
        match attempt(candidate) {
            Err::<_, Error>(error) if !candidates.is_empty() && is_kernels_fault(kernel, &error) => {
                // Some networks do not suit integers, which is no fault of the device.
                let level = if kernel.precision().is_integer() { log::Level::Debug } else { log::Level::Warn };
                log::log!(level, "kernel {kernel} is not used: {}", error.without_remedy());
            }
            result => return result.inspect(|_| log::debug!("kernel {kernel} has passed its checks")),
        }
    }
}
