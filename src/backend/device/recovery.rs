//! The policy for a device that fails: [`remedy`] decides what is done next, and [`Recovery`] does it.
//!
//! Neither a smaller plan nor a reopened device changes a result.

use std::fmt;

use super::{Device, DeviceInfo, SizeCaps, Workspace};
use crate::backend::Kernel;
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::memory::{Bytes, Memory};

/// A device is abandoned once it has been lost this many times. Changing its kernel does not count.
const MAX_LOSSES: u32 = 3;

/// The cause of a device's error that another kernel might not have, such as a wrong answer or a refused shader.
#[derive(Debug)]
struct KernelFault;

impl fmt::Display for KernelFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the kernel does not work on this device")
    }
}

impl std::error::Error for KernelFault {}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The device has less memory free than the budget allows.
    OutOfMemory,
    /// The work does not fit the budget or the device's limits.
    TooLarge,
    Kernel,
    /// The device failed for no stated reason.
    Lost,
    /// The error is not the device's: a file is damaged, or the user interrupted the run.
    Other,
}

impl Error {
    fn fault(&self) -> Fault {
        match self.kind() {
            ErrorKind::OutOfMemory => Fault::OutOfMemory,
            ErrorKind::Budget => Fault::TooLarge,
            ErrorKind::Device if self.is_caused_by::<KernelFault>() => Fault::Kernel,
            ErrorKind::Device => Fault::Lost,
            _ => Fault::Other,
        }
    }

    /// Marks a device's error as one that another kernel might not have.
    pub(crate) fn of_kernel(self) -> Self {
        self.about([Setting::Kernel]).caused_by(KernelFault)
    }

    /// Whether another device might do the same work.
    pub(crate) fn is_device_fault(&self) -> bool {
        self.fault() != Fault::Other
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Circumstances {
    can_shrink: bool,
    can_reopen: bool,
    has_next_kernel: bool,
    /// Whether the device has been lost before while this kernel was being started.
    is_kernel_suspect: bool,
    n_losses: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Remedy {
    /// The budget falls halfway to the least one.
    ShrinkBudget,
    /// The device is opened again, and its budget shrinks too.
    Reopen,
    NextKernel,
    /// At start-up the device's next alternative is tried. Later, the pool's other devices take its work, if it has any.
    AbandonDevice,
    GiveUp,
}

fn remedy(fault: Fault, now: Circumstances) -> Remedy {
    let may_reopen = now.can_reopen && now.n_losses < MAX_LOSSES;
    match fault {
        Fault::Other => Remedy::GiveUp,
        Fault::OutOfMemory if now.can_shrink => Remedy::ShrinkBudget,
        Fault::Kernel if now.has_next_kernel => Remedy::NextKernel,
        // A device that has been lost before may refuse a kernel that is sound.
        Fault::Kernel if may_reopen && now.n_losses > 0 => Remedy::Reopen,
        // After a first loss the kernel stays, because another would give other pixels.
        Fault::Lost if now.has_next_kernel && now.is_kernel_suspect => Remedy::NextKernel,
        Fault::Lost if may_reopen => Remedy::Reopen,
        _ => Remedy::AbandonDevice,
    }
}

/// One device, and what its faults so far have changed.
pub(crate) struct Recovery {
    pub device: Device,
    /// This takes the place of the user's budget.
    lowered_budget: Option<u64>,
    /// The budget halfway between the latest plan and the least one, unless those are the same.
    halved_budget: Option<u64>,
    /// The kernels that may still be used, and the one that was started last.
    kernels: Vec<Kernel>,
    kernel: Option<Kernel>,
    /// For each loss of the device, the kernel that had been started last.
    losses: Vec<Option<Kernel>>,
}

impl Recovery {
    /// Runs `build` until it succeeds, on `device` or else on one of its [alternatives](Device::alternatives).
    /// Those that fail are added to `failures`, which starts empty. If all fail, the first one's error is returned.
    pub fn start<T>(
        device: &Device,
        failures: &mut Vec<(DeviceInfo, Error)>,
        mut build: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<(Self, T)> {
        for device in device.alternatives() {
            if let Some((earlier, error)) = failures.last() {
                log::warn!("{} is tried, because {earlier} cannot start: {}", device.info(), error.without_remedy());
            }
            let (kernels, losses) = (Vec::new(), Vec::new());
            let mut recovery =
                Self { device, lowered_budget: None, halved_budget: None, kernels, kernel: None, losses };
            match recovery.build(&mut build) {
                Err(error) if error.is_device_fault() => failures.push((recovery.device.info(), error)),
                built => return built.map(|built| (recovery, built)),
            }
        }
        Err(failures[0].1.clone())
    }

    /// Calls `plan` with the user's `caps`, or with a lower budget after a fault.
    pub fn plan(&mut self, caps: SizeCaps, plan: impl FnOnce(SizeCaps) -> Result<Workspace>) -> Result<Workspace> {
        let workspace = plan(SizeCaps { memory: self.lowered_budget.map(Memory::Bytes).or(caps.memory), ..caps })?;
        let (total, least) = (workspace.plan.total_bytes(), workspace.plan.least_bytes);
        self.halved_budget = (total > least).then(|| least.midpoint(total));
        Ok(workspace)
    }

    /// Allows only these kernels from now on. Those that have been ruled out stay so.
    pub fn limit_kernels(&mut self, kernels: impl IntoIterator<Item = Kernel>) {
        let is_allowed = |kernel: &Kernel| self.kernels.is_empty() || self.kernels.contains(kernel);
        self.kernels = kernels.into_iter().filter(is_allowed).collect();
    }

    /// Notes that `kernel` is about to run, so that a fault can rule it out. Returns false if one already has.
    pub fn try_kernel(&mut self, kernel: Kernel) -> bool {
        self.kernel = Some(kernel);
        self.kernels.contains(&kernel)
    }

    fn build<T>(&mut self, mut build: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        loop {
            // A driver that has lost a device may still be resetting, so only the first opening must succeed.
            match self.device.open().map(|()| build(self)) {
                Err(error) if self.losses.is_empty() => return Err(error),
                Err(error) | Ok(Err(error)) => self.recover(error)?,
                Ok(built) => return built,
            }
        }
    }

    /// Applies the remedy for `error`, or returns the error if this device has none left.
    fn recover(&mut self, error: Error) -> Result<()> {
        let (fault, reason) = (error.fault(), error.without_remedy());
        let now = Circumstances {
            can_shrink: self.halved_budget.is_some(),
            can_reopen: matches!(self.device, Device::Gpu(..)),
            has_next_kernel: self.kernels.len() > 1,
            is_kernel_suspect: self.losses.contains(&self.kernel),
            n_losses: self.losses.len() as u32,
        };
        match remedy(fault, now) {
            Remedy::ShrinkBudget => {
                self.lowered_budget = self.halved_budget;
                let budget = Bytes(self.halved_budget.unwrap_or_default());
                log::warn!("the device has less free memory than expected, so the budget is now {budget}");
            }
            Remedy::Reopen => {
                log::warn!("opening the device again with smaller batches, after this: {reason}");
                self.lowered_budget = self.halved_budget.or(self.lowered_budget);
                self.losses.push(self.kernel);
            }
            Remedy::NextKernel => {
                for kernel in self.kernels.extract_if(.., |kernel| Some(*kernel) == self.kernel) {
                    // Some networks do not suit integers, which is no fault of the device.
                    let level = if kernel.precision().is_integer() { log::Level::Debug } else { log::Level::Warn };
                    log::log!(level, "kernel {kernel} is not used: {reason}");
                }
            }
            Remedy::AbandonDevice if fault == Fault::OutOfMemory => {
                return Err(error.at("even the least plan does not fit"));
            }
            Remedy::AbandonDevice if fault != Fault::TooLarge && now.n_losses == MAX_LOSSES => {
                return Err(error.at(format_args!("after {MAX_LOSSES} fresh starts")));
            }
            Remedy::AbandonDevice | Remedy::GiveUp => return Err(error),
        }
        Ok(())
    }
}

/// Says how to build what a device holds, so that it can be built again after a fault.
pub(crate) trait Spec {
    type Resources;

    fn build(&self, recovery: &mut Recovery) -> Result<(Workspace, Self::Resources)>;

    /// This is false if the device also holds something that a fault destroys for good, such as a trainer.
    fn can_rebuild(&self) -> bool {
        true
    }
}

/// Resources on a device, which are built again if it fails.
pub(crate) struct Recoverable<S: Spec> {
    pub spec: S,
    pub recovery: Recovery,
    /// The plan of the latest resources.
    pub workspace: Workspace,
    /// These are dropped after a fault, because a device cannot be reopened while anything on it lives.
    pub resources: Option<S::Resources>,
}

impl<S: Spec> Recoverable<S> {
    /// Builds the resources as [`Recovery::start`] says.
    pub fn start(device: &Device, spec: S, failures: &mut Vec<(DeviceInfo, Error)>) -> Result<Self> {
        let (recovery, (workspace, resources)) = Recovery::start(device, failures, |recovery| spec.build(recovery))?;
        Ok(Self { spec, recovery, workspace, resources: Some(resources) })
    }

    /// Runs `work`, and runs it again on new resources if the device fails.
    pub fn attempt<T>(&mut self, mut work: impl FnMut(&mut S::Resources) -> Result<T>) -> Result<T> {
        loop {
            match self.resources.as_mut().map(&mut work) {
                Some(Err(error)) if error.is_device_fault() && self.spec.can_rebuild() => {
                    self.resources = None;
                    self.recovery.recover(error)?;
                }
                Some(result) => return result,
                None => {
                    let (workspace, resources) = self.recovery.build(|recovery| self.spec.build(recovery))?;
                    (self.workspace, self.resources) = (workspace, Some(resources));
                }
            }
        }
    }
}

impl Device {
    /// Runs `work` as [`Recovery::start`] says, for a caller that keeps nothing of the recovery.
    pub fn with_recovery<T>(&self, work: impl FnMut(&mut Recovery) -> Result<T>) -> Result<T> {
        Recovery::start(self, &mut Vec::new(), work).map(|(_, done)| done)
    }
}

/// Drops the results of devices that failed, with a warning. If all of them failed, the first error is returned.
pub(crate) fn skip_failed_devices<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let any_works = results.iter().any(Result::is_ok);
    let is_kept = |result: &Result<T>| match result {
        Err(error) if any_works && error.is_device_fault() => {
            log::warn!("a device is left out: {}", error.without_remedy());
            false
        }
        _ => true,
    };
    results.into_iter().filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use super::Remedy::*;
    use super::*;

    #[test]
    fn each_fault_has_its_remedy() {
        let nothing = Circumstances::default();
        let fresh = Circumstances { can_shrink: true, can_reopen: true, has_next_kernel: true, ..nothing };
        let last_kernel = Circumstances { has_next_kernel: false, ..fresh };
        let lost_once = Circumstances { is_kernel_suspect: true, n_losses: 1, ..fresh };
        for (now, want) in [
            (nothing, [AbandonDevice, AbandonDevice, AbandonDevice]),
            (fresh, [ShrinkBudget, NextKernel, Reopen]),
            (last_kernel, [ShrinkBudget, AbandonDevice, Reopen]),
            (lost_once, [ShrinkBudget, NextKernel, NextKernel]),
            (Circumstances { has_next_kernel: false, ..lost_once }, [ShrinkBudget, Reopen, Reopen]),
            (Circumstances { n_losses: MAX_LOSSES, ..last_kernel }, [ShrinkBudget, AbandonDevice, AbandonDevice]),
        ] {
            assert_eq!([Fault::OutOfMemory, Fault::Kernel, Fault::Lost].map(|it| remedy(it, now)), want, "{now:?}");
            assert_eq!([Fault::TooLarge, Fault::Other].map(|it| remedy(it, now)), [AbandonDevice, GiveUp], "{now:?}");
        }
    }

    #[test]
    fn a_fault_is_told_by_its_kind_and_its_cause() {
        let error = Error::device("it failed", "choose another kernel");
        assert_eq!([error.fault(), error.of_kernel().fault()], [Fault::Lost, Fault::Kernel]);
        assert!(!Error::input("it is damaged", "").is_device_fault());
    }
}
