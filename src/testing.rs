//! What the unit tests share.

use std::path::{Path, PathBuf};

use crate::device::{Device, DeviceChoice};
use crate::gpu::Adapter;

pub(crate) fn test_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// The best wgpu adapter.
pub(crate) fn adapter() -> Adapter {
    Adapter::all().into_iter().next().expect("no wgpu adapter; tests/run installs one")
}

pub(crate) fn gpu() -> Device {
    Device::open(&DeviceChoice::Index(0)).unwrap()
}

pub(crate) fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

pub(crate) fn max_difference(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap()
}

/// Makes each named `fn(&Device)` a test of both back ends.
macro_rules! on_both_back_ends {
    ($($name:ident),* $(,)?) => {
        mod on_cpu {
            $(#[test] fn $name() { super::$name(&$crate::device::Device::Cpu) })*
        }
        mod on_adapter {
            $(#[test] #[ignore = "needs a wgpu adapter"] fn $name() { super::$name(&$crate::testing::gpu()) })*
        }
    };
}
pub(crate) use on_both_back_ends;
