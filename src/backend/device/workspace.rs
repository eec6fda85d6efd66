//! A device's budget and plan.

use super::Device;
use crate::backend::lpips::Networks;
use crate::error::Result;
use crate::memory::{Budget, Demand, Ledger, Memory, Plan, Request, Workload};

/// The user's limits on memory, batch size and tile size. None of them changes a result.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SizeCaps {
    pub memory: Option<Memory>,
    pub max_rays: Option<u32>,
    pub max_tile: Option<u32>,
}

/// A plan, and the ledger that enforces its budget.
#[derive(Clone, Debug)]
pub(crate) struct Workspace {
    pub budget: Budget,
    pub plan: Plan,
    pub ledger: Ledger,
}

impl Workspace {
    pub fn for_tiles(device: &Device, caps: SizeCaps, lpips: &Networks, frame: [u32; 2]) -> Result<Self> {
        Self::new(device, caps, None, None, lpips, frame)
    }

    pub fn new(
        device: &Device,
        caps: SizeCaps,
        rays: Option<Demand>,
        training: Option<Workload>,
        lpips: &Networks,
        frame: [u32; 2],
    ) -> Result<Self> {
        let SizeCaps { memory, max_rays, max_tile } = caps;
        let budget = Budget::new(memory, device.free_bytes())?;
        let (budget_bytes, limits, tiles) = (budget.bytes, device.limits(), device.tile_demand());
        let lpips = device.lpips_strips(lpips, frame, caps);
        let request = Request { budget_bytes, limits, rays, tiles, training, lpips, frame, max_rays, max_tile };
        let plan = Plan::new(&request)?;
        Ok(Self { ledger: Ledger::new(budget.bytes), budget, plan })
    }
}
