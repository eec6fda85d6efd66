//! Where and how the work runs.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::backend::device::DeviceChoice;
use crate::error::{Error, Result, Setting};
use crate::interrupt::Interrupt;
use crate::io::import::LpipsRequest;
use crate::metrics::Scoring;
use crate::render::{RenderOptions, Sampling};

pub(crate) const DEFAULT_DEVICE: &str = "auto";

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
    device: Option<DeviceChoice>,
    scoring: Scoring,
    lpips: LpipsRequest,
    render: RenderOptions,
    exact: bool,
    fast: bool,
    /// There is one error for each setting whose last value could not be parsed.
    errors: Vec<Error>,
}

impl Options {
    /// Chooses `auto`, `gpu`, `software`, `cpu`, or an adapter by its index or name. With a list such as `0,1`, or with
    /// `all`, a dataset's views are divided among the devices.
    pub fn device(self, device: impl Into<String>) -> Self {
        self.set(Setting::Device, parse(device, "`device` has an empty name in it"), |it| &mut it.device)
    }

    /// Limits the memory used on each device: `64MiB`, `500MB`, or a share of the free memory. The default is `50%`.
    pub fn memory(self, size: impl Into<String>) -> Self {
        self.set(Setting::Memory, parse(size, "`memory` is not a size"), |it| &mut it.render.caps.memory)
    }

    /// Chooses how scores are computed, and the default background: `mipnerf`, `nerfbaselines`, `nerfstudio`,
    /// `instant-ngp`, `instant-ngp-srgb`, `3dgs`, `jnerf` or `skimage`.
    pub fn protocol(self, name: impl Into<String>) -> Self {
        self.set(Setting::Protocol, parse_name(Setting::Protocol, &name.into()), |it| &mut it.scoring)
    }

    /// Adds LPIPS: `alex`, `vgg`, both as `alex,vgg`, or `none`. By default the protocols `nerfstudio` and `3dgs` have
    /// their programs' network, if its weights are found.
    pub fn lpips(self, networks: impl Into<String>) -> Self {
        self.set(Setting::Lpips, parse(networks, "`lpips` names no network"), |it| &mut it.lpips.chosen)
    }

    /// Adds a file that holds a backbone or linear layers for LPIPS. By default a backbone comes from a nerfstudio
    /// checkpoint that is scored, or else from the caches of torchvision and Hugging Face.
    pub fn lpips_weights(mut self, file: impl Into<PathBuf>) -> Self {
        self.lpips.files.push(file.into());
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
        self.set(Setting::Precision, parse_name(Setting::Precision, &name.into()), |it| &mut it.render.precision)
    }

    /// While `flag` is set, calls end early, with [`ErrorKind::Interrupted`](crate::ErrorKind::Interrupted).
    pub fn interrupt(self, flag: Arc<AtomicBool>) -> Self {
        let interrupt = Interrupt { flag, remedy: "clear the flag, and call again" };
        Self { render: RenderOptions { interrupt, ..self.render }, ..self }
    }

    fn set<T>(mut self, setting: Setting, value: Result<T>, field: fn(&mut Self) -> &mut T) -> Self {
        self.errors.retain(|error| !error.is_about(setting));
        match value {
            Ok(value) => *field(&mut self) = value,
            Err(error) => self.errors.push(error.about([setting])),
        }
        self
    }

    fn checked(&self) -> Result<&Self> {
        if self.exact && self.fast {
            let error = Error::usage("`exact` and `fast` are both set", "choose one of them, or neither");
            return Err(error.about([Setting::Exact, Setting::Fast]));
        }
        self.errors.first().cloned().map_or(Ok(self), Err)
    }

    pub(super) fn devices(&self) -> Result<DeviceChoice> {
        Ok(self.checked()?.device.clone().unwrap_or_else(|| DEFAULT_DEVICE.parse().expect("the default is valid")))
    }

    pub(super) fn scoring(&self) -> Result<Scoring> {
        Ok(self.checked()?.scoring)
    }

    pub(super) fn lpips_request(&self) -> Result<LpipsRequest> {
        Ok(self.checked()?.lpips.clone())
    }

    pub(super) fn for_rendering(&self) -> Result<RenderOptions> {
        Ok(RenderOptions { sampling: Sampling::of_flags(self.exact, self.fast), ..self.checked()?.render.clone() })
    }
}

/// Uses the parser of the command line's flag, whose error is the remedy.
fn parse<T: FromStr<Err: Display>>(text: impl Into<String>, cause: &str) -> Result<Option<T>> {
    text.into().parse().map(Some).map_err(|remedy| Error::usage(cause, remedy))
}

/// Finds the variant that is named `text`, in any letter case.
pub(super) fn parse_name<T: strum::VariantArray + ToString + Copy>(setting: Setting, text: &str) -> Result<T> {
    let found = T::VARIANTS.iter().copied().find(|variant| variant.to_string().eq_ignore_ascii_case(text));
    let names = T::VARIANTS.iter().map(T::to_string).collect::<Vec<_>>().join(" or ");
    found.ok_or_else(|| {
        Error::usage(format!("`{setting}` cannot be {text:?}"), format!("choose {names}")).about([setting])
    })
}
