//! What the unit tests share.

use std::path::{Path, PathBuf};

use crate::backend::device::Device;
use crate::backend::gpu::Adapter;

pub(crate) fn test_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(name)
}

/// The best wgpu adapter.
pub(crate) fn adapter() -> Adapter {
    Adapter::all().into_iter().next().expect("no wgpu adapter; tests/run installs one")
}

pub(crate) fn gpu() -> Device {
    Device::on(&adapter()).unwrap()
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
            $(#[test] fn $name() { super::$name(&$crate::backend::device::Device::Cpu) })*
        }
        mod on_adapter {
            $(#[test] #[ignore = "needs a wgpu adapter"] fn $name() { super::$name(&$crate::testing::gpu()) })*
        }
    };
}
pub(crate) use on_both_back_ends;

/// Faults that a test asks for, on its own thread.
pub(crate) mod faults {
    use std::cell::{Cell, RefCell};

    use crate::backend::Kernel;
    use crate::error::{Error, ErrorKind, Result};

    thread_local! {
        /// What another job has left of the device's memory.
        pub static FREE_BYTES: Cell<u64> = const { Cell::new(u64::MAX) };
        /// A kernel whose answers come out wrong.
        pub static MISCOMPILED: Cell<Option<Kernel>> = const { Cell::new(None) };
        pub static N_SUBMISSIONS: Cell<usize> = const { Cell::new(0) };
        /// The submissions, counted from 0, at which the device is lost.
        pub static LOSSES: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
    }

    pub fn at_reservation(held_after: u64) -> Result<()> {
        if held_after > FREE_BYTES.get() {
            return Err(Error::new(ErrorKind::OutOfMemory, "another job has the memory", "wait for it"));
        }
        Ok(())
    }

    pub fn at_known_answers(kernel: Kernel, mut answers: Vec<[f32; 4]>) -> Vec<[f32; 4]> {
        if MISCOMPILED.get() == Some(kernel) {
            answers.reverse();
        }
        answers
    }

    pub fn loses_device_at_submission() -> bool {
        LOSSES.with_borrow(|losses| losses.contains(&N_SUBMISSIONS.replace(N_SUBMISSIONS.get() + 1)))
    }
}
