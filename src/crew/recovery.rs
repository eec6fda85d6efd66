//! Going on after a device has run out of memory or been lost. A smaller plan gives the same results.

use crate::device::{Device, Sizing, Workspace};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::{Bytes, Memory};

/// In one run.
const MAX_LOSSES: u32 = 3;

/// How to make, and make again, what a job holds on a device.
pub(super) trait Build {
    type Held;

    fn plan(&self, device: &Device, sizing: Sizing) -> Result<Workspace>;

    /// It must give the same results as the `earlier` one.
    fn build(&self, device: &Device, sizing: Sizing, earlier: Option<&Self::Held>) -> Result<Self::Held>;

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
    sizing: &mut Sizing,
    plan: impl Fn(Sizing) -> Result<Workspace>,
    mut allocate: impl FnMut(Sizing) -> Result<T>,
) -> Result<T> {
    loop {
        match allocate(*sizing) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                let bytes = halved(&plan(*sizing)?).ok_or_else(|| error.at("even the least plan does not fit"))?;
                log::warn!(
                    "the device has less memory free than was planned for, so the budget is now {}",
                    Bytes(bytes)
                );
                sizing.memory = Some(Memory::Bytes(bytes));
            }
            result => return result,
        }
    }
}

pub(super) struct Resilient<B: Build> {
    pub held: B::Held,
    pub builder: B,
    site: Site,
}

struct Site {
    device: Device,
    sizing: Sizing,
    n_losses: u32,
}

impl Site {
    fn build<B: Build>(&mut self, builder: &B, earlier: Option<&B::Held>) -> Result<B::Held> {
        loop {
            let device = &self.device;
            let plan = |sizing| builder.plan(device, sizing);
            match shrinking(&mut self.sizing, plan, |sizing| builder.build(device, sizing, earlier)) {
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
        log::warn!("opening the device again with smaller batches, after this: {error}");
        self.device = self.device.reopen()?;
        self.sizing.memory =
            halved(&builder.plan(&self.device, self.sizing)?).map(Memory::Bytes).or(self.sizing.memory);
        Ok(())
    }
}

impl<B: Build> Resilient<B> {
    pub fn new(device: &Device, sizing: Sizing, builder: B) -> Result<Self> {
        let mut site = Site { device: device.clone(), sizing, n_losses: 0 };
        Ok(Self { held: site.build(&builder, None)?, builder, site })
    }

    /// Runs `work`, and runs it again on a fresh device if this one fails.
    pub fn attempt<T>(&mut self, mut work: impl FnMut(&mut B::Held) -> Result<T>) -> Result<T> {
        loop {
            match work(&mut self.held) {
                Ok(result) => return Ok(result),
                Err(error) => self.site.reopen(&self.builder, error)?,
            }
            self.held = self.site.build(&self.builder, Some(&self.held))?;
        }
    }
}
