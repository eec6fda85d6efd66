//! What `--device` says, and which adapters that means.

use std::str::FromStr;

use super::Device;
use crate::error::{Error, Result};
use crate::gpu::Adapter;

const INSTALL_SOFTWARE: &str = "install Mesa's software Vulkan (Debian and Ubuntu: `apt install mesa-vulkan-drivers`; \
    Fedora: `dnf install mesa-vulkan-drivers`; Arch: `pacman -S vulkan-swrast`), or pass --device cpu, which needs no driver";
const INSTALL_GPU: &str = "install the GPU's Vulkan driver (NVIDIA's own, or `mesa-vulkan-drivers` for AMD and Intel) and \
    the loader (`libvulkan1`), or pass --device cpu, which needs no driver";

/// One device or several. Never empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeviceChoice(Vec<Wanted>);

#[derive(Clone, Debug, PartialEq)]
enum Wanted {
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
            "auto" => Ok(Wanted::Auto),
            "all" => Ok(Wanted::All),
            "gpu" => Ok(Wanted::Gpu),
            "software" => Ok(Wanted::Software),
            "cpu" => Ok(Wanted::Cpu),
            name => Ok(name.parse().map_or_else(|_| Wanted::Name(name.to_owned()), Wanted::Index)),
        };
        text.to_lowercase().split(is_separator).map(wanted).collect::<Result<_, _>>().map(Self)
    }
}

impl DeviceChoice {
    /// Each device that opens. One that does not exist is an error.
    pub fn open_all(&self) -> Result<Vec<Device>> {
        survivors(self.find()?.iter().map(open).collect())
    }

    /// For work that cannot be shared.
    pub fn open_first(&self) -> Result<Device> {
        let found = self.find()?;
        let device = open(&found[0])?;
        if found.len() > 1 {
            log::warn!("only views are shared between devices, so this runs on {} alone", device.info().name);
        }
        Ok(device)
    }

    /// `None` stands for `cpu`. Never empty.
    fn find(&self) -> Result<Vec<Option<Adapter>>> {
        let needs_adapters = self.0.iter().any(|wanted| *wanted != Wanted::Cpu);
        let adapters = if needs_adapters { Adapter::all() } else { Vec::new() };
        Ok(self.0.iter().map(|wanted| wanted.among(&adapters)).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn open(adapter: &Option<Adapter>) -> Result<Device> {
    adapter.as_ref().map_or(Ok(Device::Cpu), Device::on)
}

/// What each device gave, leaving out with a warning those that failed. That is an error only if all did.
pub(crate) fn survivors<T>(results: Vec<Result<T>>) -> Result<Vec<T>> {
    let any_works = results.iter().any(Result::is_ok);
    let counts = |result: &Result<T>| match result {
        Err(error) if any_works && error.is_of_device() => {
            log::warn!("a device is left out: {error}");
            false
        }
        _ => true,
    };
    results.into_iter().filter(counts).collect()
}

impl Wanted {
    fn among(&self, adapters: &[Adapter]) -> Result<Vec<Option<Adapter>>> {
        let infos: Vec<_> = adapters.iter().map(|adapter| &adapter.info).collect();
        let suits = |(index, adapter): &(usize, &Adapter)| match self {
            Self::Auto | Self::Gpu => !adapter.is_software(),
            Self::All => !adapter.is_software() && !is_seen_twice(*index, &infos),
            Self::Software => adapter.is_software(),
            Self::Cpu => false,
            Self::Index(wanted) => index == wanted,
            Self::Name(part) => adapter.info.name.to_lowercase().contains(part),
        };
        let found = adapters.iter().enumerate().filter(suits).take(if *self == Self::All { usize::MAX } else { 1 });
        let found: Vec<_> = found.map(|(_, adapter)| Some(adapter.clone())).collect();
        match self {
            _ if !found.is_empty() => Ok(found),
            Self::Cpu => Ok(vec![None]),
            Self::Auto | Self::All => {
                log::info!("no hardware GPU was found, so the native cpu back end is used");
                Ok(vec![None])
            }
            Self::Gpu => Err(Error::device("no hardware GPU adapter was found", INSTALL_GPU)),
            Self::Software => Err(Error::device("no software adapter was found", INSTALL_SOFTWARE)),
            _ if adapters.is_empty() => Err(Error::device("no adapter was found", INSTALL_GPU)),
            _ => {
                let names: Vec<_> = infos.iter().enumerate().map(|(i, info)| format!("{i} ({})", info.name)).collect();
                Err(Error::device("no adapter matches --device", format!("choose cpu or {}", names.join(" or "))))
            }
        }
    }
}

/// Whether another adapter stands for the same GPU.
///
/// No identifier holds across APIs: DX12 gives identical cards one bus address, and Metal none. So each model of
/// GPU is taken through one API and driver, the first that sees the most of them.
fn is_seen_twice(index: usize, infos: &[&wgpu::AdapterInfo]) -> bool {
    let own = infos[index];
    // A driver that is registered twice lists each of its GPUs twice.
    let is_repeat = |index: usize| {
        let (info, address) = (infos[index], &infos[index].device_pci_bus_id);
        info.backend == wgpu::Backend::Vulkan && !address.is_empty() && infos[..index].contains(&info)
    };
    let is_model = |info: &wgpu::AdapterInfo| (info.vendor, info.device) == (own.vendor, own.device);
    let routes = (0..infos.len()).filter(|&other| is_model(infos[other]) && !is_repeat(other));
    let routes: Vec<_> = routes.map(|other| (infos[other].backend, &infos[other].driver)).collect();
    let best = routes.iter().rev().max_by_key(|&route| routes.iter().filter(|&other| other == route).count());
    is_repeat(index) || best != Some(&(own.backend, &own.driver))
}

#[cfg(test)]
mod tests {
    use wgpu::Backend::{Dx12, Metal, Vulkan};

    use super::*;

    #[test]
    fn a_list_is_split_outside_brackets() {
        let name = Wanted::Name("llvmpipe (llvm 15, 256 bits)".into());
        let want = DeviceChoice(vec![Wanted::Index(1), name, Wanted::Cpu]);
        assert_eq!("1,llvmpipe (LLVM 15, 256 bits), CPU".parse(), Ok(want));
        assert!(["", "0,", ",cpu"].iter().all(|text| text.parse::<DeviceChoice>().is_err()));
    }

    #[test]
    fn a_gpu_counts_once_however_it_is_seen() {
        let counted = |adapters: &[(u32, wgpu::Backend, &str, &str)]| {
            let info = |&(device, backend, driver, address): &(u32, _, &str, &str)| wgpu::AdapterInfo {
                device,
                driver: driver.into(),
                device_pci_bus_id: address.into(),
                ..wgpu::AdapterInfo::new(wgpu::DeviceType::DiscreteGpu, backend)
            };
            let infos: Vec<_> = adapters.iter().map(info).collect();
            (0..infos.len())
                .filter(|&index| !is_seen_twice(index, &infos.iter().collect::<Vec<_>>()))
                .collect::<Vec<_>>()
        };
        let [first, second, by_dx12] = [(7, Vulkan, "nv", "01"), (7, Vulkan, "nv", "02"), (7, Dx12, "32.0", "01")];
        assert_eq!(counted(&[first, second, by_dx12, by_dx12]), [0, 1]);
        assert_eq!(counted(&[first, second, first, second]), [0, 1]);
        assert_eq!(counted(&[first, first, by_dx12, by_dx12]), [2, 3]);
        assert_eq!(counted(&[first, by_dx12, (8, Dx12, "31.0", "00")]), [0, 2]);
        assert_eq!(counted(&[(9, Vulkan, "radv", "03"), (9, Vulkan, "amdvlk", "03")]), [0]);
        assert_eq!(counted(&[(0, Metal, "", ""); 2]), [0, 1]);
    }
}
