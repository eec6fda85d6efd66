//! Where a field's occupancy grid comes from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::RenderOptions;
use crate::backend::device::{Device, DeviceKind};
use crate::backend::{Kernel, Tracer};
use crate::error::Result;
use crate::memory::Ledger;
use crate::model::field::Field;
use crate::model::occupancy::{self, Cache, Key, OccupancyGrid};

/// Enough to give every core a worker.
const HOST_RAYS: u32 = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GridSource {
    /// Stored by `convert`.
    Model,
    Cache,
    Built,
}

/// The grid in the model's file, else the cached one, else a new one from `tracer`, which runs `kernel` on `device`.
pub(super) fn obtain(
    device: &Device,
    (kernel, tracer): (Kernel, &mut dyn Tracer),
    field: &Arc<Field>,
    stored: Option<&[u8]>,
    options: &RenderOptions,
) -> Result<(OccupancyGrid, GridSource)> {
    let key = Key::of(field);
    if let Some(grid) = stored.and_then(|bytes| OccupancyGrid::from_bytes(bytes, key)) {
        return Ok((grid, GridSource::Model));
    }
    let is_software = device.info().kind == DeviceKind::Software;
    let (builder, kernel) = if is_software { (&Device::Cpu, Device::Cpu.kernels()[0]) } else { (device, kernel) };
    let info = builder.info();
    let cache = Cache::entry(key, &format!("{} {} {kernel}", info.name, info.driver)).filter(|_| options.use_cache);
    if let Some(grid) = cache.as_ref().and_then(Cache::load) {
        return Ok((grid, GridSource::Cache));
    }

    log::info!("building the occupancy grid");
    // A software adapter is this same processor at a fraction of its speed, so the host does the work.
    let mut native =
        is_software.then(|| builder.tracer(field, kernel, false, HOST_RAYS, &Ledger::new(u64::MAX))).transpose()?;
    let grid = occupancy::build(&field.settings, field.mlps.len(), |mlp, samples| {
        options.interrupt.check()?;
        match &mut native {
            Some(native) => native.probe(mlp, samples),
            None => tracer.probe(mlp, samples),
        }
    })?;
    cache.inspect(|cache| cache.save(&grid));
    Ok((grid, GridSource::Built))
}
