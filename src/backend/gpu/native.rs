//! What wgpu does not tell about an adapter, so that the API beneath it must be asked.

#![allow(unsafe_code)]

#[cfg(not(target_vendor = "apple"))]
use ash::vk;

pub(super) fn free_bytes(adapter: &wgpu::Adapter) -> Option<u64> {
    match adapter.get_info().backend {
        #[cfg(not(target_vendor = "apple"))]
        wgpu::Backend::Vulkan => vulkan(adapter),
        #[cfg(windows)]
        wgpu::Backend::Dx12 => dx12(adapter),
        #[cfg(target_vendor = "apple")]
        wgpu::Backend::Metal => metal(adapter),
        _ => None,
    }
}

/// Asks `VK_EXT_memory_budget` about the largest device-local heap. Without that extension it gives the heap's size.
#[cfg(not(target_vendor = "apple"))]
fn vulkan(adapter: &wgpu::Adapter) -> Option<u64> {
    // SAFETY: the handle is only queried, and does not outlive `adapter`.
    let hal = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let (instance, device) = (hal.shared_instance(), hal.raw_physical_device());
    // SAFETY: `device` belongs to `instance`.
    let memory = unsafe { instance.raw_instance().get_physical_device_memory_properties(device) };
    let heaps = memory.memory_heaps_as_slice().iter().enumerate();
    let local = heaps.filter(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    let (index, heap) = local.max_by_key(|(_, heap)| heap.size)?;

    if !has_vulkan_1_1(&hal) || !hal.physical_device_capabilities().supports_extension(ash::ext::memory_budget::NAME) {
        return Some(heap.size);
    }
    let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    let mut properties = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
    // SAFETY: the version that has this call and the extension that has this struct were just checked.
    unsafe { instance.raw_instance().get_physical_device_memory_properties2(device, &mut properties) };
    Some(budget.heap_budget[index].saturating_sub(budget.heap_usage[index]))
}

#[cfg(windows)]
fn dx12(adapter: &wgpu::Adapter) -> Option<u64> {
    // SAFETY: the handle is only queried, and does not outlive `adapter`.
    let hal = unsafe { adapter.as_hal::<wgpu::hal::api::Dx12>() }?;
    // The default segment group is the local one.
    let memory = hal.raw_adapter().query_video_memory_info(Default::default()).ok()?;
    Some(memory.Budget.saturating_sub(memory.CurrentUsage))
}

#[cfg(target_vendor = "apple")]
fn metal(adapter: &wgpu::Adapter) -> Option<u64> {
    use objc2_metal::MTLDevice;

    // SAFETY: the handle is only queried, and does not outlive `adapter`.
    let hal = unsafe { adapter.as_hal::<wgpu::hal::api::Metal>() }?;
    let device = hal.raw_device();
    Some(device.recommendedMaxWorkingSetSize().saturating_sub(device.currentAllocatedSize() as u64))
}

#[cfg(not(target_vendor = "apple"))]
fn has_vulkan_1_1(hal: &wgpu::hal::vulkan::Adapter) -> bool {
    let of_device = hal.physical_device_capabilities().properties().api_version;
    hal.shared_instance().instance_api_version().min(of_device) >= vk::API_VERSION_1_1
}

#[cfg(not(target_vendor = "apple"))]
pub(super) fn uuid(adapter: &wgpu::Adapter) -> Option<[u8; 16]> {
    // SAFETY: the handle is only queried, and does not outlive `adapter`.
    let hal = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }.filter(|hal| has_vulkan_1_1(hal))?;
    let (instance, mut ids) = (hal.shared_instance().raw_instance(), vk::PhysicalDeviceIDProperties::default());
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
    // SAFETY: the version that has this call and this struct was just checked.
    unsafe { instance.get_physical_device_properties2(hal.raw_physical_device(), &mut properties) };
    Some(ids.device_uuid)
}

/// A driver may list shapes of cooperative matrices and yet lack the feature, as lavapipe does with subgroups of 4.
/// wgpu goes by the list, and panics when the driver refuses to open with the feature.
#[cfg(not(target_vendor = "apple"))]
pub(super) fn denies_cooperative_matrices(adapter: &wgpu::Adapter) -> bool {
    // SAFETY: the handle is only queried, and does not outlive `adapter`.
    let Some(hal) = (unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }) else { return false };
    let has_extension = hal.physical_device_capabilities().supports_extension(ash::khr::cooperative_matrix::NAME);
    let mut matrices = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default();
    if has_extension && has_vulkan_1_1(&hal) {
        let instance = hal.shared_instance().raw_instance();
        let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut matrices);
        // SAFETY: the version that has this call and the extension that has this struct were just checked.
        unsafe { instance.get_physical_device_features2(hal.raw_physical_device(), &mut features) };
    }
    matrices.cooperative_matrix == vk::FALSE
}

#[cfg(target_vendor = "apple")]
pub(super) fn uuid(_: &wgpu::Adapter) -> Option<[u8; 16]> {
    None
}

#[cfg(target_vendor = "apple")]
pub(super) fn denies_cooperative_matrices(_: &wgpu::Adapter) -> bool {
    false
}
