//! Recovery after a device has run out of memory or been lost. A smaller plan gives the same results.

use crate::backend::device::{Device, SizeCaps, Workspace};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::memory::{Bytes, Memory};

/// A device is reopened at most this many times in one run.
const MAX_LOSSES: u32 = 3;

/// Says how to allocate resources on a device, so that they can be allocated again after a failure.
pub(super) trait ResourceSpec {
    type Resources;

    fn plan(&self, device: &Device, caps: SizeCaps) -> Result<Workspace>;

    /// The new resources must give the same results as the `earlier` ones.
    fn build(&self, device: &Device, caps: SizeCaps, earlier: Option<&Self::Resources>) -> Result<Self::Resources>;

    /// Drops all that is on a device that has failed, because it cannot be opened again before that.
    fn release(resources: &mut Self::Resources);

    /// This is false if the device also holds something that cannot be rebuilt, such as a trainer.
    fn can_reopen_device(&self) -> bool {
        true
    }
}

/// Returns a budget halfway between the plan's size and the minimum, or `None` if the plan is at the minimum.
fn halved(Workspace { plan, .. }: &Workspace) -> Option<u64> {
    let surplus = plan.total_bytes().checked_sub(plan.least_bytes).filter(|&surplus| surplus > 0)?;
    Some(plan.least_bytes + surplus / 2)
}

/// Lowers the budget until `allocate` no longer runs out of memory.
pub(crate) fn retry_with_less_memory<T>(
    caps: &mut SizeCaps,
    plan: impl Fn(SizeCaps) -> Result<Workspace>,
    mut allocate: impl FnMut(SizeCaps) -> Result<T>,
) -> Result<T> {
    loop {
        match allocate(*caps) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                let bytes = halved(&plan(*caps)?).ok_or_else(|| error.at("even the least plan does not fit"))?;
                log::warn!("the device has less free memory than expected, so the budget is now {}", Bytes(bytes));
                caps.memory = Some(Memory::Bytes(bytes));
            }
            result => return result,
        }
    }
}

pub(super) struct Recoverable<S: ResourceSpec> {
    pub resources: S::Resources,
    pub spec: S,
    state: DeviceState,
}

struct DeviceState {
    device: Device,
    caps: SizeCaps,
    n_losses: u32,
}

impl DeviceState {
    fn build<S: ResourceSpec>(&mut self, spec: &S, earlier: Option<&S::Resources>) -> Result<S::Resources> {
        loop {
            let device = &self.device;
            let plan = |caps| spec.plan(device, caps);
            match retry_with_less_memory(&mut self.caps, plan, |caps| spec.build(device, caps, earlier)) {
                Ok(resources) => return Ok(resources),
                // Every kernel has been tried, each on a working device.
                Err(error) if error.is_about(Setting::Kernel) && self.n_losses == 0 => return Err(error),
                Err(error) => self.reopen(spec, error, || ())?,
            }
        }
    }

    /// Returns `error` instead, if reopening the device cannot help.
    fn reopen(&mut self, spec: &impl ResourceSpec, error: Error, release: impl FnOnce()) -> Result<()> {
        if error.kind() != ErrorKind::Device || !spec.can_reopen_device() || matches!(self.device, Device::Cpu) {
            return Err(error);
        }
        release();
        self.n_losses += 1;
        if self.n_losses > MAX_LOSSES {
            return Err(error.at(format_args!("after {MAX_LOSSES} fresh starts")));
        }
        log::warn!("opening the device again with smaller batches, after this: {}", error.without_remedy());
        self.device.open()?;
        self.caps.memory = halved(&spec.plan(&self.device, self.caps)?).map(Memory::Bytes).or(self.caps.memory);
        Ok(())
    }
}

impl<S: ResourceSpec> Recoverable<S> {
    pub fn new(device: &Device, caps: SizeCaps, spec: S) -> Result<Self> {
        let mut state = DeviceState { device: device.clone(), caps, n_losses: 0 };
        Ok(Self { resources: state.build(&spec, None)?, spec, state })
    }

    /// Runs `work`, and runs it again on a fresh device if this one fails.
    pub fn attempt<T>(&mut self, mut work: impl FnMut(&mut S::Resources) -> Result<T>) -> Result<T> {
        loop {
            match work(&mut self.resources) {
                Ok(result) => return Ok(result),
                Err(error) => self.state.reopen(&self.spec, error, || S::release(&mut self.resources))?,
            }
            self.resources = self.state.build(&self.spec, Some(&self.resources))?;
        }
    }
}
