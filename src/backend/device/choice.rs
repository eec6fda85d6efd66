//! Finds the adapters that the user's choice of device stands for.

use std::path::Path;
use std::str::FromStr;

use wgpu::DeviceType;

use super::Device;
use super::visible::{self, Listing};
use crate::error::{Error, Result, Setting};
use crate::logging;

const INSTALL_SOFTWARE: &str = "install Mesa's software Vulkan (Debian and Ubuntu: \
    `apt install mesa-vulkan-drivers`; Fedora: `dnf install mesa-vulkan-drivers`; Arch: `pacman -S vulkan-swrast`), \
    or use `device=cpu`, which needs no driver";
const INSTALL_GPU: &str = "install the GPU's Vulkan driver (NVIDIA's own, or `mesa-vulkan-drivers` for AMD and Intel) \
    and the loader (`libvulkan1`), or use `verbose` to see the drivers' own messages, or use `device=cpu`, which needs no driver";
const EXPOSE_NVIDIA: &str = "start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics and install \
    `libvulkan1` and `libegl1` in it, or outside a container install the driver's graphics part, \
    or use `verbose` to see the drivers' own messages";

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
    /// A device that does not exist is an error. One that cannot be opened fails when it is first used.
    pub fn open_all(&self) -> Result<Vec<Device>> {
        let needs_adapters = self.0.iter().any(|wanted| *wanted != WantedDevice::Cpu);
        let listing = if needs_adapters { visible::adapters() } else { Listing::default() };
        Ok(self.0.iter().map(|wanted| wanted.among(&listing)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Gives one device, for work that cannot be divided.
    pub fn open_first(&self) -> Result<Device> {
        let mut found = self.open_all()?;
        if found.len() > 1 {
            log::warn!("this work cannot be divided among devices, so it runs on {} alone", found[0].info().name);
        }
        Ok(found.swap_remove(0))
    }
}

/// Says why no hardware GPU is listed, or why the machine's NVIDIA card is not, if more is known than that.
pub(crate) fn missing_gpu(listing: &Listing) -> Option<Error> {
    // NVIDIA's container runtime passes these in whichever capabilities it is asked for.
    let has_nvidia = ["/dev/nvidiactl", "/proc/driver/nvidia/gpus"].iter().any(|path| Path::new(path).exists());
    explain_missing_gpu(listing, has_nvidia)
}

fn explain_missing_gpu(listing: &Listing, has_nvidia: bool) -> Option<Error> {
    let is_integrated = |&gpu: &usize| listing.adapters[gpu].info.device_type != DeviceType::DiscreteGpu;
    let error = match listing.hidden_by {
        Some(variable) if listing.gpus.is_empty() => {
            Error::device(format!("{variable} hides every GPU"), "unset it, or use `device=cpu`")
        }
        _ if has_nvidia && !listing.has_nvidia_driver && listing.gpus.iter().all(is_integrated) => {
            Error::device("this machine has an NVIDIA GPU, but no Vulkan driver for it", EXPOSE_NVIDIA)
        }
        _ => return None,
    };
    Some(error.about([Setting::Device, Setting::Verbose]))
}

impl WantedDevice {
    fn among(&self, listing: &Listing) -> Result<Vec<Device>> {
        let (adapters, gpus) = (&listing.adapters, listing.gpus.iter().copied());
        let infos: Vec<_> = adapters.iter().map(|adapter| &adapter.info).collect();
        let first = |suits: &dyn Fn(usize) -> bool| Vec::from_iter((0..adapters.len()).find(|&index| suits(index)));
        let found = match self {
            Self::Auto | Self::Gpu => gpus.collect(),
            // The run would end by waiting for an integrated GPU's last view.
            Self::All => gpus.filter(|&gpu| infos[gpu].device_type == infos[listing.gpus[0]].device_type).collect(),
            Self::Software => first(&|index| adapters[index].is_software()),
            Self::Cpu => return Ok(vec![Device::Cpu]),
            Self::Index(wanted) => first(&|index| index == *wanted),
            Self::Name(part) => first(&|index| infos[index].name.to_lowercase().contains(part)),
        };
        let found: Vec<_> = found.into_iter().map(|index| Device::on(&adapters[index])).collect();
        if let (Self::Auto | Self::Gpu | Self::All, Some(first)) = (self, found.first())
            && let Some(reason) = missing_gpu(listing)
        {
            logging::warn(&reason.at(format_args!("the integrated GPU {} is used", first.info().name)));
        }
        let error = match self {
            Self::Auto | Self::Gpu if let [Device::Gpu(slot, _), others @ ..] = &found[..] => {
                let others = others.iter().cloned().chain((*self == Self::Auto).then_some(Device::Cpu));
                return Ok(vec![Device::Gpu(slot.clone(), others.collect())]);
            }
            _ if !found.is_empty() => return Ok(found),
            Self::Auto | Self::All => {
                match missing_gpu(listing) {
                    Some(reason) => logging::warn(&reason.at("the native cpu back end is used")),
                    None => log::info!("no hardware GPU was found, so the native cpu back end is used"),
                }
                return Ok(vec![Device::Cpu]);
            }
            Self::Gpu if let Some(reason) = missing_gpu(listing) => reason,
            Self::Gpu => Error::device("no hardware GPU adapter was found", INSTALL_GPU),
            Self::Software => Error::device("no software adapter was found", INSTALL_SOFTWARE),
            _ if adapters.is_empty() => {
                missing_gpu(listing).unwrap_or(Error::device("no adapter was found", INSTALL_GPU))
            }
            _ => {
                let names: Vec<_> = infos.iter().enumerate().map(|(i, info)| format!("{i} ({})", info.name)).collect();
                Error::device("no adapter matches `device`", format!("choose cpu or {}", names.join(" or ")))
            }
        };
        Err(error.about([Setting::Device, Setting::Verbose]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_for_a_missing_gpu_is_named() {
        let reason = |listing: Listing, has_nvidia| explain_missing_gpu(&listing, has_nvidia).map(|it| it.to_string());
        assert!(
            reason(Listing::default(), true).unwrap().contains("NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics")
        );
        let hidden = Listing { hidden_by: Some("HIP_VISIBLE_DEVICES"), ..Listing::default() };
        assert!(reason(hidden, true).unwrap().starts_with("HIP_VISIBLE_DEVICES hides every GPU"));
        assert_eq!(reason(Listing::default(), false), None);
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn on_adapter_an_integrated_gpu_is_a_fallback_and_takes_no_share() {
        use wgpu::DeviceType::{DiscreteGpu, IntegratedGpu};
        let played = [("a", DiscreteGpu), ("b", DiscreteGpu), ("c", IntegratedGpu)].map(|(name, device_type)| {
            let mut adapter = crate::testing::adapter();
            (adapter.info.name, adapter.info.device_type) = (name.into(), device_type);
            adapter
        });
        let listing = Listing { adapters: played.into(), gpus: vec![0, 1, 2], ..Listing::default() };
        let names = |wanted: WantedDevice| {
            let name = |device: Device| if matches!(device, Device::Cpu) { "+".into() } else { device.info().name };
            let in_turn = |device: &Device| String::from_iter(device.alternatives().into_iter().map(name));
            Vec::from_iter(wanted.among(&listing).unwrap().iter().map(in_turn))
        };
        assert_eq!(names(WantedDevice::All), ["a", "b"]);
        assert_eq!(names(WantedDevice::Auto), ["abc+"]);
        assert_eq!(names(WantedDevice::Gpu), ["abc"]);
        assert_eq!(names(WantedDevice::Index(1)), ["b"]);
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn on_adapter_an_integrated_gpu_beside_an_nvidia_card_without_a_driver_is_explained() {
        let is_explained = |device_type, has_nvidia, has_nvidia_driver| {
            let mut adapter = crate::testing::adapter();
            adapter.info.device_type = device_type;
            let listing = Listing { adapters: vec![adapter], gpus: vec![0], has_nvidia_driver, hidden_by: None };
            explain_missing_gpu(&listing, has_nvidia).is_some_and(|it| it.to_string().contains("no Vulkan driver"))
        };
        assert!(is_explained(DeviceType::IntegratedGpu, true, false));
        assert!(!is_explained(DeviceType::IntegratedGpu, false, false));
        assert!(!is_explained(DeviceType::IntegratedGpu, true, true));
        assert!(!is_explained(DeviceType::DiscreteGpu, true, false));
    }

    #[test]
    fn a_list_is_split_outside_brackets() {
        let name = WantedDevice::Name("llvmpipe (llvm 15, 256 bits)".into());
        let want = DeviceChoice(vec![WantedDevice::Index(1), name, WantedDevice::Cpu]);
        assert_eq!("1,llvmpipe (LLVM 15, 256 bits), CPU".parse(), Ok(want));
        assert!(["", "0,", ",cpu"].iter().all(|text| text.parse::<DeviceChoice>().is_err()));
    }
}
