//! A device of either back end, and the few things that differ between the two.

mod choice;
mod recovery;
mod visible;
mod workspace;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::choice::{DeviceChoice, missing_gpu};
pub(crate) use self::recovery::{Recoverable, Recovery, Spec, skip_failed_devices};
pub(crate) use self::visible::adapters;
pub(crate) use self::workspace::{SizeCaps, Workspace};
use crate::backend::cpu::{self, CpuConvolver, CpuFilter, CpuTracer, CpuTrainer};
use crate::backend::gpu::{Adapter, GpuConvolver, GpuFilter, GpuSlot, GpuTracer, GpuTrainer};
use crate::backend::lpips::{self, BAND_ROWS, Capacity, Convolver, Networks, STRIP_STEP};
use crate::backend::training::{TrainedShape, Trainer};
use crate::backend::{Kernel, Purpose, QueueCounts, Sampling, TileFilter, Tracer, check};
use crate::error::Result;
use crate::memory::{Demand, Ledger, Limits, Workload};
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
    /// The devices in the list take its place, in turn, if it cannot start.
    Gpu(Arc<GpuSlot>, Vec<Device>),
    Cpu,
}

impl Device {
    /// The adapter is opened when it is first needed.
    pub fn on(adapter: &Adapter) -> Self {
        Self::Gpu(Arc::new(GpuSlot::new(adapter, adapter.features(), adapter.limits())), Vec::new())
    }

    /// After a failure this opens the adapter again, so whatever was made on it must be dropped first.
    pub fn open(&self) -> Result<()> {
        match self {
            Self::Gpu(slot, _) => slot.open().map(drop),
            Self::Cpu => Ok(()),
        }
    }

    /// This device alone, and then those that may take its place.
    pub fn alternatives(&self) -> Vec<Self> {
        match self {
            Self::Gpu(slot, others) => [&[Self::Gpu(slot.clone(), Vec::new())][..], others].concat(),
            Self::Cpu => vec![Self::Cpu],
        }
    }

    pub fn info(&self) -> DeviceInfo {
        match self {
            Self::Gpu(slot, _) => {
                let info = &slot.info;
                let is_software = info.device_type == wgpu::DeviceType::Cpu;
                DeviceInfo {
                    name: info.name.clone(),
                    kind: if is_software { DeviceKind::Software } else { DeviceKind::Gpu },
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
            Self::Gpu(slot, _) => slot.limits(),
            Self::Cpu => cpu::limits(),
        }
    }

    pub fn free_bytes(&self) -> Option<u64> {
        match self {
            Self::Gpu(slot, _) => slot.open().ok()?.adapter.free_bytes(),
            Self::Cpu => crate::memory::host_free_bytes(),
        }
    }

    /// The `cpu` back end has no queue, so its counts are zero.
    pub fn queue_counts(&self) -> Result<QueueCounts> {
        match self {
            Self::Gpu(slot, _) => Ok(slot.open()?.queue_counts()),
            Self::Cpu => Ok(QueueCounts::default()),
        }
    }

    /// Times a kernel's networks. Returns `None` for the `cpu` back end, whose kernels have a known order.
    pub fn seconds_per_sample(&self, field: &Arc<Field>, kernel: Kernel, ledger: &Ledger) -> Result<Option<f64>> {
        let Self::Gpu(slot, _) = self else { return Ok(None) };
        GpuTracer::new(&slot.open()?, field, kernel, Sampling::Exact.into(), 1, ledger)?.seconds_per_sample().map(Some)
    }

    /// Lists the kernels in order of preference. Those after [`baseline`](Self::baseline) run only on request.
    pub fn kernels(&self) -> Vec<Kernel> {
        match self {
            Self::Gpu(slot, _) => slot.kernels.clone(),
            Self::Cpu => cpu::kernels(),
        }
    }

    /// The kernel that needs no optional feature of the device.
    pub fn baseline(&self) -> Kernel {
        match self {
            Self::Gpu(slot, _) => slot.baseline,
            Self::Cpu => Kernel::Scalar,
        }
    }

    pub fn ray_demand(&self, field: &Field, kernel: Kernel, purpose: impl Into<Purpose>) -> Result<Demand> {
        match self {
            Self::Gpu(slot, _) => GpuTracer::demand(&slot.open()?, field, kernel, purpose.into()),
            Self::Cpu => Ok(CpuTracer::demand(field, kernel, purpose.into())),
        }
    }

    pub fn tile_demand(&self) -> Demand {
        match self {
            Self::Gpu(..) => GpuFilter::demand(),
            Self::Cpu => CpuFilter::demand(),
        }
    }

    pub fn training_demand(&self, shape: &TrainedShape) -> Demand {
        match self {
            Self::Gpu(..) => GpuTrainer::demand(shape),
            Self::Cpu => CpuTrainer::demand(shape),
        }
    }

    pub fn trainer(&self, shape: &TrainedShape, n_packets: u32, ledger: &Ledger) -> Result<Box<dyn Trainer>> {
        Ok(match self {
            Self::Gpu(slot, _) => {
                let gpu = slot.open()?;
                check::training(shape, |small| GpuTrainer::new(&gpu, small, 1, ledger))?;
                Box::new(GpuTrainer::new(&gpu, shape, n_packets, ledger)?)
            }
            Self::Cpu => Box::new(CpuTrainer::new(shape, cpu::widest_vectors(), n_packets, ledger)?),
        })
    }

    pub fn tracer(
        &self,
        field: &Arc<Field>,
        kernel: Kernel,
        purpose: impl Into<Purpose>,
        n_rays: u32,
        ledger: &Ledger,
    ) -> Result<Box<dyn Tracer>> {
        Ok(match self {
            Self::Gpu(slot, _) => {
                Box::new(GpuTracer::new(&slot.open()?, field, kernel, purpose.into(), n_rays, ledger)?)
            }
            Self::Cpu => Box::new(CpuTracer::new(field, kernel, purpose.into(), n_rays, ledger)?),
        })
    }

    pub fn filter(&self, n_pixels: u64, ledger: &Ledger) -> Result<Box<dyn TileFilter>> {
        Ok(match self {
            Self::Gpu(slot, _) => Box::new(GpuFilter::new(&slot.open()?, n_pixels, ledger)?),
            Self::Cpu => Box::new(CpuFilter::new(n_pixels, ledger)?),
        })
    }

    /// LPIPS uses `preferred` if that can run it, and else an adapter's baseline or the fastest native kernel.
    pub fn lpips_kernel(&self, preferred: Option<Kernel>) -> Kernel {
        let (offered, usual) = match self {
            Self::Cpu => (Vec::from_iter(cpu::float_kernels()), cpu::widest_vectors()),
            _ => (GpuConvolver::KERNELS.into(), self.baseline()),
        };
        preferred.filter(|kernel| offered.contains(kernel)).unwrap_or(usual)
    }

    /// What LPIPS needs for frames of up to this size, or `None` if there is no network.
    fn lpips_strips(&self, networks: &Networks, [width, height]: [u32; 2], caps: SizeCaps) -> Option<Workload> {
        // Columns beyond the frame's width make the strip's bands of rows taller, which keeps more threads busy.
        let (demand, n_bands) = match self {
            _ if networks.is_empty() => return None,
            Self::Gpu(..) => {
                (GpuConvolver::demand(networks), if self.info().kind == DeviceKind::Software { 2 } else { 8 })
            }
            Self::Cpu => (CpuConvolver::demand(networks), (rayon::current_num_threads() as u32 / 4).clamp(1, 8)),
        };
        let (step, n_bands) = (STRIP_STEP as u32, n_bands.min(height.div_ceil(BAND_ROWS as u32)));
        Some(Workload {
            demand,
            max_items: width.next_multiple_of(step).saturating_mul(n_bands),
            requested: caps.max_tile,
        })
    }

    /// An adapter's kernel must first give the native back end's answers.
    pub fn convolver(
        &self,
        networks: &Networks,
        kernel: Kernel,
        capacity: Capacity,
        ledger: &Ledger,
    ) -> Result<Box<dyn Convolver>> {
        let Self::Gpu(slot, _) = self else {
            return Ok(Box::new(CpuConvolver::new(networks, kernel, capacity, ledger)?));
        };
        let mut convolver = GpuConvolver::new(&slot.open()?, networks, kernel, capacity, ledger)?;
        let small = Capacity::new(networks, capacity.n_columns.min(2 * STRIP_STEP));
        let mut native = CpuConvolver::new(networks, cpu::widest_vectors(), small, &Ledger::new(u64::MAX))?;
        lpips::check_known_answers((&mut convolver, kernel), &mut native, networks, small)?;
        Ok(Box::new(convolver))
    }
}
