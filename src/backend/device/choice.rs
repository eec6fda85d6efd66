//! Finds the adapters that the user's choice of device stands for.

use std::str::FromStr;

use super::{Device, visible};
use crate::backend::gpu::Adapter;
use crate::error::{Error, Result, Setting};

const INSTALL_SOFTWARE: &str = "install Mesa's software Vulkan (Debian and Ubuntu: \
    `apt install mesa-vulkan-drivers`; Fedora: `dnf install mesa-vulkan-drivers`; Arch: `pacman -S vulkan-swrast`), \
    or use `device=cpu`, which needs no driver";
const INSTALL_GPU: &str = "install the GPU's Vulkan driver (NVIDIA's own, or `mesa-vulkan-drivers` for AMD and Intel) \
    and the loader (`libvulkan1`), or use `device=cpu`, which needs no driver";

/// One device or several. The list is never empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeviceChoice(Vec<WantedDevice>);

#[derive(Clone, Debug, PartialEq)]
enum WantedDevice {
    Auto,
    All,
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
        // Adapters' names have commas in brackets: `llvmpipe (LLVM 15.0.6, 256 bits)`.
        let mut depth = 0;
        let is_separator = |c: char| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth <= 0
        };
        let wanted = |word: &str| match word.trim() {
            "" => Err("choose auto, all, gpu, software, cpu, an adapter's index or name, or a list like 0,1".into()),
            "auto" => Ok(WantedDevice::Auto),
            "all" => Ok(WantedDevice::All),
            "gpu" => Ok(WantedDevice::Gpu),
            "software" => Ok(WantedDevice::Software),
            "cpu" => Ok(WantedDevice::Cpu),
            // A larger number is part of a name, like 4090.
            name if let Ok(index @ ..100) = name.parse() => Ok(WantedDevice::Index(index)),
            name => Ok(WantedDevice::Name(name.into())),
        };
        text.to_lowercase().split(is_separator).map(wanted).collect::<Result<_, _>>().map(Self)
    }
}

impl DeviceChoice {
    /// A device that fails to open is skipped, but one that does not exist is an error.
    pub fn open_all(&self) -> Result<Vec<Device>> {
        skip_failed_devices(self.find()?.iter().map(open).collect())
    }

    /// Opens one device, for work that cannot be divided.
    pub fn open_first(&self) -> Result<Device> {
        let found = self.find()?;
        let device = open(&found[0])?;
        if found.len() > 1 {
            log::warn!("this work cannot be divided among devices, so it runs on {} alone", device.info().name);
        }
        Ok(device)
    }

    /// In the result, which is never empty, `None` stands for `cpu`.
    fn find(&self) -> Result<Vec<Option<Adapter>>> {
        let needs_adapters = self.0.iter().any(|wanted| *wanted != WantedDevice::Cpu);
        let adapters = if needs_adapters { Adapter::all() } else { Vec::new() };
        Ok(self.0.iter().map(|wanted| wanted.among(&adapters)).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn open(adapter: &Option<Adapter>) -> Result<Device> {
    adapter.as_ref().map_or(Ok(Device::Cpu), Device::on)
}

/// Drops the results of devices that failed, with a warning. If all of them failed, the first error is returned.
pub(crate) fn skip_failed_devices<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let any_works = results.iter().any(Result::is_ok);
    let counts = |result: &Result<T>| match result {
        Err(error) if any_works && error.is_device_fault() => {
            log::warn!("a device is left out: {}", error.without_remedy());
            false
        }
        _ => true,
    };
    results.into_iter().filter(counts).collect()
}

impl WantedDevice {
    fn among(&self, adapters: &[Adapter]) -> Result<Vec<Option<Adapter>>> {
        let infos: Vec<_> = adapters.iter().map(|adapter| &adapter.info).collect();
        let gpus = || visible::gpus(&infos, std::env::var("CUDA_VISIBLE_DEVICES").ok().as_deref());
        let first = |suits: &dyn Fn(usize) -> bool| Vec::from_iter((0..adapters.len()).find(|&index| suits(index)));
        let found = match self {
            Self::Auto | Self::Gpu => gpus().into_iter().take(1).collect(),
            Self::All => gpus(),
            Self::Software => first(&|index| adapters[index].is_software()),
            Self::Cpu => Vec::new(),
            Self::Index(wanted) => first(&|index| index == *wanted),
            Self::Name(part) => first(&|index| infos[index].name.to_lowercase().contains(part)),
        };
        let found: Vec<_> = found.into_iter().map(|index| Some(adapters[index].clone())).collect();
        let error = match self {
            _ if !found.is_empty() => return Ok(found),
            Self::Cpu => return Ok(vec![None]),
            Self::Auto | Self::All => {
                log::info!("no hardware GPU was found, so the native cpu back end is used");
                return Ok(vec![None]);
            }
            Self::Gpu if adapters.iter().any(|adapter| !adapter.is_software()) => {
                Error::device("CUDA_VISIBLE_DEVICES hides every GPU", "unset it, or give `device` an adapter's index")
            }
            Self::Gpu => Error::device("no hardware GPU adapter was found", INSTALL_GPU),
            Self::Software => Error::device("no software adapter was found", INSTALL_SOFTWARE),
            _ if adapters.is_empty() => Error::device("no adapter was found", INSTALL_GPU),
            _ => {
                let names: Vec<_> = infos.iter().enumerate().map(|(i, info)| format!("{i} ({})", info.name)).collect();
                Error::device("no adapter matches `device`", format!("choose cpu or {}", names.join(" or ")))
            }
        };
        Err(error.about([Setting::Device]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_split_outside_brackets() {
        let name = WantedDevice::Name("llvmpipe (llvm 15, 256 bits)".into());
        let want = DeviceChoice(vec![WantedDevice::Index(1), name, WantedDevice::Cpu]);
        assert_eq!("1,llvmpipe (LLVM 15, 256 bits), CPU".parse(), Ok(want));
        assert!(["", "0,", ",cpu"].iter().all(|text| text.parse::<DeviceChoice>().is_err()));
    }
}
