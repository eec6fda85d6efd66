//! `devices`: lists the devices that raybatch can run on.

use serde::Serialize;

use super::columns::table;
use super::terminal::print;
use super::{DONE, FAILED};
use crate::backend::Kernel;
use crate::backend::device::{self, Device, DeviceInfo};
use crate::error::Result;
use crate::memory::{Bytes, Limits};
use crate::{logging, run};

#[derive(Serialize)]
struct ListedDevice {
    /// The number that `--device` takes. `cpu` has none.
    index: Option<usize>,
    #[serde(flatten)]
    info: DeviceInfo,
    free_bytes: Option<u64>,
    limits: Limits,
    kernels: Vec<Kernel>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    kernel: Kernel,
    passed: bool,
    relative_error: Option<f64>,
    failure: Option<String>,
}

pub(super) fn run(check: bool, json: bool) -> Result<u8> {
    let listing = device::adapters();
    if let Some(reason) = device::missing_gpu(&listing) {
        logging::warn(&reason);
    } else if listing.adapters.is_empty() {
        log::warn!("no wgpu adapter was found; install a Vulkan driver (`mesa-vulkan-drivers` has a software one)");
    }
    // The adapters are dropped, because a check may have to open a device again.
    let listed = Vec::from_iter(listing.adapters.into_iter().map(|adapter| Device::on(&adapter)));
    let opens = |device: &Device| device.open().inspect_err(|error| log::warn!("{}", error.without_remedy())).is_ok();
    let opened = (0..).map(Some).zip(listed).filter(|(_, device)| opens(device));
    let entry = |(index, device): (Option<usize>, Device)| {
        let (kernels, info, limits) = (device.kernels(), device.info(), device.limits());
        let checks = kernels.iter().filter(|_| check).map(|&kernel| run_check(&device, kernel)).collect();
        ListedDevice { index, info, free_bytes: device.free_bytes(), limits, kernels, checks }
    };
    let devices: Vec<_> = opened.chain([(None, Device::Cpu)]).map(entry).collect();
    let text = devices.iter().map(describe).collect::<Vec<_>>().join("\n");
    print(&serde_json::json!({"devices": devices}), json, |_| text)?;
    Ok(if devices.iter().flat_map(|entry| &entry.checks).all(|check| check.passed) { DONE } else { FAILED })
}

fn run_check(device: &Device, kernel: Kernel) -> Check {
    let result = run::check_kernel(device, kernel);
    let failure = result.as_ref().err().map(|error| error.message(&|_, _| None));
    Check { kernel, passed: result.is_ok(), failure, relative_error: result.ok() }
}

fn describe(ListedDevice { index, info, free_bytes, limits, kernels, checks }: &ListedDevice) -> String {
    let mut rows = Vec::new();
    let mut add = |name: &str, value: String| rows.push([format!("  {name}"), value]);
    add("driver", format!("{}, {}", info.api, info.driver));
    add("free memory", free_bytes.map_or("unknown".into(), |bytes| Bytes(bytes).to_string()));
    if index.is_some() {
        let [binding, buffer] = [limits.max_binding_bytes, limits.max_buffer_bytes].map(Bytes);
        add("limits", format!("binding {binding}, buffer {buffer}, {} workgroups", limits.max_workgroups));
    }
    add("kernels", kernels.iter().map(Kernel::to_string).collect::<Vec<_>>().join(", "));
    for Check { kernel, relative_error, failure, .. } in checks {
        let passed = format!("ok, relative error {:.1e}", relative_error.unwrap_or_default());
        add(&format!("check {kernel}"), failure.as_ref().map_or(passed, |failure| format!("FAILED: {failure}")));
    }
    format!("{}: {info}\n{}", index.map_or("cpu".into(), |index| index.to_string()), table(2, rows))
}
