//! Where a field's occupancy grid comes from.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{RenderOptions, Sampling};
use crate::backend::device::{Device, DeviceKind};
use crate::backend::{Kernel, Tracer, cpu};
use crate::error::Result;
use crate::io::atomic_file;
use crate::memory::Ledger;
use crate::model::field::Field;
use crate::model::occupancy::{self, Effort, Key, OccupancyGrid};

/// This many rays are enough to give every core a worker.
const HOST_RAYS: u32 = 2048;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GridSource {
    /// `convert` stored it in the model's file.
    Model,
    Cache,
    Built,
}

/// Takes the grid from the model's file or the cache, or else builds it with `tracer`, which runs `kernel` on `device`.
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
    let (builder, kernel) = if is_software { (&Device::Cpu, cpu::widest_vectors()) } else { (device, kernel.in_f32()) };
    let info = builder.info();
    let name = key.file_name(&format!("{} {} {kernel}", info.name, info.driver));
    let cache = cache_folder().filter(|_| options.use_cache).map(|folder| folder.join(name));
    if let Some(grid) = cache.as_ref().and_then(|path| OccupancyGrid::from_bytes(&std::fs::read(path).ok()?, key)) {
        return Ok((grid, GridSource::Cache));
    }

    log::info!("building the occupancy grid");
    // A software adapter is this same processor at a fraction of its speed, so the host does the work.
    let mut native = is_software
        .then(|| builder.tracer(field, kernel, Sampling::Exact, HOST_RAYS, &Ledger::new(u64::MAX)))
        .transpose()?;
    let grid = occupancy::build(field, Effort::of(field), |mlp, samples| {
        options.interrupt.check()?;
        match &mut native {
            Some(native) => native.probe(mlp, samples),
            None => tracer.probe(mlp, samples),
        }
    })?;
    if let Some(Err(error)) = cache.map(|path| atomic_file::write(&path, |file| file.write_all(&grid.to_bytes(key)))) {
        log::warn!(
            "the occupancy grid was not cached: {}; RAYBATCH_CACHE_DIR names another folder",
            error.without_remedy()
        );
    }
    Ok((grid, GridSource::Built))
}

pub(super) fn cache_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("RAYBATCH_CACHE_DIR").filter(|folder| !folder.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("raybatch")))
}
