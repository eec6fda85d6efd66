//! The ledger counts every byte held on a device, and refuses an allocation that would exceed the budget.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, Result, Setting};

#[derive(Clone, Debug)]
pub(crate) struct Ledger(Arc<ByteCounts>);

#[derive(Debug)]
struct ByteCounts {
    budget: u64,
    held: AtomicU64,
    peak: AtomicU64,
}

/// Bytes that count as held until this is dropped.
#[derive(Debug)]
pub(crate) struct Reservation {
    ledger: Ledger,
    bytes: u64,
}

impl Ledger {
    pub fn new(budget: u64) -> Self {
        Self(Arc::new(ByteCounts { budget, held: AtomicU64::new(0), peak: AtomicU64::new(0) }))
    }

    pub fn reserve(&self, name: &str, bytes: u64) -> Result<Reservation> {
        let ByteCounts { budget, held, peak } = &*self.0;
        #[cfg(test)]
        crate::testing::faults::at_reservation(held.load(Relaxed) + bytes)?;
        let before = held.fetch_update(Relaxed, Relaxed, |held| held.checked_add(bytes).filter(|sum| sum <= budget));
        let before = before.map_err(|held| {
            let cause = format!("{name} needs {bytes} bytes, and {held} of the budget's {budget} are taken");
            Error::budget(cause, "raise `memory`").about([Setting::Memory])
        })?;
        peak.fetch_max(before + bytes, Relaxed);
        Ok(Reservation { ledger: self.clone(), bytes })
    }

    pub fn peak_bytes(&self) -> u64 {
        self.0.peak.load(Relaxed)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.ledger.0.held.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_what_exceeds_the_budget_and_remembers_the_peak() {
        let ledger = Ledger::new(100);
        let first = ledger.reserve("first", 70).unwrap();
        assert_eq!(ledger.reserve("second", 31).unwrap_err().kind(), crate::ErrorKind::Budget);
        drop(first);
        let _second = ledger.reserve("second", 31).unwrap();
        assert_eq!(ledger.peak_bytes(), 70);
    }
}
