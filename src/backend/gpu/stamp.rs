//! The proof that a read-back is complete, and that nothing before it was dropped.
//!
//! Metal may abort a command buffer without wgpu reporting it, and the buffers then hold an earlier batch. So every
//! compute pass ends by adding one to a count on the device, or two if an upload came before it. The count is copied
//! back after the results, and must equal the host's. A miss stays in the count, so every later read-back fails too.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// A download starts with the count, padded to this many bytes.
pub(super) const STAMP_BYTES: u64 = 16;

/// What `shaders/stamp.wgsl` will hold once the commands that have been recorded have run.
#[derive(Default)]
pub(super) struct ExpectedStamp {
    count: AtomicU32,
    has_no_upload: AtomicBool,
    is_fresh: AtomicBool,
}

impl ExpectedStamp {
    pub fn add_upload(&self) {
        self.has_no_upload.store(false, Relaxed);
        self.is_fresh.store(false, Relaxed);
    }

    pub fn add_pass(&self) {
        self.count.fetch_add(2 - u32::from(self.has_no_upload.swap(true, Relaxed)), Relaxed);
        self.is_fresh.store(true, Relaxed);
    }

    /// Whether the count covers every upload, and differs from what any staging buffer still holds.
    pub fn is_fresh(&self) -> bool {
        self.is_fresh.load(Relaxed)
    }

    pub fn add_submission(&self) {
        self.is_fresh.store(false, Relaxed);
    }

    pub fn count(&self) -> u32 {
        self.count.load(Relaxed)
    }
}
