//! `devices`: what there is to run on.

use serde::Serialize;

use super::table::table;
use super::terminal::print;
use super::{DONE, FAILED};
use crate::backend::Kernel;
use crate::backend::device::{Device, DeviceInfo};
use crate::backend::gpu::Adapter;
use crate::error::Result;
use crate::memory::{Bytes, Limits};
use crate::run;

#[derive(Serialize)]
struct DeviceList {
    devices: Vec<ListedDevice>,
}

#[derive(Serialize)]
struct ListedDevice {
    /// For `--device`; `None` for `cpu`.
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
    let adapters = Adapter::all();
    if adapters.is_empty() {
        log::warn!(
            "no wgpu adapter was found; install the GPU's Vulkan driver, or `mesa-vulkan-drivers` for a software one"
        );
    }
    let opened = adapters.iter().enumerate().filter_map(|(index, adapter)| {
        Some((Some(index), Device::on(adapter).inspect_err(|error| log::warn!("{}", error.without_remedy())).ok()?))
    });
    let entry = |(index, device): (Option<usize>, Device)| {
        let run_check = |kernel: Kernel| {
            let result = run::check_kernel(&device, kernel);
            Check {
                kernel,
                passed: result.is_ok(),
                failure: result.as_ref().err().map(|error| error.message(&|_, _| None)),
                relative_error: result.ok(),
            }
        };
        let checks = device.kernels().into_iter().filter(|_| check).map(run_check).collect();
        ListedDevice {
            index,
            info: device.info(),
            free_bytes: device.free_bytes(),
            limits: device.limits(),
            kernels: device.kernels(),
            checks,
        }
    };
    let listing = DeviceList { devices: opened.chain([(None, Device::Cpu)]).map(entry).collect() };
    print(&listing, json, |listing| listing.devices.iter().map(describe).collect::<Vec<_>>().join("\n"))?;
    Ok(if listing.devices.iter().flat_map(|entry| &entry.checks).all(|check| check.passed) { DONE } else { FAILED })
}

fn describe(entry: &ListedDevice) -> String {
    let ListedDevice { index, info, limits, .. } = entry;
    let mut rows = vec![
        ("driver".to_owned(), format!("{}, {}", info.api, info.driver)),
        ("free memory".into(), entry.free_bytes.map_or("unknown".into(), |bytes| Bytes(bytes).to_string())),
        ("kernels".into(), entry.kernels.iter().map(Kernel::to_string).collect::<Vec<_>>().join(", ")),
    ];
    if index.is_some() {
        let Limits { max_binding_bytes: binding, max_buffer_bytes: buffer, max_workgroups, .. } = *limits;
        rows.insert(
            2,
            (
                "limits".into(),
                format!("binding {}, buffer {}, {max_workgroups} workgroups", Bytes(binding), Bytes(buffer)),
            ),
        );
    }
    rows.extend(entry.checks.iter().map(|check| {
        let passed = format!("ok, relative error {:.1e}", check.relative_error.unwrap_or_default());
        (
            format!("check {}", check.kernel),
            check.failure.as_ref().map_or(passed, |failure| format!("FAILED: {failure}")),
        )
    }));
    let selector = index.map_or("cpu".into(), |index| index.to_string());
    format!("{selector}: {info}\n{}", table(2, rows.into_iter().map(|(name, value)| [format!("  {name}"), value])))
}
