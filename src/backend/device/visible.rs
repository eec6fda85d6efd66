//! Lists the adapters that this process may use.
//!
//! Schedulers and launchers assign GPUs through the variables of CUDA and ROCm, which graphics drivers ignore.

use wgpu::{AdapterInfo, DeviceType};

use crate::backend::gpu::Adapter;

const NVIDIA: u32 = 0x10de;
const AMD: u32 = 0x1002;
const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const HIP: &str = "HIP_VISIBLE_DEVICES";

#[derive(Default)]
pub(crate) struct Listing {
    /// An index in the user's choice of device refers to this list. The cards that were assigned come first.
    pub adapters: Vec<Adapter>,
    /// The indices of the hardware GPUs to use, best first, and each card only once.
    pub gpus: Vec<usize>,
    /// A variable that hides a card.
    pub hidden_by: Option<&'static str>,
    /// Whether any NVIDIA card has an adapter, even a hidden one.
    pub has_nvidia_driver: bool,
}

pub(crate) fn adapters() -> Listing {
    let all = Adapter::all();
    let infos: Vec<_> = all.iter().map(|adapter| &adapter.info).collect();
    let (order, gpus, hidden_by) = arrange(&infos, &|index| identifier(&all[index]), &|name| std::env::var(name).ok());
    let has_nvidia_driver = infos.iter().any(|info| info.vendor == NVIDIA);
    Listing {
        adapters: order.into_iter().map(|index| all[index].clone()).collect(),
        gpus,
        hidden_by,
        has_nvidia_driver,
    }
}

/// The hexadecimal digits that follow `GPU-` when a variable names this card.
fn identifier(adapter: &Adapter) -> Option<String> {
    if adapter.info.vendor == AMD {
        let path = format!("/sys/bus/pci/devices/{}/unique_id", adapter.info.device_pci_bus_id);
        return std::fs::read_to_string(path).ok().map(|id| id.trim().to_owned());
    }
    Some(adapter.uuid()?.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Returns the visible adapters as indices into `infos`, then `gpus` and `hidden_by` of a [`Listing`].
fn arrange(
    infos: &[&AdapterInfo],
    identifier: &dyn Fn(usize) -> Option<String>,
    variable: &dyn Fn(&str) -> Option<String>,
) -> (Vec<usize>, Vec<usize>, Option<&'static str>) {
    let is_gpu = |index: usize| infos[index].device_type != DeviceType::Cpu && !is_seen_twice(index, infos);
    let has_nvidia = infos.iter().any(|info| info.vendor == NVIDIA);
    // HIP counts among the cards that ROCr leaves, and also reads CUDA's variable.
    let hip = if variable(HIP).is_none() && !has_nvidia { CUDA } else { HIP };
    let (mut order, mut governed, mut hidden_by) = (Vec::new(), Vec::new(), None);
    for (vendor, names) in [(NVIDIA, &[CUDA][..]), (AMD, &[ROCR, hip])] {
        let mut cards =
            Vec::from_iter((0..infos.len()).filter(|&index| is_gpu(index) && infos[index].vendor == vendor));
        // nvidia-smi, rocm-smi and Slurm number the cards in this order.
        cards.sort_by_key(|&index| &infos[index].device_pci_bus_id);
        for (name, list) in names.iter().filter_map(|&name| Some((name, variable(name)?))) {
            let are_alike = cards.iter().all(|&index| infos[index].device == infos[cards[0]].device);
            let is_by_address = variable("CUDA_DEVICE_ORDER").is_some_and(|order| order == "PCI_BUS_ID");
            if vendor == NVIDIA && !are_alike && !is_by_address && list.starts_with(|c: char| c.is_ascii_digit()) {
                log::warn!("{CUDA} is read in nvidia-smi's order; set CUDA_DEVICE_ORDER=PCI_BUS_ID to make CUDA agree");
            }
            let given = assigned(&cards, &list, identifier);
            hidden_by = hidden_by.or((given.len() < cards.len()).then_some(name));
            cards = given;
            governed.push(vendor);
        }
        order.extend(cards.into_iter().filter(|_| governed.contains(&vendor)));
    }
    // Other GPUs, such as an integrated one, are far slower than assigned cards, and are used only if there is none.
    let n_assigned = order.len();
    order.extend((0..infos.len()).filter(|&index| !governed.contains(&infos[index].vendor)));
    let gpus = (0..order.len()).filter(|&at| if n_assigned > 0 { at < n_assigned } else { is_gpu(order[at]) });
    let gpus = gpus.collect();
    (order, gpus, hidden_by)
}

/// An entry is an index or the start of an identifier. As in CUDA, the list ends at its first entry that names no new card.
fn assigned(cards: &[usize], list: &str, identifier: &dyn Fn(usize) -> Option<String>) -> Vec<usize> {
    let find = |entry: &str| {
        let Some(start) = entry.strip_prefix("GPU-") else { return cards.get(entry.parse::<usize>().ok()?).copied() };
        let start = start.replace('-', "").to_lowercase();
        // Only Vulkan reports identifiers. Without them, a lone card must be the one that is meant.
        let matches = |&&card: &&usize| identifier(card).map_or(cards.len() == 1, |id| id.starts_with(&start));
        let mut named = cards.iter().filter(matches);
        named.next().copied().filter(|_| named.next().is_none())
    };
    let mut given = Vec::new();
    for entry in list.split(',') {
        match find(entry.trim()) {
            Some(card) if !given.contains(&card) => given.push(card),
            _ => break,
        }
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

    /// Returns the visible adapters and the GPUs among them. Models below 100 are NVIDIA's, and those from 200 on are
    /// AMD's. A card's identifier starts with its address.
    fn arranged(adapters: &[Seen<'_>], variables: &[(&str, &str)]) -> [Vec<usize>; 2] {
        let info = |&(device, backend, driver, address): &Seen<'_>| AdapterInfo {
            vendor: [NVIDIA, 0, AMD][device as usize / 100],
            device,
            driver: driver.into(),
            device_pci_bus_id: address.into(),
            ..AdapterInfo::new(DeviceType::DiscreteGpu, backend)
        };
        let infos: Vec<_> = adapters.iter().map(info).collect();
        let identifier = |index: usize| Some(format!("{}ab77", adapters[index].3));
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        let (order, gpus, _) = arrange(&Vec::from_iter(&infos), &identifier, &variable);
        [order.clone(), gpus.into_iter().map(|at| order[at]).collect()]
    }

    fn given(adapters: &[Seen<'_>], cuda: Option<&str>) -> Vec<usize> {
        arranged(adapters, &Vec::from_iter(cuda.map(|list| (CUDA, list))))[1].clone()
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
            [("0", &[1][..]), ("2, 1", &[2, 0]), ("1,5,0", &[0]), ("", &[3]), ("-1", &[3]), ("1,1", &[0])]
        {
            assert_eq!(given(&adapters, Some(cuda)), want, "{cuda}");
        }
        assert_eq!(given(&adapters[3..], Some("1")), [0]);
        for (uuids, want) in [("GPU-c1AB-77,GPU-03", &[2, 1][..]), ("GPU-0", &[3]), ("GPU-3f", &[3]), ("MIG-0a", &[3])]
        {
            assert_eq!(given(&adapters, Some(uuids)), want, "{uuids}");
        }
    }

    #[test]
    fn an_index_counts_only_what_is_visible() {
        let adapters =
            [(7, Vulkan, "nv", "01"), (7, Vulkan, "nv", "02"), (7, Dx12, "32.0", "01"), (100, Vulkan, "", "00")];
        assert_eq!(arranged(&adapters, &[])[0], [0, 1, 2, 3]);
        assert_eq!(arranged(&adapters, &[(CUDA, "1")])[0], [1, 3]);
    }

    #[test]
    fn hips_list_counts_among_the_cards_that_rocr_leaves() {
        let adapters = ["0a", "03", "c1"].map(|address| (200, Vulkan, "radv", address));
        for (variables, want) in [
            (&[(ROCR, "2,0")][..], &[2, 1][..]),
            (&[(ROCR, "2,0"), (HIP, "1")], &[1]),
            (&[(ROCR, "GPU-0aab77")], &[0]),
            (&[(CUDA, "1")], &[0]),
            (&[(CUDA, "1"), (HIP, "2")], &[2]),
            (&[(HIP, "")], &[]),
        ] {
            assert_eq!(arranged(&adapters, variables)[1], want, "{variables:?}");
        }
    }
}
