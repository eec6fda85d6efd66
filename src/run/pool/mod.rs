//! The devices of a run. Each is a worker, and all take their work from one queue.

mod queue;
mod spec;

use std::sync::Arc;

use self::queue::in_parallel;
pub(super) use self::queue::joined;
pub(crate) use self::spec::{RenderSpec, TileSpec};
use super::Observer;
use crate::backend::Kernel;
use crate::backend::device::{Device, DeviceInfo, Recoverable, skip_failed_devices};
use crate::error::{Error, Result};
use crate::io::images::{Storage, StoredImage};
use crate::model::field::Field;
use crate::render::{Audit, PartialView, RenderedView, Sampling, Startup, Target};
use crate::report::{DeviceReport, MemoryReport, ViewReport};

pub(crate) struct Pool {
    /// At least one of these has not failed.
    pub workers: Vec<DeviceWorker>,
    /// The devices that could not start.
    left_out: Vec<DeviceReport>,
}

pub(crate) struct DeviceWorker {
    pub device: Recoverable<RenderSpec>,
    /// The device's name, numbered if an earlier one has the same.
    pub label: String,
    pub kernel: Kernel,
    pub startup: Startup,
    failure: Option<String>,
}

/// The alternatives of a device that failed to start, and then the one that started.
type Started = (Vec<(DeviceInfo, Error)>, Result<Recoverable<RenderSpec>>);

impl Pool {
    /// A device that cannot start is left out, unless none can.
    pub fn start(devices: &[Device], spec: &RenderSpec) -> Result<Self> {
        let start = |device: &Device| {
            let mut failures = Vec::new();
            let started = Recoverable::start(device, spec.clone(), &mut failures);
            (failures, started.map_err(|error| if devices.len() > 1 { error.at(device.info().name) } else { error }))
        };
        // The first device starts alone, so that similar ones find its occupancy grid and its kernel in the cache.
        Self::of([start(&devices[0])].into_iter().chain(in_parallel(&devices[1..], start)))
    }

    pub fn of(devices: impl IntoIterator<Item = Started>) -> Result<Self> {
        let (mut names, mut workers, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        let mut label = |info: &DeviceInfo| {
            names.push(info.name.clone());
            match names.iter().filter(|&name| *name == info.name).count() {
                1 => info.name.clone(),
                number => format!("{} #{number}", info.name),
            }
        };
        for (failures, started) in devices {
            for (info, error) in failures {
                let (label, failure) = (label(&info), Some(error.without_remedy()));
                left_out.push(DeviceReport { label, info, kernel: None, n_views: 0, memory: None, failure });
            }
            workers.push(started.and_then(|mut device| {
                let (kernel, startup) =
                    device.attempt(|(renderer, _)| Ok((renderer.kernel, renderer.startup.clone())))?;
                Ok(DeviceWorker {
                    label: label(&device.recovery.device.info()),
                    device,
                    kernel,
                    startup,
                    failure: None,
                })
            }));
        }
        Ok(Self { workers: skip_failed_devices(workers)?, left_out })
    }

    pub fn spec(&self) -> &RenderSpec {
        &self.workers[0].device.spec
    }

    /// Loads new weights for a hash grid of the same shape and settings.
    pub fn reload(&mut self, field: &Arc<Field>) -> Result<()> {
        self.workers.iter_mut().try_for_each(|DeviceWorker { device, .. }| {
            device.spec.field = field.clone();
            device.attempt(|(renderer, _)| renderer.reload(field))
        })
    }

    /// Lists the pool's devices, and then those of `earlier` that it does not have. Each counts its share of `views`.
    pub fn devices(&self, earlier: &[DeviceReport], views: &[ViewReport]) -> Vec<DeviceReport> {
        let own = self.workers.iter().map(|DeviceWorker { device, label, kernel, failure, .. }| DeviceReport {
            label: label.clone(),
            info: device.recovery.device.info(),
            kernel: Some(*kernel),
            n_views: 0,
            memory: Some(MemoryReport::of(&device.workspace, 0)),
            failure: failure.clone(),
        });
        let own = Vec::from_iter(own.chain(self.left_out.iter().cloned()));
        let is_gone = |device: &&DeviceReport| own.iter().all(|other| other.label != device.label);
        let counted = |device: &DeviceReport| {
            let n_views = views.iter().filter(|view| view.device.as_ref() == Some(&device.label)).count();
            DeviceReport { n_views, ..device.clone() }
        };
        own.iter().chain(earlier.iter().filter(is_gone)).map(counted).collect()
    }
}

impl DeviceWorker {
    /// Decides how a view is sampled, from at most `max_rays` of its rays.
    pub fn audit(&mut self, name: &str, target: &Target, max_rays: usize) -> Result<(Sampling, Option<Audit>)> {
        let (sampling, audit) = self.device.attempt(|(renderer, _)| renderer.audit_briefly(target, max_rays))?;
        if let Some(failure) = audit.and_then(|audit| audit.failure()) {
            log::warn!("{name}: {failure}, so it is rendered exactly");
        }
        Ok((sampling, audit))
    }

    /// Renders a whole view. If the device is lost, only the batches that were running are rendered again.
    pub fn render(
        &mut self,
        name: &str,
        target: &Target,
        storage: Storage<'_>,
        observer: &dyn Observer,
    ) -> Result<RenderedView<StoredImage>> {
        let mut frame = PartialView::new(target, self.audit(name, target, usize::MAX)?, storage)?;
        self.device.attempt(|(renderer, _)| {
            let (field, batches) = (renderer.field.clone(), frame.batches_left(renderer.n_rays_per_batch()));
            renderer.trace(target, batches, |pixels, sums| {
                frame.add(&field, pixels, sums).map(|()| observer.advance(pixels.len()))
            })
        })?;
        Ok(frame.view)
    }
}
