//! Going on after a device has run out of memory or been lost. A smaller plan gives the same results.

use crate::backend::device::{Device, SizeCaps, Workspace};
use crate::error::{Error, ErrorKind, Result};
use crate::memory::{Bytes, Memory};

/// In one run.
const MAX_LOSSES: u32 = 3;

/// How to make, and make again, what a job holds on a device.
pub(super) trait Build {
    type Held;

    fn plan(&self, device: &Device, caps: SizeCaps) -> Result<Workspace>;

    /// It must give the same results as the `earlier` one.
    fn build(&self, device: &Device, caps: SizeCaps, earlier: Option<&Self::Held>) -> Result<Self::Held>;

    /// False if the device holds something else too, which cannot be made again.
    fn is_alone(&self) -> bool {
        true
    }
}

/// Halves what a plan takes above the least. `None` if it is the least.
fn halved(Workspace { plan, .. }: &Workspace) -> Option<u64> {
    let spare = plan.total_bytes().checked_sub(plan.least_bytes).filter(|&spare| spare > 0)?;
    Some(plan.least_bytes + spare / 2)
}

/// Lowers the budget until `allocate` finds the memory.
pub(crate) fn shrinking<T>(
    caps: &mut SizeCaps,
    plan: impl Fn(SizeCaps) -> Result<Workspace>,
    mut allocate: impl FnMut(SizeCaps) -> Result<T>,
) -> Result<T> {
    loop {
        match allocate(*caps) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                let bytes = halved(&plan(*caps)?).ok_or_else(|| error.at("even the least plan does not fit"))?;
                log::warn!(
                    "the device has less memory free than was planned for, so the budget is now {}",
                    Bytes(bytes)
                );
                caps.memory = Some(Memory::Bytes(bytes));
            }
            result => return result,
        }
    }
}

pub(super) struct Recoverable<B: Build> {
    pub held: B::Held,
    pub builder: B,
    state: DeviceState,
}

struct DeviceState {
    device: Device,
    caps: SizeCaps,
    n_losses: u32,
}

impl DeviceState {
    fn build<B: Build>(&mut self, builder: &B, earlier: Option<&B::Held>) -> Result<B::Held> {
        loop {
            let device = &self.device;
            let plan = |caps| builder.plan(device, caps);
            match shrinking(&mut self.caps, plan, |caps| builder.build(device, caps, earlier)) {
                Ok(held) => return Ok(held),
                Err(error) => self.reopen(builder, error)?,
            }
        }
    }

    /// Gives `error` back unless a new device may cure it.
    fn reopen(&mut self, builder: &impl Build, error: Error) -> Result<()> {
        if error.kind() != ErrorKind::Device || !builder.is_alone() || matches!(self.device, Device::Cpu) {
            return Err(error);
        }
        self.n_losses += 1;
        if self.n_losses > MAX_LOSSES {
            return Err(error.at(format_args!("after {MAX_LOSSES} fresh starts")));
        }
        log::warn!("opening the device again with smaller batches, after this: {}", error.without_remedy());
        self.device = self.device.reopen()?;
        self.caps.memory = halved(&builder.plan(&self.device, self.caps)?).map(Memory::Bytes).or(self.caps.memory);
        Ok(())
    }
}

impl<B: Build> Recoverable<B> {
    pub fn new(device: &Device, caps: SizeCaps, builder: B) -> Result<Self> {
        let mut state = DeviceState { device: device.clone(), caps, n_losses: 0 };
        Ok(Self { held: state.build(&builder, None)?, builder, state })
    }

    /// Runs `work`, and runs it again on a fresh device if this one fails.
    pub fn attempt<T>(&mut self, mut work: impl FnMut(&mut B::Held) -> Result<T>) -> Result<T> {
        loop {
            match work(&mut self.held) {
                Ok(result) => return Ok(result),
                Err(error) => self.state.reopen(&self.builder, error)?,
            }
            self.held = self.state.build(&self.builder, Some(&self.held))?;
        }
    }
}
