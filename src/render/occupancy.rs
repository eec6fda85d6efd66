//! Where a field's occupancy grid comes from.

use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Sampling, ViewRenderer};
use crate::backend::cpu;
use crate::backend::device::{Device, DeviceKind};
use crate::error::Result;
use crate::io::atomic_file;
use crate::memory::Ledger;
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

impl ViewRenderer {
    /// Takes the grid from the model's file or the cache, or else builds it.
    pub(super) fn obtain_grid(
        &mut self,
        stored: Option<&[u8]>,
        use_cache: bool,
    ) -> Result<(OccupancyGrid, GridSource)> {
        let (field, key) = (&self.field, Key::of(&self.field));
        if let Some(grid) = stored.and_then(|bytes| OccupancyGrid::from_bytes(bytes, key)) {
            return Ok((grid, GridSource::Model));
        }
        // A software adapter is this same processor at a fraction of its speed, so the host does the work.
        let on_host = self.device.info().kind == DeviceKind::Software;
        let (device, kernel) =
            if on_host { (&Device::Cpu, cpu::widest_vectors()) } else { (&self.device, self.kernel.in_f32()) };
        let info = device.info();
        let name = key.file_name(&format!("{} {} {kernel}", info.name, info.driver));
        let cache = cache_folder().filter(|_| use_cache).map(|folder| folder.join(name));
        if let Some(grid) = cache.as_ref().and_then(|path| OccupancyGrid::from_bytes(&std::fs::read(path).ok()?, key)) {
            return Ok((grid, GridSource::Cache));
        }

        log::info!("building the occupancy grid");
        let native = on_host.then(|| device.tracer(field, kernel, Sampling::Exact, HOST_RAYS, &Ledger::new(u64::MAX)));
        let mut native = native.transpose()?;
        let tracer = native.as_mut().unwrap_or(&mut self.tracer);
        let grid = occupancy::build(field, Effort::of(field), |mlp, samples| {
            self.interrupt.check()?;
            tracer.probe(mlp, samples)
        })?;
        if let Some(Err(error)) =
            cache.map(|path| atomic_file::write(&path, |file| file.write_all(&grid.to_bytes(key))))
        {
            let reason = error.without_remedy();
            log::warn!("the occupancy grid was not cached: {reason}; RAYBATCH_CACHE_DIR names another folder");
        }
        Ok((grid, GridSource::Built))
    }
}

pub(super) fn cache_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("RAYBATCH_CACHE_DIR").filter(|folder| !folder.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("raybatch")))
}
