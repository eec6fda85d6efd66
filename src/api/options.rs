//! Where and how the work runs.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::backend::device::{DeviceChoice, SizeCaps};
use crate::error::{Error, Result, Setting};
use crate::interrupt::Interrupt;
use crate::io::import::LpipsRequest;
use crate::metrics::Scoring;
use crate::render::{RenderOptions, Sampling};

/// Where and how a [`Renderer`](crate::Renderer) or [`Metrics`](crate::Metrics) runs.
///
/// The values and defaults are the command line's. A wrong value is reported when the options are used.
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
    lpips: Option<String>,
    lpips_weights: Vec<PathBuf>,
    exact: bool,
    fast: bool,
    interrupt: Arc<AtomicBool>,
}

impl Options {
    /// Chooses `auto`, `gpu`, `software`, `cpu`, or an adapter by its index or name. With a list such as `0,1`, or with
    /// `all`, a dataset's views are divided among the devices.
    pub fn device(self, device: impl Into<String>) -> Self {
        Self { device: Some(device.into()), ..self }
    }

    /// Limits the memory used on each device: `64MiB`, `500MB`, or a share of the free memory. The default is `50%`.
    pub fn memory(self, size: impl Into<String>) -> Self {
        Self { memory: Some(size.into()), ..self }
    }

    /// Chooses how scores are computed, and the default background: `mipnerf`, `nerfbaselines`, `nerfstudio`,
    /// `instant-ngp`, `instant-ngp-srgb`, `3dgs`, `jnerf` or `skimage`.
    pub fn protocol(self, name: impl Into<String>) -> Self {
        Self { protocol: Some(name.into()), ..self }
    }

    /// Adds LPIPS: `alex`, `vgg`, both as `alex,vgg`, or `none`. By default the protocols `nerfstudio` and `3dgs` have
    /// their programs' network, if its weights are found.
    pub fn lpips(self, networks: impl Into<String>) -> Self {
        Self { lpips: Some(networks.into()), ..self }
    }

    /// Adds a file that holds a backbone or linear layers for LPIPS. By default a backbone comes from a nerfstudio
    /// checkpoint that is scored, or else from the caches of torchvision and Hugging Face.
    pub fn lpips_weights(mut self, file: impl Into<PathBuf>) -> Self {
        self.lpips_weights.push(file.into());
        self
    }

    /// Whether to evaluate every sample that the model's original code would. By default a ray ends once it is opaque.
    pub fn exact(self, exact: bool) -> Self {
        Self { exact, ..self }
    }

    /// Whether to skip the space that probes find empty, and to merge close samples. This is for previews: it is many
    /// times faster, but it can lose floaters. It cannot be set together with [`exact`](Self::exact).
    pub fn fast(self, fast: bool) -> Self {
        Self { fast, ..self }
    }

    /// Chooses the network's narrowest precision: `auto`, `f32`, `f16`, `i16` or `i8`. It changes pixels only together
    /// with [`fast`](Self::fast) or [`exact`](Self::exact).
    pub fn precision(self, name: impl Into<String>) -> Self {
        Self { precision: Some(name.into()), ..self }
    }

    /// While `flag` is set, calls end early, with [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted).
    pub fn interrupt(self, flag: Arc<AtomicBool>) -> Self {
        Self { interrupt: flag, ..self }
    }

    pub(super) fn devices(&self) -> Result<DeviceChoice> {
        let refuse = |remedy| Error::usage("`device` has an empty name in it", remedy).about([Setting::Device]);
        self.device.as_deref().unwrap_or("auto").parse().map_err(refuse)
    }

    pub(super) fn scoring(&self) -> Result<Scoring> {
        self.protocol.as_deref().map_or(Ok(Scoring::default()), |name| parse_name(Setting::Protocol, name))
    }

    pub(super) fn lpips_request(&self) -> Result<LpipsRequest> {
        let refuse = |remedy| Error::usage("`lpips` names no network", remedy).about([Setting::Lpips]);
        let chosen = self.lpips.as_deref().map(str::parse).transpose().map_err(refuse)?;
        Ok(LpipsRequest { chosen, files: self.lpips_weights.clone() })
    }

    pub(super) fn for_rendering(&self) -> Result<RenderOptions> {
        if self.exact && self.fast {
            let error = Error::usage("`exact` and `fast` are both set", "choose one of them, or neither");
            return Err(error.about([Setting::Exact, Setting::Fast]));
        }
        let refuse = |remedy| Error::usage("`memory` is not a size", remedy).about([Setting::Memory]);
        let memory = self.memory.as_deref().map(str::parse).transpose().map_err(refuse)?;
        Ok(RenderOptions {
            caps: SizeCaps { memory, ..SizeCaps::default() },
            precision: parse_name(Setting::Precision, self.precision.as_deref().unwrap_or("auto"))?,
            interrupt: Interrupt { flag: self.interrupt.clone(), remedy: "clear the flag, and call again" },
            ..RenderOptions::new(Sampling::of_flags(self.exact, self.fast))
        })
    }
}

/// Finds the variant that is named `text`, in any letter case.
pub(super) fn parse_name<T: strum::VariantArray + ToString + Copy>(setting: Setting, text: &str) -> Result<T> {
    let found = T::VARIANTS.iter().copied().find(|variant| variant.to_string().eq_ignore_ascii_case(text));
    let names = T::VARIANTS.iter().map(T::to_string).collect::<Vec<_>>().join(" or ");
    found.ok_or_else(|| {
        Error::usage(format!("`{setting}` cannot be {text:?}"), format!("choose {names}")).about([setting])
    })
}
