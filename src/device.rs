//! Choosing a back end, and the few things that differ between the two.

use std::str::FromStr;
use std::sync::Arc;

use serde::Serialize;

use crate::backend::training::{Shape, Trainer};
use crate::backend::{Kernel, TileFilter, Tracer};
use crate::cpu::{self, CpuFilter, CpuTracer, CpuTrainer};
use crate::error::{Error, Result};
use crate::field::Field;
use crate::gpu::{Adapter, Gpu, GpuFilter, GpuTracer, GpuTrainer};
use crate::plan::{Demand, Ledger, Limits};

const INSTALL_SOFTWARE: &str = "install Mesa's software Vulkan (Debian and Ubuntu: `apt install mesa-vulkan-drivers`; \
    Fedora: `dnf install mesa-vulkan-drivers`; Arch: `pacman -S vulkan-swrast`), or pass --device cpu, which needs no driver";
const INSTALL_GPU: &str = "install the GPU's Vulkan driver (NVIDIA's own, or `mesa-vulkan-drivers` for AMD and Intel) and \
    the loader (`libvulkan1`), or pass --device cpu, which needs no driver";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum DeviceChoice {
    #[default]
    Auto,
    Gpu,
    Software,
    Cpu,
    Index(usize),
    /// Part of an adapter's name, in any letter case.
    Name(String),
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.to_lowercase().as_str() {
            "auto" => Self::Auto,
            "gpu" => Self::Gpu,
            "software" => Self::Software,
            "cpu" => Self::Cpu,
            "" | "all" => {
                return Err("choose one device: auto, gpu, software, cpu, or an adapter's index or name".into());
            }
            name => name.parse().map_or_else(|_| Self::Name(name.to_owned()), Self::Index),
        })
    }
}

/// A device as reports name it.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct DeviceInfo {
    pub name: String,
    /// `gpu`, `software` or `cpu`.
    pub kind: &'static str,
    pub api: String,
    pub driver: String,
}

impl DeviceInfo {
    pub fn of(adapter: &Adapter) -> Self {
        let info = &adapter.info;
        Self {
            name: info.name.clone(),
            kind: if adapter.is_software() { "software" } else { "gpu" },
            api: info.backend.to_string(),
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
        }
    }
}

#[derive(Clone)]
pub(crate) enum Device {
    Gpu(Box<Gpu>),
    Cpu,
}

impl Device {
    pub fn open(choice: &DeviceChoice) -> Result<Self> {
        if *choice == DeviceChoice::Cpu {
            return Ok(Self::Cpu);
        }
        let adapters = Adapter::all();
        let found = adapters.iter().enumerate().find(|(index, adapter)| match choice {
            DeviceChoice::Index(wanted) => index == wanted,
            DeviceChoice::Name(part) => adapter.info.name.to_lowercase().contains(part),
            _ => adapter.is_software() == (*choice == DeviceChoice::Software),
        });
        match (found, choice) {
            (Some((_, adapter)), _) => Self::on(adapter),
            (None, DeviceChoice::Auto) => {
                log::info!("no hardware GPU was found, so the native cpu back end is used");
                Ok(Self::Cpu)
            }
            (None, DeviceChoice::Gpu) => Err(Error::device("no hardware GPU adapter was found", INSTALL_GPU)),
            (None, DeviceChoice::Software) => Err(Error::device("no software adapter was found", INSTALL_SOFTWARE)),
            (None, _) if adapters.is_empty() => Err(Error::device("no adapter was found", INSTALL_GPU)),
            (None, _) => {
                let names: Vec<_> =
                    adapters.iter().enumerate().map(|(i, adapter)| format!("{i} ({})", adapter.info.name)).collect();
                Err(Error::device("no adapter matches --device", format!("choose cpu or {}", names.join(" or "))))
            }
        }
    }

    pub fn on(adapter: &Adapter) -> Result<Self> {
        Ok(Self::Gpu(Box::new(Gpu::open(adapter)?)))
    }

    /// The same device anew, after a failure. What was made on the old one is gone.
    pub fn reopen(&self) -> Result<Self> {
        match self {
            Self::Gpu(gpu) => Ok(Self::Gpu(Box::new(gpu.reopen()?))),
            Self::Cpu => Ok(Self::Cpu),
        }
    }

    pub fn info(&self) -> DeviceInfo {
        match self {
            Self::Gpu(gpu) => DeviceInfo::of(&gpu.adapter),
            Self::Cpu => {
                let driver = format!("{} threads", rayon::current_num_threads());
                DeviceInfo { name: cpu::name(), kind: "cpu", api: "native".into(), driver }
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
            Self::Cpu => cpu::free_bytes(),
        }
    }

    /// Fastest first. Those after [`baseline`](Self::baseline) run only on request.
    pub fn kernels(&self) -> Vec<Kernel> {
        match self {
            Self::Gpu(gpu) => gpu.kernels(),
            Self::Cpu => cpu::kernels(),
        }
    }

    /// The kernel that needs nothing optional.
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

    pub fn training_demand(&self, shape: &Shape) -> Demand {
        match self {
            Self::Gpu(_) => GpuTrainer::demand(shape),
            Self::Cpu => CpuTrainer::demand(shape),
        }
    }

    pub fn trainer(&self, shape: &Shape, n_packets: u32, ledger: &Ledger) -> Result<Box<dyn Trainer>> {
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
