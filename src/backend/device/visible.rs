//! Lists the hardware GPUs that this process may use, each only once.

use wgpu::AdapterInfo;

const NVIDIA: u32 = 0x10de;

/// Returns indices into `infos`, best first. `cuda` is `CUDA_VISIBLE_DEVICES`, which schedulers and launchers set to
/// assign GPUs, and which graphics drivers ignore.
pub(super) fn gpus(infos: &[&AdapterInfo], cuda: Option<&str>) -> Vec<usize> {
    let is_gpu = |&index: &usize| infos[index].device_type != wgpu::DeviceType::Cpu && !is_seen_twice(index, infos);
    let all: Vec<usize> = (0..infos.len()).filter(is_gpu).collect();
    let mut cards: Vec<usize> = all.iter().copied().filter(|&index| infos[index].vendor == NVIDIA).collect();
    let Some(cuda) = cuda.filter(|_| !cards.is_empty()) else { return all };
    if cuda.contains("GPU-") || cuda.contains("MIG-") {
        if cards.len() > 1 {
            log::warn!("CUDA_VISIBLE_DEVICES holds UUIDs, which are ignored; choose the device by its index");
        }
        return all;
    }
    // nvidia-smi and Slurm number GPUs in this order. As in CUDA, the list ends at its first invalid entry.
    cards.sort_by_key(|&index| &infos[index].device_pci_bus_id);
    let mut given: Vec<usize> =
        cuda.split(',').map_while(|it| cards.get(it.trim().parse::<usize>().ok()?).copied()).collect();
    // Other GPUs, such as an integrated one, are no match for those cards, and are used only if none was given.
    if given.is_empty() {
        given = all.into_iter().filter(|index| !cards.contains(index)).collect();
    }
    given
}

/// Whether another adapter stands for the same GPU.
///
/// No identifier is valid across APIs: DX12 gives identical cards the same bus address, and Metal gives none. So each
/// model of GPU is used through only one API and driver: the first that sees the most cards of that model.
fn is_seen_twice(index: usize, infos: &[&AdapterInfo]) -> bool {
    let own = infos[index];
    // A driver that is registered twice lists each of its GPUs twice.
    let is_repeat = |index: usize| {
        let (info, address) = (infos[index], &infos[index].device_pci_bus_id);
        info.backend == wgpu::Backend::Vulkan && !address.is_empty() && infos[..index].contains(&info)
    };
    let is_model = |info: &AdapterInfo| (info.vendor, info.device) == (own.vendor, own.device);
    let routes = (0..infos.len()).filter(|&other| is_model(infos[other]) && !is_repeat(other));
    let routes: Vec<_> = routes.map(|other| (infos[other].backend, &infos[other].driver)).collect();
    let best = routes.iter().rev().max_by_key(|&route| routes.iter().filter(|&other| other == route).count());
    is_repeat(index) || best != Some(&(own.backend, &own.driver))
}

#[cfg(test)]
mod tests {
    use wgpu::Backend::{Dx12, Metal, Vulkan};

    use super::*;

    type Seen<'a> = (u32, wgpu::Backend, &'a str, &'a str);

    /// Models below 100 are NVIDIA's.
    fn given(adapters: &[Seen<'_>], cuda: Option<&str>) -> Vec<usize> {
        let info = |&(device, backend, driver, address): &Seen<'_>| AdapterInfo {
            vendor: if device < 100 { NVIDIA } else { 0 },
            device,
            driver: driver.into(),
            device_pci_bus_id: address.into(),
            ..AdapterInfo::new(wgpu::DeviceType::DiscreteGpu, backend)
        };
        let infos: Vec<_> = adapters.iter().map(info).collect();
        gpus(&infos.iter().collect::<Vec<_>>(), cuda)
    }

    #[test]
    fn a_gpu_counts_once_however_it_is_seen() {
        let counted = |adapters: &[Seen<'_>]| given(adapters, None);
        let [first, second, by_dx12] = [(7, Vulkan, "nv", "01"), (7, Vulkan, "nv", "02"), (7, Dx12, "32.0", "01")];
        assert_eq!(counted(&[first, second, by_dx12, by_dx12]), [0, 1]);
        assert_eq!(counted(&[first, second, first, second]), [0, 1]);
        assert_eq!(counted(&[first, first, by_dx12, by_dx12]), [2, 3]);
        assert_eq!(counted(&[first, by_dx12, (8, Dx12, "31.0", "00")]), [0, 2]);
        assert_eq!(counted(&[(9, Vulkan, "radv", "03"), (9, Vulkan, "amdvlk", "03")]), [0]);
        assert_eq!(counted(&[(0, Metal, "", ""); 2]), [0, 1]);
    }

    #[test]
    fn cudas_list_counts_nvidias_cards_by_address() {
        let adapters =
            [(7, Vulkan, "nv", "0a"), (7, Vulkan, "nv", "03"), (7, Vulkan, "nv", "c1"), (100, Vulkan, "", "00")];
        for (cuda, want) in
            [("0", &[1][..]), ("2, 1", &[2, 0]), ("1,5,0", &[0]), ("", &[3]), ("-1", &[3]), ("GPU-3f", &[0, 1, 2, 3])]
        {
            assert_eq!(given(&adapters, Some(cuda)), want, "{cuda}");
        }
        assert_eq!(given(&adapters[3..], Some("1")), [0]);
    }
}
