//! The memory that a back end needs, as plain data, so that it can be planned without a device.

use serde::{Deserialize, Serialize};

/// What device memory is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Use {
    Weights,
    Optimiser,
    Grid,
    Scratch,
    Tiles,
    Staging,
}

/// One buffer, whose size grows with the number of items: rays, packets of rays, or a tile's pixels.
#[derive(Clone, Debug)]
pub(crate) struct Allocation {
    pub name: &'static str,
    pub purpose: Use,
    pub fixed_bytes: u64,
    pub bytes_per_step: u64,
    pub items_per_step: u64,
    pub max_steps: u64,
    /// With fewer items than this, the buffer is not made at all.
    pub min_items: u64,
}

impl Allocation {
    pub fn fixed(name: &'static str, purpose: Use, bytes: usize) -> Self {
        Self { fixed_bytes: bytes as u64, ..Self::per_item(name, purpose, 0) }
    }

    pub fn per_item(name: &'static str, purpose: Use, bytes: usize) -> Self {
        Self {
            name,
            purpose,
            fixed_bytes: 0,
            bytes_per_step: bytes as u64,
            items_per_step: 1,
            max_steps: u64::MAX,
            min_items: 0,
        }
    }

    /// Rounds the number of items up to a multiple of `items`, keeping the size per item.
    pub fn in_steps_of(self, items: usize) -> Self {
        Self { bytes_per_step: self.bytes_per_step * items as u64, items_per_step: items as u64, ..self }
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self { fixed_bytes: self.fixed_bytes + bytes as u64, ..self }
    }

    pub fn bytes(&self, n_items: u64) -> u64 {
        if n_items < self.min_items {
            return 0;
        }
        let n_steps = n_items.div_ceil(self.items_per_step).min(self.max_steps);
        // Drivers round buffer sizes up, commonly to 256 bytes at most. Rounding here keeps the ledger accurate.
        (self.fixed_bytes + self.bytes_per_step * n_steps).max(1).next_multiple_of(256)
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct PlannedBuffer {
    pub name: &'static str,
    #[serde(rename = "use")]
    pub purpose: Use,
    pub bytes: u64,
}

/// The cost of processing a number of items at once.
#[derive(Clone, Debug)]
pub(crate) struct Demand {
    pub allocations: Vec<Allocation>,
    /// The items that one workgroup handles, in the dispatch that has the most workgroups.
    pub items_per_workgroup: u64,
    /// The arithmetic per item, in the submission that takes longest.
    pub flops_per_item: u64,
}

impl Demand {
    pub fn bytes(&self, n_items: u64) -> u64 {
        self.buffers(n_items).map(|buffer| buffer.bytes).sum()
    }

    pub fn buffers(&self, n_items: u64) -> impl Iterator<Item = PlannedBuffer> {
        self.allocations.iter().map(move |it| PlannedBuffer {
            name: it.name,
            purpose: it.purpose,
            bytes: it.bytes(n_items),
        })
    }
}

/// A device's limits, other than the amount of its memory.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Limits {
    pub max_binding_bytes: u64,
    pub max_buffer_bytes: u64,
    /// The most workgroups along one axis of a dispatch.
    pub max_workgroups: u64,
    /// The work that a fast device of this class finishes well before the driver's watchdog would reset it. On a slower
    /// one, the back end makes its submissions smaller than the plan allows.
    pub max_flops_per_submission: u64,
}
