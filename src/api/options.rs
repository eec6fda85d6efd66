//! Where and how the work runs.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::backend::device::{DeviceChoice, SizeCaps};
use crate::error::{Error, Result};
use crate::interrupt::Interrupt;
use crate::metrics::Scoring;
use crate::render::{RenderOptions, Sampling};

/// Where and how a [`Renderer`](crate::Renderer) or [`Metrics`](crate::Metrics) runs.
///
/// The defaults and the words are those of the command line's flags. A wrong word is reported when the options
/// are used.
///
/// ```
/// let options = raybatch::Options::default().device("cpu").memory("1KiB");
/// let error = raybatch::Metrics::new(&options).unwrap_err();
/// assert_eq!(error.kind(), raybatch::ErrorKind::Budget);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    device: Option<String>,
    memory: Option<String>,
    protocol: Option<String>,
    precision: Option<String>,
    exact: bool,
    interrupt: Arc<AtomicBool>,
}

impl Options {
    /// `auto`, `gpu`, `software`, `cpu`, or an adapter's index or name. A list such as `0,1`, or `all`, shares a
    /// dataset's views.
    pub fn device(self, device: impl Into<String>) -> Self {
        Self { device: Some(device.into()), ..self }
    }

    /// The cap on everything held on each device: `64MiB`, `500MB`, or a share of what is free, by default `50%`.
    pub fn memory(self, size: impl Into<String>) -> Self {
        Self { memory: Some(size.into()), ..self }
    }

    /// Whose scores a renderer gives: `mipnerf`, `nerfbaselines`, `jnerf` or `skimage`. It sets the default background.
    pub fn protocol(self, name: impl Into<String>) -> Self {
        Self { protocol: Some(name.into()), ..self }
    }

    /// Whether to evaluate every sample that the model's own code would. The default is fast sampling.
    pub fn exact(self, exact: bool) -> Self {
        Self { exact, ..self }
    }

    /// Of the network: `auto`, `f32` or `f16`.
    pub fn precision(self, name: impl Into<String>) -> Self {
        Self { precision: Some(name.into()), ..self }
    }

    /// While `flag` is set, calls end early, with [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted).
    pub fn interrupt(self, flag: Arc<AtomicBool>) -> Self {
        Self { interrupt: flag, ..self }
    }

    pub(super) fn devices(&self) -> Result<DeviceChoice> {
        self.device.as_deref().unwrap_or("auto").parse().map_err(|remedy| Error::usage("no device is named", remedy))
    }

    pub(super) fn scoring(&self) -> Result<Scoring> {
        self.protocol.as_deref().map_or(Ok(Scoring::default()), |name| super::word("protocol", name))
    }

    pub(super) fn for_rendering(&self) -> Result<RenderOptions> {
        let memory = self.memory.as_deref().map(str::parse).transpose();
        Ok(RenderOptions {
            caps: SizeCaps {
                memory: memory.map_err(|why| Error::usage("the memory is wrong", why))?,
                ..SizeCaps::default()
            },
            precision: super::word("precision", self.precision.as_deref().unwrap_or("auto"))?,
            interrupt: Interrupt { flag: self.interrupt.clone(), remedy: "clear the flag, and call again" },
            ..RenderOptions::new(if self.exact { Sampling::Exact } else { Sampling::Fast })
        })
    }
}
