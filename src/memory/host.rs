//! How much memory the host can still give this process.

use bytemuck::Zeroable;

use super::{Bytes, cgroup};
use crate::error::{Error, Result};

/// Asking the system takes longer than work that needs no more than this.
const ALWAYS_FITS_BYTES: u64 = 32 << 20;

/// The least of what the machine, the process's control groups and its own limits leave, if any of those is known.
pub(crate) fn host_free_bytes() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let contained = cgroup::free_bytes("/".as_ref());
    let available = Some(system.available_memory()).filter(|&bytes| bytes > 0);
    available.into_iter().chain(contained).chain(within_own_limits()).min()
}

/// Batch systems set these limits, which `ulimit -v` and `ulimit -d` show. Only Linux enforces them.
fn within_own_limits() -> Option<u64> {
    let [limits, status] = ["limits", "status"].map(|name| std::fs::read_to_string(format!("/proc/self/{name}")).ok());
    let number = |text: &Option<String>, label: &str| -> Option<u64> {
        text.as_ref()?.split_once(label)?.1.split_whitespace().next()?.parse().ok()
    };
    let left = |(limit, used)| Some(number(&limits, limit)?.saturating_sub(number(&status, used)? << 10));
    [("Max address space", "VmSize:"), ("Max data size", "VmData:")].into_iter().filter_map(left).min()
}

/// Refuses work that needs more than the host has free. `what` is the subject of the message.
pub(crate) fn require_on_host(what: &str, n_bytes: u64, remedy: &str) -> Result<()> {
    let free = (n_bytes > ALWAYS_FITS_BYTES).then(host_free_bytes).flatten();
    #[cfg(test)]
    let free = crate::testing::faults::HOST_FREE_BYTES.get().or(free);
    let Some(free) = free.filter(|&free| free < n_bytes) else { return Ok(()) };
    let cause = format!("{what} needs {} of host memory, and {} is free", Bytes(n_bytes), Bytes(free));
    Err(Error::host_memory(cause, remedy))
}

/// Allocates an array whose size the input decides. A failure is an error, where `vec!` would abort the process.
pub(crate) fn try_zeros<T: Zeroable>(length: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(length).map_err(|()| {
        let cause = format!("the host cannot give {} for an image", Bytes((length * size_of::<T>()) as u64));
        Error::host_memory(cause, "use smaller images")
    })
}
