//! A device of either back end, and the few things that differ between the two.

mod choice;
mod visible;
mod workspace;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::choice::{DeviceChoice, skip_failed_devices};
pub(crate) use self::workspace::{SizeCaps, Workspace};
use crate::backend::cpu::{self, CpuFilter, CpuTracer, CpuTrainer};
use crate::backend::gpu::{Adapter, Gpu, GpuFilter, GpuTracer, GpuTrainer};
use crate::backend::training::{TrainedShape, Trainer};
use crate::backend::{Kernel, TileFilter, Tracer};
use crate::error::Result;
use crate::memory::{Demand, Ledger, Limits};
use crate::model::field::Field;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum DeviceKind {
    Gpu,
    Software,
    Cpu,
}

/// A device as reports name it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DeviceInfo {
    pub name: String,
    pub kind: DeviceKind,
    pub api: String,
    pub driver: String,
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.kind)
    }
}

#[derive(Clone)]
pub(crate) enum Device {
    Gpu(Box<Gpu>),
    Cpu,
}

impl Device {
    pub fn on(adapter: &Adapter) -> Result<Self> {
        Ok(Self::Gpu(Box::new(Gpu::open(adapter)?)))
    }

    /// Opens the same device again after a failure. Everything that was allocated on it is lost.
    pub fn reopen(&self) -> Result<Self> {
        match self {
            Self::Gpu(gpu) => Ok(Self::Gpu(Box::new(gpu.reopen()?))),
            Self::Cpu => Ok(Self::Cpu),
        }
    }

    pub fn info(&self) -> DeviceInfo {
        match self {
            Self::Gpu(gpu) => {
                let info = &gpu.adapter.info;
                DeviceInfo {
                    name: info.name.clone(),
                    kind: if gpu.adapter.is_software() { DeviceKind::Software } else { DeviceKind::Gpu },
                    api: info.backend.to_string(),
                    driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
                }
            }
            Self::Cpu => {
                let driver = format!("{} threads", rayon::current_num_threads());
                DeviceInfo { name: cpu::name(), kind: DeviceKind::Cpu, api: "native".into(), driver }
            }
        }
    }

    pub fn limits(&self) -> Limits {
        match self {
            Self::Gpu(gpu) => gpu.limits(),
            Self::Cpu => cpu::limits(),
        }
    }

    pub fn free_bytes(&self) -> Option<u64> {
        match self {
            Self::Gpu(gpu) => gpu.adapter.free_bytes(),
            Self::Cpu => crate::memory::host_free_bytes(),
        }
    }

    /// Lists the kernels, fastest first. Those after [`baseline`](Self::baseline) run only on request.
    pub fn kernels(&self) -> Vec<Kernel> {
        match self {
            Self::Gpu(gpu) => gpu.kernels(),
            Self::Cpu => cpu::kernels(),
        }
    }

    /// The kernel that needs no optional feature of the device.
    pub fn baseline(&self) -> Kernel {
        match self {
            Self::Gpu(gpu) => gpu.adapter.baseline(),
            Self::Cpu => Kernel::Scalar,
        }
    }

    pub fn ray_demand(&self, field: &Field, kernel: Kernel, with_grid: bool) -> Result<Demand> {
        match self {
            Self::Gpu(gpu) => GpuTracer::demand(gpu, field, kernel, with_grid),
            Self::Cpu => Ok(CpuTracer::demand(field, with_grid)),
        }
    }

    pub fn tile_demand(&self) -> Demand {
        match self {
            Self::Gpu(_) => GpuFilter::demand(),
            Self::Cpu => CpuFilter::demand(),
        }
    }

    pub fn training_demand(&self, shape: &TrainedShape) -> Demand {
        match self {
            Self::Gpu(_) => GpuTrainer::demand(shape),
            Self::Cpu => CpuTrainer::demand(shape),
        }
    }

    pub fn trainer(&self, shape: &TrainedShape, n_packets: u32, ledger: &Ledger) -> Result<Box<dyn Trainer>> {
        Ok(match self {
            Self::Gpu(gpu) => Box::new(GpuTrainer::new(gpu, shape, n_packets, ledger)?),
            Self::Cpu => Box::new(CpuTrainer::new(shape, cpu::kernels()[0], n_packets, ledger)?),
        })
    }

    pub fn tracer(
        &self,
        field: &Arc<Field>,
        kernel: Kernel,
        with_grid: bool,
        n_rays: u32,
        ledger: &Ledger,
    ) -> Result<Box<dyn Tracer>> {
        Ok(match self {
            Self::Gpu(gpu) => Box::new(GpuTracer::new(gpu, field, kernel, with_grid, n_rays, ledger)?),
            Self::Cpu => Box::new(CpuTracer::new(field, kernel, with_grid, n_rays, ledger)?),
        })
    }

    pub fn filter(&self, n_pixels: u64, ledger: &Ledger) -> Result<Box<dyn TileFilter>> {
        Ok(match self {
            Self::Gpu(gpu) => Box::new(GpuFilter::new(gpu, n_pixels, ledger)?),
            Self::Cpu => Box::new(CpuFilter::new(n_pixels, ledger)?),
        })
    }
}
